// The self-scaled Broyden update of the inverse Hessian H (Urbán et al., arXiv 2405.04230). For a step s = α d along
// d = −H g, the change y of the gradient, and n unknowns:
//
//   ρ = 1 / (y·s),  h = ρ yᵀHy,  b = −α ρ s·g,  a = bh − 1,  r = min(1, h (1 − √(|a| / (1 + a)))),
//   θ = max((r − 1) / a, min(1 / r, (1 − b) / b)),  σ = 1 + θa,  q = |σ|^(1 / (1 − n)),
//   τ = min(q min(1, 1/b), σ) if θ ≤ 0, and min(1, 1/b) min(q, 1/θ) otherwise,  v = ρs − Hy / (yᵀHy),
//   H ← (H − Hy yᵀH / (yᵀHy) + (1 − θ) / σ (yᵀHy) vvᵀ) / τ + ρ ssᵀ.
//
// That is H / τ plus a symmetric form in s and Hy, so H is read once for H g and once for the update.
#include "solvers/broyden.h"

#include "parallel/replicate.h"
#include "solvers/lapack.h"
#include "solvers/tao_impl.h"

// Below this value of a, s and Hy are parallel up to rounding, and every θ gives the same matrix.
constexpr double PARALLEL_TOLERANCE = 1e-12;

typedef struct {
  PetscBLASInt size;                        // n
  PetscBLASInt first_row, local_row_count;  // this rank's rows of H
  double *inverse_hessian;                  // [local_row_count][size]
  bool is_identity;
  double *gradient, *new_gradient, *direction;  // [size], replicated on every rank
  double *basis, *weighted_basis;               // [2][size]: s and Hy, and their product with the update's form
  Vec origin;
} Broyden;

// H ← H / τ + [s Hy] form [s Hy]ᵀ
typedef struct {
  double tau, form[2][2];
} BroydenUpdate;

static double compute_dot(const Broyden *solver, const double *a, const double *b) {
  const PetscBLASInt one = 1;
  return BLASdot_(&solver->size, a, &one, b, &one);
}

static void reset_to_identity(Broyden *solver) {
  memset(solver->inverse_hessian, 0, sizeof(double) * solver->local_row_count * solver->size);
  for (int j = 0; j < solver->local_row_count; j++)
    solver->inverse_hessian[(size_t)j * solver->size + solver->first_row + j] = 1;
  solver->is_identity = true;
}

// Computes result = −H vector on every rank. Overwrites tao->stepdirection.
static PetscErrorCode compute_direction(Tao tao, const double *vector, double *result) {
  const Broyden *solver = tao->data;
  const PetscBLASInt one = 1;
  const double minus_one = -1, zero = 0;
  PetscFunctionBegin;
  BLASgemv_("T", &solver->size, &solver->local_row_count, &minus_one, solver->inverse_hessian, &solver->size, vector,
            &one, &zero, result + solver->first_row, &one);
  PetscCall(vector_set_from_replicated(tao->stepdirection, result));
  PetscCall(vector_allgather(tao->stepdirection, result));
  PetscFunctionReturn(0);
}

static BroydenUpdate compute_update(int n, double alpha, double ys, double yhy, double sg) {
  const double rho = 1 / ys, h = rho * yhy, b = -alpha * rho * sg, a = b * h - 1;
  const double r = fmin(1, h * (1 - sqrt(fabs(a) / (1 + a))));
  const double theta = a > PARALLEL_TOLERANCE ? fmax((r - 1) / a, fmin(1 / r, (1 - b) / b)) : 0, sigma = 1 + theta * a;
  const double q = pow(fabs(sigma), 1.0 / (1 - PetscMax(n, 2))), shrink = fmin(1, 1 / b);
  const double tau = theta <= 0 ? fmin(q * shrink, sigma) : shrink * fmin(q, 1 / theta);
  const double phi = (1 - theta) / sigma, cross = -phi * rho / tau;
  return (BroydenUpdate){tau, {{phi * yhy * rho * rho / tau + rho, cross}, {cross, (phi - 1) / (yhy * tau)}}};
}

