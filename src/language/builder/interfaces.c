// Flux continuity. Across a plane x = c the fields are continuous and their normal derivatives are not. An equation Σ
// c_j ∂F_j/∂x + ... = 0 then has a delta function on the plane unless its flux, Σ c_j F_j, is continuous.
#include "language/builder/interfaces.h"

// The interfaces normal to one axis. `builder` is nullptr if there are none.
typedef struct {
  ProblemBuilder *builder;
  Graph *graph;
  int axis;
  Location location;  // of the first equation with a jump along `axis`
  Expr example;       // one of its discontinuous nodes, for messages
  GArray *fluxes;     // Expr: the flux of each equation that has one
  GArray *terms;      // int: the indices of those equations
} AxisInterfaces;

static bool raise_interface_error(const AxisInterfaces *interfaces, const char *cause) {
  return builder_raise_jump_error(interfaces->builder, interfaces->location,
                                  (Jump){interfaces->example, interfaces->axis}, cause);
}

// Returns the comparisons, signs and floors in `e` that may vary along `axis`, as an array that the caller frees.
static GArray *collect_jumps(Graph *graph, Expr e, int axis) {
  GArray *nodes = expr_collect_nodes(graph, 1, &e);
  guint kept = 0;
  for (guint i = 0; i < nodes->len; i++) {
    const Expr node = g_array_index(nodes, Expr, i);
    const Operation operation = expr_get_operation(graph, node);
    const bool jumps = operation == OPERATION_LESS || operation == OPERATION_LESS_EQUAL ||
                       operation == OPERATION_EQUAL || operation == OPERATION_SIGN || operation == OPERATION_FLOOR;
    if (jumps && (expr_uses_fields(graph, node) || expr_uses_axis(graph, node, axis)))
      g_array_index(nodes, Expr, kept++) = node;
  }
  graph_add_work(graph, (int)nodes->len * (1 + MIN(kept, 100)));
  return g_array_set_size(nodes, kept);
}

static bool is_continuous(Graph *graph, Expr e, int axis) {
  g_autoptr(GArray) jumps = collect_jumps(graph, e, axis);
  return jumps->len == 0 && expr_get_order_along(graph, e, axis) == 0;
}

// Returns the outermost deferred derivatives of `e`, and the channels outside them, as an array that the caller frees.
static GArray *collect_outer_leaves(const Graph *graph, Expr e) {
  g_autoptr(GArray) nodes = expr_collect_nodes(graph, 1, &e);
  g_autofree bool *outer = g_new0(bool, e + 1);
  GArray *leaves = g_array_new(false, false, sizeof(Expr));
  outer[e] = true;
  for (guint i = nodes->len; i-- > 0;) {
    Expr node = g_array_index(nodes, Expr, i), operands[3];
    if (!outer[node]) continue;
    const bool is_leaf = expr_is_deferred_derivative(graph, node, nullptr) || expr_is_channel(graph, node, nullptr);
    if (is_leaf) g_array_append_val(leaves, node);
    for (int k = is_leaf ? 0 : expr_get_operands(graph, node, operands); k-- > 0;) outer[operands[k]] = true;
  }
  return leaves;
}

// Expands the operand of the deferred `derivative`.
static bool expand_operand(ProblemBuilder *builder, Location location, Expr derivative, Expr *operand) {
  Expr operands[3];
  Jump jump;
  expr_get_operands(builder->graph, derivative, operands);
  if (!expand_real_expression(&builder->scope, location, operands[0], &jump, operand)) return false;
  return jump.node == EXPR_NONE ||
         builder_raise_jump_error(builder, location, jump,
                                  "that is differentiated again, and only a flux of first derivatives may jump");
}

// Returns why `jump` cannot be an interface, or nullptr if it can.
static const char *diagnose_jump(const Problem *problem, Jump jump) {
  if (jump.axis == problem->time_axis) return "a coefficient may jump in time only outside the derivative";
  if (expr_uses_fields(problem->graph, jump.node))
    return "its position depends on the solution, so the flux cannot be kept continuous; smooth it, with tanh for "
           "example";
  if (expr_get_only_axis(problem->graph, jump.node) == jump.axis) return nullptr;
  return "the flux is kept continuous only across planes along the axes, such as y = 0.5; smooth the jump, with tanh "
         "for example, or name a material of a -mesh by inside() and use -method fem";
}

