// The back end's interface to the CUDA driver, NVRTC, cuBLAS and cuSOLVER. A call returns before its work is done,
// unless it reads or writes host memory.
#pragma once

#include "cuda/gpu.h"
#include "expr/codegen.h"

// Records the first failure.
void gpu_fail(Gpu *gpu, const char *format, ...) G_GNUC_PRINTF(2, 3);

typedef struct {
  int architecture;  // the compute capability, such as 90
  int multiprocessor_count;
  size_t max_shared_bytes;  // of one block
} GpuLimits;

GpuLimits gpu_get_limits(const Gpu *gpu);
size_t gpu_get_free_bytes(Gpu *gpu);

// Memory. Freeing waits for the stream.
void *gpu_allocate(Gpu *gpu, size_t bytes);
void gpu_free(Gpu *gpu, void *memory);
// Page-locked host memory, or nullptr after a failure.
void *gpu_allocate_pinned(Gpu *gpu, size_t bytes);
void gpu_free_pinned(Gpu *gpu, void *memory);

// Both wait for the stream. After a failure a download fills `destination` with NaN.
void gpu_upload(Gpu *gpu, void *destination, const void *source, size_t bytes);
void gpu_download(Gpu *gpu, double *destination, const double *source, size_t count);
void gpu_zero(Gpu *gpu, void *memory, size_t bytes);
void gpu_wait(Gpu *gpu);

// Copies each lookup table that it is asked for to the device, where it stays until the GPU is closed.
TableLocator gpu_get_table_locator(Gpu *gpu);

// Kernels

constexpr int WARP_THREADS = 32;

typedef struct CUfunc_st *GpuKernel;

typedef struct {
  int block_count, task_count;  // gridDim.x and gridDim.y
  int thread_count;             // blockDim.x, a multiple of WARP_THREADS
  size_t shared_bytes;
} GpuGrid;

// Compiles `source`, once for each GPU. It may include cuda/kernels/*.h and the headers listed in cuda/build.cmake.
GpuKernel gpu_get_kernel(Gpu *gpu, const char *source, const char *name);
// Compiles several sources in parallel threads, ahead of those calls. Null entries are skipped.
void gpu_compile_sources(Gpu *gpu, int count, const char *const *sources);
// Returns how many blocks of this size the whole device runs at once; at least 1.
int gpu_count_resident_blocks(Gpu *gpu, GpuKernel kernel, int thread_count, size_t shared_bytes);
// `args` points to the kernel's one parameter. An empty grid does nothing.
void gpu_launch(Gpu *gpu, GpuKernel kernel, GpuGrid grid, const void *args);
