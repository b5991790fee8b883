// Re-entrant corners of an implicit domain. The candidates are the intersections of two level sets in the plane or, in
// 3-D, on a few slices through the box. They are isolated by subdivision and located by Newton's method. The interior
// angle is the longest arc inside the domain of a small circle around the candidate.
#include <math.h>

#include "geometry/implicit.h"

static const struct {
  int slices_per_axis;       // in 3-D
  double slice_offset;       // of a slice within its slab; off-centre, to avoid planes of symmetry
  int min_depth, max_depth;  // of the subdivision
  int newton_iterations;
  double circle_radius;  // relative to the shortest axis
  int circle_samples;
  int bisections;  // that locate an end of an arc between two samples
} CORNER_SEARCH = {.slices_per_axis = 7,
                   .slice_offset = 0.4871,
                   .min_depth = 4,
                   .max_depth = 11,
                   .newton_iterations = 20,
                   .circle_radius = 1e-6,
                   .circle_samples = 720,
                   .bisections = 30};

typedef struct {
  const ImplicitRegion *region;
  int a, b;  // the axes of the plane
  GArray *corners;
} CornerSlice;

typedef struct {
  const ImplicitRegion *region;
  double centre[AXES], first[AXES], second[AXES];  // the centre and two orthogonal radii
} CornerCircle;

static bool is_inside_at_angle(const CornerCircle *circle, double angle) {
  const CellBox *box = &circle->region->base.box;
  double position[AXES];
  for (int axis = 0; axis < AXES; axis++) {
    position[axis] = circle->centre[axis] + cos(angle) * circle->first[axis] + sin(angle) * circle->second[axis];
    const double rounding = circle->region->base.rounding[axis];
    if (position[axis] < box->low[axis] - rounding || position[axis] > box->high[axis] + rounding) return false;
  }
  return implicit_is_inside(circle->region, position);
}

static double bisect_arc_end(const CornerCircle *circle, double low, double high, bool inside_at_low) {
  for (int i = 0; i < CORNER_SEARCH.bisections; i++) {
    const double middle = (low + high) / 2;
    *(is_inside_at_angle(circle, middle) == inside_at_low ? &low : &high) = middle;
  }
  return low;
}

// Returns the angle of the longest arc inside the domain. Two revolutions cover an arc that contains the angle 0.
static double measure_longest_arc(const CornerCircle *circle) {
  const double step = 2 * G_PI / CORNER_SEARCH.circle_samples;
  double entry = NAN, longest = 0;
  bool was_inside = is_inside_at_angle(circle, step / 3);
  for (int i = 1; i <= 2 * CORNER_SEARCH.circle_samples; i++) {
    const double angle = step / 3 + i * step;
    if (is_inside_at_angle(circle, angle) == was_inside) continue;
    const double transition = bisect_arc_end(circle, angle - step, angle, was_inside);
    if (was_inside) longest = fmax(longest, transition - entry);
    entry = transition, was_inside = !was_inside;
  }
  return longest;
}

static bool is_recorded(const CornerSlice *slice, const double position[AXES]) {
  for (guint i = 0; i < slice->corners->len; i++) {
    bool same = true;
    for (int axis = 0; axis < AXES; axis++) {
      const double known = g_array_index(slice->corners, ReentrantCorner, i).position[axis];
      same &= fabs(known - position[axis]) <= slice->region->base.tolerance[axis];
    }
    if (same) return true;
  }
  return false;
}

// Records the intersection of `f` and `g` at `position` if it is re-entrant. The circle lies in the plane of their
// normals.
static void record_if_reentrant(const CornerSlice *slice, const LevelSet *f, const LevelSet *g,
                                const double position[AXES]) {
  const Geometry *geometry = &slice->region->base;
  CornerCircle circle = {.region = slice->region, .centre = {position[0], position[1], position[2]}};
  double edge[AXES], radius = INFINITY;
  level_set_evaluate_gradient(f, position, circle.first);
  level_set_evaluate_gradient(g, position, circle.second);
  compute_cross_product(circle.first, circle.second, edge);
  compute_cross_product(edge, circle.first, circle.second);
  normalise_vector(circle.first);
  normalise_vector(circle.second);
  for (int axis = 0; axis < geometry->dimension; axis++)
    radius = fmin(radius, CORNER_SEARCH.circle_radius * (geometry->box.high[axis] - geometry->box.low[axis]));
  for (int axis = 0; axis < AXES; axis++) circle.first[axis] *= radius, circle.second[axis] *= radius;
  const ReentrantCorner corner = {{position[0], position[1], position[2]}, measure_longest_arc(&circle)};
  if (corner.angle > G_PI + MIN_REENTRANT_EXCESS) g_array_append_val(slice->corners, corner);
}

