#include "methods/pinn/reference_solution.h"

#include <math.h>

// A larger network is too slow to evaluate as an expression, and the splines then start from the problem's own guess.
static constexpr int MAX_GUESS_WEIGHTS = 12000;
// The distance is measured at this many points in all, but with a minimum in each window.
static constexpr int DISTANCE_POINTS = 16384;
static constexpr int MIN_WINDOW_POINTS = 2048;

ReferenceSolution reference_solution_create(const SolveContext *context, bool is_requested) {
  const unsigned unsupported = problem_get_features(context->problem) & ~context->verification_method->features;
  ReferenceSolution reference = {.context = context, .error_estimate = NAN};
  if (context->problem->space_count > REFERENCE_MAX_SPACE_AXES)
    g_strlcpy(reference.failure_reason, "splines cannot check more than three space axes",
              sizeof reference.failure_reason);
  else if (!is_requested)
    g_strlcpy(reference.failure_reason, "no check by splines was requested", sizeof reference.failure_reason);
  else if (unsupported)
    g_snprintf(reference.failure_reason, sizeof reference.failure_reason, "splines cannot check a problem with %s",
               feature_get_name(unsupported));
  reference.is_attempted = reference.failure_reason[0] != 0;
  return reference;
}

void reference_solution_clear(ReferenceSolution *reference) {
  if (reference->model.operations) reference->model.operations->destroy(reference->model.data);
  if (reference->method_state) reference->context->verification_method->release(reference->method_state);
  if (reference->problem) {
    g_free(reference->problem->fields);
    g_free(reference->problem->unknowns);
  }
  g_free(reference->problem);
  options_destroy(reference->options);
  if (reference->input) input_destroy(reference->input);
  *reference = (ReferenceSolution){};
}

// A shallow copy. From this guess, the first Gauss-Newton step solves the linearised equation of the network's error,
// and the later steps stay on the network's branch of solutions.
static Problem *copy_problem_with_guess(const Problem *problem, const Ansatz *initial_guess) {
  Problem *copy = g_memdup2(problem, sizeof *problem);
  copy->fields = g_memdup2(problem->fields, problem->field_count * sizeof *problem->fields);
  copy->unknowns = g_memdup2(problem->unknowns, problem->unknown_count * sizeof *problem->unknowns);
  if (!initial_guess || ansatz_count_weights(initial_guess, ansatz_get_all_networks(initial_guess)) > MAX_GUESS_WEIGHTS)
    return copy;
  g_autofree Expr *formulas = ansatz_inline_weights(initial_guess);
  for (int field = 0; field < problem->field_count; field++) copy->fields[field].guess = formulas[field];
  for (int k = 0; k < problem->unknown_count; k++) copy->unknowns[k].guess = initial_guess->unknowns[k];
  return copy;
}

// The user's options, PETSc's among them, apply only to the network. A failure of the splines does not fail the run.
static PetscErrorCode run_nested_solve(ReferenceSolution *reference, const SolveContext *context, Solution *solution,
                                       bool *failed) {
  const Method *method = reference->context->verification_method;
  PetscOptions empty_options;
  PetscFunctionBeginUser;
  PetscCall(PetscOptionsCreate(&empty_options));
  PetscCall(PetscOptionsPush(empty_options));
  PetscErrorCode code = method->prepare(context, &reference->method_state);
  if (!code) code = method->solve(reference->method_state, solution);
  PetscCall(PetscOptionsPop());
  PetscCall(PetscOptionsDestroy(&empty_options));
  *failed = code == PETSC_ERR_USER_INPUT || code == PETSC_ERR_FP;
  PetscFunctionReturn(*failed ? 0 : code);
}

