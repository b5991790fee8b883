// Generates the source that specialises kernels/collocation.h to a batch's networks, jets and residuals.
#pragma once

#include "cuda/collocation_tiling.h"

// The kernel computes either the gradient or the Jacobian, besides the residuals.
// The caller frees the text. It holds only numbers and operations, and nothing that the user typed.
char *collocation_generate_source(Gpu *gpu, ResidualBatchSpec spec, const CollocationTiling *tiling,
                                  bool computes_jacobian);
