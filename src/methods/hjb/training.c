// Adam with warm restarts: training runs in cycles, each with the whole learning rate schedule. There is one cycle if
// the user gives a step count, or a time limit and no tolerance. Otherwise each is twice as long as the last, until the
// error estimate meets the tolerance or stagnates.
#include "methods/hjb/training.h"

#include "methods/common/timings.h"
#include "methods/common/training_loop.h"
#include "methods/hjb/batch.h"
#include "methods/hjb/model.h"
#include "methods/hjb/validation.h"
#include "parallel/broadcast.h"

typedef struct {
  int first_cycle_steps, max_cycles;
  int classic_steps;  // of the single cycle, without -train_steps or a time limit
  int warm_up_steps;  // over which the automatic recipe ramps the rate up
  // A cycle that leaves more than this fraction of the error estimate before it is the last.
  double stagnation_ratio;
  // A rollback returns to the older of two snapshots, and multiplies the rate by `rollback_rate_factor`.
  int snapshot_interval;
  double rollback_rate_factor;
  // Relative errors: the convergence threshold, and the limit beyond which Φ is not a solution.
  double negligible_error, max_acceptable_error;
  double max_burst_seconds;  // bounds the delay of a checkpoint or of the response to a signal
  // The time reserved for the end of a solve: the last validation, as a multiple of the first; the points at which the
  // output evaluates Φ; a safety factor on the time of one evaluation; and the simulation of one state for one step.
  double validation_time_factor, output_point_count, policy_time_factor, state_step_seconds;
} HjbTrainingParameters;

static constexpr HjbTrainingParameters PARAMETERS = {
    .first_cycle_steps = 1000,
    .max_cycles = 6,
    .classic_steps = 6000,
    .warm_up_steps = 50,
    .stagnation_ratio = 0.7,
    .snapshot_interval = 50,
    .rollback_rate_factor = 0.3,
    .negligible_error = 1e-4,
    .max_acceptable_error = 0.1,
    .max_burst_seconds = 0.2,
    .validation_time_factor = 1.5,
    .output_point_count = 6e5,
    .policy_time_factor = 2,
    .state_step_seconds = 2e-8,
};

static const char *const HISTORY_COLUMNS[] = {"step", "loss", "bsde", "hjb", "cost", "final_value", "final_gradient"};

typedef enum { HJB_RUNNING, HJB_TIMED_OUT, HJB_DIVERGED, HJB_ITERATION_LIMIT } HjbStopReason;

typedef struct {
  const HjbOptions *options;
  const HjbInitialisation *initialisation;
  ValueFunction *phi;
  Solution *solution;
  HjbBatches *batches;
  ValidationSet *validation_set;
  double *best_weights;
  ValidationMetrics best_metrics;
  double *snapshots[3];  // the older, the newer, and the candidate for the next
  RunningMeans means;
  double rate_factor;
  HjbStopReason stop_reason;
  TrainingLoop loop;                                  // of the current cycle; `steps_taken` is 0 between cycles
  BatchResult results[PARAMETERS.snapshot_interval];  // of the latest burst
  double clock, deadline;                             // on rank 0
  double latest_step_seconds;                         // in the latest burst; 0 before the first
  double mean_step_seconds;                           // in the latest cycle since the program started; 0 before that
  double cycle_start_time, cycle_seconds;             // of a timed cycle
  bool has_growing_cycles;
  int completed_cycles;   // that had all their steps
  double previous_error;  // the estimate after the last of those
  TrainingTimings timings;
} HjbTraining;

// Checkpoints

static void serialize_metrics(ValidationMetrics *metrics, StateArchive *archive) {
  state_archive_serialize_double(archive, "lost", &metrics->diverged_fraction);
  state_archive_serialize_double(archive, "cost", &metrics->cost);
  state_archive_serialize_double(archive, "scatter", &metrics->cost_deviation);
  state_archive_serialize_double(archive, "residual", &metrics->residual);
  state_archive_serialize_double(archive, "error", &metrics->error);
  state_archive_serialize_double(archive, "relative_error", &metrics->relative_error);
}

