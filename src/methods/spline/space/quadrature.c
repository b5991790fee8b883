#include "methods/spline/space/quadrature.h"

#include <math.h>

#include "methods/spline/space/auxiliary_fields.h"
#include "methods/spline/space/point_set.h"
#include "parallel/broadcast.h"

constexpr double MIN_SLAB_THICKNESS = 4;  // in multiples of the degree, which is the width of the halo
constexpr Expr DATA_KEY = EXPR_NONE - 1;  // of the ScatteredPoints of -data; distinct from every Term.where

// Returns the axis whose number of `parts` to multiply by `factor`. Slabs along an early axis keep a rank's points
// close to the coefficients that it owns. If every slab would be too thin, the thickest is chosen.
static int choose_partition_axis(const SplineWindow *window, const int parts[], int factor) {
  int best = 0;
  double max_thickness = 0;
  for (int axis = 0; axis < window->axis_count; axis++) {
    double thickness = (double)window->bases[axis].span_count / (parts[axis] * factor) / window->bases[axis].degree;
    if (thickness >= MIN_SLAB_THICKNESS) return axis;
    if (thickness > max_thickness) best = axis, max_thickness = thickness;
  }
  return best;
}

static void destroy_single_point(void *points) {
  axis_points_destroy(points);
  g_free(points);
}

static void clear_partition(SplineQuadrature *quadrature) {
  g_clear_pointer(&quadrature->patch.auxiliary_fields, g_array_unref);
  g_clear_pointer(&quadrature->scattered_sets, g_ptr_array_unref);
}

void quadrature_partition(SplineQuadrature *quadrature, MPI_Comm comm, const Problem *problem,
                          const SplineWindow *window) {
  clear_partition(quadrature);
  int rank = comm_get_rank(comm), size = comm_get_size(comm), parts[SPLINE_MAX_AXES] = {1, 1, 1, 1};
  for (int factor = 2; size > 1; factor++)
    for (; size % factor == 0; size /= factor) parts[choose_partition_axis(window, parts, factor)] *= factor;
  GridPatch *patch = &quadrature->patch;
  *patch = patch_create(window->axis_count, quadrature->points);
  for (int axis = window->axis_count - 1; axis >= 0; rank /= parts[axis--]) {
    const AxisPoints *points = &quadrature->points[axis];
    int64_t part = rank % parts[axis];
    patch->begin[axis] = (int)(part * points->count / parts[axis]);
    patch->end[axis] = (int)((part + 1) * points->count / parts[axis]);
    quadrature->bounds[axis][0] = patch->begin[axis] == 0 ? -INFINITY : points->coordinates[patch->begin[axis]];
    quadrature->bounds[axis][1] = patch->end[axis] == points->count ? INFINITY : points->coordinates[patch->end[axis]];
    if (!quadrature->single_points[axis])
      quadrature->single_points[axis] = g_ptr_array_new_with_free_func(destroy_single_point);
  }
  quadrature->scattered_sets = g_ptr_array_new_with_free_func(scattered_points_destroy);
  patch->auxiliary_fields = auxiliary_fields_create(problem, quadrature->global_scalars);
  auxiliary_fields_add_domain_mask(patch->auxiliary_fields, problem, patch);
}

void quadrature_destroy(SplineQuadrature *quadrature) {
  clear_partition(quadrature);
  for (int axis = 0; axis < SPLINE_MAX_AXES; axis++) {
    axis_points_destroy(&quadrature->points[axis]);
    g_clear_pointer(&quadrature->single_points[axis], g_ptr_array_unref);
  }
}

void quadrature_shift(SplineQuadrature *quadrature, int axis, double distance) {
  axis_points_shift(&quadrature->points[axis], distance);
  for (guint i = 0; i < quadrature->single_points[axis]->len; i++)
    axis_points_shift(quadrature->single_points[axis]->pdata[i], distance);
  for (guint i = 0; i < quadrature->scattered_sets->len; i++)
    axis_points_shift(&((ScatteredPoints *)quadrature->scattered_sets->pdata[i])->points[axis], distance);
  quadrature->bounds[axis][0] += distance, quadrature->bounds[axis][1] += distance;
}

static AxisPoints *get_single_point(GPtrArray *single_points, double x, int jump_order, bool at_interface) {
  for (guint i = 0; i < single_points->len; i++) {
    AxisPoints *single = single_points->pdata[i];
    if (single->coordinates[0] == x && single->jump_order == jump_order && single->at_interface == at_interface)
      return single;
  }
  AxisPoints *single = g_new(AxisPoints, 1);
  *single = axis_points_create(1, &x);
  single->jump_order = jump_order, single->at_interface = at_interface;
  g_ptr_array_add(single_points, single);
  return single;
}

// Reduces `axis` of `patch` to the single point `x`.
static void restrict_to_point(SplineQuadrature *quadrature, GridPatch *patch, int axis, double x, int jump_order,
                              bool at_interface) {
  bool is_local =
      patch->begin[axis] < patch->end[axis] && quadrature->bounds[axis][0] <= x && x < quadrature->bounds[axis][1];
  patch->points[axis] = get_single_point(quadrature->single_points[axis], x, jump_order, at_interface);
  patch->begin[axis] = 0, patch->end[axis] = is_local;
}

// Terms with the same selector share their points.
static GridPatch get_scattered_patch(SplineQuadrature *quadrature, const Problem *problem, const SplineWindow *window,
                                     const Term *term) {
  for (guint i = 0; i < quadrature->scattered_sets->len; i++)
    if (((ScatteredPoints *)quadrature->scattered_sets->pdata[i])->key == term->where)
      return ((ScatteredPoints *)quadrature->scattered_sets->pdata[i])->patch;
  LocalSubdomain subdomain = {&quadrature->patch, quadrature->bounds, quadrature->global_scalars};
  ScatteredPoints *set = term->kind == TERM_POINT ? scattered_points_create_for_data(subdomain, problem, window)
                                                  : scattered_points_create_for_term(subdomain, problem, window, term);
  set->key = term->where;
  g_ptr_array_add(quadrature->scattered_sets, set);
  return set->patch;
}

GridPatch quadrature_get_term_patch(SplineQuadrature *quadrature, const Problem *problem, const SplineWindow *window,
                                    const Term *term, int jump_order) {
  if (term_has_no_side(term)) return get_scattered_patch(quadrature, problem, window, term);
  GridPatch patch = quadrature->patch;
  if (term_get_interface_axis(term) >= 0)
    restrict_to_point(quadrature, &patch, term->axis, problem->interfaces[term->side - FIRST_INTERFACE_SIDE].coordinate,
                      0, true);
  else if (term->axis >= 0)
    restrict_to_point(quadrature, &patch, term->axis, basis_get_endpoint(&window->bases[term->axis], term->side),
                      jump_order, false);
  for (int axis = 0; term->point && axis < problem_get_dimension(problem); axis++)
    restrict_to_point(quadrature, &patch, axis, term->point[axis], 0, false);
  return patch;
}

GridPatch quadrature_get_volume_patch(SplineQuadrature *quadrature, const Problem *problem,
                                      const SplineWindow *window) {
  return problem->geometry ? get_scattered_patch(quadrature, problem, window, problem->terms) : quadrature->patch;
}

GridPatch quadrature_get_data_patch(SplineQuadrature *quadrature, const Problem *problem, const SplineWindow *window) {
  return get_scattered_patch(quadrature, problem, window, &(Term){TERM_POINT, .where = DATA_KEY});
}
