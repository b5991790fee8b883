// Least squares returns some minimiser even if a condition is missing, so conditions are counted before any solve.
//
// They are counted for each coupled system, a connected component of the fields, because a condition on one field may
// replace one on another: a stream function takes two on a wall and its vorticity none. Where the required count is
// uncertain the lower bound applies, and `free` disables it. With -data, no condition is required.
#include "language/builder/well_posedness.h"

#include "language/builder/pending_term.h"
#include "language/builder/region.h"
#include "problem/boundary_coverage.h"

// The flow enters through a side if its inward speed there exceeds INFLOW_THRESHOLD times the speed at a distance of
// INFLOW_PROBE_OFFSET times the length of the axis. A smaller speed is a rounded zero.
constexpr double INFLOW_THRESHOLD = 1e-6;
constexpr double INFLOW_PROBE_OFFSET = 1e-3;
// It enters through a cut boundary if its speed is less than this multiple of its inward normal component.
constexpr double MAX_INFLOW_OBLIQUITY = 1e6;

typedef struct {
  ProblemBuilder *builder;
  const Problem *problem;
  GArray *fields;                             // int: indices into Problem.fields
  GPtrArray *pending_terms[TERM_KIND_COUNT];  // PendingTerm, by kind
} CoupledSystem;

static int get_field(const CoupledSystem *system, int index) { return g_array_index(system->fields, int, index); }

static const char *get_field_name(const CoupledSystem *system, int field) {
  return system->problem->fields[field].name;
}

// Returns the highest order along `axis` of `field` (or ANY_FIELD) in `pending`, or -1 if it does not occur.
static int get_term_order(const ProblemBuilder *builder, const PendingTerm *pending, int field, int axis) {
  int order = -1;
  for (guint i = 0; i < pending->channels->len; i++) {
    Channel channel = pending_term_get_channel(builder, pending, i);
    if (field == ANY_FIELD || channel.field == field) order = MAX(order, channel_get_order(channel, axis));
  }
  return order;
}

static bool uses_field(const CoupledSystem *system, const PendingTerm *pending, int field) {
  return get_term_order(system->builder, pending, field, 0) >= 0;
}

// Conditions with equal keys count once: given u on a side, its tangential derivatives add nothing. The key encodes the
// field and the normal order; it is -1 if the condition has several of either.
static int get_condition_key(const ProblemBuilder *builder, const PendingTerm *pending) {
  int key = -1;
  for (guint i = 0; i < pending->channels->len; i++) {
    Channel channel = pending_term_get_channel(builder, pending, i);
    int channel_key = channel.field * (EXPR_MAX_ORDER + 1) + channel_get_order(channel, pending->term.axis);
    if (i > 0 && channel_key != key) return -1;
    key = channel_key;
  }
  return key;
}

// Returns the first equation with the highest derivative of `field` along `axis`, or nullptr if the field is in none.
static const PendingTerm *find_leading_equation(const CoupledSystem *system, int field, int axis) {
  const GPtrArray *equations = system->pending_terms[TERM_EQUATION];
  for (guint i = 0; i < equations->len; i++) {
    int order = get_term_order(system->builder, equations->pdata[i], field, axis);
    if (order == system->problem->fields[field].orders[axis]) return equations->pdata[i];
  }
  return nullptr;
}

static bool is_in_conditions(const CoupledSystem *system, int field) {
  for (TermKind kind = TERM_BOUNDARY; kind < TERM_KIND_COUNT; kind++) {
    for (guint i = 0; i < system->pending_terms[kind]->len; i++) {
      if (uses_field(system, system->pending_terms[kind]->pdata[i], field)) return true;
    }
  }
  return false;
}

// Ranks the fields for the available equations: by total order, then by having conditions, then by having data.
static int compute_equation_priority(const CoupledSystem *system, int field) {
  const Problem *problem = system->problem;
  int orders = 0;
  for (int axis = 0; axis < problem->axis_count; axis++) orders += problem->fields[field].orders[axis];
  if (!find_leading_equation(system, field, 0)) return -1;
  return 4 * orders + 2 * is_in_conditions(system, field) + (field_get_data_statistics(problem, field).count > 0);
}

