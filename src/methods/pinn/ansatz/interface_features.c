// Network inputs for material interfaces, across which a field is continuous but its normal derivative jumps. The
// inputs must have the same kinks. The unit coordinate of an axis is the normalised resistance ∫ dx / k from its low
// end, so that every smooth function of it has a continuous flux. The distance to each interface is an additional
// input, for the remainder of the jump.
#include <math.h>

#include "methods/pinn/ansatz/formulation_impl.h"

// Estimates k on one side of interface `index`: the derivative of the flux with respect to the normal derivatives.
static double estimate_conductivity(const Formulation *formulation, int index, bool above) {
  const Problem *problem = formulation->problem;
  Graph *graph = problem->graph;
  const Interface *plane = &problem->interfaces[index];
  g_autofree Expr *ones = g_new(Expr, problem->field_count);
  double sum = 0;
  for (int field = 0; field < problem->field_count; field++) ones[field] = expr_constant(graph, 1);
  for (int field = 0; field < problem->field_count; field++) {
    const Expr slope = expr_channel(graph, channel_make_derivative(field, plane->axis, 1));
    Expr partial = expr_compute_partial(graph, above ? plane->above : plane->below, slope);
    partial = expr_restrict_to_plane(graph, formulation_substitute_fields(formulation, partial, ones), plane->axis,
                                     plane->coordinate);
    sum += compute_expression_statistics(graph, formulation->box, partial).rms;
  }
  return sum;
}

static Expr build_signed_distance(const Formulation *formulation, int axis, double coordinate) {
  Graph *graph = formulation->problem->graph;
  const double length = formulation->box.high[axis] - formulation->box.low[axis];
  return expr_multiply(graph, expr_constant(graph, 1 / length),
                       expr_subtract(graph, expr_axis(graph, axis), expr_constant(graph, coordinate)));
}

// Adds the distance to an interface as a feature. It is scaled down by the contrast in k, because a unit slope would
// give a dominant flux where k is large.
static void add_kink_feature(Formulation *formulation, const Interface *plane, double contrast) {
  Graph *graph = formulation->problem->graph;
  Expr offset = build_signed_distance(formulation, plane->axis, plane->coordinate);
  if (formulation->problem->axes[plane->axis].periodic)
    offset = EXPR_APPLY(graph, SIN, expr_multiply(graph, expr_constant(graph, M_PI), offset));
  const Expr scale = expr_constant(graph, sqrt(fmin(contrast, 1 / contrast)));
  g_array_append_vals(formulation->features, &(Expr){expr_multiply(graph, scale, EXPR_APPLY(graph, ABS, offset))}, 1);
}

static Expr build_unit_coordinate(Formulation *formulation, int axis) {
  const Problem *problem = formulation->problem;
  Graph *graph = problem->graph;
  const Expr homogeneous = build_signed_distance(formulation, axis, formulation->box.low[axis]);
  Expr resistance = homogeneous;
  double slope = 1, previous_coordinate = NAN;
  for (int i = 0; i < problem->interface_count; i++) {
    const Interface *plane = &problem->interfaces[i];
    if (plane->axis != axis || plane->coordinate == previous_coordinate) continue;
    const double ratio = estimate_conductivity(formulation, i, false) / estimate_conductivity(formulation, i, true);
    const double contrast = isnormal(ratio) ? ratio : 1;
    const Expr ramp =
        EXPR_APPLY(graph, MAX, build_signed_distance(formulation, axis, plane->coordinate), expr_constant(graph, 0));
    resistance = expr_add(graph, resistance, expr_multiply(graph, expr_constant(graph, slope * (contrast - 1)), ramp));
    slope *= contrast, previous_coordinate = plane->coordinate;
    add_kink_feature(formulation, plane, contrast);
  }
  if (resistance == homogeneous) return homogeneous;
  return expr_divide(graph, resistance,
                     expr_restrict_to_side(graph, resistance, sampling_domain_get_side(formulation->box, axis, 1)));
}

void formulation_build_unit_coordinates(Formulation *formulation) {
  for (int axis = 0; axis < formulation->box.axis_count; axis++)
    formulation->unit_coordinates[axis] = build_unit_coordinate(formulation, axis);
}
