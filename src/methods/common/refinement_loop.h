// The adaptive refinement loop, SOLVE -> ESTIMATE -> MARK -> REFINE, until the a posteriori error estimate meets the
// tolerance or a stopping criterion applies. A method supplies the steps. The loop decides when to end and when to
// write a checkpoint, and reports the outcome.
#pragma once

#include "methods/common/method.h"

// The outcome so far. It is the same on every rank, and also records that of a solve on a fixed mesh.
typedef struct {
  const SolveContext *context;
  GString *reason;     // why the result is unfinished; empty until a stopping criterion applies
  bool interrupted;    // by the deadline or a signal, so that -restart can continue
  int64_t iterations;  // of the nonlinear solver, over all levels
} RefinementLoop;

// The steps of a method. Each receives the method's `state`, and is collective.
typedef struct {
  // SOLVE and ESTIMATE: solves on the selected level, and estimates the error. A failed solve is not an error.
  PetscErrorCode (*solve_level)(void *state);
  // Whether some level has met the tolerance. It may be called before any is solved.
  bool (*is_converged)(const void *state);
  // MARK and REFINE: selects the next level, and calls refinement_loop_stop or refinement_loop_fail if that level
  // should not be solved.
  void (*select_next_level)(void *state);
  // Writes a checkpoint from which the refinement continues.
  PetscErrorCode (*write_checkpoint)(void *state);
  // After a stop: selects the level to return, appends any diagnosis of it to `reason`, and returns its estimate.
  double (*select_result)(void *state, GString *reason);
} RefinementOperations;

typedef enum {
  REFINEMENT_OUT_OF_TIME,       // the next level would not finish before the deadline; this interrupts the loop
  REFINEMENT_ROUNDING_LIMIT,    // the estimate has stopped falling at the level of rounding errors
  REFINEMENT_SLOW_CONVERGENCE,  // at the observed rate, the tolerance is out of reach
} RefinementStop;

RefinementLoop refinement_loop_create(const SolveContext *context);
void refinement_loop_clear(RefinementLoop *loop);

// Collective. Refines until operations->is_converged or a stop. `tolerance` is only quoted in the reason for a stop.
[[nodiscard]] PetscErrorCode refinement_loop_run(RefinementLoop *loop, const RefinementOperations *operations,
                                                 void *state, double tolerance);

// These set the reason for an unfinished result: a common stopping criterion, or the method's own message.
void refinement_loop_stop(RefinementLoop *loop, RefinementStop criterion);
void refinement_loop_fail(RefinementLoop *loop, const char *format, ...) G_GNUC_PRINTF(2, 3);
bool refinement_loop_is_stopped(const RefinementLoop *loop);

// On a fixed mesh: fails the loop and returns true if `estimate` exceeds -tolerance or, without one, a loose default.
bool refinement_loop_reject_estimate(RefinementLoop *loop, double estimate);

// Sets the convergence flag, reason, interruption flag and iteration count of `solution`.
void refinement_loop_report(const RefinementLoop *loop, Solution *solution);
