// The optimal feedback for a smooth convex running cost that is not quadratic, by Newton's method.
#pragma once

#include "problem/problem.h"

// Sets Control.feedback to the minimiser of `objective` = f·∇Φ + L. Returns nullptr on success, or the reason why it
// cannot be derived.
[[nodiscard]] const char *feedback_derive_by_newton(const Problem *problem, Expr objective);
