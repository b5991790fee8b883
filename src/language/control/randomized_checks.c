#include "language/control/randomized_checks.h"

#include <math.h>

#include "expr/batch_function.h"

constexpr int TRIAL_COUNT = 256;
// Over ROUND_COUNT rounds, the relative size of a perturbation grows from 10^MIN_PERTURBATION_EXPONENT through
// PERTURBATION_DECADES decades.
constexpr int ROUND_COUNT = 24;
constexpr double MIN_PERTURBATION_EXPONENT = -4;
constexpr double PERTURBATION_DECADES = 5;
constexpr double COMPARISON_TOLERANCE = 1e-9;  // relative

// Arrays are [member][TRIAL_COUNT].
typedef struct {
  const Problem *problem;
  GRand *random;
  double *axes, *gradient;
} RandomTrials;

static double sample_signed_magnitude(GRand *random, double min_exponent, double max_exponent) {
  return g_rand_double_range(random, -1, 1) * pow(10, g_rand_double_range(random, min_exponent, max_exponent));
}

// Samples axis `index` in its range or, if it is unbounded, near the initial state. Trial 0 is the initial state.
static double sample_coordinate(const RandomTrials *trials, int index, int trial) {
  const Control *control = trials->problem->control;
  const Axis *axis = &trials->problem->axes[index];
  if (trial == 0) return index == trials->problem->time_axis ? axis->low : control->start[index];
  if (isfinite(axis->low)) return g_rand_double_range(trials->random, axis->low, axis->high);
  const double radius =
      3 * sqrt(control->start_variance[index]) + (control->start[index] != 0 ? fabs(control->start[index]) / 2 : 1);
  return control->start[index] + g_rand_double_range(trials->random, -radius, radius);
}

static RandomTrials create_trials(const Problem *problem) {
  RandomTrials trials = {problem, g_rand_new_with_seed(1), g_new(double, TRIAL_COUNT * problem->axis_count),
                         g_new(double, TRIAL_COUNT * problem->space_count)};
  for (int i = 0; i < problem->axis_count * TRIAL_COUNT; i++)
    trials.axes[i] = sample_coordinate(&trials, i / TRIAL_COUNT, i % TRIAL_COUNT);
  for (int i = 0; i < problem->space_count * TRIAL_COUNT; i++)
    trials.gradient[i] = sample_signed_magnitude(trials.random, -1, 2);
  return trials;
}

