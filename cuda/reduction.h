// The sum of an array in device memory over the ranks: in place if MPI is CUDA-aware, and through pinned memory if not.
#pragma once

#include "control/rollout_backend.h"
#include "cuda/runtime.h"

typedef struct {
  Gpu *gpu;
  RankGroup ranks;
  double *pinned;  // kept from call to call
  size_t pinned_length;
} RankReduction;

// Collective.
void rank_reduction_sum(RankReduction *reduction, double *values, size_t count);
void rank_reduction_clear(RankReduction *reduction);
