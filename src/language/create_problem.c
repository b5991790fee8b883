// The passes from statements to a Problem: parse, declare the names, build the terms, and check well-posedness.
#include "language/create_problem.h"

#include "language/builder/declarations.h"
#include "language/builder/field_functions.h"
#include "language/builder/inverse_problem.h"
#include "language/builder/reductions.h"
#include "language/builder/region.h"
#include "language/builder/statement_overrides.h"
#include "language/builder/tables.h"
#include "language/builder/terms.h"
#include "language/builder/well_posedness.h"
#include "language/control/control.h"
#include "language/control/feedback.h"
#include "language/control/hjb_equation.h"
#include "language/control/periodic_states.h"

// Transfers the pending terms, with ownership of their points, to the problem.
static void finalize_terms(ProblemBuilder *builder) {
  Problem *problem = builder->problem;
  problem->term_count = builder->pending_terms->len;
  problem->terms = g_new(Term, problem->term_count);
  for (int i = 0; i < problem->term_count; i++) {
    PendingTerm *pending = builder_get_term(builder, i);
    problem->terms[i] = pending->term;
    problem->terms[i].origin = location_format_origin(pending->location);
    pending->term.point = nullptr;
  }
}

static bool build_pde_problem(ProblemBuilder *builder) {
  return builder_read_regions(builder) && builder_read_data(builder) && builder_add_terms(builder) &&
         builder_read_reductions(builder) && builder_check_overrides_used(builder) &&
         builder_check_well_posedness(builder) && builder_check_unknowns(builder);
}

static bool build_control_problem(ProblemBuilder *builder) {
  return builder_read_control(builder) && builder_find_feedback(builder) && builder_add_hjb_terms(builder) &&
         builder_read_field_functions(builder) && builder_read_reductions(builder) &&
         builder_check_overrides_used(builder) && builder_wrap_periodic_states(builder);
}

static void export_constants(const Scope *scope, Problem *problem) {
  problem->constants = g_new(Constant, scope->declared->len);
  for (guint i = 0; i < scope->declared->len; i++) {
    const Symbol *symbol = scope->declared->pdata[i];
    double value;
    if (symbol->kind == SYMBOL_LET && symbol->state == SYMBOL_READY && symbol->value.rank == 0 &&
        expr_is_constant(problem->graph, symbol->value.scalar, &value))
      problem->constants[problem->constant_count++] = (Constant){g_strdup(symbol->name), value};
  }
}

Problem *problem_create_with_files(int count, const Statement *statements, const ProblemFiles *files, bool is_variant,
                                   Error *error) {
  if (count == 0) {
    error_set(error, "the input describes no problem: it needs at least a -domain or a -time, and an -equation");
    return nullptr;
  }
  Problem *problem = g_new0(Problem, 1);
  problem->graph = graph_create();
  problem->time_axis = -1;
  problem->free_boundary = expr_constant(problem->graph, 0);
  problem->region = expr_constant(problem->graph, 1);
  g_auto(ProblemBuilder) builder = builder_create(problem, statements, error);
  builder.allows_unused = is_variant;
  builder.files = files;
  if (builder_parse_statements(&builder, count, statements) && builder_detect_control(&builder) &&
      builder_declare_names(&builder) && builder_check_mesh_compatibility(&builder) &&
      (problem->control ? build_control_problem(&builder) : build_pde_problem(&builder)) &&
      builder_for_each_item(&builder, STATEMENT_TABLE, builder_add_extrapolation_monitor)) {
    finalize_terms(&builder);
    export_constants(&builder.scope, problem);
    if (problem_check_piecewise_count(problem, error)) return problem;
  }
  problem_destroy(problem);
  return nullptr;
}

Problem *problem_create(int count, const Statement *statements, Error *error) {
  return problem_create_with_files(count, statements, nullptr, false, error);
}
