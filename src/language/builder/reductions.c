// The scope numbers every ReductionCall that it evaluates, including those of an unused -let. Only the calls that a
// constraint or a report uses become a Reduction, and they are renumbered.
#include "language/builder/reductions.h"

#include "language/builder/boundary.h"
#include "language/complex.h"

constexpr int MAX_REPORTS = 10000;

typedef struct {
  ProblemBuilder *builder;
  Expr *leaves;  // by ReductionCall: the leaf of its Reduction, or EXPR_NONE
  guint leaf_count;
} ReductionCollector;

static bool resolve_reductions(ReductionCollector *collector, Expr *e);

static bool append_reduction_term(ReductionCollector *collector, Location location, Term term, GArray *terms) {
  if (!expand_real_expression(&collector->builder->scope, location, term.unexpanded, nullptr, &term.residual))
    return false;
  term.origin = location_format_origin(location);
  g_array_append_val(terms, term);
  return true;
}

static bool append_reduction_terms(ReductionCollector *collector, const ReductionCall *reduction_call, GArray *terms) {
  ProblemBuilder *builder = collector->builder;
  if (!reduction_call->selector) {
    const Term term = {.kind = TERM_EQUATION, .unexpanded = reduction_call->e, .axis = -1, .where = EXPR_NONE};
    return append_reduction_term(collector, reduction_call->location, term, terms);
  }
  if (!builder->active_parts && !builder_select_boundaries(builder)) return false;
  g_autofree Expr *parts = g_new(Expr, builder->side_count + 1);
  if (!builder_select_patches(builder, reduction_call->selector, parts)) return false;
  for (int patch = 0; patch <= builder->side_count; patch++) {
    if (expr_is_zero(builder->graph, parts[patch])) continue;
    if (!append_reduction_term(collector, reduction_call->location,
                               builder_make_boundary_term(builder, patch, parts[patch], reduction_call->e), terms))
      return false;
  }
  return true;
}

static bool add_reduction(ReductionCollector *collector, int call_index) {
  ProblemBuilder *builder = collector->builder;
  Problem *problem = builder->problem;
  ReductionCall reduction_call = g_array_index(builder->scope.reduction_calls, ReductionCall, call_index);
  if (problem->control && !problem->control->has_domain)
    return error_set_at(builder->error, reduction_call.location, "integrals and extrema need a -domain");
  if (!resolve_reductions(collector, &reduction_call.e)) return false;
  GArray *terms = g_array_new(false, false, sizeof(Term));
  const bool ok = append_reduction_terms(collector, &reduction_call, terms);
  const int count = (int)terms->len;
  collector->leaves[call_index] = expr_unknown(builder->graph, problem->unknown_count + problem->reduction_count);
  problem->reductions = g_renew(Reduction, problem->reductions, problem->reduction_count + 1);
  problem->reductions[problem->reduction_count++] = (Reduction){reduction_call.kind, collector->leaves[call_index],
                                                                count, (Term *)(void *)g_array_free(terms, false)};
  return ok;
}

// Replaces each ReductionCall in `e` by the leaf of its Reduction, and each control by its feedback.
static bool resolve_reductions(ReductionCollector *collector, Expr *e) {
  const ProblemBuilder *builder = collector->builder;
  const Control *control = builder->problem->control;
  collector->leaves = g_renew(Expr, collector->leaves, builder->scope.reduction_calls->len);
  while (collector->leaf_count < builder->scope.reduction_calls->len)
    collector->leaves[collector->leaf_count++] = EXPR_NONE;
  g_autoptr(GArray) leaves = expr_collect_channels(builder->graph, 1, e);
  g_autofree Expr *images = g_new(Expr, leaves->len);
  for (guint i = 0; i < leaves->len; i++) {
    Channel channel = {};
    expr_is_channel(builder->graph, images[i] = g_array_index(leaves, Expr, i), &channel);
    if (control && channel.field > 0) images[i] = control->feedback[channel.field - 1];
    for (int k = 0; control && channel.field > 0 && k < channel.order; k++)
      images[i] = expr_defer_derivative(builder->graph, images[i], channel.axes[k]);
    const int call_index = channel_get_unknown_index(channel) - builder->problem->unknown_count;
    if (call_index < 0) continue;
    if (collector->leaves[call_index] == EXPR_NONE && !add_reduction(collector, call_index)) return false;
    images[i] = collector->leaves[call_index];
  }
  *e = expr_substitute(builder->graph, *e, (int)leaves->len, (Expr *)(void *)leaves->data, images);
  return true;
}

static bool varies_in_space(const Problem *problem, Expr e) {
  g_autoptr(GArray) nodes = expr_collect_nodes(problem->graph, 1, &e);
  for (guint i = 0; i < nodes->len; i++) {
    Channel channel;
    int axis;
    if (expr_is_channel(problem->graph, g_array_index(nodes, Expr, i), &channel) && channel.field >= 0) return true;
    if (expr_is_axis(problem->graph, g_array_index(nodes, Expr, i), &axis) && axis != problem->time_axis) return true;
  }
  return false;
}

