#include "solvers/dense_algebra.h"

#include <glib.h>

#include "parallel/broadcast.h"

// Entries in one call of BLAS or MPI, whose counts are ints. This also bounds the buffers of a collective.
static constexpr size_t MAX_CHUNK_LENGTH = 1 << 24;

double *dense_reserve(DenseAlgebra algebra, DenseBuffer *buffer, size_t count) {
  if (buffer->data && count <= buffer->capacity) return buffer->data;
  dense_release(algebra, buffer);
  *buffer = (DenseBuffer){algebra.operations->allocate(algebra.device, MAX(count, 1)), count};
  return buffer->data;
}

DenseMatrix dense_reserve_matrix(DenseAlgebra algebra, DenseBuffer *buffer, int row_count, int column_count,
                                 bool is_row_major) {
  double *data = dense_reserve(algebra, buffer, (size_t)row_count * column_count);
  return dense_view_array(data, row_count, column_count, is_row_major);
}

void dense_release(DenseAlgebra algebra, DenseBuffer *buffer) {
  if (buffer->data) algebra.operations->release(algebra.device, buffer->data);
  *buffer = (DenseBuffer){};
}

static bool is_empty(DenseMatrix matrix) { return dense_count_entries(matrix) == 0; }

void dense_zero(DenseAlgebra algebra, DenseMatrix matrix) {
  if (!is_empty(matrix)) algebra.operations->zero(algebra.device, matrix.data, dense_count_entries(matrix));
}

void dense_upload(DenseAlgebra algebra, DenseMatrix destination, const double *host_source) {
  if (!is_empty(destination))
    algebra.operations->upload(algebra.device, destination.data, host_source, dense_count_entries(destination));
}

void dense_download(DenseAlgebra algebra, double *host_destination, DenseMatrix source) {
  if (!is_empty(source))
    algebra.operations->download(algebra.device, host_destination, source.data, dense_count_entries(source));
}

double dense_sum_squares(DenseAlgebra algebra, DenseMatrix matrix) {
  const size_t count = dense_count_entries(matrix);
  double sum = 0;
  for (size_t first = 0; first < count; first += MAX_CHUNK_LENGTH)
    sum +=
        algebra.operations->sum_squares(algebra.device, matrix.data + first, (int)MIN(MAX_CHUNK_LENGTH, count - first));
  return sum;
}

void dense_copy(DenseAlgebra algebra, DenseMatrix a, DenseMatrix c) {
  if (c.is_row_major) a = dense_transpose(a), c = dense_transpose(c);
  if (!is_empty(c)) algebra.operations->copy(algebra.device, a, c);
}

void dense_add(DenseAlgebra algebra, double alpha, DenseMatrix a, DenseMatrix c) {
  if (c.is_row_major) a = dense_transpose(a), c = dense_transpose(c);
  if (!is_empty(c)) algebra.operations->axpy(algebra.device, alpha, a, c);
}

void dense_add_product(DenseAlgebra algebra, double alpha, DenseMatrix a, DenseMatrix b, DenseMatrix c) {
  if (is_empty(a) || is_empty(b)) return;
  if (c.is_row_major)
    algebra.operations->gemm(algebra.device, alpha, dense_transpose(b), dense_transpose(a), dense_transpose(c));
  else if (b.column_count == 1 && !b.is_row_major)
    algebra.operations->gemv(algebra.device, alpha, a, b.data, c.data);
  else
    algebra.operations->gemm(algebra.device, alpha, a, b, c);
}

void dense_add_gram(DenseAlgebra algebra, DenseMatrix a, DenseMatrix c) {
  if (!is_empty(a)) algebra.operations->syrk(algebra.device, a, c);
}

void dense_shift_diagonal(DenseAlgebra algebra, DenseMatrix c, double shift, double *work) {
  g_autofree double *shifts = g_new(double, c.column_count);
  const DenseMatrix row = dense_view_array(work, 1, c.column_count, false);
  for (int i = 0; i < c.column_count; i++) shifts[i] = shift;
  dense_upload(algebra, row, shifts);
  dense_add(algebra, 1, row, dense_view_diagonal(c));
}

bool dense_factor_cholesky(DenseAlgebra algebra, DenseMatrix c) {
  return is_empty(c) || algebra.operations->potrf(algebra.device, c);
}

void dense_solve_triangular(DenseAlgebra algebra, DenseMatrix l, DenseMatrix b) {
  if (!is_empty(b)) algebra.operations->trsm(algebra.device, l, b);
}

void dense_solve_cholesky(DenseAlgebra algebra, DenseMatrix l, double *x) {
  if (is_empty(l)) return;
  algebra.operations->trsv(algebra.device, l, false, x);
  algebra.operations->trsv(algebra.device, l, true, x);
}

PetscErrorCode dense_synchronize(DenseAlgebra algebra) {
  const char *failure = algebra.operations->synchronize(algebra.device);
  PetscFunctionBegin;
  PetscCheck(!failure, PETSC_COMM_SELF, PETSC_ERR_LIB, "the GPU failed: %s", failure);
  PetscFunctionReturn(0);
}

static PetscErrorCode communicate_chunk(MPI_Comm comm, DenseCollective collective, double *data, int count) {
  const void *source = is_root(comm) ? MPI_IN_PLACE : data;
  PetscFunctionBegin;
  if (collective == DENSE_ALLREDUCE) PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, data, count, MPI_DOUBLE, MPI_SUM, comm));
  if (collective == DENSE_REDUCE) PetscCallMPI(MPI_Reduce(source, data, count, MPI_DOUBLE, MPI_SUM, 0, comm));
  if (collective == DENSE_BROADCAST) PetscCallMPI(MPI_Bcast(data, count, MPI_DOUBLE, 0, comm));
  PetscFunctionReturn(0);
}

PetscErrorCode dense_communicate(DenseAlgebra algebra, MPI_Comm comm, DenseCollective collective, double *data,
                                 size_t count) {
  PetscFunctionBegin;
  if (comm_get_size(comm) == 1) PetscFunctionReturn(0);
  g_autofree double *staged = algebra.is_addressable_by_mpi ? nullptr : g_new(double, MIN(count, MAX_CHUNK_LENGTH));
  PetscCall(dense_synchronize(algebra));
  for (size_t first = 0; first < count; first += MAX_CHUNK_LENGTH) {
    const DenseMatrix chunk = dense_view_vector(data + first, (int)MIN(MAX_CHUNK_LENGTH, count - first));
    if (staged) dense_download(algebra, staged, chunk);
    PetscCall(communicate_chunk(comm, collective, staged ? staged : chunk.data, chunk.row_count));
    if (staged) dense_upload(algebra, chunk, staged);
  }
  PetscFunctionReturn(0);
}
