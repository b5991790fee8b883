// The a posteriori error estimate and the error indicators of a finite element level, from its L2 distance to a coarser
// one.
#pragma once

#include "methods/fem/adapt/refinement_state.h"

// Collective over `comm`, whose ranks include all that hold cells of either solved level. Sets the distance, estimate,
// warning, reference norms and slab errors of `fine`.
[[nodiscard]] PetscErrorCode fem_estimate_error(MPI_Comm comm, const FemOptions *options, const FemLevel *fine,
                                                const FemLevel *coarse);
// Appends to `text` the explanation of any warning about `level`.
void fem_describe_warning(const FemLevel *level, GString *text);
