#include "methods/common/training_loop.h"

#include "methods/common/solve_context.h"

constexpr int MAX_ROLLBACKS = 5;

bool training_loop_is_poll_due(const TrainingLoop *loop) {
  return loop->steps_taken % STEPS_PER_POLL < loop->burst.step_count;
}

// Returns the progress through the schedule after `step_count` more steps.
static double predict_progress(const TrainingLoop *loop, int step_count) {
  if (!training_loop_is_timed(loop)) return (double)(loop->steps_taken + step_count) / loop->step_count;
  return loop->operations->predict_progress ? loop->operations->predict_progress(loop->data, step_count)
                                            : loop->progress;
}

static double compute_progress(const TrainingLoop *loop) {
  if (training_loop_is_within_burst(loop)) return loop->burst.progress[loop->burst.reported_count];
  return training_loop_is_timed(loop) ? loop->operations->measure_progress(loop->data) : predict_progress(loop, 0);
}

static int choose_burst_length(const TrainingLoop *loop) {
  const int interval = loop->synchronisation_interval;
  int length = MIN(loop->max_burst_length, interval - loop->steps_taken % interval);
  if (!training_loop_is_timed(loop)) length = MIN(length, loop->step_count - loop->steps_taken);
  return (int)fmax(1, fmin(length, loop->operations->limit_burst_length(loop->data)));
}

// `first_rate` is TAO's rate for the first step. The others are those that TAO will find from the reported progress.
static PetscErrorCode run_burst(TrainingLoop *loop, double first_rate) {
  TrainingBurst *burst = &loop->burst;
  double rates[MAX_BURST_STEPS] = {first_rate};
  int step_count = choose_burst_length(loop);
  PetscFunctionBeginUser;
  for (int step = 1; step < step_count; step++) {
    burst->progress[step] = predict_progress(loop, step);
    rates[step] = schedule_compute_rate(loop->schedule, burst->progress[step]);
  }
  PetscCall(loop->operations->run_burst(loop->data, rates, &step_count));
  burst->step_count = step_count, burst->reported_count = 0;
  PetscFunctionReturn(0);
}

static PetscErrorCode report_step(void *context, double rate, AdamReport *report) {
  TrainingLoop *loop = context;
  PetscFunctionBeginUser;
  if (!training_loop_is_within_burst(loop)) PetscCall(run_burst(loop, rate));
  *report = loop->operations->record_step(loop->data, loop->burst.reported_count++);
  loop->steps_taken++, loop->tao_iterations++;
  report->progress = loop->progress = compute_progress(loop);
  PetscFunctionReturn(0);
}

static PetscErrorCode test_convergence(Tao tao, void *context) {
  const TrainingLoop *loop = context;
  TaoConvergedReason reason;
  PetscFunctionBeginUser;
  if (loop->uses_tao_criteria) PetscCall(TaoDefaultConvergenceTest(tao, nullptr));
  PetscCall(TaoGetConvergedReason(tao, &reason));
  if (loop->operations->check_step) PetscCall(loop->operations->check_step(loop->data, &reason));
  if (!training_loop_is_within_burst(loop)) PetscCall(loop->operations->check_limits(loop->data, &reason));
  PetscCall(TaoSetConvergedReason(tao, reason));
  PetscFunctionReturn(0);
}

// A criterion of TAO may end the loop after any step, so it limits the bursts to one step.
static PetscErrorCode create_solver(TrainingLoop *loop, MPI_Comm comm, Tao *tao) {
  PetscInt max_iterations;
  bool has_criteria;
  PetscFunctionBeginUser;
  PetscCall(adam_create(comm, tao));
  PetscCall(adam_set_step(*tao, report_step, loop));
  PetscCall(TaoSetConvergenceTest(*tao, test_convergence, loop));
  PetscCall(TaoGetMaximumIterations(*tao, &max_iterations));
  PetscCall(adam_has_stopping_criteria(*tao, &has_criteria));
  loop->max_iterations = max_iterations;
  loop->max_burst_length = loop->uses_tao_criteria && has_criteria ? 1 : MIN(loop->max_burst_length, MAX_BURST_STEPS);
  PetscFunctionReturn(0);
}

PetscErrorCode training_loop_run(TrainingLoop *loop, MPI_Comm comm) {
  Tao tao;
  PetscFunctionBeginUser;
  PetscCall(create_solver(loop, comm, &tao));
  for (bool resumes = true; resumes;) {
    TaoConvergedReason reason;
    loop->burst.step_count = loop->burst.reported_count = 0;
    PetscCall(adam_set_schedule(tao, loop->schedule));
    PetscCall(adam_resume(tao, loop->tao_iterations, loop->progress));
    PetscCall(TaoSolve(tao));
    PetscCall(TaoGetConvergedReason(tao, &reason));
    if (reason != TAO_DIVERGED_NAN) break;
    PetscCall(loop->operations->roll_back(loop->data, ++loop->rollback_count <= MAX_ROLLBACKS, &resumes));
  }
  PetscCall(TaoDestroy(&tao));
  PetscFunctionReturn(0);
}
