// Calls of a function that a -table defines, and their range check.
#pragma once

#include "language/scope.h"

// An argument may exceed the range of a table by this fraction of its length.
constexpr double TABLE_RANGE_TOLERANCE = 1e-9;

// Interpolates `table` componentwise at `arguments`. Fails if a constant argument is out of range.
[[nodiscard]] bool table_function_apply(Scope *scope, const TableFunction *table, Location location,
                                        const Value *arguments, Value *value);
// Returns the signed distance of `argument` beyond the range along `axis`, relative to the length of that range.
Expr table_function_build_excess(Graph *graph, const TableFunction *table, int axis, Expr argument);
// Sets the error for an argument that is out of range, and returns false.
bool table_function_raise_range_error(const Scope *scope, Location location, const TableFunction *table);
