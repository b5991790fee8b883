// Solution verification by further solves: on a coarser mesh, and with short time windows. Both are collective.
#pragma once

#include "methods/spline/adapt/refinement_state.h"

// Estimates the error of refinement->best, solved on the fixed mesh, by a solve on a coarser one. Fails
// refinement->loop if the estimate is unknown or too large.
[[nodiscard]] PetscErrorCode spline_verify_fixed_mesh(SplineRefinement *refinement);

// Windows much longer than the growth time of an instability damp it, on two meshes alike. If the residuals of `level`
// suggest that, raises its estimate to its distance from a solve with short windows, and limits later windows.
[[nodiscard]] PetscErrorCode spline_verify_time_resolution(SplineLevel *level);
