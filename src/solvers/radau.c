// Radau IIA implicit Runge-Kutta method, with a simplified Newton iteration and adaptive time step control.
//
// The stages Y_i, at times t + c_i h, solve F(t + c_i h, Y_i, Σ_j D_ij Y_j / h) = 0, where D differentiates the
// collocation polynomial through the initial value and the stages. With M = ∂F/∂u_t, J = ∂F/∂u, residuals r and the
// Butcher matrix A, the Newton step solves (M + h A ⊗ J) d = −h A r. The blended iteration of Brugnano and Magherini
// replaces that coupled system by solves with the single iteration matrix N = M / g + J, for g ≈ h det(A)^(1/s):
//
//   d = −N⁻¹ (r + M N⁻¹ (h A r / g − r) / g).
//
// This is exact in the nonstiff and the stiff limit for any g, so N is reused while h changes little.
#include "solvers/radau.h"

#include <glib.h>
#include <math.h>
#include <petsc/private/tsimpl.h>
#include <petscdt.h>

#include "base/gauss_legendre.h"

constexpr int MAX_NODES = RADAU_MAX_STAGES + 1;
constexpr double ROUNDING_ERROR = 2e-15;  // relative, of a state or a time

// Parameters of the Newton iteration for the stages. The contraction is the ratio of successive correction norms.
typedef struct {
  int max_iterations;
  int max_matrix_updates;      // in a step that cannot be retried with a smaller h; other steps get one
  double matrix_reuse_ratio;   // N is reused while g stays within this factor of its optimal value
  double exact_matrix_margin;  // implicit Euler needs no blending if g / h is this close to 1
  double mass_matrix_shift;    // h times the shift at which J is negligible in shift · M + J
  // Iteration errors accumulate over the steps, so each step gets a fraction of the tolerance: tolerance_gain · h /
  // total_time, clamped to this range.
  double tolerance_gain, min_tolerance_fraction, max_tolerance_fraction;
  // Above this contraction the iteration has stagnated. It is then accepted below this fraction of the tolerance, or
  // below this multiple of ROUNDING_ERROR.
  double stagnation_contraction, stagnation_tolerance_fraction, stagnation_rounding_factor;
  // N is updated above these contractions: with one stage, in the second iteration (where the blended iteration may
  // grow transiently), and otherwise.
  double max_euler_contraction, max_transient_contraction, max_contraction;
} RadauNewtonParameters;

static constexpr RadauNewtonParameters NEWTON = {
    .max_iterations = 40,
    .max_matrix_updates = 12,
    .matrix_reuse_ratio = 1.6,
    .exact_matrix_margin = 1e-6,
    .mass_matrix_shift = 1e50,
    .tolerance_gain = 3,
    .min_tolerance_fraction = 2e-3,
    .max_tolerance_fraction = 0.05,
    .stagnation_contraction = 0.7,
    .stagnation_tolerance_fraction = 0.1,
    .stagnation_rounding_factor = 100,
    .max_euler_contraction = 0.25,
    .max_transient_contraction = 1.5,
    .max_contraction = 0.85,
};

// Parameters of the time step controller.
typedef struct {
  int max_rejections;                // consecutive, before the solve fails
  double safety_factor;              // multiplies the step ratio that the error estimate predicts
  double min_ratio, max_ratio;       // of successive steps
  double newton_failure_ratio;       // of successive steps, after the Newton iteration has failed
  double min_step_fraction;          // of total_time; a step this short is accepted whatever its error
  double recovery_ratio;             // growth of a step that is below that minimum
  double min_step_rounding;          // the solve fails if h is below this multiple of the rounding error of t
  double slack;                      // relative tolerance in comparisons of step lengths
  int equalised_step_count;          // with fewer steps than this to the end time, they are made equal
  int consistency_step_count;        // implicit Euler steps that make an initial value consistent
  double consistency_fraction;       // their length, as a fraction of the remaining time
  double consistency_step_rounding;  // their minimum length, as a multiple of the rounding error of t
} RadauStepParameters;

