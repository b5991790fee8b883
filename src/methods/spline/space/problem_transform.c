#include "methods/spline/space/problem_transform.h"

#include <math.h>

#include "methods/spline/space/auxiliary_fields.h"
#include "methods/spline/space/quadrature.h"

// Parameters of the weighted least-squares norms at singularities.
static const struct {
  double probe_distances[2];  // from a side, relative to the axis, at which the growth of a source is measured
  double probe_decades;       // between them
  double min_side_exponent;   // below which a side gets no weight
  double trace_margin;        // slightly more than the 1/2 of the trace theorem
  // Powers of the distance to a corner, with and without flux conditions.
  double flux_corner_exponent, dirichlet_corner_exponent;
  double clustering_ratio;  // knots cluster where a cell is at most this fraction of the mean width
} SINGULAR_WEIGHTS = {.probe_distances = {1e-7, 1e-10},
                      .probe_decades = 3,
                      .min_side_exponent = 0.2,
                      .trace_margin = 0.6,
                      .flux_corner_exponent = 0.9,
                      .dirichlet_corner_exponent = 1.25,
                      .clustering_ratio = 0.5};

static Problem *copy_problem(const Problem *problem) {
  Problem *transformed = g_memdup2(problem, sizeof *problem);
  transformed->terms = g_new(Term, problem->term_count + problem->interface_count + 1);
  for (int i = 0; i < problem->term_count; i++) transformed->terms[i] = problem->terms[i];
  transformed->constraints = g_memdup2(problem->constraints, problem->constraint_count * sizeof(Constraint));
  transformed->reductions = g_memdup2(problem->reductions, problem->constraint_reduction_count * sizeof(Reduction));
  for (int i = 0; i < problem->constraint_reduction_count; i++)
    transformed->reductions[i].terms = g_memdup2(problem->reductions[i].terms, sizeof(Term));
  return transformed;
}

void problem_transform_destroy(Problem *transformed) {
  for (int i = 0; i < transformed->constraint_reduction_count; i++) g_free(transformed->reductions[i].terms);
  g_free(transformed->reductions);
  g_free(transformed->constraints);
  g_free(transformed->terms);
  g_free(transformed);
}

// Returns the exponent b for which the source term of `residual` grows like d^-b with the distance d to `side` of
// `axis`, along a generic line.
static double estimate_source_exponent(const Problem *problem, Expr residual, int axis, int side) {
  Graph *graph = problem->graph;
  g_auto(VariableSet) variables = variable_set_collect(graph, 1, &residual);
  for (int i = 0; i < variables.count; i++) residual = expr_substitute_constant(graph, residual, variables.nodes[i], 0);
  double magnitudes[2] = {NAN, NAN};
  for (int k = 0; k < 2; k++) {
    Expr source = residual;
    for (int a = 0; a < problem->axis_count; a++) {
      double distance = SINGULAR_WEIGHTS.probe_distances[k], fraction = a != axis ? fmod((a + 1) * G_SQRT2, 1)
                                                                        : side    ? 1 - distance
                                                                                  : distance;
      const Axis *range = &problem->axes[a];
      source = expr_restrict_to_plane(graph, source, a, range->low + fraction * (range->high - range->low));
    }
    expr_is_constant(graph, source, &magnitudes[k]);
  }
  return log10(fabs(magnitudes[1] / magnitudes[0])) / SINGULAR_WEIGHTS.probe_decades;
}

// For an equation of order m, an exponent of m - k - 1/2 or more would let a thin boundary layer violate a condition of
// order k at no cost.
static double get_max_exponent(const Problem *problem, Expr residual, int axis, int side) {
  int order = 0;
  for (const Term *term = problem->terms; term < problem->terms + problem->term_count; term++)
    if (term->axis == axis && term->side == side)
      order = MAX(order, expr_get_order_along(problem->graph, term->residual, axis));
  return expr_get_order_along(problem->graph, residual, axis) - order - SINGULAR_WEIGHTS.trace_margin;
}

