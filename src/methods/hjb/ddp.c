// Differential dynamic programming in continuous time. It uses only the Hamiltonian H(t, z, p), so it applies to any
// feedback law. About a nominal trajectory z̄, the expansion Q = V + p·δ + ½ δᵀPδ of the value function satisfies these
// Riccati equations, which the backward pass integrates from the terminal cost G:
//
//   V′ = p·z̄′ − H − ½ tr(σσᵀP),   p′ = P (z̄′ − H_p) − H_z,   P′ = −(H_zz + H_zp P + P A) − μ,   A = H_pz + H_pp P.
//
// The forward pass applies the feedback of Q, which gives the next trajectory. The damping μ is a proximal cost ½ μ |z
// − z̄|². It keeps P finite where the problem is not convex, and must be zero at convergence.
//
// DDP finds a local minimum. A random search over trajectories with constant costates p then looks for a better one.
#include "methods/hjb/ddp.h"

#include <math.h>

#include "expr/batch_function.h"
#include "network/random.h"
#include "solvers/lapack.h"

// Work is counted in multiplications rather than seconds, so that all ranks stop at the same iteration.
typedef struct {
  int max_iterations;
  int max_failures;  // consecutive iterations that do not decrease the cost
  double max_work;
  double work_per_entry;    // overhead of evaluating one entry of a matrix-valued curve
  double cost_rtol;         // convergence tolerance on the relative change of the cost
  double min_cost;          // is added to |cost| where that sets a scale
  double min_damping_cost;  // at the minimum damping, a displacement as large as the state has this relative cost
  double damping_increase, damping_decrease;  // factor after a failed iteration, and divisor after a successful one
  double perturbation;                        // off a saddle point, as a fraction of each state's displacement
} DdpParameters;

static constexpr DdpParameters DDP = {
    .max_iterations = 300,
    .max_failures = 12,
    .max_work = 1e11,
    .work_per_entry = 100,
    .cost_rtol = 1e-6,
    .min_cost = 1e-12,
    .min_damping_cost = 1e-2,
    .damping_increase = 8,
    .damping_decrease = 3,
    .perturbation = 0.02,
};

typedef struct {
  int sample_count;
  int decades;                // range of the log-uniform magnitude of p
  int max_evaluations;        // of the dynamics,
  int states_per_evaluation;  // where each counts once more for every this many states
  double min_improvement;     // relative decrease of the cost for which DDP restarts from a sample
} DdpSearchParameters;

static constexpr DdpSearchParameters RANDOM_SEARCH = {
    .sample_count = 1024,
    .decades = 5,
    .max_evaluations = 300000,
    .states_per_evaluation = 10,
    .min_improvement = 1e-3,
};

// Lower bounds on the standard deviation s of a state that the noise does not reach.
typedef struct {
  double min_spread, min_relative_spread;  // of its time average: absolute, and relative to the largest state's
  double variance_floor_divisor;           // the time average of s² over this is added to s² at each time
} DdpScalingParameters;

static constexpr DdpScalingParameters SCALING = {
    .min_spread = 1e-100,
    .min_relative_spread = 1e-3,
    .variance_floor_divisor = 10,
};

// The structurally nonzero entries of a square matrix of expressions.
typedef struct {
  GArray *indices;  // of int: row * size + column
  GArray *entries;  // of Expr
  double *values;   // [entry] at the latest point
} SparseExprMatrix;

typedef struct {
  const Problem *problem;
  int state_count;
  BatchFunction *dynamics;     // (z, t, p) → f and L
  BatchFunction *hamiltonian;  // (z, t, p) → H, H_z and H_p; the Hessian with respect to (z, p); and σσᵀ
  BatchFunction *terminal;     // z → G, its gradient and its Hessian
  SparseExprMatrix hessian, diffusion;
  const HermiteCurve *trajectory;  // the nominal one, z̄
  const HermiteCurve *expansion;   // about z̄, or null before the first backward pass
  const double *costate;           // [state] p during the random search, otherwise null
  int search_evaluations;
  double damping, work;
  // Workspace.
  double *point, *velocity;    // z̄ and z̄′
  double *hamiltonian_values;  // H, H_z and H_p
  double *expansion_values;    // V, p and P
  double *closed_loop_matrix;  // A
} DdpSolver;

