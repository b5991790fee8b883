#include "methods/fem/solver/linear_solver.h"

static const struct {
  double krylov_tolerance;  // on the relative residual, where the solver is iterative
  // PETSc's own LU does not pivot. It adds `pivot_shift` to any pivot below `zero_pivot` (static pivoting), and GMRES
  // then corrects for that perturbation.
  double zero_pivot, pivot_shift;
  int mumps_workspace_percent;  // beyond MUMPS's own estimate, for delayed pivots
} LINEAR_SOLVER = {.krylov_tolerance = 1e-8, .zero_pivot = 1e-14, .pivot_shift = 1e-9, .mumps_workspace_percent = 100};

// One evolving field has its mass matrix on the diagonal. Anything else may have a zero there, as a pressure does.
static bool needs_pivoting(const WeakForm *form) {
  return form->field_count > 1 || form->fields[0].algebraic || form->point_conditions->len > 0;
}

// Chooses among the packages that this PETSc has. Its own factors make the many triangular solves of time stepping
// several times faster, and are the fallback otherwise.
static MatSolverType choose_package(const WeakForm *form, int rank_count) {
  int dimension = form->problem->space_count;
  if (rank_count == 1 && !needs_pivoting(form) && dimension < 3) return MATSOLVERPETSC;
  if (rank_count == 1 && dimension == 1 && PetscDefined(HAVE_SUITESPARSE)) return MATSOLVERKLU;
  if (PetscDefined(HAVE_MUMPS)) return MATSOLVERMUMPS;
  if (rank_count == 1 && PetscDefined(HAVE_SUITESPARSE)) return MATSOLVERUMFPACK;
  return PetscDefined(HAVE_SUPERLU_DIST) ? MATSOLVERSUPERLU_DIST : MATSOLVERPETSC;
}

// In 1-D and 2-D, computing a nested dissection ordering takes longer than it saves, so minimum degree is used.
static PetscErrorCode tune_mumps([[maybe_unused]] PC pc, [[maybe_unused]] int dimension) {
#ifdef PETSC_HAVE_MUMPS
  enum { ICNTL_ORDERING = 7, ICNTL_WORKSPACE_PERCENT = 14, ORDERING_MINIMUM_DEGREE = 0 };
  MatSolverType package = nullptr;
  Mat factors;
  PetscCall(PCFactorGetMatSolverType(pc, &package));
  if (g_strcmp0(package, MATSOLVERMUMPS) != 0) return 0;
  PetscCall(PCFactorSetUpMatSolverType(pc));
  PetscCall(PCFactorGetMatrix(pc, &factors));
  PetscCall(MatMumpsSetIcntl(factors, ICNTL_WORKSPACE_PERCENT, LINEAR_SOLVER.mumps_workspace_percent));
  if (dimension < 3) PetscCall(MatMumpsSetIcntl(factors, ICNTL_ORDERING, ORDERING_MINIMUM_DEGREE));
#endif
  return 0;
}

static PetscErrorCode configure_lu(PC pc, MatSolverType package, bool static_pivoting) {
  PetscCall(PCSetType(pc, PCLU));
  PetscCall(PCFactorSetMatSolverType(pc, package));
  // Dirichlet rows have entries of 1 and the other rows have any scale, so by default no nonzero pivot is too small.
  if (!static_pivoting) return PCFactorSetZeroPivot(pc, 0);
  PetscCall(PCFactorSetZeroPivot(pc, LINEAR_SOLVER.zero_pivot));
  PetscCall(PCFactorSetShiftType(pc, MAT_SHIFT_INBLOCKS));
  return PCFactorSetShiftAmount(pc, LINEAR_SOLVER.pivot_shift);
}

// PETSc's own LU is sequential, so every rank factorises a copy of the whole matrix. Sets `pc` to that of the copy.
static PetscErrorCode make_redundant(PC *pc) {
  KSP sequential;
  PetscCall(PCSetType(*pc, PCREDUNDANT));
  PetscCall(PCRedundantGetKSP(*pc, &sequential));
  return KSPGetPC(sequential, pc);
}

PetscErrorCode fem_linear_solver_configure(KSP ksp, const WeakForm *form, Mat matrix) {
  char package[64];
  PC pc;
  PetscBool has_pc_type;
  int rank_count;
  PetscCallMPI(MPI_Comm_size(PetscObjectComm((PetscObject)ksp), &rank_count));
  PetscCall(PetscOptionsHasName(nullptr, nullptr, "-pc_type", &has_pc_type));
  g_strlcpy(package, choose_package(form, rank_count), sizeof package);
  if (!has_pc_type)
    PetscCall(PetscOptionsGetString(nullptr, nullptr, "-pc_factor_mat_solver_type", package, sizeof package, nullptr));
  bool is_builtin = g_str_equal(package, MATSOLVERPETSC), static_pivoting = is_builtin && needs_pivoting(form);
  PetscCall(KSPSetType(ksp, has_pc_type || static_pivoting ? KSPGMRES : KSPPREONLY));
  PetscCall(KSPSetTolerances(ksp, LINEAR_SOLVER.krylov_tolerance, PETSC_DEFAULT, PETSC_DEFAULT, PETSC_DEFAULT));
  PetscCall(KSPGetPC(ksp, &pc));
  if (is_builtin && rank_count > 1 && !has_pc_type) PetscCall(make_redundant(&pc));
  PetscCall(configure_lu(pc, package, static_pivoting));
  PetscCall(KSPSetFromOptions(ksp));
  if (!matrix || has_pc_type) return 0;
  PetscCall(KSPSetOperators(ksp, matrix, matrix));
  return tune_mumps(pc, form->problem->space_count);
}
