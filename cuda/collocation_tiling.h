// How the fused collocation kernel divides its work among warps and blocks, and where its arrays lie.
#pragma once

#include "cuda/kernels/network_layout.h"
#include "cuda/runtime.h"
#include "network/residual_batch.h"

typedef struct {
  Network *network;
  NetworkLayout layout;
  int packed_offset, gradient_offset;
} TiledNetwork;

// The kernel is compiled for these values. See kernels/panel.h and kernels/collocation.h for the terms.
typedef struct {
  GArray *networks;      // of TiledNetwork: the trained ones in their order, then the frozen ones
  int *subtile_counts;   // [group]
  bool is_in_registers;  // or else in memory
  int warp_tiles, row_blocks, column_warps, slice_count, slot_count, max_channels, max_subtiles;
  size_t real_bytes;
  size_t packed_length, gradient_length;                        // of all networks
  size_t panel_length, saved_length, leaf_length, slot_length;  // for one slice
} CollocationTiling;

CollocationTiling collocation_tiling_create(const Gpu *gpu, ResidualBatchSpec spec);
void collocation_tiling_clear(CollocationTiling *tiling);

static inline TiledNetwork *tiling_get_network(const CollocationTiling *tiling, int index) {
  return &g_array_index(tiling->networks, TiledNetwork, index);
}
int tiling_find_network(const CollocationTiling *tiling, const Network *network);

// The length of one use's saved panels, for one slice.
size_t tiling_get_saved_length(const CollocationTiling *tiling, const NetworkUse *use, int group);
size_t tiling_get_workspace_bytes(const CollocationTiling *tiling);
int tiling_count_tiles(const CollocationTiling *tiling, int group, int point_count);
// As many blocks as are resident at once, or as -device_memory allows. There may be fewer tiles than that.
GpuGrid tiling_get_max_grid(const CollocationTiling *tiling, Gpu *gpu, GpuKernel kernel);
