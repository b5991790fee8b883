// The Cole-Hopf transform, as an independent check of a value function. If H = H(0) + f(0)·p − |σᵀp|²/2λ, the transform
// exp(−Φ/λ) makes the HJB equation linear, and the Feynman-Kac formula gives Φ = −λ log E[exp(−cost/λ)] over
// uncontrolled paths. By Girsanov's theorem the paths of any policy can be used instead (importance sampling), with the
// control variate subtracted from the cost. The expectation does not depend on the policy.
#pragma once

#include "control/policy_evaluation.h"

// Returns λ, which is computed and verified at random points, or NaN if the transform does not apply.
double cole_hopf_find_temperature(const Problem *problem);

// Estimates Φ at the initial state. Returns NaN if the effective sample size is too small for a reliable estimate.
MeanEstimate cole_hopf_estimate_value(double temperature, int path_count, const PathCost *costs);
