// The state has the dataset "search" for the controller, and the groups "solved" and "partial" for the last level that
// reached the end of time and the level in progress. Each group has the dataset "findings". The checkpoint's model is
// the spline of the first of these levels that exists, and that of the other is in its group.
#include "methods/spline/checkpoint.h"

#include "methods/common/state_archive.h"
#include "methods/spline/space/problem_transform.h"

enum { SPLINE_STORED_SOLVED, SPLINE_STORED_PARTIAL, SPLINE_STORED_COUNT };
static const char *const LEVEL_GROUPS[SPLINE_STORED_COUNT] = {"solved", "partial"};

typedef struct {
  SplineRefinement *refinement;
  bool has_weighted_corners;
  SplineLevel *levels[SPLINE_STORED_COUNT];  // nullptr for those that are not stored
} SplineSnapshot;

// Format 1 stores the length of an array three times before its elements.
static void serialize_repeated_length(StateArchive *archive, const char *key, GArray *array) {
  for (int copy = 0; copy < 3; copy++) state_archive_serialize_length(archive, key, array);
}

static void serialize_target(ErrorTarget *target, StateArchive *archive) {
  state_archive_serialize_double(archive, "error", &target->error);
  state_archive_serialize_double(archive, "min_growth", &target->min_growth);
  state_archive_serialize_double(archive, "max_window_length", &target->max_window_length);
  state_archive_serialize_double(archive, "max_work_ratio", &target->max_work_ratio);
  state_archive_serialize_double(archive, "feature_width", &target->feature_width);
}

static PetscErrorCode serialize_controller(void *data, StateArchive *archive) {
  SplineSnapshot *snapshot = data;
  SplineRefinement *refinement = snapshot->refinement;
  serialize_target(&refinement->target, archive);
  for (int axis = 0; axis < SPLINE_MAX_AXES; axis++) {
    state_archive_serialize_int(archive, "cells", &refinement->mesh.cells[axis]);
    state_archive_serialize_int(archive, "degree", &refinement->mesh.degrees[axis]);
  }
  state_archive_serialize_int(archive, "window_count", &refinement->mesh.window_count);
  state_archive_serialize_bool(archive, "skips_continuation", &refinement->skips_continuation);
  state_archive_serialize_bool(archive, "has_weighted_corners", &snapshot->has_weighted_corners);
  state_archive_serialize_int64(archive, "iterations", &refinement->loop.iterations);
  serialize_repeated_length(archive, "records", refinement->records);
  for (guint i = 0; i < refinement->records->len; i++) {
    ConvergenceRecord *record = &g_array_index(refinement->records, ConvergenceRecord, i);
    state_archive_serialize_double(archive, "work", &record->work);
    state_archive_serialize_double(archive, "estimate", &record->estimate);
  }
  return 0;
}

static void serialize_estimate(SplineLevelResults *results, int term_count, StateArchive *archive) {
  state_archive_serialize_double(archive, "distance", &results->distance);
  state_archive_serialize_double(archive, "estimate", &results->estimate);
  state_archive_serialize_double(archive, "calibration", &results->calibration);
  state_archive_serialize_int(archive, "unmet_term", &results->unmet_term);
  state_archive_serialize_double(archive, "perturbation", &results->perturbation);
  state_archive_serialize_bool(archive, "is_noisy", &results->is_noisy);
  if (state_archive_is_loading(archive))
    results->suspect_term = results->unmet_term = CLAMP(results->unmet_term, -1, term_count - 1);
}

static void serialize_statistics(MarchingStatistics *statistics, StateArchive *archive) {
  state_archive_serialize_double(archive, "misfit", &statistics->misfit);
  state_archive_serialize_int(archive, "finished_windows", &statistics->finished_windows);
  state_archive_serialize_double(archive, "loss", &statistics->loss);
  state_archive_serialize_double(archive, "work", &statistics->work);
  state_archive_serialize_double(archive, "max_points", &statistics->max_points);
  state_archive_serialize_double(archive, "indicator", &statistics->indicator);
}

// A window that was interrupted has no wavenumbers, and is stored with zeros.
static void serialize_wavenumbers(SplineWindow *window, StateArchive *archive) {
  state_archive_serialize_double(archive, "window_loss", &window->loss);
  for (int axis = 0; axis < window->axis_count; axis++) {
    int span_count = window->bases[axis].span_count;
    if (!window->wavenumbers[axis]) window->wavenumbers[axis] = g_new0(double, span_count);
    state_archive_serialize_double(archive, "growth_exponent", &window->growth_exponents[axis]);
    state_archive_serialize_doubles(archive, "wavenumbers", span_count, window->wavenumbers[axis]);
  }
}

