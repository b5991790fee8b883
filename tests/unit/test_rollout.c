// The gradients of losses on paths against finite differences, and the HJB residual against differences of Φ.
#include "problem_text.h"

#include "control/rollout.h"

// Nonlinear in every part, with three sources of noise that depend on the states and on time.
static const char PROBLEM[] =
    "-time t = 0..1\n-state x, y\n-control a, b\n-dynamics x_t = a*cos(y) + t, y_t = b - x*y/4\n"
    "-noise [[0.3 + sin(y)/10, 0.1*t, 0], [0.1*x, 0.2, 0.1]]\n-running_cost a^2 + (2 + sin(x))*b^2 + a*b/2 + exp(-x^2 "
    "- y^2)\n"
    "-terminal_cost log(1 + x^2 + 2*y^2)\n-start [0.5, -0.3]";

enum { PATH_COUNT = 5, STEP_COUNT = 4 };
static const double TIMES[STEP_COUNT + 1] = {0, 0.3, 0.5, 0.9, 1}, DEVIATIONS[] = {0.5, 0.2};
static const PathBlock BLOCK = {
    .stream = {3}, .first_path = 2, .path_count = PATH_COUNT, .start_deviations = DEVIATIONS};

static ValueFunction *create_shaped_value_function(const Problem *problem, ValueBase base, NetworkShape shape,
                                                   Precision precision) {
  ValueAnsatz ansatz = value_ansatz_create(problem, base);
  ansatz.rank = base == BASE_QUADRATIC ? 2 : 0;
  ansatz.layer_thickness = 0.2;
  ValueFunction *phi = value_function_create(problem, &ansatz, shape, precision);
  g_autofree double *weights = g_new(double, value_function_get_weight_count(phi));
  for (int i = 0; i < value_function_get_weight_count(phi); i++)
    weights[i] = 0.8 / sqrt(shape.widths[0]) * random_normal((RandomStream){1, 0, 0}, i);
  value_function_set_weights(phi, weights);
  return phi;
}

static ValueFunction *create_value_function(const Problem *problem, ValueBase base, Architecture architecture,
                                            Activation activation, Precision precision) {
  return create_shaped_value_function(
      problem, base, (NetworkShape){architecture, activation, .depth = 3, .widths = {7, 7, architecture ? 7 : 5}},
      precision);
}

static double compute_path_loss(Rollout *rollout, double *gradient) {
  double terms[LOSS_TERM_COUNT] = {0}, loss = 0;
  rollout_begin(rollout, STEP_COUNT, TIMES);
  rollout_simulate(rollout, BLOCK);
  rollout_differentiate(rollout, terms, gradient);
  for (int i = 0; i < LOSS_TERM_COUNT; i++) loss += rollout->loss.weights[i] * terms[i];
  return loss;
}

// The rollout must be a random walk, so that its points do not depend on the weights.
static double compute_residual_loss(Rollout *rollout, double *gradient) {
  double residuals[PATH_COUNT], loss = 0;
  rollout_begin(rollout, STEP_COUNT, TIMES);
  rollout_simulate(rollout, BLOCK);
  for (int step = 0; step <= STEP_COUNT; step++) {
    rollout_compute_residuals(rollout, step, residuals);
    rollout_backpropagate_residuals(rollout, step, residuals, gradient);
    for (int k = 0; k < PATH_COUNT; k++) loss += residuals[k] * residuals[k] / 2;
  }
  return loss;
}

static void assert_gradient(ValueFunction *phi, PathLoss loss, double (*evaluate)(Rollout *, double *)) {
  const int count = value_function_get_weight_count(phi);
  const double step = 1e-6;
  g_autoptr(Rollout) rollout = rollout_create(phi, loss, PATH_COUNT, STEP_COUNT);
  g_autofree double *gradient = g_new0(double, count), *unused = g_new0(double, count), *weights = g_new(double, count);
  value_function_get_weights(phi, weights);
  assert_true(evaluate(rollout, gradient) != 0);
  for (int i = 0; i < count; i += 1 + count / 500) {
    const double weight = weights[i];
    double difference = 0;
    for (int sign = -1; sign <= 1; sign += 2) {
      weights[i] = weight + sign * step;
      value_function_set_weights(phi, weights);
      difference += sign * evaluate(rollout, unused) / (2 * step);
    }
    weights[i] = weight;
    if (!is_close(gradient[i], difference, 2e-6))
      fail_msg("weight %d of %d: %.9g, not %.9g", i, count, gradient[i], difference);
  }
  value_function_set_weights(phi, weights);
}

