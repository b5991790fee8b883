// Simulates the closed-loop paths of a control problem under the feedback policy of any model of its value function.
#pragma once

#include "model/model.h"

// Collective, with the same `options` on every rank. `costs` and `trace` are as in policy_simulate_paths. For a
// model on a -domain, states outside it are projected onto it.
[[nodiscard]] PetscErrorCode model_simulate_paths(const Problem *problem, Model model, SimulationOptions options,
                                                  PathCost *costs, double *trace);
