// Randomised tests of the properties of a control problem that cannot be decided symbolically, at seeded random times,
// states and gradients. A trial at which an expression is NaN, such as log(x) at x < 0, is inconclusive.
#pragma once

#include "language/builder/builder.h"

// Whether `e`, a function of the coordinates, is positive at every trial.
bool randomized_is_positive(const Problem *problem, Expr e);
// Whether `e`, a function of the coordinates, the controls and ∇Φ, has the period of `axis`.
bool randomized_is_periodic(const Problem *problem, Expr e, int axis);
// Fails if the running cost violates midpoint convexity in the controls.
[[nodiscard]] bool randomized_check_convexity(ProblemBuilder *builder);
// Fails if a perturbation of the feedback lowers `objective` = f·∇Φ + L.
[[nodiscard]] bool randomized_check_feedback(ProblemBuilder *builder, Expr objective);