static void serialize_cycles(HjbTraining *training, StateArchive *archive) {
  TrainingLoop *loop = &training->loop;
  state_archive_serialize_bool(archive, "grows", &training->has_growing_cycles);
  state_archive_serialize_int(archive, "full_cycles", &training->completed_cycles);
  state_archive_serialize_double(archive, "benchmark", &training->previous_error);
  state_archive_serialize_int(archive, "steps", &loop->step_count);
  state_archive_serialize_int(archive, "taken", &loop->steps_taken);
  state_archive_serialize_timestamp(archive, "seconds_used", training->clock, &training->cycle_start_time);
  state_archive_serialize_double(archive, "seconds", &training->cycle_seconds);
  state_archive_serialize_double(archive, "progress", &loop->progress);
}

// The current weights are the checkpoint's model. The noise needs no state, since the iteration count determines it.
static void serialize_training(HjbTraining *training, StateArchive *archive) {
  const ValueFunction *phi = training->phi;
  const int weight_count = value_function_get_weight_count(phi);
  double iterations = (double)training->solution->iterations;
  state_archive_serialize_double(archive, "iterations", &iterations);
  training->solution->iterations = (int64_t)iterations;
  state_archive_serialize_double(archive, "loss", &training->solution->loss);
  state_archive_serialize_array(archive, "history", training->solution->history.rows);
  state_archive_serialize_doubles(archive, "best_weights", weight_count, training->best_weights);
  serialize_metrics(&training->best_metrics, archive);
  for (int i = 0; i < 2; i++)
    state_archive_serialize_doubles(archive, "snapshot", weight_count, training->snapshots[i]);
  state_archive_serialize_adam(archive, phi->network);
  if (phi->quadratic) state_archive_serialize_adam(archive, phi->quadratic);
  state_archive_serialize_double(archive, "usual_norm", &training->means.gradient_norm);
  state_archive_serialize_double(archive, "damping", &training->rate_factor);
  state_archive_serialize_int(archive, "retreats", &training->loop.rollback_count);
  state_archive_serialize_double(archive, "usual_residual", &training->means.residual);
  serialize_cycles(training, archive);
}

static PetscErrorCode write_checkpoint(HjbTraining *training) {
  const SolveContext *context = &training->options->context;
  g_autoptr(StateArchive) archive = state_archive_create();
  PetscFunctionBeginUser;
  hjb_initialisation_serialize(training->initialisation, archive);
  serialize_training(training, archive);
  PetscCall(device_check_failure(training->options->gpu));
  Solution current = *training->solution;
  current.model = hjb_model_borrow(context->comm, training->phi);
  PetscCall(checkpoint_write(context->checkpointer, context->comm, &current, state_archive_write, archive));
  current.model.operations->destroy(current.model.data);
  PetscFunctionReturn(0);
}

static PetscErrorCode interrupt_training(HjbTraining *training) {
  training->stop_reason = HJB_TIMED_OUT;
  return write_checkpoint(training);
}

// Snapshots

static void commit_snapshot(HjbTraining *training) {
  double **snapshots = training->snapshots, *oldest = snapshots[0];
  snapshots[0] = snapshots[1], snapshots[1] = snapshots[2], snapshots[2] = oldest;
}

static void restore_weights(HjbTraining *training, const double *weights) {
  value_function_set_weights(training->phi, weights);
  value_function_reset_optimiser(training->phi);
  for (int i = 0; i < 2; i++) value_function_get_weights(training->phi, training->snapshots[i]);
}

// The operations of the training loop

static double predict_progress(const void *data, int step_count) {
  const HjbTraining *training = data;
  const double end_time = training->clock + step_count * training->latest_step_seconds;
  return (end_time - training->cycle_start_time) / training->cycle_seconds;
}

// A timed cycle is complete when another step would overrun it.
static double measure_progress(const void *data) {
  return predict_progress(data, 1) >= 1 ? 1 : predict_progress(data, 0);
}

static double limit_burst_length(const void *data) {
  const HjbTraining *training = data;
  if (!(training->latest_step_seconds > 0)) return 1;
  const double cycle_end_time =
      training_loop_is_timed(&training->loop) ? training->cycle_start_time + training->cycle_seconds : INFINITY;
  const double seconds = fmin(PARAMETERS.max_burst_seconds, fmin(training->deadline, cycle_end_time) - training->clock);
  return fmin(seconds / training->latest_step_seconds,
              (double)(training->loop.max_iterations - training->solution->iterations));
}

