// A solved problem in memory, and the loading of one from a result file.
#pragma once

#include "analysis/derived.h"
#include "driver/input_files.h"
#include "methods/common/method.h"

typedef struct {
  ResultMetadata metadata;
  InputFiles input_files;
  Problem *problem;
  const Method *method;
  Model model;
  DerivedModel *derived;
  Model extended_model;  // `model` with the derived values that reports use
} Result;

// Collective. Any -report in `overrides`, which may be null, replaces those of the file's command line.
[[nodiscard]] PetscErrorCode result_load(SolveContext context, const char *path, const Input *overrides,
                                         Result *result);
// Sets `derived` and `extended_model`, once the result has its problem, model and summary.
void result_extend_model(Result *result, MPI_Comm comm);
// A ResultTabulator.
[[nodiscard]] PetscErrorCode result_tabulate(SolveContext context, TableSpec spec, GridValues *grid);

// The model must be destroyed before the method's solver, and the solver before the rest of the result.
void result_destroy_model(Result *result);
void result_clear(Result *result);
