// The value of an expression of the input language: a scalar, vector or matrix of graph nodes.
#pragma once

#include "expr/expr.h"

typedef struct {
  int rank;                // 0, 1 or 2
  int size;                // number of components
  int columns;             // of a matrix; otherwise 0
  bool is_condition;       // the result of a comparison, and so a valid operand of `and`, `or` and `not`
  Expr scalar;             // if the rank is 0
  const Expr *components;  // otherwise [size], row-major; owned by the Scope
} Value;

static inline Value value_from_scalar(Expr e) { return (Value){.size = 1, .scalar = e}; }

// A scalar broadcasts to every `index`.
static inline Expr value_get_component(Value value, int index) {
  return value.rank ? value.components[index] : value.scalar;
}

static inline int value_get_row_count(Value value) { return value.rank == 2 ? value.size / value.columns : value.size; }
