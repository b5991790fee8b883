// Equilibration of the residuals. The sensitivity of residual e to the highest resolved frequency of field f is
//   M_ef = sum over the channels c of f of rms(J_ec) |symbol(c)|.
// Sinkhorn's iteration finds field scales S that make the equations' M_ef S_f doubly stochastic, independently of
// units, and each residual is divided by sum_f M_ef S_f. A boundary condition is weighted as a layer one wavelength
// thick. For Poisson's equation this gives the classical penalties: 1/h^3 on Dirichlet data and 1/h on Neumann data.
#include "methods/spline/loss/residual_scaling.h"

#include <math.h>

static const struct {
  double linear_penalty;     // the extra weight of a linear boundary or initial condition
  double stabilisation;      // the relative weight of the cut-cell stabilisation
  double initial_smoothing;  // the first smoothing weight, relative to the field's scale
  int sinkhorn_iterations;
} SCALING = {.linear_penalty = 5, .stabilisation = 1e-6, .initial_smoothing = 1e-4, .sinkhorn_iterations = 40};

typedef struct {
  WeightedResidual *residual;
  const LossBlock *block;
  double norm;     // the root mean square of the residual
  double *fine;    // [field] M_ef
  double *coarse;  // [field] M_ef at the lowest frequency
} ResidualSensitivity;

static void clear_sensitivity(void *data) {
  g_free(((ResidualSensitivity *)data)->fine);
  g_free(((ResidualSensitivity *)data)->coarse);
}

static double take_finite_sqrt(double square) { return isfinite(square) ? sqrt(square) : 0; }

static PetscErrorCode compute_sensitivities(SplineSpace *space, const LossBlock *block, GArray *sensitivities) {
  Graph *graph = space->problem->graph;
  WeightedResidual *residuals = (WeightedResidual *)block->residuals->data;
  g_autoptr(GArray) squares = g_array_new(false, false, sizeof(Expr));
  double highest[SPLINE_MAX_AXES], lowest[SPLINE_MAX_AXES];
  PetscFunctionBeginUser;
  window_get_frequencies(space->window, true, highest);
  window_get_frequencies(space->window, false, lowest);
  for (guint e = 0; e < block->residuals->len; e++)
    residual_append_squares(graph, residuals[e].value, residuals[e].partials, squares);
  int interface_axis = -1;
  for (int axis = 0; axis < space->window->axis_count; axis++)
    if (block->patch.points[axis]->at_interface) interface_axis = axis;
  g_autofree double *means = g_new(double, squares->len);
  PetscCall(loss_block_compute_means(space, block, squares, means, nullptr, nullptr));
  const double *mean = means;
  for (guint e = 0; e < block->residuals->len; e++) {
    int field_count = space->problem->field_count;
    ResidualSensitivity sensitivity = {&residuals[e], block, take_finite_sqrt(*mean++), g_new0(double, field_count),
                                       g_new0(double, field_count)};
    for (guint i = 0; i < residuals[e].partials->len; i++, mean++) {
      Channel channel = g_array_index(residuals[e].partials, ResidualPartial, i).channel;
      sensitivity.fine[channel.field] +=
          take_finite_sqrt(*mean) * channel_compute_symbol(channel, highest, interface_axis);
      sensitivity.coarse[channel.field] +=
          take_finite_sqrt(*mean) * channel_compute_symbol(channel, lowest, interface_axis);
    }
    g_array_append_val(sensitivities, sensitivity);
  }
  PetscFunctionReturn(0);
}

static double compute_residual_scale(int field_count, const double *row, const double *scales) {
  double size = 0;
  for (int field = 0; field < field_count; field++) size += row[field] * scales[field];
  return size;
}

// A field whose initial guess is zero, or far too small, takes its scale from the residuals that it must cancel.
static void raise_scales(int field_count, const GArray *sensitivities, double *scales) {
  for (int pass = 0; pass < field_count; pass++)
    for (guint e = 0; e < sensitivities->len; e++) {
      const ResidualSensitivity *sensitivity = &g_array_index(sensitivities, ResidualSensitivity, e);
      if (sensitivity->residual->part == LOSS_PART_STABILISATION || sensitivity->residual->part == LOSS_PART_SMOOTHING)
        continue;
      double size = compute_residual_scale(field_count, sensitivity->fine, scales),
             needed = fmax(size, sensitivity->norm);
      for (int field = 0; field < field_count; field++)
        if (sensitivity->fine[field] > 0)
          scales[field] = scales[field] > 0 ? scales[field] * (needed / size) : needed / sensitivity->fine[field];
    }
  for (int field = 0; field < field_count; field++)
    if (!(scales[field] > 0 && isfinite(scales[field]))) scales[field] = 1;
}

static void equilibrate_fields(int field_count, int equation_count, const ResidualSensitivity *equations,
                               double *scales) {
  g_autofree double *column_sums = g_new(double, field_count);
  for (int iteration = 0; iteration < SCALING.sinkhorn_iterations; iteration++) {
    memset(column_sums, 0, field_count * sizeof *column_sums);
    for (int e = 0; e < equation_count; e++) {
      double size = compute_residual_scale(field_count, equations[e].fine, scales);
      for (int field = 0; field < field_count && size > 0; field++)
        column_sums[field] += equations[e].fine[field] * scales[field] / size;
    }
    for (int field = 0; field < field_count; field++)
      if (column_sums[field] > 0) scales[field] *= equation_count / (column_sums[field] * field_count);
  }
}

