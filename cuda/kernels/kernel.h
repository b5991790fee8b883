// Definitions for every kernel: entry points, the working precision, shared memory, and sums over a block.
//
// Kernels stay within the subset common to C and CUDA C++, so that the emulation can compile them. NVRTC defines
// REAL_BITS as 32 or 64, and USE_TF32 as 0 or 1.
#pragma once

#include "cuda/kernels/kernel_args.h"
#include "expr/lookup_table.h"

#ifdef __CUDACC__
// A kernel has one parameter, `args`. It is compiled for blocks of at most `max_threads` threads, and with few enough
// registers that `min_blocks` of them fit on a multiprocessor.
#define BOUNDED_GPU_KERNEL(name, Args, max_threads, min_blocks) \
  extern "C" __global__ void __launch_bounds__(max_threads, min_blocks) name(const __grid_constant__ Args args)
#define STRINGIFY(text) #text
#define UNROLLED_BY(count) _Pragma(STRINGIFY(unroll(count)))
// A function that is too large to be inlined into each of its callers.
#define NOINLINE_FUNCTION static __device__ __noinline__
// Qualifies a constant array at file scope. A read with a constant index is folded into the code.
#define DEVICE_CONSTANT static __device__ const
// All of a block's shared memory: GpuGrid.shared_bytes of it.
extern __shared__ __align__(16) char shared_memory[];
#endif
#define GPU_KERNEL(name, Args) BOUNDED_GPU_KERNEL(name, Args, BLOCK_THREADS, 1)

#if REAL_BITS == 32
#define REAL_FUNCTION(name) name##f
#else
#define REAL_FUNCTION(name) name
#endif

typedef Working Real;

#include "cuda/kernels/scalar_lanes.h"
#include "cuda/kernels/warp.h"
#include "network/activation.h"

// Two adjacent numbers, which one instruction loads or stores.
typedef struct {
  Real first, second;
} RealPair;

#if !defined(__CUDACC__)
typedef struct __attribute__((aligned(2 * sizeof(Real)))) {
  Real x, y;
} RealVector;
#elif REAL_BITS == 32
typedef float2 RealVector;
#else
typedef double2 RealVector;
#endif

INLINE_FUNCTION RealPair convert_to_pair(RealVector vector) {
  const RealPair pair = {vector.x, vector.y};
  return pair;
}

INLINE_FUNCTION RealPair load_pair(const Real *address) { return convert_to_pair(*(const RealVector *)address); }

// For memory that the kernel does not write. Such a load may be moved ahead of stores and barriers.
INLINE_FUNCTION RealPair load_constant_pair(const Real *address) {
  return convert_to_pair(__ldg((const RealVector *)address));
}

INLINE_FUNCTION void store_pair(Real *address, Real first, Real second) {
  const RealVector vector = {first, second};
  *(RealVector *)address = vector;
}

// The compiler may split a plain store to global memory, whose halves then each write partial sectors.
INLINE_FUNCTION void store_global_pair(Real *address, Real first, Real second) {
  const RealVector vector = {first, second};
  __stwb((RealVector *)address, vector);
}

// Adds to global memory without waiting for the old values.
INLINE_FUNCTION void add_pair(Real *address, Real first, Real second) {
#if REAL_BITS == 32 && defined(__CUDACC__) && __CUDA_ARCH__ >= 900 && \
    100 * __CUDACC_VER_MAJOR__ + __CUDACC_VER_MINOR__ >= 1201
  asm volatile("red.global.add.v2.f32 [%0], {%1, %2};" ::"l"(__cvta_generic_to_global(address)), "f"(first),
               "f"(second));
#else
  atomicAdd(address, first);
  atomicAdd(address + 1, second);
#endif
}

// Starts to bring a line of global memory into the L2 cache.
INLINE_FUNCTION void prefetch_line([[maybe_unused]] const void *address) {
#ifdef __CUDACC__
  asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(address)));
#endif
}

INLINE_FUNCTION int min_int(int a, int b) { return a < b ? a : b; }

// Strided loops over 0 … count − 1 by the threads of a block, or of the whole grid.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define FOR_BLOCK(i, count) for (int i = (int)get_thread(); (i) < (count); (i) += (int)blockDim.x)
#define FOR_GRID(i, count) \
  for (int i = (int)(blockIdx.x * blockDim.x + threadIdx.x); (i) < (count); (i) += (int)(gridDim.x * blockDim.x))
// NOLINTEND(bugprone-macro-parentheses)

// Returns the sum of `value` over the block to all its threads, in a fixed order. `scratch` is shared memory with an
// entry for each warp, and may be reused on return.
INLINE_FUNCTION double block_sum(double value, double *scratch) {
  double sum = warp_sum(value);
  if (get_lane() == 0) scratch[get_warp()] = sum;
  __syncthreads();
  sum = 0;
  for (int warp = 0; warp < (int)blockDim.x / WARP_SIZE; warp++) sum += scratch[warp];
  __syncthreads();
  return sum;
}
