// The table of built-in functions.
#pragma once

#include "language/value_operations.h"

// The last four kinds are special forms, which control the evaluation of their arguments and so belong to evaluate.c.
typedef enum {
  FUNCTION_PRIMITIVE,      // calls `primitive`
  FUNCTION_OPERATION,      // applies `operation` componentwise
  FUNCTION_CONDITIONAL,    // if()
  FUNCTION_FOLD,           // folds any number of arguments with `operation`
  FUNCTION_SERIES,         // folds the components of a vector, or a term over an index range, with `operation`
  FUNCTION_COMPREHENSION,  // each()
} BuiltinKind;

// Of a FUNCTION_PRIMITIVE or a FUNCTION_OPERATION.
constexpr int BUILTIN_MAX_ARGUMENTS = 3;

typedef struct {
  const char *name;
  int min_arguments, max_arguments;
  BuiltinKind kind;
  Operation operation;
  PrimitiveFunction *primitive;
  int unevaluated_argument;  // the position, from 1, of an argument that `primitive` takes as syntax; or 0
} BuiltinFunction;

// Returns false if no built-in function has this `name`.
[[nodiscard]] bool builtin_find(const char *name, BuiltinFunction *function);
// Appends the name of every built-in function to `names`.
void builtin_append_names(GPtrArray *names);
