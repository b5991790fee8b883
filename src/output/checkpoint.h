// A checkpoint is a result file without samples, which -load can open, with the method's own state in the group
// "state".
#pragma once

#include "model/model.h"
#include "problem/problem.h"

typedef struct {
  const struct OutputFiles *files;
  const struct ResultMetadata *metadata;  // has the input and its attachments
  const Problem *problem;
  const char *method_name;
  double interval_seconds;
  double start_time, last_write_time;  // MPI_Wtime() at the start of the solve, and at the latest checkpoint
  double previous_seconds;             // the solve time of the runs before -restart
} Checkpointer;

typedef PetscErrorCode (*StateWriter)(const void *state, Hdf5Group group);

// These two are collective over `comm`, which may be a subcommunicator of the first ranks. `checkpointer` may be null.

// Sets `*is_due` if the interval has elapsed on rank 0 since the last checkpoint. This costs one broadcast.
[[nodiscard]] PetscErrorCode checkpoint_check_due(const Checkpointer *checkpointer, MPI_Comm comm, bool *is_due);
// Replaces the checkpoint atomically. The model of `solution` is written on `comm`, and is not destroyed.
[[nodiscard]] PetscErrorCode checkpoint_write(Checkpointer *checkpointer, MPI_Comm comm, const Solution *solution,
                                              StateWriter write_state, const void *state);

// Fails, and names the difference, unless `stored` has the same problem, data and solver options as `current`.
[[nodiscard]] bool checkpoint_check_compatible(const struct ResultMetadata *current,
                                               const struct ResultMetadata *stored, Error *error);
