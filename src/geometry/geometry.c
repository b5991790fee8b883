// Dispatch to the implementations of Geometry, and the operations on boxes and vectors that they share.
#include <float.h>
#include <math.h>

#include "base/gauss_legendre.h"
#include "geometry/geometry_impl.h"

// Geometry.rounding and Geometry.tolerance are a fraction of the axis's length plus some units in the last place.
constexpr double RELATIVE_ROUNDING = 1e-12;
constexpr double ROUNDING_ULPS = 4;
constexpr double RELATIVE_TOLERANCE = 1e-9;
constexpr double TOLERANCE_ULPS = 16;

static CellBox make_cell(int dimension, const double *low, const double *high) {
  CellBox cell = {};
  for (int axis = 0; axis < dimension; axis++) cell.low[axis] = low[axis], cell.high[axis] = high[axis];
  return cell;
}

Geometry geometry_make_base(const GeometryOperations *operations, int dimension, const double *low,
                            const double *high) {
  Geometry geometry = {.operations = operations, .dimension = dimension, .box = make_cell(dimension, low, high)};
  for (int axis = 0; axis < dimension; axis++) {
    const double length = high[axis] - low[axis], ulp = DBL_EPSILON * fmax(fabs(low[axis]), fabs(high[axis]));
    geometry.rounding[axis] = RELATIVE_ROUNDING * length + ROUNDING_ULPS * ulp;
    geometry.tolerance[axis] = RELATIVE_TOLERANCE * length + TOLERANCE_ULPS * ulp;
  }
  return geometry;
}

CellBox cell_box_get_interior(const Geometry *geometry, const CellBox *cell) {
  CellBox interior = *cell;
  for (int axis = 0; axis < AXES; axis++) {
    const double inset = fmin(geometry->rounding[axis], (cell->high[axis] - cell->low[axis]) / 4);
    interior.low[axis] += inset, interior.high[axis] -= inset;
  }
  return interior;
}

void cell_box_get_centre(const CellBox *cell, double position[AXES]) {
  for (int axis = 0; axis < AXES; axis++) position[axis] = (cell->low[axis] + cell->high[axis]) / 2;
}

bool cell_box_get_subcell(const CellBox *cell, int index, CellBox *subcell) {
  *subcell = *cell;
  for (int axis = 0; axis < AXES; axis++) {
    const bool upper = index >> axis & 1;
    if (upper && cell->high[axis] == cell->low[axis]) return false;
    (upper ? subcell->low : subcell->high)[axis] =
        cell->low[axis] + SPLIT_FRACTION * (cell->high[axis] - cell->low[axis]);
  }
  return true;
}

void compute_cross_product(const double a[AXES], const double b[AXES], double product[AXES]) {
  for (int i = 0; i < AXES; i++) product[i] = a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3];
}

double normalise_vector(double vector[AXES]) {
  const double length = hypot(hypot(vector[0], vector[1]), vector[2]);
  for (int i = 0; i < AXES; i++) vector[i] /= length;
  return length;
}

void cell_box_append_tensor_rule(const CellBox *cell, const CutRuleBuilder *rule) {
  int total = 1;
  for (int axis = 0; axis < AXES; axis++) total *= cell->high[axis] > cell->low[axis] ? rule->count : 1;
  for (int i = 0; i < total; i++) {
    CutPoint point = {.weight = 1};
    for (int axis = AXES - 1, rest = i; axis >= 0; axis--) {
      const double length = cell->high[axis] - cell->low[axis];
      point.position[axis] = cell->low[axis] + length * rule->nodes[rest % rule->count];
      if (length <= 0) continue;
      point.weight *= length * rule->weights[rest % rule->count];
      rest /= rule->count;
    }
    g_array_append_val(rule->points, point);
  }
}

static const CutRuleBuilder *prepare_rule(Geometry *geometry, int count, GArray *points) {
  CutRuleBuilder *rule = &geometry->rule;
  count = CLAMP(count, 1, MAX_GAUSS_COUNT);
  if (rule->count != count) gauss_legendre_compute_rule(count, rule->nodes, rule->weights);
  rule->count = count, rule->points = points;
  return rule;
}

void geometry_destroy(Geometry *geometry) {
  if (geometry) geometry->operations->destroy(geometry);
}

void geometry_contains(Geometry *geometry, int count, const double *const *coordinates, bool *inside) {
  geometry->operations->contains(geometry, count, coordinates, inside);
}

CellKind geometry_classify(Geometry *geometry, const double *low, const double *high) {
  const CellBox cell = make_cell(geometry->dimension, low, high);
  return geometry->operations->classify(geometry, &cell);
}

void geometry_append_volume_rule(Geometry *geometry, const double *low, const double *high, int count, GArray *points) {
  const CellBox cell = make_cell(geometry->dimension, low, high);
  const CellKind kind = geometry->operations->classify(geometry, &cell);
  if (kind == CELL_INSIDE) cell_box_append_tensor_rule(&cell, prepare_rule(geometry, count, points));
  if (kind == CELL_CUT)
    geometry->operations->append_cut_volume_rule(geometry, &cell, prepare_rule(geometry, count, points));
}

void geometry_append_boundary_rule(Geometry *geometry, const double *low, const double *high, int count,
                                   GArray *points) {
  const CellBox cell = make_cell(geometry->dimension, low, high);
  geometry->operations->append_boundary_rule(geometry, &cell, prepare_rule(geometry, count, points));
}

GArray *geometry_find_reentrant_corners(Geometry *geometry) {
  GArray *corners = g_array_new(false, false, sizeof(ReentrantCorner));
  if (geometry->dimension > 1) geometry->operations->find_corners(geometry, corners);
  return corners;
}
