// Creates and configures the TAO solver that minimises the loss of a window.
#pragma once

#include <petsctao.h>

#include "methods/spline/options.h"

// The default type is Gauss-Newton.
[[nodiscard]] PetscErrorCode optimiser_create(MPI_Comm comm, const SplineOptions *options, Tao *tao);
// Reads and validates the user's PETSc solver options before any solve. Sets `vector_count` to the approximate number
// of vectors that the solvers store.
[[nodiscard]] PetscErrorCode optimiser_check_options(const SolveContext *context, const SplineOptions *options,
                                                     int *vector_count);
