// The L2 error of a model against the problem's exact solution.
#pragma once

#include "model/model.h"
#include "problem/problem.h"

// Collective. errors[field] = |u - exact| / |exact| in the L2 norm over space and time, or the root mean square of u if
// the exact solution is zero. The entries of fields without an exact solution are not written.
[[nodiscard]] PetscErrorCode error_norms_compute(MPI_Comm comm, const Problem *problem, const Solution *solution,
                                                 double *errors);
