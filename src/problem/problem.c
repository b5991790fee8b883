// Accessors, breakpoints and destruction of a Problem.
#include "problem/problem.h"

// The knots of a longer table are not breakpoints along a space axis.
constexpr int MAX_KNOTS_IN_SPACE = 32;
// Per axis. The search for breakpoints is quadratic in this count.
constexpr int MAX_PIECEWISE_OPERATIONS = 10000;

int problem_get_group_count(const Problem *problem) {
  GStrv names = problem_get_group_names(problem);
  return names ? (int)g_strv_length(names) : 0;
}

static void destroy_control(Control *control) {
  if (!control) return;
  for (int j = 0; j < control->count; j++) g_free(control->names[j]);
  void *arrays[] = {control->names,    control->controls, control->low,           control->high,
                    control->states,   control->gradient, control->drift,         control->noise,
                    control->feedback, control->start,    control->start_variance};
  for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++) g_free(arrays[i]);
  g_free(control);
}

Expr problem_get_noise(const Problem *problem, int state, int source) {
  const Control *control = problem->control;
  if (!control->diagonal) return control->noise[state * control->noise_count + source];
  return state == source ? control->noise[state] : expr_constant(problem->graph, 0);
}

Expr problem_get_covariance(const Problem *problem, int i, int j) {
  const Control *control = problem->control;
  if (control->diagonal) return expr_multiply(problem->graph, control->noise[i], problem_get_noise(problem, j, i));
  const size_t sources = control->noise_count;
  return expr_dot(problem->graph, control->noise_count, control->noise + i * sources, control->noise + j * sources);
}

int problem_get_dimension(const Problem *problem) {
  int count = problem->space_count;
  while (count > 0 && problem->axes[count - 1].parameter) count--;
  return count;
}

static GArray *collect_term_expressions(const Problem *problem) {
  GArray *roots = g_array_new(false, false, sizeof(Expr));
  for (const Term *term = problem->terms; term < problem->terms + problem->term_count; term++) {
    g_array_append_val(roots, term->residual);
    if (problem->interface_count > 0) g_array_append_val(roots, term->unexpanded);
    if (term->where != EXPR_NONE && !term_has_no_side(term)) g_array_append_val(roots, term->where);
  }
  return roots;
}

bool problem_check_piecewise_count(const Problem *problem, Error *error) {
  g_autoptr(GArray) roots = collect_term_expressions(problem);
  g_autofree int *counts = g_new0(int, problem->axis_count);
  expr_count_piecewise_operations(problem->graph, (int)roots->len, (Expr *)roots->data, problem->axis_count, counts);
  for (int axis = 0; axis < problem->axis_count; axis++) {
    if (counts[axis] > MAX_PIECEWISE_OPERATIONS)
      return error_set(
          error,
          "the expressions have %d piecewise operations (comparisons, abs, min, max, sign, floor) along %s, "
          "and may have at most %d; use a -table for long data",
          counts[axis], problem->axes[axis].name, MAX_PIECEWISE_OPERATIONS);
  }
  return true;
}

GArray *problem_find_breakpoints(const Problem *problem, int axis) {
  g_autoptr(GArray) roots = collect_term_expressions(problem);
  double low = problem->axes[axis].low, high = problem->axes[axis].high;
  GArray *breakpoints =
      expr_find_breakpoints_and_knots(problem->graph, (int)roots->len, (Expr *)roots->data, axis, low, high,
                                      axis == problem->time_axis ? G_MAXINT : MAX_KNOTS_IN_SPACE);
  g_array_prepend_val(breakpoints, low);
  return g_array_append_val(breakpoints, high);
}

static void destroy_terms(int count, Term *terms) {
  for (int i = 0; i < count; i++) {
    g_free(terms[i].point);
    g_free(terms[i].origin);
  }
  g_free(terms);
}

static void destroy_optional_features(Problem *problem) {
  for (int i = 0; i < problem->unknown_count; i++) g_free(problem->unknowns[i].name);
  for (int i = 0; i < problem->constraint_count; i++) g_free(problem->constraints[i].origin);
  for (int i = 0; i < problem->reduction_count; i++)
    destroy_terms(problem->reductions[i].term_count, problem->reductions[i].terms);
  for (int i = 0; i < problem->report_count; i++) {
    g_free(problem->reports[i].name);
    g_free(problem->reports[i].components);
  }
  for (ProblemTable *table = problem->tables; table < problem->tables + problem->table_count; table++) {
    g_free(table->name);
    g_free(table->range);
    destroy_terms(table->extrapolation.term_count, table->extrapolation.terms);
  }
  if (problem->data) {
    g_free(problem->data->points);
    g_free(problem->data->values);
  }
  void *arrays[] = {problem->unknowns, problem->data,       problem->constraints, problem->reductions,
                    problem->reports,  problem->interfaces, problem->tables};
  for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++) g_free(arrays[i]);
  g_strfreev(problem->region_groups);
  geometry_destroy(problem->geometry);
}

void problem_destroy(Problem *problem) {
  if (!problem) return;
  for (int i = 0; i < problem->constant_count; i++) g_free(problem->constants[i].name);
  g_free(problem->constants);
  for (int i = 0; i < problem->axis_count; i++) g_free(problem->axes[i].name);
  for (int i = 0; i < problem->field_count; i++) {
    g_free(problem->fields[i].name);
    g_free(problem->fields[i].orders);
  }
  g_free(problem->axes);
  g_free(problem->fields);
  destroy_terms(problem->term_count, problem->terms);
  destroy_optional_features(problem);
  g_strfreev(problem->mesh_groups);
  destroy_control(problem->control);
  graph_destroy(problem->graph);
  g_free(problem);
}
