// Levenberg-Marquardt with higher-order corrections. With J taken at x, the step δ solves
//
//   Jᵀ r(x + δ) + λ δ = 0
//
// by the chord iteration δ ← δ − (JᵀJ + λ)⁻¹ (Jᵀ r(x + δ) + λ δ) from δ = 0. Its first pass is the usual damped step
// and its second is geodesic acceleration. Each further pass follows the curvature of r at a small fraction of the cost
// of JᵀJ, and so allows a smaller λ. Anderson acceleration extends the range of λ in which the passes converge.
//
// At a very small λ the passes stagnate: each amplifies the rounding error of r by 1/√λ, and J(x + δ) − J turns that
// into a new residual. The stagnation ends with a few smoothing passes, which have JᵀJ + μ with μ ≫ λ in the inverse.
//
// Every branch depends only on values that are reduced or broadcast, so ranks with different BLAS stay in step.
#include "solvers/levenberg_marquardt.h"

#include <float.h>
#include <glib.h>

#include "parallel/broadcast.h"
#include "parallel/replicate.h"
#include "solvers/anderson.h"
#include "solvers/tao_impl.h"

// The gain ratio of a step is the reduction of the loss as a fraction of the one that the linear model predicts.
typedef struct {
  double min_gain_ratio;                   // of an accepted step
  double low_gain_ratio, high_gain_ratio;  // the damping rises below the first, and falls above the second
  double damping_increase, damping_decrease;
  double rejection_increase;  // of the damping, times the number of rejections in this step
  double min_damping, max_damping;
  // The corrections end at this gain ratio, or when one adds less than the second figure to it.
  double sufficient_gain_ratio, min_gain_ratio_increment;
  int anderson_depth;
  // The passes stagnate once this many corrections are above that fraction of the shortest one before them.
  int max_slow_passes;
  double max_contraction;
  // They are then smoothed if the correction is below this fraction of δ, with these μ / λ in turn.
  double max_smoothed_correction, smoothing_shift_ratios[2];
  // The deflation rank keeps λ between these multiples of the rounding error ε trace of the Gram matrix.
  double min_rounding_margin, max_rounding_margin;
  double deflation_growth;
  int min_deflation_rank, deflation_rank_multiple;  // the latter aligns the products
} LevenbergMarquardtParameters;

static constexpr LevenbergMarquardtParameters CONTROL = {.min_gain_ratio = 0.1,
                                                         .low_gain_ratio = 0.3,
                                                         .high_gain_ratio = 0.6,
                                                         .damping_increase = 1.5,
                                                         .damping_decrease = 0.3,
                                                         .rejection_increase = 3,
                                                         .min_damping = 1e-28,
                                                         .max_damping = 1e8,
                                                         .sufficient_gain_ratio = 0.9,
                                                         .min_gain_ratio_increment = 0.05,
                                                         .anderson_depth = 5,
                                                         .max_slow_passes = 2,
                                                         .max_contraction = 0.7,
                                                         .max_smoothed_correction = 1e-2,
                                                         .smoothing_shift_ratios = {1e6, 1e9},
                                                         .min_rounding_margin = 10,
                                                         .max_rounding_margin = 1e3,
                                                         .deflation_growth = 1.25,
                                                         .min_deflation_rank = 32,
                                                         .deflation_rank_multiple = 8};

typedef struct {
  LevenbergMarquardtState state;
  PetscInt max_corrections;
  NormalEquations *equations;
  AndersonMixer mixer;
  int size;
  double mean_diagonal;  // of JᵀJ
  // Whole vectors: x, Jᵀ r(x), δ, its latest correction, x + δ, and the δ with the least loss.
  double *origin, *gradient, *step, *correction, *point, *best_step;
} LevenbergMarquardt;

static MPI_Comm get_comm(Tao tao) { return PetscObjectComm((PetscObject)tao); }

static PetscErrorCode evaluate_loss(Tao tao, const double *point, double *loss) {
  const LevenbergMarquardt *solver = tao->data;
  PetscFunctionBegin;
  PetscCall(normal_equations_evaluate(solver->equations, point, loss));
  TAO_EVALUATION_COUNT(tao)++;
  if (!isfinite(*loss)) *loss = INFINITY;
  PetscFunctionReturn(0);
}