// The fields of lowest priority get no equation. At equal priority, the earlier field ranks higher.
static void mark_free_fields(const CoupledSystem *system) {
  const int count = (int)system->fields->len;
  g_autofree int *priorities = g_new(int, count);
  for (int i = 0; i < count; i++) priorities[i] = compute_equation_priority(system, get_field(system, i));
  for (int i = 0; i < count; i++) {
    guint higher_count = 0;
    for (int k = 0; k < count; k++)
      higher_count += priorities[k] > priorities[i] || (priorities[k] == priorities[i] && k < i);
    system->problem->fields[get_field(system, i)].free =
        priorities[i] < 0 || higher_count >= system->pending_terms[TERM_EQUATION]->len;
  }
}

static bool check_equations(const CoupledSystem *system) {
  ProblemBuilder *builder = system->builder;
  const GPtrArray *equations = system->pending_terms[TERM_EQUATION];
  for (guint i = 0; i < system->fields->len; i++) {
    if (field_get_data_statistics(system->problem, get_field(system, i)).count == 0) continue;
    mark_free_fields(system);
    return true;
  }
  for (guint i = 0; i < system->fields->len; i++) {
    if (find_leading_equation(system, get_field(system, i), 0)) continue;
    const char *name = get_field_name(system, get_field(system, i));
    return error_set_at(builder->error, scope_find(&builder->scope, name)->location,
                        "the field '%s' is in no equation%s", name, system->problem->data ? " and in no -data" : "");
  }
  if (equations->len >= system->fields->len) return true;
  return error_set_at(builder->error, ((const PendingTerm *)equations->pdata[equations->len - 1])->location,
                      "there are fewer equations than fields: %u for %u coupled fields", equations->len,
                      system->fields->len);
}

// Sums order along `axis` / `divisor` over the fields and over the equations, and returns the smaller sum: u_t + v_t =
// 0 with u = v is of first order.
static int count_required_conditions(const CoupledSystem *system, int axis, int divisor) {
  const GPtrArray *equations = system->pending_terms[TERM_EQUATION];
  int by_fields = 0, by_equations = 0;
  for (guint i = 0; i < system->fields->len; i++)
    by_fields += system->problem->fields[get_field(system, i)].orders[axis] / divisor;
  for (guint i = 0; by_fields > by_equations && i < equations->len; i++) {
    by_equations += get_term_order(system->builder, equations->pdata[i], ANY_FIELD, axis) / divisor;
  }
  return MIN(by_fields, by_equations);
}

// Initial and terminal conditions

static int count_terms_using(const CoupledSystem *system, const GPtrArray *pending_terms, int field) {
  int count = 0;
  for (guint i = 0; i < pending_terms->len; i++) count += uses_field(system, pending_terms->pdata[i], field);
  return count;
}

static bool raise_missing_initial_error(const CoupledSystem *system, int field, int order, int count) {
  const PendingTerm *equation = find_leading_equation(system, field, system->problem->time_axis);
  return error_set_at(system->builder->error, equation->location,
                      "missing initial condition: '%s' is of order %d in time and has %d in -initial and -terminal",
                      get_field_name(system, field), order, count);
}

// Marks the fields of `pending`, and returns whether any was unmarked.
static bool mark_fields(const CoupledSystem *system, const PendingTerm *pending, bool *marked) {
  bool changed = false;
  for (guint k = 0; k < pending->channels->len; k++) {
    int field = pending_term_get_channel(system->builder, pending, k).field;
    changed |= !marked[field];
    marked[field] = true;
  }
  return changed;
}

