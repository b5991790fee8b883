// Evaluation of a solved spline at scattered points and on tensor-product grids.
#include "methods/spline/model.h"

#include <math.h>

#include "parallel/broadcast.h"

// A uniform output grid has so many points in the narrowest cell, up to so many times the number of Gauss points.
constexpr double MIN_POINTS_PER_CELL = 2;
constexpr double MAX_OVERSAMPLING = 8;

Spline *spline_create(MPI_Comm comm, const Problem *problem) {
  return g_memdup2(&(Spline){comm, problem, g_ptr_array_new_with_free_func(window_destroy), .spilled_count = 0},
                   sizeof(Spline));
}

void spline_destroy(void *data) {
  Spline *spline = data;
  if (spline) g_ptr_array_unref(spline->windows);
  g_free(spline);
}

// With more than one window, the last axis is time.
static double get_window_start(const Spline *spline, int index) {
  return basis_get_endpoint(&spline_get_window(spline, index)->bases[spline->problem->axis_count - 1], 0);
}

int spline_find_window(const Spline *spline, double time) {
  int low = 0, high = (int)spline->windows->len;
  while (high - low > 1) {
    int middle = low + (high - low) / 2;
    *(get_window_start(spline, middle) <= time ? &low : &high) = middle;
  }
  return low;
}

// Returns the contribution of the coefficients first <= index < end to `field` at a point. factors[axis] are the basis
// values on spans[axis].
static double sum_owned(const SplineWindow *window, int64_t first, int64_t end, const int spans[],
                        const double *const factors[], int field) {
  int last = window->axis_count - 1, multi_index[SPLINE_MAX_AXES] = {}, widths[SPLINE_MAX_AXES];
  const Basis *line = &window->bases[last];
  double sum = 0;
  for (int axis = 0; axis <= last; axis++) widths[axis] = window->bases[axis].degree + 1;
  do {
    int64_t node_index = 0;
    double factor = 1, line_sum = 0;
    for (int axis = 0; axis < last; axis++) {
      node_index =
          (node_index + (spans[axis] + multi_index[axis]) % window->bases[axis].size) * window->bases[axis + 1].size;
      factor *= factors[axis][multi_index[axis]];
    }
    for (int k = 0, i = spans[last]; k < widths[last]; k++, i = i + 1 < line->size ? i + 1 : 0) {
      int64_t index = (node_index + i) * window->field_count + field;
      if (index >= first && index < end) line_sum += factors[last][k] * window->coefficients[index - first];
    }
    sum += factor * line_sum;
  } while (multi_index_increment(last, widths, multi_index));
  return sum;
}

static void evaluate_point(const SplineWindow *window, int rank, const double *point, int channel_count,
                           const Channel *channels, size_t stride, double *values) {
  int spans[SPLINE_MAX_AXES] = {};
  double tables[SPLINE_MAX_AXES][EXPR_MAX_ORDER + 1][SPLINE_MAX_DEGREE + 1];
  bool is_tabulated[SPLINE_MAX_AXES][EXPR_MAX_ORDER + 1] = {};
  int64_t first = window_get_first_owned(window, rank), end = window_get_first_owned(window, rank + 1);
  for (int axis = 0; axis < window->axis_count; axis++)
    spans[axis] = basis_find_span(&window->bases[axis], point[axis]);
  for (int c = 0; c < channel_count; c++) {
    const double *factors[SPLINE_MAX_AXES] = {};
    for (int axis = 0; axis < window->axis_count; axis++) {
      int order = channel_get_order(channels[c], axis);
      if (!is_tabulated[axis][order])
        basis_evaluate(&window->bases[axis], spans[axis], point[axis], order, tables[axis][order]);
      is_tabulated[axis][order] = true, factors[axis] = tables[axis][order];
    }
    values[c * stride] = first < end ? sum_owned(window, first, end, spans, factors, channels[c].field) : 0;
  }
}