static bool check_constraint(const ProblemBuilder *builder, Location location, Expr residual, int first_reduction) {
  const Problem *problem = builder->problem;
  if (varies_in_space(problem, residual) || !expr_uses_fields(builder->graph, residual)) {
    return error_set_at(builder->error, location,
                        "a constraint relates integrals and unknowns, as in integral(u^2) = 1");
  }
  for (const Reduction *reduction = problem->reductions + first_reduction;
       reduction < problem->reductions + problem->reduction_count; reduction++) {
    const Term *term = reduction->terms;
    if (reduction->kind == REDUCTION_INTEGRAL && term->kind == TERM_EQUATION &&
        scope_find_reduction(&builder->scope, term->residual) < 0)
      continue;
    return error_set_at(builder->error, location,
                        "a constraint takes only integrals over the domain, and none inside another");
  }
  return true;
}

static bool read_constraint(ReductionCollector *collector, const Syntax *item) {
  ProblemBuilder *builder = collector->builder;
  Problem *problem = builder->problem;
  Value difference;
  if (!builder_check_assignment(builder, item, "integral(u^2) = 1") ||
      !builder_evaluate_residual(builder, item, &difference))
    return false;
  for (int k = 0; k < difference.size; k++) {
    const int first = problem->reduction_count;
    Expr residual = value_get_component(difference, k);
    if (!resolve_reductions(collector, &residual) ||
        !expand_real_expression(&builder->scope, item->location, residual, nullptr, &residual) ||
        !check_constraint(builder, item->location, residual, first))
      return false;
    problem->constraints = g_renew(Constraint, problem->constraints, problem->constraint_count + 1);
    problem->constraints[problem->constraint_count++] = (Constraint){residual, location_format_origin(item->location)};
  }
  problem->constraint_reduction_count = problem->reduction_count;
  return true;
}

static bool add_report(ReductionCollector *collector, Location location, const char *name, Value value) {
  ProblemBuilder *builder = collector->builder;
  Problem *problem = builder->problem;

  if (problem->report_count == MAX_REPORTS)
    return error_set_at(builder->error, location, "a problem may have at most %d reports", MAX_REPORTS);
  for (int i = 0; i < problem->report_count; i++) {
    if (g_str_equal(problem->reports[i].name, name))
      return error_set_at(builder->error, location, "'%s' is reported twice", name);
  }
  const int columns = MAX(value.columns, 1);
  problem->reports = g_renew(Report, problem->reports, problem->report_count + 1);
  Report *report = &problem->reports[problem->report_count++];
  *report =
      (Report){g_strdup(name), value.rank, value.size / columns, columns, g_new(Expr, value.size), value.rank == 0};
  for (int i = 0; i < value.size; i++) {
    Expr *e = &report->components[i];
    *e = value_get_component(value, i);
    if (!resolve_reductions(collector, e) || !expand_real_expression(&builder->scope, location, *e, nullptr, e))
      return false;
    report->is_number &= !varies_in_space(problem, *e);
  }
  return true;
}

// Reads `name = e`, or just the name of a -let.
static bool read_report(ReductionCollector *collector, const Syntax *item) {
  ProblemBuilder *builder = collector->builder;
  const bool named = item->kind == SYNTAX_ASSIGNMENT;
  const Syntax *name = named ? item->children[0] : item;
  if (name->kind != SYNTAX_NAME)
    return error_set_at(builder->error, item->location, "expected a name and a value, as in flux = -k*grad(T)");
  const Symbol *symbol = scope_find(&builder->scope, name->name);
  if (symbol && symbol->kind != SYMBOL_LET && !symbol->signature)
    return error_set_at(builder->error, name->location, "the results already have '%s'; give the report another name",
                        name->name);
  Value value, parts[2];
  if (!evaluate_syntax(&builder->scope, named ? item->children[1] : item, &value) ||
      !value_split_complex(&builder->scope, item->location, value, parts))
    return false;
  if (value_is_zero(&builder->scope, parts[1])) return add_report(collector, item->location, name->name, parts[0]);
  g_autofree char *real = g_strconcat(name->name, "_re", nullptr), *imaginary = g_strconcat(name->name, "_im", nullptr);
  return add_report(collector, item->location, real, parts[0]) &&
         add_report(collector, item->location, imaginary, parts[1]);
}

bool builder_read_reductions(ProblemBuilder *builder) {
  const GPtrArray *constraints = builder->items[STATEMENT_CONSTRAINT], *reports = builder->items[STATEMENT_REPORT];
  ReductionCollector collector = {.builder = builder};
  bool ok = true;
  for (guint i = 0; ok && i < constraints->len; i++) ok = read_constraint(&collector, constraints->pdata[i]);
  for (guint i = 0; ok && i < reports->len; i++) ok = read_report(&collector, reports->pdata[i]);
  g_free(collector.leaves);
  return ok;
}
