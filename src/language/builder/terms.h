// The terms of a PDE problem: -equation, -boundary, -point, -initial and -terminal.
#pragma once

#include "language/builder/builder.h"

// Adds the equations and all conditions, and reads -exact and -guess.
[[nodiscard]] bool builder_add_terms(ProblemBuilder *builder);
// Adds only the conditions, in the order of their statements.
[[nodiscard]] bool builder_add_conditions(ProblemBuilder *builder);
