// The text of -help.
#pragma once

#include "driver/options.h"

// Collective. Appends the options of the -method in `run_options`; without one, the usage and the general options.
[[nodiscard]] PetscErrorCode help_describe(const SolveContext *run_context, const RunOptions *run_options,
                                           GString *text);