static void clear_trials(RandomTrials *trials) {
  g_rand_free(trials->random);
  g_free(trials->axes);
  g_free(trials->gradient);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(RandomTrials, clear_trials)

// `controls` may be nullptr if the expressions use none.
static void evaluate_trials(const RandomTrials *trials, ExprGroup outputs, const double *controls, double *values) {
  const Problem *problem = trials->problem;
  const Control *control = problem->control;
  g_autoptr(BatchFunction) function =
      batch_function_create(problem->graph,
                            GROUPS({problem->axis_count, control->states}, {problem->space_count, control->gradient},
                                   {controls ? control->count : 0, control->controls}),
                            GROUPS(outputs));
  batch_function_run(function, TRIAL_COUNT, INPUTS(trials->axes, trials->gradient, controls), OUTPUTS(values));
}

bool randomized_is_positive(const Problem *problem, Expr e) {
  double values[TRIAL_COUNT];
  if (expr_is_constant(problem->graph, e, values)) return values[0] > 0;
  // Only the axes that `e` uses are sampled, since there may be one call for each of thousands of controls.
  g_autoptr(GArray) nodes = expr_collect_nodes(problem->graph, 1, &e);
  g_autofree Expr *leaves = g_new(Expr, nodes->len);
  g_auto(RandomTrials) trials = {problem, g_rand_new_with_seed(1), g_new(double, TRIAL_COUNT * nodes->len), nullptr};
  int count = 0, axis;
  for (guint i = 0; i < nodes->len; i++) {
    if (!expr_is_axis(problem->graph, g_array_index(nodes, Expr, i), &axis)) continue;
    for (int k = 0; k < TRIAL_COUNT; k++) trials.axes[count * TRIAL_COUNT + k] = sample_coordinate(&trials, axis, k);
    leaves[count++] = g_array_index(nodes, Expr, i);
  }
  g_autoptr(BatchFunction) function = batch_function_create(problem->graph, GROUPS({count, leaves}), GROUPS({1, &e}));
  batch_function_run(function, TRIAL_COUNT, INPUTS(trials.axes), OUTPUTS(values));
  for (int k = 0; k < TRIAL_COUNT; k++) {
    if (values[k] <= 0) return false;
  }
  return true;
}

// Fills `perturbed` with controls near `centre` and within the bounds, at a distance that grows with `round`. Odd
// trials perturb a single control.
static void perturb_controls(const RandomTrials *trials, int round, const double *centre, double *perturbed) {
  const Control *control = trials->problem->control;
  const double exponent = MIN_PERTURBATION_EXPONENT + PERTURBATION_DECADES * round / (ROUND_COUNT - 1);
  for (int k = 0; k < TRIAL_COUNT; k++) {
    const int chosen = k % 2 ? g_rand_int_range(trials->random, 0, control->count) : -1;
    for (int j = 0; j < control->count; j++) {
      const double value = centre[j * TRIAL_COUNT + k];
      const double step = chosen < 0 || chosen == j
                              ? (1 + fabs(value)) * sample_signed_magnitude(trials->random, exponent, exponent + 0.5)
                              : 0;
      perturbed[j * TRIAL_COUNT + k] = CLAMP(value + step, control->low[j], control->high[j]);
    }
  }
}

static bool is_significantly_greater(double a, double b) {
  return a - b > COMPARISON_TOLERANCE * (1 + fabs(a) + fabs(b));
}

// Tests L((u + v)/2) ≤ (L(u) + L(v))/2.
static bool is_convex_in_round(const RandomTrials *trials, int round) {
  const Control *control = trials->problem->control;
  const int size = control->count * TRIAL_COUNT;
  g_autofree double *u = g_new(double, size), *v = g_new(double, size), *middle = g_new0(double, size);
  perturb_controls(trials, round, middle, u);
  perturb_controls(trials, round, u, v);
  for (int i = 0; i < size; i++) middle[i] = (u[i] + v[i]) / 2;
  double costs[3][TRIAL_COUNT];
  const double *points[] = {u, v, middle};
  for (int i = 0; i < 3; i++) evaluate_trials(trials, (ExprGroup){1, &control->running_cost}, points[i], costs[i]);
  for (int k = 0; k < TRIAL_COUNT; k++) {
    if (is_significantly_greater(costs[2][k], (costs[0][k] + costs[1][k]) / 2)) return false;
  }
  return true;
}

bool randomized_check_convexity(ProblemBuilder *builder) {
  g_auto(RandomTrials) trials = create_trials(builder->problem);
  for (int round = ROUND_COUNT / 2; round < ROUND_COUNT; round++) {
    if (is_convex_in_round(&trials, round)) continue;
    return error_set_at(builder->error, builder_get_first_item(builder, STATEMENT_RUNNING_COST)->location,
                        "the running cost is not convex in the controls");
  }
  return true;
}

static bool raise_newton_error(const ProblemBuilder *builder) {
  return error_set_at(
      builder->error, builder_get_first_item(builder, STATEMENT_RUNNING_COST)->location,
      "Newton's method does not find the minimum of dot(f, grad(Phi)) + L for every gradient; limit the "
      "controls with -bounds, or give it with -feedback");
}

static bool raise_suboptimal_error(const ProblemBuilder *builder, int trial, const double *feedback_values,
                                   const double *better, double improvement) {
  const Control *control = builder->problem->control;
  if (!builder_get_first_item(builder, STATEMENT_FEEDBACK)) return raise_newton_error(builder);
  int j = 0;
  for (int i = 1; i < control->count; i++) {
    const int index = i * TRIAL_COUNT + trial, best = j * TRIAL_COUNT + trial;
    if (fabs(feedback_values[index] - better[index]) > fabs(feedback_values[best] - better[best])) j = i;
  }
  return error_set_at(builder->error, builder_get_first_item(builder, STATEMENT_FEEDBACK)->location,
                      "this feedback does not minimise dot(f, grad(Phi)) + L: where it gives %s = %g, a value of %g is "
                      "better by %g",
                      control->names[j], feedback_values[j * TRIAL_COUNT + trial], better[j * TRIAL_COUNT + trial],
                      improvement);
}

bool randomized_check_feedback(ProblemBuilder *builder, Expr objective) {
  const Control *control = builder->problem->control;
  g_auto(RandomTrials) trials = create_trials(builder->problem);
  g_autofree double *feedback_values = g_new(double, control->count *TRIAL_COUNT),
                    *perturbed = g_new(double, control->count *TRIAL_COUNT);
  double minimum[TRIAL_COUNT], perturbed_objective[TRIAL_COUNT];
  evaluate_trials(&trials, (ExprGroup){control->count, control->feedback}, nullptr, feedback_values);
  evaluate_trials(&trials, (ExprGroup){1, &objective}, feedback_values, minimum);
  for (int round = 0; round < ROUND_COUNT; round++) {
    perturb_controls(&trials, round, feedback_values, perturbed);
    evaluate_trials(&trials, (ExprGroup){1, &objective}, perturbed, perturbed_objective);
    for (int k = 0; k < TRIAL_COUNT; k++) {
      if (is_significantly_greater(minimum[k], perturbed_objective[k]))
        return raise_suboptimal_error(builder, k, feedback_values, perturbed, minimum[k] - perturbed_objective[k]);
    }
  }
  for (int k = 0; k < TRIAL_COUNT; k++) {
    if (isfinite(minimum[k])) return true;
  }
  if (!builder_get_first_item(builder, STATEMENT_FEEDBACK)) return raise_newton_error(builder);
  return error_set_at(builder->error, builder_get_first_item(builder, STATEMENT_FEEDBACK)->location,
                      "this feedback, or its cost, is nowhere finite");
}

bool randomized_is_periodic(const Problem *problem, Expr e, int axis) {
  Graph *graph = problem->graph;
  if (!expr_uses_axis(graph, e, axis)) return true;
  g_auto(RandomTrials) trials = create_trials(problem);
  const int size = problem->control->count * TRIAL_COUNT;
  g_autofree double *zeros = g_new0(double, size), *controls = g_new(double, size);
  perturb_controls(&trials, ROUND_COUNT - 1, zeros, controls);
  const Expr state = expr_axis(graph, axis),
             period = expr_constant(graph, problem->axes[axis].high - problem->axes[axis].low);
  const Expr shifted_pair[] = {e, expr_substitute(graph, e, 1, &state, &(Expr){expr_add(graph, state, period)})};
  double values[2][TRIAL_COUNT];
  evaluate_trials(&trials, (ExprGroup){2, shifted_pair}, controls, &values[0][0]);
  for (int k = 0; k < TRIAL_COUNT; k++) {
    if (isnan(values[0][k]) != isnan(values[1][k]) || is_significantly_greater(values[0][k], values[1][k]) ||
        is_significantly_greater(values[1][k], values[0][k]))
      return false;
  }
  return true;
}
