// Warp-level primitives: shuffles, sums, and the 16 × 8 × 8 tile product on tensor cores. All 32 lanes of a warp call
// each of them together. kernel.h includes this file, after it has defined Real.
#pragma once

#include "base/host_device.h"

enum { WARP_SIZE = 32 };

// These indices are reloaded at each call. Otherwise the compiler computes every address that depends on them before a
// kernel's outer loop, and spills them. A kernel that is bound by latency defines HOISTS_THREAD_INDEX to allow that.
INLINE_FUNCTION unsigned get_thread(void) {
#if defined(__CUDACC__) && !defined(HOISTS_THREAD_INDEX)
  unsigned thread;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
  __builtin_assume(thread < 1024);
  return thread;
#else
  return threadIdx.x;
#endif
}
INLINE_FUNCTION size_t get_block(void) {
#ifdef __CUDACC__
  unsigned block;
  asm volatile("mov.u32 %0, %%ctaid.x;" : "=r"(block));
  return block;
#else
  return blockIdx.x;
#endif
}

INLINE_FUNCTION int get_lane(void) { return (int)(get_thread() % WARP_SIZE); }
INLINE_FUNCTION int get_warp(void) { return (int)(get_thread() / WARP_SIZE); }

#ifdef __CUDACC__
// The `value` (int, float or double) of lane `source_lane`.
#define warp_shuffle(value, source_lane) __shfl_sync(0xffffffff, value, source_lane)

INLINE_FUNCTION void multiply_tile_tf32(float *sums, const float *left, const float *right) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(__float_as_uint(left[0])), "r"(__float_as_uint(left[1])), "r"(__float_as_uint(left[2])),
        "r"(__float_as_uint(left[3])), "r"(__float_as_uint(right[0])), "r"(__float_as_uint(right[1])));
}

// Before sm_90 the only FP64 shape is 8 × 8 × 4.
INLINE_FUNCTION void multiply_tile_fp64(double *sums, const double *left, const double *right) {
#if __CUDA_ARCH__ >= 900
  asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
      : "d"(left[0]), "d"(left[1]), "d"(left[2]), "d"(left[3]), "d"(right[0]), "d"(right[1]));
#else
  UNROLLED for (int i = 0; i < 4; i++) {
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
        : "+d"(sums[i % 2 * 2]), "+d"(sums[i % 2 * 2 + 1])
        : "d"(left[i]), "d"(right[i / 2]));
  }
#endif
}
#endif

// Returns the same sum to every lane.
INLINE_FUNCTION double warp_sum(double value) {
  UNROLLED for (int distance = WARP_SIZE / 2; distance > 0; distance /= 2) {
    value += warp_shuffle(value, get_lane() ^ distance);
  }
  return value;
}

// The tile product: sums (16 × 8) += left (16 × 8) · right (8 × 8). With g = lane / 4 and m = lane % 4, a lane holds
//
//   left:  (g, m), (g + 8, m), (g, m + 4), (g + 8, m + 4)
//   right: (m, g), (m + 4, g)
//   sums:  (g, 2m), (g, 2m + 1), (g + 8, 2m), (g + 8, 2m + 1).
//
// Any permutation of the summed index that both operands share gives the same product.
INLINE_FUNCTION int get_lane_group(void) { return get_lane() / 4; }
INLINE_FUNCTION int get_lane_member(void) { return get_lane() % 4; }

// Tensor cores drop the last 13 bits of a float. Single precision therefore splits each operand into `high` + `low` and
// takes three products (3xTF32), unless USE_TF32 asks for one. An operand that is used several times is split once.
typedef struct {
  Real high[4], low[4];
} LeftOperand;

typedef struct {
  Real high[2], low[2];
} RightOperand;

// Adds `increment` to the bits of x, and truncates the result to TF32.
INLINE_FUNCTION float convert_to_tf32(float x, uint32_t increment) {
  uint32_t bits;
  memcpy(&bits, &x, sizeof bits);
  bits = (bits + increment) & 0xffffe000U;
  memcpy(&x, &bits, sizeof x);
  return x;
}

INLINE_FUNCTION LeftOperand make_left_operand(Real first, Real second, Real third, Real fourth) {
  LeftOperand left = {{first, second, third, fourth}, {0, 0, 0, 0}};
#if REAL_BITS == 32
  UNROLLED for (int i = 0; i < 4; i++) left.low[i] = left.high[i] - convert_to_tf32(left.high[i], 0);
#endif
  return left;
}

// Rounding one operand to nearest gives the neglected product low × low a mean of zero.
INLINE_FUNCTION RightOperand make_right_operand(Real first, Real second) {
  RightOperand right = {{first, second}, {0, 0}};
#if REAL_BITS == 32
  UNROLLED for (int i = 0; i < 2; i++) {
    const float whole = right.high[i];
    right.high[i] = convert_to_tf32(whole, 0x1000), right.low[i] = whole - right.high[i];
  }
#endif
  return right;
}

INLINE_FUNCTION void multiply_tile(Real *sums, const LeftOperand *left, const RightOperand *right) {
#if REAL_BITS == 64
  multiply_tile_fp64(sums, left->high, right->high);
#else
#if !USE_TF32
  multiply_tile_tf32(sums, left->low, right->high);
  multiply_tile_tf32(sums, left->high, right->low);
#endif
  multiply_tile_tf32(sums, left->high, right->high);
#endif
}
