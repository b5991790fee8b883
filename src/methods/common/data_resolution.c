#include "methods/common/data_resolution.h"

#include <math.h>

#include "expr/program.h"
#include "problem/domain.h"
#include "problem/query.h"

static const struct {
  double scan_ratio;       // a scan that finds this many times more than the points of the solve has found a feature
  double range_noise;      // the rounding error of a range, relative to its maximum
  int max_zoom_axes;       // in more dimensions, the sampled minimum of a function says too little about its zeros
  int zoom_count;          // the boxes that are searched for a change of sign
  double zoom_factor;      // by which each is narrower than the last, along every axis
  double min_strip_width;  // between two discontinuities of boundary or initial data, relative to the axis
} DETECTION = {.scan_ratio = 3,
               .range_noise = 1e-12,
               .max_zoom_axes = 4,
               .zoom_count = 12,
               .zoom_factor = 4,
               .min_strip_width = 1e-3};

bool data_resolution_is_missed(double scanned, double sampled, double noise) {
  return scanned > DETECTION.scan_ratio * sampled + noise;
}

// Returns the nodes below `roots` that depend on no field and that `is_candidate` accepts.
static GArray *list_data(const Problem *problem, int root_count, const Expr *roots,
                         bool (*is_candidate)(const Problem *, Expr)) {
  g_autoptr(GArray) nodes = expr_collect_nodes(problem->graph, root_count, roots);
  GArray *data = g_array_new(false, false, sizeof(Expr));
  for (guint i = 0; i < nodes->len; i++) {
    Expr node = g_array_index(nodes, Expr, i);
    if (!expr_uses_fields(problem->graph, node) && is_candidate(problem, node)) g_array_append_val(data, node);
  }
  return data;
}

// Points by axis, and the values of one expression at them.
typedef struct {
  size_t count;
  double **coordinates;  // [axis_count][count]
  double *values;        // [count]; the coordinates follow in the same allocation
} DataSamples;

static DataSamples create_samples(int axis_count, size_t count) {
  DataSamples samples = {count, g_new(double *, axis_count), g_new0(double, (axis_count + 1) * count + 1)};
  for (int axis = 0; axis < axis_count; axis++) samples.coordinates[axis] = samples.values + (axis + 1) * count;
  return samples;
}

static void clear_samples(DataSamples *samples) {
  g_free(samples->coordinates);
  g_free(samples->values);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(DataSamples, clear_samples)

static void evaluate_samples(const Problem *problem, Expr e, DataSamples *samples) {
  Program *program = program_compile_on_axes(problem->graph, problem->axis_count, 1, &e);
  program_run(program, (int)samples->count, (const double *const *)samples->coordinates, &samples->values);
  program_destroy(program);
}

// Comparison of ranges

// Sums and products have no feature that their operands lack, so only the other operations are candidates.
static bool is_nonpolynomial(const Problem *problem, Expr node) {
  Operation operation = expr_get_operation(problem->graph, node);
  return operation >= OPERATION_DIVIDE && operation < OPERATION_COUNT && !problem_uses_normal(problem, node) &&
         !domain_get_used_groups(problem, node);
}

// Both members are maxima, so that one MPI_MAX reduces a range.
typedef struct {
  double max, negated_min;
} DataRange;

// Fills ranges[data->len] with the extremes of the finite values over all ranks.
static PetscErrorCode measure_ranges(MPI_Comm comm, const Problem *problem, const GArray *data,
                                     const WeightedPoints *points, DataRange *ranges) {
  g_auto(DataSamples) samples = create_samples(problem->axis_count, points->count);
  PetscFunctionBeginUser;
  for (int axis = 0; axis < problem->axis_count; axis++)
    for (size_t i = 0; i < points->count; i++)
      samples.coordinates[axis][i] = points->points[i * problem->axis_count + axis];
  for (guint k = 0; k < data->len; k++) {
    evaluate_samples(problem, g_array_index(data, Expr, k), &samples);
    ranges[k] = (DataRange){-INFINITY, -INFINITY};
    for (const double *value = samples.values; value < samples.values + samples.count; value++)
      if (isfinite(*value)) ranges[k] = (DataRange){MAX(ranges[k].max, *value), MAX(ranges[k].negated_min, -*value)};
  }
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, ranges, 2 * (int)data->len, MPI_DOUBLE, MPI_MAX, comm));
  PetscFunctionReturn(0);
}

PetscErrorCode data_resolution_compare_ranges(MPI_Comm comm, const Problem *problem, const WeightedPoints *quadrature,
                                              const WeightedPoints *scan, GArray **unresolved) {
  g_autofree Expr *residuals = g_new(Expr, problem->term_count);
  PetscFunctionBeginUser;
  for (int i = 0; i < problem->term_count; i++) residuals[i] = problem->terms[i].residual;
  g_autoptr(GArray) data = list_data(problem, problem->term_count, residuals, is_nonpolynomial);
  g_autofree DataRange *sampled = g_new(DataRange, data->len), *scanned = g_new(DataRange, data->len);
  *unresolved = g_array_new(false, false, sizeof(Expr));
  if (data->len == 0) PetscFunctionReturn(0);
  PetscCall(measure_ranges(comm, problem, data, quadrature, sampled));
  PetscCall(measure_ranges(comm, problem, data, scan, scanned));
  for (guint k = 0; k < data->len; k++)
    if (data_resolution_is_missed(scanned[k].max + scanned[k].negated_min, sampled[k].max + sampled[k].negated_min,
                                  DETECTION.range_noise * fabs(scanned[k].max)))
      g_array_append_val(*unresolved, g_array_index(data, Expr, k));
  PetscFunctionReturn(0);
}

