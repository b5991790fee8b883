// Wall times of the optimiser steps and gradient evaluations of a training run.
#pragma once

#include "model/model.h"

typedef struct {
  GArray *step_seconds, *gradient_seconds;  // of double, on this rank
} TrainingTimings;

TrainingTimings timings_create(void);
void timings_clear(TrainingTimings *timings);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TrainingTimings, timings_clear)

// Append `seconds`, or MPI_Wtime() - start_time, to `samples`, which is one of the two arrays.
void timings_append(GArray *samples, double seconds);
void timings_record(GArray *samples, double start_time);
// Collective. Sets the solution's ms_per_step and ms_per_gradient to rank 0's medians, or NaN without samples.
[[nodiscard]] PetscErrorCode timings_compute_medians(const TrainingTimings *timings, MPI_Comm comm, Solution *solution);
