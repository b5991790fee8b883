// The CUDA implementation of control/rollout_backend.h.
//
// A step is at most six launches: those of kernels/rollout.h and kernels/rollout_update.h. Clipping and the test for a
// rollback run on the device, so on one rank the host waits only once for a whole run of steps. A batch that needs more
// memory than the GPU's settings allow runs in rounds.
#pragma once

#include "control/rollout_backend.h"
#include "cuda/gpu.h"

// Returns a path count that fills the GPU of each of `rank_count` ranks. Ignores `max_path_count`.
int gpu_rollout_count_default_paths(Gpu *gpu, const RolloutBackendOptions *options, int rank_count);
RolloutBackend *gpu_rollout_create(Gpu *gpu, const RolloutBackendOptions *options);
