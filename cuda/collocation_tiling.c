#include "cuda/collocation_tiling.h"

#include <math.h>

#include "cuda/packed_network.h"

// Up to this width a warp takes one tile, for the sake of more warps. Beyond it a warp takes two, which halves the
// traffic in shared memory.
constexpr int MAX_NARROW_TILES = 8;
constexpr int MAX_SUBTILES = 4;
// The chunks of a warp, and the warps of a block, when the panels are in global memory.
constexpr int MEMORY_WARP_TILES = 2;
constexpr int MEMORY_ROW_BLOCKS = 4;
constexpr int MEMORY_WARPS = 8;
// What a tile costs apart from its arithmetic, in the time of one slice.
constexpr double TILE_OVERHEAD = 0.25;

// A multiprocessor has 65,536 registers. These are the block sizes that leave a thread enough for so many accumulators.
static const struct {
  int accumulator_registers, warp_count;
} REGISTER_BUDGETS[] = {{32, 16}, {48, 12}, {112, 8}};

int tiling_find_network(const CollocationTiling *tiling, const Network *network) {
  for (int i = 0; i < (int)tiling->networks->len; i++)
    if (tiling_get_network(tiling, i)->network == network) return i;
  return -1;
}

static void add_network(CollocationTiling *tiling, Network *network, bool is_trained) {
  if (tiling_find_network(tiling, network) >= 0) return;
  const TiledNetwork tiled = {network, network_get_layout(network), (int)tiling->packed_length,
                              (int)tiling->gradient_length};
  g_array_append_val(tiling->networks, tiled);
  tiling->packed_length += layout_count_packed_weights(tiled.layout);
  if (is_trained) tiling->gradient_length += layout_get_gradient_length(tiled.layout);
}

static int find_max_channels(const ResidualProgram *program) {
  int channel_count = 1;
  for (int i = 0; i < (int)program->uses->len; i++)
    channel_count = MAX(channel_count, residual_program_get_use(program, i)->jet->channel_count);
  return channel_count;
}

static size_t get_panel_length(const CollocationTiling *tiling, const NetworkUse *use, int group) {
  return (size_t)tiling->subtile_counts[group] * use->jet->channel_count * network_get_layout(use->network).tile_count *
         TILE_LENGTH;
}

// In registers, only a backward pass needs them.
size_t tiling_get_saved_length(const CollocationTiling *tiling, const NetworkUse *use, int group) {
  if (tiling->is_in_registers && use->weight_offset < 0) return 0;
  return 2 * network_get_shape(use->network)->depth * get_panel_length(tiling, use, group);
}

static void measure_arrays(CollocationTiling *tiling, ResidualBatchSpec spec) {
  tiling->panel_length = tiling->saved_length = tiling->leaf_length = tiling->slot_length = 0;
  tiling->max_subtiles = 1;
  for (int group = 0; group < spec.group_count; group++) {
    const ResidualProgram *program = spec.groups[group].program;
    const int subtile_count = tiling->subtile_counts[group] =
        tiling->is_in_registers ? MIN(tiling->row_blocks / find_max_channels(program), MAX_SUBTILES) : 1;
    const size_t point_count = subtile_count * TILE_POINTS;
    size_t saved_length = 0;
    for (int i = 0; i < (int)program->uses->len; i++) {
      const NetworkUse *use = residual_program_get_use(program, i);
      tiling->panel_length = MAX(tiling->panel_length, get_panel_length(tiling, use, group));
      saved_length += tiling_get_saved_length(tiling, use, group);
    }
    tiling->max_subtiles = MAX(tiling->max_subtiles, subtile_count);
    tiling->saved_length = MAX(tiling->saved_length, saved_length);
    tiling->leaf_length = MAX(tiling->leaf_length, (program->leaf_count + 1) * point_count);
    tiling->slot_length = MAX(tiling->slot_length, (program->coordinate_count + program->data_count) * point_count +
                                                       sizeof(PointTile) / sizeof(double));
  }
}

static size_t compute_workspace_bytes(const CollocationTiling *tiling, int slice_count, int slot_count) {
  return slice_count * (2 * tiling->panel_length * tiling->real_bytes +
                        (2 * tiling->leaf_length + slot_count * tiling->slot_length) * sizeof(double));
}

size_t tiling_get_workspace_bytes(const CollocationTiling *tiling) {
  return compute_workspace_bytes(tiling, tiling->slice_count, tiling->slot_count);
}

int tiling_count_tiles(const CollocationTiling *tiling, int group, int point_count) {
  return count_chunks(point_count, tiling->slice_count * tiling->subtile_counts[group] * TILE_POINTS);
}

// Returns 0 if the accumulators do not fit in registers. A skip connection keeps two sets of them.
static int find_max_warps(const CollocationTiling *tiling, bool has_skips) {
  const int registers = tiling->warp_tiles * tiling->row_blocks * (int)tiling->real_bytes * (has_skips ? 2 : 1);
  for (size_t i = 0; i < G_N_ELEMENTS(REGISTER_BUDGETS); i++)
    if (registers <= REGISTER_BUDGETS[i].accumulator_registers) return REGISTER_BUDGETS[i].warp_count;
  return 0;
}

