#include "cuda/memory.h"

DevicePool pool_create(Gpu *gpu) { return (DevicePool){gpu_retain(gpu), g_ptr_array_new()}; }

void pool_destroy(DevicePool pool) {
  for (guint i = 0; i < pool.blocks->len; i++) gpu_free(pool.gpu, g_ptr_array_index(pool.blocks, i));
  g_ptr_array_unref(pool.blocks);
  gpu_release(pool.gpu);
}

void *pool_allocate(DevicePool pool, size_t bytes) {
  void *block = gpu_allocate(pool.gpu, bytes);
  g_ptr_array_add(pool.blocks, block);
  return block;
}

void *pool_copy(DevicePool pool, const void *source, size_t bytes) {
  void *block = pool_allocate(pool, bytes);
  gpu_upload(pool.gpu, block, source, bytes);
  return block;
}

void *buffer_reserve(Gpu *gpu, DeviceBuffer *buffer, size_t bytes) {
  if (bytes <= buffer->bytes) return buffer->data;
  gpu_free(gpu, buffer->data);
  *buffer = (DeviceBuffer){gpu_allocate(gpu, bytes), bytes};
  return buffer->data;
}
