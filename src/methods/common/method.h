// The interface of a solution method. A solve has no global state, so solves can be nested.
//
// Bad input is raised collectively on the context's communicator as PETSC_ERR_USER_INPUT, and gives exit status 2. Any
// other error gives status 1. An unfinished solve is not an error: it returns a Solution with `converged` false.
#pragma once

#include "methods/common/solve_context.h"
#include "model/model.h"

// `solver` is the method's private state, which `prepare` allocates and `release` frees.
typedef struct Method {
  const char *name;
  // Reads every option of the method, including PETSc's, and rejects a problem that it cannot solve. It is cheap.
  PetscErrorCode (*prepare)(const SolveContext *context, void **solver);
  // Appends the text of -check: the initial discretisation and the memory that it needs.
  PetscErrorCode (*describe)(void *solver, GString *text);
  // Treats a stop signal like an exceeded deadline.
  PetscErrorCode (*solve)(void *solver, Solution *solution);
  PetscErrorCode (*release)(void *solver);
  // Reads what ModelOperations.write stored in `group`.
  PetscErrorCode (*load)(const SolveContext *context, Hdf5Group group, Model *model);
  // Called between `prepare` and `solve` with the groups "model" and "state" of a checkpoint, which any number of ranks
  // may have written. The solve then continues from that state.
  PetscErrorCode (*resume)(void *solver, Hdf5Group model, Hdf5Group state);
  unsigned features;  // the mask of supported features; `prepare` is never called for a problem with others
} Method;
