#include "methods/spline/adapt/controller.h"

#include <math.h>

#include "methods/spline/adapt/error_estimator.h"
#include "methods/spline/adapt/hp_selection.h"
#include "methods/spline/space/problem_transform.h"

// A reduction is the factor by which the error target falls from one level to the next, and the excess is the error of
// the last level divided by the tolerance. Work limits are fractions of SPLINE_UNCONDITIONAL_WORK.
static const struct {
  struct {
    double initial_factor;  // on the tolerance
    double min_initial;     // the first target lies between this and UNRESOLVED_ERROR
    double min;             // of any target
    double min_reduction, max_reduction;
    double final_excess;    // from a smaller excess, one more level is planned
    double excess_margin;   // the factor on the excess that reductions are planned for
    double final_exponent;  // on the final reduction, because the estimate is a fraction of the distance
    double max_overshoot;   // an indicator counts as at most this factor below its target
    double forced_growth;   // of all cell counts, where the indicators do not explain the error
    double near_factor;     // if the indicator is within this factor of the new target, every axis still gains a cell
    double max_feature_width, feature_refinement;  // of the cells at feature centres, after a scan found a feature
  } target;

  struct {
    double min_ratio, max_ratio;  // the range of the limit on the work of a level, relative to the last
    double excess_margin;         // the factor on the excess that the limit is extrapolated for
    double min_rate;              // of convergence, in that extrapolation
    double free_work;             // a level may always do this much
    double time_fraction;         // of the remaining time, that one level may be planned to take
    double min_timed_ratio;       // below which the remaining time does not push the limit
    double cell_exponent;         // the cells on an axis grow as this power of the reduction
  } work;

  // Rough data emit short waves that never decay. They are too weak for the indicators to show, and the first window
  // that is too coarse loses them for good, so uniform windows and cells are best.
  struct {
    double indicator_factor;  // the signs: the indicator exceeds its target by this factor,
    double distance_factor;   // and the distance exceeds the coarser level's indicator by this one
    double first_work_ratio;  // of the first uniform level to the last adaptive one
  } rough_waves;

  // In a steady problem, a loss that falls much more slowly than the target indicates a singular corner.
  struct {
    double max_distance;   // above it, the solution is too poorly resolved to tell
    double loss_exponent;  // a smooth solution's loss falls at least as this power of the target,
    double loss_ratio;     // and at least by this ratio
    double min_excess;     // nearer to the tolerance, the refinement is not restarted
  } corners;

  struct {
    int trend_span;            // levels over which convergence is measured
    double min_trend_ratio;    // an estimate that keeps more than this fraction over that span has stagnated
    double rounding_estimate;  // below it, an estimate may be all rounding error
    double rounding_range;     // up to this factor above that, a finer level with a larger estimate is worse
    double determined_error;   // stagnation above it means that the solution is not unique, and is not rounding
    double outlier_factor;     // a uniform level whose distance exceeds the best estimate by this factor is worse
    double resolved_work, unresolved_work;  // below these, refinement continues whatever the trend
    int max_functions_1d;                   // on a single axis
    int max_unmet_functions_1d;             // the same, with a residual that does not fall
  } stopping;
} CONTROLLER = {.target = {.initial_factor = 10,
                           .min_initial = 1e-3,
                           .min = 1e-16,
                           .min_reduction = 5,
                           .max_reduction = 300,
                           .final_excess = 15,
                           .excess_margin = 4,
                           .final_exponent = 1.3,
                           .max_overshoot = 30,
                           .forced_growth = 1.5,
                           .near_factor = 3,
                           .max_feature_width = 1e-2,
                           .feature_refinement = 8},
                .work = {.min_ratio = 4,
                         .max_ratio = 12,
                         .excess_margin = 2,
                         .min_rate = 0.4,
                         .free_work = 0.2,
                         .time_fraction = 0.8,
                         .min_timed_ratio = 1.5,
                         .cell_exponent = 0.1},
                .rough_waves = {.indicator_factor = 20, .distance_factor = 100, .first_work_ratio = 2},
                .corners = {.max_distance = 0.1, .loss_exponent = 0.8, .loss_ratio = 0.1, .min_excess = 3},
                .stopping = {.trend_span = 3,
                             .min_trend_ratio = 0.5,
                             .rounding_estimate = 1e-10,
                             .rounding_range = 1e3,
                             .determined_error = 1e-3,
                             .outlier_factor = 10,
                             .resolved_work = 0.3,
                             .unresolved_work = 3,
                             .max_functions_1d = 200000,
                             .max_unmet_functions_1d = 4000}};

