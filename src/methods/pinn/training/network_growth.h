// When, and by how much, the default recipe widens its networks. A level is the training at one width.
//
// A step of Levenberg-Marquardt costs the cube of the number of weights, so training starts narrow. The networks grow
// as long as the memory holds the solver's matrix, the time allows enough steps at the next level, and growth has
// lowered the residual so far.
#pragma once

#include "methods/pinn/training/trainer.h"

// Times are on rank 0's clock.
typedef struct {
  bool is_least_squares;
  bool has_deadline;     // false if later restarts are expected to supply any time that this run lacks
  double setup_seconds;  // that this level's kernels took to compile
  double level_start;
  int level_rounds;
  // The end of the last level that lowered the residual markedly. Zeros until the first level ends.
  int baseline_weight_count;
  double baseline_residual;
} NetworkGrowth;

// The weights that one solver trains: N's in a coupled ansatz.
int trainer_count_trained_weights(const Trainer *trainer);

// Whether wider networks fit in memory and are predicted to reduce the residual below `residual`, the present one.
bool network_growth_is_useful(const NetworkGrowth *growth, const Trainer *trainer, double residual);
// Chooses the next shape. Returns false if there is no time for any.
bool network_growth_choose_shape(const NetworkGrowth *growth, const Trainer *trainer, NetworkShape *shape);
// Call this before the networks are widened.
void network_growth_end_level(NetworkGrowth *growth, const Trainer *trainer, double residual);
