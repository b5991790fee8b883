#include "methods/pinn/loss/point_sets.h"

#include <math.h>

#include "problem/term_quadrature.h"

// Rejection sampling of a geometry runs in batches, until enough points are accepted or the limit is reached.
constexpr int BATCH_SIZE = 4096;
constexpr int MIN_ACCEPTED_POINTS = 1 << 15;
constexpr int MAX_SAMPLED_POINTS = 1 << 22;
// A boundary is subdivided until its quadrature has enough points, or for at most this many levels.
constexpr int MAX_SUBDIVISIONS = 16;
constexpr int MIN_CURVE_POINTS = 4000;
constexpr int MIN_SURFACE_POINTS = 16000;
// Gauss points per axis in a cell.
constexpr int CURVE_GAUSS_POINTS = 8;
constexpr int SURFACE_GAUSS_POINTS = 4;
// Each measurement is a row of a dense Jacobian, so more than about this many are subsampled.
constexpr int MAX_MEASUREMENTS = 20000;
// One in this many measurements is held out for validation.
constexpr int HOLDOUT_GROUP_SIZE = 8;

static PointList create_point_list(int axis_count, int extra_count, bool is_weighted) {
  return (PointList){axis_count, extra_count, g_array_new(FALSE, FALSE, sizeof(double)),
                     is_weighted ? g_array_new(FALSE, FALSE, sizeof(double)) : nullptr};
}

static double get_total_weight(PointList list) {
  return list.totals->len > 0 ? g_array_index(list.totals, double, list.totals->len - 1) : 0;
}

static void append_weight(PointList list, double weight) {
  g_array_append_vals(list.totals, &(double){get_total_weight(list) + weight}, 1);
}

double region_restrict_to_shape(SamplingDomain *region, const Problem *problem) {
  if (!problem->geometry) return 1;
  const PointSet set = {SAMPLING_HALTON, {.purpose = PURPOSE_STATISTICS, .step = 1}, MAX_SAMPLED_POINTS};
  const PointList list = create_point_list(problem->space_count, 0, true);
  g_autofree double **coordinates = rows_create(region->axis_count, BATCH_SIZE);
  bool inside[BATCH_SIZE];
  int sampled_count = 0;
  sampling_domain_set_list(region, (PointList){});
  for (; sampled_count < MAX_SAMPLED_POINTS && list.totals->len < MIN_ACCEPTED_POINTS; sampled_count += BATCH_SIZE) {
    sampling_domain_sample(*region, set, sampled_count, BATCH_SIZE, coordinates);
    geometry_contains(problem->geometry, BATCH_SIZE, (const double *const *)coordinates, inside);
    for (int i = 0; i < BATCH_SIZE; i++) {
      if (!inside[i]) continue;
      for (int axis = 0; axis < list.axis_count; axis++) g_array_append_val(list.rows, coordinates[axis][i]);
      append_weight(list, 1);
    }
  }
  sampling_domain_set_list(region, list);
  region->shape = problem->geometry;
  return get_total_weight(list) / sampled_count;
}

typedef struct {
  double low[GEOMETRY_MAX_AXES], high[GEOMETRY_MAX_AXES];
} BoundaryCell;

// Bisects every cell along each axis, and returns the children that contain quadrature points. They are in Morton
// order, so that a low-discrepancy sample of the cumulative weights is also evenly distributed in space.
static GArray *subdivide_cells(TermQuadrature *quadrature, int dimension, const GArray *cells, GArray *points) {
  GArray *children = g_array_new(FALSE, FALSE, sizeof(BoundaryCell));
  for (guint i = 0; i < cells->len << dimension; i++) {
    BoundaryCell child = g_array_index(cells, BoundaryCell, i >> dimension);
    const guint previous_count = points->len;
    for (int axis = 0; axis < dimension; axis++)
      (i >> axis & 1 ? child.low : child.high)[axis] = (child.low[axis] + child.high[axis]) / 2;
    term_quadrature_append_points(quadrature, child.low, child.high,
                                  dimension < 3 ? CURVE_GAUSS_POINTS : SURFACE_GAUSS_POINTS, points);
    if (points->len > previous_count) g_array_append_val(children, child);
  }
  return children;
}

double region_restrict_to_term(SamplingDomain *region, const Problem *problem, const Term *term) {
  const int dimension = problem->space_count;
  const int min_point_count = dimension == 1 ? 1 : dimension == 2 ? MIN_CURVE_POINTS : MIN_SURFACE_POINTS;
  g_autoptr(TermQuadrature) quadrature = term_quadrature_create(problem, term);
  g_autoptr(GArray) cells = g_array_new(FALSE, FALSE, sizeof(BoundaryCell)),
                    points = g_array_new(FALSE, FALSE, sizeof(CutPoint));
  BoundaryCell root = {};
  for (int axis = 0; axis < dimension; axis++) root.low[axis] = region->low[axis], root.high[axis] = region->high[axis];
  g_array_append_val(cells, root);
  for (int level = 0; level < MAX_SUBDIVISIONS && (int)points->len < min_point_count; level++) {
    g_autoptr(GArray) coarse = cells;
    cells = subdivide_cells(quadrature, dimension, coarse, g_array_set_size(points, 0));
  }
  const PointList list = create_point_list(dimension, GEOMETRY_MAX_AXES, true);
  for (guint i = 0; i < points->len; i++) {
    const CutPoint *point = &g_array_index(points, CutPoint, i);
    g_array_append_vals(list.rows, point->position, dimension);
    g_array_append_vals(list.rows, point->normal, GEOMETRY_MAX_AXES);
    append_weight(list, point->weight);
  }
  sampling_domain_set_list(region, list);
  return get_total_weight(list);
}

// Rows are selected at random, because a fixed stride could select whole lines of a grid.
int region_restrict_to_data(SamplingDomain *region, const Problem *problem, int field, DataSubset subset) {
  const Measurements *data = problem->data;
  const PointList list = create_point_list(problem->axis_count, 1, false);
  const double count = field_get_data_statistics(problem, field).count;
  int selected_count = 0;
  for (size_t row = 0; row < (size_t)data->count; row++) {
    const double value = data->values[row * problem->field_count + field];
    if (isnan(value) || count * random_uniform((RandomStream){.purpose = PURPOSE_FIXED}, row) > MAX_MEASUREMENTS)
      continue;
    const int holdout_index = (int)(HOLDOUT_GROUP_SIZE * random_uniform((RandomStream){.purpose = PURPOSE_VALIDATION},
                                                                        selected_count / HOLDOUT_GROUP_SIZE));
    const bool is_held_out = selected_count++ % HOLDOUT_GROUP_SIZE == holdout_index && count >= HOLDOUT_GROUP_SIZE;
    if (subset != DATA_SUBSET_ALL && is_held_out != (subset == DATA_SUBSET_VALIDATION)) continue;
    g_array_append_vals(list.rows, data->points + row * problem->axis_count, problem->axis_count);
    g_array_append_val(list.rows, value);
  }
  sampling_domain_set_list(region, list);
  return point_list_get_count(list);
}
