#include "language/builder/boundary_selector.h"

#include <math.h>

constexpr double FACE_TOLERANCE = 1e-9;  // relative to the longest axis

Expr selector_add_tolerance(const Problem *problem, Expr condition) {
  Graph *graph = problem->graph;
  Operation operation = expr_get_operation(graph, condition);
  Expr operands[3];
  int count = expr_get_operands(graph, condition, operands);
  if (operation == OPERATION_AND || operation == OPERATION_OR || operation == OPERATION_NOT) {
    for (int i = 0; i < count; i++) operands[i] = selector_add_tolerance(problem, operands[i]);
    return expr_apply(graph, operation, operands);
  }
  if (expr_get_only_axis(graph, condition) >= problem->axis_count) return condition;
  if (operation != OPERATION_LESS && operation != OPERATION_LESS_EQUAL && operation != OPERATION_EQUAL)
    return condition;
  double margin = 0;
  for (int axis = 0; axis < problem->space_count; axis++)
    margin = fmax(margin, FACE_TOLERANCE * (problem->axes[axis].high - problem->axes[axis].low));
  Expr difference = expr_subtract(graph, operands[0], operands[1]);
  if (operation == OPERATION_EQUAL) difference = EXPR_APPLY(graph, ABS, difference);
  return EXPR_APPLY(graph, LESS, difference, expr_constant(graph, operation == OPERATION_LESS ? -margin : margin));
}

static bool evaluate_comparisons(ProblemBuilder *builder, const Syntax *selector, Expr *condition) {
  Value value;
  if (!evaluate_syntax(&builder->scope, selector, &value)) return false;
  if (value.size > 1) {
    return error_set_at(builder->error, selector->location, "a boundary needs one condition, not a vector of %d",
                        value.size);
  }
  Expr e = value_get_component(value, 0);
  if (!value.is_condition || expr_uses_fields(builder->graph, e)) {
    return error_set_at(builder->error, selector->location,
                        "a boundary is all, rest, or a condition on the axes such as x = 0");
  }
  return expand_real_expression(&builder->scope, selector->location, e, nullptr, condition);
}

static bool evaluate_boundary_name(ProblemBuilder *builder, const Syntax *name, Expr *condition) {
  Problem *problem = builder->problem;
  GStrv regions = problem->region_groups;
  if (regions && g_strv_contains((const char *const *)regions, name->name)) {
    *condition = problem_get_group_indicator(problem, group_list_intern(&problem->region_groups, name->name));
    return true;
  }
  if (scope_find(&builder->scope, name->name)) return evaluate_comparisons(builder, name, condition);
  if (problem->mesh_groups) return scope_get_mesh_group(&builder->scope, name, condition);
  g_autofree char *names = regions && *regions ? g_strjoinv(", ", regions) : nullptr;
  return error_set_at(builder->error, name->location,
                      "unknown boundary '%s'; write %s%sall, rest, or a condition on the axes such as x = 0",
                      name->name, names ? names : "", names ? ", " : "");
}

bool selector_evaluate(ProblemBuilder *builder, const Syntax *selector, Expr *condition) {
  *condition = expr_constant(builder->graph, 1);
  if (syntax_is_name(selector, "all")) return true;
  if (selector->kind == SYNTAX_NAME) return evaluate_boundary_name(builder, selector, condition);
  if (selector->kind != SYNTAX_LOGIC && selector->kind != SYNTAX_NOT)
    return evaluate_comparisons(builder, selector, condition);
  for (int i = 0; i < selector->count; i++) {
    Expr next;
    if (selector->children[i]->kind == SYNTAX_NUMBER)
      return evaluate_comparisons(builder, selector, condition);  // reports the error
    if (!selector_evaluate(builder, selector->children[i], &next)) return false;
    const Operation operation =
        i == 0 || selector->children[i]->operator_token.kind == TOKEN_AND ? OPERATION_AND : OPERATION_OR;
    *condition = expr_apply(builder->graph, operation, (Expr[3]){*condition, next});
  }
  if (selector->kind == SYNTAX_NOT) *condition = EXPR_APPLY(builder->graph, NOT, *condition);
  return true;
}
