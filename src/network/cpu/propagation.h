// CPU kernels for the forward propagation of jets and for backpropagation on a block of points. propagation_single.c
// and propagation_double.c each compile this file with their own REAL_BITS and BACKEND.
//
// In names, `l` is a layer index and `v` is the index of the first SIMD vector of a strip.
#pragma once

#include <glib.h>

#include "network/backend.h"
#include "network/cpu/aligned_buffer.h"
#include "network/cpu/simd.h"

#include "network/activation.h"

// The largest number of unmixed second derivatives for which the activation kernels are specialised.
constexpr int MAX_SECOND_DERIVATIVES = 3;
// The target length of a panel row in SIMD vectors, for networks up to and above NARROW_WIDTH neurons wide.
constexpr int NARROW_WIDTH = 32;
constexpr int NARROW_ROW_LENGTH = 27;
constexpr int WIDE_ROW_LENGTH = 36;

typedef struct {
  JetPropagator base;
  ChainRule rule;
  int second_derivative_count;  // see count_second_derivatives
  InputSpan *spans;             // [channel]
  bool stores_z;                // if false, the adjoint needs only a, and z is temporary in one strip of a_adjoint
  int input_row_count;
  int point_count, vector_count;                         // of the current block; vectors are per channel
  SimdPanel inputs, input_adjoints;                      // [input row][vector]
  SimdPanel z[NETWORK_MAX_DEPTH], a[NETWORK_MAX_DEPTH];  // [neuron][channel][vector], before and after the activation
  SimdPanel z_adjoint, a_adjoint;                        // of the current layer; z_adjoint also holds the outputs
} CpuPropagator;

// The outputs of a backward pass. Null members are not computed.
typedef struct {
  double *gradient, *jacobian;
  size_t stride;
  bool accumulate;
} WeightDerivatives;

static void convert_to_real(int count, const double *weights, void *working) {
  for (int i = 0; i < count; i++) ((Real *)working)[i] = (Real)weights[i];
}

static ChainRule chain_rule_create(const Jet *jet) {
  ChainTerm *terms = g_new(ChainTerm, jet->term_count);
  for (int i = 0; i < jet->term_count; i++) {
    const JetTerm *term = &jet->terms[i];
    terms[i] = (ChainTerm){term->channel, term->factor_count, .coefficient = (Real)term->coefficient};
    memcpy(terms[i].factors, term->factors, sizeof term->factors);
  }
  return (ChainRule){jet->order, jet->channel_count, jet->term_count, terms};
}

// The most common jets have specialised kernels: the value alone, and one operator with unmixed second derivatives
// along a few axes together with the first derivatives along those axes. Returns the number of such axes, or -1 for any
// other jet.
static int count_second_derivatives(const Jet *jet) {
  const int count = jet->term_count;
  if (count > MAX_SECOND_DERIVATIVES || jet->order > 2 || jet->channel_count != (count ? count + 2 : 1)) return -1;
  for (int i = 0; i < count; i++) {
    const JetTerm *term = &jet->terms[i];
    if (term->channel != jet->terms[0].channel || term->factors[0] != term->factors[1]) return -1;
  }
  return count;
}

// Returns the block size in SIMD vectors per channel. Rows must be long enough to amortise the horizontal sum that ends
// each weight's gradient, but longer rows exceed the cache. A wide network exceeds it in any case.
static int choose_vector_count(const NetworkShape *shape, int channel_count) {
  const int row_length = shape->widths[0] > NARROW_WIDTH ? WIDE_ROW_LENGTH : NARROW_ROW_LENGTH;
  return TILE_COLUMNS * MAX(1, row_length / (TILE_COLUMNS * channel_count));
}

