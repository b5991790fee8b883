// The training batches of a value function: their loss, paths and time grids, and the steps of Adam on them.
//
// The classic loss is that of control/rollout.h. The automatic one is a robust norm of the HJB residual at points of
// the paths, which are held fixed. With BASE_DDP it also has the cost, differentiated through the paths.
#pragma once

#include "control/rollout_backend.h"
#include "methods/hjb/initialisation.h"

typedef struct HjbBatches HjbBatches;

// Collective. Both arguments must outlive the result.
[[nodiscard]] PetscErrorCode batches_create(const HjbOptions *options, const HjbInitialisation *initialisation,
                                            HjbBatches **batches);
void batches_destroy(HjbBatches *batches);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HjbBatches, batches_destroy)

// Over all ranks.
int batches_get_path_count(const HjbBatches *batches);
// The most steps that the device takes without the host.
int batches_get_max_run_length(const HjbBatches *batches);

// Consecutive steps, each on the batch with its index.
typedef struct {
  uint32_t first_index;
  int step_count;
  const double *rates;  // [step_count], or null to evaluate the batches without changing the weights
} StepRange;

// Collective. See RolloutBackend.run_steps.
[[nodiscard]] PetscErrorCode batches_run_steps(HjbBatches *batches, StepRange range, RunningMeans *means,
                                               BatchResult *results, RolloutRun *run);
// Follows a range without rates, and stores the gradient on its last batch.
void batches_get_gradient(HjbBatches *batches, double *gradient);

// Collective. Raises an error unless the device agrees with the CPU on a few paths.
[[nodiscard]] PetscErrorCode batches_check_device(HjbBatches *batches);
