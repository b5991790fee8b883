// Levenberg-Marquardt as a TAO solver, for a dense Jacobian with up to some tens of thousands of columns. It minimises
// |r|². Its state persists from one solve to the next, so the residuals may change in between, but not their number.
#pragma once

#include <petsctao.h>

#include "solvers/normal_equations.h"

#define TAOLEVENBERGMARQUARDT "lm"

// The caller may change this between steps.
typedef struct {
  double damping;      // λ, as a fraction of the mean diagonal entry of JᵀJ; it starts at 1
  int deflation_rank;  // of the next step; see solvers/deflation.h
} LevenbergMarquardtState;

[[nodiscard]] PetscErrorCode levenberg_marquardt_register(void);
// Collective. For a solver of this type, before it solves.
[[nodiscard]] PetscErrorCode levenberg_marquardt_set_problem(Tao tao, LeastSquaresProblem problem);
// nullptr for a solver of another type.
LevenbergMarquardtState *levenberg_marquardt_get_state(Tao tao);
