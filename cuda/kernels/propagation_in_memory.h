// Forward and reverse propagation of jets of any length through layers of any width. The panels lie in global memory,
// and a warp computes its tiles in chunks of ROW_BLOCKS channels. A thread owns the same entries of every channel, so
// the activation still needs no exchange. There is one slice, with one subtile.
#pragma once

#include "cuda/kernels/propagation.h"

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FOR_OWN_CHUNKS(shape, tile_count, first_tile, first_channel)                       \
  NOT_UNROLLED for (int first_tile = get_first_warp_tile(); first_tile < (tile_count);     \
                    first_tile += COLUMN_WARPS * WARP_TILES)                               \
      NOT_UNROLLED for (int first_channel = 0; first_channel < (shape).rule.channel_count; \
                        first_channel += ROW_BLOCKS)
// NOLINTEND(bugprone-macro-parentheses)

// Returns the index in a panel of the thread's entry `item` of the value channel, or -1 if it has no such entry.
INLINE_FUNCTION int find_own_entry(PropagationShape shape, int item) {
  const int index = item / 4;
  const int tile = index / WARP_TILES * COLUMN_WARPS * WARP_TILES + get_first_warp_tile() + index % WARP_TILES;
  return tile < shape.layout.tile_count
             ? tile * TILE_LENGTH + get_own_pair_offset() + item % 2 * (TILE_LENGTH / 2) + item % 4 / 2
             : -1;
}

INLINE_FUNCTION void transfer_chunk(PropagationShape shape, int first_channel, int first_tile, bool is_load,
                                    Accumulators *sums, Real *panel) {
  UNROLLED for (int n = 0; n < WARP_TILES; n++) {
    UNROLLED for (int b = 0; b < ROW_BLOCKS; b++) {
      if (first_tile + n >= shape.layout.tile_count || first_channel + b >= shape.rule.channel_count) continue;
      Real *tile = panel + get_tile_offset(shape, first_channel + b, first_tile + n);
      if (is_load)
        load_tile(tile, sums->values[n][b]);
      else
        store_global_tile(sums->values[n][b], tile);
    }
  }
}

INLINE_FUNCTION void apply_hidden_layer(PropagationShape shape, const Propagation *pass, int layer) {
  FOR_OWN_CHUNKS(shape, shape.layout.tile_count, first_tile, first_channel) {
    Accumulators sums;
    load_biases(shape, pass, layer, first_channel, first_tile, &sums);
    if (layer > 0) {
      const Real *input_panel = get_saved_panel(shape, pass, layer - 1, true);
      multiply_panel(make_layer_product(shape, pass, layer, false, input_panel, first_channel, first_tile), &sums);
    }
    UNROLLED for (int n = 0; n < WARP_TILES; n++) {
      UNROLLED for (int b = 0; b < ROW_BLOCKS; b++) {
        if (layer == 0 && first_tile + n < shape.layout.tile_count && first_channel + b < shape.rule.channel_count)
          apply_first_layer(shape, pass, first_channel + b, first_tile + n, sums.values[n][b]);
      }
    }
    transfer_chunk(shape, first_channel, first_tile, false, &sums, get_saved_panel(shape, pass, layer, false));
  }
}

INLINE_FUNCTION void activate_layer(PropagationShape shape, const Propagation *pass, int layer) {
  const int stride = get_row_block_length(shape);
  NOT_UNROLLED for (int item = 0; find_own_entry(shape, item) >= 0; item++) {
    const int entry = find_own_entry(shape, item);
    Real *a = get_saved_panel(shape, pass, layer, true) + entry;
    activation_apply(shape.activation, shape.rule, stride, get_saved_panel(shape, pass, layer, false) + entry, a);
    for (int c = 0; has_skip(shape, layer) && c < shape.rule.channel_count; c++)
      a[c * stride] += get_saved_panel(shape, pass, layer - 1, true)[entry + c * stride];
  }
}

// Ends with a barrier.
INLINE_FUNCTION void propagate_forward(PropagationShape shape, const Propagation *pass) {
  NOT_UNROLLED for (int layer = 0; layer < shape.layout.depth; layer++) {
    apply_hidden_layer(shape, pass, layer);
    activate_layer(shape, pass, layer);
    __syncthreads();
  }
  FOR_OWN_CHUNKS(shape, shape.layout.output_tile_count, first_tile, first_channel) {
    apply_output_layer(shape, pass, get_saved_panel(shape, pass, shape.layout.depth - 1, true), first_channel,
                       first_tile);
  }
  __syncthreads();
}

// Differentiates one layer after the first, and replaces the adjoints of its output by those of the layer before.
INLINE_FUNCTION void reverse_layer(PropagationShape shape, const Propagation *pass, int layer, int tile_count,
                                   bool adds) {
  const int stride = get_row_block_length(shape);
  __syncthreads();
  differentiate_layer(shape, pass, layer, tile_count, pass->first_panel, get_saved_panel(shape, pass, layer - 1, true));
  FOR_OWN_CHUNKS(shape, shape.layout.tile_count, first_tile, first_channel) {
    PanelProduct product = make_layer_product(shape, pass, layer, true, pass->first_panel, first_channel, first_tile);
    product.depth_tile_count = tile_count;
    Accumulators sums;
    clear_accumulators(&sums);
    if (adds) transfer_chunk(shape, first_channel, first_tile, true, &sums, pass->second_panel);
    multiply_panel(product, &sums);
    transfer_chunk(shape, first_channel, first_tile, false, &sums, pass->second_panel);
  }
  __syncthreads();
  NOT_UNROLLED for (int item = 0; find_own_entry(shape, item) >= 0; item++) {
    const int entry = find_own_entry(shape, item);
    activation_adjoint(shape.activation, shape.rule, stride, get_saved_panel(shape, pass, layer - 1, false) + entry,
                       stride, pass->second_panel + entry, pass->first_panel + entry);
  }
}

// The first panel holds the adjoints before a layer's activation, and the second those after it. Ends with a barrier.
INLINE_FUNCTION void propagate_backward(PropagationShape shape, const Propagation *pass) {
  seed_output_adjoints(shape, pass, pass->first_panel);
  reverse_layer(shape, pass, shape.layout.depth, shape.layout.output_tile_count, false);
  NOT_UNROLLED for (int layer = shape.layout.depth - 1; layer > 0; layer--) {
    reverse_layer(shape, pass, layer, shape.layout.tile_count, has_skip(shape, layer));
  }
  __syncthreads();
  differentiate_first_layer(shape, pass, pass->first_panel);
  __syncthreads();
}
