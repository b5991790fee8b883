// L2 projections, whose matrix is the Kronecker product of one mass matrix per axis. The guess is projected on the
// whole window. Each side with strong conditions then corrects the coefficients that it fixes, except those on an edge
// that an earlier side has fixed. This is the projection method of Li (2024, 3.4.6), applied one side at a time.
#include "methods/spline/solver/initial_guess.h"

#include <math.h>

#include "methods/spline/pc/band_1d.h"

constexpr double MAX_FINITE_GUESS = 1e300;

typedef struct {
  int axis, side;  // axis -1 for the projection of the guess
  TensorOperator *op;
  GPtrArray *origins;                 // the statement of each integrand, for messages
  AxisDofs (*dofs)[SPLINE_MAX_AXES];  // [field][axis]
  BandMatrix (*masses)[SPLINE_MAX_AXES];
} L2Projection;

struct SplineInitialGuess {
  SplineSpace *space;
  double perturbation;
  GArray *projections;
  WindowView guess;
  AxisPoints points[SPLINE_MAX_AXES];  // a copy of the quadrature's, which owns the tabulations of the guess
  GArray *guess_operands;
};

static const Condition *get_condition(const SplineSpace *space, guint i) {
  return &g_array_index(space->conditions->list, Condition, i);
}

// Returns the value that `term` prescribes for `field`, or EXPR_NONE if it is not a Dirichlet condition on that field.
static Expr get_dirichlet_value(const SplineSpace *space, const Term *term, int field) {
  Graph *graph = space->problem->graph;
  PrescribedValue prescribed;
  if (term->axis < 0 || term->where != EXPR_NONE ||
      !expr_match_prescribed_value(
          graph,
          expr_substitute_constant(graph, term->residual, auxiliary_field_get_variable(graph, POINT_DATA_INSIDE, 0), 1),
          &prescribed))
    return EXPR_NONE;
  bool is_dirichlet = prescribed.channel.field == field && prescribed.channel.order == 0 &&
                      expr_is_constant(graph, prescribed.factor, nullptr);
  return is_dirichlet ? prescribed.value : EXPR_NONE;
}

static PetscErrorCode compute_mean(SplineSpace *space, const GridPatch *patch, const GArray *extra_inputs, Expr value,
                                   double *mean) {
  double integrals[2] = {};
  TensorOperator *op = halo_create_operator(space->problem->graph, patch, space->inputs, extra_inputs, nullptr, 2,
                                            (Expr[]){value, expr_constant(space->problem->graph, 1)});
  PetscFunctionBeginUser;
  tensor_operator_apply(op, integrals);
  tensor_operator_destroy(op);
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, integrals, 2, MPI_DOUBLE, MPI_SUM, space->comm));
  *mean = integrals[0] / integrals[1];
  PetscFunctionReturn(0);
}

// Returns whether the terms depend on the value of `field`, but their derivatives at zero all vanish or are infinite,
// as for u^4 and log(u).
static bool is_singular_at_zero(const Problem *problem, int field) {
  Graph *graph = problem->graph;
  Expr value = expr_channel(graph, (Channel){.field = field});
  bool singular = false;
  for (const Term *term = problem->terms; term < problem->terms + problem->term_count; term++) {
    double at_zero;
    Expr derivative = expr_compute_partial(graph, term->residual, value);
    if (expr_is_zero(graph, derivative)) continue;
    if (!expr_is_constant(graph, expr_substitute_constant(graph, derivative, value, 0), &at_zero)) return false;
    if (at_zero != 0 && isfinite(at_zero)) return false;
    singular = true;
  }
  return singular;
}

static PetscErrorCode compute_constant_guess(SplineSpace *space, int field, double *guess) {
  double sum = 0, mean = 0;
  int sides = 0;
  PetscFunctionBeginUser;
  for (guint i = 0; i < space->conditions->list->len; i++) {
    const Condition *condition = get_condition(space, i);
    Expr value = condition->jump_order ? EXPR_NONE : get_dirichlet_value(space, &condition->term, field);
    if (value == EXPR_NONE) continue;
    GridPatch patch = space_get_condition_patch(space, condition);
    PetscCall(compute_mean(space, &patch, nullptr, value, &mean));
    if (isfinite(mean)) sum += mean, sides++;
  }
  *guess = sides ? sum / sides : space->problem->fields[field].free || is_singular_at_zero(space->problem, field);
  if (*guess == 0 && space->problem->constraint_count)
    *guess = 1;  // zero is a saddle point of a normalisation constraint
  PetscFunctionReturn(0);
}

