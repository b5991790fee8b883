#include "methods/pinn/ansatz/formulation.h"

#include <math.h>

#include "methods/pinn/ansatz/formulation_impl.h"
#include "methods/pinn/loss/point_sets.h"

// Standard deviation of the initial biases. Without biases a tanh network would start as an odd function.
constexpr double INITIAL_BIAS_DEVIATION = 0.4;
// A first layer with fewer neurons than there are axes is constant along some directions. So an adaptive network's
// first layer has at least this many neurons per axis, up to a limit.
constexpr int NEURONS_PER_AXIS = 2;
constexpr int MAX_AUTOMATIC_FIRST_WIDTH = 64;

Formulation *formulation_create(const Problem *problem, const PinnOptions *options, double start_time, double end_time,
                                const Ansatz *previous_window) {
  Formulation *formulation = g_new(Formulation, 1);
  *formulation = (Formulation){.problem = problem,
                               .options = options,
                               .box = sampling_domain_create(problem),
                               .previous_window = previous_window,
                               .roles = g_new0(ResidualRole, problem->term_count),
                               .bases = g_new(Expr, problem->field_count),
                               .factors = g_new(Expr, problem->field_count),
                               .initial_guesses = g_new(Expr, problem->field_count),
                               .unit_coordinates = g_new(Expr, problem->axis_count),
                               .unknown_scales = g_new(double, problem->unknown_count),
                               .field_scales = g_new0(double, problem->field_count),
                               .features = g_array_new(FALSE, FALSE, sizeof(Expr))};
  if (problem->time_axis >= 0) {
    formulation->box.low[problem->time_axis] = start_time;
    formulation->box.high[problem->time_axis] = end_time;
  }
  formulation->volume = region_restrict_to_shape(&formulation->box, problem);
  for (int axis = 0; axis < problem->space_count; axis++)
    formulation->volume *= formulation->box.high[axis] - formulation->box.low[axis];
  formulation_build_unit_coordinates(formulation);
  formulation_add_singular_features(formulation);
  formulation_impose_hard_constraints(formulation);
  formulation_build_initial_guesses(formulation);
  formulation_build_blocks(formulation);
  formulation_compute_scales(formulation);
  return formulation;
}

void formulation_destroy(Formulation *formulation) {
  if (!formulation) return;
  sampling_domain_clear(&formulation->box);
  g_free(formulation->roles);
  g_free(formulation->bases);
  g_free(formulation->factors);
  g_free(formulation->initial_guesses);
  g_free(formulation->unit_coordinates);
  g_free(formulation->unknown_scales);
  g_free(formulation->field_scales);
  g_array_unref(formulation->features);
  g_array_unref(formulation->blocks);
  g_free(formulation);
}

// Returns the network inputs: the axes and then the features. The classic recipe uses the raw coordinates. Otherwise an
// axis is mapped to [−1, 1], or to the unit circle if it is periodic.
static GArray *build_network_inputs(const Formulation *formulation) {
  Graph *graph = formulation->problem->graph;
  GArray *inputs = g_array_new(FALSE, FALSE, sizeof(Expr));
  for (int axis = 0; axis < formulation->box.axis_count; axis++) {
    const double low = formulation->box.low[axis], high = formulation->box.high[axis];
    const Expr x = expr_axis(graph, axis), centred = expr_subtract(graph, x, expr_constant(graph, (low + high) / 2));
    const Expr piecewise = expr_multiply(graph, expr_constant(graph, 2), formulation->unit_coordinates[axis]);
    const Expr normalised = expr_is_constant(graph, formulation_build_stretch(formulation, axis), nullptr)
                                ? expr_multiply(graph, expr_constant(graph, 2 / (high - low)), centred)
                                : expr_subtract(graph, piecewise, expr_constant(graph, 1));
    const Expr angle = expr_multiply(graph, expr_constant(graph, M_PI), normalised);
    if (formulation->options->is_classic)
      g_array_append_val(inputs, x);
    else if (formulation->problem->axes[axis].periodic)
      g_array_append_vals(inputs, ((Expr[]){EXPR_APPLY(graph, COS, angle), EXPR_APPLY(graph, SIN, angle)}), 2);
    else
      g_array_append_val(inputs, normalised);
  }
  return g_array_append_vals(inputs, formulation->features->data, formulation->features->len);
}

static Expr build_field(const Formulation *formulation, int field) {
  const Problem *problem = formulation->problem;
  Graph *graph = problem->graph;
  Expr sum = expr_multiply(graph, formulation->factors[field], ansatz_get_output(problem, field));
  if (formulation->options->is_coupled)
    sum = expr_add(graph, ansatz_get_output(problem, problem->field_count + field), sum);
  if (formulation->options->is_classic) return sum;
  return expr_add(graph, formulation->bases[field],
                  expr_multiply(graph, expr_constant(graph, formulation->field_scales[field]), sum));
}

// Except in the classic recipe the output layer is zero, so that the fields initially equal their bases.
static Network *create_network(const Formulation *formulation, const NetworkShape *shape, int index, int step) {
  const PinnOptions *options = formulation->options;
  Network *network = network_create(shape, options->precision);
  const WeightInitialisation automatic = {.first_gain = 1, .last_gain = 0, .bias_deviation = INITIAL_BIAS_DEVIATION};
  network_initialise(network, options->is_classic ? GLOROT_NORMAL : automatic,
                     (RandomStream){options->seed, PURPOSE_WEIGHTS + index * PURPOSE_COUNT, step});
  return network;
}

NetworkShape formulation_get_network_shape(const Formulation *formulation) {
  g_autoptr(GArray) inputs = build_network_inputs(formulation);
  NetworkShape shape = formulation->options->shape;
  shape.input_count = inputs->len;
  if (formulation->options->is_width_adaptive)
    shape.widths[0] =
        MAX(shape.widths[0], MIN(NEURONS_PER_AXIS * formulation->box.axis_count, MAX_AUTOMATIC_FIRST_WIDTH));
  shape.output_count = formulation->options->is_per_field ? 1 : formulation->problem->field_count;
  return shape;
}

Ansatz *formulation_create_ansatz(const Formulation *formulation, int window) {
  const Problem *problem = formulation->problem;
  const PinnOptions *options = formulation->options;
  g_autoptr(GArray) inputs = build_network_inputs(formulation);
  const NetworkShape shape = formulation_get_network_shape(formulation);
  Ansatz *ansatz =
      ansatz_create(problem, inputs->len, (1 + options->is_coupled) * problem->field_count / shape.output_count);
  ansatz->end_time = problem->time_axis < 0 ? 0 : formulation->box.high[problem->time_axis];
  ansatz->precision = options->precision;
  for (int k = 0; k < problem->unknown_count; k++)
    ansatz->unknowns[k] = problem->unknowns[k].guess, ansatz->unknown_scales[k] = formulation->unknown_scales[k];
  memcpy(ansatz->inputs, inputs->data, inputs->len * sizeof(Expr));
  for (int field = 0; field < problem->field_count; field++) ansatz->fields[field] = build_field(formulation, field);
  for (int k = 0; k < ansatz->network_count; k++) ansatz->networks[k] = create_network(formulation, &shape, k, window);
  return ansatz;
}

void formulation_widen_networks(const Formulation *formulation, Ansatz *ansatz, NetworkShape shape) {
  for (int k = 0; k < ansatz->network_count; k++) {
    Network *wide = create_network(formulation, &shape, k, -shape.widths[0]);
    network_embed(wide, ansatz->networks[k]);
    network_destroy(ansatz->networks[k]);
    ansatz->networks[k] = wide;
  }
}
