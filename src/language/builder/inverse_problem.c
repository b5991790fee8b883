#include "language/builder/inverse_problem.h"

static bool read_data_file(ProblemBuilder *builder, const Syntax *file) {
  Problem *problem = builder->problem;
  Error cause;
  if (!builder_check_file_access(builder, file)) return false;
  if (!problem->data) problem->data = g_new0(Measurements, 1);
  return builder->files->read_data(builder->files->context, (FileName){file->location.statement, file->name}, problem,
                                   problem->data, &cause) ||
         error_set_at(builder->error, file->location, "%s", cause.message);
}

bool builder_read_data(ProblemBuilder *builder) {
  if (!builder_for_each_item(builder, STATEMENT_DATA, read_data_file)) return false;
  for (int field = 0; field < builder->problem->field_count; field++) {
    if (field_get_data_statistics(builder->problem, field).count > 0) return true;
  }
  return !builder->problem->data ||
         error_set_at(builder->error, builder_get_first_item(builder, STATEMENT_DATA)->location,
                      "the data hold no value of any field");
}

// Returns [unknown_count] whether each unknown occurs in a term or a constraint. The caller frees it.
static bool *find_used_unknowns(const ProblemBuilder *builder) {
  const Problem *problem = builder->problem;
  g_autoptr(GArray) roots = g_array_new(false, false, sizeof(Expr));
  for (guint i = 0; i < builder->pending_terms->len; i++)
    g_array_append_val(roots, builder_get_term(builder, i)->term.residual);
  for (int i = 0; i < problem->constraint_count; i++) g_array_append_val(roots, problem->constraints[i].residual);
  for (int i = 0; i < problem->constraint_reduction_count; i++)
    g_array_append_val(roots, problem->reductions[i].terms[0].residual);
  g_autoptr(GArray) leaves = expr_collect_channels(builder->graph, (int)roots->len, (Expr *)(void *)roots->data);
  bool *used = g_new0(bool, problem->unknown_count);
  for (guint i = 0; i < leaves->len; i++) {
    Channel channel = {};
    expr_is_channel(builder->graph, g_array_index(leaves, Expr, i), &channel);
    if (channel.field < 0 && channel_get_unknown_index(channel) < problem->unknown_count)
      used[channel_get_unknown_index(channel)] = true;
  }
  return used;
}

// Returns an upper bound on the number of conditions beyond those that the fields need.
static int count_surplus_conditions(const ProblemBuilder *builder) {
  const Problem *problem = builder->problem;
  int surplus = 0, point_count = 0;
  for (guint i = 0; i < builder->pending_terms->len; i++)
    point_count += builder_get_term(builder, i)->term.kind == TERM_POINT;
  for (int field = 0; field < problem->field_count; field++) {
    const int *orders = problem->fields[field].orders;
    surplus -= 1 + (problem->time_axis >= 0 ? orders[problem->time_axis] : 0);
    for (int side = 0; side < builder->side_count; side++)
      surplus -= expr_is_zero(builder->graph, builder->free_parts[side]) ? orders[side / 2] / 2 : 0;
    if (!expr_is_zero(builder->graph, builder->active_parts[builder->side_count]) &&
        expr_is_zero(builder->graph, problem->free_boundary))
      surplus -= orders[0] / 2;
  }
  return MAX(surplus + (int)builder->pending_terms->len, problem->space_count > 1 ? point_count : 0);
}

bool builder_check_unknowns(ProblemBuilder *builder) {
  const Problem *problem = builder->problem;
  if (problem->unknown_count == 0) return true;
  g_autofree bool *used = find_used_unknowns(builder);
  for (int i = 0; i < problem->unknown_count; i++) {
    const char *name = problem->unknowns[i].name;
    if (used[i]) continue;
    return error_set_at(builder->error, scope_find(&builder->scope, name)->location,
                        "the unknown '%s' is in no equation, condition or constraint", name);
  }
  return problem->data || problem->constraint_count + count_surplus_conditions(builder) >= problem->unknown_count ||
         error_set_at(builder->error, builder_get_first_item(builder, STATEMENT_UNKNOWN)->location,
                      "the unknowns are underdetermined; add -data, or a -constraint or another condition for each");
}
