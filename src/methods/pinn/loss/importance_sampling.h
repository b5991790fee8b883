// Residual-based importance sampling of collocation points, by rejection from a larger pool of candidates.
#pragma once

#include "methods/pinn/loss/sampling_domain.h"
#include "parallel/partition.h"

// Returns the candidates for the points of `set`.
PointSet importance_sampling_get_pool(PointSet set);

// Selects `total` points of the pool, given the sum of the squared residuals at each candidate, which it overwrites.
// Stores those in `range` as coordinates[axis][point], with their quadrature weights as a last axis.
void importance_sampling_select(SamplingDomain domain, PointSet pool, double *point_losses, int total, LocalRange range,
                                double *const *coordinates);
