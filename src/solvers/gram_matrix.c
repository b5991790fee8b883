// The Gram matrix that is reduced onto rank 0, which alone factors it and solves with it.
#include "solvers/gram_matrix.h"

#include <glib.h>

#include "parallel/broadcast.h"
#include "solvers/distributed_gram_matrix.h"

// Below this size a factorisation takes milliseconds, and the latency of a distributed one would exceed its gain.
static constexpr int MIN_DISTRIBUTED_SIZE = 1024;
// The lower triangle is packed in this many strips of columns, each from its diagonal down.
static constexpr int PACKED_STRIP_COUNT = 16;

typedef struct {
  GramMatrix base;
  DenseAlgebra algebra;
  DenseBuffer square_buffer, packed, work;
  DenseMatrix square;  // this rank's sum of panels, and later the factor
} ReducedGramMatrix;

static int get_strip_width(int size) { return size / PACKED_STRIP_COUNT + 1; }
static size_t get_packed_length(int size) { return (size_t)size * (size + get_strip_width(size)) / 2; }

static void transfer_strips(const ReducedGramMatrix *matrix, bool packs) {
  const int size = matrix->base.size, width = get_strip_width(size);
  double *next = matrix->packed.data;
  for (int first = 0; first < size; first += width) {
    const DenseMatrix strip =
        dense_slice_columns(dense_slice_rows(matrix->square, first, size - first), first, MIN(width, size - first));
    const DenseMatrix packed = dense_view_array(next, strip.row_count, strip.column_count, false);
    dense_copy(matrix->algebra, packs ? strip : packed, packs ? packed : strip);
    next += dense_count_entries(packed);
  }
}

static PetscErrorCode zero_reduced(GramMatrix *base) {
  const ReducedGramMatrix *matrix = (ReducedGramMatrix *)base;
  dense_zero(matrix->algebra, matrix->square);
  return 0;
}

static PetscErrorCode add_reduced_panel(GramMatrix *base, DenseMatrix panel) {
  const ReducedGramMatrix *matrix = (ReducedGramMatrix *)base;
  dense_add_gram(matrix->algebra, panel, matrix->square);
  return 0;
}

static PetscErrorCode assemble_reduced(GramMatrix *base, double *trace) {
  const ReducedGramMatrix *matrix = (ReducedGramMatrix *)base;
  const DenseMatrix row = dense_view_array(matrix->work.data, 1, base->size, false);
  g_autofree double *diagonal = g_new(double, base->size);
  PetscFunctionBegin;
  transfer_strips(matrix, true);
  PetscCall(dense_communicate(matrix->algebra, base->comm, DENSE_REDUCE, matrix->packed.data, matrix->packed.capacity));
  dense_copy(matrix->algebra, dense_view_diagonal(matrix->square), row);
  dense_download(matrix->algebra, diagonal, row);
  *trace = 0;
  for (int i = 0; i < base->size; i++) *trace += diagonal[i];
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, trace, 1, MPI_DOUBLE, MPI_SUM, base->comm));
  PetscFunctionReturn(0);
}

static PetscErrorCode factor_reduced(GramMatrix *base, double shift, bool *is_definite) {
  const ReducedGramMatrix *matrix = (ReducedGramMatrix *)base;
  PetscFunctionBegin;
  if (is_root(base->comm)) {
    transfer_strips(matrix, false);
    dense_shift_diagonal(matrix->algebra, matrix->square, shift, matrix->work.data);
    *is_definite = dense_factor_cholesky(matrix->algebra, matrix->square);
    PetscCall(dense_synchronize(matrix->algebra));
  }
  PetscCallMPI(MPI_Bcast(is_definite, 1, MPI_C_BOOL, 0, base->comm));
  PetscFunctionReturn(0);
}

static PetscErrorCode solve_reduced(GramMatrix *base, double *vector) {
  const ReducedGramMatrix *matrix = (ReducedGramMatrix *)base;
  PetscFunctionBegin;
  if (is_root(base->comm)) dense_solve_cholesky(matrix->algebra, matrix->square, vector);
  PetscCall(dense_communicate(matrix->algebra, base->comm, DENSE_BROADCAST, vector, base->size));
  PetscFunctionReturn(0);
}

static void destroy_reduced(GramMatrix *base) {
  g_autofree ReducedGramMatrix *matrix = (ReducedGramMatrix *)base;
  dense_release(matrix->algebra, &matrix->square_buffer);
  dense_release(matrix->algebra, &matrix->packed);
  dense_release(matrix->algebra, &matrix->work);
}

static bool is_distributed(MPI_Comm comm, DenseAlgebra algebra, double size) {
  return dense_is_on_host(algebra) && comm_get_size(comm) > 1 && size >= MIN_DISTRIBUTED_SIZE;
}

double gram_matrix_estimate_bytes(MPI_Comm comm, DenseAlgebra algebra, double size) {
  if (is_distributed(comm, algebra, size)) return distributed_gram_matrix_estimate_bytes(comm, (int)size);
  return sizeof(double) * size * (size * (1.5 + 0.5 / PACKED_STRIP_COUNT) + 2);
}

GramMatrix *gram_matrix_create(MPI_Comm comm, DenseAlgebra algebra, int size) {
  static const GramMatrixOperations operations = {zero_reduced,   add_reduced_panel, assemble_reduced,
                                                  factor_reduced, solve_reduced,     destroy_reduced};
  if (is_distributed(comm, algebra, size)) return distributed_gram_matrix_create(comm, size);
  const size_t packed_length = get_packed_length(size);
  ReducedGramMatrix *matrix = g_new(ReducedGramMatrix, 1);
  *matrix = (ReducedGramMatrix){
      .base = {&operations, comm, size, ((size_t)size * size + packed_length + size) * sizeof(double)},
      .algebra = algebra};
  matrix->square = dense_reserve_matrix(algebra, &matrix->square_buffer, size, size, false);
  dense_reserve(algebra, &matrix->work, size);
  // The last strip leaves some entries unwritten, and the reduction reads them.
  algebra.operations->zero(algebra.device, dense_reserve(algebra, &matrix->packed, packed_length), packed_length);
  return &matrix->base;
}