static JetPropagator *create_propagator(const Network *network, const Jet *jet, const InputSpan *spans) {
  const NetworkShape *shape = &network->shape;
  const int vector_count = choose_vector_count(shape, jet->channel_count), columns = vector_count * jet->channel_count;
  CpuPropagator *cpu = g_new0(CpuPropagator, 1);
  cpu->base = (JetPropagator){network, network->backend, vector_count * LANE_COUNT};
  cpu->rule = chain_rule_create(jet);
  cpu->second_derivative_count = count_second_derivatives(jet);
  cpu->stores_z = shape->activation != ACTIVATION_TANH || shape->architecture != ARCHITECTURE_MLP || jet->order > 2;
  cpu->spans = g_memdup2(spans, jet->channel_count * sizeof *spans);
  for (int c = 0; c < jet->channel_count; c++) cpu->input_row_count += spans[c].count;
  cpu->inputs = panel_create(cpu->input_row_count, vector_count);
  cpu->input_adjoints = panel_create(cpu->input_row_count, vector_count);
  int max_width = shape->output_count;
  for (int l = 0; l < shape->depth; l++) {
    if (cpu->stores_z) cpu->z[l] = panel_create(shape->widths[l], columns);
    cpu->a[l] = panel_create(shape->widths[l], columns);
    max_width = MAX(max_width, shape->widths[l]);
  }
  cpu->z_adjoint = panel_create(max_width, columns);
  cpu->a_adjoint = panel_create(max_width, columns);
  return &cpu->base;
}

static void destroy_propagator(JetPropagator *propagator) {
  CpuPropagator *cpu = (CpuPropagator *)propagator;
  for (int l = 0; l < NETWORK_MAX_DEPTH; l++) {
    g_aligned_free(cpu->z[l].data);
    g_aligned_free(cpu->a[l].data);
  }
  g_aligned_free(cpu->inputs.data);
  g_aligned_free(cpu->input_adjoints.data);
  g_aligned_free(cpu->z_adjoint.data);
  g_aligned_free(cpu->a_adjoint.data);
  g_free((void *)cpu->rule.terms);
  g_free(cpu->spans);
  g_free(cpu);
}

// Lanes past the last point are zeroed, so that they do not contribute to gradients.
static void load_row(const CpuPropagator *cpu, const double *values, SimdPanel row) {
  Real *reals = (Real *)row.data;
  const int count = values ? cpu->point_count : 0;
  convert_to_real(count, values, reals);
  memset(reals + count, 0, (cpu->vector_count * LANE_COUNT - count) * sizeof(Real));
}

static void store_row(const CpuPropagator *cpu, SimdPanel row, Real offset, double *values) {
  const Real *reals = (const Real *)row.data;
  for (int i = 0; i < cpu->point_count; i++) values[i] = reals[i] + offset;
}

static int count_columns(const CpuPropagator *cpu) { return cpu->vector_count * cpu->rule.channel_count; }

static const Real *get_layer_biases(const CpuPropagator *cpu, int l) {
  return (const Real *)cpu->base.network->working_weights + cpu->base.network->layers[l].biases;
}

static StridedMatrix get_layer_matrix(const CpuPropagator *cpu, int l) {
  const Layer *layer = &cpu->base.network->layers[l];
  return (StridedMatrix){(const Real *)cpu->base.network->working_weights + layer->weights, layer->fan_out,
                         layer->fan_in, layer->fan_in, 1};
}

// Returns the columns of the first layer's matrix that multiply the inputs of one channel.
static StridedMatrix get_span_matrix(const CpuPropagator *cpu, int channel) {
  StridedMatrix matrix = get_layer_matrix(cpu, 0);
  matrix.data += cpu->spans[channel].first;
  matrix.column_count = cpu->spans[channel].count;
  return matrix;
}

// A strip is TILE_COLUMNS vectors of each channel, starting at vector v. Products and activations alternate on one
// strip, so that it stays in the L1 cache.
static SimdPanel get_z_strip(const CpuPropagator *cpu, int l, int v) {
  if (l == cpu->base.network->shape.depth) return panel_offset(cpu->z_adjoint, 0, v);
  return cpu->stores_z ? panel_offset(cpu->z[l], 0, v) : cpu->a_adjoint;
}

// Only a skip connection needs ā of the next layer, so an MLP reuses the first strip.
static SimdPanel get_a_adjoint_strip(const CpuPropagator *cpu, int v) {
  return panel_offset(cpu->a_adjoint, 0, cpu->base.network->shape.architecture == ARCHITECTURE_RESNET ? v : 0);
}

static void multiply_strip(const CpuPropagator *cpu, StridedMatrix matrix, bool accumulate, SimdPanel in,
                           SimdPanel out) {
  gemm_strips(matrix, accumulate, count_columns(cpu), cpu->vector_count, in, out);
}

