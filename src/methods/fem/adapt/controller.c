#include "methods/fem/adapt/controller.h"

#include <math.h>

#include "methods/fem/adapt/mesh_refinement.h"

static const struct {
  // The warm start, by the distance of the coarser solution from its own predecessor
  double max_guess_distance;  // above it, that solution is no initial guess
  double max_lag_distance;    // below it, Newton's method lags its Jacobian

  // Time steps
  double distance_divisor;     // their tolerance is at most the last distance divided by this,
  double tolerance_divisor;    // unless that is below -tolerance divided by this
  double max_step_factor;      // on the longest step taken, which gives the next maximum
  double unresolved_step_cut;  // divides that maximum after a feature in time was missed

  // The cost of the next level
  double step_count_growth;
  double step_time_growth;        // of the run time, due to those steps
  double time_exponent;           // run time ~ unknowns^(time_exponent + dimension * time_exponent_per_axis),
  double time_exponent_per_axis;  // as for a sparse factorisation

  // Stopping criteria
  int trend_span;            // levels over which the convergence rate is measured
  int max_failures;          // consecutive levels on which the solver may diverge
  double rounding_estimate;  // below it, an estimate that does not fall is attributed to rounding
  double free_bytes;         // a level that needs less memory is solved whatever the trend
  double unresolved_factor;  // on free_bytes, while the solution is pre-asymptotic
  double max_memory_excess;  // of the extrapolated need over the available memory
} CONTROLLER = {.max_guess_distance = 0.3,
                .max_lag_distance = 0.03,
                .distance_divisor = 100,
                .tolerance_divisor = 10,
                .max_step_factor = 0.7,
                .unresolved_step_cut = 3,
                .step_count_growth = 1.5,
                .step_time_growth = 1.4,
                .time_exponent = 0.7,
                .time_exponent_per_axis = 0.3,
                .trend_span = 2,
                .max_failures = 5,
                .rounding_estimate = 1e-9,
                .free_bytes = 2e8,
                .unresolved_factor = 5,
                .max_memory_excess = 10};

void fem_controller_set_warm_start(const FemLevel *coarser, FemSolveInputs *inputs) {
  if (!coarser) return;
  inputs->initial_guess = coarser->results->distance > CONTROLLER.max_guess_distance ? nullptr : coarser->model;
  inputs->lags_jacobian = coarser->results->distance < CONTROLLER.max_lag_distance;
  inputs->reference_norms = fem_level_is_compared(coarser) ? fem_level_get_reference_norms(coarser) : nullptr;
}

// The time step error must stay below that of the mesh, but need not be far below it. Two levels with the same steps
// would have the same time step error, which their distance would not show, so the maximum step always shrinks.
static FemDiscretisation choose_discretisation(const FemOptions *options, const FemLevel *last) {
  const FemLevelResults *results = last->results;
  bool has_indicators = fem_level_is_compared(last) && !results->warning;
  FemDiscretisation next =
      discretisation_refine(options, &last->discretisation, has_indicators ? fem_level_get_slab_errors(last) : nullptr);
  if (fem_level_is_compared(last))
    next.step_tolerance = fmin(next.step_tolerance, fmax(results->distance / CONTROLLER.distance_divisor,
                                                         options->tolerance / CONTROLLER.tolerance_divisor));
  if (options->stage_count && fem_level_is_solved(last))
    next.max_step = fmin(next.max_step, CONTROLLER.max_step_factor * fem_model_get_max_step(last->model));
  if (results->warning == FEM_WARNING_UNRESOLVED_TIME_DATA) next.max_step /= CONTROLLER.unresolved_step_cut;
  return next;
}

// Returns the factor on the last level's unknowns that the tolerance needs at the observed rate, or NaN if too few
// levels have an estimate.
static double extrapolate_unknowns(const FemRefinement *refinement) {
  if (fem_refinement_count_levels(refinement) <= CONTROLLER.trend_span + 1) return NAN;
  return convergence_extrapolate_work(fem_refinement_get_record(refinement, CONTROLLER.trend_span),
                                      fem_refinement_get_record(refinement, 0), refinement->options->tolerance);
}

// A prediction for the next level.
typedef struct {
  double growth;  // of the unknowns
  double bytes, seconds;
} LevelCost;

static LevelCost predict_cost(const FemOptions *options, const FemLevel *last, const FemDiscretisation *next) {
  double growth = discretisation_estimate_unknowns(options, next) /
                  discretisation_estimate_unknowns(options, &last->discretisation);
  double step_count = CONTROLLER.step_count_growth * (double)last->results->statistics.steps;
  double exponent = CONTROLLER.time_exponent + CONTROLLER.time_exponent_per_axis * options->shape.dimension;
  return (LevelCost){
      growth, discretisation_estimate_memory(options, next, step_count),
      last->results->time.elapsed_seconds * pow(growth, exponent) * (step_count ? CONTROLLER.step_time_growth : 1)};
}

static void apply_stopping_criteria(FemRefinement *refinement, LevelCost cost) {
  RefinementLoop *loop = &refinement->loop;
  const FemLevelResults *last = refinement->last->results;
  double memory = refinement->options->memory_bytes, needed_growth = extrapolate_unknowns(refinement);
  bool is_solved = fem_level_is_solved(refinement->last);
  bool is_large =
      cost.bytes > CONTROLLER.free_bytes * (last->estimate < UNRESOLVED_ERROR ? 1 : CONTROLLER.unresolved_factor);
  if (fem_level_is_aborted(refinement->last))
    refinement_loop_fail(loop, "%s", last->statistics.message);
  else if (cost.bytes > memory)
    refinement_loop_fail(loop, "a finer mesh would not fit in memory");
  else if (!is_solved && (refinement->consecutive_failures >= CONTROLLER.max_failures || is_large))
    refinement_loop_fail(loop, "%s", last->statistics.message);
  else if (is_solved && refinement->best->results->estimate < CONTROLLER.rounding_estimate && isinf(needed_growth))
    refinement_loop_stop(loop, REFINEMENT_ROUNDING_LIMIT);
  else if (is_large && cost.bytes / cost.growth * needed_growth > CONTROLLER.max_memory_excess * memory)
    refinement_loop_stop(loop, REFINEMENT_SLOW_CONVERGENCE);
  else if (cost.seconds > last->time.remaining_seconds)
    refinement_loop_stop(loop, REFINEMENT_OUT_OF_TIME);
}

void fem_controller_select_next_level(FemRefinement *refinement) {
  const FemLevel *last = refinement->last;
  refinement->consecutive_failures = fem_level_is_solved(last) ? 0 : refinement->consecutive_failures + 1;
  refinement->next = fem_level_create(refinement, choose_discretisation(refinement->options, last));
  apply_stopping_criteria(refinement, predict_cost(refinement->options, last, &refinement->next->discretisation));
}
