#include "problem/boundary_coverage.h"

#include <math.h>

#include "problem/box_side.h"
#include "problem/query.h"

// A time-dependent predicate is sampled at this fraction of each interval between its breakpoints.
constexpr double TIME_SAMPLE_FRACTION = 0.618;
// Evaluations that count as one unit of the graph's work limit.
constexpr int POINTS_PER_WORK_UNIT = 8;

BatchFunction *boundary_compile_condition(const Problem *problem, Expr condition) {
  const int count = problem->axis_count + MESH_MAX_AXES + problem_get_group_count(problem);
  g_autofree Expr *leaves = g_new(Expr, count);
  for (int i = 0; i < count; i++) leaves[i] = expr_axis(problem->graph, i);
  return batch_function_create(problem->graph, GROUPS({count, leaves}), GROUPS({1, &condition}));
}

double *boundary_evaluate_condition(const Problem *problem, BatchFunction *condition, size_t count,
                                    const CutPoint *points, double time) {
  const int group_count = problem_get_group_count(problem), first_group = problem->axis_count + MESH_MAX_AXES;
  g_autofree double *inputs = g_new(double, (first_group + group_count) * count);
  for (size_t i = 0; i < count; i++) {
    for (int axis = 0; axis < problem->axis_count; axis++)
      inputs[axis * count + i] = axis == problem->time_axis ? time : points[i].position[axis];
    for (int axis = 0; axis < MESH_MAX_AXES; axis++)
      inputs[(problem->axis_count + axis) * count + i] = points[i].normal[axis];
    for (int group = 0; group < group_count; group++)
      inputs[(first_group + group) * count + i] = points[i].groups >> group & 1;
  }
  double *values = g_new(double, count);
  if (count > 0) batch_function_run(condition, (int)count, INPUTS(inputs), OUTPUTS(values));
  return values;
}

static double compute_fraction_at_time(const Problem *problem, BatchFunction *filter, const GArray *points, double time,
                                       CutPoint *example) {
  const CutPoint *rule = (const CutPoint *)(void *)points->data;
  g_autofree double *values = boundary_evaluate_condition(problem, filter, points->len, rule, time);
  double total_weight = 0, selected_weight = 0, max_weight = 0;
  for (guint i = 0; i < points->len; i++) {
    total_weight += rule[i].weight;
    if (values[i] == 0) continue;
    selected_weight += rule[i].weight;
    if (example && rule[i].weight > max_weight) *example = rule[i], max_weight = rule[i].weight;
  }
  return selected_weight > 0 ? selected_weight / total_weight : 0;
}

double boundary_compute_fraction(const Problem *problem, const GArray *points, Expr condition, CutPoint *example) {
  g_autoptr(BatchFunction) filter = boundary_compile_condition(problem, condition);
  graph_add_work(problem->graph, (int)points->len / POINTS_PER_WORK_UNIT);
  if (problem->time_axis < 0 || !expr_uses_axis(problem->graph, condition, problem->time_axis))
    return compute_fraction_at_time(problem, filter, points, 0, example);
  const Axis *time = &problem->axes[problem->time_axis];
  g_autoptr(GArray) breakpoints =
      expr_find_breakpoints(problem->graph, 1, &condition, problem->time_axis, time->low, time->high);
  g_array_append_val(breakpoints, time->high);
  double max_fraction = 0, start = time->low;
  for (guint i = 0; i < breakpoints->len && !graph_exceeds_limits(problem->graph);
       start = g_array_index(breakpoints, double, i++)) {
    graph_add_work(problem->graph, (int)points->len / POINTS_PER_WORK_UNIT);
    max_fraction = fmax(max_fraction,
                        compute_fraction_at_time(
                            problem, filter, points,
                            start + TIME_SAMPLE_FRACTION * (g_array_index(breakpoints, double, i) - start), example));
  }
  return max_fraction;
}

// A -mesh may extend beyond the -domain, so its rule is not clipped to the box.
GArray *boundary_create_rule(const Problem *problem) {
  double low[MESH_MAX_AXES], high[MESH_MAX_AXES];
  box_get_limits(problem, low, high);
  for (int axis = 0; problem->mesh_groups && axis < problem->space_count; axis++)
    low[axis] = -G_MAXDOUBLE, high[axis] = G_MAXDOUBLE;
  GArray *points = g_array_new(false, false, sizeof(CutPoint));
  geometry_append_boundary_rule(problem->geometry, low, high, problem->mesh_groups ? 1 : 3, points);
  return points;
}

bool boundary_check_condition_count(const Problem *problem, const GArray *points, Expr count, Expr required,
                                    Error *error) {
  Graph *graph = problem->graph;
  const Expr deficient =
      EXPR_APPLY(graph, AND, EXPR_APPLY(graph, NOT, problem->free_boundary), EXPR_APPLY(graph, LESS, count, required));
  CutPoint example;
  if (boundary_compute_fraction(problem, points, deficient, &example) < MIN_BOUNDARY_FRACTION) return true;
  g_autoptr(GString) coordinates = g_string_new("");
  problem_append_coordinates(problem, problem->space_count, example.position, coordinates);
  return error_set(error,
                   "missing boundary condition: the boundary of the %s at %s has too few; add a -boundary, which may "
                   "select 'rest', or mark it 'free'",
                   problem->mesh_groups ? "-mesh" : "-region", coordinates->str);
}

bool problem_check_mesh(const Problem *problem, Error *error) {
  g_autoptr(GArray) points = boundary_create_rule(problem);
  Expr count = expr_constant(problem->graph, 0);
  for (const Term *term = problem->terms; term < problem->terms + problem->term_count; term++) {
    if (term->kind != TERM_BOUNDARY) continue;
    if (boundary_compute_fraction(problem, points, term->where, nullptr) == 0)
      return error_set(error, "%s: this boundary selects no face of the mesh", term->origin);
    count = expr_add(problem->graph, count, term->where);
  }
  int required = 0;
  for (int field = 0; field < problem->field_count && !problem->data; field++) {
    int order = 0;
    for (int axis = 0; axis < problem->space_count; axis++) order = MAX(order, problem->fields[field].orders[axis]);
    required += order / 2;
  }
  return boundary_check_condition_count(problem, points, count, expr_constant(problem->graph, required), error);
}
