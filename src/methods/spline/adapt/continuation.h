// Continuation (homotopy) methods, for when the optimiser fails or finds a poor minimum from the initial guess.
#pragma once

#include "methods/spline/adapt/refinement_state.h"

// Collective. Tries each method that applies to the newly solved refinement->last, and replaces that level if the
// method does better.
[[nodiscard]] PetscErrorCode spline_continuation_recover(SplineRefinement *refinement);
