// The distance is extrapolated with the worst of three ratios of errors: the one that the meshes or their indicators
// predict, that of the residuals, and that of the last two distances.
//
// Two meshes can also agree on a wrong answer, if the problem has no solution or if both miss a narrow feature. Either
// leaves a residual that does not fall, or that is larger between the quadrature points than on them. The estimate is
// then at least that residual.
#include "methods/spline/adapt/error_estimator.h"

#include <math.h>

#include "methods/common/data_resolution.h"
#include "methods/common/error_estimator.h"
#include "methods/spline/adapt/error_measures.h"
#include "model/point_evaluation.h"

// A ratio is that of the errors of a level and of the coarser one. A rounding ratio stands in for the ratio of
// residuals once these are rounding errors.
static const struct {
  struct {
    double safety_factor, min_ratio, rounding_ratio;
    double max_calibration_distance;  // a larger distance says nothing about the effectivity of the indicator
    double max_calibrated_ratio;      // up to which an indicator that was optimistic raises the ratio
  } adaptive;
  struct {
    double safety_factor, rounding_ratio;
    double min_factor;       // on the distance
    double unrefined_ratio;  // for an axis on which the comparison mesh has no fewer cells
  } fixed;
  struct {
    double safety_factor, min_ratio, max_ratio;
  } uniform;

  double slow_ratio;           // distances or residuals with a larger ratio have stopped falling
  double max_noisy_distance;   // below it, distances that have stopped falling are noise
  double min_constant_scale;   // of an -unknown, relative to its guess
  double standard_error_part;  // an -unknown need not be more accurate than this fraction of its standard error
  double scan_points_1d, scan_points;
} ESTIMATOR = {.adaptive = {.safety_factor = 2.5,
                            .min_ratio = 0.02,
                            .rounding_ratio = 0.3,
                            .max_calibration_distance = 1e-2,
                            .max_calibrated_ratio = 0.15},
               .fixed = {.safety_factor = 2, .rounding_ratio = 0.5, .min_factor = 0.25, .unrefined_ratio = 0.5},
               .uniform = {.safety_factor = 1.5, .min_ratio = 0.2, .max_ratio = 0.99},
               .slow_ratio = 0.5,
               .max_noisy_distance = 1e-3,
               .min_constant_scale = 1e-3,
               .standard_error_part = 0.05,
               .scan_points_1d = 1 << 14,
               .scan_points = 1 << 18};

static double get_max_residual(const SplineLevel *level) {
  double max_residual = 0;
  for (int i = 0; i < level->mesh.problem->term_count; i++) max_residual = fmax(max_residual, level->residuals[i]);
  return max_residual;
}

bool spline_residuals_are_rounding(const SplineLevel *level) {
  return get_max_residual(level) == 0 && level->results->unmet_term < 0;
}

static double get_residual_ratio(const SplineLevel *level, const SplineLevel *coarser, double rounding_ratio) {
  return spline_residuals_are_rounding(level) ? rounding_ratio : get_max_residual(level) / get_max_residual(coarser);
}

// Least squares of order m with degree p converges as h^min(p + 1, 2 (p + 1 - m)).
static double get_a_priori_ratio(const SplineMesh *fine, const SplineMesh *coarse) {
  double ratio = 0;
  for (int axis = 0; axis < fine->problem->axis_count; axis++) {
    int degree = fine->degrees[axis], order = field_get_order(fine->problem, ANY_FIELD, axis, TERM_MASK_EQUATIONS);
    double growth = (double)fine->cells[axis] / coarse->cells[axis];
    ratio = fmax(
        ratio, growth > 1 ? pow(growth, -MIN(degree + 1, 2 * (degree + 1 - order))) : ESTIMATOR.fixed.unrefined_ratio);
  }
  return ratio;
}

// If the coarser level's error turns out above its own estimate, or above its indicator, the ratio is raised to match.
// Also sets the level's calibration and likely error.
static double estimate_adaptive_level(const SplineLevel *level, const SplineLevel *coarser) {
  SplineLevelResults *fine = level->results;
  const SplineLevelResults *coarse = coarser->results;
  double distance = fine->distance, ratio = fine->statistics.indicator / coarse->statistics.indicator;
  ratio = fmax(ratio, get_residual_ratio(level, coarser, ESTIMATOR.adaptive.rounding_ratio));
  if (distance > coarse->estimate) ratio = fmax(ratio, distance / coarse->distance);
  double calibrated_ratio = coarse->calibration * fine->statistics.indicator / (2 * distance);
  ratio = fmax(ratio, fmin(calibrated_ratio, ESTIMATOR.adaptive.max_calibrated_ratio));
  fine->calibration =
      distance < ESTIMATOR.adaptive.max_calibration_distance ? distance / coarse->statistics.indicator : 0;
  fine->likely_error = distance * fmin(ratio, 1);
  return error_estimate_from_distance(distance, fmax(ratio, ESTIMATOR.adaptive.min_ratio),
                                      ESTIMATOR.adaptive.safety_factor, 0);
}

