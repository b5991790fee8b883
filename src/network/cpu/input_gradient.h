// CPU kernels of network/input_gradient.h, in the notation of input_gradient_math.h. input_gradient_single.c and
// input_gradient_double.c each compile this file with their own REAL_BITS and BACKEND.
#pragma once

#include <glib.h>

#define TILE_COLUMNS 2
#include "network/cpu/packed_matrix.h"
#include "network/input_gradient_backend.h"

#include "network/input_gradient_math.h"

// The values of one layer that a forward pass records in its slot.
typedef struct {
  SimdPanel seeds, a, g;
} LayerTape;

typedef struct {
  InputGradient base;
  const Network *network;
  TraceDirections directions;
  int depth, slot_row_count;
  PackedMatrix forward[NETWORK_MAX_DEPTH], backward[NETWORK_MAX_DEPTH];  // W and Wᵀ
  int *point_counts;                                                     // [slot]
  SimdPanel tape;                 // for each slot: the inputs, then the LayerTape of each layer
  int point_count, vector_count;  // of the selected slot
  SimdPanel inputs;
  LayerTape layer_tapes[NETWORK_MAX_DEPTH];
  SimdPanel z[NETWORK_MAX_DEPTH];      // ż, q and J, each vector_count wide; overwritten by δ, z̄ and J̄
  SimdPanel x[NETWORK_MAX_DEPTH + 1];  // the input of each layer: ȧ, a and A
  SimdPanel a_adjoint;
  Lanes *strip;       // workspace of gemm_add_nt_transposing
  SimdPanel entries;  // nonzero entries of the directions
  SimdPanel scalars;  // forward: N or the trace; backward: the rows α and s
} CpuInputGradient;

static int get_width(const CpuInputGradient *cpu, int l) { return cpu->network->shape.widths[l]; }
static int get_input_count(const CpuInputGradient *cpu) { return cpu->network->shape.input_count; }
static int count_entries(const CpuInputGradient *cpu) {
  return cpu->directions.count ? cpu->directions.offsets[cpu->directions.count] : 0;
}
static int count_vectors(int count) {
  return (count + TILE_COLUMNS * LANE_COUNT - 1) / (TILE_COLUMNS * LANE_COUNT) * TILE_COLUMNS;
}
static SimdPanel get_channel(const CpuInputGradient *cpu, SimdPanel panel, int channel) {
  return panel_offset(panel, 0, channel * cpu->vector_count);
}
INLINE_FUNCTION Lanes *get_row(SimdPanel panel, int row) { return panel.data + row * panel.stride; }

static InputGradient *create_workspace(const Network *network, int capacity, int slot_count,
                                       TraceDirections directions) {
  CpuInputGradient *cpu = g_new(CpuInputGradient, 1);
  *cpu = (CpuInputGradient){.network = network,
                            .directions = directions,
                            .depth = network->shape.depth,
                            .point_counts = g_new(int, slot_count)};
  const int vector_count = count_vectors(capacity), column_count = vector_count * (FIRST_DIRECTION + directions.count);
  int max_width = 0;
  cpu->slot_row_count = get_input_count(cpu);
  cpu->x[0] = panel_create(get_input_count(cpu), vector_count * FIRST_DIRECTION);
  for (int l = 0; l < cpu->depth; l++) {
    cpu->z[l] = panel_create(get_width(cpu, l) + TILE_ROWS, column_count);
    cpu->x[l + 1] = panel_create(get_width(cpu, l), column_count);
    cpu->forward[l] = packed_create(get_width(cpu, l), network->layers[l].fan_in);
    cpu->backward[l] = packed_create(network->layers[l].fan_in, get_width(cpu, l));
    cpu->slot_row_count += 3 * get_width(cpu, l);
    max_width = MAX(max_width, get_width(cpu, l));
  }
  cpu->tape = (SimdPanel){
      g_aligned_alloc0((size_t)slot_count * cpu->slot_row_count, vector_count * sizeof(Lanes), CACHE_LINE_BYTES),
      vector_count};
  cpu->a_adjoint = panel_create(max_width, column_count);
  cpu->strip = g_aligned_alloc0((size_t)column_count * STRIP_LENGTH, sizeof(Lanes), CACHE_LINE_BYTES);
  cpu->entries = panel_create(count_entries(cpu), vector_count);
  cpu->scalars = panel_create(2, vector_count);
  return &cpu->base;
}

