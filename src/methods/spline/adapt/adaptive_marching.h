// Adaptive time marching: each window gets its own knots, degrees and length (time step), and is accepted or rejected
// by its local error indicator.
#pragma once

#include "methods/spline/solver/window_solver.h"

// Collective. Marches to the end of time, or until marching->statistics->status reports a failure.
[[nodiscard]] PetscErrorCode adaptive_marching_run(MPI_Comm comm, const TimeMarching *marching, WindowSolver *solver);
