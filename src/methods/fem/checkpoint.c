// The state has the attribute "counts", the dataset "history", and a group for each of up to three levels: "best",
// "solved" unless that is the best, and "current". The checkpoint's model is that of the first of these that exists,
// and the others are in their groups.
#include "methods/fem/checkpoint.h"

#include "methods/common/state_archive.h"
#include "methods/fem/model_io.h"

enum { STORED_BEST, STORED_SOLVED, STORED_CURRENT, STORED_LEVEL_COUNT };
static const char *const LEVEL_GROUPS[STORED_LEVEL_COUNT] = {"best", "solved", "current"};

// The part of a level whose size does not depend on its discretisation.
typedef struct {
  FemDiscretisation *discretisation;
  FemLevelResults *results;
} FemLevelHeader;

static PetscErrorCode serialize_integers(void *data, StateArchive *archive) {
  FemDiscretisation *discretisation = ((FemLevelHeader *)data)->discretisation;
  FemLevelResults *results = ((FemLevelHeader *)data)->results;
  state_archive_serialize_int(archive, "refinements", &discretisation->spec.refinements);
  state_archive_serialize_int(archive, "degree", &discretisation->degree);
  state_archive_serialize_int(archive, "step_count", &discretisation->step_count);
  results->statistics.status = state_archive_serialize_value(archive, "status", results->statistics.status);
  state_archive_serialize_int(archive, "unmatched_term", &results->statistics.unmatched_term);
  results->warning = state_archive_serialize_value(archive, "warning", results->warning);
  return 0;
}

static PetscErrorCode serialize_reals(void *data, StateArchive *archive) {
  FemDiscretisation *discretisation = ((FemLevelHeader *)data)->discretisation;
  FemLevelResults *results = ((FemLevelHeader *)data)->results;
  state_archive_serialize_double(archive, "step_tolerance", &discretisation->step_tolerance);
  state_archive_serialize_double(archive, "max_step", &discretisation->max_step);
  state_archive_serialize_int64(archive, "unknowns", &results->statistics.unknowns);
  state_archive_serialize_int64(archive, "iterations", &results->statistics.iterations);
  state_archive_serialize_int64(archive, "steps", &results->statistics.steps);
  state_archive_serialize_double(archive, "residual", &results->statistics.residual);
  state_archive_serialize_double(archive, "reaction", &results->statistics.reaction);
  state_archive_serialize_double(archive, "distance", &results->distance);
  state_archive_serialize_double(archive, "estimate", &results->estimate);
  state_archive_serialize_double(archive, "seconds", &results->time.elapsed_seconds);
  return 0;
}

static PetscErrorCode serialize_header(ArchiveGroup group, FemLevelHeader header) {
  FemStatistics *statistics = &header.results->statistics;
  PetscCall(archive_group_serialize_attribute(group, "whole", serialize_integers, &header));
  PetscCall(archive_group_serialize_dataset(group, "real", serialize_reals, &header));
  PetscCall(archive_group_serialize_string(group, "message", statistics->message, sizeof statistics->message));
  for (int axis = 0; axis < discretisation_count_box_axes(header.discretisation); axis++) {
    g_autofree char *name = g_strdup_printf("lines/%d", axis);
    GArray **lines = &header.discretisation->spec.lines[axis];
    if (group.mode == ARCHIVE_LOAD) *lines = g_array_new(false, false, sizeof(double));
    PetscCall(archive_group_serialize_array(group, name, *lines));
  }
  return 0;
}

static PetscErrorCode serialize_values(void *data, StateArchive *archive) {
  const FemLevel *level = data;
  state_archive_serialize_doubles(archive, "values", level->value_count, level->results->values);
  return 0;
}

static PetscErrorCode write_level(ArchiveGroup group, FemLevel level, bool with_model) {
  PetscCall(serialize_header(group, (FemLevelHeader){&level.discretisation, level.results}));
  PetscCall(archive_group_serialize_dataset(group, "numbers", serialize_values, &level));
  return with_model && level.model->frames->len ? fem_model_write(level.model, group.group) : 0;
}

