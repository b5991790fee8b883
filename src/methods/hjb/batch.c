#include "methods/hjb/batch.h"

#include "parallel/broadcast.h"
#include "parallel/partition.h"

typedef struct {
  // The cost of a stiff problem depends on the time step, so BASE_DDP trains with that of the policy evaluation.
  int classic_time_steps, automatic_time_steps, ddp_time_steps;
  // Residuals along a path. The second count is for more than HJB_MAX_LOW_COST_TRACE_SOURCES noise sources.
  int residual_count, expensive_residual_count, ddp_residual_count;
  double ddp_residual_weight;  // relative to that of the cost
  double ddp_clip_factor;      // PathLoss.clip_scale, as a multiple of the typical error of Φ over all states
  int ddp_anchor_interval;     // one path in so many starts at the mean, from which the policy is evaluated
  // The HJB equation also holds away from the optimal paths, and the few paths that go far must find Φ trained there.
  // So one batch in `excess_noise_interval` has more noise. In d dimensions an excess of 1/d already leaves the thin
  // shell in which the paths concentrate.
  int excess_noise_interval, excess_noise_phase;
  // The interior times of a graded grid move by up to this fraction of a step, or Φ would be arbitrary between them.
  double max_time_shift;
  // The comparison with the CPU: its paths on each rank, and its tolerance in double precision. The latter allows for
  // the noise, which is drawn in single precision.
  int check_path_count;
  double check_tolerance;
} BatchParameters;

static constexpr BatchParameters PARAMETERS = {
    .classic_time_steps = 20,
    .automatic_time_steps = 24,
    .ddp_time_steps = 200,
    .residual_count = 12,
    .expensive_residual_count = 4,
    .ddp_residual_count = 20,
    .ddp_residual_weight = 0.3,
    .ddp_clip_factor = 3,
    .ddp_anchor_interval = 2,
    .excess_noise_interval = 5,
    .excess_noise_phase = 2,
    .max_time_shift = 0.99,
    .check_path_count = 2,
    .check_tolerance = 1e-4,
};

struct HjbBatches {
  const HjbOptions *options;
  const HjbInitialisation *initialisation;
  RolloutBackendOptions backend_options;
  RolloutBackend *backend;
  int path_count;      // over all ranks
  RolloutStep *steps;  // [max_run_length]
  double *times;       // [max_run_length][time_step_count + 1]
};

// Creation

static PathLoss choose_path_loss(const HjbOptions *options, const HjbInitialisation *initialisation) {
  const ValueAnsatz *ansatz = &initialisation->phi->ansatz;
  if (ansatz->base != BASE_DDP) return options->classic ? options->loss : (PathLoss){.power = 1};
  const double typical_error = ansatz->output_scale * sqrt(initialisation->phi->problem->space_count);
  return (PathLoss){.weights[LOSS_COST] = 1 / ansatz->output_scale,
                    .power = 1,
                    .clip_scale = PARAMETERS.ddp_clip_factor * typical_error,
                    .state_scales = initialisation->state_spreads};
}

static int choose_time_step_count(const HjbOptions *options, const ValueFunction *phi) {
  if (options->time_step_count) return options->time_step_count;
  if (phi->ansatz.base == BASE_DDP) return PARAMETERS.ddp_time_steps;
  return options->classic ? PARAMETERS.classic_time_steps : PARAMETERS.automatic_time_steps;
}

static ResidualLoss choose_residual_loss(const HjbOptions *options, const ValueFunction *phi) {
  const bool has_ddp = phi->ansatz.base == BASE_DDP;
  const bool is_expensive = phi->problem->control->noise_count > HJB_MAX_LOW_COST_TRACE_SOURCES;
  const int residual_count = has_ddp        ? PARAMETERS.ddp_residual_count
                             : is_expensive ? PARAMETERS.expensive_residual_count
                                            : PARAMETERS.residual_count;
  return (ResidualLoss){
      .weight = options->classic ? 0 : (has_ddp ? PARAMETERS.ddp_residual_weight : 1) / phi->ansatz.output_scale,
      .stride = MAX(1, choose_time_step_count(options, phi) / residual_count),
      .is_only_loss = !options->classic && !has_ddp,
      .includes_final_time = phi->ansatz.base == BASE_CONSTANT};
}

static RolloutBackendOptions make_backend_options(const HjbOptions *options, const HjbInitialisation *initialisation) {
  return (RolloutBackendOptions){.phi = initialisation->phi,
                                 .precision = options->precision,
                                 .loss = choose_path_loss(options, initialisation),
                                 .residuals = choose_residual_loss(options, initialisation->phi),
                                 .time_step_count = choose_time_step_count(options, initialisation->phi),
                                 .start_deviations = initialisation->start_deviations,
                                 .clips_gradient = !options->classic,
                                 .ranks = device_get_rank_group(options->gpu, &options->context.comm)};
}

// Rank 0's device decides the default path count.
PetscErrorCode batches_create(const HjbOptions *options, const HjbInitialisation *initialisation, HjbBatches **result) {
  const MPI_Comm comm = options->context.comm;
  HjbBatches *batches = *result = g_new(HjbBatches, 1);
  RolloutBackendOptions *backend_options = &batches->backend_options;
  PetscFunctionBeginUser;
  *batches = (HjbBatches){options, initialisation, make_backend_options(options, initialisation),
                          .path_count = options->path_count};
  if (!options->path_count) {
    batches->path_count = device_count_default_paths(options->gpu, backend_options, comm_get_size(comm));
    PetscCallMPI(MPI_Bcast(&batches->path_count, 1, MPI_INT, 0, comm));
  }
  backend_options->max_path_count = partition_get_local_range(comm, batches->path_count).count;
  batches->backend = device_create_rollout_backend(options->gpu, backend_options);
  batches->steps = g_new(RolloutStep, batches->backend->max_run_length);
  batches->times = g_new(double, (size_t)batches->backend->max_run_length *(backend_options->time_step_count + 1));
  PetscCall(device_check_failure(options->gpu));
  PetscFunctionReturn(0);
}