static void destroy_workspace(InputGradient *input_gradient) {
  CpuInputGradient *cpu = (CpuInputGradient *)input_gradient;
  const SimdPanel panels[] = {cpu->tape, cpu->a_adjoint, cpu->entries, cpu->scalars};
  for (size_t i = 0; i < G_N_ELEMENTS(panels); i++) g_aligned_free(panels[i].data);
  for (int l = 0; l < cpu->depth; l++) {
    g_aligned_free(cpu->z[l].data);
    g_free(cpu->forward[l].data);
    g_free(cpu->backward[l].data);
  }
  for (int l = 0; l <= cpu->depth; l++) g_aligned_free(cpu->x[l].data);
  g_aligned_free(cpu->strip);
  g_free(cpu->point_counts);
  g_free(cpu);
}

static const Real *get_layer_weights(const CpuInputGradient *cpu, int l) {
  return (const Real *)cpu->network->working_weights + cpu->network->layers[l].weights;
}
static const Real *get_layer_biases(const CpuInputGradient *cpu, int l) {
  return (const Real *)cpu->network->working_weights + cpu->network->layers[l].biases;
}

static StridedMatrix get_layer_matrix(const CpuInputGradient *cpu, int l) {
  const Layer *layer = &cpu->network->layers[l];
  return (StridedMatrix){get_layer_weights(cpu, l), layer->fan_out, layer->fan_in, layer->fan_in, 1};
}

static void pack_weights(InputGradient *input_gradient) {
  CpuInputGradient *cpu = (CpuInputGradient *)input_gradient;
  network_synchronise(cpu->network);
  for (int l = 0; l < cpu->depth; l++) {
    packed_fill(cpu->forward[l], get_layer_matrix(cpu, l));
    packed_fill(cpu->backward[l], matrix_transpose(get_layer_matrix(cpu, l)));
  }
}

static void select_slot(CpuInputGradient *cpu, int slot) {
  cpu->point_count = cpu->point_counts[slot];
  cpu->vector_count = count_vectors(cpu->point_count);
  cpu->inputs =
      (SimdPanel){cpu->tape.data + (ptrdiff_t)slot * cpu->slot_row_count * cpu->tape.stride, cpu->vector_count};
  for (int l = 0, row = get_input_count(cpu); l < cpu->depth; row += 3 * get_width(cpu, l++)) {
    const int width = get_width(cpu, l);
    cpu->layer_tapes[l] = (LayerTape){panel_offset(cpu->inputs, row, 0), panel_offset(cpu->inputs, row + width, 0),
                                      panel_offset(cpu->inputs, row + 2 * width, 0)};
  }
}

// Lanes past the last point are zeroed, so that they do not contribute to gradients.
static void load_rows(const CpuInputGradient *cpu, int row_count, const double *values, SimdPanel panel) {
  const int count = cpu->point_count;
  for (int row = 0; row < row_count; row++, values += count) {
    Real *reals = (Real *)get_row(panel, row);
    for (int i = 0; i < count; i++) reals[i] = sanitize_value(values[i]);
    for (int i = count; i < cpu->vector_count * LANE_COUNT; i++) reals[i] = 0;
  }
}

static void store_rows(const CpuInputGradient *cpu, int row_count, SimdPanel panel, double *values) {
  const int count = cpu->point_count;
  for (int row = 0; row < row_count; row++, values += count) {
    const Real *reals = (const Real *)get_row(panel, row);
    for (int i = 0; i < count; i++) values[i] = reals[i];
  }
}

