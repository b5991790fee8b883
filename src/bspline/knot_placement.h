// Knot placement on one axis by error equidistribution, from the local wavenumbers of a computed solution.
#pragma once

#include <glib.h>

#include "bspline/basis.h"

// The local wavenumber k = (|d^p u| / U)^(1/p) on each span of `basis`, for a spline u of degree p and reference norm
// U.
typedef struct {
  const Basis *basis;
  const double *wavenumbers;  // [span_count]
  double growth_exponent;     // k is proportional to this power of p: 0 for a wave, 1 near a pole
} WavenumberProfile;

// Constraints on a knot vector. Each array holds doubles in ascending order.
typedef struct {
  GArray *required_knots;   // including both endpoints
  GArray *discontinuities;  // of the problem's data, including both endpoints; or nullptr
  int smoothness;           // the basis is C^(smoothness - 1) at a discontinuity
  bool periodic;
  GArray *interfaces;    // where the basis is only C^0
  GArray *focus_points;  // where cells are at most `focus_width` wide; or nullptr
  double focus_width;
} KnotConstraints;

// Returns the predicted relative L2 approximation error of `basis`, whose interval must lie within the profile's.
double profile_estimate_error(WavenumberProfile profile, const Basis *basis);
// Returns the width over which one polynomial of `degree` attains the relative `error` at the largest wavenumber.
double profile_estimate_max_cell_width(WavenumberProfile profile, int degree, double error);

// Returns the smoothly graded basis with the fewest cells, but at least `min_cells`, that attains about `error`.
Basis basis_create_equidistributed(WavenumberProfile profile, KnotConstraints constraints, int degree, double error,
                                   int min_cells);
// Returns the basis with `cells_per_interval` equal cells between consecutive required knots.
Basis basis_create_uniform(KnotConstraints constraints, int degree, int cells_per_interval);
// Returns the basis on `breaks` (doubles), with the knot multiplicities that discontinuities and interfaces require.
Basis basis_create_constrained(KnotConstraints constraints, int degree, const GArray *breaks);