static constexpr RadauStepParameters STEP_CONTROL = {
    .max_rejections = 30,
    .safety_factor = 0.85,
    .min_ratio = 0.1,
    .max_ratio = 3,
    .newton_failure_ratio = 0.3,
    .min_step_fraction = 1e-6,
    .recovery_ratio = 2,
    .min_step_rounding = 1e3,
    .slack = 1e-3,
    .equalised_step_count = 4,
    .consistency_step_count = 2,
    .consistency_fraction = 1e-7,
    .consistency_step_rounding = 100,
};

typedef struct {
  int stage_count;
  double nodes[MAX_NODES];                                                      // 0, then c
  double differentiation[MAX_NODES][MAX_NODES], butcher[MAX_NODES][MAX_NODES];  // D and A, in rows 1 to stage_count
  double gamma;                                                                 // det(A)^(1/s)
} ButcherTableau;

typedef struct {
  RadauSettings settings;
  ButcherTableau tableau, euler_tableau;
  Vec *states, *previous_states;  // [MAX_NODES] initial value and stages, of the current and of the last accepted step
  Vec *residuals, *work;
  Mat mass;
  double matrix_step;                         // g, or 0 if N must be updated
  double previous_start_time, previous_step;  // of the last accepted step; previous_step is 0 after a restart
} Radau;

// One attempt at a time step.
typedef struct {
  TS ts;
  Radau *radau;
  const ButcherTableau *tableau;
  double step;  // h
  KSP ksp;
} RadauAttempt;

void lagrange_compute_weights(int node_count, const double *nodes, double point, int order, double *weights) {
  for (int i = 0; i < node_count; i++) {
    double derivatives[MAX_NODES] = {1};
    for (int j = 0; j < node_count; j++) {
      if (j == i) continue;
      for (int k = MIN(order, node_count - 1); k >= 0; k--)
        derivatives[k] =
            (derivatives[k] * (point - nodes[j]) + (k ? k * derivatives[k - 1] : 0)) / (nodes[i] - nodes[j]);
    }
    weights[i] = order < node_count ? derivatives[order] : 0;
  }
}

static PetscErrorCode compute_tableau(int stage_count, ButcherTableau *tableau) {
  double points[MAX_NODES], weights[MAX_NODES], row[MAX_NODES], determinant = 1;
  PetscFunctionBegin;
  *tableau = (ButcherTableau){.stage_count = stage_count};
  if (stage_count > 1)
    PetscCall(PetscDTGaussJacobiQuadrature(stage_count - 1, 0, 1, 1, 0, tableau->nodes + 1, weights));
  tableau->nodes[stage_count] = 1;
  gauss_legendre_compute_rule(stage_count, points, weights);
  for (int i = 1; i <= stage_count; i++) {
    lagrange_compute_weights(stage_count + 1, tableau->nodes, tableau->nodes[i], 1, tableau->differentiation[i]);
    for (int q = 0; q < stage_count; q++) {
      lagrange_compute_weights(stage_count, tableau->nodes + 1, tableau->nodes[i] * points[q], 0, row);
      for (int j = 0; j < stage_count; j++) tableau->butcher[i][j] += tableau->nodes[i] * weights[q] * row[j];
    }
    determinant *= tableau->nodes[i] / i;
  }
  tableau->gamma = pow(determinant, 1.0 / stage_count);
  PetscFunctionReturn(0);
}

// sum = scale · Σ weights[i] vectors[i]
static PetscErrorCode combine_vectors(Vec sum, int count, const double *weights, double scale, Vec *vectors) {
  double scaled[MAX_NODES];
  PetscFunctionBegin;
  for (int i = 0; i < count; i++) scaled[i] = scale * weights[i];
  PetscCall(VecZeroEntries(sum));
  PetscCall(VecMAXPY(sum, count, scaled, vectors));
  PetscFunctionReturn(0);
}

static double get_stage_time(const RadauAttempt *attempt, int stage) {
  return attempt->ts->ptime + attempt->tableau->nodes[stage] * attempt->step;
}

static PetscErrorCode compute_stage_derivative(const RadauAttempt *attempt, int stage, Vec derivative) {
  return combine_vectors(derivative, attempt->tableau->stage_count + 1, attempt->tableau->differentiation[stage],
                         1 / attempt->step, attempt->radau->states);
}

