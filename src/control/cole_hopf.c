#include "control/cole_hopf.h"

#include <math.h>

#include "control/closed_loop.h"
#include "expr/batch_function.h"

constexpr int SAMPLE_COUNT = 64;     // random points at which the identity is verified
constexpr int GRADIENT_DECADES = 8;  // |p| spans this many decades, so that any bound on a control becomes active
constexpr double IDENTITY_TOLERANCE = 1e-6;     // relative
constexpr double MIN_EFFECTIVE_FRACTION = 0.1;  // minimum effective sample size, as a fraction of the path count

// Compiles the two sides of the identity |σᵀp|² = λ · 2 (H(0) + f(0)·p − H(p)), without the factor λ.
static BatchFunction *compile_identity(const Problem *problem) {
  const Control *control = problem->control;
  Graph *graph = problem->graph;
  const int state_count = problem->space_count;
  g_auto(ClosedLoop) loop = closed_loop_create(problem);
  g_autofree Expr *noise_gradient = g_new(Expr, control->noise_count), *zeros = g_new(Expr, state_count),
                  *drift = g_new(Expr, state_count);
  expr_compute_gradient(graph, expr_dot(graph, state_count, control->gradient, loop.diffusion), control->noise_count,
                        loop.noise_increments, noise_gradient);
  for (int i = 0; i < state_count; i++) zeros[i] = expr_constant(graph, 0);
  for (int i = 0; i < state_count; i++)
    drift[i] = expr_substitute(graph, loop.drift[i], state_count, control->gradient, zeros);
  const Expr linear =
      expr_add(graph, expr_substitute(graph, control->hamiltonian, state_count, control->gradient, zeros),
               expr_dot(graph, state_count, drift, control->gradient));
  const Expr sides[] = {
      expr_dot(graph, control->noise_count, noise_gradient, noise_gradient),
      expr_multiply(graph, expr_constant(graph, 2), expr_subtract(graph, linear, control->hamiltonian))};
  return batch_function_create(graph, GROUPS({state_count + 1, control->states}, {state_count, control->gradient}),
                               GROUPS({2, sides}));
}

double cole_hopf_find_temperature(const Problem *problem) {
  const int state_count = problem->space_count;
  if (problem->control->noise_count == 0) return NAN;
  g_autoptr(BatchFunction) identity = compile_identity(problem);
  g_autofree double *axes = g_new(double, (state_count + 1) * SAMPLE_COUNT),
                    *gradient = g_new(double, state_count *SAMPLE_COUNT);
  const NoiseStream stream = {.purpose = NOISE_FOR_REFERENCE};
  const Axis *time = &problem->axes[problem->time_axis];
  gaussian_noise_fill(stream, 0, state_count, 0, SAMPLE_COUNT, 1, axes);
  gaussian_noise_fill(stream, 1, state_count, 0, SAMPLE_COUNT, 1, gradient);
  for (int i = 0; i < state_count * SAMPLE_COUNT; i++) {
    axes[i] += problem->control->start[i / SAMPLE_COUNT];
    gradient[i] *= pow(10, i % SAMPLE_COUNT % GRADIENT_DECADES);
  }
  for (int k = 0; k < SAMPLE_COUNT; k++)
    axes[state_count * SAMPLE_COUNT + k] = time->low + (time->high - time->low) * k / SAMPLE_COUNT;
  double sides[2][SAMPLE_COUNT];
  batch_function_run(identity, SAMPLE_COUNT, INPUTS(axes, gradient), OUTPUTS(sides[0]));
  const double temperature = sides[0][SAMPLE_COUNT - 1] / sides[1][SAMPLE_COUNT - 1];
  for (int k = 0; k < SAMPLE_COUNT; k++) {
    if (!(fabs(sides[0][k] - temperature * sides[1][k]) < IDENTITY_TOLERANCE * sides[0][k])) return NAN;
  }
  return temperature;
}

MeanEstimate cole_hopf_estimate_value(double temperature, int path_count, const PathCost *costs) {
  double min_cost = INFINITY, mean = 0, mean_square = 0;
  for (int k = 0; k < path_count; k++) min_cost = fmin(min_cost, costs[k].cost - costs[k].control_variate);
  for (int k = 0; k < path_count; k++) {
    const double weight = exp((min_cost - costs[k].cost + costs[k].control_variate) / temperature);
    mean += weight / path_count;
    mean_square += weight * weight / path_count;
  }
  if (!(mean * mean > MIN_EFFECTIVE_FRACTION * mean_square)) return (MeanEstimate){NAN, NAN, 0};
  return (MeanEstimate){min_cost - temperature * log(mean),
                        temperature * sqrt(fmax(mean_square / (mean * mean) - 1, 0) / path_count), 0};
}
