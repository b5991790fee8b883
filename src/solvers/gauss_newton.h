// The damped Gauss-Newton method (with a backtracking line search) as a TAO type. The objective is a sum of squares,
// and its Hessian callback provides the Gauss-Newton matrix. The solver's KSP computes the steps, with a PC that the
// caller sets.
#pragma once

#include <petsctao.h>

#define TAOGAUSSNEWTON "gaussnewton"

PetscErrorCode gauss_newton_register(void);
// Sets the target `accuracy`, which is the relative error in each block component of the solution. Also sets the
// iteration limit, unless `max_iterations` is 0 or the user has set -tao_max_it. Has no effect on a solver of another
// type.
PetscErrorCode gauss_newton_set_limits(Tao tao, PetscReal accuracy, PetscInt max_iterations);
