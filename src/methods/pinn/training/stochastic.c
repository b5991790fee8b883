// Stochastic gradient descent (Adam or SGD) on resampled batches: optional pretraining on the initial conditions, then
// training on the whole loss. In a coupled ansatz each step updates N on the residual and then A on the boundary.
#include "methods/common/training_loop.h"
#include "methods/pinn/training/trainer.h"

// A run whose loss exceeds its minimum by this factor rolls back to its best weights, with the rate multiplied by
// ROLLBACK_RATE_FACTOR.
constexpr double DIVERGENCE_FACTOR = 1e8;
constexpr double ROLLBACK_RATE_FACTOR = 0.2;
// An asynchronous back end runs bursts of steps of about this duration between two synchronisations.
constexpr double BURST_SECONDS = 0.01;
// The fraction of the remaining time that a timed stage uses if a full-batch stage follows it.
constexpr double TIME_FRACTION_BEFORE_FULL_BATCH = 0.5;

typedef struct {
  TrainingLoop loop;  // TAO's iteration count restarts at each rollback
  Trainer *trainer;
  int collocation_count;
  Collocation *collocations[2];
  double start_time, seconds;  // of a timed stage, on rank 0's clock
  bool checks_deadline;        // false if the stage was timed to end before this run's deadline
  double min_loss;             // since the last rollback
  Loss latest_loss;
  double burst_seconds;         // the duration of the latest burst on this rank
  double synchronised_seconds;  // between the last two readings of rank 0's clock
  StepReport reports[MAX_QUEUED_STEPS];
} SgdState;

// The batches need no state, since the run's iteration count determines them.
static PetscErrorCode serialize_state(void *state, StateArchive *archive) {
  SgdState *sgd = state;
  TrainingLoop *loop = &sgd->loop;
  const Trainer *trainer = sgd->trainer;
  state_archive_serialize_int(archive, "steps", &loop->step_count);
  state_archive_serialize_int(archive, "taken", &loop->steps_taken);
  state_archive_serialize_timestamp(archive, "seconds_used", trainer->clock, &sgd->start_time);
  state_archive_serialize_double(archive, "seconds", &sgd->seconds);
  state_archive_serialize_double(archive, "first_rate", &loop->schedule.initial_rate);
  state_archive_serialize_double(archive, "last_rate", &loop->schedule.final_rate);
  state_archive_serialize_double(archive, "progress", &loop->progress);
  state_archive_serialize_int(archive, "retreats", &loop->rollback_count);
  state_archive_serialize_int(archive, "attempt_steps", &loop->tao_iterations);
  state_archive_serialize_double(archive, "least_loss", &sgd->min_loss);
  for (int k = 0; k < trainer->ansatz->network_count; k++)
    state_archive_serialize_adam(archive, trainer->ansatz->networks[k]);
  return 0;
}

// The first burst has one step, which measures the time. Each later one is at most twice as long as its predecessor.
static double limit_burst_length(const void *data) {
  const SgdState *sgd = data;
  const double growth = sgd->burst_seconds < BURST_SECONDS / 2 ? 2 : BURST_SECONDS / sgd->burst_seconds;
  return sgd->loop.burst.step_count * growth;
}

