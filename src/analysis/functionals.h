// Functionals of a solution: integrals, maxima and minima of expressions over the domain or parts of its boundary.
#pragma once

#include "model/model.h"
#include "problem/problem.h"

typedef struct {
  MPI_Comm comm;
  const Problem *problem;
  Model model;
  double tolerance;      // relative
  GPtrArray *materials;  // the Geometry of each material, if integrands may jump between them; otherwise null
} FunctionalContext;

// Collective. `time` is ignored for a steady problem.
[[nodiscard]] PetscErrorCode functional_evaluate(const FunctionalContext *context, const Reduction *reduction,
                                                 double time, double *value);
