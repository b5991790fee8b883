// Panels of activations, and the three matrix products of a dense layer on tensor cores:
//
//   forward:   Z = A Wᵀ,     backward:   Ā = Z̄ W,     weight gradient:   W̄ = Z̄ᵀ A.
//
// A panel is [row block][tile]. A row block is one channel of 16 points, and a tile is 8 neurons of it. Within a tile
// a lane owns four entries, as two pairs: points g and g + 8 of neuron 2m, and the same of neuron 2m + 1 (warp.h). They
// are its share of the result of one product and of the left operand of the next.
//
// The generated source defines WARP_TILES and ROW_BLOCKS, the extent of a warp's accumulators, COLUMN_WARPS, the warps
// that share a row block, SLICE_COUNT, and DEPTH_UNROLL.
#pragma once

#include "cuda/kernels/kernel.h"
#include "cuda/kernels/network_layout.h"

typedef struct {
  Real values[WARP_TILES][ROW_BLOCKS][4];
} Accumulators;

// The warps of a block form SLICE_COUNT slices of COLUMN_WARPS warps. Each slice has its own points.
INLINE_FUNCTION int get_slice(void) { return SLICE_COUNT == 1 ? 0 : get_warp() / COLUMN_WARPS; }
INLINE_FUNCTION int get_first_warp_tile(void) { return get_warp() % COLUMN_WARPS * WARP_TILES; }

// The compiler drops this test where the tiles divide evenly among the warps.
INLINE_FUNCTION bool has_tile(int tile, int tile_count) {
  return tile_count % (COLUMN_WARPS * WARP_TILES) == 0 || tile < tile_count;
}

// The offset within a tile of the pair that holds points `point` and `point + 8` of a neuron. The exclusive or keeps
// both the direct and the transposed accesses free of bank conflicts.
INLINE_FUNCTION int get_pair_offset(int point, int neuron) {
  return neuron % 2 * (TILE_LENGTH / 2) + 2 * (4 * point + ((neuron / 2) ^ (point & 2)));
}

// That of the lane's first pair. Its second lies half a tile further.
INLINE_FUNCTION int get_own_pair_offset(void) {
  const int lane = get_lane();
  return 2 * (lane ^ (lane >> 2 & 2));
}

INLINE_FUNCTION int get_panel_offset(int tile_count, int row_block, int point, int neuron) {
  return (row_block * tile_count + neuron / TILE_NEURONS) * TILE_LENGTH + get_pair_offset(point, neuron % TILE_NEURONS);
}

INLINE_FUNCTION void clear_accumulators(Accumulators *sums) {
  UNROLLED for (int n = 0; n < WARP_TILES; n++) {
    UNROLLED for (int b = 0; b < ROW_BLOCKS; b++) { UNROLLED for (int e = 0; e < 4; e++) sums->values[n][b][e] = 0; }
  }
}

// `tile` points to the lane's first pair in a tile, and `values` are its accumulators for that tile.
INLINE_FUNCTION void store_tile(const Real *values, Real *tile) {
  UNROLLED for (int parity = 0; parity < 2; parity++) {
    store_pair(tile + parity * (TILE_LENGTH / 2), values[parity], values[2 + parity]);
  }
}

INLINE_FUNCTION void store_global_tile(const Real *values, Real *tile) {
  UNROLLED for (int parity = 0; parity < 2; parity++) {
    store_global_pair(tile + parity * (TILE_LENGTH / 2), values[parity], values[2 + parity]);
  }
}

INLINE_FUNCTION void load_tile(const Real *tile, Real *values) {
  UNROLLED for (int parity = 0; parity < 2; parity++) {
    const RealPair pair = load_pair(tile + parity * (TILE_LENGTH / 2));
    values[parity] = pair.first, values[2 + parity] = pair.second;
  }
}

typedef struct {
  const Real *panel;  // the lane's first pair in the first row block that takes part
  const Real *matrix;
  int panel_tile_count;  // also the matrix's tiles in a row
  int row_block_count;   // at most ROW_BLOCKS
  int depth_tile_count, first_tile, result_tile_count;
} PanelProduct;

// sums += panel · matrixᵀ, for WARP_TILES tiles of the result. The weights are loaded one iteration ahead, and so one
// tile past the end of a row. Past the last tile a warp repeats it, since a branch among the products would cost more.
INLINE_FUNCTION void multiply_panel(PanelProduct product, Accumulators *sums) {
  RealPair weights[WARP_TILES];
  const Real *rows[WARP_TILES];
  if (!has_tile(product.first_tile, product.result_tile_count)) return;
  UNROLLED for (int n = 0; n < WARP_TILES; n++) {
    const int tile = min_int(product.first_tile + n, product.result_tile_count - 1);
    rows[n] = product.matrix + tile * product.panel_tile_count * WEIGHT_TILE_LENGTH + 2 * get_lane();
    weights[n] = load_constant_pair(rows[n]);
  }
  UNROLLED_BY(DEPTH_UNROLL) for (int k = 0; k < product.depth_tile_count; k++) {
    RightOperand right[WARP_TILES];
    UNROLLED for (int n = 0; n < WARP_TILES; n++) {
      right[n] = make_right_operand(weights[n].first, weights[n].second);
      weights[n] = load_constant_pair(rows[n] + (k + 1) * WEIGHT_TILE_LENGTH);
    }
    UNROLLED for (int b = 0; b < ROW_BLOCKS; b++) {
      if (b >= product.row_block_count) continue;
      const Real *tile = product.panel + (b * product.panel_tile_count + k) * TILE_LENGTH;
      const RealPair even = load_pair(tile), odd = load_pair(tile + TILE_LENGTH / 2);
      const LeftOperand left = make_left_operand(even.first, even.second, odd.first, odd.second);
      UNROLLED for (int n = 0; n < WARP_TILES; n++) {
        if (n < product.result_tile_count) multiply_tile(sums->values[n][b], &left, &right[n]);
      }
    }
  }
}

