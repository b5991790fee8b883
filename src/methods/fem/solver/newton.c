#include "methods/fem/solver/newton.h"

#include "methods/fem/model_evaluation.h"
#include "methods/fem/solver/linear_solver.h"
#include "model/point_evaluation.h"
#include "solvers/petsc_compat.h"

static const struct {
  double step_tolerance_factor;  // on -tolerance, which gives the tolerance on the relative Newton step
  double min_step_tolerance, max_step_tolerance;
  int max_iterations;
  int jacobian_lag;  // iterations per Jacobian, from a close initial guess
} NEWTON = {.step_tolerance_factor = 1e-2,
            .min_step_tolerance = 1e-11,
            .max_step_tolerance = 1e-7,
            .max_iterations = 60,
            .jacobian_lag = 5};

static constexpr int LAG_JACOBIAN_ONCE = -2;  // for SNESSetLagJacobian

// Interpolates the coarser solution at the nodes (nested iteration), or else the -guess.
static PetscErrorCode set_initial_guess(LevelState *state) {
  const WeakForm *form = state->inputs->options->form;
  const DofMap *dof_map = &state->dof_map;
  size_t dof_count = dof_map->mesh->dof_count;
  bool interpolates = state->inputs->initial_guess && !form->linear;
  FemModel coarser = *(interpolates ? state->inputs->initial_guess : state->inputs->model);
  g_autofree Expr *guesses = g_new(Expr, form->field_count);
  g_autofree double *values = g_new0(double, dof_count * form->field_count);
  double *local;
  bool is_nonzero = false;
  coarser.comm = state->comm;
  for (int field = 0; field < form->field_count; field++) {
    guesses[field] = interpolates ? field_get_expression(form->problem, field) : form->fields[field].initial_value;
    is_nonzero |= !expr_is_zero(form->problem->graph, guesses[field]);
  }
  if (is_nonzero)
    PetscCall(model_evaluate_local_points(state->comm, form->problem, fem_model_wrap(&coarser), form->field_count,
                                          guesses, dof_count, dof_map->positions, values));
  PetscCall(VecGetArray(state->assembly.values, &local));
  for (size_t i = 0; i < dof_count; i++) local[i] = values[dof_map->fields[i] * dof_count + i];
  PetscCall(VecRestoreArray(state->assembly.values, &local));
  PetscCall(DMLocalToGlobal(dof_map->dm, state->assembly.values, INSERT_VALUES, state->values));
  return fem_assembly_impose_dirichlet(&state->assembly, 0, state->values);
}

static PetscErrorCode evaluate_residual([[maybe_unused]] SNES snes, Vec values, Vec residual, void *state) {
  return fem_assembly_evaluate_residual(&((LevelState *)state)->assembly, 0, values, nullptr, residual);
}

static PetscErrorCode evaluate_jacobian([[maybe_unused]] SNES snes, Vec values, Mat operator, Mat matrix, void *state) {
  PetscCall(fem_assembly_evaluate_jacobian(&((LevelState *)state)->assembly, 0, values, nullptr, 0));
  if (operator == matrix) return 0;
  PetscCall(MatAssemblyBegin(operator, MAT_FINAL_ASSEMBLY));
  return MatAssemblyEnd(operator, MAT_FINAL_ASSEMBLY);
}

static PetscErrorCode test_convergence(SNES snes, PetscInt iteration, double solution_norm, double step_norm,
                                       double residual, SNESConvergedReason *reason, void *data) {
  LevelState *state = data;
  state->inputs->statistics->residual = residual;
  PetscCall(SNESConvergedDefault(snes, iteration, solution_norm, step_norm, residual, reason, nullptr));
  if (*reason || iteration == 0) return 0;
  bool timed_out;
  PetscCall(context_check_deadline(&state->inputs->options->context, state->comm, 0, &timed_out));
  if (!timed_out) return 0;
  state->inputs->statistics->status = FEM_TIMED_OUT;
  *reason = SNES_DIVERGED_FUNCTION_COUNT;
  return 0;
}

