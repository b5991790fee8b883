// Complex arithmetic. During evaluation the imaginary unit is an ordinary leaf, and a complex field is re + i*im. One
// pass then splits the finished expression into its real and imaginary parts, so later layers see only real graphs.
#pragma once

#include "language/value_operations.h"

// Sets `parts` to the real and imaginary parts of `value`. Without a -complex field, the latter is the scalar 0.
[[nodiscard]] bool value_split_complex(Scope *scope, Location location, Value value, Value parts[2]);
bool value_is_zero(const Scope *scope, Value value);
// Returns real + i*imaginary.
Expr complex_join(const Scope *scope, Expr real, Expr imaginary);

PrimitiveFunction call_abs, call_re, call_im, call_conj;
