// The levels that a spline refinement keeps, the discretisation of its next level, and its convergence history.
#pragma once

#include "methods/common/error_estimator.h"
#include "methods/common/refinement_loop.h"
#include "methods/spline/adapt/level.h"

// Each level is a counted reference, or nullptr.
typedef struct {
  const SolveContext *context;
  const SplineOptions *options;
  RefinementLoop loop;
  SplineLevel *last;     // the latest level, solved or not
  SplineLevel *coarser;  // the level that `last` was compared with, until the next has been selected
  SplineLevel *solved;   // the latest that was solved, with which the next is compared
  SplineLevel *best;     // the one to return
  SplineLevel *partial;  // the part of the next level that a checkpoint holds

  // The next level
  SplineMesh mesh;
  ErrorTarget target;
  int rank_count;

  GArray *records;            // of ConvergenceRecord, for the levels that have an estimate
  bool skips_continuation;    // whether continuation in the diffusion has been tried, or does not apply
  Problem *weighted_problem;  // with residual weights at singular corners, if that has replaced the context's problem
} SplineRefinement;

// `mesh` and `target` are those of the first level, as in spline_level_create.
SplineRefinement *spline_refinement_create(const SolveContext *context, const SplineOptions *options, SplineMesh mesh,
                                           ErrorTarget target);
void spline_refinement_destroy(SplineRefinement *refinement);

// Returns `level` as the result of the solve. The solution borrows its spline, history and constants.
Solution spline_refinement_get_solution(const SplineRefinement *refinement, const SplineLevel *level);
