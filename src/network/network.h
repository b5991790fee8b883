// Fully connected neural networks (MLP and ResNet) on blocks of points: forward propagation of jets (Taylor-mode
// automatic differentiation), backpropagation, and the Jacobian with respect to the weights.
//
//   a₁ = σ(W₁ x + b₁),   aₗ = σ(Wₗ aₗ₋₁ + bₗ) [+ aₗ₋₁ in a ResNet, between equal widths],   y = W a + b.
//
// The weights are one array: for each layer, W in row-major order and then b. All arrays in this interface are double,
// whatever the working precision.
#pragma once

#include <stddef.h>

#include "network/jet.h"
#include "network/random.h"

// Result files store these values, so their order is fixed.
typedef enum { ARCHITECTURE_MLP, ARCHITECTURE_RESNET, ARCHITECTURE_COUNT } Architecture;
typedef enum { PRECISION_SINGLE, PRECISION_DOUBLE } Precision;

typedef struct {
  Architecture architecture;
  Activation activation;
  int input_count, output_count;
  int depth;                      // number of hidden layers
  int widths[NETWORK_MAX_DEPTH];  // [depth]
} NetworkShape;

size_t network_shape_count_weights(const NetworkShape *shape);

// A network owns its weights, which are initially zero, and the state of its optimiser.
typedef struct Network Network;

Network *network_create(const NetworkShape *shape, Precision precision);
void network_destroy(Network *network);
const NetworkShape *network_get_shape(const Network *network);
int network_get_weight_count(const Network *network);
const double *network_get_weights(const Network *network);
void network_set_weights(Network *network, const double *weights);

// Glorot (Xavier) initialisation: weights are normal with variance gain² · 2 / (fan_in + fan_out), and biases are
// normal.
typedef struct {
  double first_gain, last_gain;  // of the first layer and of the output layer; 1 elsewhere
  double bias_deviation;         // standard deviation in the hidden layers; output biases are zero
} WeightInitialisation;
static const WeightInitialisation GLOROT_NORMAL = {1, 1, 0};

void network_initialise(Network *network, WeightInitialisation initialization, RandomStream stream);
// Function-preserving widening: copies `narrow` into `network` so that both compute the same function. `narrow` must
// have the same depth and no wider layer, and in a ResNet the same skip connections. The additional neurons keep their
// incoming weights and have zero weights into the original neurons.
void network_embed(Network *network, const Network *narrow);

// Takes one step of Adam (β₁ = 0.9, β₂ = 0.999, ε = 1e-8) or of gradient descent with gradient[weight_count].
void network_apply_gradient(Network *network, Descent optimiser, double learning_rate, const double *gradient);
void network_reset_optimiser(Network *network);
// Adam's state: moments[2][weight_count] and the step count, which the getter returns. If that is 0, `moments` is not
// accessed.
int network_get_moments(const Network *network, double *moments);
void network_set_moments(Network *network, int step_count, const double *moments);

// Workspace for propagating one kind of jet through a network. The network and the jet must outlive it.
typedef struct JetPropagator JetPropagator;

// spans[channel] selects the inputs that are nonzero in each channel. The input rows of the propagator are those spans
// concatenated, and its output rows are [output][channel]. Each row is an array over the points of a block.
JetPropagator *propagator_create(const Network *network, const Jet *jet, const InputSpan *spans);
void propagator_destroy(JetPropagator *propagator);
// Returns the maximum number of points in a block, which is chosen so that the workspace fits in cache.
int propagator_get_capacity(const JetPropagator *propagator);

// Computes outputs[output row][point_count] from inputs[input row][point_count]. Null rows of `outputs` are skipped.
void propagator_run_forward(JetPropagator *propagator, int point_count, const double *const *inputs,
                            double *const *outputs);

// The next two functions differentiate the latest forward pass, and may be called repeatedly. `adjoints` holds
// ∂f/∂(output row) for a scalar function f of each point; a null row is zero.
//
// Adds Σ ∂f/∂weights over the points to `gradient`, and stores ∂f/∂(input row) in `input_adjoints`. Either may be null.
void propagator_run_backward(JetPropagator *propagator, const double *const *adjoints, double *gradient,
                             double *const *input_adjoints);
// Stores ∂f/∂weight of each point in jacobian[weight * stride + point], or adds it there if `accumulate` is set.
void propagator_compute_jacobian(JetPropagator *propagator, const double *const *adjoints, bool accumulate,
                                 size_t stride, double *jacobian);
