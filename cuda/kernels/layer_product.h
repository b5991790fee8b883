// The product of a layer's packed matrix with a few rows of a block's workspace, on tensor cores. The matrix is the
// left operand of the tile product and each row is a column of the right one, so up to 8 rows cost the same as one.
#pragma once

#include "cuda/kernels/rollout_workspace.h"

typedef struct {
  Real *data;
  int stride;
} RowArray;

enum { FRAGMENT_COLUMNS = 8, FRAGMENT_VECTORS = 4 / VECTOR_LENGTH, ACCUMULATOR_COUNT = 4 };
// The fragments that a warp loads before it uses the first: enough to cover the latency of global memory.
enum { MAX_FRAGMENT_BATCH = 16 / FRAGMENT_VECTORS };

typedef struct {
  WideVector vectors[FRAGMENT_VECTORS];
} Fragment;

INLINE_FUNCTION Fragment load_fragment(const Real *fragments, int index) {
  Fragment fragment;
  UNROLLED for (int i = 0; i < FRAGMENT_VECTORS; i++) {
    fragment.vectors[i] = ((const WideVector *)fragments)[(index * FRAGMENT_VECTORS + i) * WARP_SIZE + get_lane()];
  }
  return fragment;
}

INLINE_FUNCTION Real get_element(const Fragment *fragment, int index) {
  return fragment->vectors[index / VECTOR_LENGTH].values[index % VECTOR_LENGTH];
}

// Multiplies one row tile of the matrix by `group_size` tiles of rows from `first_row` on, into sums[tile]. A single
// tile spreads its depth over all accumulators instead, which shortens the chain of dependent products.
INLINE_FUNCTION void multiply_fragments(const Real *fragments, int depth_tiles, RowArray inputs, int first_row,
                                        int row_count, int group_size, Real sums[ACCUMULATOR_COUNT][4]) {
  const int batch_size = min_int(depth_tiles, group_size == 1 ? MAX_FRAGMENT_BATCH : MAX_FRAGMENT_BATCH / 4);
  NOT_UNROLLED for (int first = 0; first < depth_tiles; first += batch_size) {
    Fragment batch[MAX_FRAGMENT_BATCH];
    UNROLLED for (int k = 0; k < MAX_FRAGMENT_BATCH; k++) {
      if (k < batch_size)
        batch[k] = load_fragment(fragments, depth_tiles % batch_size ? min_int(first + k, depth_tiles - 1) : first + k);
    }
    UNROLLED for (int k = 0; k < MAX_FRAGMENT_BATCH; k++) {
      if (k >= batch_size || (depth_tiles % batch_size && first + k >= depth_tiles)) continue;
      const LeftOperand left = make_left_operand(get_element(batch + k, 0), get_element(batch + k, 1),
                                                 get_element(batch + k, 2), get_element(batch + k, 3));
      UNROLLED for (int tile = 0; tile < ACCUMULATOR_COUNT; tile++) {
        if (tile >= group_size) continue;
        const int row = min_int(first_row + tile * FRAGMENT_COLUMNS + get_lane_group(), row_count - 1);
        const RealPair pair =
            load_pair(inputs.data + row * inputs.stride + (first + k) * FRAGMENT_DEPTH + 2 * get_lane_member());
        const RightOperand right = make_right_operand(pair.first, pair.second);
        multiply_tile(sums[group_size == 1 ? k % ACCUMULATOR_COUNT : tile], &left, &right);
      }
    }
  }
  UNROLLED for (int i = 0; i < 4; i++) {
    if (group_size == 1) sums[0][i] = (sums[0][i] + sums[1][i]) + (sums[2][i] + sums[3][i]);
  }
}

// Every block of the cluster receives the result.
INLINE_FUNCTION void store_products(const Real sums[4], int first_row, int row_count, int first_neuron,
                                    int neuron_count, const Real *addend, RowArray outputs) {
  UNROLLED for (int i = 0; i < 4; i++) {
    const int row = first_row + 2 * get_lane_member() + i % 2, neuron = first_neuron + get_lane_group() + i / 2 * 8;
    const int index = row * outputs.stride + neuron;
    if (row >= row_count || neuron >= neuron_count) continue;
    const Real value = addend ? addend[index] + sums[i] : sums[i];
    UNROLLED for (int rank = 0; rank < CLUSTER_SIZE; rank++) store_to_rank(outputs.data + index, rank, value);
  }
}

// outputs[row] = W inputs[row] + addend[row] for hidden layer `layer`, or the same with Wᵀ. `addend` has the stride of
// the outputs, and may be null or the outputs themselves. The caller then calls sync_cluster. No block of the cluster
// may use `outputs` between that call and the one before it.
INLINE_FUNCTION void multiply_rows(const RolloutArgs *args, int layer, bool transposes, int row_count, RowArray inputs,
                                   const Real *addend, RowArray outputs) {
  const int matrix = 2 * layer + transposes, neuron_count = transposes ? LAYERS[layer].fan_in : LAYERS[layer].fan_out;
  const int depth_tiles = count_tiles(transposes ? LAYERS[layer].fan_out : LAYERS[layer].fan_in, FRAGMENT_DEPTH);
  const int neuron_tiles = count_tiles(count_tiles(neuron_count, FRAGMENT_ROWS), CLUSTER_SIZE);
  const int row_tiles = count_tiles(row_count, FRAGMENT_COLUMNS);
  const int group_size =
      min_int(min_int(ACCUMULATOR_COUNT, row_tiles), count_tiles(row_tiles * neuron_tiles, WARP_COUNT));
  const Real *fragments = (const Real *)get_read_only(WORKSPACE_MATRICES + matrix, get_global_matrix(args, matrix));
  NOT_UNROLLED FOR_STRIDED(item, get_block_thread() / WARP_SIZE, neuron_tiles * count_tiles(row_tiles, group_size),
                           WARP_COUNT) {
    const int neuron_tile = item % neuron_tiles;
    const int first_row = row_tiles == group_size ? 0 : item / neuron_tiles * group_size * FRAGMENT_COLUMNS;
    const int first_neuron = (get_cluster_rank() * neuron_tiles + neuron_tile) * FRAGMENT_ROWS;
    Real sums[ACCUMULATOR_COUNT][4] = {{0}};
    if (first_neuron >= neuron_count) break;
    multiply_fragments(fragments + (size_t)neuron_tile * depth_tiles * FRAGMENT_LENGTH, depth_tiles, inputs, first_row,
                       row_count, group_size, sums);
    UNROLLED for (int tile = 0; tile < ACCUMULATOR_COUNT; tile++) {
      if (tile < group_size)
        store_products(sums[tile], first_row + tile * FRAGMENT_COLUMNS, row_count, first_neuron, neuron_count, addend,
                       outputs);
    }
  }
}