// When loading, the level's spline must have been read.
static PetscErrorCode serialize_level(void *data, StateArchive *archive) {
  SplineLevel *level = data;
  const Problem *problem = level->mesh.problem;
  state_archive_serialize_double(archive, "target_error", &level->target.error);
  serialize_estimate(level->results, problem->term_count, archive);
  serialize_statistics(&level->results->statistics, archive);
  for (int i = 0; i < problem->unknown_count; i++) {
    state_archive_serialize_double(archive, "value", &level->constants[i].value);
    state_archive_serialize_double(archive, "standard_error", &level->constants[i].standard_error);
    state_archive_serialize_bool(archive, "undetermined", &level->constants[i].undetermined);
  }
  state_archive_serialize_doubles(archive, "values", level->value_count, level->results->values);
  serialize_repeated_length(archive, "history_length", level->history);
  state_archive_serialize_doubles(archive, "history", level->history->len, (double *)level->history->data);
  for (guint i = 0; spline_level_is_adaptive(level) && i < level->spline->windows->len; i++)
    serialize_wavenumbers(spline_get_window(level->spline, (int)i), archive);
  return 0;
}

static PetscErrorCode write_state(const void *data, Hdf5Group state_group) {
  SplineSnapshot snapshot = *(const SplineSnapshot *)data;
  ArchiveGroup state = {state_group, ARCHIVE_SAVE}, group;
  PetscFunctionBeginUser;
  PetscCall(archive_group_serialize_dataset(state, "search", serialize_controller, &snapshot));
  for (int i = 0; i < SPLINE_STORED_COUNT; i++) {
    if (!snapshot.levels[i]) continue;
    PetscCall(archive_group_open_subgroup(state, LEVEL_GROUPS[i], &group));
    PetscCall(archive_group_serialize_dataset(group, "findings", serialize_level, snapshot.levels[i]));
    if (i == SPLINE_STORED_PARTIAL && snapshot.levels[SPLINE_STORED_SOLVED])
      PetscCall(spline_write(snapshot.levels[i]->spline, group.group));
    PetscCall(hdf5_close_group(&group.group));
  }
  PetscFunctionReturn(0);
}

// Ranks that were idle during a level have no history of it, so they get rank 0's.
PetscErrorCode spline_checkpoint_write(const SplineRefinement *refinement, MPI_Comm comm, SplineLevel *current) {
  SplineRefinement copy = *refinement;
  SplineLevel *partial = current && current->spline->windows->len ? current : nullptr;
  SplineSnapshot snapshot = {&copy, refinement->weighted_problem != nullptr, {refinement->solved, partial}};
  const SplineLevel *result = refinement->solved ? refinement->solved : partial;
  PetscFunctionBeginUser;
  if (!result || !refinement->context->checkpointer) PetscFunctionReturn(0);
  for (int i = 0; i < SPLINE_STORED_COUNT; i++)
    if (snapshot.levels[i]) PetscCall(broadcast_array(comm, snapshot.levels[i]->history));
  Solution solution = spline_refinement_get_solution(refinement, result);
  PetscCall(checkpoint_write(refinement->context->checkpointer, comm, &solution, write_state, &snapshot));
  PetscFunctionReturn(0);
}

PetscErrorCode spline_checkpoint_read(SplineRefinement *refinement, Hdf5Group model_group, Hdf5Group state_group) {
  const SolveContext *context = refinement->context;
  SplineLevel **levels[SPLINE_STORED_COUNT] = {&refinement->solved, &refinement->partial};
  SplineSnapshot snapshot = {.refinement = refinement};
  ArchiveGroup state = {state_group, ARCHIVE_LOAD}, group;
  PetscFunctionBeginUser;
  PetscCall(archive_group_serialize_dataset(state, "search", serialize_controller, &snapshot));
  refinement->rank_count = comm_get_size(context->comm);  // all ranks own coefficients that are read
  for (int i = 0; i < SPLINE_STORED_COUNT; i++) {
    if (!hdf5_has_member(state_group, LEVEL_GROUPS[i])) continue;
    bool is_model = !refinement->solved;
    *levels[i] = spline_level_create(context, refinement->mesh, refinement->target, refinement->rank_count, nullptr);
    PetscCall(archive_group_open_subgroup(state, LEVEL_GROUPS[i], &group));
    PetscCall(spline_read(is_model ? model_group : group.group, (*levels[i])->spline));
    PetscCall(archive_group_serialize_dataset(group, "findings", serialize_level, *levels[i]));
    PetscCall(hdf5_close_group(&group.group));
  }
  const SplineLevel *first = refinement->solved ? refinement->solved : refinement->partial;
  PetscCheck(first, model_group.comm, PETSC_ERR_USER_INPUT, "the checkpoint is damaged");
  if (snapshot.has_weighted_corners)
    refinement->weighted_problem = problem_weight_corners(context->problem, spline_get_window(first->spline, 0));
  if (refinement->weighted_problem) refinement->mesh.problem = refinement->weighted_problem;
  if (refinement->solved) refinement->best = spline_level_acquire(refinement->solved);
  PetscFunctionReturn(0);
}