static void test_gradient_of_each_term(void **) {
  g_autoptr(Problem) problem = make_problem(PROBLEM);
  for (int architecture = 0; architecture < ARCHITECTURE_COUNT; architecture++) {
    g_autoptr(ValueFunction) phi = create_value_function(
        problem, BASE_QUADRATIC, architecture, architecture ? ACTIVATION_LOG_COSH : ACTIVATION_TANH, PRECISION_DOUBLE);
    for (int variant = 0; variant < 2 * LOSS_TERM_COUNT; variant++) {
      PathLoss loss = {.power = 1 + variant % 2};
      loss.weights[variant / 2] = 0.7;
      assert_gradient(phi, loss, compute_path_loss);
    }
  }
}

static void test_gradient_of_all_terms(void **) {
  g_autoptr(Problem) problem = make_problem(PROBLEM);
  for (int activation = 0; activation < ACTIVATION_COUNT; activation++) {
    g_autoptr(ValueFunction) phi = create_value_function(problem, activation / 2 ? BASE_QUADRATIC : BASE_TERMINAL,
                                                         ARCHITECTURE_RESNET, activation, PRECISION_DOUBLE);
    assert_gradient(phi, (PathLoss){.weights = {1, 0.5, 2, 0.3, 0.2}, .power = 2, .random_walk = activation % 2},
                    compute_path_loss);
  }
}

// Wide layers take another kernel for the gradient of their weights.
static void test_wide_network_gradient_in_both_precisions(void **) {
  g_autoptr(Problem) problem = make_problem(PROBLEM);
  const NetworkShape shape = {.depth = 2, .widths = {35, 131}};
  const PathLoss loss = {.weights = {1, 1, 1, 1, 1}, .power = 2};
  g_autoptr(ValueFunction) single = create_shaped_value_function(problem, BASE_QUADRATIC, shape, PRECISION_SINGLE),
                           exact = create_shaped_value_function(problem, BASE_QUADRATIC, shape, PRECISION_DOUBLE);
  assert_gradient(exact, loss, compute_path_loss);
  const int count = value_function_get_weight_count(exact);
  g_autofree double *actual = g_new0(double, count), *expected = g_new0(double, count);
  g_autoptr(Rollout) single_rollout = rollout_create(single, loss, PATH_COUNT, STEP_COUNT),
                     double_rollout = rollout_create(exact, loss, PATH_COUNT, STEP_COUNT);
  assert_true(is_close(compute_path_loss(single_rollout, actual), compute_path_loss(double_rollout, expected), 1e-5));
  for (int i = 0; i < count; i++) assert_true(is_close(actual[i], expected[i], 1e-4));
}

static void test_gradient_of_pointwise_residuals(void **) {
  g_autoptr(Problem) problem = make_problem(PROBLEM);
  for (ValueBase base = BASE_CONSTANT; base <= BASE_TERMINAL; base++) {
    g_autoptr(ValueFunction) phi =
        create_value_function(problem, base, ARCHITECTURE_MLP, ACTIVATION_TANH, PRECISION_DOUBLE);
    assert_gradient(phi, (PathLoss){.random_walk = true}, compute_residual_loss);
  }
}

static double evaluate_shifted(ValueFunction *phi, const double *point, double dx, double dy, double dt) {
  double values[3];
  value_function_evaluate(phi, point[2] + dt, 1, (double[]){point[0] + dx, point[1] + dy}, values, nullptr);
  return values[0];
}

