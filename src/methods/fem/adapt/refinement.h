// The finite element solve as a sequence of refinement levels.
#pragma once

#include "methods/fem/adapt/refinement_state.h"

// Collective. Solves on the fixed mesh, or refines to the tolerance. `solution` takes ownership of the best model.
[[nodiscard]] PetscErrorCode fem_refinement_solve(FemRefinement *refinement, Solution *solution);
