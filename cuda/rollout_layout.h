// The specialisation of the rollout kernels to a value function and a GPU: the layout of the network in device memory,
// and for each kernel its tile of paths, its slots, how it evaluates each formula, and what it keeps in shared memory.
#pragma once

#include "control/rollout_backend.h"
#include "cuda/kernels/rollout_args.h"
#include "cuda/runtime.h"
#include "expr/schedule.h"

typedef enum { ROLLOUT_SIMULATE, ROLLOUT_RESIDUALS, ROLLOUT_BACKPROPAGATE, ROLLOUT_KERNEL_COUNT } RolloutKernelKind;

enum { MAX_WORKSPACE_ARRAYS = WORKSPACE_MATRICES + 2 * NETWORK_MAX_DEPTH, MAX_FORMULA_OUTPUT_GROUPS = 5 };

// Offsets and strides count values. Each array of offsets ends with the total.
typedef struct {
  int depth, widest;
  Activation activation;
  const Layer *layers;
  int weight_count, layer_weight_count;           // with and without the quadratic part
  int vector_offsets[NETWORK_MAX_DEPTH + 2];      // the biases of each hidden layer, then the output layer
  int matrix_offsets[2 * NETWORK_MAX_DEPTH + 1];  // in the packed weights, after the vectors
  int tape_offsets[NETWORK_MAX_DEPTH + 2];        // the inputs of each layer
  int record_offsets[NETWORK_MAX_DEPTH + 1];      // after the inputs
  int gradient_tile_offsets[NETWORK_MAX_DEPTH + 1];
  int stride, input_stride, record_stride;
  int sum_count;
} RolloutNetworkLayout;

// A formula, and the first slot of each of its groups of inputs and outputs.
typedef struct {
  const BatchFunction *function;  // null if the kernel has no use for it
  int input_slots[SLOT_GROUP_COUNT], output_slots[MAX_FORMULA_OUTPUT_GROUPS];
} BoundFormula;

typedef struct {
  bool is_used;
  int tile, cluster_size, thread_count, min_resident_blocks;
  int direction_count;
  int slot_offsets[SLOT_GROUP_COUNT + 1];
  BoundFormula formulas[FORMULA_COUNT];
  // The schedules of all formulas that are not compiled, one after the other. Formula i has the levels from
  // formula_levels[i] to formula_levels[i + 1]. The initial values start at slot 0.
  LevelSchedule schedule;
  int formula_levels[FORMULA_COUNT + 1];
  // See WorkspaceArray. A negative offset is the complement of one in scratch memory.
  int64_t workspace_bytes[MAX_WORKSPACE_ARRAYS], workspace_offsets[MAX_WORKSPACE_ARRAYS];
  size_t shared_bytes, scratch_bytes;
} RolloutKernelLayout;

typedef struct {
  RolloutBackendOptions options;
  GpuLimits limits;
  TableLocator tables;
  int real_bytes;
  RolloutFormulas *formulas;
  TraceDirections directions;
  bool has_penalty;      // the classic loss's HJB term
  int point_slot_count;  // of a trajectory
  RolloutNetworkLayout network;
  RolloutKernelLayout kernels[ROLLOUT_KERNEL_COUNT];
} RolloutLayout;

// For up to `options->max_path_count` paths at once.
RolloutLayout *rollout_layout_create(Gpu *gpu, const RolloutBackendOptions *options);
void rollout_layout_destroy(RolloutLayout *layout);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RolloutLayout, rollout_layout_destroy)

// Returns how many times of each path have a residual, if the first is at `first_step`.
int rollout_layout_count_residuals(const RolloutLayout *layout, int first_step);
