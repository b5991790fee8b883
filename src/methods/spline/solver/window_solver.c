#include "methods/spline/solver/window_solver.h"

#include <math.h>

#include "methods/spline/adapt/indicator.h"

#include "methods/spline/solver/inference.h"
#include "methods/spline/solver/initial_guess.h"
#include "methods/spline/solver/linear_solver.h"
#include "methods/spline/solver/optimiser.h"
#include "solvers/gauss_newton.h"
#include "solvers/petsc_compat.h"

static const struct {
  double data_weight_factor;      // the weight of the data is this times the square root of the error target
  double fixed_mesh_error_ratio;  // of the tolerance to that target, on a fixed mesh
  double min_tolerance;           // of Gauss-Newton
  double line_search_gradient;    // the gradient reduction at which a failed quasi-Newton line search means convergence
  int max_smoothing_updates;
} WINDOW_SOLVE = {.data_weight_factor = 10,
                  .fixed_mesh_error_ratio = 100,
                  .min_tolerance = 1e-14,
                  .line_search_gradient = 1e-6,
                  .max_smoothing_updates = 8};

struct WindowSolver {
  const TimeMarching *marching;
  MPI_Comm comm;
  SplineSpace *space;
  SplineInitialGuess *initial_guess;
  SplineObjective *objective;
  SplineLinearSolver *linear_solver;
  ErrorIndicator *indicator;
  Tao tao;
  Vec x, initial_x;  // the current and the initial coefficients
  bool reads_guess;  // whether `initial_guess` reads WindowSolveInputs.guess
  // State of the current solve:
  const WindowSolveInputs *inputs;
  bool first_evaluation, timed_out;
  GString *failure;  // why the initial iterate is not finite, or empty
  GString *warning;  // why a later iterate was not finite, or empty
  double initial_gradient_norm;
};

static PetscLogEvent initial_guess_event, objective_event;

static PetscErrorCode evaluate_objective([[maybe_unused]] Tao tao, Vec x, PetscReal *loss, Vec gradient, void *data) {
  WindowSolver *solver = data;
  MarchingStatistics *statistics = solver->marching->statistics;
  double start_time = MPI_Wtime();
  PetscFunctionBeginUser;
  PetscCall(objective_evaluate(solver->objective, x, loss, gradient));
  statistics->gradients++, statistics->gradient_seconds += MPI_Wtime() - start_time;
  if (solver->first_evaluation) PetscCall(VecNorm(gradient, NORM_2, &solver->initial_gradient_norm));
  if (solver->first_evaluation && !isfinite(*loss + solver->initial_gradient_norm)) {
    PetscCall(objective_describe_nonfinite(solver->objective, solver->failure));
    PetscCall(VecZeroEntries(gradient));  // so that any optimiser stops immediately
    *loss = 0;
  } else if (isnan(*loss) && !solver->warning->len) {
    PetscCall(objective_describe_nonfinite(solver->objective, solver->warning));
  }
  solver->first_evaluation = false;
  PetscFunctionReturn(0);
}

static PetscErrorCode monitor_iteration(Tao tao, void *data) {
  WindowSolver *solver = data;
  const TimeMarching *marching = solver->marching;
  TaoConvergedReason reason;
  PetscInt iteration;
  PetscReal loss;
  PetscFunctionBeginUser;
  PetscCall(TaoGetSolutionStatus(tao, &iteration, &loss, nullptr, nullptr, nullptr, &reason));
  g_array_append_vals(marching->history, &(double){solver->inputs->window_index}, 1);
  g_array_append_vals(marching->history, solver->objective->kind_losses, TERM_KIND_COUNT);
  context_show_progress(marching->context, "%.0f unknowns, window %d, iteration %d, loss %.2e",
                        spline_mesh_count_unknowns(&solver->inputs->mesh), solver->inputs->window_index + 1,
                        (int)iteration, loss);
  PetscCall(context_check_deadline(marching->context, solver->comm, 0, &solver->timed_out));
  PetscFunctionReturn(0);
}

static PetscErrorCode test_convergence(Tao tao, void *data) {
  const WindowSolver *solver = data;
  TaoConvergedReason reason;
  PetscFunctionBeginUser;
  PetscCall(TaoDefaultConvergenceTest(tao, nullptr));
  PetscCall(TaoGetConvergedReason(tao, &reason));
  if (solver->timed_out && reason == TAO_CONTINUE_ITERATING) PetscCall(TaoSetConvergedReason(tao, TAO_DIVERGED_USER));
  PetscFunctionReturn(0);
}

