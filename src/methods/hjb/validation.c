#include "methods/hjb/validation.h"

#include "parallel/partition.h"

constexpr int BLOCK_SIZE = 16;  // paths that are simulated together

typedef struct {
  int path_count, step_count;
  int coarse_path_count, coarse_step_count;
  double max_trace_work;          // multiplications per evaluation; beyond this, residuals are subsampled in time,
  int min_residuals_per_path;     // down to this many
  double min_relative_deviation;  // an expression that varies less than this is treated as constant
} ValidationParameters;

static constexpr ValidationParameters PARAMETERS = {
    .path_count = 128,
    .step_count = 200,
    .coarse_path_count = 64,
    .coarse_step_count = 50,
    .max_trace_work = 1e10,
    .min_residuals_per_path = 12,
    .min_relative_deviation = 1e-6,
};

struct ValidationSet {
  MPI_Comm comm;
  Rollout *rollout;
  const double *start_deviations;
  int path_count, step_count, stride;  // residuals are evaluated at every `stride`-th step
};

ValidationSet *validation_set_create(MPI_Comm comm, ValueFunction *phi, const double *start_deviations, bool coarse) {
  ValidationSet *set = g_new(ValidationSet, 1);
  const int path_count = coarse ? PARAMETERS.coarse_path_count : PARAMETERS.path_count;
  const int step_count = coarse ? PARAMETERS.coarse_step_count : PARAMETERS.step_count;
  *set = (ValidationSet){comm,
                         rollout_create(phi, (PathLoss){.power = 1}, BLOCK_SIZE, step_count),
                         start_deviations,
                         path_count,
                         step_count,
                         1};
  const double work =
      (double)path_count * step_count * set->rollout->directions.count * network_get_weight_count(phi->network);
  const int max_stride = step_count / PARAMETERS.min_residuals_per_path;
  set->stride = (int)CLAMP(work / PARAMETERS.max_trace_work, 1, max_stride);
  return set;
}

void validation_set_destroy(ValidationSet *set) {
  if (!set) return;
  rollout_destroy(set->rollout);
  g_free(set);
}

// Simulates this rank's paths in blocks, calls `accumulate` after each block, and reduces sums[count] over the ranks.
static PetscErrorCode sum_over_paths(ValidationSet *set, void (*accumulate)(ValidationSet *, void *, double *),
                                     void *context, int count, double *sums) {
  Rollout *rollout = set->rollout;
  g_autofree double *times = g_new(double, set->step_count + 1);
  const LocalRange range = partition_get_local_range(set->comm, set->path_count);
  PetscFunctionBeginUser;
  value_ansatz_compute_time_grid(rollout->phi->problem, &rollout->phi->ansatz, set->step_count, 0, times);
  rollout_invalidate_time_inputs(rollout);
  rollout_begin(rollout, set->step_count, times);
  PetscCall(PetscArrayzero(sums, count));
  for (int offset = 0; offset < range.count; offset += BLOCK_SIZE) {
    const int block_size = MIN(BLOCK_SIZE, range.count - offset);
    rollout_simulate(
        rollout,
        (PathBlock){{.purpose = NOISE_FOR_VALIDATION}, range.first + offset, block_size, set->start_deviations, 0, 0});
    accumulate(set, context, sums);
  }
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, sums, count, MPI_DOUBLE, MPI_SUM, set->comm));
  PetscFunctionReturn(0);
}

enum {
  VALID_COUNT,
  COST,
  SQUARED_COST,
  CONTROL_VARIATE,
  TERMINAL_COST,
  RESIDUAL,
  SQUARED_ERROR,
  SQUARED_VALUE,
  SUM_COUNT
};

static void accumulate_metrics(ValidationSet *set, [[maybe_unused]] void *context, double *sums) {
  Rollout *rollout = set->rollout;
  double errors[BLOCK_SIZE], residuals[BLOCK_SIZE], terms[BLOCK_SIZE][SUM_COUNT] = {};
  rollout_compute_residuals(rollout, rollout->step_count, errors);
  for (int k = 0; k < rollout->path_count; k++) {
    terms[k][VALID_COUNT] = 1;
    terms[k][COST] = terms[k][TERMINAL_COST] = rollout_get_scalars(rollout, rollout->step_count, SCALAR_COST)[k];
    terms[k][RESIDUAL] = fabs(errors[k]);
  }
  for (int step = rollout->step_count - 1; step >= 0; step--) {
    const double interval = rollout_get_interval(rollout, step);
    if ((rollout->step_count - 1 - step) % set->stride == 0)
      rollout_compute_residuals(rollout, MAX(step - set->stride / 2, 0), residuals);
    for (int k = 0; k < rollout->path_count; k++) {
      errors[k] += residuals[k] * interval;
      terms[k][COST] += rollout_get_scalars(rollout, step, SCALAR_COST)[k];
      terms[k][CONTROL_VARIATE] += rollout_get_scalars(rollout, step, SCALAR_CONTROL_VARIATE)[k];
      terms[k][RESIDUAL] += fabs(residuals[k]) * interval;
      terms[k][SQUARED_ERROR] += errors[k] * errors[k] * interval;
      terms[k][SQUARED_VALUE] += pow(rollout_get_scalars(rollout, step, SCALAR_VALUE)[k], 2) * interval;
    }
  }
  for (int k = 0; k < rollout->path_count; k++) {
    terms[k][SQUARED_COST] = terms[k][COST] * terms[k][COST];
    for (int i = 0; !rollout->diverged[k] && i < SUM_COUNT; i++) sums[i] += terms[k][i];
  }
}

