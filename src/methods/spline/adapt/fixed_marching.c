#include "methods/spline/adapt/fixed_marching.h"

static PetscErrorCode solve_window(MPI_Comm comm, const TimeMarching *marching, WindowSolver *solver,
                                   WindowSolveInputs *inputs) {
  const SplineMesh *mesh = marching->mesh;
  int index = mesh->options->backwards ? mesh->window_count - 1 - inputs->window_index : inputs->window_index;
  SplineWindow *window = spline_mesh_create_window(mesh, index, comm_get_size(comm));
  WindowSolveResult result;
  PetscFunctionBeginUser;
  inputs->window = window, inputs->previous = time_marching_get_last_window(marching);
  PetscCall(window_solver_solve(solver, inputs, &result));
  window_destroy(window);
  if (result.status > marching->statistics->status) time_marching_set_status(marching, result.status, result.message);
  if (result.window) PetscCall(time_marching_append_window(comm, marching, result.window, result.loss));
  PetscFunctionReturn(0);
}

// The user's mesh is solved to rounding. On a uniform mesh of a refinement, the windows share the tolerance.
PetscErrorCode fixed_marching_run(MPI_Comm comm, const TimeMarching *marching, WindowSolver *solver) {
  const SplineMesh *mesh = marching->mesh;
  const SplineOptions *options = mesh->options;
  WindowSolveInputs inputs = {.mesh = *mesh,
                              .guess = time_marching_get_interrupted_window(marching),
                              .window_index = marching->statistics->finished_windows,
                              .tolerance = options->fixed_mesh ? 0 : options->tolerance / mesh->window_count};
  PetscFunctionBeginUser;
  if (marching->coarser && !options->allows_marching) {
    inputs.guess = spline_get_window(marching->coarser, 0);
    inputs.perturbation = mesh->problem->time_axis < 0 ? marching->perturbation : 0;
  }
  while (inputs.window_index < mesh->window_count && marching->statistics->status <= MARCHING_STALLED) {
    PetscCall(solve_window(comm, marching, solver, &inputs));
    inputs.window_index++, inputs.guess = nullptr;
  }
  PetscFunctionReturn(0);
}
