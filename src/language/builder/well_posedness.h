// Necessary conditions for well-posedness: the counts of equations, initial conditions and boundary conditions.
#pragma once

#include "language/builder/builder.h"

// Also sets Field.free for the fields that only -data can determine.
[[nodiscard]] bool builder_check_well_posedness(ProblemBuilder *builder);