// Sets the largest possible number of slices, which is 0 if the registers or the shared memory do not suffice.
static void tile_in_registers(CollocationTiling *tiling, ResidualBatchSpec spec, int tile_count, int warp_tiles,
                              bool has_skips, size_t max_shared_bytes) {
  tiling->is_in_registers = true;
  tiling->warp_tiles = warp_tiles, tiling->row_blocks = tiling->max_channels;
  tiling->column_warps = count_chunks(tile_count, warp_tiles);
  measure_arrays(tiling, spec);
  tiling->slice_count = (int)MIN((size_t)find_max_warps(tiling, has_skips) / tiling->column_warps,
                                 max_shared_bytes / MAX(1, compute_workspace_bytes(tiling, 1, 1)));
}

static void choose_tiling(CollocationTiling *tiling, ResidualBatchSpec spec, size_t max_shared_bytes) {
  int tile_count = 1;
  bool has_skips = false;
  for (int i = 0; i < (int)tiling->networks->len; i++) {
    tile_count = MAX(tile_count, tiling_get_network(tiling, i)->layout.tile_count);
    has_skips |= network_get_shape(tiling_get_network(tiling, i)->network)->architecture == ARCHITECTURE_RESNET;
  }
  const int candidates[] = {tile_count <= MAX_NARROW_TILES ? 1 : 2, 2, 4, 1};
  // Two slices halve the traffic of the gradient, so a tiling that allows them is preferred.
  for (int min_slices = 2; min_slices > 0; min_slices--) {
    for (size_t i = 0; i < G_N_ELEMENTS(candidates); i++) {
      tile_in_registers(tiling, spec, tile_count, candidates[i], has_skips, max_shared_bytes);
      if (tiling->slice_count >= min_slices) return;
    }
  }
  tiling->is_in_registers = false;
  tiling->warp_tiles = MEMORY_WARP_TILES, tiling->row_blocks = MIN(MEMORY_ROW_BLOCKS, tiling->max_channels);
  tiling->column_warps = MIN(MEMORY_WARPS, count_chunks(tile_count, MEMORY_WARP_TILES)), tiling->slice_count = 1;
  measure_arrays(tiling, spec);
}

// The number of tiles that the busiest multiprocessor gets.
static int count_waves(const CollocationTiling *tiling, ResidualBatchSpec spec, GpuLimits limits) {
  int tile_count = 0;
  for (int group = 0; group < spec.group_count; group++)
    tile_count += tiling_count_tiles(tiling, group, MAX(1, spec.groups[group].expected_count));
  return count_chunks(tile_count, MAX(1, limits.multiprocessor_count));
}

// Larger tiles reuse the weights and the gradient more, and smaller ones spread a small batch over more
// multiprocessors.
static void choose_slices(CollocationTiling *tiling, ResidualBatchSpec spec, GpuLimits limits) {
  const int max_slices = tiling->slice_count;
  double min_cost = INFINITY;
  int best = 1;
  for (tiling->slice_count = 1; tiling->slice_count <= max_slices; tiling->slice_count++) {
    const double cost = count_waves(tiling, spec, limits) * (tiling->slice_count + TILE_OVERHEAD);
    if (cost < min_cost) min_cost = cost, best = tiling->slice_count;
  }
  tiling->slice_count = best;
  // A block fills its slots in one pass, with a thread for each point.
  tiling->slot_count = MIN(tiling->column_warps * WARP_THREADS / TILE_POINTS, count_waves(tiling, spec, limits));
  while (tiling->slot_count > 1 && tiling_get_workspace_bytes(tiling) > limits.max_shared_bytes) tiling->slot_count--;
}

CollocationTiling collocation_tiling_create(const Gpu *gpu, ResidualBatchSpec spec) {
  CollocationTiling tiling = {.networks = g_array_new(false, false, sizeof(TiledNetwork)),
                              .subtile_counts = g_new(int, spec.group_count),
                              .max_channels = 1,
                              .real_bytes = gpu_get_real_bytes(gpu)};
  for (int k = 0; k < spec.network_count; k++) add_network(&tiling, spec.networks[k], true);
  for (int group = 0; group < spec.group_count; group++) {
    const ResidualProgram *program = spec.groups[group].program;
    tiling.max_channels = MAX(tiling.max_channels, find_max_channels(program));
    for (int i = 0; i < (int)program->uses->len; i++)
      add_network(&tiling, (Network *)residual_program_get_use(program, i)->network, false);
  }
  choose_tiling(&tiling, spec, gpu_get_limits(gpu).max_shared_bytes);
  choose_slices(&tiling, spec, gpu_get_limits(gpu));
  return tiling;
}

void collocation_tiling_clear(CollocationTiling *tiling) {
  g_array_unref(tiling->networks);
  g_free(tiling->subtile_counts);
}

GpuGrid tiling_get_max_grid(const CollocationTiling *tiling, Gpu *gpu, GpuKernel kernel) {
  const size_t workspace_bytes = tiling_get_workspace_bytes(tiling),
               shared_bytes = tiling->is_in_registers ? workspace_bytes : 0;
  const size_t block_bytes =
      (tiling->gradient_length + tiling->slice_count * tiling->saved_length) * tiling->real_bytes + workspace_bytes -
      shared_bytes;
  const int thread_count = tiling->slice_count * tiling->column_warps * WARP_THREADS;
  const size_t resident_count = gpu_count_resident_blocks(gpu, kernel, thread_count, shared_bytes);
  return (GpuGrid){(int)CLAMP(gpu_get_settings(gpu).batch_bytes / MAX(1, block_bytes), 1, resident_count), 1,
                   thread_count, shared_bytes};
}
