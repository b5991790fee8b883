// The entry points of the input language: from statements to a Problem.
#pragma once

#include "language/statements.h"

// `statements` holds those of the input file and of the command line, each in their own order. On the command line,
// -let, -unknown, -domain and -time override the definition of the same name, and any other statement overrides all of
// its kind. The option -mesh may be among them: its value is not read, but it makes the domain a mesh.
// On invalid input, returns nullptr with the message `file:line:column: cause`.
[[nodiscard]] Problem *problem_create(int count, const Statement *statements, Error *error);

// The same with access to `files`; if that is nullptr, a statement that names a file is an error. `is_variant` permits
// an unused -let on the command line, for statements that differ from an already accepted list in one entry.
[[nodiscard]] Problem *problem_create_with_files(int count, const Statement *statements, const ProblemFiles *files,
                                                 bool is_variant, Error *error);

// Parses `text`, the value of the option `name`, as one scalar expression in the coordinates of `problem`.
[[nodiscard]] bool problem_parse_expression(Problem *problem, const char *name, const char *text, Expr *e,
                                            Error *error);
