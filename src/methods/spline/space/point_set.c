#include "methods/spline/space/point_set.h"

#include <math.h>

#include "methods/spline/space/auxiliary_fields.h"
#include "problem/term_quadrature.h"

// The boundary points kept in a cut cell, relative to the tensor Gauss rule on one face.
constexpr double MAX_BOUNDARY_POINT_RATIO = 6;

static ScatteredPoints *create_points(LocalSubdomain subdomain, const Problem *problem, int count) {
  ScatteredPoints *set = g_new0(ScatteredPoints, 1);
  g_autofree double *zeros = g_new0(double, count + 1);
  set->patch = *subdomain.patch;
  set->patch.scattered = true, set->patch.auxiliary_fields = auxiliary_fields_create(problem, subdomain.global_scalars);
  for (int axis = 0; axis < problem->axis_count; axis++) {
    set->points[axis] = axis_points_create(count, zeros);
    set->patch.points[axis] = &set->points[axis], set->patch.begin[axis] = 0, set->patch.end[axis] = count;
  }
  return set;
}

void scattered_points_destroy(void *data) {
  ScatteredPoints *set = data;
  for (int axis = 0; axis < SPLINE_MAX_AXES; axis++) axis_points_destroy(&set->points[axis]);
  g_array_unref(set->patch.auxiliary_fields);
  g_free(set);
}

static double *add_point_data(ScatteredPoints *set, const Problem *problem, PointDataKind kind, int index) {
  return auxiliary_fields_add(set->patch.auxiliary_fields, &set->patch, 0, 1,
                              auxiliary_field_get_variable(problem->graph, kind, index));
}

static bool is_local(LocalSubdomain subdomain, int axis_count, const double *position) {
  for (int axis = 0; axis < axis_count; axis++)
    if (position[axis] < subdomain.bounds[axis][0] || position[axis] >= subdomain.bounds[axis][1]) return false;
  return !patch_is_empty(subdomain.patch);
}

// Merges the points of `list` from `first` on into about `max_count` of similar weight. A boundary penalty needs no
// accurate rule.
static void merge_points(GArray *list, guint first, double max_count) {
  CutPoint *points = (CutPoint *)list->data;
  double total = 0, accumulated = 0;
  guint kept = first;
  if (list->len - first <= max_count) return;
  for (guint i = first; i < list->len; i++) total += points[i].weight;
  for (guint i = first; i < list->len; i++) {
    accumulated += points[i].weight;
    if (accumulated < total / max_count && i + 1 < list->len) continue;
    points[kept] = points[i];
    points[kept++].weight = accumulated, accumulated = 0;
  }
  g_array_set_size(list, kept);
}

static GArray *create_cut_rule(LocalSubdomain subdomain, const Problem *problem, const SplineWindow *window,
                               const Term *term) {
  g_autoptr(TermQuadrature) term_quadrature = term_quadrature_create(problem, term);
  GArray *points = g_array_new(false, false, sizeof(CutPoint));
  int dimension = problem->space_count, spans[SPLINE_MAX_AXES], cell_index[SPLINE_MAX_AXES] = {}, gauss_count = 0;
  for (int axis = 0; axis < dimension; axis++)
    spans[axis] = window->bases[axis].span_count, gauss_count = MAX(gauss_count, window->bases[axis].degree + 1);
  do {
    double low[GEOMETRY_MAX_AXES], high[GEOMETRY_MAX_AXES], middle[GEOMETRY_MAX_AXES];
    bool empty = false;
    for (int axis = 0; axis < dimension; axis++) {
      low[axis] = basis_get_breaks(&window->bases[axis])[cell_index[axis]];
      high[axis] = basis_get_breaks(&window->bases[axis])[cell_index[axis] + 1];
      middle[axis] = (low[axis] + high[axis]) / 2, empty |= low[axis] == high[axis];
    }
    if (empty || !is_local(subdomain, dimension, middle)) continue;
    guint first = points->len;
    term_quadrature_append_points(term_quadrature, low, high, gauss_count, points);
    if (term->kind == TERM_BOUNDARY)
      merge_points(points, first, MAX_BOUNDARY_POINT_RATIO * pow(gauss_count, dimension - 1));
    // Clamp to the half-open cell, so that a point on a face is evaluated in this knot span.
    for (CutPoint *point = (CutPoint *)points->data + first; first < points->len; first++, point++)
      for (int axis = 0; axis < dimension; axis++)
        point->position[axis] = CLAMP(point->position[axis], low[axis], nextafter(high[axis], low[axis]));
  } while (multi_index_increment(dimension, spans, cell_index));
  return points;
}

