// On the functions that are free in all fields, the modes are the generalised eigenvectors of the Gram matrix of the
// highest time derivative and the mass matrix. Each remaining function is L2-orthogonalised, by Gram-Schmidt, against
// all those further from its endpoint.
#include "methods/spline/pc/temporal_modes.h"

#include "methods/spline/pc/band_1d.h"

static int count_max_fixed(const SplineSpace *space, int side) {
  int max_fixed = 0;
  for (int field = 0; field < space->window->field_count; field++)
    max_fixed = MAX(max_fixed, space->halo.ends[field][space->problem->time_axis][side].fixed_count);
  return max_fixed;
}

bool temporal_modes_are_supported(const SplineSpace *space) {
  int time = space->problem->time_axis;
  if (time < 0 || space->problem->geometry || space->problem->space_count < 2 ||
      space->window->bases[time].span_count > 1)
    return false;
  for (int field = 0; field < space->window->field_count; field++)
    if (end_constraints_need_recombination(space->halo.ends[field][time])) return false;
  return !count_max_fixed(space, 0) || !count_max_fixed(space, 1);
}

// Returns a^T G b. For a single cell, the band of `gram` holds the whole matrix.
static double compute_inner_product(const double *gram, int size, const double *a, const double *b) {
  double sum = 0;
  for (int i = 0; i < size; i++)
    for (int j = 0; j < size; j++) sum += a[i] * gram[i * (2 * size - 1) + size - 1 + j - i] * b[j];
  return sum;
}

PetscErrorCode temporal_modes_compute(SplineSpace *space, double **result) {
  int time = space->problem->time_axis, size = space->window->bases[time].size;
  int fixed[2] = {count_max_fixed(space, 0), count_max_fixed(space, 1)};
  AxisDofs dofs = {size, fixed[0], size - fixed[0] - fixed[1], size - 1, false};
  Tabulation *tabulation = halo_get_tabulation(&space->halo, &space->quadrature.patch, time);
  BasisDerivative value = {},
                  highest = {.order = field_get_order(space->problem, ANY_FIELD, time, TERM_MASK_ALL_TIMES)};
  g_autofree double *mass = tabulation_assemble_gram(tabulation, value, value),
                    *stiffness = tabulation_assemble_gram(tabulation, highest, highest);
  BandMatrix pencil[2] = {axis_dofs_allocate_dense(dofs), axis_dofs_allocate_dense(dofs)};
  PetscFunctionBeginUser;
  axis_dofs_add_gram(dofs, stiffness, 0.5, pencil[0]);
  axis_dofs_add_gram(dofs, mass, 0.5, pencil[1]);
  g_autofree double *eigenvectors = nullptr;
  PetscCall(axis_dofs_solve_eigenproblem(space, time, dofs, pencil, &eigenvectors));
  double *modes = *result = g_new0(double, (size_t)size *size);
  memcpy(modes + (size_t)dofs.begin * size, eigenvectors, (size_t)dofs.count * size * sizeof *eigenvectors);
  for (int step = 0; step < size - dofs.count; step++) {
    int k = fixed[0] ? fixed[0] - 1 - step : dofs.count + step;
    double *mode = modes + (size_t)k * size;
    mode[k] = 1;
    for (int other = fixed[0] ? k + 1 : 0; other < (fixed[0] ? size : k); other++) {
      const double *previous = modes + (size_t)other * size;
      double projection =
          compute_inner_product(mass, size, mode, previous) / compute_inner_product(mass, size, previous, previous);
      for (int i = 0; i < size; i++) mode[i] -= projection * previous[i];
    }
  }
  PetscFunctionReturn(0);
}

typedef struct {
  const double *modes;
  int size;
  bool transpose;
} ModalTransform;

static PetscErrorCode transform_lines(void *data, [[maybe_unused]] int axis, [[maybe_unused]] int field,
                                      const Pencils *pencils, double *lines) {
  const ModalTransform *transform = data;
  int size = transform->size;
  for (double *line = lines; line < lines + pencils->count * size; line += size) {
    double transformed[SPLINE_MAX_DEGREE + 1] = {};
    for (int k = 0; k < size; k++)
      for (int i = 0; i < size; i++)
        transformed[transform->transpose ? k : i] +=
            transform->modes[k * size + i] * line[transform->transpose ? i : k];
    memcpy(line, transformed, size * sizeof *line);
  }
  return 0;
}

PetscErrorCode temporal_modes_transform(SplineSpace *space, const double *modes, bool transpose, Vec x) {
  int time = space->problem->time_axis;
  return space_apply_along_axis(space, time, transform_lines,
                                &(ModalTransform){modes, space->window->bases[time].size, transpose}, x);
}
