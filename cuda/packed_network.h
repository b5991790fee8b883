// A network's weights in the layout of the fused collocation kernel, and the launches of update_weights for them.
#pragma once

#include "cuda/kernels/collocation_args.h"
#include "cuda/kernels/network_layout.h"
#include "cuda/memory.h"

typedef struct {
  Gpu *gpu;
  GpuKernel update;
  Network *network;
  int entry_count;  // of the packed gradient
  const WeightIndices *indices;
  Working *weights;
  uint64_t version;  // of the DeviceWeights that were packed
} PackedNetwork;

NetworkLayout network_get_layout(const Network *network);
// In working-precision numbers.
int layout_count_packed_weights(NetworkLayout layout);

// `weights` is device memory of that length, filled with zeros.
PackedNetwork packed_network_create(DevicePool pool, Network *network, Working *weights);
// Packs the weights again if they have changed.
void packed_network_refresh(PackedNetwork *packed);

// The number of entries of UpdateArgs.squared_norms.
int packed_network_count_norms(const PackedNetwork *packed);
// Launches update_weights with the reductions that `args` asks for. It takes an optimiser step unless `step` is
// nullptr.
typedef struct {
  Descent descent;
  double rate;
} StepRequest;
void packed_network_update(PackedNetwork *packed, UpdateArgs args, const StepRequest *step);
// Launches only the reduction of args.partial_sums.
void gpu_reduce_sums(Gpu *gpu, UpdateArgs args);