static PetscErrorCode compute_relative_norm(const RadauAttempt *attempt, Vec change, int stage, double *norm) {
  const RadauSettings *settings = &attempt->radau->settings;
  return settings->norm(settings->context, change, attempt->radau->states[stage], attempt->step / settings->total_time,
                        norm);
}

// Newton iteration

// Assembles M and N at the middle stage. TS cannot compute M alone, so it is extracted with a very large shift.
static PetscErrorCode update_iteration_matrix(const RadauAttempt *attempt) {
  Radau *radau = attempt->radau;
  const int stage = attempt->tableau->stage_count / 2 + 1;
  const double time = get_stage_time(attempt, stage), large_shift = NEWTON.mass_matrix_shift / attempt->step;
  Vec state = radau->states[stage], derivative = radau->work[0];
  Mat matrix;
  PetscFunctionBegin;
  PetscCall(TSGetIJacobian(attempt->ts, &matrix, nullptr, nullptr, nullptr));
  PetscCall(compute_stage_derivative(attempt, stage, derivative));
  PetscCall(TSComputeIJacobian(attempt->ts, time, state, derivative, large_shift, matrix, matrix, PETSC_FALSE));
  PetscCall(radau->mass ? MatCopy(matrix, radau->mass, SAME_NONZERO_PATTERN)
                        : MatDuplicate(matrix, MAT_COPY_VALUES, &radau->mass));
  PetscCall(MatScale(radau->mass, 1 / large_shift));
  radau->matrix_step = attempt->tableau->gamma * attempt->step;
  PetscCall(
      TSComputeIJacobian(attempt->ts, time, state, derivative, 1 / radau->matrix_step, matrix, matrix, PETSC_FALSE));
  PetscCall(KSPSetOperators(attempt->ksp, matrix, matrix));
  PetscFunctionReturn(0);
}

// Computes −d of the blended iteration for one stage.
static PetscErrorCode compute_stage_correction(const RadauAttempt *attempt, int stage, Vec correction) {
  Radau *radau = attempt->radau;
  const int stage_count = attempt->tableau->stage_count;
  const double step_ratio = attempt->step / radau->matrix_step;
  Vec residual = radau->residuals[stage - 1], blend = radau->work[1];
  PetscFunctionBegin;
  if (stage_count == 1 && fabs(step_ratio - 1) < NEWTON.exact_matrix_margin) {
    PetscCall(KSPSolve(attempt->ksp, residual, correction));
    PetscFunctionReturn(0);
  }
  PetscCall(combine_vectors(blend, stage_count, attempt->tableau->butcher[stage], step_ratio, radau->residuals));
  PetscCall(VecAXPY(blend, -1, residual));
  PetscCall(KSPSolve(attempt->ksp, blend, correction));
  PetscCall(MatMult(radau->mass, correction, blend));
  PetscCall(VecAYPX(blend, 1 / radau->matrix_step, residual));
  PetscCall(KSPSolve(attempt->ksp, blend, correction));
  PetscFunctionReturn(0);
}

// Corrects all stages once. `max_norm` is that of the corrections: infinite if one is not finite or its solve failed.
static PetscErrorCode run_newton_iteration(const RadauAttempt *attempt, double *max_norm) {
  Radau *radau = attempt->radau;
  Vec work = radau->work[0];
  PetscFunctionBegin;
  for (int i = 1; i <= attempt->tableau->stage_count; i++) {
    PetscCall(compute_stage_derivative(attempt, i, work));
    PetscCall(TSComputeIFunction(attempt->ts, get_stage_time(attempt, i), radau->states[i], work,
                                 radau->residuals[i - 1], PETSC_FALSE));
  }
  *max_norm = 0;
  for (int i = 1; i <= attempt->tableau->stage_count && isfinite(*max_norm); i++) {
    double norm;
    KSPConvergedReason reason;
    PetscCall(compute_stage_correction(attempt, i, work));
    PetscCall(KSPGetConvergedReason(attempt->ksp, &reason));
    PetscCall(VecAXPY(radau->states[i], -1, work));
    PetscCall(compute_relative_norm(attempt, work, i, &norm));
    *max_norm = isfinite(norm) && reason >= 0 ? fmax(*max_norm, norm) : INFINITY;
  }
  attempt->ts->snes_its++;
  PetscFunctionReturn(0);
}

