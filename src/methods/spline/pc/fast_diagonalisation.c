// The fast diagonalisation method (FDM), block diagonal in the fields. With every density replaced by its mean, the
// Gauss-Newton matrix is a sum of Kronecker products of 1-D Gram matrices G. On all axes but one, compute the
// generalised eigenvectors U of (K, M), where K sums the couplings that differentiate only along that axis and M is the
// mass matrix, and keep the diagonal of each U^T G U. One band matrix along the remaining axis is left for each
// combination of eigenvectors.
#include <math.h>

#include "methods/spline/pc/band_1d.h"
#include "methods/spline/pc/preconditioner.h"
#include "solvers/lapack.h"

// Costs in the multiplications of a tensor operator.
static const struct {
  double setup_unknown, apply_unknown;  // per unknown, for the band matrices
  double eigen_cubic, eigen_quadratic;  // per n^3 and n^2, for a diagonalised axis with n functions
  double transpose_unknown;             // per unknown and diagonalised axis, for moving the pencils
} FDM_COSTS = {
    .setup_unknown = 3000, .apply_unknown = 600, .eigen_cubic = 8, .eigen_quadratic = 3000, .transpose_unknown = 150};

// Returns the axis that is not diagonalised: time, whose derivatives are not symmetric, or else the longest axis.
static int choose_banded_axis(const SplineSpace *space) {
  int longest = 0;
  for (int axis = 0; axis < space->window->axis_count; axis++)
    if (space->window->bases[axis].size >= space->window->bases[longest].size) longest = axis;
  return space->problem->time_axis >= 0 ? space->problem->time_axis : longest;
}

static PreconditionerCosts estimate_costs(const SplineObjective *objective, [[maybe_unused]] bool modal) {
  const SplineWindow *window = objective->space->window;
  double local_unknowns = (double)window_count_coefficients(window) / window->owner_count;
  PreconditionerCosts costs = {.setup = FDM_COSTS.setup_unknown * local_unknowns,
                               .apply = FDM_COSTS.apply_unknown * local_unknowns};
  for (int axis = 0; axis < window->axis_count; axis++) {
    double size = window->bases[axis].size;
    if (axis == choose_banded_axis(objective->space)) continue;
    costs.setup += window->field_count * size * size * (FDM_COSTS.eigen_cubic * size + FDM_COSTS.eigen_quadratic);
    costs.apply += local_unknowns * (size + FDM_COSTS.transpose_unknown);
    costs.bytes += sizeof(double) * (window->field_count + 3) * size * size;
  }
  return costs;
}

typedef struct {
  AxisDofs dofs[SPLINE_MAX_AXES];
  double *vectors[SPLINE_MAX_AXES];  // [mode][coefficient], zero at the fixed coefficients
  double *factors;                   // [local line][band] the Cholesky factors along the banded axis
} FieldEigenbasis;

typedef struct {
  SplineObjective *objective;
  SplineSpace *space;
  int banded_axis;
  FieldEigenbasis *fields;
  double *work;
  bool transpose;
} FastDiagonalisation;

// One Kronecker product: a coupling of a field with itself.
typedef struct {
  const LossBlock *block;
  ChannelCoupling coupling;
  double mean;
  double *diagonals[SPLINE_MAX_AXES];  // [mode] of U^T G U; on the banded axis, the band of G + G^T
} KroneckerTerm;

static double *assemble_term_gram(const SplineSpace *space, const KroneckerTerm *term, int axis) {
  const Halo *halo = &space->halo;
  return tabulation_assemble_gram(halo_get_tabulation(halo, &term->block->patch, axis),
                                  halo_get_derivative(halo, term->coupling.a, axis),
                                  halo_get_derivative(halo, term->coupling.b, axis));
}

static PetscErrorCode collect_terms(const FastDiagonalisation *fdm, int field, GArray *terms) {
  PetscFunctionBeginUser;
  for (guint i = 0; i < fdm->objective->blocks->len; i++) {
    const LossBlock *block = objective_get_block(fdm->objective, i);
    g_autoptr(GArray) densities = g_array_new(false, false, sizeof(Expr));
    guint first = terms->len;
    if (block->patch.scattered) continue;
    for (guint c = 0; c < block->couplings->len; c++) {
      ChannelCoupling coupling = g_array_index(block->couplings, ChannelCoupling, c);
      if (coupling.a.field != field || coupling.b.field != field) continue;
      g_array_append_val(densities, coupling.density);
      g_array_append_vals(terms, &(KroneckerTerm){.block = block, .coupling = coupling}, 1);
    }
    g_autofree double *means = g_new(double, densities->len);
    PetscCall(loss_block_compute_means(fdm->space, block, densities, means, nullptr, nullptr));
    for (guint c = 0; c < densities->len; c++) g_array_index(terms, KroneckerTerm, first + c).mean = means[c];
  }
  PetscFunctionReturn(0);
}

