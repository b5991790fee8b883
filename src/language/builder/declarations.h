// The statements that declare names, and -periodic, -complex and -coordinates.
#pragma once

#include "language/builder/builder.h"

// Creates the axes, fields, controls and unknowns of the problem, reads the tables, and evaluates every -let.
[[nodiscard]] bool builder_declare_names(ProblemBuilder *builder);
// Fails if a -let on the command line is never used, which usually means a misspelt override.
[[nodiscard]] bool builder_check_overrides_used(const ProblemBuilder *builder);
// Fails if a -mesh or a -region is combined with a feature that it does not support.
[[nodiscard]] bool builder_check_mesh_compatibility(const ProblemBuilder *builder);
