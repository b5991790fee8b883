// Expressions in the coordinates that are the values of options rather than statements.
#include "language/create_problem.h"
#include "language/evaluate.h"

static bool declare_axes(Scope *scope, Location location) {
  for (int axis = 0; axis < scope->problem->axis_count; axis++) {
    Symbol *symbol = scope_declare(scope, scope->problem->axes[axis].name, SYMBOL_AXIS, location);
    if (!symbol) return false;
    symbol->value = value_from_scalar(expr_axis(scope->graph, axis));
    symbol->state = SYMBOL_READY;
  }
  scope->axes_ready = true;
  return true;
}

static bool evaluate_items(Scope *scope, const Syntax *items, Expr *e) {
  if (items->count != 1) return error_set_at(scope->error, items->location, "expected one expression");
  return evaluate_scalar(scope, items->children[0], "this expression", e) &&
         expand_real_expression(scope, items->location, *e, nullptr, e);
}

bool problem_parse_expression(Problem *problem, const char *name, const char *text, Expr *e, Error *error) {
  const Statement statement = {.name = (char *)name, .value = (char *)text};
  g_autoptr(GPtrArray) syntax = g_ptr_array_new_with_free_func(syntax_free);
  StatementSyntax parsed;
  Scope scope;
  scope_initialize(&scope, problem, error);
  const bool ok = parse_statement(&statement, GRAMMAR_ITEMS, syntax, &parsed, error) &&
                  declare_axes(&scope, (Location){&statement, 0}) && evaluate_items(&scope, parsed.items, e);
  scope_clear(&scope);
  return ok;
}
