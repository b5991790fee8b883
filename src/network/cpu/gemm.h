// Register-blocked matrix multiplication (GEMM) for the three products of a layer: W a, Wᵀ z̄ and z̄ aᵀ. The kernels
// are vectorised across points. A panel has one row per neuron, and its columns are SIMD vectors of points, channel
// after channel.
#pragma once

#include <stddef.h>
#include <string.h>

#include "network/cpu/simd.h"

// The accumulators and operands of a tile fill the register file: 32 registers with AVX-512 and NEON, otherwise 16.
#if defined(__AVX512F__) || defined(__aarch64__)
enum { TILE_ACCUMULATORS = 24, DOT_ROWS = 5 };
#else
enum { TILE_ACCUMULATORS = 12, DOT_ROWS = 3 };
#endif
// The including file may define narrower tiles, which need less padding for small blocks.
#ifndef TILE_COLUMNS
#define TILE_COLUMNS 3
#endif
enum { TILE_ROWS = TILE_ACCUMULATORS / TILE_COLUMNS, DOT_COLUMNS = 4 };

typedef struct {
  Lanes *data;
  ptrdiff_t stride;  // between rows, in SIMD vectors
} SimdPanel;

// Entry (i, k) is data[i * row_stride + k * column_stride], so transposition copies no data.
typedef struct {
  const Real *data;
  int row_count, column_count;
  ptrdiff_t row_stride, column_stride;
} StridedMatrix;

INLINE_FUNCTION SimdPanel panel_offset(SimdPanel panel, int row, int column) {
  return (SimdPanel){panel.data + row * panel.stride + column, panel.stride};
}

INLINE_FUNCTION StridedMatrix matrix_transpose(StridedMatrix m) {
  return (StridedMatrix){m.data, m.column_count, m.row_count, m.column_stride, m.row_stride};
}

// Forces `x` into a register. Otherwise GCC reloads an operand for each product, and the loads limit the throughput.
INLINE_FUNCTION Lanes pin_to_register(Lanes x) {
#if defined(__x86_64__)
  __asm__("" : "+v"(x));
#endif
  return x;
}

// The microkernel: computes `height` rows of matrix · in, starting at `row`, for TILE_COLUMNS columns.
INLINE_FUNCTION void multiply_tile(int height, StridedMatrix matrix, int row, SimdPanel in, SimdPanel out,
                                   bool accumulate) {
  Lanes sums[TILE_ROWS][TILE_COLUMNS];
  Lanes *target = out.data + row * out.stride;
  UNROLLED for (int i = 0; i < height; i++) {
    UNROLLED for (int j = 0; j < TILE_COLUMNS; j++) sums[i][j] = accumulate ? target[i * out.stride + j] : lanes_of(0);
  }
  const Real *entries = matrix.data + row * matrix.row_stride;
  const Lanes *source = in.data;
  for (int k = matrix.column_count; k > 0; k--, entries += matrix.column_stride, source += in.stride) {
    Lanes row_k[TILE_COLUMNS];
    UNROLLED for (int j = 0; j < TILE_COLUMNS; j++) row_k[j] = pin_to_register(source[j]);
    UNROLLED for (int i = 0; i < height; i++) {
      UNROLLED for (int j = 0; j < TILE_COLUMNS; j++) sums[i][j] += entries[i * matrix.row_stride] * row_k[j];
    }
  }
  UNROLLED for (int i = 0; i < height; i++) {
    UNROLLED for (int j = 0; j < TILE_COLUMNS; j++) target[i * out.stride + j] = sums[i][j];
  }
}

// Each strip of TILE_COLUMNS columns of `in` stays in the L1 cache while the matrix is streamed.
INLINE_FUNCTION void multiply_strips(StridedMatrix matrix, int width, int step, SimdPanel in, SimdPanel out,
                                     bool accumulate) {
  for (int column = 0; column < width; column += step) {
    const SimdPanel from = panel_offset(in, 0, column), to = panel_offset(out, 0, column);
    int row = 0;
    for (; row + TILE_ROWS <= matrix.row_count; row += TILE_ROWS)
      multiply_tile(TILE_ROWS, matrix, row, from, to, accumulate);
    UNROLLED for (int height = 1; height < TILE_ROWS; height++) {
      if (matrix.row_count - row == height) multiply_tile(height, matrix, row, from, to, accumulate);
    }
  }
}

// out = matrix · in, or out += matrix · in, on strips of TILE_COLUMNS columns that start `step` apart within `width`.
[[gnu::noinline]] static void gemm_strips(StridedMatrix matrix, bool accumulate, int width, int step, SimdPanel in,
                                          SimdPanel out) {
  if (accumulate)
    multiply_strips(matrix, width, step, in, out, true);
  else
    multiply_strips(matrix, width, step, in, out, false);
}

// The same products on all `width` columns, which must be a multiple of TILE_COLUMNS.
INLINE_FUNCTION void gemm_store(StridedMatrix matrix, int width, SimdPanel in, SimdPanel out) {
  gemm_strips(matrix, false, width, TILE_COLUMNS, in, out);
}
INLINE_FUNCTION void gemm_add(StridedMatrix matrix, int width, SimdPanel in, SimdPanel out) {
  gemm_strips(matrix, true, width, TILE_COLUMNS, in, out);
}

