// Differential dynamic programming (DDP): the optimal trajectory of a control problem without its noise, and the
// quadratic expansion of the value function about that trajectory.
#pragma once

#include "control/value_ansatz.h"

// The cost is cubic in the number of states.
constexpr int DDP_MAX_STATES = 128;

// Computes the trajectory, the expansion and the layer thickness of a BASE_DDP ansatz. Returns false if no minimum was
// found. `left_saddle` is set if the iteration had to be perturbed off a saddle point, so the minimum may not be
// unique.
[[nodiscard]] bool ddp_solve(const Problem *problem, ValueAnsatz *ansatz, bool *left_saddle);

// After ddp_solve, computes the feature scales and the output scale of `ansatz` for initial states with standard
// deviations start_deviations[state]. state_spreads[state] receives the standard deviation of each state about the
// trajectory, averaged over time. Returns false if the covariance diverges or the quadratic term vanishes.
[[nodiscard]] bool ddp_compute_scales(const Problem *problem, ValueAnsatz *ansatz, const double *start_deviations,
                                      double *state_spreads);