static double compute_norm(int size, const double *vector) {
  double squares = 0;
  for (int i = 0; i < size; i++) squares += vector[i] * vector[i];
  return sqrt(squares);
}

// The search for δ at one λ.
typedef struct {
  double shift, initial_loss;
  double loss;                        // at best_step
  double predicted_reduction;         // of the loss, by the linear model for the first pass
  double step_norm, correction_norm;  // of the first pass and of the latest
  bool is_converged;                  // whether further passes are not worth their cost
  int pass_count;
} TrialStep;

static double get_gain_ratio(const TrialStep *trial) {
  return (trial->initial_loss - trial->loss) / trial->predicted_reduction;
}

// Evaluates r at x + δ, and keeps δ if it is the best.
static PetscErrorCode evaluate_step(Tao tao, TrialStep *trial) {
  LevenbergMarquardt *solver = tao->data;
  double loss;
  PetscFunctionBegin;
  for (int i = 0; i < solver->size; i++) solver->point[i] = solver->origin[i] + solver->step[i];
  PetscCall(evaluate_loss(tao, solver->point, &loss));
  trial->pass_count++;
  trial->is_converged = fabs(trial->loss - loss) < CONTROL.min_gain_ratio_increment * trial->predicted_reduction;
  if (loss < trial->loss) {
    trial->loss = loss;
    PetscCall(PetscArraycpy(solver->best_step, solver->step, solver->size));
  }
  trial->is_converged |= get_gain_ratio(trial) > CONTROL.sufficient_gain_ratio;
  PetscFunctionReturn(0);
}

// One pass, with the factor of JᵀJ + shift_ratio λ. Rank 0 corrects δ, and broadcasts it with the correction's norm.
static PetscErrorCode correct_step(Tao tao, double shift_ratio, double *correction_norm) {
  LevenbergMarquardt *solver = tao->data;
  double *scaled_step = solver->point;
  PetscFunctionBegin;
  for (int i = 0; i < solver->size; i++) scaled_step[i] = solver->step[i] / shift_ratio;
  PetscCall(normal_equations_solve(solver->equations, scaled_step, solver->correction));
  if (is_root(get_comm(tao))) {
    anderson_advance(&solver->mixer, solver->correction, solver->step);
    solver->step[solver->size] = compute_norm(solver->size, solver->correction);
  }
  PetscCallMPI(MPI_Bcast(solver->step, solver->size + 1, MPI_DOUBLE, 0, get_comm(tao)));
  *correction_norm = solver->step[solver->size];
  PetscFunctionReturn(0);
}

// The usual damped step. r must have been last evaluated at the origin.
static PetscErrorCode take_first_pass(Tao tao, TrialStep *trial) {
  LevenbergMarquardt *solver = tao->data;
  PetscFunctionBegin;
  PetscCall(PetscArrayzero(solver->step, solver->size));
  anderson_reset(&solver->mixer);
  PetscCall(correct_step(tao, 1, &trial->step_norm));
  trial->correction_norm = trial->step_norm;
  for (int i = 0; i < solver->size; i++)
    trial->predicted_reduction += solver->step[i] * (trial->shift * solver->step[i] - solver->gradient[i]);
  PetscCallMPI(MPI_Bcast(&trial->predicted_reduction, 1, MPI_DOUBLE, 0, get_comm(tao)));
  PetscFunctionReturn(0);
}

// Corrects δ until the passes converge, stagnate or diverge.
static PetscErrorCode run_passes(Tao tao, double shift_ratio, TrialStep *trial) {
  LevenbergMarquardt *solver = tao->data;
  double min_norm = trial->step_norm;
  PetscFunctionBegin;
  anderson_reset(&solver->mixer);
  for (int pass = 0, slow_passes = 0; pass < solver->max_corrections && slow_passes < CONTROL.max_slow_passes; pass++) {
    if (trial->is_converged || !(trial->correction_norm <= trial->step_norm)) break;
    PetscCall(correct_step(tao, shift_ratio, &trial->correction_norm));
    PetscCall(evaluate_step(tao, trial));
    slow_passes += !(trial->correction_norm < CONTROL.max_contraction * min_norm);
    min_norm = fmin(min_norm, trial->correction_norm);
  }
  PetscFunctionReturn(0);
}

