// Periodic extension of the expressions of a control problem, since a path may leave the range of a periodic state.
#pragma once

#include "language/builder/builder.h"

[[nodiscard]] bool builder_wrap_periodic_states(ProblemBuilder *builder);
