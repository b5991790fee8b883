// Natural boundary conditions. The boundary integrand starts as the normal flux F . n, which is consistent with any
// condition. A condition B = 0 that is linear in a normal derivative, with coefficient s, then replaces the gradient in
// the flux by grad u - n B / s. That covers Neumann, Robin, oblique and traction conditions. A condition on a nonlinear
// flux is subtracted from the flux instead.
#include "methods/fem/form/boundary_form.h"

#include <math.h>

// A ratio of two expressions is taken as constant if this many samples agree to this relative tolerance.
static constexpr int RATIO_SAMPLE_COUNT = 4;
static constexpr double RATIO_TOLERANCE = 1e-10;
// The pivot weight of a coefficient that samples to zero, and the factor on that of a field with a Dirichlet condition.
static constexpr double NEGLIGIBLE_WEIGHT = 1e-100;

typedef struct {
  const WeakForm *form;
  const Problem *problem;
  const Expr *normal;
  BoundaryForm *boundary_form;
  Expr *expressions;  // the normal flux of each of the problem's fields, then the conditions on derivatives
  int expression_count;
  bool *has_value, *has_normal_derivative;  // [field] whether a condition prescribes that quantity
} BoundaryFormBuilder;

// Returns `channel` with its one space derivative taken along `axis` instead.
static Channel replace_space_axis(Channel channel, int axis) {
  channel.axes[0] = axis;
  return channel;
}

// Returns the partial derivative of `e` with respect to the normal derivative of the field in `channel`.
static Expr get_normal_coefficient(const BoundaryFormBuilder *builder, Expr e, Channel channel) {
  Graph *graph = builder->problem->graph;
  Expr coefficient = expr_constant(graph, 0);
  for (int axis = 0; axis < builder->problem->space_count; axis++) {
    Expr part = symbolic_differentiate(builder->problem, e, replace_space_axis(channel, axis));
    coefficient = expr_add(graph, coefficient, expr_multiply(graph, builder->normal[axis], part));
  }
  return coefficient;
}

// Chooses the normal derivative to solve `condition` for: that of a diffusive field with the largest coefficient, and
// if possible of one without a Dirichlet condition. Returns false if there is none.
static bool choose_pivot(const BoundaryFormBuilder *builder, Expr condition, Channel *pivot) {
  g_auto(VariableSet) leaves = variable_set_collect(builder->problem->graph, 1, &condition);
  double best_weight = 0;
  for (int i = 0; i < leaves.count; i++) {
    Channel channel = leaves.channels[i];
    if (symbolic_count_space_derivatives(builder->problem, channel) != 1 ||
        !builder->form->fields[channel.field].diffusive)
      continue;
    Expr coefficient = get_normal_coefficient(builder, condition, channel);
    if (builder->has_normal_derivative[channel.field] || expr_is_zero(builder->problem->graph, coefficient)) continue;
    double weight = fmax(fabs(symbolic_sample_value(builder->problem, coefficient, 0)), NEGLIGIBLE_WEIGHT);
    if (builder->has_value[channel.field]) weight *= NEGLIGIBLE_WEIGHT;
    if (weight > best_weight) best_weight = weight, *pivot = channel;
  }
  return best_weight > 0;
}

static void eliminate_normal_derivative(BoundaryFormBuilder *builder, Expr condition, Channel pivot) {
  Graph *graph = builder->problem->graph;
  Expr correction = expr_divide(graph, condition, get_normal_coefficient(builder, condition, pivot));
  Expr from[FEM_MAX_DIMENSION], to[FEM_MAX_DIMENSION];
  for (int axis = 0; axis < builder->problem->space_count; axis++) {
    from[axis] = expr_channel(graph, replace_space_axis(pivot, axis));
    to[axis] = expr_subtract(graph, from[axis], expr_multiply(graph, builder->normal[axis], correction));
  }
  for (int i = 0; i < builder->expression_count; i++)
    builder->expressions[i] = expr_substitute(graph, builder->expressions[i], builder->problem->space_count, from, to);
}

