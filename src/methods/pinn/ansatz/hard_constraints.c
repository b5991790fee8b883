// Hard constraints by transfinite interpolation: a field is u = g + B · N, where the lifting g satisfies the boundary
// and initial conditions and the distance function B vanishes there to the required order.
//
// Along each axis in turn, the Newton form of the Hermite interpolant of the remaining defect on its two sides is
// added:
//
//   g ← g + F (d − ∂ᵏg) / ∂ᵏF  on the side,   F ← F · distance to the side,
//
// for each prescribed k-th normal derivative d, starting from F = 1. B is the product of the final F of every axis. g
// depends only on the values of the data on the sides.
#include <math.h>

#include "methods/pinn/ansatz/formulation_impl.h"

// With d constrained axes g has up to 3ᵈ terms, and for large d, B nearly vanishes in most of the box.
constexpr int MAX_CONSTRAINED_AXES = 4;
// The number of Dirichlet conditions from which the typical value of a field is estimated.
constexpr int MAX_SAMPLED_CONDITIONS = 16;
// Each derivative is assumed to amplify rounding errors by this, divided by the length of the axis.
constexpr double ROUNDING_AMPLIFICATION = 10;

// Returns whether `term` prescribes one normal derivative of one field. If so, sets `channel` and its `value` on the
// side.
static bool match_prescribed_derivative(const Formulation *formulation, const Term *term, Channel *channel,
                                        Expr *value) {
  Graph *graph = formulation->problem->graph;
  PrescribedValue prescription;
  if (term->axis < 0 && (!term_has_no_side(term) || problem_uses_normal(formulation->problem, term->residual)))
    return false;
  if (!expr_match_prescribed_value(graph, term->residual, &prescription) ||
      !expr_is_constant(graph, prescription.factor, nullptr))
    return false;
  *channel = prescription.channel, *value = prescription.value;
  if (term->axis >= 0)
    *value = expr_restrict_to_side(graph, *value, sampling_domain_get_side(formulation->box, term->axis, term->side));
  return channel->order == channel_get_order(*channel, term->axis);
}

bool expr_is_smooth(const Graph *graph, Expr e) {
  g_autoptr(GArray) nodes = expr_collect_nodes(graph, 1, &e);
  for (guint i = 0; i < nodes->len; i++) {
    const Expr node = g_array_index(nodes, Expr, i);
    const Operation operation = expr_get_operation(graph, node);
    Expr operands[3];
    double exponent;
    if (expr_get_operands(graph, node, operands) == 0) continue;
    if (operation_info[operation].kind != KIND_SMOOTH || operation == OPERATION_SQRT || operation == OPERATION_CBRT ||
        operation == OPERATION_ATAN2 || operation == OPERATION_ASIN || operation == OPERATION_ACOS)
      return false;
    if (operation == OPERATION_POWER && !expr_is_constant(graph, operands[0], nullptr) &&
        !(expr_is_constant(graph, operands[1], &exponent) && exponent == round(exponent)))
      return false;
  }
  return true;
}

// A condition that prescribes a normal derivative of one field on a whole side.
typedef struct {
  int term, axis, end, order;
  Expr value;
} HermiteCondition;

// Returns the conditions on `field`, sorted by axis, side and order. A derivative is included only if all lower ones
// are.
static GArray *collect_conditions(const Formulation *formulation, int field, bool in_space, bool in_time) {
  const Problem *problem = formulation->problem;
  GArray *conditions = g_array_new(FALSE, FALSE, sizeof(HermiteCondition));
  for (int side = 0; side < 2 * problem->axis_count; side++) {
    HermiteCondition next = {.axis = side / 2, .end = side % 2};
    if (!(next.axis == problem->time_axis ? in_time : in_space)) continue;
    for (next.term = 0; next.term < problem->term_count; next.term++) {
      const Term *term = &problem->terms[next.term];
      Channel channel;
      if (term->axis != next.axis || term->side != next.end || term->where != EXPR_NONE) continue;
      if (formulation->roles[next.term] != ROLE_PENALTY ||
          !match_prescribed_derivative(formulation, term, &channel, &next.value))
        continue;
      if (channel.field != field || channel.order != next.order || !expr_is_smooth(problem->graph, next.value))
        continue;
      g_array_append_val(conditions, next);
      next.order++, next.term = -1;
    }
  }
  return conditions;
}

static Expr build_normal_derivative(Graph *graph, Expr e, AxisPlane side, int order) {
  return expr_restrict_to_side(
      graph, expr_differentiate_by_channel(graph, e, channel_make_derivative(0, side.axis, order)), side);
}

static Expr build_defect(const Formulation *formulation, Expr base, const HermiteCondition *condition) {
  Graph *graph = formulation->problem->graph;
  const AxisPlane side = sampling_domain_get_side(formulation->box, condition->axis, condition->end);
  return expr_subtract(graph, condition->value, build_normal_derivative(graph, base, side, condition->order));
}

