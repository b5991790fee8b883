// -constraint and -report, and the reductions (integrals and extrema) that they use.
#pragma once

#include "language/builder/builder.h"

[[nodiscard]] bool builder_read_reductions(ProblemBuilder *builder);
