// The statements of an optimal control problem: dynamics, noise, costs, initial distribution, bounds and feedback.
#pragma once

#include "language/builder/builder.h"

// Allocates Problem.control if there is any control statement, and checks for missing and incompatible statements.
[[nodiscard]] bool builder_detect_control(ProblemBuilder *builder);
// Fills Problem.control, except for the Hamiltonian and a feedback that is to be derived.
[[nodiscard]] bool builder_read_control(ProblemBuilder *builder);
// Returns the index of the control whose channel is `e`, or -1.
int control_get_index(const Problem *problem, Expr e);
