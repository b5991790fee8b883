#include "methods/pinn/model.h"

#include "methods/pinn/loss/residual_compiler.h"

typedef struct {
  MPI_Comm comm;
  GPtrArray *windows;  // of Ansatz
} PinnModel;

static const Ansatz *get_window(const PinnModel *model, int window) {
  return g_ptr_array_index(model->windows, window);
}

// Returns the window that contains `point`. A time on the boundary between two windows belongs to the earlier one.
static int find_window(const PinnModel *model, const double *point) {
  const int time_axis = get_window(model, 0)->problem->time_axis;
  int window = 0;
  while (window + 1 < (int)model->windows->len && point[time_axis] > get_window(model, window)->end_time) window++;
  return window;
}

// Evaluates the points in `range`, and leaves the other values unchanged.
static void evaluate_local_points(const PinnModel *model, int count, const double *points, LocalRange range,
                                  int channel_count, const Channel *channels, double *values) {
  const size_t axis_count = get_window(model, 0)->problem->axis_count;
  g_autofree double **coordinates = rows_create(axis_count, range.count),
                    **results = rows_create(channel_count, range.count);
  g_autofree int *indices = g_new(int, range.count), *windows = g_new(int, range.count);
  g_autofree Expr *roots = g_new(Expr, channel_count);
  for (int c = 0; c < channel_count; c++) roots[c] = expr_channel(get_window(model, 0)->problem->graph, channels[c]);
  for (int i = 0; i < range.count; i++) windows[i] = find_window(model, points + (range.first + i) * axis_count);
  for (int window = 0; window < (int)model->windows->len; window++) {
    int window_point_count = 0;
    for (int i = 0; i < range.count; i++)
      if (windows[i] == window) indices[window_point_count++] = range.first + i;
    for (size_t axis = 0; axis < axis_count; axis++)
      for (int i = 0; i < window_point_count; i++) coordinates[axis][i] = points[indices[i] * axis_count + axis];
    ansatz_evaluate(get_window(model, window), window_point_count, coordinates, channel_count, roots, results);
    for (int c = 0; c < channel_count; c++)
      for (int i = 0; i < window_point_count; i++) values[(size_t)c * count + indices[i]] = results[c][i];
  }
}

static PetscErrorCode check_orders(MPI_Comm comm, int channel_count, const Channel *channels) {
  PetscFunctionBeginUser;
  for (int c = 0; c < channel_count; c++)
    PetscCheck(channels[c].order <= JET_MAX_ORDER, comm, PETSC_ERR_USER_INPUT,
               "a network has derivatives up to order %d, not %d", JET_MAX_ORDER, channels[c].order);
  PetscFunctionReturn(0);
}

static PetscErrorCode evaluate_points(void *data, int count, const double *points, int channel_count,
                                      const Channel *channels, double *values) {
  const PinnModel *model = data;
  PetscFunctionBeginUser;
  PetscCall(check_orders(model->comm, channel_count, channels));
  PetscCall(PetscArrayzero(values, (size_t)channel_count * count));
  evaluate_local_points(model, count, points, partition_get_local_range(model->comm, count), channel_count, channels,
                        values);
  for (int c = 0; c < channel_count; c++)
    PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, values + (size_t)c * count, count, MPI_DOUBLE, MPI_SUM, model->comm));
  PetscFunctionReturn(0);
}

// A network has no mesh, so these counts are chosen to resolve a plot while keeping the grid near 10⁵ points or fewer.
static int get_resolution(const void *data, [[maybe_unused]] int axis) {
  static constexpr int counts[] = {513, 257, 49, 21};  // points per axis, for 1, 2, 3 and more axes
  const int axis_count = get_window(data, 0)->problem->axis_count;
  return counts[MIN(axis_count, (int)G_N_ELEMENTS(counts)) - 1];
}

static PetscErrorCode write_model(void *data, Hdf5Group parent) {
  const PinnModel *model = data;
  const int count = model->windows->len;
  PetscFunctionBeginUser;
  PetscCall(hdf5_write_int_attribute(parent, "window_count", 1, &count));
  for (int window = 0; window < count; window++) {
    g_autofree char *name = g_strdup_printf("window_%d", window);
    Hdf5Group group;
    PetscCall(hdf5_create_group(parent, name, &group));
    PetscCall(ansatz_write(get_window(model, window), group));
    PetscCall(hdf5_close_group(&group));
  }
  PetscFunctionReturn(0);
}

static void destroy_model(void *data) {
  g_ptr_array_unref(((PinnModel *)data)->windows);
  g_free(data);
}

Model pinn_model_create(MPI_Comm comm, GPtrArray *windows) {
  static const ModelOperations operations = {.evaluate_points = evaluate_points,
                                             .get_resolution = get_resolution,
                                             .write = write_model,
                                             .destroy = destroy_model};
  PinnModel *model = g_new(PinnModel, 1);
  *model = (PinnModel){comm, windows};
  return (Model){&operations, model};
}

PetscErrorCode pinn_windows_read(const Problem *problem, Hdf5Group parent, GPtrArray *windows) {
  int count;
  PetscFunctionBeginUser;
  PetscCall(hdf5_read_int_attribute(parent, "window_count", 1, &count));
  PetscCheck(count == 1 || (count > 1 && problem->time_axis >= 0), parent.comm, PETSC_ERR_USER_INPUT,
             "the stored model has %d windows, which this problem cannot have", count);
  for (int window = 0; window < count; window++) {
    g_autofree char *name = g_strdup_printf("window_%d", window);
    Hdf5Group group;
    g_ptr_array_add(windows, nullptr);
    PetscCall(hdf5_open_group(parent, name, &group));
    PetscCall(ansatz_read(problem, group, (Ansatz **)&windows->pdata[window]));
    PetscCall(hdf5_close_group(&group));
  }
  PetscFunctionReturn(0);
}

PetscErrorCode pinn_model_read(MPI_Comm comm, const Problem *problem, Hdf5Group parent, Model *model) {
  g_autoptr(GPtrArray) windows = g_ptr_array_new_with_free_func((GDestroyNotify)ansatz_destroy);
  PetscFunctionBeginUser;
  PetscCall(pinn_windows_read(problem, parent, windows));
  *model = pinn_model_create(comm, g_steal_pointer(&windows));
  PetscFunctionReturn(0);
}
