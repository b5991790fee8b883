// Corner singularities from incompatible boundary conditions. Hard constraints may contradict an equation where two
// sides meet, as at the upper corners of the lid-driven cavity. The residual then grows like 1 / r with the distance r
// from the corner, and would dominate training, so the equations get a weight proportional to r there. In two
// dimensions the corner also gets its own collocation points, and log r and the direction become network inputs, in
// which the singularity is self-similar.
#include "methods/pinn/ansatz/formulation_impl.h"
#include "methods/pinn/loss/point_sets.h"

// Lengths are fractions of the axes.
typedef struct {
  double min_residual;     // a corner is incompatible if a scaled residual exceeds this there,
  double max_sensitivity;  // and changing the networks changes it by less than this fraction
  double weight_radius;    // below which the weight of the equations is proportional to r
  double block_size;       // of the box of additional points; also its loss_fraction
  double point_fraction;   // of that box
  double core_radius;      // regularises the features at r = 0
} CornerWeightParameters;

static constexpr CornerWeightParameters CORNER = {
    .min_residual = 1e-3,
    .max_sensitivity = 1e-9,
    .weight_radius = 0.2,
    .block_size = 0.06,
    .point_fraction = 0.15,
    .core_radius = 1e-3,
};

// Returns whether the hard constraints force a nonzero residual of some equation where two sides meet. `perturbed` are
// fields that satisfy the hard constraints but differ from the bases.
static bool is_corner_incompatible(const Formulation *formulation, const Expr *perturbed, AxisPlane first,
                                   AxisPlane second) {
  Graph *graph = formulation->problem->graph;
  const ResidualBlock *block = formulation_get_block(formulation, 0);
  for (guint r = 0; r < block->residuals->len; r++) {
    const Expr residual = g_array_index(block->residuals, Expr, r);
    const Expr at_base = formulation_substitute_fields(formulation, residual, formulation->bases);
    Expr parts[] = {at_base,
                    expr_subtract(graph, formulation_substitute_fields(formulation, residual, perturbed), at_base)};
    SampleStatistics statistics[2];
    for (int i = 0; i < 2; i++)
      parts[i] = expr_restrict_to_side(graph, expr_restrict_to_side(graph, parts[i], first), second);
    compute_statistics(graph, formulation->box, 2, parts, statistics);
    if (statistics[0].rms * g_array_index(block->residual_scales, double, r) > CORNER.min_residual &&
        statistics[1].rms < CORNER.max_sensitivity * statistics[0].rms)
      return true;
  }
  return false;
}

static void add_corner_block(Formulation *formulation, int x_end, int y_end) {
  ResidualBlock block = *formulation_get_block(formulation, 0);
  block.region = sampling_domain_copy(block.region);
  block.residuals = g_array_copy(block.residuals), block.residual_scales = g_array_copy(block.residual_scales);
  block.loss_fraction = CORNER.block_size, block.point_fraction = CORNER.point_fraction;
  for (int axis = 0; axis < 2; axis++) {
    const double offset = (1 - CORNER.block_size) * (block.region.high[axis] - block.region.low[axis]);
    if (axis == 0 ? x_end : y_end)
      block.region.low[axis] += offset;
    else
      block.region.high[axis] -= offset;
  }
  g_array_append_val(formulation->blocks, block);
  if (region_restrict_to_shape(&formulation_get_block(formulation, formulation->blocks->len - 1)->region,
                               formulation->problem) == 0)
    g_array_remove_index(formulation->blocks, formulation->blocks->len - 1);
}

// Returns the weight of the equations for the corner of sides a and b, whose indices are 2 · axis + end.
static Expr regularise_corner(Formulation *formulation, int a, int b) {
  Graph *graph = formulation->problem->graph;
  const Expr distances[] = {formulation_build_side_distance(formulation, a / 2, a % 2),
                            formulation_build_side_distance(formulation, b / 2, b % 2)};
  const Expr radius_squared = expr_dot(graph, 2, distances, distances);
  if (formulation->problem->space_count == 2) {
    const Expr regularised =
        expr_add(graph, radius_squared, expr_constant(graph, CORNER.core_radius * CORNER.core_radius));
    formulation_add_feature(formulation, EXPR_APPLY(graph, LOG, regularised));
    formulation_add_feature(formulation, expr_divide(graph, expr_subtract(graph, distances[0], distances[1]),
                                                     EXPR_APPLY(graph, SQRT, regularised)));
    add_corner_block(formulation, a % 2, b % 2);
  }
  return EXPR_APPLY(
      graph, SQRT,
      expr_divide(graph, radius_squared,
                  expr_add(graph, radius_squared, expr_constant(graph, CORNER.weight_radius * CORNER.weight_radius))));
}

void formulation_regularise_corners(Formulation *formulation, const Expr *trial) {
  const Problem *problem = formulation->problem;
  Graph *graph = problem->graph;
  const int side_count = 2 * problem->space_count;
  if (formulation->options->is_classic || formulation->options->is_coupled || problem->space_count > 3 ||
      !problem_has_equations(problem))
    return;
  g_autofree Expr *perturbed = g_new(Expr, problem->field_count);
  Expr weight = expr_constant(graph, 1);
  for (int f = 0; f < problem->field_count; f++)
    perturbed[f] =
        expr_add(graph, formulation->bases[f],
                 expr_multiply(graph, formulation->factors[f], expr_subtract(graph, trial[f], formulation->bases[f])));
  for (int a = 0; a < side_count; a++)
    for (int b = a / 2 * 2 + 2; b < side_count; b++)
      if (is_corner_incompatible(formulation, perturbed, sampling_domain_get_side(formulation->box, a / 2, a % 2),
                                 sampling_domain_get_side(formulation->box, b / 2, b % 2)))
        weight = expr_multiply(graph, weight, regularise_corner(formulation, a, b));
  for (guint i = 0; i < formulation->blocks->len; i++) {
    const ResidualBlock *block = formulation_get_block(formulation, i);
    for (guint r = 0; r < block->residuals->len && block->kind == TERM_EQUATION && block->role == ROLE_PENALTY; r++)
      g_array_index(block->residuals, Expr, r) = expr_multiply(graph, weight, g_array_index(block->residuals, Expr, r));
  }
}
