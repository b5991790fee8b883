// Reverse-mode differentiation of a scalar network N with respect to its inputs: the gradient n = ∇N, a weighted trace
// of the Hessian, and the adjoints of N, n and the trace (double backpropagation). Jets need a channel for each input,
// whereas this gradient costs one backward pass for any number of inputs.
//
// Each forward pass is recorded in a slot of a tape, so that a whole path can be simulated first and differentiated
// afterwards. Arrays are [row][point_count]. Non-finite values are read as zero, so that one diverged path cannot
// contaminate the gradient of a batch.
#pragma once

#include "network/network.h"

// The sparsity pattern, in compressed column form, of the directions d₁ … dₘ in the trace Σ dⱼᵀ ∇²N dⱼ.
typedef struct {
  int count;
  int *offsets;        // [count + 1] index of the first nonzero entry of each direction
  int *input_indices;  // [entry] the network input that the entry multiplies
} TraceDirections;

typedef struct InputGradient InputGradient;

// Creates a workspace for blocks of up to `capacity` points. The network and the directions' arrays must outlive it.
InputGradient *input_gradient_create(const Network *network, int capacity, int slot_count, TraceDirections directions);
void input_gradient_destroy(InputGradient *input_gradient);
// Repacks the weights. Must be called after they change.
void input_gradient_update_weights(InputGradient *input_gradient);

// Computes outputs[1 + input][point_count], which is N and then n, and records the pass in `slot`.
void input_gradient_run_forward(InputGradient *input_gradient, int slot, int point_count, const double *inputs,
                                double *outputs);
// Computes trace[point_count] for the pass in `slot`, from the directions' nonzero entries[entry][point_count].
void input_gradient_compute_trace(InputGradient *input_gradient, int slot, const double *entries, double *trace);

typedef struct {
  const double *outputs;  // in: adjoints of N and n
  const double *trace;    // in: null, or the adjoint of the latest computed trace, which must be for the same slot
  double *weights;        // out: the gradient is added to this
  double *inputs;         // out: may be null
  double *entries;        // out: may be null
} InputGradientAdjoints;

// Backpropagates through the pass in `slot`. This overwrites the intermediate values of the trace.
void input_gradient_run_backward(InputGradient *input_gradient, int slot, InputGradientAdjoints adjoints);
