// Nondimensionalisation: the scales of the network outputs and of the residuals, for a problem in any units.
//
// The sensitivity of a residual R to a smooth perturbation of unit magnitude in field f is about
//
//   κ_f = Σ rms(∂R/∂channel) Π k_axis,
//
// summed over the channels of f, where k is the lowest wavenumber along an axis. So a field differs from its base by
// about rms(R) / κ_f, and dividing R by Σ κ_f scale_f makes it a relative error.
#include <math.h>

#include "methods/pinn/ansatz/formulation_impl.h"

typedef struct {
  double time_wavenumber;      // times the length of the time window
  int max_sampled_axes;        // for the trial wave, and in the search for singular data
  double free_field_fraction;  // of the mean of its base: the minimum scale of a field that has no equation
  double variation_fraction;   // of the standard deviation of its base: the minimum scale of any field
  double negligible_fraction;  // of the rms of its base: a scale below this is undetermined
} PinnScalingParameters;

static constexpr PinnScalingParameters SCALING = {
    .time_wavenumber = 2,
    .max_sampled_axes = 8,
    .free_field_fraction = 0.5,
    .variation_fraction = 1e-3,
    .negligible_fraction = 1e-14,
};

static double get_wavenumber(const Formulation *formulation, int axis) {
  const double phase_range = formulation->problem->axes[axis].periodic ? 2 * M_PI
                             : axis == formulation->problem->time_axis ? SCALING.time_wavenumber
                                                                       : M_PI;
  return phase_range / (formulation->box.high[axis] - formulation->box.low[axis]);
}

typedef struct {
  double sensitivity;  // κ
  bool is_leading;     // the residual is a condition, or contains one of the field's highest derivatives
} FieldSensitivity;

static double finite_or_zero(double value) { return isfinite(value) ? value : 0; }

static bool is_leading_derivative(const Problem *problem, Channel channel) {
  for (int i = 0; i < channel.order; i++)
    if (channel_get_order(channel, channel.axes[i]) == problem->fields[channel.field].orders[channel.axes[i]])
      return true;
  for (int axis = 0; axis < problem->axis_count; axis++)
    if (problem->fields[channel.field].orders[axis] > 0) return false;
  return true;
}

// In a layered material, gradients are large where the conductivity is small.
static Expr apply_material_stretch(const Formulation *formulation, Expr partial, Channel channel) {
  for (int k = 0; k < channel.order; k++)
    if (k == 0 || channel.axes[k] != channel.axes[k - 1])
      partial =
          expr_multiply(formulation->problem->graph, partial, formulation_build_stretch(formulation, channel.axes[k]));
  return partial;
}

// Computes sensitivities[field] at the fields `trial`, and returns the weighted rms of the residual there.
static double compute_sensitivities(const Formulation *formulation, const ResidualBlock *block, Expr residual,
                                    const Expr *trial, FieldSensitivity *sensitivities) {
  const Problem *problem = formulation->problem;
  g_auto(VariableSet) variables = variable_set_collect(problem->graph, 1, &residual);
  const int count = variables.count;
  g_autofree Expr *partials = g_new(Expr, count + 1);
  g_autofree SampleStatistics *statistics = g_new(SampleStatistics, count + 1);
  expr_compute_gradient(problem->graph, residual, count, variables.nodes, partials);
  for (int i = 0; i < count; i++) partials[i] = apply_material_stretch(formulation, partials[i], variables.channels[i]);
  partials[count] = residual;
  for (int i = 0; i <= count; i++) partials[i] = formulation_substitute_fields(formulation, partials[i], trial);
  compute_statistics(problem->graph, block->region, count + 1, partials, statistics);
  memset(sensitivities, 0, problem->field_count * sizeof *sensitivities);
  for (int i = 0; i < count; i++) {
    const Channel channel = variables.channels[i];
    if (channel.field < 0 || channel.field >= problem->field_count) continue;
    double sensitivity = finite_or_zero(statistics[i].rms);
    for (int k = 0; k < channel.order; k++) sensitivity *= get_wavenumber(formulation, channel.axes[k]);
    sensitivities[channel.field].sensitivity += sensitivity;
    sensitivities[channel.field].is_leading |=
        block->kind != TERM_EQUATION || block->role == ROLE_INITIAL_GUESS || is_leading_derivative(problem, channel);
  }
  return finite_or_zero(statistics[count].rms) * (block->kind == TERM_EQUATION ? sqrt(block->loss_fraction) : 1);
}

