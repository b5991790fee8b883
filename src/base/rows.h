// Two-dimensional arrays of doubles, as pointers to their rows.
#pragma once

#include <glib.h>

// Returns `count` contiguous rows of `length` zeros. One g_free releases the pointers and the rows.
static inline double **rows_create(int count, int length) {
  double **rows = g_malloc0((count + 1) * sizeof *rows + (size_t)count * length * sizeof **rows);
  for (int row = 0; row < count; row++) rows[row] = (double *)(rows + count + 1) + (size_t)row * length;
  return rows;
}
