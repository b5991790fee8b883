#include "control/value_function.h"

#include <string.h>

constexpr int BLOCK_SIZE = 128;  // points per forward pass in value_function_evaluate

// Returns n·x. Its derivatives at fixed n are the first derivatives of N.
static Expr build_linearisation(const ValueFunction *phi) {
  return expr_dot(phi->problem->graph, phi->feature_count, phi->outputs + 1, value_function_get_features(phi));
}

// Returns the total time derivative of an expression in the time inputs.
static Expr differentiate_in_time(const ValueFunction *phi, Expr e) {
  Graph *graph = phi->problem->graph;
  const int count = phi->time_input_count / 2;
  g_autofree Expr *partials = g_new(Expr, 1 + count);
  expr_compute_gradient(graph, e, 1 + count, phi->time_inputs, partials);
  return expr_add(graph, partials[0], expr_dot(graph, count, partials + 1, phi->time_inputs + 1 + count));
}

static void build_derivatives(ValueFunction *phi) {
  const Problem *problem = phi->problem;
  Graph *graph = problem->graph;
  const Expr amplitude = phi->terms.amplitude, linear = build_linearisation(phi);
  phi->value = expr_add(graph, phi->terms.base, expr_multiply(graph, amplitude, phi->outputs[0]));
  phi->gradient = g_new(Expr, problem->space_count);
  expr_compute_gradient(graph, expr_add(graph, phi->terms.base, expr_multiply(graph, amplitude, linear)),
                        problem->space_count, problem->control->states, phi->gradient);
  phi->time_derivative = expr_add(graph, differentiate_in_time(phi, phi->value),
                                  expr_multiply(graph, amplitude, differentiate_in_time(phi, linear)));
}

static void compile_functions(ValueFunction *phi) {
  const Graph *graph = phi->problem->graph;
  const ExprGroup *inputs = GROUPS(VALUE_FUNCTION_GROUPS(phi), {1 + phi->feature_count, phi->outputs});
  phi->feature_function = batch_function_create_uniform(graph, 2, GROUPS(VALUE_FUNCTION_GROUPS(phi)),
                                                        GROUPS({phi->feature_count, value_function_get_features(phi)}));
  phi->output_functions[0] = batch_function_create_uniform(
      graph, 2, inputs, GROUPS({1, &phi->value}, {phi->problem->space_count, phi->gradient}));
  phi->output_functions[1] = batch_function_create_uniform(graph, 2, inputs, GROUPS({1, &phi->time_derivative}));
}

ValueFunction *value_function_create(const Problem *problem, ValueAnsatz *ansatz, NetworkShape shape,
                                     Precision precision) {
  ValueFunction *phi = g_new(ValueFunction, 1);
  *phi = (ValueFunction){problem, *ansatz, .closed_loop = closed_loop_create(problem),
                         .time_input_count = 1 + 2 * value_ansatz_count_coefficients(problem, ansatz),
                         .parameter_count = value_ansatz_count_parameters(problem, ansatz)};
  *ansatz = (ValueAnsatz){};
  phi->time_inputs = closed_loop_allocate_variables(&phi->closed_loop, phi->time_input_count);
  phi->time_inputs[0] = problem->control->states[problem->time_axis];
  phi->parameters = closed_loop_allocate_variables(&phi->closed_loop, phi->parameter_count);
  phi->terms = value_ansatz_build_terms(problem, &phi->ansatz, phi->time_inputs + 1, phi->parameters);
  shape.input_count = phi->feature_count = (int)phi->terms.features->len;
  shape.output_count = 1;
  phi->outputs = closed_loop_allocate_variables(&phi->closed_loop, phi->feature_count + 2);
  phi->network = network_create(&shape, precision);
  if (phi->ansatz.rank)
    phi->quadratic = network_create(
        &(NetworkShape){.input_count = problem->axis_count, .output_count = phi->ansatz.rank + 1}, PRECISION_DOUBLE);
  build_derivatives(phi);
  compile_functions(phi);
  return phi;
}

