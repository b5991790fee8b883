// The method of lines: implicit time stepping of the semi-discrete equations by PETSc's TS, with Radau IIA by default.
#pragma once

#include <petscts.h>

#include "methods/fem/solver/level_state.h"

// Collective. Creates the TS and reads its options. `matrix` is nullptr if they are only to be checked.
[[nodiscard]] PetscErrorCode time_stepping_create_ts(MPI_Comm comm, const FemOptions *options, Mat matrix, TS *ts);
// Collective. Integrates over the time interval, and records every stage in the model. An early stop is reported in
// the statistics.
[[nodiscard]] PetscErrorCode time_stepping_solve(LevelState *state);
