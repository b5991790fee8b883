// Newton's method with a line search for a steady problem, by PETSc's SNES.
#pragma once

#include <petscsnes.h>

#include "methods/fem/solver/level_state.h"

// Collective. Creates the SNES and reads its options. `matrix` is nullptr if they are only to be checked.
[[nodiscard]] PetscErrorCode fem_newton_create_snes(MPI_Comm comm, const FemOptions *options, bool lags_jacobian,
                                                    Mat matrix, SNES *snes);
// Collective. Solves, and records the last iterate in the model. Divergence is reported in the statistics.
[[nodiscard]] PetscErrorCode fem_newton_solve(LevelState *state);