// The predictor: the polynomial of the previous step if `extrapolate` is set and there is one, or else a constant.
static PetscErrorCode predict_stages(const RadauAttempt *attempt, bool extrapolate) {
  Radau *radau = attempt->radau;
  const int node_count = radau->tableau.stage_count + 1;
  PetscFunctionBegin;
  for (int i = 0; i <= attempt->tableau->stage_count; i++) {
    double weights[MAX_NODES];
    if (i == 0 || !extrapolate || radau->previous_step == 0) {
      PetscCall(VecCopy(attempt->ts->vec_sol, radau->states[i]));
      continue;
    }
    lagrange_compute_weights(node_count, radau->tableau.nodes,
                             1 + attempt->tableau->nodes[i] * attempt->step / radau->previous_step, 0, weights);
    PetscCall(combine_vectors(radau->states[i], node_count, weights, 1, radau->previous_states));
  }
  PetscFunctionReturn(0);
}

// The remaining iteration error is estimated as a geometric series in the contraction.
static bool has_newton_converged(const RadauAttempt *attempt, double norm, double contraction) {
  const RadauSettings *settings = &attempt->radau->settings;
  const double fraction = CLAMP(NEWTON.tolerance_gain * attempt->step / settings->total_time,
                                NEWTON.min_tolerance_fraction, NEWTON.max_tolerance_fraction);
  const double target = fmax(settings->tolerance * fraction, ROUNDING_ERROR);
  if (norm <= target) return true;
  if (contraction > NEWTON.stagnation_contraction)
    return norm < fmax(NEWTON.stagnation_tolerance_fraction * settings->tolerance,
                       NEWTON.stagnation_rounding_factor * ROUNDING_ERROR);
  return contraction > 0 && norm * contraction / (1 - contraction) <= target;
}

static double get_max_contraction(int stage_count, int iteration) {
  if (stage_count == 1) return NEWTON.max_euler_contraction;
  return iteration == 1 ? NEWTON.max_transient_contraction : NEWTON.max_contraction;
}

// Solves the stage equations. If the step cannot be retried with a smaller h, N may be updated repeatedly.
static PetscErrorCode solve_stages(const RadauAttempt *attempt, bool can_retry, bool *converged) {
  Radau *radau = attempt->radau;
  const int stage_count = attempt->tableau->stage_count;
  const double ratio = radau->matrix_step / (attempt->tableau->gamma * attempt->step);
  double previous_norm = INFINITY, norm = 0;
  int update_count = !(ratio < NEWTON.matrix_reuse_ratio && ratio > 1 / NEWTON.matrix_reuse_ratio), iteration = 0;
  PetscFunctionBegin;
  PetscCall(predict_stages(attempt, true));
  if (update_count) PetscCall(update_iteration_matrix(attempt));
  for (*converged = false; iteration < NEWTON.max_iterations; iteration++) {
    PetscCall(run_newton_iteration(attempt, &norm));
    const double contraction = isfinite(norm) ? norm / previous_norm : INFINITY;
    *converged = has_newton_converged(attempt, norm, contraction);
    if (*converged) break;
    previous_norm = norm;
    if (contraction < get_max_contraction(stage_count, iteration)) continue;
    if (update_count >= (can_retry ? 1 : NEWTON.max_matrix_updates)) break;
    if (!isfinite(norm) || (contraction > 1 && !update_count)) PetscCall(predict_stages(attempt, false));
    PetscCall(update_iteration_matrix(attempt));
    update_count++, previous_norm = INFINITY;
  }
  const bool is_matrix_stale =
      iteration > 2 * stage_count + 1 && !update_count && attempt->ts->problem_type != TS_LINEAR;
  if (is_matrix_stale || !*converged) radau->matrix_step = 0;
  PetscFunctionReturn(0);
}