// Applies the warm-up and the reduction by earlier rollbacks to the learning rates of the schedule.
static void scale_rates(const HjbTraining *training, int step_count, const double *scheduled_rates, double *rates) {
  for (int i = 0; i < step_count; i++) {
    const double warm_up = fmin(1, (training->loop.steps_taken + i + 1.0) / PARAMETERS.warm_up_steps);
    rates[i] = scheduled_rates[i] * (training->options->classic ? 1 : warm_up) * training->rate_factor;
  }
}

static void record_timings(HjbTraining *training, RolloutRun run, double seconds) {
  for (int i = 0; i < run.step_count; i++) {
    timings_record(training->timings.step_seconds, MPI_Wtime() - seconds / run.step_count);
    timings_record(training->timings.gradient_seconds, MPI_Wtime() - (seconds - run.update_seconds) / run.step_count);
  }
}

// The weights before the first step become a snapshot only if its batch is valid. An invalid batch ends the burst.
static PetscErrorCode run_burst(void *data, const double *scheduled_rates, int *step_count) {
  HjbTraining *training = data;
  const double start_time = MPI_Wtime();
  const bool is_snapshot_due = training_loop_is_at_interval(&training->loop);
  double rates[PARAMETERS.snapshot_interval];
  const StepRange range = {(uint32_t)training->solution->iterations, *step_count, rates};
  RolloutRun run;
  PetscFunctionBeginUser;
  scale_rates(training, range.step_count, scheduled_rates, rates);
  if (is_snapshot_due) value_function_get_weights(training->phi, training->snapshots[2]);
  PetscCall(batches_run_steps(training->batches, range, &training->means, training->results, &run));
  if (is_snapshot_due && is_batch_valid(training->results)) commit_snapshot(training);
  *step_count = run.step_count;
  training->latest_step_seconds = (run.end_time - training->clock) / run.step_count;
  training->clock = run.end_time;
  record_timings(training, run, MPI_Wtime() - start_time);
  PetscFunctionReturn(0);
}

static AdamReport record_step(void *data, int index) {
  HjbTraining *training = data;
  const BatchResult *result = &training->results[index];
  GArray *history = training->solution->history.rows;
  const int64_t step = ++training->solution->iterations;
  training->solution->loss = result->loss;
  context_show_progress(&training->options->context, "step %" PRId64 ", cost %.6g, loss %.3e", step,
                        result->terms[LOSS_COST], result->loss);
  if (step == 1 || step % training->options->check_interval == 0) {
    g_array_append_vals(history, ((double[]){(double)step, result->loss}), 2);
    g_array_append_vals(history, result->terms, LOSS_TERM_COUNT);
  }
  return (AdamReport){.loss = is_batch_valid(result) ? result->loss : NAN, .gradient_norm = result->gradient_norm};
}

// Only limits apply, since the loss of one batch is no measure of convergence.
static PetscErrorCode check_limits(void *data, TaoConvergedReason *reason) {
  HjbTraining *training = data;
  StopFlags flags = {};
  PetscFunctionBeginUser;
  if (training_loop_is_poll_due(&training->loop))
    PetscCall(context_poll_stop_flags(&training->options->context, &flags));
  if (training->solution->iterations >= training->loop.max_iterations)
    training->stop_reason = HJB_ITERATION_LIMIT;
  else if (training->clock + training->latest_step_seconds > training->deadline || flags.signal_received)
    PetscCall(interrupt_training(training));
  else if (flags.checkpoint_due)
    PetscCall(write_checkpoint(training));
  if (training->stop_reason != HJB_RUNNING)
    *reason = training->stop_reason == HJB_ITERATION_LIMIT ? TAO_DIVERGED_MAXITS : TAO_CONVERGED_USER;
  PetscFunctionReturn(0);
}

