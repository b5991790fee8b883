// Symbolic automatic differentiation: forward mode along an axis, and reverse mode with respect to leaves.
//
// The plain chain rule gives 0 · NaN for if(u > 0, sqrt(u), 0) in reverse mode, and 0 · ∞ for sqrt(max(u, 0)) in
// forward mode. So each derivative carries a guard, the predicate under which it is nonzero, which is applied after the
// products.
#include <math.h>

#include "expr/graph.h"

// `value` where `guard` holds, and zero elsewhere.
typedef struct {
  Expr guard, value;
} GuardedExpr;

constexpr GuardedExpr GUARDED_ZERO = {EXPR_NONE, EXPR_NONE};

static bool is_guarded_zero(GuardedExpr term) { return term.value == EXPR_NONE; }

static GuardedExpr make_guarded(const Graph *graph, Expr guard, Expr value) {
  return expr_is_zero(graph, guard) || expr_is_zero(graph, value) ? GUARDED_ZERO : (GuardedExpr){guard, value};
}

static GuardedExpr make_unguarded(Graph *graph, Expr value) {
  return make_guarded(graph, expr_constant(graph, 1), value);
}

static Expr apply_guard(Graph *graph, GuardedExpr term) {
  Expr zero = expr_constant(graph, 0);
  return is_guarded_zero(term) ? zero : expr_if(graph, term.guard, term.value, zero);
}

static GuardedExpr add_guarded(Graph *graph, GuardedExpr a, GuardedExpr b) {
  if (is_guarded_zero(a)) return b;
  if (is_guarded_zero(b)) return a;
  if (a.guard == b.guard) return make_guarded(graph, a.guard, expr_add(graph, a.value, b.value));
  Expr first = apply_guard(graph, a), second = apply_guard(graph, b);
  return make_guarded(graph, EXPR_APPLY(graph, OR, a.guard, b.guard), expr_add(graph, first, second));
}

// Returns the partial derivative of `node` with respect to one of its operands, from the table of operations.
static Expr build_local_partial(Graph *graph, const ExprNode *node, int operand) {
  Expr a = node->operands[0], b = node->operands[1], r = node->id;
#define K(value) expr_constant(graph, value)
#define F(...) EXPR_APPLY(graph, __VA_ARGS__)
#define SQUARE(e) expr_multiply(graph, e, e)
#define INVERSE(e) expr_divide(graph, K(1), e)
#define NEGATIVE(e) expr_multiply(graph, K(-1), e)
#define SELECT_PARTIAL(by_a, by_b, by_c, ...) (operand == 0 ? (by_a) : operand == 1 ? (by_b) : (by_c))
#define X(identifier, name, arity, kind, cost, value, ...) \
  case OPERATION_##identifier:                             \
    return SELECT_PARTIAL(__VA_ARGS__, K(0), K(0), K(0));
  switch (node->operation) {
    OPERATIONS(X)
    default:
      return K(NAN);
  }
#undef X
}

// Multiplies a tangent or an adjoint by the local partial derivative.
static GuardedExpr apply_chain_rule(Graph *graph, const ExprNode *node, int operand, GuardedExpr term) {
  if (is_guarded_zero(term)) return GUARDED_ZERO;
  Expr factor = build_local_partial(graph, node, operand);
  if (operation_is_kind(node->operation, KIND_CHOICE)) {
    return make_guarded(graph, EXPR_APPLY(graph, AND, term.guard, factor), term.value);
  }
  return make_guarded(graph, term.guard, expr_multiply(graph, factor, term.value));
}

