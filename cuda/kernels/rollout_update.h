// The end of a training step of a value function: the gradients of the matrices from the tapes, the sum of all partial
// results, and the step of Adam with gradient clipping. Every sum has a fixed order, so a run repeats bit for bit.
#pragma once

#include "cuda/kernels/rollout_layout.h"

// The gradients of the matrices

enum { LANE_NEURONS = GRADIENT_TILE / 8 };

typedef struct {
  WideVector vectors[LANE_NEURONS / VECTOR_LENGTH];
} TapeSegment;

INLINE_FUNCTION Real get_neuron(const TapeSegment *segment, int index) {
  return segment->vectors[index / VECTOR_LENGTH].values[index % VECTOR_LENGTH];
}

// Multiplies FRAGMENT_DEPTH rows, of which the lane has two. The first index of `sums` selects two of the lane's
// outputs, and the second one of its inputs.
INLINE_FUNCTION void multiply_segments(const TapeSegment adjoints[2], const TapeSegment inputs[2],
                                       Real sums[LANE_NEURONS / 2][LANE_NEURONS][4]) {
  UNROLLED for (int pair = 0; pair < LANE_NEURONS / 2; pair++) {
    const LeftOperand left =
        make_left_operand(get_neuron(adjoints, 2 * pair), get_neuron(adjoints, 2 * pair + 1),
                          get_neuron(adjoints + 1, 2 * pair), get_neuron(adjoints + 1, 2 * pair + 1));
    UNROLLED for (int i = 0; i < LANE_NEURONS; i++) {
      const RightOperand right = make_right_operand(get_neuron(inputs, i), get_neuron(inputs + 1, i));
      multiply_tile(sums[pair][i], &left, &right);
    }
  }
}

// The order of the neurons within a tile is free, so lane group g loads the LANE_NEURONS from g * LANE_NEURONS on.
// Beyond the edge of the matrix it loads others, whose products are discarded.
INLINE_FUNCTION void multiply_tape_rows(const RolloutData *data, int layer, int first_output, int first_input,
                                        size_t first_row, int row_count, Real sums[LANE_NEURONS / 2][LANE_NEURONS][4]) {
  const int output_stride = get_tape_width(layer + 1) / LANE_NEURONS,
            input_stride = get_tape_width(layer) / LANE_NEURONS;
  const size_t row = first_row + get_lane_member();
  const TapeSegment *adjoint_tape = (const TapeSegment *)get_adjoint_tape(data, layer, row) +
                                    min_int(first_output / LANE_NEURONS + get_lane_group(), output_stride - 1);
  const TapeSegment *input_tape = (const TapeSegment *)get_input_tape(data, layer, row) +
                                  min_int(first_input / LANE_NEURONS + get_lane_group(), input_stride - 1);
  NOT_UNROLLED for (; row_count >= FRAGMENT_DEPTH; row_count -= FRAGMENT_DEPTH) {
    const TapeSegment adjoints[2] = {adjoint_tape[0], adjoint_tape[4 * output_stride]};
    const TapeSegment inputs[2] = {input_tape[0], input_tape[4 * input_stride]};
    multiply_segments(adjoints, inputs, sums);
    adjoint_tape += FRAGMENT_DEPTH * output_stride, input_tape += FRAGMENT_DEPTH * input_stride;
  }
  if (row_count == 0) return;
  TapeSegment adjoints[2] = {{{{{0}}}}}, inputs[2] = {{{{{0}}}}};
  UNROLLED for (int half = 0; half < 2; half++) {
    if (get_lane_member() + 4 * half >= row_count) continue;
    adjoints[half] = adjoint_tape[4 * half * output_stride], inputs[half] = input_tape[4 * half * input_stride];
  }
  multiply_segments(adjoints, inputs, sums);
}

