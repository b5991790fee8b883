// Minimises the least-squares loss of one window at a time. Consecutive windows that are translates in time reuse the
// tabulations, star forests, operators and preconditioner.
#pragma once

#include "methods/spline/adapt/time_marching.h"

typedef struct WindowSolver WindowSolver;

typedef struct {
  SplineMesh mesh;               // the mesh of `window`, or a mesh of windows like it
  const SplineWindow *window;    // the bases
  const SplineWindow *previous;  // that supplies the initial conditions, or nullptr
  const SplineWindow *guess;     // the initial guess, or nullptr
  double perturbation;           // relative, of the initial guess; see initial_guess_create
  int window_index;              // the number of windows solved before
  double tolerance;              // on the Gauss-Newton step
  int max_iterations;            // of Gauss-Newton unless -tao_max_it is given; 0 for the default
} WindowSolveInputs;

typedef struct {
  MarchingStatus status;
  char message[sizeof((MarchingStatistics){}.message)];  // the reason, unless MARCHING_SOLVED
  SplineWindow *window;  // the last iterate, which the caller owns; nullptr with MARCHING_NOT_FINITE
  int iterations;
  double loss;
} WindowSolveResult;

// All functions that return a PetscErrorCode are collective over `comm`.
[[nodiscard]] PetscErrorCode window_solver_create(MPI_Comm comm, const TimeMarching *marching, WindowSolver **solver);
[[nodiscard]] PetscErrorCode window_solver_destroy(WindowSolver **solver);
[[nodiscard]] PetscErrorCode window_solver_solve(WindowSolver *solver, const WindowSolveInputs *inputs,
                                                 WindowSolveResult *result);

// These refer to the last window solved.

// Sets norms[field] to the root mean square of the solution minus its initial guess. Call it at most once per solve.
[[nodiscard]] PetscErrorCode window_solver_compute_update_norms(WindowSolver *solver, double *norms);
// Calls error_indicator_measure on the solution.
[[nodiscard]] PetscErrorCode window_solver_evaluate_indicator(WindowSolver *solver, double *norms);
// Calls error_indicator_set_wavenumbers, after window_solver_evaluate_indicator.
void window_solver_get_wavenumbers(const WindowSolver *solver, const double *reference_norms, SplineWindow *window);