static double estimate_fixed_level(const SplineLevel *level, const SplineLevel *coarser) {
  double ratio = fmax(get_residual_ratio(level, coarser, ESTIMATOR.fixed.rounding_ratio),
                      get_a_priori_ratio(&level->mesh, &coarser->mesh));
  return error_estimate_from_distance(level->results->distance, ratio, ESTIMATOR.fixed.safety_factor,
                                      ESTIMATOR.fixed.min_factor);
}

// For the uniform meshes of rough waves. The modes that a mesh loses are orthogonal to those that it resolves, so
// squared errors add, and their energy is proportional to the loss.
static double estimate_uniform_level(const SplineLevelResults *fine, const SplineLevelResults *coarse) {
  double ratio = fmax(sqrt(fine->statistics.loss / coarse->statistics.loss), fine->distance / coarse->distance);
  ratio = CLAMP(ratio, ESTIMATOR.uniform.min_ratio, ESTIMATOR.uniform.max_ratio);
  return ESTIMATOR.uniform.safety_factor * fine->distance * ratio / sqrt(1 - ratio * ratio);
}

static void raise_estimate_to_residual(SplineLevelResults *results, int term, double residual) {
  if (fmin(residual, 1) > results->estimate)
    results->estimate = fmin(residual, 1), results->unmet_term = results->suspect_term = term;
}

static void check_stagnant_residuals(const SplineLevel *level, const SplineLevel *coarser) {
  for (int i = 0; i < level->mesh.problem->term_count; i++) {
    if (!(level->residuals[i] >= STAGNATION_RATIO * coarser->residuals[i])) continue;
    if (i == coarser->results->suspect_term && level->results->unmet_term < 0) level->results->suspect_term = i;
    raise_estimate_to_residual(level->results, i, level->residuals[i]);
  }
}

// One noisy distance can be small by chance, so the estimate after a noisy level is at least that level's distance.
static void set_estimate(const SplineLevel *level, const SplineLevel *coarser) {
  SplineLevelResults *fine = level->results;
  const SplineLevelResults *coarse = coarser->results;
  fine->has_slow_residual = get_max_residual(level) > ESTIMATOR.slow_ratio * get_max_residual(coarser);
  if (!spline_level_is_adaptive(level) && !level->mesh.options->fixed_mesh) {
    fine->estimate = estimate_uniform_level(fine, coarse);
    return;
  }
  fine->estimate = (spline_level_is_adaptive(level) ? estimate_adaptive_level : estimate_fixed_level)(level, coarser);
  fine->is_noisy =
      fine->distance < ESTIMATOR.max_noisy_distance && fine->distance > ESTIMATOR.slow_ratio * coarse->distance;
  if (coarse->is_noisy) fine->estimate = fmax(fine->estimate, coarse->distance);
  check_stagnant_residuals(level, coarser);
}

// Returns the largest relative change of an -unknown that the problem determines.
static double get_constants_distance(const SplineLevel *level, const SplineLevel *coarser) {
  const Problem *problem = level->mesh.problem;
  double distance = 0;
  for (int i = 0; i < problem->unknown_count; i++) {
    IdentifiedConstant constant = level->constants[i];
    double scale = fmax(fabs(constant.value), ESTIMATOR.min_constant_scale * fabs(problem->unknowns[i].guess));
    scale = fmax(scale, ESTIMATOR.standard_error_part * constant.standard_error / level->mesh.options->tolerance);
    if (!constant.undetermined && scale > 0)
      distance = fmax(distance, fabs(constant.value - coarser->constants[i].value) / scale);
  }
  return distance;
}

static double get_scan_point_count(const Problem *problem) {
  return problem->axis_count == 1 ? ESTIMATOR.scan_points_1d : ESTIMATOR.scan_points;
}

// A uniform mesh with as many points as a scan needs none, unless there are feature centres to zoom in on.
static bool needs_scan(const SplineLevel *level) {
  const Problem *problem = level->mesh.problem;
  double points = 1;
  if (spline_level_is_adaptive(level)) return true;
  for (int axis = 0; axis < problem->axis_count; axis++) {
    if (level->mesh.options->feature_centres[axis]->len) return true;
    points *= spline_count_axis_points(level->spline, axis);
  }
  return points < get_scan_point_count(problem);
}