static PetscErrorCode reset_solver(WindowSolver *solver) {
  PetscFunctionBeginUser;
  PetscCall(TaoDestroy(&solver->tao));
  PetscCall(spline_linear_solver_destroy(&solver->linear_solver));
  g_clear_pointer(&solver->indicator, error_indicator_destroy);
  PetscCall(objective_destroy(&solver->objective));
  PetscCall(initial_guess_destroy(&solver->initial_guess));
  PetscCall(VecDestroy(&solver->x));
  PetscCall(VecDestroy(&solver->initial_x));
  PetscCall(space_destroy(&solver->space));
  PetscFunctionReturn(0);
}

// Returns whether `conditions` changes only the data of strong initial conditions, so that the objective can be reused.
static bool can_reuse_objective(const SplineSpace *space, const Conditions *conditions) {
  return !space->conditions->penalises_time && !conditions->penalises_time &&
         !memcmp(space->conditions->ends, conditions->ends, space->problem->field_count * sizeof *conditions->ends);
}

// The weight of the data decreases with the error target, so that noise perturbs the equations less as they are solved
// more accurately.
static double choose_data_weight(const TimeMarching *marching) {
  if (marching->target.data_weight > 0) return marching->target.data_weight;
  return WINDOW_SOLVE.data_weight_factor *
         sqrt(marching->target.error > 0 ? marching->target.error
                                         : marching->mesh->options->tolerance / WINDOW_SOLVE.fixed_mesh_error_ratio);
}

static PetscErrorCode enter_window(WindowSolver *solver) {
  const WindowSolveInputs *inputs = solver->inputs;
  const SplineMesh *mesh = &inputs->mesh;
  PetscFunctionBeginUser;
  if (solver->space && !window_is_congruent(solver->space->window, inputs->window)) PetscCall(reset_solver(solver));
  if (solver->space && mesh->problem->time_axis >= 0) space_shift(solver->space, inputs->window);
  if (!solver->space || (inputs->previous && !space_can_reuse_other(solver->space, inputs->previous))) {
    Conditions *conditions = conditions_create(
        mesh->problem, mesh->options, solver->space ? solver->space->window : inputs->window, inputs->previous);
    PetscCall(initial_guess_destroy(&solver->initial_guess));
    if (solver->space && can_reuse_objective(solver->space, conditions)) {
      conditions_destroy(solver->space->conditions);
      solver->space->conditions = conditions;
    } else {
      PetscCall(reset_solver(solver));
      PetscCall(space_create(solver->comm, mesh, inputs->window, conditions, solver->marching->global_unknowns,
                             &solver->space));
      solver->space->data_weight = choose_data_weight(solver->marching);
      PetscCall(VecDuplicate(solver->space->free_mask, &solver->x));
      PetscCall(VecDuplicate(solver->space->free_mask, &solver->initial_x));
    }
  }
  if (inputs->previous) PetscCall(space_gather_other(solver->space, inputs->previous));
  if (inputs->guess || solver->reads_guess) PetscCall(initial_guess_destroy(&solver->initial_guess));
  solver->reads_guess = inputs->guess;
  if (!solver->initial_guess)
    PetscCall(initial_guess_create(solver->space, inputs->guess, inputs->perturbation, &solver->initial_guess));
  PetscFunctionReturn(0);
}

static PetscErrorCode create_optimiser(WindowSolver *solver) {
  const TimeMarching *marching = solver->marching;
  const SplineMesh *mesh = &solver->inputs->mesh;
  PetscFunctionBeginUser;
  PetscCall(objective_create(solver->space, solver->x, &solver->objective));
  PetscCall(PetscArraycpy(marching->scales, solver->objective->scales, mesh->problem->field_count));
  PetscCall(spline_linear_solver_create(marching->context, solver->objective,
                                        MAX(mesh->window_count - solver->inputs->window_index, 1),
                                        marching->statistics->solver_iterations, &solver->linear_solver));
  PetscCall(optimiser_create(solver->comm, mesh->options, &solver->tao));
  PetscCall(TaoSetSolution(solver->tao, solver->x));
  PetscCall(TaoSetObjectiveAndGradient(solver->tao, nullptr, evaluate_objective, solver));
  PetscCall(TaoMonitorSet(solver->tao, monitor_iteration, solver, nullptr));
  PetscCall(TaoSetConvergenceTest(solver->tao, test_convergence, solver));
  PetscCall(spline_linear_solver_attach(solver->linear_solver, solver->tao));
  PetscCall(gauss_newton_set_limits(solver->tao, MAX(solver->inputs->tolerance, WINDOW_SOLVE.min_tolerance),
                                    solver->inputs->max_iterations));
  PetscFunctionReturn(0);
}

