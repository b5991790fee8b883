// Name lookup: local variables, derivative suffixes as in u_xy, and diagnostics for unknown names.
#pragma once

#include "language/scope.h"

// Returns the innermost local variable `name`, or nullptr.
const Binding *name_find_binding(const Scope *scope, const char *name);
// Splits `name` into a base, which is returned in `binding` or `symbol`, and the axes of its derivative suffixes, which
// are appended to `axes` (int). Both results are nullptr if there is no such base. Fails if a suffix is ambiguous.
[[nodiscard]] bool name_split_derivative(const Scope *scope, const Syntax *name, const Binding **binding,
                                         Symbol **symbol, GArray *axes);
// Sets the error for an undeclared name or function, with a spelling suggestion, and returns false.
bool name_raise_unknown(const Scope *scope, const Syntax *name);
