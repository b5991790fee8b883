#include "methods/hjb/model.h"

#include "io/attachments.h"
#include "parallel/partition.h"

constexpr double DIFFERENCE_STEP = 1e-6;  // for second derivatives, relative to the length of the axis
constexpr int OUTPUT_RESOLUTION = 16;     // a network has no mesh, so this is the minimum for grid output
// Larger stored values indicate a damaged file.
constexpr int MAX_STORED_RANK = 1023;
constexpr int MAX_STORED_WIDTH = 8192;

typedef struct {
  MPI_Comm comm;
  ValueFunction *phi;
  bool owns_phi;
} HjbModel;

// Points with the same time.
typedef struct {
  double time;
  int count;
  const int *indices;  // [count] of the points in the caller's array
  double *states;      // [state][count]
} TimeSlice;

// Second derivatives are central differences of the gradient, accurate to about nine digits. They are needed only for
// output of the residual.
static void compute_second_derivative(ValueFunction *phi, TimeSlice slice, Channel channel, double *results) {
  const int count = slice.count;
  double *row = slice.states + (size_t)channel.axes[1] * count;
  g_autofree double *centres = g_memdup2(row, count * sizeof *row),
                    *values = g_new(double, (phi->problem->space_count + 1) * (size_t)count);
  const Axis *axis = &phi->problem->axes[channel.axes[1]];
  const double step = DIFFERENCE_STEP * (axis->high - axis->low);
  for (int sign = -1; sign <= 1; sign += 2) {
    for (int k = 0; k < count; k++) row[k] = centres[k] + sign * step;
    value_function_evaluate(phi, slice.time, count, slice.states, values, nullptr);
    for (int k = 0; k < count; k++)
      results[k] = (sign > 0 ? results[k] : 0) + sign * values[(1 + channel.axes[0]) * count + k] / (2 * step);
  }
  memcpy(row, centres, count * sizeof *row);
}

static void evaluate_slice(ValueFunction *phi, TimeSlice slice, int channel_count, const Channel *channels,
                           size_t stride, double *values) {
  const size_t count = slice.count, axis_count = phi->problem->axis_count;
  g_autofree double *results =
      g_new(double, (axis_count + 2) * count);  // rows: Φ, its derivative along each axis, and a second derivative
  bool needs_time_derivative = false;
  for (int c = 0; c < channel_count; c++)
    needs_time_derivative |= channel_get_order(channels[c], phi->problem->time_axis) > 0;
  value_function_evaluate(phi, slice.time, slice.count, slice.states, results,
                          needs_time_derivative ? results + axis_count * count : nullptr);
  for (int c = 0; c < channel_count; c++) {
    const Channel channel = channels[c];
    double *row = results + count * (channel.order == 0   ? 0
                                     : channel.order == 1 ? 1 + (size_t)channel.axes[0]
                                                          : axis_count + 1);
    if (channel.order == 2) compute_second_derivative(phi, slice, channel, row);
    for (size_t k = 0; k < count; k++) values[c * stride + slice.indices[k]] = row[k];
  }
}

typedef struct {
  const double *times;
  size_t stride;
} StridedTimes;

static double get_time(const StridedTimes *times, int point) { return times->times[point * times->stride]; }

static int compare_times(const void *a, const void *b, void *times) {
  const double first = get_time(times, *(const int *)a), second = get_time(times, *(const int *)b);
  return (first > second) - (first < second);
}

static void evaluate_local_points(ValueFunction *phi, int count, const double *points, LocalRange range,
                                  int channel_count, const Channel *channels, double *values) {
  const size_t axis_count = phi->problem->axis_count;
  StridedTimes times = {points + phi->problem->time_axis, axis_count};
  g_autoptr(GArray) order = g_array_new(FALSE, FALSE, sizeof(int));
  for (int point = range.first; point < range.first + range.count; point++) g_array_append_val(order, point);
  g_array_sort_with_data(order, compare_times, &times);
  g_autofree double *states = g_new(double, axis_count *range.count);
  for (int first = 0; first < range.count;) {
    TimeSlice slice = {.indices = &g_array_index(order, int, first), .states = states};
    slice.time = get_time(&times, slice.indices[0]);
    while (first < range.count && get_time(&times, slice.indices[slice.count]) == slice.time) slice.count++, first++;
    for (int k = 0; k < slice.count; k++) {
      for (size_t i = 0; i + 1 < axis_count; i++)
        states[i * slice.count + k] = points[slice.indices[k] * axis_count + i];
    }
    evaluate_slice(phi, slice, channel_count, channels, count, values);
  }
}

static PetscErrorCode evaluate_points(void *data, int count, const double *points, int channel_count,
                                      const Channel *channels, double *values) {
  const HjbModel *model = data;
  PetscFunctionBeginUser;
  for (int c = 0; c < channel_count; c++) {
    const int max_order = channel_get_order(channels[c], model->phi->problem->time_axis) > 0 ? 1 : 2;
    PetscCheck(channels[c].order <= max_order, model->comm, PETSC_ERR_USER_INPUT,
               "a value network has derivatives up to first order in time and second order in the states, but order %d "
               "was requested",
               channels[c].order);
  }
  PetscCall(PetscArrayzero(values, (size_t)channel_count * count));
  evaluate_local_points(model->phi, count, points, partition_get_local_range(model->comm, count), channel_count,
                        channels, values);
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, values, channel_count * count, MPI_DOUBLE, MPI_SUM, model->comm));
  PetscFunctionReturn(0);
}

