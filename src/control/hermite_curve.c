// The ODE solver is the classical fourth-order Runge-Kutta method. Its step size is controlled by the embedded
// third-order method that replaces the last stage by the derivative at the end of the step.
#include "control/hermite_curve.h"

#include <math.h>
#include <string.h>

// Parameters of the step size controller. Steps are fractions of the whole time interval.
typedef struct {
  int max_attempts;       // accepted and rejected steps
  double rtol, min_norm;  // the error of a block is compared with rtol · max(norm, min_norm)
  double initial_step, min_step, max_step;
  double safety_factor;          // multiplies the step ratio that the error estimate predicts
  double min_ratio, max_ratio;   // of successive steps
  double final_stretch;          // a step is lengthened by up to this factor to reach the end time
  double max_error_at_min_step;  // relative to the tolerance
} RungeKuttaParameters;

static constexpr RungeKuttaParameters STEP_CONTROL = {
    .max_attempts = 1500,
    .rtol = 1e-6,
    .min_norm = 1e-12,
    .initial_step = 1e-4,
    .min_step = 1e-10,
    .max_step = 1.0 / 32,
    .safety_factor = 0.85,
    .min_ratio = 0.1,
    .max_ratio = 3,
    .final_stretch = 1.01,
    .max_error_at_min_step = 1e3,
};

HermiteCurve hermite_curve_create(int dimension) {
  return (HermiteCurve){dimension, g_array_new(FALSE, FALSE, sizeof(double))};
}

void hermite_curve_clear(HermiteCurve *curve) { g_clear_pointer(&curve->knots, g_array_unref); }

void hermite_curve_append_knot(HermiteCurve *curve, double time, const double *values, const double *derivatives) {
  g_array_append_val(curve->knots, time);
  g_array_append_vals(curve->knots, values, curve->dimension);
  g_array_append_vals(curve->knots, derivatives, curve->dimension);
}

void hermite_curve_estimate_derivatives(HermiteCurve *curve) {
  const int knot_count = hermite_curve_get_knot_count(curve), dimension = curve->dimension;
  for (int knot = 0; knot < knot_count; knot++) {
    const double *previous = hermite_curve_get_knot(curve, MAX(knot - 1, 0)),
                 *next = hermite_curve_get_knot(curve, MIN(knot + 1, knot_count - 1));
    for (int i = 1; i <= dimension; i++)
      hermite_curve_get_knot(curve, knot)[dimension + i] = (next[i] - previous[i]) / (next[0] - previous[0]);
  }
}

static int find_piece(const HermiteCurve *curve, double time) {
  int low = 0, high = hermite_curve_get_knot_count(curve) - 1;
  const bool is_ascending = hermite_curve_get_knot(curve, high)[0] > hermite_curve_get_knot(curve, low)[0];
  while (high - low > 1) {
    const int middle = (low + high) / 2;
    *((time < hermite_curve_get_knot(curve, middle)[0]) == is_ascending ? &high : &low) = middle;
  }
  return low;
}

void hermite_curve_evaluate(const HermiteCurve *curve, double time, double *values, double *derivatives) {
  const int piece = find_piece(curve, time), dimension = curve->dimension;
  const double *a = hermite_curve_get_knot(curve, piece) + 1, *b = hermite_curve_get_knot(curve, piece + 1) + 1;
  const double length = b[-1] - a[-1], s = (time - a[-1]) / length, r = 1 - s;
  const double value_weight = s * s * (3 - 2 * s), left_weight = length * s * r * r, right_weight = -length * s * s * r;
  for (int i = 0; i < dimension; i++)
    values[i] = a[i] + value_weight * (b[i] - a[i]) + left_weight * a[dimension + i] + right_weight * b[dimension + i];
  const double value_derivative = 6 * s * r / length;
  for (int i = 0; derivatives && i < dimension; i++) {
    derivatives[i] =
        value_derivative * (b[i] - a[i]) + r * (1 - 3 * s) * a[dimension + i] + s * (3 * s - 2) * b[dimension + i];
  }
}

