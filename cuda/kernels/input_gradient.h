// network/input_gradient.h for a tile of points, by the threads of one block or cluster: the network's value and input
// gradient, the trace of its Hessian, and the adjoint of all three. Each pass starts after a barrier and ends with one.
//
// A layer is a product on tensor cores, a barrier, and a pointwise phase with a thread for each (point, neuron). Rows
// are ordered [channel][point], so any range of channels is one operand of a product.
#pragma once

#include "cuda/kernels/layer_product.h"
#include "network/input_gradient_math.h"

enum { CHANNEL_COUNT = FIRST_DIRECTION + DIRECTION_COUNT };
// The vectors that the forward pass records for each layer.
enum { RECORD_SEEDS, RECORD_ACTIVATIONS, RECORD_GRADIENTS };

// Runs the statement for each (point, neuron) of a tile. A thread has the same pairs in every loop of one width.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define FOR_NEURONS(point, neuron, width) \
  FOR_THREADS(item, TILE *(width))        \
  for (int point = TILE == 1 ? 0 : item / (width), neuron = item - point * (width), once = 1; once; once = 0)
// NOLINTEND(bugprone-macro-parentheses)

// Arrays

INLINE_FUNCTION RowArray make_rows(void *array, int first_row, int stride) {
  const RowArray rows = {(Real *)array + (size_t)first_row * stride, stride};
  return rows;
}

INLINE_FUNCTION Real *get_entry(RowArray rows, int point, int neuron) {
  return rows.data + point * rows.stride + neuron;
}

INLINE_FUNCTION RowArray get_inputs(const RolloutArgs *args, int channel) {
  return make_rows(get_workspace(args, WORKSPACE_INPUTS), channel * TILE, INPUT_STRIDE);
}

// All layers update their activations in place.
INLINE_FUNCTION RowArray get_activations(const RolloutArgs *args, int channel) {
  return make_rows(get_workspace(args, WORKSPACE_ACTIVATIONS), channel * TILE, STRIDE);
}

// So do the adjoints of the activations, in the same memory. A cluster alternates between two buffers, since a block
// may still read one layer's adjoints when another block writes the next.
INLINE_FUNCTION RowArray get_activation_adjoints(const RolloutArgs *args, int layer, int channel) {
  return get_activations(args, channel + (CLUSTER_SIZE > 1 && layer % 2 ? CHANNEL_COUNT - SLOPE_VALUE : 0));
}

INLINE_FUNCTION RowArray get_layer_inputs(const RolloutArgs *args, int layer, int channel) {
  return layer == 0 ? get_inputs(args, channel) : get_activations(args, channel);
}

// The backward pass replaces them by their adjoints.
INLINE_FUNCTION RowArray get_preactivations(const RolloutArgs *args, int layer, int channel) {
  return make_rows(get_workspace(args, WORKSPACE_PREACTIVATIONS), (layer * CHANNEL_COUNT + channel) * TILE, STRIDE);
}

INLINE_FUNCTION RowArray get_record(const RolloutArgs *args, int layer, int vector) {
  const int width = (RECORD_OFFSETS[layer + 1] - RECORD_OFFSETS[layer]) / 3;
  return make_rows((Real *)get_workspace(args, WORKSPACE_RECORDS) + RECORD_OFFSETS[layer] + vector * width, 0,
                   RECORD_STRIDE);
}

INLINE_FUNCTION RowArray get_recorded_inputs(const RolloutArgs *args, int layer) {
  if (layer > 0) return get_record(args, layer - 1, RECORD_ACTIVATIONS);
  return make_rows(get_workspace(args, WORKSPACE_RECORDS), 0, RECORD_STRIDE);
}

INLINE_FUNCTION NeuronRule get_neuron_rule(int layer) {
  const NeuronRule rule = {(Activation)ACTIVATION, DIRECTION_COUNT, TILE * STRIDE, layer + 1 < DEPTH,
                           LAYERS[layer].skip};
  return rule;
}

// Copies rows to global memory, where they are contiguous. `width` is a multiple of VECTOR_LENGTH.
INLINE_FUNCTION void store_rows(RowArray rows, int row_count, int width, Real *destination) {
  const int vector_count = width / VECTOR_LENGTH;
  FOR_CLUSTER(i, row_count * vector_count) {
    ((WideVector *)destination)[i] =
        *(const WideVector *)get_entry(rows, i / vector_count, i % vector_count * VECTOR_LENGTH);
  }
}

// The forward pass

// δ = σ′g of a layer goes to the rows of the tangent, which the forward pass does not use.
INLINE_FUNCTION void compute_delta(const RolloutArgs *args, int point, int neuron, Real seed, Real gradient) {
  *get_entry(get_activations(args, SLOPE_TANGENT), point, neuron) =
      activation_derivative((Activation)ACTIVATION, 1, seed) * gradient;
}