// Each rank sums over its own coefficients, so only the values are communicated.
static PetscErrorCode evaluate_points(void *data, int count, const double *points, int channel_count,
                                      const Channel *channels, double *values) {
  const Spline *spline = data;
  size_t axis_count = spline->problem->axis_count;
  int rank;
  PetscFunctionBeginUser;
  PetscCallMPI(MPI_Comm_rank(spline->comm, &rank));
  for (size_t i = 0; i < (size_t)count; i++) {
    const double *point = points + i * axis_count;
    evaluate_point(spline_get_window(spline, spline_find_window(spline, point[axis_count - 1])), rank, point,
                   channel_count, channels, count, values + i);
  }
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, values, count * channel_count, MPI_DOUBLE, MPI_SUM, spline->comm));
  PetscFunctionReturn(0);
}

// `patch` is a slab of a grid with `last_count` points along the last axis.
static PetscErrorCode sample_window(const Spline *spline, const SplineWindow *window, const GridPatch *patch,
                                    int last_count, int channel_count, const Expr *variables, double *values) {
  int last = patch->axis_count - 1;
  double bounds[SPLINE_MAX_AXES][2] = {};
  size_t strides[SPLINE_MAX_AXES], total = 1;
  WindowView view;
  PetscFunctionBeginUser;
  for (int axis = last; axis >= 0; axis--) {
    strides[axis] = total;
    total *= axis == last ? last_count : patch->points[axis]->count;
    for (int side = 0; side < 2 && !patch_is_empty(patch); side++)
      bounds[axis][side] = patch->points[axis]->coordinates[side ? patch->end[axis] - 1 : patch->begin[axis]];
  }
  PetscCall(window_view_create(spline->comm, window, patch, bounds, &view));
  TensorOperator *op = halo_create_operator(spline->problem->graph, patch, (GhostedArray[FIELD_ROLE_COUNT]){view.input},
                                            nullptr, nullptr, channel_count, variables);
  tensor_operator_sample(op, total, strides, values);
  tensor_operator_destroy(op);
  PetscCall(window_view_destroy(&view));
  PetscFunctionReturn(0);
}

static PetscErrorCode evaluate_grid(void *data, Grid grid, int channel_count, const Channel *channels, double *values) {
  const Spline *spline = data;
  int last = spline->problem->axis_count - 1, window_count = (int)spline->windows->len;
  AxisPoints points[SPLINE_MAX_AXES] = {};
  g_autofree Expr *variables = g_new(Expr, channel_count);
  g_autofree bool *needed = g_new0(bool, window_count);
  PetscFunctionBeginUser;
  for (int c = 0; c < channel_count; c++) variables[c] = expr_channel(spline->problem->graph, channels[c]);
  for (int axis = 0; axis <= last; axis++) points[axis] = axis_points_create(grid.counts[axis], grid.coordinates[axis]);
  for (int q = 0; q < grid.counts[last]; q++) needed[spline_find_window(spline, grid.coordinates[last][q])] = true;
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, needed, window_count, MPI_C_BOOL, MPI_LOR, spline->comm));
  for (int index = 0; index < window_count; index++) {
    if (!needed[index]) continue;
    AxisPoints all_times = points[last];
    int begin = index ? axis_points_find_lower_bound(&all_times, get_window_start(spline, index)) : 0;
    int end = index + 1 < window_count ? axis_points_find_lower_bound(&all_times, get_window_start(spline, index + 1))
                                       : all_times.count;
    points[last] = axis_points_create(end - begin, all_times.coordinates + begin);
    GridPatch patch = patch_create(last + 1, points);
    PetscCall(sample_window(spline, spline_get_window(spline, index), &patch, all_times.count, channel_count, variables,
                            values + begin));
    axis_points_destroy(&points[last]);
    points[last] = all_times;
  }
  for (int axis = 0; axis <= last; axis++) axis_points_destroy(&points[axis]);
  PetscFunctionReturn(0);
}

double spline_count_axis_points(const Spline *spline, int axis) {
  double count = 0;
  for (guint index = 0; index < spline->windows->len; index++) {
    const Basis *basis = &spline_get_window(spline, (int)index)->bases[axis];
    double points = (double)basis_count_cells(basis) * (basis->degree + 1);
    count = axis == spline->problem->time_axis ? count + points : fmax(count, points);
  }
  return count;
}