// Structural observability: a condition on a field constrains only the fields that drive it, so the right total count
// is not sufficient.
static bool check_observability(const CoupledSystem *system, const GPtrArray *conditions, const int *orders) {
  const GPtrArray *equations = system->pending_terms[TERM_EQUATION];
  int time = system->problem->time_axis;
  g_autofree bool *observed = g_new0(bool, system->problem->field_count);
  for (guint i = 0; i < conditions->len; i++) mark_fields(system, conditions->pdata[i], observed);
  for (bool changed = true; changed;) {
    changed = false;
    for (guint i = 0; i < equations->len; i++) {
      const PendingTerm *equation = equations->pdata[i];
      bool algebraic = get_term_order(system->builder, equation, ANY_FIELD, time) == 0, drives = false;
      for (guint k = 0; k < equation->channels->len; k++) {
        Channel channel = pending_term_get_channel(system->builder, equation, k);
        drives |= observed[channel.field] && (algebraic || channel_get_order(channel, time) == orders[channel.field]);
      }
      if (drives) changed |= mark_fields(system, equation, observed);
    }
  }
  for (guint i = 0; i < system->fields->len; i++) {
    int field = get_field(system, i);
    if (orders[field] > 0 && !observed[field]) return raise_missing_initial_error(system, field, orders[field], 0);
  }
  return true;
}

static bool raise_extra_initial_error(const CoupledSystem *system, const GPtrArray *conditions, int field, int order) {
  guint last = conditions->len - 1;
  while (!uses_field(system, conditions->pdata[last], field)) last--;
  return error_set_at(system->builder->error, ((const PendingTerm *)conditions->pdata[last])->location,
                      "too many initial conditions: '%s' is of order %d in time and has %d in -initial and -terminal",
                      get_field_name(system, field), order, count_terms_using(system, conditions, field));
}

static bool check_independent(const CoupledSystem *system, const GPtrArray *conditions) {
  g_autoptr(GHashTable) seen = g_hash_table_new(nullptr, nullptr);
  for (guint i = 0; i < conditions->len; i++) {
    const PendingTerm *pending = conditions->pdata[i];
    int key = get_condition_key(system->builder, pending);
    if (key < 0 || g_hash_table_add(seen, GINT_TO_POINTER(key))) continue;
    return error_set_at(system->builder->error, pending->location,
                        "too many initial conditions: an earlier one already sets '%s' at this order in time",
                        get_field_name(system, pending_term_get_channel(system->builder, pending, 0).field));
  }
  return true;
}

static bool check_initial_conditions(const CoupledSystem *system, const int *orders) {
  g_autoptr(GPtrArray) conditions = g_ptr_array_copy(system->pending_terms[TERM_INITIAL], nullptr, nullptr);
  g_ptr_array_extend(conditions, system->pending_terms[TERM_TERMINAL], nullptr, nullptr);
  int min_count = count_required_conditions(system, system->problem->time_axis, 1),
      max_count = system->problem->unknown_count, condition_count = conditions->len;
  for (guint i = 0; i < system->fields->len; i++) max_count += orders[get_field(system, i)];
  for (guint i = 0; (condition_count < min_count || condition_count > max_count) && i < system->fields->len; i++) {
    int field = get_field(system, i), count = count_terms_using(system, conditions, field);
    if (condition_count < min_count && count < orders[field])
      return raise_missing_initial_error(system, field, orders[field], count);
    if (condition_count > max_count && count > orders[field])
      return raise_extra_initial_error(system, conditions, field, orders[field]);
  }
  if (condition_count < min_count) {
    return error_set_at(system->builder->error,
                        ((const PendingTerm *)system->pending_terms[TERM_EQUATION]->pdata[0])->location,
                        "missing initial condition: these equations need %d and have %d", min_count, condition_count);
  }
  return check_independent(system, system->pending_terms[TERM_INITIAL]) &&
         check_independent(system, system->pending_terms[TERM_TERMINAL]) &&
         check_observability(system, conditions, orders);
}

// Boundary conditions

static bool is_on_side(const PendingTerm *pending, BoxSide side) {
  return pending->term.axis == side.axis && pending->term.side == side.end;
}

// Whether `pending` uses a field that is not of first order along `axis`: a condition on the pressure does not replace
// one on the velocity.
static bool counts_as_elliptic_condition(const CoupledSystem *system, const PendingTerm *pending, int axis) {
  for (guint k = 0; k < pending->channels->len; k++) {
    if (system->problem->fields[pending_term_get_channel(system->builder, pending, k).field].orders[axis] != 1)
      return true;
  }
  return false;
}

