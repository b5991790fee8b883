#include "control/rollout_formulas.h"

typedef struct RolloutSymbols {
  ValueFunction *phi;
  Graph *graph;
  PathLoss loss;
  int state_count;
  Expr *clock, *next_time_inputs, *costates, *factors, *feature_adjoints, *entry_adjoints;  // variables
  GArray *entries;
  Expr *mean_next_states;  // [state] z + f Δt
  Expr residual;           // EXPR_NONE until it is needed
  Expr scalars[2][SCALAR_COUNT];
} RolloutSymbols;

static const Expr *get_entries(const RolloutSymbols *symbols) { return (const Expr *)(void *)symbols->entries->data; }

static BatchFunction *compile_formula(const RolloutSymbols *symbols, const ExprGroup *outputs) {
  const ValueFunction *phi = symbols->phi;
  const ExprGroup *inputs = GROUPS(
      {CLOCK_COUNT, symbols->clock},
      {symbols->loss.clip_scale > 0 ? phi->time_input_count : 0, symbols->next_time_inputs}, VALUE_FUNCTION_GROUPS(phi),
      {phi->feature_count + 2, phi->outputs}, {phi->problem->control->noise_count, phi->closed_loop.noise_increments},
      {symbols->state_count, symbols->costates}, {FACTOR_COUNT, symbols->factors},
      {phi->feature_count, symbols->feature_adjoints}, {symbols->entries->len, symbols->entry_adjoints});
  return batch_function_create_uniform(symbols->graph, 4, inputs, outputs);
}

static Expr integrate_over_step(const RolloutSymbols *symbols, Expr e) {
  return expr_multiply(symbols->graph, symbols->clock[CLOCK_INTERVAL],
                       value_function_substitute_gradient(symbols->phi, e));
}

static void compile_steps(RolloutFormulas *formulas) {
  RolloutSymbols *symbols = formulas->symbols;
  const ValueFunction *phi = symbols->phi;
  const Control *control = phi->problem->control;
  Graph *graph = symbols->graph;
  const bool has_drift = !symbols->loss.random_walk;
  g_autofree Expr *next = g_new(Expr, symbols->state_count);
  for (int i = 0; i < symbols->state_count; i++) {
    symbols->mean_next_states[i] =
        has_drift ? expr_add(graph, control->states[i], integrate_over_step(symbols, phi->closed_loop.drift[i]))
                  : control->states[i];
    next[i] = expr_add(graph, symbols->mean_next_states[i], phi->closed_loop.diffusion[i]);
  }
  Expr *interior = symbols->scalars[0], *final = symbols->scalars[1];
  interior[SCALAR_VALUE] = final[SCALAR_VALUE] = phi->value;
  interior[SCALAR_COST] = integrate_over_step(symbols, phi->closed_loop.running_cost);
  interior[SCALAR_DECAY] = has_drift ? interior[SCALAR_COST] : integrate_over_step(symbols, control->hamiltonian);
  interior[SCALAR_CONTROL_VARIATE] = expr_dot(graph, symbols->state_count, phi->gradient, phi->closed_loop.diffusion);
  final[SCALAR_COST] = control->terminal_cost;
  final[SCALAR_DECAY] = final[SCALAR_CONTROL_VARIATE] = expr_constant(graph, 0);
  formulas->step[0] = compile_formula(symbols, GROUPS({SCALAR_COUNT, interior}, {symbols->state_count, next}));
  formulas->step[1] = compile_formula(symbols, GROUPS({SCALAR_COUNT, final}));
}

static bool depends_on_states(const RolloutSymbols *symbols, int count, const Expr *roots) {
  g_autoptr(GArray) nodes = expr_collect_nodes(symbols->graph, count, roots);
  for (guint i = 0; i < nodes->len; i++) {
    int axis;
    if (expr_is_axis(symbols->graph, g_array_index(nodes, Expr, i), &axis) && axis < symbols->state_count) return true;
  }
  return false;
}