// Search for narrow discontinuous features

static bool is_comparison(const Problem *problem, Expr node) {
  Operation operation = expr_get_operation(problem->graph, node);
  return operation == OPERATION_LESS || operation == OPERATION_LESS_EQUAL;
}

// Fills low[axis] and high[axis] with the term's domain: the problem's box, or one side of it.
static void get_term_bounds(const Problem *problem, const Term *term, double *low, double *high) {
  for (int axis = 0; axis < problem->axis_count; axis++)
    low[axis] = problem->axes[axis].low, high[axis] = problem->axes[axis].high;
  if (term->axis >= 0) low[term->axis] = high[term->axis] = (term->side ? high : low)[term->axis];
}

static void zoom_to_sample(int axis_count, const DataSamples *samples, size_t index, double *low, double *high) {
  for (int axis = 0; axis < axis_count; axis++) {
    double centre = samples->coordinates[axis][index], radius = (high[axis] - low[axis]) / (2 * DETECTION.zoom_factor);
    low[axis] = fmax(low[axis], centre - radius), high[axis] = fmin(high[axis], centre + radius);
  }
}

// Whether `level_set` has one sign on a sample of the term's domain, but both signs on zooming in on its value of
// least magnitude.
static bool has_unsampled_sign_change(const Problem *problem, const Term *term, BoxSampler sampler, Expr level_set) {
  g_autofree double *low = g_new(double, problem->axis_count), *high = g_new(double, problem->axis_count);
  g_auto(DataSamples) samples = create_samples(problem->axis_count, sampler.point_count);
  bool positive = false, negative = false;
  get_term_bounds(problem, term, low, high);
  for (int zoom = 0; zoom < DETECTION.zoom_count; zoom++) {
    size_t nearest = 0;
    sampler.draw(problem, low, high, samples.coordinates);
    evaluate_samples(problem, level_set, &samples);
    for (size_t i = 0; i < samples.count; i++) {
      positive |= samples.values[i] > 0, negative |= samples.values[i] < 0;
      if (fabs(samples.values[i]) < fabs(samples.values[nearest])) nearest = i;
    }
    if (positive && negative) return zoom > 0;
    zoom_to_sample(problem->axis_count, &samples, nearest, low, high);
  }
  return false;
}

// The roots of a term are its residual and, if it has one, its selector.
static int count_roots(const Term *term) { return term->where == EXPR_NONE ? 1 : 2; }

static bool has_unsampled_comparison(const Problem *problem, const Term *term, BoxSampler sampler) {
  g_autoptr(GArray) comparisons =
      list_data(problem, count_roots(term), (Expr[]){term->residual, term->where}, is_comparison);
  for (guint i = 0; i < comparisons->len; i++) {
    Expr node = g_array_index(comparisons, Expr, i), operands[3];
    if (term->kind == TERM_EQUATION && expr_get_only_axis(problem->graph, node) >= 0) continue;
    expr_get_operands(problem->graph, node, operands);
    if (has_unsampled_sign_change(problem, term, sampler, expr_subtract(problem->graph, operands[0], operands[1])))
      return true;
  }
  return false;
}

// Two comparisons on one axis, each well sampled, may enclose a strip that is not.
static bool has_narrow_strip(const Problem *problem, const Term *term) {
  for (int axis = 0; axis < problem->axis_count && term->kind != TERM_EQUATION; axis++) {
    if (axis == term->axis || axis == problem->time_axis) continue;
    double low = problem->axes[axis].low, high = problem->axes[axis].high;
    g_autoptr(GArray) breakpoints = expr_find_breakpoints(problem->graph, count_roots(term),
                                                          (Expr[]){term->residual, term->where}, axis, low, high);
    for (guint i = 1; i < breakpoints->len; i++) {
      double width = g_array_index(breakpoints, double, i) - g_array_index(breakpoints, double, i - 1);
      if (width < DETECTION.min_strip_width * (high - low)) return true;
    }
  }
  return false;
}

const Term *data_resolution_find_narrow_feature(const Problem *problem, BoxSampler sampler) {
  if (problem->axis_count > DETECTION.max_zoom_axes) return nullptr;
  for (const Term *term = problem->terms; term < problem->terms + problem->term_count; term++)
    if (term->kind != TERM_POINT && !term_has_no_side(term) &&
        (has_unsampled_comparison(problem, term, sampler) || has_narrow_strip(problem, term)))
      return term;
  return nullptr;
}