// Returns the part of the side of `pending` that no earlier term with the same key covers, and adds it to `covered`.
static Expr cover_new_part(const CoupledSystem *system, const PendingTerm *pending, GHashTable *covered) {
  Graph *graph = system->problem->graph;
  Expr part = term_get_indicator(system->problem, &pending->term);
  int key = get_condition_key(system->builder, pending);
  if (key < 0) return part;
  gpointer earlier;
  if (!g_hash_table_lookup_extended(covered, GINT_TO_POINTER(key), nullptr, &earlier))
    earlier = GINT_TO_POINTER(expr_constant(graph, 0));
  g_hash_table_insert(covered, GINT_TO_POINTER(key),
                      GINT_TO_POINTER(EXPR_APPLY(graph, OR, GPOINTER_TO_INT(earlier), part)));
  return EXPR_APPLY(graph, AND, part, EXPR_APPLY(graph, NOT, GPOINTER_TO_INT(earlier)));
}

// Returns the indicator of the part of `side` that is not free and has fewer than `required` conditions on `field` or,
// for ANY_FIELD, elliptic conditions.
static Expr build_deficient_part(const CoupledSystem *system, BoxSide side, int field, int required) {
  Graph *graph = system->problem->graph;
  const GPtrArray *conditions = system->pending_terms[TERM_BOUNDARY];
  g_autoptr(GHashTable) covered = g_hash_table_new(nullptr, nullptr);  // by key, the part already counted
  Expr count = expr_constant(graph, 0);
  for (guint i = 0; i < conditions->len; i++) {
    const PendingTerm *pending = conditions->pdata[i];
    if (!is_on_side(pending, side)) continue;
    if (field == ANY_FIELD ? counts_as_elliptic_condition(system, pending, side.axis)
                           : uses_field(system, pending, field)) {
      count = expr_add(graph, count, cover_new_part(system, pending, covered));
    }
  }
  Expr not_free = EXPR_APPLY(graph, NOT, system->builder->free_parts[2 * side.axis + side.end]);
  return EXPR_APPLY(graph, AND, not_free, EXPR_APPLY(graph, LESS, count, expr_constant(graph, required)));
}

static bool raise_missing_boundary_error(const CoupledSystem *system, BoxSide side, Expr part, int field,
                                         const char *reason) {
  g_autofree char *name = side_format_name(system->problem, side);
  bool is_whole_side =
      expr_is_constant(system->problem->graph, condition_simplify_by_sampling(system->problem, part), nullptr);
  return error_set_at(
      system->builder->error, find_leading_equation(system, field, side.axis)->location,
      "missing boundary condition for '%s' on %s %s: %s; add a -boundary, or mark the side \"%s: free\"",
      get_field_name(system, field), is_whole_side ? "the side" : "part of the side", name, reason, name);
}

// Returns the field of the highest order along `axis`.
static int find_leading_field(const CoupledSystem *system, int axis) {
  const Field *fields = system->problem->fields;
  int leading = get_field(system, 0);
  for (guint i = 1; i < system->fields->len; i++) {
    if (fields[get_field(system, i)].orders[axis] > fields[leading].orders[axis]) leading = get_field(system, i);
  }
  return leading;
}

// A field of order 2m along an axis needs m conditions at each end.
static bool check_elliptic_side(const CoupledSystem *system, BoxSide side) {
  const Problem *problem = system->problem;
  int required = count_required_conditions(system, side.axis, 2);
  Expr part = required > 0 ? build_deficient_part(system, side, ANY_FIELD, required) : expr_constant(problem->graph, 0);
  if (!condition_holds_anywhere(problem, part)) return true;
  int field = find_leading_field(system, side.axis);
  for (int i = (int)system->fields->len - 1; i >= 0; i--) {
    int candidate = get_field(system, i), candidate_required = problem->fields[candidate].orders[side.axis] / 2;
    if (condition_holds_anywhere(problem, build_deficient_part(system, side, candidate, candidate_required)))
      field = candidate;
  }
  int order = problem->fields[field].orders[side.axis];
  g_autofree char *reason = g_strdup_printf("it is of order %d in %s and needs %d on each side", order,
                                            problem->axes[side.axis].name, order / 2);
  return raise_missing_boundary_error(system, side, part, field, reason);
}

