#include "language/value_operations.h"

#include <math.h>

constexpr int MAX_COMPONENTS = 4000000;
constexpr int MAX_INTEGER = 1000000000;

char *value_format_shape(Value value) {
  if (value.rank == 2) return g_strdup_printf("a matrix of %d by %d", value_get_row_count(value), value.columns);
  return value.rank == 1 ? g_strdup_printf("a vector of %d", value.size) : g_strdup("a scalar");
}

bool value_raise_argument_error(const Scope *scope, const Syntax *call, const char *expected, Value value) {
  g_autofree char *shape = value_format_shape(value);
  return error_set_at(scope->error, call->location, "%s() needs %s, not %s", call->name, expected, shape);
}

bool value_raise_shape_mismatch(const Scope *scope, Location location, Value a, Value b) {
  if (a.rank == 1 && b.rank == 1)
    return error_set_at(scope->error, location, "the shapes do not match: vectors of %d and %d components", a.size,
                        b.size);
  g_autofree char *first = value_format_shape(a), *second = value_format_shape(b);
  return error_set_at(scope->error, location, "the shapes do not match: %s and %s", first, second);
}

bool value_broadcast_shapes(const Scope *scope, Location location, int count, const Value *values, Value *shape) {
  *shape = value_from_scalar(EXPR_NONE);
  for (int i = 0; i < count; i++) {
    if (values[i].rank == 0) continue;
    if (shape->rank > 0 && (shape->size != values[i].size || shape->columns != values[i].columns))
      return value_raise_shape_mismatch(scope, location, *shape, values[i]);
    *shape = values[i];
  }
  return true;
}

Expr *value_allocate_like(Scope *scope, Value shape, Value *value) {
  *value = value_from_scalar(EXPR_NONE);
  Expr *components = shape.rank > 0 ? scope_allocate_vector(scope, shape.size, value) : &value->scalar;
  value->rank = shape.rank, value->columns = shape.columns;
  return components;
}

Expr *value_allocate(Scope *scope, Location location, int rank, int rows, int columns, Value *value) {
  if ((double)rows * columns > MAX_COMPONENTS) {
    error_set_at(scope->error, location, "a matrix may have at most %d entries", MAX_COMPONENTS);
    return nullptr;
  }
  const Value shape = {.rank = rank, .size = rows * columns, .columns = rank == 2 ? columns : 0};
  Expr *components = value_allocate_like(scope, shape, value);
  return scope_check_size(scope, location) ? components : nullptr;
}

bool value_set_row(Scope *scope, Location location, int row, int rows, Value part, Value *whole) {
  if (part.rank == 2) return error_set_at(scope->error, location, "a matrix cannot be part of a vector");
  if (row == 0) {
    if (!value_allocate(scope, location, part.rank + 1, rows, part.size, whole)) return false;
    whole->is_condition = true;
  }
  if (part.rank + 1 != whole->rank)
    return error_set_at(scope->error, location, "write all scalars for a vector, or all rows for a matrix");
  if (part.rank == 1 && part.size != whole->columns) {
    return error_set_at(scope->error, location, "this row has %d entries, and the first has %d", part.size,
                        whole->columns);
  }
  Expr *components = (Expr *)whole->components;
  for (int i = 0; i < part.size; i++) components[row * part.size + i] = value_get_component(part, i);
  whole->is_condition &= part.is_condition;
  return true;
}

static bool check_finite(const Scope *scope, Location location, Operation operation, const Expr *operands, Expr e) {
  double number;
  if (scope->in_dead_branch) return true;
  if (operation == OPERATION_DIVIDE && expr_is_zero(scope->graph, operands[1])) {
    return error_set_at(scope->error, location, "division by zero");
  }
  if (!expr_is_constant(scope->graph, e, &number) || isfinite(number)) return true;
  return error_set_at(scope->error, location, "'%s' gives a constant that is not finite (%s)",
                      operation_info[operation].name, isnan(number) ? "NaN" : "infinity");
}

