// Preconditioner selection and lagging. Conjugate gradients always uses the exact operator, so the preconditioner may
// be approximate, or lag from an earlier step or window. The cost of all iterations after the first of each solve is
// accumulated. When it reaches the cost of a set-up, the preconditioner is recomputed or replaced by a stronger one:
// the break-even rule for the ski rental problem. Costs are operation counts rather than timings, so runs are
// reproducible.
#include "methods/spline/solver/linear_solver.h"

#include <math.h>

#include "methods/spline/pc/preconditioner.h"
#include "methods/spline/pc/temporal_modes.h"
#include "solvers/gauss_newton.h"
#include "solvers/petsc_compat.h"

static const struct {
  int min_iterations;  // that a solve may take, whatever the accumulated cost
  // The iteration limit with an up-to-date factorisation, where more than a few indicate a loss of accuracy. It is also
  // added to every limit if there are unknown constants or constraints, which the preconditioners omit.
  int direct_iterations;
  int typical_iterations[PRECONDITIONER_COUNT];  // of a solve for which the preconditioner is suitable
  double solves_per_window;
  double inexact_lag_factor;  // an inexact preconditioner is recomputed after so many times its set-up cost
  double factorisation_memory, diagonalisation_memory;  // the fractions of a rank's memory that they may use
  double multiplications_per_second;                    // only for the deadline
  double max_overrun_seconds;                           // of a factorisation past the deadline
  // KSP tolerances for a nonlinear problem, and for one with data, unknown constants or constraints.
  double inexact_newton_rtol, inverse_problem_rtol;
} POLICY = {
    .min_iterations = 4,
    .direct_iterations = 60,
    .typical_iterations = {[PRECONDITIONER_DIAGONAL] = 8, [PRECONDITIONER_MODAL] = 20, [PRECONDITIONER_DIRECT] = 1},
    .solves_per_window = 2.5,
    .inexact_lag_factor = 4,
    .factorisation_memory = 0.7,
    .diagonalisation_memory = 0.5,
    .multiplications_per_second = 1e10,
    .max_overrun_seconds = 1,
    .inexact_newton_rtol = 1e-3,
    .inverse_problem_rtol = 1e-7};

typedef struct {
  const SplinePreconditioner *operations;  // nullptr if this type is unavailable
  PreconditionerCosts costs;
} PreconditionerCandidate;

struct SplineLinearSolver {
  const SolveContext *context;
  SplineObjective *objective;
  PreconditionerCandidate candidates[PRECONDITIONER_COUNT];
  PreconditionerType type;  // in use
  const SplinePreconditioner *active;
  void *data;
  double *modes;            // for PRECONDITIONER_MODAL
  Vec modal;                // the residual in that basis
  double product_cost;      // of one product with the Hessian
  double accumulated_cost;  // of the extra iterations since the last set-up
  bool is_current;          // whether the matrix is unchanged since the last set-up
  bool hit_limit;           // whether the last solve stopped at `iteration_limit`
  int remaining_windows;
  int *iterations;
  int iteration_limit;
  Mat matrix;
  void *convergence;  // the context of KSPConvergedDefault; nullptr unless the optimiser uses a KSP
};

static PetscLogEvent set_up_event;

static PetscErrorCode apply_hessian(Mat matrix, Vec direction, Vec product) {
  SplineLinearSolver *solver;
  PetscFunctionBeginUser;
  PetscCall(MatShellGetContext(matrix, &solver));
  PetscCall(objective_apply_hessian(solver->objective, direction, product));
  PetscFunctionReturn(0);
}

static PetscErrorCode apply_preconditioner(PC pc, Vec residual, Vec correction) {
  SplineLinearSolver *solver;
  PetscFunctionBeginUser;
  PetscCall(PCShellGetContext(pc, &solver));
  if (solver->type != PRECONDITIONER_MODAL)
    PetscFunctionReturn(solver->active->apply(solver->data, residual, correction));
  PetscCall(VecCopy(residual, solver->modal));
  PetscCall(temporal_modes_transform(solver->objective->space, solver->modes, true, solver->modal));
  PetscCall(solver->active->apply(solver->data, solver->modal, correction));
  PetscCall(temporal_modes_transform(solver->objective->space, solver->modes, false, correction));
  PetscFunctionReturn(0);
}

