// The symbol table of a problem, and the state of the evaluator.
#pragma once

#include "expr/interpolant.h"
#include "language/parser.h"
#include "language/value.h"

typedef enum {
  SYMBOL_AXIS,
  SYMBOL_FIELD,
  SYMBOL_CONTROL,
  SYMBOL_UNKNOWN,
  SYMBOL_LET,
  SYMBOL_FUNCTION,
  SYMBOL_TABLE
} SymbolKind;
typedef enum { SYMBOL_PENDING, SYMBOL_EVALUATING, SYMBOL_READY } SymbolState;

// The function that a -table defines.
typedef struct {
  int index;  // in Problem.tables
  Interpolant interpolant;
  double low[TABLE_MAX_ARGUMENTS], high[TABLE_MAX_ARGUMENTS];  // the tabulated range of each argument
} TableFunction;

typedef struct {
  char *name;
  SymbolKind kind;
  SymbolState state;
  Location location;
  const Syntax *definition;  // of a -let, which is evaluated lazily
  const Syntax *signature;   // of a function or a table: its name and parameters
  TableFunction *table;
  bool used;
  bool is_complex;  // of a field
  Value value;
} Symbol;

// A local variable: the index of a sum or product, or a parameter of a function.
typedef struct Binding {
  const char *name;
  Value value;
  const struct Binding *outer;
} Binding;

// A call of integral(), maximum() or minimum(). Its leaf is expr_unknown(unknown_count + its index).
typedef struct {
  ReductionKind kind;
  Expr e;
  const Syntax *selector;  // of a boundary; nullptr for the domain
  Location location;
} ReductionCall;

// A function that takes a Scope returns false after it has set `error`. Only scope_clear is valid after that.
typedef struct {
  Problem *problem;
  Graph *graph;
  Error *error;
  GHashTable *symbols;      // Symbol, by name
  GPtrArray *declared;      // Symbol, in order of declaration
  GPtrArray *vectors;       // owns the components of every Value
  GPtrArray *evaluating;    // the stack of -let symbols under evaluation, for cycle detection
  GArray *reduction_calls;  // ReductionCall
  const Binding *bindings;  // innermost first
  Expr imaginary;           // the imaginary unit if there is a -complex field; otherwise EXPR_NONE
  bool axes_ready;          // all axes have their ranges
  int depth;                // of recursion in evaluate_syntax
  bool in_dead_branch;      // in a branch that a constant condition excludes, where 1/0 and x[0] are not errors
} Scope;

void scope_initialize(Scope *scope, Problem *problem, Error *error);
void scope_clear(Scope *scope);

// Both fail with nullptr if the name is already declared.
Symbol *scope_declare(Scope *scope, const char *name, SymbolKind kind, Location location);
Symbol *scope_declare_function(Scope *scope, const Syntax *signature, SymbolKind kind);
// Returns nullptr if `name` is not declared.
Symbol *scope_find(const Scope *scope, const char *name);

// Returns the index of `name` in `*groups`, appending it if it is new.
int group_list_intern(GStrv *groups, const char *name);
// Sets `leaf` to the indicator of the physical group `name` of the -mesh, registering the group if it is new.
[[nodiscard]] bool scope_get_mesh_group(Scope *scope, const Syntax *name, Expr *leaf);
// Returns the index of the first ReductionCall that `e` uses, or -1.
int scope_find_reduction(const Scope *scope, Expr e);

// Makes `value` a vector of `size`, and returns its components for the caller to fill.
Expr *scope_allocate_vector(Scope *scope, int size, Value *value);
// Fails if the graph exceeds its limits.
[[nodiscard]] bool scope_check_size(const Scope *scope, Location location);

static inline Value value_from_number(const Scope *scope, double number) {
  return value_from_scalar(expr_constant(scope->graph, number));
}