// The adjoint of t = tanh z for jets up to second order. Since σ″ = −2tσ′ and σ‴ + 2tσ″ = −2σ′², it needs only a, not
// z.
INLINE_FUNCTION void backpropagate_tanh(ChainRule rule, int stride, const Lanes *restrict a,
                                        const Lanes *restrict a_adjoint, Lanes *restrict z_adjoint) {
  const Lanes t = a[0], derivative = tanh_derivative(1, t);
  Lanes sum = lanes_of(-0.0);  // −0 is the additive identity, so the compiler can remove the first addition
  for (int c = 1; c < rule.channel_count; c++) {
    z_adjoint[c * stride] = derivative * a_adjoint[c * stride];
    sum += a_adjoint[c * stride] * a[c * stride];
  }
  Lanes value_adjoint = derivative * a_adjoint[0] - (t + t) * sum;
  for (int i = 0; i < rule.term_count; i++) {
    const ChainTerm *term = &rule.terms[i];
    const int f = term->factors[0] * stride, g = term->factors[1] * stride;
    const Lanes weight = -2 * term->coefficient * a_adjoint[term->channel * stride], cross_factor = weight * t;
    z_adjoint[f] += cross_factor * a[g];
    z_adjoint[g] += cross_factor * a[f];
    value_adjoint += weight * a[f] * a[g];
  }
  z_adjoint[0] = value_adjoint;
}

// The last two modes are for a propagator that does not store z.
typedef enum { FORWARD, BACKWARD, FORWARD_TO_A, BACKWARD_FROM_A } PropagationMode;
INLINE_FUNCTION bool is_forward(PropagationMode mode) { return mode == FORWARD || mode == FORWARD_TO_A; }

// Applies the activation of one neuron to one vector of points. Forward: `stored` is z and `out` is a, whose first
// channel holds the first stage of the activation. Backward: `stored` is z or a, `in` is ā and `out` is z̄.
INLINE_FUNCTION void activate_vector(PropagationMode mode, Activation kind, ChainRule rule, int stride,
                                     Lanes *restrict stored, const Lanes *restrict in, Lanes *restrict out) {
  if (is_forward(mode)) {
    *out = activation_finish(kind, *out, stored);
    activation_jet(kind, rule, stride, stored, out);
  } else if (mode == BACKWARD) {
    activation_adjoint(kind, rule, stride, stored, stride, in, out);
  } else {
    backpropagate_tanh(rule, stride, stored, in, out);
  }
}

// The same on local copies, which stay in registers if `rule` is a compile-time constant. Channel c of the rule is at
// offsets[c].
INLINE_FUNCTION void activate_in_registers(PropagationMode mode, Activation kind, ChainRule rule,
                                           const ptrdiff_t *offsets, Lanes *stored, const Lanes *in, Lanes *out) {
  Lanes local_stored[MAX_SECOND_DERIVATIVES + 2], local_in[MAX_SECOND_DERIVATIVES + 2],
      local_out[MAX_SECOND_DERIVATIVES + 2] = {*out};
  UNROLLED for (int c = 0; c < rule.channel_count; c++) local_stored[c] = stored[offsets[c]],
                                                        local_in[c] = in[offsets[c]];
  activate_vector(mode, kind, rule, 1, local_stored, local_in, local_out);
  UNROLLED for (int c = 0; c < rule.channel_count; c++) out[offsets[c]] = local_out[c];
  if (mode == FORWARD) *stored = local_stored[0];
}

