#include "methods/spline/adapt/continuation.h"

#include <math.h>

#include "methods/spline/adapt/controller.h"
#include "methods/spline/space/problem_transform.h"

static const struct {
  // In the diffusion: the highest derivatives are multiplied by a factor, which is lowered to 1 in geometric steps.
  double initial_diffusion;
  double initial_step, min_step;  // ratios of consecutive factors; each failure takes the square root of the step

  // In the data weight: the -data first outweigh the equations, which gives better guesses of the -unknown constants.
  double max_misfit;             // a first level with a larger one may be at a poor local minimum
  int max_weight_exponent;       // the weight falls by decades from 10 to this power down to 1
  double cells_per_measurement;  // of the mesh for those fits,
  double max_cells;              // and their maximum over all axes
  double misfit_improvement;     // the result replaces a solved level if it multiplies the misfit by less than this
} CONTINUATION = {.initial_diffusion = 1000,
                  .initial_step = 4,
                  .min_step = 1.1,
                  .max_misfit = 0.1,
                  .max_weight_exponent = 6,
                  .cells_per_measurement = 0.7,
                  .max_cells = 1000,
                  .misfit_improvement = 0.9};

// The steps of a continuation are no refinements of each other, so their meshes need not grow.
static ErrorTarget get_step_target(const SplineRefinement *refinement) {
  ErrorTarget target = spline_controller_get_initial_target(refinement->options);
  target.min_growth = 0;
  return target;
}

// Creates and solves `level`, starting from `previous` unless that is nullptr.
static PetscErrorCode solve_step(SplineRefinement *refinement, SplineMesh mesh, ErrorTarget target,
                                 const SplineLevel *previous, SplineLevel **level) {
  PetscFunctionBeginUser;
  *level = spline_level_create(refinement->context, mesh, target, refinement->rank_count, previous);
  PetscCall(spline_level_solve(*level, previous, nullptr, (CheckpointCallback){}));
  refinement->loop.iterations += (*level)->results->statistics.iterations;
  PetscCall(spline_level_log(*level));
  PetscFunctionReturn(0);
}

// Takes the reference to `candidate`, which may be nullptr, and makes it the last level if it `is_better`.
static void consider_candidate(SplineRefinement *refinement, SplineLevel *candidate, bool is_better) {
  spline_level_release(is_better ? refinement->last : candidate);
  if (is_better) refinement->last = candidate;
}

static PetscErrorCode solve_with_diffusion(SplineRefinement *refinement, double diffusion, const SplineLevel *previous,
                                           SplineLevel **level) {
  SplineMesh mesh = refinement->mesh;
  Problem *scaled = problem_scale_diffusion(mesh.problem, diffusion);
  PetscFunctionBeginUser;
  mesh.problem = scaled;
  PetscCall(solve_step(refinement, mesh, get_step_target(refinement), previous, level));
  (*level)->spline->problem = (*level)->mesh.problem = refinement->mesh.problem;
  problem_transform_destroy(scaled);
  PetscFunctionReturn(0);
}

static PetscErrorCode continue_in_diffusion(SplineRefinement *refinement) {
  SplineLevel *solved = nullptr, *level;
  double diffusion = CONTINUATION.initial_diffusion, solved_diffusion = INFINITY, step = CONTINUATION.initial_step;
  bool has_failed = false;
  PetscFunctionBeginUser;
  while (!has_failed && solved_diffusion > 1) {
    PetscCall(solve_with_diffusion(refinement, diffusion, solved, &level));
    if (spline_level_get_status(level) == MARCHING_SOLVED) {
      spline_level_release(solved);
      solved = level, solved_diffusion = diffusion;
    } else {
      step = sqrt(step);
      has_failed = !solved || spline_level_get_status(level) != MARCHING_STALLED || step <= CONTINUATION.min_step;
      spline_level_release(level);
    }
    diffusion = fmax(solved_diffusion / step, 1);
  }
  consider_candidate(refinement, solved, !has_failed);
  PetscFunctionReturn(0);
}

