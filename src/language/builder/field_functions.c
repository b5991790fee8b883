#include "language/builder/field_functions.h"

#include "language/builder/tables.h"
#include "language/complex.h"

static bool set_field_function(ProblemBuilder *builder, const Syntax *item, StatementKind kind, Expr left, Expr right) {
  const char *statement = item->location.statement->name;
  Channel channel;
  if (!expr_is_channel(builder->graph, left, &channel) || channel.order > 0 || channel.field < 0 ||
      channel.field >= builder->problem->field_count) {
    return error_set_at(builder->error, item->location, "-%s needs a field on the left of '='", statement);
  }
  Field *field = &builder->problem->fields[channel.field];
  Expr *function = kind == STATEMENT_EXACT ? &field->exact : &field->guess;
  if (*function != EXPR_NONE)
    return error_set_at(builder->error, item->location, "-%s gives '%s' twice", statement, field->name);
  if (expr_uses_fields(builder->graph, right)) {
    return error_set_at(builder->error, item->children[1]->location,
                        "-%s may use the axes but not the fields or the unknowns", statement);
  }
  return expand_real_expression(&builder->scope, item->children[1]->location, right, nullptr, function);
}

static bool set_field_functions(ProblemBuilder *builder, StatementKind kind) {
  for (guint i = 0; i < builder->items[kind]->len; i++) {
    const Syntax *item = builder->items[kind]->pdata[i];
    Value sides[2], shape, left[2], right[2];
    if (item->kind == SYNTAX_FILE) continue;
    if (!builder_check_assignment(builder, item, "u = sin(x)") || !builder_evaluate_operands(builder, item, sides) ||
        !value_broadcast_shapes(&builder->scope, item->children[1]->operator_token.location, 2, sides, &shape)) {
      return false;
    }
    if (shape.size != sides[0].size) {
      return error_set_at(builder->error, item->children[1]->location,
                          "the shapes do not match: one field and a vector of %d", shape.size);
    }
    if (!value_split_complex(&builder->scope, item->location, sides[0], left) ||
        !value_split_complex(&builder->scope, item->location, sides[1], right))
      return false;
    for (int k = 0; k < 2 * shape.size; k++) {
      const Expr field = value_get_component(left[k % 2], k / 2), function = value_get_component(right[k % 2], k / 2);
      if (expr_is_zero(builder->graph, field) && expr_is_zero(builder->graph, function)) continue;
      if (k % 2 && expr_is_zero(builder->graph, field))
        return error_set_at(builder->error, item->children[1]->location,
                            "this expression is complex, and the field is real");
      if (!set_field_function(builder, item, kind, field, function)) return false;
    }
  }
  return true;
}

static bool read_guess_if_file(ProblemBuilder *builder, const Syntax *item) {
  return item->kind != SYNTAX_FILE || builder_read_guess_file(builder, item);
}

bool builder_read_field_functions(ProblemBuilder *builder) {
  return set_field_functions(builder, STATEMENT_EXACT) && set_field_functions(builder, STATEMENT_GUESS) &&
         builder_for_each_item(builder, STATEMENT_GUESS, read_guess_if_file);
}
