// The state that the passes from statements to a Problem share, and their common checks on syntax.
// A function that returns false has set the builder's error.
#pragma once

#include "language/evaluate.h"
#include "language/statement_kind.h"
#include "problem/box_side.h"
#include "problem/query.h"

// A statement that the command line has not overridden.
typedef struct {
  StatementKind kind;
  StatementSyntax parsed;
} ParsedStatement;

// A term under construction, with what the checks need.
typedef struct {
  Term term;
  Location location;
  GArray *channels;  // Expr: the channels of fields in its residual, without unknown constants
  bool has_jump;     // it differentiates a discontinuous expression
} PendingTerm;

typedef struct {
  Scope scope;
  Problem *problem;
  Graph *graph;
  Error *error;
  const ProblemFiles *files;               // or nullptr
  Location start;                          // for errors that belong to no single statement
  bool allows_unused;                      // permits an unused -let on the command line
  GPtrArray *syntax;                       // owns every syntax node
  GArray *statements;                      // ParsedStatement, in order
  GPtrArray *items[STATEMENT_KIND_COUNT];  // Syntax: the comma-separated items of all statements of each kind
  GArray *pending_terms;                   // PendingTerm
  GHashTable *prescriptions;               // indices of the terms that prescribe a value, by channel and position

  // The boundary consists of side_count + 1 patches: the sides of the box (none with a -mesh), and last the mesh
  // boundary or cut boundary. Each array of parts holds one indicator function for each patch.
  int side_count;
  GPtrArray *selections;  // by statement: the parts that a -boundary selects; otherwise nullptr
  Expr *active_parts;     // bound the domain, and accept conditions
  Expr *selected_parts;   // are selected by any statement other than `rest`
  Expr *free_parts;       // are marked `free`, or need no condition
  GArray *cut_rule;       // CutPoint: quadrature on the cut boundary of the -region
} ProblemBuilder;

// `first` is the first statement of the input.
ProblemBuilder builder_create(Problem *problem, const Statement *first, Error *error);
void builder_clear(ProblemBuilder *builder);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ProblemBuilder, builder_clear)

static inline PendingTerm *builder_get_term(const ProblemBuilder *builder, int index) {
  return &g_array_index(builder->pending_terms, PendingTerm, index);
}

static inline const ParsedStatement *builder_get_statement(const ProblemBuilder *builder, guint index) {
  return &g_array_index(builder->statements, ParsedStatement, index);
}

// Returns nullptr if there is no item of this `kind`.
static inline const Syntax *builder_get_first_item(const ProblemBuilder *builder, StatementKind kind) {
  return builder->items[kind]->len > 0 ? builder->items[kind]->pdata[0] : nullptr;
}

// Stops at the first item for which `action` fails.
[[nodiscard]] bool builder_for_each_item(ProblemBuilder *builder, StatementKind kind,
                                         bool (*action)(ProblemBuilder *, const Syntax *));

// Evaluates the left and right side of an assignment or comparison.
[[nodiscard]] bool builder_evaluate_operands(ProblemBuilder *builder, const Syntax *item, Value sides[2]);
// Evaluates left − right of `item` as a vector of real components. Identically zero components are dropped, unless all
// are.
[[nodiscard]] bool builder_evaluate_residual(ProblemBuilder *builder, const Syntax *item, Value *difference);
// Evaluates a value that has `size` components, or a scalar that broadcasts to them.
[[nodiscard]] bool builder_evaluate_broadcast(ProblemBuilder *builder, const Syntax *syntax, int size, Value *value);
// The same for constants, into numbers[size].
[[nodiscard]] bool builder_evaluate_constants(ProblemBuilder *builder, const Syntax *syntax, int size, double *numbers);

// Fails, quoting `example`, unless `item` has the form left = right.
[[nodiscard]] bool builder_check_assignment(const ProblemBuilder *builder, const Syntax *item, const char *example);
[[nodiscard]] bool builder_check_single_item(const ProblemBuilder *builder, StatementKind kind);
// Fails unless `file` is a file name and the builder has `files`.
[[nodiscard]] bool builder_check_file_access(const ProblemBuilder *builder, const Syntax *file);
// Fails if `e` uses integral(), maximum() or minimum().
[[nodiscard]] bool builder_check_no_reductions(const ProblemBuilder *builder, Location location, Expr e);
// Sets the error for a derivative of the discontinuity `jump`, and returns false.
bool builder_raise_jump_error(const ProblemBuilder *builder, Location location, Jump jump, const char *cause);
