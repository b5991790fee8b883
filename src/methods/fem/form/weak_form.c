// Integration by parts. An equation is put in divergence form s + div F = 0, with at most first derivatives in the
// source s and the flux F, and is tested with v:
//
//   integral of (s v - F . grad v) + boundary integral of (F . n) v = 0.
//
// A term c dg/dx adds c g to the flux and -(dc/dx) g to the source. In cylindrical coordinates, the equation is first
// multiplied by the radius.
#include "methods/fem/form/weak_form.h"

#include <math.h>
#include <string.h>

// One equation as source + div(flux) = 0.
typedef struct {
  const Problem *problem;
  const Term *term;
  Error *error;
  bool semi_implicit;
  Expr source, flux[FEM_MAX_DIMENSION];
} DivergenceForm;

bool weak_form_reject(Error *error, const Term *term, const char *cause) {
  return error_set(error, "%s: finite elements cannot solve this: %s; use -method spline", term->origin, cause);
}

WeakIntegrand weak_integrand_create_zero(const Problem *problem) {
  Expr zero = expr_constant(problem->graph, 0);
  return (WeakIntegrand){{zero, zero, zero, zero}};
}

WeakIntegrand weak_integrand_restrict(const Problem *problem, WeakIntegrand integrand, guint64 groups) {
  for (int i = 0; i <= FEM_MAX_DIMENSION; i++)
    integrand.factors[i] = domain_substitute_groups(problem, integrand.factors[i], groups);
  return integrand;
}

// Whether `e` has a time derivative of `field`, or of any field if that is negative.
static bool has_time_derivative(const Problem *problem, Expr e, int field) {
  g_auto(VariableSet) leaves = variable_set_collect(problem->graph, 1, &e);
  for (int i = 0; i < leaves.count; i++) {
    Channel channel = leaves.channels[i];
    if ((field < 0 || channel.field == field) && channel_get_order(channel, problem->time_axis) > 0) return true;
  }
  return false;
}

// In an implicit Euler step of length h, the previous value of u is exactly u - h u_t.
static Expr evaluate_at_previous_step(const Problem *problem, Expr e) {
  Graph *graph = problem->graph;
  g_auto(VariableSet) leaves = variable_set_collect(graph, 1, &e);
  for (int i = 0; i < leaves.count; i++) {
    Expr leaf = leaves.nodes[i], rate = expr_differentiate(graph, leaf, problem->time_axis);
    if (problem->fields[leaves.channels[i].field].orders[problem->time_axis] > 0)
      leaves.images[i] =
          expr_subtract(graph, leaf, expr_multiply(graph, symbolic_get_leaf(problem, SYMBOL_STEP), rate));
  }
  return variable_set_substitute(graph, leaves, e);
}

static bool add_source(DivergenceForm *equation, Expr e) {
  const Problem *problem = equation->problem;
  bool is_explicit = equation->semi_implicit && !symbolic_is_affine(problem, e) &&
                     !has_time_derivative(problem, e, -1) && has_time_derivative(problem, equation->term->residual, -1);
  equation->source =
      expr_add(problem->graph, equation->source, is_explicit ? evaluate_at_previous_step(problem, e) : e);
  return true;
}

// Adds the term factor * d(inner)/d(axis).
static bool add_flux(DivergenceForm *equation, Expr factor, Expr inner, int axis) {
  Graph *graph = equation->problem->graph;
  Jump jump;
  Expr factor_derivative = expr_expand_derivatives(graph, expr_defer_derivative(graph, factor, axis), &jump);
  if (jump.node != EXPR_NONE || domain_get_used_groups(equation->problem, factor))
    return weak_form_reject(equation->error, equation->term,
                            "the coefficient of a second derivative jumps, and not inside a div");
  if (symbolic_get_space_order(equation->problem, factor_derivative) > 1)
    return weak_form_reject(equation->error, equation->term,
                            "the coefficient of a second derivative depends on a gradient, and not inside a div");
  equation->flux[axis] = expr_add(graph, equation->flux[axis], expr_multiply(graph, factor, inner));
  equation->source = expr_subtract(graph, equation->source, expr_multiply(graph, factor_derivative, inner));
  return true;
}

