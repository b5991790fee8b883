// The optimal feedback u(t, z, ∇Φ) = argmin (f·∇Φ + L), and that minimum, which is the Hamiltonian.
#pragma once

#include "language/builder/builder.h"

// Derives the feedback, or verifies the -feedback statements, and sets Control.hamiltonian.
[[nodiscard]] bool builder_find_feedback(ProblemBuilder *builder);
