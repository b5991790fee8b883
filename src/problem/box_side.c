#include "problem/box_side.h"

#include <math.h>

#include "expr/program.h"

// A predicate is sampled at SAMPLE_BUDGET / axis_count points, and at least MIN_SAMPLES.
constexpr int SAMPLE_BUDGET = 32768;
constexpr int MIN_SAMPLES = 256;
// Samples keep this fraction of an interval away from its ends.
constexpr double SAMPLE_MARGIN = 1e-3;
constexpr double SIDE_TOLERANCE = 1e-9;  // relative to the length of the axis
// A side lies entirely in the region if all but this fraction of it does.
constexpr double FULL_SIDE_TOLERANCE = 1e-12;

double side_get_coordinate(const Problem *problem, BoxSide side) {
  return side.end ? problem->axes[side.axis].high : problem->axes[side.axis].low;
}

char *side_format_name(const Problem *problem, BoxSide side) {
  return g_strdup_printf("%s = %g", problem->axes[side.axis].name, side_get_coordinate(problem, side));
}

Expr term_get_indicator(const Problem *problem, const Term *term) {
  return term->where == EXPR_NONE ? expr_constant(problem->graph, 1) : term->where;
}

Expr side_substitute_coordinate(const Problem *problem, BoxSide side, double offset, Expr e) {
  const Axis *axis = &problem->axes[side.axis];
  double coordinate = side_get_coordinate(problem, side) + (side.end ? -offset : offset) * (axis->high - axis->low);
  Expr from = expr_axis(problem->graph, side.axis), to = expr_constant(problem->graph, coordinate);
  return expr_substitute(problem->graph, e, 1, &from, &to);
}

// Returns the truth value of `comparison` on `side`, or EXPR_NONE if it varies there. Its operands are equal if a
// displacement by SIDE_TOLERANCE changes their difference by at least its own magnitude.
static Expr evaluate_on_side(const Problem *problem, BoxSide side, Expr comparison) {
  Graph *graph = problem->graph;
  Operation operation = expr_get_operation(graph, comparison);
  if (operation != OPERATION_LESS && operation != OPERATION_LESS_EQUAL && operation != OPERATION_EQUAL)
    return EXPR_NONE;
  Expr operands[3], zero = expr_constant(graph, 0);
  expr_get_operands(graph, comparison, operands);
  Expr difference = expr_subtract(graph, operands[0], operands[1]);
  double on_side, inside;
  if (!expr_is_constant(graph, side_substitute_coordinate(problem, side, 0, difference), &on_side)) {
    return operation == OPERATION_EQUAL ? zero : EXPR_NONE;  // an equality on part of a side has measure zero
  }
  bool equal =
      expr_is_constant(graph, side_substitute_coordinate(problem, side, SIDE_TOLERANCE, difference), &inside) &&
      isfinite(on_side) && fabs(on_side) <= fabs(inside - on_side);
  return expr_apply(graph, operation, (Expr[3]){equal ? zero : expr_constant(graph, on_side), zero});
}

// The same in the limit from the interior, where x > 0 holds for the side x = 0.
static Expr evaluate_interior_limit(const Problem *problem, BoxSide side, Expr comparison) {
  if (evaluate_on_side(problem, side, comparison) == EXPR_NONE) return EXPR_NONE;
  return side_substitute_coordinate(problem, side, SIDE_TOLERANCE, comparison);
}

static Expr restrict_comparisons(const Problem *problem, BoxSide side, Expr condition,
                                 Expr (*evaluate_comparison)(const Problem *, BoxSide, Expr)) {
  g_autoptr(GArray) nodes = expr_collect_nodes(problem->graph, 1, &condition);
  g_autofree Expr *from = g_new(Expr, nodes->len), *to = g_new(Expr, nodes->len);
  int count = 0;
  for (guint i = 0; i < nodes->len && !graph_exceeds_limits(problem->graph); i++) {
    from[count] = g_array_index(nodes, Expr, i);
    to[count] = evaluate_comparison(problem, side, from[count]);
    if (to[count] != EXPR_NONE) count++;
  }
  return side_substitute_coordinate(problem, side, 0, expr_substitute(problem->graph, condition, count, from, to));
}

Expr side_restrict_condition(const Problem *problem, BoxSide side, Expr condition) {
  return restrict_comparisons(problem, side, condition, evaluate_on_side);
}

static Expr restrict_from_interior(const Problem *problem, BoxSide side, Expr condition) {
  return restrict_comparisons(problem, side, condition, evaluate_interior_limit);
}