static bool needs_smoothing(const TrialStep *trial) {
  return !trial->is_converged && trial->correction_norm < CONTROL.max_smoothed_correction * trial->step_norm;
}

static PetscErrorCode try_step(Tao tao, TrialStep *trial) {
  const LevenbergMarquardt *solver = tao->data;
  bool is_definite;
  PetscFunctionBegin;
  PetscCall(take_first_pass(tao, trial));
  PetscCall(evaluate_step(tao, trial));
  PetscCall(run_passes(tao, 1, trial));
  for (size_t level = 0; level < G_N_ELEMENTS(CONTROL.smoothing_shift_ratios) && needs_smoothing(trial); level++) {
    const double shift_ratio = CONTROL.smoothing_shift_ratios[level];
    PetscCall(normal_equations_factor(solver->equations, shift_ratio * trial->shift, &is_definite));
    if (is_definite) PetscCall(run_passes(tao, shift_ratio, trial));
  }
  PetscFunctionReturn(0);
}

static void update_damping(LevenbergMarquardtState *state, double gain_ratio) {
  if (gain_ratio > CONTROL.high_gain_ratio) state->damping *= CONTROL.damping_decrease;
  if (gain_ratio <= CONTROL.low_gain_ratio) state->damping *= CONTROL.damping_increase;
  state->damping = fmax(state->damping, CONTROL.min_damping);
}

static void update_deflation_rank(LevenbergMarquardt *solver, GramStatistics gram) {
  const double margin = solver->state.damping * solver->mean_diagonal / (DBL_EPSILON * gram.trace);
  int rank = solver->state.deflation_rank;
  if (margin < CONTROL.min_rounding_margin && gram.trace > gram.deflated_trace)
    rank = PetscMax(CONTROL.min_deflation_rank, (int)(rank * CONTROL.deflation_growth));
  if (margin > CONTROL.max_rounding_margin) rank = (int)(rank / CONTROL.deflation_growth);
  rank = rank < CONTROL.min_deflation_rank ? 0 : rank - rank % CONTROL.deflation_rank_multiple;
  solver->state.deflation_rank = PetscMin(rank, normal_equations_get_max_deflation_rank(solver->equations));
}

// Moves the origin, and leaves r evaluated there.
static PetscErrorCode take_step(Tao tao, double *loss) {
  LevenbergMarquardt *solver = tao->data;
  LevenbergMarquardtState *state = &solver->state;
  GramStatistics gram;
  PetscFunctionBegin;
  tao->step = 0;
  PetscCall(normal_equations_assemble(solver->equations, state->deflation_rank, state->damping * solver->mean_diagonal,
                                      &gram));
  for (int rejections = 1; tao->step == 0 && state->damping <= CONTROL.max_damping; rejections++) {
    const double shift = state->damping * solver->mean_diagonal;
    TrialStep trial = {.shift = shift, .initial_loss = *loss, .loss = INFINITY};
    bool is_definite;
    PetscCall(normal_equations_factor(solver->equations, shift, &is_definite));
    if (is_definite) PetscCall(try_step(tao, &trial));
    const double gain_ratio = get_gain_ratio(&trial);
    PetscCall(PetscInfo(tao, "damping %.1e, deflation rank %d, %d passes: loss %.2e to %.2e, gain ratio %.2g\n",
                        state->damping, state->deflation_rank, trial.pass_count, *loss, trial.loss, gain_ratio));
    if (trial.loss < *loss && gain_ratio > CONTROL.min_gain_ratio) {
      update_damping(state, gain_ratio);
      tao->step = 1;
      for (int i = 0; i < solver->size; i++) solver->origin[i] += solver->best_step[i];
    } else {
      state->damping *= CONTROL.rejection_increase * rejections;
    }
    PetscCall(evaluate_loss(tao, solver->origin, loss));
  }
  if (tao->step == 0) state->damping = 1, tao->reason = TAO_CONVERGED_STEPTOL;
  update_deflation_rank(solver, gram);
  PetscCall(vector_set_from_replicated(tao->solution, solver->origin));
  PetscFunctionReturn(0);
}

