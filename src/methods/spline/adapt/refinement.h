// The spline solve as a sequence of refinement levels.
#pragma once

#include "methods/spline/adapt/refinement_state.h"

// Collective. Solves on the fixed mesh, or refines to the tolerance. `solution` takes ownership of the best spline,
// which then refers to `original_problem` instead of the transformed one.
[[nodiscard]] PetscErrorCode spline_refinement_solve(SplineRefinement *refinement, const Problem *original_problem,
                                                     Solution *solution);