static PetscErrorCode perturb_guess(const SplineInitialGuess *initial, Expr *guess) {
  Graph *graph = initial->space->problem->graph;
  double size = 0;
  PetscFunctionBeginUser;
  PetscCall(compute_mean(initial->space, &initial->space->quadrature.patch, initial->guess_operands,
                         EXPR_APPLY(graph, ABS, *guess), &size));
  *guess = expr_add(graph, expr_multiply(graph, expr_constant(graph, 1 + initial->perturbation), *guess),
                    expr_constant(graph, initial->perturbation * size / 2));
  PetscFunctionReturn(0);
}

static PetscErrorCode choose_guess(SplineSpace *space, int field, Expr *guess, const char **origin) {
  const Problem *problem = space->problem;
  Graph *graph = problem->graph;
  PetscFunctionBeginUser;
  *origin = "-guess";
  *guess = space->other_halo.window ? channel_get_role_variable(graph, (Channel){.field = field}, FIELD_ROLE_OTHER)
                                    : problem->fields[field].guess;
  for (guint i = 0; i < space->conditions->list->len && *guess == EXPR_NONE; i++) {
    const Term *term = &get_condition(space, i)->term;
    Expr value = term_is_initial_or_terminal(term) ? get_dirichlet_value(space, term, field) : EXPR_NONE;
    if (value == EXPR_NONE) continue;
    *guess = expr_restrict_to_plane(graph, value, term->axis,
                                    basis_get_endpoint(&space->window->bases[term->axis], term->side));
    *origin = term->origin;
  }
  if (*guess != EXPR_NONE) PetscFunctionReturn(0);
  double mean = 0;
  PetscCall(compute_constant_guess(space, field, &mean));
  *guess = expr_constant(graph, mean);
  PetscFunctionReturn(0);
}

static PetscErrorCode factor_mass(SplineSpace *space, int field, int axis, AxisDofs dofs, BandMatrix *mass) {
  PetscFunctionBeginUser;
  *mass = axis_dofs_get_band_shape(dofs);
  mass->values = g_new(double, band_get_storage_length(*mass) + 1);
  for (int attempt = 0; attempt < BAND_MAX_FACTOR_ATTEMPTS; attempt++) {
    PetscCall(PetscArrayzero(mass->values, band_get_storage_length(*mass)));
    axis_dofs_add_mass(space, field, axis, dofs, *mass);
    if (band_factor(*mass, attempt)) PetscFunctionReturn(0);
  }
  SETERRQ(space->comm, PETSC_ERR_MAT_CH_ZRPVT, "the mass matrix of %s along %s is singular",
          space->problem->fields[field].name, space->problem->axes[axis].name);
}

static PetscErrorCode add_projection(SplineInitialGuess *initial, L2Projection projection, const GridPatch *patch,
                                     const GArray *outputs, bool is_side_done[][2]) {
  SplineSpace *space = initial->space;
  int field_count = space->problem->field_count;
  PetscFunctionBeginUser;
  g_autofree Expr *integrands = g_new(Expr, outputs->len);
  for (guint i = 0; i < outputs->len; i++) integrands[i] = g_array_index(outputs, TensorOperand, i).node;
  projection.op = halo_create_operator(space->problem->graph, patch, space->inputs,
                                       projection.axis < 0 ? initial->guess_operands : nullptr, outputs,
                                       (int)outputs->len, integrands);
  projection.dofs = g_malloc0_n(field_count, sizeof *projection.dofs);
  projection.masses = g_malloc0_n(field_count, sizeof *projection.masses);
  g_array_append_val(initial->projections, projection);
  for (int field = 0; field < field_count; field++)
    for (int axis = 0; axis < patch->axis_count; axis++) {
      if (axis == projection.axis) continue;
      projection.dofs[field][axis] = axis_dofs_make(space, field, axis, is_side_done[axis]);
      PetscCall(factor_mass(space, field, axis, projection.dofs[field][axis], &projection.masses[field][axis]));
    }
  PetscFunctionReturn(0);
}