INLINE_FUNCTION void activate_layer(const RolloutArgs *args, int layer) {
  FOR_NEURONS(point, neuron, LAYERS[layer].fan_out) {
    Real *recorded_seed = get_entry(get_record(args, layer, RECORD_SEEDS), point, neuron);
    Real seed = *recorded_seed + get_weight_vector(args, layer)[neuron];
    const Real value = activation_finish((Activation)ACTIVATION, activation_begin((Activation)ACTIVATION, seed), &seed);
    *recorded_seed = seed;
    *get_entry(get_record(args, layer, RECORD_ACTIVATIONS), point, neuron) =
        LAYERS[layer].skip ? value + *get_entry(get_recorded_inputs(args, layer), point, neuron) : value;
    if (layer + 1 < DEPTH) continue;
    const Real gradient = get_weight_vector(args, DEPTH)[neuron];
    *get_entry(get_record(args, layer, RECORD_GRADIENTS), point, neuron) = gradient;
    compute_delta(args, point, neuron, seed, gradient);
  }
}

INLINE_FUNCTION void compute_output(const RolloutArgs *args) {
  const Real *weights = get_weight_vector(args, DEPTH);
  FOR_LAST_WARPS(point, TILE) {
    Real sum = 0;
    for (int neuron = get_lane(); neuron < LAYERS[DEPTH].fan_in; neuron += WARP_SIZE)
      sum += weights[neuron] * *get_entry(get_recorded_inputs(args, DEPTH), point, neuron);
    const double output = warp_sum(sum) + weights[LAYERS[DEPTH].fan_in];
    if (get_lane() == 0) get_slots(args, SLOTS_OUTPUTS)[point] = output;
  }
}

// From g of a layer to g of the layer below.
INLINE_FUNCTION void propagate_gradient(const RolloutArgs *args, int layer) {
  const RowArray gradients = get_record(args, layer - 1, RECORD_GRADIENTS);
  multiply_rows(args, layer, true, TILE, get_activations(args, SLOPE_TANGENT),
                LAYERS[layer].skip ? get_record(args, layer, RECORD_GRADIENTS).data : nullptr, gradients);
  sync_cluster();
  FOR_NEURONS(point, neuron, LAYERS[layer].fan_in) {
    compute_delta(args, point, neuron, *get_entry(get_record(args, layer - 1, RECORD_SEEDS), point, neuron),
                  *get_entry(gradients, point, neuron));
  }
  __syncthreads();
}

// From the features to N and n. Stores the records of the tile at `records`.
INLINE_FUNCTION void run_forward_pass(const RolloutArgs *args, Real *records) {
  const RowArray input_gradients = get_inputs(args, SLOPE_TANGENT);
  FOR_THREADS(i, FEATURE_COUNT * TILE) {
    *get_entry(get_recorded_inputs(args, 0), i % TILE, i / TILE) = sanitize_value(get_slots(args, SLOTS_FEATURES)[i]);
  }
  __syncthreads();
  UNROLLED for (int layer = 0; layer < DEPTH; layer++) {
    multiply_rows(args, layer, false, TILE, get_recorded_inputs(args, layer), nullptr,
                  get_record(args, layer, RECORD_SEEDS));
    sync_cluster();
    activate_layer(args, layer);
    __syncthreads();
  }
  UNROLLED for (int layer = DEPTH - 1; layer > 0; layer--) propagate_gradient(args, layer);
  store_rows(get_recorded_inputs(args, 0), 1, TILE * RECORD_STRIDE, records);
  compute_output(args);
  multiply_rows(args, 0, true, TILE, get_activations(args, SLOPE_TANGENT), nullptr, input_gradients);
  sync_cluster();
  FOR_THREADS(i, FEATURE_COUNT * TILE) {
    get_slots(args, SLOTS_OUTPUTS)[TILE + i] = *get_entry(input_gradients, i % TILE, i / TILE);
  }
  __syncthreads();
}

// The trace

// ENTRY_INDICES holds direction * TILE * INPUT_STRIDE + input for each nonzero entry of the directions.
INLINE_FUNCTION Real *get_direction_entry(const RolloutArgs *args, int entry, int point) {
  return get_entry(get_inputs(args, FIRST_DIRECTION), point, ENTRY_INDICES[entry]);
}