// Returns a uniform mesh with somewhat fewer basis functions than there are measurements.
static SplineMesh get_fitting_mesh(const SplineRefinement *refinement) {
  SplineMesh mesh = refinement->mesh;
  double total = fmin(CONTINUATION.cells_per_measurement * mesh.problem->data->count, CONTINUATION.max_cells);
  double functions = pow(total, 1.0 / mesh.problem->axis_count);
  for (int axis = 0; axis < mesh.problem->axis_count; axis++) {
    double intervals = refinement->options->required_knots[axis]->len - 1.0;
    mesh.cells[axis] = (int)(intervals * ceil(fmax(functions - mesh.degrees[axis], 2) / intervals));
  }
  return mesh;
}

// Sets `fit` to the last of the solves with falling data weights.
static PetscErrorCode fit_data(SplineRefinement *refinement, SplineLevel **fit) {
  PetscFunctionBeginUser;
  *fit = nullptr;
  for (int exponent = CONTINUATION.max_weight_exponent; exponent >= 0; exponent--) {
    SplineLevel *previous = *fit;
    ErrorTarget target = {.data_weight = pow(10, exponent)};
    PetscCall(solve_step(refinement, get_fitting_mesh(refinement), target, previous, fit));
    spline_level_release(previous);
    if (spline_level_get_status(*fit) > MARCHING_STALLED) break;
  }
  PetscFunctionReturn(0);
}

// The adaptive solve takes the fit as an interrupted window, and so starts from its bases and coefficients.
static PetscErrorCode continue_in_data_weight(SplineRefinement *refinement) {
  SplineLevel *fit, *level = nullptr;
  const MarchingStatistics *original = &refinement->last->results->statistics;
  bool is_better = false;
  PetscFunctionBeginUser;
  PetscCall(fit_data(refinement, &fit));
  if (spline_level_get_status(fit) <= MARCHING_STALLED) {
    level = spline_level_create(refinement->context, refinement->mesh, get_step_target(refinement),
                                refinement->rank_count, nullptr);
    fit->results->statistics = (MarchingStatistics){};
    PetscCall(spline_level_solve(level, nullptr, fit, (CheckpointCallback){}));
    PetscCall(spline_level_log(level));
    is_better = spline_level_get_status(level) == MARCHING_SOLVED &&
                (original->status != MARCHING_SOLVED ||
                 level->results->statistics.misfit < CONTINUATION.misfit_improvement * original->misfit);
  }
  consider_candidate(refinement, level, is_better);
  spline_level_release(fit);
  PetscFunctionReturn(0);
}

static bool needs_data_continuation(const SplineRefinement *refinement) {
  const Problem *problem = refinement->context->problem;
  const MarchingStatistics *last = &refinement->last->results->statistics;
  if (refinement->solved || !problem->data || !problem->unknown_count) return false;
  return last->status == MARCHING_STALLED ||
         (last->status == MARCHING_SOLVED && last->misfit > CONTINUATION.max_misfit);
}

// Continuation in the diffusion may reach another branch of solutions, which is not compared with the earlier levels.
PetscErrorCode spline_continuation_recover(SplineRefinement *refinement) {
  PetscFunctionBeginUser;
  if (needs_data_continuation(refinement)) PetscCall(continue_in_data_weight(refinement));
  if (spline_level_get_status(refinement->last) != MARCHING_STALLED || refinement->skips_continuation)
    PetscFunctionReturn(0);
  PetscCall(spline_level_log(refinement->last));
  PetscCall(continue_in_diffusion(refinement));
  refinement->skips_continuation = true;
  if (spline_level_get_status(refinement->last) == MARCHING_SOLVED)
    g_clear_pointer(&refinement->solved, spline_level_release);
  PetscFunctionReturn(0);
}
