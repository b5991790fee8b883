// Interpolation to scattered points, and its transpose. Sum factorisation does not apply, so each point uses the full
// tensor product of its table rows.
#pragma once

#include "bspline/tensor_grid.h"

// Adds to values[count] the operand's values at the points of `patch` from `first` on.
void point_operator_interpolate(const TensorOperand *operand, const GridPatch *patch, int first, int count,
                                double *values);
// Adds the transposed interpolation of values[count] to the operand's array.
void point_operator_apply_adjoint(const TensorOperand *operand, const GridPatch *patch, int first, int count,
                                  const double *values);
