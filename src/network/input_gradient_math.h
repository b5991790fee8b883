// The per-neuron formulas of input_gradient.h, shared by the CPU and the GPU. The including file defines the types and
// functions that activation.h requires.
//
// With z = W x + b and a = σ(z) in a hidden layer, one backward pass gives g = ∂N/∂a and δ = σ′g. The directions are
// propagated forward as J = W A and A = σ′J, and the trace is Σ g σ″ q over all neurons, with q = Σⱼ Jⱼ².
//
// The adjoint is the gradient of α N + v·n + s trace. Its last two terms are the output of one tangent, which starts as
// v and is propagated as ż = W ȧ and ȧ = σ′ż + s σ″q. The adjoints of ȧ and ż are g and δ, which are already known.
#pragma once

#include "network/activation.h"

typedef struct {
  Activation kind;
  int direction_count;      // 0 if there is no trace
  int stride;               // between channels
  bool feeds_hidden_layer;  // false in the last hidden layer
  bool skip;                // whether the layer has a skip connection
} NeuronRule;

// Maps NaN and values near the overflow of float to zero, so that one diverged path cannot contaminate a gradient.
INLINE_FUNCTION Real sanitize_value(double value) { return (Real)(fabs(value) < 1e30 ? value : 0); }

// Stores q in `z` and A in `a`, and returns the neuron's term of the trace. `skip_input` is A of the previous layer.
INLINE_FUNCTION Lanes neuron_propagate_trace(NeuronRule rule, Lanes seed, Lanes g, Lanes *z, const Lanes *skip_input,
                                             Lanes *a) {
  const int end = (FIRST_DIRECTION + rule.direction_count) * rule.stride;
  const Lanes derivative = activation_derivative(rule.kind, 1, seed);
  Lanes q = lanes_of(0);
  for (int c = FIRST_DIRECTION * rule.stride; c < end; c += rule.stride) {
    q += z[c] * z[c];
    if (rule.feeds_hidden_layer) a[c] = rule.skip ? derivative * z[c] + skip_input[c] : derivative * z[c];
  }
  z[SLOPE_VALUE * rule.stride] = q;
  return g * activation_derivative(rule.kind, 2, seed) * q;
}

// Returns ȧ, excluding the contribution of a skip connection.
INLINE_FUNCTION Lanes neuron_compute_tangent(NeuronRule rule, Lanes seed, Lanes s, const Lanes *z) {
  Lanes tangent = activation_derivative(rule.kind, 1, seed) * z[SLOPE_TANGENT];
  if (rule.direction_count) tangent += s * activation_derivative(rule.kind, 2, seed) * z[SLOPE_VALUE * rule.stride];
  return tangent;
}

// J̄ = σ′Ā + 2 s g σ″J,   z̄ = σ′ā + g (σ″ż + s σ‴q) + σ″ Σⱼ ĀⱼJⱼ.   Ā is zero in the last hidden layer.
INLINE_FUNCTION void neuron_backpropagate(NeuronRule rule, Lanes seed, Lanes g, Lanes s, const Lanes *z,
                                          const Lanes *a_adjoint, Lanes *z_adjoint) {
  const int end = (FIRST_DIRECTION + rule.direction_count) * rule.stride;
  const Lanes first = activation_derivative(rule.kind, 1, seed), second = activation_derivative(rule.kind, 2, seed);
  Lanes linear = g * z[SLOPE_TANGENT], value = first * a_adjoint[SLOPE_VALUE * rule.stride];
  if (rule.direction_count) {
    const Lanes trace_factor = 2 * s * g * second;
    value += g * s * activation_derivative(rule.kind, 3, seed) * z[SLOPE_VALUE * rule.stride];
    for (int c = FIRST_DIRECTION * rule.stride; c < end; c += rule.stride) {
      if (rule.feeds_hidden_layer) linear += a_adjoint[c] * z[c];
      z_adjoint[c] = rule.feeds_hidden_layer ? first * a_adjoint[c] + trace_factor * z[c] : trace_factor * z[c];
    }
  }
  z_adjoint[SLOPE_TANGENT] = first * g;
  z_adjoint[SLOPE_VALUE * rule.stride] = value + second * linear;
}