void expr_compute_gradient(Graph *graph, Expr e, int leaf_count, const Expr *leaves, Expr *partials) {
  TraversalOptions options = {.root_count = 1, .roots = &e, .input_count = leaf_count, .inputs = leaves};
  g_auto(Traversal) traversal = graph_traverse(graph, options);
  g_autofree bool *active = g_new(bool, traversal.count);
  g_autofree GuardedExpr *adjoints = g_new(GuardedExpr, traversal.count);
  g_autofree int *positions = g_new(int, leaf_count);  // repeated leaves share one adjoint
  for (int i = 0; i < traversal.count; i++) {
    const TraversalStep *step = &traversal.steps[i];
    adjoints[i] = GUARDED_ZERO;
    active[i] = i < leaf_count;
    if (i < leaf_count) positions[i] = step->node->position;
    for (int k = 0; k < step->operand_count; k++) active[i] |= active[step->operands[k]];
  }
  adjoints[traversal.roots[0]] = make_unguarded(graph, expr_constant(graph, 1));
  for (int i = traversal.count - 1; i >= leaf_count; i--) {
    const TraversalStep *step = &traversal.steps[i];
    for (int k = 0; k < step->operand_count; k++) {
      int operand = step->operands[k];
      if (active[operand])
        adjoints[operand] = add_guarded(graph, adjoints[operand], apply_chain_rule(graph, step->node, k, adjoints[i]));
    }
  }
  for (int i = 0; i < leaf_count; i++) partials[i] = apply_guard(graph, adjoints[positions[i]]);
}

static Expr differentiate_channel(Graph *graph, Channel channel, int axis) {
  if (channel.field < 0) return expr_constant(graph, 0);
  if (channel.order == EXPR_MAX_ORDER) return expr_constant(graph, NAN);
  int index = channel.order++;
  for (; index > 0 && channel.axes[index - 1] > axis; index--) channel.axes[index] = channel.axes[index - 1];
  channel.axes[index] = axis;
  return expr_channel(graph, channel);
}

static GuardedExpr compute_tangent(Graph *graph, const TraversalStep *step, const GuardedExpr *tangents, int axis) {
  const ExprNode *node = step->node;
  if (node->operation == OPERATION_CHANNEL)
    return make_unguarded(graph, differentiate_channel(graph, node->channel, axis));
  if (node->operation == OPERATION_AXIS && node->axis == axis) return make_unguarded(graph, expr_constant(graph, 1));
  int count = step->operand_count;
  if (count > 0 && operation_is_kind(node->operation, KIND_CHOICE)) {
    // One `if` is cheaper than the sum of two guarded branches.
    GuardedExpr a = tangents[step->operands[count - 2]], b = tangents[step->operands[count - 1]];
    if (!is_guarded_zero(a) && !is_guarded_zero(b)) {
      Expr selects_a = build_local_partial(graph, node, count - 2), guard = expr_if(graph, selects_a, a.guard, b.guard);
      return make_guarded(graph, guard, expr_if(graph, selects_a, a.value, b.value));
    }
  }
  GuardedExpr sum = GUARDED_ZERO;
  for (int k = 0; k < count; k++)
    sum = add_guarded(graph, sum, apply_chain_rule(graph, node, k, tangents[step->operands[k]]));
  return sum;
}

Expr expr_differentiate(Graph *graph, Expr e, int axis) {
  g_auto(Traversal) traversal =
      graph_traverse(graph, (TraversalOptions){.root_count = 1, .roots = &e, .varying_axis = &axis});
  g_autofree GuardedExpr *tangents = g_new(GuardedExpr, traversal.count);
  for (int i = 0; i < traversal.count; i++) tangents[i] = compute_tangent(graph, &traversal.steps[i], tangents, axis);
  graph_add_work(graph, traversal.count);
  return apply_guard(graph, tangents[traversal.roots[0]]);
}

Expr expr_defer_derivative(Graph *graph, Expr e, int axis) {
  if (expr_is_constant(graph, e, nullptr)) return expr_constant(graph, 0);
  if (axis != EXPR_NORMAL && graph_get_node(graph, e)->operand_count == 0) return expr_differentiate(graph, e, axis);
  graph_add_work(graph, 1);
  return graph_intern(graph,
                      (ExprNode){.operation = OPERATION_DERIVATIVE, .operand_count = 1, .operands = {e}, .axis = axis});
}