static int get_resolution(const void *data, int axis) {
  const Spline *spline = data;
  double points = spline_count_axis_points(spline, axis), uniform_count = 0;
  for (guint index = 0; index < spline->windows->len; index++) {
    const Basis *basis = &spline_get_window(spline, (int)index)->bases[axis];
    for (const double *knot = basis_get_breaks(basis); knot < basis_get_breaks(basis) + basis->span_count; knot++)
      if (knot[1] > knot[0])
        uniform_count = fmax(uniform_count, MIN_POINTS_PER_CELL * basis_get_length(basis) / (knot[1] - knot[0]));
  }
  return (int)fmin(CLAMP(uniform_count, points, MAX_OVERSAMPLING * points), INT_MAX / 4);
}

SplineMesh spline_get_mesh(const Spline *spline, bool *varies) {
  SplineMesh mesh = {spline->problem, .window_count = (int)spline->windows->len};
  const SplineWindow *first = spline_get_window(spline, 0);
  *varies = false;
  for (int index = 0; index < mesh.window_count; index++)
    for (int axis = 0; axis < first->axis_count; axis++) {
      const Basis *basis = &spline_get_window(spline, index)->bases[axis];
      bool in_time = axis == spline->problem->time_axis;
      mesh.cells[axis] =
          in_time ? mesh.cells[axis] + basis_count_cells(basis) : MAX(mesh.cells[axis], basis_count_cells(basis));
      mesh.degrees[axis] = MAX(mesh.degrees[axis], basis->degree);
      *varies |= basis->degree != first->bases[axis].degree || (!in_time && basis->size != first->bases[axis].size);
    }
  return mesh;
}

void spline_describe(const Spline *spline, GString *text) {
  bool varies;
  SplineMesh mesh = spline_get_mesh(spline, &varies);
  if (varies) g_string_append(text, "up to ");
  spline_mesh_describe(&mesh, text);
}

// The message for one basis is: loss, growth exponent, degree, periodic, span count, breaks and wavenumbers. Without
// wavenumbers, the knots fill that part.
static void pack_basis(const SplineWindow *window, int axis, GArray *message) {
  const Basis *basis = &window->bases[axis];
  g_array_append_vals(
      message,
      (double[]){window->loss, window->growth_exponents[axis], basis->degree, basis->periodic, basis->span_count}, 5);
  g_array_append_vals(message, basis_get_breaks(basis), basis->span_count + 1);
  g_array_append_vals(message, window->wavenumbers[axis] ? window->wavenumbers[axis] : basis->knots, basis->span_count);
}

static const double *unpack_basis(const double *message, SplineWindow *window, int axis) {
  window->loss = *message++;
  window->growth_exponents[axis] = *message++;
  size_t spans = (size_t)message[2];
  window->bases[axis] = basis_create((int)message[0], message[1] != 0, (int)spans, message + 3);
  window->wavenumbers[axis] = g_memdup2(message + 4 + spans, spans * sizeof *message);
  return message + 4 + 2 * spans;
}

PetscErrorCode spline_broadcast_bases(Spline *spline, int owner_count) {
  const Problem *problem = spline->problem;
  g_autoptr(GArray) message = g_array_new(false, false, sizeof(double));
  int rank, size;
  PetscFunctionBeginUser;
  PetscCallMPI(MPI_Comm_rank(spline->comm, &rank));
  PetscCallMPI(MPI_Comm_size(spline->comm, &size));
  if (owner_count == size) PetscFunctionReturn(0);
  for (guint index = 0; index < spline->windows->len; index++)
    for (int axis = 0; axis < problem->axis_count; axis++)
      pack_basis(spline_get_window(spline, (int)index), axis, message);
  PetscCall(broadcast_array(spline->comm, message));
  const double *next = (double *)message->data, *end = next + message->len;
  while (rank >= owner_count && next < end) {
    SplineWindow *window = window_create(problem, owner_count);
    for (int axis = 0; axis < problem->axis_count; axis++) next = unpack_basis(next, window, axis);
    g_ptr_array_add(spline->windows, window);
  }
  PetscFunctionReturn(0);
}

Model spline_create_model(Spline *spline) {
  static const ModelOperations operations = {.evaluate_points = evaluate_points,
                                             .evaluate_grid = evaluate_grid,
                                             .get_resolution = get_resolution,
                                             .write = spline_write,
                                             .destroy = spline_destroy};
  return (Model){&operations, spline};
}
