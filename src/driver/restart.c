#include "driver/restart.h"

#include <unistd.h>

#include "driver/error_handler.h"
#include "io/output_files.h"
#include "output/result.h"
#include "parallel/broadcast.h"

static PetscErrorCode read_checkpoint(const SolveContext *context, const Method *method, void *solver) {
  Checkpointer *checkpointer = context->checkpointer;
  ResultMetadata stored = {};
  g_auto(Hdf5Group) file = {};
  Hdf5Group model, state;
  Error error;
  PetscCall(result_file_open(context->comm, checkpointer->files->checkpoint_path, &file, &stored));
  PetscCheck(checkpoint_check_compatible(checkpointer->metadata, &stored, &error), context->comm, PETSC_ERR_USER_INPUT,
             "%s", error.message);
  checkpointer->previous_seconds = stored.summary->seconds;
  result_metadata_clear(&stored);
  PetscCall(hdf5_open_group(file, "model", &model));
  PetscCall(hdf5_open_group(file, "state", &state));
  PetscCall(method->resume(solver, model, state));
  PetscCall(hdf5_close_group(&model));
  PetscCall(hdf5_close_group(&state));
  return hdf5_close_file(&file);
}

PetscErrorCode restart_resume(const SolveContext *context, const Method *method, const RunOptions *run_options,
                              void *solver) {
  if (!context->checkpointer) return 0;
  const char *path = context->checkpointer->files->checkpoint_path;
  bool exists = is_root(context->comm) && g_file_test(path, G_FILE_TEST_EXISTS);
  if (exists && !run_options->restart)
    fprintf(stderr, "pdeml: warning: starting from scratch, which will replace %s; -restart would continue from it\n",
            path);
  PetscCallMPI(MPI_Bcast(&exists, 1, MPI_C_BOOL, 0, context->comm));
  if (exists && run_options->restart && read_checkpoint(context, method, solver))
    return options_raise_error(context->options, "-restart", "%s: %s", path, error_handler_get_message());
  context->checkpointer->start_time = context->checkpointer->last_write_time = MPI_Wtime();
  return 0;
}

PetscErrorCode restart_explain_stop(const SolveContext *context, Solution *solution) {
  StopFlags flags;
  PetscCall(context_poll_stop_flags(context, &flags));
  g_autofree char *reason = g_strconcat("a signal interrupted the solve; ", solution->reason, nullptr);
  if (flags.signal_received && !solution->converged) g_strlcpy(solution->reason, reason, sizeof solution->reason);
  return 0;
}

bool restart_remove_checkpoint(const SolveContext *context, const Solution *solution) {
  if (!context->checkpointer || !is_root(context->comm)) return false;
  if (!solution->interrupted) unlink(context->checkpointer->files->checkpoint_path);
  return g_file_test(context->checkpointer->files->checkpoint_path, G_FILE_TEST_EXISTS);
}
