#include "methods/fem/adapt/error_estimator.h"

#include <math.h>

#include "methods/fem/adapt/data_resolution.h"
#include "methods/fem/adapt/mesh_refinement.h"
#include "methods/fem/model_evaluation.h"
#include "methods/fem/model_quadrature.h"
#include "model/point_evaluation.h"

static const struct {
  int point_count;         // the minimum for the L2 distance in space and time
  double safety_factor;    // on the extrapolated error
  double min_factor;       // on the distance
  double first_ratio;      // of errors, assumed until two distances are known: as slow as at a crack tip
  double noise_ratio;      // a field whose norm is below this multiple of its error is indistinguishable from zero
  double reaction_change;  // a reaction that changes by less than this fraction between levels is persistent
} ESTIMATOR = {.point_count = 1 << 14,
               .safety_factor = 2,
               .min_factor = 0.25,
               .first_ratio = 0.7,
               .noise_ratio = 10,
               .reaction_change = 0.15};

// Creates points whose weights sum to 1. For a control problem they lie on optimal paths, unless those have no weight.
static PetscErrorCode create_norm_points(FemModel *model, WeightedPoints *points) {
  double total = 0;
  for (bool on_paths = model->problem->control; total == 0; on_paths = false) {
    weighted_points_clear(points);
    if (on_paths)
      PetscCall(weighted_points_sample_trajectories(model->comm, model->problem, fem_model_wrap(model), points));
    else
      *points = fem_model_create_quadrature(model, ESTIMATOR.point_count, FEM_QUADRATURE_GAUSS);
    for (size_t i = 0; i < points->count; i++) total += points->weights[i];
    PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_DOUBLE, MPI_SUM, model->comm));
  }
  for (size_t i = 0; i < points->count; i++) points->weights[i] /= total;
  return 0;
}

// Fills norms[row_count] with the root mean squares of values[row_count][points->count].
static PetscErrorCode compute_rms_norms(MPI_Comm comm, const WeightedPoints *points, int row_count,
                                        const double *values, double *norms) {
  for (int row = 0; row < row_count; row++, values += points->count) {
    norms[row] = 0;
    for (size_t i = 0; i < points->count; i++) norms[row] += points->weights[i] * values[i] * values[i];
  }
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, norms, row_count, MPI_DOUBLE, MPI_SUM, comm));
  for (int row = 0; row < row_count; row++) norms[row] = sqrt(norms[row]);
  return 0;
}

// Fills sensitivities[field] with the change in `residual` under a unit change of the field on the scale of the domain.
static PetscErrorCode measure_sensitivities(FemModel *model, const WeightedPoints *points, Expr residual,
                                            double *sensitivities) {
  const Problem *problem = model->problem;
  g_auto(VariableSet) leaves = variable_set_collect(problem->graph, 1, &residual);
  g_autofree Expr *partials = g_new(Expr, leaves.count);
  g_autofree double *values = g_new(double, (points->count + 1) * leaves.count), *norms = g_new(double, leaves.count);
  for (int i = 0; i < leaves.count; i++) partials[i] = expr_compute_partial(problem->graph, residual, leaves.nodes[i]);
  PetscCall(model_evaluate_local_points(model->comm, problem, fem_model_wrap(model), leaves.count, partials,
                                        points->count, points->points, values));
  PetscCall(compute_rms_norms(model->comm, points, leaves.count, values, norms));
  memset(sensitivities, 0, problem->field_count * sizeof *sensitivities);
  for (int i = 0; i < leaves.count; i++) {
    Channel channel = leaves.channels[i];
    for (int k = 0; k < channel.order; k++)
      norms[i] /= problem->axes[channel.axes[k]].high - problem->axes[channel.axes[k]].low;
    if (isfinite(norms[i])) sensitivities[channel.field] += norms[i];
  }
  return 0;
}

