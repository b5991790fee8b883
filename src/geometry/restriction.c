// Interval bounds and root finding for restrictions: the interval Newton method, root isolation by bisection, and
// regula falsi.
#include "geometry/restriction.h"

#include <float.h>
#include <math.h>
#include <string.h>

static const struct {
  int max_iterations;       // of regula falsi
  int bisection_period;     // every so many of them is a bisection, which guarantees progress
  int max_depth;            // of the subdivision that isolates roots
  int max_subdivisions;     // on one line
  double interval_overlap;  // by which an intersection's interval exceeds its cell, as a fraction of the width
} ROOT_FINDING = {
    .max_iterations = 100, .bisection_period = 8, .max_depth = 26, .max_subdivisions = 400, .interval_overlap = 1e-9};

Restriction restriction_fix_coordinate(Restriction restriction, int axis, double coordinate) {
  restriction.is_fixed[axis] = true;
  restriction.fixed_coordinates[axis] = coordinate;
  return restriction;
}

// The interval slightly exceeds the cell, so that the bounds remain valid where the root leaves it.
Restriction restriction_intersect(const Restriction *value_of, const Restriction *root_of, int axis,
                                  const CellBox *cell) {
  const double overlap = ROOT_FINDING.interval_overlap * (cell->high[axis] - cell->low[axis]);
  return (Restriction){.value_of = value_of,
                       .root_of = root_of,
                       .axis = axis,
                       .low = cell->low[axis] - overlap,
                       .high = cell->high[axis] + overlap,
                       .depth = 1 + MAX(value_of->depth, root_of->depth)};
}

static double evaluate_on_line(const Restriction *restriction, int axis, double coordinate, double position[AXES]);

static double evaluate_restriction(const Restriction *restriction, const double position[AXES]) {
  double restricted[AXES];
  for (int axis = 0; axis < AXES; axis++)
    restricted[axis] = restriction->is_fixed[axis] ? restriction->fixed_coordinates[axis] : position[axis];
  if (restriction->level_set) return level_set_evaluate(restriction->level_set, restricted);
  if (!restriction_find_root(restriction->root_of, restriction->axis, restriction->low, restriction->high,
                             restricted)) {
    const double below = evaluate_on_line(restriction->root_of, restriction->axis, restriction->low, restricted);
    const double above = evaluate_on_line(restriction->root_of, restriction->axis, restriction->high, restricted);
    restricted[restriction->axis] = restriction->low + (restriction->high - restriction->low) * below / (below - above);
  }
  return evaluate_restriction(restriction->value_of, restricted);
}

// Contracts `cell` along `axis` by one step of the interval Newton method for `f`. Returns false if `f` has no root in
// it.
static bool contract_by_newton(const Restriction *f, int axis, CellBox *cell) {
  const LevelSetBounds bounds = restriction_compute_bounds(f, cell);
  if (!interval_contains_zero(bounds.value)) return false;
  double position[AXES];
  cell_box_get_centre(cell, position);
  restriction_find_root(f, axis, cell->low[axis], cell->high[axis], position);
  CellBox plane = *cell;
  plane.low[axis] = plane.high[axis] = position[axis];
  const Interval step = interval_divide(restriction_compute_bounds(f, &plane).value, bounds.gradient[axis]);
  cell->low[axis] = fmax(cell->low[axis], position[axis] - step.high);
  cell->high[axis] = fmin(cell->high[axis], position[axis] - step.low);
  return cell->low[axis] <= cell->high[axis];
}

// By the implicit function theorem, g at the root of f along z has the x derivative g_x - g_z f_x / f_z.
static LevelSetBounds compute_intersection_bounds(const Restriction *restriction, CellBox cell) {
  cell.low[restriction->axis] = restriction->low, cell.high[restriction->axis] = restriction->high;
  if (!contract_by_newton(restriction->root_of, restriction->axis, &cell)) return (LevelSetBounds){.value = {NAN, NAN}};
  const LevelSetBounds f = restriction_compute_bounds(restriction->root_of, &cell);
  LevelSetBounds g = restriction_compute_bounds(restriction->value_of, &cell);
  const Interval ratio = interval_divide(g.gradient[restriction->axis], f.gradient[restriction->axis]);
  for (int axis = 0; axis < AXES; axis++)
    g.gradient[axis] = interval_subtract(g.gradient[axis], interval_multiply(ratio, f.gradient[axis]));
  g.gradient[restriction->axis] = (Interval){0, 0};
  return g;
}

LevelSetBounds restriction_compute_bounds(const Restriction *restriction, const CellBox *cell) {
  CellBox restricted = *cell;
  for (int axis = 0; axis < AXES; axis++) {
    if (restriction->is_fixed[axis])
      restricted.low[axis] = restricted.high[axis] = restriction->fixed_coordinates[axis];
  }
  LevelSetBounds bounds = restriction->level_set ? level_set_compute_bounds(restriction->level_set, &restricted)
                                                 : compute_intersection_bounds(restriction, restricted);
  for (int axis = 0; axis < AXES; axis++) {
    if (restriction->is_fixed[axis]) bounds.gradient[axis] = (Interval){0, 0};
  }
  return bounds;
}

