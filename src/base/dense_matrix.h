// Views of dense matrices of doubles, and the BLAS and LAPACK routines that a device provides for them.
#pragma once

#include <stddef.h>

// Entry (i, j) is data[i + j * stride], or data[i * stride + j] if `is_row_major`. `data` is in the device's memory.
typedef struct {
  double *data;
  int row_count, column_count, stride;
  bool is_row_major;
} DenseMatrix;

// A view of row_count * column_count consecutive entries.
static inline DenseMatrix dense_view_array(double *data, int row_count, int column_count, bool is_row_major) {
  const int stride = is_row_major ? column_count : row_count;
  return (DenseMatrix){data, row_count, column_count, stride > 0 ? stride : 1, is_row_major};
}

static inline DenseMatrix dense_view_vector(double *data, int length) {
  return dense_view_array(data, length, 1, false);
}

static inline DenseMatrix dense_transpose(DenseMatrix matrix) {
  return (DenseMatrix){matrix.data, matrix.column_count, matrix.row_count, matrix.stride, !matrix.is_row_major};
}

static inline DenseMatrix dense_slice_rows(DenseMatrix matrix, int first, int count) {
  matrix.data += (size_t)first * (matrix.is_row_major ? matrix.stride : 1);
  matrix.row_count = count;
  return matrix;
}

static inline DenseMatrix dense_slice_columns(DenseMatrix matrix, int first, int count) {
  return dense_transpose(dense_slice_rows(dense_transpose(matrix), first, count));
}

// The diagonal of a square matrix, as one row.
static inline DenseMatrix dense_view_diagonal(DenseMatrix matrix) {
  return (DenseMatrix){matrix.data, 1, matrix.column_count, matrix.stride + 1, false};
}

// No matrix that these receive is empty, and `c` and `l` are column-major. A routine may return before its work is
// done, unless it reads or writes host memory.
typedef struct {
  double *(*allocate)(void *device, size_t count);
  void (*release)(void *device, double *data);
  void (*zero)(void *device, double *data, size_t count);
  void (*upload)(void *device, double *destination, const double *host_source, size_t count);
  void (*download)(void *device, double *host_destination, const double *source, size_t count);
  // Waits for the device. Returns the message of its first failure, or nullptr.
  const char *(*synchronize)(void *device);

  double (*sum_squares)(void *device, const double *data, int count);
  // c = a.
  void (*copy)(void *device, DenseMatrix a, DenseMatrix c);
  // c += alpha a.
  void (*axpy)(void *device, double alpha, DenseMatrix a, DenseMatrix c);
  // y += alpha a x, for contiguous vectors.
  void (*gemv)(void *device, double alpha, DenseMatrix a, const double *x, double *y);
  // c += alpha a b.
  void (*gemm)(void *device, double alpha, DenseMatrix a, DenseMatrix b, DenseMatrix c);
  // The lower triangle of c += aᵀa.
  void (*syrk)(void *device, DenseMatrix a, DenseMatrix c);
  // Replaces the lower triangle of c by its Cholesky factor. Returns whether c is positive definite.
  bool (*potrf)(void *device, DenseMatrix c);
  // x = l⁻¹ x, or l⁻ᵀ x if `transposed`, for the lower triangle of l.
  void (*trsv)(void *device, DenseMatrix l, bool transposed, double *x);
  // b = l⁻¹ b.
  void (*trsm)(void *device, DenseMatrix l, DenseMatrix b);
} DenseOperations;

typedef struct {
  const DenseOperations *operations;
  void *device;
  bool is_addressable_by_mpi;  // whether MPI takes pointers to the device's memory
} DenseAlgebra;
