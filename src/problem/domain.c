#include "problem/domain.h"

#include <math.h>

constexpr double COORDINATE_TOLERANCE = 1e-9;  // relative to the length of the axis

bool axis_clamp_coordinate(const Axis *axis, double *coordinate) {
  double clamped = CLAMP(*coordinate, axis->low, axis->high);
  if (!(fabs(*coordinate - clamped) <= COORDINATE_TOLERANCE * (axis->high - axis->low))) return false;
  *coordinate = clamped;
  return true;
}

double axis_wrap_coordinate(const Axis *axis, double coordinate) {
  double length = axis->high - axis->low;
  return axis->periodic ? coordinate - length * floor((coordinate - axis->low) / length) : coordinate;
}

int problem_find_axis(const Problem *problem, const char *name) {
  g_auto(GStrv) parts = g_strsplit_set(name, "[]", -1);
  g_autofree char *normalised = g_strjoinv("", parts);
  for (int axis = 0; axis < problem->axis_count; axis++) {
    if (g_str_equal(problem->axes[axis].name, normalised)) return axis;
  }
  return -1;
}

bool *domain_contains_points(const Problem *problem, size_t count, const double *points) {
  bool *inside = memset(g_new(bool, count + 1), true, count);
  if (!problem->geometry) return inside;
  size_t dimension = problem->space_count;
  g_autofree double *columns = g_new(double, (dimension * count) + 1);
  const double *coordinates[GEOMETRY_MAX_AXES];
  for (size_t axis = 0; axis < dimension; axis++) {
    coordinates[axis] = columns + axis * count;
    for (size_t i = 0; i < count; i++) columns[axis * count + i] = points[i * problem->axis_count + axis];
  }
  geometry_contains(problem->geometry, (int)count, coordinates, inside);
  return inside;
}

const char *domain_get_name(const Problem *problem) { return problem->mesh_groups ? "the mesh" : "the -region"; }

guint64 domain_get_used_groups(const Problem *problem, Expr e) {
  guint64 groups = 0;
  if (!problem->mesh_groups) return 0;
  g_autoptr(GArray) nodes = expr_collect_nodes(problem->graph, 1, &e);
  for (guint i = 0; i < nodes->len; i++) {
    int axis = 0;
    if (!expr_is_axis(problem->graph, g_array_index(nodes, Expr, i), &axis)) continue;
    int group = axis - problem->axis_count - MESH_MAX_AXES;
    if (group >= 0 && group < problem_get_group_count(problem)) groups |= (guint64)1 << group;
  }
  return groups;
}

Expr domain_substitute_groups(const Problem *problem, Expr e, guint64 groups) {
  Expr leaves[GEOMETRY_MAX_GROUPS], values[GEOMETRY_MAX_GROUPS];
  if (!problem->has_materials) return e;
  for (int group = 0; group < problem_get_group_count(problem); group++)
    leaves[group] = problem_get_group_indicator(problem, group),
    values[group] = expr_constant(problem->graph, groups >> group & 1);
  return expr_substitute(problem->graph, e, problem_get_group_count(problem), leaves, values);
}