// Returns the fraction of the window's volume that a unit of the block's quadrature weight represents.
static double compute_volume_fraction(const SplineSpace *space, const LossBlock *block) {
  double frequencies[SPLINE_MAX_AXES], fraction = 1, mean_frequency = 1;
  window_get_frequencies(space->window, true, frequencies);
  for (int axis = 0; axis < space->window->axis_count; axis++) {
    fraction /= basis_get_length(&space->window->bases[axis]);
    if (axis < space->problem->space_count) mean_frequency *= pow(frequencies[axis], 1.0 / space->problem->space_count);
    if (!block->patch.scattered && block->patch.points[axis] != space->quadrature.patch.points[axis])
      fraction /= frequencies[axis];
  }
  if (block->patch.scattered) fraction /= mean_frequency;
  return fraction;
}

// A large penalty on a nonlinear condition would make the loss a narrow curved valley, and so shorten the steps.
static double get_penalty_factor(const Problem *problem, const ResidualSensitivity *sensitivity) {
  const GArray *partials = sensitivity->residual->partials;
  for (guint i = 0; i < partials->len; i++)
    if (expr_depends_on_state(problem, g_array_index(partials, ResidualPartial, i).derivative)) return 1;
  return sensitivity->block->kind == TERM_EQUATION ? 1 : SCALING.linear_penalty;
}

static double get_user_weight(const SplineOptions *options, TermKind kind) {
  if (kind == TERM_EQUATION) return 1;
  return kind == TERM_INITIAL || kind == TERM_TERMINAL ? options->initial_weight : options->boundary_weight;
}

// A residual that is insensitive to all fields is scaled by its own norm.
static double compute_positive_scale(int field_count, const ResidualSensitivity *sensitivity, const double *row,
                                     const double *scales) {
  double size = compute_residual_scale(field_count, row, scales);
  return size > 0 ? size : sensitivity->norm > 0 ? sensitivity->norm : 1;
}

// Returns the weight of a stabilisation, data or smoothing residual, and initialises the smoothing weight of its field.
static double compute_auxiliary_weight(const SplineSpace *space, const double *scales,
                                       const ResidualSensitivity *sensitivity, double unit) {
  int field = sensitivity->residual->field;
  double fraction = compute_volume_fraction(space, sensitivity->block),
         *smoothing = space->quadrature.global_scalars + global_scalars_get_smoothing_index(space->problem, field);
  if (sensitivity->residual->part == LOSS_PART_STABILISATION)
    return SCALING.stabilisation * fraction * pow(unit / scales[field], 2);
  if (sensitivity->residual->part == LOSS_PART_DATA)
    return space->data_weight / (space->options->measurement_count * pow(space->options->data_rms[field], 2));
  if (*smoothing == 0) *smoothing = SCALING.initial_smoothing / scales[field];
  return space->data_weight * fraction;
}

PetscErrorCode residual_scaling_compute_weights(SplineSpace *space, const GArray *blocks, Vec x, double *scales) {
  int field_count = space->problem->field_count;
  g_autoptr(GArray) sensitivities = g_array_new(false, false, sizeof(ResidualSensitivity));
  PetscFunctionBeginUser;
  g_array_set_clear_func(sensitivities, clear_sensitivity);
  for (int field = 0; field < field_count; field++) {
    PetscCall(VecStrideNorm(x, field, NORM_2, &scales[field]));
    scales[field] /= sqrt((double)window_count_nodes(space->window));
  }
  for (guint i = 0; i < blocks->len; i++)
    PetscCall(compute_sensitivities(space, &g_array_index(blocks, LossBlock, i), sensitivities));
  const ResidualSensitivity *first = (const ResidualSensitivity *)sensitivities->data;
  raise_scales(field_count, sensitivities, scales);
  equilibrate_fields(field_count, (int)first->block->residuals->len, first, scales);
  // This factor makes the loss of the first equation comparable between meshes.
  double unit = compute_positive_scale(field_count, first, first->fine, scales) /
                compute_positive_scale(field_count, first, first->coarse, scales);
  for (const ResidualSensitivity *sensitivity = first; sensitivity < first + sensitivities->len; sensitivity++) {
    double automatic = get_penalty_factor(space->problem, sensitivity) *
                       compute_volume_fraction(space, sensitivity->block) *
                       pow(unit / compute_positive_scale(field_count, sensitivity, sensitivity->fine, scales), 2);
    sensitivity->residual->weight =
        space->options->has_user_weights ? get_user_weight(space->options, sensitivity->block->kind) : automatic;
    if (sensitivity->residual->part != LOSS_PART_PROBLEM)
      sensitivity->residual->weight = compute_auxiliary_weight(space, scales, sensitivity, unit);
  }
  PetscFunctionReturn(0);
}