ErrorTarget spline_controller_get_initial_target(const SplineOptions *options) {
  double error = CONTROLLER.target.initial_factor * options->tolerance;
  return (ErrorTarget){.error = CLAMP(error, CONTROLLER.target.min_initial, UNRESOLVED_ERROR),
                       .min_growth = 1,
                       .max_window_length = INFINITY,
                       .max_work_ratio = INFINITY,
                       .feature_width = INFINITY};
}

SplineMesh spline_controller_get_initial_mesh(const Problem *problem, const SplineOptions *options) {
  if (options->fixed_mesh) return spline_mesh_create_fixed(problem, options);
  const Axis *last = &problem->axes[problem->axis_count - 1];
  HpParameters hp = {.problem = problem,
                     .options = options,
                     .rank_count = 1,
                     .target = spline_controller_get_initial_target(options),
                     .start_time = last->low,
                     .end_time = last->low + (last->high - last->low) / MAX(options->window_count, 1)};
  SplineWindow *window = hp_select_initial_window(&hp);
  SplineMesh mesh = hp_get_equivalent_mesh(&hp, window);
  window_destroy(window);
  return mesh;
}

// The best level

// A solved level is better than an unsolved one, and a finer one than a coarser, until rounding errors make it worse.
static bool is_worse(const SplineLevel *level, const SplineLevel *best) {
  double estimate = level->results->estimate, best_estimate = best->results->estimate;
  double rounding = CONTROLLER.stopping.rounding_estimate;
  if (spline_level_get_status(level) != MARCHING_SOLVED || (isnan(estimate) && !isnan(best_estimate))) return true;
  if (!spline_level_is_adaptive(level) && level->results->distance > CONTROLLER.stopping.outlier_factor * best_estimate)
    return true;
  return best_estimate < estimate && best_estimate < rounding &&
         estimate < CONTROLLER.stopping.rounding_range * rounding;
}

void spline_controller_update_best(SplineRefinement *refinement) {
  if (refinement->best && is_worse(refinement->last, refinement->best)) return;
  spline_level_release(refinement->best);
  refinement->best = spline_level_acquire(refinement->last);
}

// Stopping criteria

// Returns the record of the level `age` levels before the latest that has one.
static ConvergenceRecord get_record(const SplineRefinement *refinement, int age) {
  return g_array_index(refinement->records, ConvergenceRecord, refinement->records->len - 1 - age);
}

static bool has_trend(const SplineRefinement *refinement) {
  return (int)refinement->records->len > CONTROLLER.stopping.trend_span;
}

// With -restart a later run can finish a level, so a level of any length may be begun.
static double get_time_budget(const SplineRefinement *refinement) {
  double remaining = refinement->last->results->time.remaining_seconds;
  return options_is_set(refinement->context->options, "-restart") && remaining > 0 ? INFINITY : remaining;
}

// Rounding shows as an estimate that has stagnated at a very small value, or although the residuals are rounding
// errors.
static bool is_at_rounding_limit(const SplineRefinement *refinement) {
  if (!has_trend(refinement)) return false;
  double earlier_estimate = get_record(refinement, CONTROLLER.stopping.trend_span).estimate;
  return (refinement->best->results->estimate < CONTROLLER.stopping.rounding_estimate ||
          spline_residuals_are_rounding(refinement->last)) &&
         refinement->last->results->estimate > CONTROLLER.stopping.min_trend_ratio * earlier_estimate;
}

static bool exceeds_1d_limit(const SplineLevel *level) {
  bool is_unmet = level->results->unmet_term >= 0 && !level->results->has_missed_feature;
  int limit = is_unmet ? CONTROLLER.stopping.max_unmet_functions_1d : CONTROLLER.stopping.max_functions_1d;
  return level->mesh.problem->axis_count == 1 && spline_get_window(level->spline, 0)->bases[0].size > limit;
}

// Whether the observed convergence rate would need more than SPLINE_MAX_PROJECTED_WORK to reach the tolerance.
static bool is_tolerance_out_of_reach(const SplineRefinement *refinement) {
  bool is_resolved = refinement->best->results->estimate < UNRESOLVED_ERROR;
  double free_work = is_resolved ? CONTROLLER.stopping.resolved_work : CONTROLLER.stopping.unresolved_work;
  if (refinement->last->results->statistics.work < free_work * SPLINE_UNCONDITIONAL_WORK || !has_trend(refinement))
    return false;
  ConvergenceRecord later = get_record(refinement, 0), earlier = get_record(refinement, CONTROLLER.stopping.trend_span);
  double needed_work = later.work * convergence_extrapolate_work(earlier, later, refinement->options->tolerance);
  return later.work > earlier.work && !(needed_work <= SPLINE_MAX_PROJECTED_WORK);
}

