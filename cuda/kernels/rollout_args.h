// The arguments of the rollout kernels, and the enumerations that the host and the kernels share. Every pointer here is
// to device memory.
#pragma once

#include "control/gaussian_noise.h"
#include "control/step_control.h"
#include "cuda/kernels/kernel_args.h"

// The formulas of control/rollout_formulas.h and the features. Of a pair, the second is for the final time.
enum {
  FORMULA_FEATURES,
  FORMULA_ENTRIES,
  FORMULA_CHAIN,
  FORMULA_PENALTY_ADJOINT,
  FORMULA_STEP,
  FORMULA_ADJOINT = FORMULA_STEP + 2,
  FORMULA_RESIDUAL = FORMULA_ADJOINT + 2,
  FORMULA_COUNT = FORMULA_RESIDUAL + 2
};

// The groups of slots that the formulas read and write, in their order in memory. A slot has a double for each path of
// a tile.
typedef enum {
  SLOTS_CLOCK,
  SLOTS_TIME_INPUTS,
  SLOTS_NEXT_TIME_INPUTS,
  SLOTS_PARAMETERS,
  // These six are one point of a trajectory.
  SLOTS_STATES,
  SLOTS_INCREMENTS,
  SLOTS_OUTPUTS,          // N, n and the trace
  SLOTS_COSTATE_SOURCES,  // the derivative of the HJB penalty by the states
  SLOTS_FACTORS,
  SLOTS_BSDE_TERM,
  SLOTS_FEATURES,  // or their adjoints
  SLOTS_ENTRIES,   // of the trace directions, or their adjoints
  SLOTS_NEXT_STATES,
  SLOTS_SCALARS,
  SLOTS_COSTATES,
  SLOTS_DIRECT_ADJOINTS,   // of the states, at fixed network outputs
  SLOTS_NETWORK_ADJOINTS,  // of the states, through the network
  SLOTS_VALUE_GRADIENT,
  SLOTS_OUTPUT_ADJOINTS,
  // These two are in the order of a block's sums.
  SLOTS_PARAMETER_ADJOINTS,
  SLOTS_TERMS,
  SLOTS_TOTALS,  // [PATH_SUM_COUNT] what the path's own thread accumulates
  SLOT_GROUP_COUNT
} SlotGroup;

// The arrays of a block, in the order in which they are allocated in shared memory. One that does not fit is in global
// memory.
typedef enum {
  WORKSPACE_INPUTS,          // [channel][path][INPUT_STRIDE]
  WORKSPACE_ACTIVATIONS,     // [buffer][channel][path][STRIDE]
  WORKSPACE_PREACTIVATIONS,  // [layer][channel][path][STRIDE]
  WORKSPACE_RECORDS,         // [path][RECORD_STRIDE] the inputs, and then each layer's seeds, a and g
  WORKSPACE_SUMS,            // [SUM_COUNT] of double: biases, output layer, parameters, PATH_SUM_COUNT terms
  WORKSPACE_SLOTS,           // [slot][path] of double
  // The rest are read-only copies of global arrays.
  WORKSPACE_LEVEL_OFFSETS,
  WORKSPACE_VECTORS,  // the biases and the output layer
  WORKSPACE_OPERATIONS,
  WORKSPACE_MATRICES  // 2 l is the matrix of hidden layer l, and 2 l + 1 its transpose
} WorkspaceArray;

// The shape of a tensor-core product; the side of the tile of a weight gradient that one warp computes; and the
// multiple to which the rows of the tapes are padded.
enum { FRAGMENT_ROWS = 16, FRAGMENT_DEPTH = 8, GRADIENT_TILE = 32, TAPE_ALIGNMENT = 4 };
// The threads of a block of multiply_tapes, and the blocks for which a multiprocessor has registers.
enum { TAPE_THREADS = 128, TAPE_BLOCKS = 3 };
enum { REDUCTION_THREADS = 512, REDUCED_ENTRIES = 32 };  // of one block

// What the device reports of a training step. It consists of doubles.
typedef struct {
  BatchResult result;
  RunningMeans means;    // after the step
  double invalid_count;  // of the steps up to this one; after the first, no weight changes
} StepRecord;

// The data of one round of a batch.
typedef struct {
  NoiseStream stream;
  double excess_noise;
  int first_path, path_count, anchor_interval;
  int step_count;
  int residual_count, first_residual_step;  // the times at which compute_residuals visits each path
  PathLoss loss;
  ResidualLoss residuals;
  const StepRecord *previous_step;

  const double *time_inputs;  // [step][CLOCK_COUNT + TIME_INPUT_COUNT] the clock, and then the time inputs
  const double *parameters, *start_means, *start_deviations;
  Working *packed_weights;

  double *trajectories;  // [tile][step][slot][path]
  double *scalars;       // [tile][step][SCALAR_COUNT][path]
  Working *records;      // [step][record_path_count][RECORD_STRIDE]
  int record_path_count;
  int *diverged;            // [path]
  int *diverged_residuals;  // [residual][record_path_count]
  // For each hidden layer, [tape_row_count][width]: its inputs, and the adjoints of its preactivations. Each channel of
  // each backward pass has a row, so the product of the two tapes is the gradient of the layer's matrix.
  Working *input_tape, *adjoint_tape;
  size_t tape_row_count;
} RolloutData;

// For simulate_paths, compute_residuals and backpropagate_paths.
typedef struct {
  RolloutData data;
  const double *initial_slots;  // [slot]
  const int *level_offsets;
  const void *operations;  // of ScheduledOp
  char *scratch;           // [block][SCRATCH_BYTES]
  double *block_sums;      // [block][SUM_COUNT]
  size_t first_tape_row;
} RolloutArgs;

// For multiply_tapes and reduce_gradient.
typedef struct {
  RolloutData data;
  size_t row_count;               // in use on the tapes
  int slice_count, slice_length;  // into which those are split
  Working *slice_sums;            // [slice][NETWORK_WEIGHT_COUNT]
  const double *block_sums;
  int block_count;
  bool accumulates;  // whether `sums` is added to
  double *sums;      // the gradient, and then PATH_SUM_COUNT terms
  double *squares;   // [block of reduce_gradient] partial sums of the gradient's squares
} RolloutReductionArgs;

typedef struct {
  double *weights, *mean, *squares;
  DescentStep step;
} AdamArrays;

// For update_value_function.
typedef struct {
  AdamArrays network, quadratic;
  Working *packed_weights;
  StepRecord *record;  // follows that of the previous step; null only packs the weights
  const double *sums, *squares;
  int square_count, total_path_count;
  PathLoss loss;
  double residual_weight;
  bool updates_weights, clips_gradient;
} RolloutUpdateArgs;
