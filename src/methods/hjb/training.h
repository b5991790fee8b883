// Training of a value function: Adam on resampled batches, driven by TAO, with validation, rollback and checkpoints.
#pragma once

#include "methods/hjb/initialisation.h"

// Reads TAO's options, and raises an error for a type other than Adam.
[[nodiscard]] PetscErrorCode hjb_check_solver_options(const SolveContext *context);

// Collective. Continues from the checkpoint in `archive` unless that is null. Leaves the best weights in the
// initialisation's Φ, and sets the solution's history, error estimate, timings and status.
[[nodiscard]] PetscErrorCode hjb_train(const HjbOptions *options, const HjbInitialisation *initialisation,
                                       StateArchive *archive, Solution *solution);
