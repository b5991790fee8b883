// Euler-Maruyama paths under the feedback of a value function, and the discrete adjoints of losses on them, on the CPU.
//
// The loss of a path is equation (4.5) of Li (2024), a weighted sum of five terms with p = 1 or 2:
//
//   Σ |Φᵢ₊₁ − Φᵢ + Lᵢ Δt − ∇Φᵢ·σ ΔW|ᵖ,   Σ |Rᵢ₊₁|ᵖ Δt,   G + Σ Lᵢ Δt,   |G − Φ(T)|ᵖ,   Σ |∇G − ∇Φ(T)|ᵖ,
//
// where R is the residual of the HJB equation. Its gradient passes through the whole path. A residual can also be
// differentiated alone, with its point on the path held fixed.
#pragma once

#include "control/gaussian_noise.h"
#include "control/rollout_formulas.h"

// A range of paths of one stream.
typedef struct {
  NoiseStream stream;
  int first_path, path_count;
  const double *start_deviations;  // [state] standard deviations of the initial states
  int anchor_interval;             // unless 0, every path whose index is a multiple of this starts at the mean
  double excess_noise;             // the noise and `start_deviations` are multiplied by 1 + this
} PathBlock;

typedef struct {
  ValueFunction *phi;
  PathLoss loss;
  int capacity, max_steps;
  int step_count, path_count;  // of the current block
  double *time_inputs;         // [step][time_input_count]
  bool *has_time_derivatives;  // [step] whether the time inputs include them
  // Each is [step][row][path_count]. The cost of the last step is G.
  double *states, *increments, *outputs, *scalars;
  bool *diverged;  // [path_count] such a path stays at its last bounded state, and contributes nothing
  TraceDirections directions;
  InputGradient *input_gradient;
  RolloutFormulas *formulas;
  // Each is [row][path_count], for the current step.
  struct {
    double *features, *entries, *entry_adjoints, *output_adjoints, *parameter_adjoints;
    double *costates, *direct_adjoints, *network_adjoints;  // of the states; the first is the sum of the others
    double *value_gradient, *factors, *terms;
  } work;
  GPtrArray *arrays;  // owns the arrays above
} Rollout;

// For blocks of up to `capacity` paths and `max_steps` time steps. `phi` must outlive it.
Rollout *rollout_create(ValueFunction *phi, PathLoss loss, int capacity, int max_steps);
void rollout_destroy(Rollout *rollout);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rollout, rollout_destroy)

// Sets times[step_count + 1]. Must be called before the first block, and again after any change of the weights.
void rollout_begin(Rollout *rollout, int step_count, const double *times);
// Must be called after a change of the ansatz's coefficients.
void rollout_invalidate_time_inputs(Rollout *rollout);
void rollout_simulate(Rollout *rollout, PathBlock block);

static inline double rollout_get_time(const Rollout *rollout, int step) {
  return rollout->time_inputs[(size_t)step * rollout->phi->time_input_count];
}
static inline double rollout_get_interval(const Rollout *rollout, int step) {
  return rollout_get_time(rollout, step + 1) - rollout_get_time(rollout, step);
}
static inline double *rollout_get_states(const Rollout *rollout, int step) {
  return rollout->states + (size_t)step * rollout->phi->problem->space_count * rollout->path_count;
}
static inline double *rollout_get_scalars(const Rollout *rollout, int step, int row) {
  return rollout->scalars + ((size_t)step * SCALAR_COUNT + row) * rollout->path_count;
}

static inline SimulatedPath rollout_get_path(const Rollout *rollout, int path) {
  return (SimulatedPath){rollout->scalars + path, rollout->path_count, rollout->step_count, rollout->diverged[path]};
}

// Adds the sums over the paths of each term, without its weight, and of the gradient of the loss.
void rollout_differentiate(Rollout *rollout, double terms[LOSS_TERM_COUNT], double *gradient);

// Fills residuals[path_count] with R at `step`, or with G − Φ at the last step.
void rollout_compute_residuals(Rollout *rollout, int step, double *residuals);
// Follows that, and adds the gradient of Σ factors[path] · residuals[path] by the network's weights.
void rollout_backpropagate_residuals(Rollout *rollout, int step, const double *factors, double *gradient);
