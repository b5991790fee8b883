#include "solvers/deflation.h"

#include <glib.h>
#include <math.h>

// τ² is at least this fraction of trace(S Sᵀ), well above the rounding error of that matrix,
static constexpr double MIN_RELATIVE_THRESHOLD = 1e-14;
// and at least this multiple of λ, so that W also suits the larger shifts that are factored later in the step.
static constexpr double MIN_THRESHOLD_TO_SHIFT = 1e11;

void deflation_clear(Deflation *deflation) {
  dense_release(deflation->algebra, &deflation->p_buffer);
  dense_release(deflation->algebra, &deflation->q_buffer);
  dense_release(deflation->algebra, &deflation->factor_buffer);
  dense_release(deflation->algebra, &deflation->work);
}

void deflation_begin_sketch(Deflation *deflation, int rank, int column_count, bool is_row_major) {
  deflation->is_active = false, deflation->rank = rank;
  deflation->p = dense_reserve_matrix(deflation->algebra, &deflation->p_buffer, rank, column_count, is_row_major);
  deflation->q = dense_reserve_matrix(deflation->algebra, &deflation->q_buffer, rank, column_count, is_row_major);
  dense_zero(deflation->algebra, deflation->p);
}

void deflation_add_rows(const Deflation *deflation, int first_row, DenseMatrix rows) {
  for (int row = 0, count; row < rows.row_count; row += count) {
    const int sketch_row = (first_row + row) % deflation->rank;
    count = MIN(deflation->rank - sketch_row, rows.row_count - row);
    dense_add(deflation->algebra, (first_row + row) / deflation->rank % 2 ? -1 : 1, dense_slice_rows(rows, row, count),
              dense_slice_rows(deflation->p, sketch_row, count));
  }
}

PetscErrorCode deflation_factor(Deflation *deflation, MPI_Comm comm, double shift) {
  const DenseAlgebra algebra = deflation->algebra;
  const int rank = deflation->rank;
  const DenseMatrix factor = dense_reserve_matrix(algebra, &deflation->factor_buffer, rank, rank, false);
  double *work = dense_reserve(algebra, &deflation->work, rank);
  PetscFunctionBegin;
  PetscCall(dense_communicate(algebra, comm, DENSE_ALLREDUCE, deflation->p.data, dense_count_entries(deflation->p)));
  deflation->threshold =
      sqrt(fmax(MIN_RELATIVE_THRESHOLD * dense_sum_squares(algebra, deflation->p), MIN_THRESHOLD_TO_SHIFT * shift));
  PetscCallMPI(MPI_Bcast(&deflation->threshold, 1, MPI_DOUBLE, 0, comm));
  const double threshold = deflation->threshold;
  dense_zero(algebra, factor);
  dense_add_gram(algebra, dense_transpose(deflation->p), factor);
  dense_shift_diagonal(algebra, factor, threshold * threshold, work);
  deflation->is_active = dense_factor_cholesky(algebra, factor) && isfinite(threshold);
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, &deflation->is_active, 1, MPI_C_BOOL, MPI_LAND, comm));
  if (!deflation->is_active) PetscFunctionReturn(0);
  dense_copy(algebra, deflation->p, deflation->q);
  dense_solve_triangular(algebra, factor, deflation->p);
  dense_shift_diagonal(algebra, factor, threshold, work);
  dense_solve_triangular(algebra, factor, deflation->q);
  PetscFunctionReturn(0);
}

// target −= leftᵀ (right target).
static void subtract_low_rank_product(Deflation *deflation, DenseMatrix left, DenseMatrix right, DenseMatrix target) {
  if (!deflation->is_active) return;
  const DenseMatrix coefficients = dense_reserve_matrix(deflation->algebra, &deflation->work, deflation->rank,
                                                        target.column_count, target.is_row_major);
  dense_zero(deflation->algebra, coefficients);
  dense_add_product(deflation->algebra, 1, right, target, coefficients);
  dense_add_product(deflation->algebra, -1, dense_transpose(left), coefficients, target);
}

void deflation_transform_rows(Deflation *deflation, DenseMatrix rows) {
  subtract_low_rank_product(deflation, deflation->q, deflation->p, dense_transpose(rows));
}

void deflation_apply(Deflation *deflation, bool transposed, DenseMatrix vector) {
  subtract_low_rank_product(deflation, transposed ? deflation->q : deflation->p,
                            transposed ? deflation->p : deflation->q, vector);
}
