#include "methods/common/refinement_loop.h"

#include <math.h>

static constexpr double MAX_FIXED_MESH_ESTIMATE = 0.1;  // on a fixed mesh without -tolerance

RefinementLoop refinement_loop_create(const SolveContext *context) {
  return (RefinementLoop){.context = context, .reason = g_string_new(nullptr)};
}

void refinement_loop_clear(RefinementLoop *loop) { g_string_free(g_steal_pointer(&loop->reason), true); }

void refinement_loop_stop(RefinementLoop *loop, RefinementStop criterion) {
  static const char *const messages[] = {
      [REFINEMENT_OUT_OF_TIME] = "-walltime leaves no time for a finer mesh",
      [REFINEMENT_ROUNDING_LIMIT] = "rounding errors prevent a better answer",
      [REFINEMENT_SLOW_CONVERGENCE] = "the error falls too slowly as the mesh is refined"};
  g_string_assign(loop->reason, messages[criterion]);
  loop->interrupted |= criterion == REFINEMENT_OUT_OF_TIME;
}

void refinement_loop_fail(RefinementLoop *loop, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  g_string_vprintf(loop->reason, format, arguments);
  va_end(arguments);
}

bool refinement_loop_is_stopped(const RefinementLoop *loop) { return loop->reason->len > 0; }

bool refinement_loop_reject_estimate(RefinementLoop *loop, double estimate) {
  double tolerance = loop->context->tolerance, limit = isnan(tolerance) ? MAX_FIXED_MESH_ESTIMATE : tolerance;
  if (!(estimate > limit)) return false;
  refinement_loop_fail(loop, "the estimated error on this mesh is %.1e, above %s%g", estimate,
                       isnan(tolerance) ? "" : "the tolerance ", limit);
  return true;
}

static void prepend_estimate(GString *reason, double estimate, double tolerance) {
  g_autofree char *prefix =
      isnan(estimate) ? g_strdup_printf("the tolerance %g is not met, and the error is unknown: ", tolerance)
                      : g_strdup_printf("the estimated error %.1e is above the tolerance %g: ", estimate, tolerance);
  g_string_prepend(reason, prefix);
}

// A loop that has stopped for any reason but an interruption cannot be continued, and so needs no checkpoint.
static PetscErrorCode check_checkpoint_needed(const RefinementLoop *loop, bool *is_needed) {
  *is_needed = loop->interrupted;
  if (refinement_loop_is_stopped(loop)) return 0;
  return checkpoint_check_due(loop->context->checkpointer, loop->context->comm, is_needed);
}

PetscErrorCode refinement_loop_run(RefinementLoop *loop, const RefinementOperations *operations, void *state,
                                   double tolerance) {
  PetscFunctionBeginUser;
  while (!refinement_loop_is_stopped(loop) && !operations->is_converged(state)) {
    PetscCall(operations->solve_level(state));
    if (operations->is_converged(state)) break;
    operations->select_next_level(state);
    bool needs_checkpoint;
    PetscCall(check_checkpoint_needed(loop, &needs_checkpoint));
    if (needs_checkpoint) PetscCall(operations->write_checkpoint(state));
  }
  if (refinement_loop_is_stopped(loop))
    prepend_estimate(loop->reason, operations->select_result(state, loop->reason), tolerance);
  PetscFunctionReturn(0);
}

void refinement_loop_report(const RefinementLoop *loop, Solution *solution) {
  solution->converged = !refinement_loop_is_stopped(loop);
  solution->interrupted = loop->interrupted;
  solution->iterations = loop->iterations;
  g_strlcpy(solution->reason, loop->reason->str, sizeof solution->reason);
}
