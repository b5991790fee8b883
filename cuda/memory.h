// Owners of device memory: a pool, and a growable buffer.
#pragma once

#include "cuda/kernels/kernel_args.h"
#include "cuda/runtime.h"

// Allocations that are freed together.
typedef struct {
  Gpu *gpu;
  GPtrArray *blocks;
} DevicePool;

DevicePool pool_create(Gpu *gpu);
void pool_destroy(DevicePool pool);
void *pool_allocate(DevicePool pool, size_t bytes);
void *pool_copy(DevicePool pool, const void *source, size_t bytes);

static inline size_t gpu_get_real_bytes(const Gpu *gpu) {
  return gpu_get_settings(gpu).precision == PRECISION_SINGLE ? sizeof(float) : sizeof(double);
}
static inline void *gpu_offset_reals(const Gpu *gpu, const void *array, size_t index) {
  return (char *)array + index * gpu_get_real_bytes(gpu);
}
static inline double *pool_allocate_doubles(DevicePool pool, size_t count) {
  return pool_allocate(pool, count * sizeof(double));
}
static inline void *pool_allocate_reals(DevicePool pool, size_t count) {
  return pool_allocate(pool, count * gpu_get_real_bytes(pool.gpu));
}

// One allocation that is replaced, and loses its contents, when it has to grow. A zeroed structure is an empty buffer.
typedef struct {
  void *data;
  size_t bytes;
} DeviceBuffer;

void *buffer_reserve(Gpu *gpu, DeviceBuffer *buffer, size_t bytes);

static inline int count_chunks(int count, int chunk_length) { return (count + chunk_length - 1) / chunk_length; }