// A flux that contains u_xt also needs the time derivative of the condition.
static void eliminate_with_time_derivatives(BoundaryFormBuilder *builder, Expr condition, Channel pivot) {
  const Problem *problem = builder->problem;
  eliminate_normal_derivative(builder, condition, pivot);
  while (problem->time_axis >= 0 && pivot.order - 1 < problem->fields[pivot.field].orders[problem->time_axis]) {
    condition = expr_differentiate(problem->graph, condition, problem->time_axis);
    pivot.axes[pivot.order++] = problem->time_axis;
    eliminate_normal_derivative(builder, condition, pivot);
  }
}

// Subtracts a constant multiple of `condition` from the flux, if their coefficients are proportional. Sampling can
// misjudge that, but any multiple of a condition leaves the form consistent.
static bool subtract_from_flux(BoundaryFormBuilder *builder, Expr condition, Channel pivot) {
  Graph *graph = builder->problem->graph;
  Expr *flux = &builder->expressions[pivot.field];
  Expr ratio = expr_divide(graph, get_normal_coefficient(builder, *flux, pivot),
                           get_normal_coefficient(builder, condition, pivot));
  double first = symbolic_sample_value(builder->problem, ratio, 0);
  for (int seed = 1; seed < RATIO_SAMPLE_COUNT; seed++)
    if (!(fabs(symbolic_sample_value(builder->problem, ratio, seed) - first) < RATIO_TOLERANCE * fabs(first)))
      return false;
  *flux = expr_subtract(graph, *flux, expr_multiply(graph, expr_constant(graph, first), condition));
  return true;
}

static bool impose_natural_condition(BoundaryFormBuilder *builder, const Term *term, Expr condition, Error *error) {
  Channel pivot = {0};
  if (symbolic_get_space_order(builder->problem, condition) > 1)
    return weak_form_reject(error, term, "it has a second derivative");
  if (!choose_pivot(builder, condition, &pivot))
    return weak_form_reject(
        error, term,
        "a condition must give the value of one field, or the normal derivative or the flux of a field "
        "that has second derivatives");
  builder->has_normal_derivative[pivot.field] = true;
  Expr coefficient = get_normal_coefficient(builder, condition, pivot);
  if (expr_uses_fields(builder->problem->graph, coefficient) && subtract_from_flux(builder, condition, pivot))
    return true;
  if (symbolic_get_space_order(builder->problem, coefficient) > 0)
    return weak_form_reject(error, term, "it is linear neither in the normal derivative nor in the flux");
  eliminate_with_time_derivatives(builder, condition, pivot);
  return true;
}

// Rejects a second, different Dirichlet value on a -mesh. On a box, the problem builder has done so already.
static bool check_duplicate_condition(const BoundaryFormBuilder *builder, const Term *term, int field, Expr value,
                                      Error *error) {
  const Problem *problem = builder->problem;
  for (guint i = 0; problem->mesh_groups && i < builder->boundary_form->essential_conditions->len; i++) {
    const EssentialCondition *earlier =
        &g_array_index(builder->boundary_form->essential_conditions, EssentialCondition, i);
    if (earlier->field != field || earlier->value == value) continue;
    return error_set(error,
                     "%s: %s is already set on these faces (%s); statements add up, so write 'rest' for the others",
                     term->origin, problem->fields[field].name, problem->terms[earlier->term].origin);
  }
  return true;
}

// A condition on the value of one field is essential. All others are appended to the builder's expressions as natural.
static bool classify_conditions(BoundaryFormBuilder *builder, const GArray *terms, const Term **natural_terms,
                                Error *error) {
  const Problem *problem = builder->problem;
  for (guint i = 0; i < terms->len; i++) {
    int index = g_array_index(terms, int, i);
    PrescribedValue prescription = {0};
    bool prescribes = expr_match_prescribed_value(problem->graph, problem->terms[index].residual, &prescription);
    int field = prescription.channel.field;
    if (!prescribes || prescription.channel.order > 0 || problem_uses_normal(problem, prescription.value)) {
      natural_terms[builder->expression_count] = &problem->terms[index];
      builder->expressions[builder->expression_count++] = problem->terms[index].residual;
    } else if (!builder->has_value[field]) {
      builder->has_value[field] = true;
      g_array_append_vals(builder->boundary_form->essential_conditions,
                          &(EssentialCondition){field, field, prescription.value, index}, 1);
    } else if (!check_duplicate_condition(builder, &problem->terms[index], field, prescription.value, error)) {
      return false;
    }
  }
  return true;
}