RolloutFormulas *rollout_formulas_create(ValueFunction *phi, const PathLoss *loss, TraceDirections *directions) {
  RolloutFormulas *formulas = g_new0(RolloutFormulas, 1);
  RolloutSymbols *symbols = formulas->symbols = g_new(RolloutSymbols, 1);
  const int state_count = phi->problem->space_count;
  *symbols = (RolloutSymbols){phi,
                              phi->problem->graph,
                              *loss,
                              state_count,
                              .entries = g_array_sized_new(FALSE, FALSE, sizeof(Expr), 1),
                              .mean_next_states = g_new(Expr, state_count),
                              .residual = EXPR_NONE};
  *directions = value_function_build_directions(phi, symbols->entries);
  formulas->entry_count = (int)symbols->entries->len;
  formulas->has_state_dependent_entries = depends_on_states(symbols, formulas->entry_count, get_entries(symbols));
  symbols->clock = closed_loop_allocate_variables(&phi->closed_loop, CLOCK_COUNT);
  symbols->next_time_inputs = closed_loop_allocate_variables(&phi->closed_loop, phi->time_input_count);
  symbols->costates = closed_loop_allocate_variables(&phi->closed_loop, state_count);
  symbols->factors = closed_loop_allocate_variables(&phi->closed_loop, FACTOR_COUNT);
  symbols->feature_adjoints = closed_loop_allocate_variables(&phi->closed_loop, phi->feature_count);
  symbols->entry_adjoints = closed_loop_allocate_variables(&phi->closed_loop, formulas->entry_count);
  formulas->entries = compile_formula(symbols, GROUPS({formulas->entry_count, get_entries(symbols)}));
  compile_steps(formulas);
  return formulas;
}

void rollout_formulas_destroy(RolloutFormulas *formulas) {
  RolloutSymbols *symbols = formulas->symbols;
  for (int is_final = 0; is_final < 2; is_final++) {
    batch_function_destroy(formulas->step[is_final]);
    batch_function_destroy(formulas->residual[is_final]);
    batch_function_destroy(formulas->adjoint[is_final]);
  }
  batch_function_destroy(formulas->entries);
  batch_function_destroy(formulas->penalty_adjoint);
  batch_function_destroy(formulas->chain);
  g_array_unref(symbols->entries);
  void *allocations[] = {symbols->clock,
                         symbols->next_time_inputs,
                         symbols->costates,
                         symbols->factors,
                         symbols->feature_adjoints,
                         symbols->entry_adjoints,
                         symbols->mean_next_states,
                         symbols,
                         formulas};
  for (size_t i = 0; i < G_N_ELEMENTS(allocations); i++) g_free(allocations[i]);
}

static Expr get_residual(RolloutSymbols *symbols) {
  if (symbols->residual == EXPR_NONE) symbols->residual = value_function_build_hjb_residual(symbols->phi);
  return symbols->residual;
}

static Expr build_terminal_residual(const RolloutSymbols *symbols) {
  return expr_subtract(symbols->graph, symbols->phi->problem->control->terminal_cost, symbols->phi->value);
}

void rollout_formulas_add_residuals(RolloutFormulas *formulas) {
  RolloutSymbols *symbols = formulas->symbols;
  const int count = symbols->phi->feature_count + 2;
  g_autofree Expr *partials = g_new(Expr, count);
  for (int is_final = 0; is_final < 2; is_final++) {
    const Expr residual = is_final ? build_terminal_residual(symbols) : get_residual(symbols);
    expr_compute_gradient(symbols->graph, residual, count, symbols->phi->outputs, partials);
    formulas->residual[is_final] = compile_formula(symbols, GROUPS({1, &residual}, {count, partials}));
  }
}

// The adjoint

static Expr build_penalty(const RolloutSymbols *symbols, Expr e) {
  return symbols->loss.power == 1 ? EXPR_APPLY(symbols->graph, ABS, e) : expr_multiply(symbols->graph, e, e);
}

