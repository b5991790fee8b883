#include "output/comparison.h"

#include <math.h>

#include "expr/auxiliary.h"
#include "model/point_evaluation.h"
#include "output/json_values.h"

constexpr int SPACE_TIME_POINTS = 1 << 17;     // for the errors over the whole domain
constexpr int POINTS_IN_ALL_FRAMES = 1 << 18;  // for the errors at each output time
constexpr int MIN_FRAME_POINTS = 1 << 11;
constexpr int MAX_PRINTED_TIMES = 5;
constexpr double TIME_SLICE_HALF_WIDTH = 0.501;  // in steps of a path; above 1/2, so that a tie is not lost to rounding

enum { NORM_RELATIVE_L2, NORM_MEAN, NORM_MAXIMUM, NORM_COUNT };
static const char *const NORM_KEYS[NORM_COUNT] = {"relative_l2", "mean", "maximum"};

struct Comparison {
  const Problem *problem, *reference_problem;
  int *reference_fields;  // [field_count] the reference's field, or -1
  Model model, reference;
  ModelOperations operations;
};

// An unbounded axis belongs to a control problem that is solved on all of space, and matches any range.
static bool check_axes(const Problem *problem, const Problem *reference, Error *error) {
  if (problem->axis_count != reference->axis_count || problem->time_axis != reference->time_axis)
    return error_set(error, "it has other axes than this problem");
  for (int axis = 0; axis < problem->axis_count; axis++) {
    const Axis *range = &problem->axes[axis], *other = &reference->axes[axis];
    double ends[2] = {range->low, range->high};
    if (!g_str_equal(range->name, other->name))
      return error_set(error, "its axis number %d is %s, and this problem's is %s", axis + 1, other->name, range->name);
    if (isinf(range->high) || isinf(other->high) ||
        (axis_clamp_coordinate(other, &ends[0]) && axis_clamp_coordinate(other, &ends[1])))
      continue;
    return error_set(error, "it covers %s = %g..%g, and this problem has %g..%g", range->name, other->low, other->high,
                     range->low, range->high);
  }
  return true;
}

Comparison *comparison_create(const Problem *problem, const Problem *reference, Error *error) {
  if (!check_axes(problem, reference, error)) return nullptr;
  Comparison *comparison = g_new(Comparison, 1);
  *comparison = (Comparison){problem, reference, .reference_fields = g_new(int, problem->field_count)};
  bool has_common_field = false;
  for (int field = 0; field < problem->field_count; field++) {
    int other = reference->field_count - 1;
    while (other >= 0 && !g_str_equal(problem->fields[field].name, reference->fields[other].name)) other--;
    has_common_field |= (comparison->reference_fields[field] = other) >= 0;
  }
  if (has_common_field) return comparison;
  error_set(error, "it has none of this problem's fields");
  comparison_destroy(comparison);
  return nullptr;
}

void comparison_destroy(Comparison *comparison) {
  if (comparison) g_free(comparison->reference_fields);
  g_free(comparison);
}

bool comparison_has_field(const Comparison *comparison, int field) { return comparison->reference_fields[field] >= 0; }

static Expr get_reference_expression(const Problem *problem, int field) {
  return expr_auxiliary_field(problem->graph, AUXILIARY_REFERENCE_FIELD, field);
}

Expr comparison_get_difference(const Problem *problem, int field) {
  return expr_subtract(problem->graph, field_get_expression(problem, field), get_reference_expression(problem, field));
}

// Evaluates the channels that belong to the reference if `is_reference`, and otherwise those of the primary model.
static PetscErrorCode evaluate_one_model(const Comparison *comparison, bool is_reference, int count,
                                         const double *points, int channel_count, const Channel *channels,
                                         double *values) {
  Model model = is_reference ? comparison->reference : comparison->model;
  int selected_count = 0;
  g_autofree Channel *selected = g_new(Channel, channel_count);
  g_autofree size_t *rows = g_new(size_t, channel_count);
  for (int i = 0; i < channel_count; i++) {
    const int reference_index = auxiliary_get_index(AUXILIARY_REFERENCE_FIELD, channels[i].field);
    if ((reference_index >= 0) != is_reference) continue;
    rows[selected_count] = i, selected[selected_count] = channels[i];
    if (is_reference) selected[selected_count].field = comparison->reference_fields[reference_index];
    selected_count++;
  }
  if (selected_count == 0) return 0;
  g_autofree double *selected_values = g_new(double, (size_t)selected_count *count + 1);
  PetscCall(model.operations->evaluate_points(model.data, count, points, selected_count, selected, selected_values));
  g_autofree bool *inside =
      is_reference ? domain_contains_points(comparison->reference_problem, count, points) : nullptr;
  for (size_t k = 0; k < (size_t)selected_count; k++)
    for (int i = 0; i < count; i++)
      values[rows[k] * count + i] = !inside || inside[i] ? selected_values[k * count + i] : NAN;
  return 0;
}

