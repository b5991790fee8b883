// The initial iterate of a window: the projection of a guess, corrected to satisfy the strong conditions.
#pragma once

#include "methods/spline/space/space.h"

typedef struct SplineInitialGuess SplineInitialGuess;

// Collective. The guess u is the first available of: `guess`, the previous window, -guess, the initial data extended as
// a constant in time, and the mean of the Dirichlet data. It is replaced by u + perturbation (u + mean(|u|)/2).
[[nodiscard]] PetscErrorCode initial_guess_create(SplineSpace *space, const SplineWindow *guess, double perturbation,
                                                  SplineInitialGuess **initial);
[[nodiscard]] PetscErrorCode initial_guess_destroy(SplineInitialGuess **initial);
// Collective. Sets `x`. If some data are not finite, sets the empty `failure` to their statement and location.
[[nodiscard]] PetscErrorCode initial_guess_compute(SplineInitialGuess *initial, Vec x, GString *failure);
