// A tree-walking interpreter: operators, names, indexing, special forms and calls. All recursion of the evaluation is
// in this file; other built-in functions receive their arguments as values.
#include "language/evaluate.h"

#include <string.h>

#include "language/calculus.h"
#include "language/complex.h"
#include "language/functions.h"
#include "language/name_lookup.h"
#include "language/table_function.h"

constexpr int MAX_DEPTH = 2000;
constexpr int MAX_RANGE_LENGTH = 1000000;
// Work units for one term of a series, whose index is a new constant: interning it misses the cache.
constexpr int WORK_PER_TERM = 25;
// Work units for each character of a name that is split into a base and a derivative suffix.
constexpr int WORK_PER_CHARACTER = 5;

// Evaluates only to check names and shapes.
static bool evaluate_dead_branch(Scope *scope, const Syntax *syntax, Value *value) {
  const bool was_dead = scope->in_dead_branch;
  scope->in_dead_branch = true;
  const bool ok = evaluate_syntax(scope, syntax, value);
  scope->in_dead_branch = was_dead;
  return ok;
}

// Operators

static bool evaluate_condition(Scope *scope, const Syntax *syntax, Value *value) {
  if (!evaluate_syntax(scope, syntax, value)) return false;
  return value->is_condition ||
         error_set_at(scope->error, syntax->location, "'and', 'or' and 'not' need comparisons, as in x < 0 or x > 1");
}

static Operation get_operation(TokenKind token) {
  static const Operation TOKEN_OPERATIONS[] = {[TOKEN_OR] = OPERATION_OR,          [TOKEN_AND] = OPERATION_AND,
                                               [TOKEN_PLUS] = OPERATION_ADD,       [TOKEN_MINUS] = OPERATION_SUBTRACT,
                                               [TOKEN_TIMES] = OPERATION_MULTIPLY, [TOKEN_DIVIDE] = OPERATION_DIVIDE,
                                               [TOKEN_POWER] = OPERATION_POWER};
  return TOKEN_OPERATIONS[token];
}

static bool evaluate_chain(Scope *scope, const Syntax *chain, Value *value) {
  bool (*evaluate_operand)(Scope *, const Syntax *, Value *) =
      chain->kind == SYNTAX_LOGIC ? evaluate_condition : evaluate_syntax;
  if (!evaluate_operand(scope, chain->children[0], value)) return false;
  for (int i = 1; i < chain->count; i++) {
    const Token *token = &chain->children[i]->operator_token;
    Value operand;
    if (!evaluate_operand(scope, chain->children[i], &operand) ||
        !value_apply_binary(scope, token->location, get_operation(token->kind), *value, operand, value)) {
      return false;
    }
  }
  return true;
}

static bool apply_comparison(Scope *scope, const Token *token, Value left, Value right, Value *result) {
  switch (token->kind) {
    case TOKEN_LESS:
      return value_apply_binary(scope, token->location, OPERATION_LESS, left, right, result);
    case TOKEN_LESS_EQUAL:
      return value_apply_binary(scope, token->location, OPERATION_LESS_EQUAL, left, right, result);
    case TOKEN_GREATER:
      return value_apply_binary(scope, token->location, OPERATION_LESS, right, left, result);
    case TOKEN_GREATER_EQUAL:
      return value_apply_binary(scope, token->location, OPERATION_LESS_EQUAL, right, left, result);
    default:
      return value_apply_binary(scope, token->location, OPERATION_EQUAL, left, right, result) &&
             (token->kind != TOKEN_NOT_EQUAL || value_apply(scope, token->location, OPERATION_NOT, result, result));
  }
}

// a < b < c is a < b and b < c.
static bool evaluate_comparison(Scope *scope, const Syntax *chain, Value *value) {
  Value left, right, comparison;
  if (!evaluate_syntax(scope, chain->children[0], &left)) return false;
  *value = value_from_scalar(expr_constant(scope->graph, 1));
  for (int i = 1; i < chain->count; i++) {
    const Token *token = &chain->children[i]->operator_token;
    if (!evaluate_syntax(scope, chain->children[i], &right) ||
        !apply_comparison(scope, token, left, right, &comparison) ||
        !value_apply_binary(scope, token->location, OPERATION_AND, *value, comparison, value)) {
      return false;
    }
    left = right;
  }
  return true;
}

