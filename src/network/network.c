// Storage, initialisation and optimiser steps of a network. Propagation is delegated to the back end.
#include "network/network.h"

#include <glib.h>
#include <math.h>
#include <string.h>

#include "network/backend.h"

static int get_fan_in(const NetworkShape *shape, int layer) {
  return layer == 0 ? shape->input_count : shape->widths[layer - 1];
}

static int get_fan_out(const NetworkShape *shape, int layer) {
  return layer == shape->depth ? shape->output_count : shape->widths[layer];
}

size_t network_shape_count_weights(const NetworkShape *shape) {
  size_t count = 0;
  for (int layer = 0; layer <= shape->depth; layer++)
    count += (size_t)(get_fan_in(shape, layer) + 1) * get_fan_out(shape, layer);
  return count;
}

Network *network_create(const NetworkShape *shape, Precision precision) {
  Network *network = g_new0(Network, 1);
  network->shape = *shape;
  network->backend = precision == PRECISION_SINGLE ? &propagator_backend_single : &propagator_backend_double;
  for (int l = 0; l <= shape->depth; l++) {
    Layer *layer = &network->layers[l];
    *layer =
        (Layer){.fan_in = get_fan_in(shape, l), .fan_out = get_fan_out(shape, l), .weights = network->weight_count};
    layer->biases = layer->weights + layer->fan_in * layer->fan_out;
    layer->skip =
        shape->architecture == ARCHITECTURE_RESNET && l > 0 && l < shape->depth && layer->fan_in == layer->fan_out;
    network->weight_count = layer->biases + layer->fan_out;
  }
  network->weights = g_new0(double, network->weight_count);
  network->working_weights = g_malloc0_n(network->weight_count, network->backend->real_size);
  return network;
}

void network_destroy(Network *network) {
  if (!network) return;
  if (network->mirror) network->mirror->destroy(network->mirror);
  g_free(network->mean);
  g_free(network->squares);
  g_free(network->weights);
  g_free(network->working_weights);
  g_free(network);
}

const NetworkShape *network_get_shape(const Network *network) { return &network->shape; }
int network_get_weight_count(const Network *network) { return network->weight_count; }

static void propagate_weight_change(Network *network) {
  network->backend->convert(network->weight_count, network->weights, network->working_weights);
  if (network->mirror) network->mirror->state = MIRROR_STALE;
}

void network_synchronise(const Network *network) {
  NetworkMirror *mirror = network->mirror;
  if (!mirror || mirror->state != MIRROR_NEWER) return;
  mirror->download(mirror, (Network *)network);
  propagate_weight_change((Network *)network);
  mirror->state = MIRROR_CURRENT;
}

const double *network_get_weights(const Network *network) {
  network_synchronise(network);
  return network->weights;
}

void network_set_weights(Network *network, const double *weights) {
  network_synchronise(network);
  memmove(network->weights, weights, network->weight_count * sizeof *weights);
  propagate_weight_change(network);
}

void network_initialise(Network *network, WeightInitialisation initialization, RandomStream stream) {
  const int depth = network->shape.depth;
  network_synchronise(network);
  for (int l = 0; l <= depth; l++) {
    const Layer *layer = &network->layers[l];
    const double gain = l == 0 ? initialization.first_gain : l == depth ? initialization.last_gain : 1;
    const double deviation = gain * sqrt(2.0 / (layer->fan_in + layer->fan_out));
    for (int i = layer->weights; i < layer->biases; i++) network->weights[i] = deviation * random_normal(stream, i);
    for (int i = layer->biases; i < layer->biases + layer->fan_out; i++)
      network->weights[i] = l < depth ? initialization.bias_deviation * random_normal(stream, i) : 0;
  }
  propagate_weight_change(network);
}

void network_embed(Network *network, const Network *narrow) {
  network_synchronise(network);
  network_synchronise(narrow);
  for (int l = 0; l <= network->shape.depth; l++) {
    const Layer *to = &network->layers[l], *from = &narrow->layers[l];
    for (int row = 0; row < from->fan_out; row++) {
      for (int k = 0; k < to->fan_in; k++)
        network->weights[to->weights + row * to->fan_in + k] =
            k < from->fan_in ? narrow->weights[from->weights + row * from->fan_in + k] : 0;
      network->weights[to->biases + row] = narrow->weights[from->biases + row];
    }
  }
  propagate_weight_change(network);
}

DescentStep network_begin_step(Network *network, Descent descent, double learning_rate) {
  if (descent != DESCENT_ADAM) return (DescentStep){descent, learning_rate, 1};
  const int step = ++network->descent_steps;
  if (!network->mean) {
    network->mean = g_new0(double, network->weight_count);
    network->squares = g_new0(double, network->weight_count);
  }
  return (DescentStep){descent, learning_rate / (1 - pow(ADAM_BETA1, step)), 1 / (1 - pow(ADAM_BETA2, step))};
}

static void apply_adam_step(Network *network, DescentStep step, const double *restrict gradient) {
  const int count = network->weight_count;
  double *restrict mean = network->mean, *restrict squares = network->squares, *restrict weights = network->weights;
  for (int i = 0; i < count; i++) apply_adam_update(step, gradient[i], mean + i, squares + i, weights + i);
}

void network_apply_gradient(Network *network, Descent descent, double learning_rate, const double *gradient) {
  network_synchronise(network);
  const DescentStep step = network_begin_step(network, descent, learning_rate);
  if (descent == DESCENT_ADAM)
    apply_adam_step(network, step, gradient);
  else
    for (int i = 0; i < network->weight_count; i++) network->weights[i] -= learning_rate * gradient[i];
  propagate_weight_change(network);
}

void network_reset_optimiser(Network *network) {
  network_synchronise(network);
  g_clear_pointer(&network->mean, g_free);
  g_clear_pointer(&network->squares, g_free);
  network->descent_steps = 0;
  if (network->mirror) network->mirror->state = MIRROR_STALE;
}

int network_get_moments(const Network *network, double *moments) {
  const size_t count = network->weight_count;
  if (!network->mean) return 0;
  network_synchronise(network);
  memcpy(moments, network->mean, count * sizeof *moments);
  memcpy(moments + count, network->squares, count * sizeof *moments);
  return network->descent_steps;
}

void network_set_moments(Network *network, int step_count, const double *moments) {
  const size_t count = network->weight_count;
  network_reset_optimiser(network);
  if (step_count <= 0) return;
  network->mean = g_memdup2(moments, count * sizeof *moments);
  network->squares = g_memdup2(moments + count, count * sizeof *moments);
  network->descent_steps = step_count;
}

JetPropagator *propagator_create(const Network *network, const Jet *jet, const InputSpan *spans) {
  return network->backend->create(network, jet, spans);
}

void propagator_destroy(JetPropagator *propagator) {
  if (propagator) propagator->backend->destroy(propagator);
}

int propagator_get_capacity(const JetPropagator *propagator) { return propagator->capacity; }

void propagator_run_forward(JetPropagator *propagator, int count, const double *const *inputs, double *const *outputs) {
  network_synchronise(propagator->network);
  propagator->backend->forward(propagator, count, inputs, outputs);
}

void propagator_run_backward(JetPropagator *propagator, const double *const *adjoints, double *gradient,
                             double *const *input_adjoints) {
  propagator->backend->backward(propagator, adjoints, gradient, input_adjoints);
}

void propagator_compute_jacobian(JetPropagator *propagator, const double *const *adjoints, bool accumulate,
                                 size_t stride, double *jacobian) {
  propagator->backend->jacobian(propagator, adjoints, accumulate, stride, jacobian);
}
