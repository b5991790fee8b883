// Read-only queries on expressions.
#include "expr/graph.h"

Operation expr_get_operation(const Graph *graph, Expr e) { return graph_get_node(graph, e)->operation; }

bool expr_is_constant(const Graph *graph, Expr e, double *value) {
  if (expr_get_operation(graph, e) != OPERATION_CONSTANT) return false;
  if (value) *value = graph_get_node(graph, e)->value;
  return true;
}

bool expr_is_axis(const Graph *graph, Expr e, int *axis) {
  if (expr_get_operation(graph, e) != OPERATION_AXIS) return false;
  if (axis) *axis = graph_get_node(graph, e)->axis;
  return true;
}

bool expr_is_channel(const Graph *graph, Expr e, Channel *channel) {
  if (expr_get_operation(graph, e) != OPERATION_CHANNEL) return false;
  if (channel) *channel = graph_get_node(graph, e)->channel;
  return true;
}

bool expr_is_deferred_derivative(const Graph *graph, Expr e, int *axis) {
  if (expr_get_operation(graph, e) != OPERATION_DERIVATIVE) return false;
  if (axis) *axis = graph_get_node(graph, e)->axis;
  return true;
}

bool expr_is_zero(const Graph *graph, Expr e) {
  double value;
  return expr_is_constant(graph, e, &value) && value == 0;
}

int expr_get_operands(const Graph *graph, Expr e, Expr operands[3]) {
  const ExprNode *node = graph_get_node(graph, e);
  for (int i = 0; i < node->operand_count; i++) operands[i] = node->operands[i];
  return node->operand_count;
}

bool expr_uses_fields(const Graph *graph, Expr e) { return graph_get_node(graph, e)->flags & HAS_FIELD; }
bool expr_uses_normal(const Graph *graph, Expr e) { return graph_get_node(graph, e)->flags & HAS_NORMAL; }
int expr_get_only_axis(const Graph *graph, Expr e) { return graph_get_node(graph, e)->only_axis; }
int expr_get_order(const Graph *graph, Expr e) { return graph_get_node(graph, e)->order; }

GArray *expr_collect_nodes(const Graph *graph, int root_count, const Expr *roots) {
  g_auto(Traversal) traversal = graph_traverse(graph, (TraversalOptions){.root_count = root_count, .roots = roots});
  GArray *nodes = g_array_sized_new(false, false, sizeof(Expr), traversal.count);
  for (int i = 0; i < traversal.count; i++) g_array_append_vals(nodes, &traversal.steps[i].node->id, 1);
  return nodes;
}

static int compare_ids(gconstpointer a, gconstpointer b) { return *(const Expr *)a - *(const Expr *)b; }

GArray *expr_collect_channels(const Graph *graph, int root_count, const Expr *roots) {
  g_auto(Traversal) traversal =
      graph_traverse(graph, (TraversalOptions){.root_count = root_count, .roots = roots, .required_flags = HAS_FIELD});
  GArray *channels = g_array_new(false, false, sizeof(Expr));
  for (int i = 0; i < traversal.count; i++) {
    const ExprNode *node = traversal.steps[i].node;
    if (node->operation == OPERATION_CHANNEL) g_array_append_vals(channels, &node->id, 1);
  }
  g_array_sort(channels, compare_ids);
  return channels;
}

int expr_get_order_along(const Graph *graph, Expr e, int axis) {
  g_autoptr(GArray) leaves = expr_collect_channels(graph, 1, &e);
  int order = 0;
  for (guint i = 0; i < leaves->len; i++) {
    Channel channel = {};
    expr_is_channel(graph, g_array_index(leaves, Expr, i), &channel);
    order = MAX(order, channel_get_order(channel, axis));
  }
  return order;
}
