// Tensor contractions for sum factorisation: a banded matrix of basis values, or its transpose, times a row-major
// array.
#pragma once

#include <stddef.h>

// Doubles in a SIMD vector.
#if defined(__AVX512F__)
constexpr int CONTRACTION_LANES = 8;
#elif defined(__AVX__)
constexpr int CONTRACTION_LANES = 4;
#else
constexpr int CONTRACTION_LANES = 2;
#endif
constexpr size_t CONTRACTION_ALIGNMENT = 64;  // bytes, for the arrays

static inline size_t pad_to_lanes(size_t count) {
  return (count + CONTRACTION_LANES - 1) / CONTRACTION_LANES * CONTRACTION_LANES;
}

// A banded matrix with a row for each point and a column for each basis function. Row q holds values[q][k] in column
// first[q] + offsets[k].
typedef struct {
  int width;
  int *first;      // [point_count]
  int *offsets;    // [width]
  double *values;  // [point_count][width]
} BasisTable;

// Both functions use rows begin <= q < end of `table`. `columns` has a row for each table column from `first_column`
// on, and `points` one for each point from `begin` on. Rows have `length` entries, a multiple of CONTRACTION_LANES.

// points = table columns, or += if `accumulate`
void contract_forward(const BasisTable *table, int begin, int end, int first_column, size_t length,
                      const double *columns, bool accumulate, double *points);
// columns += table^T points
void contract_adjoint(const BasisTable *table, int begin, int end, int first_column, size_t length,
                      const double *points, double *columns);

// target[j][i] = source[i][j]. Both sizes are multiples of CONTRACTION_LANES.
void contract_transpose(size_t row_count, size_t column_count, const double *source, double *target);
// Returns the dot product of a[count] and b[count].
double contract_dot(int count, const double *a, const double *b);