static PetscErrorCode set_up_preconditioner(SplineLinearSolver *solver, PreconditionerType type) {
  SplineSpace *space = solver->objective->space;
  PetscFunctionBeginUser;
  PetscCall(PetscLogEventBegin(set_up_event, 0, 0, 0, 0));
  if (!solver->active || type != solver->type) {
    if (solver->active) PetscCall(solver->active->destroy(solver->data));
    solver->type = type, solver->active = solver->candidates[type].operations;
    if (type == PRECONDITIONER_MODAL) PetscCall(temporal_modes_compute(space, &solver->modes));
    if (type == PRECONDITIONER_MODAL) PetscCall(VecDuplicate(space->free_mask, &solver->modal));
    PetscCall(solver->active->create(solver->objective, type == PRECONDITIONER_MODAL ? solver->modes : nullptr,
                                     &solver->data));
  }
  PetscCall(solver->active->set_up(solver->data));
  solver->accumulated_cost = 0, solver->is_current = true;
  PetscCall(PetscLogEventEnd(set_up_event, 0, 0, 0, 0));
  PetscFunctionReturn(0);
}

static double get_iteration_cost(const SplineLinearSolver *solver, PreconditionerType type) {
  return solver->product_cost + solver->candidates[type].costs.apply;
}

// Returns the cost of one set-up and the solves that it serves: those of all remaining windows for a linear problem,
// and of about one window for a nonlinear problem.
static double estimate_total_cost(const SplineLinearSolver *solver, PreconditionerType type) {
  double solves = POLICY.solves_per_window * (solver->objective->is_linear ? solver->remaining_windows : 1);
  return solver->candidates[type].costs.setup +
         solves * MAX(solver->iterations[type], POLICY.typical_iterations[type]) * get_iteration_cost(solver, type);
}

// Returns the available type >= `lowest` with the least total cost, or PRECONDITIONER_COUNT if there is none.
static PreconditionerType find_cheapest_type(const SplineLinearSolver *solver, PreconditionerType lowest) {
  PreconditionerType best = PRECONDITIONER_COUNT;
  for (PreconditionerType type = lowest; type < PRECONDITIONER_COUNT; type++)
    if (solver->candidates[type].operations &&
        (best == PRECONDITIONER_COUNT || estimate_total_cost(solver, type) < estimate_total_cost(solver, best)))
      best = type;
  return best;
}

// Returns the number of iterations after which a new set-up, or the next preconditioner, would have been cheaper.
static double compute_iteration_limit(const SplineLinearSolver *solver) {
  PreconditionerType next = find_cheapest_type(solver, solver->type + 1);
  if (next == PRECONDITIONER_COUNT && (solver->is_current || solver->type == PRECONDITIONER_DIAGONAL))
    return solver->type == PRECONDITIONER_DIRECT && !options_is_set(solver->context->options, "-pc_type")
               ? POLICY.direct_iterations
               : INT_MAX;
  double switch_cost =
      next == PRECONDITIONER_COUNT ? solver->candidates[solver->type].costs.setup : estimate_total_cost(solver, next);
  double iterations = (switch_cost - solver->accumulated_cost) / get_iteration_cost(solver, solver->type);
  return iterations + (solver->type == PRECONDITIONER_MODAL ? POLICY.typical_iterations[PRECONDITIONER_MODAL] : 0);
}

static bool is_set_up_due(const SplineLinearSolver *solver) {
  const PreconditionerCandidate *candidate = &solver->candidates[solver->type];
  double lag_factor = solver->type == PRECONDITIONER_DIRECT ? 1 : POLICY.inexact_lag_factor;
  return !solver->is_current && candidate->operations &&
         solver->accumulated_cost / lag_factor >= candidate->costs.setup;
}

static PetscErrorCode update_preconditioner(SplineLinearSolver *solver) {
  PetscFunctionBeginUser;
  // A factorisation cannot be interrupted, so disable those that would overrun the deadline.
  for (PreconditionerType type = PRECONDITIONER_MODAL; type < PRECONDITIONER_COUNT; type++) {
    bool overruns;
    PetscCall(context_check_deadline(
        solver->context, solver->objective->space->comm,
        solver->candidates[type].costs.setup / POLICY.multiplications_per_second - POLICY.max_overrun_seconds,
        &overruns));
    if (!overruns || !solver->candidates[type].operations) continue;
    solver->candidates[type].operations = nullptr;
    solver->candidates[PRECONDITIONER_DIAGONAL].operations = &diagonal_preconditioner;
  }
  PreconditionerType next = find_cheapest_type(solver, solver->active ? solver->type + 1 : 0);
  if (!solver->active || (solver->hit_limit && next < PRECONDITIONER_COUNT))
    PetscCall(set_up_preconditioner(solver, next));
  else if (is_set_up_due(solver))
    PetscCall(set_up_preconditioner(solver, solver->type));
  solver->iteration_limit =
      (int)CLAMP(compute_iteration_limit(solver), POLICY.min_iterations, INT_MAX - POLICY.direct_iterations);
  if (solver->objective->globals) solver->iteration_limit += POLICY.direct_iterations;
  PetscFunctionReturn(0);
}

