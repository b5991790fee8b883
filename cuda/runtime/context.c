// Selects a device, and opens and closes its context, stream and libraries.
#include <string.h>

#include "cuda/runtime/gpu_impl.h"

constexpr int MIN_ARCHITECTURE = 80;
// A run holds several batches at once, and may need a Jacobian too. The maximum keeps indices within an int.
constexpr int BATCHES_IN_MEMORY = 8;
constexpr size_t MAX_BATCH_BYTES = (size_t)8 << 30;

static int get_attribute(Gpu *gpu, CUdevice_attribute attribute) {
  int value = 0;
  (void)DRIVER(gpu, cuDeviceGetAttribute, &value, attribute, gpu->device);
  return value;
}

static void select_device(Gpu *gpu) {
  int version = 0, count = 0;
  CUuuid uuid = {};
  if (DRIVER(gpu, cuInit, 0) && DRIVER(gpu, cuDriverGetVersion, &version) && version / 1000 < CUDA_VERSION / 1000)
    gpu_fail(gpu, "the driver is for CUDA %d, and this pdeml was built with CUDA %d", version / 1000,
             CUDA_VERSION / 1000);
  if (DRIVER(gpu, cuDeviceGetCount, &count) && count == 0) gpu_fail(gpu, "the driver finds no GPU");
  if (count == 0 || !DRIVER(gpu, cuDeviceGet, &gpu->device, gpu->settings.local_rank % count)) return;
  (void)DRIVER(gpu, cuDeviceGetName, gpu->identity.name, sizeof gpu->identity.name, gpu->device);
  (void)DRIVER(gpu, cuDeviceGetUuid, &uuid, gpu->device);
  memcpy(gpu->identity.uuid, uuid.bytes, sizeof gpu->identity.uuid);
  const int major = get_attribute(gpu, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  const int minor = get_attribute(gpu, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  gpu->limits = (GpuLimits){10 * major + minor, get_attribute(gpu, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
                            get_attribute(gpu, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)};
  if (gpu->limits.architecture < MIN_ARCHITECTURE)
    gpu_fail(gpu, "%s has compute capability %d.%d, and pdeml needs 8.0", gpu->identity.name, major, minor);
}

// cuBLAS and cuSOLVER use the primary context too.
static void open_context(Gpu *gpu) {
  select_device(gpu);
  if (gpu->failed) return;
  gpu->failed = !libraries_load_toolkit(&gpu->call, &gpu->failure);
  if (!DRIVER(gpu, cuDevicePrimaryCtxRetain, &gpu->context, gpu->device) ||
      !DRIVER(gpu, cuCtxSetCurrent, gpu->context) || !DRIVER(gpu, cuStreamCreate, &gpu->stream, CU_STREAM_NON_BLOCKING))
    return;
  modules_create(gpu);
  blas_create(gpu);
  gpu->initial_free_bytes = gpu_get_free_bytes(gpu);
}

Gpu *gpu_open(GpuSettings settings, Error *error) {
  Gpu *gpu = g_rc_box_new0(Gpu);
  gpu->settings = settings, gpu->rank_count = 1;
  gpu->failed = !libraries_load_driver(&gpu->call, &gpu->failure);
  if (!gpu->failed) open_context(gpu);
  if (!gpu->failed) return gpu;
  *error = gpu->failure;
  gpu_release(gpu);
  return nullptr;
}

static void close_context(void *data) {
  Gpu *gpu = data;
  gpu_wait(gpu);
  blas_destroy(gpu);
  modules_destroy(gpu);
  if (gpu->stream) gpu->call.cuStreamDestroy(gpu->stream);
  if (gpu->context) gpu->call.cuDevicePrimaryCtxRelease(gpu->device);
}

Gpu *gpu_retain(Gpu *gpu) { return g_rc_box_acquire(gpu); }
void gpu_release(Gpu *gpu) { g_rc_box_release_full(gpu, close_context); }

const GpuIdentity *gpu_get_identity(const Gpu *gpu) { return &gpu->identity; }
GpuLimits gpu_get_limits(const Gpu *gpu) { return gpu->limits; }

void gpu_set_rank_count(Gpu *gpu, int rank_count) { gpu->rank_count = rank_count; }
size_t gpu_get_memory_bytes(const Gpu *gpu) { return gpu->initial_free_bytes / gpu->rank_count; }

GpuSettings gpu_get_settings(const Gpu *gpu) {
  GpuSettings settings = gpu->settings;
  if (settings.batch_bytes == 0) settings.batch_bytes = gpu_get_memory_bytes(gpu) / BATCHES_IN_MEMORY;
  settings.batch_bytes = CLAMP(settings.batch_bytes, 1, MAX_BATCH_BYTES);
  return settings;
}
