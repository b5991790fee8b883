// Checkpoint and restart of a finite element refinement.
#pragma once

#include "methods/fem/adapt/refinement_state.h"

// Collective over `comm`, whose ranks include all that hold cells. `current` is the level in progress, or the next.
[[nodiscard]] PetscErrorCode fem_checkpoint_write(const FemRefinement *refinement, MPI_Comm comm,
                                                  const FemLevel *current);
// Collective. Restores a new `refinement`. The stored `current` level becomes refinement->next.
[[nodiscard]] PetscErrorCode fem_checkpoint_read(FemRefinement *refinement, Hdf5Group model_group,
                                                 Hdf5Group state_group);
