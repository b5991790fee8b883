// Cache-aligned storage for the operands of gemm.h.
#pragma once

#include <glib.h>

#include "network/cpu/gemm.h"

constexpr int CACHE_LINE_BYTES = 64;

// Allocates a zeroed panel; free its data with g_aligned_free. The row stride is an odd number of cache lines, so that
// the rows of a strip map to different cache sets.
static SimdPanel panel_create(int row_count, int column_count) {
  const size_t line_count = ((size_t)column_count * sizeof(Lanes) + CACHE_LINE_BYTES - 1) / CACHE_LINE_BYTES | 1;
  return (SimdPanel){g_aligned_alloc0(row_count + DOT_COLUMNS, line_count * CACHE_LINE_BYTES, CACHE_LINE_BYTES),
                     (ptrdiff_t)(line_count * CACHE_LINE_BYTES / sizeof(Lanes))};
}
