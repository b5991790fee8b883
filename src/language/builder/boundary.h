// -boundary: the part of each boundary patch that a statement selects, and its terms there.
#pragma once

#include "language/builder/builder.h"

// Fills the builder's `side_count`, `selections` and arrays of parts.
[[nodiscard]] bool builder_select_boundaries(ProblemBuilder *builder);
// Fills parts[side_count + 1] with the indicator of `selector` on each patch. Fails if it selects nothing.
[[nodiscard]] bool builder_select_patches(ProblemBuilder *builder, const Syntax *selector, Expr *parts);
// Returns the term e = 0 on `part` of `patch`, with the normal substituted and `residual` not yet set.
Term builder_make_boundary_term(const ProblemBuilder *builder, int patch, Expr part, Expr e);
[[nodiscard]] bool builder_add_boundary_terms(ProblemBuilder *builder, int statement_index);
