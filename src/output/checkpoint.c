#include "output/checkpoint.h"

#include "io/output_files.h"
#include "output/result.h"
#include "output/summary.h"
#include "parallel/broadcast.h"

// These options affect only the resources, duration, logging or output of a solve, so they may differ on -restart.
static const char *const OPTIONS_IGNORED_ON_RESTART[] = {"opt",      "restart",      "checkpoint_interval",
                                                         "walltime", "output*",      "probe",
                                                         "report",   "exact",        "reference*",
                                                         "check",    "quiet",        "hjb_judge_*",
                                                         "device*",  "*_share",      "*_memory",
                                                         "*_view*",  "*monitor*",    "*_converged_reason",
                                                         "info",     "options_left", nullptr};

PetscErrorCode checkpoint_check_due(const Checkpointer *checkpointer, MPI_Comm comm, bool *is_due) {
  *is_due = checkpointer && MPI_Wtime() >= checkpointer->last_write_time + checkpointer->interval_seconds;
  if (checkpointer) PetscCallMPI(MPI_Bcast(is_due, 1, MPI_C_BOOL, 0, comm));
  return 0;
}

static PetscErrorCode write_file(MPI_Comm comm, const char *path, const ResultMetadata *metadata, Model model,
                                 StateWriter write_state, const void *state) {
  Hdf5Group file, group;
  PetscCall(result_file_create(comm, path, metadata, model, &file));
  PetscCall(hdf5_create_group(file, "state", &group));
  PetscCall(write_state(state, group));
  PetscCall(hdf5_close_group(&group));
  return hdf5_close_file(&file);
}

PetscErrorCode checkpoint_write(Checkpointer *checkpointer, MPI_Comm comm, const Solution *solution,
                                StateWriter write_state, const void *state) {
  if (!checkpointer) return 0;
  Solution unfinished = *solution;
  unfinished.converged = false;
  g_strlcpy(unfinished.reason, "this is a checkpoint", sizeof unfinished.reason);
  double seconds = checkpointer->previous_seconds + MPI_Wtime() - checkpointer->start_time;
  ResultMetadata metadata = {checkpointer->metadata->input, .attachments = checkpointer->metadata->attachments};
  metadata.summary = summary_create(comm, checkpointer->method_name, checkpointer->problem, &unfinished, seconds);
  result_metadata_set_history(&metadata, &solution->history);
  PetscCall(
      write_file(comm, checkpointer->files->checkpoint_temporary_path, &metadata, solution->model, write_state, state));
  metadata.input = nullptr, metadata.attachments = nullptr;
  result_metadata_clear(&metadata);
  // A rank whose write failed never reaches this barrier, so an incomplete file is not committed.
  PetscCallMPI(MPI_Barrier(comm));
  Error error;
  PetscCall(root_check_status(comm, PETSC_ERR_FILE_WRITE,
                              !is_root(comm) || output_files_commit_checkpoint(checkpointer->files, &error), &error));
  checkpointer->last_write_time = MPI_Wtime();
  return 0;
}

static char *join_option_values(const Input *input, const char *name) {
  GString *values = g_string_new("");
  for (guint i = 0; i < input->entries->len; i++) {
    const Statement *statement = &input_get_entry(input, i)->statement;
    if (g_str_equal(statement->name, name)) g_string_append_printf(values, "%s\n", statement->value);
  }
  return g_string_free(values, FALSE);
}

static const char *find_differing_option(const Input *input, const Input *other) {
  for (guint i = 0; i < input->entries->len; i++) {
    const char *name = input_get_entry(input, i)->statement.name;
    g_autofree char *values = join_option_values(input, name), *other_values = join_option_values(other, name);
    if (!option_matches_any(name, OPTIONS_IGNORED_ON_RESTART) && !g_str_equal(values, other_values)) return name;
  }
  return nullptr;
}

bool checkpoint_check_compatible(const ResultMetadata *current, const ResultMetadata *stored, Error *error) {
  const char *name = find_differing_option(current->input, stored->input);
  if (!name) name = find_differing_option(stored->input, current->input);
  if (name) return error_set(error, "it belongs to another problem or solve: -%s differs", name);
  for (guint i = 0; i < current->attachments->names->len; i++) {
    name = current->attachments->names->pdata[i];
    const GArray *values = current->attachments->arrays->pdata[i],
                 *other_values = attachments_find(stored->attachments, "%s", name);
    if (!other_values || values->len != other_values->len ||
        (values->len && memcmp(values->data, other_values->data, values->len * sizeof(double)) != 0))
      return error_set(error, "it belongs to another problem: a file has changed (%s)", name);
  }
  return true;
}
