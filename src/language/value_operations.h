// Allocation, broadcasting and componentwise operations on values. Errors are reported at `location`.
#pragma once

#include "language/scope.h"

// A built-in function whose `arguments` are already evaluated. `call` gives its name and source locations.
typedef bool PrimitiveFunction(Scope *scope, const Syntax *call, const Value *arguments, Value *value);

// Returns text such as "a vector of 3", which the caller frees.
char *value_format_shape(Value value);
// Both set the error and return false. `expected` is text such as "a square matrix".
bool value_raise_argument_error(const Scope *scope, const Syntax *call, const char *expected, Value value);
bool value_raise_shape_mismatch(const Scope *scope, Location location, Value a, Value b);

// Sets the rank, size and columns of `shape` to those to which values[count] broadcast.
[[nodiscard]] bool value_broadcast_shapes(const Scope *scope, Location location, int count, const Value *values,
                                          Value *shape);
// Gives `value` the shape of `shape`, and returns its components for the caller to fill.
Expr *value_allocate_like(Scope *scope, Value shape, Value *value);
// The same for `rows` × `columns` components, also if `rank` is 1. Fails with nullptr if they are too many.
Expr *value_allocate(Scope *scope, Location location, int rank, int rows, int columns, Value *value);
// Stacks scalars into a vector, or vectors into a matrix. Row 0 must be set first, and allocates `whole`.
[[nodiscard]] bool value_set_row(Scope *scope, Location location, int row, int rows, Value part, Value *whole);

// Applies `operation` componentwise, with broadcasting. `result` may alias an operand.
[[nodiscard]] bool value_apply(Scope *scope, Location location, Operation operation, const Value *operands,
                               Value *result);
[[nodiscard]] bool value_apply_binary(Scope *scope, Location location, Operation operation, Value a, Value b,
                                      Value *result);
// The left fold of the components of `vector` with `operation`.
[[nodiscard]] bool value_reduce(Scope *scope, Location location, Operation operation, Value vector, Value *result);
// The deferred derivative of each component along `axis`, which may be EXPR_NORMAL.
[[nodiscard]] bool value_differentiate(Scope *scope, Location location, Value value, int axis, Value *result);

// Checked conversions. `role` names the value in the error message, as in "an index".
[[nodiscard]] bool value_convert_to_scalar(const Scope *scope, Location location, Value value, const char *role,
                                           Expr *e);
[[nodiscard]] bool value_convert_to_constant(const Scope *scope, Location location, Value value, const char *role,
                                             double *number);
[[nodiscard]] bool value_convert_to_integer(const Scope *scope, Location location, Value value, const char *role,
                                            int *integer);