static Expr build_final_gradient_penalty(const RolloutSymbols *symbols) {
  Graph *graph = symbols->graph;
  const Control *control = symbols->phi->problem->control;
  g_autofree Expr *terminal_gradient = g_new(Expr, symbols->state_count);
  expr_compute_gradient(graph, control->terminal_cost, symbols->state_count, control->states, terminal_gradient);
  Expr sum = expr_constant(graph, 0);
  for (int i = 0; i < symbols->state_count; i++)
    sum = expr_add(graph, sum,
                   build_penalty(symbols, expr_subtract(graph, terminal_gradient[i], symbols->phi->gradient[i])));
  return sum;
}

// The control variate ∇B·σ ΔW, with the base B evaluated at the next time and at z + f Δt. Its mean is zero for any
// weights, and its gradient cancels most of the noise in the costates.
static Expr build_base_control_variate(const RolloutSymbols *symbols) {
  const ValueFunction *phi = symbols->phi;
  Graph *graph = symbols->graph;
  const int state_count = symbols->state_count;
  // The costates stand in for σ ΔW during the substitution, since σ is evaluated at the start of the step.
  g_autofree Expr *base_gradient = g_new(Expr, state_count), *variables = g_new(Expr, 2 * state_count),
                  *replacements = g_new(Expr, 2 * state_count);
  const Expr base =
      expr_substitute(graph, phi->terms.base, phi->time_input_count, phi->time_inputs, symbols->next_time_inputs);
  expr_compute_gradient(graph, base, state_count, phi->problem->control->states, base_gradient);
  for (int i = 0; i < state_count; i++) {
    variables[i] = phi->problem->control->states[i], replacements[i] = symbols->mean_next_states[i];
    variables[state_count + i] = symbols->costates[i], replacements[state_count + i] = phi->closed_loop.diffusion[i];
  }
  return expr_substitute(graph, expr_dot(graph, state_count, base_gradient, symbols->costates), 2 * state_count,
                         variables, replacements);
}

// The terms that depend on one time only. The BSDE term couples two, and enters through the factors.
static void build_local_terms(RolloutSymbols *symbols, bool is_final, bool includes_penalty,
                              Expr terms[LOSS_TERM_COUNT]) {
  Graph *graph = symbols->graph;
  const double *weights = symbols->loss.weights;
  for (int i = 0; i < LOSS_TERM_COUNT; i++) terms[i] = expr_constant(graph, 0);
  terms[LOSS_COST] = symbols->scalars[is_final][SCALAR_COST];
  if (!is_final && symbols->loss.clip_scale > 0)
    terms[LOSS_COST] = expr_subtract(graph, terms[LOSS_COST], build_base_control_variate(symbols));
  if (includes_penalty)
    terms[LOSS_HJB] =
        expr_multiply(graph, symbols->clock[CLOCK_RESIDUAL_WEIGHT], build_penalty(symbols, get_residual(symbols)));
  if (is_final && weights[LOSS_FINAL_VALUE] > 0)
    terms[LOSS_FINAL_VALUE] = build_penalty(symbols, build_terminal_residual(symbols));
  if (is_final && weights[LOSS_FINAL_GRADIENT] > 0) terms[LOSS_FINAL_GRADIENT] = build_final_gradient_penalty(symbols);
}

static Expr build_weighted_terms(const RolloutSymbols *symbols, const Expr terms[LOSS_TERM_COUNT]) {
  Graph *graph = symbols->graph;
  Expr weights[LOSS_TERM_COUNT];
  for (int i = 0; i < LOSS_TERM_COUNT; i++) weights[i] = expr_constant(graph, symbols->loss.weights[i]);
  return expr_multiply(graph, symbols->factors[FACTOR_PATH], expr_dot(graph, LOSS_TERM_COUNT, weights, terms));
}

