// Dispatches the calls of input_gradient.h to the CPU kernels of the network's precision.
#include "network/input_gradient_backend.h"

InputGradient *input_gradient_create(const Network *network, int capacity, int slot_count, TraceDirections directions) {
  const InputGradientBackend *backend =
      network->backend == &propagator_backend_single ? &input_gradient_backend_single : &input_gradient_backend_double;
  InputGradient *input_gradient = backend->create(network, capacity, slot_count, directions);
  input_gradient->backend = backend;
  input_gradient_update_weights(input_gradient);
  return input_gradient;
}

void input_gradient_destroy(InputGradient *input_gradient) {
  if (input_gradient) input_gradient->backend->destroy(input_gradient);
}

void input_gradient_update_weights(InputGradient *input_gradient) {
  input_gradient->backend->update_weights(input_gradient);
}

void input_gradient_run_forward(InputGradient *input_gradient, int slot, int point_count, const double *inputs,
                                double *outputs) {
  input_gradient->backend->forward(input_gradient, slot, point_count, inputs, outputs);
}

void input_gradient_compute_trace(InputGradient *input_gradient, int slot, const double *entries, double *trace) {
  input_gradient->backend->trace(input_gradient, slot, entries, trace);
}

void input_gradient_run_backward(InputGradient *input_gradient, int slot, InputGradientAdjoints adjoints) {
  input_gradient->backend->backward(input_gradient, slot, adjoints);
}
