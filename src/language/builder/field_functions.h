// -exact and -guess: the exact solution and the initial guess of each field.
#pragma once

#include "language/builder/builder.h"

[[nodiscard]] bool builder_read_field_functions(ProblemBuilder *builder);