// The invalid batch counts as a step, so the limits apply after it.
static PetscErrorCode roll_back(void *data, bool may_retry, bool *resumes) {
  HjbTraining *training = data;
  TaoConvergedReason reason = TAO_CONTINUE_ITERATING;
  PetscFunctionBeginUser;
  restore_weights(training, training->snapshots[0]);
  training->rate_factor *= PARAMETERS.rollback_rate_factor;
  if (may_retry)
    PetscCall(check_limits(training, &reason));
  else
    training->stop_reason = HJB_DIVERGED;
  *resumes = training->stop_reason == HJB_RUNNING && training->loop.progress < 1;
  PetscFunctionReturn(0);
}

static const TrainingLoopOperations LOOP_OPERATIONS = {.limit_burst_length = limit_burst_length,
                                                       .run_burst = run_burst,
                                                       .record_step = record_step,
                                                       .check_limits = check_limits,
                                                       .roll_back = roll_back,
                                                       .measure_progress = measure_progress,
                                                       .predict_progress = predict_progress};

PetscErrorCode hjb_check_solver_options(const SolveContext *context) {
  char type[sizeof TAOADAM + 1] = TAOADAM;
  Tao tao;
  PetscFunctionBeginUser;
  PetscCall(PetscOptionsGetString(nullptr, nullptr, "-tao_type", type, sizeof type, nullptr));
  if (!g_str_equal(type, TAOADAM))
    PetscCall(options_raise_error(context->options, "-tao_type", "the hjb method trains with " TAOADAM " only"));
  PetscCall(adam_create(context->comm, &tao));
  PetscCall(TaoDestroy(&tao));
  PetscFunctionReturn(0);
}

static PetscErrorCode run_optimiser(HjbTraining *training) {
  const double start_time = training->clock;
  TrainingLoop *loop = &training->loop;
  const int initial_steps = loop->tao_iterations = loop->steps_taken;
  PetscFunctionBeginUser;
  PetscCall(training_loop_run(loop, training->options->context.comm));
  training->mean_step_seconds = (training->clock - start_time) / (loop->steps_taken - initial_steps);
  PetscFunctionReturn(0);
}

// Cycles

static PetscErrorCode read_clock(HjbTraining *training) {
  PetscFunctionBeginUser;
  training->clock = MPI_Wtime();
  PetscCallMPI(MPI_Bcast(&training->clock, 1, MPI_DOUBLE, 0, training->options->context.comm));
  PetscFunctionReturn(0);
}

static bool is_improvement(const HjbTraining *training, ValidationMetrics metrics) {
  const ValidationMetrics best = training->best_metrics;
  if (metrics.diverged_fraction != best.diverged_fraction) return metrics.diverged_fraction < best.diverged_fraction;
  if (training->phi->ansatz.base != BASE_DDP) return metrics.error < best.error;
  return metrics.cost + metrics.residual < best.cost + best.residual;
}

// The classic recipe keeps its last weights, as Li (2024) does.
static PetscErrorCode validate_weights(HjbTraining *training, bool is_first) {
  ValidationMetrics metrics;
  PetscFunctionBeginUser;
  PetscCall(validation_set_evaluate(training->validation_set, &metrics));
  if (is_first || training->options->classic || is_improvement(training, metrics)) {
    training->best_metrics = metrics;
    value_function_get_weights(training->phi, training->best_weights);
  }
  PetscCall(read_clock(training));
  PetscFunctionReturn(0);
}

// An interrupted cycle continues with the length that it had. A new one with `step_count` 0 runs until the deadline.
static PetscErrorCode run_cycle(HjbTraining *training, int step_count) {
  TrainingLoop *loop = &training->loop;
  PetscFunctionBeginUser;
  if (loop->steps_taken == 0) {
    loop->step_count = step_count, loop->progress = 0;
    training->cycle_start_time = training->clock, training->cycle_seconds = training->deadline - training->clock;
    restore_weights(training, training->best_weights);
  }
  if (training_loop_is_timed(loop) && training->cycle_seconds <= 0) PetscFunctionReturn(interrupt_training(training));
  PetscCall(run_optimiser(training));
  PetscCall(validate_weights(training, false));
  loop->steps_taken = 0;
  PetscFunctionReturn(0);
}

