// Taylor-mode differentiation of an activation (Faà di Bruno's formula) and its adjoint, for one neuron.
//
// This is pointwise mathematics, for any back end: the including file supplies `Real`, `Lanes` (a vector of points, or
// one), `Coefficient` and the lanes_ functions. Channel c of a jet lies at [c * stride].
#pragma once

#include "network/layer.h"

// Returns the transcendental part of σ(z). It is separate from activation_finish because a CPU pipelines two short
// loops over the points better than one long loop.
INLINE_FUNCTION Lanes activation_begin(Activation kind, Lanes z) {
  if (kind == ACTIVATION_SIN) return lanes_sin(z);
  return lanes_decay_less_one(kind == ACTIVATION_SIGMOID ? z * (Real)0.5 : z);
}

// Returns σ(z) from the result of activation_begin, and replaces z by its seed: the value from which
// activation_derivative computes all derivatives of σ. The seed is z for sin, and otherwise a tanh.
INLINE_FUNCTION Lanes activation_finish(Activation kind, Lanes intermediate, Lanes *z) {
  const Lanes argument = *z;
  switch (kind) {
    case ACTIVATION_TANH:
      return *z = lanes_tanh(argument, intermediate);
    case ACTIVATION_SIGMOID:
      *z = lanes_tanh(argument, intermediate);
      return *z * (Real)0.5 + (Real)0.5;
    case ACTIVATION_LOG_COSH:
      *z = lanes_tanh(argument, intermediate);
      return lanes_log_two_cosh(argument, intermediate);
    default:
      return intermediate;
  }
}

// The k-th derivative of tanh, for k up to 5, in terms of t = tanh.
INLINE_FUNCTION Lanes tanh_derivative(int k, Lanes t) {
  const Lanes sech_squared = 1 - t * t;
  switch (k) {
    case 0:
      return t;
    case 1:
      return sech_squared;
    case 2:
      return -2 * t * sech_squared;
    case 3:
      return sech_squared * (4 - 6 * sech_squared);
    case 4:
      return t * sech_squared * (24 * sech_squared - 8);
    default:
      return sech_squared * (16 + 120 * sech_squared * (sech_squared - 1));
  }
}

// σ⁽ᵏ⁾ for k from 1 to 5.
INLINE_FUNCTION Lanes activation_derivative(Activation kind, int k, Lanes seed) {
  switch (kind) {
    case ACTIVATION_TANH:
      return tanh_derivative(k, seed);
    case ACTIVATION_SIGMOID:
      return tanh_derivative(k, seed) * ((Real)(32 >> k) * (Real)0x1p-6);
    case ACTIVATION_LOG_COSH:
      return tanh_derivative(k - 1, seed);
    default:
      return (k % 2 ? lanes_cos(seed) : lanes_sin(seed)) * (Real)(k % 4 < 2 ? 1 : -1);
  }
}

// A JetTerm, in the back end's precision.
typedef struct {
  int channel, factor_count;
  int factors[JET_MAX_ORDER];
  Coefficient coefficient;
} ChainTerm;

typedef struct {
  int order;  // an upper bound on the jet's order; at most 2 selects a faster path
  int channel_count, term_count;
  const ChainTerm *terms;
} ChainRule;

// Fills the channels of a = σ(z) after the first. z[0] holds the seed.
INLINE_FUNCTION void activation_jet(Activation kind, ChainRule rule, int stride, const Lanes *restrict z,
                                    Lanes *restrict a) {
  Lanes sigma[JET_MAX_ORDER + 1];
  UNROLLED for (int k = 1; k <= rule.order; k++) sigma[k] = activation_derivative(kind, k, z[0]);
  JET_LOOP for (int c = 1; c < rule.channel_count; c++) a[c * stride] = sigma[1] * z[c * stride];
  JET_LOOP for (int i = 0; i < rule.term_count; i++) {
    const ChainTerm *term = &rule.terms[i];
    const int k = rule.order <= 2 ? 2 : term->factor_count;
    Lanes product = (Real)term->coefficient * z[term->factors[0] * stride];
    JET_LOOP for (int j = 1; j < k; j++) product *= z[term->factors[j] * stride];
    a[term->channel * stride] += sigma[k] * product;
  }
}

// Computes all channels of a = σ(z), and replaces z[0] by its seed.
INLINE_FUNCTION void activation_apply(Activation kind, ChainRule rule, int stride, Lanes *z, Lanes *a) {
  a[0] = activation_finish(kind, activation_begin(kind, z[0]), z);
  activation_jet(kind, rule, stride, z, a);
}

// Computes the adjoint of z from that of a, for all channels.
INLINE_FUNCTION void activation_adjoint(Activation kind, ChainRule rule, int stride, const Lanes *restrict z,
                                        int adjoint_stride, const Lanes *restrict a_adjoint,
                                        Lanes *restrict z_adjoint) {
  Lanes sigma[JET_MAX_ORDER + 2], linear = lanes_of(0);
  UNROLLED for (int k = 1; k <= rule.order + 1; k++) sigma[k] = activation_derivative(kind, k, z[0]);
  JET_LOOP for (int c = 1; c < rule.channel_count; c++) {
    z_adjoint[c * adjoint_stride] = sigma[1] * a_adjoint[c * adjoint_stride];
    linear += a_adjoint[c * adjoint_stride] * z[c * stride];
  }
  Lanes value_adjoint = sigma[1] * a_adjoint[0] + sigma[2] * linear;
  JET_LOOP for (int i = 0; i < rule.term_count; i++) {
    const ChainTerm *term = &rule.terms[i];
    const int k = rule.order <= 2 ? 2 : term->factor_count;
    const Lanes weight = (Real)term->coefficient * a_adjoint[term->channel * adjoint_stride];
    JET_LOOP for (int j = 0; j < k; j++) {
      Lanes partial_product = weight;
      JET_LOOP for (int other = 0; other < k; other++) {
        if (other != j) partial_product *= z[term->factors[other] * stride];
      }
      z_adjoint[term->factors[j] * adjoint_stride] += sigma[k] * partial_product;
      if (j == 0) value_adjoint += sigma[k + 1] * partial_product * z[term->factors[0] * stride];
    }
  }
  z_adjoint[0] = value_adjoint;
}
