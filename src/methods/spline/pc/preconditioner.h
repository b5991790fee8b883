// The interface of the preconditioners for the Gauss-Newton matrix. All return zero in the fixed coefficients.
#pragma once

#include "methods/spline/loss/objective.h"

typedef struct {
  double setup, apply;  // on the busiest rank, in the multiplications of a tensor operator
  double bytes;         // the maximum over the ranks; infinite if the matrix exceeds the preconditioner's size limits
} PreconditionerCosts;

// A factorisation is `modal` if it is created with `modes`. It then factors the diagonal blocks of the matrix in the
// basis of temporal modes, and acts on coefficients in that basis.
typedef struct {
  PreconditionerCosts (*estimate_costs)(const SplineObjective *objective, bool modal);
  PetscErrorCode (*create)(SplineObjective *objective, const double *modes, void **data);
  // Computes the preconditioner from the matrix at the state of the space.
  PetscErrorCode (*set_up)(void *data);
  PetscErrorCode (*apply)(void *data, Vec residual, Vec correction);
  PetscErrorCode (*destroy)(void *data);
} SplinePreconditioner;

extern const SplinePreconditioner band_preconditioner, sparse_preconditioner, diagonal_preconditioner;