INLINE_FUNCTION void activate_strip(PropagationMode mode, Activation kind, ChainRule rule, const ptrdiff_t *offsets,
                                    const CpuPropagator *cpu, int l, int v) {
  const int vector_count = cpu->vector_count;
  const ptrdiff_t stride = cpu->a[l].stride, end = cpu->base.network->shape.widths[l] * stride;
  Lanes *a = cpu->a[l].data + v, *stored = mode == BACKWARD_FROM_A ? a : get_z_strip(cpu, l, v).data;
  Lanes *out = is_forward(mode) ? a : cpu->z_adjoint.data + v;
  const Lanes *in = get_a_adjoint_strip(cpu, v).data;
  const Real *bias = get_layer_biases(cpu, l);
  for (ptrdiff_t row = 0; is_forward(mode) && row < end; row += stride) {
    const Real neuron_bias = *bias++;
    UNROLLED for (int i = 0; i < TILE_COLUMNS; i++) a[row + i] = activation_begin(kind, stored[row + i] += neuron_bias);
  }
  for (ptrdiff_t row = 0; row < end; row += stride) {
    for (ptrdiff_t index = row; index < row + TILE_COLUMNS; index++) {
      if (offsets)
        activate_in_registers(mode, kind, rule, offsets, stored + index, in + index, out + index);
      else
        activate_vector(mode, kind, rule, vector_count, stored + index, in + index, out + index);
    }
  }
}

// Builds a compile-time rule with `count` second derivatives. Its channels are the value, the first derivatives and the
// operator.
INLINE_FUNCTION void activate_specialised(PropagationMode mode, Activation kind, int count, const CpuPropagator *cpu,
                                          int l, int v) {
  ChainTerm terms[MAX_SECOND_DERIVATIVES];
  ptrdiff_t offsets[MAX_SECOND_DERIVATIVES + 2] = {};
  UNROLLED for (int i = 0; i < count; i++) {
    const ChainTerm *term = &cpu->rule.terms[i];
    terms[i] = (ChainTerm){count + 1, 2, {i + 1, i + 1}, term->coefficient};
    offsets[i + 1] = term->factors[0] * cpu->vector_count;
    offsets[count + 1] = term->channel * cpu->vector_count;
  }
  activate_strip(mode, kind, (ChainRule){2, count ? count + 2 : 1, count, terms}, offsets, cpu, l, v);
}

INLINE_FUNCTION void dispatch_on_jet(PropagationMode mode, Activation kind, const CpuPropagator *cpu, int l, int v) {
  const ChainRule rule = cpu->rule;
  UNROLLED for (int count = 0; count <= MAX_SECOND_DERIVATIVES; count++) {
    if (cpu->second_derivative_count == count) activate_specialised(mode, kind, count, cpu, l, v);
  }
  if (cpu->second_derivative_count >= 0) return;
  if (mode < FORWARD_TO_A && rule.order > 2)
    activate_strip(mode, kind, (ChainRule){JET_MAX_ORDER, rule.channel_count, rule.term_count, rule.terms}, nullptr,
                   cpu, l, v);
  else
    activate_strip(mode, kind, (ChainRule){2, rule.channel_count, rule.term_count, rule.terms}, nullptr, cpu, l, v);
}

INLINE_FUNCTION void dispatch_on_activation(PropagationMode mode, const CpuPropagator *cpu, int l, int v) {
  if (!cpu->stores_z) {
    dispatch_on_jet(mode == FORWARD ? FORWARD_TO_A : BACKWARD_FROM_A, ACTIVATION_TANH, cpu, l, v);
    return;
  }
  UNROLLED for (int kind = 0; kind < ACTIVATION_COUNT; kind++) {
    if (cpu->base.network->shape.activation == (Activation)kind) dispatch_on_jet(mode, kind, cpu, l, v);
  }
}

[[gnu::noinline]] static void activate_forward(const CpuPropagator *cpu, int l, int v) {
  dispatch_on_activation(FORWARD, cpu, l, v);
}
[[gnu::noinline]] static void activate_backward(const CpuPropagator *cpu, int l, int v) {
  dispatch_on_activation(BACKWARD, cpu, l, v);
}

static void add_skip_connection(const CpuPropagator *cpu, int l, int v) {
  const ptrdiff_t stride = cpu->a[l].stride;
  for (int column = v; column < count_columns(cpu); column += cpu->vector_count) {
    const Lanes *from = cpu->a[l - 1].data + column;
    Lanes *to = cpu->a[l].data + column;
    for (int j = 0; j < cpu->base.network->shape.widths[l]; j++, from += stride, to += stride) {
      UNROLLED for (int i = 0; i < TILE_COLUMNS; i++) to[i] += from[i];
    }
  }
}