static void interpolate_conditions(const Formulation *formulation, const GArray *conditions, Expr *base, Expr *factor) {
  Graph *graph = formulation->problem->graph;
  Expr along_axis = *factor = expr_constant(graph, 1);
  for (guint i = 0; i < conditions->len; i++) {
    const HermiteCondition *condition = &g_array_index(conditions, HermiteCondition, i);
    if (i > 0 && condition[-1].axis != condition->axis) along_axis = expr_constant(graph, 1);
    const Expr pivot = build_normal_derivative(
        graph, along_axis, sampling_domain_get_side(formulation->box, condition->axis, condition->end),
        condition->order);
    const Expr distance = formulation_build_side_distance(formulation, condition->axis, condition->end);
    *base = expr_add(
        graph, *base,
        expr_multiply(graph, along_axis, expr_divide(graph, build_defect(formulation, *base, condition), pivot)));
    along_axis = expr_multiply(graph, along_axis, distance);
    *factor = expr_multiply(graph, *factor, distance);
  }
}

static double compute_rms(const Formulation *formulation, Expr e) {
  return compute_expression_statistics(formulation->problem->graph, formulation->box, e).rms;
}

// Returns the rounding error in a derivative of this order along `axis`, for a function of this magnitude.
static double estimate_rounding_error(const Formulation *formulation, double magnitude, int axis, int order) {
  return FORMULATION_ROUNDING * magnitude *
         pow(ROUNDING_AMPLIFICATION / (formulation->box.high[axis] - formulation->box.low[axis]), order);
}

static int find_max_order(const Problem *problem, int axis) {
  int order = 0;
  for (int field = 0; field < problem->field_count; field++) order = MAX(order, problem->fields[field].orders[axis]);
  return order;
}

// Returns whether the derivatives of `e` that the equations need are finite up to the sides, and periodic on periodic
// axes.
static bool is_regular(const Formulation *formulation, Expr e) {
  const Problem *problem = formulation->problem;
  Graph *graph = problem->graph;
  const double magnitude = compute_rms(formulation, e);
  for (int axis = 0; axis < problem->axis_count; axis++)
    for (int order = 0; order <= find_max_order(problem, axis); order++) {
      const Expr jump = expr_subtract(
          graph, build_normal_derivative(graph, e, sampling_domain_get_side(formulation->box, axis, 1), order),
          build_normal_derivative(graph, e, sampling_domain_get_side(formulation->box, axis, 0), order));
      const double typical =
          compute_rms(formulation, expr_differentiate_by_channel(graph, e, channel_make_derivative(0, axis, order)));
      const double bound =
          estimate_rounding_error(formulation, magnitude, axis, order) + FORMULATION_ROUNDING * typical;
      if (!isfinite(bound) || !(compute_rms(formulation, jump) <= (problem->axes[axis].periodic ? bound : INFINITY)))
        return false;
    }
  return true;
}

bool problem_has_nonsmooth_initial_data(const Problem *problem) {
  g_auto(SamplingDomain) box = sampling_domain_create(problem);
  const Formulation formulation = {.problem = problem, .box = box};
  for (const Term *term = problem->terms; term < problem->terms + problem->term_count; term++) {
    Channel channel;
    Expr value;
    if (term->kind != TERM_INITIAL || !match_prescribed_derivative(&formulation, term, &channel, &value)) continue;
    if (!expr_is_smooth(problem->graph, value) || !is_regular(&formulation, value)) return true;
  }
  return false;
}

// False if the conditions are incompatible at a corner.
static bool satisfies_conditions(const Formulation *formulation, const GArray *conditions, Expr base) {
  const double magnitude = compute_rms(formulation, base);
  for (guint i = 0; i < conditions->len; i++) {
    const HermiteCondition *condition = &g_array_index(conditions, HermiteCondition, i);
    if (!(compute_rms(formulation, build_defect(formulation, base, condition)) <=
          estimate_rounding_error(formulation, magnitude, condition->axis, condition->order)))
      return false;
  }
  return true;
}

static int count_axes(const GArray *conditions) {
  int count = 0;
  for (guint i = 0; i < conditions->len; i++)
    count += i == 0 || g_array_index(conditions, HermiteCondition, i).axis !=
                           g_array_index(conditions, HermiteCondition, i - 1).axis;
  return count;
}

// For a field without a time derivative, the guess takes the role of the initial value as a feature.
static void add_guess_feature(Formulation *formulation, int field) {
  const Problem *problem = formulation->problem;
  const Field *declaration = &problem->fields[field];
  if (problem->time_axis < 0 || declaration->orders[problem->time_axis] > 0 || declaration->guess == EXPR_NONE) return;
  const Expr value = expr_restrict_to_side(problem->graph, declaration->guess,
                                           sampling_domain_get_side(formulation->box, problem->time_axis, 0));
  if (expr_is_smooth(problem->graph, value) && is_regular(formulation, value))
    formulation_add_feature(formulation, value);
}

