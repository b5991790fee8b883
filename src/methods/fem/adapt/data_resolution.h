// Detection of data that the quadrature of a finite element solve does not resolve.
#pragma once

#include "methods/fem/model.h"

// Collective over model->comm. Sets `unresolved` to a subexpression of the problem that varies much more between the
// quadrature points than on them, or to EXPR_NONE.
[[nodiscard]] PetscErrorCode fem_find_unresolved_data(const FemModel *model, Expr *unresolved);
