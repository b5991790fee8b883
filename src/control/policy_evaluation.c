#include "control/policy_evaluation.h"

#include <math.h>
#include <string.h>

#include "control/box_muller.h"
#include "control/closed_loop.h"
#include "expr/batch_function.h"

// Compiles one Euler-Maruyama step. Its outputs are the next states, the running cost and the control variate.
static BatchFunction *compile_time_step(const Problem *problem, double time_step) {
  const Control *control = problem->control;
  Graph *graph = problem->graph;
  const int state_count = problem->space_count;
  g_auto(ClosedLoop) loop = closed_loop_create(problem);
  g_autofree Expr *results = g_new(Expr, state_count + 2);
  const Expr dt = expr_constant(graph, time_step);
  for (int i = 0; i < state_count; i++) {
    results[i] = expr_add(graph, expr_add(graph, control->states[i], expr_multiply(graph, dt, loop.drift[i])),
                          loop.diffusion[i]);
  }
  results[state_count] = expr_multiply(graph, dt, loop.running_cost);
  results[state_count + 1] = expr_dot(graph, state_count, control->gradient, loop.diffusion);
  return batch_function_create(graph,
                               GROUPS({state_count + 1, control->states}, {state_count, control->gradient},
                                      {control->noise_count, loop.noise_increments}),
                               GROUPS({state_count + 2, results}));
}

void policy_sample_initial_deviates(const Problem *problem, NoiseStream stream, int first_path, int path_count,
                                    double deviation_scale, double *values) {
  gaussian_noise_fill(stream, NOISE_AT_START, problem->space_count, first_path, path_count, 1, values);
  for (size_t i = 0; i < (size_t)problem->space_count * path_count; i++)
    values[i] = deviation_scale * convert_start_deviate(problem->control->uniform_start, values[i]);
}

void policy_sample_initial_states(const Problem *problem, NoiseStream stream, int first_path, int path_count,
                                  double deviation_scale, double *points) {
  const Control *control = problem->control;
  policy_sample_initial_deviates(problem, stream, first_path, path_count, deviation_scale, points);
  for (int i = 0; i < problem->space_count; i++, points += path_count) {
    const double deviation = sqrt(control->start_variance[i]);
    for (int k = 0; k < path_count; k++) points[k] = control->start[i] + deviation * points[k];
  }
}

static void apply_step_results(int state_count, int path_count, const double *results, double *points,
                               PathCost *costs) {
  const double *cost_terms = results + (size_t)state_count * path_count, *control_variates = cost_terms + path_count;
  for (int k = 0; k < path_count; k++) {
    costs[k].cost += cost_terms[k];
    costs[k].control_variate += control_variates[k];
  }
  for (int i = 0; i < state_count; i++, results += path_count, points += path_count) {
    for (int k = 0; k < path_count; k++) {
      if (isfinite(results[k]))
        points[k] = results[k];
      else
        costs[k].cost = NAN;
    }
  }
}

static void add_terminal_costs(const Problem *problem, int path_count, const double *points, PathCost *costs) {
  const Control *control = problem->control;
  g_autoptr(BatchFunction) terminal = batch_function_create(
      problem->graph, GROUPS({problem->space_count, control->states}), GROUPS({1, &control->terminal_cost}));
  g_autofree double *cost_terms = g_new(double, path_count);
  batch_function_run(terminal, path_count, INPUTS(points), OUTPUTS(cost_terms));
  for (int k = 0; k < path_count; k++) {
    costs[k].cost += cost_terms[k];
    if (!isfinite(costs[k].cost + costs[k].control_variate)) costs[k].cost = NAN;
  }
}

bool policy_simulate_paths(const Problem *problem, Policy policy, SimulationOptions options, PathCost *costs,
                           double *trajectories) {
  const Axis *time = &problem->axes[problem->time_axis];
  const int state_count = problem->space_count, noise_count = problem->control->noise_count,
            path_count = options.path_count;
  const size_t state_value_count = (size_t)state_count * path_count;
  const double time_step = (time->high - time->low) / options.step_count;
  g_autoptr(BatchFunction) step_function = compile_time_step(problem, time_step);
  g_autofree double *points = g_new(double, state_value_count + path_count),
                    *gradient = g_new(double, state_value_count);
  g_autofree double *increments = g_new(double, (size_t)noise_count *path_count),
                    *results = g_new(double, state_value_count + 2 * path_count);
  policy_sample_initial_states(problem, options.stream, options.first_path, path_count, options.random_start, points);
  for (int k = 0; k < path_count; k++) costs[k] = (PathCost){};
  for (int n = 0;; n++) {
    for (int k = 0; k < path_count; k++)
      points[state_value_count + k] = n < options.step_count ? time->low + n * time_step : time->high;
    if (trajectories)
      memcpy(trajectories + n * (state_value_count + path_count), points,
             (state_value_count + path_count) * sizeof *points);
    if (n == options.step_count) break;
    if (!policy.gradient(policy.data, path_count, points, gradient)) return false;
    gaussian_noise_fill(options.stream, n, noise_count, options.first_path, path_count,
                        options.noise_scale * sqrt(time_step), increments);
    batch_function_run(step_function, path_count, INPUTS(points, gradient, increments), OUTPUTS(results));
    apply_step_results(state_count, path_count, results, points, costs);
  }
  add_terminal_costs(problem, path_count, points, costs);
  return true;
}

// The regression estimator: the least-squares line of the cost against the control variate, evaluated at zero.
MeanEstimate policy_estimate_mean_cost(int path_count, const PathCost *costs) {
  PathCost mean = {};
  int diverged_count = 0;
  for (int k = 0; k < path_count; k++) {
    mean.cost += costs[k].cost / path_count;
    mean.control_variate += costs[k].control_variate / path_count;
    diverged_count += isnan(costs[k].cost);
  }
  if (diverged_count > 0) return (MeanEstimate){NAN, NAN, diverged_count};
  double covariance = 0, variance = 0, residual_squares = 0;
  for (int k = 0; k < path_count; k++) {
    covariance += (costs[k].cost - mean.cost) * (costs[k].control_variate - mean.control_variate);
    variance += (costs[k].control_variate - mean.control_variate) * (costs[k].control_variate - mean.control_variate);
  }
  const double slope = variance > 0 ? covariance / variance : 0;
  for (int k = 0; k < path_count; k++)
    residual_squares += pow(costs[k].cost - mean.cost - slope * (costs[k].control_variate - mean.control_variate), 2);
  return (MeanEstimate){mean.cost - slope * mean.control_variate,
                        sqrt(residual_squares / MAX(path_count - 2, 1) / path_count), 0};
}
