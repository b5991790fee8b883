#include "methods/spline/space/conditions.h"

#include <math.h>

#include "methods/spline/space/quadrature.h"

constexpr int MAX_PIN_CANDIDATES = 100000;
constexpr int MAX_SMOOTHING_ORDER = 3;  // of the derivative in the Tikhonov penalty

Expr term_get_masked_residual(const Problem *problem, const Term *term) {
  return term->kind == TERM_EQUATION || term_is_initial_or_terminal(term) ? expr_mask_to_domain(problem, term->residual)
                                                                          : term_get_selected_residual(problem, term);
}

static void add_condition(Conditions *conditions, Term term, int jump_order) {
  g_array_append_vals(conditions->list, &(Condition){term, jump_order, -1, -1, LOSS_PART_PROBLEM, -1}, 1);
}

static Term make_term(TermKind kind, Expr residual, int axis, int side, char *origin) {
  return (Term){.kind = kind, .residual = residual, .axis = axis, .side = side, .where = EXPR_NONE, .origin = origin};
}

// Finds the first point inside the domain of a Kronecker sequence that starts at the centre of the box.
static void find_pin_point(const Problem *problem, double pin_point[]) {
  bool inside = false;
  for (int candidate = 0; !inside && candidate < MAX_PIN_CANDIDATES; candidate++) {
    for (int axis = 0; axis < problem->space_count; axis++)
      pin_point[axis] = problem->axes[axis].low + fmod(0.5 + candidate * sqrt(axis + 2 + (axis > 1)), 1) *
                                                      (problem->axes[axis].high - problem->axes[axis].low);
    inside = problem_contains_point(problem, pin_point);
  }
}

// Removes the constant null space of a field, as in a pure Neumann problem, by fixing its value at one point.
static void add_pins(const Problem *problem, Conditions *conditions) {
  Graph *graph = problem->graph;
  find_pin_point(problem, conditions->pin_point);
  for (int field = 0; field < problem->field_count; field++) {
    if (!field_has_constant_nullspace(problem, field)) continue;
    Expr value = expr_channel(graph, (Channel){.field = field}), guess = problem->fields[field].guess;
    Term pin = make_term(TERM_POINT, guess == EXPR_NONE ? value : expr_subtract(graph, value, guess), -1, 0, "-guess");
    pin.point = conditions->pin_point;
    add_condition(conditions, pin, 0);
  }
}

// Penalises the jumps across each periodic axis whose basis is not periodic.
static void add_periodic_jumps(const Problem *problem, const SplineWindow *window, Conditions *conditions) {
  for (int axis = 0; axis < problem->axis_count; axis++) {
    if (!problem->axes[axis].periodic || window->bases[axis].periodic) continue;
    int jump_order = MAX(field_get_order(problem, ANY_FIELD, axis, TERM_MASK_EQUATIONS), 1);
    conditions->wrap_columns[axis] = window->bases[axis].degree + 1 - jump_order;
    for (int field = 0; field < problem->field_count; field++)
      for (int order = 0; order < problem->fields[field].orders[axis]; order++) {
        Expr jump = expr_channel(problem->graph, channel_make_derivative(field, axis, order));
        add_condition(conditions, make_term(TERM_BOUNDARY, jump, axis, 1, "-periodic"), jump_order);
      }
  }
}

static void add_continuity(const Problem *problem, bool backwards, Conditions *conditions) {
  Graph *graph = problem->graph;
  for (int field = 0; field < problem->field_count; field++)
    for (int order = 0; order < field_get_order(problem, field, problem->time_axis, TERM_MASK_ALL_TIMES); order++) {
      Channel channel = channel_make_derivative(field, problem->time_axis, order);
      Expr jump = expr_subtract(graph, expr_channel(graph, channel),
                                channel_get_role_variable(graph, channel, FIELD_ROLE_OTHER));
      TermKind kind = backwards ? TERM_TERMINAL : TERM_INITIAL;
      add_condition(conditions,
                    make_term(kind, expr_mask_to_domain(problem, jump), problem->time_axis, backwards,
                              "the final state of the previous window"),
                    0);
    }
}

// If `condition` is a constant combination of the normal derivatives of one field, sets factors[order] and returns that
// field. Otherwise returns -1.
static int match_normal_derivatives(const Problem *problem, const SplineWindow *window, const Condition *condition,
                                    double factors[]) {
  Graph *graph = problem->graph;
  const Term *term = &condition->term;
  if (term->axis < 0 || term->where != EXPR_NONE || condition->jump_order || term_get_interface_axis(term) >= 0)
    return -1;
  g_auto(VariableSet) variables = variable_set_collect(graph, 1, &term->residual),
                      nonsmooth = variable_set_collect_nonsmooth(graph, term->residual);
  int field = -1;
  for (int i = 0; i < variables.count && nonsmooth.count == 0; i++) {
    Channel channel = variables.channels[i];
    if (channel_is_point_data(channel)) return -1;
    if (channel.field >= problem->field_count) continue;
    if ((field >= 0 && channel.field != field) || channel.order != channel_get_order(channel, term->axis)) return -1;
    field = channel.field;
    Expr factor = expr_restrict_to_plane(graph, expr_compute_partial(graph, term->residual, variables.nodes[i]),
                                         term->axis, basis_get_endpoint(&window->bases[term->axis], term->side));
    if (!expr_is_constant(graph, factor, &factors[channel.order])) return -1;
  }
  return field;
}

