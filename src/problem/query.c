#include "problem/query.h"

#include <math.h>

// Interior angle. A re-entrant corner with a smaller one is taken to be a vertex of a polygon that approximates a
// curve.
constexpr double MIN_SINGULAR_ANGLE = 1.2 * G_PI;

Expr term_get_selected_residual(const Problem *problem, const Term *term) {
  if (term->where == EXPR_NONE || term_has_no_side(term)) return term->residual;
  return expr_if(problem->graph, term->where, term->residual, expr_constant(problem->graph, 0));
}

bool problem_has_term(const Problem *problem, TermKind kind) {
  for (int i = 0; i < problem->term_count; i++)
    if (problem->terms[i].kind == kind) return true;
  return false;
}

bool problem_uses_normal(const Problem *problem, Expr e) {
  for (int axis = 0; axis < MESH_MAX_AXES; axis++)
    if (expr_uses_axis(problem->graph, e, problem->axis_count + axis)) return true;
  return false;
}

int field_get_order(const Problem *problem, int field, int axis, unsigned kinds) {
  int order = 0;
  for (const Term *term = problem->terms; term < problem->terms + problem->term_count; term++) {
    if (!(kinds & 1U << term->kind)) continue;
    g_auto(VariableSet) variables = variable_set_collect(problem->graph, 1, &term->residual);
    for (int i = 0; i < variables.count; i++)
      if (field == ANY_FIELD || variables.channels[i].field == field)
        order = MAX(order, channel_get_order(variables.channels[i], axis));
  }
  return order;
}

static bool uses_without_space_derivative(const Problem *problem, const Term *term, int field) {
  g_auto(VariableSet) variables = variable_set_collect(problem->graph, 1, &term->residual);
  for (int i = 0; i < variables.count; i++) {
    Channel channel = variables.channels[i];
    if (channel.field == field && channel.order == channel_get_order(channel, problem->time_axis)) return true;
  }
  return false;
}

bool field_has_constant_nullspace(const Problem *problem, int field) {
  for (int i = 0; i < problem->term_count; i++)
    if (uses_without_space_derivative(problem, &problem->terms[i], field)) return false;
  for (int i = 0; i < problem->constraint_reduction_count; i++)
    if (uses_without_space_derivative(problem, problem->reductions[i].terms, field)) return false;
  return field_get_data_statistics(problem, field).count == 0;
}

DataStatistics field_get_data_statistics(const Problem *problem, int field) {
  DataStatistics statistics = {};
  for (size_t row = 0; problem->data && row < (size_t)problem->data->count; row++) {
    double value = problem->data->values[row * problem->field_count + field];
    if (!isnan(value))
      statistics = (DataStatistics){statistics.count + 1, statistics.sum + value, hypot(statistics.norm, value)};
  }
  return statistics;
}

bool problem_contains_point(const Problem *problem, const double *point) {
  bool inside = true;
  if (problem->geometry)
    geometry_contains(problem->geometry, 1, (const double *[]){point, point + 1, point + 2}, &inside);
  return inside;
}

GArray *problem_find_reentrant_corners(const Problem *problem) {
  if (!problem->geometry || problem->space_count != 2) return g_array_new(false, false, sizeof(ReentrantCorner));
  GArray *corners = geometry_find_reentrant_corners(problem->geometry);
  for (guint i = corners->len; i-- > 0;)
    if (g_array_index(corners, ReentrantCorner, i).angle < MIN_SINGULAR_ANGLE) g_array_remove_index(corners, i);
  return corners;
}

Expr problem_build_squared_distance(const Problem *problem, const double *point) {
  Graph *graph = problem->graph;
  g_autofree Expr *offsets = g_new(Expr, problem->space_count);
  for (int axis = 0; axis < problem->space_count; axis++)
    offsets[axis] = expr_subtract(graph, expr_axis(graph, axis), expr_constant(graph, point[axis]));
  return expr_dot(graph, problem->space_count, offsets, offsets);
}

void problem_append_coordinates(const Problem *problem, int axis_count, const double *point, GString *text) {
  for (int axis = 0; axis < axis_count; axis++)
    g_string_append_printf(text, "%s%s = %g", axis ? ", " : "", problem->axes[axis].name, point[axis]);
}
