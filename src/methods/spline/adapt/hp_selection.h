// hp selection: the knots (h), the degrees (p) and the time step of a window, from the local wavenumbers of a nearby
// solution. The functions that return a window give it bases and no coefficients.
#pragma once

#include "methods/spline/adapt/time_marching.h"

typedef struct {
  const Problem *problem;
  const SplineOptions *options;
  int rank_count;
  ErrorTarget target;
  double start_time, end_time;   // in the order of solving: the window's start, and its latest possible end
  const SplineWindow *coarser;   // the previous level's window, which the result must refine; or nullptr
  const SplineWindow *previous;  // the preceding window, whose bases are reused where adequate; or nullptr
} HpParameters;

int hp_get_max_degree(const Problem *problem, const SplineOptions *options, int axis);

// Returns coarse uniform bases, for when nothing is known about the solution.
SplineWindow *hp_select_initial_window(const HpParameters *hp);
// Returns the cheapest bases that are predicted to meet hp->target. `source` must have wavenumbers.
SplineWindow *hp_select_window(const HpParameters *hp, const SplineWindow *source);
// Returns bases like those of a window on which the optimiser failed, with half the time step if windows are time
// steps, and with more cells on the other axes if `refines_cells`.
SplineWindow *hp_select_fallback_window(const HpParameters *hp, const SplineWindow *failed, bool refines_cells);

// Returns the error indicator of a solved window, from its wavenumbers and its loss: a relative L2 error.
double hp_estimate_error(const Problem *problem, const SplineWindow *window);
// Returns the window's quadrature points per unit of time.
double hp_estimate_work_rate(const HpParameters *hp, const SplineWindow *window);
// Returns the mesh that consists of windows like this one, for estimates of cost.
SplineMesh hp_get_equivalent_mesh(const HpParameters *hp, const SplineWindow *window);
