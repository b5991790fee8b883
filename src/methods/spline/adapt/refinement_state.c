#include "methods/spline/adapt/refinement_state.h"

#include <math.h>

#include "methods/spline/space/problem_transform.h"

SplineRefinement *spline_refinement_create(const SolveContext *context, const SplineOptions *options, SplineMesh mesh,
                                           ErrorTarget target) {
  SplineRefinement *refinement = g_new(SplineRefinement, 1);
  *refinement = (SplineRefinement){
      .context = context,
      .options = options,
      .loop = refinement_loop_create(context),
      .mesh = mesh,
      .target = target,
      .rank_count = spline_choose_rank_count(options, spline_mesh_count_points(&mesh), comm_get_size(context->comm)),
      .records = g_array_new(false, false, sizeof(ConvergenceRecord)),
      .skips_continuation = mesh.problem->time_axis >= 0};
  return refinement;
}

void spline_refinement_destroy(SplineRefinement *refinement) {
  SplineLevel *levels[] = {refinement->last, refinement->coarser, refinement->solved, refinement->best,
                           refinement->partial};
  for (size_t i = 0; i < G_N_ELEMENTS(levels); i++) spline_level_release(levels[i]);
  if (refinement->weighted_problem) problem_transform_destroy(refinement->weighted_problem);
  g_array_unref(refinement->records);
  refinement_loop_clear(&refinement->loop);
  g_free(refinement);
}

Solution spline_refinement_get_solution(const SplineRefinement *refinement, const SplineLevel *level) {
  static const char *const columns[SPLINE_HISTORY_COLUMN_COUNT] = {"window",  "equation", "boundary",
                                                                   "initial", "terminal", "point"};
  const MarchingStatistics *statistics = &level->results->statistics;
  g_autoptr(GString) description = g_string_new(nullptr);
  Solution solution = {.model = spline_create_model(level->spline),
                       .loss = statistics->loss,
                       .error_estimate = level->results->estimate,
                       .ms_per_gradient = 1e3 * statistics->gradient_seconds / (double)statistics->gradients,
                       .ms_per_step = statistics->iterations
                                          ? 1e3 * statistics->optimiser_seconds / (double)statistics->iterations
                                          : NAN,
                       .history = {SPLINE_HISTORY_COLUMN_COUNT, columns, level->history},
                       .identified = level->constants};
  for (int i = 0; i < (int)level->spline->windows->len; i++)
    solution.unknowns += window_count_nodes(spline_get_window(level->spline, i)) * level->mesh.problem->field_count;
  spline_describe(level->spline, description);
  g_strlcpy(solution.description, description->str, sizeof solution.description);
  refinement_loop_report(&refinement->loop, &solution);
  return solution;
}