// Returns whether `term` contributes to K on `axis`.
static bool is_axis_stiffness(const SplineSpace *space, const KroneckerTerm *term, int axis) {
  Channel a = term->coupling.a, b = term->coupling.b;
  bool on_side = term->block->patch.points[axis] != space->quadrature.patch.points[axis];
  if ((a.order != b.order && !on_side) || channel_get_order(a, axis) != a.order ||
      channel_get_order(b, axis) != b.order)
    return false;
  for (int other = 0; other < space->window->axis_count; other++)
    if (other != axis && term->block->patch.points[other] != space->quadrature.patch.points[other]) return false;
  return term->block->kind != TERM_POINT;
}

static PetscErrorCode compute_eigenbasis(SplineSpace *space, int field, int axis, const GArray *terms,
                                         FieldEigenbasis *modes) {
  AxisDofs dofs = modes->dofs[axis];
  BandMatrix pencil[2] = {axis_dofs_allocate_dense(dofs), axis_dofs_allocate_dense(dofs)};
  for (guint s = 0; s < terms->len; s++) {
    const KroneckerTerm *term = &g_array_index(terms, KroneckerTerm, s);
    g_autofree double *gram = is_axis_stiffness(space, term, axis) ? assemble_term_gram(space, term, axis) : nullptr;
    if (gram) axis_dofs_add_gram(dofs, gram, term->mean, pencil[0]);
  }
  axis_dofs_add_mass(space, field, axis, dofs, pencil[1]);
  g_free(modes->vectors[axis]);
  return axis_dofs_solve_eigenproblem(space, axis, dofs, pencil, &modes->vectors[axis]);
}

static double *project_term(const FastDiagonalisation *fdm, const FieldEigenbasis *modes, const KroneckerTerm *term,
                            int axis) {
  AxisDofs dofs = modes->dofs[axis];
  BandMatrix band = axis_dofs_get_band_shape(dofs);
  g_autofree double *gram = assemble_term_gram(fdm->space, term, axis);
  band.values = g_new0(double, band_get_storage_length(band) + 1);
  axis_dofs_add_gram(dofs, gram, 1, band);
  if (axis == fdm->banded_axis) return band.values;
  double *projected = g_new0(double, dofs.size);
  g_autofree double *vector = g_new0(double, dofs.count + band.width + 1);
  for (size_t mode = 0; mode < (size_t)dofs.count; mode++) {
    for (int i = dofs.begin; i < dofs.begin + dofs.count; i++)
      vector[axis_dofs_get_row(dofs, i)] = modes->vectors[axis][mode * dofs.size + i];
    for (int j = 0; j < dofs.count; j++) {
      const double *column = band.values + (size_t)j * (band.width + 1);
      projected[mode] += vector[j] * (column[0] * vector[j] / 2 + contract_dot(band.width, column + 1, vector + j + 1));
    }
  }
  g_free(band.values);
  return projected;
}

// Assembles the band of `line`. A point penalty has rank one and only removes the null mode, which is line 0. On the
// other lines it would dominate the smooth modes.
static void assemble_band(const FastDiagonalisation *fdm, const GArray *terms, int64_t line, BandMatrix band) {
  const SplineWindow *window = fdm->space->window;
  memset(band.values, 0, band_get_storage_length(band) * sizeof(double));
  for (guint s = 0; s < terms->len; s++) {
    const KroneckerTerm *term = &g_array_index(terms, KroneckerTerm, s);
    double factor = term->block->kind == TERM_POINT && line > 0 ? 0 : term->mean;
    int64_t remainder = line;
    for (int axis = window->axis_count - 1; axis >= 0; axis--) {
      if (axis == fdm->banded_axis) continue;
      factor *= term->diagonals[axis][remainder % window->bases[axis].size];
      remainder /= window->bases[axis].size;
    }
    for (size_t k = 0; k < band_get_storage_length(band); k++)
      band.values[k] += factor * term->diagonals[fdm->banded_axis][k];
  }
}

static PetscErrorCode factor_bands(const FastDiagonalisation *fdm, const GArray *terms, FieldEigenbasis *modes) {
  const Pencils *pencils;
  BandMatrix band = axis_dofs_get_band_shape(modes->dofs[fdm->banded_axis]);
  PetscFunctionBeginUser;
  PetscCall(space_get_pencils(fdm->space, fdm->banded_axis, &pencils));
  band.values = modes->factors = g_renew(double, modes->factors, pencils->count *band_get_storage_length(band) + 1);
  for (int64_t line = pencils->first; line < pencils->first + pencils->count;
       line++, band.values += band_get_storage_length(band)) {
    int attempt = 0;
    do {
      PetscCheck(attempt < BAND_MAX_FACTOR_ATTEMPTS, PETSC_COMM_SELF, PETSC_ERR_MAT_CH_ZRPVT,
                 "the Cholesky factorisation of line %" PetscInt64_FMT
                 " of the fast diagonalisation failed after %d diagonal shifts",
                 line, attempt);
      assemble_band(fdm, terms, line, band);
    } while (!band_factor(band, attempt++));
  }
  PetscFunctionReturn(0);
}

