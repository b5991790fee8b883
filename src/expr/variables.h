// The variables (channel leaves) of an expression: collecting, substituting and solving for them.
#pragma once

#include "expr/program.h"

// Distinct channels, in the order of expr_collect_channels.
typedef struct {
  int count;
  Expr *nodes;
  Channel *channels;
  Expr *images;  // the replacements that variable_set_substitute applies; initially `nodes`
} VariableSet;

VariableSet variable_set_collect(const Graph *graph, int root_count, const Expr *roots);
// Collects the variables that enter `e` through a predicate, step, kink or table. A constant derivative does not prove
// that `e` is linear in those: the derivative of u + sign(u) is 1.
VariableSet variable_set_collect_nonsmooth(const Graph *graph, Expr e);
void variable_set_clear(VariableSet *variables);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(VariableSet, variable_set_clear)

static inline Expr variable_set_substitute(Graph *graph, VariableSet variables, Expr e) {
  return expr_substitute(graph, e, variables.count, variables.nodes, variables.images);
}

// Returns the channel of the derivative of `field` of this `order` along `axis`.
Channel channel_make_derivative(int field, int axis, int order);
bool expr_uses_axis(const Graph *graph, Expr e, int axis);
Expr expr_compute_partial(Graph *graph, Expr e, Expr leaf);
// Returns `e` with `leaf` replaced by `value`.
Expr expr_substitute_constant(Graph *graph, Expr e, Expr leaf, double value);
// Substitutes `coordinate` for the explicit coordinate along `axis`. Channels are unchanged.
static inline Expr expr_restrict_to_plane(Graph *graph, Expr e, int axis, double coordinate) {
  return expr_substitute_constant(graph, e, expr_axis(graph, axis), coordinate);
}

// A residual of the form factor · (channel − value), where `factor` and `value` depend on the coordinates alone.
typedef struct {
  Channel channel;
  Expr factor, value;
} PrescribedValue;
bool expr_match_prescribed_value(Graph *graph, Expr residual, PrescribedValue *prescribed);

// Compiles a program whose inputs are the coordinates along the first `axis_count` axes.
Program *program_compile_on_axes(Graph *graph, int axis_count, int output_count, const Expr *outputs);