static void select_strong_conditions(const Problem *problem, const SplineWindow *window, Conditions *conditions) {
  double (*factors)[SPLINE_MAX_AXES][2][SPLINE_MAX_END_CONDITIONS][SPLINE_MAX_DEGREE + 1] =
      g_malloc0_n(problem->field_count, sizeof *factors);
  for (guint i = 0; i < conditions->list->len; i++) {
    Condition *condition = &g_array_index(conditions->list, Condition, i);
    double row[SPLINE_MAX_DEGREE + 1] = {};
    int field = match_normal_derivatives(problem, window, condition, row), axis = condition->term.axis,
        side = condition->term.side;
    if (field < 0) continue;
    EndConstraint *ends = conditions->ends[field][axis], extended;
    int index = ends[side].fixed_count;
    if (index == SPLINE_MAX_END_CONDITIONS) continue;
    memcpy(factors[field][axis][side][index], row, sizeof row);
    if (!end_constraint_create(&window->bases[axis], side, index + 1, factors[field][axis][side], &extended)) continue;
    if (extended.function_count + ends[!side].function_count > window->bases[axis].size) continue;
    ends[side] = extended;
    condition->strong_field = field, condition->strong_index = index;
  }
  g_free(factors);
}

static void add_problem_terms(const Problem *problem, bool in_time, Conditions *conditions) {
  for (int i = 0; i < problem->term_count; i++) {
    Term term = problem->terms[i];
    term.residual = term_get_masked_residual(problem, &term);
    if (term_is_initial_or_terminal(&term) == in_time) add_condition(conditions, term, 0);
  }
}

static void add_auxiliary_term(Conditions *conditions, LossPart part, int field, Expr residual, char *origin) {
  g_array_append_vals(conditions->list,
                      &(Condition){make_term(TERM_POINT, residual, -1, 0, origin), 0, -1, -1, part, field}, 1);
}

// Returns factor (length d/dx)^order applied to `field` along `axis`.
static Expr build_scaled_derivative(Graph *graph, Expr factor, Expr length, int field, int axis, int order) {
  factor = expr_multiply(graph, factor, EXPR_APPLY(graph, POWER, length, expr_constant(graph, order)));
  return expr_multiply(graph, factor, expr_channel(graph, channel_make_derivative(field, axis, order)));
}

// Adds the cut-cell stabilisation, the smoothing and the data misfit.
static void add_auxiliary_terms(const Problem *problem, const SplineOptions *options, const SplineWindow *window,
                                Conditions *conditions) {
  Graph *graph = problem->graph;
  for (int k = 0; k < problem->field_count * problem->axis_count; k++) {
    int field = k / problem->axis_count, axis = k % problem->axis_count, degree = window->bases[axis].degree;
    if (problem->geometry && axis < problem->space_count) {
      Expr half_width = expr_multiply(graph, expr_constant(graph, 0.5),
                                      auxiliary_field_get_variable(graph, POINT_DATA_CELL_WIDTH, axis));
      add_auxiliary_term(conditions, LOSS_PART_STABILISATION, field,
                         build_scaled_derivative(graph, auxiliary_field_get_variable(graph, POINT_DATA_CUT, 0),
                                                 half_width, field, axis, MIN(degree, EXPR_MAX_ORDER)),
                         "-region");
    }
    if (!problem->data || !options->needs_smoothing[field]) continue;
    Expr weight =
             auxiliary_field_get_variable(graph, POINT_DATA_GLOBAL, global_scalars_get_smoothing_index(problem, field)),
         length = expr_constant(graph, basis_get_length(&window->bases[axis]));
    add_auxiliary_term(conditions, LOSS_PART_SMOOTHING, field,
                       build_scaled_derivative(graph, weight, length, field, axis, MIN(degree, MAX_SMOOTHING_ORDER)),
                       "-data");
  }
  for (int field = 0; problem->data && field < problem->field_count; field++) {
    Expr misfit = expr_subtract(graph, expr_channel(graph, (Channel){.field = field}),
                                auxiliary_field_get_variable(graph, POINT_DATA_MEASUREMENT, field));
    if (options->data_rms[field] > 0)
      add_auxiliary_term(
          conditions, LOSS_PART_DATA, field,
          expr_multiply(graph, auxiliary_field_get_variable(graph, POINT_DATA_IS_MEASURED, field), misfit), "-data");
  }
}

Conditions *conditions_create(const Problem *problem, const SplineOptions *options, const SplineWindow *window,
                              bool has_previous) {
  Conditions *conditions = g_new0(Conditions, 1);
  conditions->list = g_array_new(false, false, sizeof(Condition));
  conditions->ends = g_malloc0_n(problem->field_count, sizeof *conditions->ends);
  add_problem_terms(problem, false, conditions);
  add_pins(problem, conditions);
  add_periodic_jumps(problem, window, conditions);
  if (has_previous)
    add_continuity(problem, options->backwards, conditions);
  else
    add_problem_terms(problem, true, conditions);
  add_auxiliary_terms(problem, options, window, conditions);
  if (!options->penalise_conditions) select_strong_conditions(problem, window, conditions);
  for (guint i = 0; i < conditions->list->len; i++) {
    const Condition *condition = &g_array_index(conditions->list, Condition, i);
    conditions->penalises_time |= condition->strong_field < 0 && term_is_initial_or_terminal(&condition->term);
  }
  return conditions;
}

void conditions_destroy(Conditions *conditions) {
  if (!conditions) return;
  g_array_unref(conditions->list);
  g_free(conditions->ends);
  g_free(conditions);
}