static void apply_stopping_criteria(SplineRefinement *refinement) {
  RefinementLoop *loop = &refinement->loop;
  const SplineLevelResults *last = refinement->last->results;
  MarchingStatus status = last->statistics.status;
  bool suggests_guess = status == MARCHING_STALLED && refinement->context->problem->time_axis < 0;
  if (status == MARCHING_TIMED_OUT ||
      (status == MARCHING_SOLVED && last->time.elapsed_seconds > get_time_budget(refinement)))
    refinement_loop_stop(loop, REFINEMENT_OUT_OF_TIME);
  else if (status != MARCHING_SOLVED)
    refinement_loop_fail(loop, "%s%s", last->statistics.message, suggests_guess ? "; a -guess may help" : "");
  else if (last->statistics.violation > UNRESOLVED_ERROR && has_trend(refinement))
    refinement_loop_fail(loop, "finer meshes do not help");
  else if (is_at_rounding_limit(refinement) && last->estimate < CONTROLLER.stopping.determined_error)
    refinement_loop_stop(loop, REFINEMENT_ROUNDING_LIMIT);
  else if (is_at_rounding_limit(refinement))
    refinement_loop_fail(loop, "the equations are met, but do not determine the solution within rounding");
  else if (exceeds_1d_limit(refinement->last) || is_tolerance_out_of_reach(refinement))
    refinement_loop_stop(loop, REFINEMENT_SLOW_CONVERGENCE);
}

// The next level

// Returns the factor on the work at which the observed rate meets the tolerance, within the time budget. The
// wavenumbers of a rough solution alone would demand far more.
static double choose_max_work_ratio(const SplineRefinement *refinement) {
  const SplineLevelResults *last = refinement->last->results;
  double ratio = CONTROLLER.work.max_ratio;
  if (refinement->records->len > 1) {
    ConvergenceRecord latest = get_record(refinement, 0);
    double rate = fmax(convergence_get_rate(get_record(refinement, 1), latest), CONTROLLER.work.min_rate);
    ratio = pow(CONTROLLER.work.excess_margin * latest.estimate / refinement->options->tolerance, 1 / rate);
    ratio = CLAMP(ratio, CONTROLLER.work.min_ratio, CONTROLLER.work.max_ratio);
  }
  ratio = fmax(ratio, CONTROLLER.work.free_work * SPLINE_UNCONDITIONAL_WORK / last->statistics.work);
  double timed_ratio = CONTROLLER.work.time_fraction * get_time_budget(refinement) / last->time.elapsed_seconds;
  return fmax(fmin(ratio, timed_ratio), CONTROLLER.work.min_timed_ratio);
}

// Plans equal reductions down to the final excess, and then one that brings the estimate below the tolerance.
static double choose_reduction(double excess) {
  double min = CONTROLLER.target.min_reduction, max = CONTROLLER.target.max_reduction;
  double planned = CONTROLLER.target.excess_margin * excess;
  if (excess < CONTROLLER.target.final_excess) return CLAMP(pow(planned, CONTROLLER.target.final_exponent), min, max);
  double remaining = fmax(planned / CONTROLLER.target.final_excess, min);
  return pow(remaining, 1 / ceil(log(remaining) / log(max)));
}

// Where the indicators do not explain the error, the target falls only slightly and all cells are refined.
static ErrorTarget choose_target(const SplineRefinement *refinement) {
  const SplineLevelResults *last = refinement->last->results;
  ErrorTarget target = refinement->last->target;
  double indicator = last->statistics.indicator;
  double achieved = CLAMP(indicator, target.error / CONTROLLER.target.max_overshoot, target.error);
  double excess = (isnan(last->estimate) ? indicator : last->likely_error) / refinement->options->tolerance;
  bool is_unexplained = last->unmet_term >= 0 || last->is_noisy;
  double reduction = is_unexplained ? CONTROLLER.target.min_reduction : choose_reduction(excess);
  target.error = fmax(achieved / reduction, CONTROLLER.target.min);
  target.min_growth = indicator < CONTROLLER.target.near_factor * target.error ? 1 : 0;
  if (is_unexplained) target.min_growth = CONTROLLER.target.forced_growth;
  target.max_work_ratio = choose_max_work_ratio(refinement);
  if (last->has_missed_feature)
    target.feature_width =
        fmin(target.feature_width / CONTROLLER.target.feature_refinement, CONTROLLER.target.max_feature_width);
  return target;
}

