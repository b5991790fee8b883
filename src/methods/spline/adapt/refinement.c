// An adaptive solve supplies the steps of the common refinement loop: each level is one adaptive time marching to a
// smaller error target. A fixed mesh is solved once and then verified.
#include "methods/spline/adapt/refinement.h"

#include "methods/spline/adapt/continuation.h"
#include "methods/spline/adapt/controller.h"
#include "methods/spline/adapt/error_estimator.h"
#include "methods/spline/adapt/verification.h"
#include "methods/spline/checkpoint.h"

static constexpr double MAX_MISFIT = 0.5;  // a result with a larger MarchingStatistics.misfit is unfinished

// One level

static PetscErrorCode write_partial_level(MPI_Comm comm, const void *data) {
  const SplineRefinement *refinement = data;
  return spline_checkpoint_write(refinement, comm, refinement->last);
}

// Replaces refinement->last by a solve on the refinement's mesh or to its target.
static PetscErrorCode solve_next_level(SplineRefinement *refinement) {
  PetscFunctionBeginUser;
  spline_level_release(refinement->last);
  refinement->last = spline_level_create(refinement->context, refinement->mesh, refinement->target,
                                         refinement->rank_count, refinement->solved);
  PetscCall(spline_level_solve(refinement->last, refinement->solved, refinement->partial,
                               (CheckpointCallback){write_partial_level, refinement}));
  g_clear_pointer(&refinement->partial, spline_level_release);
  refinement->loop.iterations += refinement->last->results->statistics.iterations;
  PetscFunctionReturn(0);
}

static PetscErrorCode check_finite(const SplineLevel *level) {
  PetscCheck(spline_level_get_status(level) != MARCHING_NOT_FINITE, level->context->comm, PETSC_ERR_FP, "%s",
             level->results->statistics.message);
  return 0;
}

// A fixed mesh

// Without -windows, each failure of the optimiser doubles the number of windows, up to one per cell in time.
static PetscErrorCode solve_with_window_doubling(SplineRefinement *refinement) {
  SplineMesh *mesh = &refinement->mesh;
  int max_count = refinement->options->window_count;
  PetscFunctionBeginUser;
  if (max_count == 0) max_count = mesh->cells[mesh->problem->time_axis];
  for (;; mesh->window_count = MIN(2 * mesh->window_count, max_count)) {
    PetscCall(solve_next_level(refinement));
    MarchingStatus status = spline_level_get_status(refinement->last);
    if (status == MARCHING_SOLVED || status == MARCHING_TIMED_OUT || mesh->window_count >= max_count) break;
  }
  PetscFunctionReturn(check_finite(refinement->last));
}

static PetscErrorCode solve_fixed_mesh(SplineRefinement *refinement) {
  RefinementLoop *loop = &refinement->loop;
  PetscFunctionBeginUser;
  PetscCall(solve_with_window_doubling(refinement));
  spline_level_release(refinement->best);
  refinement->best = g_steal_pointer(&refinement->last);
  const MarchingStatistics *statistics = &refinement->best->results->statistics;
  loop->interrupted = statistics->status == MARCHING_TIMED_OUT;
  if (statistics->status != MARCHING_SOLVED)
    refinement_loop_fail(loop, "%s", statistics->message);
  else if (refinement->options->estimates_error)
    PetscCall(spline_verify_fixed_mesh(refinement));
  if (loop->interrupted) PetscCall(spline_checkpoint_write(refinement, refinement->context->comm, refinement->best));
  PetscFunctionReturn(0);
}

// The steps of the refinement loop

// Compares the last level with the previous solved one, and makes it that for the next.
static PetscErrorCode estimate_last_level(SplineRefinement *refinement) {
  SplineLevel *level = refinement->last;
  const SplineLevelResults *results = level->results;
  PetscFunctionBeginUser;
  refinement->coarser = refinement->solved, refinement->solved = spline_level_acquire(level);
  PetscCall(spline_estimate_error(level, refinement->coarser));
  if (results->estimate <= refinement->options->tolerance) PetscCall(spline_verify_time_resolution(level));
  if (refinement->coarser)
    g_array_append_vals(refinement->records, &(ConvergenceRecord){results->statistics.work, results->estimate}, 1);
  PetscFunctionReturn(0);
}

static PetscErrorCode solve_level(void *state) {
  SplineRefinement *refinement = state;
  PetscFunctionBeginUser;
  PetscCall(solve_next_level(refinement));
  PetscCall(spline_continuation_recover(refinement));
  PetscCall(check_finite(refinement->last));
  if (spline_level_get_status(refinement->last) == MARCHING_SOLVED) PetscCall(estimate_last_level(refinement));
  spline_controller_update_best(refinement);
  PetscCall(spline_level_log(refinement->last));
  PetscFunctionReturn(0);
}

static bool is_converged(const void *state) {
  const SplineRefinement *refinement = state;
  return refinement->best && refinement->best->results->estimate <= refinement->options->tolerance;
}

static void select_next_level(void *state) {
  SplineRefinement *refinement = state;
  spline_controller_select_next_level(refinement);
  g_clear_pointer(&refinement->coarser, spline_level_release);
}

static PetscErrorCode write_checkpoint(void *state) {
  const SplineRefinement *refinement = state;
  bool is_partial = spline_level_get_status(refinement->last) != MARCHING_SOLVED;
  return spline_checkpoint_write(refinement, refinement->context->comm, is_partial ? refinement->last : nullptr);
}

static double select_result(void *state, GString *reason) {
  const SplineRefinement *refinement = state;
  spline_describe_unmet_terms(refinement->best, reason);
  return refinement->best->results->estimate;
}

static const RefinementOperations OPERATIONS = {solve_level, is_converged, select_next_level, write_checkpoint,
                                                select_result};

// The whole solve

// Appends a note to `reason` if the windows of `spline` stop short of the end of time.
static void describe_early_end(const Spline *spline, bool backwards, GString *reason) {
  int axis = spline->problem->time_axis;
  if (axis < 0) return;
  const Axis *time = &spline->problem->axes[axis];
  const SplineWindow *last = spline_get_window(spline, backwards ? 0 : (int)spline->windows->len - 1);
  double end = basis_get_endpoint(&last->bases[axis], !backwards);
  if (end != (backwards ? time->low : time->high))
    g_string_append_printf(reason, "; beyond %s = %g the result only repeats that state", time->name, end);
}

PetscErrorCode spline_refinement_solve(SplineRefinement *refinement, const Problem *original_problem,
                                       Solution *solution) {
  const SplineOptions *options = refinement->options;
  RefinementLoop *loop = &refinement->loop;
  PetscFunctionBeginUser;
  PetscCall(options->fixed_mesh ? solve_fixed_mesh(refinement)
                                : refinement_loop_run(loop, &OPERATIONS, refinement, options->tolerance));
  SplineLevel *best = refinement->best;
  describe_early_end(best->spline, options->backwards, loop->reason);
  if (!refinement_loop_is_stopped(loop) && best->results->statistics.misfit > MAX_MISFIT)
    refinement_loop_fail(loop,
                         "the solution explains little of the -data: the equations, or the first guesses of the "
                         "unknowns, may be wrong");
  *solution = spline_refinement_get_solution(refinement, best);
  solution->identified = g_memdup2(best->constants, original_problem->unknown_count * sizeof *best->constants);
  g_array_ref(best->history);
  best->spline->problem = original_problem, best->spline = nullptr;
  PetscFunctionReturn(0);
}
