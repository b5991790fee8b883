// Quadrature in space and time over the cells and steps of a solution, for norms and for scans of the data.
#pragma once

#include "methods/fem/model.h"

typedef enum {
  FEM_QUADRATURE_GAUSS,         // Gauss points for norms, at times drawn equally from every step
  FEM_QUADRATURE_ASSEMBLY,      // the points and the stage times at which the solve evaluated the equations
  FEM_QUADRATURE_QUASI_RANDOM,  // a low-discrepancy scan of every cell, uniform in time
} FemQuadratureKind;

// Collective. Returns this rank's points in space and time. All ranks together have at least
// `min_count`, except for the Gauss points of a steady problem.
WeightedPoints fem_model_create_quadrature(const FemModel *model, double min_count, FemQuadratureKind kind);
