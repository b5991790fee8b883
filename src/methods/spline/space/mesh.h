// A piecewise uniform tensor-product mesh of the whole space-time domain, its partition into time windows, and models
// of its work and memory.
#pragma once

#include "methods/spline/options.h"
#include "methods/spline/space/window.h"

typedef struct {
  const Problem *problem;
  const SplineOptions *options;
  int cells[SPLINE_MAX_AXES], degrees[SPLINE_MAX_AXES];  // the cells in time are those of all windows together
  int window_count;
} SplineMesh;

// Limits on the work of a solve, in quadrature points. The first amount is always allowed. Beyond it, the projected
// total must not exceed the second.
constexpr double SPLINE_UNCONDITIONAL_WORK = 1e7;
constexpr double SPLINE_MAX_PROJECTED_WORK = 1e11;

// Returns the mesh that -spline_cells and -spline_degree give.
SplineMesh spline_mesh_create_fixed(const Problem *problem, const SplineOptions *options);
// Returns the mesh for an a posteriori estimate: about two thirds of the cells on each axis. An axis that cannot be
// coarsened is refined instead, so that the meshes differ on every axis.
SplineMesh spline_mesh_coarsen(const SplineMesh *mesh, const SplineOptions *options);

// Returns the bases of window `index`, without coefficients. Indices ascend in time, even when marching backwards.
SplineWindow *spline_mesh_create_window(const SplineMesh *mesh, int index, int owner_count);
// Returns the quadrature rule of the loss along `axis` of `window`.
AxisPoints spline_mesh_create_points(const SplineMesh *mesh, const SplineWindow *window, int axis);

// These counts refer to the largest window. They are doubles because they can exceed any integer type.
double spline_mesh_count_axis_functions(const SplineMesh *mesh, int axis);
double spline_mesh_count_axis_points(const SplineMesh *mesh, int axis);
double spline_mesh_count_unknowns(const SplineMesh *mesh);
double spline_mesh_count_points(const SplineMesh *mesh);

// Returns how many of `max_ranks` ranks to use for a window with `point_count` quadrature points.
int spline_choose_rank_count(const SplineOptions *options, double point_count, int max_ranks);
// Returns the work of one window, in quadrature points.
double spline_mesh_estimate_window_work(const SplineMesh *mesh);
// Returns the bytes needed on each of `ranks` ranks, excluding a factorisation.
double spline_mesh_estimate_bytes(const SplineMesh *mesh, int ranks);
// Returns whether the mesh fits in memory and in PetscInt. If not, appends the predicate of a message to `reason`.
bool spline_mesh_check_size(const SplineMesh *mesh, int ranks, GString *reason);

// Appends the cell counts, the degrees and the window count to `text`.
void spline_mesh_describe(const SplineMesh *mesh, GString *text);