void batches_destroy(HjbBatches *batches) {
  if (!batches) return;
  if (batches->backend) batches->backend->destroy(batches->backend);
  g_free(batches->steps);
  g_free(batches->times);
  g_free(batches);
}

int batches_get_path_count(const HjbBatches *batches) { return batches->path_count; }
int batches_get_max_run_length(const HjbBatches *batches) { return batches->backend->max_run_length; }

// Steps

static PathBlock choose_local_paths(const HjbBatches *batches, uint32_t index, int path_count) {
  const ValueFunction *phi = batches->initialisation->phi;
  const LocalRange range = partition_get_local_range(batches->options->context.comm, path_count);
  const bool has_excess_noise = batches->backend_options.residuals.is_only_loss &&
                                index % PARAMETERS.excess_noise_interval == PARAMETERS.excess_noise_phase;
  return (PathBlock){.stream = {batches->options->seed, NOISE_FOR_TRAINING, index},
                     .first_path = range.first,
                     .path_count = range.count,
                     .start_deviations = batches->initialisation->start_deviations,
                     .anchor_interval = phi->ansatz.base == BASE_DDP ? PARAMETERS.ddp_anchor_interval : 0,
                     .excess_noise = has_excess_noise ? 1.0 / phi->problem->space_count : 0};
}

// A loss of residuals alone has a graded grid, whose shifts follow the golden-ratio sequence. Others have a uniform
// one.
static void compute_times(const HjbBatches *batches, uint32_t index, double *times) {
  const ValueFunction *phi = batches->initialisation->phi;
  const Axis *axis = &phi->problem->axes[phi->problem->time_axis];
  const int step_count = batches->backend_options.time_step_count;
  if (batches->backend_options.residuals.is_only_loss) {
    const double shift = 2 * PARAMETERS.max_time_shift * fmod(index * (sqrt(5) - 1) / 2, 1) - PARAMETERS.max_time_shift;
    value_ansatz_compute_time_grid(phi->problem, &phi->ansatz, step_count, shift, times);
    return;
  }
  for (int i = 0; i < step_count; i++) times[i] = axis->low + (axis->high - axis->low) * i / step_count;
  times[step_count] = axis->high;
}

static RolloutRun run_range(HjbBatches *batches, StepRange range, int path_count, RunningMeans *means,
                            BatchResult *results) {
  for (int i = 0; i < range.step_count; i++) {
    double *times = batches->times + (size_t)i * (batches->backend_options.time_step_count + 1);
    compute_times(batches, range.first_index + i, times);
    batches->steps[i] = (RolloutStep){choose_local_paths(batches, range.first_index + i, path_count), path_count, times,
                                      range.rates != nullptr, range.rates ? range.rates[i] : 0};
  }
  return batches->backend->run_steps(batches->backend, range.step_count, batches->steps, means, results);
}

PetscErrorCode batches_run_steps(HjbBatches *batches, StepRange range, RunningMeans *means, BatchResult *results,
                                 RolloutRun *run) {
  *run = run_range(batches, range, batches->path_count, means, results);
  return device_check_failure(batches->options->gpu);
}

void batches_get_gradient(HjbBatches *batches, double *gradient) {
  batches->backend->get_gradient(batches->backend, gradient);
}

// The comparison with the CPU

typedef struct {
  HjbBatches *batches[2];  // on the CPU, and on the device
} BatchComparison;

// The first batch sets the Huber threshold of the second.
static PetscErrorCode evaluate_for_comparison(void *data, bool on_device, const double *weights, int trial,
                                              double *values) {
  const BatchComparison *comparison = data;
  HjbBatches *batches = comparison->batches[on_device];
  RunningMeans means = {};
  BatchResult result;
  value_function_set_weights(batches->initialisation->phi, weights);
  for (int i = 0; i < 2; i++)
    run_range(batches, (StepRange){.first_index = 2 * trial + i, .step_count = 1}, comparison->batches[0]->path_count,
              &means, &result);
  values[0] = result.loss;
  batches_get_gradient(batches, values + 1);
  return 0;
}

PetscErrorCode batches_check_device(HjbBatches *batches) {
  const HjbOptions *options = batches->options;
  ValueFunction *phi = batches->initialisation->phi;
  const int weight_count = value_function_get_weight_count(phi);
  g_autofree double *weights = g_new(double, weight_count);
  HjbOptions cpu_options = *options;
  g_autoptr(HjbBatches) reference = nullptr;
  PetscFunctionBeginUser;
  if (batches->backend->is_reference) PetscFunctionReturn(0);
  cpu_options.gpu = nullptr;
  cpu_options.path_count = MIN(batches->path_count, PARAMETERS.check_path_count * comm_get_size(options->context.comm));
  PetscCall(batches_create(&cpu_options, batches->initialisation, &reference));
  value_function_get_weights(phi, weights);
  PetscCall(device_check_parity(options->context.comm, options->gpu,
                                (ParityCheck){&(BatchComparison){{reference, batches}}, weight_count, weights,
                                              evaluate_for_comparison, PARAMETERS.check_tolerance}));
  value_function_set_weights(phi, weights);
  PetscFunctionReturn(0);
}
