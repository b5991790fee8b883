// What the two implementations of forward and reverse propagation of jets share: the first and the output layer, and
// the derivatives with respect to a layer's weights.
#pragma once

#include "cuda/kernels/panel.h"

// An InputSpan, and the index of its first input among the rows of the data.
typedef struct {
  int first, count, row;
} ChannelInputs;

// A compile-time constant wherever it is used.
typedef struct {
  NetworkLayout layout;
  Activation activation;
  int output_count;
  uint32_t skip_layers;  // bit l is set if layer l adds its input to its output
  // A slice takes this many subtiles of 16 points, so that short jets also fill the accumulators. Its row blocks are
  // [subtile][channel].
  int subtile_count;
  ChainRule rule;
  const ChannelInputs *inputs;  // [channel]
} PropagationShape;

// The Jacobian's rows for one residual at the points of a tile.
typedef struct {
  double *entries;  // the network's first column, in the row of point 0
  size_t point_stride;
  int first_point, end_point;  // those whose rows are needed
  const Layer *layers;
} JacobianRows;

// One network at the points of one tile. Arrays of doubles have a row of count_tile_points() entries for each quantity.
typedef struct {
  const Real *weights;
  const double *inputs;
  double *outputs;                // [output][channel]
  const double *output_adjoints;  // the same
  Real *first_panel, *second_panel;
  Real *saved;  // [layer][2] panels: the jets before and after the activation
  bool is_differentiated;
  Real *gradient;
  JacobianRows jacobian;
  bool overwrite;  // the gradient or the Jacobian, which is otherwise added to
} Propagation;

INLINE_FUNCTION int count_row_blocks(PropagationShape shape) { return shape.subtile_count * shape.rule.channel_count; }
INLINE_FUNCTION int count_tile_points(PropagationShape shape) {
  return SLICE_COUNT * shape.subtile_count * TILE_POINTS;
}
INLINE_FUNCTION int get_row_block_length(PropagationShape shape) { return shape.layout.tile_count * TILE_LENGTH; }
INLINE_FUNCTION int get_slice_length(PropagationShape shape) {
  return count_row_blocks(shape) * get_row_block_length(shape);
}
INLINE_FUNCTION bool has_skip(PropagationShape shape, int layer) { return shape.skip_layers >> (layer & 31) & 1; }

INLINE_FUNCTION Real *get_saved_panel(PropagationShape shape, const Propagation *pass, int layer, bool is_activated) {
  return pass->saved + (size_t)(2 * layer + is_activated) * SLICE_COUNT * get_slice_length(shape);
}

// The index in a panel of the lane's first pair, in one tile of one row block of the warp's slice.
INLINE_FUNCTION int get_tile_offset(PropagationShape shape, int row_block, int tile) {
  return get_slice() * get_slice_length(shape) + row_block * get_row_block_length(shape) + tile * TILE_LENGTH +
         get_own_pair_offset();
}

// The index among the tile's points of the lane's first point in one row block of its slice.
INLINE_FUNCTION int get_own_point(PropagationShape shape, int row_block) {
  return (get_slice() * shape.subtile_count + row_block / shape.rule.channel_count) * TILE_POINTS + get_lane_group();
}

INLINE_FUNCTION RealPair load_own_weights(const Real *row, int tile) {
  return load_constant_pair(row + tile * TILE_NEURONS + 2 * get_lane_member());
}

// The inputs are few and their jets sparse, so the first layer needs no tensor cores.
INLINE_FUNCTION void apply_first_layer(PropagationShape shape, const Propagation *pass, int row_block, int tile,
                                       Real *sums) {
  const int channel = row_block % shape.rule.channel_count, width = layout_get_width(shape.layout);
  const ChannelInputs span = shape.inputs[channel];
  const double *inputs = pass->inputs + span.row * count_tile_points(shape) + get_own_point(shape, row_block);
  UNROLLED_BY(4) for (int k = 0; k < span.count; k++) {
    const RealPair weights = load_own_weights(pass->weights + (span.first + k) * width, tile);
    UNROLLED for (int half = 0; half < 2; half++) {
      const Real input = (Real)inputs[k * count_tile_points(shape) + 8 * half];
      sums[2 * half] = REAL_FUNCTION(fma)(weights.first, input, sums[2 * half]);
      sums[2 * half + 1] = REAL_FUNCTION(fma)(weights.second, input, sums[2 * half + 1]);
    }
  }
}