static PetscErrorCode test_convergence(KSP ksp, PetscInt iteration, PetscReal norm, KSPConvergedReason *reason,
                                       void *data) {
  SplineLinearSolver *solver = data;
  PetscFunctionBeginUser;
  PetscCall(KSPConvergedDefault(ksp, iteration, norm, reason, solver->convergence));
  if (iteration > 1) solver->accumulated_cost += get_iteration_cost(solver, solver->type);
  bool timed_out = false;
  if (!*reason && iteration)
    PetscCall(context_check_deadline(solver->context, solver->objective->space->comm, 0, &timed_out));
  solver->hit_limit = !*reason && iteration >= solver->iteration_limit;
  if (solver->hit_limit || timed_out) *reason = KSP_DIVERGED_ITS;
  if (solver->type != PRECONDITIONER_DIRECT)
    solver->iterations[solver->type] = MAX(solver->iterations[solver->type], (int)iteration * (1 + solver->hit_limit));
  PetscFunctionReturn(0);
}

static PetscErrorCode update_hessian([[maybe_unused]] Tao tao, Vec x, [[maybe_unused]] Mat matrix,
                                     [[maybe_unused]] Mat approximation, void *data) {
  SplineLinearSolver *solver = data;
  PetscFunctionBeginUser;
  PetscCall(space_gather(solver->objective->space, FIELD_ROLE_STATE, x));
  if (solver->objective->globals) PetscCall(global_unknowns_linearise(solver->objective->globals));
  solver->is_current &= solver->objective->is_linear;
  if (solver->convergence) PetscCall(update_preconditioner(solver));
  PetscFunctionReturn(0);
}

void spline_linear_solver_advance_window(SplineLinearSolver *solver) {
  solver->remaining_windows--;
  solver->is_current = false;
}

static PreconditionerCandidate choose_factorisation(const SplineLinearSolver *solver, bool modal) {
  const SplineSpace *space = solver->objective->space;
  SplineSolverKind requested = space->options->solver;
  const SplinePreconditioner *factorisations[] = {[SOLVER_BAND] = &band_preconditioner,
                                                  [SOLVER_SPARSE] = &sparse_preconditioner};
  PreconditionerCandidate best = {};
  for (SplineSolverKind kind = SOLVER_BAND; kind <= SOLVER_SPARSE; kind++) {
    PreconditionerCosts costs = factorisations[kind]->estimate_costs(solver->objective, modal);
    bool fits = costs.bytes < POLICY.factorisation_memory *
                                  spline_options_get_rank_memory(space->options, space->window->owner_count);
    bool cheaper = !best.operations || costs.setup < best.costs.setup;
    if (fits && (requested == kind || (cheaper && (requested == SOLVER_AUTO || (modal && requested == SOLVER_MODAL)))))
      best = (PreconditionerCandidate){factorisations[kind], costs};
  }
  return best;
}

static void list_candidates(SplineLinearSolver *solver) {
  const SplineSpace *space = solver->objective->space;
  SplineSolverKind requested = space->options->solver;
  PreconditionerCandidate *candidates = solver->candidates;
  candidates[PRECONDITIONER_DIRECT] = choose_factorisation(solver, false);
  if ((requested == SOLVER_AUTO || requested == SOLVER_MODAL) && temporal_modes_are_supported(space))
    candidates[PRECONDITIONER_MODAL] = choose_factorisation(solver, true);
  candidates[PRECONDITIONER_DIAGONAL].costs = diagonal_preconditioner.estimate_costs(solver->objective, false);
  bool fits =
      candidates[PRECONDITIONER_DIAGONAL].costs.bytes <
      spline_options_get_rank_memory(space->options, space->window->owner_count) * POLICY.diagonalisation_memory;
  fits &= !space->problem->geometry && !space->problem->data && !space->problem->interface_count;
  if (requested == SOLVER_DIAGONAL ||
      (requested == SOLVER_AUTO && (fits || find_cheapest_type(solver, 0) == PRECONDITIONER_COUNT)))
    candidates[PRECONDITIONER_DIAGONAL].operations = &diagonal_preconditioner;
}

