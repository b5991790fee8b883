#include "output/reports.h"

#include <math.h>

#include "analysis/functionals.h"
#include "model/evaluator.h"
#include "output/json_values.h"

// The equally spaced times at which table ranges are checked, with space axes and without.
constexpr int PDE_CHECK_TIMES = 33;
constexpr int ODE_CHECK_TIMES = 990;
// The allowed extrapolation, relative to the table's range, is this multiple of the error estimate, within these
// bounds.
constexpr double EXTRAPOLATION_ERROR_FACTOR = 10;
constexpr double MIN_ALLOWED_EXTRAPOLATION = 1e-6;
constexpr double MAX_ALLOWED_EXTRAPOLATION = 1e-2;
constexpr double EXTRAPOLATION_SEARCH_TOLERANCE = 1e-3;

static json_t *create_number_array(const double *numbers, int count) {
  json_t *array = json_array();
  for (int i = 0; i < count; i++) json_array_append_new(array, json_create_number(numbers[i]));
  return array;
}

// The output times need not include the final time, so it is evaluated as an extra point after them.
PetscErrorCode reports_evaluate(MPI_Comm comm, const OutputGrid *output_grid, Model model, Summary *summary) {
  const Problem *problem = output_grid->problem;
  json_t *final_values = json_object(), *series = json_object();
  int time_axis = problem->time_axis, count = time_axis < 0 ? 0 : output_grid->counts[time_axis];
  g_autofree double *points = g_new0(double, (size_t)(count + 1) * problem->axis_count),
                    *values = g_new(double, count + 1);
  for (size_t i = 0; time_axis >= 0 && i <= (size_t)count; i++)
    points[i * problem->axis_count + time_axis] =
        i < (size_t)count ? output_grid->coordinates[time_axis][i] : problem->axes[time_axis].high;
  json_object_set_new(summary->json, "reports", final_values);
  json_object_set_new(summary->json, "series", series);
  for (const Report *report = problem->reports; report < problem->reports + problem->report_count; report++) {
    if (!report->is_number) continue;
    g_autoptr(ModelEvaluator) evaluator = model_evaluator_create(comm, problem, model, 1, report->components);
    PetscCall(model_evaluator_evaluate_points(evaluator, count + 1, points, nullptr, values));
    json_set_number(final_values, report->name, values[count]);
    if (time_axis < 0) continue;
    json_object_set_new(series, problem->axes[time_axis].name,
                        create_number_array(output_grid->coordinates[time_axis], count));
    json_object_set_new(series, report->name, create_number_array(values, count));
  }
  return 0;
}

PetscErrorCode reports_compute_misfit(MPI_Comm comm, const Problem *problem, Model model, Summary *summary) {
  const Measurements *data = problem->data;
  if (!data) return 0;
  g_autofree Expr *fields = g_new(Expr, problem->field_count);
  g_autofree double *values = g_new(double, (size_t)data->count * problem->field_count);
  for (int field = 0; field < problem->field_count; field++) fields[field] = field_get_expression(problem, field);
  g_autoptr(ModelEvaluator) evaluator = model_evaluator_create(comm, problem, model, problem->field_count, fields);
  PetscCall(model_evaluator_evaluate_points(evaluator, data->count, data->points, nullptr, values));
  for (size_t field = 0; field < (size_t)problem->field_count; field++) {
    double squared_misfit = 0, squared_norm = 0;
    int count = 0;
    for (size_t row = 0; row < (size_t)data->count; row++) {
      double measured = data->values[row * problem->field_count + field];
      if (isnan(measured)) continue;
      count++, squared_norm += measured * measured,
          squared_misfit += pow(values[field * data->count + row] - measured, 2);
    }
    if (count == 0) continue;
    json_object_set_new(json_object_get(summary->json, "misfit"), problem->fields[field].name,
                        json_pack("{sisoso}", "count", count, "rms", json_create_number(sqrt(squared_misfit / count)),
                                  "relative", json_create_number(sqrt(squared_misfit / squared_norm))));
  }
  return 0;
}

// Equally spaced times, and the breakpoints in time, because the response to a pulse peaks where the pulse ends.
static GArray *create_check_times(const Problem *problem) {
  if (problem->time_axis < 0) return g_array_set_size(g_array_new(FALSE, TRUE, sizeof(double)), 1);
  int count = problem->space_count ? PDE_CHECK_TIMES : ODE_CHECK_TIMES;
  g_autofree double *uniform_times = grid_create_uniform_coordinates(&problem->axes[problem->time_axis], count, true);
  GArray *times = problem_find_breakpoints(problem, problem->time_axis);
  return g_array_append_vals(g_array_set_size(times, MIN(times->len, (guint)count)), uniform_times, count);
}

PetscErrorCode reports_check_table_ranges(MPI_Comm comm, const Problem *problem, Model model, const Summary *summary) {
  if (problem->table_count == 0 || !summary->converged) return 0;
  double allowed = fmin(fmax(EXTRAPOLATION_ERROR_FACTOR * summary->error_estimate, MIN_ALLOWED_EXTRAPOLATION),
                        MAX_ALLOWED_EXTRAPOLATION);
  g_autoptr(GArray) times = create_check_times(problem);
  for (const ProblemTable *table = problem->tables; table < problem->tables + problem->table_count; table++) {
    double max_extrapolation = 0, extrapolation = 0;
    for (guint i = 0; i < times->len; i++, max_extrapolation = fmax(max_extrapolation, extrapolation))
      PetscCall(
          functional_evaluate(&(FunctionalContext){comm, problem, model, .tolerance = EXTRAPOLATION_SEARCH_TOLERANCE},
                              &table->extrapolation, g_array_index(times, double, i), &extrapolation));
    PetscCheck(max_extrapolation <= allowed, comm, PETSC_ERR_USER,
               "the solution leaves the range of the table %s, which is %s, by %.3g%% of that range; extend the table",
               table->name, table->range, 100 * max_extrapolation);
  }
  return 0;
}
