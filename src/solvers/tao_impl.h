// Helpers for the implementations of TAO types.
#pragma once

#include <petsc/private/taoimpl.h>

#include "solvers/petsc_compat.h"

// The operations of a TAO type. Those that it does not need are null.
typedef struct {
  PetscErrorCode (*set_up)(Tao tao), (*solve)(Tao tao), (*destroy)(Tao tao);
  PetscErrorCode (*set_from_options)(Tao tao, OptionItems items);
} TaoTypeOperations;

// Sets the operations of a new solver, and sets tao->data to a copy of `data`, which the destroy operation must free.
static inline PetscErrorCode tao_install_type(Tao tao, TaoTypeOperations operations, const void *data, size_t size) {
  PetscFunctionBegin;
  PetscCall(PetscMalloc(size, &tao->data));
  PetscCall(PetscMemcpy(tao->data, data, size));
  tao->ops->setup = operations.set_up, tao->ops->solve = operations.solve, tao->ops->destroy = operations.destroy;
  tao->ops->setfromoptions = operations.set_from_options;
  PetscFunctionReturn(0);
}

// Creates the work vectors of a line search method. `origin` holds the iterate from which the search starts.
static inline PetscErrorCode tao_create_search_vectors(Tao tao, Vec *origin) {
  PetscFunctionBegin;
  if (!tao->gradient) PetscCall(VecDuplicate(tao->solution, &tao->gradient));
  if (!tao->stepdirection) PetscCall(VecDuplicate(tao->solution, &tao->stepdirection));
  if (!*origin) PetscCall(VecDuplicate(tao->solution, origin));
  PetscFunctionReturn(0);
}

// Logs the current iterate, runs the monitors, and runs the convergence test unless the solver has already stopped.
static inline PetscErrorCode tao_report_iterate(Tao tao, PetscReal loss, PetscReal gradient_norm) {
  PetscFunctionBegin;
  PetscCall(TaoLogConvergenceHistory(tao, loss, gradient_norm, 0, tao->ksp_its));
  PetscCall(TaoMonitor(tao, tao->niter, loss, gradient_norm, 0, tao->step));
  if (tao->reason == TAO_CONTINUE_ITERATING) PetscCall(tao->ops->convergencetest(tao, tao->cnvP));
  PetscFunctionReturn(0);
}
