// Time marching through the windows of a given mesh.
#pragma once

#include "methods/spline/solver/window_solver.h"

// Collective. A window in which the optimiser stalls is kept, and marching continues from it.
[[nodiscard]] PetscErrorCode fixed_marching_run(MPI_Comm comm, const TimeMarching *marching, WindowSolver *solver);
