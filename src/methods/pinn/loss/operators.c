#include "methods/pinn/loss/operators.h"

#include <float.h>
#include <math.h>
#include <string.h>

PartialDerivative derivative_from_channel(Channel channel) {
  PartialDerivative derivative = {.coefficient = 1, .order = channel.order};
  memcpy(derivative.directions, channel.axes, channel.order * sizeof *channel.axes);
  return derivative;
}

Channel channel_from_derivative(int field, PartialDerivative derivative) {
  Channel channel = {.field = field, .order = derivative.order};
  memcpy(channel.axes, derivative.directions, derivative.order * sizeof *channel.axes);
  return channel;
}

// The depth of products and quotients from which constant factors are extracted.
constexpr int MAX_FACTOR_DEPTH = 6;
// Coefficients with a smaller relative difference are made equal.
constexpr double COEFFICIENT_RTOL = 8 * DBL_EPSILON;

typedef struct {
  Graph *graph;
  int first_field, field_count;
  GArray *needed;  // of Channel: the channels of these fields that the roots use
  bool merge;      // whether derivatives may be combined into sums
} OperatorSearch;

static GArray *collect_field_variables(const OperatorSearch *search, int root_count, const Expr *roots) {
  GArray *variables = expr_collect_channels(search->graph, root_count, roots);
  for (int i = (int)variables->len - 1; i >= 0; i--) {
    Channel channel;
    expr_is_channel(search->graph, g_array_index(variables, Expr, i), &channel);
    const int field = channel.field - search->first_field;
    if (field < 0 || field >= search->field_count) g_array_remove_index(variables, i);
  }
  return variables;
}

// Returns whether `whole` is a higher derivative of `part`, ignoring their fields.
static bool is_lower_derivative(const Channel *part, const Channel *whole) {
  int matched = 0;
  for (int i = 0; i < whole->order && matched < part->order; i++) matched += whole->axes[i] == part->axes[matched];
  return matched == part->order && part->order < whole->order;
}

static bool is_highest_derivative(const OperatorSearch *search, const Channel *channel) {
  for (guint i = 0; i < search->needed->len; i++)
    if (is_lower_derivative(channel, &g_array_index(search->needed, Channel, i))) return false;
  return channel->order > 0;
}

// Partial derivatives do not show how a step function or a comparison depends on a channel, so such a root is not
// merged.
static bool branches_on_derivatives(const Graph *graph, Expr root) {
  g_auto(VariableSet) tested = variable_set_collect_nonsmooth(graph, root);
  for (int i = 0; i < tested.count; i++)
    if (tested.channels[i].order > 0) return true;
  return false;
}

// Returns `e` without the constant factors in its outer `depth` levels of products and quotients, and sets `constant`
// to their product.
static Expr strip_constants(Graph *graph, Expr e, int depth, double *constant) {
  const Operation operation = expr_get_operation(graph, e);
  Expr operands[3];
  double left, right;
  *constant = 1;
  if (expr_is_constant(graph, e, constant)) return expr_constant(graph, 1);
  if (depth == 0 || (operation != OPERATION_MULTIPLY && operation != OPERATION_DIVIDE)) return e;
  expr_get_operands(graph, e, operands);
  operands[0] = strip_constants(graph, operands[0], depth - 1, &left);
  operands[1] = strip_constants(graph, operands[1], depth - 1, &right);
  *constant = operation == OPERATION_MULTIPLY ? left * right : left / right;
  return expr_apply(graph, operation, operands);
}

// Derivatives are merged into one sum if the partial derivatives of `e` with respect to them differ only by constant
// factors.
static void add_usages(const OperatorSearch *search, int root, Expr e, GArray *usages) {
  g_autoptr(GArray) variables = collect_field_variables(search, 1, &e);
  const int count = variables->len;
  g_autofree Expr *partials = g_new(Expr, count);
  g_autofree double *constants = g_new(double, count);
  g_autofree Channel *channels = g_new(Channel, count);
  g_autofree bool *is_mergeable = g_new(bool, count), *is_merged = g_new0(bool, count);
  const bool merge = search->merge && !branches_on_derivatives(search->graph, e);
  expr_compute_gradient(search->graph, e, count, (Expr *)variables->data, partials);
  for (int i = 0; i < count; i++) {
    expr_is_channel(search->graph, g_array_index(variables, Expr, i), &channels[i]);
    partials[i] = strip_constants(search->graph, partials[i], MAX_FACTOR_DEPTH, &constants[i]);
    is_mergeable[i] = merge && isnormal(constants[i]) && is_highest_derivative(search, &channels[i]);
  }
  for (int i = 0; i < count; i++) {
    if (is_merged[i]) continue;
    OperatorUsage usage = {root, channels[i].field, {1, g_new(PartialDerivative, is_mergeable[i] ? count - i : 1)}};
    usage.sum.derivatives[0] = derivative_from_channel(channels[i]);
    for (int j = i + 1; is_mergeable[i] && j < count; j++) {
      if (is_merged[j] || !is_mergeable[j] || channels[j].field != usage.field || partials[j] != partials[i]) continue;
      is_merged[j] = true;
      usage.sum.derivatives[usage.sum.count] = derivative_from_channel(channels[j]);
      usage.sum.derivatives[usage.sum.count++].coefficient = constants[j] / constants[i];
    }
    g_array_append_val(usages, usage);
  }
}

