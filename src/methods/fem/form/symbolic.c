#include "methods/fem/form/symbolic.h"

#include <math.h>

int symbolic_count_space_derivatives(const Problem *problem, Channel channel) {
  return channel.order - channel_get_order(channel, problem->time_axis);
}

int symbolic_get_space_order(const Problem *problem, Expr e) {
  g_auto(VariableSet) leaves = variable_set_collect(problem->graph, 1, &e);
  int order = 0;
  for (int i = 0; i < leaves.count; i++)
    order = MAX(order, symbolic_count_space_derivatives(problem, leaves.channels[i]));
  return order;
}

bool symbolic_uses_field(const Problem *problem, Expr e, int field, int order_in_space) {
  g_auto(VariableSet) leaves = variable_set_collect(problem->graph, 1, &e);
  for (int i = 0; i < leaves.count; i++) {
    Channel channel = leaves.channels[i];
    if (channel.field == field &&
        (order_in_space < 0 || symbolic_count_space_derivatives(problem, channel) == order_in_space))
      return true;
  }
  return false;
}

Expr symbolic_differentiate(const Problem *problem, Expr e, Channel channel) {
  return expr_compute_partial(problem->graph, e, expr_channel(problem->graph, channel));
}

// The test is structural. Testing for constant partial derivatives would accept sign(u), whose derivative is zero.
bool symbolic_is_affine(const Problem *problem, Expr e) {
  const Graph *graph = problem->graph;
  g_autoptr(GArray) nodes = expr_collect_nodes(graph, 1, &e);
  for (guint i = 0; i < nodes->len; i++) {
    Expr node = g_array_index(nodes, Expr, i), operands[3];
    if (!expr_uses_fields(graph, node) || expr_get_operands(graph, node, operands) == 0) continue;
    Operation operation = expr_get_operation(graph, node);
    bool is_scaling =
        (operation == OPERATION_MULTIPLY || operation == OPERATION_IF) && !expr_uses_fields(graph, operands[0]);
    is_scaling |=
        (operation == OPERATION_MULTIPLY || operation == OPERATION_DIVIDE) && !expr_uses_fields(graph, operands[1]);
    if (!is_scaling && operation != OPERATION_ADD && operation != OPERATION_SUBTRACT) return false;
  }
  return true;
}

// Each leaf is hashed to a point in the interior of its range. The constants of the hash are arbitrary.
double symbolic_sample_value(const Problem *problem, Expr e, int seed) {
  g_autoptr(GArray) nodes = expr_collect_nodes(problem->graph, 1, &e);
  g_autofree Expr *leaves = g_new(Expr, nodes->len);
  g_autofree double *values = g_new(double, nodes->len);
  g_autofree const double **inputs = g_new(const double *, nodes->len);
  int count = 0;
  for (guint i = 0; i < nodes->len; i++) {
    Expr node = g_array_index(nodes, Expr, i);
    int axis = problem->axis_count;
    Channel channel = {0};
    if (!expr_is_channel(problem->graph, node, &channel) && !expr_is_axis(problem->graph, node, &axis)) continue;
    double key = 1 + axis + 17 * channel.field + 101 * channel.order + 503 * channel.axes[0];
    double fraction = 0.2 + 0.7 * fmod(key * sqrt(2 + 3.7 * seed), 1);
    const Axis *range = axis < problem->axis_count ? &problem->axes[axis] : &(Axis){.high = 1};
    values[count] = range->low + fraction * (range->high - range->low);
    leaves[count] = node, inputs[count] = &values[count];
    count++;
  }
  double value;
  Program *program = program_compile(problem->graph, count, leaves, 1, &e);
  program_run(program, 1, inputs, (double *[]){&value});
  program_destroy(program);
  return value;
}