// A mixed derivative is split equally between its two axes, which keeps the bilinear form symmetric.
static bool add_second_derivative(DivergenceForm *equation, Expr factor, Channel channel) {
  Graph *graph = equation->problem->graph;
  bool mixed = channel.axes[0] != channel.axes[1];
  factor = expr_multiply(graph, expr_constant(graph, mixed ? 0.5 : 1), factor);
  for (int outer = 0; outer <= mixed; outer++) {
    Channel inner = channel;
    memmove(inner.axes + outer, inner.axes + outer + 1, (--inner.order - outer) * sizeof *inner.axes);
    if (!add_flux(equation, factor, expr_channel(graph, inner), channel.axes[outer])) return false;
  }
  return true;
}

static Expr expand_derivatives(const DivergenceForm *equation, Expr e) {
  return expr_expand_derivatives(equation->problem->graph, e, nullptr);
}

// Whether `e` has a space derivative of a coefficient that jumps between materials. Expanding that derivative would
// lose the interface term, so it must be integrated by parts.
static bool differentiates_jump(const Problem *problem, Expr e) {
  if (!problem->interface_count && !problem->has_materials) return false;
  g_autoptr(GArray) nodes = expr_collect_nodes(problem->graph, 1, &e);
  for (guint i = 0; i < nodes->len; i++) {
    Expr node = g_array_index(nodes, Expr, i);
    Jump jump;
    int axis;
    if (!expr_is_deferred_derivative(problem->graph, node, &axis) || axis == problem->time_axis) continue;
    expr_expand_derivatives(problem->graph, node, &jump);
    if (jump.node != EXPR_NONE || domain_get_used_groups(problem, node)) return true;
  }
  return false;
}

static bool needs_integration_by_parts(const DivergenceForm *equation, Expr e) {
  return (expr_get_order(equation->problem->graph, e) > 1 &&
          symbolic_get_space_order(equation->problem, expand_derivatives(equation, e)) > 1) ||
         differentiates_jump(equation->problem, e);
}

// Adds the term factor * e, recursing through sums and products to the second derivatives.
static bool add_term(DivergenceForm *equation, Expr factor, Expr e) {
  Graph *graph = equation->problem->graph;
  Operation operation = expr_get_operation(graph, e);
  Expr operands[3];
  Channel channel;
  int axis;
  expr_get_operands(graph, e, operands);
  if (operation == OPERATION_ADD || operation == OPERATION_SUBTRACT) {
    Expr sign = expr_constant(graph, operation == OPERATION_ADD ? 1 : -1);
    return add_term(equation, factor, operands[0]) &&
           add_term(equation, expr_multiply(graph, sign, factor), operands[1]);
  }
  if (operation == OPERATION_MULTIPLY && expr_is_constant(graph, operands[0], nullptr))
    return add_term(equation, expr_multiply(graph, factor, operands[0]), operands[1]);
  if (!needs_integration_by_parts(equation, e))
    return add_source(equation, expr_multiply(graph, factor, expand_derivatives(equation, e)));
  if (expr_is_channel(graph, e, &channel)) return add_second_derivative(equation, factor, channel);
  if (expr_is_deferred_derivative(graph, e, &axis)) {
    if (axis == equation->problem->time_axis && differentiates_jump(equation->problem, e))
      return weak_form_reject(equation->error, equation->term,
                              "a flux that jumps is differentiated in time outside its div");
    if (axis == equation->problem->time_axis) return add_term(equation, factor, expand_derivatives(equation, e));
    if (differentiates_jump(equation->problem, operands[0]))
      return weak_form_reject(equation->error, equation->term, "a coefficient that jumps is differentiated twice");
    return add_flux(equation, factor, expand_derivatives(equation, operands[0]), axis);
  }
  for (int k = 0; k < (operation == OPERATION_MULTIPLY ? 2 : operation == OPERATION_DIVIDE); k++) {
    if (needs_integration_by_parts(equation, operands[1 - k])) continue;
    return add_term(equation,
                    expr_apply(graph, operation, (Expr[3]){factor, expand_derivatives(equation, operands[1 - k])}),
                    operands[k]);
  }
  return weak_form_reject(equation->error, equation->term, "a second derivative does not enter linearly");
}

