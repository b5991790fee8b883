// The losses of rollout.h for one path, shared by the CPU and the GPU. The rest of a time step is symbolic, in
// rollout_formulas.h.
#pragma once

#include "base/host_device.h"

enum { LOSS_BSDE, LOSS_HJB, LOSS_COST, LOSS_FINAL_VALUE, LOSS_FINAL_GRADIENT, LOSS_TERM_COUNT };
// What a batch sums after those terms: its diverged paths, and the count and magnitudes of its pointwise residuals.
enum { SUM_DIVERGED = LOSS_TERM_COUNT, SUM_RESIDUALS, SUM_RESIDUAL_SIZES, PATH_SUM_COUNT };

// Multiples of their respective scales at which costates and residual magnitudes are clipped.
enum { COSTATE_CLIP_FACTOR = 3, RESIDUAL_CLIP_FACTOR = 3 };

typedef struct {
  double weights[LOSS_TERM_COUNT];
  int power;
  bool random_walk;  // paths have no drift, and the BSDE term has the Hamiltonian in place of L
  // If positive, the variance of the cost's gradient is reduced: the base of Φ supplies a control variate, a path whose
  // cost exceeds Φ by more than this has a smaller weight, and costates are clipped.
  double clip_scale;
  const double *state_scales;  // [state] for the norm of a costate
} PathLoss;

// The scalars of a time step: Φ, the cost, the expected decrease of Φ, and ∇Φ·σ ΔW.
enum { SCALAR_VALUE, SCALAR_COST, SCALAR_DECAY, SCALAR_CONTROL_VARIATE, SCALAR_COUNT };
// The lengths of the time steps after and before a point. The latter is the quadrature weight of its HJB term.
enum { CLOCK_INTERVAL, CLOCK_RESIDUAL_WEIGHT, CLOCK_COUNT };
// The derivatives of the loss by Φ and by the step's own BSDE term, and the weight of the path.
enum { FACTOR_VALUE, FACTOR_BSDE, FACTOR_PATH, FACTOR_COUNT };

// A path with a larger value has diverged. The square of this bound is still finite in single precision.
INLINE_FUNCTION bool is_bounded(double value) { return fabs(value) < 1e15; }

typedef struct {
  const double *scalars;  // [step][SCALAR_COUNT], with entries `stride` apart
  size_t stride;
  int step_count;
  bool diverged;
} SimulatedPath;

INLINE_FUNCTION double path_get_scalar(SimulatedPath path, int step, int row) {
  return path.scalars[((size_t)step * SCALAR_COUNT + row) * path.stride];
}

INLINE_FUNCTION double path_compute_weight(const PathLoss *loss, SimulatedPath path) {
  double excess_cost = -path_get_scalar(path, 0, SCALAR_VALUE);
  for (int step = 0; loss->clip_scale > 0 && step <= path.step_count; step++)
    excess_cost += path_get_scalar(path, step, SCALAR_COST) - path_get_scalar(path, step, SCALAR_CONTROL_VARIATE);
  return path.diverged ? 0 : loss->clip_scale > 0 ? 1 / hypot(1.0, fmax(excess_cost, 0.0) / loss->clip_scale) : 1;
}

// Returns the BSDE term of the time step that starts at `step`, and stores the derivative of its weighted value.
INLINE_FUNCTION double path_compute_bsde_term(const PathLoss *loss, SimulatedPath path, int step, double *derivative) {
  *derivative = 0;
  if (step < 0 || step == path.step_count || path.diverged) return 0;
  const double defect = path_get_scalar(path, step + 1, SCALAR_VALUE) - path_get_scalar(path, step, SCALAR_VALUE) +
                        path_get_scalar(path, step, SCALAR_DECAY) - path_get_scalar(path, step, SCALAR_CONTROL_VARIATE);
  *derivative = loss->weights[LOSS_BSDE] * (loss->power == 1 ? (defect > 0) - (defect < 0) : 2 * defect);
  return loss->power == 1 ? fabs(defect) : defect * defect;
}

