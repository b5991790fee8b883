// Monte Carlo evaluation of a feedback policy, with the Euler-Maruyama scheme:
//
//   z ← z + f Δt + σ ΔW,   cost = G(z(T)) + Σ L Δt, with L at the left end of each step.
#pragma once

#include "control/gaussian_noise.h"
#include "problem/problem.h"

// The callback computes ∇Φ as gradient[state][path_count] at points[axis][path_count], which all have the same time.
// The states are finite, but may lie outside the -domain. Returning false aborts the simulation.
typedef struct {
  bool (*gradient)(void *data, int path_count, const double *points, double *gradient);
  void *data;
} Policy;

typedef struct {
  NoiseStream stream;
  int first_path, path_count;  // range of global path indices
  int step_count;
  double noise_scale;  // multiplies the problem's σ
  bool random_start;   // whether initial states are sampled; otherwise they are all the mean
} SimulationOptions;

typedef struct {
  double cost;             // NaN if the path diverged
  double control_variate;  // Σ ∇Φ·σ ΔW: has mean zero, and for an accurate Φ explains most of the cost's variance
} PathCost;

// Computes costs[path_count] and, unless it is null, trajectories[step_count + 1][axis][path_count]. A diverged path
// stays at its last finite state. Returns false if the policy aborted the simulation.
bool policy_simulate_paths(const Problem *problem, Policy policy, SimulationOptions options, PathCost *costs,
                           double *trajectories);

// Samples values[state][path_count] with mean 0 and standard deviation `deviation_scale`. They are uniform if the
// problem's initial distribution is, and otherwise normal.
void policy_sample_initial_deviates(const Problem *problem, NoiseStream stream, int first_path, int path_count,
                                    double deviation_scale, double *values);
// Samples the states in points[axis][path_count] from the initial distribution, with its standard deviations multiplied
// by `deviation_scale`.
void policy_sample_initial_states(const Problem *problem, NoiseStream stream, int first_path, int path_count,
                                  double deviation_scale, double *points);

typedef struct {
  double mean, standard_error;  // NaN if any path diverged
  int diverged_count;
} MeanEstimate;

// Estimates the expected cost, with variance reduction by the control variate.
MeanEstimate policy_estimate_mean_cost(int path_count, const PathCost *costs);