// Adjoints that an earlier tile left between the nonzero entries are cleared first.
INLINE_FUNCTION void load_directions(const RolloutArgs *args) {
  if (NEEDS_ENTRY_ADJOINTS) {
    FOR_THREADS(i, DIRECTION_COUNT * TILE * INPUT_STRIDE) get_inputs(args, FIRST_DIRECTION).data[i] = 0;
    __syncthreads();
  }
  FOR_THREADS(i, count_slots(SLOTS_ENTRIES) * TILE) {
    *get_direction_entry(args, i / TILE, i % TILE) = sanitize_value(get_slots(args, SLOTS_ENTRIES)[i]);
  }
  __syncthreads();
}

// From the entries of the directions to the trace. Each neuron's term waits in the row of its tangent.
INLINE_FUNCTION void run_trace_pass(const RolloutArgs *args, size_t tape_row) {
  load_directions(args);
  UNROLLED for (int layer = 0; layer < DEPTH; layer++) {
    const RowArray directions = get_layer_inputs(args, layer, FIRST_DIRECTION);
    multiply_rows(args, layer, false, DIRECTION_COUNT * TILE, directions, nullptr,
                  get_preactivations(args, layer, FIRST_DIRECTION));
    store_rows(directions, DIRECTION_COUNT * TILE, get_tape_width(layer),
               get_input_tape(&args->data, layer, tape_row + FIRST_DIRECTION * TILE));
    __syncthreads();
    FOR_NEURONS(point, neuron, LAYERS[layer].fan_out) {
      Real *z = get_entry(get_preactivations(args, layer, 0), point, neuron),
           *a = get_entry(get_activations(args, 0), point, neuron);
      z[SLOPE_TANGENT] = neuron_propagate_trace(
          get_neuron_rule(layer), *get_entry(get_record(args, layer, RECORD_SEEDS), point, neuron),
          *get_entry(get_record(args, layer, RECORD_GRADIENTS), point, neuron), z, a, a);
    }
    __syncthreads();
  }
  FOR_LAST_WARPS(point, TILE) {
    double sum = 0;
    UNROLLED for (int layer = 0; layer < DEPTH; layer++) {
      for (int neuron = get_lane(); neuron < LAYERS[layer].fan_out; neuron += WARP_SIZE)
        sum += *get_entry(get_preactivations(args, layer, SLOPE_TANGENT), point, neuron);
    }
    sum = warp_sum(sum);
    if (get_lane() == 0) get_slots(args, SLOTS_OUTPUTS)[(1 + FEATURE_COUNT) * TILE + point] = sum;
  }
  __syncthreads();
}

// The backward pass

// Output 0 is N, the next FEATURE_COUNT are n, and the last is the trace.
INLINE_FUNCTION Real get_output_adjoint(const RolloutArgs *args, int output, int point) {
  return sanitize_value(get_slots(args, SLOTS_OUTPUT_ADJOINTS)[output * TILE + point]);
}

INLINE_FUNCTION Real get_trace_adjoint(const RolloutArgs *args, int point) {
  return DIRECTION_COUNT > 0 ? get_output_adjoint(args, 1 + FEATURE_COUNT, point) : 0;
}

// In the last layer this starts the adjoints, with ā = α w. It ends without a barrier.
INLINE_FUNCTION void propagate_tangent(const RolloutArgs *args, int layer, size_t tape_row) {
  const RowArray tangents = get_layer_inputs(args, layer, SLOPE_TANGENT);
  __syncthreads();
  store_rows(tangents, TILE, get_tape_width(layer),
             get_input_tape(&args->data, layer, tape_row + SLOPE_TANGENT * TILE));
  store_rows(get_recorded_inputs(args, layer), TILE, get_tape_width(layer),
             get_input_tape(&args->data, layer, tape_row + SLOPE_VALUE * TILE));
  multiply_rows(args, layer, false, TILE, tangents, nullptr, get_preactivations(args, layer, SLOPE_TANGENT));
  sync_cluster();
  FOR_NEURONS(point, neuron, LAYERS[layer].fan_out) {
    Real *tangent = get_entry(get_activations(args, SLOPE_TANGENT), point, neuron);
    const Real increment = neuron_compute_tangent(
        get_neuron_rule(layer), *get_entry(get_record(args, layer, RECORD_SEEDS), point, neuron),
        get_trace_adjoint(args, point), get_entry(get_preactivations(args, layer, 0), point, neuron));
    *tangent = LAYERS[layer].skip ? increment + *tangent : increment;
    if (layer + 1 == DEPTH)
      *get_entry(get_activation_adjoints(args, layer, SLOPE_VALUE), point, neuron) =
          get_output_adjoint(args, 0, point) * get_weight_vector(args, DEPTH)[neuron];
  }
}

