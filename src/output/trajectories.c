#include "output/trajectories.h"

#include "model/evaluator.h"
#include "model/policy_simulation.h"
#include "output/json_values.h"
#include "parallel/broadcast.h"

constexpr int TRAJECTORY_COUNT = 512;
constexpr int STEP_COUNT = 200;
constexpr int TIME_COUNT = STEP_COUNT + 1;
constexpr int HISTOGRAM_STRIDE = 10;  // steps between histograms
constexpr int HISTOGRAM_COUNT = STEP_COUNT / HISTOGRAM_STRIDE + 1;
constexpr int BIN_COUNT = 32;  // along each axis of a histogram
// The batch size fits the trace of a batch into TRACE_DOUBLES, within these bounds.
constexpr int TRACE_DOUBLES = 1 << 21;
constexpr int MIN_BATCH_SIZE = 16;
constexpr int MAX_BATCH_SIZE = 256;
constexpr double BOX_MARGIN = 0.1;          // on each side of the bounding box, relative to its extent
constexpr double DEGENERATE_EXTENT = 1e-6;  // relative to the coordinate; a thinner box gets an absolute margin

struct Trajectories {
  const Problem *problem;
  int stored_count;
  int axes[MAX_PLOT_AXES];  // along x, y and z, or -1
  double *points;           // [stored_count][TIME_COUNT][axis]
  double *visited;          // [HISTOGRAM_COUNT][TRAJECTORY_COUNT][2] x and y, or NaN if the path diverged
  double *low, *high;       // [state] the bounding box of the paths that did not diverge
  double squared_error, squared_exact;
};

static void record_path(Trajectories *trajectories, int path, bool diverged, size_t count, const double *trace) {
  const int axis_count = trajectories->problem->axis_count;
  for (int step = 0; step < TIME_COUNT; step++, trace += axis_count * count) {
    for (int i = 0; path < trajectories->stored_count && i < axis_count; i++)
      trajectories->points[((size_t)path * TIME_COUNT + step) * axis_count + i] = trace[i * count];
    if (step % HISTOGRAM_STRIDE != 0) continue;
    double *visited = trajectories->visited + 2 * (step / HISTOGRAM_STRIDE * TRAJECTORY_COUNT + path);
    for (int i = 0; i < 2; i++) visited[i] = diverged ? NAN : trace[trajectories->axes[i] * count];
    for (int i = 0; !diverged && i < trajectories->problem->space_count; i++) {
      trajectories->low[i] = fmin(trajectories->low[i], trace[i * count]);
      trajectories->high[i] = fmax(trajectories->high[i], trace[i * count]);
    }
  }
}

// `evaluator` has the expressions Φ and its exact value. `columns` is [axis][count].
static PetscErrorCode accumulate_errors(Trajectories *trajectories, ModelEvaluator *evaluator, size_t count,
                                        const double *columns) {
  const Problem *problem = trajectories->problem;
  g_autofree double *points = g_new(double, count * problem->axis_count);
  int inside_count = 0;
  for (size_t k = 0; k < count; k++) {
    bool is_inside = true;
    for (int i = 0; i < problem->axis_count; i++) {
      double *coordinate = &points[inside_count * problem->axis_count + i];
      *coordinate = axis_wrap_coordinate(&problem->axes[i], columns[i * count + k]);
      is_inside &= axis_clamp_coordinate(&problem->axes[i], coordinate);
    }
    inside_count += is_inside;
  }
  const double *values = nullptr;
  if (inside_count > 0) PetscCall(model_evaluator_evaluate_batch(evaluator, inside_count, points, &values));
  for (int k = 0; k < inside_count; k++) {
    trajectories->squared_error += pow(values[k] - values[inside_count + k], 2);
    trajectories->squared_exact += pow(values[inside_count + k], 2);
  }
  return 0;
}