// Updates H, and updates `direction` so that it remains −H times the new gradient.
static void apply_update(Broyden *solver, BroydenUpdate update) {
  const PetscBLASInt n = solver->size, two = 2;
  const double one = 1, inverse_tau = 1 / update.tau, *s = solver->basis, *hy = solver->basis + n;
  for (int k = 0; k < 2; k++)
    for (int i = 0; i < n; i++)
      solver->weighted_basis[k * n + i] = update.form[k][0] * s[i] + update.form[k][1] * hy[i];
  BLASgemm_("N", "T", &n, &solver->local_row_count, &two, &one, solver->basis, &n,
            solver->weighted_basis + solver->first_row, &n, &inverse_tau, solver->inverse_hessian, &n);
  const double along_s = compute_dot(solver, solver->weighted_basis, solver->new_gradient);
  const double along_hy = compute_dot(solver, solver->weighted_basis + n, solver->new_gradient);
  for (int i = 0; i < n; i++)
    solver->direction[i] = inverse_tau * solver->direction[i] - along_s * s[i] - along_hy * hy[i];
  solver->is_identity = false;
}

static PetscErrorCode update_inverse_hessian(Tao tao) {
  Broyden *solver = tao->data;
  const int n = solver->size;
  double *s = solver->basis, *hy = solver->basis + n, *y = solver->gradient;
  PetscFunctionBegin;
  PetscCall(vector_allgather(tao->gradient, solver->new_gradient));
  for (int i = 0; i < n; i++) s[i] = tao->step * solver->direction[i], hy[i] = solver->direction[i];
  PetscCall(compute_direction(tao, solver->new_gradient, solver->direction));
  const double sg = compute_dot(solver, s, solver->gradient);
  for (int i = 0; i < n; i++) hy[i] -= solver->direction[i], y[i] = solver->new_gradient[i] - y[i];
  const double ys = compute_dot(solver, y, s), yhy = compute_dot(solver, y, hy);
  const BroydenUpdate update = compute_update(n, tao->step, ys, yhy, sg);
  if (ys > 0 && yhy > 0 && update.tau > 0 && isfinite(update.form[0][0])) apply_update(solver, update);
  PetscCall(PetscArraycpy(solver->gradient, solver->new_gradient, n));
  PetscFunctionReturn(0);
}

static PetscErrorCode initialise_search(Tao tao, PetscReal *loss) {
  Broyden *solver = tao->data;
  PetscFunctionBegin;
  PetscCall(TaoComputeObjectiveAndGradient(tao, tao->solution, loss, tao->gradient));
  PetscCall(vector_allgather(tao->gradient, solver->gradient));
  PetscCall(compute_direction(tao, solver->gradient, solver->direction));
  PetscFunctionReturn(0);
}

// After a failed line search H is reset, which gives steepest descent. If that fails too, the solve ends.
static PetscErrorCode run_iteration(Tao tao, PetscReal *loss) {
  Broyden *solver = tao->data;
  TaoLineSearchConvergedReason reason;
  const PetscReal previous_loss = *loss, slope = compute_dot(solver, solver->gradient, solver->direction);
  PetscFunctionBegin;
  PetscCall(VecCopy(tao->solution, solver->origin));
  PetscCall(vector_set_from_replicated(tao->stepdirection, solver->direction));
  PetscCall(TaoLineSearchSetInitialStepLength(tao->linesearch,
                                              solver->is_identity ? fmin(1, fabs(previous_loss / slope)) : 1));
  PetscCall(
      TaoLineSearchApply(tao->linesearch, tao->solution, loss, tao->gradient, tao->stepdirection, &tao->step, &reason));
  PetscCall(TaoAddLineSearchCounts(tao));
  if (reason > 0 && *loss < previous_loss) {
    PetscCall(update_inverse_hessian(tao));
    PetscFunctionReturn(0);
  }
  if (solver->is_identity) tao->reason = TAO_DIVERGED_LS_FAILURE;
  reset_to_identity(solver);
  PetscCall(VecCopy(solver->origin, tao->solution));
  PetscCall(initialise_search(tao, loss));
  PetscFunctionReturn(0);
}

static PetscErrorCode broyden_solve(Tao tao) {
  Broyden *solver = tao->data;
  PetscReal loss;
  PetscFunctionBegin;
  tao->reason = TAO_CONTINUE_ITERATING;
  PetscCall(initialise_search(tao, &loss));
  for (;; tao->niter++) {
    const PetscReal gradient_norm = sqrt(compute_dot(solver, solver->gradient, solver->gradient));
    if (!isfinite(loss + gradient_norm))
      tao->reason = TAO_DIVERGED_NAN;
    else
      PetscCall(tao_report_iterate(tao, loss, gradient_norm));
    if (tao->reason != TAO_CONTINUE_ITERATING) PetscFunctionReturn(0);
    PetscCall(run_iteration(tao, &loss));
  }
}

