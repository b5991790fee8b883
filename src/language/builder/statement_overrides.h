// Parsing of the statements, with those of the command line overriding those of the input file.
#pragma once

#include "language/builder/builder.h"

// Parses the statements[count] that are not overridden, and fills the builder's `statements` and `items`.
[[nodiscard]] bool builder_parse_statements(ProblemBuilder *builder, int count, const Statement *statements);
