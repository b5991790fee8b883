// The contents of a PINN's checkpoint.
#pragma once

#include "methods/common/method.h"
#include "methods/common/state_archive.h"
#include "methods/pinn/ansatz/ansatz.h"

typedef struct {
  int64_t iterations, window_steps;       // in all windows, and in the last
  double residual, loss, apparent_error;  // of the windows before the last
} WindowTotals;

typedef struct {
  GPtrArray *windows;  // of Ansatz: the finished ones, and then the one in training; nullptr without a checkpoint
  GArray *ends;        // of double: the end times of all windows
  LossHistory history;
  WindowTotals totals;
  StateArchive *archive;  // of the window in training; nullptr for a checkpoint that has only its weights
} PinnCheckpoint;

[[nodiscard]] PetscErrorCode pinn_checkpoint_write(const SolveContext *context, const PinnCheckpoint *checkpoint);
// `checkpoint` then owns its arrays and its archive, until it is cleared.
[[nodiscard]] PetscErrorCode pinn_checkpoint_read(const Problem *problem, Hdf5Group model, Hdf5Group state,
                                                  PinnCheckpoint *checkpoint);
void pinn_checkpoint_clear(PinnCheckpoint *checkpoint);
