// The private interface between network.c and the back ends: the CPU kernels of each precision, and the GPU.
#pragma once

#include "network/network.h"

// The operations of a JetPropagator (see network.h) in one precision.
typedef struct {
  size_t real_size;
  void (*convert)(int count, const double *weights, void *working_weights);
  JetPropagator *(*create)(const Network *network, const Jet *jet, const InputSpan *spans);
  void (*destroy)(JetPropagator *propagator);
  void (*forward)(JetPropagator *propagator, int count, const double *const *inputs, double *const *outputs);
  void (*backward)(JetPropagator *propagator, const double *const *adjoints, double *gradient,
                   double *const *input_adjoints);
  void (*jacobian)(JetPropagator *propagator, const double *const *adjoints, bool accumulate, size_t stride,
                   double *jacobian);
} PropagatorBackend;

extern const PropagatorBackend propagator_backend_single, propagator_backend_double;

// A copy of a network's weights and moments on another device, which can take optimiser steps there.
typedef struct NetworkMirror {
  enum { MIRROR_STALE, MIRROR_CURRENT, MIRROR_NEWER } state;
  void (*download)(struct NetworkMirror *mirror, Network *network);
  void (*destroy)(struct NetworkMirror *mirror);
} NetworkMirror;

struct Network {
  NetworkShape shape;
  const PropagatorBackend *backend;
  Layer layers[NETWORK_MAX_DEPTH + 1];  // the hidden ones, then the output layer
  int weight_count;
  double *weights;
  void *working_weights;   // the weights in the precision of the back end
  double *mean, *squares;  // Adam's moments, once it has taken a step
  int descent_steps;
  NetworkMirror *mirror;  // or null
};

// Downloads the weights and moments if those of the mirror are newer. Must precede any access to them.
void network_synchronise(const Network *network);
// Returns the coefficients of the next step. For Adam, increments the step count and allocates the moments if
// necessary.
DescentStep network_begin_step(Network *network, Descent descent, double learning_rate);

// The first member of a back end's workspace.
struct JetPropagator {
  const Network *network;
  const PropagatorBackend *backend;
  int capacity;  // the maximum number of points in a block
};
