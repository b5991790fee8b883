// Each iteration solves H d = g and backtracks along −d until the Armijo condition holds. The quadratic model predicts
// a decrease of g·d/2 in the loss f, which is the squared distance to the minimum in the norm of the residual. The
// iteration converges when
//   - the predicted decrease is a negligible fraction of f, so that f is dominated by discretisation error;
//   - the steps contract so fast that the next one would be below the target accuracy; or
//   - a very small step fails to decrease f, so that f is dominated by rounding error.
#include "solvers/gauss_newton.h"

#include "solvers/tao_impl.h"

typedef struct {
  int max_iterations;                   // default of -tao_max_it
  double negligible_decrease;           // default of -tao_gaussnewton_negligible
  double accuracy;                      // default of gauss_newton_set_limits
  int ksp_max_iterations;               // default of -ksp_max_it
  double ksp_rtol;                      // default of -ksp_rtol
  double ksp_atol_factor;               // times the residual norm that corresponds to a negligible decrease
  double max_linear_error;              // a step whose linear solve hit the iteration limit is accurate below this
  double armijo;                        // sufficient decrease, as a fraction of the linear prediction
  double min_backtrack, max_backtrack;  // range of the factor by which the step length is reduced
  double min_step_length;
  double max_final_loss_ratio;        // the final step is accepted unless it increases the loss by this factor
  double rounding_step;               // a relative step this small may be dominated by rounding error,
  double rounding_decrease_fraction;  // and is if it achieves less than this fraction of the predicted decrease
  double max_contraction;             // the next step is extrapolated if successive steps contract faster than this,
  double extrapolation_safety;        // with this safety factor,
  double linear_error_safety;         // and with a contraction of at least this multiple of the linear solve's error
} GaussNewtonParameters;

static constexpr GaussNewtonParameters PARAMETERS = {
    .max_iterations = 60,
    .negligible_decrease = 1e-8,
    .accuracy = 1e-14,
    .ksp_max_iterations = 2000,
    .ksp_rtol = 1e-5,
    .ksp_atol_factor = 1e-3,
    .max_linear_error = 1e-2,
    .armijo = 1e-4,
    .min_backtrack = 0.1,
    .max_backtrack = 0.5,
    .min_step_length = 1e-6,
    .max_final_loss_ratio = 2,
    .rounding_step = 1e-8,
    .rounding_decrease_fraction = 0.25,
    .max_contraction = 0.5,
    .extrapolation_safety = 2,
    .linear_error_safety = 10,
};

typedef struct {
  PetscReal negligible_decrease, accuracy;
  PetscReal ksp_atol;  // as the user set it
  PetscBool has_user_max_iterations;
  Vec origin;
} GaussNewton;

typedef struct {
  PetscReal predicted_decrease;
  PetscReal relative_norm,
      max_relative_norm;   // step norm relative to the solution: overall, and the maximum over the block components
  PetscReal linear_error;  // relative error of the linear solve
  PetscBool is_accurate;   // whether that error is small
} GaussNewtonStep;

static PetscErrorCode measure_step(Tao tao, GaussNewtonStep *step) {
  PetscInt block_size;
  PetscReal total_change = 0, total_size = 0;
  PetscFunctionBegin;
  PetscCall(VecGetBlockSize(tao->solution, &block_size));
  step->max_relative_norm = 0;
  for (PetscInt i = 0; i < block_size; i++) {
    PetscReal change, size;
    PetscCall(VecStrideNorm(tao->stepdirection, i, NORM_2, &change));
    PetscCall(VecStrideNorm(tao->solution, i, NORM_2, &size));
    if (change > 0) step->max_relative_norm = PetscMax(step->max_relative_norm, change / PetscMax(size, change));
    total_change = hypot(total_change, change), total_size = hypot(total_size, size);
  }
  step->relative_norm = total_change > 0 ? total_change / PetscMax(total_size, total_change) : 0;
  PetscFunctionReturn(0);
}

