// Scalar expressions as one append-only directed acyclic graph with hash consing: equal expressions are the same node.
// Constants are folded and the identities of 0 and 1 are applied on construction. Node ids are in topological order.
// A traversal marks the nodes even of a const graph, so a graph is not thread-safe.
#pragma once

#include <glib.h>

#include "expr/operations.h"

typedef struct Graph Graph;
typedef int Expr;  // the id of a node

constexpr Expr EXPR_NONE = -1;
constexpr int EXPR_MAX_ORDER = 8;  // highest order of a derivative of a field

// One partial derivative of one field. The ids of auxiliary fields come from expr/auxiliary.h.
typedef struct {
  int field;
  int order;
  int axes[EXPR_MAX_ORDER];  // [order], ascending: u_xxy is {0, 0, 1}
} Channel;

// Unknown constant i is the channel of field −1 − i, and its derivatives along all axes are zero. Returns i, or -1 if
// `channel` belongs to a field.
static inline int channel_get_unknown_index(Channel channel) { return channel.field < 0 ? -1 - channel.field : -1; }

// Returns the order of differentiation along `axis`.
static inline int channel_get_order(Channel channel, int axis) {
  int order = 0;
  for (int i = 0; i < channel.order; i++) order += channel.axes[i] == axis;
  return order;
}

Graph *graph_create(void);
void graph_destroy(Graph *graph);
int graph_get_node_count(const Graph *graph);

// Resource limits for graphs built from user input. One unit of work is about one node visit. Only
// expr_expand_derivatives stops at the limits; other callers must poll graph_exceeds_limits.
constexpr int GRAPH_MAX_SIZE = 2000000;
constexpr int GRAPH_MAX_WORK = 50000000;
void graph_add_work(Graph *graph, int work);
bool graph_exceeds_limits(const Graph *graph);

// Constructors

Expr expr_constant(Graph *graph, double value);
// The coordinate along `axis`.
Expr expr_axis(Graph *graph, int axis);
Expr expr_channel(Graph *graph, Channel channel);
static inline Expr expr_unknown(Graph *graph, int index) { return expr_channel(graph, (Channel){.field = -1 - index}); }

// Copies values[count] into the graph, and returns the first operand for an operation of KIND_TABLE that reads them.
Expr expr_lookup_table(Graph *graph, int count, const double *values);

Expr expr_add(Graph *graph, Expr a, Expr b);
Expr expr_subtract(Graph *graph, Expr a, Expr b);
Expr expr_multiply(Graph *graph, Expr a, Expr b);
Expr expr_divide(Graph *graph, Expr a, Expr b);
// Σ a[i] b[i].
Expr expr_dot(Graph *graph, int count, const Expr *a, const Expr *b);
// `a` where `condition` is nonzero and `b` elsewhere. A NaN in the other branch does not propagate.
Expr expr_if(Graph *graph, Expr condition, Expr a, Expr b);
// Any operation of expr/operations.h, as in `EXPR_APPLY(graph, LESS, a, b)`.
Expr expr_apply(Graph *graph, Operation operation, const Expr *operands);
#define EXPR_APPLY(graph, identifier, ...) expr_apply(graph, OPERATION_##identifier, (const Expr[3]){__VA_ARGS__})

// Queries

// Each returns whether `e` is that type of leaf, and if so fills the last argument unless it is nullptr.
bool expr_is_constant(const Graph *graph, Expr e, double *value);
bool expr_is_axis(const Graph *graph, Expr e, int *axis);
bool expr_is_channel(const Graph *graph, Expr e, Channel *channel);
bool expr_is_zero(const Graph *graph, Expr e);

// Fills `operands` and returns their count, which is 0 for a leaf.
int expr_get_operands(const Graph *graph, Expr e, Expr operands[3]);
Operation expr_get_operation(const Graph *graph, Expr e);
// Returns the nodes reachable from `roots` in topological order, as an array of Expr that the caller frees.
GArray *expr_collect_nodes(const Graph *graph, int root_count, const Expr *roots);
// Returns the distinct channel leaves reachable from `roots`, by ascending id, likewise.
GArray *expr_collect_channels(const Graph *graph, int root_count, const Expr *roots);

