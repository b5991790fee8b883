// Inverse problems: reading -data, and a necessary condition for the identifiability of the -unknown constants.
#pragma once

#include "language/builder/builder.h"

[[nodiscard]] bool builder_read_data(ProblemBuilder *builder);
// Fails if an unknown occurs in no term or constraint, or if there are too few conditions to determine them all.
[[nodiscard]] bool builder_check_unknowns(ProblemBuilder *builder);
