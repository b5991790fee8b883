// The CUDA back end of collocation. An optimiser step is two launches, evaluate_residuals and update_weights, and many
// steps run between two synchronisations.
#pragma once

#include "cuda/gpu.h"
#include "network/residual_batch.h"

// The batch has at least one group.
ResidualBatch *gpu_residual_batch_create(Gpu *gpu, ResidualBatchSpec spec);
