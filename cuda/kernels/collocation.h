// The fused collocation kernel: sampling, the networks' forward pass, the residuals, and the backward pass for the
// gradient or the Jacobian, in one launch for all residual groups.
//
// A tile is SLICE_COUNT · subtile_count · 16 points of one group. Blocks are persistent: block b takes tiles b,
// b + gridDim.x, …, and adds to a gradient of its own, which update.h sums. collocation_source.c generates the
// constants before this file and the functions declared below after it.
#pragma once

#include "cuda/kernels/collocation_args.h"
#include "network/random_math.h"
#if IN_REGISTERS
#include "cuda/kernels/propagation_in_registers.h"
#else
#include "cuda/kernels/propagation_in_memory.h"
#endif

typedef struct {
  int shape;  // selects a PropagationShape
  int network, first_input, first_leaf;
  int packed_offset, gradient_offset;
  size_t saved_offset;  // for each slice
  bool is_trained;
  bool is_first;  // among the group's uses of its network
} UseOffsets;

// What a generated residual function reads and writes at one point. Rows are `stride` apart.
typedef struct {
  const double *arguments, *leaves, *unknowns;
  double *adjoints;  // [leaf]
  int stride;
  bool is_valid;          // false for the points that pad a tile
  int selected_residual;  // the one to differentiate, or -1 for the sum of squares
  double objective;
  double *residuals;  // the point's rows, of which those from `first_stored` to before `end_stored` are stored
  int first_stored, end_stored;
} PointResiduals;

INLINE_FUNCTION GroupShape get_group_shape(int group);
INLINE_FUNCTION UseOffsets get_use_offsets(int use);
INLINE_FUNCTION void run_forward(int shape, const Propagation *pass);
INLINE_FUNCTION void run_backward(int shape, const Propagation *pass);
INLINE_FUNCTION void compute_data(int group, const double *coordinates, double *data, int stride);
INLINE_FUNCTION void compute_residuals(int group, PointResiduals *point);

// Records one residual, and returns the derivative of the objective with respect to it.
INLINE_FUNCTION double record_residual(PointResiduals *point, int index, double value) {
  if (index >= point->first_stored && index < point->end_stored) point->residuals[index] = value;
  if (!point->is_valid || (point->selected_residual >= 0 && point->selected_residual != index)) return 0;
  point->objective += point->selected_residual < 0 ? value * value : value;
  return point->selected_residual < 0 ? 2 * value : 1;
}

// A residual that does not count must not pass on a partial derivative that is not finite.
INLINE_FUNCTION double apply_chain_rule(double adjoint, double partial) { return adjoint == 0 ? 0 : adjoint * partial; }

// The block's scratch arrays. The lengths are those for one slice.
typedef struct {
  Real *panels;
  double *leaves, *adjoints;  // the adjoints have a last row for the objective
  double *slots;              // each holds a PointTile, and its coordinates and data
} BlockWorkspace;

INLINE_FUNCTION BlockWorkspace get_workspace(const CollocationArgs *args) {
  Real *panels = (Real *)(IN_REGISTERS ? shared_memory : args->workspace + get_block() * WORKSPACE_BYTES);
  double *leaves = (double *)(panels + 2 * SLICE_COUNT * PANEL_LENGTH);
  const BlockWorkspace workspace = {panels, leaves, leaves + SLICE_COUNT * LEAF_LENGTH,
                                    leaves + 2 * SLICE_COUNT * LEAF_LENGTH};
  return workspace;
}

INLINE_FUNCTION PointTile *get_slot(BlockWorkspace workspace, int slot) {
  return (PointTile *)(workspace.slots + (size_t)slot * SLICE_COUNT * SLOT_LENGTH);
}

INLINE_FUNCTION const double *get_data(const PointTile *tile, int row) {
  return (const double *)(tile + 1) + (tile->shape.coordinate_count + row) * tile->point_count;
}

// Groups without points have the `first_tile` of the next, so the search passes over them.
INLINE_FUNCTION PointTile find_tile(const CollocationArgs *args, int index) {
  PointTile tile;
  tile.index = index, tile.group = 0;
  UNROLLED_BY(8)
  for (int group = 1; group < GROUP_COUNT; group++) tile.group += args->groups[group].first_tile <= index;
  const GroupPoints *points = args->groups + tile.group;
  tile.shape = get_group_shape(tile.group);
  tile.point_count = SLICE_COUNT * tile.shape.subtile_count * TILE_POINTS;
  tile.first_point = (index - points->first_tile) * tile.point_count;
  tile.valid_count = min_int(tile.point_count, points->count - tile.first_point);
  tile.first_row = points->first_row + tile.first_point * tile.shape.residual_count - args->first_row;
  return tile;
}

// Points

