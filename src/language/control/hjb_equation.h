// The Hamilton-Jacobi-Bellman equation of a control problem, as a PDE on its -domain:
//
//   Φ_t + ½ tr(σσᵀ∇²Φ) + min(f·∇Φ + L) = 0,   Φ(T) = G,   n·σσᵀ∇Φ = 0 on sides that have no -boundary.
#pragma once

#include "language/builder/builder.h"

// Adds no term if there is no -domain, or if there are more than CONTROL_MAX_EQUATION_STATES states.
[[nodiscard]] bool builder_add_hjb_terms(ProblemBuilder *builder);
