// Packed GEMM operands: a matrix stored in the order in which the microkernel of gemm.h reads it, as bands of TILE_ROWS
// rows in column-major order. Packing is amortised when one matrix multiplies many narrow panels, as in the time steps
// of a path.
#pragma once

#include "network/cpu/aligned_buffer.h"

typedef struct {
  Real *data;
  int row_count, column_count;
} PackedMatrix;

static PackedMatrix packed_create(int row_count, int column_count) {
  return (PackedMatrix){g_new0(Real, (size_t)(row_count + TILE_ROWS) * column_count), row_count, column_count};
}

INLINE_FUNCTION StridedMatrix packed_get_band(PackedMatrix packed, int row) {
  return (StridedMatrix){packed.data + (size_t)row * packed.column_count, TILE_ROWS, packed.column_count, 1, TILE_ROWS};
}

static void packed_fill(PackedMatrix packed, StridedMatrix matrix) {
  for (int row = 0; row < matrix.row_count; row++) {
    Real *to = (Real *)packed_get_band(packed, row - row % TILE_ROWS).data + row % TILE_ROWS;
    const Real *from = matrix.data + row * matrix.row_stride;
    for (int k = 0; k < matrix.column_count; k++) to[k * TILE_ROWS] = from[k * matrix.column_stride];
  }
}

INLINE_FUNCTION void multiply_bands(PackedMatrix packed, int width, SimdPanel in, SimdPanel out, bool accumulate) {
  for (int column = 0; column < width; column += TILE_COLUMNS) {
    const SimdPanel from = panel_offset(in, 0, column);
    int row = 0;
    for (; row + TILE_ROWS <= packed.row_count; row += TILE_ROWS)
      multiply_tile(TILE_ROWS, packed_get_band(packed, row), 0, from, panel_offset(out, row, column), accumulate);
    UNROLLED for (int height = 1; height < TILE_ROWS; height++) {
      if (packed.row_count - row == height)
        multiply_tile(height, packed_get_band(packed, row), 0, from, panel_offset(out, row, column), accumulate);
    }
  }
}

// out = packed · in, or out += packed · in, over `width` columns.
[[gnu::noinline]] static void packed_multiply(PackedMatrix packed, bool accumulate, int width, SimdPanel in,
                                              SimdPanel out) {
  if (accumulate)
    multiply_bands(packed, width, in, out, true);
  else
    multiply_bands(packed, width, in, out, false);
}

// The width of a tile in scalars, and the minimum row count of `left` that amortises the transposition of a strip.
constexpr int STRIP_LENGTH = TILE_COLUMNS * LANE_COUNT;
constexpr int MIN_TRANSPOSING_ROWS = 128;

// Transposes `count` rows of `panel` into strip[point][row]. The remaining lanes are unchanged.
static void transpose_strip(int count, SimdPanel panel, int point_count, Real *restrict strip) {
  int row = 0;
  for (; row + 4 <= count; row += 4) {
    const RealQuad *from = (const RealQuad *)panel_offset(panel, row, 0).data;
    const ptrdiff_t stride = panel.stride * (ptrdiff_t)sizeof(Lanes) / (ptrdiff_t)sizeof(RealQuad);
    for (int point = 0; point < point_count; point += 4, from++) {
      const RealQuad a = from[0], b = from[stride], c = from[2 * stride], d = from[3 * stride];
      const RealQuad low[] = {__builtin_shufflevector(a, b, 0, 4, 1, 5), __builtin_shufflevector(c, d, 0, 4, 1, 5)};
      const RealQuad high[] = {__builtin_shufflevector(a, b, 2, 6, 3, 7), __builtin_shufflevector(c, d, 2, 6, 3, 7)};
      RealQuad *to = (RealQuad *)(strip + point * STRIP_LENGTH + row);
      to[0] = __builtin_shufflevector(low[0], low[1], 0, 1, 4, 5);
      to[STRIP_LENGTH / 4] = __builtin_shufflevector(low[0], low[1], 2, 3, 6, 7);
      to[2 * STRIP_LENGTH / 4] = __builtin_shufflevector(high[0], high[1], 0, 1, 4, 5);
      to[3 * STRIP_LENGTH / 4] = __builtin_shufflevector(high[0], high[1], 2, 3, 6, 7);
    }
  }
  for (; row < count; row++) {
    for (int point = 0; point < point_count; point++)
      strip[point * STRIP_LENGTH + row] = ((const Real *)panel_offset(panel, row, 0).data)[point];
  }
}

// If this were inlined, GCC would vectorise the caller's loop instead.
[[gnu::noinline]] static void add_reals(int count, const Real *restrict terms, double *restrict sums) {
  for (int j = 0; j < count; j++) sums[j] += terms[j];
}

// Equivalent to gemm_add_nt, but vectorised across the rows of `right`, so that no horizontal sums are needed. Reads
// and discards up to TILE_ROWS − 1 rows past the end of `left`.
[[gnu::noinline]] static void gemm_add_nt_transposing(int left_count, SimdPanel left, int right_count, SimdPanel right,
                                                      int width, Lanes *strip, double *target) {
  const StridedMatrix matrix = {(const Real *)left.data, left_count, width * LANE_COUNT, left.stride * LANE_COUNT, 1};
  for (int k = 0; k < right_count; k += STRIP_LENGTH) {
    const int count = MIN(STRIP_LENGTH, right_count - k);
    transpose_strip(count, panel_offset(right, k, 0), matrix.column_count, (Real *)strip);
    for (int row = 0; row < left_count; row += TILE_ROWS) {
      Lanes tile[TILE_ROWS][TILE_COLUMNS];
      StridedMatrix band = matrix;
      band.data += row * matrix.row_stride;
      multiply_tile(TILE_ROWS, band, 0, (SimdPanel){strip, TILE_COLUMNS}, (SimdPanel){tile[0], TILE_COLUMNS}, false);
      for (int i = 0; i < MIN(TILE_ROWS, left_count - row); i++)
        add_reals(count, (const Real *)tile[i], target + (size_t)(row + i) * right_count + k);
    }
  }
}