PetscErrorCode reference_solution_solve(ReferenceSolution *reference, const Ansatz *initial_guess, double tolerance,
                                        double max_seconds) {
  const SolveContext *outer = reference->context;
  Solution solution = {.error_estimate = NAN};
  Error error;
  bool failed;
  PetscFunctionBeginUser;
  if (reference->is_attempted) PetscFunctionReturn(0);
  reference->is_attempted = true;
  reference->input = input_create((const char *const[]){nullptr}, &error);
  reference->options = options_create(outer->comm, reference->input);
  reference->problem = copy_problem_with_guess(outer->problem, initial_guess);
  const SolveContext context = {.comm = outer->comm,
                                .problem = reference->problem,
                                .options = reference->options,
                                .tolerance = tolerance,
                                .deadline = fmin(outer->deadline, MPI_Wtime() + max_seconds),
                                .quiet = true,
                                .mesh = outer->mesh};
  context_show_progress(outer, "checking the network by splines");
  PetscCall(run_nested_solve(reference, &context, &solution, &failed));
  g_clear_pointer(&solution.history.rows, g_array_unref);
  g_free(solution.identified);
  if (!failed && solution.error_estimate <= MAX_ACCEPTED_ERROR) {
    reference->model = solution.model, reference->error_estimate = solution.error_estimate;
    PetscFunctionReturn(0);
  }
  if (!failed) solution.model.operations->destroy(solution.model.data);
  g_snprintf(reference->failure_reason, sizeof reference->failure_reason,
             "the splines that should check it found no good solution%s", failed ? "" : " in their time");
  PetscFunctionReturn(0);
}

// Mean squares over space, integrated over time.
typedef struct {
  double difference, norm, min_norm;
} FieldSquares;

static PetscErrorCode add_window_squares(const ReferenceSolution *reference, const Formulation *formulation,
                                         const Ansatz *ansatz, int count, FieldSquares *squares) {
  const Problem *problem = formulation->problem;
  const size_t axes = problem->axis_count, fields = problem->field_count;
  const double length = problem->time_axis < 0 ? 1 : formulation->box.high[axes - 1] - formulation->box.low[axes - 1];
  g_autofree double **coordinates = rows_create(axes, count), **actual = rows_create(fields, count),
                    **expected = rows_create(fields, count);
  g_autofree double *points = g_new(double, count *axes);
  g_autofree Channel *channels = g_new0(Channel, fields);
  g_autofree Expr *roots = g_new(Expr, fields);
  PetscFunctionBeginUser;
  sampling_domain_sample(formulation->box,
                         (PointSet){SAMPLING_HALTON, {.purpose = PURPOSE_STATISTICS, .step = 2}, count}, 0, count,
                         coordinates);
  for (size_t i = 0; i < count * axes; i++) points[i] = coordinates[i % axes][i / axes];
  for (size_t f = 0; f < fields; f++) channels[f].field = f, roots[f] = expr_channel(problem->graph, channels[f]);
  ansatz_evaluate(ansatz, count, coordinates, fields, roots, actual);
  PetscCall(reference->model.operations->evaluate_points(reference->model.data, count, points, fields, channels,
                                                         expected[0]));
  for (size_t f = 0; f < fields; f++) {
    for (int i = 0; i < count; i++) actual[f][i] -= expected[f][i];
    const SampleStatistics difference = compute_sample_statistics(count, actual[f]);
    // The two methods may fix a free constant at different points of a shape.
    squares[f].difference +=
        length *
        pow(problem->geometry && field_has_constant_nullspace(problem, f) ? difference.deviation : difference.rms, 2);
    squares[f].norm += length * pow(compute_sample_statistics(count, expected[f]).rms, 2);
    squares[f].min_norm = fmin(squares[f].min_norm, pow(MIN_RELATIVE_FIELD_NORM * formulation->field_scales[f], 2));
  }
  PetscFunctionReturn(0);
}

PetscErrorCode reference_solution_compute_distance(const ReferenceSolution *reference, int window_count,
                                                   const Formulation *const *formulations,
                                                   const Ansatz *const *ansatzes, double *distance) {
  const Problem *problem = reference->context->problem;
  const int time = problem->time_axis;
  const double span = time < 0 ? 1 : formulations[window_count - 1]->box.high[time] - formulations[0]->box.low[time];
  g_autofree FieldSquares *squares = g_new(FieldSquares, problem->field_count);
  PetscFunctionBeginUser;
  for (int f = 0; f < problem->field_count; f++) squares[f] = (FieldSquares){.min_norm = INFINITY};
  for (int i = 0; i < window_count; i++)
    PetscCall(add_window_squares(reference, formulations[i], ansatzes[i],
                                 MAX(DISTANCE_POINTS / window_count, MIN_WINDOW_POINTS), squares));
  *distance = 0;
  for (int f = 0; f < problem->field_count; f++) {
    const double relative = sqrt(squares[f].difference / fmax(squares[f].norm, span * squares[f].min_norm));
    *distance = fmax(*distance, isnan(relative) ? INFINITY : relative);
  }
  PetscCallMPI(MPI_Bcast(distance, 1, MPI_DOUBLE, 0, reference->context->comm));
  PetscFunctionReturn(0);
}