static PetscErrorCode linearise_residuals(Tao tao, double *gradient_norm) {
  LevenbergMarquardt *solver = tao->data;
  double trace;
  PetscFunctionBegin;
  PetscCall(normal_equations_linearise(solver->equations, solver->origin, solver->gradient, &trace));
  solver->mean_diagonal = trace / solver->size;
  *gradient_norm = 2 * compute_norm(solver->size, solver->gradient);
  PetscCallMPI(MPI_Bcast(gradient_norm, 1, MPI_DOUBLE, 0, get_comm(tao)));
  PetscFunctionReturn(0);
}

// An iterate is reported with the gradient from before the step, which saves a Jacobian at the end of each solve.
static PetscErrorCode solve_problem(Tao tao) {
  LevenbergMarquardt *solver = tao->data;
  double loss, gradient_norm = 0;
  PetscFunctionBegin;
  PetscCheck(solver->equations, get_comm(tao), PETSC_ERR_ARG_WRONGSTATE,
             "call levenberg_marquardt_set_problem before TaoSolve");
  tao->reason = TAO_CONTINUE_ITERATING;
  PetscCall(vector_allgather(tao->solution, solver->origin));
  PetscCall(evaluate_loss(tao, solver->origin, &loss));
  while (tao->reason == TAO_CONTINUE_ITERATING) {
    PetscCall(linearise_residuals(tao, &gradient_norm));
    if (!isfinite(loss + gradient_norm)) tao->reason = TAO_DIVERGED_NAN;
    if (tao->reason == TAO_CONTINUE_ITERATING && tao->niter == 0)
      PetscCall(tao_report_iterate(tao, loss, gradient_norm));
    if (tao->reason != TAO_CONTINUE_ITERATING) break;
    PetscCall(take_step(tao, &loss));
    tao->niter++;
    PetscCall(tao_report_iterate(tao, loss, gradient_norm));
  }
  PetscFunctionReturn(0);
}

static PetscErrorCode set_up_solver(Tao tao) {
  LevenbergMarquardt *solver = tao->data;
  PetscInt n;
  PetscFunctionBegin;
  PetscCall(VecGetSize(tao->solution, &n));
  solver->size = (int)n;
  solver->mixer = anderson_create(solver->size, CONTROL.anderson_depth);
  PetscCall(PetscMalloc6(n, &solver->origin, n, &solver->gradient, n + 1, &solver->step, n, &solver->correction, n,
                         &solver->point, n, &solver->best_step));
  PetscFunctionReturn(0);
}

static PetscErrorCode set_from_options(Tao tao, OptionItems PetscOptionsObject) {
  LevenbergMarquardt *solver = tao->data;
  PetscFunctionBegin;
  PetscOptionsHeadBegin(PetscOptionsObject, "Levenberg-Marquardt");
  PetscCall(PetscOptionsBoundedInt("-tao_lm_corrections", "Maximum number of curvature corrections of a step", nullptr,
                                   solver->max_corrections, &solver->max_corrections, nullptr, 0));
  PetscOptionsHeadEnd();
  PetscFunctionReturn(0);
}

static PetscErrorCode destroy_solver(Tao tao) {
  LevenbergMarquardt *solver = tao->data;
  PetscFunctionBegin;
  normal_equations_destroy(solver->equations);
  anderson_clear(&solver->mixer);
  PetscCall(
      PetscFree6(solver->origin, solver->gradient, solver->step, solver->correction, solver->point, solver->best_step));
  PetscCall(PetscFree(tao->data));
  PetscFunctionReturn(0);
}

static PetscErrorCode create_solver(Tao tao) {
  const LevenbergMarquardt solver = {.state = {.damping = 1}, .max_corrections = 30};
  return tao_install_type(tao, (TaoTypeOperations){set_up_solver, solve_problem, destroy_solver, set_from_options},
                          &solver, sizeof solver);
}

PetscErrorCode levenberg_marquardt_register(void) { return TaoRegister(TAOLEVENBERGMARQUARDT, create_solver); }

PetscErrorCode levenberg_marquardt_set_problem(Tao tao, LeastSquaresProblem problem) {
  LevenbergMarquardt *solver = tao->data;
  g_clear_pointer(&solver->equations, normal_equations_destroy);
  return normal_equations_create(get_comm(tao), problem, &solver->equations);
}

LevenbergMarquardtState *levenberg_marquardt_get_state(Tao tao) {
  return tao->ops->solve == solve_problem ? &((LevenbergMarquardt *)tao->data)->state : nullptr;
}
