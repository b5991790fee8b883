#include "language/control/control.h"

#include <math.h>
#include <string.h>

#include "problem/view.h"

// What an expression may depend on besides time and the states.
typedef enum { USES_AXES, USES_CONTROLS, USES_GRADIENT } AllowedVariables;

bool builder_detect_control(ProblemBuilder *builder) {
  static const StatementKind REQUIRED[] = {STATEMENT_STATE, STATEMENT_CONTROL, STATEMENT_TIME, STATEMENT_DYNAMICS,
                                           STATEMENT_START};
  static const StatementKind INCOMPATIBLE[] = {STATEMENT_FIELDS,   STATEMENT_EQUATION,  STATEMENT_INITIAL,
                                               STATEMENT_TERMINAL, STATEMENT_POINT,     STATEMENT_REGION,
                                               STATEMENT_UNKNOWN,  STATEMENT_DATA,      STATEMENT_CONSTRAINT,
                                               STATEMENT_COMPLEX,  STATEMENT_PARAMETER, STATEMENT_COORDINATES};
  const Syntax *control_item = nullptr;
  for (StatementKind kind = STATEMENT_STATE; !control_item && kind < STATEMENT_KIND_COUNT; kind++)
    control_item = builder_get_first_item(builder, kind);
  if (!control_item) return true;
  for (size_t i = 0; i < G_N_ELEMENTS(INCOMPATIBLE); i++) {
    const Syntax *item = builder_get_first_item(builder, INCOMPATIBLE[i]);
    if (!item) continue;
    return error_set_at(builder->error, item->location,
                        "-%s is not allowed in a control problem, and -%s makes this one",
                        statement_get_name(INCOMPATIBLE[i]), control_item->location.statement->name);
  }
  for (size_t i = 0; i < G_N_ELEMENTS(REQUIRED); i++) {
    if (builder_get_first_item(builder, REQUIRED[i])) continue;
    return error_set_at(builder->error, control_item->location, "a control problem needs -%s",
                        statement_get_name(REQUIRED[i]));
  }
  builder->problem->control = g_new0(Control, 1);
  return true;
}

static void allocate_control(Problem *problem) {
  Control *control = problem->control;
  const int states = problem->space_count;
  control->states = g_new(Expr, states + 1);
  control->gradient = g_new(Expr, states);
  control->drift = g_new(Expr, states);
  control->start = g_new0(double, states);
  control->start_variance = g_new0(double, states);
  for (int i = 0; i <= states; i++) control->states[i] = expr_axis(problem->graph, i);
  for (int i = 0; i < states; i++) {
    control->gradient[i] = expr_channel(problem->graph, (Channel){.order = 1, .axes = {i}});
    control->drift[i] = EXPR_NONE;
  }
  control->controls = g_new(Expr, control->count);
  control->feedback = g_new(Expr, control->count);
  control->low = g_new(double, control->count);
  control->high = g_new(double, control->count);
  for (int j = 0; j < control->count; j++) {
    control->controls[j] = expr_channel(problem->graph, (Channel){.field = 1 + j});
    control->feedback[j] = EXPR_NONE;
    control->low[j] = -INFINITY;
    control->high[j] = INFINITY;
  }
}

int control_get_index(const Problem *problem, Expr e) {
  Channel channel;
  return expr_is_channel(problem->graph, e, &channel) && channel.order == 0 ? channel.field - 1 : -1;
}

static bool is_allowed(const Problem *problem, AllowedVariables allowed, Expr leaf) {
  Channel channel = {};
  expr_is_channel(problem->graph, leaf, &channel);
  if (allowed == USES_CONTROLS) return control_get_index(problem, leaf) >= 0;
  return allowed == USES_GRADIENT && channel.field == 0 && channel.order == 1 && channel.axes[0] != problem->time_axis;
}

