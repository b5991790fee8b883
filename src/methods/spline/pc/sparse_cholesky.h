// The sparse Cholesky factorisation: MUMPS if PETSc has it, and otherwise PETSc's own sequential factorisation, which
// every rank then computes redundantly.
#pragma once

#include <petscpc.h>

// Returns the number of ranks, out of `rank_count`, among which the work and the memory of a factorisation are divided.
static inline int sparse_cholesky_count_ranks(int rank_count) { return PetscDefined(HAVE_MUMPS) ? rank_count : 1; }

// With `uses_petsc_options`, -pc_type and its related options override the factorisation.
[[nodiscard]] PetscErrorCode sparse_cholesky_create_pc(MPI_Comm comm, bool uses_petsc_options, PC *pc);
// Collective. Sets `definite` to whether PCSetUp succeeded and, for a Cholesky factorisation, found no negative pivot.
[[nodiscard]] PetscErrorCode sparse_cholesky_check_definite(PC pc, bool *definite);
