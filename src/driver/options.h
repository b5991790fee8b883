// The options of a run that belong to no particular method.
#pragma once

#include "driver/method_registry.h"

typedef struct {
  const char *input, *method, *output, *probe, *load;  // -opt and the options of these names; null unless set
  double tolerance;                                    // NaN unless set
  double walltime;                                     // in seconds; infinity unless set
  double checkpoint_interval;                          // in seconds
  bool restart, check, quiet, help, version;
} RunOptions;

[[nodiscard]] PetscErrorCode run_options_read(Options *options, RunOptions *run_options);

// The path prefix of the output files. If -output is a directory, the input's base name is appended. The caller frees
// it.
char *run_options_get_output_prefix(const RunOptions *run_options);

// The method of -method, or the default for `problem`, which may be null if -method is set.
[[nodiscard]] PetscErrorCode run_options_get_method(const RunOptions *run_options, const Options *options,
                                                    const Problem *problem, const Method **method);
