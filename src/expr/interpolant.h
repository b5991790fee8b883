// Tensor-product cubic spline interpolation, built from graph nodes so that it can be differentiated exactly.
//
// The spline is C² with not-a-knot end conditions, so it reproduces cubics. It extrapolates linearly beyond the grid.
#pragma once

#include "expr/expr.h"

constexpr int INTERPOLANT_MAX_AXES = 4;

typedef struct {
  int axis_count;
  int counts[INTERPOLANT_MAX_AXES];  // knot counts, with one extra beyond each end; 1 along a constant axis
  Expr knots[INTERPOLANT_MAX_AXES];  // lookup tables
  Expr hermite_data;                 // lookup table of mixed derivatives, [knot of each axis][subset of axes]
} Interpolant;

// coordinates[axis][counts[axis]] must ascend. `values` is in row-major order: the last axis varies fastest.
Interpolant interpolant_create(Graph *graph, int axis_count, const int *counts, double *const *coordinates,
                               const double *values);
Expr interpolant_apply(Graph *graph, const Interpolant *interpolant, const Expr *arguments);
