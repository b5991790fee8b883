#include "methods/spline/adapt/level.h"

#include <math.h>

#include "methods/spline/adapt/adaptive_marching.h"
#include "methods/spline/adapt/fixed_marching.h"
#include "methods/spline/space/auxiliary_fields.h"

// The use of the coarser level as an initial guess.
static const struct {
  double perturbation_factor;  // on the tolerance
  double max_perturbation;     // relative; also that on a fixed mesh, or after a noisy level
  double max_norm_distance;    // if its distance is below this, its reference norms are reliable
} WARM_START = {.perturbation_factor = 1e3, .max_perturbation = 1e-2, .max_norm_distance = 0.1};

// A steady solve starts from the coarser solution with a perturbation of alternating sign. A component that the
// optimiser cannot correct, such as a null mode, then shows in the distance between the two levels.
static double choose_perturbation(const SplineOptions *options, const SplineLevel *coarser) {
  if (!coarser) return 0;
  double size = WARM_START.max_perturbation;
  if (!options->fixed_mesh && !coarser->results->is_noisy)
    size = fmin(WARM_START.perturbation_factor * options->tolerance, size);
  return coarser->results->perturbation > 0 ? -size : size;
}

static size_t get_results_size(const SplineLevel *level) {
  return sizeof(SplineLevelResults) + level->value_count * sizeof(double) +
         level->context->problem->unknown_count * sizeof(IdentifiedConstant);
}

static void allocate_results(SplineLevel *level) {
  const Problem *problem = level->context->problem;
  level->value_count = problem->term_count + 2 * problem->field_count + global_scalars_get_count(problem);
  level->results = g_malloc0(get_results_size(level));
  level->residuals = level->results->values;
  level->scales = level->residuals + problem->term_count;
  level->reference_norms = level->scales + problem->field_count;
  level->global_unknowns = level->reference_norms + problem->field_count;
  level->constants = (IdentifiedConstant *)(level->results->values + level->value_count);
}

static void reset_estimate(SplineLevelResults *results) {
  results->distance = results->estimate = NAN;
  results->unmet_term = results->suspect_term = -1;
}

SplineLevel *spline_level_create(const SolveContext *context, SplineMesh mesh, ErrorTarget target, int rank_count,
                                 const SplineLevel *coarser) {
  const Problem *problem = context->problem;
  SplineLevel *level = g_rc_box_new(SplineLevel);
  *level = (SplineLevel){.context = context,
                         .mesh = mesh,
                         .target = target,
                         .rank_count = rank_count,
                         .spline = spline_create(context->comm, mesh.problem),
                         .history = g_array_new(false, false, sizeof(double))};
  allocate_results(level);
  reset_estimate(level->results);
  level->results->perturbation = choose_perturbation(mesh.options, coarser);
  for (int i = 0; i < problem->unknown_count; i++) level->global_unknowns[i] = problem->unknowns[i].guess;
  if (!coarser) return level;
  memcpy(level->results->statistics.solver_iterations, coarser->results->statistics.solver_iterations,
         sizeof level->results->statistics.solver_iterations);
  memcpy(level->global_unknowns, coarser->global_unknowns, global_scalars_get_count(problem) * sizeof(double));
  return level;
}

SplineLevel *spline_level_acquire(SplineLevel *level) { return g_rc_box_acquire(level); }

static void clear_level(void *data) {
  SplineLevel *level = data;
  spline_destroy(level->spline);
  g_array_unref(level->history);
  g_free(level->results);
}

void spline_level_release(SplineLevel *level) {
  if (level) g_rc_box_release_full(level, clear_level);
}

PetscErrorCode spline_level_run(const SplineLevel *level, SubcommunicatorFunction function, const void *data) {
  return context_run_on_subcommunicator(level->context, level->rank_count, function, data, &level->results->time,
                                        get_results_size(level));
}

static PetscErrorCode run_marching(MPI_Comm comm, const void *data) {
  const TimeMarching *marching = data;
  WindowSolver *solver;
  PetscFunctionBeginUser;
  PetscCall(window_solver_create(comm, marching, &solver));
  time_marching_begin(marching);
  PetscCall((marching->target.error > 0 ? adaptive_marching_run : fixed_marching_run)(comm, marching, solver));
  time_marching_end(marching);
  PetscCall(window_solver_destroy(&solver));
  PetscFunctionReturn(0);
}

PetscErrorCode spline_level_solve(SplineLevel *level, const SplineLevel *coarser, SplineLevel *partial,
                                  CheckpointCallback checkpoint) {
  ErrorTarget target = level->target;
  PetscFunctionBeginUser;
  if (coarser) {
    target.reference_norms = coarser->reference_norms;
    target.has_reliable_norms = coarser->results->distance < WARM_START.max_norm_distance;
  }
  if (partial) {
    memcpy(level->results, partial->results, get_results_size(level));
    g_array_append_vals(level->history, partial->history->data, partial->history->len);
    reset_estimate(level->results);
  }
  TimeMarching marching = {.context = level->context,
                           .mesh = &level->mesh,
                           .target = target,
                           .coarser = coarser ? coarser->spline : nullptr,
                           .resumed = partial ? partial->spline : nullptr,
                           .checkpoint = checkpoint,
                           .perturbation = level->results->perturbation,
                           .spline = level->spline,
                           .scales = level->scales,
                           .global_unknowns = level->global_unknowns,
                           .identified = level->constants,
                           .history = level->history,
                           .statistics = &level->results->statistics};
  PetscCall(spline_level_run(level, run_marching, &marching));
  PetscCall(spline_broadcast_bases(level->spline, level->rank_count));
  PetscFunctionReturn(0);
}

PetscErrorCode spline_level_log(const SplineLevel *level) {
  const SplineLevelResults *results = level->results;
  g_autoptr(GString) mesh = g_string_new(nullptr);
  if (!level->mesh.options->monitor || !level->spline->windows->len) return 0;
  spline_describe(level->spline, mesh);
  return PetscPrintf(level->context->comm,
                     "target %.1e, %s: %d iterations, %.3g s, indicator %.1e, distance %.1e, estimate %.1e %s\n",
                     level->target.error, mesh->str, (int)results->statistics.iterations, results->time.elapsed_seconds,
                     results->statistics.indicator, results->distance, results->estimate, results->statistics.message);
}