NOINLINE_FUNCTION double sample_unit_interval(const GroupPoints *points, uint32_t stream_step, int dimension,
                                              int point) {
  PointSet set = points->set;
  double value = 0;
  set.stream.step += stream_step;
  fill_coordinate(set, dimension, points->first + point, 1, &value);
  return value;
}

INLINE_FUNCTION void sample_point(const GroupPoints *points, uint32_t stream_step, int point, double *coordinates,
                                  int stride) {
  const SampledBox box = points->box;
  for (int i = 0; i < box.axis_count; i++) {
    const SampledAxis axis = box.axes[i];
    coordinates[i * stride] =
        axis.low +
        (axis.dimension < 0 ? 0 : axis.length * sample_unit_interval(points, stream_step, axis.dimension, point));
  }
  coordinates[box.axis_count * stride] = points->weight;
  if (box.side_count == 0) return;
  const int side = box.side_dimension < 0
                       ? (points->first + point) % box.side_count
                       : (int)(sample_unit_interval(points, stream_step, box.side_dimension, point) * box.side_count);
  coordinates[box.sides[side].axis * stride] = box.sides[side].coordinate;
}

// Computes the data of the block's next tiles, one point to a thread. The last point of a group pads its tile.
NOINLINE_FUNCTION void fill_slots(const CollocationArgs *args, int first_index) {
  const BlockWorkspace workspace = get_workspace(args);
  const int tile_count = min_int(SLOT_COUNT, (args->end_tile - first_index - 1) / (int)gridDim.x + 1);
  const int max_point_count = SLICE_COUNT * MAX_SUBTILES * TILE_POINTS;
  FOR_BLOCK(item, tile_count * max_point_count) {
    const int slot = item % (tile_count * TILE_POINTS) / TILE_POINTS;
    const int point = item / (tile_count * TILE_POINTS) * TILE_POINTS + item % TILE_POINTS;
    const PointTile tile = find_tile(args, first_index + slot * (int)gridDim.x);
    double *coordinates = (double *)(get_slot(workspace, slot) + 1) + point;
    if (point == 0) *get_slot(workspace, slot) = tile;
    if (point >= tile.point_count) continue;
    const GroupPoints *points = args->groups + tile.group;
    const int index = tile.first_point + min_int(point, tile.valid_count - 1);
    for (int i = 0; points->coordinates && i < tile.shape.coordinate_count; i++)
      coordinates[i * tile.point_count] = points->coordinates[(size_t)i * points->count + index];
    if (!points->coordinates) sample_point(points, args->stream_step, index, coordinates, tile.point_count);
    compute_data(tile.group, coordinates, coordinates + tile.shape.coordinate_count * tile.point_count,
                 tile.point_count);
  }
  __syncthreads();
}

// Residuals

INLINE_FUNCTION void evaluate_tile(const CollocationArgs *args, BlockWorkspace workspace, const PointTile *tile,
                                   int selected_residual) {
  const int stride = tile->point_count, unknown_adjoints = tile->shape.first_unknown * stride;
  FOR_BLOCK(index, tile->point_count) {
    const int row = tile->first_row + index * tile->shape.residual_count, selected_row = row + selected_residual;
    const bool is_valid = index < tile->valid_count;
    PointResiduals point = {get_data(tile, tile->shape.first_argument) + index,
                            workspace.leaves + index,
                            args->unknowns,
                            workspace.adjoints + index,
                            stride,
                            is_valid,
                            selected_residual,
                            0,
                            args->residuals + row,
                            -row,
                            is_valid && args->residuals ? args->row_count - row : -row};
    compute_residuals(tile->group, &point);
    point.adjoints[unknown_adjoints + UNKNOWN_COUNT * stride] = point.objective;
    if (!COMPUTES_JACOBIAN || !args->jacobian || !is_valid || selected_row < 0 || selected_row >= args->row_count)
      continue;
    for (int k = 0; k < UNKNOWN_COUNT; k++)
      args->jacobian[selected_row * args->jacobian_stride + args->first_unknown_column + k] =
          point.adjoints[unknown_adjoints + k * stride];
  }
  __syncthreads();
}

// Adds up the objective, and its derivatives with respect to the unknown constants. The last warps do it, since the
// first have just evaluated the residuals.
INLINE_FUNCTION void accumulate_sums(const CollocationArgs *args, BlockWorkspace workspace, const PointTile *tile) {
  double *sums = args->sums + get_block() * (GROUP_COUNT + UNKNOWN_COUNT);
  const int warp_count = SLICE_COUNT * COLUMN_WARPS;
  for (int k = warp_count - 1 - get_warp(); k <= UNKNOWN_COUNT; k += warp_count) {
    const double *row = workspace.adjoints + (tile->shape.first_unknown + k) * tile->point_count;
    double sum = 0;
    for (int point = get_lane(); point < tile->point_count; point += WARP_SIZE) sum += row[point];
    sum = warp_sum(sum);
    if (get_lane() == 0) atomicAdd(sums + (k < UNKNOWN_COUNT ? GROUP_COUNT + k : tile->group), sum);
  }
}

