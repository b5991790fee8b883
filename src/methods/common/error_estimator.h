// A posteriori error estimation by Richardson's argument, from the distance between the solutions on two refinement
// levels, and extrapolation of the observed convergence rate. All errors are relative L2 norms.
#pragma once

// If a refinement multiplies an error by this or more, convergence has stagnated.
constexpr double STAGNATION_RATIO = 0.9;
// Above this estimate a solution is pre-asymptotic, so its estimate cannot be ranked against another.
constexpr double UNRESOLVED_ERROR = 1e-2;

// If each refinement multiplies the error by `ratio`, the finer of two solutions `distance` apart has the error
// distance * ratio / (1 - ratio). Returns `safety_factor` times that, but at least `min_factor` times `distance`.
double error_estimate_from_distance(double distance, double ratio, double safety_factor, double min_factor);

// One point of a work-precision diagram. The unit of work is the method's.
typedef struct {
  double work, estimate;
} ConvergenceRecord;

// Returns the rate r at which estimate ~ work^-r between two records.
double convergence_get_rate(ConvergenceRecord earlier, ConvergenceRecord later);
// Returns the factor on later.work at which that rate reaches `tolerance`, or infinity if the estimate did not fall.
double convergence_extrapolate_work(ConvergenceRecord earlier, ConvergenceRecord later, double tolerance);