// Increases the scale of each undetermined field to rms(R) / κ, for the residuals R at the fields `trial`.
static void increase_field_scales(Formulation *formulation, const Expr *trial, const bool *is_undetermined) {
  const int field_count = formulation->problem->field_count;
  g_autofree FieldSensitivity *sensitivities = g_new(FieldSensitivity, field_count);
  for (guint i = 0; i < formulation->blocks->len; i++) {
    const ResidualBlock *block = formulation_get_block(formulation, i);
    for (guint r = 0; r < block->residuals->len; r++) {
      const double magnitude =
          compute_sensitivities(formulation, block, g_array_index(block->residuals, Expr, r), trial, sensitivities);
      for (int f = 0; f < field_count; f++)
        if (is_undetermined[f] && sensitivities[f].is_leading && sensitivities[f].sensitivity > 0)
          formulation->field_scales[f] = fmax(formulation->field_scales[f], magnitude / sensitivities[f].sensitivity);
    }
  }
}

// Nonlinear terms may vanish at the bases, so they are evaluated at the base plus a wave whose amplitude is the field's
// scale.
static void build_trial_fields(const Formulation *formulation, Expr *trial) {
  Graph *graph = formulation->problem->graph;
  for (int field = 0; field < formulation->problem->field_count; field++) {
    Expr phase = expr_constant(graph, 1 + field);
    for (int axis = 0; axis < MIN(formulation->box.axis_count, SCALING.max_sampled_axes); axis++)
      phase = expr_add(
          graph, phase,
          expr_multiply(graph, expr_constant(graph, get_wavenumber(formulation, axis)), expr_axis(graph, axis)));
    const Expr wave =
        expr_multiply(graph, expr_constant(graph, formulation->field_scales[field]), EXPR_APPLY(graph, SIN, phase));
    trial[field] = expr_add(graph, formulation->bases[field], wave);
  }
}

// A window continues the previous one, so the scale of a field is at least the difference between that solution and its
// base.
static void inherit_field_scales(Formulation *formulation) {
  const Problem *problem = formulation->problem;
  Graph *graph = problem->graph;
  g_auto(SamplingDomain) start = sampling_domain_copy(formulation->box);
  sampling_domain_add_side(&start, sampling_domain_get_side(start, problem->time_axis, 0));
  const PointSet set = get_statistics_point_set(start);
  g_autofree double **coordinates = rows_create(problem->axis_count, set.total), **values = rows_create(1, set.total);
  sampling_domain_sample(start, set, 0, set.total, coordinates);
  for (int field = 0; field < problem->field_count; field++) {
    const Expr difference =
        expr_subtract(graph, expr_channel(graph, (Channel){.field = field}), formulation->bases[field]);
    ansatz_evaluate(formulation->previous_window, set.total, coordinates, 1, &difference, values);
    formulation->field_scales[field] = finite_or_zero(compute_sample_statistics(set.total, values[0]).rms);
  }
}

static void compute_field_scales(Formulation *formulation, Expr *trial) {
  const int field_count = formulation->problem->field_count;
  g_autofree bool *is_undetermined = g_new(bool, field_count);
  g_autofree SampleStatistics *statistics = g_new(SampleStatistics, field_count);
  compute_statistics(formulation->problem->graph, formulation->box, field_count, formulation->bases, statistics);
  if (formulation->previous_window) inherit_field_scales(formulation);
  for (int f = 0; f < field_count; f++) is_undetermined[f] = true;
  increase_field_scales(formulation, formulation->bases, is_undetermined);
  for (int f = 0; f < field_count; f++)
    if (formulation->problem->fields[f].free)
      formulation->field_scales[f] =
          fmax(formulation->field_scales[f], SCALING.free_field_fraction * fabs(statistics[f].mean));
  // A field without forcing, such as the pressure in a fluid at rest, gets its scale through its coupling to the
  // others.
  for (int round = 0; round < field_count; round++) {
    for (int f = 0; f < field_count; f++)
      formulation->field_scales[f] =
          fmax(formulation->field_scales[f], SCALING.variation_fraction * statistics[f].deviation);
    for (int f = 0; f < field_count; f++)
      is_undetermined[f] = formulation->field_scales[f] <= SCALING.negligible_fraction * statistics[f].rms;
    build_trial_fields(formulation, trial);
    if (!memchr(is_undetermined, true, field_count)) return;
    increase_field_scales(formulation, trial, is_undetermined);
  }
  for (int f = 0; f < field_count; f++)
    if (formulation->field_scales[f] <= SCALING.negligible_fraction * statistics[f].rms)
      formulation->field_scales[f] = statistics[f].rms > 0 ? statistics[f].rms : 1;
  build_trial_fields(formulation, trial);
}

