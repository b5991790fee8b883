#include "solvers/tao_defaults.h"

PetscErrorCode tao_create_unlimited(MPI_Comm comm, TaoType type, Tao *tao) {
  PetscFunctionBegin;
  PetscCall(TaoCreate(comm, tao));
  PetscCall(TaoSetType(*tao, type));
  PetscCall(TaoSetTolerances(*tao, 0, 0, 0));
  PetscCall(TaoSetMaximumIterations(*tao, INT_MAX));
  PetscCall(TaoSetMaximumFunctionEvaluations(*tao, INT_MAX));
  PetscCall(TaoSetFromOptions(*tao));
  PetscFunctionReturn(0);
}