// A field with both its value and its normal derivative prescribed, such as a stream function, needs its own equation
// for the latter. The value then replaces the equation of an unconstrained field, such as the vorticity (the
// Ciarlet-Raviart mixed method).
static bool choose_replaced_equation(BoundaryFormBuilder *builder, EssentialCondition *essential, Error *error) {
  if (!builder->has_normal_derivative[essential->field]) return true;
  for (int row = 0; row < builder->problem->field_count; row++) {
    if (!builder->boundary_form->unconstrained[row] || !builder->form->fields[row].diffusive) continue;
    builder->boundary_form->unconstrained[essential->row = row] = false;
    return true;
  }
  return weak_form_reject(error, &builder->problem->terms[essential->term],
                          "a field has both its value and its normal derivative given on one side");
}

static bool impose_essential_conditions(BoundaryFormBuilder *builder, Error *error) {
  const Problem *problem = builder->problem;
  GArray *essential_conditions = builder->boundary_form->essential_conditions;
  for (guint i = 0, count = essential_conditions->len; i < count; i++) {
    if (!choose_replaced_equation(builder, &g_array_index(essential_conditions, EssentialCondition, i), error))
      return false;
    EssentialCondition essential = g_array_index(essential_conditions, EssentialCondition, i);
    builder->boundary_form->integrands[essential.row] = weak_integrand_create_zero(problem);
    while (builder->form->fields[essential.field].next >= 0) {
      essential.row = essential.field = builder->form->fields[essential.field].next;
      essential.value = expr_differentiate(problem->graph, essential.value, problem->time_axis);
      g_array_append_val(essential_conditions, essential);
    }
  }
  return true;
}

static Expr get_normal_flux(const BoundaryFormBuilder *builder, int field) {
  Graph *graph = builder->problem->graph;
  Expr flux = expr_constant(graph, 0);
  for (int axis = 0; axis < builder->problem->space_count; axis++)
    flux = expr_add(graph, flux, expr_multiply(graph, builder->normal[axis], builder->form->fields[field].flux[axis]));
  return flux;
}

// Where optimal paths enter the box at speed s, the artificial boundary condition of a control problem causes a
// boundary layer of width D / s. A much wider cell would oscillate, and the Hamiltonian would amplify the oscillation.
// Such a face therefore retains the fraction Pe^2 / (1 + Pe^2) of its flux, where Pe = s h / (2 D) is the cell Peclet
// number.
static Expr get_retained_flux_fraction(const BoundaryFormBuilder *builder, int axis) {
  const Problem *problem = builder->problem;
  Graph *graph = problem->graph;
  Channel gradient = {0, 1, {axis}};
  Expr outward_velocity = expr_multiply(graph, builder->normal[axis],
                                        symbolic_differentiate(problem, problem->control->hamiltonian, gradient));
  Expr speed = EXPR_APPLY(graph, MIN, outward_velocity, expr_constant(graph, 0)), squares = expr_constant(graph, 0);
  // The reference cell has width 2, so this sum of squares is (2 / h)^2.
  for (int k = 0; k < problem->space_count; k++) {
    Expr entry = symbolic_get_leaf(problem, SYMBOL_INVERSE + FEM_MAX_DIMENSION * k + axis);
    squares = expr_add(graph, squares, expr_multiply(graph, entry, entry));
  }
  Expr diffusion = symbolic_differentiate(problem, builder->form->fields[0].flux[axis], gradient);
  Expr advection_squared = expr_multiply(graph, speed, speed);
  Expr diffusion_squared = expr_multiply(graph, expr_multiply(graph, diffusion, diffusion), squares);
  return expr_divide(graph, advection_squared, expr_add(graph, advection_squared, diffusion_squared));
}