static PetscErrorCode compute_step(Tao tao, PetscReal loss, GaussNewtonStep *step) {
  GaussNewton *solver = tao->data;
  KSPConvergedReason reason;
  KSPNormType norm_type;
  PetscReal norm;
  PetscFunctionBegin;
  PetscCall(TaoComputeHessian(tao, tao->solution, tao->hessian, tao->hessian_pre));
  PetscCall(KSPSetOperators(tao->ksp, tao->hessian, tao->hessian_pre));
  PetscReal atol =
      PetscMax(solver->ksp_atol, PARAMETERS.ksp_atol_factor * PetscSqrtReal(solver->negligible_decrease * loss));
  PetscCall(KSPSetTolerances(tao->ksp, PETSC_DEFAULT, atol, PETSC_DEFAULT, PETSC_DEFAULT));
  PetscCall(KSPSolve(tao->ksp, tao->gradient, tao->stepdirection));
  PetscCall(KSPGetConvergedReason(tao->ksp, &reason));
  PetscCall(KSPGetIterationNumber(tao->ksp, &tao->ksp_its));
  tao->ksp_tot_its += tao->ksp_its;

  PetscCall(VecDot(tao->gradient, tao->stepdirection, &step->predicted_decrease));
  PetscCall(KSPGetNormType(tao->ksp, &norm_type));
  PetscCall(KSPGetResidualNorm(tao->ksp, &norm));
  PetscCall(KSPGetTolerances(tao->ksp, &step->linear_error, nullptr, nullptr, nullptr));
  if (reason < 0)
    step->linear_error = norm_type == KSP_NORM_NATURAL ? norm / PetscSqrtReal(step->predicted_decrease) : 1;
  step->is_accurate = reason > 0 || (reason == KSP_DIVERGED_ITS && step->linear_error < PARAMETERS.max_linear_error);
  step->predicted_decrease /= 2;
  PetscCall(measure_step(tao, step));
  PetscFunctionReturn(0);
}

static PetscErrorCode evaluate_objective(Tao tao, PetscReal *loss, PetscReal *gradient_norm) {
  PetscFunctionBegin;
  PetscCall(TaoComputeObjectiveAndGradient(tao, tao->solution, loss, tao->gradient));
  PetscCall(VecNorm(tao->gradient, NORM_2, gradient_norm));
  if (PetscIsInfOrNanReal(*gradient_norm) || PetscIsInfOrNanReal(*loss)) *loss = INFINITY;
  PetscFunctionReturn(0);
}

static PetscErrorCode move_iterate(Tao tao, PetscReal length, PetscReal *loss, PetscReal *gradient_norm) {
  GaussNewton *solver = tao->data;
  PetscFunctionBegin;
  tao->step = length;
  PetscCall(VecWAXPY(tao->solution, -length, tao->stepdirection, solver->origin));
  PetscCall(evaluate_objective(tao, loss, gradient_norm));
  PetscFunctionReturn(0);
}

// Backtracking line search. Sets tao->step to 0 if no step length is acceptable. The final step is too small for the
// Armijo condition to be meaningful, so it is taken without backtracking.
static PetscErrorCode run_line_search(Tao tao, GaussNewtonStep step, PetscBool is_final, PetscReal *loss,
                                      PetscReal *gradient_norm) {
  GaussNewton *solver = tao->data;
  PetscReal initial_loss = *loss;
  PetscFunctionBegin;
  PetscCall(VecCopy(tao->solution, solver->origin));
  for (PetscReal length = 1; length >= PARAMETERS.min_step_length && step.predicted_decrease > 0;) {
    PetscCall(move_iterate(tao, length, loss, gradient_norm));
    PetscReal linear_decrease = 2 * step.predicted_decrease * length;
    if (*loss <= (is_final ? PARAMETERS.max_final_loss_ratio * initial_loss
                           : initial_loss - PARAMETERS.armijo * linear_decrease))
      PetscFunctionReturn(0);
    if (is_final || step.relative_norm <= PARAMETERS.rounding_step) break;
    const PetscReal parabola_minimum = linear_decrease / (2 * (*loss - initial_loss + linear_decrease));
    length *= PetscClipInterval(parabola_minimum, PARAMETERS.min_backtrack, PARAMETERS.max_backtrack);
  }
  PetscCall(VecZeroEntries(tao->stepdirection));
  PetscCall(move_iterate(tao, 0, loss, gradient_norm));
  PetscFunctionReturn(0);
}

// Estimates the relative norm of the next step from the contraction of the last two.
static PetscReal estimate_next_step(GaussNewtonStep step, PetscReal previous_step) {
  if (!(step.max_relative_norm < previous_step * PARAMETERS.max_contraction)) return step.max_relative_norm;
  return PARAMETERS.extrapolation_safety * step.max_relative_norm *
         PetscMax(step.max_relative_norm / previous_step, PARAMETERS.linear_error_safety * step.linear_error);
}

