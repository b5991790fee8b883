// Forward and reverse propagation of jets that fit in registers. A warp's accumulators hold all row blocks of its slice
// for its tiles, so each thread has whole jets and the activation needs no exchange. Layers communicate through two
// panels in shared memory.
#pragma once

#include "cuda/kernels/propagation.h"

// For tanh the seed is the activation itself, so a layer's output follows cheaply from its saved input.
INLINE_FUNCTION bool recomputes_activations(PropagationShape shape) {
  return shape.activation == ACTIVATION_TANH && shape.skip_layers == 0;
}

// Jets are [channel][4], the four being the lane's entries in a tile.
INLINE_FUNCTION void load_jets(PropagationShape shape, const Real *tile, Real *jets) {
  UNROLLED for (int c = 0; c < shape.rule.channel_count; c++)
      load_tile(tile + c * get_row_block_length(shape), jets + 4 * c);
}

INLINE_FUNCTION void store_jets(PropagationShape shape, const Real *jets, Real *tile) {
  UNROLLED for (int c = 0; c < shape.rule.channel_count; c++)
      store_tile(jets + 4 * c, tile + c * get_row_block_length(shape));
}

INLINE_FUNCTION void save_jets(PropagationShape shape, const Real *jets, Real *tile) {
  UNROLLED for (int c = 0; c < shape.rule.channel_count; c++) {
    store_global_tile(jets + 4 * c, tile + c * get_row_block_length(shape));
  }
}

// Loops over the warp's tiles n and the first row block b of each of its subtiles. `offset` is their index in a panel.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define FOR_OWN_JETS(shape, n, b, offset)                                                                \
  const int first_tile = get_first_warp_tile(), first_offset = get_tile_offset(shape, 0, first_tile);    \
  UNROLLED for (int n = 0; n < WARP_TILES; n++) if (has_tile(first_tile + n, (shape).layout.tile_count)) \
      UNROLLED for (int b = 0, offset = first_offset + n * TILE_LENGTH; b < count_row_blocks(shape);     \
                    b += (shape).rule.channel_count,                                                     \
                    offset += (shape).rule.channel_count * get_row_block_length(shape))
// NOLINTEND(bugprone-macro-parentheses)

// Stores σ(sums), plus `input_panel` if the layer has a skip connection, in `panel`.
INLINE_FUNCTION void activate_layer(PropagationShape shape, const Propagation *pass, int layer,
                                    const Accumulators *sums, const Real *input_panel, Real *panel) {
  FOR_OWN_JETS(shape, n, b, offset) {
    const int length = 4 * shape.rule.channel_count;
    Real z[4 * MAX_CHANNELS], a[4 * MAX_CHANNELS];
    UNROLLED for (int i = 0; i < length; i++) z[i] = sums->values[n][b + i / 4][i % 4];
    UNROLLED for (int e = 0; e < 4; e++) activation_apply(shape.activation, shape.rule, 4, z + e, a + e);
    if (pass->is_differentiated) save_jets(shape, z, get_saved_panel(shape, pass, layer, false) + offset);
    if (has_skip(shape, layer)) {
      load_jets(shape, input_panel + offset, z);
      UNROLLED for (int i = 0; i < length; i++) a[i] += z[i];
    }
    store_jets(shape, a, panel + offset);
    if (pass->is_differentiated && !recomputes_activations(shape))
      save_jets(shape, a, get_saved_panel(shape, pass, layer, true) + offset);
  }
}

// Consecutive layers alternate between the two panels.
INLINE_FUNCTION Real *get_output_panel(const Propagation *pass, int layer) {
  return layer % 2 ? pass->second_panel : pass->first_panel;
}

// Ends with a barrier.
INLINE_FUNCTION void propagate_forward(PropagationShape shape, const Propagation *pass) {
  const int first_tile = get_first_warp_tile();
  Accumulators sums;
  load_biases(shape, pass, 0, 0, first_tile, &sums);
  UNROLLED for (int n = 0; n < WARP_TILES; n++) {
    UNROLLED for (int b = 0; b < count_row_blocks(shape); b++) {
      apply_first_layer(shape, pass, b, min_int(first_tile + n, shape.layout.tile_count - 1), sums.values[n][b]);
    }
  }
  NOT_UNROLLED for (int layer = 1;; layer++) {
    activate_layer(shape, pass, layer - 1, &sums, get_output_panel(pass, layer), get_output_panel(pass, layer - 1));
    if (layer == shape.layout.depth) break;
    load_biases(shape, pass, layer, 0, get_first_warp_tile(), &sums);
    __syncthreads();
    multiply_panel(
        make_layer_product(shape, pass, layer, false, get_output_panel(pass, layer - 1), 0, get_first_warp_tile()),
        &sums);
  }
  __syncthreads();
  if (get_first_warp_tile() < shape.layout.output_tile_count)
    apply_output_layer(shape, pass, get_output_panel(pass, shape.layout.depth - 1), 0, get_first_warp_tile());
  __syncthreads();
}