// The data need not be defined outside the domain.
static Expr replace_nonfinite_by_zero(Graph *graph, Expr e) {
  return expr_if(graph, EXPR_APPLY(graph, LESS, EXPR_APPLY(graph, ABS, e), expr_constant(graph, MAX_FINITE_GUESS)), e,
                 expr_constant(graph, 0));
}

static PetscErrorCode add_guess_projection(SplineInitialGuess *initial, bool is_side_done[][2]) {
  SplineSpace *space = initial->space;
  L2Projection projection = {.axis = -1, .origins = g_ptr_array_new()};
  g_autoptr(GArray) outputs = g_array_new(false, false, sizeof(TensorOperand));
  PetscFunctionBeginUser;
  for (int field = 0; field < space->problem->field_count; field++) {
    Expr guess = EXPR_NONE;
    const char *origin = nullptr;
    if (initial->guess_operands->len)
      guess = g_array_index(initial->guess_operands, TensorOperand, field).node, origin = "the coarser solution";
    else
      PetscCall(choose_guess(space, field, &guess, &origin));
    if (space->problem->geometry) guess = replace_nonfinite_by_zero(space->problem->graph, guess);
    if (initial->perturbation != 0) PetscCall(perturb_guess(initial, &guess));
    if (expr_is_zero(space->problem->graph, guess)) continue;
    TensorOperand operand =
        halo_create_output(space->output, &space->quadrature.patch, (Channel){.field = field}, guess);
    g_array_append_val(outputs, operand);
    g_ptr_array_add(projection.origins, (char *)origin);
  }
  if (outputs->len)
    PetscCall(add_projection(initial, projection, &space->quadrature.patch, outputs, is_side_done));
  else
    g_ptr_array_unref(projection.origins);
  PetscFunctionReturn(0);
}

static PetscErrorCode add_side_projection(SplineInitialGuess *initial, const Condition *first, bool is_side_done[][2]) {
  SplineSpace *space = initial->space;
  Graph *graph = space->problem->graph;
  L2Projection projection = {first->term.axis, first->term.side, .origins = g_ptr_array_new()};
  GridPatch patch = space_get_condition_patch(space, first);
  g_autoptr(GArray) outputs = g_array_new(false, false, sizeof(TensorOperand));
  PetscFunctionBeginUser;
  for (guint i = 0; i < space->conditions->list->len; i++) {
    const Condition *condition = get_condition(space, i);
    if (condition->strong_field < 0 || condition->term.axis != projection.axis ||
        condition->term.side != projection.side)
      continue;
    Expr defect = expr_subtract(graph, expr_constant(graph, 0), condition->term.residual);
    TensorOperand operand =
        halo_create_output(space->output, &patch, (Channel){.field = condition->strong_field}, defect);
    operand.tables[projection.axis] =
        tabulation_get_dual_values(halo_get_tabulation(&space->halo, &patch, projection.axis),
                                   &space->halo.ends[condition->strong_field][projection.axis][projection.side],
                                   projection.side, condition->strong_index);
    g_array_append_val(outputs, operand);
    g_ptr_array_add(projection.origins, condition->term.origin);
  }
  PetscCall(add_projection(initial, projection, &patch, outputs, is_side_done));
  is_side_done[projection.axis][projection.side] = true;
  PetscFunctionReturn(0);
}

static PetscErrorCode gather_guess(SplineInitialGuess *initial, const SplineWindow *guess) {
  const Problem *problem = initial->space->problem;
  const SplineQuadrature *quadrature = &initial->space->quadrature;
  GridPatch patch = quadrature->patch;
  PetscFunctionBeginUser;
  for (int axis = 0; axis < patch.axis_count; axis++) {
    initial->points[axis] = axis_points_create(patch.points[axis]->count, patch.points[axis]->coordinates);
    patch.points[axis] = &initial->points[axis];
  }
  PetscCall(window_view_create(initial->space->comm, guess, &patch, quadrature->bounds, &initial->guess));
  for (Channel channel = {}; channel.field < problem->field_count; channel.field++) {
    TensorOperand operand = halo_create_input(initial->guess.input, &patch, channel,
                                              expr_auxiliary_field(problem->graph, AUXILIARY_TEMPORARY, channel.field));
    g_array_append_val(initial->guess_operands, operand);
  }
  PetscFunctionReturn(0);
}