// A warp computes one tile of one matrix over one slice of the rows. GRADIENT_TILE_OFFSETS numbers the layers' tiles.
BOUNDED_GPU_KERNEL(multiply_tapes, RolloutReductionArgs, TAPE_THREADS, TAPE_BLOCKS) {
  const int item = (int)(blockIdx.x * (TAPE_THREADS / WARP_SIZE)) + get_warp();
  const int slice = item / GRADIENT_TILE_OFFSETS[DEPTH], tile = item % GRADIENT_TILE_OFFSETS[DEPTH];
  if (slice >= args.slice_count) return;
  int layer = 0;
  while (tile >= GRADIENT_TILE_OFFSETS[layer + 1]) layer++;
  const Layer shape = LAYERS[layer];
  const int input_tiles = count_tiles(shape.fan_in, GRADIENT_TILE), local_tile = tile - GRADIENT_TILE_OFFSETS[layer];
  const int first_output = local_tile / input_tiles * GRADIENT_TILE,
            first_input = local_tile % input_tiles * GRADIENT_TILE;
  const size_t first_row = (size_t)slice * args.slice_length, remaining_rows = args.row_count - first_row;
  const int row_count = remaining_rows < args.slice_length ? (int)remaining_rows : args.slice_length;
  Real sums[LANE_NEURONS / 2][LANE_NEURONS][4] = {{{0}}};
  multiply_tape_rows(&args.data, layer, first_output, first_input, first_row, row_count, sums);
  Real *gradient = args.slice_sums + (size_t)slice * NETWORK_WEIGHT_COUNT + shape.weights;
  UNROLLED for (int i = 0; i < 2 * LANE_NEURONS * LANE_NEURONS; i++) {
    const int pair = i / (4 * LANE_NEURONS), column = i / 4 % LANE_NEURONS, element = i % 4;
    const int output = first_output + LANE_NEURONS * get_lane_group() + 2 * pair + element / 2;
    const int input = first_input + LANE_NEURONS * (2 * get_lane_member() + element % 2) + column;
    if (output < shape.fan_out && input < shape.fan_in)
      gradient[output * shape.fan_in + input] = sums[pair][column][element];
  }
}

// The reduction

INLINE_FUNCTION int find_layer(int weight) {
  int layer = 0;
  while (layer < DEPTH && weight >= LAYERS[layer + 1].weights) layer++;
  return layer;
}

// Returns the index of a weight among a block's sums, which for a weight of the network is its index in the packed
// weights too, or -1 for an entry of a hidden layer's matrix.
INLINE_FUNCTION int find_vector_index(int weight) {
  const int layer = find_layer(weight), first = layer == DEPTH ? LAYERS[layer].weights : LAYERS[layer].biases;
  return weight < first ? -1 : VECTOR_OFFSETS[layer] + weight - first;
}

// The sum of every `stride`-th partial result of a weight, from number `first` on.
INLINE_FUNCTION double sum_partial_gradients(const RolloutReductionArgs *args, int weight, int first, int stride) {
  const int index = find_vector_index(weight);
  double sum = 0;
  if (index < 0) {
    UNROLLED_BY(8) for (int slice = first; slice < args->slice_count; slice += stride) {
      sum += args->slice_sums[(size_t)slice * NETWORK_WEIGHT_COUNT + weight];
    }
  } else if (index < SUM_COUNT - PATH_SUM_COUNT) {
    UNROLLED_BY(8) for (int block = first; block < args->block_count; block += stride) {
      sum += args->block_sums[(size_t)block * SUM_COUNT + index];
    }
  }
  return sum;
}

INLINE_FUNCTION void reduce_weights(const RolloutReductionArgs *args, int block_count, double *scratch) {
  enum { PART_COUNT = REDUCTION_THREADS / REDUCED_ENTRIES };
  const int part = (int)threadIdx.x / REDUCED_ENTRIES;
  double squares = 0;
  for (int first = (int)blockIdx.x * REDUCED_ENTRIES; first < WEIGHT_COUNT; first += block_count * REDUCED_ENTRIES) {
    const int weight = first + (int)threadIdx.x % REDUCED_ENTRIES;
    scratch[threadIdx.x] = weight < WEIGHT_COUNT ? sum_partial_gradients(args, weight, part, PART_COUNT) : 0;
    __syncthreads();
    if (part == 0 && weight < WEIGHT_COUNT) {
      double sum = args->accumulates ? args->sums[weight] : 0;
      for (int i = 0; i < PART_COUNT; i++) sum += scratch[i * REDUCED_ENTRIES + threadIdx.x];
      args->sums[weight] = sum, squares += sum * sum;
    }
    __syncthreads();
  }
  squares = block_sum(squares, scratch);
  if (threadIdx.x == 0) args->squares[blockIdx.x] = squares;
}