static PetscErrorCode simulate_trajectories(MPI_Comm comm, Trajectories *trajectories, const Problem *simulated,
                                            Model model) {
  const Problem *problem = trajectories->problem;
  const Expr exact = problem->fields[0].exact;
  const int batch_size = CLAMP(TRACE_DOUBLES / TIME_COUNT / problem->axis_count, MIN_BATCH_SIZE, MAX_BATCH_SIZE);
  g_autofree double *trace = g_new(double, (size_t)TIME_COUNT * problem->axis_count * batch_size);
  g_autofree PathCost *costs = g_new(PathCost, batch_size);
  g_autoptr(ModelEvaluator) evaluator =
      exact == EXPR_NONE
          ? nullptr
          : model_evaluator_create(comm, problem, model, 2, (Expr[]){field_get_expression(problem, 0), exact});
  for (int first = 0; first < TRAJECTORY_COUNT; first += batch_size) {
    const int count = MIN(batch_size, TRAJECTORY_COUNT - first);
    const SimulationOptions simulation = {.stream = {.purpose = NOISE_FOR_POLICY_EVALUATION, .round = 1},
                                          .first_path = first,
                                          .path_count = count,
                                          .step_count = STEP_COUNT,
                                          .noise_scale = 1,
                                          .random_start = true};
    PetscCall(model_simulate_paths(simulated, model, simulation, costs, trace));
    for (int k = 0; k < count; k++) record_path(trajectories, first + k, isnan(costs[k].cost), count, trace + k);
    for (int step = 0; evaluator && step < TIME_COUNT; step += HISTOGRAM_STRIDE)
      PetscCall(accumulate_errors(trajectories, evaluator, count, trace + (size_t)step * problem->axis_count * count));
  }
  return 0;
}

static void set_bounding_box(const Trajectories *trajectories, Problem *problem) {
  for (int i = 0; i < problem->space_count; i++) {
    if (problem->axes[i].periodic) continue;
    const double extent = trajectories->high[i] - trajectories->low[i];
    const double margin = extent > DEGENERATE_EXTENT * fabs(trajectories->high[i])
                              ? BOX_MARGIN * extent
                              : 1 + BOX_MARGIN * fabs(trajectories->high[i]);
    problem->axes[i].low = trajectories->low[i] - margin;
    problem->axes[i].high = trajectories->high[i] + margin;
  }
}

PetscErrorCode trajectories_create(MPI_Comm comm, const PolicyReportOptions *report_options, Problem *problem,
                                   const OutputGrid *output_grid, Model model, Summary *summary,
                                   Trajectories **created) {
  const size_t start_size = problem->space_count * sizeof(double);
  Trajectories *trajectories = *created = g_new(Trajectories, 1);
  *trajectories = (Trajectories){
      problem,
      report_options->output_path_count,
      .points = g_new(double, (size_t)report_options->output_path_count * TIME_COUNT * problem->axis_count),
      .visited = g_new(double, 2 * HISTOGRAM_COUNT * TRAJECTORY_COUNT),
      .low = g_memdup2(problem->control->start, start_size),
      .high = g_memdup2(problem->control->start, start_size)};
  // A single state is plotted against time.
  for (int i = 0; i < MAX_PLOT_AXES; i++)
    trajectories->axes[i] = i < output_grid->plot_axis_count ? output_grid->plot_axes[i]
                            : i == 1                         ? problem->time_axis
                                                             : -1;
  PetscCall(simulate_trajectories(comm, trajectories,
                                  report_options->noise_variant ? report_options->noise_variant : problem, model));
  if (problem->fields[0].exact != EXPR_NONE) {
    const double squared =
        trajectories->squared_error /
        (trajectories->squared_exact > 0 ? trajectories->squared_exact : HISTOGRAM_COUNT * TRAJECTORY_COUNT);
    json_set_number(json_object_get(summary->json, "errors"), problem->fields[0].name, sqrt(squared));
  }
  if (!problem->control->has_domain) set_bounding_box(trajectories, problem);
  return 0;
}

void trajectories_destroy(Trajectories *trajectories) {
  if (!trajectories) return;
  g_free(trajectories->points);
  g_free(trajectories->visited);
  g_free(trajectories->low);
  g_free(trajectories->high);
  g_free(trajectories);
}

static PetscErrorCode write_replicated_dataset(Hdf5Group file, const char *name, int dimension_count,
                                               const hsize_t *shape, const double *values) {
  const hsize_t zeros[3] = {};
  Hdf5Dataset dataset;
  PetscCall(hdf5_create_dataset(file, name, dimension_count, shape, &dataset));
  PetscCall(hdf5_write_hyperslab(dataset, zeros, is_root(file.comm) ? shape : zeros, values));
  return hdf5_close_dataset(&dataset);
}

