// Dense linear algebra in the memory of any device. Matrices may be empty, and row-major unless stated otherwise.
#pragma once

#include <petscsys.h>

#include "base/dense_matrix.h"

// BLAS and LAPACK in host memory.
extern const DenseAlgebra HOST_ALGEBRA;

static inline bool dense_is_on_host(DenseAlgebra algebra) { return algebra.operations == HOST_ALGEBRA.operations; }

// An allocation that grows on demand. It starts as zeros.
typedef struct {
  double *data;
  size_t capacity;
} DenseBuffer;

// Returns memory for `count` entries. The contents are lost if the buffer grows.
double *dense_reserve(DenseAlgebra algebra, DenseBuffer *buffer, size_t count);
DenseMatrix dense_reserve_matrix(DenseAlgebra algebra, DenseBuffer *buffer, int row_count, int column_count,
                                 bool is_row_major);
void dense_release(DenseAlgebra algebra, DenseBuffer *buffer);

static inline size_t dense_count_entries(DenseMatrix matrix) { return (size_t)matrix.row_count * matrix.column_count; }

// These take contiguous matrices.
void dense_zero(DenseAlgebra algebra, DenseMatrix matrix);
void dense_upload(DenseAlgebra algebra, DenseMatrix destination, const double *host_source);
void dense_download(DenseAlgebra algebra, double *host_destination, DenseMatrix source);
double dense_sum_squares(DenseAlgebra algebra, DenseMatrix matrix);

// c = a.
void dense_copy(DenseAlgebra algebra, DenseMatrix a, DenseMatrix c);
// c += alpha a.
void dense_add(DenseAlgebra algebra, double alpha, DenseMatrix a, DenseMatrix c);
// c += alpha a b.
void dense_add_product(DenseAlgebra algebra, double alpha, DenseMatrix a, DenseMatrix b, DenseMatrix c);

// In these, the square matrix is column-major and only its lower triangle is used.

// c += aᵀa.
void dense_add_gram(DenseAlgebra algebra, DenseMatrix a, DenseMatrix c);
// c += shift I. `work` is as long as the diagonal.
void dense_shift_diagonal(DenseAlgebra algebra, DenseMatrix c, double shift, double *work);
// Replaces c by its Cholesky factor. Returns whether c is positive definite.
bool dense_factor_cholesky(DenseAlgebra algebra, DenseMatrix c);
// b = l⁻¹ b.
void dense_solve_triangular(DenseAlgebra algebra, DenseMatrix l, DenseMatrix b);
// x = (l lᵀ)⁻¹ x.
void dense_solve_cholesky(DenseAlgebra algebra, DenseMatrix l, double *x);

// Waits for the device, and raises its failure if it has had one. Not collective.
[[nodiscard]] PetscErrorCode dense_synchronize(DenseAlgebra algebra);

typedef enum { DENSE_ALLREDUCE, DENSE_REDUCE, DENSE_BROADCAST } DenseCollective;

// Sums `count` entries in place over all ranks, or sums them onto rank 0, or broadcasts those of rank 0.
[[nodiscard]] PetscErrorCode dense_communicate(DenseAlgebra algebra, MPI_Comm comm, DenseCollective collective,
                                               double *data, size_t count);