static bool record_jump_axes(ProblemBuilder *builder, const PendingTerm *pending, AxisInterfaces *by_axis) {
  g_autoptr(GArray) leaves = collect_outer_leaves(builder->graph, pending->term.unexpanded);
  for (guint i = 0; i < leaves->len; i++) {
    Expr operand;
    int axis;
    if (!expr_is_deferred_derivative(builder->graph, g_array_index(leaves, Expr, i), &axis)) continue;
    if (!expand_operand(builder, pending->location, g_array_index(leaves, Expr, i), &operand)) return false;
    g_autoptr(GArray) jumps = collect_jumps(builder->graph, operand, axis);
    for (guint k = 0; k < jumps->len; k++) {
      const Jump jump = {g_array_index(jumps, Expr, k), axis};
      const char *cause = diagnose_jump(builder->problem, jump);
      if (cause) return builder_raise_jump_error(builder, pending->location, jump, cause);
      if (!by_axis[axis].builder)
        by_axis[axis] = (AxisInterfaces){builder, builder->graph, axis, pending->location, .example = jump.node};
    }
  }
  return true;
}

// If `leaf` is ∂F/∂x for an F that may be discontinuous, sets `part` to F; otherwise to EXPR_NONE.
static bool find_flux_component(const AxisInterfaces *interfaces, Expr leaf, Expr *part) {
  Graph *graph = interfaces->graph;
  Channel channel;
  int axis = -1;
  *part = leaf;
  if (expr_is_deferred_derivative(graph, leaf, &axis) &&
      !expand_operand(interfaces->builder, interfaces->location, leaf, part))
    return false;
  if (expr_is_channel(graph, leaf, &channel) && channel.order == 2 &&
      channel_get_order(channel, interfaces->axis) == 2) {
    channel.order = 1, axis = interfaces->axis;
    *part = expr_channel(graph, channel);
  }
  if (expr_get_order_along(graph, *part, interfaces->axis) > 1)
    return raise_interface_error(interfaces, "the flux there must be of first derivatives");
  if (axis != interfaces->axis || is_continuous(graph, *part, axis)) *part = EXPR_NONE;
  return true;
}

static bool add_flux(AxisInterfaces *interfaces, int index) {
  Graph *graph = interfaces->graph;
  const Expr unexpanded = builder_get_term(interfaces->builder, index)->term.unexpanded;
  g_autoptr(GArray) leaves = collect_outer_leaves(graph, unexpanded);
  g_autofree Expr *factors = g_new(Expr, leaves->len), *parts = g_new(Expr, leaves->len);
  expr_compute_gradient(graph, unexpanded, (int)leaves->len, (Expr *)(void *)leaves->data, factors);
  int count = 0;
  bool continuous = true;
  for (guint i = 0; i < leaves->len; i++) {
    if (!find_flux_component(interfaces, g_array_index(leaves, Expr, i), &parts[count])) return false;
    if (parts[count] == EXPR_NONE) continue;
    if (!expand_real_expression(&interfaces->builder->scope, interfaces->location, factors[i], nullptr,
                                &factors[count]))
      return false;
    if (expr_get_order_along(graph, factors[count], interfaces->axis) > 1)
      return raise_interface_error(interfaces, "the equation must be linear in that derivative");
    continuous &= is_continuous(graph, factors[count++], interfaces->axis);
  }
  if (count == 0) return true;
  if (count > 1 && !continuous) return raise_interface_error(interfaces, "write the whole flux under one derivative");
  const Expr flux = count == 1 ? parts[0] : expr_dot(graph, count, factors, parts);
  g_array_append_val(interfaces->fluxes, flux);
  g_array_append_val(interfaces->terms, index);
  return true;
}

