#include "language/tensors.h"

static Expr get_entry(Value matrix, int row, int column) { return matrix.components[row * matrix.columns + column]; }

// Contracts the last index of `a` with the first index of `b`.
static bool contract_tensors(Scope *scope, const Syntax *call, Value a, Value b, Value *value) {
  const int inner = a.rank == 2 ? a.columns : a.size, rows = a.size / inner, columns = b.size / value_get_row_count(b);
  if (a.rank == 0 || b.rank == 0 || inner != value_get_row_count(b))
    return value_raise_shape_mismatch(scope, call->location, a, b);
  Expr *components = value_allocate(scope, call->location, a.rank + b.rank - 2, rows, columns, value);
  if (!components) return false;
  for (int i = 0; i < rows * columns; i++) {
    components[i] = expr_constant(scope->graph, 0);
    for (int k = 0; k < inner; k++) {
      const Expr term =
          expr_multiply(scope->graph, a.components[i / columns * inner + k], b.components[k * columns + i % columns]);
      components[i] = expr_add(scope->graph, components[i], term);
    }
    if (!scope_check_size(scope, call->location)) return false;
  }
  return true;
}

bool call_dot(Scope *scope, const Syntax *call, const Value *arguments, Value *value) {
  const Value a = arguments[0], b = arguments[1];
  if (a.rank == 2 || b.rank == 2) return contract_tensors(scope, call, a, b, value);
  return value_apply_binary(scope, call->location, OPERATION_MULTIPLY, a, b, value) &&
         value_reduce(scope, call->location, OPERATION_ADD, *value, value);
}

bool call_transpose(Scope *scope, const Syntax *call, const Value *arguments, Value *value) {
  const Value matrix = arguments[0];
  if (matrix.rank != 2) return value_raise_argument_error(scope, call, "a matrix", matrix);
  Expr *components = value_allocate(scope, call->location, 2, matrix.columns, value_get_row_count(matrix), value);
  if (!components) return false;
  for (int i = 0; i < matrix.size; i++) components[i] = get_entry(matrix, i % value->columns, i / value->columns);
  return true;
}

bool call_trace(Scope *scope, const Syntax *call, const Value *arguments, Value *value) {
  const Value matrix = arguments[0];
  if (matrix.rank != 2 || value_get_row_count(matrix) != matrix.columns)
    return value_raise_argument_error(scope, call, "a square matrix", matrix);
  *value = value_from_number(scope, 0);
  for (int i = 0; i < matrix.columns; i++)
    value->scalar = expr_add(scope->graph, value->scalar, get_entry(matrix, i, i));
  return true;
}

bool call_eye(Scope *scope, const Syntax *call, const Value *arguments, Value *value) {
  int size;
  if (!value_convert_to_integer(scope, call->children[0]->location, arguments[0], "the size of eye()", &size))
    return false;
  if (size < 1) return error_set_at(scope->error, call->children[0]->location, "the size of eye() must be at least 1");
  Expr *components = value_allocate(scope, call->location, 2, size, size, value);
  if (!components) return false;
  const Expr zero = expr_constant(scope->graph, 0), one = expr_constant(scope->graph, 1);
  for (int i = 0; i < value->size; i++) components[i] = i % (size + 1) ? zero : one;
  return true;
}

// In 2-D the result is the scalar out-of-plane component.
bool call_cross(Scope *scope, const Syntax *call, const Value *arguments, Value *value) {
  Graph *graph = scope->graph;
  const Value a = arguments[0], b = arguments[1];
  if (a.rank != 1 || a.size < 2 || a.size > 3)
    return value_raise_argument_error(scope, call, "vectors of 2 or 3 components", a);
  if (b.rank != 1 || b.size != a.size) return value_raise_shape_mismatch(scope, call->location, a, b);
  Expr *components = value_allocate_like(scope, a.size == 3 ? a : value_from_scalar(EXPR_NONE), value);
  for (int i = 0; i < value->size; i++) {
    const int j = a.size == 3 ? (i + 1) % 3 : 0, k = (j + 1) % 3;
    components[i] = expr_subtract(graph, expr_multiply(graph, value_get_component(a, j), value_get_component(b, k)),
                                  expr_multiply(graph, value_get_component(a, k), value_get_component(b, j)));
  }
  return true;
}