static PetscErrorCode evaluate_points(void *comparison, int count, const double *points, int channel_count,
                                      const Channel *channels, double *values) {
  PetscCall(evaluate_one_model(comparison, false, count, points, channel_count, channels, values));
  return evaluate_one_model(comparison, true, count, points, channel_count, channels, values);
}

static PetscErrorCode write_primary_model(void *data, Hdf5Group group) {
  const Comparison *comparison = data;
  return comparison->model.operations->write(comparison->model.data, group);
}

Model comparison_create_joint_model(Comparison *comparison, Model model, Model reference) {
  comparison->model = model, comparison->reference = reference;
  comparison->operations = (ModelOperations){.evaluate_points = evaluate_points, .write = write_primary_model};
  return (Model){&comparison->operations, comparison};
}

// Points where the reference is NaN are outside its domain, and are skipped. A NaN of the model propagates to the
// norms.
static PetscErrorCode compute_norms(MPI_Comm comm, const WeightedPoints *rule, const double *differences,
                                    const double *references, double norms[NORM_COUNT]) {
  enum { WEIGHT, ABSOLUTE_ERROR, SQUARED_ERROR, SQUARED_REFERENCE, SUM_COUNT };
  double sums[SUM_COUNT] = {}, max_difference = 0;
  for (size_t i = 0; i < rule->count; i++) {
    double weight = rule->weights[i], difference = fabs(differences[i]);
    if (isnan(references[i])) continue;
    sums[WEIGHT] += weight, sums[ABSOLUTE_ERROR] += weight * difference,
        sums[SQUARED_ERROR] += weight * difference * difference;
    sums[SQUARED_REFERENCE] += weight * references[i] * references[i];
    max_difference = fmax(max_difference, difference);
  }
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, sums, SUM_COUNT, MPI_DOUBLE, MPI_SUM, comm));
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, &max_difference, 1, MPI_DOUBLE, MPI_MAX, comm));
  norms[NORM_RELATIVE_L2] = sqrt(sums[SQUARED_ERROR] / sums[SQUARED_REFERENCE]);
  norms[NORM_MEAN] = sums[ABSOLUTE_ERROR] / sums[WEIGHT];
  norms[NORM_MAXIMUM] = isnan(norms[NORM_MEAN]) ? NAN : max_difference;
  return 0;
}

static json_t *get_or_create_member(json_t *object, const char *key, json_t *(*create)(void)) {
  if (!json_object_get(object, key)) json_object_set_new(object, key, create());
  return json_object_get(object, key);
}

// Sets by_field[field][norm], or appends to that array if `append` is true.
static PetscErrorCode record_errors(MPI_Comm comm, Comparison *comparison, const WeightedPoints *rule, bool append,
                                    json_t *by_field) {
  const Problem *problem = comparison->problem;
  g_autofree Expr *expressions = g_new(Expr, 2 * problem->field_count);
  g_autofree double *values = g_new(double, 2 * rule->count * problem->field_count + 1);
  int count = 0;
  for (int field = 0; field < problem->field_count; field++) {
    if (!comparison_has_field(comparison, field)) continue;
    expressions[count++] = comparison_get_difference(problem, field);
    expressions[count++] = get_reference_expression(problem, field);
  }
  PetscCall(model_evaluate_local_points(comm, problem, (Model){&comparison->operations, comparison}, count, expressions,
                                        rule->count, rule->points, values));
  const double *pair = values;
  for (int field = 0; field < problem->field_count; field++) {
    double norms[NORM_COUNT] = {};
    if (!comparison_has_field(comparison, field)) continue;
    PetscCall(compute_norms(comm, rule, pair, pair + rule->count, norms));
    pair += 2 * rule->count;
    json_t *field_errors = get_or_create_member(by_field, problem->fields[field].name, json_object);
    for (int k = 0; k < NORM_COUNT; k++) {
      json_t *number = json_create_number(norms[k]);
      if (append)
        json_array_append_new(get_or_create_member(field_errors, NORM_KEYS[k], json_array), number);
      else
        json_object_set_new(field_errors, NORM_KEYS[k], number);
    }
  }
  return 0;
}

