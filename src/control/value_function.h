// A value function Φ = B + m N(x) of value_ansatz.h: its weights, and its derivatives as expressions.
//
// In the expressions, N, its gradient n with respect to the features, and the trace of its Hessian along the noise are
// variables. So ∇Φ = ∇B + m ∇(n·x), and functions compiled from them run between the calls of input_gradient.h.
#pragma once

#include "control/value_ansatz.h"
#include "expr/batch_function.h"
#include "network/input_gradient.h"

typedef struct {
  const Problem *problem;
  ValueAnsatz ansatz;
  Network *network;
  Network *quadratic;  // A and b as one linear layer whose biases stay zero, or null
  ClosedLoop closed_loop;
  int time_input_count, parameter_count, feature_count;
  Expr *time_inputs, *parameters;
  Expr *outputs;  // [feature_count + 2] N, n and the trace
  ValueAnsatzTerms terms;
  Expr value, *gradient, time_derivative;  // Φ, ∇Φ and Φ_t
  BatchFunction *feature_function;         // (time inputs, parameters, states) → x
  BatchFunction *output_functions[2];      // (time inputs, parameters, states, N and n) → Φ and ∇Φ; and → Φ_t
  InputGradient *input_gradient;           // cached workspace of value_function_evaluate, or null
} ValueFunction;

// Takes ownership of the contents of `ansatz`. The input and output counts of `shape` are ignored. The weights are
// zero.
ValueFunction *value_function_create(const Problem *problem, ValueAnsatz *ansatz, NetworkShape shape,
                                     Precision precision);
void value_function_destroy(ValueFunction *phi);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ValueFunction, value_function_destroy)

// The weight vector holds the weights of the network, followed by those of the quadratic base.
int value_function_get_weight_count(const ValueFunction *phi);
void value_function_get_weights(const ValueFunction *phi, double *weights);
void value_function_set_weights(ValueFunction *phi, const double *weights);
void value_function_apply_gradient(ValueFunction *phi, double learning_rate, const double *gradient);
void value_function_reset_optimiser(ValueFunction *phi);
// Must be called after the weights are changed other than through this interface.
void value_function_invalidate_cache(ValueFunction *phi);
const double *value_function_get_parameters(const ValueFunction *phi);

// The leading input groups of every compiled function of Φ. The first two are uniform over the points.
#define VALUE_FUNCTION_GROUPS(phi)                                                              \
  {(phi)->time_input_count, (phi)->time_inputs}, {(phi)->parameter_count, (phi)->parameters}, { \
    (phi)->problem->space_count, (phi)->problem->control->states                                \
  }
static inline const Expr *value_function_get_features(const ValueFunction *phi) {
  return (const Expr *)(void *)phi->terms.features->data;
}

// Returns `e` with the variables for ∇Φ replaced by their expressions.
Expr value_function_substitute_gradient(const ValueFunction *phi, Expr e);

// Returns the residual of the HJB equation, Φ_t + ½ tr(σσᵀ∇²Φ) + H.
Expr value_function_build_hjb_residual(const ValueFunction *phi);
// Returns the sparsity pattern of (∂x/∂z) σ, whose columns are the directions of the Hessian trace, and appends its
// nonzero entries to `entries`. The caller frees the pattern's arrays.
TraceDirections value_function_build_directions(const ValueFunction *phi, GArray *entries);

// Computes Φ and ∇Φ as values[1 + state][point_count] at states[state][point_count], and Φ_t unless `time_derivatives`
// is null.
void value_function_evaluate(ValueFunction *phi, double time, int point_count, const double *states, double *values,
                             double *time_derivatives);
