// Statistical inference from -data after a solve: the regularisation parameter, and the standard errors of the unknown
// constants. Both functions are collective, and use the linear solver of `tao` at its solution.
#pragma once

#include <petsctao.h>

#include "methods/spline/loss/objective.h"

// Applies one evidence update to the smoothing weights. Sets `changed` if the problem must be solved again.
[[nodiscard]] PetscErrorCode inference_update_smoothing(SplineObjective *objective, Tao tao, bool *changed);
// Sets identified[unknown_count].
[[nodiscard]] PetscErrorCode inference_identify_constants(SplineObjective *objective, Tao tao,
                                                          IdentifiedConstant *identified);