static void propagate_strip(const CpuPropagator *cpu, int v) {
  const Network *network = cpu->base.network;
  for (int c = 0, row = 0; c < cpu->rule.channel_count; row += cpu->spans[c++].count)
    gemm_store(get_span_matrix(cpu, c), TILE_COLUMNS, panel_offset(cpu->inputs, row, v),
               panel_offset(get_z_strip(cpu, 0, v), 0, c * cpu->vector_count));
  for (int l = 0; l < network->shape.depth; l++) {
    activate_forward(cpu, l, v);
    if (network->layers[l].skip) add_skip_connection(cpu, l, v);
    multiply_strip(cpu, get_layer_matrix(cpu, l + 1), false, panel_offset(cpu->a[l], 0, v), get_z_strip(cpu, l + 1, v));
  }
}

static void run_forward(JetPropagator *propagator, int count, const double *const *inputs, double *const *outputs) {
  CpuPropagator *cpu = (CpuPropagator *)propagator;
  const int depth = propagator->network->shape.depth, channel_count = cpu->rule.channel_count,
            tile = TILE_COLUMNS * LANE_COUNT;
  const int vector_count = (count + tile - 1) / tile * TILE_COLUMNS;
  cpu->point_count = count;
  cpu->vector_count = vector_count;
  for (int row = 0; row < cpu->input_row_count; row++) load_row(cpu, inputs[row], panel_offset(cpu->inputs, row, 0));
  for (int v = 0; v < vector_count; v += TILE_COLUMNS) propagate_strip(cpu, v);
  for (int o = 0; o < propagator->network->shape.output_count; o++)
    for (int c = 0; c < channel_count; c++)
      if (outputs[o * channel_count + c])
        store_row(cpu, panel_offset(cpu->z_adjoint, o, c * vector_count), c == 0 ? get_layer_biases(cpu, depth)[o] : 0,
                  outputs[o * channel_count + c]);
}

// ∂f/∂W = Σ z̄ aᵀ over channels and points, and ∂f/∂b = Σ z̄ over the points of the value channel.
static void add_layer_gradient(const CpuPropagator *cpu, int l, double *gradient) {
  const Layer *layer = &cpu->base.network->layers[l];
  double *weights = gradient + layer->weights;
  if (l > 0)
    gemm_add_nt(layer->fan_out, cpu->z_adjoint, layer->fan_in, cpu->a[l - 1], count_columns(cpu), weights,
                layer->fan_in);
  for (int c = 0, row = 0; l == 0 && c < cpu->rule.channel_count; row += cpu->spans[c++].count)
    gemm_add_nt(layer->fan_out, panel_offset(cpu->z_adjoint, 0, c * cpu->vector_count), cpu->spans[c].count,
                panel_offset(cpu->inputs, row, 0), cpu->vector_count, weights + cpu->spans[c].first, layer->fan_in);
  for (int j = 0; j < layer->fan_out; j += 4) {
    Lanes sums[4] = {};
    for (int v = 0; v < cpu->vector_count; v++) {
      UNROLLED for (int i = 0; i < 4; i++) sums[i] += *panel_offset(cpu->z_adjoint, j + i, v).data;
    }
    add_lane_sums(sums, layer->fan_out - j, gradient + layer->biases + j);
  }
}

// Stores one weight's Jacobian entries: Σ left[c] right[c] over the channels, for each point. `right` is null for a
// bias.
INLINE_FUNCTION void store_jacobian_entries(const CpuPropagator *cpu, int channel_count, const Lanes *left,
                                            const Lanes *right, bool accumulate, double *entries) {
  const int vector_count = cpu->vector_count;
  for (int v = 0, remaining = cpu->point_count; remaining > 0; v++, remaining -= LANE_COUNT, entries += LANE_COUNT) {
    Lanes sum = right ? left[v] * right[v] : left[v];
    for (int c = 1; c < channel_count; c++) sum += left[c * vector_count + v] * right[c * vector_count + v];
    if (remaining >= LANE_COUNT && !accumulate) {
      UNROLLED for (int lane = 0; lane < LANE_COUNT; lane++) entries[lane] = sum[lane];
    } else {
      for (int lane = 0; lane < MIN(remaining, LANE_COUNT); lane++)
        entries[lane] = accumulate ? entries[lane] + sum[lane] : sum[lane];
    }
  }
}

