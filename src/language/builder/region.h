// -region: the implicit geometry of the domain, and selections on its cut boundary.
#pragma once

#include "language/builder/builder.h"

// Sets the problem's `region` and `geometry`, and the builder's `cut_rule`.
[[nodiscard]] bool builder_read_regions(ProblemBuilder *builder);
// Whether `condition`, on the coordinates, the normal and the groups, holds on a measurable part of the cut boundary.
bool cut_boundary_intersects(const ProblemBuilder *builder, Expr condition);
// Sets `part` to the indicator of what `condition`, from selector_evaluate, selects of the cut or mesh boundary.
[[nodiscard]] bool cut_boundary_select(ProblemBuilder *builder, Location location, Expr condition, Expr *part);