// Detects unresolved data, by repeating the level's `measures` of the residuals on many more points.
static PetscErrorCode scan_residuals(MPI_Comm comm, const SplineLevel *level, ErrorMeasures measures) {
  const Problem *problem = level->mesh.problem;
  g_autofree double *scanned = g_new(double, problem->term_count);
  double estimate = level->results->estimate;
  PetscFunctionBeginUser;
  measures.other = nullptr, measures.scan_point_count = get_scan_point_count(problem), measures.residuals = scanned;
  PetscCall(error_measures_compute(comm, &measures));
  for (int i = 0; i < problem->term_count; i++)
    if (data_resolution_is_missed(scanned[i], level->residuals[i], 0))
      raise_estimate_to_residual(level->results, i, scanned[i]);
  level->results->has_missed_feature = level->results->estimate > estimate;
  PetscFunctionReturn(0);
}

typedef struct {
  const SplineLevel *level, *coarser;
  double path_distance;  // replaces the distance over the whole domain, unless it is NaN
} SplineLevelPair;

// Only a level that would be accepted is scanned.
static PetscErrorCode measure_and_estimate(MPI_Comm comm, const void *data) {
  const SplineLevelPair *pair = data;
  const SplineLevel *level = pair->level, *coarser = pair->coarser;
  const SplineOptions *options = level->mesh.options;
  SplineLevelResults *results = level->results;
  ErrorMeasures measures = {.options = options,
                            .spline = level->spline,
                            .other = coarser ? coarser->spline : nullptr,
                            .scales = level->scales,
                            .global_unknowns = level->global_unknowns,
                            .suspect_term = coarser ? coarser->results->suspect_term : -1,
                            .reference_norms = level->reference_norms,
                            .residuals = level->residuals};
  PetscFunctionBeginUser;
  if (measures.suspect_term >= 0) measures.suspect_residual = coarser->residuals[measures.suspect_term];
  PetscCall(error_measures_compute(comm, &measures));
  if (!coarser) PetscFunctionReturn(0);
  results->distance = fmax(isnan(pair->path_distance) ? measures.distance : pair->path_distance,
                           get_constants_distance(level, coarser));
  set_estimate(level, coarser);
  results->estimate = fmax(results->estimate, results->statistics.violation);
  if ((options->fixed_mesh || results->estimate <= options->tolerance) && needs_scan(level))
    PetscCall(scan_residuals(comm, level, measures));
  PetscFunctionReturn(0);
}

// The error of a value function is measured on the states that optimal paths visit.
static PetscErrorCode measure_path_distance(SplineLevelPair *pair) {
  const SolveContext *context = pair->level->context;
  Model fine_model = spline_create_model(pair->level->spline),
        coarse_model = spline_create_model(pair->coarser->spline);
  g_auto(WeightedPoints) states = {};
  double squares[2] = {};  // of the difference and of the value
  PetscFunctionBeginUser;
  PetscCall(weighted_points_sample_trajectories(context->comm, context->problem, fine_model, &states));
  g_autofree double *fine = g_new(double, states.count), *coarse = g_new(double, states.count);
  PetscCall(
      model_evaluate_local_fields(context->comm, context->problem, fine_model, states.count, states.points, fine));
  PetscCall(
      model_evaluate_local_fields(context->comm, context->problem, coarse_model, states.count, states.points, coarse));
  for (size_t i = 0; i < states.count; i++) {
    squares[0] += states.weights[i] * pow(fine[i] - coarse[i], 2);
    squares[1] += states.weights[i] * fine[i] * fine[i];
  }
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, squares, 2, MPI_DOUBLE, MPI_SUM, context->comm));
  pair->path_distance = sqrt(squares[0] / squares[1]);
  PetscFunctionReturn(0);
}

PetscErrorCode spline_estimate_error(SplineLevel *level, const SplineLevel *coarser) {
  SplineLevelPair pair = {level, coarser, NAN};
  if (coarser && level->context->problem->control) PetscCall(measure_path_distance(&pair));
  return spline_level_run(level, measure_and_estimate, &pair);
}

void spline_describe_unmet_terms(const SplineLevel *level, GString *text) {
  const SplineLevelResults *results = level->results;
  if (results->statistics.violation >= results->estimate)
    g_string_append(text, "; a -constraint is not met, and a -guess may help");
  if (results->unmet_term < 0) return;
  g_string_append_printf(text,
                         "; the residual of %s does not fall as the mesh is refined, so the problem may have no "
                         "solution, a singular one, or a feature finer than the mesh",
                         level->mesh.problem->terms[results->unmet_term].origin);
}
