#include "expr/variables.h"

VariableSet variable_set_collect(const Graph *graph, int root_count, const Expr *roots) {
  GArray *nodes = expr_collect_channels(graph, root_count, roots);
  VariableSet variables = {.count = (int)nodes->len, .channels = g_new(Channel, nodes->len)};
  variables.nodes = (Expr *)g_array_free(nodes, false);
  variables.images = g_memdup2(variables.nodes, variables.count * sizeof(Expr));
  for (int i = 0; i < variables.count; i++) expr_is_channel(graph, variables.nodes[i], &variables.channels[i]);
  return variables;
}

VariableSet variable_set_collect_nonsmooth(const Graph *graph, Expr e) {
  g_autoptr(GArray) nodes = expr_collect_nodes(graph, 1, &e), nonsmooth = g_array_new(false, false, sizeof(Expr));
  for (guint i = 0; i < nodes->len; i++) {
    Expr node = g_array_index(nodes, Expr, i), operands[3];
    Operation operation = expr_get_operation(graph, node);
    if (operation >= OPERATION_COUNT || operation_info[operation].kind == KIND_SMOOTH) continue;
    expr_get_operands(graph, node, operands);
    g_array_append_vals(nonsmooth, operation == OPERATION_IF ? operands : &node, 1);
  }
  return variable_set_collect(graph, (int)nonsmooth->len, (Expr *)nonsmooth->data);
}

void variable_set_clear(VariableSet *variables) {
  g_free(variables->nodes);
  g_free(variables->channels);
  g_free(variables->images);
}

Channel channel_make_derivative(int field, int axis, int order) {
  Channel channel = {.field = field, .order = order};
  for (int i = 0; i < order; i++) channel.axes[i] = axis;
  return channel;
}

bool expr_uses_axis(const Graph *graph, Expr e, int axis) {
  g_autoptr(GArray) nodes = expr_collect_nodes(graph, 1, &e);
  int node_axis;
  for (guint i = 0; i < nodes->len; i++)
    if (expr_is_axis(graph, g_array_index(nodes, Expr, i), &node_axis) && node_axis == axis) return true;
  return false;
}

Expr expr_compute_partial(Graph *graph, Expr e, Expr leaf) {
  Expr partial;
  expr_compute_gradient(graph, e, 1, &leaf, &partial);
  return partial;
}

Expr expr_substitute_constant(Graph *graph, Expr e, Expr leaf, double value) {
  return expr_substitute(graph, e, 1, &leaf, &(Expr){expr_constant(graph, value)});
}

bool expr_match_prescribed_value(Graph *graph, Expr residual, PrescribedValue *prescribed) {
  g_auto(VariableSet) variables = variable_set_collect(graph, 1, &residual),
                      nonsmooth = variable_set_collect_nonsmooth(graph, residual);
  if (variables.count != 1 || nonsmooth.count > 0) return false;
  Expr factor = expr_compute_partial(graph, residual, variables.nodes[0]);
  if (expr_uses_fields(graph, factor) || expr_is_zero(graph, factor)) return false;
  Expr rhs =
      expr_subtract(graph, expr_constant(graph, 0), expr_substitute_constant(graph, residual, variables.nodes[0], 0));
  *prescribed = (PrescribedValue){variables.channels[0], factor, expr_divide(graph, rhs, factor)};
  return true;
}

Program *program_compile_on_axes(Graph *graph, int axis_count, int output_count, const Expr *outputs) {
  g_autofree Expr *axes = g_new(Expr, axis_count);
  for (int axis = 0; axis < axis_count; axis++) axes[axis] = expr_axis(graph, axis);
  return program_compile(graph, axis_count, axes, output_count, outputs);
}
