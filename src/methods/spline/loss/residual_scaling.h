// Automatic weights of the residuals in the least-squares loss.
#pragma once

#include "methods/spline/loss/loss_block.h"

// Collective. Sets the weight of every residual in the LossBlock array `blocks`, and scales[field]. `x` must be the
// state of `space`.
[[nodiscard]] PetscErrorCode residual_scaling_compute_weights(SplineSpace *space, const GArray *blocks, Vec x,
                                                              double *scales);
