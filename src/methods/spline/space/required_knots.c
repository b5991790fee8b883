// Finds the coordinates on each axis that every mesh must respect: the user's knots, the breakpoints of piecewise data,
// material interfaces, re-entrant corners and the centres of localised features.
#include <math.h>

#include "methods/spline/options.h"

constexpr guint MAX_FEATURE_CENTRES = 4;  // on each axis
// Relative to the length of the axis:
constexpr double KNOT_TOLERANCE = 1e-9;    // within which two knots are merged
constexpr double MIN_SLIVER_WIDTH = 1e-6;  // between the breakpoints of an embedded boundary

// Returns each a for which some term contains (x - a)^2 along `axis`, as narrow peaks and small discs do.
static GArray *find_feature_centres(const Problem *problem, int axis) {
  Graph *graph = problem->graph;
  g_autoptr(GArray) roots = g_array_new(false, false, sizeof(Expr)), signs = g_array_new(false, false, sizeof(Expr));
  for (int i = 0; i < problem->term_count; i++) g_array_append_val(roots, problem->terms[i].residual);
  g_autoptr(GArray) nodes = expr_collect_nodes(graph, (int)roots->len, (Expr *)roots->data);
  for (guint i = 0; i < nodes->len; i++) {
    Expr node = g_array_index(nodes, Expr, i), operands[3];
    if (expr_get_operation(graph, node) != OPERATION_MULTIPLY || expr_uses_fields(graph, node) ||
        expr_get_only_axis(graph, node) != axis)
      continue;
    expr_get_operands(graph, node, operands);
    if (operands[0] == operands[1] && expr_is_constant(graph, expr_differentiate(graph, operands[0], axis), nullptr))
      g_array_append_vals(signs, &(Expr){EXPR_APPLY(graph, SIGN, operands[0])}, 1);
  }
  GArray *centres = expr_find_breakpoints(graph, (int)signs->len, (Expr *)signs->data, axis, problem->axes[axis].low,
                                          problem->axes[axis].high);
  return g_array_set_size(centres, MIN(centres->len, MAX_FEATURE_CENTRES));
}

// Merges `breakpoints` into `required`. A breakpoint replaces any knot within `tolerance` of it.
static void merge_breakpoints(const GArray *breakpoints, double tolerance, GArray *required) {
  g_autoptr(GArray) knots = g_array_copy(required);
  const double *knot = (const double *)knots->data, *end = knot + knots->len;
  g_array_set_size(required, 0);
  for (guint i = 0; i < breakpoints->len; i++) {
    double coordinate = g_array_index(breakpoints, double, i);
    for (; knot < end && *knot <= coordinate + tolerance; knot++)
      if (*knot < coordinate - tolerance) g_array_append_vals(required, knot, 1);
    g_array_append_val(required, coordinate);
  }
  g_array_append_vals(required, knot, end - knot);
}

static GArray *find_interfaces(const Problem *problem, int axis) {
  GArray *coordinates = g_array_new(false, false, sizeof(double));
  for (const Interface *plane = problem->interfaces; plane < problem->interfaces + problem->interface_count; plane++)
    if (plane->axis == axis && !g_array_binary_search(coordinates, &plane->coordinate, compare_doubles, nullptr))
      g_array_append_vals(coordinates, &plane->coordinate, 1);
  return coordinates;
}

// Where an embedded boundary touches a side, rounding splits one breakpoint into several. Keeps one of them.
static void remove_slivers(double width, GArray *breakpoints) {
  for (guint i = breakpoints->len - 2; i > 0; i--) {
    const double *coordinate = &g_array_index(breakpoints, double, i);
    if (coordinate[1] - coordinate[0] < width || (i == 1 && coordinate[0] - coordinate[-1] < width))
      g_array_remove_index(breakpoints, i);
  }
}

// Without a breakpoint at a re-entrant corner, a basis function would couple the two sides of the notch.
static void add_corners(const GArray *corners, int axis, double tolerance, GArray *breakpoints) {
  for (guint i = 0; axis < 2 && i < corners->len; i++) {
    double coordinate = g_array_index(corners, ReentrantCorner, i).position[axis];
    bool known = false;
    for (guint k = 0; k < breakpoints->len; k++)
      known |= fabs(g_array_index(breakpoints, double, k) - coordinate) <= tolerance;
    if (!known) g_array_sort(g_array_append_val(breakpoints, coordinate), compare_doubles);
  }
}

static PetscErrorCode read_knots(const SolveContext *context, const GArray *corners, int axis, SplineOptions *options) {
  const Axis *range = &context->problem->axes[axis];
  g_autofree char *name = g_strconcat("-spline_knots_", range->name, nullptr);
  int count = 0;
  const double *knots = nullptr;
  PetscFunctionBeginUser;
  PetscCall(options_get_real_array(context->options, name, "Knots that every mesh has on this axis", &count, &knots));
  options->breakpoints[axis] = problem_find_breakpoints(context->problem, axis);
  options->feature_centres[axis] = find_feature_centres(context->problem, axis);
  GArray *required = options->required_knots[axis] = g_array_new(false, false, sizeof(double));
  double tolerance = KNOT_TOLERANCE * (range->high - range->low);
  g_array_append_val(required, range->low);
  for (int i = 0; i < count; i++) {
    if (knots[i] < range->low - tolerance || knots[i] > range->high + tolerance || (i && !(knots[i] > knots[i - 1])))
      PetscCall(options_raise_error(context->options, name, "knots must ascend within %s = %g..%g, and %g does not",
                                    range->name, range->low, range->high, knots[i]));
    if (knots[i] > range->low + tolerance && knots[i] < range->high - tolerance) g_array_append_val(required, knots[i]);
  }
  g_array_append_val(required, range->high);
  options->interfaces[axis] = find_interfaces(context->problem, axis);
  if (context->problem->geometry && axis < context->problem->space_count)
    remove_slivers(MIN_SLIVER_WIDTH * (range->high - range->low), options->breakpoints[axis]);
  add_corners(corners, axis, tolerance, options->breakpoints[axis]);
  merge_breakpoints(options->interfaces[axis], tolerance, options->breakpoints[axis]);
  merge_breakpoints(options->fixed_mesh ? options->interfaces[axis] : options->breakpoints[axis], tolerance, required);
  int intervals = (int)required->len - 1;
  if (options->fixed_mesh && options->cells[axis] % intervals)
    PetscCall(options_raise_error(
        context->options, "-spline_cells",
        "%s and any interfaces make %d intervals, so the cell count must be a multiple of that, but it is %d", name,
        intervals, options->cells[axis]));
  PetscFunctionReturn(0);
}

PetscErrorCode spline_options_read_knots(const SolveContext *context, SplineOptions *options) {
  g_autoptr(GArray) corners = problem_find_reentrant_corners(context->problem);
  for (int axis = 0; axis < context->problem->axis_count; axis++)
    PetscCall(read_knots(context, corners, axis, options));
  return 0;
}
