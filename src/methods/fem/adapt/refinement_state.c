#include "methods/fem/adapt/refinement_state.h"

#include <math.h>

#include "methods/fem/model_evaluation.h"

enum { FEM_HISTORY_UNKNOWNS, FEM_HISTORY_STEPS, FEM_HISTORY_DISTANCE, FEM_HISTORY_ESTIMATE, FEM_HISTORY_COLUMN_COUNT };

// A coarser level remains the best only if its estimate is lower than a finer level's by this factor.
static constexpr double COARSE_LEVEL_ADVANTAGE = 4;

FemRefinement *fem_refinement_create(const FemOptions *options) {
  FemRefinement *refinement = g_new(FemRefinement, 1);
  *refinement = (FemRefinement){.options = options,
                                .loop = refinement_loop_create(&options->context),
                                .history = g_array_new(false, false, sizeof(double))};
  return refinement;
}

void fem_refinement_destroy(FemRefinement *refinement) {
  fem_level_assign(&refinement->last, nullptr);
  fem_level_assign(&refinement->solved, nullptr);
  fem_level_assign(&refinement->best, nullptr);
  fem_level_assign(&refinement->next, nullptr);
  g_array_unref(refinement->history);
  refinement_loop_clear(&refinement->loop);
  g_free(refinement);
}

// A level evaluates the earlier ones, so its ranks include all of theirs.
FemLevel *fem_level_create(const FemRefinement *refinement, FemDiscretisation discretisation) {
  const SolveContext *context = &refinement->options->context;
  const FemLevel *earlier[] = {refinement->best, refinement->solved, refinement->last};
  FemLevel *level = g_rc_box_new(FemLevel);
  *level = (FemLevel){.discretisation = discretisation,
                      .rank_count = discretisation_count_ranks(refinement->options, &discretisation),
                      .model = fem_model_create(context->comm, context->problem, context->mesh),
                      .value_count = context->problem->field_count + discretisation_count_slabs(&discretisation)};
  for (size_t i = 0; i < G_N_ELEMENTS(earlier); i++)
    if (earlier[i]) level->rank_count = MAX(level->rank_count, earlier[i]->rank_count);
  level->results = g_malloc0(sizeof(FemLevelResults) + level->value_count * sizeof(double));
  level->results->distance = level->results->estimate = NAN;
  return level;
}

static void clear_level(void *data) {
  FemLevel *level = data;
  discretisation_clear(&level->discretisation);
  fem_model_destroy(level->model);
  g_free(level->results);
}

void fem_level_assign(FemLevel **reference, FemLevel *level) {
  if (level) g_rc_box_acquire(level);
  if (*reference) g_rc_box_release_full(*reference, clear_level);
  *reference = level;
}

static bool is_better(const FemLevel *level, const FemLevel *best) {
  if (!best) return true;
  if (!fem_level_is_solved(level)) return !fem_level_is_solved(best);
  return !(best->results->estimate < fmin(level->results->estimate, UNRESOLVED_ERROR) / COARSE_LEVEL_ADVANTAGE);
}

void fem_refinement_record_level(FemRefinement *refinement) {
  FemLevel *level = refinement->last;
  const FemLevelResults *results = level->results;
  double row[FEM_HISTORY_COLUMN_COUNT] = {(double)results->statistics.unknowns, (double)results->statistics.steps,
                                          results->distance, results->estimate};
  g_array_append_vals(refinement->history, row, FEM_HISTORY_COLUMN_COUNT);
  refinement->loop.iterations += results->statistics.iterations;
  if (fem_level_is_solved(level)) fem_level_assign(&refinement->solved, level);
  if (is_better(level, refinement->best)) fem_level_assign(&refinement->best, level);
}

int fem_refinement_count_levels(const FemRefinement *refinement) {
  return (int)refinement->history->len / FEM_HISTORY_COLUMN_COUNT;
}

ConvergenceRecord fem_refinement_get_record(const FemRefinement *refinement, int age) {
  int index = fem_refinement_count_levels(refinement) - 1 - age;
  const double *row = &g_array_index(refinement->history, double, index *FEM_HISTORY_COLUMN_COUNT);
  return (ConvergenceRecord){row[FEM_HISTORY_UNKNOWNS], row[FEM_HISTORY_ESTIMATE]};
}

static void describe_level(const FemOptions *options, const FemLevel *level, GString *text) {
  static const char *const scheme_names[] = {"Radau IIA", "implicit Euler", "semi-implicit Euler"};
  discretisation_describe(options, &level->discretisation, text);
  if (options->stage_count == 0) return;
  g_string_append_printf(text, ", %" PRId64 " steps of %s", level->results->statistics.steps,
                         scheme_names[options->scheme]);
  if (options->stage_count > 1) g_string_append_printf(text, " with %d stages", options->stage_count);
}

Solution fem_refinement_get_solution(const FemRefinement *refinement, const FemLevel *level) {
  static const char *const columns[FEM_HISTORY_COLUMN_COUNT] = {"unknowns", "steps", "distance", "estimate"};
  const FemStatistics *statistics = &level->results->statistics;
  g_autoptr(GString) description = g_string_new(nullptr);
  Solution solution = {
      .model = fem_model_wrap(level->model),
      .unknowns = statistics->unknowns,
      .loss = statistics->residual * statistics->residual / 2,
      .error_estimate = level->results->estimate,
      .ms_per_gradient = NAN,
      .ms_per_step = statistics->steps ? 1e3 * level->results->time.elapsed_seconds / (double)statistics->steps : NAN,
      .history = {FEM_HISTORY_COLUMN_COUNT, columns, refinement->history}};
  describe_level(refinement->options, level, description);
  g_strlcpy(solution.description, description->str, sizeof solution.description);
  refinement_loop_report(&refinement->loop, &solution);
  return solution;
}