static bool compute_policy_gradient(void *data, int count, const double *points, double *gradient) {
  ValueFunction *phi = data;
  const size_t size = (size_t)phi->problem->space_count * count;
  g_autofree double *values = g_new(double, size + count);
  value_function_evaluate(phi, points[size], count, points, values, nullptr);
  memcpy(gradient, values + count, size * sizeof *values);
  return true;
}

static Policy get_policy(void *data) { return (Policy){compute_policy_gradient, ((HjbModel *)data)->phi}; }

static int get_resolution([[maybe_unused]] const void *data, [[maybe_unused]] int axis) { return OUTPUT_RESOLUTION; }

// HDF5 storage

// Indices into the attribute `layout`.
enum { BASE, RANK, ARCHITECTURE, ACTIVATION, INPUT_COUNT, DEPTH, LAYOUT_COUNT };
constexpr int ARRAY_COUNT = 4;
static const char *const ARRAY_NAMES[ARRAY_COUNT] = {"statistics", "guide_path", "guide_expansion", "guide_scales"};

static GArray *get_stored_array(const ValueAnsatz *ansatz, int index) {
  return (GArray *[ARRAY_COUNT]){ansatz->feature_statistics, ansatz->ddp.trajectory.knots, ansatz->ddp.expansion.knots,
                                 ansatz->ddp.feature_scales.knots}[index];
}

static PetscErrorCode write_model(void *data, Hdf5Group group) {
  const ValueFunction *phi = ((HjbModel *)data)->phi;
  const ValueAnsatz *ansatz = &phi->ansatz;
  const NetworkShape *shape = network_get_shape(phi->network);
  const int layout[LAYOUT_COUNT] = {ansatz->base,      ansatz->rank,       shape->architecture,
                                    shape->activation, shape->input_count, shape->depth};
  g_autofree double *weights = g_new(double, value_function_get_weight_count(phi));
  PetscFunctionBeginUser;
  value_function_get_weights(phi, weights);
  PetscCall(hdf5_write_int_attribute(group, "layout", LAYOUT_COUNT, layout));
  PetscCall(hdf5_write_int_attribute(group, "widths", shape->depth, shape->widths));
  PetscCall(hdf5_write_doubles(group, "weights", value_function_get_weight_count(phi), weights));
  PetscCall(hdf5_write_doubles(group, "scales", 3,
                               (double[]){ansatz->layer_thickness, ansatz->constant_value, ansatz->output_scale}));
  for (int i = 0; i < ARRAY_COUNT; i++) {
    if (get_stored_array(ansatz, i)->len)
      PetscCall(hdf5_write_doubles(group, ARRAY_NAMES[i], get_stored_array(ansatz, i)->len,
                                   array_get_doubles(get_stored_array(ansatz, i))));
  }
  PetscFunctionReturn(0);
}

static void destroy_model(void *data) {
  g_autofree HjbModel *model = data;
  if (model->owns_phi) value_function_destroy(model->phi);
}

static Model wrap_model(HjbModel model) {
  static const ModelOperations operations = {.evaluate_points = evaluate_points,
                                             .get_resolution = get_resolution,
                                             .write = write_model,
                                             .destroy = destroy_model,
                                             .get_policy = get_policy};
  return (Model){&operations, g_memdup2(&model, sizeof model)};
}

Model hjb_model_create(MPI_Comm comm, ValueFunction *trained) {
  ValueFunction *phi =
      value_function_create(trained->problem, &trained->ansatz, *network_get_shape(trained->network), PRECISION_DOUBLE);
  g_autofree double *weights = g_new(double, value_function_get_weight_count(phi));
  value_function_get_weights(trained, weights);
  value_function_set_weights(phi, weights);
  return wrap_model((HjbModel){comm, phi, true});
}

Model hjb_model_borrow(MPI_Comm comm, ValueFunction *phi) { return wrap_model((HjbModel){comm, phi, false}); }

void hjb_describe_network(const NetworkShape *shape, GString *text) {
  g_string_append(text, shape->architecture == ARCHITECTURE_RESNET ? "ResNet of" : "MLP of");
  for (int l = 0; l < shape->depth; l++) g_string_append_printf(text, "%s%d", l ? "-" : " ", shape->widths[l]);
}

void hjb_describe_model(const ValueFunction *phi, Solution *solution) {
  static const char *const BASE_DESCRIPTIONS[BASE_COUNT] = {"classic", "constant plus", "terminal cost plus",
                                                            "quadratic guide plus"};
  g_autoptr(GString) text = g_string_new(BASE_DESCRIPTIONS[phi->ansatz.base]);
  hjb_describe_network(network_get_shape(phi->network), g_string_append_c(text, ' '));
  g_strlcpy(solution->description, text->str, sizeof solution->description);
  solution->unknowns = network_get_weight_count(phi->network) + phi->parameter_count;
}

