// One refinement level of the spline method: a solve of the whole problem on the first few ranks, and its results.
#pragma once

#include "methods/spline/adapt/time_marching.h"

// Plain data, which the working ranks broadcast to the others. Errors are relative L2 norms of the worst field.
typedef struct {
  SubcommunicatorTiming time;
  MarchingStatistics statistics;
  double distance;          // from the level that this one was compared with, or NaN
  double estimate;          // the a posteriori error estimate, or NaN
  double likely_error;      // the same without a safety factor
  double calibration;       // the distance over the coarser level's indicator (its inverse effectivity index), or 0
  int unmet_term;           // a term whose residual does not fall under refinement and bounds the estimate, or -1
  int suspect_term;         // that term, or one that was unmet on a coarser level and has not fallen since; or -1
  double perturbation;      // as in TimeMarching
  bool is_noisy;            // whether the distance is small and has stopped falling
  bool has_slow_residual;   // whether the largest residual has fallen only slightly
  bool has_missed_feature;  // whether a scan found a residual that the quadrature points had missed
  double values[];          // the storage of the arrays in SplineLevel
} SplineLevelResults;

// It is reference counted.
typedef struct {
  const SolveContext *context;
  SplineMesh mesh;
  ErrorTarget target;
  int rank_count;
  Spline *spline;
  GArray *history;  // of double, [iteration][SPLINE_HISTORY_COLUMN_COUNT]
  SplineLevelResults *results;

  // Consecutive arrays in results->values. The first four have `value_count` entries together.
  double *residuals;              // [term] as in ErrorMeasures
  double *scales;                 // [field] the magnitudes that the equations give the fields
  double *reference_norms;        // [field] that errors are relative to
  double *global_unknowns;        // [global_scalars_get_count]
  IdentifiedConstant *constants;  // [unknown_count]
  int value_count;
} SplineLevel;

// Returns an unsolved level with one reference. It adapts to `target` if target.error > 0, and otherwise has `mesh`.
// `coarser`, which may be nullptr, supplies the initial global unknowns and the preconditioner statistics.
SplineLevel *spline_level_create(const SolveContext *context, SplineMesh mesh, ErrorTarget target, int rank_count,
                                 const SplineLevel *coarser);
SplineLevel *spline_level_acquire(SplineLevel *level);
// `level` may be nullptr.
void spline_level_release(SplineLevel *level);

static inline bool spline_level_is_adaptive(const SplineLevel *level) { return level->target.error > 0; }
static inline MarchingStatus spline_level_get_status(const SplineLevel *level) {
  return level->results->statistics.status;
}

// The following are collective over the context's communicator.

// Solves the level. `coarser` supplies initial guesses and wavenumbers. `partial` is this level from a checkpoint, and
// its windows are moved out of it. Either may be nullptr.
[[nodiscard]] PetscErrorCode spline_level_solve(SplineLevel *level, const SplineLevel *coarser, SplineLevel *partial,
                                                CheckpointCallback checkpoint);
// Calls `function` on the level's ranks, and then broadcasts its results.
[[nodiscard]] PetscErrorCode spline_level_run(const SplineLevel *level, SubcommunicatorFunction function,
                                              const void *data);
// Prints the line of -spline_monitor, if that is set.
[[nodiscard]] PetscErrorCode spline_level_log(const SplineLevel *level);
