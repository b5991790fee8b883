#include "methods/spline/adapt/verification.h"

#include <math.h>

#include "methods/spline/adapt/error_estimator.h"

// The solve with short windows.
static const struct {
  int min_count, max_count;  // of windows
  double work_ratio;         // its work budget is this times the work of the level,
  double min_work;           // or this fraction of SPLINE_UNCONDITIONAL_WORK if that is more
  int min_refinement;        // it is skipped unless it has this many times the level's cells in time
} SHORT_WINDOWS = {.min_count = 16, .max_count = 256, .work_ratio = 3, .min_work = 0.1, .min_refinement = 2};

// A verifying solve uses Gauss-Newton on Gauss points, whatever the user chose.
static SplineOptions get_verification_options(const SplineOptions *options) {
  SplineOptions copy = *options;
  copy.uses_petsc_options = false, copy.solver = SOLVER_AUTO;
  memset(copy.midpoints, 0, sizeof copy.midpoints);
  return copy;
}

// Returns 0 if no useful number is affordable. `work` is that of a level with `time_cells` cells or windows.
static int choose_window_count(double work, int time_cells) {
  double budget = fmax(SHORT_WINDOWS.min_work * SPLINE_UNCONDITIONAL_WORK, SHORT_WINDOWS.work_ratio * work);
  int count = (int)CLAMP(budget / work * time_cells, SHORT_WINDOWS.min_count, SHORT_WINDOWS.max_count);
  bool is_useless = SHORT_WINDOWS.min_refinement * time_cells > count;
  return is_useless || work / time_cells * count > SPLINE_UNCONDITIONAL_WORK ? 0 : count;
}

static PetscErrorCode compare_with_short_windows(SplineLevel *level, int window_count, int time_cells) {
  SplineOptions options = get_verification_options(level->mesh.options);
  SplineMesh mesh = level->mesh;
  ErrorTarget target = level->target;
  const Axis *time = &mesh.problem->axes[mesh.problem->time_axis];
  const SplineLevel *guess = options.fixed_mesh || spline_options_use_time_steps(&options) ? level : nullptr;
  PetscFunctionBeginUser;
  target.max_window_length = (time->high - time->low) / window_count, target.min_growth = 0;
  mesh.options = &options;
  mesh.window_count = mesh.cells[mesh.problem->time_axis] = window_count / time_cells * time_cells;
  if (!options.fixed_mesh) options.window_count = 0;
  SplineLevel *reference = spline_level_create(level->context, mesh, target, level->rank_count, guess);
  PetscCall(spline_level_solve(reference, guess, nullptr, (CheckpointCallback){}));
  if (spline_level_get_status(reference) == MARCHING_SOLVED) PetscCall(spline_estimate_error(reference, level));
  level->results->estimate = fmax(level->results->estimate, reference->results->distance);
  if (spline_level_get_status(reference) == MARCHING_TIMED_OUT) level->results->estimate = NAN;
  if (reference->results->distance > options.tolerance) level->target.max_window_length = target.max_window_length;
  spline_level_release(reference);
  PetscFunctionReturn(0);
}

PetscErrorCode spline_verify_time_resolution(SplineLevel *level) {
  const SplineOptions *options = level->mesh.options;
  if (!level->results->has_slow_residual || !options->allows_marching) return 0;
  if (!options->fixed_mesh && !spline_level_is_adaptive(level)) return 0;
  int time_cells =
      options->fixed_mesh ? level->mesh.cells[level->mesh.problem->time_axis] : (int)level->spline->windows->len;
  int window_count = choose_window_count(level->results->statistics.work, time_cells);
  return window_count ? compare_with_short_windows(level, window_count, time_cells) : 0;
}

static PetscErrorCode compare_with_coarser_mesh(SplineRefinement *refinement) {
  SplineOptions options = get_verification_options(refinement->options);
  SplineLevel *level = refinement->best;
  SplineLevel *coarser = spline_level_create(refinement->context, spline_mesh_coarsen(&level->mesh, &options),
                                             refinement->target, level->rank_count, level);
  PetscFunctionBeginUser;
  PetscCall(spline_level_solve(coarser, level, nullptr, (CheckpointCallback){}));
  if (spline_level_get_status(coarser) <= MARCHING_STALLED) {
    PetscCall(spline_estimate_error(coarser, nullptr));
    PetscCall(spline_estimate_error(level, coarser));
  } else {
    refinement->loop.interrupted = spline_level_get_status(coarser) == MARCHING_TIMED_OUT;
    refinement_loop_fail(&refinement->loop, "the mesh was solved, but its error is unknown: on a coarser mesh, %s",
                         coarser->results->statistics.message);
  }
  spline_level_release(coarser);
  PetscFunctionReturn(0);
}

PetscErrorCode spline_verify_fixed_mesh(SplineRefinement *refinement) {
  RefinementLoop *loop = &refinement->loop;
  SplineLevel *level = refinement->best;
  PetscFunctionBeginUser;
  PetscCall(compare_with_coarser_mesh(refinement));
  if (refinement_loop_is_stopped(loop)) PetscFunctionReturn(0);
  if (level->results->estimate < UNRESOLVED_ERROR) PetscCall(spline_verify_time_resolution(level));
  loop->interrupted = isnan(level->results->estimate);
  if (loop->interrupted)
    refinement_loop_fail(loop, "the mesh was solved, but the time was up before its error was known");
  if (refinement_loop_reject_estimate(loop, level->results->estimate)) spline_describe_unmet_terms(level, loop->reason);
  PetscFunctionReturn(0);
}
