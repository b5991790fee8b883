// The parameters of the collocation kernels. Every pointer is to device memory.
#pragma once

#include "cuda/kernels/kernel_args.h"
#include "network/sampled_box.h"

// The points of one residual group.
typedef struct {
  SampledBox box;
  PointSet set;  // its step is added to CollocationArgs.stream_step
  int first, count;
  double weight;
  const double *coordinates;  // [axis][count], or nullptr to sample the box
  int first_tile, first_row;
} GroupPoints;

// What the kernel knows of one residual group at compile time.
typedef struct {
  int subtile_count, coordinate_count, residual_count, first_argument, first_unknown;
  int first_use, end_use;
  bool uses_all_networks;
} GroupShape;

// The start of a slot, which the tile's coordinates and data follow. Reading it on demand keeps it out of the
// registers.
typedef struct __attribute__((aligned(16))) {
  GroupShape shape;
  int index, group, point_count, first_point, valid_count, first_row;
} PointTile;

// Where one trained network's derivatives lie in a row of the Jacobian.
typedef struct {
  int first;
  Layer layers[NETWORK_MAX_DEPTH + 1];
} JacobianColumns;

typedef struct {
  const GroupPoints *groups;
  const Working *weights;  // of all networks, packed
  const double *unknowns;
  uint32_t stream_step;
  int first_tile, end_tile;
  int summed_residual;

  // Each has a part for every block.
  double *sums;        // the objective of each group, then the derivatives with respect to the unknown constants
  Working *gradients;  // nullptr unless the gradient is needed
  Working *saved;      // the forward pass's state for the backward pass
  char *workspace;     // in place of shared memory, if that is too small

  int first_row, row_count;  // those that go to these arrays, either of which may be nullptr
  double *residuals, *jacobian;
  size_t jacobian_stride;
  const JacobianColumns *columns;  // [network]
  int first_unknown_column;
} CollocationArgs;

// Where one entry of a network's packed gradient belongs. `weight` is -1 for padding.
typedef struct {
  int weight, packed, transposed;
} WeightIndices;

enum { UPDATE_THREADS = 512, UPDATE_ENTRIES = 64 };  // of one block of update_weights

// The kernel takes each stage for which it has the arrays.
typedef struct {
  const WeightIndices *indices;
  int entry_count;
  int partial_count;  // the number of blocks of evaluate_residuals

  const Working *partial_gradients;  // [partial_count][gradient_stride], summed into `gradient`
  size_t gradient_stride;
  double *gradient;       // [weight]
  double *squared_norms;  // [block of this kernel]

  double *weights, *mean, *squares;  // `mean` is nullptr for no step
  DescentStep step;
  Working *packed;

  const double *partial_sums;  // [partial_count][sum_count], summed into `sums` by one further block
  int sum_count;
  double *sums;
} UpdateArgs;
