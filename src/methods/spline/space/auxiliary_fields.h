// Auxiliary fields: pointwise data, such as masks, normals and measurements, that tensor operators read. Each is a
// variable of the kind AUXILIARY_POINT_DATA.
#pragma once

#include "bspline/tensor_operator.h"
#include "expr/auxiliary.h"
#include "problem/query.h"

typedef enum {
  POINT_DATA_INSIDE,       // 1 inside the domain, else 0
  POINT_DATA_CUT,          // 1 in a cut cell, else 0
  POINT_DATA_CELL_WIDTH,   // by axis
  POINT_DATA_NORMAL,       // by axis
  POINT_DATA_MEASUREMENT,  // by field: the measured value, or 0
  POINT_DATA_IS_MEASURED,  // by field: 1 where there is a measurement, else 0
  POINT_DATA_RANDOM_SIGN,  // by field: a Rademacher variable where there is a measurement, else 0
  POINT_DATA_GLOBAL,       // by global scalar: the same at every point
  POINT_DATA_KIND_COUNT
} PointDataKind;

// The global scalars are the unknown constants, the integrals in constraints, and then the smoothing weight of each
// field.
static inline int global_scalars_get_smoothing_index(const Problem *problem, int field) {
  return problem->unknown_count + problem->constraint_reduction_count + field;
}
static inline int global_scalars_get_count(const Problem *problem) {
  return global_scalars_get_smoothing_index(problem, problem->field_count);
}

// `index` is the axis, field or global scalar, and 0 for the other kinds.
Expr auxiliary_field_get_variable(Graph *graph, PointDataKind kind, int index);
bool channel_is_point_data(Channel channel);
// Returns whether `e` depends on the solution fields or the global scalars.
bool expr_depends_on_state(const Problem *problem, Expr e);
// Returns `e` inside the domain, and 0 in the rest of the bounding box.
Expr expr_mask_to_domain(const Problem *problem, Expr e);

// Returns an array of TensorOperand for GridPatch.auxiliary_fields. It borrows `global_scalars`, which may be nullptr,
// and owns the values that the functions below add.
GArray *auxiliary_fields_create(const Problem *problem, double *global_scalars);
// Adds `variable`, which varies along the axes first_axis <= a < end_axis of `patch`. Returns its zeroed values, with
// the last of those axes fastest.
double *auxiliary_fields_add(GArray *fields, const GridPatch *patch, int first_axis, int end_axis, Expr variable);
// Adds POINT_DATA_INSIDE, if the domain is not a box.
void auxiliary_fields_add_domain_mask(GArray *fields, const Problem *problem, const GridPatch *patch);
// Adds POINT_DATA_CUT and POINT_DATA_CELL_WIDTH for the cells of bases[axis], if the domain is not a box.
void auxiliary_fields_add_cut_cells(GArray *fields, const Problem *problem, const GridPatch *patch,
                                    const Basis bases[]);
