// The finite element solve on one refinement level.
#pragma once

#include "methods/fem/solver/level_state.h"

// Collective. `comm` has the first ranks of the solve, among them all that hold cells of inputs->initial_guess.
[[nodiscard]] PetscErrorCode level_solver_solve(MPI_Comm comm, const FemSolveInputs *inputs);

// Collective. Reads and checks PETSc's SNES, TS and KSP options, without solving.
[[nodiscard]] PetscErrorCode level_solver_check_options(const FemOptions *options);
// Not collective. Sets up the equations on the mesh `spec`, and so rejects boundary conditions without a weak form.
[[nodiscard]] PetscErrorCode level_solver_check_equations(const FemOptions *options, const MeshSpec *spec);
