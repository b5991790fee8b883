#include "language/builder/builder.h"

#include "language/complex.h"
#include "problem/view.h"

static void clear_pending_term(gpointer pointer) {
  PendingTerm *pending = pointer;
  g_free(pending->term.point);
  g_array_unref(pending->channels);
}

ProblemBuilder builder_create(Problem *problem, const Statement *first, Error *error) {
  ProblemBuilder builder = {
      .problem = problem,
      .graph = problem->graph,
      .error = error,
      .start = {first, 0},
      .syntax = g_ptr_array_new_with_free_func(syntax_free),
      .statements = g_array_new(false, false, sizeof(ParsedStatement)),
      .pending_terms = g_array_new(false, false, sizeof(PendingTerm)),
      .selections = g_ptr_array_new_with_free_func(g_free),
      .prescriptions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_array_unref)};
  scope_initialize(&builder.scope, problem, error);
  for (int kind = 0; kind < STATEMENT_KIND_COUNT; kind++) builder.items[kind] = g_ptr_array_new();
  g_array_set_clear_func(builder.pending_terms, clear_pending_term);
  return builder;
}

void builder_clear(ProblemBuilder *builder) {
  scope_clear(&builder->scope);
  g_ptr_array_unref(builder->syntax);
  g_array_unref(builder->statements);
  for (int kind = 0; kind < STATEMENT_KIND_COUNT; kind++) g_ptr_array_unref(builder->items[kind]);
  g_array_unref(builder->pending_terms);
  g_hash_table_unref(builder->prescriptions);
  g_free(builder->active_parts);
  g_free(builder->selected_parts);
  g_free(builder->free_parts);
  g_ptr_array_unref(builder->selections);
  if (builder->cut_rule) g_array_unref(builder->cut_rule);
}

bool builder_for_each_item(ProblemBuilder *builder, StatementKind kind,
                           bool (*action)(ProblemBuilder *, const Syntax *)) {
  for (guint i = 0; i < builder->items[kind]->len; i++) {
    if (!action(builder, builder->items[kind]->pdata[i])) return false;
  }
  return true;
}

bool builder_check_assignment(const ProblemBuilder *builder, const Syntax *item, const char *example) {
  return item->kind == SYNTAX_ASSIGNMENT ||
         error_set_at(builder->error, item->location, "expected two sides joined by one '=', as in %s", example);
}

bool builder_evaluate_operands(ProblemBuilder *builder, const Syntax *item, Value sides[2]) {
  return evaluate_syntax(&builder->scope, item->children[0], &sides[0]) &&
         evaluate_syntax(&builder->scope, item->children[1], &sides[1]);
}

bool builder_evaluate_residual(ProblemBuilder *builder, const Syntax *item, Value *difference) {
  Scope *scope = &builder->scope;
  Value sides[2], parts[2];
  if (!builder_check_assignment(builder, item, "u = 0") || !builder_evaluate_operands(builder, item, sides) ||
      !value_apply(scope, item->children[1]->operator_token.location, OPERATION_SUBTRACT, sides, difference) ||
      !value_split_complex(scope, item->location, *difference, parts))
    return false;
  Expr *components = scope_allocate_vector(scope, 2 * parts[0].size, difference);
  int count = 0;
  for (int i = 0; i < difference->size; i++) {
    components[count] = value_get_component(parts[i % 2], i / 2);
    count += !expr_is_zero(builder->graph, components[count]);
  }
  difference->size = MAX(count, 1);
  return true;
}

bool builder_evaluate_broadcast(ProblemBuilder *builder, const Syntax *syntax, int size, Value *value) {
  return evaluate_syntax(&builder->scope, syntax, value) &&
         (value->rank == 0 || value->size == size ||
          error_set_at(builder->error, syntax->location, "expected one value or a vector of %d, not of %d", size,
                       value->size));
}

bool builder_evaluate_constants(ProblemBuilder *builder, const Syntax *syntax, int size, double *numbers) {
  Value value;
  if (!builder_evaluate_broadcast(builder, syntax, size, &value)) return false;
  for (int i = 0; i < size; i++) {
    if (expr_is_constant(builder->graph, value_get_component(value, i), &numbers[i])) continue;
    return error_set_at(builder->error, syntax->location, "-%s must be constant", syntax->location.statement->name);
  }
  return true;
}

bool builder_check_single_item(const ProblemBuilder *builder, StatementKind kind) {
  const GPtrArray *items = builder->items[kind];
  return items->len <= 1 || error_set_at(builder->error, ((const Syntax *)items->pdata[1])->location,
                                         "-%s takes one value; write a vector as [a, b]", statement_get_name(kind));
}

bool builder_check_file_access(const ProblemBuilder *builder, const Syntax *file) {
  if (file->kind != SYNTAX_FILE) return error_set_at(builder->error, file->location, "expected the name of a file");
  return builder->files || error_set_at(builder->error, file->location, "no file can be read here");
}

bool builder_check_no_reductions(const ProblemBuilder *builder, Location location, Expr e) {
  return scope_find_reduction(&builder->scope, e) < 0 ||
         error_set_at(
             builder->error, location,
             "integrals and extrema belong in -constraint and -report; here, use an -unknown that a -constraint "
             "sets to the integral");
}

bool builder_raise_jump_error(const ProblemBuilder *builder, Location location, Jump jump, const char *cause) {
  g_autofree char *text = problem_format_expression(builder->problem, jump.node);
  return error_set_at(builder->error, location, "this differentiates along %s through a jump (%s); %s",
                      builder->problem->axes[jump.axis].name, text, cause);
}