// Raises the reason why the factorisation that the user selected has no candidate.
static PetscErrorCode raise_unavailable(const SplineObjective *objective) {
  const SplineSpace *space = objective->space;
  SplineSolverKind kind = space->options->solver;
  bool modal = kind == SOLVER_MODAL;
  const char *name = modal ? "modal" : kind == SOLVER_BAND ? "band" : "sparse (or -pc_type)";
  double bytes = fmin(kind == SOLVER_SPARSE ? INFINITY : band_preconditioner.estimate_costs(objective, modal).bytes,
                      kind == SOLVER_BAND ? INFINITY : sparse_preconditioner.estimate_costs(objective, modal).bytes);
  PetscFunctionBeginUser;
  PetscCheck(!modal || temporal_modes_are_supported(space), space->comm, PETSC_ERR_SUP,
             "-spline_solver modal needs a box with at least 2 space axes, windows of 1 cell in time, and conditions "
             "at only one end of time");
  PetscCheck(isfinite(bytes), space->comm, PETSC_ERR_SUP,
             "-spline_solver %s cannot store the matrix of %" PetscInt64_FMT " unknowns on %d ranks", name,
             window_count_coefficients(space->window), space->window->owner_count);
  SETERRQ(
      space->comm, PETSC_ERR_SUP, "-spline_solver %s needs %.3g GB per rank, but -spline_memory allows %.3g GB for it",
      name, 1e-9 * bytes,
      1e-9 * POLICY.factorisation_memory * spline_options_get_rank_memory(space->options, space->window->owner_count));
}

PetscErrorCode spline_linear_solver_create(const SolveContext *context, SplineObjective *objective, int window_count,
                                           int iterations[PRECONDITIONER_COUNT], SplineLinearSolver **result) {
  SplineLinearSolver *solver = *result = g_new(SplineLinearSolver, 1);
  const SplineSpace *space = objective->space;
  PetscInt owned;
  PetscFunctionBeginUser;
  PetscCall(PetscLogEventRegister("SplineFactor", PC_CLASSID, &set_up_event));
  *solver = (SplineLinearSolver){context, objective, .remaining_windows = window_count, .iterations = iterations};
  for (guint i = 0; i < objective->blocks->len; i++)
    solver->product_cost += tensor_operator_estimate_cost(objective_get_block(objective, i)->product);
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, &solver->product_cost, 1, MPI_DOUBLE, MPI_MAX, space->comm));
  list_candidates(solver);
  if (find_cheapest_type(solver, 0) == PRECONDITIONER_COUNT) PetscCall(raise_unavailable(objective));
  PetscCall(VecGetLocalSize(space->free_mask, &owned));
  PetscCall(MatCreateShell(space->comm, owned, owned, PETSC_DETERMINE, PETSC_DETERMINE, solver, &solver->matrix));
  PetscCall(MatShellSetOperation(solver->matrix, MATOP_MULT, (void (*)(void))apply_hessian));
  PetscCall(MatSetOption(solver->matrix, MAT_SYMMETRIC, PETSC_TRUE));
  PetscFunctionReturn(0);
}

PetscErrorCode spline_linear_solver_attach(SplineLinearSolver *solver, Tao tao) {
  PetscBool newton;
  KSP ksp;
  PC pc;
  PetscFunctionBeginUser;
  PetscCall(TaoSetHessian(tao, solver->matrix, solver->matrix, update_hessian, solver));
  PetscCall(PetscObjectTypeCompareAny((PetscObject)tao, &newton, TAOGAUSSNEWTON, TAONLS, TAONTR, TAONTL, ""));
  if (!newton) PetscFunctionReturn(0);
  PetscCall(TaoGetKSP(tao, &ksp));
  // Inexact Newton: a nonlinear step need not be more accurate than its linearisation. Inverse problems need a tighter
  // tolerance, because the preconditioned residual is insensitive to the directions of constants and constraints.
  if (!solver->objective->is_linear && !options_is_set(solver->context->options, "-ksp_rtol"))
    PetscCall(KSPSetTolerances(ksp,
                               solver->objective->globals || solver->objective->space->problem->data
                                   ? POLICY.inverse_problem_rtol
                                   : POLICY.inexact_newton_rtol,
                               PETSC_DEFAULT, PETSC_DEFAULT, PETSC_DEFAULT));
  PetscCall(KSPConvergedDefaultCreate(&solver->convergence));
  PetscCall(KSPSetConvergenceTest(ksp, test_convergence, solver, nullptr));
  PetscCall(KSPGetPC(ksp, &pc));
  PetscCall(PCSetType(pc, PCSHELL));
  PetscCall(PCShellSetContext(pc, solver));
  PetscCall(PCShellSetApply(pc, apply_preconditioner));
  PetscFunctionReturn(0);
}

PetscErrorCode spline_linear_solver_destroy(SplineLinearSolver **owner) {
  SplineLinearSolver *solver = g_steal_pointer(owner);
  PetscFunctionBeginUser;
  if (!solver) PetscFunctionReturn(0);
  if (solver->active) PetscCall(solver->active->destroy(solver->data));
  if (solver->convergence) PetscCall(KSPConvergedDefaultDestroy(&solver->convergence));
  PetscCall(MatDestroy(&solver->matrix));
  PetscCall(VecDestroy(&solver->modal));
  g_free(solver->modes);
  g_free(solver);
  PetscFunctionReturn(0);
}
