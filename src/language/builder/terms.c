#include "language/builder/terms.h"

#include <math.h>

#include "language/builder/boundary.h"
#include "language/builder/field_functions.h"
#include "language/builder/interfaces.h"
#include "language/builder/pending_term.h"

constexpr double POINT_TOLERANCE = 1e-9;  // relative to the length of the axis

// Adds a copy of `term` for each component of each of `items`.
static bool add_items(ProblemBuilder *builder, const Syntax *items, Term term) {
  term.where = EXPR_NONE;
  for (int i = 0; i < items->count; i++) {
    Value difference;
    if (!builder_evaluate_residual(builder, items->children[i], &difference)) return false;
    for (int k = 0; k < difference.size; k++) {
      term.unexpanded = value_get_component(difference, k);
      if (!builder_add_term(builder, term, items->children[i]->location)) return false;
    }
  }
  return true;
}

static bool set_coordinate(ProblemBuilder *builder, Location location, Expr left, Expr right, double *point) {
  int index;
  double coordinate;
  if (!expr_is_axis(builder->graph, left, &index) || index >= builder->problem->space_count ||
      !expr_is_constant(builder->graph, right, &coordinate)) {
    return error_set_at(builder->error, location, "expected a space axis and a constant, as in x = 0");
  }
  const Axis *axis = &builder->problem->axes[index];
  if (!isnan(point[index])) return error_set_at(builder->error, location, "the point has two values of %s", axis->name);
  point[index] = CLAMP(coordinate, axis->low, axis->high);
  return fabs(point[index] - coordinate) <= POINT_TOLERANCE * (axis->high - axis->low) ||
         error_set_at(builder->error, location, "the point is outside the domain: %s = %.15g is not in %.15g..%.15g",
                      axis->name, coordinate, axis->low, axis->high);
}

// Coordinates are joined by commas or by `and`.
static bool read_coordinates(ProblemBuilder *builder, const Syntax *syntax, double *point) {
  if (syntax->kind == SYNTAX_LIST ||
      (syntax->kind == SYNTAX_LOGIC && syntax->children[1]->operator_token.kind == TOKEN_AND)) {
    for (int i = 0; i < syntax->count; i++) {
      if (!read_coordinates(builder, syntax->children[i], point)) return false;
    }
    return true;
  }
  TokenKind comparison =
      syntax->kind == SYNTAX_COMPARISON && syntax->count == 2 ? syntax->children[1]->operator_token.kind : TOKEN_END;
  if (comparison != TOKEN_ASSIGN && comparison != TOKEN_EQUAL) {
    return error_set_at(builder->error, syntax->location, "expected the coordinates of a point, as in x = 0, y = 1");
  }
  Value sides[2], shape;
  if (!builder_evaluate_operands(builder, syntax, sides) ||
      !value_broadcast_shapes(&builder->scope, syntax->location, 2, sides, &shape)) {
    return false;
  }
  for (int i = 0; i < shape.size; i++) {
    if (!set_coordinate(builder, syntax->location, value_get_component(sides[0], i), value_get_component(sides[1], i),
                        point))
      return false;
  }
  return true;
}

static bool add_point_terms(ProblemBuilder *builder, StatementSyntax parsed) {
  const Problem *problem = builder->problem;
  if (problem->space_count == 0) {
    return error_set_at(builder->error, parsed.selector->location,
                        "-point needs a -domain; in time, use -initial or -terminal");
  }
  if (problem_get_dimension(problem) < problem->space_count)
    return error_set_at(builder->error, parsed.selector->location, "-point cannot be used with a -parameter");
  g_autofree double *point = g_new(double, problem->space_count);
  for (int axis = 0; axis < problem->space_count; axis++) point[axis] = NAN;
  if (!read_coordinates(builder, parsed.selector, point)) return false;
  for (int axis = 0; axis < problem->space_count; axis++) {
    if (!isnan(point[axis])) continue;
    return error_set_at(builder->error, parsed.selector->location, "the point has no value of %s",
                        problem->axes[axis].name);
  }
  if (!problem_contains_point(problem, point))
    return error_set_at(builder->error, parsed.selector->location, "the point is outside the -region");
  return add_items(builder, parsed.items, (Term){.kind = TERM_POINT, .axis = -1, .point = point});
}

static bool add_time_terms(ProblemBuilder *builder, const Syntax *items, TermKind kind) {
  if (builder->problem->time_axis < 0) {
    return error_set_at(builder->error, items->location, "-%s needs a -time", items->location.statement->name);
  }
  return add_items(builder, items,
                   (Term){.kind = kind, .axis = builder->problem->time_axis, .side = kind == TERM_TERMINAL});
}

bool builder_add_conditions(ProblemBuilder *builder) {
  bool ok = builder_select_boundaries(builder);
  for (guint i = 0; ok && i < builder->statements->len; i++) {
    const ParsedStatement *statement = builder_get_statement(builder, i);
    if (statement->kind == STATEMENT_BOUNDARY) ok = builder_add_boundary_terms(builder, i);
    if (statement->kind == STATEMENT_POINT) ok = add_point_terms(builder, statement->parsed);
    if (statement->kind == STATEMENT_INITIAL) ok = add_time_terms(builder, statement->parsed.items, TERM_INITIAL);
    if (statement->kind == STATEMENT_TERMINAL) ok = add_time_terms(builder, statement->parsed.items, TERM_TERMINAL);
  }
  return ok;
}

static bool add_equations(ProblemBuilder *builder) {
  for (guint i = 0; i < builder->statements->len; i++) {
    const ParsedStatement *statement = builder_get_statement(builder, i);
    if (statement->kind != STATEMENT_EQUATION) continue;
    if (!add_items(builder, statement->parsed.items, (Term){.kind = TERM_EQUATION, .axis = -1})) return false;
  }
  builder_record_field_orders(builder);
  if (builder->pending_terms->len == 0 && !builder->problem->data)
    return error_set_at(builder->error, builder->start, "the problem has no -equation");
  return builder_find_interfaces(builder);
}

// An algebraic field, such as a pressure, has no time derivative and so takes no initial or terminal condition. Such a
// value becomes its initial guess instead.
static void convert_algebraic_initial_values(ProblemBuilder *builder) {
  if (builder->problem->time_axis < 0) return;
  g_autofree int *orders = builder_compute_time_orders(builder);
  for (int i = (int)builder->pending_terms->len - 1; i >= 0; i--) {
    const PendingTerm *pending = builder_get_term(builder, i);
    Channel channel = pending_term_get_channel(builder, pending, 0);
    if (pending->term.axis != builder->problem->time_axis || channel.order > 0 || orders[channel.field] > 0) continue;
    Expr prescribed = pending_term_get_prescribed_value(builder, pending);
    if (prescribed == EXPR_NONE) continue;
    Field *field = &builder->problem->fields[channel.field];
    if (field->guess == EXPR_NONE)
      field->guess = term_substitute_position(builder->problem, &pending->term, prescribed);
    g_array_remove_index(builder->pending_terms, i);
  }
}

bool builder_add_terms(ProblemBuilder *builder) {
  if (!add_equations(builder) || !builder_add_conditions(builder) || !builder_read_field_functions(builder))
    return false;
  convert_algebraic_initial_values(builder);
  return true;
}
