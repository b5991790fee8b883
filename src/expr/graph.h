// The representation of graph nodes, and their traversal. Private to src/expr.
#pragma once

#include "expr/expr.h"
#include "expr/lookup_table.h"

// Properties of a node or of any of its descendants.
enum { HAS_FIELD = 1, HAS_DERIVATIVE = 2, HAS_NORMAL = 4, HAS_JUMP = 8 };

typedef struct {
  Operation operation;
  int operand_count;
  Expr operands[3];
  union {
    double value;     // of a constant
    int axis;         // of a coordinate or a deferred derivative
    Channel channel;  // of a channel
  };

  // Derived by graph_intern.
  Expr id;
  int flags, only_axis, order;
  int height;    // length of the longest path to a leaf
  int position;  // index of its step in the last traversal that visited it
} ExprNode;

const ExprNode *graph_get_node(const Graph *graph, Expr e);
// Returns the id of the node equal to `node`, inserting it if it is new. Does not simplify.
Expr graph_intern(Graph *graph, ExprNode node);

// Copies values[count] into a new lookup table, and returns its index.
int graph_add_lookup_table(Graph *graph, int count, const double *values);
// An `index` that is out of range returns a table of one NaN.
double *graph_get_lookup_table(const Graph *graph, double index);

bool operation_is_kind(Operation operation, OperationKind kind);
bool operation_is_discontinuous(Operation operation);
// `graph` may be nullptr unless `operation` is of KIND_TABLE.
double operation_evaluate(const Graph *graph, Operation operation, double a, double b, double c);

typedef struct {
  const ExprNode *node;
  int operand_count;  // 0 if the traversal did not descend from the node
  int operands[3];    // indices of earlier steps
} TraversalStep;

typedef struct {
  int root_count;
  const Expr *roots;
  int input_count;
  const Expr *inputs;       // treated as leaves; they are the first steps, whether reachable or not
  int required_flags;       // a node that lacks one of these is treated as a leaf
  const int *varying_axis;  // unless nullptr, so is a node that is structurally constant along this axis
} TraversalOptions;

// The nodes reachable from the roots, in depth-first post-order. The cost is linear in their count.
typedef struct {
  int count;
  TraversalStep *steps;
  int *roots;  // [root_count] indices of the steps of the roots
} Traversal;

Traversal graph_traverse(const Graph *graph, TraversalOptions options);
void traversal_clear(Traversal *traversal);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Traversal, traversal_clear)