// Returns the time that one rank needs to evaluate the policy at one point and to step from there.
static double estimate_policy_seconds(ValueFunction *phi) {
  constexpr int POINT_COUNT = 128;
  constexpr int REPETITIONS = 4;
  const Problem *problem = phi->problem;
  g_autofree double *states = g_new(double, problem->space_count *POINT_COUNT);
  g_autofree double *values = g_new(double, (problem->space_count + 1) * POINT_COUNT);
  for (int i = 0; i < problem->space_count * POINT_COUNT; i++) states[i] = problem->control->start[i / POINT_COUNT];
  double min_seconds = INFINITY;
  for (int repetition = 0; repetition < REPETITIONS; repetition++) {
    const double start_time = MPI_Wtime();
    value_function_evaluate(phi, problem->axes[problem->time_axis].low, POINT_COUNT, states, values, nullptr);
    min_seconds = fmin(min_seconds, MPI_Wtime() - start_time);
  }
  return min_seconds / POINT_COUNT * PARAMETERS.policy_time_factor +
         PARAMETERS.state_step_seconds * problem->space_count;
}

// Validates the initial weights, and reserves time for the last validation, the policy evaluation and the output. After
// a restart the validation serves only to measure that time.
static PetscErrorCode start_training(HjbTraining *training, StateArchive *archive) {
  const SolveContext *context = &training->options->context;
  const double start_time = MPI_Wtime(),
               point_count = context->policy_evaluation_points + PARAMETERS.output_point_count;
  PetscFunctionBeginUser;
  PetscCall(archive && isinf(context->deadline) ? read_clock(training) : validate_weights(training, true));
  training->deadline = context->deadline - PARAMETERS.validation_time_factor * (MPI_Wtime() - start_time);
  training->deadline -= estimate_policy_seconds(training->phi) * point_count / comm_get_size(context->comm);
  PetscCallMPI(MPI_Bcast(&training->deadline, 1, MPI_DOUBLE, 0, context->comm));
  if (!archive) PetscFunctionReturn(0);
  serialize_training(training, archive);
  PetscCall(state_archive_check(archive, context->comm));
  PetscFunctionReturn(0);
}

static bool meets_target(const HjbTraining *training) {
  const double tolerance = training->options->context.tolerance;
  return training->best_metrics.diverged_fraction == 0 &&
         training->best_metrics.relative_error <= (isnan(tolerance) ? PARAMETERS.negligible_error : tolerance);
}

// Whether the next cycle should run until the deadline instead. The first cycle after a start or restart is never
// shortened, so a series of restarts completes all the cycles.
static bool lacks_time_for_cycle(const HjbTraining *training, int step_count) {
  return !isnan(training->options->context.tolerance) && training->mean_step_seconds > 0 &&
         training->clock + 2 * step_count * training->mean_step_seconds > training->deadline;
}

static PetscErrorCode run_growing_cycles(HjbTraining *training) {
  PetscFunctionBeginUser;
  while (training->completed_cycles < PARAMETERS.max_cycles) {
    const int step_count = PARAMETERS.first_cycle_steps << training->completed_cycles;
    const bool is_last = lacks_time_for_cycle(training, step_count);
    PetscCall(run_cycle(training, is_last ? 0 : step_count));
    if (training->stop_reason != HJB_RUNNING || meets_target(training)) break;
    if (is_last) PetscFunctionReturn(interrupt_training(training));
    if (training_loop_is_timed(&training->loop)) continue;
    const double error = training->best_metrics.relative_error;
    if (training->completed_cycles++ > 0 && !(error < PARAMETERS.stagnation_ratio * training->previous_error)) break;
    training->previous_error = error;
  }
  PetscFunctionReturn(0);
}

static PetscErrorCode run_cycles(HjbTraining *training) {
  const HjbOptions *options = training->options;
  const bool is_timed = isfinite(training->deadline), has_tolerance = !isnan(options->context.tolerance);
  if (training->solution->iterations == 0) {
    if (!options->step_count && meets_target(training)) return 0;
    training->has_growing_cycles = !options->step_count && !options->classic && (has_tolerance || !is_timed);
  }
  if (training->has_growing_cycles) return run_growing_cycles(training);
  return run_cycle(training, options->step_count ? options->step_count : is_timed ? 0 : PARAMETERS.classic_steps);
}