INLINE_FUNCTION Real lanes_sum(Lanes x) {
  Real sum = 0;
  UNROLLED for (int lane = 0; lane < LANE_COUNT; lane++) sum += x[lane];
  return sum;
}

typedef Real RealQuad __attribute__((vector_size(4 * sizeof(Real))));
typedef double DoubleQuad __attribute__((vector_size(4 * sizeof(double)), aligned(sizeof(double)), may_alias));

#if LANE_COUNT == 16
#define EACH_LANE(f, d) EACH_OF_EIGHT(f, d, 0), EACH_OF_EIGHT(f, d, 8)
#elif LANE_COUNT == 8
#define EACH_LANE(f, d) EACH_OF_EIGHT(f, d, 0)
#else
#define EACH_LANE(f, d) EACH_OF_FOUR(f, d, 0)
#endif
#define EACH_OF_EIGHT(f, d, i) EACH_OF_FOUR(f, d, i), EACH_OF_FOUR(f, d, (i) + 4)
#define EACH_OF_FOUR(f, d, i) f(d, i), f(d, (i) + 1), f(d, (i) + 2), f(d, (i) + 3)
#define LOWER(d, i) ((i) & (d) ? LANE_COUNT + (i) - (d) : (i))
#define UPPER(d, i) ((i) & (d) ? LANE_COUNT + (i) : (i) + (d))
// Adds the pairs of lanes at distance d. The sums of `a` go to the lower lane of each pair, and those of `b` to the
// upper.
#define ADD_LANE_PAIRS(d, a, b) \
  (__builtin_shufflevector(a, b, EACH_LANE(LOWER, d)) + __builtin_shufflevector(a, b, EACH_LANE(UPPER, d)))

// Adds the horizontal sum of vectors[j] to targets[j], for j < min(count, 4).
INLINE_FUNCTION void add_lane_sums(const Lanes vectors[4], int count, double *targets) {
#if LANE_COUNT >= 4
  const Lanes first = ADD_LANE_PAIRS(1, vectors[0], vectors[1]), second = ADD_LANE_PAIRS(1, vectors[2], vectors[3]);
  Lanes x = ADD_LANE_PAIRS(2, first, second);
#if LANE_COUNT == 16
  x += __builtin_shufflevector(x, x, 8, 9, 10, 11, 12, 13, 14, 15, 0, 1, 2, 3, 4, 5, 6, 7);
#endif
  RealQuad sums = __builtin_shufflevector(x, x, 0, 1, 2, 3);
#if LANE_COUNT >= 8
  sums += __builtin_shufflevector(x, x, 4, 5, 6, 7);
#endif
#else
  const RealQuad sums = {lanes_sum(vectors[0]), lanes_sum(vectors[1]), lanes_sum(vectors[2]), lanes_sum(vectors[3])};
#endif
  if (count >= 4) {
    *(DoubleQuad *)targets += __builtin_convertvector(sums, DoubleQuad);
  } else {
    UNROLLED for (int j = 0; j < 3; j++) {
      if (j < count) targets[j] += sums[j];
    }
  }
}

INLINE_FUNCTION void add_dot_products(int height, SimdPanel left, int count, SimdPanel right, int width, double *target,
                                      int stride) {
  for (int k = 0; k < count; k += DOT_COLUMNS) {
    Lanes sums[DOT_ROWS][DOT_COLUMNS];
    UNROLLED for (int i = 0; i < height; i++) {
      UNROLLED for (int j = 0; j < DOT_COLUMNS; j++) sums[i][j] = lanes_of(0);
    }
    const Lanes *a = left.data, *b = right.data + k * right.stride;
    for (int column = width; column > 0; column--, a++, b++) {
      Lanes left_values[DOT_ROWS];
      UNROLLED for (int i = 0; i < height; i++) left_values[i] = pin_to_register(a[i * left.stride]);
      UNROLLED for (int j = 0; j < DOT_COLUMNS; j++) {
        const Lanes factor = pin_to_register(b[j * right.stride]);
        UNROLLED for (int i = 0; i < height; i++) sums[i][j] += left_values[i] * factor;
      }
    }
    UNROLLED for (int i = 0; i < height; i++) add_lane_sums(sums[i], count - k, target + i * stride + k);
  }
}

// target += left · rightᵀ: target[i * stride + k] += left[i] · right[k], summed over `width` columns and all lanes.
// Reads and discards up to DOT_COLUMNS − 1 rows past the end of `right`.
[[gnu::noinline]] static void gemm_add_nt(int left_count, SimdPanel left, int right_count, SimdPanel right, int width,
                                          double *target, int stride) {
  int row = 0;
  for (; row + DOT_ROWS <= left_count; row += DOT_ROWS, target += (ptrdiff_t)DOT_ROWS * stride)
    add_dot_products(DOT_ROWS, panel_offset(left, row, 0), right_count, right, width, target, stride);
  UNROLLED for (int height = 1; height < DOT_ROWS; height++) {
    if (left_count - row == height)
      add_dot_products(height, panel_offset(left, row, 0), right_count, right, width, target, stride);
  }
}
