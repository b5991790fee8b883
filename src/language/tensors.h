// The built-in functions of linear algebra.
#pragma once

#include "language/value_operations.h"

PrimitiveFunction call_dot, call_transpose, call_trace, call_eye, call_cross;