static void store_first_layer_jacobian(const CpuPropagator *cpu, const Lanes *adjoint, WeightDerivatives targets,
                                       double *entries) {
  for (int k = 0; !targets.accumulate && k < cpu->base.network->shape.input_count; k++)
    memset(entries + k * targets.stride, 0, cpu->point_count * sizeof *entries);
  for (int c = 0, row = 0; c < cpu->rule.channel_count; c++, adjoint += cpu->vector_count)
    for (int k = cpu->spans[c].first; k < cpu->spans[c].first + cpu->spans[c].count; k++, row++)
      store_jacobian_entries(cpu, 1, adjoint, panel_offset(cpu->inputs, row, 0).data, true,
                             entries + k * targets.stride);
}

static void store_layer_jacobian(const CpuPropagator *cpu, int l, WeightDerivatives targets) {
  const Layer *layer = &cpu->base.network->layers[l];
  for (int j = 0; j < layer->fan_out; j++) {
    const Lanes *adjoint = panel_offset(cpu->z_adjoint, j, 0).data;
    double *entries = targets.jacobian + (layer->weights + j * layer->fan_in) * targets.stride;
    if (l == 0) store_first_layer_jacobian(cpu, adjoint, targets, entries);
    for (int k = 0; l > 0 && k < layer->fan_in; k++)
      store_jacobian_entries(cpu, cpu->rule.channel_count, adjoint, panel_offset(cpu->a[l - 1], k, 0).data,
                             targets.accumulate, entries + k * targets.stride);
    store_jacobian_entries(cpu, 1, adjoint, nullptr, targets.accumulate,
                           targets.jacobian + (layer->biases + j) * targets.stride);
  }
}

// On return, z_adjoint holds the adjoint of the first layer.
static void backpropagate_layers(const CpuPropagator *cpu, const double *const *adjoints, WeightDerivatives targets) {
  const Network *network = cpu->base.network;
  const int channel_count = cpu->rule.channel_count;
  for (int o = 0; o < network->shape.output_count; o++)
    for (int c = 0; c < channel_count; c++)
      load_row(cpu, adjoints[o * channel_count + c], panel_offset(cpu->z_adjoint, o, c * cpu->vector_count));
  for (int l = network->shape.depth;; l--) {
    if (targets.gradient) add_layer_gradient(cpu, l, targets.gradient);
    if (targets.jacobian) store_layer_jacobian(cpu, l, targets);
    if (l == 0) return;
    for (int v = 0; v < cpu->vector_count; v += TILE_COLUMNS) {
      multiply_strip(cpu, matrix_transpose(get_layer_matrix(cpu, l)), network->layers[l].skip,
                     panel_offset(cpu->z_adjoint, 0, v), get_a_adjoint_strip(cpu, v));
      activate_backward(cpu, l - 1, v);
    }
  }
}

static void run_backward(JetPropagator *propagator, const double *const *adjoints, double *gradient,
                         double *const *input_adjoints) {
  const CpuPropagator *cpu = (CpuPropagator *)propagator;
  backpropagate_layers(cpu, adjoints, (WeightDerivatives){.gradient = gradient});
  if (!input_adjoints) return;
  for (int c = 0, row = 0; c < cpu->rule.channel_count; row += cpu->spans[c++].count)
    gemm_store(matrix_transpose(get_span_matrix(cpu, c)), cpu->vector_count,
               panel_offset(cpu->z_adjoint, 0, c * cpu->vector_count), panel_offset(cpu->input_adjoints, row, 0));
  for (int row = 0; row < cpu->input_row_count; row++)
    store_row(cpu, panel_offset(cpu->input_adjoints, row, 0), 0, input_adjoints[row]);
}

static void compute_jacobian(JetPropagator *propagator, const double *const *adjoints, bool accumulate, size_t stride,
                             double *entries) {
  backpropagate_layers((CpuPropagator *)propagator, adjoints,
                       (WeightDerivatives){.jacobian = entries, .stride = stride, .accumulate = accumulate});
}

const PropagatorBackend BACKEND = {sizeof(Real), convert_to_real, create_propagator, destroy_propagator,
                                   run_forward,  run_backward,    compute_jacobian};
