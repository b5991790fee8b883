#include "methods/pinn/ansatz/formulation_impl.h"

#include "expr/auxiliary.h"

// Standard deviation to which an additional network input is scaled.
constexpr double FEATURE_DEVIATION = 0.5;

Expr formulation_build_stretch(const Formulation *formulation, int axis) {
  Graph *graph = formulation->problem->graph;
  if (formulation->problem->interface_count == 0) return expr_constant(graph, 1);
  return expr_multiply(graph, expr_constant(graph, formulation->box.high[axis] - formulation->box.low[axis]),
                       expr_differentiate(graph, formulation->unit_coordinates[axis], axis));
}

Expr formulation_build_side_distance(const Formulation *formulation, int axis, int end) {
  Graph *graph = formulation->problem->graph;
  if (!expr_is_constant(graph, formulation_build_stretch(formulation, axis), nullptr))
    return end ? expr_subtract(graph, expr_constant(graph, 1), formulation->unit_coordinates[axis])
               : formulation->unit_coordinates[axis];
  const double length = formulation->box.high[axis] - formulation->box.low[axis];
  const Expr side = expr_constant(graph, sampling_domain_get_side(formulation->box, axis, end).coordinate);
  return expr_multiply(graph, expr_constant(graph, (end ? -1 : 1) / length),
                       expr_subtract(graph, expr_axis(graph, axis), side));
}

Expr formulation_substitute_fields(const Formulation *formulation, Expr e, const Expr *trial) {
  Graph *graph = formulation->problem->graph;
  g_auto(VariableSet) variables = variable_set_collect(graph, 1, &e);
  for (int i = 0; i < variables.count; i++) {
    const Channel channel = variables.channels[i];
    variables.images[i] =
        channel.field < 0
            ? expr_constant(graph, formulation->problem->unknowns[channel_get_unknown_index(channel)].guess)
            : expr_differentiate_by_channel(graph, trial[auxiliary_get_source_field(channel.field)], channel);
  }
  return variable_set_substitute(graph, variables, e);
}

void formulation_add_feature(Formulation *formulation, Expr value) {
  Graph *graph = formulation->problem->graph;
  const SampleStatistics size = compute_expression_statistics(graph, formulation->box, value);
  if (!(size.deviation > FORMULATION_ROUNDING * size.rms)) return;
  const Expr centred = expr_subtract(graph, value, expr_constant(graph, size.mean));
  g_array_append_vals(formulation->features,
                      &(Expr){expr_multiply(graph, expr_constant(graph, FEATURE_DEVIATION / size.deviation), centred)},
                      1);
}
