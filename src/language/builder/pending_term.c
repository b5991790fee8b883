#include "language/builder/pending_term.h"

#include <math.h>

#include "language/builder/region.h"
#include "problem/view.h"

constexpr int MAX_TERMS = 50000;
// Two conditions that prescribe values within this relative difference agree.
constexpr double VALUE_TOLERANCE = 1e-9;

Channel pending_term_get_channel(const ProblemBuilder *builder, const PendingTerm *pending, int index) {
  Channel channel = {};
  expr_is_channel(builder->graph, g_array_index(pending->channels, Expr, index), &channel);
  return channel;
}

Expr pending_term_get_coefficient(const ProblemBuilder *builder, const PendingTerm *pending, int index) {
  return expr_compute_partial(builder->graph, pending->term.residual, g_array_index(pending->channels, Expr, index));
}

Expr pending_term_get_prescribed_value(const ProblemBuilder *builder, const PendingTerm *pending) {
  PrescribedValue prescribed;
  return pending->channels->len == 1 && expr_match_prescribed_value(builder->graph, pending->term.residual, &prescribed)
             ? prescribed.value
             : EXPR_NONE;
}

Expr term_substitute_position(const Problem *problem, const Term *term, Expr e) {
  int count = term->point ? problem->space_count : term->axis >= 0;
  g_autofree Expr *axes = g_new(Expr, count), *coordinates = g_new(Expr, count);
  for (int i = 0; i < count; i++) {
    double coordinate = term->point ? term->point[i] : side_get_coordinate(problem, (BoxSide){term->axis, term->side});
    axes[i] = expr_axis(problem->graph, term->point ? i : term->axis);
    coordinates[i] = expr_constant(problem->graph, coordinate);
  }
  return expr_substitute(problem->graph, e, count, axes, coordinates);
}

// Whether two terms that prescribe the same channel at the same position disagree anywhere that both apply.
static bool are_contradictory(const ProblemBuilder *builder, const PendingTerm *first, const PendingTerm *second) {
  const Problem *problem = builder->problem;
  Graph *graph = builder->graph;
  Expr a = term_substitute_position(problem, &first->term, pending_term_get_prescribed_value(builder, first));
  Expr b = term_substitute_position(problem, &second->term, pending_term_get_prescribed_value(builder, second));
  Expr tolerance = expr_multiply(graph, expr_constant(graph, VALUE_TOLERANCE), EXPR_APPLY(graph, ABS, a));
  Expr differs = EXPR_APPLY(graph, LESS, tolerance, EXPR_APPLY(graph, ABS, expr_subtract(graph, a, b)));
  Expr overlap =
      EXPR_APPLY(graph, AND, term_get_indicator(problem, &first->term), term_get_indicator(problem, &second->term));
  Expr conflict = EXPR_APPLY(graph, AND, overlap, differs);
  return a != b && (term_has_no_side(&first->term) ? cut_boundary_intersects(builder, conflict)
                                                   : condition_holds_anywhere(problem, conflict));
}

static bool raise_contradiction_error(const ProblemBuilder *builder, const PendingTerm *earlier,
                                      const PendingTerm *pending) {
  const Term *term = &pending->term;
  g_autofree char *quantity = problem_format_expression(builder->problem, g_array_index(pending->channels, Expr, 0));
  g_autofree char *position = term->axis < 0 ? g_strdup(term->point ? "this point" : "this boundary")
                                             : side_format_name(builder->problem, (BoxSide){term->axis, term->side});
  g_autofree char *origin = location_format_origin(earlier->location);
  return error_set_at(
      builder->error, pending->location, "%s at %s is already set to something else (%s)%s", quantity, position, origin,
      term->kind == TERM_BOUNDARY ? "; conditions accumulate, so write 'rest' for the other sides" : "");
}

// Returns the indices of the earlier terms that prescribe the same channel on the same side or at the same point.
static GArray *get_prescriptions(ProblemBuilder *builder, const PendingTerm *pending) {
  const Term *term = &pending->term;
  GString *key = g_string_new("");
  g_string_printf(key, "%d %d %d", g_array_index(pending->channels, Expr, 0), term->axis, term->side);
  for (int i = 0; term->point && i < builder->problem->space_count; i++)
    g_string_append_printf(key, " %a", term->point[i]);
  GArray *prescriptions = g_hash_table_lookup(builder->prescriptions, key->str);
  if (!prescriptions) {
    prescriptions = g_array_new(false, false, sizeof(int));
    g_hash_table_insert(builder->prescriptions, g_strdup(key->str), prescriptions);
  }
  g_string_free(key, true);
  return prescriptions;
}

