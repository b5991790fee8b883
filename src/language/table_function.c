#include "language/table_function.h"

#include "language/value_operations.h"

bool table_function_raise_range_error(const Scope *scope, Location location, const TableFunction *table) {
  const ProblemTable *info = &scope->problem->tables[table->index];
  return error_set_at(scope->error, location, "this reads the table '%s' beyond its range, %s", info->name,
                      info->range);
}

Expr table_function_build_excess(Graph *graph, const TableFunction *table, int axis, Expr argument) {
  const Expr below = expr_subtract(graph, expr_constant(graph, table->low[axis]), argument);
  const Expr above = expr_subtract(graph, argument, expr_constant(graph, table->high[axis]));
  return expr_divide(graph, EXPR_APPLY(graph, MAX, below, above),
                     expr_constant(graph, table->high[axis] - table->low[axis]));
}

bool table_function_apply(Scope *scope, const TableFunction *table, Location location, const Value *arguments,
                          Value *value) {
  const int count = table->interpolant.axis_count;
  Value shape;
  if (!value_broadcast_shapes(scope, location, count, arguments, &shape)) return false;
  Expr *components = value_allocate_like(scope, shape, value), nodes[TABLE_MAX_ARGUMENTS];
  for (int i = 0; i < shape.size; i++) {
    for (int axis = 0; axis < count; axis++) {
      double excess;
      nodes[axis] = value_get_component(arguments[axis], i);
      if (!scope->in_dead_branch && table->interpolant.counts[axis] > 1 &&
          expr_is_constant(scope->graph, table_function_build_excess(scope->graph, table, axis, nodes[axis]),
                           &excess) &&
          excess > TABLE_RANGE_TOLERANCE)
        return table_function_raise_range_error(scope, location, table);
    }
    components[i] = interpolant_apply(scope->graph, &table->interpolant, nodes);
    if (!scope_check_size(scope, location)) return false;
  }
  return true;
}