static double get_duration(const Rollout *rollout) {
  return rollout_get_time(rollout, rollout->step_count) - rollout_get_time(rollout, 0);
}

PetscErrorCode validation_set_evaluate(ValidationSet *set, ValidationMetrics *metrics) {
  double sums[SUM_COUNT];
  PetscFunctionBeginUser;
  PetscCall(sum_over_paths(set, accumulate_metrics, nullptr, SUM_COUNT, sums));
  const double valid_count = sums[VALID_COUNT];
  *metrics = (ValidationMetrics){
      .diverged_fraction = 1 - valid_count / set->path_count,
      .cost = (sums[COST] - sums[CONTROL_VARIATE]) / valid_count,
      .cost_deviation = sqrt(fmax(sums[SQUARED_COST] / valid_count - pow(sums[COST] / valid_count, 2), 0)),
      .terminal_cost = sums[TERMINAL_COST] / valid_count,
      .residual = sums[RESIDUAL] / valid_count,
      .error = sqrt(sums[SQUARED_ERROR] / valid_count / get_duration(set->rollout)),
      .relative_error =
          valid_count > 0 && sums[SQUARED_ERROR] == 0 ? 0 : sqrt(sums[SQUARED_ERROR] / sums[SQUARED_VALUE])};
  PetscFunctionReturn(0);
}

typedef struct {
  BatchFunction *formula;
  int count;
  double *values;  // [count][BLOCK_SIZE]
} MomentContext;

// Adds the time integrals of 1, of the value and of its square, for each expression.
static void accumulate_moments(ValidationSet *set, void *context, double *sums) {
  const Rollout *rollout = set->rollout;
  const MomentContext *moments = context;
  for (int step = 1; step <= rollout->step_count; step++) {
    const double time = rollout_get_time(rollout, step), interval = rollout_get_interval(rollout, step - 1);
    batch_function_run(moments->formula, rollout->path_count, INPUTS(&time, rollout_get_states(rollout, step)),
                       OUTPUTS(moments->values));
    for (int i = 0; i < moments->count * rollout->path_count; i++) {
      const double value = moments->values[i];
      double *terms = sums + 3 * (i / rollout->path_count);
      if (rollout->diverged[i % rollout->path_count] || !isfinite(value)) continue;
      terms[0] += interval, terms[1] += interval * value, terms[2] += interval * value * value;
    }
  }
}

PetscErrorCode validation_set_compute_statistics(ValidationSet *set, ExprGroup expressions, double *statistics) {
  const Problem *problem = set->rollout->phi->problem;
  const Expr *axes = problem->control->states;
  g_autoptr(BatchFunction) formula = batch_function_create_uniform(
      problem->graph, 1, GROUPS({1, axes + problem->time_axis}, {problem->space_count, axes}), GROUPS(expressions));
  g_autofree double *values = g_new(double, expressions.count *BLOCK_SIZE),
                    *sums = g_new(double, 3 * expressions.count);
  PetscFunctionBeginUser;
  PetscCall(sum_over_paths(set, accumulate_moments, &(MomentContext){formula, expressions.count, values},
                           3 * expressions.count, sums));
  for (int i = 0; i < expressions.count; i++) {
    const double *terms = sums + 3 * i;
    const double mean = terms[0] > 0 ? terms[1] / terms[0] : 0, deviation = sqrt(terms[2] / terms[0] - mean * mean);
    const double fallback = mean != 0 ? fabs(mean) : 1;
    statistics[2 * i] = mean;
    statistics[2 * i + 1] = deviation > PARAMETERS.min_relative_deviation * fabs(mean) ? deviation : fallback;
  }
  PetscFunctionReturn(0);
}
