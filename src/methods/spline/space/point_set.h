// Scattered quadrature points, namely cut-cell rules and measurements, as patches for tensor operators.
#pragma once

#include "methods/spline/space/window.h"
#include "problem/problem.h"

// The part of a window's grid that belongs to this rank.
typedef struct {
  const GridPatch *patch;
  const double (*bounds)[2];  // [axis] the half-open interval that it covers
  double *global_scalars;
} LocalSubdomain;

typedef struct {
  Expr key;  // identifies the set within its SplineQuadrature
  AxisPoints points[SPLINE_MAX_AXES];
  GridPatch patch;
} ScatteredPoints;

// Returns the cut-cell rule of `term` on the local cells of `window` times the local rule in time, with
// POINT_DATA_NORMAL.
ScatteredPoints *scattered_points_create_for_term(LocalSubdomain subdomain, const Problem *problem,
                                                  const SplineWindow *window, const Term *term);
// Returns the local rows of -data, with weight 1 and the auxiliary fields of the measurements.
ScatteredPoints *scattered_points_create_for_data(LocalSubdomain subdomain, const Problem *problem,
                                                  const SplineWindow *window);
void scattered_points_destroy(void *set);
