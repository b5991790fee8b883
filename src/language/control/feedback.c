// If f·∇Φ + L is a quadratic c + b·u + ½ uᵀRu, with R positive definite and independent of ∇Φ, the feedback solves Ru =
// −b in closed form. Other smooth convex costs use Newton's method.
#include "language/control/feedback.h"

#include <math.h>

#include "language/control/control.h"
#include "language/control/feedback_newton.h"
#include "language/control/quadratic.h"
#include "language/control/randomized_checks.h"

static void clear_quadratic(QuadraticForm *quadratic) {
  g_free(quadratic->matrix);
  g_free(quadratic->linear);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(QuadraticForm, clear_quadratic)

// The Hessian cannot show that abs(a) or if(a > 0, a, 0) is not quadratic, so such operations are searched for.
static bool is_nonsmooth_in_controls(const Problem *problem) {
  const Control *control = problem->control;
  g_autoptr(GArray) roots = g_array_new(false, false, sizeof(Expr));
  g_array_append_vals(roots, control->drift, problem->space_count);
  g_array_append_vals(roots, &control->running_cost, 1);
  g_autoptr(GArray) nodes = expr_collect_nodes(problem->graph, roots->len, (const Expr *)roots->data);
  for (guint i = 0; i < nodes->len; i++) {
    const Expr node = g_array_index(nodes, Expr, i);
    const Operation operation = expr_get_operation(problem->graph, node);
    // The condition of an `if` is a node of its own.
    const bool is_nonsmooth =
        operation < OPERATION_COUNT && operation != OPERATION_IF && operation_info[operation].kind != KIND_SMOOTH;
    if (is_nonsmooth && expr_uses_fields(problem->graph, node)) return true;
  }
  return false;
}

// Splits the partial derivative with respect to control `j` into b[j] + R[j]·u. Returns false if it is not affine.
static bool extract_affine_row(const Problem *problem, QuadraticForm *quadratic, int j) {
  Graph *graph = problem->graph;
  Expr *row = quadratic_get_row(quadratic, j), *partial = &quadratic->linear[j];
  g_autoptr(GArray) leaves = expr_collect_channels(graph, 1, partial);
  g_autofree Expr *controls = g_new(Expr, leaves->len), *entries = g_new(Expr, leaves->len);
  int count = 0;
  for (guint i = 0; i < leaves->len; i++) {
    if (control_get_index(problem, g_array_index(leaves, Expr, i)) >= 0)
      controls[count++] = g_array_index(leaves, Expr, i);
  }
  expr_compute_gradient(graph, *partial, count, controls, entries);
  for (int k = 0; k < quadratic->size; k++) row[k] = quadratic->zero;
  for (int i = 0; i < count; i++) {
    if (expr_uses_fields(graph, entries[i])) return false;
    row[control_get_index(problem, controls[i])] = entries[i];
    entries[i] = quadratic->zero;
  }
  *partial = expr_substitute(graph, *partial, count, controls, entries);
  return true;
}

static bool is_coupled(const QuadraticForm *quadratic, int j) {
  for (int k = 0; k < quadratic->size; k++) {
    if (k != j && quadratic_get_row(quadratic, j)[k] != quadratic->zero) return true;
  }
  return false;
}

// Returns nullptr on success, or the reason why the feedback cannot be derived.
static const char *derive_feedback(const Problem *problem, Expr objective, bool *uses_newton) {
  const Control *control = problem->control;
  const int size = control->count;
  g_auto(QuadraticForm) quadratic = {problem->graph, size, expr_constant(problem->graph, 0),
                                     g_new(Expr, (size_t)size * size), g_new(Expr, size)};
  expr_compute_gradient(problem->graph, objective, size, control->controls, quadratic.linear);
  if (is_nonsmooth_in_controls(problem)) return "the dynamics or the running cost are not smooth in the controls";
  for (int j = 0; !*uses_newton && j < size; j++) *uses_newton = !extract_affine_row(problem, &quadratic, j);
  if (*uses_newton) return feedback_derive_by_newton(problem, objective);
  for (int j = 0; j < size; j++) {
    if (isfinite(control->low[j]) && is_coupled(&quadratic, j))
      return "the running cost couples a bounded control to another";
  }
  if (!quadratic_minimise(problem, &quadratic, control->feedback))
    return "the running cost is not strictly convex in every control";
  return nullptr;
}

static void clip_feedback(const Problem *problem) {
  const Control *control = problem->control;
  Graph *graph = problem->graph;
  for (int j = 0; j < control->count; j++) {
    if (!isfinite(control->low[j])) continue;
    const Expr bounded_below = EXPR_APPLY(graph, MAX, control->feedback[j], expr_constant(graph, control->low[j]));
    control->feedback[j] = EXPR_APPLY(graph, MIN, bounded_below, expr_constant(graph, control->high[j]));
  }
}

static bool verify_given_feedback(ProblemBuilder *builder, Expr objective) {
  const Control *control = builder->problem->control;
  for (int j = 0; j < control->count; j++) {
    if (control->feedback[j] != EXPR_NONE) continue;
    return error_set_at(builder->error, builder_get_first_item(builder, STATEMENT_FEEDBACK)->location,
                        "-feedback must give every control, and lacks '%s'", control->names[j]);
  }
  clip_feedback(builder->problem);
  return randomized_check_convexity(builder) && randomized_check_feedback(builder, objective);
}

static bool derive_and_verify_feedback(ProblemBuilder *builder, Expr objective) {
  const Syntax *cost = builder_get_first_item(builder, STATEMENT_RUNNING_COST);
  const Location location = (cost ? cost : builder_get_first_item(builder, STATEMENT_CONTROL))->location;
  bool uses_newton = false;
  const char *failure_reason = derive_feedback(builder->problem, objective, &uses_newton);
  if (failure_reason) {
    return randomized_check_convexity(builder) &&
           error_set_at(builder->error, location, "the feedback cannot be derived, because %s; give it with -feedback",
                        failure_reason);
  }
  clip_feedback(builder->problem);
  return scope_check_size(&builder->scope, location) &&
         (!uses_newton || (randomized_check_convexity(builder) && randomized_check_feedback(builder, objective)));
}

bool builder_find_feedback(ProblemBuilder *builder) {
  Control *control = builder->problem->control;
  Graph *graph = builder->graph;
  const Expr objective = expr_add(
      graph, expr_dot(graph, builder->problem->space_count, control->drift, control->gradient), control->running_cost);
  if (!(builder_get_first_item(builder, STATEMENT_FEEDBACK) ? verify_given_feedback : derive_and_verify_feedback)(
          builder, objective))
    return false;
  control->hamiltonian = expr_substitute(graph, objective, control->count, control->controls, control->feedback);
  return true;
}
