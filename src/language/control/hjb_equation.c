#include "language/control/hjb_equation.h"

#include "language/builder/pending_term.h"
#include "language/builder/terms.h"

// (σσᵀ)[i][j] / 2
static Expr build_diffusion_entry(const Problem *problem, int i, int j) {
  return expr_multiply(problem->graph, expr_constant(problem->graph, 0.5), problem_get_covariance(problem, i, j));
}

static bool add_hjb_equation(ProblemBuilder *builder) {
  const Problem *problem = builder->problem;
  Graph *graph = builder->graph;
  Expr sum = expr_channel(graph, (Channel){.order = 1, .axes = {problem->time_axis}});
  for (int i = 0; i < problem->space_count; i++) {
    for (int j = i; j < problem->space_count; j++) {
      const Expr coefficient =
          expr_multiply(graph, expr_constant(graph, i == j ? 1 : 2), build_diffusion_entry(problem, i, j));
      sum = expr_add(graph, sum,
                     expr_multiply(graph, coefficient, expr_channel(graph, (Channel){.order = 2, .axes = {i, j}})));
    }
  }
  const Term term = {.kind = TERM_EQUATION,
                     .unexpanded = expr_add(graph, sum, problem->control->hamiltonian),
                     .axis = -1,
                     .where = EXPR_NONE};
  if (!builder_add_term(builder, term, builder_get_first_item(builder, STATEMENT_DYNAMICS)->location)) return false;
  builder_record_field_orders(builder);
  return true;
}

static bool add_terminal_condition(ProblemBuilder *builder) {
  const Problem *problem = builder->problem;
  const Syntax *cost = builder_get_first_item(builder, STATEMENT_TERMINAL_COST);
  const Expr residual =
      expr_subtract(builder->graph, expr_channel(builder->graph, (Channel){}), problem->control->terminal_cost);
  const Term term = {
      .kind = TERM_TERMINAL, .unexpanded = residual, .axis = problem->time_axis, .side = 1, .where = EXPR_NONE};
  return builder_add_term(builder, term, (cost ? cost : builder_get_first_item(builder, STATEMENT_TIME))->location);
}

// Returns the indicator of the part of `side` that has no condition and is not marked free.
static Expr build_unconstrained_part(const ProblemBuilder *builder, BoxSide side) {
  Expr constrained = builder->free_parts[2 * side.axis + side.end];
  for (guint i = 0; i < builder->pending_terms->len; i++) {
    const Term *term = &builder_get_term(builder, i)->term;
    if (term->axis != side.axis || term->side != side.end) continue;
    constrained = EXPR_APPLY(builder->graph, OR, constrained, term_get_indicator(builder->problem, term));
  }
  return condition_simplify_by_sampling(builder->problem, EXPR_APPLY(builder->graph, NOT, constrained));
}

static bool add_no_flux_condition(ProblemBuilder *builder, BoxSide side) {
  const Problem *problem = builder->problem;
  Graph *graph = builder->graph;
  const Expr part = build_unconstrained_part(builder, side),
             normal_diffusion = build_diffusion_entry(problem, side.axis, side.axis);
  if (problem->axes[side.axis].periodic || expr_is_zero(graph, part) ||
      expr_is_zero(graph, side_substitute_coordinate(problem, side, 0, normal_diffusion)))
    return true;
  Expr row[CONTROL_MAX_EQUATION_STATES];
  for (int j = 0; j < problem->space_count; j++)
    row[j] =
        expr_multiply(graph, expr_constant(graph, side.end ? 1 : -1), build_diffusion_entry(problem, side.axis, j));
  const Term term = {.kind = TERM_BOUNDARY,
                     .unexpanded = expr_dot(graph, problem->space_count, row, problem->control->gradient),
                     .axis = side.axis,
                     .side = side.end,
                     .where = expr_is_constant(graph, part, nullptr) ? EXPR_NONE : part};
  return builder_add_term(builder, term, builder_get_first_item(builder, STATEMENT_DOMAIN)->location);
}

static bool check_no_boundary_statements(const ProblemBuilder *builder) {
  const Syntax *item = builder_get_first_item(builder, STATEMENT_BOUNDARY);
  return !item || error_set_at(builder->error, item->location,
                               "in a control problem, -boundary needs a -domain and at most %d states",
                               CONTROL_MAX_EQUATION_STATES);
}

bool builder_add_hjb_terms(ProblemBuilder *builder) {
  const Problem *problem = builder->problem;
  if (!problem->control->has_domain || problem->space_count > CONTROL_MAX_EQUATION_STATES)
    return check_no_boundary_statements(builder);
  if (!add_hjb_equation(builder) || !add_terminal_condition(builder) || !builder_add_conditions(builder)) return false;
  problem->control->first_no_flux_term = builder->pending_terms->len;
  for (int side = 0; side < 2 * problem->space_count; side++) {
    if (!add_no_flux_condition(builder, side_from_index(side))) return false;
  }
  return true;
}
