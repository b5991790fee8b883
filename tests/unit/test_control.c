// Tests control statements, their Hamilton-Jacobi-Bellman equation, and the Monte Carlo evaluation of a policy.
#include "problem_text.h"

#include "control/policy_evaluation.h"

#define TIME "-time t = 0..1\n"
#define PLANE TIME "-state x, y\n-control a, b\n-start [1, 2]\n"
// Φ = x²/(2 − t) + σ² log(2 − t).
#define REGULATOR \
  TIME "-state x\n-control a\n-dynamics x_t = a\n-running_cost a^2\n-terminal_cost x^2\n-start 1\n-noise 0.5"

// At x = 0.3, y = -0.7, t = 0.25, with Phi_x = 2, Phi_y = -3, Phi_t = 5, Phi_xx = 7, Phi_xy = 11 and Phi_yy = 13.
static double evaluate_at_sample(const Problem *problem, Expr e) {
  Graph *graph = problem->graph;
  const Expr *axes = problem->control->states, *gradient = problem->control->gradient;
  const Expr inputs[] = {axes[0],
                         axes[1],
                         axes[2],
                         gradient[0],
                         gradient[1],
                         expr_channel(graph, (Channel){0, 1, {2}}),
                         expr_differentiate(graph, gradient[0], 0),
                         expr_differentiate(graph, gradient[0], 1),
                         expr_differentiate(graph, gradient[1], 1)};
  return evaluate_at_point(graph, e, G_N_ELEMENTS(inputs), inputs, (double[]){0.3, -0.7, 0.25, 2, -3, 5, 7, 11, 13});
}

static void assert_feedback(const char *text, double a, double b) {
  g_autoptr(Problem) problem = make_problem(text);
  assert_true(is_close(evaluate_at_sample(problem, problem->control->feedback[0]), a, 1e-14));
  assert_true(is_close(evaluate_at_sample(problem, problem->control->feedback[1]), b, 1e-14));
}

static void test_feedback_minimises_hamiltonian([[maybe_unused]] void **state) {
#define SINGLE_INTEGRATOR PLANE "-dynamics x_t = a, y_t = b\n"
  assert_feedback(SINGLE_INTEGRATOR "-running_cost a^2 + a*b + b^2", -7.0 / 3, 8.0 / 3);
  assert_feedback(SINGLE_INTEGRATOR "-running_cost (1 + x^2)*a^2, (b - t)^2", -1 / 1.09, 1.75);
  assert_feedback(SINGLE_INTEGRATOR "-running_cost (a^2 + b^2)/2\n-bounds [a, b] = -1..[1, 4]", -1, 3);
  assert_feedback(PLANE "-dynamics x_t = y*a + b, y_t = sin(x)\n-running_cost a^2 + b^2", 0.7, -1);
  assert_feedback(SINGLE_INTEGRATOR
                  "-running_cost a^4/4\n-bounds b = -2..2\n-feedback a = -cbrt(Phi_x), b = -9*sign(Phi_y)",
                  -cbrt(2), 2);
}

static void test_newton_feedback_and_derivative([[maybe_unused]] void **state) {
  assert_feedback(SINGLE_INTEGRATOR "-running_cost a^4/4 + cosh(b)", -cbrt(2), asinh(3));
  assert_feedback(SINGLE_INTEGRATOR "-running_cost 1e-9*a^4/4 + 1e6*cosh(b)", -1000 * cbrt(2), asinh(3e-6));
  assert_feedback(SINGLE_INTEGRATOR "-running_cost -log(a) + b^4\n-bounds a = 0..10, b = -0.5..0.5", 0.5, 0.5);
  assert_feedback(SINGLE_INTEGRATOR "-running_cost (a^2 + b^2)^2/4", -2 / cbrt(13), 3 / cbrt(13));
  g_autoptr(Problem) problem = make_problem(SINGLE_INTEGRATOR "-running_cost a^4/4 + cosh(b)");
  Expr derivative;
  expr_compute_gradient(problem->graph, problem->control->feedback[1], 1, &problem->control->gradient[1], &derivative);
  assert_true(is_close(evaluate_at_sample(problem, derivative), -1 / sqrt(10), 1e-13));
}

static void test_periodic_state_wraps([[maybe_unused]] void **state) {
  g_autoptr(Problem) problem = make_problem(
      TIME
      "-state x, y\n-control a\n-dynamics x_t = sin(2*pi*x), y_t = a\n-running_cost a^2\n-terminal_cost x^2\n"
      "-domain x = 1..2\n-periodic x\n-start [1, -3]..[2, 3]");
  const Control *control = problem->control;
  assert_true(is_close(evaluate_at_sample(problem, control->terminal_cost), 1.3 * 1.3, 1e-14));
  assert_description_contains(problem, "x_t = sin(6.28319*x)\n");
  assert_true(!control->has_domain && control->uniform_start && control->start[0] == 1.5 &&
              control->start_variance[1] == 3);
}

