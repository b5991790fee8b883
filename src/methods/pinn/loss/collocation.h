// The collocation loss of a PINN: the weighted mean squares of the residuals of some of a formulation's blocks. Each
// rank holds a range of the points of every block, and the points do not depend on the number of ranks.
#pragma once

#include "methods/pinn/ansatz/formulation.h"
#include "parallel/partition.h"

typedef enum {
  LOSS_KIND_VALIDATION,  // everything but measurements, with scaled residuals whatever the recipe; trains nothing
  LOSS_KIND_MAIN,        // the whole loss; in a coupled ansatz, N's
  LOSS_KIND_BOUNDARY,    // A's loss in a coupled ansatz
  LOSS_KIND_INITIAL,     // the guesses or else the measurements, and in the classic recipe the initial conditions
} LossKind;

typedef struct {
  double equation, boundary, initial;  // terminal conditions count as initial, and all else as boundary
  double clock;                        // rank 0's MPI_Wtime(), reduced with the loss so that all ranks stop together
} Loss;

static inline double loss_get_total(Loss loss) { return loss.equation + loss.boundary + loss.initial; }

typedef struct Collocation Collocation;

// Returns nullptr if the formulation has no block for this kind of loss. The formulation and the ansatz must outlive
// the result. The first runs on the device of the formulation's options, and the second on `gpu`, or on the CPU for
// nullptr.
Collocation *collocation_create(MPI_Comm comm, const Formulation *formulation, const Ansatz *ansatz, LossKind kind);
Collocation *collocation_create_on_device(MPI_Comm comm, const Formulation *formulation, const Ansatz *ansatz,
                                          LossKind kind, Gpu *gpu);
void collocation_destroy(Collocation *collocation);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Collocation, collocation_destroy)

NetworkRange collocation_get_networks(const Collocation *collocation);

// Selects points for one evaluation. Memory does not grow with their number.
void collocation_sample(Collocation *collocation, PointCounts counts, Sampling sampling, RandomStream stream);
// Selects points for many evaluations.
void collocation_sample_fixed(Collocation *collocation, PointCounts counts, Sampling sampling, RandomStream stream);
// Collective. The same by importance sampling, with more points where the residual is now large.
PetscErrorCode collocation_sample_adaptively(Collocation *collocation, PointCounts counts, Sampling sampling,
                                             RandomStream stream);

// Collective, in one reduction. Unless `gradient` is nullptr it is pointed at an array that lasts until the next call.
PetscErrorCode collocation_evaluate(Collocation *collocation, Loss *loss, const double **gradient);

typedef struct {
  Loss loss;  // before the step
  double squared_gradient_norm;
  double gradient_seconds;  // NaN for a step that was queued
} StepReport;

// Returns how many steps may be started before they are finished: 1, or MAX_QUEUED_STEPS if they run asynchronously.
int collocation_get_max_started_steps(const Collocation *collocation);
// Collective. Starts an optimiser step on the present points.
PetscErrorCode collocation_start_step(Collocation *collocation, Descent descent, double rate);
// Waits for the steps that were started, and stores a report for each.
PetscErrorCode collocation_finish_steps(Collocation *collocation, StepReport *reports);

// This rank's residuals, whose squares add up to its part of the loss.
int collocation_count_rows(const Collocation *collocation);
LocalRange collocation_get_block_rows(const Collocation *collocation, const ResidualBlock *block);
// Computes a range of them and their derivatives, in the device's memory and layout: see residual_batch.h. Either array
// may be nullptr. Not collective.
void collocation_compute_rows(Collocation *collocation, int first_row, int row_count, double *residuals, size_t stride,
                              double *jacobian);