// Returns `residual` weighted so that it is square integrable at the sides of the box.
static Expr weight_singular_sides(const Problem *problem, Expr residual) {
  Graph *graph = problem->graph;
  Expr weighted = residual;
  for (int k = 0; !problem->geometry && k < 2 * problem->space_count; k++) {
    int axis = k / 2, side = k % 2;
    const Axis *range = &problem->axes[axis];
    double exponent = estimate_source_exponent(problem, residual, axis, side);
    if (exponent > SINGULAR_WEIGHTS.min_side_exponent)
      exponent = fmin(exponent, get_max_exponent(problem, residual, axis, side));
    if (!(exponent > SINGULAR_WEIGHTS.min_side_exponent)) continue;
    Expr offset = expr_subtract(graph, expr_axis(graph, axis), expr_constant(graph, side ? range->high : range->low));
    Expr distance = expr_divide(graph, offset, expr_constant(graph, (side ? -1 : 1) * (range->high - range->low)));
    weighted = expr_multiply(graph, EXPR_APPLY(graph, POWER, distance, expr_constant(graph, exponent)), weighted);
  }
  return weighted;
}

// Multiplies the residuals by a weight that behaves like r^a at `position`. For a solution like r^k they are square
// integrable if a > 1 - k. For a >= 1 a point source at the corner costs nothing, so that requires Dirichlet
// conditions.
static void weight_corner(Problem *transformed, const double position[]) {
  Graph *graph = transformed->graph;
  bool has_flux_conditions = transformed->field_count > 1;
  Expr square = problem_build_squared_distance(transformed, position);
  double radius =
      fmin(transformed->axes[0].high - transformed->axes[0].low, transformed->axes[1].high - transformed->axes[1].low) /
      2;
  for (int i = 0; i < transformed->term_count; i++)
    has_flux_conditions |=
        transformed->terms[i].kind == TERM_BOUNDARY && expr_get_order(graph, transformed->terms[i].residual) > 0;
  Expr fraction = expr_divide(graph, square, expr_add(graph, square, expr_constant(graph, radius * radius)));
  Expr weight = EXPR_APPLY(graph, POWER, fraction,
                           expr_constant(graph, (has_flux_conditions ? SINGULAR_WEIGHTS.flux_corner_exponent
                                                                     : SINGULAR_WEIGHTS.dirichlet_corner_exponent) /
                                                    2));
  for (Term *term = transformed->terms; term < transformed->terms + transformed->term_count; term++)
    if (term->kind == TERM_EQUATION ||
        (term->kind == TERM_BOUNDARY && expr_get_order(graph, term->residual) > 0 && (term->where != EXPR_NONE)))
      term->residual = expr_multiply(graph, weight, term->residual);
}

static bool has_clustered_knots(const SplineWindow *window, const double position[]) {
  for (int axis = 0; axis < 2; axis++) {
    const Basis *basis = &window->bases[axis];
    const double *knot = basis_get_breaks(basis) + basis_find_span(basis, position[axis]);
    if (knot[1] - knot[0] > SINGULAR_WEIGHTS.clustering_ratio * basis_get_length(basis) / basis_count_cells(basis))
      return false;
  }
  return true;
}

static bool has_point_condition(const Problem *problem, const double position[]) {
  for (const Term *term = problem->terms; term < problem->terms + problem->term_count; term++)
    if (term->point && term->point[0] == position[0] && term->point[1] == position[1]) return true;
  return false;
}

Problem *problem_weight_corners(const Problem *problem, const SplineWindow *window) {
  if (problem->space_count != 2 || problem->geometry || problem->data) return nullptr;
  Problem *transformed = copy_problem(problem);
  int count = 0;
  for (int k = 0; k < 4; k++) {
    int axis = k / 2, along = 1 - axis;
    const Axis *range = &problem->axes[along];
    g_autoptr(GArray) roots = g_array_new(false, false, sizeof(Expr));
    for (const Term *term = problem->terms; term < problem->terms + problem->term_count; term++)
      if (term->axis == axis && term->side == k % 2)
        g_array_append_vals(roots, term->where == EXPR_NONE ? &term->residual : &term->where, 1);
    g_autoptr(GArray) coordinates =
        expr_find_breakpoints(problem->graph, (int)roots->len, (Expr *)roots->data, along, range->low, range->high);
    if (axis == 0 && roots->len && !range->periodic)
      g_array_append_vals(coordinates, (double[]){range->low, range->high}, 2);
    for (guint i = 0; i < coordinates->len; i++) {
      double position[2];
      position[axis] = k % 2 ? problem->axes[axis].high : problem->axes[axis].low;
      position[along] = g_array_index(coordinates, double, i);
      if (!has_clustered_knots(window, position) || has_point_condition(problem, position)) continue;
      weight_corner(transformed, position);
      count++;
    }
  }
  if (!count) g_clear_pointer(&transformed, problem_transform_destroy);
  return transformed;
}

