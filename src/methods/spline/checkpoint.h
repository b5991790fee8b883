// Checkpoint and restart of a spline refinement.
#pragma once

#include "methods/spline/adapt/refinement_state.h"

// Collective over `comm`, whose ranks include those of `current`: the level in progress on the refinement's mesh or to
// its target, or nullptr. Does nothing until some window has been solved.
[[nodiscard]] PetscErrorCode spline_checkpoint_write(const SplineRefinement *refinement, MPI_Comm comm,
                                                     SplineLevel *current);
// Collective. Restores a new `refinement`. The stored `current` level becomes refinement->partial.
[[nodiscard]] PetscErrorCode spline_checkpoint_read(SplineRefinement *refinement, Hdf5Group model_group,
                                                    Hdf5Group state_group);