static void copy_rows(int row_count, int column_count, SimdPanel from, SimdPanel to) {
  for (int row = 0; row < row_count; row++) {
    for (int v = 0; v < column_count; v++) get_row(to, row)[v] = get_row(from, row)[v];
  }
}

static void fill_rows(int row_count, int column_count, const Real *values, SimdPanel to) {
  for (int row = 0; row < row_count; row++) {
    for (int v = 0; v < column_count; v++) get_row(to, row)[v] = lanes_of(values ? values[row] : 0);
  }
}

// Value N and gradient n

// The rows of a LayerTape are contiguous, so each stage of the activation is a single loop.
INLINE_FUNCTION void activate_layer(Activation kind, const CpuInputGradient *cpu, int l) {
  Lanes *restrict seeds = cpu->layer_tapes[l].seeds.data, *restrict a = cpu->layer_tapes[l].a.data;
  const int size = get_width(cpu, l) * cpu->vector_count;
  const Lanes *skip_input = cpu->network->layers[l].skip ? cpu->layer_tapes[l - 1].a.data : nullptr;
  for (int i = 0; i < size; i++) a[i] = activation_begin(kind, seeds[i]);
  for (int i = 0; i < size; i++) {
    const Lanes value = activation_finish(kind, a[i], &seeds[i]);
    a[i] = skip_input ? value + skip_input[i] : value;
  }
}

// out = Wᵀ δ, plus g if the layer has a skip connection.
INLINE_FUNCTION void backpropagate_gradient(Activation kind, const CpuInputGradient *cpu, int l, SimdPanel out) {
  const LayerTape layer_tape = cpu->layer_tapes[l];
  const int vector_count = cpu->vector_count;
  const SimdPanel deltas = {cpu->a_adjoint.data, vector_count};
  for (int i = 0; i < get_width(cpu, l) * vector_count; i++)
    deltas.data[i] = activation_derivative(kind, 1, layer_tape.seeds.data[i]) * layer_tape.g.data[i];
  const bool skip = cpu->network->layers[l].skip;
  if (skip) copy_rows(get_width(cpu, l), vector_count, layer_tape.g, out);
  packed_multiply(cpu->backward[l], skip, vector_count, deltas, out);
}

INLINE_FUNCTION void compute_value_and_gradient(Activation kind, const CpuInputGradient *cpu) {
  const int last = cpu->depth - 1;
  for (int l = 0; l <= last; l++) {
    fill_rows(get_width(cpu, l), cpu->vector_count, get_layer_biases(cpu, l), cpu->layer_tapes[l].seeds);
    packed_multiply(cpu->forward[l], true, cpu->vector_count, l ? cpu->layer_tapes[l - 1].a : cpu->inputs,
                    cpu->layer_tapes[l].seeds);
    activate_layer(kind, cpu, l);
  }
  fill_rows(1, cpu->vector_count, get_layer_biases(cpu, last + 1), cpu->scalars);
  gemm_add(get_layer_matrix(cpu, last + 1), cpu->vector_count, cpu->layer_tapes[last].a, cpu->scalars);
  fill_rows(get_width(cpu, last), cpu->vector_count, get_layer_weights(cpu, last + 1), cpu->layer_tapes[last].g);
  for (int l = last; l >= 0; l--) backpropagate_gradient(kind, cpu, l, l ? cpu->layer_tapes[l - 1].g : cpu->x[0]);
}

// Executes `call` with `kind` as a compile-time constant, which specialises the kernel for each activation.
#define DISPATCH_ON_ACTIVATION(cpu, call) \
  UNROLLED for (Activation kind = 0; kind < ACTIVATION_COUNT; kind++) if ((cpu)->network->shape.activation == kind) call