static bool raise_range_or_assignment_error(const Scope *scope, const Syntax *syntax) {
  const Syntax *right = syntax->children[1];
  bool range = syntax->kind == SYNTAX_RANGE || right->kind == SYNTAX_RANGE;
  return error_set_at(
      scope->error, right->operator_token.location,
      range ? "a range is not a value; to test for one, write 0 < x < 1" : "unexpected '='; to compare, write ==");
}

// Names

static bool raise_cycle_error(const Scope *scope, const Symbol *symbol, Location use) {
  guint first = 0;
  g_ptr_array_find(scope->evaluating, symbol, &first);
  g_autoptr(GString) cycle = g_string_new("");
  for (guint i = first; i < scope->evaluating->len; i++) {
    g_string_append_printf(cycle, "%s -> ", ((const Symbol *)scope->evaluating->pdata[i])->name);
  }
  return error_set_at(scope->error, use, "the definitions form a cycle: %s%s", cycle->str, symbol->name);
}

// Evaluates the definition of a -let with only `arguments` bound (nullptr for a constant), which gives lexical scoping.
static bool evaluate_definition(Scope *scope, Symbol *symbol, Location use, const Binding *arguments, Value *value) {
  if (symbol->state == SYMBOL_EVALUATING) return raise_cycle_error(scope, symbol, use);
  const Binding *bindings = scope->bindings;
  bool was_dead = scope->in_dead_branch;
  scope->bindings = arguments;
  scope->in_dead_branch &= arguments != nullptr;
  symbol->state = SYMBOL_EVALUATING;
  g_ptr_array_add(scope->evaluating, symbol);
  if (!evaluate_syntax(scope, symbol->definition, value)) return false;
  g_ptr_array_remove_index(scope->evaluating, scope->evaluating->len - 1);
  symbol->state = SYMBOL_READY;
  scope->in_dead_branch = was_dead;
  scope->bindings = bindings;
  return scope_check_size(scope, use);
}

bool evaluate_symbol(Scope *scope, Symbol *symbol, Location use, Value *value) {
  if (symbol->signature)
    return error_set_at(scope->error, use, "'%s' is a function; write %s(...)", symbol->name, symbol->name);
  if (symbol->state != SYMBOL_READY) {
    if (symbol->kind != SYMBOL_LET) {
      return error_set_at(scope->error, use,
                          "the limits of axes and families must be constant, so they cannot use '%s'", symbol->name);
    }
    if (!evaluate_definition(scope, symbol, use, nullptr, &symbol->value)) return false;
  }
  *value = symbol->value;
  return true;
}

static bool evaluate_predefined_name(Scope *scope, const Syntax *name, Value *value) {
  if (syntax_is_name(name, "normal")) return calculus_build_normal(scope, name, value);
  const bool is_imaginary_unit = syntax_is_name(name, "i") && scope->imaginary != EXPR_NONE;
  *value = is_imaginary_unit ? value_from_scalar(scope->imaginary) : value_from_number(scope, G_PI);
  return is_imaginary_unit || syntax_is_name(name, "pi") || name_raise_unknown(scope, name);
}

// Resolves a local variable, a declared name, a derivative such as u_xy, or a predefined name, in that order.
static bool evaluate_name(Scope *scope, const Syntax *name, Value *value) {
  const Binding *binding = name_find_binding(scope, name->name);
  Symbol *symbol = binding ? nullptr : scope_find(scope, name->name);
  g_autoptr(GArray) axes = binding || symbol ? nullptr : g_array_new(false, false, sizeof(int));
  if (axes && !name_split_derivative(scope, name, &binding, &symbol, axes)) return false;
  if (binding) {
    *value = binding->value;
  } else if (symbol) {
    symbol->used = true;
    if (!evaluate_symbol(scope, symbol, name->location, value)) return false;
  } else {
    return evaluate_predefined_name(scope, name, value);
  }
  if (axes) graph_add_work(scope->graph, WORK_PER_CHARACTER * (int)strlen(name->name));
  for (guint i = 0; axes && i < axes->len; i++) {
    if (!value_differentiate(scope, name->location, *value, g_array_index(axes, int, i), value)) return false;
  }
  return true;
}