static void describe_stop(const WindowSolver *solver, TaoConvergedReason reason, WindowSolveResult *result) {
  const Problem *problem = solver->space->problem;
  g_autoptr(GString) text = g_string_new(nullptr);
  if (result->status == MARCHING_TIMED_OUT)
    g_string_append(text, "the time limit was reached");
  else
    g_string_append_printf(text, "the optimiser %s after %d iterations",
                           reason == TAO_DIVERGED_MAXITS ? "had not converged" : "stalled", result->iterations);
  if (solver->inputs->mesh.window_count > 1) {
    const Basis *time = &solver->space->window->bases[problem->time_axis];
    g_string_append_printf(text, " in the window %s = %g..%g", problem->axes[problem->time_axis].name,
                           basis_get_endpoint(time, 0), basis_get_endpoint(time, 1));
  }
  if (solver->warning->len) g_string_append_printf(text, " (at an intermediate iterate, %s)", solver->warning->str);
  g_strlcpy(result->message, text->str, sizeof result->message);
}

// A quasi-Newton line search fails when rounding hides any further decrease, which counts as convergence.
static PetscErrorCode run_optimiser(WindowSolver *solver, WindowSolveResult *result) {
  MarchingStatistics *statistics = solver->marching->statistics;
  TaoConvergedReason reason;
  PetscInt iterations;
  PetscReal gradient_norm;
  PetscBool gauss_newton;
  double start_time = MPI_Wtime();
  PetscFunctionBeginUser;
  solver->first_evaluation = true;
  g_string_truncate(solver->warning, 0);
  PetscCall(PetscObjectTypeCompare((PetscObject)solver->tao, TAOGAUSSNEWTON, &gauss_newton));
  if (!gauss_newton) PetscCall(space_free_pencils(solver->space));
  PetscCall(TaoSolve(solver->tao));
  PetscCall(TaoGetSolutionStatus(solver->tao, &iterations, &result->loss, &gradient_norm, nullptr, nullptr, &reason));
  if (solver->space->problem->data)
    statistics->misfit = sqrt(solver->objective->part_losses[LOSS_PART_DATA] / solver->space->data_weight) /
                         solver->space->options->data_spread;
  statistics->violation = sqrt(solver->objective->constraint_loss);
  result->iterations = (int)iterations, result->status = MARCHING_SOLVED;
  if (solver->space->problem->data || solver->space->problem->geometry)
    result->loss = solver->objective->part_losses[LOSS_PART_PROBLEM];
  statistics->iterations += iterations, statistics->optimiser_seconds += MPI_Wtime() - start_time;
  bool at_rounding = !gauss_newton && reason == TAO_DIVERGED_LS_FAILURE &&
                     gradient_norm < WINDOW_SOLVE.line_search_gradient * solver->initial_gradient_norm;
  if (reason > 0 || at_rounding) PetscFunctionReturn(0);
  result->status = solver->timed_out ? MARCHING_TIMED_OUT : MARCHING_STALLED;
  describe_stop(solver, reason, result);
  PetscFunctionReturn(0);
}