// Time step control

// Estimates the factor by which h could grow; below 1 the local error exceeds the tolerance. The leading divided
// difference times 4^−s is the interpolation error at degree s − 1, and its (s + 1)/s-th power estimates that at s.
static PetscErrorCode estimate_step_ratio(const RadauAttempt *attempt, double *ratio) {
  Radau *radau = attempt->radau;
  const int stage_count = attempt->tableau->stage_count;
  double weights[MAX_NODES], norm;
  PetscFunctionBegin;
  for (int i = 0; i <= stage_count; i++) {
    weights[i] = 1;
    for (int j = 0; j <= stage_count; j++)
      weights[i] /= i == j ? 1 : attempt->tableau->nodes[i] - attempt->tableau->nodes[j];
  }
  PetscCall(combine_vectors(radau->work[0], stage_count + 1, weights, pow(0.25, stage_count), radau->states));
  PetscCall(compute_relative_norm(attempt, radau->work[0], stage_count, &norm));
  *ratio = pow(radau->settings.tolerance, 1.0 / (stage_count + 1)) / pow(fmax(norm, 1e-300), 1.0 / stage_count);
  PetscFunctionReturn(0);
}

static double get_min_step(const RadauSettings *settings) {
  return STEP_CONTROL.min_step_fraction * settings->total_time;
}

// Chooses the next time step size, after an attempt whose error estimate gave `ratio`.
static double choose_time_step(const RadauAttempt *attempt, bool converged, double ratio) {
  const RadauSettings *settings = &attempt->radau->settings;
  if (!converged) return fmin(attempt->step * STEP_CONTROL.newton_failure_ratio, settings->max_step);
  const double next =
      attempt->step * CLAMP(STEP_CONTROL.safety_factor * ratio, STEP_CONTROL.min_ratio, STEP_CONTROL.max_ratio);
  return fmin(fmax(next, fmin(get_min_step(settings), STEP_CONTROL.recovery_ratio * attempt->step)),
              settings->max_step);
}

// Returns ts->time_step, or the nearest shorter step that divides the remaining time.
static double fit_step_to_end_time(TS ts, bool adaptive) {
  const double remaining = ts->max_time - ts->ptime,
               step_count = fmax(ceil(remaining / ts->time_step - STEP_CONTROL.slack), 1);
  return !adaptive || step_count < STEP_CONTROL.equalised_step_count ? remaining / step_count : ts->time_step;
}

static PetscErrorCode accept_step(const RadauAttempt *attempt) {
  Radau *radau = attempt->radau;
  TS ts = attempt->ts;
  Vec *recycled = radau->previous_states;
  const bool is_last = ts->max_time - ts->ptime < (1 + STEP_CONTROL.slack) * attempt->step;
  PetscFunctionBegin;
  PetscCall(VecCopy(radau->states[attempt->tableau->stage_count], ts->vec_sol));
  radau->previous_states = radau->states, radau->states = recycled;
  radau->previous_start_time = ts->ptime;
  radau->previous_step = attempt->tableau == &radau->tableau ? attempt->step : 0;
  ts->ptime = is_last ? ts->max_time : ts->ptime + attempt->step;
  PetscFunctionReturn(0);
}

// Consistent initialisation of a DAE: one very short implicit Euler step projects the state onto the constraints, and
// a second finds their multipliers. Otherwise the first collocation polynomial would interpolate an inconsistent state.
static PetscErrorCode make_state_consistent(RadauAttempt attempt) {
  PetscFunctionBegin;
  attempt.tableau = &attempt.radau->euler_tableau;
  attempt.step = fmax(STEP_CONTROL.consistency_fraction * (attempt.ts->max_time - attempt.ts->ptime),
                      STEP_CONTROL.consistency_step_rounding * ROUNDING_ERROR * fabs(attempt.ts->ptime));
  for (int i = 0; i < STEP_CONTROL.consistency_step_count; i++) {
    bool converged = false;
    PetscCall(solve_stages(&attempt, false, &converged));
    if (!converged) break;
    PetscCall(accept_step(&attempt));
  }
  PetscFunctionReturn(0);
}