static void test_hjb_equation_terms([[maybe_unused]] void **state) {
  g_autoptr(Problem) problem = make_problem(SINGLE_INTEGRATOR
                                            "-running_cost (a^2 + b^2)/2 + x\n-terminal_cost t*y\n-noise 2*[[1, 0, x], "
                                            "[0.5, 1, 0]]\n-domain x = -3..3, y = -3..3\n-boundary x = -3: Phi = 0");
  const double xx = 4 * 1.09, xy = 2, yy = 5;
  assert_int_equal(problem->term_count, 6);
  assert_int_equal(problem->control->first_no_flux_term, 3);
  assert_true(is_close(evaluate_at_sample(problem, problem->terms[0].residual),
                       5 + (7 * xx + 22 * xy + 13 * yy) / 2 - 6.5 + 0.3, 1e-14));
  assert_int_equal(problem->terms[1].kind, TERM_TERMINAL);
  assert_int_equal(problem->control->terminal_cost, problem->control->states[1]);
  assert_true(is_close(evaluate_at_sample(problem, problem->terms[3].residual), (2 * xx - 3 * xy) / 2, 1e-14));
  assert_int_equal(problem->fields[0].orders[1], 2);
}

static void test_no_boundary_condition_without_noise([[maybe_unused]] void **state) {
  g_autoptr(Problem) problem =
      make_problem(SINGLE_INTEGRATOR "-running_cost a^2 + b^2\n-noise [0, y]\n-domain x = 0..3, y = 0..3");
  assert_int_equal(problem->term_count, 3);
  assert_true(problem->terms[2].axis == 1 && problem->terms[2].side == 1);
}

static void test_graph_size_for_1000_states([[maybe_unused]] void **state) {
  g_autoptr(Problem) problem =
      make_problem(TIME
                   "-state z[1..1000]\n-control u[1..1000]\n-dynamics z_t = 2*u\n-noise 1\n-start 0\n-running_cost "
                   "dot(u, u)\n-terminal_cost log(1 + dot(z, z))\n-domain z = -1..1");
  assert_int_equal(problem->term_count, 0);
  assert_true(graph_get_node_count(problem->graph) < 30000);
}

static void test_noise_is_normal_and_partition_independent([[maybe_unused]] void **state) {
  enum { SOURCES = 5, COUNT = 40000, FIRST = 37, SUBSET_COUNT = 3 };
  const NoiseStream stream = {1, 2, 3};
  g_autofree double *all = g_new(double, SOURCES *COUNT);
  double subset[SOURCES][SUBSET_COUNT], moments[5] = {0}, product = 0;
  gaussian_noise_fill(stream, 4, SOURCES, 0, COUNT, 1, all);
  gaussian_noise_fill(stream, 4, SOURCES, FIRST, SUBSET_COUNT, 1, subset[0]);
  for (int i = 0; i < SOURCES; i++) assert_memory_equal(subset[i], all + i * COUNT + FIRST, sizeof subset[i]);
  for (int i = 0; i < SOURCES * COUNT; i++) {
    for (int power = 1; power <= 4; power++) moments[power] += pow(all[i], power) / (SOURCES * COUNT);
    product += all[i] * all[(i + COUNT) % (SOURCES * COUNT)] / (SOURCES * COUNT);
  }
  assert_true(fabs(moments[1]) < 0.01 && fabs(moments[2] - 1) < 0.012 && fabs(moments[3]) < 0.035);
  assert_true(fabs(moments[4] - 3) < 0.09 && fabs(product) < 0.01);
}

static bool compute_regulator_gradient(void *gain, int count, const double *points, double *gradient) {
  for (int k = 0; k < count; k++) gradient[k] = *(double *)gain * 2 * points[k] / (2 - points[count + k]);
  return true;
}

static MeanEstimate estimate_regulator_cost(double gain, double noise_scale) {
  enum { COUNT = 2000 };
  g_autoptr(Problem) problem = make_problem(REGULATOR);
  PathCost costs[COUNT];
  const SimulationOptions options = {.stream = {7}, .path_count = COUNT, .step_count = 200, .noise_scale = noise_scale};
  assert_true(policy_simulate_paths(problem, (Policy){compute_regulator_gradient, &gain}, options, costs, nullptr));
  return policy_estimate_mean_cost(COUNT, costs);
}

static void test_regulator_cost_matches_theory([[maybe_unused]] void **state) {
  const MeanEstimate optimal = estimate_regulator_cost(1, 1), uncontrolled = estimate_regulator_cost(0, 2);
  assert_true(fabs(optimal.mean - (0.5 + 0.25 * log(2))) < 1.5e-3 && optimal.standard_error < 5e-4);
  assert_true(fabs(uncontrolled.mean - 2) < 4 * uncontrolled.standard_error &&
              is_close(uncontrolled.standard_error, sqrt(6.0 / 2000), 0.01));
  assert_true(is_close(estimate_regulator_cost(1, 0).mean, 0.5, 1e-12));
  assert_int_equal(estimate_regulator_cost(1e9, 1).diverged_count, 2000);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_feedback_minimises_hamiltonian),
      cmocka_unit_test(test_newton_feedback_and_derivative),
      cmocka_unit_test(test_periodic_state_wraps),
      cmocka_unit_test(test_hjb_equation_terms),
      cmocka_unit_test(test_no_boundary_condition_without_noise),
      cmocka_unit_test(test_graph_size_for_1000_states),
      cmocka_unit_test(test_noise_is_normal_and_partition_independent),
      cmocka_unit_test(test_regulator_cost_matches_theory),
  };
  return cmocka_run_group_tests(tests, nullptr, nullptr);
}