static Expr substitute_auxiliary_fields(const Problem *problem, Expr e) {
  Graph *graph = problem->graph;
  for (int i = 0; i < problem->unknown_count + problem->constraint_reduction_count; i++)
    e = expr_substitute(graph, e, 1, &(Expr){expr_unknown(graph, i)},
                        &(Expr){auxiliary_field_get_variable(graph, POINT_DATA_GLOBAL, i)});
  for (int axis = 0; problem->geometry && axis < problem->space_count; axis++)
    e = expr_substitute(graph, e, 1, &(Expr){problem_get_normal(problem, axis)},
                        &(Expr){auxiliary_field_get_variable(graph, POINT_DATA_NORMAL, axis)});
  return e;
}

// Returns the flux jump across an interface. Order 2 along its axis denotes the right-sided first derivative; see
// AxisPoints.
static Term make_interface_term(const Problem *problem, int index) {
  Graph *graph = problem->graph;
  const Interface *plane = &problem->interfaces[index];
  Expr above = plane->above;
  for (int field = 0; field < problem->field_count; field++)
    above =
        expr_substitute(graph, above, 1, &(Expr){expr_channel(graph, channel_make_derivative(field, plane->axis, 1))},
                        &(Expr){expr_channel(graph, channel_make_derivative(field, plane->axis, 2))});
  return (Term){TERM_BOUNDARY,
                expr_subtract(graph, plane->below, above),
                .axis = plane->axis,
                .side = FIRST_INTERFACE_SIDE + index,
                .where = problem->region_groups ? problem->region : EXPR_NONE,
                .origin = problem->terms[plane->term].origin};
}

Problem *problem_transform_for_splines(const Problem *problem) {
  Problem *transformed = copy_problem(problem);
  Graph *graph = problem->graph;
  g_autoptr(GArray) corners = problem_find_reentrant_corners(problem);
  if (!problem->term_count || problem->terms->kind != TERM_EQUATION) {
    memmove(transformed->terms + 1, transformed->terms, transformed->term_count++ * sizeof(Term));
    transformed->terms[0] =
        (Term){TERM_EQUATION, expr_constant(graph, 0), .axis = -1, .where = EXPR_NONE, .origin = "-data"};
  }
  for (int i = 0; i < problem->interface_count; i++)
    transformed->terms[transformed->term_count++] = make_interface_term(problem, i);
  for (Term *term = transformed->terms; term < transformed->terms + transformed->term_count; term++) {
    if (term->kind == TERM_EQUATION) term->residual = weight_singular_sides(problem, term->residual);
    term->residual = substitute_auxiliary_fields(problem, term->residual);
  }
  for (int i = 0; i < problem->constraint_count; i++)
    transformed->constraints[i].residual = substitute_auxiliary_fields(problem, problem->constraints[i].residual);
  for (int i = 0; i < problem->constraint_reduction_count; i++)
    transformed->reductions[i].terms->residual =
        substitute_auxiliary_fields(problem, problem->reductions[i].terms->residual);
  for (guint i = 0; i < corners->len; i++)
    weight_corner(transformed, g_array_index(corners, ReentrantCorner, i).position);
  for (int i = problem->control ? problem->control->first_no_flux_term : INT_MAX; i < problem->term_count; i++)
    transformed->terms[i].residual = expr_channel(graph, channel_make_derivative(0, problem->terms[i].axis, 3));
  return transformed;
}

Problem *problem_scale_diffusion(const Problem *problem, double factor) {
  Problem *transformed = copy_problem(problem);
  Graph *graph = problem->graph;
  for (Term *term = transformed->terms;
       term < transformed->terms + transformed->term_count && term->kind == TERM_EQUATION; term++) {
    g_auto(VariableSet) variables = variable_set_collect(graph, 1, &term->residual);
    int order = MAX(expr_get_order(graph, term->residual), 2);
    for (int i = 0; i < variables.count; i++)
      if (variables.channels[i].order == order)
        variables.images[i] = expr_multiply(graph, expr_constant(graph, factor), variables.nodes[i]);
    term->residual = variable_set_substitute(graph, variables, term->residual);
  }
  return transformed;
}