// Vectors and matrices

static bool evaluate_vector(Scope *scope, const Syntax *vector, Value *value) {
  for (int i = 0; i < vector->count; i++) {
    Value part;
    if (!evaluate_syntax(scope, vector->children[i], &part) ||
        !value_set_row(scope, vector->children[i]->location, i, vector->count, part, value))
      return false;
  }
  return true;
}

static bool evaluate_index(Scope *scope, const Syntax *syntax, Value *value) {
  if (!evaluate_syntax(scope, syntax->children[0], value)) return false;
  for (int i = 1; i < syntax->count; i++) {
    const Location location = syntax->children[i]->location;
    const Value tensor = *value;
    int index;
    if (tensor.rank == 0) {
      return error_set_at(
          scope->error, location,
          i == 1 ? "a scalar has no components to index" : "a vector takes one index, and a matrix two");
    }
    if (!evaluate_integer(scope, syntax->children[i], "an index", &index)) return false;
    if (scope->in_dead_branch) index = CLAMP(index, 1, value_get_row_count(tensor));
    if (index < 1 || index > value_get_row_count(tensor))
      return error_set_at(scope->error, location, "the index %d is outside 1..%d", index, value_get_row_count(tensor));
    *value = tensor.rank == 1 ? value_from_scalar(tensor.components[index - 1])
                              : (Value){.rank = 1,
                                        .size = tensor.columns,
                                        .components = tensor.components + (index - 1) * tensor.columns};
    value->is_condition = tensor.is_condition;
  }
  return true;
}

// Special forms and calls

static bool evaluate_fold(Scope *scope, Operation operation, const Syntax *call, Value *value) {
  if (!evaluate_syntax(scope, call->children[0], value)) return false;
  for (int i = 1; i < call->count; i++) {
    Value next;
    if (!evaluate_syntax(scope, call->children[i], &next) ||
        !value_apply_binary(scope, call->location, operation, *value, next, value)) {
      return false;
    }
  }
  return true;
}

static bool evaluate_conditional(Scope *scope, const Syntax *call, Value *value) {
  Value operands[3];
  double condition = 0;
  if (!evaluate_syntax(scope, call->children[0], &operands[0])) return false;
  bool is_constant = operands[0].rank == 0 && expr_is_constant(scope->graph, operands[0].scalar, &condition);
  for (int i = 1; i <= 2; i++) {
    bool is_dead = is_constant && (condition != 0) != (i == 1);
    if (!(is_dead ? evaluate_dead_branch : evaluate_syntax)(scope, call->children[i], &operands[i])) return false;
  }
  return value_apply(scope, call->location, OPERATION_IF, operands, value);
}

static bool read_index_range(Scope *scope, const Syntax *call, int *first, int *last) {
  const Syntax *header = call->children[0];
  if (header->kind != SYNTAX_ASSIGNMENT || header->children[0]->kind != SYNTAX_NAME ||
      header->children[1]->kind != SYNTAX_RANGE) {
    return error_set_at(scope->error, header->location, "expected an index and its range, as in %s(i = 1..10, ...)",
                        call->name);
  }
  const Syntax *range = header->children[1];
  if (!evaluate_integer(scope, range->children[0], "the start of a range", first) ||
      !evaluate_integer(scope, range->children[1], "the end of a range", last)) {
    return false;
  }
  if (scope->in_dead_branch) *last = *first;
  if (scope->bindings) *last = MAX(*last, *first - 1);  // a range that depends on an outer index may be empty
  if (*last < *first - 1)
    return error_set_at(scope->error, range->location, "the range %d..%d is reversed", *first, *last);
  return *last - *first < MAX_RANGE_LENGTH ||
         error_set_at(scope->error, range->location, "a range may have at most %d values", MAX_RANGE_LENGTH);
}

