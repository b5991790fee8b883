// Full-batch minimisation of a loss on fixed points, by the TAO solver that -tao_type names. The default is
// Levenberg-Marquardt, or L-BFGS in the classic recipe and in very many dimensions.
#pragma once

#include <petsctao.h>

#include "methods/pinn/training/trainer.h"

typedef struct FullBatchSolver FullBatchSolver;

typedef struct {
  bool is_least_squares;  // it needs the Jacobian
  bool is_dense;          // it stores a square matrix
  char name[32];
} FullBatchSolverKind;

// Reads the solver's options, and rejects a type that needs more than residuals or gradients.
[[nodiscard]] PetscErrorCode full_batch_check_options(const SolveContext *context, const PinnOptions *options,
                                                      FullBatchSolverKind *kind);

// Gives nullptr if the formulation has no residual block for this kind of loss.
[[nodiscard]] PetscErrorCode full_batch_create(Trainer *trainer, LossKind loss_kind, FullBatchSolver **solver);
[[nodiscard]] PetscErrorCode full_batch_destroy(FullBatchSolver **solver);
// Replaces a solver, if there is one, after the networks have been widened. Levenberg-Marquardt keeps its state.
[[nodiscard]] PetscErrorCode full_batch_recreate(FullBatchSolver **solver);
Collocation *full_batch_get_collocation(const FullBatchSolver *solver);
bool full_batch_is_least_squares(const FullBatchSolver *solver);
// The maximum number of steps in a window, or INT_MAX.
int full_batch_get_step_limit(const FullBatchSolver *solver);

typedef struct {
  int steps;
  bool timed_out;
  Loss loss;
} FullBatchResult;

// Takes up to `max_steps` steps. The collocation's points may change between calls, but not their number.
[[nodiscard]] PetscErrorCode full_batch_run(FullBatchSolver *solver, int max_steps, FullBatchResult *result);

// Collective. The state of Levenberg-Marquardt, or Broyden's matrix unless that is very large. After loading, the
// solver takes its next step whatever the deadline, so that every restart makes progress.
[[nodiscard]] PetscErrorCode full_batch_serialize_state(FullBatchSolver *solver, StateArchive *archive);

// The last stage of the classic recipe.
[[nodiscard]] PetscErrorCode train_on_fixed_points(Trainer *trainer);
