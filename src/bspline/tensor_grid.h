// Patches of a tensor-product grid of points, and the coefficient arrays on which tensor operators act.
#pragma once

#include "bspline/tabulation.h"
#include "expr/expr.h"

// The tensor product of the points begin <= q < end of each axis.
typedef struct {
  int axis_count;
  int order[SPLINE_MAX_AXES];  // the axes in contraction order
  AxisPoints *points[SPLINE_MAX_AXES];
  int begin[SPLINE_MAX_AXES], end[SPLINE_MAX_AXES];
  bool scattered;  // if set, there is no tensor product: point q consists of point q of every axis
  // TensorOperand without a box, or nullptr: pointwise data that any operator on this patch may read.
  GArray *auxiliary_fields;
} GridPatch;

// Returns the patch that covers all of points[axis_count], and chooses the contraction order.
GridPatch patch_create(int axis_count, AxisPoints points[]);
bool patch_is_empty(const GridPatch *patch);

// The layout of an array over the table columns low <= i < low + size of each axis.
typedef struct {
  int low[SPLINE_MAX_AXES], size[SPLINE_MAX_AXES];
  size_t strides[SPLINE_MAX_AXES];
  size_t length;  // in doubles, including the SIMD padding
} CoefficientBox;

// Sets `strides` and `length` from `size`, with the axes in the contraction order of `patch`.
void coefficient_box_set_strides(CoefficientBox *box, const GridPatch *patch);

// Steps through 0 <= index[axis] < sizes[axis], last axis fastest. Returns false when `index` wraps to zero.
static inline bool multi_index_increment(int axis_count, const int sizes[], int index[]) {
  for (int axis = axis_count - 1; axis >= 0; index[axis--] = 0)
    if (++index[axis] < sizes[axis]) return true;
  return false;
}

// With B the Kronecker product of `tables`, an input defines `node` = B `array`, and an output computes
// `array` += B^T `node`. Inputs with the same node are summed; they must have nonzero factors and the same box.
typedef struct {
  Expr node;
  double *array;
  const CoefficientBox *box;  // nullptr for an input whose array holds point values, from the patch's `begin` on
  const BasisTable *tables[SPLINE_MAX_AXES];
  double factor;                    // multiplies B; 0 means no factor
  size_t strides[SPLINE_MAX_AXES];  // of `array`, if there is no box
} TensorOperand;
