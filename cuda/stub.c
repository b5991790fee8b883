// The back end's entry points in a build without CUDA. No GPU can be opened, so the others are never called.
#include "cuda/collocation.h"
#include "cuda/rollout.h"

Gpu *gpu_open(GpuSettings, Error *error) {
  error_set(error, "this pdeml was built without CUDA");
  return nullptr;
}

void gpu_release(Gpu *) { g_assert_not_reached(); }
const GpuIdentity *gpu_get_identity(const Gpu *) { g_assert_not_reached(); }
GpuSettings gpu_get_settings(const Gpu *) { g_assert_not_reached(); }
const char *gpu_get_failure(const Gpu *) { g_assert_not_reached(); }
void gpu_set_rank_count(Gpu *, int) { g_assert_not_reached(); }
size_t gpu_get_memory_bytes(const Gpu *) { g_assert_not_reached(); }
const DenseOperations *gpu_get_dense_operations(void) { g_assert_not_reached(); }
ResidualBatch *gpu_residual_batch_create(Gpu *, ResidualBatchSpec) { g_assert_not_reached(); }
int gpu_rollout_count_default_paths(Gpu *, const RolloutBackendOptions *, int) { g_assert_not_reached(); }
RolloutBackend *gpu_rollout_create(Gpu *, const RolloutBackendOptions *) { g_assert_not_reached(); }