// Networks

INLINE_FUNCTION Propagation make_propagation(const CollocationArgs *args, BlockWorkspace workspace,
                                             const PointTile *tile, UseOffsets use) {
  const Propagation pass = {
      args->weights + use.packed_offset,
      get_data(tile, use.first_input),
      workspace.leaves + use.first_leaf * tile->point_count,
      workspace.adjoints + use.first_leaf * tile->point_count,
      workspace.panels,
      workspace.panels + SLICE_COUNT * PANEL_LENGTH,
      args->saved + (get_block() * SAVED_LENGTH + use.saved_offset) * SLICE_COUNT,
      IS_TRAINED && use.is_trained && (COMPUTES_JACOBIAN ? args->jacobian != nullptr : args->gradients != nullptr),
      args->gradients + get_block() * GRADIENT_LENGTH + use.gradient_offset,
      {nullptr, 0, 0, 0, nullptr},
      false};
  return pass;
}

// The number of the tile's points whose row for `residual` lies before `row`.
INLINE_FUNCTION int count_points_before(const PointTile *tile, int residual, int row) {
  const int distance = row - tile->first_row - residual, residual_count = tile->shape.residual_count;
  return distance <= 0 ? 0 : min_int((distance + residual_count - 1) / residual_count, tile->valid_count);
}

INLINE_FUNCTION JacobianRows select_jacobian_rows(const CollocationArgs *args, const PointTile *tile, UseOffsets use,
                                                  int residual) {
  const JacobianRows rows = {args->jacobian + (int64_t)(tile->first_row + residual) * (int64_t)args->jacobian_stride +
                                 args->columns[use.network].first,
                             tile->shape.residual_count * args->jacobian_stride, count_points_before(tile, residual, 0),
                             count_points_before(tile, residual, args->row_count), args->columns[use.network].layers};
  return rows;
}

INLINE_FUNCTION bool is_first_tile(const CollocationArgs *args, const PointTile *tile) {
  return tile->index - args->first_tile < (int)gridDim.x;
}

// A Jacobian takes one backward pass for each residual. The block's first tile initialises its gradient.
INLINE_FUNCTION void process_tile(const CollocationArgs *args, BlockWorkspace workspace, const PointTile *tile) {
  const bool has_jacobian = COMPUTES_JACOBIAN && args->jacobian;
  const int pass_count = has_jacobian ? tile->shape.residual_count : 1;
  if (!COMPUTES_JACOBIAN && args->gradients && is_first_tile(args, tile) && !tile->shape.uses_all_networks) {
    FOR_BLOCK(i, GRADIENT_LENGTH) args->gradients[get_block() * GRADIENT_LENGTH + i] = 0;
  }
  NOT_UNROLLED for (int index = tile->shape.first_use; index < tile->shape.end_use; index++) {
    const UseOffsets use = get_use_offsets(index);
    const Propagation pass = make_propagation(args, workspace, tile, use);
    run_forward(use.shape, &pass);
  }
  NOT_UNROLLED for (int residual = 0; residual < pass_count; residual++) {
    evaluate_tile(args, workspace, tile, has_jacobian ? residual : args->summed_residual);
    accumulate_sums(args, workspace, tile);
    NOT_UNROLLED for (int index = tile->shape.first_use; index < tile->shape.end_use; index++) {
      const UseOffsets use = get_use_offsets(index);
      Propagation pass = make_propagation(args, workspace, tile, use);
      if (has_jacobian) pass.jacobian = select_jacobian_rows(args, tile, use, residual);
      pass.overwrite = use.is_first && (is_first_tile(args, tile) || COMPUTES_JACOBIAN);
      if (pass.is_differentiated) run_backward(use.shape, &pass);
    }
    __syncthreads();
  }
}

BOUNDED_GPU_KERNEL(evaluate_residuals, CollocationArgs, SLICE_COUNT * COLUMN_WARPS * WARP_SIZE, 1) {
  const BlockWorkspace workspace = get_workspace(&args);
  FOR_BLOCK(i, GROUP_COUNT + UNKNOWN_COUNT) args.sums[get_block() * (GROUP_COUNT + UNKNOWN_COUNT) + i] = 0;
  NOT_UNROLLED for (int count = 0;; count++) {
    const int index = args.first_tile + (int)get_block() + count * (int)gridDim.x;
    if (index >= args.end_tile) return;
    if (count % SLOT_COUNT == 0) fill_slots(&args, index);
    process_tile(&args, workspace, get_slot(workspace, count % SLOT_COUNT));
  }
}