// Returns `count` coordinates along axis `index`. Every interval between the breakpoints of `condition` is equally
// likely, so that a narrow strip is not missed.
static double *sample_axis(const Problem *problem, Expr condition, int index, int count, GRand *random) {
  const Axis *axis = &problem->axes[index];
  g_autoptr(GArray) breakpoints = expr_find_breakpoints(problem->graph, 1, &condition, index, axis->low, axis->high);
  g_array_prepend_val(breakpoints, axis->low);
  g_array_append_val(breakpoints, axis->high);
  double *samples = g_new(double, count);
  for (int i = 0; i < count; i++) {
    const double *interval = &g_array_index(breakpoints, double, g_rand_int_range(random, 0, breakpoints->len - 1));
    samples[i] =
        interval[0] + g_rand_double_range(random, SAMPLE_MARGIN, 1 - SAMPLE_MARGIN) * (interval[1] - interval[0]);
  }
  return samples;
}

// Returns the fraction of seeded random points at which `condition` holds.
static double estimate_true_fraction(const Problem *problem, Expr condition) {
  g_autoptr(GArray) nodes = expr_collect_nodes(problem->graph, 1, &condition);
  g_autoptr(GArray) axes = g_array_new(false, false, sizeof(Expr));
  g_autoptr(GPtrArray) samples = g_ptr_array_new_with_free_func(g_free);
  g_autoptr(GRand) random = g_rand_new_with_seed(1);
  int count = MAX(MIN_SAMPLES, SAMPLE_BUDGET / problem->axis_count), axis, true_count = 0;
  for (guint i = 0; i < nodes->len; i++) {
    if (!expr_is_axis(problem->graph, g_array_index(nodes, Expr, i), &axis)) continue;
    g_array_append_val(axes, g_array_index(nodes, Expr, i));
    g_ptr_array_add(samples, sample_axis(problem, condition, axis, count, random));
  }
  g_autofree double *values = g_new(double, count);
  Program *program = program_compile(problem->graph, axes->len, (const Expr *)axes->data, 1, &condition);
  program_run(program, count, (const double *const *)samples->pdata, &values);
  double work = count * (axes->len + program_get_cost(program) / 100);
  graph_add_work(problem->graph, (int)fmin(work, GRAPH_MAX_WORK));
  program_destroy(program);
  for (int i = 0; i < count; i++) true_count += values[i] != 0;
  return (double)true_count / count;
}

Expr condition_simplify_by_sampling(const Problem *problem, Expr condition) {
  if (expr_is_constant(problem->graph, condition, nullptr) || graph_exceeds_limits(problem->graph)) return condition;
  double fraction = estimate_true_fraction(problem, condition);
  return fraction == 0 || fraction == 1 ? expr_constant(problem->graph, fraction) : condition;
}

bool condition_holds_anywhere(const Problem *problem, Expr condition) {
  return !expr_is_zero(problem->graph, condition_simplify_by_sampling(problem, condition));
}

void box_get_limits(const Problem *problem, double low[MESH_MAX_AXES], double high[MESH_MAX_AXES]) {
  for (int axis = 0; axis < problem->space_count; axis++)
    low[axis] = problem->axes[axis].low, high[axis] = problem->axes[axis].high;
}

Geometry *box_create_geometry(const Problem *problem, int count, const Expr *conditions, const guint64 *groups) {
  double low[MESH_MAX_AXES], high[MESH_MAX_AXES];
  box_get_limits(problem, low, high);
  return geometry_create_implicit(problem->graph, problem->space_count, low, high, count, conditions, groups);
}

double box_compute_volume_fraction(const Problem *problem, Geometry *geometry, const BoxSide *side) {
  double low[MESH_MAX_AXES], high[MESH_MAX_AXES], fraction = 0;
  box_get_limits(problem, low, high);
  if (side) low[side->axis] = high[side->axis] = side_get_coordinate(problem, *side);
  g_autoptr(GArray) points = g_array_new(false, false, sizeof(CutPoint));
  geometry_append_volume_rule(geometry, low, high, 2, points);
  for (guint i = 0; i < points->len; i++) fraction += g_array_index(points, CutPoint, i).weight;
  for (int axis = 0; axis < problem->space_count; axis++)
    fraction /= high[axis] > low[axis] ? high[axis] - low[axis] : 1;
  return fraction;
}

Expr side_get_region_indicator(const Problem *problem, BoxSide side) {
  if (!problem->region_groups) return problem->region;
  const Expr indicator = restrict_from_interior(problem, side, problem->region);
  g_autoptr(Geometry) geometry = box_create_geometry(problem, 1, &indicator, &(guint64){0});
  const double fraction = geometry ? box_compute_volume_fraction(problem, geometry, &side) : 0.5;
  return fraction < MIN_BOUNDARY_FRACTION || fraction > 1 - FULL_SIDE_TOLERANCE
             ? expr_constant(problem->graph, round(fraction))
             : indicator;
}
