// The training of one time window: the state that its stages share, and its best model by validation residual.
#pragma once

#include "methods/common/state_archive.h"
#include "methods/common/timings.h"
#include "methods/pinn/loss/collocation.h"
#include "methods/pinn/reference_solution.h"

typedef struct Trainer Trainer;

// The state that all windows of a solve share.
typedef struct {
  const SolveContext *context;
  const PinnOptions *options;
  LossHistory history;
  int window;
  int64_t iterations;
  int sgd_steps;            // from the options, unless the run that wrote the checkpoint had another default
  TrainingTimings timings;  // of Adam's steps if there are any
  ReferenceSolution *reference;
  bool is_verified;   // whether the reference solution will be attempted
  double start_time;  // on this rank's clock
  // Writes a checkpoint of the present window, whose archive ends with the state of its stage.
  PetscErrorCode (*write_checkpoint)(void *data, Trainer *trainer, StateSerializer serialize_stage, void *stage);
  void *data;
} TrainingRun;

// In order of severity.
typedef enum {
  TRAINING_RUNNING,
  TRAINING_COMPLETE,              // the requested steps were taken, or the tolerance was met
  TRAINING_TIMED_OUT,             // at the deadline, in a stage with no requested number of steps
  TRAINING_STAGNATED,             // the residual no longer falls, or has reached its target
  TRAINING_NEEDS_SHORTER_WINDOW,  // the residual stagnates far from a solution
  TRAINING_TRUNCATED,             // at the deadline, before a requested number of steps
  TRAINING_SIGNALLED,
  TRAINING_DIVERGED,
} TrainingStopReason;

// The stages run in this order, and the default recipe starts at STAGE_MAIN. Checkpoints store these numbers.
typedef enum { STAGE_INITIAL, STAGE_STOCHASTIC, STAGE_BOUNDARY, STAGE_MAIN, STAGE_DONE } TrainingStage;

struct Trainer {
  TrainingRun *run;
  const Formulation *formulation;
  Ansatz *ansatz;
  double deadline;   // on rank 0's clock
  double tolerance;  // of this window, or NaN
  bool may_split_window;
  StateArchive *archive;  // after a restart, until the interrupted stage has loaded its state
  int64_t earlier_steps;  // of this window, from a checkpoint with no archive, that no stage has yet consumed
  TrainingStage stage;
  TrainingStopReason stop_reason;
  double clock;          // the latest reading of rank 0's
  double setup_seconds;  // this rank's CPU time in trainer_create_collocation

  Collocation *validation;
  // The best model so far. The residuals are root mean squares of the scaled residuals at the validation points, with
  // and without the measurements.
  double residual, equation_residual;
  double *misfits;  // [field]
  double loss;      // on its training points
  double *weights;
  GArray *snapshots;      // of the fields of earlier best models
  double apparent_error;  // relative, or NaN
};

// A model with a larger validation residual, or a larger apparent error, is not accepted as a solution.
constexpr double MAX_SOLUTION_RESIDUAL = 1e-2;
constexpr double MAX_APPARENT_ERROR = 0.2;

// Collective. Sets the members from `validation` on, from the archive if there is one.
[[nodiscard]] PetscErrorCode trainer_initialize(Trainer *trainer);
// Frees them.
void trainer_clear(Trainer *trainer);

// As collocation_create, for the trainer's networks.
Collocation *trainer_create_collocation(Trainer *trainer, LossKind kind);

// The stage, the best model with its residuals, and the weights of the measurements in the loss.
void trainer_serialize_state(Trainer *trainer, StateArchive *archive);
// Makes `stage` the present one. Returns false if training has stopped, or had passed it before a restart.
bool trainer_enter_stage(Trainer *trainer, TrainingStage stage);
// Collective. Loads the present stage's state, if the trainer has an archive.
[[nodiscard]] PetscErrorCode trainer_resume_stage(Trainer *trainer, StateSerializer serialize_stage, void *stage);
// Collective, at a point from which the stage can be resumed. Stops the training after a signal. Writes a checkpoint if
// one is due, or if a signal or the deadline has stopped the training.
[[nodiscard]] PetscErrorCode trainer_poll_and_checkpoint(Trainer *trainer, StateSerializer serialize_stage,
                                                         void *stage);

// Collective. Validates the present weights, keeps them if they are the best, and adds a row to the history.
[[nodiscard]] PetscErrorCode trainer_validate(Trainer *trainer, Loss training_loss);
// Discards the best model, so that training continues from the present weights whatever their residual.
void trainer_reset_best_model(Trainer *trainer);
void trainer_restore_best_weights(Trainer *trainer);
// Embeds the best model in wider networks. This invalidates all earlier collocations.
void trainer_widen_networks(Trainer *trainer, NetworkShape shape);

// Collective. Computes the reference solution, unless that was already attempted, accurately enough to measure an error
// of about `error`. `ansatz` is that of the latest window, and `equation_residual` its residual.
[[nodiscard]] PetscErrorCode training_run_solve_reference(const TrainingRun *run, const Ansatz *ansatz,
                                                          double equation_residual, double error);

static inline bool trainer_is_running(const Trainer *trainer) { return trainer->stop_reason == TRAINING_RUNNING; }

static inline bool trainer_is_interrupted(const Trainer *trainer) {
  return trainer->stop_reason == TRAINING_TIMED_OUT || trainer->stop_reason == TRAINING_TRUNCATED ||
         trainer->stop_reason == TRAINING_SIGNALLED;
}

static inline bool trainer_would_exceed_deadline(const Trainer *trainer, double seconds) {
  return trainer->clock + seconds > trainer->deadline;
}

// Returns how many of a stage's `steps` were taken before a restart with no archive.
static inline int trainer_consume_earlier_steps(Trainer *trainer, int steps) {
  const int consumed = (int)MIN(trainer->earlier_steps, steps);
  trainer->earlier_steps -= consumed;
  return consumed;
}

LossHistory training_history_create(const Problem *problem);

// stochastic.c: the first stages of the classic recipe.
[[nodiscard]] PetscErrorCode train_stochastically(Trainer *trainer);

// adaptive_training.c: the whole of the default recipe, and its numbers of points for networks of this size.
[[nodiscard]] PetscErrorCode train_adaptively(Trainer *trainer);
PointCounts adaptive_training_count_points(const Formulation *formulation, int weight_count);