void value_function_destroy(ValueFunction *phi) {
  if (!phi) return;
  input_gradient_destroy(phi->input_gradient);
  batch_function_destroy(phi->feature_function);
  batch_function_destroy(phi->output_functions[0]);
  batch_function_destroy(phi->output_functions[1]);
  network_destroy(phi->network);
  network_destroy(phi->quadratic);
  value_ansatz_clear(&phi->ansatz);
  closed_loop_clear(&phi->closed_loop);
  g_array_unref(phi->terms.features);
  g_free(phi->time_inputs);
  g_free(phi->parameters);
  g_free(phi->outputs);
  g_free(phi->gradient);
  g_free(phi);
}

// Weights

int value_function_get_weight_count(const ValueFunction *phi) {
  return network_get_weight_count(phi->network) + (phi->quadratic ? network_get_weight_count(phi->quadratic) : 0);
}

const double *value_function_get_parameters(const ValueFunction *phi) {
  return phi->quadratic ? network_get_weights(phi->quadratic) : nullptr;
}

void value_function_get_weights(const ValueFunction *phi, double *weights) {
  const int count = network_get_weight_count(phi->network);
  memcpy(weights, network_get_weights(phi->network), count * sizeof *weights);
  if (phi->quadratic)
    memcpy(weights + count, value_function_get_parameters(phi),
           (value_function_get_weight_count(phi) - count) * sizeof *weights);
}

void value_function_invalidate_cache(ValueFunction *phi) {
  g_clear_pointer(&phi->input_gradient, input_gradient_destroy);
}

void value_function_set_weights(ValueFunction *phi, const double *weights) {
  network_set_weights(phi->network, weights);
  if (phi->quadratic) network_set_weights(phi->quadratic, weights + network_get_weight_count(phi->network));
  value_function_invalidate_cache(phi);
}

void value_function_apply_gradient(ValueFunction *phi, double learning_rate, const double *gradient) {
  network_apply_gradient(phi->network, DESCENT_ADAM, learning_rate, gradient);
  if (phi->quadratic)
    network_apply_gradient(phi->quadratic, DESCENT_ADAM, learning_rate,
                           gradient + network_get_weight_count(phi->network));
  value_function_invalidate_cache(phi);
}

void value_function_reset_optimiser(ValueFunction *phi) {
  network_reset_optimiser(phi->network);
  if (phi->quadratic) network_reset_optimiser(phi->quadratic);
}

// The HJB equation

Expr value_function_substitute_gradient(const ValueFunction *phi, Expr e) {
  return expr_substitute(phi->problem->graph, e, phi->problem->space_count, phi->problem->control->gradient,
                         phi->gradient);
}

// Returns the derivative along column `source` of σ, given the partial derivatives with respect to the states.
static Expr differentiate_along_noise(const Problem *problem, const Expr *partials, int source) {
  Graph *graph = problem->graph;
  if (problem->control->diagonal) return expr_multiply(graph, problem->control->noise[source], partials[source]);
  Expr sum = expr_constant(graph, 0);
  for (int k = 0; k < problem->space_count; k++)
    sum = expr_add(graph, sum, expr_multiply(graph, problem_get_noise(problem, k, source), partials[k]));
  return sum;
}

// Returns row i of σσᵀ times row i of the Hessian of B + m n·x at fixed n. `partials` is workspace.
static Expr build_trace_row(const ValueFunction *phi, int i, Expr *partials) {
  const Problem *problem = phi->problem;
  const Control *control = problem->control;
  Graph *graph = problem->graph;
  const int first = control->diagonal ? i : 0, count = control->diagonal ? 1 : problem->space_count;
  expr_compute_gradient(graph, phi->gradient[i], count, control->states + first, partials + first);
  Expr sum = expr_constant(graph, 0);
  for (int source = first; source < (control->diagonal ? i + 1 : control->noise_count); source++) {
    sum = expr_add(graph, sum,
                   expr_multiply(graph, problem_get_noise(problem, i, source),
                                 differentiate_along_noise(problem, partials, source)));
  }
  return sum;
}

