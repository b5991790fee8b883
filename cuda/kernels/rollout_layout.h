// The layout of a value function's network in device memory.
//
// The generated source defines DEPTH, LAYERS, and the offsets of each layer in the packed weights (VECTOR_OFFSETS and
// MATRIX_OFFSETS) and on the tapes (TAPE_OFFSETS). A block's sums start with the same vectors as the packed weights.
#pragma once

#include "cuda/kernels/kernel.h"
#include "cuda/kernels/rollout_args.h"

// The widest load or store of one thread.
enum { VECTOR_BYTES = 16, VECTOR_LENGTH = VECTOR_BYTES / sizeof(Real) };
typedef struct {
  alignas(VECTOR_BYTES) Real values[VECTOR_LENGTH];
} WideVector;

INLINE_FUNCTION int count_tiles(int length, int tile_length) { return (length + tile_length - 1) / tile_length; }

// A matrix is packed as the left operands of tile products: [row tile][depth tile][vector][lane][VECTOR_LENGTH].
enum { FRAGMENT_LENGTH = FRAGMENT_ROWS * FRAGMENT_DEPTH };

INLINE_FUNCTION int get_packed_index(int row, int column, int column_count) {
  const int fragment = row / FRAGMENT_ROWS * count_tiles(column_count, FRAGMENT_DEPTH) + column / FRAGMENT_DEPTH;
  const int lane = row % 8 * 4 + column % FRAGMENT_DEPTH / 2, element = column % 2 * 2 + row % FRAGMENT_ROWS / 8;
  return fragment * FRAGMENT_LENGTH + (element / VECTOR_LENGTH * WARP_SIZE + lane) * VECTOR_LENGTH +
         element % VECTOR_LENGTH;
}

// The rows of a tape are padded to TAPE_ALIGNMENT. TAPE_OFFSETS[l] sums the padded widths below the inputs of layer l.
INLINE_FUNCTION int get_tape_width(int layer) { return TAPE_OFFSETS[layer + 1] - TAPE_OFFSETS[layer]; }

INLINE_FUNCTION Real *get_input_tape(const RolloutData *data, int layer, size_t row) {
  return data->input_tape + data->tape_row_count * TAPE_OFFSETS[layer] + row * get_tape_width(layer);
}

INLINE_FUNCTION Real *get_adjoint_tape(const RolloutData *data, int layer, size_t row) {
  return data->adjoint_tape + data->tape_row_count * (TAPE_OFFSETS[layer + 1] - TAPE_OFFSETS[1]) +
         row * get_tape_width(layer + 1);
}

// Paths are simulated in tiles of PATH_TILE, which are interleaved in the trajectories and the scalars.
INLINE_FUNCTION size_t get_point_index(const RolloutData *data, int path, int step, int slot_count) {
  return ((size_t)(path / PATH_TILE) * (data->step_count + 1) + step) * slot_count * PATH_TILE + path % PATH_TILE;
}

INLINE_FUNCTION SimulatedPath get_simulated_path(const RolloutData *data, int path, bool diverged) {
  const SimulatedPath simulated = {data->scalars + get_point_index(data, path, 0, SCALAR_COUNT), PATH_TILE,
                                   data->step_count, diverged};
  return simulated;
}
