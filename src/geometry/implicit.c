// The implementation of Geometry for implicit domains: construction, point location and cell classification.
#include "geometry/implicit.h"

static CellKind classify_cell(Geometry *geometry, const CellBox *cell) {
  const ImplicitRegion *region = (ImplicitRegion *)geometry;
  const CellBox interior = cell_box_get_interior(geometry, cell);
  const CellKind kind = implicit_classify_by_intervals(region, &interior);
  if (kind != CELL_CUT) return kind;
  for (guint i = 0; i < region->level_sets->len; i++) {
    if (interval_contains_zero(level_set_compute_bounds(implicit_get_level_set(region, i), &interior).value))
      return CELL_CUT;
  }
  double centre[AXES];
  cell_box_get_centre(cell, centre);
  return implicit_is_inside(region, centre) ? CELL_INSIDE : CELL_OUTSIDE;
}

static void locate_points(Geometry *geometry, int count, const double *const *coordinates, bool *inside) {
  const ImplicitRegion *region = (ImplicitRegion *)geometry;
  const double *inputs[AXES];
  for (int axis = 0; axis < AXES; axis++) inputs[axis] = coordinates[axis < geometry->dimension ? axis : 0];
  g_autofree double *values = g_new(double, count);
  program_run(region->inside, count, inputs, &values);
  for (int i = 0; i < count; i++) {
    CellBox neighbourhood = {};
    inside[i] = true;
    for (int axis = 0; axis < geometry->dimension; axis++) {
      neighbourhood.low[axis] = coordinates[axis][i] - geometry->tolerance[axis];
      neighbourhood.high[axis] = coordinates[axis][i] + geometry->tolerance[axis];
      inside[i] &=
          neighbourhood.high[axis] >= geometry->box.low[axis] && neighbourhood.low[axis] <= geometry->box.high[axis];
    }
    if (inside[i] && values[i] == 0) inside[i] = classify_cell(geometry, &neighbourhood) != CELL_OUTSIDE;
  }
}

static void destroy_region(Geometry *geometry) {
  ImplicitRegion *region = (ImplicitRegion *)geometry;
  g_array_unref(region->level_sets);
  g_free(region->groups);
  program_destroy(region->conditions);
  program_destroy(region->inside);
  interval_program_destroy(region->inside_bounds);
  g_free(region);
}

static const GeometryOperations IMPLICIT_OPERATIONS = {
    locate_points,         classify_cell, implicit_append_volume_rule, implicit_append_boundary_rule,
    implicit_find_corners, destroy_region};

bool geometry_add_interface(Geometry *geometry, Expr condition) {
  return implicit_add_level_sets((ImplicitRegion *)geometry, condition);
}

Geometry *geometry_create_implicit(Graph *graph, int dimension, const double *low, const double *high, int count,
                                   const Expr *conditions, const guint64 *groups) {
  ImplicitRegion *region = g_new(ImplicitRegion, 1);
  *region = (ImplicitRegion){.base = geometry_make_base(&IMPLICIT_OPERATIONS, dimension, low, high),
                             .graph = graph,
                             .level_sets = g_array_new(false, false, sizeof(LevelSet)),
                             .condition_count = count,
                             .groups = g_memdup2(groups, count * sizeof *groups)};
  g_array_set_clear_func(region->level_sets, level_set_clear);
  for (int axis = 0; axis < AXES; axis++) region->axes[axis] = expr_axis(graph, axis);
  Expr conjunction = expr_constant(graph, 1);
  for (int i = 0; i < count; i++) conjunction = EXPR_APPLY(graph, AND, conjunction, conditions[i]);
  region->conditions = program_compile(graph, AXES, region->axes, count, conditions);
  region->inside = program_compile(graph, AXES, region->axes, 1, &conjunction);
  region->inside_bounds = interval_program_create(graph, AXES, region->axes, 1, &conjunction);
  const bool complete = implicit_add_level_sets(region, conjunction);
  region->boundary_count = region->level_sets->len;
  if (complete) return &region->base;
  destroy_region(&region->base);
  return nullptr;
}
