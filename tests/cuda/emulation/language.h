// The part of CUDA C that the kernels use, for a C compiler. It precedes their source, which is compiled with
// -fsanitize=thread so that every memory access calls memory.c.
#pragma once

#include <stddef.h>

typedef struct {
  unsigned x, y;
} Index;

typedef struct {
  Index thread, block, block_size, grid;
} Position;

extern Position emulated_position;
extern char shared_memory[];

// threads.c. `line` identifies the call, at which all threads concerned must arrive.
void emulated_sync_cluster(int line);
void emulated_sync_block(int line);
void emulated_sync_warp(int line);
double emulated_shuffle(double value, int source_lane, int line);
void multiply_tile_tf32(float *sums, const float *left, const float *right);
void multiply_tile_fp64(double *sums, const double *left, const double *right);
// memory.c. Copies `value` to the same offset as `address` in the shared memory of block `rank` of the cluster.
void emulated_store_to_rank(void *address, int rank, const void *value, size_t bytes);

#define threadIdx (emulated_position.thread)
#define blockIdx (emulated_position.block)
#define blockDim (emulated_position.block_size)
#define gridDim (emulated_position.grid)
#define __syncthreads() emulated_sync_block(__LINE__)
#define __syncwarp() emulated_sync_warp(__LINE__)
#define __ldg(address) (*(address))
#define __stwb(address, value) (void)(*(address) = (value))
#define atomicAdd(address, value) (void)(*(address) += (value))
#define warp_shuffle(value, source_lane) ((typeof_unqual(value))emulated_shuffle(value, source_lane, __LINE__))

// What cuModuleGetFunction finds under a kernel's name.
struct CUfunc_st {
  const char *name;
  size_t args_size;
  unsigned max_threads, cluster_size;
  void (*run)(const void *args);
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define CLUSTER_GPU_KERNEL(name, Args, max_threads, min_blocks, cluster_size)                 \
  static void name##_body(Args args);                                                         \
  static void name##_run(const void *args) { name##_body(*(const Args *)args); }              \
  const struct CUfunc_st name = {#name, sizeof(Args), max_threads, cluster_size, name##_run}; \
  static void name##_body(const Args args)
// NOLINTEND(bugprone-macro-parentheses)
#define BOUNDED_GPU_KERNEL(name, Args, max_threads, min_blocks) \
  CLUSTER_GPU_KERNEL(name, Args, max_threads, min_blocks, 1)
#define NOINLINE_FUNCTION static
#define DEVICE_CONSTANT static const

// Inlining and unrolling would only slow the compiler down.
#define INLINE_FUNCTION static inline
#define POINTWISE static inline
#define UNROLLED
#define UNROLLED_BY_16
#define UNROLLED_BY(count)
#define NOT_UNROLLED