// Returns the same term, and sets FACTOR_VALUE and FACTOR_BSDE in `factors`, whose entries are `path.stride` apart.
INLINE_FUNCTION double path_set_bsde_factors(const PathLoss *loss, SimulatedPath path, int step, double *factors) {
  double derivative, previous_derivative;
  const double term = path_compute_bsde_term(loss, path, step, &derivative);
  path_compute_bsde_term(loss, path, step - 1, &previous_derivative);
  factors[FACTOR_BSDE * path.stride] = derivative;
  factors[FACTOR_VALUE * path.stride] = previous_derivative - derivative;
  return term;
}

// Returns `value`, or 0 if it is not finite or its path has weight 0.
INLINE_FUNCTION double mask_path_value(double weight, double value) {
  return (weight > 0) & (fabs(value) < 1e300) ? value : 0;
}

// Under a near-optimal policy the costate is close to the weighted ∇Φ, so only its deviation from that is clipped.
INLINE_FUNCTION double costate_compute_deviation(const PathLoss *loss, double weight, double costate, double gradient) {
  return costate - loss->weights[LOSS_COST] * weight * gradient;
}

// Returns the clipping threshold for the norm of that deviation, with each state scaled by `state_scales`.
INLINE_FUNCTION double costate_get_clipping_threshold(const PathLoss *loss) {
  return COSTATE_CLIP_FACTOR * loss->clip_scale * loss->weights[LOSS_COST];
}

INLINE_FUNCTION bool costate_needs_clipping(const PathLoss *loss, double squared_norm) {
  return squared_norm > costate_get_clipping_threshold(loss) * costate_get_clipping_threshold(loss);
}

INLINE_FUNCTION double costate_get_clipped_fraction(const PathLoss *loss, double squared_norm) {
  return 1 - costate_get_clipping_threshold(loss) / sqrt(squared_norm);
}

// A robust loss on HJB residuals at every `stride`-th time, differentiated with their points held fixed.
typedef struct {
  double weight;  // 0 if there is no such loss
  int stride;
  bool is_only_loss;         // no gradient passes through the paths
  bool includes_final_time;  // whose residual is G − Φ(T)
  double huber_threshold;    // or infinity
} ResidualLoss;

// The times with residuals shift from batch to batch.
INLINE_FUNCTION int residual_get_first_step(ResidualLoss loss, uint32_t batch_index) {
  return (int)(batch_index % loss.stride);
}

INLINE_FUNCTION double residual_get_quadrature_weight(ResidualLoss loss, double previous_time, double next_time) {
  return loss.stride * ((next_time - previous_time) / 2);
}

// Adds r = value · quadrature_weight to sums[PATH_SUM_COUNT], and returns the derivative of the loss by `value`. That
// of the pseudo-Huber loss is x / (1 + x²)^½, with x = r / huber_threshold. Beside a cost term the power is ¾, which
// makes the loss redescending, because early in training a few paths go far from the DDP trajectory.
INLINE_FUNCTION double residual_accumulate_loss(ResidualLoss loss, bool diverged, double value,
                                                double quadrature_weight, int term, double *sums) {
  const double residual = diverged ? 0 : value * quadrature_weight, x = residual / loss.huber_threshold;
  const double root = sqrt(1 + x * x), max_size = RESIDUAL_CLIP_FACTOR * loss.huber_threshold;
  sums[term] += fabs(residual);
  sums[SUM_RESIDUALS]++, sums[SUM_RESIDUAL_SIZES] += fabs(residual) < max_size ? fabs(residual) : max_size;
  return loss.weight * quadrature_weight * x / (loss.is_only_loss ? root : root * sqrt(root));
}

// Counts the path if it diverged. Otherwise adds its cost, unless its adjoint has done so.
INLINE_FUNCTION void path_accumulate_totals(ResidualLoss loss, SimulatedPath path, double *sums) {
  sums[SUM_DIVERGED] += path.diverged;
  for (int step = 0; loss.is_only_loss && !path.diverged && step <= path.step_count; step++)
    sums[LOSS_COST] += path_get_scalar(path, step, SCALAR_COST);
}