static PetscErrorCode gauss_newton_solve(Tao tao) {
  GaussNewton *solver = tao->data;
  PetscReal loss, gradient_norm,
      previous_step = 0;  // relative norm of the previous step, if that was full and accurate
  PetscFunctionBegin;
  tao->reason = TAO_CONTINUE_ITERATING, tao->step = 1;
  PetscCall(evaluate_objective(tao, &loss, &gradient_norm));
  PetscCall(tao_report_iterate(tao, loss, gradient_norm));
  while (tao->reason == TAO_CONTINUE_ITERATING) {
    GaussNewtonStep step = {};
    PetscReal initial_loss = loss;
    PetscCall(compute_step(tao, loss, &step));
    PetscReal next_step = estimate_next_step(step, previous_step);
    PetscBool is_final = step.is_accurate && (step.predicted_decrease <= solver->negligible_decrease * loss ||
                                              next_step <= solver->accuracy);
    PetscCall(run_line_search(tao, step, is_final, &loss, &gradient_norm));
    PetscBool is_rounding_error = step.relative_norm <= PARAMETERS.rounding_step &&
                                  initial_loss - loss < PARAMETERS.rounding_decrease_fraction * step.predicted_decrease;
    if (is_final || (is_rounding_error && step.is_accurate))
      tao->reason = TAO_CONVERGED_STEPTOL;
    else if (tao->step == 0 && (step.is_accurate || tao->ksp_its == 0 || !(step.predicted_decrease > 0)))
      tao->reason = TAO_DIVERGED_LS_FAILURE;
    previous_step = tao->step == 1 && step.is_accurate ? step.max_relative_norm : 0;
    tao->niter++;
    PetscCall(tao_report_iterate(tao, loss, gradient_norm));
  }
  PetscFunctionReturn(0);
}

static PetscErrorCode gauss_newton_set_up(Tao tao) {
  GaussNewton *solver = tao->data;
  PetscBool is_cg;
  PetscFunctionBegin;
  PetscCall(tao_create_search_vectors(tao, &solver->origin));
  PetscCall(KSPGetTolerances(tao->ksp, nullptr, &solver->ksp_atol, nullptr, nullptr));
  // The natural norm of CG is the norm of the least-squares residual, which is independent of the scaling of the
  // unknowns.
  PetscCall(PetscObjectTypeCompare((PetscObject)tao->ksp, KSPCG, &is_cg));
  if (is_cg) PetscCall(KSPSetNormType(tao->ksp, KSP_NORM_NATURAL));
  PetscFunctionReturn(0);
}

static PetscErrorCode gauss_newton_set_from_options(Tao tao, OptionItems PetscOptionsObject) {
  GaussNewton *solver = tao->data;
  PetscFunctionBegin;
  PetscOptionsHeadBegin(PetscOptionsObject, "Damped Gauss-Newton");
  PetscCall(PetscOptionsReal("-tao_gaussnewton_negligible",
                             "Stop when a step would decrease the loss by less than this fraction", nullptr,
                             solver->negligible_decrease, &solver->negligible_decrease, nullptr));
  PetscOptionsHeadEnd();
  PetscCall(PetscOptionsHasName(nullptr, ((PetscObject)tao)->prefix, "-tao_max_it", &solver->has_user_max_iterations));
  PetscCall(KSPSetFromOptions(tao->ksp));
  PetscFunctionReturn(0);
}

static PetscErrorCode gauss_newton_destroy(Tao tao) {
  GaussNewton *solver = tao->data;
  PetscFunctionBegin;
  PetscCall(VecDestroy(&solver->origin));
  PetscCall(KSPDestroy(&tao->ksp));
  PetscCall(PetscFree(tao->data));
  PetscFunctionReturn(0);
}

static PetscErrorCode gauss_newton_create(Tao tao) {
  const GaussNewton solver = {.negligible_decrease = PARAMETERS.negligible_decrease, .accuracy = PARAMETERS.accuracy};
  PetscFunctionBegin;
  PetscCall(tao_install_type(
      tao,
      (TaoTypeOperations){gauss_newton_set_up, gauss_newton_solve, gauss_newton_destroy, gauss_newton_set_from_options},
      &solver, sizeof solver));
  PetscCall(TaoSetMaximumIterations(tao, PARAMETERS.max_iterations));
  PetscCall(KSPCreate(PetscObjectComm((PetscObject)tao), &tao->ksp));
  PetscCall(PetscObjectIncrementTabLevel((PetscObject)tao->ksp, (PetscObject)tao, 1));
  PetscCall(KSPSetType(tao->ksp, KSPCG));
  PetscCall(
      KSPSetTolerances(tao->ksp, PARAMETERS.ksp_rtol, PETSC_DEFAULT, PETSC_DEFAULT, PARAMETERS.ksp_max_iterations));
  PetscCall(KSPSetSkipPCSetFromOptions(tao->ksp, PETSC_TRUE));
  PetscFunctionReturn(0);
}

PetscErrorCode gauss_newton_register(void) { return TaoRegister(TAOGAUSSNEWTON, gauss_newton_create); }

PetscErrorCode gauss_newton_set_limits(Tao tao, PetscReal accuracy, PetscInt max_iterations) {
  if (tao->ops->solve != gauss_newton_solve) return 0;
  GaussNewton *solver = tao->data;
  solver->accuracy = accuracy;
  return max_iterations && !solver->has_user_max_iterations ? TaoSetMaximumIterations(tao, max_iterations) : 0;
}