static SparseExprMatrix sparse_matrix_create(void) {
  return (SparseExprMatrix){g_array_new(FALSE, FALSE, sizeof(int)), g_array_sized_new(FALSE, FALSE, sizeof(Expr), 1),
                            nullptr};
}

static void sparse_matrix_add(const Graph *graph, SparseExprMatrix *matrix, int index, Expr e) {
  if (expr_is_zero(graph, e)) return;
  g_array_append_val(matrix->indices, index);
  g_array_append_val(matrix->entries, e);
}

static ExprGroup sparse_matrix_finalise(SparseExprMatrix *matrix) {
  matrix->values = g_new(double, matrix->entries->len + 1);
  return (ExprGroup){(int)matrix->entries->len, (const Expr *)(void *)matrix->entries->data};
}

static void sparse_matrix_clear(SparseExprMatrix *matrix) {
  g_array_unref(matrix->indices);
  g_array_unref(matrix->entries);
  g_free(matrix->values);
}

static void compile_hamiltonian(DdpSolver *solver, const ClosedLoop *loop, const ExprGroup *inputs) {
  const Problem *problem = solver->problem;
  const Control *control = problem->control;
  Graph *graph = problem->graph;
  const int n = solver->state_count;
  g_autofree Expr *variables = g_new(Expr, 2 * n), *hamiltonian_values = g_new(Expr, 1 + 2 * n),
                  *row = g_new(Expr, 2 * n);
  hamiltonian_values[0] = control->hamiltonian;
  expr_compute_gradient(graph, hamiltonian_values[0], n, control->states, hamiltonian_values + 1);
  for (int i = 0; i < n; i++)
    variables[i] = control->states[i], variables[n + i] = control->gradient[i],
    hamiltonian_values[1 + n + i] = loop->drift[i];
  for (int i = 0; i < 2 * n; i++) {
    expr_compute_gradient(graph, hamiltonian_values[1 + i], 2 * n, variables, row);
    for (int j = 0; j < 2 * n; j++) sparse_matrix_add(graph, &solver->hessian, i * 2 * n + j, row[j]);
  }
  for (int i = 0; i < n * n; i++)
    sparse_matrix_add(graph, &solver->diffusion, i, problem_get_covariance(problem, i / n, i % n));
  solver->hamiltonian =
      batch_function_create(graph, inputs,
                            GROUPS({1 + 2 * n, hamiltonian_values}, sparse_matrix_finalise(&solver->hessian),
                                   sparse_matrix_finalise(&solver->diffusion)));
}

static void compile_terminal(DdpSolver *solver) {
  const Control *control = solver->problem->control;
  Graph *graph = solver->problem->graph;
  const int n = solver->state_count;
  g_autofree Expr *terms = g_new(Expr, 1 + n + n * n);
  terms[0] = control->terminal_cost;
  for (int i = 0; i <= n; i++) expr_compute_gradient(graph, terms[i], n, control->states, terms + 1 + i * n);
  solver->terminal = batch_function_create(graph, GROUPS({n, control->states}), GROUPS({1 + n + n * n, terms}));
}

static DdpSolver ddp_solver_create(const Problem *problem) {
  const int n = problem->space_count;
  DdpSolver solver = {problem,
                      n,
                      .hessian = sparse_matrix_create(),
                      .diffusion = sparse_matrix_create(),
                      .point = g_new(double, n + 1),
                      .velocity = g_new(double, n + 1),
                      .hamiltonian_values = g_new(double, 1 + 2 * n),
                      .expansion_values = g_new(double, 1 + n + n * n),
                      .closed_loop_matrix = g_new(double, n *n)};
  g_auto(ClosedLoop) loop = closed_loop_create(problem);
  const ExprGroup *inputs =
      GROUPS({n, problem->control->states}, {1, problem->control->states + n}, {n, problem->control->gradient});
  solver.dynamics = batch_function_create(problem->graph, inputs, GROUPS({n, loop.drift}, {1, &loop.running_cost}));
  compile_hamiltonian(&solver, &loop, inputs);
  compile_terminal(&solver);
  return solver;
}

