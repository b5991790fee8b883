// One run of the program or the library: read and validate the input, solve or load, post-process, and write.
#pragma once

#include "driver/options.h"
#include "driver/reference.h"
#include "io/output_files.h"
#include "output/probe.h"

typedef struct {
  double start_time;     // the MPI_Wtime() from which -walltime counts
  double seconds;        // spent on the set-up and the solve
  bool writes_files;     // otherwise `files` is null, and there are no checkpoints
  bool has_checkpoint;   // on rank 0: whether one remains for -restart
  bool policy_diverged;  // whether a path of the policy evaluation did
  Input *input;
  RunOptions run_options;
  SolveContext context;
  Result result;  // loaded, or solved; in the latter case its metadata owns `input`
  void *solver;   // the method's state
  Solution solution;
  OutputGrid output_grid;
  PolicyReportOptions policy_options;  // of a control problem
  Probe *probe;
  OutputFiles *files;
  Checkpointer checkpointer;
  RunReference reference;
  Model joint_model;  // the result's extended model with the reference's fields
} DriverRun;

// The steps of a run whose `start_time`, `writes_files` and `input` are set, in order. All are collective.
[[nodiscard]] PetscErrorCode run_read_options(DriverRun *run, MPI_Comm comm);
// Reads the problem or loads the result, and rejects bad input. It solves nothing.
[[nodiscard]] PetscErrorCode run_prepare(DriverRun *run);
[[nodiscard]] PetscErrorCode run_execute(DriverRun *run);

// Whether this run's solve or policy evaluation is unfinished. The status of a loaded solve does not count.
bool run_is_unfinished(const DriverRun *run);

// Releases the lock and removes the temporary files of a DriverRun. Not collective, and safe after any failure.
void run_release_files(void *run);
// Collective, so it must not be called after an error that only some ranks raised.
[[nodiscard]] PetscErrorCode run_clear(DriverRun *run);