ScatteredPoints *scattered_points_create_for_term(LocalSubdomain subdomain, const Problem *problem,
                                                  const SplineWindow *window, const Term *term) {
  g_autoptr(GArray) cuts = create_cut_rule(subdomain, problem, window, term);
  int time = problem->time_axis, first = time < 0 ? 0 : subdomain.patch->begin[time];
  int time_count = time < 0 ? 1 : subdomain.patch->end[time] - first, count = (int)cuts->len * time_count;
  ScatteredPoints *set = create_points(subdomain, problem, count);
  for (int axis = 0; axis < problem->space_count; axis++) {
    double *normals = add_point_data(set, problem, POINT_DATA_NORMAL, axis);
    for (int i = 0; i < count; i++) {
      const CutPoint *cut = &g_array_index(cuts, CutPoint, i / time_count);
      set->points[axis].coordinates[i] = cut->position[axis], normals[i] = cut->normal[axis];
      if (axis == 0) set->points[axis].weights[i] = cut->weight;
    }
  }
  for (int i = 0; time >= 0 && i < count; i++) {
    set->points[time].coordinates[i] = subdomain.patch->points[time]->coordinates[first + i % time_count];
    set->points[time].weights[i] = subdomain.patch->points[time]->weights[first + i % time_count];
  }
  return set;
}

typedef struct {
  size_t row, cell;
} MeasurementCell;

static int compare_cells(const void *a, const void *b) {
  const MeasurementCell *x = a, *y = b;
  return x->cell != y->cell ? (x->cell > y->cell) - (x->cell < y->cell) : (x->row > y->row) - (x->row < y->row);
}

static size_t find_cell(const SplineWindow *window, const double *position) {
  size_t cell = 0;
  for (int axis = 0; axis < window->axis_count; axis++)
    cell = cell * window->bases[axis].span_count + basis_find_span(&window->bases[axis], position[axis]);
  return cell;
}

// The points are sorted by cell. Every rank draws the signs of all rows, so that they do not depend on the partition.
ScatteredPoints *scattered_points_create_for_data(LocalSubdomain subdomain, const Problem *problem,
                                                  const SplineWindow *window) {
  const Measurements *data = problem->data;
  g_autofree MeasurementCell *rows = g_new(MeasurementCell, data->count);
  g_autofree guint32 *signs = g_new(guint32, data->count);
  g_autoptr(GRand) random = g_rand_new_with_seed(1);
  int count = 0;
  for (size_t row = 0; row < (size_t)data->count; row++) {
    signs[row] = g_rand_int(random);
    if (is_local(subdomain, problem->axis_count, data->points + row * problem->axis_count))
      rows[count++] = (MeasurementCell){row, find_cell(window, data->points + row * problem->axis_count)};
  }
  qsort(rows, count, sizeof *rows, compare_cells);
  ScatteredPoints *set = create_points(subdomain, problem, count);
  for (int axis = 0; axis < problem->axis_count; axis++)
    for (int i = 0; i < count; i++)
      set->points[axis].coordinates[i] = data->points[rows[i].row * problem->axis_count + axis];
  for (int field = 0; field < problem->field_count; field++) {
    double *values = add_point_data(set, problem, POINT_DATA_MEASUREMENT, field),
           *measured = add_point_data(set, problem, POINT_DATA_IS_MEASURED, field),
           *random_signs = add_point_data(set, problem, POINT_DATA_RANDOM_SIGN, field);
    for (int i = 0; i < count; i++) {
      double value = data->values[rows[i].row * problem->field_count + field];
      if (!isnan(value))
        values[i] = value, measured[i] = 1, random_signs[i] = signs[rows[i].row] >> field % 32 & 1 ? 1 : -1;
    }
  }
  return set;
}
