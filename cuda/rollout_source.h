// The source texts that specialise the rollout kernels: a RolloutLayout as constants, and its compiled formulas. The
// caller frees them.
#pragma once

#include "cuda/rollout_layout.h"

// For one kernel of kernels/rollout.h.
char *rollout_source_generate_kernel(const RolloutLayout *layout, RolloutKernelKind kind);
// For those of kernels/rollout_update.h.
char *rollout_source_generate_update(const RolloutLayout *layout);