// The last layer has no Ā, so a skip connection around it needs zeros in its place.
INLINE_FUNCTION void backpropagate_neurons(const RolloutArgs *args, int layer) {
  const NeuronRule rule = get_neuron_rule(layer);
  FOR_NEURONS(point, neuron, LAYERS[layer].fan_out) {
    Real *z = get_entry(get_preactivations(args, layer, 0), point, neuron);
    Real *a_adjoint = get_entry(get_activation_adjoints(args, layer, 0), point, neuron);
    neuron_backpropagate(rule, *get_entry(get_record(args, layer, RECORD_SEEDS), point, neuron),
                         *get_entry(get_record(args, layer, RECORD_GRADIENTS), point, neuron),
                         get_trace_adjoint(args, point), z, a_adjoint, z);
    for (int channel = FIRST_DIRECTION; rule.skip && !rule.feeds_hidden_layer && channel < CHANNEL_COUNT; channel++)
      a_adjoint[channel * rule.stride] = 0;
  }
  __syncthreads();
}

// w̄ = Σ α a + ȧ and c̄ = Σ α over the points of the tile.
INLINE_FUNCTION void accumulate_output_layer(const RolloutArgs *args) {
  FOR_LAST_THREADS(neuron, LAYERS[DEPTH].fan_in + 1) {
    Real sum = 0;
    for (int point = 0; point < TILE; point++) {
      const Real alpha = get_output_adjoint(args, 0, point);
      sum += neuron == LAYERS[DEPTH].fan_in ? alpha
                                            : alpha * *get_entry(get_recorded_inputs(args, DEPTH), point, neuron) +
                                                  *get_entry(get_activations(args, SLOPE_TANGENT), point, neuron);
    }
    get_sums(args)[VECTOR_OFFSETS[DEPTH] + neuron] += sum;
  }
}

INLINE_FUNCTION void accumulate_biases(const RolloutArgs *args, int layer) {
  FOR_LAST_THREADS(neuron, LAYERS[layer].fan_out) {
    Real sum = 0;
    for (int point = 0; point < TILE; point++)
      sum += *get_entry(get_preactivations(args, layer, SLOPE_VALUE), point, neuron);
    get_sums(args)[VECTOR_OFFSETS[layer] + neuron] += sum;
  }
}

INLINE_FUNCTION void backpropagate_layer(const RolloutArgs *args, int layer, size_t tape_row, bool needs_inputs) {
  const RowArray adjoints = get_preactivations(args, layer, SLOPE_VALUE);
  backpropagate_neurons(args, layer);
  store_rows(get_preactivations(args, layer, 0), CHANNEL_COUNT * TILE, get_tape_width(layer + 1),
             get_adjoint_tape(&args->data, layer, tape_row));
  if (layer > 0)
    multiply_rows(args, layer, true, (1 + DIRECTION_COUNT) * TILE, adjoints,
                  LAYERS[layer].skip ? get_activation_adjoints(args, layer, SLOPE_VALUE).data : nullptr,
                  get_activation_adjoints(args, layer - 1, SLOPE_VALUE));
  else if (needs_inputs)
    multiply_rows(args, 0, true, (NEEDS_ENTRY_ADJOINTS ? 1 + DIRECTION_COUNT : 1) * TILE, adjoints, nullptr,
                  get_inputs(args, SLOPE_VALUE));
  accumulate_biases(args, layer);
  if (layer + 1 == DEPTH) accumulate_output_layer(args);
  sync_cluster();
}

// From the adjoints of the outputs to CHANNEL_COUNT * TILE rows of the tapes, the block's sums and, if `needs_inputs`,
// the adjoints of the features and the entries. With directions it follows run_trace_pass for the same `tape_row`.
INLINE_FUNCTION void run_backward_pass(const RolloutArgs *args, size_t tape_row, bool needs_inputs) {
  FOR_THREADS(i, FEATURE_COUNT * TILE) {
    *get_entry(get_inputs(args, SLOPE_TANGENT), i % TILE, i / TILE) = get_output_adjoint(args, 1 + i / TILE, i % TILE);
  }
  UNROLLED for (int layer = 0; layer < DEPTH; layer++) propagate_tangent(args, layer, tape_row);
  UNROLLED for (int layer = DEPTH - 1; layer >= 0; layer--) backpropagate_layer(args, layer, tape_row, needs_inputs);
  if (!needs_inputs) return;
  FOR_THREADS(i, FEATURE_COUNT * TILE) {
    get_slots(args, SLOTS_FEATURES)[i] = *get_entry(get_inputs(args, SLOPE_VALUE), i % TILE, i / TILE);
  }
  FOR_THREADS(i, NEEDS_ENTRY_ADJOINTS ? count_slots(SLOTS_ENTRIES) * TILE : 0) {
    get_slots(args, SLOTS_ENTRIES)[i] = *get_direction_entry(args, i / TILE, i % TILE);
  }
  __syncthreads();
}