// Returns flux `index` with its discontinuous nodes evaluated at `coordinate` along the axis.
static Expr build_one_sided_flux(const AxisInterfaces *interfaces, guint index, double coordinate) {
  Graph *graph = interfaces->graph;
  const Expr flux = g_array_index(interfaces->fluxes, Expr, index), axis = expr_axis(graph, interfaces->axis);
  const Expr position = expr_constant(graph, coordinate);
  g_autoptr(GArray) jumps = collect_jumps(graph, flux, interfaces->axis);
  g_autofree Expr *values = g_new(Expr, jumps->len);
  for (guint i = 0; i < jumps->len; i++)
    values[i] = expr_substitute(graph, g_array_index(jumps, Expr, i), 1, &axis, &position);
  return expr_substitute(graph, flux, (int)jumps->len, (Expr *)(void *)jumps->data, values);
}

static bool has_flux_jump(const AxisInterfaces *interfaces, double below, double above) {
  for (guint i = 0; i < interfaces->fluxes->len; i++) {
    if (build_one_sided_flux(interfaces, i, below) != build_one_sided_flux(interfaces, i, above)) return true;
  }
  return false;
}

static bool check_field_orders(const AxisInterfaces *interfaces) {
  const Problem *problem = interfaces->builder->problem;
  bool is_supported = (int)interfaces->fluxes->len == problem->field_count;
  for (int field = 0; field < problem->field_count; field++)
    is_supported &= problem->fields[field].orders[interfaces->axis] == 2;
  return is_supported || raise_interface_error(interfaces,
                                               "fields are continuous at an interface, so each must be of second order "
                                               "across it and have a flux; smooth the jump, with tanh for example");
}

static bool add_interfaces(const AxisInterfaces *interfaces) {
  Problem *problem = interfaces->builder->problem;
  const Axis *axis = &problem->axes[interfaces->axis];
  const guint count = interfaces->fluxes->len;
  g_autoptr(GArray) breakpoints = expr_find_breakpoints(
      interfaces->graph, (int)count, (Expr *)(void *)interfaces->fluxes->data, interfaces->axis, axis->low, axis->high);
  g_array_prepend_val(breakpoints, axis->low);
  g_array_append_val(breakpoints, axis->high);
  const double *plane = (double *)(void *)breakpoints->data, *last = plane + breakpoints->len - 1;
  if (axis->periodic && has_flux_jump(interfaces, (plane[0] + plane[1]) / 2, (last[-1] + last[0]) / 2))
    return raise_interface_error(
        interfaces, "it also jumps where the periodic ends join; shift the -domain so that they lie in one material");
  for (plane++; plane < last && !graph_exceeds_limits(interfaces->graph); plane++) {
    const double below = (plane[-1] + plane[0]) / 2, above = (plane[0] + plane[1]) / 2;
    if (!has_flux_jump(interfaces, below, above)) continue;
    if (!check_field_orders(interfaces)) return false;
    problem->interfaces = g_renew(Interface, problem->interfaces, problem->interface_count + count);
    for (guint i = 0; i < count; i++) {
      problem->interfaces[problem->interface_count++] =
          (Interface){interfaces->axis, *plane, g_array_index(interfaces->terms, int, i),
                      build_one_sided_flux(interfaces, i, below), build_one_sided_flux(interfaces, i, above)};
    }
  }
  return scope_check_size(&interfaces->builder->scope, interfaces->location);
}

bool builder_find_interfaces(ProblemBuilder *builder) {
  g_autofree AxisInterfaces *by_axis = g_new0(AxisInterfaces, builder->problem->axis_count);
  for (guint i = 0; i < builder->pending_terms->len; i++) {
    if (builder_get_term(builder, i)->has_jump && !record_jump_axes(builder, builder_get_term(builder, i), by_axis))
      return false;
  }
  for (AxisInterfaces *interfaces = by_axis; interfaces < by_axis + builder->problem->space_count; interfaces++) {
    if (!interfaces->builder) continue;
    g_autoptr(GArray) fluxes = interfaces->fluxes = g_array_new(false, false, sizeof(Expr));
    g_autoptr(GArray) terms = interfaces->terms = g_array_new(false, false, sizeof(int));
    for (guint i = 0; i < builder->pending_terms->len; i++) {
      if (!add_flux(interfaces, (int)i)) return false;
    }
    if (!add_interfaces(interfaces)) return false;
  }
  return true;
}