static void ddp_solver_clear(DdpSolver *solver) {
  batch_function_destroy(solver->dynamics);
  batch_function_destroy(solver->hamiltonian);
  batch_function_destroy(solver->terminal);
  sparse_matrix_clear(&solver->hessian);
  sparse_matrix_clear(&solver->diffusion);
  void *buffers[] = {solver->point, solver->velocity, solver->hamiltonian_values, solver->expansion_values,
                     solver->closed_loop_matrix};
  for (size_t i = 0; i < G_N_ELEMENTS(buffers); i++) g_free(buffers[i]);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(DdpSolver, ddp_solver_clear)

static const Axis *get_time_axis(const DdpSolver *solver) { return &solver->problem->axes[solver->problem->time_axis]; }
static const double *get_final_values(const HermiteCurve *curve) {
  return hermite_curve_get_knot(curve, hermite_curve_get_knot_count(curve) - 1) + 1;
}

static double compute_dot(int count, const double *a, const double *b) {
  double sum = 0;
  for (int i = 0; i < count; i++) sum += a[i] * b[i];
  return sum;
}

// sum += a b, for square row-major matrices.
static void add_matrix_product(DdpSolver *solver, const double *a, const double *b, double *sum) {
  const PetscBLASInt n = solver->state_count;
  const double one = 1;
  BLASgemm_("N", "N", &n, &n, &n, &one, b, &n, a, &n, &one, sum, &n);
  solver->work += (double)n * n * (n + DDP.work_per_entry);
}

// matrix ← factor (matrix + matrixᵀ)
static void symmetrise_matrix(int n, double factor, double *matrix) {
  for (int i = 0; i < n; i++) {
    for (int j = 0; j <= i; j++)
      matrix[i * n + j] = matrix[j * n + i] = factor * (matrix[i * n + j] + matrix[j * n + i]);
  }
}

// Evaluates the Hamiltonian on the nominal trajectory. Computes A and, unless it is null, curvature = H_zz + H_zp P.
static void linearise_dynamics(DdpSolver *solver, double time, const double *expansion, double *curvature) {
  const int n = solver->state_count;
  const double *hessian = expansion + 1 + n;
  hermite_curve_evaluate(solver->trajectory, time, solver->point, solver->velocity);
  batch_function_run(solver->hamiltonian, 1, INPUTS(solver->point, &time, expansion + 1),
                     OUTPUTS(solver->hamiltonian_values, solver->hessian.values, solver->diffusion.values));
  memset(solver->closed_loop_matrix, 0, n * n * sizeof(double));
  if (curvature) memset(curvature, 0, n * n * sizeof(double));
  for (guint e = 0; e < solver->hessian.indices->len; e++) {
    const int index = g_array_index(solver->hessian.indices, int, e), i = index / (2 * n), j = index % (2 * n);
    const double value = solver->hessian.values[e];
    if (i < n && !curvature) continue;
    double *row = i < n ? curvature + i * n : solver->closed_loop_matrix + (i - n) * n;
    if (j < n) row[j] += value;
    for (int k = 0; j >= n && k < n; k++) row[k] += value * hessian[(j - n) * n + k];
  }
}

static void compute_riccati_rhs(void *context, double time, const double *values, double *derivatives) {
  DdpSolver *solver = context;
  const int n = solver->state_count;
  const double *hessian = values + 1 + n;
  double *curvature = derivatives + 1 + n;
  linearise_dynamics(solver, time, values, curvature);
  add_matrix_product(solver, hessian, solver->closed_loop_matrix, curvature);
  symmetrise_matrix(n, -0.5, curvature);
  derivatives[0] = compute_dot(n, values + 1, solver->velocity) - solver->hamiltonian_values[0];
  for (guint e = 0; e < solver->diffusion.indices->len; e++)
    derivatives[0] -= solver->diffusion.values[e] * hessian[g_array_index(solver->diffusion.indices, int, e)] / 2;
  for (int i = 0; i < n; i++) solver->velocity[i] -= solver->hamiltonian_values[1 + n + i];
  for (int i = 0; i < n; i++) {
    derivatives[1 + i] = compute_dot(n, hessian + i * n, solver->velocity) - solver->hamiltonian_values[1 + i];
    curvature[i * n + i] -= solver->damping;
  }
}

// Integrates the Riccati equations backward from the terminal cost. Returns false if they diverge.
static bool run_backward_pass(DdpSolver *solver, HermiteCurve *expansion) {
  const int n = solver->state_count;
  const Axis *time = get_time_axis(solver);
  g_autofree double *final_values = g_new(double, expansion->dimension);
  batch_function_run(solver->terminal, 1, INPUTS(get_final_values(solver->trajectory)), OUTPUTS(final_values));
  for (int i = 0; i < n; i++) final_values[1 + n + i * n + i] += solver->damping * (time->high - time->low);
  return hermite_curve_integrate_ode(
      expansion, (OdeProblem){compute_riccati_rhs, solver, time->high, time->low, 3, (int[]){1, n, n * n}},
      final_values);
}

static void compute_dynamics_rhs(void *context, double time, const double *values, double *derivatives) {
  DdpSolver *solver = context;
  const int n = solver->state_count;
  double *gradient = memset(solver->expansion_values, 0, (1 + n) * sizeof(double));
  gradient++;
  if (solver->expansion) {
    hermite_curve_evaluate(solver->trajectory, time, solver->point, nullptr);
    hermite_curve_evaluate(solver->expansion, time, solver->expansion_values, nullptr);
    for (int i = 0; i < n; i++) solver->point[i] = values[i] - solver->point[i];
    for (int i = 0; i < n; i++) gradient[i] += compute_dot(n, gradient + n + i * n, solver->point);
  }
  batch_function_run(solver->dynamics, 1, INPUTS(values, &time, solver->costate ? solver->costate : gradient),
                     OUTPUTS(derivatives, derivatives + n));
  if (solver->costate)
    solver->search_evaluations++;
  else
    solver->work += DDP.work_per_entry * n * n;
}

// Integrates the dynamics under the feedback of the current expansion. Returns the cost, or infinity if they diverge.
static double run_forward_pass(DdpSolver *solver, HermiteCurve *trajectory) {
  const int n = solver->state_count;
  const Axis *time = get_time_axis(solver);
  g_autofree double *start = g_new0(double, n + 1);
  memcpy(start, solver->problem->control->start, n * sizeof *start);
  if (!hermite_curve_integrate_ode(
          trajectory, (OdeProblem){compute_dynamics_rhs, solver, time->low, time->high, 2, (int[]){n, 1}}, start))
    return INFINITY;
  batch_function_run(solver->terminal, 1, INPUTS(get_final_values(trajectory)), OUTPUTS(solver->expansion_values));
  const double cost = solver->expansion_values[0] + get_final_values(trajectory)[n];
  return isfinite(cost) ? cost : INFINITY;
}

// Computes the trajectory for p = 0 and returns its cost. If that diverges, uses a constant trajectory of infinite
// cost.
static double compute_initial_trajectory(DdpSolver *solver, HermiteCurve *trajectory) {
  const double cost = run_forward_pass(solver, trajectory);
  if (isfinite(cost)) return cost;
  g_autofree double *start = g_new0(double, trajectory->dimension), *zeros = g_new0(double, trajectory->dimension);
  memcpy(start, solver->problem->control->start, solver->state_count * sizeof *start);
  g_array_set_size(trajectory->knots, 0);
  hermite_curve_append_knot(trajectory, get_time_axis(solver)->low, start, zeros);
  hermite_curve_append_knot(trajectory, get_time_axis(solver)->high, start, zeros);
  return INFINITY;
}

static void swap_curves(HermiteCurve *a, HermiteCurve *b) {
  const HermiteCurve old_a = *a;
  *a = *b, *b = old_a;
}

// Runs one backward and one forward pass, and returns the new cost. Replaces `trajectory` if that is below `cost`.
static double run_iteration(DdpSolver *solver, HermiteCurve *trajectory, double cost) {
  g_auto(HermiteCurve) expansion = hermite_curve_create(1 + solver->state_count * (1 + solver->state_count));
  g_auto(HermiteCurve) next = hermite_curve_create(trajectory->dimension);
  solver->expansion = &expansion;
  const double next_cost = run_backward_pass(solver, &expansion) ? run_forward_pass(solver, &next) : INFINITY;
  solver->expansion = nullptr;
  if (next_cost < cost) swap_curves(trajectory, &next);
  return next_cost;
}

static double compute_min_damping(const DdpSolver *solver, double cost) {
  const double *final_values = get_final_values(solver->trajectory);
  return DDP.min_damping_cost * (isfinite(cost) ? fabs(cost) + DDP.min_cost : 1) /
         (get_time_axis(solver)->high - get_time_axis(solver)->low) /
         (solver->state_count + compute_dot(solver->state_count, final_values, final_values));
}

static double update_damping(double damping, double min_damping, bool failed) {
  if (failed) return fmax(min_damping, DDP.damping_increase * damping);
  return damping > min_damping ? damping / DDP.damping_decrease : 0;
}

// Iterates from `trajectory`, whose cost is `trajectory_cost`, and updates both. Returns whether it converged.
static bool minimise_cost(DdpSolver *solver, HermiteCurve *trajectory, double *trajectory_cost) {
  double cost = *trajectory_cost;
  bool was_stationary = false;
  solver->trajectory = trajectory, solver->damping = 0;
  for (int iteration = 0, failure_count = 0;
       iteration < DDP.max_iterations && solver->work < DDP.max_work && failure_count < DDP.max_failures; iteration++) {
    const double next = run_iteration(solver, trajectory, cost),
                 min_damping = compute_min_damping(solver, fmin(cost, next));
    const bool is_stationary =
        isfinite(cost) &&
        fabs(next - cost) <= DDP.cost_rtol * (fabs(cost) + fabs(get_final_values(trajectory)[solver->state_count]));
    if (is_stationary && solver->damping == 0) return true;
    if (is_stationary && was_stationary) return false;  // a saddle point, where the damping cannot be removed
    was_stationary = is_stationary || (was_stationary && !(next < cost));
    failure_count = next < cost ? 0 : failure_count + 1;
    solver->damping = is_stationary ? 0 : update_damping(solver->damping, min_damping, failure_count > 0);
    *trajectory_cost = cost = fmin(cost, next);
  }
  return false;
}

// Stores the cheapest trajectory with a random constant costate in `best`, and returns its cost. The magnitudes of p
// are centred on `cost` divided by the norm of the final state.
static double run_random_search(DdpSolver *solver, double cost, HermiteCurve *best) {
  const int n = solver->state_count;
  const double *final_values = get_final_values(solver->trajectory);
  const double typical_magnitude =
      (isnormal(cost) ? fabs(cost) : 1) / sqrt(n * (n + compute_dot(n, final_values, final_values)));
  g_autofree double *costate = g_new(double, n);
  const int evaluation_cost = 1 + n / RANDOM_SEARCH.states_per_evaluation;
  double min_cost = INFINITY;
  solver->costate = costate;
  for (int k = 0;
       k < RANDOM_SEARCH.sample_count && solver->search_evaluations * evaluation_cost < RANDOM_SEARCH.max_evaluations;
       k++) {
    const double magnitude =
        typical_magnitude * pow(10, RANDOM_SEARCH.decades * (random_uniform((RandomStream){0, 0, 1}, k) - 0.5));
    for (int i = 0; i < n; i++) costate[i] = magnitude * random_normal((RandomStream){}, k * n + i);
    g_auto(HermiteCurve) trajectory = hermite_curve_create(best->dimension);
    const double sample_cost = run_forward_pass(solver, &trajectory);
    if (sample_cost < min_cost) min_cost = sample_cost, swap_curves(&trajectory, best);
  }
  solver->costate = nullptr;
  return min_cost;
}

// Adds a random perturbation, linear in time, to each state. This invalidates the cost of the trajectory.
static void perturb_trajectory(const DdpSolver *solver, HermiteCurve *trajectory) {
  const int n = solver->state_count;
  const Axis *time = get_time_axis(solver);
  for (int i = 0; i < n; i++) {
    const double distance = fabs(get_final_values(trajectory)[i] - hermite_curve_get_knot(trajectory, 0)[1 + i]);
    const double rate =
        DDP.perturbation * distance * random_normal((RandomStream){0, 0, 2}, i) / (time->high - time->low);
    for (int k = 0; k < hermite_curve_get_knot_count(trajectory); k++) {
      double *knot = hermite_curve_get_knot(trajectory, k);
      knot[1 + i] += rate * (knot[0] - time->low);
      knot[1 + trajectory->dimension + i] += rate;
    }
  }
}

// A symmetry can keep the iteration at a saddle point, and a perturbation breaks the symmetry. A local minimum that the
// random search improves on is discarded, even if the restarted iteration does not converge.
static bool find_optimal_trajectory(DdpSolver *solver, HermiteCurve *trajectory, bool *left_saddle) {
  g_auto(HermiteCurve) sample = hermite_curve_create(trajectory->dimension);
  double cost = compute_initial_trajectory(solver, trajectory);
  bool converged = minimise_cost(solver, trajectory, &cost);
  *left_saddle = !converged;
  if (*left_saddle) {
    perturb_trajectory(solver, trajectory);
    cost = INFINITY;
    converged = minimise_cost(solver, trajectory, &cost);
  }
  double sample_cost = run_random_search(solver, cost, &sample);
  if (!(sample_cost + RANDOM_SEARCH.min_improvement * fabs(sample_cost) < cost)) return converged;
  swap_curves(trajectory, &sample);
  return minimise_cost(solver, trajectory, &sample_cost);
}

// Returns the time scale of the closed loop at the final time: 1 / ‖A‖∞, but at most the whole duration.
static double estimate_layer_thickness(DdpSolver *solver, const HermiteCurve *expansion) {
  const int n = solver->state_count;
  const Axis *time = get_time_axis(solver);
  double max_rate = 1 / (time->high - time->low);
  linearise_dynamics(solver, time->high, hermite_curve_get_knot(expansion, 0) + 1, nullptr);
  for (int i = 0; i < n; i++) {
    double sum = 0;
    for (int j = 0; j < n; j++) sum += fabs(solver->closed_loop_matrix[i * n + j]);
    max_rate = fmax(max_rate, sum);
  }
  return 1 / max_rate;
}

bool ddp_solve(const Problem *problem, ValueAnsatz *ansatz, bool *left_saddle) {
  g_auto(DdpSolver) solver = ddp_solver_create(problem);
  if (!find_optimal_trajectory(&solver, &ansatz->ddp.trajectory, left_saddle)) return false;
  solver.damping = 0;
  if (!run_backward_pass(&solver, &ansatz->ddp.expansion)) return false;
  ansatz->layer_thickness = estimate_layer_thickness(&solver, &ansatz->ddp.expansion);
  return true;
}

// Feature scales

// The Lyapunov equation for the state covariance: Σ′ = A Σ + Σ Aᵀ + σσᵀ.
static void compute_lyapunov_rhs(void *context, double time, const double *values, double *derivatives) {
  DdpSolver *solver = context;
  const int n = solver->state_count;
  hermite_curve_evaluate(solver->expansion, time, solver->expansion_values, nullptr);
  linearise_dynamics(solver, time, solver->expansion_values, nullptr);
  memset(derivatives, 0, n * n * sizeof *derivatives);
  add_matrix_product(solver, solver->closed_loop_matrix, values, derivatives);
  symmetrise_matrix(n, 1, derivatives);
  for (guint e = 0; e < solver->diffusion.indices->len; e++)
    derivatives[g_array_index(solver->diffusion.indices, int, e)] += solver->diffusion.values[e];
}

// Returns the trapezoidal weight of a knot in an average over time.
static double get_knot_weight(const HermiteCurve *curve, int knot) {
  const int last = hermite_curve_get_knot_count(curve) - 1;
  return (hermite_curve_get_knot(curve, MIN(knot + 1, last))[0] - hermite_curve_get_knot(curve, MAX(knot - 1, 0))[0]) /
         2 / (hermite_curve_get_knot(curve, last)[0] - hermite_curve_get_knot(curve, 0)[0]);
}

// Computes state_spreads[n], the square root of each state's variance averaged over time.
static void compute_state_spreads(const HermiteCurve *covariance, int n, double *state_spreads) {
  double max_spread = SCALING.min_spread;
  for (int i = 0; i < n; i++) {
    double variance = 0;
    for (int knot = 0; knot < hermite_curve_get_knot_count(covariance); knot++)
      variance += get_knot_weight(covariance, knot) * hermite_curve_get_knot(covariance, knot)[1 + i * n + i];
    state_spreads[i] = sqrt(fmax(variance, 0));
    max_spread = fmax(max_spread, state_spreads[i]);
  }
  for (int i = 0; i < n; i++) state_spreads[i] = fmax(state_spreads[i], SCALING.min_relative_spread * max_spread);
}

// matrix ← |matrix|^½, by eigendecomposition.
static void compute_matrix_sqrt(int dimension, double *matrix) {
  PetscBLASInt n = dimension, length = 8 * n, info;
  g_autofree double *vectors = g_memdup2(matrix, n * n * sizeof *matrix), *values = g_new(double, n),
                    *work = g_new(double, length);
  LAPACKsyev_("V", "L", &n, vectors, &n, values, work, &length, &info);
  memset(matrix, 0, n * n * sizeof *matrix);
  for (int k = 0; !info && k < n; k++) {
    for (int i = 0; i < n * n; i++)
      matrix[i] += sqrt(fabs(values[k])) * vectors[k * n + i / n] * vectors[k * n + i % n];
  }
}

// Computes 1/s and, with few states, the mixing matrix M = |sPs|^½ / s, for which ½ |Mδ|² is the magnitude of the
// quadratic term. Returns the expectation of that magnitude. `knot` is a knot of the covariance.
static double compute_feature_scales(DdpSolver *solver, const double *knot, const double *state_spreads,
                                     double *scales) {
  const int n = solver->state_count;
  const double *covariance = knot + 1, *hessian = solver->expansion_values + 1 + n;
  double *mixing = scales + n, mean = 0;
  hermite_curve_evaluate(solver->expansion, knot[0], solver->expansion_values, nullptr);
  for (int i = 0; i < n; i++)
    scales[i] =
        1 / sqrt(fmax(covariance[i * n + i], 0) + state_spreads[i] * state_spreads[i] / SCALING.variance_floor_divisor);
  if (n > DDP_MAX_MIXED_STATES) return fabs(compute_dot(n * n, hessian, covariance)) / 2;
  for (int i = 0; i < n * n; i++) mixing[i] = hessian[i] / (scales[i / n] * scales[i % n]);
  compute_matrix_sqrt(n, mixing);
  for (int i = 0; i < n * n; i++) mixing[i] *= scales[i % n];
  for (int i = 0; i < n * n; i++) mean += mixing[i] * compute_dot(n, mixing + i / n * n, covariance + i % n * n) / 2;
  return mean;
}

bool ddp_compute_scales(const Problem *problem, ValueAnsatz *ansatz, const double *start_deviations,
                        double *state_spreads) {
  g_auto(DdpSolver) solver = ddp_solver_create(problem);
  const int n = solver.state_count;
  HermiteCurve *scales = &ansatz->ddp.feature_scales;
  solver.trajectory = &ansatz->ddp.trajectory;
  solver.expansion = &ansatz->ddp.expansion;
  g_auto(HermiteCurve) covariance = hermite_curve_create(n * n);
  g_autofree double *start = g_new0(double, n *n), *values = g_new(double, scales->dimension);
  for (int i = 0; i < n; i++) start[i * n + i] = start_deviations[i] * start_deviations[i];
  const Axis *time = get_time_axis(&solver);
  const OdeProblem lyapunov = {compute_lyapunov_rhs, &solver, time->low, time->high, 1, (int[]){n * n}};
  if (!hermite_curve_integrate_ode(&covariance, lyapunov, start)) return false;
  compute_state_spreads(&covariance, n, state_spreads);
  double mean_quadratic = 0;
  for (int k = 0; k < hermite_curve_get_knot_count(&covariance); k++) {
    const double *knot = hermite_curve_get_knot(&covariance, k);
    mean_quadratic += get_knot_weight(&covariance, k) * compute_feature_scales(&solver, knot, state_spreads, values);
    hermite_curve_append_knot(scales, knot[0], values, values);
  }
  if (!(mean_quadratic > 0)) return false;
  for (int k = 0; k < hermite_curve_get_knot_count(scales); k++) {
    for (int i = n; i < scales->dimension; i++)
      hermite_curve_get_knot(scales, k)[1 + i] /= sqrt(2 * mean_quadratic / n);
  }
  hermite_curve_estimate_derivatives(scales);
  ansatz->output_scale = mean_quadratic / sqrt(n);
  return true;
}