static PetscErrorCode write_histograms(const Trajectories *trajectories, Hdf5Group file) {
  g_autofree double *frequencies = g_new0(double, HISTOGRAM_COUNT * BIN_COUNT * BIN_COUNT);
  const Axis *axes[2] = {&trajectories->problem->axes[trajectories->axes[0]],
                         &trajectories->problem->axes[trajectories->axes[1]]};
  for (int visit = 0; visit < HISTOGRAM_COUNT * TRAJECTORY_COUNT; visit++) {
    int bins[2];
    for (int i = 0; i < 2; i++) {
      const double fraction = (axis_wrap_coordinate(axes[i], trajectories->visited[2 * visit + i]) - axes[i]->low) /
                              (axes[i]->high - axes[i]->low);
      bins[i] = fraction >= 0 && fraction <= 1 ? MIN((int)(fraction * BIN_COUNT), BIN_COUNT - 1) : -1;
    }
    if (bins[0] >= 0 && bins[1] >= 0)
      frequencies[(visit / TRAJECTORY_COUNT * BIN_COUNT + bins[1]) * BIN_COUNT + bins[0]] += 1.0 / TRAJECTORY_COUNT;
  }
  PetscCall(write_replicated_dataset(file, "/paths/histogram_box", 2, (hsize_t[]){2, 2},
                                     (double[]){axes[0]->low, axes[0]->high, axes[1]->low, axes[1]->high}));
  return write_replicated_dataset(file, "/paths/histogram", 3, (hsize_t[]){HISTOGRAM_COUNT, BIN_COUNT, BIN_COUNT},
                                  frequencies);
}

PetscErrorCode trajectories_write(const Trajectories *trajectories, Hdf5Group file) {
  const size_t count = (size_t)trajectories->stored_count * TIME_COUNT, axis_count = trajectories->problem->axis_count;
  g_autofree double *plot_points = g_new0(double, count *MAX_PLOT_AXES), *times = g_new(double, count);
  for (size_t point = 0; point < count; point++) {
    times[point] = trajectories->points[point * axis_count + trajectories->problem->time_axis];
    for (int i = 0; i < MAX_PLOT_AXES && trajectories->axes[i] >= 0; i++)
      plot_points[point * MAX_PLOT_AXES + i] = trajectories->points[point * axis_count + trajectories->axes[i]];
  }
  PetscCall(write_replicated_dataset(
      file, "/paths/points", 3, (hsize_t[]){trajectories->stored_count, TIME_COUNT, axis_count}, trajectories->points));
  PetscCall(write_replicated_dataset(file, "/paths/shown", 2, (hsize_t[]){count, MAX_PLOT_AXES}, plot_points));
  PetscCall(write_replicated_dataset(file, "/paths/times", 1, (hsize_t[]){count}, times));
  return write_histograms(trajectories, file);
}

char *trajectories_create_xdmf(const Trajectories *trajectories, const char *file_name) {
  const int count = trajectories->stored_count * TIME_COUNT;
  g_autoptr(GString) connectivity = g_string_new("");
  for (int point = 0; point < count; point++)
    g_string_append_printf(connectivity, "%d%c", point, (point + 1) % TIME_COUNT ? ' ' : '\n');
  return g_markup_printf_escaped(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<Xdmf Version=\"2.0\">\n<Domain>\n"
      "  <Grid Name=\"paths\" GridType=\"Uniform\">\n"
      "    <Topology TopologyType=\"Polyline\" NumberOfElements=\"%d\" NodesPerElement=\"%d\">\n"
      "      <DataItem NumberType=\"Int\" Format=\"XML\" Dimensions=\"%d %d\">\n%s</DataItem>\n"
      "    </Topology>\n"
      "    <Geometry GeometryType=\"XYZ\">\n"
      "      <DataItem NumberType=\"Float\" Precision=\"8\" Format=\"HDF\" Dimensions=\"%d "
      "3\">./%s:/paths/shown</DataItem>\n"
      "    </Geometry>\n"
      "    <Attribute Name=\"time\" AttributeType=\"Scalar\" Center=\"Node\">\n"
      "      <DataItem NumberType=\"Float\" Precision=\"8\" Format=\"HDF\" "
      "Dimensions=\"%d\">./%s:/paths/times</DataItem>\n"
      "    </Attribute>\n"
      "  </Grid>\n</Domain>\n</Xdmf>\n",
      trajectories->stored_count, TIME_COUNT, trajectories->stored_count, TIME_COUNT, connectivity->str, count,
      file_name, count, file_name);
}
