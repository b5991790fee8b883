#include "methods/common/error_estimator.h"

#include <math.h>

static constexpr double MIN_ESTIMATE = 1e-15;  // the rounding error of any solution

double error_estimate_from_distance(double distance, double ratio, double safety_factor, double min_factor) {
  ratio = fmin(ratio, STAGNATION_RATIO);
  double estimate = distance * fmax(safety_factor * ratio / (1 - ratio), min_factor);
  return fmax(fmin(estimate, fmax(distance, 1)), MIN_ESTIMATE);
}

double convergence_get_rate(ConvergenceRecord earlier, ConvergenceRecord later) {
  return log(earlier.estimate / later.estimate) / log(later.work / earlier.work);
}

double convergence_extrapolate_work(ConvergenceRecord earlier, ConvergenceRecord later, double tolerance) {
  double rate = convergence_get_rate(earlier, later);
  return rate <= 0 ? INFINITY : pow(later.estimate / tolerance, 1 / rate);
}