static bool try_lifting(Formulation *formulation, int field, bool in_space, bool in_time) {
  g_autoptr(GArray) conditions = collect_conditions(formulation, field, in_space, in_time);
  if (conditions->len == 0 || count_axes(conditions) > MAX_CONSTRAINED_AXES) return false;
  Expr base = formulation->bases[field], factor;
  interpolate_conditions(formulation, conditions, &base, &factor);
  if (!satisfies_conditions(formulation, conditions, base) || !is_regular(formulation, base)) return false;
  formulation->bases[field] = base;
  formulation->factors[field] = factor;
  for (guint i = 0; i < conditions->len; i++) {
    const HermiteCondition *condition = &g_array_index(conditions, HermiteCondition, i);
    formulation->roles[condition->term] = ROLE_HARD_CONSTRAINT;
    // A field is often close to a function of its initial value and time, so the initial value is a useful feature.
    if (condition->axis == formulation->problem->time_axis && condition->order == 0)
      formulation_add_feature(formulation, condition->value);
  }
  return true;
}

static bool match_dirichlet_value(const Formulation *formulation, int term, int field, Expr *value) {
  Channel channel;
  return formulation->roles[term] == ROLE_PENALTY &&
         match_prescribed_derivative(formulation, &formulation->problem->terms[term], &channel, value) &&
         channel.field == field && channel.order == 0;
}

// Returns the typical value of a field that has no equation. A coefficient defaults to 1, because 0 would remove the
// other fields from the equations. A source term defaults to 0.
static double estimate_free_field_value(const Formulation *formulation, int field) {
  const Problem *problem = formulation->problem;
  Graph *graph = problem->graph;
  if (problem->fields[field].guess != EXPR_NONE)
    return compute_expression_statistics(graph, formulation->box, problem->fields[field].guess).mean;
  for (const Term *term = problem->terms; term < problem->terms + problem->term_count; term++)
    if (expr_uses_fields(graph,
                         expr_compute_partial(graph, term->residual, expr_channel(graph, (Channel){.field = field}))))
      return 1;
  return 0;
}

// Returns the mean of a field's Dirichlet values, or else of its measurements. With this as the base, the network
// learns only the variation of a field such as a temperature near 300.
static double estimate_typical_value(const Formulation *formulation, int field) {
  const Problem *problem = formulation->problem;
  double sum = 0;
  int count = 0;
  for (int term = 0; term < problem->term_count && count < MAX_SAMPLED_CONDITIONS; term++) {
    Expr value;
    if (!match_dirichlet_value(formulation, term, field, &value)) continue;
    const double mean = compute_expression_statistics(problem->graph, formulation->box, value).mean;
    if (isfinite(mean)) sum += mean, count++;
  }
  const DataStatistics measured = field_get_data_statistics(problem, field);
  double typical = count > 0 ? sum / count : measured.sum / measured.count;
  if (isnan(typical) && problem->fields[field].free) typical = estimate_free_field_value(formulation, field);
  return isfinite(typical) ? typical : 0;
}

// B of a coupled ansatz is the product of the distances to the sides that are entirely Dirichlet.
static void build_coupled_factor(Formulation *formulation, int field) {
  const Problem *problem = formulation->problem;
  for (int i = 0; i < problem->term_count; i++) {
    const Term *term = &problem->terms[i];
    Expr value;
    if (term->kind != TERM_BOUNDARY || term->where != EXPR_NONE ||
        !match_dirichlet_value(formulation, i, field, &value))
      continue;
    formulation->roles[i] = ROLE_BOUNDARY_NETWORK;
    formulation->factors[field] =
        formulation->options->factor != EXPR_NONE
            ? formulation->options->factor
            : expr_multiply(problem->graph, formulation->factors[field],
                            formulation_build_side_distance(formulation, term->axis, term->side));
  }
}

// If not all conditions can be imposed exactly, boundary conditions have priority over initial conditions.
static void impose_conditions(Formulation *formulation, int field) {
  if (!try_lifting(formulation, field, true, true) && !try_lifting(formulation, field, true, false))
    try_lifting(formulation, field, false, true);
  if (!formulation->previous_window) add_guess_feature(formulation, field);
}

void formulation_impose_hard_constraints(Formulation *formulation) {
  const Problem *problem = formulation->problem;
  Graph *graph = problem->graph;
  for (int i = 0; i < problem->term_count; i++)
    if (formulation->previous_window && problem->terms[i].kind == TERM_INITIAL)
      formulation->roles[i] = ROLE_HARD_CONSTRAINT;
  for (int field = 0; field < problem->field_count; field++) {
    Expr *factor = &formulation->factors[field];
    formulation->bases[field] = expr_constant(graph, estimate_typical_value(formulation, field));
    *factor = expr_constant(graph, 1);
    if (formulation->options->is_coupled) build_coupled_factor(formulation, field);
    if (formulation->options->is_classic) continue;
    if (!formulation->options->is_coupled) impose_conditions(formulation, field);
    *factor = expr_multiply(graph, expr_constant(graph, 1 / compute_rms(formulation, *factor)), *factor);
  }
}