// A block adds to its private gradient. Only one thread ever updates an entry, so the order of the sum is fixed; the
// atomic merely spares it the wait for the old value.
INLINE_FUNCTION void accumulate_pair(Real *entries, Real first, Real second, bool overwrite) {
  if (overwrite)
    store_global_pair(entries, first, second);
  else
    add_pair(entries, first, second);
}

// A warp accumulates up to this many fragments of a weight gradient for each of its tiles.
enum { MAX_FRAGMENTS = GRADIENT_FRAGMENTS / WARP_TILES };

typedef struct {
  const Real *adjoints, *activations;  // panels
  int tile_count, adjoint_tile_count;
  int row_block_count;  // of one slice
  Real *gradient;
  bool overwrite;
} GradientProduct;

// Computes `fragment_count` fragments of adjointsᵀ · activations for each of the warp's tiles. The summed index takes
// points m, m + 8 from one half of a row block. Row g of a fragment stands for the even neuron of pair g among 16
// neurons, row g + 8 for the odd one, and column g for neuron 2 (g % 4) + g / 4, so every load is of a whole pair.
// A warp with few fragments keeps separate sums for the two halves, since consecutive products would otherwise wait
// for each other.
INLINE_FUNCTION void multiply_transposed_panels(GradientProduct product, int first_fragment, int fragment_count,
                                                int first_tile) {
  const int group = get_lane_group(), first_offset = get_pair_offset(get_lane_member(), 2 * (group % 4));
  const int lane = get_lane();
  const bool splits_sums = 2 * fragment_count * WARP_TILES <= 4;
  Real sums[MAX_FRAGMENTS][WARP_TILES][4] = {{{0}}};
  NOT_UNROLLED for (int slice = 0; slice < SLICE_COUNT; slice++) {
    JET_LOOP for (int b = 0; b < product.row_block_count; b++) {
      UNROLLED for (int half = 0; half < 2; half++) {
        const int offset = (slice * product.row_block_count + b) * product.tile_count * TILE_LENGTH + first_offset +
                           half * (TILE_LENGTH / 4);
        RightOperand right[WARP_TILES];
        UNROLLED for (int n = 0; n < WARP_TILES; n++) {
          const int tile = min_int(first_tile + n, product.tile_count - 1);
          const RealPair pair =
              load_pair(product.activations + offset + tile * TILE_LENGTH + group / 4 * (TILE_LENGTH / 2));
          right[n] = make_right_operand(pair.first, pair.second);
        }
        UNROLLED for (int f = 0; f < MAX_FRAGMENTS; f++) {
          if (f >= fragment_count) continue;
          const int tile = min_int(2 * (first_fragment + f) + group / 4, product.adjoint_tile_count - 1);
          const Real *pairs = product.adjoints + offset + tile * TILE_LENGTH;
          const RealPair even = load_pair(pairs), odd = load_pair(pairs + TILE_LENGTH / 2);
          const LeftOperand left = make_left_operand(even.first, odd.first, even.second, odd.second);
          UNROLLED for (int n = 0; n < WARP_TILES; n++) {
            multiply_tile(sums[splits_sums ? 2 * f + half : f][n], &left, &right[n]);
          }
        }
      }
    }
  }
  UNROLLED for (int f = 0; f < MAX_FRAGMENTS; f++) {
    UNROLLED for (int n = 0; n < WARP_TILES; n++) {
      if (f >= fragment_count || !has_tile(first_tile + n, product.tile_count)) continue;
      Real *entries =
          product.gradient + ((first_fragment + f) * product.tile_count + first_tile + n) * TILE_LENGTH + 2 * lane;
      Real total[4];
      UNROLLED for (int e = 0; e < 4; e++) total[e] =
          splits_sums ? sums[2 * f][n][e] + sums[2 * f + 1][n][e] : sums[f][n][e];
      accumulate_pair(entries, total[0], total[1], product.overwrite);
      accumulate_pair(entries + TILE_LENGTH / 2, total[2], total[3], product.overwrite);
    }
  }
}

// The slices divide the fragments' rows among them, and the warps of a slice their columns.
INLINE_FUNCTION void accumulate_matrix_gradient(GradientProduct product) {
  const int total_fragments = (product.adjoint_tile_count + 1) / 2;
  const int pass_count = (total_fragments + SLICE_COUNT * MAX_FRAGMENTS - 1) / (SLICE_COUNT * MAX_FRAGMENTS);
  const int fragment_count = (total_fragments + SLICE_COUNT * pass_count - 1) / (SLICE_COUNT * pass_count);
  NOT_UNROLLED for (int tile = get_first_warp_tile(); tile < product.tile_count; tile += COLUMN_WARPS * WARP_TILES) {
    NOT_UNROLLED for (int first = get_slice() * fragment_count; first < total_fragments;
                      first += SLICE_COUNT * fragment_count) {
      if (total_fragments % fragment_count == 0 || first + fragment_count <= total_fragments)
        multiply_transposed_panels(product, first, fragment_count, tile);
      else
        multiply_transposed_panels(product, first, total_fragments % fragment_count, tile);
    }
  }
}