#define CHECK_STORED(group, condition, name) \
  PetscCheck(condition, (group).comm, PETSC_ERR_FILE_UNEXPECTED, "its value function is damaged: `%s` is invalid", name)

static PetscErrorCode read_array(Hdf5Group group, const char *name, GArray *array) {
  int64_t count = 0;
  PetscFunctionBeginUser;
  if (hdf5_has_member(group, name)) PetscCall(hdf5_get_length(group, name, &count));
  CHECK_STORED(group, count < INT_MAX, name);
  if (count > 0)
    PetscCall(hdf5_read_range(group, name, 0, count, (double *)(void *)g_array_set_size(array, count)->data));
  PetscFunctionReturn(0);
}

static bool is_valid_curve(const HermiteCurve *curve) {
  return hermite_curve_get_knot_count(curve) >= 2 && curve->knots->len % (1 + 2 * curve->dimension) == 0;
}

static PetscErrorCode read_ansatz(const Problem *problem, Hdf5Group group, ValueAnsatz *ansatz) {
  double scales[3];
  PetscFunctionBeginUser;
  PetscCall(hdf5_read_range(group, "scales", 0, 3, scales));
  ansatz->layer_thickness = scales[0], ansatz->constant_value = scales[1], ansatz->output_scale = scales[2];
  for (int i = 0; i < ARRAY_COUNT; i++) PetscCall(read_array(group, ARRAY_NAMES[i], get_stored_array(ansatz, i)));
  g_autoptr(GArray) raw = value_ansatz_find_raw_features(problem, ansatz->base);
  if (ansatz->base == BASE_DDP)
    CHECK_STORED(group,
                 is_valid_curve(&ansatz->ddp.trajectory) && is_valid_curve(&ansatz->ddp.expansion) &&
                     is_valid_curve(&ansatz->ddp.feature_scales),
                 "guide_*");
  if (ansatz->base == BASE_CONSTANT || ansatz->base == BASE_TERMINAL)
    CHECK_STORED(group, ansatz->feature_statistics->len == 2 * raw->len, "statistics");
  PetscFunctionReturn(0);
}

static PetscErrorCode read_shape(Hdf5Group group, const int layout[LAYOUT_COUNT], NetworkShape *shape) {
  const int limits[LAYOUT_COUNT] = {BASE_COUNT, MAX_STORED_RANK + 1,  ARCHITECTURE_COUNT, ACTIVATION_COUNT,
                                    INT_MAX,    NETWORK_MAX_DEPTH + 1};
  PetscFunctionBeginUser;
  for (int i = 0; i < LAYOUT_COUNT; i++)
    CHECK_STORED(group, layout[i] >= (i == DEPTH) && layout[i] < limits[i], "layout");
  *shape = (NetworkShape){layout[ARCHITECTURE], layout[ACTIVATION], .depth = layout[DEPTH]};
  PetscCall(hdf5_read_int_attribute(group, "widths", shape->depth, shape->widths));
  for (int l = 0; l < shape->depth; l++)
    CHECK_STORED(group, shape->widths[l] > 0 && shape->widths[l] <= MAX_STORED_WIDTH, "widths");
  PetscFunctionReturn(0);
}

PetscErrorCode hjb_value_function_read(const Problem *problem, Hdf5Group group, Precision precision,
                                       ValueFunction **result) {
  int layout[LAYOUT_COUNT];
  NetworkShape shape;
  g_autoptr(GArray) weights = g_array_new(FALSE, FALSE, sizeof(double));
  PetscFunctionBeginUser;
  PetscCheck(problem->control, group.comm, PETSC_ERR_FILE_UNEXPECTED,
             "its value function is damaged: the stored problem is not a control problem");
  PetscCall(hdf5_read_int_attribute(group, "layout", LAYOUT_COUNT, layout));
  PetscCall(read_shape(group, layout, &shape));
  g_auto(ValueAnsatz) ansatz = value_ansatz_create(problem, layout[BASE]);
  ansatz.rank = layout[RANK];
  PetscCall(read_ansatz(problem, group, &ansatz));
  PetscCall(read_array(group, "weights", weights));
  g_autoptr(ValueFunction) phi = value_function_create(problem, &ansatz, shape, precision);
  CHECK_STORED(group, phi->feature_count == layout[INPUT_COUNT], "layout");
  CHECK_STORED(group, value_function_get_weight_count(phi) == (int)weights->len, "weights");
  value_function_set_weights(phi, (const double *)(void *)weights->data);
  *result = g_steal_pointer(&phi);
  PetscFunctionReturn(0);
}

PetscErrorCode hjb_model_read(MPI_Comm comm, const Problem *problem, Hdf5Group group, Model *model) {
  ValueFunction *phi = nullptr;
  PetscFunctionBeginUser;
  PetscCall(hjb_value_function_read(problem, group, PRECISION_DOUBLE, &phi));
  *model = wrap_model((HjbModel){comm, phi, true});
  PetscFunctionReturn(0);
}