static bool convert_to_divergence_form(DivergenceForm *equation) {
  Graph *graph = equation->problem->graph;
  equation->source = expr_constant(graph, 0);
  for (int axis = 0; axis < FEM_MAX_DIMENSION; axis++) equation->flux[axis] = equation->source;
  if (symbolic_get_space_order(equation->problem, equation->term->residual) > 2)
    return weak_form_reject(equation->error, equation->term, "it has a derivative of third or higher order in space");
  return add_term(equation, equation->problem->cylindrical ? expr_axis(graph, 0) : expr_constant(graph, 1),
                  equation->term->unexpanded);
}

// Scores an equation as that of `field`: diffusion of the field counts most, then its time derivative, then any use.
static int score_pairing(const DivergenceForm *equation, int field) {
  const Problem *problem = equation->problem;
  int score = symbolic_uses_field(problem, equation->term->residual, field, -1) +
              2 * has_time_derivative(problem, equation->source, field);
  for (int axis = 0; axis < problem->space_count; axis++)
    score += 4 * !expr_is_zero(problem->graph,
                               symbolic_differentiate(problem, equation->flux[axis], (Channel){field, 1, {axis}}));
  return score;
}

// Permutes `equations` so that equation i is tested with the basis of field i, by greedy matching on the scores.
static void pair_equations_with_fields(DivergenceForm *equations, int count) {
  g_autofree DivergenceForm *unordered = g_memdup2(equations, count * sizeof *equations);
  g_autofree int *scores = g_new(int, count *count);
  for (int i = 0; i < count * count; i++) scores[i] = score_pairing(&unordered[i / count], i % count);
  for (int round = 0; round < count; round++) {
    int best = 0;
    for (int i = 1; i < count * count; i++)
      if (scores[i] > scores[best]) best = i;
    equations[best % count] = unordered[best / count];
    for (int k = 0; k < count; k++) scores[best / count * count + k] = scores[k * count + best % count] = -1;
  }
}

static void declare_fields(WeakForm *form) {
  const Problem *problem = form->problem;
  Expr zero = expr_constant(problem->graph, 0);
  GArray *fields = g_array_set_size(g_array_new(false, true, sizeof(WeakField)), problem->field_count);
  for (int source = 0; source < problem->field_count; source++) {
    int time_order = field_get_order(problem, source, problem->time_axis, TERM_MASK_EQUATIONS | TERM_MASK_BOUNDARY);
    for (int order = 0, index = source; index >= 0; order++) {
      int next = order + 1 < time_order ? (int)fields->len : -1;
      Expr guess = problem->fields[source].guess == EXPR_NONE ? zero : problem->fields[source].guess;
      g_array_index(fields, WeakField, index) = (WeakField){.source = source,
                                                            .order = order,
                                                            .next = next,
                                                            .algebraic = time_order == 0,
                                                            .flux = {zero, zero, zero},
                                                            .initial_value = time_order ? EXPR_NONE : guess};
      if (next >= 0) g_array_set_size(fields, next + 1);
      index = next;
    }
  }
  form->field_count = (int)fields->len;
  form->fields = (WeakField *)g_array_free(fields, false);
}

static Channel reduce_channel(const WeakForm *form, Channel channel) {
  while (channel_get_order(channel, form->problem->time_axis) > 0 && form->fields[channel.field].next >= 0)
    channel.field = form->fields[channel.field].next, channel.order--;
  return channel;
}

