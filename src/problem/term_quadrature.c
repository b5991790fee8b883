#include "problem/term_quadrature.h"

#include "expr/variables.h"
#include "problem/boundary_coverage.h"
#include "problem/box_side.h"

// A cell touches a side that is within this fraction of its width.
constexpr double CELL_TOLERANCE = 1e-6;

struct TermQuadrature {
  const Problem *problem;
  const Term *term;
  Geometry *local_geometry;  // of the box or the selected part of a side; nullptr to use the problem's
  BatchFunction *filter;     // the term's `where`, unless local_geometry includes it
};

TermQuadrature *term_quadrature_create(const Problem *problem, const Term *term) {
  TermQuadrature *quadrature = g_new(TermQuadrature, 1);
  *quadrature = (TermQuadrature){.problem = problem, .term = term};
  if (term_has_no_side(term)) {
    quadrature->filter = boundary_compile_condition(problem, term->where);
  } else if (term->kind == TERM_BOUNDARY) {
    const Expr indicator = term_get_indicator(problem, term);
    const bool depends_on_time =
        problem->time_axis >= 0 && expr_uses_axis(problem->graph, indicator, problem->time_axis);
    if (!depends_on_time) quadrature->local_geometry = box_create_geometry(problem, 1, &indicator, &(guint64){0});
    if (!depends_on_time && !quadrature->local_geometry)
      quadrature->filter = boundary_compile_condition(problem, indicator);
    if (!quadrature->local_geometry)
      quadrature->local_geometry = box_create_geometry(
          problem, 1, &(Expr){side_get_region_indicator(problem, (BoxSide){term->axis, term->side})}, &(guint64){0});
  } else if (!problem->geometry) {
    quadrature->local_geometry = box_create_geometry(problem, 1, &problem->region, &(guint64){0});
  }
  return quadrature;
}

void term_quadrature_destroy(TermQuadrature *quadrature) {
  if (!quadrature) return;
  geometry_destroy(quadrature->local_geometry);
  batch_function_destroy(quadrature->filter);
  g_free(quadrature);
}

static void filter_points(TermQuadrature *quadrature, guint first, GArray *points) {
  if (points->len == first) return;
  CutPoint *added = &g_array_index(points, CutPoint, first);
  g_autofree double *selected =
      boundary_evaluate_condition(quadrature->problem, quadrature->filter, points->len - first, added, 0);
  guint kept = 0;
  for (guint i = 0; i < points->len - first; i++) {
    if (selected[i] != 0) added[kept++] = added[i];
  }
  g_array_set_size(points, first + kept);
}

static void append_side_points(TermQuadrature *quadrature, const double *low, const double *high, int count,
                               GArray *points) {
  const Problem *problem = quadrature->problem;
  const BoxSide side = {quadrature->term->axis, quadrature->term->side};
  const double coordinate = side_get_coordinate(problem, side), length = high[side.axis] - low[side.axis];
  if (coordinate < low[side.axis] - CELL_TOLERANCE * length || coordinate > high[side.axis] + CELL_TOLERANCE * length)
    return;
  double from[MESH_MAX_AXES], to[MESH_MAX_AXES];
  for (int axis = 0; axis < problem->space_count; axis++) from[axis] = low[axis], to[axis] = high[axis];
  from[side.axis] = to[side.axis] = coordinate;
  const guint first = points->len;
  geometry_append_volume_rule(quadrature->local_geometry, from, to, count, points);
  for (guint i = first; i < points->len; i++) g_array_index(points, CutPoint, i).normal[side.axis] = side.end ? 1 : -1;
}

static void append_single_point(const TermQuadrature *quadrature, const double *low, const double *high,
                                GArray *points) {
  CutPoint point = {.weight = 1};
  for (int axis = 0; axis < quadrature->problem->space_count; axis++) {
    point.position[axis] = quadrature->term->point[axis];
    if (point.position[axis] < low[axis] || point.position[axis] > high[axis]) return;
  }
  g_array_append_val(points, point);
}

void term_quadrature_append_points(TermQuadrature *quadrature, const double *low, const double *high, int count,
                                   GArray *points) {
  const guint first = points->len;
  if (term_has_no_side(quadrature->term)) {
    geometry_append_boundary_rule(quadrature->problem->geometry, low, high, count, points);
  } else if (quadrature->term->kind == TERM_BOUNDARY) {
    append_side_points(quadrature, low, high, count, points);
  } else if (quadrature->term->kind == TERM_POINT) {
    append_single_point(quadrature, low, high, points);
  } else {
    geometry_append_volume_rule(quadrature->local_geometry ? quadrature->local_geometry : quadrature->problem->geometry,
                                low, high, count, points);
  }
  if (quadrature->filter) filter_points(quadrature, first, points);
}