static void intersect_level_sets(const CornerSlice *slice, const LevelSet *f, const LevelSet *g, const CellBox *cell) {
  const int a = slice->a, b = slice->b;
  const double *rounding = slice->region->base.rounding;
  double position[AXES], df[AXES], dg[AXES];
  cell_box_get_centre(cell, position);
  for (int i = 0; i < CORNER_SEARCH.newton_iterations; i++) {
    level_set_evaluate_gradient(f, position, df);
    level_set_evaluate_gradient(g, position, dg);
    const double u = level_set_evaluate(f, position), v = level_set_evaluate(g, position),
                 determinant = df[a] * dg[b] - df[b] * dg[a];
    const double step_a = (u * dg[b] - v * df[b]) / determinant, step_b = (v * df[a] - u * dg[a]) / determinant;
    position[a] -= step_a, position[b] -= step_b;
    if (!(fabs(step_a) <= rounding[a] && fabs(step_b) <= rounding[b])) continue;
    if (!is_recorded(slice, position)) record_if_reentrant(slice, f, g, position);
    return;
  }
}

static Interval bound_jacobian(const CornerSlice *slice, const LevelSetBounds *f, const LevelSetBounds *g) {
  return interval_subtract(interval_multiply(f->gradient[slice->a], g->gradient[slice->b]),
                           interval_multiply(f->gradient[slice->b], g->gradient[slice->a]));
}

// Returns whether some pair of the level sets with bounds[count] may intersect more than once: their Jacobian
// determinant may vanish without being constant.
static bool may_intersect_repeatedly(const CornerSlice *slice, int count, const LevelSetBounds *bounds) {
  for (int i = 0; i < count; i++) {
    for (int j = i + 1; j < count; j++) {
      const Interval range = bound_jacobian(slice, &bounds[i], &bounds[j]);
      if (interval_contains_zero(range) && range.low != range.high) return true;
    }
  }
  return false;
}

static void search_cell(const CornerSlice *slice, const CellBox *cell, int candidate_count,
                        const LevelSet *const *candidates, int depth) {
  if (implicit_classify_by_intervals(slice->region, cell) != CELL_CUT) return;
  g_autofree const LevelSet **active = g_new(const LevelSet *, candidate_count);
  g_autofree LevelSetBounds *bounds = g_new(LevelSetBounds, candidate_count);
  int count = 0;
  for (int i = 0; i < candidate_count; i++) {
    bounds[count] = level_set_compute_bounds(candidates[i], cell);
    if (interval_contains_zero(bounds[count].value)) active[count++] = candidates[i];
  }
  const bool subdivides = depth < CORNER_SEARCH.min_depth ||
                          (depth < CORNER_SEARCH.max_depth && may_intersect_repeatedly(slice, count, bounds));
  CellBox subcell;
  for (int index = 0; count > 1 && subdivides && index < MAX_SUBCELLS; index++) {
    if (cell_box_get_subcell(cell, index, &subcell)) search_cell(slice, &subcell, count, active, depth + 1);
  }
  for (int i = 0; !subdivides && i < count; i++) {
    for (int j = i + 1; j < count; j++) intersect_level_sets(slice, active[i], active[j], cell);
  }
}

void implicit_find_corners(Geometry *geometry, GArray *corners) {
  const ImplicitRegion *region = (ImplicitRegion *)geometry;
  const int count = (int)region->boundary_count;
  g_autofree const LevelSet **candidates = g_new(const LevelSet *, count);
  for (int i = 0; i < count; i++) candidates[i] = implicit_get_level_set(region, i);
  for (int i = 0; i < (geometry->dimension == 3 ? AXES * CORNER_SEARCH.slices_per_axis : 1); i++) {
    const int normal_axis = 2 - i % AXES, slab = i / AXES;
    CellBox cell = geometry->box;
    cell.low[normal_axis] = cell.high[normal_axis] =
        cell.low[normal_axis] + (slab + CORNER_SEARCH.slice_offset) / CORNER_SEARCH.slices_per_axis *
                                    (cell.high[normal_axis] - cell.low[normal_axis]);
    search_cell(&(CornerSlice){region, (normal_axis + 1) % AXES, (normal_axis + 2) % AXES, corners}, &cell, count,
                candidates, 0);
  }
}
