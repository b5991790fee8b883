// Banded Cholesky factorisation on rank 0 of the matrix that all ranks assemble. The axes are ordered to minimise the
// bandwidth, periodic axes are folded, and fixed coefficients are eliminated.
#include <math.h>

#include "methods/spline/loss/assembly.h"
#include "methods/spline/pc/preconditioner.h"
#include "solvers/band_cholesky.h"

// With several ranks, each holds a copy of the band during the reduction.
constexpr double MAX_REPLICATED_BYTES = 5e8;

// Costs in the multiplications of a tensor operator.
static const struct {
  double factor;                        // per multiplication of the factorisation
  double serial_entry, parallel_entry;  // per entry of the band, without and with the reduction
  double stencil_entry;                 // per entry copied from the stencil
  double solve_entry, solve_row;        // of the triangular solves
} BAND_COSTS = {
    .factor = 0.3, .serial_entry = 50, .parallel_entry = 80, .stencil_entry = 30, .solve_entry = 10, .solve_row = 400};

typedef struct {
  int64_t strides[SPLINE_MAX_AXES];
  int64_t width;
} BandOrdering;

// Orders the axes by decreasing ratio of stencil radius to size, fastest first, and computes the bandwidth.
static BandOrdering order_axes(const SplineSpace *space, const int sizes[], bool modal) {
  const SplineWindow *window = space->window;
  BandOrdering ordering = {.width = window->field_count - 1};
  int radii[SPLINE_MAX_AXES];
  for (int axis = 0; axis < window->axis_count; axis++)
    radii[axis] = MIN((space->problem->axes[axis].periodic ? 2 : 1) * stencil_get_radius(window, axis, modal),
                      MAX(sizes[axis] - 1, 0));
  int64_t stride = window->field_count;
  for (int ordered = 0; ordered < window->axis_count; ordered++) {
    int next = -1;
    for (int axis = 0; axis < window->axis_count; axis++)
      if (!ordering.strides[axis] &&
          (next < 0 || (int64_t)radii[axis] * sizes[next] > (int64_t)radii[next] * sizes[axis]))
        next = axis;
    ordering.strides[next] = stride;
    ordering.width += radii[next] * stride;
    stride *= MAX(sizes[next], 1);
  }
  return ordering;
}

// Computes the bounding box of the free coefficients of all fields, and returns the number of coefficients in it.
static double compute_free_box(const SplineSpace *space, int begins[], int sizes[]) {
  double count = space->window->field_count;
  for (int axis = 0; axis < space->window->axis_count; axis++) {
    int fixed[2] = {INT_MAX, INT_MAX};
    for (int field = 0; field < space->window->field_count; field++)
      for (int side = 0; side < 2; side++)
        fixed[side] = MIN(fixed[side], space->halo.ends[field][axis][side].fixed_count);
    begins[axis] = fixed[0];
    count *= sizes[axis] = space->window->bases[axis].size - fixed[0] - fixed[1];
  }
  return count;
}

static PreconditionerCosts estimate_costs(const SplineObjective *objective, bool modal) {
  const SplineSpace *space = objective->space;
  int begins[SPLINE_MAX_AXES] = {}, sizes[SPLINE_MAX_AXES] = {}, ranks = space->window->owner_count;
  double size = compute_free_box(space, begins, sizes), width = (double)order_axes(space, sizes, modal).width + 1;
  double entries = stencil_estimate_entries(space->window, modal), bytes = sizeof(double) * size * width;
  double factor = size * width *
                  (BAND_COSTS.factor * width * (1 - 2 * width / (3 * MAX(size, 1))) +
                   (ranks > 1 ? BAND_COSTS.parallel_entry : BAND_COSTS.serial_entry));
  bool fits = size * width < INT_MAX && (ranks == 1 || bytes < MAX_REPLICATED_BYTES);
  return (PreconditionerCosts){
      factor + (stencil_estimate_cost(objective, modal) + BAND_COSTS.stencil_entry * entries) / ranks,
      size * (BAND_COSTS.solve_entry * width + BAND_COSTS.solve_row),
      fits ? bytes + 2 * sizeof(double) * entries / ranks : INFINITY};
}

typedef struct {
  SplineSpace *space;
  StencilMatrix *stencil;
  BandMatrix band;
  PetscInt *numbering;  // the row of each entry of a ghosted array
  PetscSF sf;           // from the owned coefficients to the rows on rank 0
  double *rhs;
  int rank;
} BandPreconditioner;

