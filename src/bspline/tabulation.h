// Quadrature points on one axis, and the cached tabulations of B-spline bases at them.
#pragma once

#include <glib.h>

#include "bspline/basis.h"
#include "bspline/contraction.h"

typedef struct {
  int count;
  double *coordinates, *weights;  // [count]; the coordinates ascend, except in a scattered patch
  // If positive, there is a single point, at the upper endpoint, whose tables give the periodic jump u(upper) -
  // u(lower) of the derivatives below this order. Their columns wrap from the last function to the first. At most
  // (degree + 1)/2.
  int jump_order;
  // If set, there is a single point, at a C^0 knot. The table of order 1 gives the first derivative from the left, and
  // that of order 2 the first derivative from the right.
  bool at_interface;
  GPtrArray *tabulations;
} AxisPoints;

// Returns the composite Gauss-Legendre rule on breaks[interval_count + 1]. Each nonempty interval is split into
// `subdivisions` equal subintervals with `gauss_count` points each.
AxisPoints axis_points_create_gauss(int interval_count, const double *breaks, int subdivisions, int gauss_count);
// Returns points of weight 1 at coordinates[count].
AxisPoints axis_points_create(int count, const double *coordinates);
void axis_points_destroy(AxisPoints *points);
// Translates the points and the bases of their tabulations by `distance`, so that all tables remain valid.
void axis_points_shift(AxisPoints *points, double distance);
// Returns the index of the first point with a coordinate >= x, or `count`.
int axis_points_find_lower_bound(const AxisPoints *points, double x);

typedef struct Tabulation Tabulation;

// Returns the tabulation of `basis`. It is owned by `points`, and shared by all bases with the same knots.
Tabulation *axis_points_get_tabulation(AxisPoints *points, const Basis *basis);

// Derivative `order` of the basis recombined by ends[2], or of the B-splines if `ends` is nullptr.
typedef struct {
  const EndConstraint *ends;
  int order;
} BasisDerivative;

// Tables are computed on first use and owned by the tabulation. Below, w_q are the quadrature weights.

// b_i(x_q)
const BasisTable *tabulation_get_values(Tabulation *tabulation, BasisDerivative derivative);
// w_q b_i(x_q)
const BasisTable *tabulation_get_weighted_values(Tabulation *tabulation, BasisDerivative derivative);
// w_q a_i(x_q) b_j(x_q) in column i stride + j. The columns are distinct if `stride` is at least 2 degree, or at least
// the number of functions in use.
const BasisTable *tabulation_get_products(Tabulation *tabulation, BasisDerivative a, BasisDerivative b, int stride);
// w_q a_m(x_q) b_m(x_q) for the linear combinations modes[m][function] of a one-cell basis. `modes` must have the same
// values in every call on a tabulation.
const BasisTable *tabulation_get_mode_products(Tabulation *tabulation, BasisDerivative a, BasisDerivative b,
                                               const double *modes);
// h^order b_i(x_q), where h is the width of the cell.
const BasisTable *tabulation_get_scaled_values(Tabulation *tabulation, BasisDerivative derivative);
// For a single point at endpoint `side`: the change in the fixed coefficients that increases L_condition u by 1.
const BasisTable *tabulation_get_dual_values(Tabulation *tabulation, const EndConstraint *end, int side, int condition);

// Returns the banded Gram matrix gram[i][degree + j - i] = sum_q w_q a_i(x_q) b_j(x_q), with i modulo the size of the
// basis. The caller frees it.
double *tabulation_assemble_gram(Tabulation *tabulation, BasisDerivative a, BasisDerivative b);