// The points moved to `time`. Of the points on the paths of a control problem, only those of the nearest step are kept.
static WeightedPoints create_time_slice(const Problem *problem, const WeightedPoints *rule, double time) {
  size_t axis_count = problem->axis_count;
  const Axis *axis = &problem->axes[problem->time_axis];
  double half_width =
      problem->control ? TIME_SLICE_HALF_WIDTH * (axis->high - axis->low) / TRAJECTORY_SAMPLE_STEPS : INFINITY;
  WeightedPoints slice = {0, g_new(double, rule->count *axis_count + 1), g_new(double, rule->count + 1)};
  for (size_t i = 0; i < rule->count; i++) {
    if (!(fabs(rule->points[i * axis_count + problem->time_axis] - time) <= half_width)) continue;
    memcpy(slice.points + slice.count * axis_count, rule->points + i * axis_count, axis_count * sizeof(double));
    slice.points[slice.count * axis_count + problem->time_axis] = time;
    slice.weights[slice.count++] = rule->weights[i];
  }
  return slice;
}

static PetscErrorCode create_sample_points(MPI_Comm comm, const Problem *problem, Model model, int count,
                                           WeightedPoints *rule) {
  if (problem->control) return weighted_points_sample_trajectories(comm, problem, model, rule);
  *rule = problem->mesh_groups && model.operations->create_quadrature
              ? model.operations->create_quadrature(model.data, count)
              : weighted_points_sample_domain(comm, problem, count);
  return 0;
}

PetscErrorCode comparison_compute_errors(MPI_Comm comm, Comparison *comparison, Model model,
                                         const OutputGrid *output_grid, json_t *report) {
  const Problem *problem = comparison->problem;
  g_auto(WeightedPoints) space_time_rule = {}, frame_rule = {};
  PetscCall(create_sample_points(comm, problem, model, SPACE_TIME_POINTS, &space_time_rule));
  PetscCall(
      record_errors(comm, comparison, &space_time_rule, false, get_or_create_member(report, "errors", json_object)));
  if (output_grid->frame_axis < 0) return 0;
  PetscCall(create_sample_points(comm, problem, model,
                                 MAX(POINTS_IN_ALL_FRAMES / output_grid_get_frame_count(output_grid), MIN_FRAME_POINTS),
                                 &frame_rule));
  for (int i = 0; i < output_grid_get_frame_count(output_grid); i++) {
    double time = output_grid->coordinates[output_grid->frame_axis][i];
    g_auto(WeightedPoints) slice = create_time_slice(problem, &frame_rule, time);
    json_array_append_new(get_or_create_member(report, "times", json_array), json_real(time));
    PetscCall(record_errors(comm, comparison, &slice, true, get_or_create_member(report, "by_time", json_object)));
  }
  return 0;
}

static void describe_row(const char *field, const char *time, const json_t *norms, int index, GString *text) {
  g_string_append_printf(text, "  %-10s %-10s", field, time);
  for (int k = 0; k < NORM_COUNT; k++) {
    const json_t *number = json_object_get(norms, NORM_KEYS[k]);
    if (index >= 0) number = json_array_get(number, index);
    g_string_append_printf(text, " %12.2e", json_to_number(number));
  }
  g_string_append_c(text, '\n');
}

void comparison_describe(json_t *report, GString *text) {
  const json_t *times = json_object_get(report, "times"), *estimate = json_object_get(report, "error_estimate");
  int count = (int)json_array_size(times), printed_count = MIN(count, MAX_PRINTED_TIMES);
  const char *field;
  json_t *norms;
  g_string_append_printf(text, "reference  %s: %s", json_get_string(report, "method"),
                         json_get_string(report, "model"));
  if (json_is_number(estimate))
    g_string_append_printf(text, "; its error estimate is %.1e", json_number_value(estimate));
  g_string_append_printf(text, "\n  %-10s %-10s %12s %12s %12s\n", "field", count ? "time" : "", "relative L2", "mean",
                         "maximum");
  json_object_foreach(json_object_get(report, "errors"), field, norms) {
    describe_row(field, count ? "all" : "", norms, -1, text);
    for (int i = 0; i < printed_count; i++) {
      int index = printed_count > 1 ? i * (count - 1) / (printed_count - 1) : 0;
      g_autofree char *time = g_strdup_printf("%.5g", json_number_value(json_array_get(times, index)));
      describe_row("", time, json_object_get(json_object_get(report, "by_time"), field), index, text);
    }
  }
}
