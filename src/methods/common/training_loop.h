// The stochastic training loop of the network methods: TAO's Adam over one learning rate schedule, with rollback.
//
// An asynchronous back end takes a burst of steps between two synchronisations, and TAO receives their results one by
// one. Checkpoints and stops happen only between bursts, where the weights correspond to `steps_taken`. A step that
// diverges discards the rest of its burst and causes a rollback, after which TAO resumes.
#pragma once

#include "solvers/adam.h"

constexpr int MAX_BURST_STEPS = 64;

// The policies of a method. Each receives the loop's `data`, and must give the same result on all ranks.
typedef struct {
  // Returns the number of steps that the next burst has time for. The loop rounds it down, and takes at least one.
  double (*limit_burst_length)(const void *data);
  // Takes one step at each of rates[*step_count]. It reduces `step_count` if the back end stops early.
  PetscErrorCode (*run_burst)(void *data, const double *rates, int *step_count);
  // Records the step at `index` in the latest burst, and returns its loss and gradient norm. Either of them, if it is
  // not finite, causes a rollback.
  AdamReport (*record_step)(void *data, int index);
  // Optional. Follows each finite step. Setting `reason` to TAO_DIVERGED_NAN causes a rollback.
  PetscErrorCode (*check_step)(void *data, TaoConvergedReason *reason);
  // Follows the last step of a burst, if that is finite. Handles the deadline, signals and checkpoints.
  PetscErrorCode (*check_limits)(void *data, TaoConvergedReason *reason);
  // Restores earlier weights and reduces the learning rate. `may_retry` is false once the rollbacks are exhausted.
  PetscErrorCode (*roll_back)(void *data, bool may_retry, bool *resumes);
  // For a schedule over wall time: the progress at the end of a burst, and its prediction after `step_count` more
  // steps. Without `predict_progress` the learning rate is constant during a burst.
  double (*measure_progress)(const void *data);
  double (*predict_progress)(const void *data, int step_count);
} TrainingLoopOperations;

typedef struct {
  int step_count, reported_count;
  double progress[MAX_BURST_STEPS];  // before each step
} TrainingBurst;

typedef struct {
  const TrainingLoopOperations *operations;
  void *data;
  LearningRateSchedule schedule;
  int max_burst_length;          // of the back end
  int synchronisation_interval;  // no burst crosses a multiple of this number of steps
  bool uses_tao_criteria;        // whether TAO's tolerances and limits end the loop

  // The state, which the method initialises and stores in its checkpoints.
  int step_count;  // of the schedule; not positive for a schedule over wall time
  int steps_taken;
  int tao_iterations;  // the count from which TAO resumes
  double progress;     // through the schedule, from 0 to 1
  int rollback_count;

  // Set by training_loop_run.
  int64_t max_iterations;  // -tao_max_it
  TrainingBurst burst;
} TrainingLoop;

// Collective. Runs until the schedule is complete, or until an operation or one of TAO's criteria stops the loop.
[[nodiscard]] PetscErrorCode training_loop_run(TrainingLoop *loop, MPI_Comm comm);

static inline bool training_loop_is_timed(const TrainingLoop *loop) { return loop->step_count <= 0; }

static inline bool training_loop_is_within_burst(const TrainingLoop *loop) {
  return loop->burst.reported_count < loop->burst.step_count;
}

static inline bool training_loop_is_at_interval(const TrainingLoop *loop) {
  return loop->steps_taken % loop->synchronisation_interval == 0;
}

// Whether the latest burst reached a multiple of STEPS_PER_POLL, so that the stop flags should be polled.
bool training_loop_is_poll_due(const TrainingLoop *loop);
