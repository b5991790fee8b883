// The linear solver of the Gauss-Newton steps: a Krylov method on the matrix-free Hessian, with a preconditioner that a
// cost model selects and updates.
#pragma once

#include <petsctao.h>

#include "methods/spline/loss/objective.h"

typedef struct SplineLinearSolver SplineLinearSolver;

// Collective. `window_count` windows remain to be solved. iterations[type] is the largest iteration count seen with
// each preconditioner, initially 0. The solver reads and updates it, so that it carries over from one mesh to the next.
[[nodiscard]] PetscErrorCode spline_linear_solver_create(const SolveContext *context, SplineObjective *objective,
                                                         int window_count, int iterations[PRECONDITIONER_COUNT],
                                                         SplineLinearSolver **solver);
[[nodiscard]] PetscErrorCode spline_linear_solver_destroy(SplineLinearSolver **solver);
// Sets the Hessian of `tao` and, for a Newton-type method, the preconditioner and the convergence test of its KSP.
[[nodiscard]] PetscErrorCode spline_linear_solver_attach(SplineLinearSolver *solver, Tao tao);
// Call this when the objective has moved to the next window.
void spline_linear_solver_advance_window(SplineLinearSolver *solver);