// Returns the coefficient index of each row. Sets the shape of `band`, and rows[coefficient], which is -1 if it is
// fixed.
static PetscInt *number_rows(const SplineSpace *space, bool modal, BandMatrix *band, PetscInt *rows) {
  const SplineWindow *window = space->window;
  int begins[SPLINE_MAX_AXES] = {}, sizes[SPLINE_MAX_AXES] = {}, multi_index[SPLINE_MAX_AXES];
  int64_t slots = (int64_t)compute_free_box(space, begins, sizes), total = window_count_coefficients(window);
  BandOrdering ordering = order_axes(space, sizes, modal);
  PetscInt *coefficients = g_new(PetscInt, slots + 1);
  for (int64_t slot = 0; slot < slots; slot++) coefficients[slot] = -1;
  for (int64_t index = 0; index < total; index++) {
    int field = window_unravel_index(window, index, multi_index);
    int64_t slot = field;
    for (int axis = 0; axis < window->axis_count; axis++) {
      int i = multi_index[axis] - begins[axis];
      slot +=
          ordering.strides[axis] * (space->problem->axes[axis].periodic ? band_fold_periodic_index(i, sizes[axis]) : i);
    }
    if (space_is_free(space, field, multi_index)) coefficients[slot] = (PetscInt)index;
    rows[index] = -1;
  }
  int coupled_count = 0;  // the free coefficients within the bandwidth before `slot`
  *band = (BandMatrix){};
  for (int64_t slot = 0; slot < slots; slot++) {
    if (slot > ordering.width) coupled_count -= coefficients[slot - ordering.width - 1] >= 0;
    if (coefficients[slot] < 0) continue;
    band->width = MAX(band->width, coupled_count);
    coupled_count++;
    rows[coefficients[slot]] = band->size++;
  }
  for (int64_t slot = 0; slot < slots; slot++)
    if (coefficients[slot] >= 0) coefficients[rows[coefficients[slot]]] = coefficients[slot];
  return coefficients;
}

static PetscErrorCode create_banded(SplineObjective *objective, const double *modes, void **data) {
  SplineSpace *space = objective->space;
  BandPreconditioner *banded = *data = g_new(BandPreconditioner, 1);
  PetscFunctionBeginUser;
  *banded =
      (BandPreconditioner){space, stencil_create(objective, modes), .numbering = halo_create_indices(&space->halo)};
  PetscCallMPI(MPI_Comm_rank(space->comm, &banded->rank));
  g_autofree PetscInt *rows = g_new(PetscInt, window_count_coefficients(space->window));
  g_autofree PetscInt *coefficients = number_rows(space, modes, &banded->band, rows);
  for (size_t i = 0; i < halo_get_length(&space->halo); i++)
    if (banded->numbering[i] >= 0) banded->numbering[i] = rows[banded->numbering[i]];
  PetscCall(
      window_create_sf(space->comm, space->window, banded->rank ? 0 : banded->band.size, coefficients, &banded->sf));
  banded->band.values = g_new(double, band_get_storage_length(banded->band) + 1);
  banded->rhs = g_new(double, banded->band.size + 1);
  PetscFunctionReturn(0);
}

static PetscErrorCode add_row(void *data, PetscInt row, PetscInt count, const PetscInt *columns, const double *values) {
  BandMatrix band = *(BandMatrix *)data;
  for (PetscInt k = 0; k < count; k++) band_add_symmetric(band, (int)row, (int)columns[k], values[k]);
  return 0;
}

static PetscErrorCode set_up_banded(void *data) {
  BandPreconditioner *banded = data;
  BandMatrix band = banded->band;
  MPI_Comm comm = banded->space->comm;
  PetscFunctionBeginUser;
  stencil_assemble(banded->stencil);
  for (int attempt = 0; attempt < BAND_MAX_FACTOR_ATTEMPTS; attempt++) {
    PetscCall(PetscArrayzero(band.values, band_get_storage_length(band)));
    PetscCall(stencil_visit_rows(banded->stencil, banded->numbering, add_row, &band));
    PetscCallMPI(MPI_Reduce(banded->rank ? (void *)band.values : MPI_IN_PLACE, band.values,
                            (int)band_get_storage_length(band), MPI_DOUBLE, MPI_SUM, 0, comm));
    int factored = banded->rank == 0 && band_factor(band, attempt);
    PetscCallMPI(MPI_Bcast(&factored, 1, MPI_INT, 0, comm));
    if (factored) PetscFunctionReturn(0);
  }
  SETERRQ(comm, PETSC_ERR_MAT_CH_ZRPVT,
          "the banded Cholesky factorisation of the Gauss-Newton matrix failed after %d diagonal shifts",
          BAND_MAX_FACTOR_ATTEMPTS);
}

static PetscErrorCode apply_banded(void *data, Vec residual, Vec correction) {
  BandPreconditioner *banded = data;
  const double *source;
  double *target;
  PetscFunctionBeginUser;
  PetscCall(VecGetArrayRead(residual, &source));
  PetscCall(window_gather(banded->sf, source, banded->rhs));
  PetscCall(VecRestoreArrayRead(residual, &source));
  if (banded->rank == 0) band_solve(banded->band, banded->rhs);
  PetscCall(VecZeroEntries(correction));
  PetscCall(VecGetArray(correction, &target));
  PetscCall(window_reduce(banded->sf, banded->rhs, target, MPI_REPLACE));
  PetscCall(VecRestoreArray(correction, &target));
  PetscFunctionReturn(0);
}

static PetscErrorCode destroy_banded(void *data) {
  BandPreconditioner *banded = data;
  PetscFunctionBeginUser;
  stencil_destroy(banded->stencil);
  PetscCall(PetscSFDestroy(&banded->sf));
  g_free(banded->band.values);
  g_free(banded->numbering);
  g_free(banded->rhs);
  g_free(banded);
  PetscFunctionReturn(0);
}

const SplinePreconditioner band_preconditioner = {estimate_costs, create_banded, set_up_banded, apply_banded,
                                                  destroy_banded};