static void run_forward(InputGradient *input_gradient, int slot, int count, const double *inputs, double *outputs) {
  CpuInputGradient *cpu = (CpuInputGradient *)input_gradient;
  cpu->point_counts[slot] = count;
  select_slot(cpu, slot);
  load_rows(cpu, get_input_count(cpu), inputs, cpu->inputs);
  DISPATCH_ON_ACTIVATION(cpu, compute_value_and_gradient(kind, cpu));
  store_rows(cpu, 1, cpu->scalars, outputs);
  store_rows(cpu, get_input_count(cpu), cpu->x[0], outputs + count);
}

// Trace of the Hessian

// J = W D in the first layer, for the sparse D.
static void project_directions(const CpuInputGradient *cpu) {
  const int *offsets = cpu->directions.offsets, *inputs = cpu->directions.input_indices;
  const int vector_count = cpu->vector_count, count = cpu->directions.count;
  for (int j = 0; j < get_width(cpu, 0); j++) {
    const Real *weights = get_layer_weights(cpu, 0) + j * get_input_count(cpu);
    Lanes *out = get_row(cpu->z[0], j) + FIRST_DIRECTION * vector_count;
    for (int m = 0; m < count; m++) {
      for (int v = 0; v < vector_count; v += TILE_COLUMNS) {
        Lanes sums[TILE_COLUMNS] = {};
        for (int e = offsets[m]; e < offsets[m + 1]; e++) {
          UNROLLED for (int i = 0; i < TILE_COLUMNS; i++) sums[i] +=
              weights[inputs[e]] * get_row(cpu->entries, e)[v + i];
        }
        UNROLLED for (int i = 0; i < TILE_COLUMNS; i++) *out++ = sums[i];
      }
    }
  }
}

INLINE_FUNCTION NeuronRule make_neuron_rule(Activation kind, const CpuInputGradient *cpu, int l, int direction_count) {
  return (NeuronRule){kind, direction_count, cpu->vector_count, l + 1 < cpu->depth, cpu->network->layers[l].skip};
}

// Adds the terms of layer l to `trace`.
INLINE_FUNCTION void add_layer_trace(Activation kind, const CpuInputGradient *cpu, int l, Lanes *trace) {
  const LayerTape layer_tape = cpu->layer_tapes[l];
  const NeuronRule rule = make_neuron_rule(kind, cpu, l, cpu->directions.count);
  for (int j = 0; j < get_width(cpu, l); j++) {
    Lanes *z = get_row(cpu->z[l], j), *a = get_row(cpu->x[l + 1], j);
    const Lanes *skip_input = rule.skip ? get_row(cpu->x[l], j) : a;
    for (int v = 0; v < rule.stride; v++)
      trace[v] += neuron_propagate_trace(rule, get_row(layer_tape.seeds, j)[v], get_row(layer_tape.g, j)[v], z + v,
                                         skip_input + v, a + v);
  }
}

static void compute_trace(InputGradient *input_gradient, int slot, const double *entries, double *trace) {
  CpuInputGradient *cpu = (CpuInputGradient *)input_gradient;
  select_slot(cpu, slot);
  load_rows(cpu, count_entries(cpu), entries, cpu->entries);
  fill_rows(1, cpu->vector_count, nullptr, cpu->scalars);
  project_directions(cpu);
  for (int l = 0; l < cpu->depth; l++) {
    if (l > 0) {
      packed_multiply(cpu->forward[l], false, cpu->directions.count * cpu->vector_count,
                      get_channel(cpu, cpu->x[l], FIRST_DIRECTION), get_channel(cpu, cpu->z[l], FIRST_DIRECTION));
    }
    DISPATCH_ON_ACTIVATION(cpu, add_layer_trace(kind, cpu, l, cpu->scalars.data));
  }
  store_rows(cpu, 1, cpu->scalars, trace);
}

// Adjoint. `direction_count` is 0 if the trace has no adjoint.

