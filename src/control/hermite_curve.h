// Piecewise cubic Hermite interpolation of a vector function of time, and an ODE solver with such a curve as its dense
// output.
#pragma once

#include <glib.h>

typedef struct {
  int dimension;
  GArray *knots;  // of double, [knot][1 + 2 dimension]: time, values, derivatives; times are monotonic
} HermiteCurve;

HermiteCurve hermite_curve_create(int dimension);
void hermite_curve_clear(HermiteCurve *curve);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HermiteCurve, hermite_curve_clear)

static inline int hermite_curve_get_knot_count(const HermiteCurve *curve) {
  return (int)curve->knots->len / (1 + 2 * curve->dimension);
}
static inline double *hermite_curve_get_knot(const HermiteCurve *curve, int knot) {
  return (double *)(void *)curve->knots->data + (size_t)knot * (1 + 2 * curve->dimension);
}

void hermite_curve_append_knot(HermiteCurve *curve, double time, const double *values, const double *derivatives);
// Sets the derivatives at the knots to central differences of the values (one-sided at the ends).
void hermite_curve_estimate_derivatives(HermiteCurve *curve);
// Requires at least two knots, and extrapolates the first and last piece. `derivatives` may be null.
void hermite_curve_evaluate(const HermiteCurve *curve, double time, double *values, double *derivatives);

typedef struct {
  void (*rhs)(void *context, double time, const double *values, double *derivatives);
  void *context;
  double start_time, end_time;
  int block_count;
  const int *block_sizes;  // [block_count]; a block has one unit, and its error is relative to its maximum norm
} OdeProblem;

// Appends the solution of `ode` to an empty curve. Returns false if it diverges or exceeds the step limit.
[[nodiscard]] bool hermite_curve_integrate_ode(HermiteCurve *curve, OdeProblem ode, const double *initial_values);
