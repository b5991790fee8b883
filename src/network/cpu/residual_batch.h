// The CPU back end of collocation. Sampled points are generated chunk by chunk as they are used, so that memory does
// not grow with their number unless their data are cached.
#pragma once

#include "network/residual_batch.h"

ResidualBatch *cpu_residual_batch_create(ResidualBatchSpec spec);