// Puts the output of hidden layer `layer` back in `panel`.
INLINE_FUNCTION void restore_activations(PropagationShape shape, const Propagation *pass, int layer, Real *panel) {
  FOR_OWN_JETS(shape, n, b, offset) {
    Real z[4 * MAX_CHANNELS], a[4 * MAX_CHANNELS];
    if (recomputes_activations(shape)) {
      load_jets(shape, get_saved_panel(shape, pass, layer, false) + offset, z);
      UNROLLED for (int e = 0; e < 4; e++) a[e] = z[e], activation_jet(shape.activation, shape.rule, 4, z + e, a + e);
    } else {
      load_jets(shape, get_saved_panel(shape, pass, layer, true) + offset, a);
    }
    store_jets(shape, a, panel + offset);
  }
}

// With deep or wide networks, the saved jets of all blocks exceed the L2 cache.
INLINE_FUNCTION void prefetch_saved_jets(PropagationShape shape, const Propagation *pass, int layer) {
  const Real *saved = get_saved_panel(shape, pass, layer, !recomputes_activations(shape));
  constexpr int LINE_LENGTH = 128 / sizeof(Real);
  FOR_BLOCK(line, SLICE_COUNT * get_slice_length(shape) / LINE_LENGTH) prefetch_line(saved + line * LINE_LENGTH);
}

// Computes the adjoints of a hidden layer's jets before the activation from `sums`, those after it.
INLINE_FUNCTION void reverse_activations(PropagationShape shape, const Propagation *pass, int layer,
                                         const Accumulators *sums, Accumulators *adjoints) {
  FOR_OWN_JETS(shape, n, b, offset) {
    const int length = 4 * shape.rule.channel_count;
    Real z[4 * MAX_CHANNELS], a_adjoint[4 * MAX_CHANNELS], z_adjoint[4 * MAX_CHANNELS];
    load_jets(shape, get_saved_panel(shape, pass, layer, false) + offset, z);
    UNROLLED for (int i = 0; i < length; i++) a_adjoint[i] = sums->values[n][b + i / 4][i % 4];
    UNROLLED for (int e = 0; e < 4; e++) {
      activation_adjoint(shape.activation, shape.rule, 4, z + e, 4, a_adjoint + e, z_adjoint + e);
    }
    UNROLLED for (int i = 0; i < length; i++) adjoints->values[n][b + i / 4][i % 4] = z_adjoint[i];
  }
}

// Differentiates one layer after the first, and leaves the adjoints of its input in `sums`. If it has a skip
// connection, they hold those of its output on entry.
INLINE_FUNCTION void reverse_layer(PropagationShape shape, const Propagation *pass, int layer, int tile_count,
                                   bool adds, Accumulators *sums) {
  PanelProduct product = make_layer_product(shape, pass, layer, true, pass->first_panel, 0, get_first_warp_tile());
  product.depth_tile_count = tile_count;
  restore_activations(shape, pass, layer - 1, pass->second_panel);
  __syncthreads();
  if (PREFETCHES && layer > 1) prefetch_saved_jets(shape, pass, layer - 2);
  differentiate_layer(shape, pass, layer, tile_count, pass->first_panel, pass->second_panel);
  if (!adds) clear_accumulators(sums);
  multiply_panel(product, sums);
}

// The first panel holds the adjoints of a layer's output, and the second its input. Ends with a barrier.
INLINE_FUNCTION void propagate_backward(PropagationShape shape, const Propagation *pass) {
  Accumulators sums;
  seed_output_adjoints(shape, pass, pass->first_panel);
  reverse_layer(shape, pass, shape.layout.depth, shape.layout.output_tile_count, false, &sums);
  NOT_UNROLLED for (int layer = shape.layout.depth - 1;; layer--) {
    Accumulators adjoints;
    clear_accumulators(&adjoints);
    reverse_activations(shape, pass, layer, &sums, &adjoints);
    __syncthreads();
    FOR_OWN_JETS(shape, n, b, offset) {
      UNROLLED for (int c = 0; c < shape.rule.channel_count; c++) {
        store_tile(adjoints.values[n][b + c], pass->first_panel + offset + c * get_row_block_length(shape));
      }
    }
    if (layer == 0) break;
    reverse_layer(shape, pass, layer, shape.layout.tile_count, has_skip(shape, layer), &sums);
  }
  __syncthreads();
  differentiate_first_layer(shape, pass, pass->first_panel);
  __syncthreads();
}