// Fills scales[field] with the least magnitude at which the field would balance the others in one of its equations.
static PetscErrorCode compute_equation_scales(FemModel *model, const WeightedPoints *points, const double *norms,
                                              double *scales) {
  int field_count = model->problem->field_count;
  g_autofree double *sensitivities = g_new(double, field_count);
  for (int field = 0; field < field_count; field++) scales[field] = INFINITY;
  for (int equation = 0; equation < field_count; equation++) {
    PetscCall(measure_sensitivities(model, points, model->problem->terms[equation].residual, sensitivities));
    for (int field = 0; field < field_count; field++) {
      double others = 0;
      for (int k = 0; k < field_count; k++) others += k == field ? 0 : sensitivities[k] * norms[k];
      if (sensitivities[field] > 0 && others > 0) scales[field] = fmin(scales[field], others / sensitivities[field]);
    }
  }
  return 0;
}

// Sets the level's reference norms and relative distance from norms[field] and the absolute distances[field]. A field
// that is indistinguishable from zero is measured against the scale that the equations give it.
static PetscErrorCode set_relative_distance(const FemLevel *level, FemModel *model, const WeightedPoints *points,
                                            const double *norms, const double *distances) {
  int field_count = model->problem->field_count;
  g_autofree double *scales = g_new0(double, field_count);
  double *reference_norms = fem_level_get_reference_norms(level), distance = 0;
  bool needs_scales = false;
  for (int field = 0; field < field_count; field++)
    needs_scales |= field_count > 1 && norms[field] < ESTIMATOR.noise_ratio * distances[field];
  if (needs_scales) PetscCall(compute_equation_scales(model, points, norms, scales));
  for (int field = 0; field < field_count; field++) {
    bool is_zero = norms[field] < ESTIMATOR.noise_ratio * distances[field] && isfinite(scales[field]) &&
                   scales[field] > ESTIMATOR.noise_ratio * norms[field];
    double magnitude = fmax(norms[field], distances[field]), error = is_zero ? magnitude : distances[field];
    reference_norms[field] = is_zero ? scales[field] : magnitude;
    double relative = error / reference_norms[field];
    if (error != 0) distance = isfinite(relative) ? fmax(distance, relative) : INFINITY;
  }
  level->results->distance = distance;
  return 0;
}

static int find_slab(const GArray *lines, double coordinate) {
  PetscInt index;
  PetscFindReal(coordinate, (PetscInt)lines->len, (double *)lines->data, 0, &index);
  return (int)CLAMP(index < 0 ? -index - 2 : index, 0, (int)lines->len - 2);
}

// Sets the error indicators: the integrals over each slab of the squared relative differences[field][point].
static PetscErrorCode set_slab_errors(MPI_Comm comm, const FemLevel *level, const WeightedPoints *points,
                                      const double *differences) {
  const Problem *problem = level->model->problem;
  const double *reference_norms = fem_level_get_reference_norms(level);
  double *slab_errors = fem_level_get_slab_errors(level);
  int slab_count = discretisation_count_slabs(&level->discretisation);
  memset(slab_errors, 0, slab_count * sizeof(double));
  for (size_t i = 0; slab_count && i < points->count; i++) {
    double error = 0, *axis_errors = slab_errors;
    for (int field = 0; field < problem->field_count; field++)
      if (reference_norms[field] > 0) error += pow(differences[field * points->count + i] / reference_norms[field], 2);
    for (int axis = 0; axis < problem->space_count; axis++) {
      const GArray *lines = level->discretisation.spec.lines[axis];
      axis_errors[find_slab(lines, points->points[i * problem->axis_count + axis])] += points->weights[i] * error;
      axis_errors += lines->len - 1;
    }
  }
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, slab_errors, slab_count, MPI_DOUBLE, MPI_SUM, comm));
  return 0;
}

