// Jets: the derivatives that are propagated through a network together with its values (Taylor-mode automatic
// differentiation).
//
// A jet has one channel for the value, one for each requested linear differential operator, and one for each lower
// derivative that the chain rule needs. For a = σ(z), Faà di Bruno's formula gives every channel as
//
//   a[c] = σ′ z[c] + Σ coefficient σ⁽ᵏ⁾ z[factor 1] … z[factor k],   k ≥ 2,
//
// so a Laplacian in d dimensions takes d + 2 channels (the forward Laplacian). A direction is only an index here: the
// jets of the inputs define it, and it may differ from point to point.
#pragma once

#include "network/layer.h"

typedef struct {
  double coefficient;
  int order;
  int directions[JET_MAX_ORDER];  // [order], ascending
} PartialDerivative;

// A linear combination of derivatives of order ≥ 1, or the identity, which is a single derivative of order 0.
typedef struct {
  int count;
  PartialDerivative *derivatives;
} DifferentialOperator;

typedef struct {
  int order;  // of the highest derivative
  int channel_count;
  DifferentialOperator *channels;  // [channel_count]; channel 0 is the value
  int term_count;
  JetTerm *terms;  // [term_count] the terms of Faà di Bruno's formula with k ≥ 2
} Jet;

// Creates the smallest jet that has a channel for each operator. The operators are copied.
Jet *jet_create(int operator_count, const DifferentialOperator *operators);
void jet_destroy(Jet *jet);

// Returns the index of the channel that carries `target`, or -1.
int jet_find_channel(const Jet *jet, DifferentialOperator target);

bool operator_is_equal(DifferentialOperator a, DifferentialOperator b);
