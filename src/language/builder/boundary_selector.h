// Boundary selectors, the text before the colon of -boundary, as predicates on the coordinates and group indicators.
#pragma once

#include "language/builder/builder.h"

// `selector` must not be `rest`, which depends on the other statements.
[[nodiscard]] bool selector_evaluate(ProblemBuilder *builder, const Syntax *selector, Expr *condition);
// Returns `condition` with a tolerance in its comparisons, so that operands that differ by rounding are equal.
Expr selector_add_tolerance(const Problem *problem, Expr condition);