// The discrete Hamiltonian: the terms of one time, and the rest of the loss linearised about the path.
static Expr build_local_loss(const RolloutSymbols *symbols, bool is_final, const Expr terms[LOSS_TERM_COUNT]) {
  Graph *graph = symbols->graph;
  const Expr *scalars = symbols->scalars[is_final];
  Expr sum = build_weighted_terms(symbols, terms);
  if (symbols->loss.weights[LOSS_BSDE] > 0) {
    const Expr parts[] = {scalars[SCALAR_VALUE],
                          expr_subtract(graph, scalars[SCALAR_DECAY], scalars[SCALAR_CONTROL_VARIATE])};
    sum = expr_add(graph, sum, expr_dot(graph, 2, symbols->factors + FACTOR_VALUE, parts));
  }
  for (int i = 0; !is_final && i < symbols->state_count; i++) {
    sum =
        expr_add(graph, sum,
                 expr_multiply(graph, symbols->costates[i],
                               expr_add(graph, symbols->mean_next_states[i], symbols->phi->closed_loop.diffusion[i])));
  }
  return sum;
}

static BatchFunction *compile_adjoint(const RolloutSymbols *symbols, Expr loss, const Expr terms[LOSS_TERM_COUNT]) {
  const ValueFunction *phi = symbols->phi;
  const ExprGroup groups[] = {{symbols->state_count, phi->problem->control->states},
                              {phi->feature_count + 2, phi->outputs},
                              {phi->parameter_count, phi->parameters}};
  g_autoptr(GArray) variables = g_array_new(FALSE, FALSE, sizeof(Expr));
  for (size_t i = 0; i < G_N_ELEMENTS(groups); i++) g_array_append_vals(variables, groups[i].members, groups[i].count);
  g_autofree Expr *partials = g_new(Expr, variables->len);
  expr_compute_gradient(symbols->graph, loss, (int)variables->len, (const Expr *)(void *)variables->data, partials);
  return compile_formula(
      symbols, GROUPS({groups[0].count, partials}, {groups[1].count, partials + groups[0].count},
                      {groups[2].count, partials + groups[0].count + groups[1].count}, {LOSS_TERM_COUNT, terms},
                      {symbols->loss.clip_scale > 0 ? symbols->state_count : 0, phi->gradient}));
}

static BatchFunction *compile_penalty_adjoint(RolloutSymbols *symbols) {
  Expr terms[LOSS_TERM_COUNT];
  build_local_terms(symbols, false, true, terms);
  terms[LOSS_COST] = expr_constant(symbols->graph, 0);
  return compile_adjoint(symbols, build_weighted_terms(symbols, terms), terms);
}

void rollout_formulas_add_adjoints(RolloutFormulas *formulas, bool separates_penalty) {
  RolloutSymbols *symbols = formulas->symbols;
  const ValueFunction *phi = symbols->phi;
  Graph *graph = symbols->graph;
  const bool has_penalty = symbols->loss.weights[LOSS_HJB] > 0;
  for (int is_final = 0; is_final < 2; is_final++) {
    Expr terms[LOSS_TERM_COUNT];
    build_local_terms(symbols, is_final, has_penalty && !separates_penalty, terms);
    formulas->adjoint[is_final] = compile_adjoint(symbols, build_local_loss(symbols, is_final, terms), terms);
  }
  if (has_penalty && separates_penalty) formulas->penalty_adjoint = compile_penalty_adjoint(symbols);
  const int entry_count = has_penalty ? formulas->entry_count : 0;
  const Expr sum =
      expr_add(graph, expr_dot(graph, phi->feature_count, symbols->feature_adjoints, value_function_get_features(phi)),
               expr_dot(graph, entry_count, symbols->entry_adjoints, get_entries(symbols)));
  g_autofree Expr *partials = g_new(Expr, symbols->state_count);
  expr_compute_gradient(graph, sum, symbols->state_count, phi->problem->control->states, partials);
  formulas->chain = compile_formula(symbols, GROUPS({symbols->state_count, partials}));
}