Expr weak_form_reduce_order(const WeakForm *form, Expr e) {
  Graph *graph = form->problem->graph;
  g_auto(VariableSet) leaves = variable_set_collect(graph, 1, &e);
  for (int i = 0; i < leaves.count; i++)
    leaves.images[i] = expr_channel(graph, reduce_channel(form, leaves.channels[i]));
  return variable_set_substitute(graph, leaves, e);
}

// Detects a pressure: an algebraic field whose gradient drives other fields, and is absent from its own equation.
static bool is_lagrange_multiplier(const WeakForm *form, const DivergenceForm *equations, int field) {
  const Problem *problem = form->problem;
  Expr constraint = equations[field].term->residual;
  if (!form->fields[field].algebraic || form->fields[field].diffusive ||
      symbolic_get_space_order(problem, constraint) != 1 || symbolic_uses_field(problem, constraint, field, 1))
    return false;
  for (int other = 0; other < problem->field_count; other++) {
    Expr residual = equations[other].term->residual;
    bool is_momentum_equation =
        symbolic_get_space_order(problem, residual) == 2 || has_time_derivative(problem, residual, -1);
    if (is_momentum_equation && symbolic_uses_field(problem, residual, field, 1) &&
        symbolic_uses_field(problem, constraint, other, 1))
      return true;
  }
  return false;
}

// The sign makes the stiffness matrix positive, as iterative solvers require.
static void set_volume_integrand(WeakForm *form, const DivergenceForm *equation, int field) {
  const Problem *problem = form->problem;
  Graph *graph = problem->graph;
  double stiffness =
      -symbolic_sample_value(problem, symbolic_differentiate(problem, equation->flux[0], (Channel){field, 1, {0}}), 0);
  Expr sign = expr_constant(graph, stiffness < 0 ? -1 : 1), *factors = form->volume[field].factors;
  factors[0] = weak_form_reduce_order(form, expr_multiply(graph, sign, equation->source));
  for (int axis = 0; axis < problem->space_count; axis++) {
    Expr flux = form->fields[field].flux[axis] = expr_multiply(graph, sign, equation->flux[axis]);
    factors[1 + axis] = weak_form_reduce_order(form, expr_multiply(graph, expr_constant(graph, -1), flux));
    for (int other = 0; other < problem->field_count; other++)
      form->fields[other].diffusive |= symbolic_uses_field(problem, flux, other, 1);
  }
}

// Adds the equation v - u_t = 0 for each field v that stands for a time derivative.
static void link_time_derivatives(WeakForm *form) {
  Graph *graph = form->problem->graph;
  for (int field = 0; field < form->field_count; field++) {
    int next = form->fields[field].next;
    if (next < 0) continue;
    Expr rate = expr_channel(graph, (Channel){field, 1, {form->problem->time_axis}});
    form->volume[next].factors[0] = expr_subtract(graph, expr_channel(graph, (Channel){.field = next}), rate);
  }
}

static bool read_equations(WeakForm *form, bool semi_implicit, Error *error) {
  const Problem *problem = form->problem;
  int count = problem->field_count;
  if (count < problem->term_count && problem->terms[count].kind == TERM_EQUATION)
    return weak_form_reject(error, &problem->terms[count], "there are more equations than fields");
  g_autofree DivergenceForm *equations = g_new(DivergenceForm, count);
  for (int i = 0; i < count; i++) {
    equations[i] = (DivergenceForm){problem, &problem->terms[i], error, .semi_implicit = semi_implicit};
    if (!convert_to_divergence_form(&equations[i])) return false;
  }
  pair_equations_with_fields(equations, count);
  form->volume = g_new(WeakIntegrand, form->field_count);
  for (int field = 0; field < form->field_count; field++) form->volume[field] = weak_integrand_create_zero(problem);
  for (int field = 0; field < count; field++) set_volume_integrand(form, &equations[field], field);
  for (int field = 0; field < count; field++)
    form->fields[field].is_pressure = is_lagrange_multiplier(form, equations, field);
  link_time_derivatives(form);
  return true;
}