// Whether `e` contains any channel, including an unknown constant. Takes constant time.
bool expr_uses_fields(const Graph *graph, Expr e);
// Returns the only axis on whose coordinate `e` depends explicitly, or one of these two values. Takes constant time.
constexpr int EXPR_NO_AXIS = -1;
constexpr int EXPR_MANY_AXES = -2;
int expr_get_only_axis(const Graph *graph, Expr e);

// Returns the highest total order of derivative in `e`, including deferred derivatives.
int expr_get_order(const Graph *graph, Expr e);
// Returns the highest order along `axis` among the channels of `e`.
int expr_get_order_along(const Graph *graph, Expr e, int axis);

// Differentiation and substitution

// Reverse-mode differentiation: partials[i] = ∂e/∂leaves[i], with all other leaves held fixed.
void expr_compute_gradient(Graph *graph, Expr e, int leaf_count, const Expr *leaves, Expr *partials);
// The total derivative along `axis`, in forward mode: u becomes u_x. A derivative beyond EXPR_MAX_ORDER is NaN.
Expr expr_differentiate(Graph *graph, Expr e, int axis);
// Returns `e` with each node from[i] replaced by to[i], simultaneously.
Expr expr_substitute(Graph *graph, Expr e, int count, const Expr *from, const Expr *to);

// Deferred derivatives: ∂e/∂x stays an unevaluated node, so that the flux `e` can be recovered from it. They must be
// expanded before an expression is differentiated or compiled.

// As an axis: the outward normal of a boundary that is chosen later.
constexpr int EXPR_NORMAL = -3;
// The derivative of a leaf along an axis is evaluated immediately.
Expr expr_defer_derivative(Graph *graph, Expr e, int axis);
bool expr_is_deferred_derivative(const Graph *graph, Expr e, int *axis);
bool expr_uses_normal(const Graph *graph, Expr e);
// Replaces each normal derivative in `e` by Σ normal[k] ∂/∂x[first_axis + k], for k < `count`.
Expr expr_substitute_normal(Graph *graph, Expr e, int first_axis, int count, const Expr *normal);
// The same for the side of a box whose outward normal is `direction` (1 or -1) along `axis`.
Expr expr_substitute_side_normal(Graph *graph, Expr e, int axis, double direction);

// A jump discontinuity under a derivative, whose expansion therefore lacks a delta function.
typedef struct {
  Expr node;  // the comparison, sign or floor; EXPR_NONE if there is none
  int axis;   // of the derivative
} Jump;

// Evaluates the deferred derivatives in `e`, which must not use the normal, and stores the first jump that it
// differentiates in `jump` unless that is nullptr. Returns EXPR_NONE if the graph exceeds its limits.
Expr expr_expand_derivatives(Graph *graph, Expr e, Jump *jump);

// Breakpoints of piecewise expressions

// Ascending comparator for sorting arrays of double.
static inline int compare_doubles(gconstpointer a, gconstpointer b) {
  double x = *(const double *)a, y = *(const double *)b;
  return (x > y) - (x < y);
}

// Returns the coordinates in the open interval (low, high) at which a comparison, abs, min, max, sign or floor that
// depends on `axis` alone changes branch, as an ascending array of double that the caller frees.
GArray *expr_find_breakpoints(Graph *graph, int root_count, const Expr *roots, int axis, double low, double high);
// The same, including the knots of every interpolant that has at most `max_knots` along `axis`.
GArray *expr_find_breakpoints_and_knots(Graph *graph, int root_count, const Expr *roots, int axis, double low,
                                        double high, int max_knots);
// Adds to counts[axis_count] the number of operations that the search visits on each axis. Its cost is quadratic in it.
void expr_count_piecewise_operations(const Graph *graph, int root_count, const Expr *roots, int axis_count,
                                     int *counts);

// Printing

typedef struct {
  const char *const *axis_names;
  const char *const *field_names;  // indexed by Channel.field, which is negative for an unknown constant
  int digits;                      // significant digits of constants; 17 round-trips
  int max_length;                  // longer text is truncated with "..."
} ExprPrintOptions;

// Appends `e` to `text` in the syntax of the input language.
void expr_print(const Graph *graph, Expr e, const ExprPrintOptions *options, GString *text);
