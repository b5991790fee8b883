#include "methods/pinn/loss/sampling_domain.h"

#include <math.h>

SamplingDomain sampling_domain_create(const Problem *problem) {
  SamplingDomain domain = {.axis_count = problem->axis_count,
                           .low = g_new(double, problem->axis_count),
                           .high = g_new(double, problem->axis_count)};
  for (int axis = 0; axis < domain.axis_count; axis++) {
    domain.low[axis] = problem->axes[axis].low;
    domain.high[axis] = problem->axes[axis].high;
  }
  return domain;
}

SamplingDomain sampling_domain_copy(SamplingDomain domain) {
  domain.low = g_memdup2(domain.low, domain.axis_count * sizeof *domain.low);
  domain.high = g_memdup2(domain.high, domain.axis_count * sizeof *domain.high);
  domain.sides = g_memdup2(domain.sides, domain.side_count * sizeof *domain.sides);
  if (domain.point_list.rows) g_array_ref(domain.point_list.rows);
  if (domain.point_list.totals) g_array_ref(domain.point_list.totals);
  return domain;
}

void sampling_domain_set_list(SamplingDomain *domain, PointList list) {
  g_clear_pointer(&domain->point_list.rows, g_array_unref);
  g_clear_pointer(&domain->point_list.totals, g_array_unref);
  domain->shape = nullptr;
  domain->point_list = list;
}

int point_list_get_count(PointList list) { return (int)list.rows->len / (list.axis_count + list.extra_count); }

void sampling_domain_clear(SamplingDomain *domain) {
  sampling_domain_set_list(domain, (PointList){0});
  g_free(domain->low);
  g_free(domain->high);
  g_free(domain->sides);
  *domain = (SamplingDomain){0};
}

AxisPlane sampling_domain_get_side(SamplingDomain domain, int axis, int end) {
  return (AxisPlane){axis, end ? domain.high[axis] : domain.low[axis]};
}

void sampling_domain_add_side(SamplingDomain *domain, AxisPlane side) {
  domain->sides = g_renew(AxisPlane, domain->sides, domain->side_count + 1);
  domain->sides[domain->side_count++] = side;
}

int sampling_domain_count_points(SamplingDomain domain) {
  if (domain.point_list.rows && !domain.point_list.totals) return point_list_get_count(domain.point_list);
  int dimension = 0;
  for (int axis = 0; axis < domain.axis_count; axis++) dimension += domain.low[axis] < domain.high[axis];
  return dimension > (domain.side_count > 0) ? 0 : MAX(1, domain.side_count);
}

static void project_to_sides(SamplingDomain domain, PointSet set, int dimension, int first, int count,
                             double *const *coordinates) {
  g_autofree double *choices = g_new(double, count);
  point_set_coordinate(set, dimension, first, count, choices);
  const bool has_isolated_points = sampling_domain_count_points(domain) > 0;
  for (int i = 0; i < count; i++) {
    const AxisPlane side =
        domain.sides[has_isolated_points ? (first + i) % domain.side_count : (int)(choices[i] * domain.side_count)];
    coordinates[side.axis][i] = side.coordinate;
  }
}

// The lowest dimensions of a sequence are its best, so no axis that is fixed uses one up.
static bool is_sampled_axis(SamplingDomain domain, int axis) {
  if (!domain.shape && axis < domain.point_list.axis_count) return false;
  return domain.high[axis] > domain.low[axis] && !(domain.side_count == 1 && domain.sides[0].axis == axis);
}