static PetscErrorCode set_up_fdm(void *data) {
  FastDiagonalisation *fdm = data;
  SplineSpace *space = fdm->space;
  PetscFunctionBeginUser;
  for (int field = 0; field < space->window->field_count; field++) {
    FieldEigenbasis *modes = &fdm->fields[field];
    g_autoptr(GArray) terms = g_array_new(false, false, sizeof(KroneckerTerm));
    g_autoptr(GPtrArray) owned = g_ptr_array_new_with_free_func(g_free);
    PetscCall(collect_terms(fdm, field, terms));
    for (int axis = 0; axis < space->window->axis_count; axis++) {
      modes->dofs[axis] = axis_dofs_make(space, field, axis, (bool[]){true, true});
      if (axis != fdm->banded_axis) PetscCall(compute_eigenbasis(space, field, axis, terms, modes));
      for (guint s = 0; s < terms->len; s++) {
        KroneckerTerm *term = &g_array_index(terms, KroneckerTerm, s);
        g_ptr_array_add(owned, term->diagonals[axis] = project_term(fdm, modes, term, axis));
      }
    }
    PetscCall(factor_bands(fdm, terms, modes));
  }
  PetscFunctionReturn(0);
}

static PetscErrorCode create_fdm(SplineObjective *objective, [[maybe_unused]] const double *modes, void **data) {
  SplineSpace *space = objective->space;
  *data = g_memdup2(&(FastDiagonalisation){objective, space, choose_banded_axis(space),
                                           .fields = g_new0(FieldEigenbasis, space->window->field_count)},
                    sizeof(FastDiagonalisation));
  return 0;
}

static PetscErrorCode transform_lines(void *data, int axis, int field, const Pencils *pencils, double *lines) {
  FastDiagonalisation *fdm = data;
  const FieldEigenbasis *modes = &fdm->fields[field];
  PetscBLASInt size = modes->dofs[axis].size, count = (PetscBLASInt)pencils->count;
  fdm->work = g_renew(double, fdm->work, (size_t)size *count);
  memcpy(fdm->work, lines, (size_t)size * count * sizeof *lines);
  BLASgemm_(fdm->transpose ? "T" : "N", "N", &size, &count, &size, &(double){1}, modes->vectors[axis], &size, fdm->work,
            &size, &(double){}, lines, &size);
  return 0;
}

static PetscErrorCode solve_lines(void *data, int axis, int field, const Pencils *pencils, double *lines) {
  const FieldEigenbasis *modes = &((FastDiagonalisation *)data)->fields[field];
  BandMatrix band = axis_dofs_get_band_shape(modes->dofs[axis]);
  for (int64_t line = 0; line < pencils->count; line++) {
    band.values = modes->factors + line * band_get_storage_length(band);
    axis_dofs_solve(modes->dofs[axis], band, lines + line * modes->dofs[axis].size);
  }
  return 0;
}

static PetscErrorCode apply_eigenbasis(FastDiagonalisation *fdm, bool transpose, Vec x) {
  PetscFunctionBeginUser;
  fdm->transpose = transpose;
  for (int axis = 0; axis < fdm->space->window->axis_count; axis++)
    if (axis != fdm->banded_axis) PetscCall(space_apply_along_axis(fdm->space, axis, transform_lines, fdm, x));
  PetscFunctionReturn(0);
}

static PetscErrorCode apply_fdm(void *data, Vec residual, Vec correction) {
  FastDiagonalisation *fdm = data;
  PetscFunctionBeginUser;
  PetscCall(VecCopy(residual, correction));
  PetscCall(apply_eigenbasis(fdm, true, correction));
  PetscCall(space_apply_along_axis(fdm->space, fdm->banded_axis, solve_lines, fdm, correction));
  PetscCall(apply_eigenbasis(fdm, false, correction));
  PetscFunctionReturn(0);
}

static PetscErrorCode destroy_fdm(void *data) {
  FastDiagonalisation *fdm = data;
  for (int field = 0; field < fdm->space->window->field_count; field++) {
    for (int axis = 0; axis < SPLINE_MAX_AXES; axis++) g_free(fdm->fields[field].vectors[axis]);
    g_free(fdm->fields[field].factors);
  }
  g_free(fdm->fields);
  g_free(fdm->work);
  g_free(fdm);
  return 0;
}

const SplinePreconditioner diagonal_preconditioner = {estimate_costs, create_fdm, set_up_fdm, apply_fdm, destroy_fdm};