// sum(vector) or sum(i = first..last, term), and the same for prod.
static bool evaluate_series(Scope *scope, Operation operation, const Syntax *call, Value *value) {
  Value term;
  if (call->count == 1) {
    return evaluate_syntax(scope, call->children[0], &term) &&
           value_reduce(scope, call->location, operation, term, value);
  }
  int first = 0, last = 0;
  if (!read_index_range(scope, call, &first, &last)) return false;
  Binding index = {call->children[0]->children[0]->name, value_from_number(scope, first), scope->bindings};
  scope->bindings = &index;
  *value = value_from_number(scope, operation == OPERATION_MULTIPLY);
  bool ok = first <= last || evaluate_dead_branch(scope, call->children[1], &term);
  for (int i = first; ok && i <= last; i++) {
    index.value = value_from_number(scope, i);
    graph_add_work(scope->graph, WORK_PER_TERM);
    ok = evaluate_syntax(scope, call->children[1], &term) &&
         value_apply_binary(scope, call->location, operation, *value, term, value);
  }
  scope->bindings = index.outer;
  return ok;
}

// each(i = first..last, term): the vector or matrix with one row for each value of the index.
static bool evaluate_comprehension(Scope *scope, const Syntax *call, Value *value) {
  int first = 0, last = 0;
  if (!read_index_range(scope, call, &first, &last)) return false;
  if (last < first)
    return error_set_at(scope->error, call->children[0]->location, "the range %d..%d is empty", first, last);
  Binding index = {call->children[0]->children[0]->name, value_from_number(scope, first), scope->bindings};
  scope->bindings = &index;
  bool ok = true;
  for (int i = first; ok && i <= last; i++) {
    Value term;
    index.value = value_from_number(scope, i);
    graph_add_work(scope->graph, WORK_PER_TERM);
    ok = evaluate_syntax(scope, call->children[1], &term) && scope_check_size(scope, call->location) &&
         value_set_row(scope, call->children[1]->location, i - first, last - first + 1, term, value);
  }
  scope->bindings = index.outer;
  return ok;
}

// Calls a function that a -let or a -table defines.
static bool evaluate_declared_call(Scope *scope, Symbol *symbol, const Syntax *call, Value *value) {
  g_autofree Value *arguments = g_new(Value, call->count);
  g_autofree Binding *bindings = g_new(Binding, call->count);
  symbol->used = true;
  for (int i = 0; i < call->count; i++) {
    if (!evaluate_syntax(scope, call->children[i], &arguments[i])) return false;
    bindings[i] =
        (Binding){symbol->signature->children[i]->name, arguments[i], i + 1 < call->count ? &bindings[i + 1] : nullptr};
  }
  graph_add_work(scope->graph, WORK_PER_TERM);
  if (symbol->table) return table_function_apply(scope, symbol->table, call->location, arguments, value);
  return evaluate_definition(scope, symbol, call->location, bindings, value);
}

// Evaluates the arguments of a primitive or an operation, and applies it.
static bool evaluate_strict_call(Scope *scope, const BuiltinFunction *function, const Syntax *call, Value *value) {
  Value arguments[BUILTIN_MAX_ARGUMENTS] = {};
  for (int i = 0; i < call->count; i++) {
    if (i + 1 != function->unevaluated_argument && !evaluate_syntax(scope, call->children[i], &arguments[i]))
      return false;
  }
  return function->kind == FUNCTION_PRIMITIVE
             ? function->primitive(scope, call, arguments, value)
             : value_apply(scope, call->location, function->operation, arguments, value);
}

static bool check_argument_count(const Scope *scope, const Syntax *call, int min_count, int max_count) {
  const int expected = CLAMP(call->count, min_count, max_count);
  if (call->count == expected) return true;
  const char *bound = min_count == max_count ? "" : call->count < expected ? "at least " : "at most ";
  return error_set_at(scope->error, call->location, "%s() takes %s%d argument%s, not %d", call->name, bound, expected,
                      expected == 1 ? "" : "s", call->count);
}

