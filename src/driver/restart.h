// -restart: resumes a solve from its checkpoint, and removes the checkpoint afterwards.
#pragma once

#include "driver/options.h"

// Collective. With -restart, passes the checkpoint to the method's `solver`, if there is one. Without it, warns that an
// existing checkpoint will be replaced.
[[nodiscard]] PetscErrorCode restart_resume(const SolveContext *context, const Method *method,
                                            const RunOptions *run_options, void *solver);
// Collective. Prefixes the reason of an unfinished solution if a stop signal interrupted it.
[[nodiscard]] PetscErrorCode restart_explain_stop(const SolveContext *context, Solution *solution);
// Removes the checkpoint unless the solve was interrupted. Call it once the result is committed. Returns, on rank 0,
// whether a checkpoint remains.
bool restart_remove_checkpoint(const SolveContext *context, const Solution *solution);