// Rewrites sqrt(s)^p as s^(p/2), so that abs(psi)^p of a complex psi has a finite derivative at 0.
static void fold_square_root(const Scope *scope, Expr *operands) {
  Expr radicand[3];
  if (scope->imaginary == EXPR_NONE || expr_get_operation(scope->graph, operands[0]) != OPERATION_SQRT) return;
  expr_get_operands(scope->graph, operands[0], radicand);
  operands[0] = radicand[0], operands[1] = expr_multiply(scope->graph, expr_constant(scope->graph, 0.5), operands[1]);
}

bool value_apply(Scope *scope, Location location, Operation operation, const Value *operands, Value *result) {
  int arity = operation_info[operation].arity;
  Value shape, value;
  if (!value_broadcast_shapes(scope, location, arity, operands, &shape)) return false;
  Expr *components = value_allocate_like(scope, shape, &value);
  for (int i = 0; i < shape.size; i++) {
    Expr nodes[3] = {};
    for (int k = 0; k < arity; k++) nodes[k] = value_get_component(operands[k], i);
    if (operation == OPERATION_POWER) fold_square_root(scope, nodes);
    components[i] = expr_apply(scope->graph, operation, nodes);
    if (!check_finite(scope, location, operation, nodes, components[i])) return false;
  }
  value.is_condition = operation_info[operation].kind == KIND_TEST;
  *result = value;
  return scope_check_size(scope, location);
}

bool value_apply_binary(Scope *scope, Location location, Operation operation, Value a, Value b, Value *result) {
  return value_apply(scope, location, operation, (Value[3]){a, b}, result);
}

bool value_reduce(Scope *scope, Location location, Operation operation, Value vector, Value *result) {
  *result = value_from_scalar(value_get_component(vector, 0));
  for (int i = 1; i < vector.size; i++) {
    if (!value_apply_binary(scope, location, operation, *result, value_from_scalar(value_get_component(vector, i)),
                            result))
      return false;
  }
  return true;
}

bool value_differentiate(Scope *scope, Location location, Value value, int axis, Value *result) {
  Expr *components = value_allocate_like(scope, value, result);
  for (int i = 0; i < value.size; i++) {
    if (expr_get_order(scope->graph, value_get_component(value, i)) >= EXPR_MAX_ORDER) {
      return error_set_at(scope->error, location, "derivatives go up to order %d", EXPR_MAX_ORDER);
    }
    if (axis == scope->problem->time_axis && scope_find_reduction(scope, value_get_component(value, i)) >= 0) {
      return error_set_at(scope->error, location, "take the derivative in time inside the integral, not outside it");
    }
    components[i] = expr_defer_derivative(scope->graph, value_get_component(value, i), axis);
  }
  return scope_check_size(scope, location);
}

bool value_convert_to_scalar(const Scope *scope, Location location, Value value, const char *role, Expr *e) {
  *e = value_get_component(value, 0);
  g_autofree char *shape = value.size == 1 ? nullptr : value_format_shape(value);
  return !shape || error_set_at(scope->error, location, "%s must be a scalar, not %s", role, shape);
}

bool value_convert_to_constant(const Scope *scope, Location location, Value value, const char *role, double *number) {
  Expr e;
  if (!value_convert_to_scalar(scope, location, value, role, &e)) return false;
  return expr_is_constant(scope->graph, e, number) ||
         error_set_at(scope->error, location, "%s must be a constant", role);
}

bool value_convert_to_integer(const Scope *scope, Location location, Value value, const char *role, int *integer) {
  double number = 0;
  if (!value_convert_to_constant(scope, location, value, role, &number)) return false;
  const bool is_integer = number == floor(number) && fabs(number) <= MAX_INTEGER;
  *integer = is_integer ? (int)number : 0;
  return is_integer || scope->in_dead_branch ||
         error_set_at(scope->error, location, "%s must be an integer of at most nine digits, not %.15g", role, number);
}