// Sets the accumulators to a layer's biases in the value channel, and to zero in the others.
INLINE_FUNCTION void load_biases(PropagationShape shape, const Propagation *pass, int layer, int first_row_block,
                                 int first_tile, Accumulators *sums) {
  const NetworkLayout layout = shape.layout;
  const Real *biases = pass->weights + (layer == 0 ? layout.input_count * layout_get_width(layout)
                                                   : layout_get_weight_offset(layout, layer));
  UNROLLED for (int n = 0; n < WARP_TILES; n++) {
    const RealPair pair = load_own_weights(biases, min_int(first_tile + n, layout.tile_count - 1));
    UNROLLED for (int b = 0; b < ROW_BLOCKS; b++) {
      const bool is_value = (first_row_block + b) % shape.rule.channel_count == 0;
      UNROLLED for (int e = 0; e < 4; e++) sums->values[n][b][e] = !is_value ? 0 : e % 2 ? pair.second : pair.first;
    }
  }
}

// The product of up to ROW_BLOCKS row blocks of the warp's slice with a hidden layer's matrix or its transpose.
INLINE_FUNCTION PanelProduct make_layer_product(PropagationShape shape, const Propagation *pass, int layer,
                                                bool is_transposed, const Real *panel, int first_row_block,
                                                int first_tile) {
  const int tile_count = shape.layout.tile_count;
  const PanelProduct product = {panel + get_tile_offset(shape, first_row_block, 0),
                                pass->weights + layout_get_matrix_offset(shape.layout, layer, is_transposed),
                                tile_count,
                                min_int(ROW_BLOCKS, count_row_blocks(shape) - first_row_block),
                                tile_count,
                                first_tile,
                                tile_count};
  return product;
}

// Applies the output layer to `panel`, and stores the result in pass->outputs.
INLINE_FUNCTION void apply_output_layer(PropagationShape shape, const Propagation *pass, const Real *panel,
                                        int first_row_block, int first_tile) {
  const int depth = shape.layout.depth, channel_count = shape.rule.channel_count;
  PanelProduct product = make_layer_product(shape, pass, depth, false, panel, first_row_block, first_tile);
  product.result_tile_count = shape.layout.output_tile_count;
  Accumulators sums;
  load_biases(shape, pass, depth, first_row_block, first_tile, &sums);
  multiply_panel(product, &sums);
  UNROLLED for (int n = 0; n < WARP_TILES; n++) {
    UNROLLED for (int b = 0; b < ROW_BLOCKS; b++) {
      UNROLLED for (int e = 0; e < 4; e++) {
        const int output = (first_tile + n) * TILE_NEURONS + 2 * get_lane_member() + e % 2,
                  row_block = first_row_block + b;
        if (b < product.row_block_count && n < product.result_tile_count && output < shape.output_count)
          pass->outputs[(output * channel_count + row_block % channel_count) * count_tile_points(shape) +
                        get_own_point(shape, row_block) + e / 2 * 8] = sums.values[n][b][e];
      }
    }
  }
}

// Fills the output tiles of `panel` from pass->output_adjoints. The warps of a slice take its row blocks in turn.
INLINE_FUNCTION void seed_output_adjoints(PropagationShape shape, const Propagation *pass, Real *panel) {
  const int channel_count = shape.rule.channel_count, tile_count = shape.layout.output_tile_count;
  for (int item = get_warp() % COLUMN_WARPS; item < count_row_blocks(shape) * tile_count; item += COLUMN_WARPS) {
    const int row_block = item / tile_count, tile = item % tile_count;
    Real values[4];
    UNROLLED for (int e = 0; e < 4; e++) {
      const int output = tile * TILE_NEURONS + 2 * get_lane_member() + e % 2;
      const int index = (output * channel_count + row_block % channel_count) * count_tile_points(shape) +
                        get_own_point(shape, row_block) + e / 2 * 8;
      values[e] = output < shape.output_count ? (Real)pass->output_adjoints[index] : 0;
    }
    store_tile(values, panel + get_tile_offset(shape, row_block, tile));
  }
}

// Derivatives with respect to the weights. The whole block takes part.

// Returns the derivatives at points `point` and `point + 8` of a subtile with respect to the weight from `input` to
// `neuron`. `activations` is the layer's input panel, or nullptr for the first layer. A negative input means the bias.
INLINE_FUNCTION RealPair differentiate_weight(PropagationShape shape, const Propagation *pass, const Real *adjoints,
                                              const Real *activations, int subtile, int point, int neuron, int input) {
  const int tile_count = shape.layout.tile_count, first_row_block = subtile * shape.rule.channel_count;
  const Real *adjoint = adjoints + get_panel_offset(tile_count, first_row_block, point, neuron);
  RealPair sums = {0, 0};
  if (input < 0) return load_pair(adjoint);
  JET_LOOP for (int c = 0; c < shape.rule.channel_count; c++) {
    RealPair right;
    if (activations) {
      right = load_pair(activations + get_panel_offset(tile_count, first_row_block + c, point, input));
    } else {
      const ChannelInputs span = shape.inputs[c];
      if (input < span.first || input >= span.first + span.count) continue;
      const double *row =
          pass->inputs + (span.row + input - span.first) * count_tile_points(shape) + subtile * TILE_POINTS;
      right.first = (Real)row[point], right.second = (Real)row[point + 8];
    }
    const RealPair left = load_pair(adjoint + c * get_row_block_length(shape));
    sums.first = REAL_FUNCTION(fma)(left.first, right.first, sums.first);
    sums.second = REAL_FUNCTION(fma)(left.second, right.second, sums.second);
  }
  return sums;
}