static int select_by_weight(const GArray *totals, double uniform) {
  const double target = uniform * g_array_index(totals, double, totals->len - 1);
  int low = 0, high = (int)totals->len - 1;
  while (low < high) {
    const int middle = (low + high) / 2;
    if (g_array_index(totals, double, middle) < target)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

static void substitute_list_points(SamplingDomain domain, PointSet set, int dimension, int first, int count,
                                   double *const *coordinates) {
  const PointList list = domain.point_list;
  const size_t width = list.axis_count + list.extra_count;
  g_autofree double *uniforms = g_new(double, count);
  g_autofree bool *inside = g_new0(bool, count);
  if (domain.shape) geometry_contains(domain.shape, count, (const double *const *)coordinates, inside);
  if (list.totals) point_set_coordinate(set, dimension, first, count, uniforms);
  for (int i = 0; i < count; i++) {
    if (inside[i]) continue;
    const size_t index = list.totals ? select_by_weight(list.totals, uniforms[i])
                                     : (int64_t)(first + i) * point_list_get_count(list) / set.total;
    const double *row = &g_array_index(list.rows, double, index *width);
    for (int axis = 0; axis < list.axis_count; axis++) coordinates[axis][i] = row[axis];
    for (int k = 0; k < list.extra_count; k++) coordinates[domain.axis_count + k][i] = row[list.axis_count + k];
  }
}

void sampling_domain_sample(SamplingDomain domain, PointSet set, int first, int count, double *const *coordinates) {
  int dimension = 0;
  for (int axis = 0; axis < domain.axis_count; axis++) {
    const double low = domain.low[axis], length = domain.high[axis] - low;
    const bool is_sampled = is_sampled_axis(domain, axis);
    if (is_sampled) point_set_coordinate(set, dimension++, first, count, coordinates[axis]);
    for (int i = 0; i < count; i++) coordinates[axis][i] = is_sampled ? low + length * coordinates[axis][i] : low;
  }
  if (domain.side_count > 0) project_to_sides(domain, set, dimension++, first, count, coordinates);
  if (domain.point_list.rows && count > 0) substitute_list_points(domain, set, dimension, first, count, coordinates);
}

SampledBox sampling_domain_describe_box(SamplingDomain domain) {
  if (domain.point_list.rows) return (SampledBox){};
  SampledAxis *axes = g_new(SampledAxis, domain.axis_count);
  int dimension = 0;
  for (int axis = 0; axis < domain.axis_count; axis++)
    axes[axis] = (SampledAxis){domain.low[axis], domain.high[axis] - domain.low[axis],
                               is_sampled_axis(domain, axis) ? dimension++ : -1};
  return (SampledBox){domain.axis_count, domain.side_count, sampling_domain_count_points(domain) > 0 ? -1 : dimension,
                      axes, domain.sides};
}

// Halton points beyond a few dimensions are worse than random ones.
PointSet get_statistics_point_set(SamplingDomain domain) {
  const bool is_low_dimensional = domain.axis_count <= 8;
  return (PointSet){is_low_dimensional ? SAMPLING_HALTON : SAMPLING_UNIFORM,
                    {.purpose = PURPOSE_STATISTICS},
                    is_low_dimensional ? 4096 : 1024};
}

SampleStatistics compute_sample_statistics(int count, const double *values) {
  double sum = 0, squares = 0;
  for (int i = 0; i < count; i++) sum += values[i];
  const double mean = sum / count;
  for (int i = 0; i < count; i++) squares += (values[i] - mean) * (values[i] - mean);
  if (!isfinite(squares)) return (SampleStatistics){NAN, NAN, NAN};
  return (SampleStatistics){mean, hypot(mean, sqrt(squares / count)), sqrt(squares / count)};
}

void sample_expressions(Graph *graph, SamplingDomain domain, int count, const Expr *expressions,
                        double *const *coordinates, double *const *values) {
  const PointSet set = get_statistics_point_set(domain);
  sampling_domain_sample(domain, set, 0, set.total, coordinates);
  Program *program = program_compile_on_axes(graph, sampling_domain_count_coordinates(domain), count, expressions);
  program_run(program, set.total, (const double *const *)coordinates, values);
  program_destroy(program);
}

void compute_statistics(Graph *graph, SamplingDomain domain, int count, const Expr *expressions,
                        SampleStatistics *statistics) {
  const int total = get_statistics_point_set(domain).total;
  g_autofree double **coordinates = rows_create(sampling_domain_count_coordinates(domain), total),
                    **values = rows_create(count, total);
  sample_expressions(graph, domain, count, expressions, coordinates, values);
  for (int i = 0; i < count; i++) statistics[i] = compute_sample_statistics(total, values[i]);
}

SampleStatistics compute_expression_statistics(Graph *graph, SamplingDomain domain, Expr e) {
  SampleStatistics statistics;
  compute_statistics(graph, domain, 1, &e, &statistics);
  return statistics;
}

Expr expr_restrict_to_side(Graph *graph, Expr e, AxisPlane side) {
  return expr_restrict_to_plane(graph, e, side.axis, side.coordinate);
}

Expr expr_differentiate_by_channel(Graph *graph, Expr e, Channel channel) {
  for (int i = 0; i < channel.order; i++) e = expr_differentiate(graph, e, channel.axes[i]);
  return e;
}