static double compute_residual_by_differences(ValueFunction *phi, const double *point) {
  const double h = 1e-4, x = point[0], y = point[1], t = point[2];
  const double noise[3][2] = {{0.3 + sin(y) / 10, 0.1 * x}, {0.1 * t, 0.2}, {0, 0.1}};
  const double px = (evaluate_shifted(phi, point, h, 0, 0) - evaluate_shifted(phi, point, -h, 0, 0)) / (2 * h);
  const double py = (evaluate_shifted(phi, point, 0, h, 0) - evaluate_shifted(phi, point, 0, -h, 0)) / (2 * h);
  double sum = (evaluate_shifted(phi, point, 0, 0, h) - evaluate_shifted(phi, point, 0, 0, -h)) / (2 * h);
  for (int j = 0; j < 3; j++) {
    const double dx = h * noise[j][0], dy = h * noise[j][1];
    sum += (evaluate_shifted(phi, point, dx, dy, 0) - 2 * evaluate_shifted(phi, point, 0, 0, 0) +
            evaluate_shifted(phi, point, -dx, -dy, 0)) /
           (2 * h * h);
  }
  // The minimum of g·u + uᵀRu is −gᵀR⁻¹g/4.
  const double g = px * cos(y), r = 2 + sin(x);
  return sum + px * t - py * x * y / 4 + exp(-x * x - y * y) - (r * g * g - g * py / 2 + py * py) / (r - 1.0 / 16) / 4;
}

static void test_residual_matches_finite_differences(void **) {
  g_autoptr(Problem) problem = make_problem(PROBLEM);
  for (int variant = 0; variant < 2 * BASE_DDP; variant++) {
    g_autoptr(ValueFunction) exact =
        create_value_function(problem, variant / 2, ARCHITECTURE_RESNET, ACTIVATION_TANH, PRECISION_DOUBLE);
    g_autoptr(ValueFunction) phi =
        create_value_function(problem, variant / 2, ARCHITECTURE_RESNET, ACTIVATION_TANH, variant % 2);
    g_autoptr(Rollout) rollout = rollout_create(phi, (PathLoss){.power = 1}, PATH_COUNT, STEP_COUNT);
    double residuals[PATH_COUNT];
    rollout_begin(rollout, STEP_COUNT, TIMES);
    rollout_simulate(rollout, BLOCK);
    rollout_compute_residuals(rollout, 2, residuals);
    for (int k = 0; k < PATH_COUNT; k++) {
      const double *states = rollout_get_states(rollout, 2);
      assert_true(is_close(
          residuals[k], compute_residual_by_differences(exact, (double[]){states[k], states[PATH_COUNT + k], TIMES[2]}),
          1e-5));
    }
  }
}

static void test_diverged_path_leaves_gradient_finite(void **) {
  g_autoptr(Problem) problem = make_problem(
      "-time t = 0..1\n-state x, y\n-control a\n-dynamics x_t = a, y_t = sqrt(x)\n-running_cost a^2\n-start [0.4, 0]");
  g_autoptr(ValueFunction) phi =
      create_value_function(problem, BASE_QUADRATIC, ARCHITECTURE_MLP, ACTIVATION_TANH, PRECISION_SINGLE);
  g_autoptr(Rollout) rollout =
      rollout_create(phi, (PathLoss){.weights = {1, 1, 1, 1, 1}, .power = 1}, PATH_COUNT, STEP_COUNT);
  g_autofree double *gradient = g_new0(double, value_function_get_weight_count(phi));
  double sum = compute_path_loss(rollout, gradient);
  int diverged_count = 0;
  for (int k = 0; k < PATH_COUNT; k++) diverged_count += rollout->diverged[k];
  for (int i = 0; i < value_function_get_weight_count(phi); i++) sum += gradient[i];
  assert_in_range(diverged_count, 1, PATH_COUNT - 1);
  assert_true(isfinite(sum));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_gradient_of_each_term),
      cmocka_unit_test(test_gradient_of_all_terms),
      cmocka_unit_test(test_wide_network_gradient_in_both_precisions),
      cmocka_unit_test(test_gradient_of_pointwise_residuals),
      cmocka_unit_test(test_residual_matches_finite_differences),
      cmocka_unit_test(test_diverged_path_leaves_gradient_finite),
  };
  return cmocka_run_group_tests(tests, nullptr, nullptr);
}