// For an equation a u_t + b u_x + ... = 0 whose only derivatives are first derivatives of `field`, returns b/a if that
// depends on the coordinates alone; otherwise EXPR_NONE.
static Expr build_advection_velocity(const CoupledSystem *system, const PendingTerm *equation, int field, int axis) {
  Graph *graph = system->problem->graph;
  Expr time_coefficient = EXPR_NONE, space_coefficient = EXPR_NONE;
  for (guint k = 0; k < equation->channels->len; k++) {
    Channel channel = pending_term_get_channel(system->builder, equation, k);
    bool is_spatial = channel_get_order(channel, axis) > 0,
         is_temporal = channel_get_order(channel, system->problem->time_axis) > 0;
    if (!is_spatial && !is_temporal) continue;
    if (channel.field != field || channel.order > 1) return EXPR_NONE;
    *(is_spatial ? &space_coefficient : &time_coefficient) = pending_term_get_coefficient(system->builder, equation, k);
  }
  if (time_coefficient == EXPR_NONE || space_coefficient == EXPR_NONE) return EXPR_NONE;
  Expr velocity = expr_divide(graph, space_coefficient, time_coefficient);
  return expr_uses_fields(graph, velocity) ? EXPR_NONE : velocity;
}

// Returns the indicator of the inflow part of `side`. `backwards` reverses time.
static Expr build_inflow_part(const Problem *problem, BoxSide side, Expr velocity, bool backwards) {
  Graph *graph = problem->graph;
  Expr inward = expr_multiply(graph, expr_constant(graph, side.end == backwards ? 1 : -1), velocity);
  Expr interior_speed = EXPR_APPLY(graph, ABS, side_substitute_coordinate(problem, side, INFLOW_PROBE_OFFSET, inward));
  return EXPR_APPLY(graph, LESS, expr_multiply(graph, expr_constant(graph, INFLOW_THRESHOLD), interior_speed),
                    side_substitute_coordinate(problem, side, 0, inward));
}

// Sets `known` if the advection velocity of the first-order `field` along `axis` is known, and then requires a
// condition on the inflow boundary.
static bool check_inflow(const CoupledSystem *system, int field, int axis, bool *known) {
  const Problem *problem = system->problem;
  Expr velocity = build_advection_velocity(system, find_leading_equation(system, field, axis), field, axis);
  *known = velocity != EXPR_NONE;
  bool backwards = *known && count_terms_using(system, system->pending_terms[TERM_TERMINAL], field) > 0;
  for (int end = 0; *known && end < 2; end++) {
    BoxSide side = {axis, end};
    Expr deficient = build_deficient_part(system, side, field, 1);
    Expr part = EXPR_APPLY(problem->graph, AND, deficient, build_inflow_part(problem, side, velocity, backwards));
    if (condition_holds_anywhere(problem, part))
      return raise_missing_boundary_error(system, side, part, field, "the flow enters there");
  }
  return true;
}

// With constant leading coefficients the equations cannot degenerate at a side, as Bessel's equation does, so they need
// the full count of conditions.
static bool has_constant_leading_terms(const CoupledSystem *system, int axis, int order) {
  const GPtrArray *equations = system->pending_terms[TERM_EQUATION];
  for (guint i = 0; i < equations->len; i++) {
    const PendingTerm *equation = equations->pdata[i];
    for (guint k = 0; k < equation->channels->len; k++) {
      if (channel_get_order(pending_term_get_channel(system->builder, equation, k), axis) != order) continue;
      if (!expr_is_constant(system->problem->graph, pending_term_get_coefficient(system->builder, equation, k),
                            nullptr))
        return false;
    }
  }
  return true;
}

