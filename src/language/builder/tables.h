// Tabulated input: -table, -guess from a file, and the monitoring of extrapolation beyond the range of a table.
#pragma once

#include "language/builder/builder.h"

// Declares the function of one item of -table, and reads its file.
[[nodiscard]] bool builder_read_table(ProblemBuilder *builder, const Syntax *item);
// Sets the guess of each field that has none yet and is in `file`.
[[nodiscard]] bool builder_read_guess_file(ProblemBuilder *builder, const Syntax *file);
// Fills ProblemTable.extrapolation for one item of -table, from every term, reduction and report that reads it.
[[nodiscard]] bool builder_add_extrapolation_monitor(ProblemBuilder *builder, const Syntax *item);
