// The a posteriori error estimate of a spline level, from its L2 distance to a coarser one.
#pragma once

#include "methods/spline/adapt/level.h"

// Collective. Measures the residuals and reference norms of a solved level. Given a `coarser` level for which that has
// been done, also sets the distance, the estimate and the warning flags.
[[nodiscard]] PetscErrorCode spline_estimate_error(SplineLevel *level, const SplineLevel *coarser);

// Whether every residual of a measured level is at the level of rounding errors.
bool spline_residuals_are_rounding(const SplineLevel *level);
// Appends to `text` the diagnosis of a constraint or a term that bounds the estimate of `level`, if one does.
void spline_describe_unmet_terms(const SplineLevel *level, GString *text);
