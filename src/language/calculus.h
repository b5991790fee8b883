// The built-in differential operators, the outward normal, and integrals and extrema over the domain or a boundary.
#pragma once

#include "language/value_operations.h"

PrimitiveFunction call_diff, call_grad, call_div, call_lap, call_curl, call_dn;
PrimitiveFunction call_integral, call_maximum, call_minimum;

// The value of the predefined name `normal`.
[[nodiscard]] bool calculus_build_normal(Scope *scope, const Syntax *name, Value *value);