// Accumulates gradient[input][neuron] for the first layer's inputs, if `input_count` is not 0, and for the biases,
// which follow them. The 8 lanes that share an entry each take two points of every subtile. The last warps go first,
// since they have the least work in the matrix products.
INLINE_FUNCTION void accumulate_vector_gradients(PropagationShape shape, const Propagation *pass, const Real *adjoints,
                                                 int input_count, int tile_count, Real *gradient) {
  const int warp_count = SLICE_COUNT * COLUMN_WARPS;
  NOT_UNROLLED for (int item = warp_count - 1 - get_warp(); item < (input_count + 1) * tile_count; item += warp_count) {
    const int input = item / tile_count, neuron = item % tile_count * TILE_NEURONS + 2 * get_lane_member();
    Real sums[2] = {0, 0};
    for (int subtile = 0; subtile < SLICE_COUNT * shape.subtile_count; subtile++) {
      UNROLLED for (int parity = 0; parity < 2; parity++) {
        const RealPair pair = differentiate_weight(shape, pass, adjoints, nullptr, subtile, get_lane_group(),
                                                   neuron + parity, input < input_count ? input : -1);
        sums[parity] += pair.first + pair.second;
      }
    }
    UNROLLED for (int distance = 4; distance < WARP_SIZE; distance *= 2) {
      UNROLLED for (int parity = 0; parity < 2; parity++) sums[parity] +=
          warp_shuffle(sums[parity], get_lane() ^ distance);
    }
    if (get_lane_group() == 0)
      accumulate_pair(gradient + input * layout_get_width(shape.layout) + neuron, sums[0], sums[1], pass->overwrite);
  }
}

INLINE_FUNCTION void store_jacobian_entry(const Propagation *pass, int point, int weight, Real value) {
  if (point < pass->jacobian.first_point || point >= pass->jacobian.end_point) return;
  double *entry = pass->jacobian.entries + point * pass->jacobian.point_stride + weight;
  *entry = pass->overwrite ? value : *entry + value;
}

// Consecutive threads take consecutive weights, so their stores are contiguous.
INLINE_FUNCTION void store_layer_jacobian(PropagationShape shape, const Propagation *pass, int layer_index,
                                          const Real *adjoints, const Real *activations) {
  const Layer layer = pass->jacobian.layers[layer_index];
  NOT_UNROLLED FOR_BLOCK(index, (layer.fan_in + 1) * layer.fan_out) {
    const bool is_bias = index >= layer.fan_in * layer.fan_out;
    const int neuron = is_bias ? index - layer.fan_in * layer.fan_out : index / layer.fan_in;
    const int input = is_bias ? -1 : index % layer.fan_in;
    NOT_UNROLLED for (int item = 0; item < count_tile_points(shape) / 2; item++) {
      const int subtile = item / 8, point = subtile * TILE_POINTS + item % 8;
      const RealPair pair = differentiate_weight(shape, pass, adjoints, activations, subtile, item % 8, neuron, input);
      store_jacobian_entry(pass, point, layer.weights + index, pair.first);
      store_jacobian_entry(pass, point + 8, layer.weights + index, pair.second);
    }
  }
}

// For a layer after the first, with `adjoint_tile_count` tiles of outputs.
INLINE_FUNCTION void differentiate_layer(PropagationShape shape, const Propagation *pass, int layer,
                                         int adjoint_tile_count, const Real *adjoints, const Real *activations) {
  if (COMPUTES_JACOBIAN) {
    store_layer_jacobian(shape, pass, layer, adjoints, activations);
    return;
  }
  Real *gradient = pass->gradient + layout_get_gradient_offset(shape.layout, layer);
  const GradientProduct product = {adjoints,
                                   activations,
                                   shape.layout.tile_count,
                                   adjoint_tile_count,
                                   count_row_blocks(shape),
                                   gradient + layout_get_width(shape.layout),
                                   pass->overwrite};
  accumulate_vector_gradients(shape, pass, adjoints, 0, adjoint_tile_count, gradient);
  accumulate_matrix_gradient(product);
}

INLINE_FUNCTION void differentiate_first_layer(PropagationShape shape, const Propagation *pass, const Real *adjoints) {
  if (COMPUTES_JACOBIAN)
    store_layer_jacobian(shape, pass, 0, adjoints, nullptr);
  else
    accumulate_vector_gradients(shape, pass, adjoints, shape.layout.input_count, shape.layout.tile_count,
                                pass->gradient);
}