// Takes one Runge-Kutta step. stages[0] is the derivative at its start, and stages[4] receives the derivative at its
// end.
static void take_runge_kutta_step(OdeProblem ode, int dimension, double time, double step, const double *from,
                                  double *to, double *stages[5]) {
  static constexpr double NODES[] = {0, 0.5, 0.5, 1};
  for (int stage = 1; stage < 4; stage++) {
    for (int i = 0; i < dimension; i++) to[i] = from[i] + NODES[stage] * step * stages[stage - 1][i];
    ode.rhs(ode.context, time + NODES[stage] * step, to, stages[stage]);
  }
  for (int i = 0; i < dimension; i++)
    to[i] = from[i] + step / 6 * (stages[0][i] + 2 * (stages[1][i] + stages[2][i]) + stages[3][i]);
  ode.rhs(ode.context, time + step, to, stages[4]);
}

// Returns the estimated local error, relative to the tolerance.
static double estimate_step_error(OdeProblem ode, double step, const double *to, double *const stages[5]) {
  double max_error = 0;
  for (int block = 0, i = 0; block < ode.block_count; block++) {
    double norm = STEP_CONTROL.min_norm, error = 0, total = 0;
    for (const int end = i + ode.block_sizes[block]; i < end; i++) {
      norm = MAX(norm, fabs(to[i]));
      error = MAX(error, fabs(stages[3][i] - stages[4][i]));
      total += to[i] + stages[4][i];
    }
    if (!isfinite(total)) return INFINITY;
    max_error = MAX(max_error, fabs(step) / 6 * error / (STEP_CONTROL.rtol * norm));
  }
  return max_error;
}

bool hermite_curve_integrate_ode(HermiteCurve *curve, OdeProblem ode, const double *initial_values) {
  const int dimension = curve->dimension;
  const double duration = ode.end_time - ode.start_time;
  g_autofree double *work = g_new(double, 7 * (size_t)dimension);
  double *from = memcpy(work, initial_values, dimension * sizeof *initial_values), *to = work + dimension, *stages[5];
  for (int i = 0; i < 5; i++) stages[i] = work + (size_t)(2 + i) * dimension;
  ode.rhs(ode.context, ode.start_time, from, stages[0]);
  hermite_curve_append_knot(curve, ode.start_time, from, stages[0]);
  double progress = 0, step_fraction = STEP_CONTROL.initial_step;
  for (int attempt = 0; attempt < STEP_CONTROL.max_attempts && progress < 1; attempt++) {
    const bool is_last = progress + STEP_CONTROL.final_stretch * step_fraction >= 1;
    if (is_last) step_fraction = 1 - progress;
    take_runge_kutta_step(ode, dimension, ode.start_time + progress * duration, step_fraction * duration, from, to,
                          stages);
    const double error = estimate_step_error(ode, step_fraction * duration, to, stages);
    // The minimum step may cross a discontinuity of the right-hand side, as where a control reaches its bound.
    if (error <= 1 || (step_fraction <= STEP_CONTROL.min_step && error < STEP_CONTROL.max_error_at_min_step)) {
      progress = is_last ? 1 : progress + step_fraction;
      hermite_curve_append_knot(curve, is_last ? ode.end_time : ode.start_time + progress * duration, to, stages[4]);
      memcpy(from, to, dimension * sizeof *from);
      memcpy(stages[0], stages[4], dimension * sizeof *from);
    } else if (step_fraction <= STEP_CONTROL.min_step) {
      return false;
    }
    step_fraction *=
        CLAMP(STEP_CONTROL.safety_factor * pow(error, -0.25), STEP_CONTROL.min_ratio, STEP_CONTROL.max_ratio);
    step_fraction = CLAMP(step_fraction, STEP_CONTROL.min_step, STEP_CONTROL.max_step);
  }
  return progress == 1;
}