// `fine` and `coarse` are on the communicator of the working ranks. `level` is that of `fine`.
static PetscErrorCode compare_models(const FemLevel *level, FemModel *fine, FemModel *coarse) {
  const Problem *problem = fine->problem;
  g_auto(WeightedPoints) points = {};
  PetscCall(create_norm_points(fine, &points));
  size_t length = points.count * problem->field_count;
  g_autofree double *values = g_new(double, 2 * length + 1), *norms = g_new(double, 2 * problem->field_count);
  double *differences = values + length;
  PetscCall(
      model_evaluate_local_fields(fine->comm, problem, fem_model_wrap(fine), points.count, points.points, values));
  PetscCall(model_evaluate_local_fields(fine->comm, problem, fem_model_wrap(coarse), points.count, points.points,
                                        differences));
  for (size_t i = 0; i < length; i++) differences[i] -= values[i];
  PetscCall(compute_rms_norms(fine->comm, &points, 2 * problem->field_count, values, norms));
  PetscCall(set_relative_distance(level, fine, &points, norms, norms + problem->field_count));
  return set_slab_errors(fine->comm, level, &points, differences);
}

// Two levels can agree on a wrong answer, if both miss a feature or if the problem has no solution. The scan of the
// data is made only for a level that would be accepted.
static PetscErrorCode set_warning(const FemOptions *options, const FemModel *model, FemLevelResults *fine,
                                  const FemLevelResults *coarse) {
  const Problem *problem = model->problem;
  double reaction = fine->statistics.reaction;
  Expr unresolved = EXPR_NONE;
  if (options->fixed_mesh || fine->estimate <= options->tolerance)
    PetscCall(fem_find_unresolved_data(model, &unresolved));
  if (reaction > 0 && fabs(reaction / coarse->statistics.reaction - 1) < ESTIMATOR.reaction_change)
    fine->warning = FEM_WARNING_PERSISTENT_REACTION;
  else if (fine->statistics.unmatched_term >= 0)
    fine->warning = FEM_WARNING_UNMATCHED_CONDITION;
  else if (unresolved != EXPR_NONE)
    fine->warning = expr_uses_axis(problem->graph, unresolved, problem->time_axis) ? FEM_WARNING_UNRESOLVED_TIME_DATA
                                                                                   : FEM_WARNING_UNRESOLVED_DATA;
  return 0;
}

PetscErrorCode fem_estimate_error(MPI_Comm comm, const FemOptions *options, const FemLevel *fine,
                                  const FemLevel *coarse) {
  FemLevelResults *results = fine->results;
  FemModel fine_model = *fine->model, coarse_model = *coarse->model;
  PetscLogEvent event;
  fine_model.comm = coarse_model.comm = comm;
  PetscCall(PetscLogEventRegister("FemEstimate", PETSC_OBJECT_CLASSID, &event));
  PetscCall(PetscLogEventBegin(event, 0, 0, 0, 0));
  PetscCall(compare_models(fine, &fine_model, &coarse_model));
  double observed =
      fem_level_is_compared(coarse) ? results->distance / coarse->results->distance : ESTIMATOR.first_ratio;
  double predicted = discretisation_predict_error_ratio(options, &fine->discretisation, &coarse->discretisation);
  results->estimate = error_estimate_from_distance(results->distance, fmax(observed, predicted),
                                                   ESTIMATOR.safety_factor, ESTIMATOR.min_factor);
  PetscCall(set_warning(options, &fine_model, results, coarse->results));
  if (results->warning) results->estimate = fmax(results->estimate, 1);
  PetscCall(PetscLogEventEnd(event, 0, 0, 0, 0));
  return 0;
}

void fem_describe_warning(const FemLevel *level, GString *text) {
  FemWarning warning = level->results->warning;
  int unmatched_term = level->results->statistics.unmatched_term;
  if (unmatched_term >= 0)
    g_string_append_printf(text, "; no face of the mesh lies where %s holds",
                           level->model->problem->terms[unmatched_term].origin);
  if (warning == FEM_WARNING_UNRESOLVED_DATA || warning == FEM_WARNING_UNRESOLVED_TIME_DATA)
    g_string_append(text, "; the data has a feature that falls between the quadrature points");
  if (warning == FEM_WARNING_PERSISTENT_REACTION)
    g_string_append(text,
                    "; the equation fails where a field is fixed at a point, so the problem may have no solution");
}
