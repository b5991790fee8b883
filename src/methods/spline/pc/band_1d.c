#include "methods/spline/pc/band_1d.h"

#include "solvers/lapack.h"

AxisDofs axis_dofs_make(const SplineSpace *space, int field, int axis, const bool excludes_fixed[2]) {
  const Basis *basis = &space->window->bases[axis];
  const EndConstraint *ends = space->halo.ends[field][axis];
  int begin = excludes_fixed[0] ? ends[0].fixed_count : 0,
      end = basis->size - (excludes_fixed[1] ? ends[1].fixed_count : 0);
  return (AxisDofs){basis->size, begin, end - begin, basis->degree, space->problem->axes[axis].periodic};
}

BandMatrix axis_dofs_get_band_shape(AxisDofs dofs) {
  return (BandMatrix){dofs.count, MIN((dofs.periodic ? 2 : 1) * dofs.degree, MAX(dofs.count - 1, 0)), nullptr};
}

int axis_dofs_get_row(AxisDofs dofs, int coefficient) {
  int row = coefficient - dofs.begin;
  if (row < 0 || row >= dofs.count) return -1;
  return dofs.periodic ? band_fold_periodic_index(row, dofs.count) : row;
}

void axis_dofs_add_gram(AxisDofs dofs, const double *gram, double factor, BandMatrix band) {
  for (int i = 0; i < dofs.size; i++)
    for (int offset = -dofs.degree; offset <= dofs.degree; offset++, gram++) {
      int j = dofs.periodic ? (i + offset + dofs.degree * dofs.size) % dofs.size : i + offset;
      int row = axis_dofs_get_row(dofs, i), column = axis_dofs_get_row(dofs, j);
      if (row >= 0 && column >= 0) band_add_symmetric(band, row, column, factor * *gram);
    }
}

void axis_dofs_add_mass(const SplineSpace *space, int field, int axis, AxisDofs dofs, BandMatrix band) {
  BasisDerivative derivative = halo_get_derivative(&space->halo, (Channel){.field = field}, axis);
  g_autofree double *gram = tabulation_assemble_gram(halo_get_tabulation(&space->halo, &space->quadrature.patch, axis),
                                                     derivative, derivative);
  axis_dofs_add_gram(dofs, gram, 0.5, band);
}

void axis_dofs_solve(AxisDofs dofs, BandMatrix factored, double *values) {
  g_autofree double *folded = dofs.periodic ? g_new(double, dofs.size) : nullptr;
  for (int i = 0; dofs.periodic && i < dofs.size; i++) folded[band_fold_periodic_index(i, dofs.size)] = values[i];
  band_solve(factored, dofs.periodic ? folded : values + dofs.begin);
  for (int i = 0; dofs.periodic && i < dofs.size; i++) values[i] = folded[band_fold_periodic_index(i, dofs.size)];
  for (int i = 0; i < dofs.begin; i++) values[i] = 0;
  for (int i = dofs.begin + dofs.count; i < dofs.size; i++) values[i] = 0;
}

// Band storage with width = size coincides with the lower triangle of a column-major matrix with leading dimension
// `size`.
BandMatrix axis_dofs_allocate_dense(AxisDofs dofs) {
  return (BandMatrix){dofs.count, dofs.count, g_new0(double, (size_t)dofs.count *(dofs.count + 1) + 1)};
}

PetscErrorCode axis_dofs_solve_eigenproblem(const SplineSpace *space, int axis, AxisDofs dofs, BandMatrix pencil[2],
                                            double **modes) {
  g_autofree double *vectors = pencil[0].values, *factor = pencil[1].values;
  PetscBLASInt size = dofs.count, work_size = 1 + 6 * size + 2 * size * size, index_size = 3 + 5 * size, info = 0;
  g_autofree double *work = g_new(double, work_size + size);
  g_autofree PetscBLASInt *indices = g_new(PetscBLASInt, index_size);
  PetscFunctionBeginUser;
  for (size_t j = 0; j < (size_t)size; j++) factor[j * (size + 1)] = band_shift_diagonal(factor[j * (size + 1)], 1);
  if (size)
    LAPACKsygvd_(&(PetscBLASInt){1}, "V", "L", &size, vectors, &size, factor, &size, work + work_size, work, &work_size,
                 indices, &index_size, &info);
  PetscCheck(!info, space->comm, PETSC_ERR_LIB,
             "the generalised eigenproblem along %s failed: LAPACK dsygvd returned info = %d",
             space->problem->axes[axis].name, (int)info);
  *modes = g_new0(double, (size_t)dofs.size *dofs.size);
  for (size_t mode = 0; mode < (size_t)size; mode++)
    for (int i = dofs.begin; i < dofs.begin + size; i++)
      (*modes)[mode * dofs.size + i] = vectors[mode * size + axis_dofs_get_row(dofs, i)];
  PetscFunctionReturn(0);
}
