// The result file PREFIX.h5, whose layout docs/results.md describes. The result_file_ calls are collective.
#pragma once

#include "io/attachments.h"
#include "output/summary.h"
#include "output/trajectories.h"

// The contents of a result file other than the model and its samples. It owns its members.
typedef struct ResultMetadata {
  Input *input;
  Attachments *attachments;
  Summary *summary;
  GStrv history_columns;
  GArray *history_rows;        // of double, [iteration][column], on rank 0
  Trajectories *trajectories;  // of a control problem; written but never read
} ResultMetadata;

void result_metadata_clear(ResultMetadata *metadata);
void result_metadata_set_history(ResultMetadata *metadata, const LossHistory *history);

// Writes everything except the samples and the trajectories, and leaves `file` open.
[[nodiscard]] PetscErrorCode result_file_create(MPI_Comm comm, const char *path, const ResultMetadata *metadata,
                                                Model model, Hdf5Group *file);
[[nodiscard]] PetscErrorCode result_file_write(MPI_Comm comm, const char *path, const ResultMetadata *metadata,
                                               const OutputGrid *output_grid, Model model);

// Reads the metadata and leaves `file` open, so that the method can load its group "model".
[[nodiscard]] PetscErrorCode result_file_open(MPI_Comm comm, const char *path, Hdf5Group *file,
                                              ResultMetadata *metadata);
