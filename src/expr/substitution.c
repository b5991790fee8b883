// Graph rewriting: substitution of nodes, of the outward normal, and expansion of deferred derivatives. Each pass
// visits the nodes in topological order and records the image of each in `images`, indexed by traversal step.
#include "expr/graph.h"

// Returns the node of `step` with its operands replaced by their images.
static Expr rebuild_step(Graph *graph, const TraversalStep *step, const Expr *images) {
  const ExprNode *node = step->node;
  Expr operands[3] = {};
  bool changed = false;
  for (int i = 0; i < step->operand_count; i++) {
    operands[i] = images[step->operands[i]];
    changed |= operands[i] != node->operands[i];
  }
  graph_add_work(graph, 1);
  if (!changed) return node->id;
  if (node->operation == OPERATION_DERIVATIVE) return expr_defer_derivative(graph, operands[0], node->axis);
  return expr_apply(graph, node->operation, operands);
}

Expr expr_substitute(Graph *graph, Expr e, int count, const Expr *from, const Expr *to) {
  g_auto(Traversal) traversal =
      graph_traverse(graph, (TraversalOptions){.root_count = 1, .roots = &e, .input_count = count, .inputs = from});
  g_autofree Expr *images = g_new(Expr, traversal.count);
  for (int i = 0; i < traversal.count; i++)
    images[i] = i < count ? to[i] : rebuild_step(graph, &traversal.steps[i], images);
  return images[traversal.roots[0]];
}

Expr expr_substitute_side_normal(Graph *graph, Expr e, int axis, double direction) {
  return expr_substitute_normal(graph, e, axis, 1, &(Expr){expr_constant(graph, direction)});
}

Expr expr_substitute_normal(Graph *graph, Expr e, int first_axis, int count, const Expr *normal) {
  g_auto(Traversal) traversal =
      graph_traverse(graph, (TraversalOptions){.root_count = 1, .roots = &e, .required_flags = HAS_NORMAL});
  g_autofree Expr *images = g_new(Expr, traversal.count);
  for (int i = 0; i < traversal.count; i++) {
    const TraversalStep *step = &traversal.steps[i];
    if (step->node->operation == OPERATION_DERIVATIVE && step->node->axis == EXPR_NORMAL) {
      images[i] = expr_constant(graph, 0);
      for (int k = 0; k < count; k++) {
        Expr derivative = expr_defer_derivative(graph, images[step->operands[0]], first_axis + k);
        images[i] = expr_add(graph, images[i], expr_multiply(graph, normal[k], derivative));
      }
    } else {
      images[i] = rebuild_step(graph, step, images);
    }
  }
  return images[traversal.roots[0]];
}

// Returns a predicate, sign or floor in `e` whose operands vary along `axis`, or EXPR_NONE.
static Expr find_jump(Graph *graph, Expr e, int axis) {
  if (!(graph_get_node(graph, e)->flags & HAS_JUMP)) return EXPR_NONE;
  g_auto(Traversal) traversal =
      graph_traverse(graph, (TraversalOptions){.root_count = 1, .roots = &e, .varying_axis = &axis});
  g_autofree bool *varies = g_new(bool, traversal.count);
  graph_add_work(graph, traversal.count);
  for (int i = 0; i < traversal.count; i++) {
    const TraversalStep *step = &traversal.steps[i];
    const ExprNode *node = step->node;
    varies[i] = (node->flags & HAS_FIELD) || node->only_axis == axis;
    for (int k = 0; k < step->operand_count; k++) varies[i] |= varies[step->operands[k]];
    if (varies[i] && operation_is_discontinuous(node->operation)) return node->id;
  }
  return EXPR_NONE;
}

Expr expr_expand_derivatives(Graph *graph, Expr e, Jump *jump) {
  if (jump) jump->node = EXPR_NONE;
  g_auto(Traversal) traversal =
      graph_traverse(graph, (TraversalOptions){.root_count = 1, .roots = &e, .required_flags = HAS_DERIVATIVE});
  g_autofree Expr *images = g_new(Expr, traversal.count);
  for (int i = 0; i < traversal.count; i++) {
    const TraversalStep *step = &traversal.steps[i];
    if (step->node->operation == OPERATION_DERIVATIVE) {
      Expr operand = images[step->operands[0]];
      int axis = step->node->axis;
      if (jump && jump->node == EXPR_NONE) *jump = (Jump){find_jump(graph, operand, axis), axis};
      images[i] = expr_differentiate(graph, operand, axis);
    } else {
      images[i] = rebuild_step(graph, step, images);
    }
    if (graph_exceeds_limits(graph)) return EXPR_NONE;
  }
  return images[traversal.roots[0]];
}
