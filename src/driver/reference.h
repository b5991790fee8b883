// -reference: a stored result, or a solution that is computed first, against which the run's errors are measured.
#pragma once

#include "driver/result_reader.h"
#include "output/comparison.h"

typedef struct {
  const char *source;  // the value of -reference, or null
  SolveContext context;
  void *solver;   // the method's state if the reference is computed, otherwise null
  Result result;  // a computed reference has only its model, method and summary
  Comparison *comparison;
} RunReference;

// Reads the options, and loads the file or prepares the solve. `run_method` is null if the run itself solves nothing.
[[nodiscard]] PetscErrorCode reference_prepare(const SolveContext *context, const Method *run_method,
                                               RunReference *reference);
[[nodiscard]] PetscErrorCode reference_solve(RunReference *reference);
// Adds "reference" to the summary of the run's `result`, and creates the joint model of the two.
[[nodiscard]] PetscErrorCode reference_compare(RunReference *reference, const OutputGrid *output_grid,
                                               const Result *result, Model *joint_model);
[[nodiscard]] PetscErrorCode reference_clear(RunReference *reference);
