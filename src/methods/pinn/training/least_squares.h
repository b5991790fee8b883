// The residuals at a collocation's points as a least-squares problem in the weights that it trains.
#pragma once

#include "methods/pinn/loss/collocation.h"
#include "solvers/normal_equations.h"

typedef struct {
  const Ansatz *ansatz;
  Collocation *collocation;
  GArray *jacobian_seconds;  // gets the time of each block of the Jacobian, unless it is nullptr
  DenseAlgebra algebra;      // set with the problem
} CollocationResiduals;

// For the collocation's present number of points. `residuals` must outlive the problem, whose callbacks set the
// weights of the ansatz.
LeastSquaresProblem collocation_residuals_get_problem(CollocationResiduals *residuals, const PinnOptions *options);