static bool expand_and_check_variables(ProblemBuilder *builder, Location location, AllowedVariables allowed, Expr e,
                                       Expr *expanded) {
  static const char *const DESCRIPTIONS[] = {[USES_AXES] = "time and the states",
                                             [USES_CONTROLS] = "time, the states and the controls",
                                             [USES_GRADIENT] = "time, the states and grad(Phi)"};
  if (!builder_check_no_reductions(builder, location, e) ||
      !expand_real_expression(&builder->scope, location, e, nullptr, expanded))
    return false;
  g_autoptr(GArray) leaves = expr_collect_channels(builder->graph, 1, expanded);
  for (guint i = 0; i < leaves->len; i++) {
    const Expr leaf = g_array_index(leaves, Expr, i);
    if (is_allowed(builder->problem, allowed, leaf)) continue;
    g_autofree char *name = problem_format_expression(builder->problem, leaf);
    return error_set_at(builder->error, location, "-%s may depend on %s, but not on %s'%s'", location.statement->name,
                        DESCRIPTIONS[allowed], control_get_index(builder->problem, leaf) >= 0 ? "the control " : "",
                        name);
  }
  return true;
}

// Dynamics

// Evaluates the left side of -dynamics, such as `x_t` or `z_t[2]`, to the states whose time derivatives it names.
static bool evaluate_rate_states(ProblemBuilder *builder, const Syntax *left, Value *states) {
  const Problem *problem = builder->problem;
  const Syntax *name = left;
  while (name->kind == SYNTAX_CALL && name->count == 2 && g_str_equal(name->name, "each")) name = name->children[1];
  if (name->kind == SYNTAX_INDEX) name = name->children[0];
  g_autofree char *suffix = g_strconcat("_", problem->axes[problem->time_axis].name, nullptr);
  const bool is_rate = name->kind == SYNTAX_NAME && g_str_has_suffix(name->name, suffix);
  g_autofree char *base = is_rate ? g_strndup(name->name, strlen(name->name) - strlen(suffix)) : nullptr;
  const Symbol *symbol = base ? scope_find(&builder->scope, base) : nullptr;
  if (!symbol || symbol->kind != SYMBOL_AXIS || g_str_equal(base, suffix + 1)) {
    return error_set_at(builder->error, left->location, "expected the rate of a state, such as %s%s",
                        problem->axes[0].name, suffix);
  }
  const Binding rate = {name->name, symbol->value, nullptr};
  builder->scope.bindings = &rate;
  const bool ok = evaluate_syntax(&builder->scope, left, states);
  builder->scope.bindings = nullptr;
  return ok;
}

static bool read_dynamics(ProblemBuilder *builder, const Syntax *item) {
  const Problem *problem = builder->problem;
  Value states, rates;
  if (!builder_check_assignment(builder, item, "x_t = a") ||
      !evaluate_rate_states(builder, item->children[0], &states) ||
      !builder_evaluate_broadcast(builder, item->children[1], states.size, &rates)) {
    return false;
  }
  for (int i = 0, axis = 0; i < states.size; i++) {
    expr_is_axis(builder->graph, value_get_component(states, i), &axis);
    Expr *drift = &problem->control->drift[axis];
    if (*drift != EXPR_NONE) {
      return error_set_at(builder->error, item->location, "the state '%s' already has dynamics",
                          problem->axes[axis].name);
    }
    if (!expand_and_check_variables(builder, item->children[1]->location, USES_CONTROLS, value_get_component(rates, i),
                                    drift))
      return false;
  }
  return true;
}

static bool check_states(ProblemBuilder *builder) {
  const Problem *problem = builder->problem;
  bool has_bounded_state = false;
  problem->control->has_domain = true;
  for (const Axis *axis = problem->axes; axis < problem->axes + problem->space_count; axis++) {
    has_bounded_state |= isfinite(axis->low) && !axis->periodic;
    problem->control->has_domain &= isfinite(axis->low) != 0;
    if (!axis->periodic || isfinite(axis->low)) continue;
    return error_set_at(builder->error, builder_get_first_item(builder, STATEMENT_PERIODIC)->location,
                        "the periodic state '%s' needs a range in -domain", axis->name);
  }
  for (int i = 0; i < problem->space_count; i++) {
    const char *name = problem->axes[i].name;
    if (problem->control->drift[i] == EXPR_NONE) {
      return error_set_at(builder->error, scope_find(&builder->scope, name)->location,
                          "the state '%s' has no dynamics; add -dynamics \"%s_%s = ...\"", name, name,
                          problem->axes[problem->time_axis].name);
    }
    if (has_bounded_state && !isfinite(problem->axes[i].low)) {
      return error_set_at(builder->error, builder_get_first_item(builder, STATEMENT_DOMAIN)->location,
                          "-domain has no range for the state '%s'", name);
    }
  }
  return true;
}