static PetscErrorCode read_level(const FemRefinement *refinement, ArchiveGroup group, Hdf5Group model_group,
                                 FemLevel **result) {
  const FemOptions *options = refinement->options;
  FemDiscretisation discretisation = {.spec = {.shape = options->shape, .mesh = options->context.mesh}};
  FemLevelResults results = {};
  PetscCall(serialize_header(group, (FemLevelHeader){&discretisation, &results}));
  FemLevel *level = *result = fem_level_create(refinement, discretisation);
  *level->results = results;
  PetscCall(archive_group_serialize_dataset(group, "numbers", serialize_values, level));
  return hdf5_has_member(model_group, "outline") ? fem_model_read(model_group, level->rank_count, level->model) : 0;
}

typedef struct {
  FemRefinement *refinement;
  bool solved_is_best;
} FemCounts;

static PetscErrorCode serialize_counts(void *data, StateArchive *archive) {
  FemCounts *counts = data;
  state_archive_serialize_int64(archive, "iterations", &counts->refinement->loop.iterations);
  state_archive_serialize_int(archive, "failures", &counts->refinement->consecutive_failures);
  state_archive_serialize_bool(archive, "solved_is_best", &counts->solved_is_best);
  return 0;
}

static PetscErrorCode serialize_progress(ArchiveGroup state, FemCounts *counts) {
  PetscCall(archive_group_serialize_attribute(state, "counts", serialize_counts, counts));
  return archive_group_serialize_array(state, "history", counts->refinement->history);
}

typedef struct {
  const FemRefinement *refinement;
  const FemLevel *levels[STORED_LEVEL_COUNT];  // nullptr for those that are not stored
  const FemLevel *result;                      // whose model is the checkpoint's
} FemSnapshot;

static PetscErrorCode write_state(const void *data, Hdf5Group state_group) {
  const FemSnapshot *snapshot = data;
  FemRefinement refinement = *snapshot->refinement;
  ArchiveGroup state = {state_group, ARCHIVE_SAVE}, group;
  PetscCall(serialize_progress(state, &(FemCounts){&refinement, refinement.solved == refinement.best}));
  for (int i = 0; i < STORED_LEVEL_COUNT; i++) {
    if (!snapshot->levels[i]) continue;
    PetscCall(archive_group_open_subgroup(state, LEVEL_GROUPS[i], &group));
    PetscCall(write_level(group, *snapshot->levels[i], snapshot->levels[i] != snapshot->result));
    PetscCall(hdf5_close_group(&group.group));
  }
  return 0;
}

PetscErrorCode fem_checkpoint_write(const FemRefinement *refinement, MPI_Comm comm, const FemLevel *current) {
  const FemLevel *best = refinement->best, *solved = refinement->solved;
  FemSnapshot snapshot = {refinement, {best, solved == best ? nullptr : solved, current}, best ? best : current};
  Solution solution = fem_refinement_get_solution(refinement, snapshot.result);
  return checkpoint_write(refinement->options->context.checkpointer, comm, &solution, write_state, &snapshot);
}

PetscErrorCode fem_checkpoint_read(FemRefinement *refinement, Hdf5Group model_group, Hdf5Group state_group) {
  FemLevel **levels[STORED_LEVEL_COUNT] = {&refinement->best, &refinement->solved, &refinement->next};
  ArchiveGroup state = {state_group, ARCHIVE_LOAD}, group;
  FemCounts counts = {.refinement = refinement};
  PetscCall(serialize_progress(state, &counts));
  for (int i = 0; i < STORED_LEVEL_COUNT; i++) {
    if (i != STORED_CURRENT && !hdf5_has_member(state_group, LEVEL_GROUPS[i])) continue;
    PetscCall(archive_group_open_subgroup(state, LEVEL_GROUPS[i], &group));
    PetscCall(read_level(refinement, group, refinement->best ? group.group : model_group, levels[i]));
    PetscCall(hdf5_close_group(&group.group));
  }
  if (counts.solved_is_best) fem_level_assign(&refinement->solved, refinement->best);
  return 0;
}
