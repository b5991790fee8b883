// The CPU implementation: one step a call, in blocks of paths that stay in cache.
#include "control/rollout_backend.h"

#include <string.h>

// The trace directions of a block should stay in the second-level cache.
constexpr int BLOCK_BYTES = 1 << 18;
// The capacity of a block is a multiple of this.
constexpr int MIN_BLOCK_PATHS = 16;
// A residual loss has long formulas, which are slow on few paths.
constexpr int MIN_RESIDUAL_BLOCK_PATHS = 32;
constexpr int MAX_BLOCK_PATHS = 128;

// The clock follows the gradient and the sums over the paths in one reduction.
enum { SUM_CLOCK = PATH_SUM_COUNT, REDUCED_SUM_COUNT };

typedef struct {
  RolloutBackend head;
  RolloutBackendOptions options;
  Rollout *rollout;
  int weight_count;
  double *gradient, *sums;  // one allocation
  double *residuals;        // [capacity]
} CpuRollout;

static int choose_block_capacity(const RolloutBackendOptions *options) {
  const bool has_residuals = options->residuals.weight > 0;
  const bool has_trace = has_residuals || options->loss.weights[LOSS_HJB] > 0;
  const int channel_count = FIRST_DIRECTION + (has_trace ? options->phi->problem->control->noise_count : 0);
  const int path_bytes = channel_count * network_get_shape(options->phi->network)->widths[0] *
                         (int)(options->precision == PRECISION_SINGLE ? sizeof(float) : sizeof(double));
  const int capacity = CLAMP(BLOCK_BYTES / path_bytes / MIN_BLOCK_PATHS * MIN_BLOCK_PATHS,
                             has_residuals ? MIN_RESIDUAL_BLOCK_PATHS : MIN_BLOCK_PATHS, MAX_BLOCK_PATHS);
  return CLAMP(options->max_path_count, 1, capacity);
}

static void accumulate_residuals(CpuRollout *backend, int step, double quadrature_weight, int term) {
  Rollout *rollout = backend->rollout;
  double *values = backend->residuals;
  rollout_compute_residuals(rollout, step, values);
  for (int k = 0; k < rollout->path_count; k++) {
    values[k] = residual_accumulate_loss(backend->options.residuals, rollout->diverged[k], values[k], quadrature_weight,
                                         term, backend->sums);
  }
  rollout_backpropagate_residuals(rollout, step, values, backend->gradient);
}

static void accumulate_block(CpuRollout *backend, PathBlock block, const double *times) {
  Rollout *rollout = backend->rollout;
  const ResidualLoss residuals = backend->options.residuals;
  rollout_simulate(rollout, block);
  if (!residuals.is_only_loss) rollout_differentiate(rollout, backend->sums, backend->gradient);
  for (int step = residual_get_first_step(residuals, block.stream.round);
       residuals.weight > 0 && step < rollout->step_count; step += residuals.stride) {
    const double quadrature_weight =
        residual_get_quadrature_weight(residuals, times[MAX(step - 1, 0)], times[step + 1]);
    accumulate_residuals(backend, step, quadrature_weight, LOSS_HJB);
  }
  if (residuals.includes_final_time) accumulate_residuals(backend, rollout->step_count, 1, LOSS_FINAL_VALUE);
  for (int k = 0; k < block.path_count; k++)
    path_accumulate_totals(residuals, rollout_get_path(rollout, k), backend->sums);
}

static void accumulate_batch(CpuRollout *backend, const RolloutStep *step) {
  const RankGroup ranks = backend->options.ranks;
  const size_t length = (size_t)backend->weight_count + REDUCED_SUM_COUNT;
  PathBlock block = step->paths;
  memset(backend->gradient, 0, length * sizeof *backend->gradient);
  rollout_begin(backend->rollout, backend->options.time_step_count, step->times);
  for (int offset = 0; offset < step->paths.path_count; offset += block.path_count) {
    block.first_path = step->paths.first_path + offset;
    block.path_count = MIN(backend->rollout->capacity, step->paths.path_count - offset);
    accumulate_block(backend, block, step->times);
  }
  backend->sums[SUM_CLOCK] = ranks.read_clock(ranks.data);
  if (ranks.sum) ranks.sum(ranks.data, backend->gradient, length);
}

static void scale_gradient(CpuRollout *backend, double factor) {
  for (int i = 0; i < backend->weight_count; i++) backend->gradient[i] *= factor;
}

// Partial sums let the additions be vectorised.
static double compute_norm(int count, const double *values) {
  constexpr int PART_COUNT = 8;
  double parts[PART_COUNT] = {}, sum = 0;
  for (int first = 0; first < count; first += PART_COUNT) {
    for (int i = 0; i < MIN(PART_COUNT, count - first); i++) parts[i] += values[first + i] * values[first + i];
  }
  for (int i = 0; i < PART_COUNT; i++) sum += parts[i];
  return sqrt(sum);
}

// Returns the seconds that it took.
static double update_weights(CpuRollout *backend, double rate, double gradient_norm, RunningMeans *means) {
  const gint64 start = g_get_monotonic_time();
  const double factor = backend->options.clips_gradient ? clip_gradient_norm(gradient_norm, means) : 1;
  if (factor != 1) scale_gradient(backend, factor);
  value_function_apply_gradient(backend->options.phi, rate, backend->gradient);
  return (double)(g_get_monotonic_time() - start) / G_USEC_PER_SEC;
}

static RolloutRun run_steps(RolloutBackend *head, [[maybe_unused]] int step_count, const RolloutStep *step,
                            RunningMeans *means, BatchResult *result) {
  CpuRollout *backend = (CpuRollout *)head;
  RolloutBackendOptions *options = &backend->options;
  options->residuals.huber_threshold = get_huber_threshold(*means);
  accumulate_batch(backend, step);
  scale_gradient(backend, 1.0 / step->total_path_count);
  *result = summarize_batch(&options->loss, options->residuals.weight, step->total_path_count, backend->sums,
                            compute_norm(backend->weight_count, backend->gradient), means);
  const bool updates = step->updates_weights && is_batch_valid(result);
  return (RolloutRun){1, backend->sums[SUM_CLOCK],
                      updates ? update_weights(backend, step->rate, result->gradient_norm, means) : 0};
}

static void get_gradient(RolloutBackend *head, double *gradient) {
  const CpuRollout *backend = (CpuRollout *)head;
  memcpy(gradient, backend->gradient, backend->weight_count * sizeof *gradient);
}

static void destroy_backend(RolloutBackend *head) {
  g_autofree CpuRollout *backend = (CpuRollout *)head;
  rollout_destroy(backend->rollout);
  g_free(backend->gradient);
  g_free(backend->residuals);
}

RolloutBackend *cpu_rollout_create(const RolloutBackendOptions *options) {
  const int capacity = choose_block_capacity(options), weight_count = value_function_get_weight_count(options->phi);
  CpuRollout *backend = g_new(CpuRollout, 1);
  *backend = (CpuRollout){.head = {true, 1, run_steps, get_gradient, destroy_backend},
                          .options = *options,
                          .rollout = rollout_create(options->phi, options->loss, capacity, options->time_step_count),
                          .weight_count = weight_count,
                          .gradient = g_new(double, weight_count + REDUCED_SUM_COUNT),
                          .residuals = g_new(double, capacity)};
  backend->sums = backend->gradient + weight_count;
  return &backend->head;
}