static PetscErrorCode broyden_set_up(Tao tao) {
  Broyden *solver = tao->data;
  PetscInt n, first_row, end_row;
  PetscFunctionBegin;
  PetscCall(VecGetSize(tao->solution, &n));
  PetscCall(VecGetOwnershipRange(tao->solution, &first_row, &end_row));
  solver->size = n, solver->first_row = first_row, solver->local_row_count = end_row - first_row;
  PetscCall(tao_create_search_vectors(tao, &solver->origin));
  PetscCall(PetscMalloc6((size_t)n * solver->local_row_count, &solver->inverse_hessian, n, &solver->gradient, n,
                         &solver->new_gradient, n, &solver->direction, 2 * n, &solver->basis, 2 * n,
                         &solver->weighted_basis));
  reset_to_identity(solver);
  PetscFunctionReturn(0);
}

static PetscErrorCode broyden_set_from_options(Tao tao, [[maybe_unused]] OptionItems items) {
  return TaoLineSearchSetFromOptions(tao->linesearch);
}

static PetscErrorCode broyden_destroy(Tao tao) {
  Broyden *solver = tao->data;
  PetscFunctionBegin;
  PetscCall(VecDestroy(&solver->origin));
  PetscCall(PetscFree6(solver->inverse_hessian, solver->gradient, solver->new_gradient, solver->direction,
                       solver->basis, solver->weighted_basis));
  PetscCall(PetscFree(tao->data));
  PetscFunctionReturn(0);
}

static PetscErrorCode broyden_create(Tao tao) {
  const Broyden solver = {.is_identity = true};
  PetscFunctionBegin;
  PetscCall(tao_install_type(
      tao, (TaoTypeOperations){broyden_set_up, broyden_solve, broyden_destroy, broyden_set_from_options}, &solver,
      sizeof solver));
  PetscCall(TaoLineSearchCreate(PetscObjectComm((PetscObject)tao), &tao->linesearch));
  PetscCall(PetscObjectIncrementTabLevel((PetscObject)tao->linesearch, (PetscObject)tao, 1));
  PetscCall(TaoLineSearchSetType(tao->linesearch, TAOLINESEARCHMT));
  PetscCall(TaoLineSearchUseTaoRoutines(tao->linesearch, tao));
  PetscFunctionReturn(0);
}

PetscErrorCode broyden_register(void) { return TaoRegister(TAOSELFSCALEDBROYDEN, broyden_create); }

bool broyden_has_inverse_hessian(Tao tao) {
  return tao->ops->solve == broyden_solve && !((const Broyden *)tao->data)->is_identity;
}

PetscErrorCode broyden_get_inverse_hessian(Tao tao, double *inverse_hessian) {
  const Broyden *solver = tao->data;
  const size_t n = solver->size;
  PetscFunctionBegin;
  PetscCall(PetscArrayzero(inverse_hessian, n * n));
  PetscCall(
      PetscArraycpy(inverse_hessian + solver->first_row * n, solver->inverse_hessian, solver->local_row_count * n));
  PetscCallMPI(
      MPI_Allreduce(MPI_IN_PLACE, inverse_hessian, n * n, MPI_DOUBLE, MPI_SUM, PetscObjectComm((PetscObject)tao)));
  PetscFunctionReturn(0);
}

PetscErrorCode broyden_set_inverse_hessian(Tao tao, const double *inverse_hessian) {
  Broyden *solver = tao->data;
  PetscFunctionBegin;
  PetscCheck(tao->ops->solve == broyden_solve, PetscObjectComm((PetscObject)tao), PETSC_ERR_ARG_WRONG,
             "an inverse Hessian can only be set for -tao_type " TAOSELFSCALEDBROYDEN);
  PetscCall(TaoSetUp(tao));
  const size_t n = solver->size;
  PetscCall(
      PetscArraycpy(solver->inverse_hessian, inverse_hessian + solver->first_row * n, solver->local_row_count * n));
  solver->is_identity = false;
  PetscFunctionReturn(0);
}
