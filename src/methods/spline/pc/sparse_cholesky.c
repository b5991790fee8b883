#include "methods/spline/pc/sparse_cholesky.h"

#include <glib.h>
#include <petscksp.h>

// Sets `inner` to the sequential PC inside a PCREDUNDANT, and to `pc` itself for any other type.
static PetscErrorCode get_inner_pc(PC pc, PC *inner) {
  PetscBool redundant;
  KSP ksp;
  PetscFunctionBeginUser;
  *inner = pc;
  PetscCall(PetscObjectTypeCompare((PetscObject)pc, PCREDUNDANT, &redundant));
  if (!redundant) PetscFunctionReturn(0);
  PetscCall(PCRedundantGetKSP(pc, &ksp));
  PetscCall(KSPGetPC(ksp, inner));
  PetscFunctionReturn(0);
}

// The scale of the matrix is arbitrary, so only an exact zero counts as a zero pivot.
static PetscErrorCode select_petsc_cholesky(MPI_Comm comm, PC pc) {
  int rank_count;
  PC inner;
  PetscFunctionBeginUser;
  PetscCallMPI(MPI_Comm_size(comm, &rank_count));
  if (rank_count > 1) PetscCall(PCSetType(pc, PCREDUNDANT));
  PetscCall(get_inner_pc(pc, &inner));
  PetscCall(PCSetType(inner, PCCHOLESKY));
  PetscCall(PCFactorSetMatSolverType(inner, MATSOLVERPETSC));
  PetscCall(PCFactorSetMatOrderingType(inner, MATORDERINGND));
  PetscCall(PCFactorSetZeroPivot(inner, 0));
  PetscFunctionReturn(0);
}

PetscErrorCode sparse_cholesky_create_pc(MPI_Comm comm, bool uses_petsc_options, PC *pc) {
  PetscFunctionBeginUser;
  PetscCall(PCCreate(comm, pc));
  if (PetscDefined(HAVE_MUMPS)) {
    PetscCall(PCSetType(*pc, PCCHOLESKY));
    PetscCall(PCFactorSetMatSolverType(*pc, MATSOLVERMUMPS));
  } else {
    PetscCall(select_petsc_cholesky(comm, *pc));
  }
  if (uses_petsc_options) PetscCall(PCSetFromOptions(*pc));
  PetscFunctionReturn(0);
}

// Gives 0 for other preconditioners, and for packages that do not report the inertia.
static PetscErrorCode count_negative_pivots(PC pc, PetscInt *count) {
  PetscBool cholesky;
  MatSolverType package = nullptr;
  Mat factor;
  PetscFunctionBeginUser;
  *count = 0;
  PetscCall(PetscObjectTypeCompare((PetscObject)pc, PCCHOLESKY, &cholesky));
  if (!cholesky) PetscFunctionReturn(0);
  PetscCall(PCFactorGetMatSolverType(pc, &package));
  PetscCall(PCFactorGetMatrix(pc, &factor));
  if (g_strcmp0(package, MATSOLVERPETSC) == 0) PetscCall(MatGetInertia(factor, count, nullptr, nullptr));
#if defined(PETSC_HAVE_MUMPS)
  constexpr PetscInt INFOG_NEGATIVE_PIVOTS = 12;
  if (g_strcmp0(package, MATSOLVERMUMPS) == 0) PetscCall(MatMumpsGetInfog(factor, INFOG_NEGATIVE_PIVOTS, count));
#endif
  PetscFunctionReturn(0);
}

// Rounding can produce negative pivots, which an L D L^T factorisation accepts but conjugate gradients does not.
PetscErrorCode sparse_cholesky_check_definite(PC pc, bool *definite) {
  PCFailedReason failure;
  PetscInt negative_count = 0;
  PC inner;
  PetscFunctionBeginUser;
  PetscCall(get_inner_pc(pc, &inner));
  PetscCall(PCGetFailedReason(inner, &failure));
  if (failure == PC_NOERROR) PetscCall(count_negative_pivots(inner, &negative_count));
  *definite = failure == PC_NOERROR && negative_count == 0;
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, definite, 1, MPI_C_BOOL, MPI_LAND, PetscObjectComm((PetscObject)pc)));
  PetscFunctionReturn(0);
}
