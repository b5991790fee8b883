// The inputs of one solve, and the conditions that stop it early: the -walltime deadline and stop signals.
#pragma once

#include "io/mesh.h"
#include "options/options.h"
#include "output/checkpoint.h"
#include "problem/problem.h"

typedef struct {
  MPI_Comm comm;
  Problem *problem;
  Options *options;
  double tolerance;  // -tolerance, or NaN if it is not set
  double deadline;   // this rank's MPI_Wtime() by which the solve must return, or infinity
  double
      policy_evaluation_points;  // paths × steps of the policy evaluation that follows the solve of a control problem
  bool quiet;
  const DomainMesh *mesh;      // null without -mesh; the problem has its geometry
  Checkpointer *checkpointer;  // null if the solve writes no checkpoints, as in a nested solve
  // From the driver's registry, so that no method depends on another. Both are null in a nested solve.
  const struct Method *default_method;       // for this problem without -method
  const struct Method *verification_method;  // of the nested solve that checks a network's solution
} SolveContext;

// After this call, SIGTERM and SIGUSR1 request all solves to stop and no longer terminate the process.
void stop_signal_install_handlers(void);
// Whether this rank has received one. Ranks receive signals at different times, so reduce the result before acting.
bool stop_signal_is_raised(void);

// Seconds until the deadline on this rank's clock, or minus infinity after a stop signal.
double context_get_remaining_seconds(const SolveContext *context);
// Collective over `comm`. Sets `*exceeded` if any rank has less than `required_seconds` remaining.
[[nodiscard]] PetscErrorCode context_check_deadline(const SolveContext *context, MPI_Comm comm, double required_seconds,
                                                    bool *exceeded);

// The same on every rank.
typedef struct {
  bool signal_received, checkpoint_due;
  bool deadline_exceeded;  // also after a stop signal
} StopFlags;

// The polling interval of loops whose steps cost about as little as a reduction.
constexpr int STEPS_PER_POLL = 8;

// Collective, in one reduction.
[[nodiscard]] PetscErrorCode context_poll_stop_flags(const SolveContext *context, StopFlags *flags);

// Shows the progress line on rank 0, at a limited rate. Not collective.
void context_show_progress(const SolveContext *context, const char *format, ...) G_GNUC_PRINTF(2, 3);
