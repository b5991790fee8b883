// A polynomial basis in time in which the Gauss-Newton matrix of a window is nearly block diagonal, with one spatial
// problem for each mode.
#pragma once

#include "methods/spline/space/space.h"

// Requires a box with at least two space axes, one cell in time, and strong conditions at only one end of time, which
// need no recombination.
bool temporal_modes_are_supported(const SplineSpace *space);
// Allocates modes[mode][basis function]. Mode k is free in the same fields as basis function k.
[[nodiscard]] PetscErrorCode temporal_modes_compute(SplineSpace *space, double **modes);
// Collective. Converts `x` from modal to B-spline coefficients, or applies the `transpose` of that map.
[[nodiscard]] PetscErrorCode temporal_modes_transform(SplineSpace *space, const double *modes, bool transpose, Vec x);
