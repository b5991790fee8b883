// A solved spline: a sequence of time windows, and its implementation of Model.
#pragma once

#include "methods/spline/space/mesh.h"
#include "model/model.h"
#include "problem/problem.h"

// The windows ascend in time. If a solve stopped early, the last state is extended as a constant to the end of time.
typedef struct {
  MPI_Comm comm;
  const Problem *problem;
  GPtrArray *windows;     // of SplineWindow; not empty
  guint spilled_count;    // the windows that have been considered for out-of-core storage
  size_t resident_bytes;  // of the coefficients of the remaining windows
} Spline;

Spline *spline_create(MPI_Comm comm, const Problem *problem);
void spline_destroy(void *spline);
static inline SplineWindow *spline_get_window(const Spline *spline, int index) { return spline->windows->pdata[index]; }
// Takes ownership of a solved window. The coefficients of earlier windows may move out of core.
void spline_append_window(Spline *spline, SplineWindow *window);

// Collective. Gives the ranks from `owner_count` on the windows of rank 0, without coefficients.
[[nodiscard]] PetscErrorCode spline_broadcast_bases(Spline *spline, int owner_count);
// Returns the size of the (degree + 1)-point Gauss rule along `axis`: the sum over the windows in time, and the maximum
// in space.
double spline_count_axis_points(const Spline *spline, int axis);
// Returns a mesh with the largest cell counts and degrees of any window, and sets `varies` if the windows differ in
// them.
SplineMesh spline_get_mesh(const Spline *spline, bool *varies);
void spline_describe(const Spline *spline, GString *text);
// Returns the index of the window that contains `time`; at a shared endpoint, the later one.
int spline_find_window(const Spline *spline, double time);

// The model takes ownership of `spline`.
Model spline_create_model(Spline *spline);

[[nodiscard]] PetscErrorCode spline_write(void *spline, Hdf5Group group);
[[nodiscard]] PetscErrorCode spline_read(Hdf5Group group, Spline *spline);