static void add_report(StepReport part, StepReport *total) {
  total->loss = (Loss){total->loss.equation + part.loss.equation, total->loss.boundary + part.loss.boundary,
                       total->loss.initial + part.loss.initial, part.loss.clock};
  total->squared_gradient_norm += part.squared_gradient_norm;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is that of TrainingLoopOperations.run_burst.
static PetscErrorCode run_burst(void *data, const double *rates, int *step_count) {
  SgdState *sgd = data;
  const TrainingRun *run = sgd->trainer->run;
  const PinnOptions *options = run->options;
  const double start_time = MPI_Wtime();
  StepReport reports[MAX_QUEUED_STEPS];
  PetscFunctionBeginUser;
  for (int step = 0; step < *step_count; step++) {
    for (int i = 0; i < sgd->collocation_count; i++) {
      collocation_sample(sgd->collocations[i], options->points, options->sampling,
                         (RandomStream){options->seed, PURPOSE_BATCH, run->iterations + step});
      PetscCall(collocation_start_step(sgd->collocations[i], options->sgd.kind, rates[step]));
    }
  }
  for (int i = 0; i < sgd->collocation_count; i++) {
    PetscCall(collocation_finish_steps(sgd->collocations[i], i == 0 ? sgd->reports : reports));
    for (int step = 0; i > 0 && step < *step_count; step++) add_report(reports[step], &sgd->reports[step]);
  }
  sgd->burst_seconds = MPI_Wtime() - start_time;
  PetscFunctionReturn(0);
}

static AdamReport record_step(void *data, int index) {
  SgdState *sgd = data;
  TrainingRun *run = sgd->trainer->run;
  const StepReport step = sgd->reports[index];
  const double step_seconds = sgd->burst_seconds / sgd->loop.burst.step_count;
  sgd->latest_loss = step.loss;
  sgd->synchronised_seconds = step.loss.clock - sgd->trainer->clock;
  run->iterations++;
  timings_append(run->timings.step_seconds, step_seconds);
  timings_append(run->timings.gradient_seconds, isnan(step.gradient_seconds) ? step_seconds : step.gradient_seconds);
  return (AdamReport){.loss = loss_get_total(step.loss), .gradient_norm = sqrt(step.squared_gradient_norm)};
}

// Includes the time of one more burst, so that the stage ends within its duration.
static double measure_progress(const void *data) {
  const SgdState *sgd = data;
  const double next_clock = sgd->latest_loss.clock + sgd->synchronised_seconds;
  return sgd->seconds > 0 ? (next_clock - sgd->start_time) / sgd->seconds : 1;
}

static PetscErrorCode check_step(void *data, TaoConvergedReason *reason) {
  SgdState *sgd = data;
  const double loss = loss_get_total(sgd->latest_loss);
  PetscFunctionBeginUser;
  if (!training_loop_is_within_burst(&sgd->loop)) sgd->trainer->clock = sgd->latest_loss.clock;
  sgd->min_loss = fmin(sgd->min_loss, loss);
  if (training_loop_is_at_interval(&sgd->loop)) PetscCall(trainer_validate(sgd->trainer, sgd->latest_loss));
  if (loss > DIVERGENCE_FACTOR * sgd->min_loss) *reason = TAO_DIVERGED_NAN;
  PetscFunctionReturn(0);
}

static PetscErrorCode check_limits(void *data, TaoConvergedReason *reason) {
  SgdState *sgd = data;
  Trainer *trainer = sgd->trainer;
  PetscFunctionBeginUser;
  if (*reason != TAO_CONTINUE_ITERATING) PetscFunctionReturn(0);
  if (sgd->checks_deadline && trainer_is_running(trainer) &&
      trainer_would_exceed_deadline(trainer, 2 * sgd->synchronised_seconds))
    trainer->stop_reason = TRAINING_TRUNCATED;
  if (training_loop_is_at_interval(&sgd->loop) || training_loop_is_poll_due(&sgd->loop) || !trainer_is_running(trainer))
    PetscCall(trainer_poll_and_checkpoint(trainer, serialize_state, sgd));
  if (!trainer_is_running(trainer)) *reason = TAO_CONVERGED_USER;
  PetscFunctionReturn(0);
}

static void reset_optimiser(SgdState *sgd) {
  const Ansatz *ansatz = sgd->trainer->ansatz;
  sgd->loop.tao_iterations = 0, sgd->min_loss = INFINITY;
  for (int k = 0; k < ansatz->network_count; k++) network_reset_optimiser(ansatz->networks[k]);
}

static PetscErrorCode roll_back(void *data, bool may_retry, bool *resumes) {
  SgdState *sgd = data;
  TrainingLoop *loop = &sgd->loop;
  Trainer *trainer = sgd->trainer;
  PetscFunctionBeginUser;
  trainer_restore_best_weights(trainer);
  if (!may_retry || loop->steps_taken == loop->step_count) trainer->stop_reason = TRAINING_DIVERGED;
  *resumes = trainer_is_running(trainer);
  if (!*resumes) PetscFunctionReturn(0);
  reset_optimiser(sgd);
  loop->schedule.initial_rate *= ROLLBACK_RATE_FACTOR, loop->schedule.final_rate *= ROLLBACK_RATE_FACTOR;
  if (!trainer->run->context->quiet)
    PetscCall(PetscPrintf(trainer->run->context->comm,
                          "Training diverged at step %d; rolling back with a learning rate of %g\n", loop->steps_taken,
                          loop->schedule.initial_rate));
  PetscFunctionReturn(0);
}

static const TrainingLoopOperations LOOP_OPERATIONS = {.limit_burst_length = limit_burst_length,
                                                       .run_burst = run_burst,
                                                       .record_step = record_step,
                                                       .check_step = check_step,
                                                       .check_limits = check_limits,
                                                       .roll_back = roll_back,
                                                       .measure_progress = measure_progress};

static TrainingLoop create_loop(SgdState *sgd, int step_count, LearningRateSchedule schedule) {
  int max_burst_length = MAX_QUEUED_STEPS;
  for (int i = 0; i < sgd->collocation_count; i++)
    max_burst_length = MIN(max_burst_length, collocation_get_max_started_steps(sgd->collocations[i]));
  const int steps_taken = trainer_consume_earlier_steps(sgd->trainer, step_count == UNLIMITED ? INT_MAX : step_count);
  return (TrainingLoop){.operations = &LOOP_OPERATIONS,
                        .data = sgd,
                        .schedule = schedule,
                        .max_burst_length = max_burst_length,
                        .synchronisation_interval = sgd->trainer->run->options->sgd.check_interval,
                        .uses_tao_criteria = true,
                        .step_count = step_count,
                        .steps_taken = steps_taken,
                        .progress = step_count > 0 ? (double)steps_taken / step_count : 0};
}

// The collocations are created even for a stage that was complete before a restart. The graph orders the operands of a
// sum by their creation, so later formulas then round as they do in an uninterrupted run. `step_count` may be
// UNLIMITED.
static PetscErrorCode run_stage(Trainer *trainer, TrainingStage stage, int step_count, LearningRateSchedule schedule) {
  const MPI_Comm comm = trainer->run->context->comm;
  const bool is_last = trainer->run->options->refine_steps == 0;
  g_autoptr(Collocation) collocation = collocation_create(comm, trainer->formulation, trainer->ansatz,
                                                          stage == STAGE_INITIAL ? LOSS_KIND_INITIAL : LOSS_KIND_MAIN);
  g_autoptr(Collocation) boundary = collocation_create(comm, trainer->formulation, trainer->ansatz, LOSS_KIND_BOUNDARY);
  SgdState sgd = {.trainer = trainer,
                  .collocation_count = 1 + (boundary != nullptr),
                  .collocations = {collocation, boundary},
                  .start_time = trainer->clock,
                  .seconds = (trainer->deadline - trainer->clock) * (is_last ? 1 : TIME_FRACTION_BEFORE_FULL_BATCH),
                  .checks_deadline = step_count != UNLIMITED || trainer->archive};
  PetscFunctionBeginUser;
  if (!collocation || !trainer_enter_stage(trainer, stage)) PetscFunctionReturn(0);
  sgd.loop = create_loop(&sgd, step_count, schedule);
  if (sgd.loop.steps_taken == step_count) PetscFunctionReturn(0);
  reset_optimiser(&sgd);
  PetscCall(trainer_resume_stage(trainer, serialize_state, &sgd));
  PetscCall(training_loop_run(&sgd.loop, comm));
  if (trainer->stop_reason != TRAINING_DIVERGED && trainer->stop_reason != TRAINING_COMPLETE)
    PetscCall(trainer_validate(trainer, sgd.latest_loss));
  PetscFunctionReturn(0);
}

PetscErrorCode train_stochastically(Trainer *trainer) {
  const SgdOptions *options = &trainer->run->options->sgd;
  const double rate = options->schedule.initial_rate;
  PetscFunctionBeginUser;
  PetscCall(run_stage(trainer, STAGE_INITIAL, options->initial_steps,
                      (LearningRateSchedule){SCHEDULE_CONSTANT, .initial_rate = rate, .final_rate = rate}));
  if (options->initial_steps > 0 && trainer->stage == STAGE_INITIAL && trainer_is_running(trainer))
    trainer_reset_best_model(trainer);
  PetscCall(run_stage(trainer, STAGE_STOCHASTIC, trainer->run->sgd_steps, options->schedule));
  PetscFunctionReturn(0);
}
