// Errors, memory and launches, through the CUDA driver.
#include <math.h>

#include "cuda/runtime/gpu_impl.h"

void gpu_fail(Gpu *gpu, const char *format, ...) {
  if (gpu->failed) return;
  va_list arguments;
  va_start(arguments, format);
  g_vsnprintf(gpu->failure.message, sizeof gpu->failure.message, format, arguments);
  va_end(arguments);
  gpu->failed = true;
}

const char *gpu_get_failure(const Gpu *gpu) { return gpu->failed ? gpu->failure.message : nullptr; }

bool driver_succeeded(Gpu *gpu, const char *function, CUresult result) {
  const char *text = nullptr;
  if (result == CUDA_SUCCESS) return true;
  gpu->call.cuGetErrorString(result, &text);
  gpu_fail(gpu, "%s failed: %s", function, text ? text : "unknown error");
  return false;
}

// Memory

size_t gpu_get_free_bytes(Gpu *gpu) {
  size_t free_bytes = 0, total_bytes = 0;
  (void)DRIVER(gpu, cuMemGetInfo, &free_bytes, &total_bytes);
  return free_bytes;
}

static CUdeviceptr get_address(const void *memory) { return (CUdeviceptr)(uintptr_t)memory; }

void *gpu_allocate(Gpu *gpu, size_t bytes) {
  CUdeviceptr address = 0;
  if (gpu->failed) return nullptr;
  const CUresult result = gpu->call.cuMemAlloc(&address, MAX(bytes, 1));
  if (result == CUDA_ERROR_OUT_OF_MEMORY)
    gpu_fail(gpu,
             "out of device memory when allocating %.0f MB; use fewer points or weights, or a lower -device_memory",
             ceil((double)bytes / 1e6));
  return driver_succeeded(gpu, "cuMemAlloc", result) ? (void *)(uintptr_t)address : nullptr;
}

void gpu_free(Gpu *gpu, void *memory) {
  if (!memory) return;
  gpu_wait(gpu);
  driver_succeeded(gpu, "cuMemFree", gpu->call.cuMemFree(get_address(memory)));
}

void *gpu_allocate_pinned(Gpu *gpu, size_t bytes) {
  void *memory = nullptr;
  return DRIVER(gpu, cuMemAllocHost, &memory, MAX(bytes, 1)) ? memory : nullptr;
}

void gpu_free_pinned(Gpu *gpu, void *memory) {
  if (!memory) return;
  gpu_wait(gpu);
  driver_succeeded(gpu, "cuMemFreeHost", gpu->call.cuMemFreeHost(memory));
}

void gpu_upload(Gpu *gpu, void *destination, const void *source, size_t bytes) {
  if (bytes > 0) (void)DRIVER(gpu, cuMemcpyHtoDAsync, get_address(destination), source, bytes, gpu->stream);
  gpu_wait(gpu);
}

void gpu_download(Gpu *gpu, double *destination, const double *source, size_t count) {
  if (count > 0)
    (void)DRIVER(gpu, cuMemcpyDtoHAsync, destination, get_address(source), count * sizeof *destination, gpu->stream);
  gpu_wait(gpu);
  for (size_t i = 0; gpu->failed && destination && i < count; i++) destination[i] = NAN;
}

void gpu_zero(Gpu *gpu, void *memory, size_t bytes) {
  if (bytes > 0) (void)DRIVER(gpu, cuMemsetD8Async, get_address(memory), 0, bytes, gpu->stream);
}

void gpu_wait(Gpu *gpu) { (void)DRIVER(gpu, cuStreamSynchronize, gpu->stream); }

// Launches

void gpu_launch(Gpu *gpu, GpuKernel kernel, GpuGrid grid, const void *args) {
  void *parameters[] = {(void *)args};
  if (grid.block_count > 0 && grid.task_count > 0)
    (void)DRIVER(gpu, cuLaunchKernel, kernel, grid.block_count, grid.task_count, 1, grid.thread_count, 1, 1,
                 grid.shared_bytes, gpu->stream, parameters, nullptr);
}