static bool read_initial_condition(WeakForm *form, const Term *term, Error *error) {
  PrescribedValue prescription;
  if (form->backwards != (term->kind == TERM_TERMINAL))
    return weak_form_reject(error, term, "there are conditions at both ends of time");
  if (!expr_match_prescribed_value(form->problem->graph, term->residual, &prescription) ||
      reduce_channel(form, prescription.channel).order > 0)
    return weak_form_reject(error, term, "time stepping starts from a value for each field, as in u = f(x)");
  form->fields[reduce_channel(form, prescription.channel).field].initial_value = prescription.value;
  return true;
}

static bool read_point_condition(WeakForm *form, const Term *term, Error *error) {
  PrescribedValue prescription;
  if (!expr_match_prescribed_value(form->problem->graph, term->residual, &prescription) ||
      prescription.channel.order > 1 || has_time_derivative(form->problem, term->residual, -1))
    return weak_form_reject(error, term,
                            "a -point must give the value of a field, or of one first derivative in space");
  PointCondition point_condition = {prescription.channel, prescription.value, .origin = term->origin};
  memcpy(point_condition.position, term->point, form->problem->space_count * sizeof *point_condition.position);
  g_array_append_val(form->point_conditions, point_condition);
  return true;
}

// A field that appears only under space derivatives is determined up to a constant. It is set to its initial guess at
// the centre of the domain.
static void remove_constant_null_space(WeakForm *form, int field) {
  const Problem *problem = form->problem;
  if (!field_has_constant_nullspace(problem, field)) return;
  PointCondition point_condition = {.channel = {.field = field}, .target = form->fields[field].initial_value};
  for (int axis = 0; axis < problem->space_count; axis++)
    point_condition.position[axis] = (problem->axes[axis].low + problem->axes[axis].high) / 2;
  g_array_append_val(form->point_conditions, point_condition);
}

static bool read_conditions(WeakForm *form, Error *error) {
  const Problem *problem = form->problem;
  const Term *end = problem->terms + problem->term_count;
  form->backwards = problem_has_term(problem, TERM_TERMINAL);
  for (const Term *term = problem->terms; term < end; term++) {
    form->linear &= symbolic_is_affine(problem, term->residual);
    if (term_is_initial_or_terminal(term) && !read_initial_condition(form, term, error)) return false;
    if (term->kind == TERM_POINT && !read_point_condition(form, term, error)) return false;
    if (term->where != EXPR_NONE && expr_uses_axis(problem->graph, term->where, problem->time_axis))
      return weak_form_reject(error, term, "the part of the boundary that it selects changes in time");
  }
  for (int field = 0; field < form->field_count; field++) {
    if (form->fields[field].initial_value == EXPR_NONE)
      return weak_form_reject(error, problem->terms, "a field with a time derivative has no value to start from");
    if (form->fields[field].algebraic) remove_constant_null_space(form, field);
  }
  return form->point_conditions->len == 0 || problem_get_dimension(problem) == problem->space_count ||
         weak_form_reject(error, problem->terms, "a field is fixed at a point, and there is a -parameter");
}

WeakForm *weak_form_create(const Problem *problem, bool semi_implicit, Error *error) {
  WeakForm *form = g_new(WeakForm, 1);
  *form = (WeakForm){problem, .point_conditions = g_array_new(false, false, sizeof(PointCondition)), .linear = true};
  declare_fields(form);
  if (read_equations(form, semi_implicit, error) && read_conditions(form, error)) return form;
  weak_form_destroy(form);
  return nullptr;
}

void weak_form_destroy(WeakForm *form) {
  if (!form) return;
  g_array_unref(form->point_conditions);
  g_free(form->fields);
  g_free(form->volume);
  g_free(form);
}