// Counts both ends of `axis` together: at least one condition, and as many as the order where that is certain.
static bool check_axis_total(const CoupledSystem *system, int axis, int point_count) {
  const Problem *problem = system->problem;
  const Expr *free_parts = &system->builder->free_parts[2 * axis];
  if (problem->region_groups && cut_boundary_intersects(system->builder, problem->free_boundary)) return true;
  if (!expr_is_zero(problem->graph, free_parts[0]) || !expr_is_zero(problem->graph, free_parts[1])) return true;
  int field = find_leading_field(system, axis), order = problem->fields[field].orders[axis],
      condition_count = point_count;
  const GPtrArray *conditions = system->pending_terms[TERM_BOUNDARY];
  for (guint i = 0; i < conditions->len; i++) {
    const Term *term = &((const PendingTerm *)conditions->pdata[i])->term;
    condition_count += term->axis == axis || term_has_no_side(term);
  }
  int required = count_required_conditions(system, axis, 1);
  if (condition_count >= required) return true;
  bool is_simple = system->fields->len == 1 || (order == 1 && problem->space_count == 1);
  if (!is_simple || !has_constant_leading_terms(system, axis, order)) required = 1;
  return condition_count >= required ||
         error_set_at(system->builder->error, find_leading_equation(system, field, axis)->location,
                      "missing boundary condition for '%s': along %s the problem needs %d and has %d; add a -boundary, "
                      "make the axis -periodic, or mark a side 'free'",
                      get_field_name(system, field), problem->axes[axis].name, required, condition_count);
}

static bool check_axis(const CoupledSystem *system, int axis) {
  const Problem *problem = system->problem;
  // A -point replaces a boundary condition in 1-D, and in an overdetermined system such as grad(u) = f.
  bool includes_points = problem->space_count == 1 || system->pending_terms[TERM_EQUATION]->len > system->fields->len;
  int surplus_constraints = MAX(0, problem->constraint_count - problem->unknown_count);
  int point_count = includes_points ? (int)system->pending_terms[TERM_POINT]->len + surplus_constraints : 0;
  if (problem->space_count == 1 && point_count > 0) return check_axis_total(system, axis, point_count);
  if (!check_elliptic_side(system, (BoxSide){axis, 0}) || !check_elliptic_side(system, (BoxSide){axis, 1}))
    return false;
  bool all_known = true;
  for (guint i = 0; i < system->fields->len; i++) {
    int field = get_field(system, i), order = problem->fields[field].orders[axis];
    bool known = order == 0;
    if (order == 1 && !check_inflow(system, field, axis, &known)) return false;
    all_known &= known;
  }
  return all_known || check_axis_total(system, axis, point_count);
}

// Returns the number of conditions on `field` (or ANY_FIELD), as a function on the cut boundary.
static Expr count_on_cut(const CoupledSystem *system, int field) {
  Expr count = expr_constant(system->problem->graph, 0);
  for (guint i = 0; i < system->pending_terms[TERM_BOUNDARY]->len; i++) {
    const PendingTerm *pending = system->pending_terms[TERM_BOUNDARY]->pdata[i];
    if (term_has_no_side(&pending->term) && (field == ANY_FIELD || uses_field(system, pending, field)))
      count = expr_add(system->problem->graph, count, pending->term.where);
  }
  return count;
}

// Returns the indicator of the inflow part of the cut boundary; 0 unless `field` is of first order with a known
// velocity.
static Expr build_inflow_on_cut(const CoupledSystem *system, int field) {
  const Problem *problem = system->problem;
  Graph *graph = problem->graph;
  const Expr zero = expr_constant(graph, 0);
  Expr outward = zero, squared_speed = zero;
  for (int axis = 0; axis < problem->space_count; axis++) {
    const int order = problem->fields[field].orders[axis];
    const Expr velocity =
        order ? build_advection_velocity(system, find_leading_equation(system, field, axis), field, axis) : zero;
    if (velocity == EXPR_NONE) return zero;
    outward = expr_add(graph, outward, expr_multiply(graph, velocity, problem_get_normal(problem, axis)));
    squared_speed = expr_add(graph, squared_speed, expr_multiply(graph, velocity, velocity));
  }
  const bool backwards = count_terms_using(system, system->pending_terms[TERM_TERMINAL], field) > 0;
  return EXPR_APPLY(
      graph, LESS, EXPR_APPLY(graph, SQRT, squared_speed),
      expr_multiply(graph, expr_constant(graph, backwards ? MAX_INFLOW_OBLIQUITY : -MAX_INFLOW_OBLIQUITY), outward));
}

