#include "methods/fem/adapt/data_resolution.h"

#include <math.h>

#include "methods/common/data_resolution.h"
#include "methods/fem/form/symbolic.h"
#include "methods/fem/model_quadrature.h"

static constexpr int SCAN_POINT_COUNT = 1 << 16;

// A function such as 1/r has a wider range on every finer set of points, however well the solution is resolved.
static bool is_singular_on_boundary(const Problem *problem, Expr e) {
  for (int side = 0; side < 2 * problem->axis_count; side++) {
    const Axis *axis = &problem->axes[side / 2];
    Expr trace = expr_restrict_to_plane(problem->graph, e, side / 2, side % 2 ? axis->high : axis->low);
    if (!isfinite(symbolic_sample_value(problem, trace, 0))) return true;
  }
  return false;
}

PetscErrorCode fem_find_unresolved_data(const FemModel *model, Expr *unresolved) {
  g_auto(WeightedPoints) quadrature = fem_model_create_quadrature(model, SCAN_POINT_COUNT, FEM_QUADRATURE_ASSEMBLY);
  g_auto(WeightedPoints) scan = fem_model_create_quadrature(model, SCAN_POINT_COUNT, FEM_QUADRATURE_QUASI_RANDOM);
  g_autoptr(GArray) candidates = nullptr;
  PetscCall(data_resolution_compare_ranges(model->comm, model->problem, &quadrature, &scan, &candidates));
  *unresolved = EXPR_NONE;
  for (guint i = 0; i < candidates->len; i++)
    if (!is_singular_on_boundary(model->problem, g_array_index(candidates, Expr, i)))
      *unresolved = g_array_index(candidates, Expr, i);
  return 0;
}
