// The table of operations through which input_gradient.c calls the kernels of each precision.
#pragma once

#include "network/backend.h"
#include "network/input_gradient.h"

typedef struct {
  InputGradient *(*create)(const Network *network, int capacity, int slot_count, TraceDirections directions);
  void (*destroy)(InputGradient *input_gradient);
  void (*update_weights)(InputGradient *input_gradient);
  void (*forward)(InputGradient *input_gradient, int slot, int point_count, const double *inputs, double *outputs);
  void (*trace)(InputGradient *input_gradient, int slot, const double *entries, double *trace);
  void (*backward)(InputGradient *input_gradient, int slot, InputGradientAdjoints adjoints);
} InputGradientBackend;

extern const InputGradientBackend input_gradient_backend_single, input_gradient_backend_double;

// The first member of a back end's workspace.
struct InputGradient {
  const InputGradientBackend *backend;
};