// Computes ȧ from ż, and stores a in the next channel. The last hidden layer stores α a + ȧ instead, whose sum over the
// points is w̄.
INLINE_FUNCTION void propagate_tangent(Activation kind, const CpuInputGradient *cpu, int l, int direction_count) {
  const LayerTape layer_tape = cpu->layer_tapes[l];
  const NeuronRule rule = make_neuron_rule(kind, cpu, l, direction_count);
  const int vector_count = cpu->vector_count;
  const Lanes *s = get_row(cpu->scalars, 1);
  for (int j = 0; j < get_width(cpu, l); j++) {
    const Lanes *z = get_row(cpu->z[l], j), *seeds = get_row(layer_tape.seeds, j), *values = get_row(layer_tape.a, j);
    Lanes *a = get_row(cpu->x[l + 1], j);
    for (int v = 0; v < vector_count; v++) {
      Lanes tangent = neuron_compute_tangent(rule, seeds[v], s[v], z + v);
      if (rule.skip) tangent += get_row(cpu->x[l], j)[v];
      a[v] = rule.feeds_hidden_layer ? tangent : cpu->scalars.data[v] * values[v] + tangent;
      if (rule.feeds_hidden_layer) a[SLOPE_VALUE * vector_count + v] = values[v];
    }
  }
}

INLINE_FUNCTION void backpropagate_activation(Activation kind, const CpuInputGradient *cpu, int l,
                                              int direction_count) {
  const LayerTape layer_tape = cpu->layer_tapes[l];
  const NeuronRule rule = make_neuron_rule(kind, cpu, l, direction_count);
  const Lanes *s = get_row(cpu->scalars, 1);
  for (int j = 0; j < get_width(cpu, l); j++) {
    const Lanes *a_adjoint = get_row(cpu->a_adjoint, j);
    Lanes *z = get_row(cpu->z[l], j);
    for (int v = 0; v < rule.stride; v++)
      neuron_backpropagate(rule, get_row(layer_tape.seeds, j)[v], get_row(layer_tape.g, j)[v], s[v], z + v,
                           a_adjoint + v, z + v);
  }
}

static void add_row_sums(const CpuInputGradient *cpu, int row_count, SimdPanel panel, double *sums) {
  for (int j = 0; j < row_count; j += 4) {
    Lanes totals[4] = {};
    for (int v = 0; v < cpu->vector_count; v++) {
      UNROLLED for (int i = 0; i < 4; i++) totals[i] += get_row(panel, j + i)[v];
    }
    add_lane_sums(totals, row_count - j, sums + j);
  }
}

// Adds the gradient of the output layer, and sets ā = α w.
static void backpropagate_output_layer(const CpuInputGradient *cpu, double *gradient) {
  const Layer *layer = &cpu->network->layers[cpu->depth];
  const SimdPanel last = cpu->x[cpu->depth];
  add_row_sums(cpu, layer->fan_in, last, gradient + layer->weights);
  add_row_sums(cpu, 1, cpu->scalars, gradient + layer->biases);
  gemm_store(matrix_transpose(get_layer_matrix(cpu, cpu->depth)), cpu->vector_count, cpu->scalars,
             get_channel(cpu, cpu->a_adjoint, SLOPE_VALUE));
}

// W̄ += J̄ Dᵀ for the sparse D, and D̄ = Wᵀ J̄.
static void backpropagate_directions(const CpuInputGradient *cpu, InputGradientAdjoints adjoints) {
  const int vector_count = cpu->vector_count, width = get_width(cpu, 0), inputs = get_input_count(cpu);
  for (int m = 0; m < cpu->directions.count; m++) {
    const SimdPanel column = get_channel(cpu, cpu->z[0], FIRST_DIRECTION + m);
    for (int e = cpu->directions.offsets[m]; e < cpu->directions.offsets[m + 1]; e++) {
      const int input = cpu->directions.input_indices[e];
      const Lanes *entry = get_row(cpu->entries, e);
      for (int j = 0; j < width; j += 4) {
        Lanes products[4] = {};
        double sums[4] = {};
        for (int v = 0; v < vector_count; v++) {
          UNROLLED for (int i = 0; i < 4; i++) products[i] += get_row(column, j + i)[v] * entry[v];
        }
        add_lane_sums(products, 4, sums);
        for (int i = 0; i < MIN(4, width - j); i++) adjoints.weights[(j + i) * inputs + input] += sums[i];
      }
      if (!adjoints.entries) continue;
      gemm_store((StridedMatrix){get_layer_weights(cpu, 0) + input, 1, width, 1, inputs}, vector_count, column,
                 cpu->a_adjoint);
      store_rows(cpu, 1, cpu->a_adjoint, adjoints.entries + (size_t)e * cpu->point_count);
    }
  }
}

