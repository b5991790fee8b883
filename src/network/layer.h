// The definitions that the CPU and GPU back ends share: dense layers, the chain rule terms of a jet, and the Adam and
// gradient descent updates of one weight.
#pragma once

#include "base/host_device.h"

enum { NETWORK_MAX_DEPTH = 32, JET_MAX_ORDER = 4 };

// Result files store these values. Log-cosh is log(2 cosh z).
typedef enum { ACTIVATION_TANH, ACTIVATION_SIN, ACTIVATION_SIGMOID, ACTIVATION_LOG_COSH, ACTIVATION_COUNT } Activation;

typedef struct {
  int fan_in, fan_out;
  int weights, biases;  // offsets in the array of weights
  bool skip;            // a residual connection adds its input to its output
} Layer;

// A term of Faà di Bruno's formula: adds coefficient · σ⁽ᵏ⁾ · Π z[factors[j]] to `channel`, where k = factor_count. See
// jet.h.
typedef struct {
  int channel, factor_count;
  int factors[JET_MAX_ORDER];  // channels
  double coefficient;
} JetTerm;

// The inputs whose jets may be nonzero in one channel. A derivative along an axis usually has just one.
typedef struct {
  int first, count;
} InputSpan;

// A neuron's channels in input_gradient_math.h: ż, q and J before the activation, and ȧ, a and A after it. Those from
// SLOPE_VALUE on are backpropagated together.
enum { SLOPE_TANGENT, SLOPE_VALUE, FIRST_DIRECTION };

typedef enum { DESCENT_ADAM, DESCENT_SGD } Descent;

#define ADAM_BETA1 0.9
#define ADAM_BETA2 0.999

typedef struct {
  Descent kind;
  double size;    // the learning rate, for Adam divided by 1 − β₁ᵗ
  double unbias;  // the bias correction of the second moment, 1 / (1 − β₂ᵗ)
} DescentStep;

// m ← β₁ m + (1 − β₁) g,  v ← β₂ v + (1 − β₂) g²,  w ← w − rate m̂ / (√v̂ + ε), where a hat divides by 1 − βᵗ.
INLINE_FUNCTION void apply_adam_update(DescentStep step, double gradient, double *first_moment, double *second_moment,
                                       double *weight) {
  const double epsilon = 1e-8;
  *first_moment = ADAM_BETA1 * *first_moment + (1 - ADAM_BETA1) * gradient;
  *second_moment = ADAM_BETA2 * *second_moment + (1 - ADAM_BETA2) * gradient * gradient;
  *weight -= step.size * *first_moment / (sqrt(step.unbias * *second_moment) + epsilon);
}

// One step of either optimiser. Plain gradient descent does not modify the moments.
INLINE_FUNCTION void apply_descent_step(DescentStep step, double gradient, double *first_moment, double *second_moment,
                                        double *weight) {
  if (step.kind == DESCENT_ADAM)
    apply_adam_update(step, gradient, first_moment, second_moment, weight);
  else
    *weight -= step.size * gradient;
}
