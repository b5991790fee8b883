// The HDF5 layout of a spline. The model's group has the attribute `window_count` and the groups window_0, window_1,
// ... in ascending time. Each has the attributes `degrees` and `periodic`, by axis; the datasets knots_0, knots_1, ...
// from endpoint to endpoint of each axis; and `coefficients`, a flattened row-major array [function of axis
// 0]...[field].
#include <math.h>

#include "methods/spline/model.h"

static PetscErrorCode write_window(Hdf5Group group, const SplineWindow *window) {
  int rank, degrees[SPLINE_MAX_AXES], periodic[SPLINE_MAX_AXES];
  PetscFunctionBeginUser;
  PetscCallMPI(MPI_Comm_rank(group.comm, &rank));
  for (int axis = 0; axis < window->axis_count; axis++) {
    const Basis *basis = &window->bases[axis];
    g_autofree char *name = g_strdup_printf("knots_%d", axis);
    degrees[axis] = basis->degree, periodic[axis] = basis->periodic;
    PetscCall(hdf5_write_doubles(group, name, basis->span_count + 1, basis_get_breaks(basis)));
  }
  PetscCall(hdf5_write_int_attribute(group, "degrees", window->axis_count, degrees));
  PetscCall(hdf5_write_int_attribute(group, "periodic", window->axis_count, periodic));
  PetscCall(hdf5_write_range(group, "coefficients", window_count_coefficients(window),
                             window_get_first_owned(window, rank), window_count_owned(window, rank),
                             window->coefficients));
  window_release_pages(window);
  PetscFunctionReturn(0);
}

PetscErrorCode spline_write(void *data, Hdf5Group group) {
  const Spline *spline = data;
  int count = (int)spline->windows->len;
  PetscFunctionBeginUser;
  PetscCall(hdf5_write_int_attribute(group, "window_count", 1, &count));
  for (int index = 0; index < count; index++) {
    g_autofree char *name = g_strdup_printf("window_%d", index);
    Hdf5Group window_group;
    PetscCall(hdf5_create_group(group, name, &window_group));
    PetscCall(write_window(window_group, spline_get_window(spline, index)));
    PetscCall(hdf5_close_group(&window_group));
  }
  PetscFunctionReturn(0);
}

static PetscErrorCode read_basis(Hdf5Group group, int axis, int degree, bool periodic, Basis *basis) {
  g_autofree char *name = g_strdup_printf("knots_%d", axis);
  int64_t count;
  PetscFunctionBeginUser;
  PetscCall(hdf5_get_length(group, name, &count));
  bool valid = degree >= 1 && degree <= SPLINE_MAX_DEGREE && count >= 2 && count < INT_MAX / 2;
  g_autofree double *knots = g_new(double, valid ? count : 0);
  if (valid) PetscCall(hdf5_read_range(group, name, 0, count, knots));
  for (int64_t i = 1; valid && i < count; i++)
    valid = isfinite(knots[i] - knots[i - 1]) &&
            ((i == 1 && !periodic) || i == count - 1 ? knots[i] > knots[i - 1] : knots[i] >= knots[i - 1]);
  PetscCheck(valid, group.comm, PETSC_ERR_USER_INPUT,
             "the stored spline is damaged: axis %d has degree %d and %" PetscInt64_FMT
             " knots, but needs a degree in 1..%d and at least 2 finite, ascending knots",
             axis, degree, count, SPLINE_MAX_DEGREE);
  *basis = basis_create(degree, periodic, (int)count - 1, knots);
  PetscFunctionReturn(0);
}

static PetscErrorCode read_window(Hdf5Group group, SplineWindow *window) {
  int rank, degrees[SPLINE_MAX_AXES], periodic[SPLINE_MAX_AXES];
  int64_t total;
  double expected = window->field_count;
  PetscFunctionBeginUser;
  PetscCallMPI(MPI_Comm_rank(group.comm, &rank));
  PetscCallMPI(MPI_Comm_size(group.comm, &window->owner_count));
  PetscCall(hdf5_read_int_attribute(group, "degrees", window->axis_count, degrees));
  PetscCall(hdf5_read_int_attribute(group, "periodic", window->axis_count, periodic));
  for (int axis = 0; axis < window->axis_count; axis++) {
    PetscCall(read_basis(group, axis, degrees[axis], periodic[axis], &window->bases[axis]));
    expected *= window->bases[axis].size;
  }
  PetscCall(hdf5_get_length(group, "coefficients", &total));
  PetscCheck((double)total == expected && total < PETSC_MAX_INT, group.comm, PETSC_ERR_USER_INPUT,
             "the stored spline has %" PetscInt64_FMT " coefficients where its knots need %.0f", total, expected);
  window->coefficients = g_new(double, window_count_owned(window, rank) + 1);
  PetscCall(hdf5_read_range(group, "coefficients", window_get_first_owned(window, rank),
                            window_count_owned(window, rank), window->coefficients));
  PetscFunctionReturn(0);
}

PetscErrorCode spline_read(Hdf5Group group, Spline *spline) {
  const Problem *problem = spline->problem;
  int count;
  PetscFunctionBeginUser;
  PetscCall(hdf5_read_int_attribute(group, "window_count", 1, &count));
  PetscCheck(
      count >= 1 && problem->axis_count <= SPLINE_MAX_AXES, group.comm, PETSC_ERR_USER_INPUT,
      "the stored spline is damaged: it has %d windows and %d axes, but needs at least 1 window and at most %d axes",
      count, problem->axis_count, SPLINE_MAX_AXES);
  for (int index = 0; index < count; index++) {
    g_autofree char *name = g_strdup_printf("window_%d", index);
    SplineWindow *window = window_create(problem, 0);
    Hdf5Group window_group;
    g_ptr_array_add(spline->windows, window);
    PetscCall(hdf5_open_group(group, name, &window_group));
    PetscCall(read_window(window_group, window));
    PetscCall(hdf5_close_group(&window_group));
  }
  PetscFunctionReturn(0);
}
