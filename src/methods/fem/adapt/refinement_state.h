// The levels that a finite element refinement keeps, and its convergence history.
#pragma once

#include "methods/common/error_estimator.h"
#include "methods/common/refinement_loop.h"
#include "methods/fem/solver/level_state.h"

// Evidence that two levels agree on a wrong answer. Checkpoints store these values.
typedef enum {
  FEM_WARNING_NONE,
  FEM_WARNING_UNMATCHED_CONDITION,   // a boundary condition selects no face
  FEM_WARNING_UNRESOLVED_DATA,       // a feature of the data falls between the quadrature points
  FEM_WARNING_UNRESOLVED_TIME_DATA,  // the same, of data that depend on time
  FEM_WARNING_PERSISTENT_REACTION,   // the equation that a -point replaces keeps its residual under refinement
} FemWarning;

// Plain data, which the working ranks broadcast to the others.
typedef struct {
  SubcommunicatorTiming time;
  FemStatistics statistics;
  double distance;  // from the previous solved level: relative L2, of the worst field; or NaN
  double estimate;  // of the error in the same norm, or NaN
  FemWarning warning;
  double values[];  // the reference norms by field, then the squared error indicators by slab
} FemLevelResults;

// One discretisation and its solution. It is reference counted.
typedef struct {
  FemDiscretisation discretisation;
  int rank_count;
  FemModel *model;
  int value_count;  // of results->values
  FemLevelResults *results;
} FemLevel;

typedef struct {
  const FemOptions *options;
  RefinementLoop loop;
  FemLevel *last;    // the latest level, solved or not
  FemLevel *solved;  // the latest that was solved, with which the next is compared
  FemLevel *best;    // the one to return
  FemLevel *next;    // the one to solve next; from a checkpoint, it may have frames of a partial solution
  GArray *history;   // of double: unknowns, steps, distance and estimate for each finished level
  int consecutive_failures;
} FemRefinement;

FemRefinement *fem_refinement_create(const FemOptions *options);
void fem_refinement_destroy(FemRefinement *refinement);

// Returns an unsolved level with one reference. It takes ownership of `discretisation`.
FemLevel *fem_level_create(const FemRefinement *refinement, FemDiscretisation discretisation);
// Makes `reference` refer to `level`, and releases the level that it referred to. Either level may be nullptr.
void fem_level_assign(FemLevel **reference, FemLevel *level);

static inline bool fem_level_is_solved(const FemLevel *level) {
  return level->results->statistics.status == FEM_SOLVED;
}
// Whether the time or the memory ran out on `level`, which may be nullptr.
static inline bool fem_level_is_aborted(const FemLevel *level) {
  return level && level->results->statistics.status >= FEM_TIMED_OUT;
}
// Whether `level`, which may be nullptr, has been compared with a coarser one. Only then are the next two valid.
static inline bool fem_level_is_compared(const FemLevel *level) { return level && isfinite(level->results->distance); }
static inline double *fem_level_get_reference_norms(const FemLevel *level) { return level->results->values; }
static inline double *fem_level_get_slab_errors(const FemLevel *level) {
  return level->results->values + level->model->problem->field_count;
}

// Appends the last level to the history, and updates `solved` and `best`.
void fem_refinement_record_level(FemRefinement *refinement);
int fem_refinement_count_levels(const FemRefinement *refinement);
// Returns the unknowns and the estimate of the level that finished `age` levels before the latest.
ConvergenceRecord fem_refinement_get_record(const FemRefinement *refinement, int age);
// Returns `level` as the result of the solve. The solution borrows the model and the history.
Solution fem_refinement_get_solution(const FemRefinement *refinement, const FemLevel *level);
