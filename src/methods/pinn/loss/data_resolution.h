// Detection of discontinuous data that the collocation points would miss, so that no residual would show it.
#pragma once

#include "problem/problem.h"

// Returns a term with a discontinuity around too small a part of its domain to be sampled, or nullptr.
const Term *pinn_find_unresolved_term(const Problem *problem);