// Costs, initial distribution, bounds, feedback and noise

static bool read_cost(ProblemBuilder *builder, StatementKind kind, AllowedVariables allowed, Expr *cost) {
  *cost = expr_constant(builder->graph, 0);
  for (guint i = 0; i < builder->items[kind]->len; i++) {
    const Syntax *item = builder->items[kind]->pdata[i];
    Expr part;
    if (!evaluate_scalar(&builder->scope, item, "a cost", &part) ||
        !expand_and_check_variables(builder, item->location, allowed, part, &part)) {
      return false;
    }
    *cost = expr_add(builder->graph, *cost, part);
  }
  return true;
}

static bool read_costs(ProblemBuilder *builder) {
  const Problem *problem = builder->problem;
  Control *control = problem->control;
  if (!read_cost(builder, STATEMENT_RUNNING_COST, USES_CONTROLS, &control->running_cost) ||
      !read_cost(builder, STATEMENT_TERMINAL_COST, USES_AXES, &control->terminal_cost)) {
    return false;
  }
  control->terminal_cost =
      side_substitute_coordinate(problem, (BoxSide){problem->time_axis, 1}, 0, control->terminal_cost);
  return true;
}

static bool read_state_constants(ProblemBuilder *builder, StatementKind kind, double *numbers) {
  const Syntax *item = builder_get_first_item(builder, kind);
  return !item || (builder_check_single_item(builder, kind) &&
                   builder_evaluate_constants(builder, item, builder->problem->space_count, numbers));
}

static bool read_uniform_start(ProblemBuilder *builder, const Syntax *range) {
  const Problem *problem = builder->problem;
  Control *control = problem->control;
  const Syntax *variance = builder_get_first_item(builder, STATEMENT_START_VARIANCE);
  if (variance)
    return error_set_at(builder->error, variance->location,
                        "a -start that is a range is uniform, and takes no variance");
  g_autofree double *low = g_new(double, problem->space_count), *high = g_new(double, problem->space_count);
  if (!builder_check_single_item(builder, STATEMENT_START) ||
      !builder_evaluate_constants(builder, range->children[0], problem->space_count, low) ||
      !builder_evaluate_constants(builder, range->children[1], problem->space_count, high))
    return false;
  control->uniform_start = true;
  for (int i = 0; i < problem->space_count; i++) {
    if (low[i] > high[i] || low[i] < problem->axes[i].low || high[i] > problem->axes[i].high) {
      return error_set_at(builder->error, range->location, "the start of '%s' is %s", problem->axes[i].name,
                          low[i] > high[i] ? "reversed" : "not all inside the -domain");
    }
    control->start[i] = (low[i] + high[i]) / 2;
    control->start_variance[i] = (high[i] - low[i]) * (high[i] - low[i]) / 12;
  }
  return true;
}

static bool read_start(ProblemBuilder *builder) {
  const Problem *problem = builder->problem;
  Control *control = problem->control;
  if (builder_get_first_item(builder, STATEMENT_START)->kind == SYNTAX_RANGE)
    return read_uniform_start(builder, builder_get_first_item(builder, STATEMENT_START));
  if (!read_state_constants(builder, STATEMENT_START, control->start) ||
      !read_state_constants(builder, STATEMENT_START_VARIANCE, control->start_variance)) {
    return false;
  }
  for (int i = 0; i < problem->space_count; i++) {
    const Axis *axis = &problem->axes[i];
    if (control->start_variance[i] < 0) {
      return error_set_at(builder->error, builder_get_first_item(builder, STATEMENT_START_VARIANCE)->location,
                          "the variance of '%s' is negative", axis->name);
    }
    if (control->start[i] < axis->low || control->start[i] > axis->high) {
      return error_set_at(builder->error, builder_get_first_item(builder, STATEMENT_START)->location,
                          "the start is outside the -domain: %s = %g is not in %g..%g", axis->name, control->start[i],
                          axis->low, axis->high);
    }
  }
  return true;
}

static bool evaluate_controls(ProblemBuilder *builder, const Syntax *syntax, Value *controls) {
  if (!evaluate_syntax(&builder->scope, syntax, controls)) return false;
  for (int i = 0; i < controls->size; i++) {
    if (control_get_index(builder->problem, value_get_component(*controls, i)) >= 0) continue;
    return error_set_at(builder->error, syntax->location, "-%s needs a control on the left of '='",
                        syntax->location.statement->name);
  }
  return true;
}