// A path counts as diverged if any of its residuals did.
INLINE_FUNCTION void reduce_terms(const RolloutReductionArgs *args, double *scratch) {
  const RolloutData *data = &args->data;
  double sums[PATH_SUM_COUNT] = {0};
  FOR_BLOCK(block, args->block_count) {
    UNROLLED for (int i = 0; i < PATH_SUM_COUNT; i++) sums[i] +=
        args->block_sums[(size_t)(block + 1) * SUM_COUNT - PATH_SUM_COUNT + i];
  }
  FOR_BLOCK(path, data->path_count) {
    int diverged = data->diverged[path];
    for (int i = 0; !HAS_PENALTY && i < data->residual_count; i++)
      diverged |= data->diverged_residuals[(size_t)i * data->record_path_count + path];
    path_accumulate_totals(data->residuals, get_simulated_path(data, path, diverged), sums);
  }
  UNROLLED for (int i = 0; i < PATH_SUM_COUNT; i++) {
    const double sum = warp_sum(sums[i]);
    if (get_lane() == 0) scratch[get_warp() * PATH_SUM_COUNT + i] = sum;
  }
  __syncthreads();
  if (threadIdx.x >= PATH_SUM_COUNT) return;
  double *total = args->sums + WEIGHT_COUNT + threadIdx.x, sum = args->accumulates ? *total : 0;
  for (int warp = 0; warp < REDUCTION_THREADS / WARP_SIZE; warp++) sum += scratch[warp * PATH_SUM_COUNT + threadIdx.x];
  *total = sum;
}

// The last block sums the loss terms, and the others the gradient. Shared memory has a double for each thread.
BOUNDED_GPU_KERNEL(reduce_gradient, RolloutReductionArgs, REDUCTION_THREADS, 2) {
  if (blockIdx.x + 1 == gridDim.x)
    reduce_terms(&args, (double *)shared_memory);
  else
    reduce_weights(&args, (int)gridDim.x - 1, (double *)shared_memory);
}

// The update

INLINE_FUNCTION void pack_weight(Real *packed, int weight, Real value) {
  const int index = find_vector_index(weight), layer = find_layer(weight);
  if (index >= 0) {
    packed[index] = value;
    return;
  }
  const Layer shape = LAYERS[layer];
  const int row = (weight - shape.weights) / shape.fan_in, column = (weight - shape.weights) % shape.fan_in;
  packed[MATRIX_OFFSETS[2 * layer] + get_packed_index(row, column, shape.fan_in)] = value;
  packed[MATRIX_OFFSETS[2 * layer + 1] + get_packed_index(column, row, shape.fan_out)] = value;
}

// Every thread computes the same record. Returns whether the weights are to change, and the factor on the gradient.
INLINE_FUNCTION bool control_step(const RolloutUpdateArgs *args, double *gradient_scale) {
  StepRecord record = args->record[-1];
  double squares = 0;
  FOR_BLOCK(i, args->square_count) squares += args->squares[i];
  const double norm = sqrt(block_sum(squares, (double *)shared_memory)) / args->total_path_count;
  record.result = summarize_batch(&args->loss, args->residual_weight, args->total_path_count, args->sums + WEIGHT_COUNT,
                                  norm, &record.means);
  record.invalid_count += !is_batch_valid(&record.result);
  const bool updates = args->updates_weights && record.invalid_count == 0;
  *gradient_scale =
      (updates && args->clips_gradient ? clip_gradient_norm(norm, &record.means) : 1) / args->total_path_count;
  if (blockIdx.x == 0 && threadIdx.x == 0) *args->record = record;
  return updates;
}

INLINE_FUNCTION void apply_adam(const AdamArrays *arrays, int index, double gradient) {
  double mean = arrays->mean[index], squares = arrays->squares[index], weight = arrays->weights[index];
  apply_adam_update(arrays->step, gradient, &mean, &squares, &weight);
  arrays->mean[index] = mean, arrays->squares[index] = squares, arrays->weights[index] = weight;
}

// Shared memory has a double for each warp.
GPU_KERNEL(update_value_function, RolloutUpdateArgs) {
  double gradient_scale = 0;
  if (args.record && !control_step(&args, &gradient_scale)) return;
  FOR_GRID(weight, WEIGHT_COUNT) {
    const bool is_network = weight < NETWORK_WEIGHT_COUNT;
    if (args.record)
      apply_adam(is_network ? &args.network : &args.quadratic, is_network ? weight : weight - NETWORK_WEIGHT_COUNT,
                 gradient_scale * args.sums[weight]);
    if (is_network) pack_weight(args.packed_weights, weight, (Real)args.network.weights[weight]);
  }
}
