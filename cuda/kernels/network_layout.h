// The order in which the fused kernel stores a network's weights and their gradient: that of the tensor-core fragments
// (warp.h), so that a warp's accesses are contiguous. Every hidden layer is padded with zeros to the same width.
#pragma once

#include "base/host_device.h"

enum {
  TILE_NEURONS = 8,
  TILE_POINTS = 16,
  TILE_LENGTH = TILE_NEURONS * TILE_POINTS,
  WEIGHT_TILE_LENGTH = TILE_NEURONS * TILE_NEURONS,
};

// Layer 0 maps the inputs to the first hidden layer, and layer `depth` is the output layer.
typedef struct {
  int input_count, depth;
  int tile_count, output_tile_count;  // of TILE_NEURONS neurons; there are no more of the second than of the first
} NetworkLayout;

INLINE_FUNCTION int layout_get_width(NetworkLayout layout) { return TILE_NEURONS * layout.tile_count; }

// Layer 0 is [input][neuron] in both arrays, with the biases as a last input. Any other starts with its biases.
INLINE_FUNCTION int layout_get_first_layer_length(NetworkLayout layout) {
  return (layout.input_count + 1) * layout_get_width(layout);
}

// Weights. The biases are followed by the matrix, and then by its transpose.

INLINE_FUNCTION int layout_get_matrix_length(NetworkLayout layout) {
  return layout.tile_count * layout.tile_count * WEIGHT_TILE_LENGTH;
}

INLINE_FUNCTION int layout_get_weight_offset(NetworkLayout layout, int layer) {
  return layout_get_first_layer_length(layout) +
         (layer - 1) * (layout_get_width(layout) + 2 * layout_get_matrix_length(layout));
}

INLINE_FUNCTION int layout_get_matrix_offset(NetworkLayout layout, int layer, bool is_transposed) {
  return layout_get_weight_offset(layout, layer) + layout_get_width(layout) +
         (is_transposed ? layout_get_matrix_length(layout) : 0);
}

INLINE_FUNCTION int layout_get_matrix_index(NetworkLayout layout, int row, int column) {
  return (row / TILE_NEURONS * layout.tile_count + column / TILE_NEURONS) * WEIGHT_TILE_LENGTH +
         row % TILE_NEURONS * TILE_NEURONS + column % TILE_NEURONS;
}

// The gradient. A matrix consists of fragments of 16 rows and 8 columns.

INLINE_FUNCTION int layout_get_gradient_layer_length(NetworkLayout layout, int row_tile_count) {
  return layout_get_width(layout) + (row_tile_count + 1) / 2 * layout.tile_count * TILE_LENGTH;
}

INLINE_FUNCTION int layout_get_gradient_offset(NetworkLayout layout, int layer) {
  return layout_get_first_layer_length(layout) +
         (layer - 1) * layout_get_gradient_layer_length(layout, layout.tile_count);
}

INLINE_FUNCTION int layout_get_gradient_length(NetworkLayout layout) {
  return layout_get_gradient_offset(layout, layout.depth) +
         layout_get_gradient_layer_length(layout, layout.output_tile_count);
}

// Counts from the end of the layer's biases. This inverts the permutations in multiply_transposed_panels.
INLINE_FUNCTION int layout_get_gradient_index(NetworkLayout layout, int row, int column) {
  const int fragment = row / 16 * layout.tile_count + column / TILE_NEURONS;
  const int fragment_column = column % 2 * 4 + column % TILE_NEURONS / 2;
  return fragment * TILE_LENGTH + row % 2 * 64 + row % 16 / 2 * 8 + fragment_column;
}