static bool read_bounds(ProblemBuilder *builder, const Syntax *item) {
  Control *control = builder->problem->control;
  Value controls;
  if (!builder_check_assignment(builder, item, "a = -1..1") ||
      !evaluate_controls(builder, item->children[0], &controls))
    return false;
  const Syntax *range = item->children[1];
  if (range->kind != SYNTAX_RANGE)
    return error_set_at(builder->error, range->location, "expected a range, as in a = -1..1");
  g_autofree double *low = g_new(double, controls.size), *high = g_new(double, controls.size);
  if (!builder_evaluate_constants(builder, range->children[0], controls.size, low) ||
      !builder_evaluate_constants(builder, range->children[1], controls.size, high)) {
    return false;
  }
  for (int i = 0; i < controls.size; i++) {
    const int j = control_get_index(builder->problem, value_get_component(controls, i));
    if (isfinite(control->low[j]) || low[i] > high[i]) {
      return error_set_at(builder->error, item->location, "the bounds of '%s' are %s", control->names[j],
                          low[i] > high[i] ? "reversed" : "given twice");
    }
    control->low[j] = low[i];
    control->high[j] = high[i];
  }
  return true;
}

static bool read_feedback(ProblemBuilder *builder, const Syntax *item) {
  Control *control = builder->problem->control;
  Value controls, values;
  if (!builder_check_assignment(builder, item, "a = -Phi_x") ||
      !evaluate_controls(builder, item->children[0], &controls) ||
      !builder_evaluate_broadcast(builder, item->children[1], controls.size, &values)) {
    return false;
  }
  for (int i = 0; i < controls.size; i++) {
    const int j = control_get_index(builder->problem, value_get_component(controls, i));
    if (control->feedback[j] != EXPR_NONE) {
      return error_set_at(builder->error, item->location, "-feedback gives '%s' twice", control->names[j]);
    }
    if (!expand_and_check_variables(builder, item->children[1]->location, USES_GRADIENT, value_get_component(values, i),
                                    &control->feedback[j]))
      return false;
  }
  return true;
}

static bool check_noise_shape(const ProblemBuilder *builder, const Syntax *item, Value value) {
  const int states = builder->problem->space_count;
  if (value.rank == 2 && value.size != states * value.columns) {
    return error_set_at(builder->error, item->location,
                        "the noise matrix needs a row for each of the %d states, and has %d", states,
                        value.size / value.columns);
  }
  return value.rank != 1 || value.size == states ||
         error_set_at(builder->error, item->location,
                      "a diagonal noise needs an entry for each of the %d states, and has %d", states, value.size);
}

// -noise is a scalar, the diagonal of σ, or the whole matrix.
bool read_noise(ProblemBuilder *builder) {
  Control *control = builder->problem->control;
  const Syntax *item = builder_get_first_item(builder, STATEMENT_NOISE);
  Value value = value_from_number(&builder->scope, 0);
  if (!builder_check_single_item(builder, STATEMENT_NOISE)) return false;
  if (item && (!evaluate_syntax(&builder->scope, item, &value) || !check_noise_shape(builder, item, value)))
    return false;
  control->diagonal = value.rank < 2;
  const int entry_count = control->diagonal ? builder->problem->space_count : value.size;
  control->noise = g_new(Expr, entry_count);
  for (int i = 0; i < entry_count; i++) {
    if (!expand_and_check_variables(builder, item ? item->location : builder->start, USES_AXES,
                                    value_get_component(value, i), &control->noise[i]))
      return false;
    if (!expr_is_zero(builder->graph, control->noise[i]))
      control->noise_count = control->diagonal ? entry_count : value.columns;
  }
  return true;
}

bool builder_read_control(ProblemBuilder *builder) {
  allocate_control(builder->problem);
  return builder_for_each_item(builder, STATEMENT_DYNAMICS, read_dynamics) && check_states(builder) &&
         read_noise(builder) && read_costs(builder) && read_start(builder) &&
         builder_for_each_item(builder, STATEMENT_BOUNDS, read_bounds) &&
         builder_for_each_item(builder, STATEMENT_FEEDBACK, read_feedback);
}
