// Transmission conditions on planes where a coefficient under a derivative is discontinuous.
#pragma once

#include "language/builder/builder.h"

// Fills Problem.interfaces from the pending terms, which must be exactly the equations. Fails for a differentiated
// discontinuity that is not such a plane.
[[nodiscard]] bool builder_find_interfaces(ProblemBuilder *builder);
