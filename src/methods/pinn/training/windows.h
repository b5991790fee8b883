// Trains one time window after another, and assembles the result of the whole solve.
#pragma once

#include "methods/pinn/checkpoint.h"
#include "methods/pinn/options.h"

// The ascending end times of the windows that a solve starts with, as doubles. A steady problem has one.
GArray *windows_choose_ends(const Problem *problem, const PinnOptions *options);
double windows_get_start_time(const Problem *problem);

// Resumes from `checkpoint` if it has windows, and takes them out of it.
[[nodiscard]] PetscErrorCode windows_solve(const SolveContext *context, const PinnOptions *options,
                                           PinnCheckpoint *checkpoint, Solution *solution);