static void usage_clear(void *usage) { g_free(((OperatorUsage *)usage)->sum.derivatives); }

static GArray *collect_usages(const OperatorSearch *search, int root_count, const Expr *roots) {
  GArray *usages = g_array_new(FALSE, FALSE, sizeof(OperatorUsage));
  g_array_set_clear_func(usages, usage_clear);
  for (int root = 0; root < root_count; root++) add_usages(search, root, roots[root], usages);
  return usages;
}

// Sums that were scaled differently agree only up to rounding, so nearly equal coefficients are made identical.
static void snap_coefficients(GArray *usages, guint index) {
  const DifferentialOperator sum = g_array_index(usages, OperatorUsage, index).sum;
  for (guint i = 0; i < index; i++) {
    const DifferentialOperator earlier = g_array_index(usages, OperatorUsage, i).sum;
    for (int k = 0; earlier.count == sum.count && k < sum.count; k++)
      if (fabs(sum.derivatives[k].coefficient / earlier.derivatives[k].coefficient - 1) < COEFFICIENT_RTOL)
        sum.derivatives[k].coefficient = earlier.derivatives[k].coefficient;
  }
}

static int count_distinct_operators(const GArray *usages) {
  int count = 0;
  for (guint i = 0; i < usages->len; i++) {
    guint first = 0;
    while (!operator_is_equal(g_array_index(usages, OperatorUsage, first).sum,
                              g_array_index(usages, OperatorUsage, i).sum))
      first++;
    count += first == i;
  }
  return count;
}

// The order of variables in a graph depends on how it was built. A canonical order makes equal sums comparable.
static int compare_derivatives(const void *left, const void *right) {
  const PartialDerivative *a = left, *b = right;
  for (int i = 0; a->order == b->order && i < a->order; i++)
    if (a->directions[i] != b->directions[i]) return a->directions[i] - b->directions[i];
  return a->order - b->order;
}

static void normalise_operator(DifferentialOperator sum) {
  qsort(sum.derivatives, sum.count, sizeof *sum.derivatives, compare_derivatives);
  for (int i = sum.count - 1; i >= 0; i--) sum.derivatives[i].coefficient /= sum.derivatives[0].coefficient;
}

GArray *operator_usages_find(Graph *graph, int root_count, const Expr *roots, int first_field, int field_count) {
  g_autoptr(GArray) needed = g_array_new(FALSE, FALSE, sizeof(Channel));
  OperatorSearch search = {graph, first_field, field_count, needed, false};
  g_autoptr(GArray) variables = collect_field_variables(&search, root_count, roots);
  g_array_set_size(needed, variables->len);
  for (guint i = 0; i < variables->len; i++)
    expr_is_channel(graph, g_array_index(variables, Expr, i), &g_array_index(needed, Channel, i));
  g_autoptr(GArray) separate = collect_usages(&search, root_count, roots);
  search.merge = true;
  g_autoptr(GArray) merged = collect_usages(&search, root_count, roots);
  for (guint i = 0; i < merged->len; i++) {
    normalise_operator(g_array_index(merged, OperatorUsage, i).sum);
    snap_coefficients(merged, i);
  }
  // Several roots may use more distinct combinations than there are derivatives, in which case merging adds channels.
  return count_distinct_operators(merged) < count_distinct_operators(separate) ? g_steal_pointer(&merged)
                                                                               : g_steal_pointer(&separate);
}

Jet *operator_usages_create_jet(const GArray *usages) {
  g_autofree DifferentialOperator *operators = g_new(DifferentialOperator, usages->len);
  for (guint i = 0; i < usages->len; i++) operators[i] = g_array_index(usages, OperatorUsage, i).sum;
  return jet_create(usages->len, operators);
}