// If an equation's data are singular on a side, it is weighted by the distance to that side, which makes for example
// y^−1.4 square integrable. Otherwise the point nearest to the side would dominate the loss.
static Expr weight_singular_residual(const Formulation *formulation, Expr residual) {
  Graph *graph = formulation->problem->graph;
  const Expr at_base = formulation_substitute_fields(formulation, residual, formulation->bases);
  if (!isfinite(compute_expression_statistics(graph, formulation->box, at_base).rms)) return residual;
  for (int axis = 0; axis < MIN(formulation->box.axis_count, SCALING.max_sampled_axes); axis++)
    for (int end = 0; end < 2; end++) {
      const AxisPlane side = sampling_domain_get_side(formulation->box, axis, end);
      if (isfinite(
              compute_expression_statistics(graph, formulation->box, expr_restrict_to_side(graph, at_base, side)).rms))
        continue;
      residual = expr_multiply(graph, residual, formulation_build_side_distance(formulation, axis, end));
    }
  return residual;
}

static double compute_unknown_sensitivity(const Formulation *formulation, const ResidualBlock *block, guint r,
                                          const Unknown *unknown, const Expr *trial) {
  Graph *graph = formulation->problem->graph;
  const Expr partial = expr_compute_partial(graph, g_array_index(block->residuals, Expr, r), unknown->leaf);
  return compute_expression_statistics(graph, block->region, formulation_substitute_fields(formulation, partial, trial))
      .rms;
}

// Returns the magnitude of the guess or, if that is zero, the smallest change that changes a scaled residual by one.
static double compute_unknown_scale(const Formulation *formulation, const Unknown *unknown, const Expr *trial) {
  double sensitivity = 0;
  if (unknown->guess != 0) return fabs(unknown->guess);
  for (guint i = 0; i < formulation->blocks->len; i++) {
    const ResidualBlock *block = formulation_get_block(formulation, i);
    for (guint r = 0; r < block->residuals->len; r++)
      sensitivity = fmax(sensitivity, compute_unknown_sensitivity(formulation, block, r, unknown, trial) *
                                          g_array_index(block->residual_scales, double, r));
  }
  return isnormal(sensitivity) ? 1 / sensitivity : 1;
}

// A residual that contains no field is scaled by its sensitivity to the unknown constants.
static double sum_unknown_sensitivities(const Formulation *formulation, const ResidualBlock *block, guint r,
                                        const Expr *trial) {
  const Problem *problem = formulation->problem;
  double sensitivity = 0;
  for (const Unknown *unknown = problem->unknowns; unknown < problem->unknowns + problem->unknown_count; unknown++)
    sensitivity += fabs(unknown->guess) * compute_unknown_sensitivity(formulation, block, r, unknown, trial);
  return sensitivity;
}

static void weight_singular_equations(const Formulation *formulation) {
  for (guint i = 0; i < formulation->blocks->len; i++) {
    const ResidualBlock *block = formulation_get_block(formulation, i);
    for (guint r = 0; r < block->residuals->len && block->kind == TERM_EQUATION; r++)
      g_array_index(block->residuals, Expr, r) =
          weight_singular_residual(formulation, g_array_index(block->residuals, Expr, r));
  }
}

static void compute_residual_scales(const Formulation *formulation, const ResidualBlock *block, const Expr *trial) {
  const int field_count = formulation->problem->field_count;
  g_autofree FieldSensitivity *sensitivities = g_new(FieldSensitivity, field_count);
  for (guint r = 0; r < block->residuals->len; r++) {
    double magnitude = 0;
    compute_sensitivities(formulation, block, g_array_index(block->residuals, Expr, r), trial, sensitivities);
    for (int f = 0; f < field_count; f++) magnitude += sensitivities[f].sensitivity * formulation->field_scales[f];
    if (magnitude == 0) magnitude = sum_unknown_sensitivities(formulation, block, r, trial);
    g_array_append_vals(block->residual_scales, &(double){magnitude > 0 ? 1 / magnitude : 1}, 1);
  }
}

void formulation_compute_scales(Formulation *formulation) {
  g_autofree Expr *trial = g_new(Expr, formulation->problem->field_count);
  if (!formulation->options->is_classic) weight_singular_equations(formulation);
  compute_field_scales(formulation, trial);
  for (guint i = 0; i < formulation->blocks->len; i++)
    compute_residual_scales(formulation, formulation_get_block(formulation, i), trial);
  formulation_regularise_corners(formulation, trial);
  for (int k = 0; k < formulation->problem->unknown_count; k++)
    formulation->unknown_scales[k] = compute_unknown_scale(formulation, &formulation->problem->unknowns[k], trial);
}