static void relax_artificial_condition(BoundaryFormBuilder *builder, const Term *term) {
  Graph *graph = builder->problem->graph;
  const Control *control = builder->problem->control;
  if (!control || term < builder->problem->terms + control->first_no_flux_term) return;
  builder->expressions[0] =
      expr_multiply(graph, get_retained_flux_fraction(builder, term->axis), get_normal_flux(builder, 0));
}

static bool impose_conditions(BoundaryFormBuilder *builder, const GArray *terms, Error *error) {
  const Problem *problem = builder->problem;
  g_autofree const Term **natural_terms = g_new(const Term *, problem->field_count + terms->len);
  for (; builder->expression_count < problem->field_count; builder->expression_count++)
    builder->expressions[builder->expression_count] = get_normal_flux(builder, builder->expression_count);
  if (!classify_conditions(builder, terms, natural_terms, error)) return false;
  for (int i = problem->field_count; i < builder->expression_count; i++) {
    if (!impose_natural_condition(builder, natural_terms[i], builder->expressions[i], error)) return false;
    relax_artificial_condition(builder, natural_terms[i]);
  }
  for (int field = 0; field < problem->field_count; field++) {
    Expr flux = builder->boundary_form->integrands[field].factors[0] =
        weak_form_reduce_order(builder->form, builder->expressions[field]);
    builder->boundary_form->unconstrained[field] = !builder->has_value[field] && !builder->has_normal_derivative[field];
    if (expr_get_order_along(problem->graph, flux, problem->time_axis) > 1)
      return weak_form_reject(error, natural_terms[problem->field_count],
                              "its order in time is too high for this flux");
  }
  return impose_essential_conditions(builder, error);
}

BoundaryForm *boundary_form_create(const WeakForm *form, const GArray *terms, const Expr *normal, Error *error) {
  int count = form->field_count;
  BoundaryForm *boundary_form = g_new(BoundaryForm, 1);
  *boundary_form = (BoundaryForm){g_new(WeakIntegrand, count), g_array_new(false, false, sizeof(EssentialCondition)),
                                  g_new0(bool, count)};
  for (int field = 0; field < count; field++)
    boundary_form->integrands[field] = weak_integrand_create_zero(form->problem);
  g_autofree Expr *expressions = g_new(Expr, count + terms->len);
  g_autofree bool *has_value = g_new0(bool, count), *has_normal_derivative = g_new0(bool, count);
  BoundaryFormBuilder builder = {.form = form,
                                 .problem = form->problem,
                                 .normal = normal,
                                 .boundary_form = boundary_form,
                                 .expressions = expressions,
                                 .has_value = has_value,
                                 .has_normal_derivative = has_normal_derivative};
  if (impose_conditions(&builder, terms, error)) return boundary_form;
  boundary_form_destroy(boundary_form);
  return nullptr;
}

void boundary_form_restrict(BoundaryForm *boundary_form, const WeakForm *form, guint64 groups, bool on_axis) {
  for (int field = 0; field < form->field_count; field++)
    boundary_form->integrands[field] =
        on_axis ? weak_integrand_create_zero(form->problem)
                : weak_integrand_restrict(form->problem, boundary_form->integrands[field], groups);
  for (guint i = 0; i < boundary_form->essential_conditions->len; i++) {
    Expr *value = &g_array_index(boundary_form->essential_conditions, EssentialCondition, i).value;
    *value = domain_substitute_groups(form->problem, *value, groups);
  }
}

void boundary_form_destroy(BoundaryForm *boundary_form) {
  if (!boundary_form) return;
  g_array_unref(boundary_form->essential_conditions);
  g_free(boundary_form->integrands);
  g_free(boundary_form->unconstrained);
  g_free(boundary_form);
}