// The status of the result

// A constant Φ, whose feedback applies no control, can have a small relative error, but it explains none of the
// variance of the costs.
static bool explains_cost_variance(ValidationMetrics metrics) {
  return metrics.relative_error <= PARAMETERS.negligible_error || metrics.error <= metrics.cost_deviation / 2;
}

// Returns why the result is unfinished, or null. The caller frees it.
static char *describe_failure(const HjbTraining *training) {
  const ValidationMetrics metrics = training->best_metrics;
  const double tolerance = training->options->context.tolerance, estimate = metrics.relative_error;
  if (training->stop_reason == HJB_DIVERGED || metrics.diverged_fraction > 0)
    return g_strdup("paths diverge; try more -hjb_time_steps, a lower -train_rate or a smaller -start_variance");
  if (training->stop_reason != HJB_RUNNING && !(estimate <= tolerance)) {
    return g_strdup_printf(
        "%s after %" PRId64 " steps",
        training->stop_reason == HJB_TIMED_OUT ? "the time limit was reached" : "-tao_max_it was reached",
        training->solution->iterations);
  }
  if (!isnan(tolerance) && !(estimate <= tolerance))
    return g_strdup_printf("the estimated error of Phi is %.2g, above the tolerance of %g", estimate, tolerance);
  if (isnan(tolerance) && !(estimate <= PARAMETERS.max_acceptable_error))
    return g_strdup_printf("training ended far from a solution: the estimated error of Phi is %.2g", estimate);
  if (metrics.cost_deviation > 0 && !explains_cost_variance(metrics)) {
    return g_strdup_printf(
        "the estimated error of Phi, %.2g, exceeds half the standard deviation of the costs, so its policy may be poor",
        metrics.error);
  }
  return nullptr;
}

static void set_solution_status(const HjbTraining *training, Solution *solution) {
  g_autofree char *failure = describe_failure(training);
  solution->error_estimate = training->best_metrics.relative_error;
  solution->converged = !failure;
  solution->interrupted = failure && training->stop_reason == HJB_TIMED_OUT;
  if (failure) g_strlcpy(solution->reason, failure, sizeof solution->reason);
}

PetscErrorCode hjb_train(const HjbOptions *options, const HjbInitialisation *initialisation, StateArchive *archive,
                         Solution *solution) {
  const MPI_Comm comm = options->context.comm;
  ValueFunction *phi = initialisation->phi;
  const size_t weight_count = value_function_get_weight_count(phi);
  g_autoptr(HjbBatches) batches = nullptr;
  PetscFunctionBeginUser;
  PetscCall(batches_create(options, initialisation, &batches));
  PetscCall(batches_check_device(batches));
  g_autoptr(ValidationSet) validation_set = validation_set_create(comm, phi, initialisation->start_deviations, false);
  g_autofree double *weights = g_new0(double, 4 * weight_count);
  g_auto(TrainingTimings) timings = timings_create();
  HjbTraining training = {.options = options,
                          .initialisation = initialisation,
                          .phi = phi,
                          .solution = solution,
                          .batches = batches,
                          .validation_set = validation_set,
                          .best_weights = weights,
                          .snapshots = {weights + weight_count, weights + 2 * weight_count, weights + 3 * weight_count},
                          .rate_factor = 1,
                          .timings = timings};
  training.loop = (TrainingLoop){.operations = &LOOP_OPERATIONS,
                                 .data = &training,
                                 .schedule = options->schedule,
                                 .max_burst_length = batches_get_max_run_length(batches),
                                 .synchronisation_interval = PARAMETERS.snapshot_interval};
  solution->history =
      (LossHistory){G_N_ELEMENTS(HISTORY_COLUMNS), HISTORY_COLUMNS, g_array_new(FALSE, FALSE, sizeof(double))};
  PetscCall(start_training(&training, archive));
  PetscCall(run_cycles(&training));
  value_function_set_weights(phi, training.best_weights);
  set_solution_status(&training, solution);
  PetscCall(timings_compute_medians(&timings, comm, solution));
  PetscFunctionReturn(0);
}
