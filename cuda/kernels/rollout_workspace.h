// The arrays of a block that works on a tile of TILE paths, and the evaluation of formulas on them.
//
// The generated source defines the sizes and offsets as constants, so each address below folds to a shared or a global
// one. It also defines the two functions that are only declared here.
#pragma once

#include "cuda/kernels/cluster.h"
#include "cuda/kernels/rollout_layout.h"
#include "expr/scheduled_op.h"

// Evaluates a formula that has no schedule. Slot i is slots[i * TILE].
INLINE_FUNCTION void run_compiled_formula(int formula, double *slots);
INLINE_FUNCTION double evaluate_operation(int kind, double a, double b, double c);

enum { WARP_COUNT = THREAD_COUNT / WARP_SIZE };

INLINE_FUNCTION int get_block_thread(void) {
#ifdef __CUDACC__
  __builtin_assume(threadIdx.x < THREAD_COUNT);
#endif
  return (int)threadIdx.x;
}

INLINE_FUNCTION int get_reversed_thread(void) { return THREAD_COUNT - 1 - get_block_thread(); }

// Strided loops over 0 … count − 1, with a constant trip count if `count` is constant; `i_base` is 0 in the first trip.
// All but the first start with the last threads or warps, which a small product leaves idle. FOR_CLUSTER splits its
// range over a cluster's blocks too. NOLINTBEGIN(bugprone-macro-parentheses)
#define FOR_STRIDED(i, first, count, stride) \
  for (int i##_base = 0, i = (first); i##_base < (count) && i < (count); i##_base += (stride), i += (stride))
#define FOR_THREADS(i, count) FOR_STRIDED(i, get_block_thread(), count, THREAD_COUNT)
#define FOR_LAST_THREADS(i, count) FOR_STRIDED(i, get_reversed_thread(), count, THREAD_COUNT)
#define FOR_LAST_WARPS(i, count) FOR_STRIDED(i, get_reversed_thread() / WARP_SIZE, count, WARP_COUNT)
#define FOR_CLUSTER(i, count) \
  FOR_STRIDED(i, get_cluster_rank() * THREAD_COUNT + get_reversed_thread(), count, CLUSTER_SIZE * THREAD_COUNT)
// NOLINTEND(bugprone-macro-parentheses)

// Arrays

// A negative offset is the complement of one in the block's scratch memory.
INLINE_FUNCTION bool is_shared(int array) { return WORKSPACE_OFFSETS[array] >= 0; }

INLINE_FUNCTION void *get_workspace(const RolloutArgs *args, int array) {
  if (is_shared(array)) return shared_memory + WORKSPACE_OFFSETS[array];
  return args->scratch + (size_t)blockIdx.x * SCRATCH_BYTES + ~WORKSPACE_OFFSETS[array];
}

INLINE_FUNCTION const void *get_read_only(int array, const void *global) {
  return is_shared(array) ? (const void *)(shared_memory + WORKSPACE_OFFSETS[array]) : global;
}

INLINE_FUNCTION int count_slots(int group) { return SLOT_OFFSETS[group + 1] - SLOT_OFFSETS[group]; }
INLINE_FUNCTION double *get_slots(const RolloutArgs *args, int group) {
  return (double *)get_workspace(args, WORKSPACE_SLOTS) + SLOT_OFFSETS[group] * TILE;
}

INLINE_FUNCTION double *get_sums(const RolloutArgs *args) { return (double *)get_workspace(args, WORKSPACE_SUMS); }

// The biases of a hidden layer, or the weights and then the bias of the output layer.
INLINE_FUNCTION const Real *get_weight_vector(const RolloutArgs *args, int layer) {
  return (const Real *)get_read_only(WORKSPACE_VECTORS, args->data.packed_weights) + VECTOR_OFFSETS[layer];
}

// The blocks of a cluster split the row tiles of each matrix. WORKSPACE_BYTES is the size of one block's part.
INLINE_FUNCTION const Real *get_global_matrix(const RolloutArgs *args, int matrix) {
  return args->data.packed_weights + MATRIX_OFFSETS[matrix] +
         get_cluster_rank() * (WORKSPACE_BYTES[WORKSPACE_MATRICES + matrix] / sizeof(Real));
}

INLINE_FUNCTION void copy_to_shared(int array, const void *global) {
  if (!is_shared(array)) return;
  WideVector *destination = (WideVector *)(shared_memory + WORKSPACE_OFFSETS[array]);
  UNROLLED_BY(8)
  FOR_THREADS(i, (int)(WORKSPACE_BYTES[array] / VECTOR_BYTES)) destination[i] = ((const WideVector *)global)[i];
}

// Products read the padding of their rows, so all arrays start as zeros.
INLINE_FUNCTION void initialize_workspace(const RolloutArgs *args) {
  const WideVector zeros = {{0}};
  UNROLLED for (int array = 0; array < WORKSPACE_SLOTS; array++) {
    NOT_UNROLLED FOR_THREADS(
        i, (int)(WORKSPACE_BYTES[array] / VECTOR_BYTES))((WideVector *)get_workspace(args, array))[i] = zeros;
  }
  NOT_UNROLLED FOR_THREADS(i, SLOT_COUNT * TILE) {
    const int slot = i / TILE, parameter = slot - SLOT_OFFSETS[SLOTS_PARAMETERS];
    const bool is_parameter = parameter >= 0 && parameter < count_slots(SLOTS_PARAMETERS);
    get_slots(args, 0)[i] = is_parameter ? args->data.parameters[parameter] : args->initial_slots[slot];
  }
  copy_to_shared(WORKSPACE_LEVEL_OFFSETS, args->level_offsets);
  copy_to_shared(WORKSPACE_OPERATIONS, args->operations);
  copy_to_shared(WORKSPACE_VECTORS, args->data.packed_weights);
  UNROLLED for (int matrix = 0; matrix < 2 * DEPTH; matrix++) {
    copy_to_shared(WORKSPACE_MATRICES + matrix, get_global_matrix(args, matrix));
  }
  sync_cluster();
}

// Formulas

INLINE_FUNCTION double evaluate_scheduled_op(const ScheduledOp *op, const double *slots) {
  double values[2 * SCHEDULED_TERM_COUNT], sum = -0.0;
  UNROLLED for (int k = 0; k < 2 * SCHEDULED_TERM_COUNT; k++) values[k] = slots[op->operands[k] * TILE];
  if (op->kind >= 0) return evaluate_operation(op->kind, values[0], values[1], values[2]);
  UNROLLED for (int i = 0; i < SCHEDULED_TERM_COUNT; i++) {
    sum = fma(~op->kind >> i & 1 ? -values[2 * i] : values[2 * i], values[2 * i + 1], sum);
  }
  return sum;
}

// A thread takes one path and every OPERATION_STRIDE-th operation of a level. It fetches its first operation of the
// next level before the barrier; the tables are padded for that.
INLINE_FUNCTION void run_schedule(const RolloutArgs *args, int first_level, int end_level) {
  enum { OPERATION_STRIDE = THREAD_COUNT / TILE };
  const int *offsets = (const int *)get_read_only(WORKSPACE_LEVEL_OFFSETS, args->level_offsets);
  const ScheduledOp *operations = (const ScheduledOp *)get_read_only(WORKSPACE_OPERATIONS, args->operations);
  double *slots = get_slots(args, 0) + threadIdx.x % TILE;
  const int lane = get_block_thread() / TILE;
  int first = offsets[first_level], end = offsets[first_level + 1];
  ScheduledOp op = operations[min_int(first + lane, end - 1)];
  NOT_UNROLLED for (int level = first_level; level < end_level; level++) {
    const int next_end = offsets[level + 2];
    NOT_UNROLLED for (int i = first + lane; i < end; i += OPERATION_STRIDE) {
      const ScheduledOp current = op;
      if (i + OPERATION_STRIDE < end) op = operations[i + OPERATION_STRIDE];
      slots[current.result * TILE] = evaluate_scheduled_op(&current, slots);
    }
    if (end + lane < next_end) op = operations[end + lane];
    first = end, end = next_end;
    __syncthreads();
  }
}

// Starts after a barrier and ends with one. `formula` is a constant.
INLINE_FUNCTION void run_formula(const RolloutArgs *args, int formula) {
  if (FORMULA_LEVELS[formula] < FORMULA_LEVELS[formula + 1]) {
    run_schedule(args, FORMULA_LEVELS[formula], FORMULA_LEVELS[formula + 1]);
    return;
  }
  if (threadIdx.x < TILE) run_compiled_formula(formula, get_slots(args, 0) + threadIdx.x);
  __syncthreads();
}

INLINE_FUNCTION void run_formula_pair(const RolloutArgs *args, int formula, bool is_final) {
  if (is_final)
    run_formula(args, formula + 1);
  else
    run_formula(args, formula);
}