// Returns the expected quadrature points of the largest window of an adaptive level after `last`.
static double predict_window_points(const SplineLevel *last, ErrorTarget target) {
  const MarchingStatistics *statistics = &last->results->statistics;
  double growth = fmax(pow(statistics->indicator / target.error, CONTROLLER.work.cell_exponent), target.min_growth);
  return statistics->max_points * fmin(pow(growth, last->mesh.problem->axis_count), target.max_work_ratio);
}

static bool needs_uniform_mesh(const SplineRefinement *refinement) {
  const SplineLevel *last = refinement->last, *coarser = refinement->coarser;
  if (!spline_level_is_adaptive(last)) return true;
  if (!spline_options_use_time_steps(refinement->options) || !coarser) return false;
  return last->results->statistics.indicator > CONTROLLER.rough_waves.indicator_factor * last->target.error &&
         last->results->distance > CONTROLLER.rough_waves.distance_factor * coarser->results->statistics.indicator &&
         last->results->distance < UNRESOLVED_ERROR;
}

// Returns a uniform mesh with about `work_ratio` times the work of the last level, and one window per cell in time. The
// growth is divided among the axes by the dispersion relation, in which wavenumbers balance as the powers of the
// orders.
static SplineMesh create_uniform_mesh(const SplineRefinement *refinement, double work_ratio) {
  const SplineOptions *options = refinement->options;
  SplineMesh mesh = spline_get_mesh(refinement->last->spline, &(bool){false});
  double inverse_order_sum = 0;
  mesh.options = options;
  for (int axis = 0; axis < mesh.problem->axis_count; axis++)
    inverse_order_sum += 1.0 / MAX(options->derivative_orders[axis], 1);
  for (int axis = 0; axis < mesh.problem->axis_count; axis++) {
    double intervals = options->required_knots[axis]->len - 1.0;
    double growth = pow(work_ratio, 1 / (inverse_order_sum * MAX(options->derivative_orders[axis], 1)));
    mesh.cells[axis] = (int)fmin(intervals * ceil(growth * mesh.cells[axis] / intervals), INT_MAX / 4);
    mesh.degrees[axis] = hp_get_max_degree(refinement->context->problem, options, axis);
  }
  mesh.window_count = mesh.cells[mesh.problem->time_axis];
  return mesh;
}

static void select_discretisation(SplineRefinement *refinement) {
  ErrorTarget target = refinement->target = choose_target(refinement);
  double points = predict_window_points(refinement->last, target);
  if (needs_uniform_mesh(refinement)) {
    bool is_first = spline_level_is_adaptive(refinement->last);
    refinement->mesh =
        create_uniform_mesh(refinement, is_first ? CONTROLLER.rough_waves.first_work_ratio : target.max_work_ratio);
    refinement->target = (ErrorTarget){};
    points = spline_mesh_count_points(&refinement->mesh);
  }
  int rank_count = spline_choose_rank_count(refinement->options, points, comm_get_size(refinement->context->comm));
  refinement->rank_count = MAX(refinement->rank_count, rank_count);
}

static bool indicates_singular_corner(const SplineRefinement *refinement) {
  const SplineLevel *last = refinement->last, *coarser = refinement->coarser;
  if (refinement->weighted_problem || !coarser || last->mesh.problem->time_axis >= 0) return false;
  if (last->results->estimate < CONTROLLER.corners.min_excess * refinement->options->tolerance) return false;
  double smooth_ratio = fmin(pow(last->target.error / coarser->target.error, CONTROLLER.corners.loss_exponent),
                             CONTROLLER.corners.loss_ratio);
  return last->results->distance < CONTROLLER.corners.max_distance &&
         last->results->statistics.loss > coarser->results->statistics.loss * smooth_ratio;
}

// Restarts from the first level, with the residual weighted at the corners where the last level's knots cluster.
static void restart_with_corner_weights(SplineRefinement *refinement) {
  refinement->weighted_problem =
      problem_weight_corners(refinement->mesh.problem, spline_get_window(refinement->last->spline, 0));
  if (!refinement->weighted_problem) return;
  refinement->mesh.problem = refinement->weighted_problem;
  refinement->target = spline_controller_get_initial_target(refinement->options);
  g_clear_pointer(&refinement->solved, spline_level_release);
  g_array_set_size(refinement->records, 0);
}

void spline_controller_select_next_level(SplineRefinement *refinement) {
  apply_stopping_criteria(refinement);
  if (spline_level_get_status(refinement->last) != MARCHING_SOLVED) return;
  select_discretisation(refinement);
  if (indicates_singular_corner(refinement)) restart_with_corner_weights(refinement);
}
