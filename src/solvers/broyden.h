// The self-scaled Broyden method as a TAO type: a quasi-Newton method with a dense inverse Hessian, distributed by
// rows, for up to a few thousand unknowns. The matrix persists between solves, so the objective may change slightly
// between them.
#pragma once

#include <petsctao.h>

#define TAOSELFSCALEDBROYDEN "ssbroyden"

PetscErrorCode broyden_register(void);

// Returns whether the solver is of this type and its inverse Hessian approximation is not the identity.
bool broyden_has_inverse_hessian(Tao tao);
// Collective. Get and set inverse_hessian[n][n], which is replicated on every rank.
PetscErrorCode broyden_get_inverse_hessian(Tao tao, double *inverse_hessian);
PetscErrorCode broyden_set_inverse_hessian(Tao tao, const double *inverse_hessian);