PetscErrorCode initial_guess_create(SplineSpace *space, const SplineWindow *guess, double perturbation,
                                    SplineInitialGuess **initial) {
  bool is_side_done[SPLINE_MAX_AXES][2] = {};
  PetscFunctionBeginUser;
  *initial = g_new(SplineInitialGuess, 1);
  **initial = (SplineInitialGuess){space, perturbation, g_array_new(false, false, sizeof(L2Projection)),
                                   .guess_operands = g_array_new(false, false, sizeof(TensorOperand))};
  if (guess) PetscCall(gather_guess(*initial, guess));
  PetscCall(add_guess_projection(*initial, is_side_done));
  for (guint i = 0; i < space->conditions->list->len; i++) {
    const Condition *condition = get_condition(space, i);
    if (condition->strong_field >= 0 && !is_side_done[condition->term.axis][condition->term.side])
      PetscCall(add_side_projection(*initial, condition, is_side_done));
  }
  PetscFunctionReturn(0);
}

PetscErrorCode initial_guess_destroy(SplineInitialGuess **owner) {
  g_autofree SplineInitialGuess *initial = g_steal_pointer(owner);
  PetscFunctionBeginUser;
  if (!initial) PetscFunctionReturn(0);
  for (guint i = 0; i < initial->projections->len; i++) {
    L2Projection *projection = &g_array_index(initial->projections, L2Projection, i);
    for (int field = 0; field < initial->space->problem->field_count; field++)
      for (int axis = 0; axis < SPLINE_MAX_AXES; axis++) g_free(projection->masses[field][axis].values);
    tensor_operator_destroy(projection->op);
    g_ptr_array_unref(projection->origins);
    g_free(projection->dofs);
    g_free(projection->masses);
  }
  g_array_unref(initial->projections);
  g_array_unref(initial->guess_operands);
  PetscCall(window_view_destroy(&initial->guess));
  for (int axis = 0; axis < SPLINE_MAX_AXES; axis++) axis_points_destroy(&initial->points[axis]);
  PetscFunctionReturn(0);
}

// Most lines do not intersect the side, and are zero.
static PetscErrorCode solve_mass_lines(void *data, int axis, int field, const Pencils *pencils, double *lines) {
  const L2Projection *projection = data;
  AxisDofs dofs = projection->dofs[field][axis];
  for (double *values = lines; values < lines + pencils->count * dofs.size; values += dofs.size)
    if (values[0] != 0 || memcmp(values, values + 1, (dofs.size - 1) * sizeof *values) != 0)
      axis_dofs_solve(dofs, projection->masses[field][axis], values);
  return 0;
}

static PetscErrorCode apply_projection(SplineSpace *space, L2Projection *projection, Vec x, Vec correction,
                                       GString *failure) {
  g_autofree double *integrals = g_new0(double, projection->origins->len);
  g_autoptr(GString) location = g_string_new(nullptr);
  PetscFunctionBeginUser;
  PetscCall(space_gather(space, FIELD_ROLE_STATE, x));
  tensor_operator_apply(projection->op, integrals);
  PetscCall(space_reduce_output(space, correction));
  int integrand = -1;
  PetscCall(space_find_nonfinite(space, projection->op, &integrand, location));
  if (integrand >= 0)
    g_string_printf(failure, "%s is not finite at %s", (char *)projection->origins->pdata[integrand], location->str);
  for (int axis = 0; axis < space->problem->axis_count; axis++)
    if (axis != projection->axis)
      PetscCall(space_apply_along_axis(space, axis, solve_mass_lines, projection, correction));
  PetscCall(VecAXPY(x, 1, correction));
  PetscFunctionReturn(0);
}

PetscErrorCode initial_guess_compute(SplineInitialGuess *initial, Vec x, GString *failure) {
  Vec correction;
  PetscFunctionBeginUser;
  PetscCall(VecDuplicate(x, &correction));
  PetscCall(VecZeroEntries(x));
  for (guint i = 0; i < initial->projections->len && !failure->len; i++)
    PetscCall(apply_projection(initial->space, &g_array_index(initial->projections, L2Projection, i), x, correction,
                               failure));
  PetscCall(VecDestroy(&correction));
  PetscFunctionReturn(0);
}
