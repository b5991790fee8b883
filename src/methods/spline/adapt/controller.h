// The controller of the spline refinement: the error target of each level, and the stopping criteria.
#pragma once

#include "methods/spline/adapt/refinement_state.h"

// Returns the target of the first adaptive level.
ErrorTarget spline_controller_get_initial_target(const SplineOptions *options);
// Returns the fixed mesh, or else a mesh of windows like the first adaptive one.
SplineMesh spline_controller_get_initial_mesh(const Problem *problem, const SplineOptions *options);

// Makes refinement->last the best level, unless the present one is better.
void spline_controller_update_best(SplineRefinement *refinement);
// Stops refinement->loop if there should be no level after refinement->last. If that level was solved, also sets the
// mesh, target and rank count of the next, with which an interrupted refinement restarts.
void spline_controller_select_next_level(SplineRefinement *refinement);