Expr value_function_build_hjb_residual(const ValueFunction *phi) {
  const Problem *problem = phi->problem;
  Graph *graph = problem->graph;
  const Expr first_order_terms =
      expr_add(graph, phi->time_derivative, value_function_substitute_gradient(phi, problem->control->hamiltonian));
  if (problem->control->noise_count == 0) return first_order_terms;
  g_autofree Expr *partials = g_new(Expr, problem->space_count);
  Expr trace = expr_multiply(graph, phi->terms.amplitude, phi->outputs[1 + phi->feature_count]);
  for (int i = 0; i < problem->space_count; i++) trace = expr_add(graph, trace, build_trace_row(phi, i, partials));
  return expr_add(graph, first_order_terms, expr_multiply(graph, expr_constant(graph, 0.5), trace));
}

TraceDirections value_function_build_directions(const ValueFunction *phi, GArray *entries) {
  const Problem *problem = phi->problem;
  const size_t state_count = problem->space_count;
  g_autofree Expr *jacobian = g_new(Expr, phi->feature_count * state_count);
  for (int i = 0; i < phi->feature_count; i++)
    expr_compute_gradient(problem->graph, value_function_get_features(phi)[i], (int)state_count,
                          problem->control->states, jacobian + i * state_count);
  TraceDirections directions = {.offsets = g_new0(int, problem->control->noise_count + 1)};
  GArray *inputs = g_array_new(FALSE, FALSE, sizeof(int));
  for (int source = 0; source < problem->control->noise_count; source++) {
    for (int i = 0; i < phi->feature_count; i++) {
      const Expr entry = differentiate_along_noise(problem, jacobian + i * state_count, source);
      if (expr_is_zero(problem->graph, entry)) continue;
      g_array_append_val(entries, entry);
      g_array_append_val(inputs, i);
    }
    if ((int)inputs->len > directions.offsets[directions.count])
      directions.offsets[++directions.count] = (int)inputs->len;
  }
  directions.input_indices = (int *)(void *)g_array_free(inputs, FALSE);
  return directions;
}

// Evaluation

static void copy_rows(int row_count, int count, const double *from, size_t from_stride, double *to, size_t to_stride) {
  for (int row = 0; row < row_count; row++) memcpy(to + row * to_stride, from + row * from_stride, count * sizeof *to);
}

void value_function_evaluate(ValueFunction *phi, double time, int point_count, const double *states, double *values,
                             double *time_derivatives) {
  const int state_count = phi->problem->space_count, capacity = MIN(point_count, BLOCK_SIZE);
  g_autofree double *time_inputs = g_new(double, phi->time_input_count), *block = g_new(double, state_count *capacity),
                    *results = g_new(double, (1 + state_count) * capacity);
  g_autofree double *features = g_new(double, phi->feature_count *capacity),
                    *outputs = g_new(double, (1 + phi->feature_count) * capacity);
  if (!phi->input_gradient)
    phi->input_gradient = input_gradient_create(phi->network, BLOCK_SIZE, 1, (TraceDirections){});
  value_ansatz_compute_time_inputs(phi->problem, &phi->ansatz, time, time_derivatives != nullptr, time_inputs);
  const double *const *inputs = INPUTS(time_inputs, value_function_get_parameters(phi), block, outputs);
  for (int first = 0; first < point_count; first += BLOCK_SIZE) {
    const int block_size = MIN(BLOCK_SIZE, point_count - first);
    copy_rows(state_count, block_size, states + first, point_count, block, block_size);
    batch_function_run(phi->feature_function, block_size, inputs, OUTPUTS(features));
    input_gradient_run_forward(phi->input_gradient, 0, block_size, features, outputs);
    batch_function_run(phi->output_functions[0], block_size, inputs, OUTPUTS(results, results + block_size));
    copy_rows(1 + state_count, block_size, results, block_size, values + first, point_count);
    if (time_derivatives)
      batch_function_run(phi->output_functions[1], block_size, inputs, OUTPUTS(time_derivatives + first));
  }
}
