#include "methods/pinn/training/least_squares.h"

#include "methods/common/timings.h"

static PetscErrorCode compute_residuals(void *data, const double *weights, double *values) {
  const CollocationResiduals *residuals = data;
  ansatz_set_weights(residuals->ansatz, collocation_get_networks(residuals->collocation), weights);
  collocation_compute_rows(residuals->collocation, 0, collocation_count_rows(residuals->collocation), values, 0,
                           nullptr);
  return 0;
}

static PetscErrorCode compute_jacobian(void *data, const double *weights, int first_row, DenseMatrix rows) {
  const CollocationResiduals *residuals = data;
  const double start_time = MPI_Wtime();
  ansatz_set_weights(residuals->ansatz, collocation_get_networks(residuals->collocation), weights);
  collocation_compute_rows(residuals->collocation, first_row, rows.row_count, nullptr, rows.stride, rows.data);
  PetscCall(dense_synchronize(residuals->algebra));
  if (residuals->jacobian_seconds) timings_record(residuals->jacobian_seconds, start_time);
  return 0;
}

LeastSquaresProblem collocation_residuals_get_problem(CollocationResiduals *residuals, const PinnOptions *options) {
  const DenseAlgebra algebra = residuals->algebra = device_get_dense_algebra(options->gpu);
  return (LeastSquaresProblem){
      .algebra = algebra,
      .row_count = collocation_count_rows(residuals->collocation),
      .column_count = ansatz_count_weights(residuals->ansatz, collocation_get_networks(residuals->collocation)),
      .is_row_major = !dense_is_on_host(algebra),
      .memory_bytes = options->memory_bytes,
      .data = residuals,
      .compute_residuals = compute_residuals,
      .compute_jacobian = compute_jacobian};
}