bool restriction_is_zero(const Restriction *restriction, const CellBox *cell, const double rounding[AXES]) {
  static const double GENERIC_POINTS[2][AXES] = {{0.2371, 0.3719, 0.8123}, {0.6917, 0.8543, 0.4159}};
  const Restriction *innermost = restriction;
  while (!innermost->level_set) innermost = innermost->value_of;
  for (int i = 0; i < 2; i++) {
    double position[AXES], gradient[AXES], threshold = 0;
    for (int k = 0; k < AXES; k++) position[k] = cell->low[k] + GENERIC_POINTS[i][k] * (cell->high[k] - cell->low[k]);
    level_set_evaluate_gradient(innermost->level_set, position, gradient);
    for (int k = 0; k < AXES; k++) threshold += rounding[k] * fabs(gradient[k]);
    if (!(fabs(evaluate_restriction(restriction, position)) <= threshold)) return false;
  }
  return true;
}

static double evaluate_on_line(const Restriction *restriction, int axis, double coordinate, double position[AXES]) {
  position[axis] = coordinate;
  return evaluate_restriction(restriction, position);
}

// Regula falsi with the Anderson-Björck modification, which scales down the value at the retained endpoint.
bool restriction_find_root(const Restriction *restriction, int axis, double low, double high, double position[AXES]) {
  double retained = low, retained_value = evaluate_on_line(restriction, axis, low, position);
  if (retained_value == 0) return true;
  double last = high, last_value = evaluate_on_line(restriction, axis, high, position);
  if (!(retained_value < 0 ? last_value >= 0 : retained_value > 0 && last_value <= 0)) return false;
  const double tolerance = 2 * DBL_EPSILON * fmax(fabs(low), fabs(high));
  for (int i = 0; i < ROOT_FINDING.max_iterations && last_value != 0 && fabs(last - retained) > tolerance; i++) {
    double step = (retained - last) * last_value / (last_value - retained_value);
    if (!isfinite(step) || (i + 1) % ROOT_FINDING.bisection_period == 0) step = (retained - last) / 2;
    const double next = last + copysign(fmax(fabs(step), tolerance / 2), retained - last);
    const double value = evaluate_on_line(restriction, axis, next, position), shrink = 1 - value / last_value;
    if (isnan(value)) return false;
    if ((value < 0) != (last_value < 0)) {
      retained = last, retained_value = last_value;
    } else {
      retained_value *= shrink > 0 ? shrink : 0.5;
    }
    last = next, last_value = value;
  }
  return true;
}

typedef struct {
  const Restriction *restriction;
  double position[AXES];
  int axis;
  double rounding;
  LineBreaks *breaks;
  int subdivision_count;
} RootSearch;

static void add_break(const RootSearch *search, double coordinate) {
  LineBreaks *breaks = search->breaks;
  int next = 1;
  while (next < breaks->count - 1 && breaks->coordinates[next] < coordinate) next++;
  if (breaks->count == MAX_LINE_BREAKS || coordinate - breaks->coordinates[next - 1] <= search->rounding ||
      breaks->coordinates[next] - coordinate <= search->rounding)
    return;
  memmove(&breaks->coordinates[next + 1], &breaks->coordinates[next], (breaks->count++ - next) * sizeof coordinate);
  breaks->coordinates[next] = coordinate;
}

static bool add_root(RootSearch *search, double low, double high) {
  const bool found = restriction_find_root(search->restriction, search->axis, low, high, search->position);
  if (found) add_break(search, search->position[search->axis]);
  return found;
}

// A double root is a break too, since a Gauss point on it would see a boundary of zero width.
static void isolate_roots(RootSearch *search, double low, double high, int depth) {
  CellBox segment;
  for (int axis = 0; axis < AXES; axis++) segment.low[axis] = segment.high[axis] = search->position[axis];
  segment.low[search->axis] = low, segment.high[search->axis] = high;
  const LevelSetBounds bounds = restriction_compute_bounds(search->restriction, &segment);
  const Interval derivative = bounds.gradient[search->axis];
  if (low >= high || !interval_contains_zero(bounds.value) || (derivative.low == 0 && derivative.high == 0)) return;
  const double middle = low + SPLIT_FRACTION * (high - low);
  if (!interval_contains_zero(derivative) || search->subdivision_count++ >= ROOT_FINDING.max_subdivisions) {
    add_root(search, low, high);
  } else if (depth < ROOT_FINDING.max_depth) {
    isolate_roots(search, low, middle, depth + 1);
    isolate_roots(search, middle, high, depth + 1);
  } else if (!add_root(search, low, high)) {
    add_break(search, middle);
  }
}

void restriction_add_breaks(const Restriction *restriction, const double position[AXES], int axis, double rounding,
                            LineBreaks *breaks) {
  RootSearch search = {restriction, {position[0], position[1], position[2]}, axis, rounding, breaks, 0};
  if (restriction->level_set) {
    isolate_roots(&search, breaks->coordinates[0], breaks->coordinates[breaks->count - 1], 0);
    return;
  }
  // In descending order, so that an insertion does not shift the breaks that remain to be visited.
  for (int i = breaks->count - 2; i >= 0; i--)
    isolate_roots(&search, breaks->coordinates[i] + rounding, breaks->coordinates[i + 1] - rounding, 0);
}