static void backpropagate_layer(const CpuInputGradient *cpu, int l, int direction_count, double *gradient) {
  const Layer *layer = &cpu->network->layers[l];
  const int vector_count = cpu->vector_count,
            column_count = (FIRST_DIRECTION + (l ? direction_count : 0)) * vector_count;
  DISPATCH_ON_ACTIVATION(cpu, backpropagate_activation(kind, cpu, l, direction_count));
  const SimdPanel from = get_channel(cpu, cpu->z[l], SLOPE_VALUE), to = get_channel(cpu, cpu->a_adjoint, SLOPE_VALUE);
  double *weights = gradient + layer->weights;
  if (layer->fan_out < MIN_TRANSPOSING_ROWS || layer->fan_in < STRIP_LENGTH) {
    gemm_add_nt(layer->fan_out, cpu->z[l], layer->fan_in, cpu->x[l], column_count, weights, layer->fan_in);
  } else {
    gemm_add_nt_transposing(layer->fan_out, cpu->z[l], layer->fan_in, cpu->x[l], column_count, cpu->strip, weights);
  }
  add_row_sums(cpu, layer->fan_out, from, gradient + layer->biases);
  if (l == 0) return;
  packed_multiply(cpu->backward[l], layer->skip, vector_count, from, to);
  packed_multiply(cpu->backward[l], layer->skip && l + 1 < cpu->depth, direction_count * vector_count,
                  get_channel(cpu, from, 1), get_channel(cpu, to, 1));
}

static void run_backward(InputGradient *input_gradient, int slot, InputGradientAdjoints adjoints) {
  CpuInputGradient *cpu = (CpuInputGradient *)input_gradient;
  const int direction_count = adjoints.trace ? cpu->directions.count : 0, inputs = get_input_count(cpu);
  select_slot(cpu, slot);
  load_rows(cpu, 1, adjoints.outputs, cpu->scalars);
  if (direction_count) load_rows(cpu, 1, adjoints.trace, panel_offset(cpu->scalars, 1, 0));
  load_rows(cpu, inputs, adjoints.outputs + cpu->point_count, cpu->x[0]);
  copy_rows(inputs, cpu->vector_count, cpu->inputs, get_channel(cpu, cpu->x[0], SLOPE_VALUE));
  for (int l = 0; l < cpu->depth; l++) {
    packed_multiply(cpu->forward[l], false, cpu->vector_count, cpu->x[l], cpu->z[l]);
    DISPATCH_ON_ACTIVATION(cpu, propagate_tangent(kind, cpu, l, direction_count));
  }
  backpropagate_output_layer(cpu, adjoints.weights);
  for (int l = cpu->depth - 1; l >= 0; l--) backpropagate_layer(cpu, l, direction_count, adjoints.weights);
  if (direction_count) backpropagate_directions(cpu, adjoints);
  if (!adjoints.inputs) return;
  packed_multiply(cpu->backward[0], false, cpu->vector_count, get_channel(cpu, cpu->z[0], SLOPE_VALUE), cpu->x[0]);
  store_rows(cpu, inputs, cpu->x[0], adjoints.inputs);
}

const InputGradientBackend BACKEND = {create_workspace, destroy_workspace, pack_weights,
                                      run_forward,      compute_trace,     run_backward};
