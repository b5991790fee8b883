// Creates a problem with the files that its input refers to: -data, -table, -guess and -mesh. Rank 0 reads each file
// once into the attachments, from which all ranks take the data. A stored result has the attachments already.
#pragma once

#include "methods/common/solve_context.h"
#include "output/result.h"
#include "output/tabulated.h"

// Collective. Tabulates a function from the result file spec.path.
typedef PetscErrorCode (*ResultTabulator)(SolveContext context, TableSpec spec, GridValues *grid);

typedef struct {
  ProblemFiles callbacks;  // their context is this struct
  SolveContext context;
  Attachments *attachments;
  bool is_stored;                   // whether the attachments are complete, so that no file is read
  ResultTabulator tabulate_result;  // null if is_stored from the start
  GPtrArray *paths;                 // of the files that were read
  GPtrArray *data_tables;           // on rank 0, the CsvTable of each -data file, until the geometry is known
  DomainMesh *mesh;
} InputFiles;

// Both are collective. They set the context's problem from the metadata's input, and its mesh, which `files` owns.

// Reads the files into the metadata's attachments.
[[nodiscard]] PetscErrorCode input_files_read_problem(InputFiles *files, const ResultMetadata *metadata,
                                                      ResultTabulator tabulate_result, SolveContext *context);
// Uses only the attachments of a stored result.
[[nodiscard]] PetscErrorCode input_files_restore_problem(InputFiles *files, const ResultMetadata *metadata,
                                                         SolveContext *context);
void input_files_clear(InputFiles *files);