// The rows differ too much in scale for a test on the residual norm, so convergence is tested on the step norm. A
// linear problem reuses its one factorisation for the second step, which confirms convergence.
PetscErrorCode fem_newton_create_snes(MPI_Comm comm, const FemOptions *options, bool lags_jacobian, Mat matrix,
                                      SNES *snes) {
  KSP ksp;
  SNESLineSearch line_search;
  double step_tolerance =
      CLAMP(NEWTON.step_tolerance_factor * options->tolerance, NEWTON.min_step_tolerance, NEWTON.max_step_tolerance);
  PetscCall(SNESCreate(comm, snes));
  PetscCall(SNESSetType(*snes, SNESNEWTONLS));
  PetscCall(SNESSetTolerances(*snes, 0, 0, step_tolerance, NEWTON.max_iterations, PETSC_DEFAULT));
  PetscCall(SNESGetKSP(*snes, &ksp));
  PetscCall(fem_linear_solver_configure(ksp, options->form, matrix));
  PetscCall(SNESGetLineSearch(*snes, &line_search));
  PetscCall(SNESLineSearchSetTolerances(line_search, PETSC_DEFAULT, PETSC_MAX_REAL, PETSC_DEFAULT, PETSC_DEFAULT,
                                        PETSC_DEFAULT, PETSC_DEFAULT));
  if (lags_jacobian) PetscCall(SNESSetLagJacobian(*snes, NEWTON.jacobian_lag));
  if (options->form->linear) {
    PetscCall(SNESSetLagJacobian(*snes, LAG_JACOBIAN_ONCE));
    PetscCall(SNESLineSearchSetType(line_search, SNESLINESEARCHNONE));
  }
  return SNESSetFromOptions(*snes);
}

static void describe_divergence(SNESConvergedReason reason, bool linear, FemStatistics *statistics) {
  if (statistics->status == FEM_TIMED_OUT) {
    g_strlcpy(statistics->message, "-walltime ran out in Newton's method", sizeof statistics->message);
    return;
  }
  statistics->status = FEM_DIVERGED;
  const char *advice = reason == SNES_DIVERGED_FUNCTION_NANORINF ? "a formula of the problem is not finite somewhere"
                       : linear                                  ? "the problem may be singular"
                                                                 : "the problem may need a -guess, or have no solution";
  g_snprintf(statistics->message, sizeof statistics->message, "Newton's method failed (%s); %s",
             SNESConvergedReasons[reason], advice);
}

PetscErrorCode fem_newton_solve(LevelState *state) {
  FemStatistics *statistics = state->inputs->statistics;
  SNES snes;
  SNESConvergedReason reason;
  PetscInt iterations;
  PetscCall(state->inputs->resumed ? level_state_restore(state) : set_initial_guess(state));
  PetscCall(fem_assembly_create_matrix(&state->assembly, true));
  PetscCall(fem_newton_create_snes(state->comm, state->inputs->options, state->inputs->lags_jacobian,
                                   state->assembly.matrix, &snes));
  PetscCall(SNESSetFunction(snes, nullptr, evaluate_residual, state));
  PetscCall(SNESSetJacobian(snes, state->assembly.matrix, state->assembly.matrix, evaluate_jacobian, state));
  PetscCall(SNESSetConvergenceTest(snes, test_convergence, state, nullptr));
  PetscCall(SNESSolve(snes, nullptr, state->values));
  PetscCall(SNESGetConvergedReason(snes, &reason));
  PetscCall(SNESGetIterationNumber(snes, &iterations));
  PetscCall(SNESDestroy(&snes));
  statistics->iterations += iterations;
  if (reason < 0) describe_divergence(reason, state->inputs->options->form->linear, statistics);
  PetscCall(fem_assembly_measure_reaction(&state->assembly, 0, state->values, nullptr, &statistics->reaction));
  PetscCall(level_state_record_frame(state, 0, state->values));
  return statistics->status == FEM_TIMED_OUT ? level_state_write_checkpoint(state, true) : 0;
}
