// The controller of the finite element refinement: the next mesh and time step tolerance, and the stopping criteria.
#pragma once

#include "methods/fem/adapt/refinement_state.h"

// Sets refinement->next from refinement->last, and stops refinement->loop if that level should not be solved.
void fem_controller_select_next_level(FemRefinement *refinement);
// Sets the members of `inputs` that let a solve start from `coarser`, the previous solved level or nullptr.
void fem_controller_set_warm_start(const FemLevel *coarser, FemSolveInputs *inputs);
