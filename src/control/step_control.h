// What a training step derives from the sums over its batch: the loss, the threshold of the robust residual loss,
// gradient clipping, and whether the batch is valid. Shared by the CPU and the GPU, which takes many steps unattended.
#pragma once

#include "control/path_loss.h"

typedef struct {
  double huber_factor;           // the Huber threshold, as a multiple of the mean residual
  double residual_smoothing;     // the weight of a batch in the running mean of the residuals
  double max_norm_ratio;         // gradients are clipped at this multiple of their mean norm
  double norm_smoothing;         // the weight of a batch in that running mean
  double max_diverged_fraction;  // of the paths of a valid batch, exclusive
} StepControlParameters;

INLINE_FUNCTION StepControlParameters get_step_control_parameters(void) {
  const StepControlParameters parameters = {3, 0.1, 2, 0.05, 0.5};
  return parameters;
}

// Exponential moving averages over the batches so far. Each is 0 until it has a first value.
typedef struct {
  double residual;       // the magnitude of one weighted residual
  double gradient_norm;  // after clipping
} RunningMeans;

typedef struct {
  double terms[LOSS_TERM_COUNT];  // means over the paths that did not diverge, without the terms' weights
  double loss, gradient_norm;
  double diverged_fraction;
} BatchResult;

INLINE_FUNCTION double update_running_mean(double mean, double value, double smoothing) {
  return mean + (mean > 0 ? smoothing : 1) * (value - mean);
}

INLINE_FUNCTION double get_huber_threshold(RunningMeans means) {
  return means.residual > 0 ? get_step_control_parameters().huber_factor * means.residual : INFINITY;
}

// From sums[PATH_SUM_COUNT] over all `path_count` paths. Updates the mean residual.
INLINE_FUNCTION BatchResult summarize_batch(const PathLoss *loss, double residual_weight, int path_count,
                                            const double *sums, double gradient_norm, RunningMeans *means) {
  BatchResult result = {{0}, 0, gradient_norm, sums[SUM_DIVERGED] / path_count};
  means->residual = update_running_mean(means->residual, sums[SUM_RESIDUAL_SIZES] / fmax(sums[SUM_RESIDUALS], 1.0),
                                        get_step_control_parameters().residual_smoothing);
  UNROLLED for (int i = 0; i < LOSS_TERM_COUNT; i++) {
    result.terms[i] = sums[i] / (path_count - sums[SUM_DIVERGED]);
    result.loss +=
        result.terms[i] * (loss->weights[i] + (i == LOSS_HJB || i == LOSS_FINAL_VALUE ? residual_weight : 0));
  }
  return result;
}

// An invalid batch leads to a rollback instead of a step.
INLINE_FUNCTION bool is_batch_valid(const BatchResult *result) {
  return result->diverged_fraction < get_step_control_parameters().max_diverged_fraction &&
         fabs(result->loss + result->gradient_norm) < INFINITY;
}

// Returns the factor that clips a gradient of this norm, and updates the mean norm.
INLINE_FUNCTION double clip_gradient_norm(double norm, RunningMeans *means) {
  const StepControlParameters parameters = get_step_control_parameters();
  if (!(norm > 0)) return 1;
  const double clipped = means->gradient_norm > 0 ? fmin(norm, parameters.max_norm_ratio * means->gradient_norm) : norm;
  means->gradient_norm = update_running_mean(means->gradient_norm, clipped, parameters.norm_smoothing);
  return clipped / norm;
}