static bool evaluate_call(Scope *scope, const Syntax *call, Value *value) {
  Symbol *symbol = scope_find(scope, call->name);
  if (symbol && symbol->signature) {
    return check_argument_count(scope, call, symbol->signature->count, symbol->signature->count) &&
           evaluate_declared_call(scope, symbol, call, value);
  }
  BuiltinFunction function;
  if (!builtin_find(call->name, &function)) return name_raise_unknown(scope, call);
  if (!check_argument_count(scope, call, function.min_arguments, function.max_arguments)) return false;
  switch (function.kind) {
    case FUNCTION_CONDITIONAL:
      return evaluate_conditional(scope, call, value);
    case FUNCTION_FOLD:
      return evaluate_fold(scope, function.operation, call, value);
    case FUNCTION_SERIES:
      return evaluate_series(scope, function.operation, call, value);
    case FUNCTION_COMPREHENSION:
      return evaluate_comprehension(scope, call, value);
    default:
      return evaluate_strict_call(scope, &function, call, value);
  }
}

// Entry points

static bool evaluate_by_kind(Scope *scope, const Syntax *syntax, Value *value) {
  switch (syntax->kind) {
    case SYNTAX_NUMBER:
      *value = value_from_scalar(expr_constant(scope->graph, syntax->number));
      return true;
    case SYNTAX_NAME:
      return evaluate_name(scope, syntax, value);
    case SYNTAX_CALL:
      return evaluate_call(scope, syntax, value);
    case SYNTAX_INDEX:
      return evaluate_index(scope, syntax, value);
    case SYNTAX_VECTOR:
      return evaluate_vector(scope, syntax, value);
    case SYNTAX_NEGATION:
      return evaluate_syntax(scope, syntax->children[0], value) &&
             value_apply_binary(scope, syntax->location, OPERATION_MULTIPLY,
                                value_from_scalar(expr_constant(scope->graph, -1)), *value, value);
    case SYNTAX_NOT:
      return evaluate_condition(scope, syntax->children[0], value) &&
             value_apply(scope, syntax->location, OPERATION_NOT, value, value);
    case SYNTAX_ARITHMETIC:
    case SYNTAX_LOGIC:
      return evaluate_chain(scope, syntax, value);
    case SYNTAX_COMPARISON:
      return evaluate_comparison(scope, syntax, value);
    case SYNTAX_FILE:
      return error_set_at(scope->error, syntax->location, "a file is not a value");
    default:
      return raise_range_or_assignment_error(scope, syntax);
  }
}

bool evaluate_syntax(Scope *scope, const Syntax *syntax, Value *value) {
  *value = value_from_scalar(EXPR_NONE);
  if (scope->depth == MAX_DEPTH) {
    return error_set_at(scope->error, syntax->location, "definitions and expressions are nested more than %d deep",
                        MAX_DEPTH);
  }
  graph_add_work(scope->graph, 1);
  scope->depth++;
  bool ok = evaluate_by_kind(scope, syntax, value);
  scope->depth--;
  return ok;
}

bool evaluate_scalar(Scope *scope, const Syntax *syntax, const char *role, Expr *e) {
  Value value;
  return evaluate_syntax(scope, syntax, &value) && value_convert_to_scalar(scope, syntax->location, value, role, e);
}

bool evaluate_constant(Scope *scope, const Syntax *syntax, const char *role, double *number) {
  Value value;
  return evaluate_syntax(scope, syntax, &value) &&
         value_convert_to_constant(scope, syntax->location, value, role, number);
}

bool evaluate_integer(Scope *scope, const Syntax *syntax, const char *role, int *integer) {
  Value value;
  return evaluate_syntax(scope, syntax, &value) &&
         value_convert_to_integer(scope, syntax->location, value, role, integer);
}

bool expand_real_expression(Scope *scope, Location location, Expr e, Jump *jump, Expr *expanded) {
  if (expr_uses_normal(scope->graph, e)) {
    return error_set_at(scope->error, location,
                        "dn() and normal are defined only in the conditions of -boundary, and in an integral over one");
  }
  Value parts[2];
  if (!value_split_complex(scope, location, value_from_scalar(e), parts)) return false;
  if (!value_is_zero(scope, parts[1]))
    return error_set_at(scope->error, location, "this expression must be real, and is complex");
  *expanded = expr_expand_derivatives(scope->graph, parts[0].scalar, jump);
  return scope_check_size(scope, location);
}
