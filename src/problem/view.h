// A problem as text, so that a user can see how the statements were interpreted.
#pragma once

#include "problem/problem.h"

// Appends the axes, the fields, the expanded equations and the conditions on each side to `text`.
void problem_describe(const Problem *problem, GString *text);
// Returns `e` as text, truncated for use in a message. The caller frees it.
char *problem_format_expression(const Problem *problem, Expr e);