static bool check_count_on_cut(const CoupledSystem *system, int field, Expr count, Expr required) {
  Error cause;
  return boundary_check_condition_count(system->problem, system->builder->cut_rule, count, required, &cause) ||
         error_set_at(system->builder->error, find_leading_equation(system, field, 0)->location, "%s", cause.message);
}

// A cut boundary needs as many conditions as the axis that needs the most.
static bool check_cut_boundary(const CoupledSystem *system) {
  int required = 0;
  for (int axis = 0; axis < system->problem->space_count; axis++)
    required = MAX(required, count_required_conditions(system, axis, 2));
  if (!check_count_on_cut(system, find_leading_field(system, 0), count_on_cut(system, ANY_FIELD),
                          expr_constant(system->problem->graph, required)))
    return false;
  for (guint i = 0; i < system->fields->len; i++) {
    const int field = get_field(system, i);
    if (!check_count_on_cut(system, field, count_on_cut(system, field), build_inflow_on_cut(system, field)))
      return false;
  }
  return true;
}

// Coupled systems, by union-find

static int find_root(int *parents, int field) {
  while (parents[field] != field) field = parents[field] = parents[parents[field]];
  return field;
}

// Returns [field_count] the lowest field index in the coupled system of each field. The caller frees it.
static int *label_components(const ProblemBuilder *builder) {
  int *parents = g_new(int, builder->problem->field_count);
  for (int field = 0; field < builder->problem->field_count; field++) parents[field] = field;
  for (guint i = 0; i < builder->pending_terms->len; i++) {
    const PendingTerm *pending = builder_get_term(builder, i);
    for (guint k = 1; k < pending->channels->len; k++) {
      int a = find_root(parents, pending_term_get_channel(builder, pending, 0).field);
      int b = find_root(parents, pending_term_get_channel(builder, pending, k).field);
      parents[MAX(a, b)] = MIN(a, b);
    }
  }
  for (int field = 0; field < builder->problem->field_count; field++) parents[field] = parents[parents[field]];
  return parents;
}

static void clear_system(CoupledSystem *system) {
  g_array_unref(system->fields);
  for (int kind = 0; kind < TERM_KIND_COUNT; kind++) g_ptr_array_unref(system->pending_terms[kind]);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(CoupledSystem, clear_system)

static CoupledSystem collect_system(ProblemBuilder *builder, const int *labels, int label) {
  CoupledSystem system = {builder, builder->problem, .fields = g_array_new(false, false, sizeof(int))};
  for (int field = label; field < builder->problem->field_count; field++) {
    if (labels[field] == label) g_array_append_val(system.fields, field);
  }
  for (int kind = 0; kind < TERM_KIND_COUNT; kind++) system.pending_terms[kind] = g_ptr_array_new();
  for (guint i = 0; i < builder->pending_terms->len; i++) {
    PendingTerm *pending = builder_get_term(builder, i);
    if (labels[pending_term_get_channel(builder, pending, 0).field] == label)
      g_ptr_array_add(system.pending_terms[pending->term.kind], pending);
  }
  return system;
}

static bool check_system(const CoupledSystem *system, const int *time_orders) {
  const Problem *problem = system->problem;
  if (!check_equations(system)) return false;
  if (problem->data) return true;
  if (time_orders && !check_initial_conditions(system, time_orders)) return false;
  if (problem->region_groups && !check_cut_boundary(system)) return false;
  for (int axis = 0; axis < problem->space_count; axis++) {
    if (problem->axes[axis].periodic || problem->mesh_groups) continue;
    bool ok = check_axis(system, axis);
    if (!scope_check_size(&system->builder->scope, system->builder->start) || !ok) return false;
  }
  return true;
}

bool builder_check_well_posedness(ProblemBuilder *builder) {
  g_autofree int *labels = label_components(builder);
  g_autofree int *time_orders = builder->problem->time_axis >= 0 ? builder_compute_time_orders(builder) : nullptr;
  for (int field = 0; field < builder->problem->field_count; field++) {
    if (labels[field] != field) continue;
    g_auto(CoupledSystem) system = collect_system(builder, labels, field);
    if (!check_system(&system, time_orders)) return false;
  }
  return true;
}