// Outer iteration for inverse problems. The fields are first fitted with the constants frozen, since variable
// projection would otherwise discard their initial guesses. Solves then alternate with updates of the smoothing
// weights.
static PetscErrorCode run_outer_iteration(WindowSolver *solver, WindowSolveResult *result) {
  SplineObjective *objective = solver->objective;
  bool repeat = true;
  PetscFunctionBeginUser;
  if (objective->globals && !solver->inputs->guess && solver->space->problem->data) {
    global_unknowns_set_frozen(objective->globals, true);
    PetscCall(run_optimiser(solver, result));
    global_unknowns_set_frozen(objective->globals, false);
  }
  for (int iteration = 0; repeat && !solver->failure->len; iteration++) {
    PetscCall(run_optimiser(solver, result));
    repeat = result->status == MARCHING_SOLVED && iteration < WINDOW_SOLVE.max_smoothing_updates;
    if (repeat) PetscCall(inference_update_smoothing(objective, solver->tao, &repeat));
  }
  if (!solver->failure->len)
    PetscCall(inference_identify_constants(objective, solver->tao, solver->marching->identified));
  PetscFunctionReturn(0);
}

static PetscErrorCode minimise_from_initial_guess(WindowSolver *solver, WindowSolveResult *result) {
  PetscFunctionBeginUser;
  PetscCall(PetscLogEventBegin(objective_event, 0, 0, 0, 0));
  if (solver->tao)
    spline_linear_solver_advance_window(solver->linear_solver);
  else
    PetscCall(create_optimiser(solver));
  PetscCall(PetscLogEventEnd(objective_event, 0, 0, 0, 0));
  PetscCall(VecCopy(solver->x, solver->initial_x));
  PetscCall(run_outer_iteration(solver, result));
  PetscFunctionReturn(0);
}

PetscErrorCode window_solver_solve(WindowSolver *solver, const WindowSolveInputs *inputs, WindowSolveResult *result) {
  PetscFunctionBeginUser;
  solver->inputs = inputs, *result = (WindowSolveResult){MARCHING_SOLVED, .window = nullptr};
  g_string_truncate(solver->failure, 0);
  solver->marching->statistics->work += spline_mesh_estimate_window_work(&inputs->mesh);
  solver->marching->statistics->max_points =
      fmax(solver->marching->statistics->max_points, spline_mesh_count_points(&inputs->mesh));
  PetscCall(PetscLogEventBegin(initial_guess_event, 0, 0, 0, 0));
  PetscCall(enter_window(solver));
  PetscCall(initial_guess_compute(solver->initial_guess, solver->x, solver->failure));
  PetscCall(PetscLogEventEnd(initial_guess_event, 0, 0, 0, 0));
  if (!solver->failure->len) PetscCall(minimise_from_initial_guess(solver, result));
  if (!solver->failure->len) PetscFunctionReturn(space_export_window(solver->space, solver->x, &result->window));
  result->status = MARCHING_NOT_FINITE;
  g_strlcpy(result->message, solver->failure->str, sizeof result->message);
  PetscCall(reset_solver(solver));
  PetscFunctionReturn(0);
}

PetscErrorCode window_solver_evaluate_indicator(WindowSolver *solver, double *norms) {
  if (!solver->indicator) solver->indicator = error_indicator_create(solver->space);
  return error_indicator_measure(solver->indicator, solver->x, norms);
}

PetscErrorCode window_solver_compute_update_norms(WindowSolver *solver, double *norms) {
  if (!solver->indicator) solver->indicator = error_indicator_create(solver->space);
  PetscCall(VecAXPY(solver->initial_x, -1, solver->x));
  return error_indicator_compute_norms(solver->indicator, solver->initial_x, norms);
}

void window_solver_get_wavenumbers(const WindowSolver *solver, const double *reference_norms, SplineWindow *window) {
  error_indicator_set_wavenumbers(solver->indicator, reference_norms, window);
}

PetscErrorCode window_solver_create(MPI_Comm comm, const TimeMarching *marching, WindowSolver **solver) {
  PetscFunctionBeginUser;
  PetscCall(PetscLogEventRegister("SplineStart", PETSC_OBJECT_CLASSID, &initial_guess_event));
  PetscCall(PetscLogEventRegister("SplineCompile", PETSC_OBJECT_CLASSID, &objective_event));
  *solver = g_new(WindowSolver, 1);
  **solver = (WindowSolver){marching, comm, .failure = g_string_new(nullptr), .warning = g_string_new(nullptr)};
  PetscFunctionReturn(0);
}

PetscErrorCode window_solver_destroy(WindowSolver **owner) {
  g_autofree WindowSolver *solver = g_steal_pointer(owner);
  g_string_free(solver->failure, true);
  g_string_free(solver->warning, true);
  return reset_solver(solver);
}
