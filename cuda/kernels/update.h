// The second kernel of a step: it sums the blocks' gradients in a fixed order, takes the Adam or SGD step, and packs
// the weights for the next forward pass.
#pragma once

#include "cuda/kernels/collocation_args.h"
#include "cuda/kernels/kernel.h"

enum { UPDATE_WARPS = UPDATE_THREADS / WARP_SIZE };

INLINE_FUNCTION void reduce_sums(const UpdateArgs *args) {
  for (int i = get_warp(); i < args->sum_count; i += UPDATE_WARPS) {
    double sum = 0;
    UNROLLED_BY(8) for (int block = get_lane(); block < args->partial_count; block += WARP_SIZE) {
      sum += args->partial_sums[(size_t)block * args->sum_count + i];
    }
    sum = warp_sum(sum);
    if (get_lane() == 0) args->sums[i] = sum;
  }
}

// Each warp sums some of the partial gradients, two entries to a lane. The first UPDATE_ENTRIES threads get the totals.
INLINE_FUNCTION double reduce_gradient(const UpdateArgs *args, double *scratch) {
  const int entry = (int)blockIdx.x * UPDATE_ENTRIES + 2 * get_lane();
  const int partial_count = entry < args->entry_count ? args->partial_count : 0;
  double first = 0, second = 0, total = 0;
  UNROLLED_BY(9) for (int block = get_warp(); block < partial_count; block += UPDATE_WARPS) {
    const RealPair pair = load_pair(args->partial_gradients + block * args->gradient_stride + entry);
    first += pair.first, second += pair.second;
  }
  scratch[2 * threadIdx.x] = first, scratch[2 * threadIdx.x + 1] = second;
  __syncthreads();
  if (threadIdx.x >= UPDATE_ENTRIES) return 0;
  UNROLLED for (int warp = 0; warp < UPDATE_WARPS; warp++) total += scratch[warp * UPDATE_ENTRIES + threadIdx.x];
  return total;
}

BOUNDED_GPU_KERNEL(update_weights, UpdateArgs, UPDATE_THREADS, 1) {
  double *scratch = (double *)shared_memory;
  const int entry = (int)(blockIdx.x * UPDATE_ENTRIES + threadIdx.x);
  if ((int)blockIdx.x * UPDATE_ENTRIES >= args.entry_count) {
    reduce_sums(&args);
    return;
  }
  // These loads come first, so that their latency overlaps the reduction's.
  WeightIndices indices = {-1, 0, 0};
  if (threadIdx.x < UPDATE_ENTRIES && entry < args.entry_count) indices = args.indices[entry];
  const int index = indices.weight;
  double weight = 0, mean = 0, squares = 0, gradient = 0;
  if (index >= 0) weight = args.weights[index];
  if (index >= 0 && args.mean) mean = args.mean[index], squares = args.squares[index];

  if (args.partial_gradients) {
    const double total = reduce_gradient(&args, scratch);
    if (index >= 0) args.gradient[index] = gradient = total;
    const double squared_norm = block_sum(gradient * gradient, scratch + 2 * UPDATE_THREADS);
    if (threadIdx.x == 0) args.squared_norms[blockIdx.x] = squared_norm;
  } else if (index >= 0 && args.mean) {
    gradient = args.gradient[index];
  }
  if (index < 0) return;
  if (args.mean) {
    apply_descent_step(args.step, gradient, &mean, &squares, &weight);
    args.weights[index] = weight, args.mean[index] = mean, args.squares[index] = squares;
  }
  args.packed[indices.packed] = args.packed[indices.transposed] = (Real)weight;
}