// The TS type

static PetscErrorCode radau_take_step(TS ts) {
  Radau *radau = ts->data;
  const RadauSettings *settings = &radau->settings;
  RadauAttempt attempt = {ts, radau, .tableau = &radau->tableau};
  PetscFunctionBegin;
  PetscCall(SNESGetKSP(ts->snes, &attempt.ksp));
  if (ts->steprestart) radau->previous_step = 0;
  if (ts->steprestart && settings->stage_count > 1) PetscCall(make_state_consistent(attempt));
  for (int rejections = 0; rejections < (settings->adaptive ? STEP_CONTROL.max_rejections : 1);
       rejections++, ts->reject++) {
    bool converged = false;
    double ratio = 1;
    attempt.step = fit_step_to_end_time(ts, settings->adaptive);
    if (attempt.step < STEP_CONTROL.min_step_rounding * ROUNDING_ERROR * fabs(ts->ptime)) break;
    PetscCall(solve_stages(&attempt, settings->adaptive, &converged));
    if (converged && settings->adaptive) PetscCall(estimate_step_ratio(&attempt, &ratio));
    if (settings->adaptive) ts->time_step = choose_time_step(&attempt, converged, ratio);
    if (converged && (ratio >= 1 || attempt.step <= (1 + STEP_CONTROL.slack) * get_min_step(settings))) {
      PetscCall(accept_step(&attempt));
      PetscFunctionReturn(0);
    }
  }
  ts->reason = TS_DIVERGED_NONLINEAR_SOLVE;
  PetscFunctionReturn(0);
}

static PetscErrorCode radau_set_up(TS ts) {
  Radau *radau = ts->data;
  PetscFunctionBegin;
  PetscCall(compute_tableau(radau->settings.stage_count, &radau->tableau));
  PetscCall(compute_tableau(1, &radau->euler_tableau));
  PetscCall(VecDuplicateVecs(ts->vec_sol, MAX_NODES, &radau->states));
  PetscCall(VecDuplicateVecs(ts->vec_sol, MAX_NODES, &radau->previous_states));
  PetscCall(VecDuplicateVecs(ts->vec_sol, MAX_NODES, &radau->residuals));
  PetscCall(VecDuplicateVecs(ts->vec_sol, MAX_NODES, &radau->work));
  PetscFunctionReturn(0);
}

static PetscErrorCode radau_reset(TS ts) {
  Radau *radau = ts->data;
  Vec **arrays[] = {&radau->states, &radau->previous_states, &radau->residuals, &radau->work};
  PetscFunctionBegin;
  for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
    if (*arrays[i]) PetscCall(VecDestroyVecs(MAX_NODES, arrays[i]));
  radau->matrix_step = 0;
  PetscCall(MatDestroy(&radau->mass));
  PetscFunctionReturn(0);
}

static PetscErrorCode radau_destroy(TS ts) {
  PetscFunctionBegin;
  PetscCall(radau_reset(ts));
  g_clear_pointer(&ts->data, g_free);
  PetscFunctionReturn(0);
}

static PetscErrorCode radau_create(TS ts) {
  ts->data = g_new0(Radau, 1);
  ts->ops->setup = radau_set_up;
  ts->ops->step = radau_take_step;
  ts->ops->reset = radau_reset;
  ts->ops->destroy = radau_destroy;
  ts->default_adapt_type = TSADAPTNONE;
  return 0;
}

PetscErrorCode radau_register(void) { return TSRegister(TSRADAU, radau_create); }

PetscErrorCode radau_configure(TS ts, RadauSettings settings) {
  ((Radau *)ts->data)->settings = settings;
  return 0;
}

PetscErrorCode radau_get_last_step(TS ts, double *times, const Vec **states) {
  const Radau *radau = ts->data;
  for (int i = 0; i < radau->tableau.stage_count; i++)
    times[i] = radau->previous_start_time + radau->tableau.nodes[i] * radau->previous_step;
  times[radau->tableau.stage_count] = ts->ptime;
  *states = radau->previous_states;
  return 0;
}
