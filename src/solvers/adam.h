// Stochastic gradient descent (Adam or SGD) as a TAO solver, with a learning rate schedule. The model's back end owns
// the weights and Adam's moments, which may be in single precision or on a device. TAO therefore only sets the learning
// rate, counts iterations, monitors and tests convergence, and a callback takes each step.
#pragma once

#include <petsctao.h>

#define TAOADAM "adam"

typedef enum { SCHEDULE_CONSTANT, SCHEDULE_EXPONENTIAL, SCHEDULE_LINEAR, SCHEDULE_COSINE, SCHEDULE_STEPS } ScheduleKind;

typedef struct {
  ScheduleKind kind;
  double initial_rate, final_rate;
  double interval, factor;  // step decay: multiplies the rate by `factor` per `interval` of progress
} LearningRateSchedule;

// Returns the learning rate at `progress`, which runs from 0 to 1.
double schedule_compute_rate(LearningRateSchedule schedule, double progress);

typedef struct {
  double loss, gradient_norm;  // of the batch, before the step
  double progress;             // through the schedule, after it
} AdamReport;

// Samples a batch and takes one step with the learning rate `rate`. `report` must be identical on all ranks.
typedef PetscErrorCode AdamStep(void *context, double rate, AdamReport *report);

PetscErrorCode adam_register(void);
// Creates a solver that reads TAO's options except -tao_type, and has no tolerances or limits by default.
PetscErrorCode adam_create(MPI_Comm comm, Tao *tao);
// Whether the options set a tolerance or a limit, which may end a solve after any step.
PetscErrorCode adam_has_stopping_criteria(Tao tao, bool *has_criteria);
// A solve continues the schedule from the progress of the previous solve, and converges at progress 1.
PetscErrorCode adam_set_step(Tao tao, AdamStep *step, void *context);
PetscErrorCode adam_set_schedule(Tao tao, LearningRateSchedule schedule);
// Makes the next solve start from `iteration_count`, at `progress` through the schedule.
PetscErrorCode adam_resume(Tao tao, int iteration_count, double progress);
