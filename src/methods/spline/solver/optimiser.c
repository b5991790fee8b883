#include "methods/spline/solver/optimiser.h"

#include "methods/spline/pc/sparse_cholesky.h"
#include "solvers/gauss_newton.h"

constexpr int QUASI_NEWTON_ITERATIONS = 100000;
constexpr double QUASI_NEWTON_GRADIENT_REDUCTION = 1e-12;
constexpr int GAUSS_NEWTON_VECTORS = 12;
constexpr int VECTORS_PER_HISTORY_ENTRY = 4;  // for the memory estimate
static const char LBFGS_HISTORY_SIZE[] = "50";
static const char HISTORY_OPTION[] = "-tao_lmvm_mat_lmvm_hist_size";

// The loss is small long before the solution is accurate, so the absolute gradient tolerance is disabled.
PetscErrorCode optimiser_create(MPI_Comm comm, const SplineOptions *options, Tao *tao) {
  char type[64] = TAOGAUSSNEWTON;
  PetscBool has_explicit_history;
  PetscFunctionBeginUser;
  PetscCall(gauss_newton_register());
  if (options->uses_petsc_options)
    PetscCall(PetscOptionsGetString(nullptr, nullptr, "-tao_type", type, sizeof type, nullptr));
  bool gauss_newton = g_str_equal(type, TAOGAUSSNEWTON);
  PetscCall(TaoCreate(comm, tao));
  PetscCall(TaoSetType(*tao, type));
  PetscCall(TaoSetTolerances(*tao, 0, 0, gauss_newton ? 0 : QUASI_NEWTON_GRADIENT_REDUCTION));
  PetscCall(TaoSetMaximumFunctionEvaluations(*tao, PETSC_MAX_INT));
  if (!gauss_newton) PetscCall(TaoSetMaximumIterations(*tao, QUASI_NEWTON_ITERATIONS));
  // PETSc's default L-BFGS history of 5 needs many times more iterations, and can only be changed through an option.
  PetscCall(PetscOptionsHasName(nullptr, nullptr, HISTORY_OPTION, &has_explicit_history));
  if (g_str_equal(type, TAOLMVM) && !has_explicit_history)
    PetscCall(PetscOptionsSetValue(nullptr, HISTORY_OPTION, LBFGS_HISTORY_SIZE));
  if (options->uses_petsc_options) PetscCall(TaoSetFromOptions(*tao));
  PetscFunctionReturn(0);
}

PetscErrorCode optimiser_check_options(const SolveContext *context, const SplineOptions *options, int *vector_count) {
  Tao tao;
  PC pc;
  PetscInt history = 0;
  PetscBool unsupported, gauss_newton;
  PetscFunctionBeginUser;
  PetscCall(optimiser_create(context->comm, options, &tao));
  PetscCall(PetscObjectTypeCompareAny((PetscObject)tao, &unsupported, TAOBRGN, TAOPOUNDERS, TAOLCL, TAOSSILS, TAOSSFLS,
                                      TAOASILS, TAOASFLS, TAOIPM, TAOPDIPM, TAOADMM, TAOALMM, TAOSHELL, ""));
  if (unsupported)
    PetscCall(options_raise_error(context->options, "-tao_type",
                                  "this solver needs more than a loss and its derivatives; try %s or lmvm",
                                  TAOGAUSSNEWTON));
  PetscCall(PetscObjectTypeCompare((PetscObject)tao, TAOGAUSSNEWTON, &gauss_newton));
  if (!gauss_newton && (context->problem->data || context->problem->unknown_count))
    PetscCall(options_raise_error(context->options, "-tao_type", "-data and -unknown need %s", TAOGAUSSNEWTON));
  PetscCall(PetscOptionsGetInt(nullptr, nullptr, HISTORY_OPTION, &history, nullptr));
  *vector_count = GAUSS_NEWTON_VECTORS + VECTORS_PER_HISTORY_ENTRY * (int)history;
  PetscCall(TaoDestroy(&tao));
  if (options->solver != SOLVER_SPARSE) PetscFunctionReturn(0);
  PetscCall(sparse_cholesky_create_pc(context->comm, true, &pc));
  PetscCall(PCDestroy(&pc));
  PetscFunctionReturn(0);
}