// A duplicate condition is removed, so that it neither doubles its weight nor counts as an independent condition.
static bool deduplicate_last_term(ProblemBuilder *builder) {
  int index = (int)builder->pending_terms->len - 1;
  const PendingTerm *pending = builder_get_term(builder, index);
  bool is_on_mesh = pending->term.kind == TERM_BOUNDARY && builder->problem->mesh_groups;
  if (pending->term.kind == TERM_EQUATION || is_on_mesh ||
      pending_term_get_prescribed_value(builder, pending) == EXPR_NONE)
    return true;
  GArray *prescriptions = get_prescriptions(builder, pending);
  bool is_duplicate = false;
  for (guint i = 0; i < prescriptions->len; i++) {
    const PendingTerm *earlier = builder_get_term(builder, g_array_index(prescriptions, int, i));
    if (are_contradictory(builder, earlier, pending)) return raise_contradiction_error(builder, earlier, pending);
    if (!scope_check_size(&builder->scope, pending->location)) return false;
    is_duplicate |= earlier->term.where == EXPR_NONE || earlier->term.where == pending->term.where;
  }
  if (is_duplicate) {
    g_array_set_size(builder->pending_terms, index);
  } else {
    g_array_append_val(prescriptions, index);
  }
  return true;
}

// Returns the channels of `e` without the unknown constants, as an array of Expr that the caller frees.
static GArray *collect_field_channels(const Graph *graph, Expr e) {
  GArray *channels = expr_collect_channels(graph, 1, &e);
  guint kept = 0;
  for (guint i = 0; i < channels->len; i++) {
    Channel channel = {};
    expr_is_channel(graph, g_array_index(channels, Expr, i), &channel);
    if (channel.field >= 0) g_array_index(channels, Expr, kept++) = g_array_index(channels, Expr, i);
  }
  return g_array_set_size(channels, kept);
}

bool builder_add_term(ProblemBuilder *builder, Term term, Location location) {
  Jump jump = {.node = EXPR_NONE};
  if (builder->pending_terms->len == MAX_TERMS) {
    return error_set_at(builder->error, location, "a problem may have at most %d scalar equations and conditions",
                        MAX_TERMS);
  }
  if (!expand_real_expression(&builder->scope, location, term.unexpanded, &jump, &term.residual)) return false;
  if (!builder_check_no_reductions(builder, location, term.unexpanded)) return false;
  if (jump.node != EXPR_NONE && term.kind != TERM_EQUATION)
    return builder_raise_jump_error(builder, location, jump,
                                    "a condition cannot do that; put the factor outside the derivative");
  g_autoptr(GArray) channels = collect_field_channels(builder->graph, term.residual);
  for (int axis = problem_get_dimension(builder->problem); axis < builder->problem->space_count; axis++) {
    if (expr_get_order_along(builder->graph, term.residual, axis) == 0) continue;
    return error_set_at(builder->error, location, "a field cannot be differentiated along the parameter '%s' here",
                        builder->problem->axes[axis].name);
  }
  if (channels->len == 0) {
    return error_set_at(builder->error, location, "this %s has no field in it",
                        term.kind == TERM_EQUATION ? "equation" : "condition");
  }
  term.point = g_memdup2(term.point, builder->problem->space_count * sizeof *term.point);
  PendingTerm pending = {term, location, g_steal_pointer(&channels), jump.node != EXPR_NONE};
  graph_add_work(builder->graph, pending.channels->len);
  g_array_append_val(builder->pending_terms, pending);
  for (guint i = 0; i < pending.channels->len; i++) {
    if (pending_term_get_channel(builder, &pending, i).field < builder->problem->field_count) continue;
    return error_set_at(builder->error, location, "a condition on Phi cannot use the controls");
  }
  return deduplicate_last_term(builder);
}

void builder_record_field_orders(ProblemBuilder *builder) {
  for (guint i = 0; i < builder->pending_terms->len; i++) {
    for (guint k = 0; k < builder_get_term(builder, i)->channels->len; k++) {
      Channel channel = pending_term_get_channel(builder, builder_get_term(builder, i), k);
      int *orders = builder->problem->fields[channel.field].orders;
      for (int j = 0; j < channel.order; j++) {
        orders[channel.axes[j]] = MAX(orders[channel.axes[j]], channel_get_order(channel, channel.axes[j]));
      }
    }
  }
}

int *builder_compute_time_orders(const ProblemBuilder *builder) {
  const Problem *problem = builder->problem;
  int *orders = g_new0(int, problem->field_count);
  for (guint i = 0; i < builder->pending_terms->len; i++) {
    const PendingTerm *pending = builder_get_term(builder, i);
    for (guint k = 0; pending->term.axis != problem->time_axis && k < pending->channels->len; k++) {
      Channel channel = pending_term_get_channel(builder, pending, k);
      if (pending->term.kind != TERM_EQUATION && problem->fields[channel.field].orders[problem->time_axis] > 0)
        continue;
      orders[channel.field] = MAX(orders[channel.field], channel_get_order(channel, problem->time_axis));
    }
  }
  return orders;
}
