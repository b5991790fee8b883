// The evaluator: from a syntax tree to a Value of graph nodes.
#pragma once

#include "language/value_operations.h"

[[nodiscard]] bool evaluate_syntax(Scope *scope, const Syntax *syntax, Value *value);
// The same with a checked conversion. `role` names the value in the error message, as in "an index".
[[nodiscard]] bool evaluate_scalar(Scope *scope, const Syntax *syntax, const char *role, Expr *e);
[[nodiscard]] bool evaluate_constant(Scope *scope, const Syntax *syntax, const char *role, double *number);
[[nodiscard]] bool evaluate_integer(Scope *scope, const Syntax *syntax, const char *role, int *integer);
// Gets the value of `symbol`, evaluating a -let on its first use. Errors are reported at `use`.
[[nodiscard]] bool evaluate_symbol(Scope *scope, Symbol *symbol, Location use, Value *value);

// expr_expand_derivatives, with checks that `e` is real and does not use the normal. `jump` may be nullptr.
[[nodiscard]] bool expand_real_expression(Scope *scope, Location location, Expr e, Jump *jump, Expr *expanded);
