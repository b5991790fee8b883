#include "methods/spline/loss/linearisation.h"

GArray *residual_linearise(Graph *graph, Expr residual, int field_count) {
  g_auto(VariableSet) variables = variable_set_collect(graph, 1, &residual),
                      nonsmooth = variable_set_collect_nonsmooth(graph, residual);
  g_autofree Expr *derivatives = g_new(Expr, variables.count);
  expr_compute_gradient(graph, residual, variables.count, variables.nodes, derivatives);
  GArray *partials = g_array_new(false, false, sizeof(ResidualPartial));
  for (int i = 0; i < variables.count; i++) {
    ResidualPartial partial = {variables.channels[i], variables.nodes[i], derivatives[i], false};
    for (int k = 0; k < nonsmooth.count; k++) partial.is_nonsmooth |= nonsmooth.nodes[k] == partial.variable;
    if (partial.channel.field < field_count && !expr_is_zero(graph, derivatives[i]))
      g_array_append_val(partials, partial);
  }
  return partials;
}

void expr_append_square(Graph *graph, Expr e, GArray *squares) {
  g_array_append_vals(squares, &(Expr){expr_multiply(graph, e, e)}, 1);
}

void residual_append_squares(Graph *graph, Expr residual, const GArray *partials, GArray *squares) {
  expr_append_square(graph, residual, squares);
  for (guint i = 0; i < partials->len; i++)
    expr_append_square(graph, g_array_index(partials, ResidualPartial, i).derivative, squares);
}

double channel_compute_symbol(Channel channel, const double frequencies[], int interface_axis) {
  double symbol =
      interface_axis >= 0 && channel_get_order(channel, interface_axis) == 2 ? 1 / frequencies[interface_axis] : 1;
  for (int i = 0; i < channel.order; i++) symbol *= frequencies[channel.axes[i]];
  return symbol;
}

void window_get_frequencies(const SplineWindow *window, bool highest, double frequencies[]) {
  for (int axis = 0; axis < window->axis_count; axis++) {
    const Basis *basis = &window->bases[axis];
    frequencies[axis] = (highest ? (double)basis->degree * basis->span_count : 1) / basis_get_length(basis);
  }
}
