#include "language/builder/tables.h"

#include <math.h>
#include <string.h>

#include "expr/batch_function.h"
#include "language/table_function.h"

static void clear_grid_values(GridValues *grid) {
  for (int axis = 0; axis < TABLE_MAX_ARGUMENTS; axis++) g_free(grid->coordinates[axis]);
  g_free(grid->values);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GridValues, clear_grid_values)

static bool read_grid(ProblemBuilder *builder, const Syntax *file, const char *path, const char *name,
                      GPtrArray *arguments, bool required, GridValues *grid) {
  Error cause;
  if (!builder_check_file_access(builder, file)) return false;
  return builder->files->read_table(builder->files->context, (FileName){file->location.statement, path}, name,
                                    (const char *const *)arguments->pdata, required, grid, &cause) ||
         error_set_at(builder->error, file->location, "%s", cause.message);
}

// Returns the field name after the colon of `earlier.h5:u`, or nullptr.
static const char *get_member_name(const char *file) {
  const char *colon = strrchr(file, ':');
  return colon && colon[1] && !strpbrk(colon, "./\\") ? colon + 1 : nullptr;
}

static char *format_range(const Syntax *signature, const TableFunction *table) {
  GString *text = g_string_new("");
  for (int axis = 0; axis < signature->count; axis++) {
    if (table->interpolant.counts[axis] == 1) continue;
    g_string_append_printf(text, "%s%s = %g..%g", text->len ? ", " : "", signature->children[axis]->name,
                           table->low[axis], table->high[axis]);
  }
  return g_string_free(text, false);
}

bool builder_read_table(ProblemBuilder *builder, const Syntax *item) {
  Problem *problem = builder->problem;
  if (!builder_check_assignment(builder, item, "k(T) = conductivity.csv")) return false;
  const Syntax *signature = item->children[0], *file = item->children[1];
  if (signature->kind != SYNTAX_CALL || signature->count > TABLE_MAX_ARGUMENTS) {
    return error_set_at(builder->error, signature->location, "expected a name with one to %d arguments, as in k(T)",
                        TABLE_MAX_ARGUMENTS);
  }
  Symbol *symbol = scope_declare_function(&builder->scope, signature, SYMBOL_TABLE);
  if (!symbol || !builder_check_file_access(builder, file)) return false;
  const char *member = get_member_name(file->name);
  g_autofree char *path = g_strndup(file->name, member ? (gsize)(member - 1 - file->name) : strlen(file->name));
  g_autoptr(GPtrArray) arguments = g_ptr_array_new_null_terminated(1, nullptr, true);
  for (int axis = 0; axis < signature->count; axis++) g_ptr_array_add(arguments, signature->children[axis]->name);
  g_auto(GridValues) grid = {};
  if (!read_grid(builder, file, path, member ? member : signature->name, arguments, true, &grid)) return false;
  TableFunction *table = symbol->table = g_new(TableFunction, 1);
  table->interpolant = interpolant_create(builder->graph, signature->count, grid.counts, grid.coordinates, grid.values);
  for (int axis = 0; axis < signature->count; axis++) {
    table->low[axis] = grid.counts[axis] > 1 ? grid.coordinates[axis][0] : -INFINITY;
    table->high[axis] = grid.counts[axis] > 1 ? grid.coordinates[axis][grid.counts[axis] - 1] : INFINITY;
  }
  problem->tables = g_renew(ProblemTable, problem->tables, problem->table_count + 1);
  table->index = problem->table_count;
  problem->tables[problem->table_count++] =
      (ProblemTable){g_strdup(signature->name), format_range(signature, table), {REDUCTION_MAXIMUM, .leaf = EXPR_NONE}};
  return true;
}

bool builder_read_guess_file(ProblemBuilder *builder, const Syntax *file) {
  Problem *problem = builder->problem;
  if (problem->axis_count > TABLE_MAX_ARGUMENTS)
    return error_set_at(builder->error, file->location, "a guess from a file takes at most %d axes",
                        TABLE_MAX_ARGUMENTS);
  g_autoptr(GPtrArray) arguments = g_ptr_array_new_null_terminated(1, nullptr, true);
  Expr axes[TABLE_MAX_ARGUMENTS];
  for (int axis = 0; axis < problem->axis_count; axis++) {
    g_ptr_array_add(arguments, problem->axes[axis].name);
    axes[axis] = expr_axis(builder->graph, axis);
  }
  bool found_any = false;
  for (Field *field = problem->fields; field < problem->fields + problem->field_count; field++) {
    g_auto(GridValues) grid = {};
    if (field->guess != EXPR_NONE) continue;
    if (!read_grid(builder, file, file->name, field->name, arguments, false, &grid)) return false;
    if (!grid.values) continue;
    const Interpolant guess =
        interpolant_create(builder->graph, problem->axis_count, grid.counts, grid.coordinates, grid.values);
    field->guess = interpolant_apply(builder->graph, &guess, axes);
    found_any = true;
  }
  return found_any ||
         error_set_at(builder->error, file->location, "'%s' has none of the fields that lack a guess", file->name);
}

// Returns the largest relative distance by which `e` reads beyond the range of `table`, ignoring the branch of an `if`
// that is not taken.
static Expr build_extrapolation(Graph *graph, const TableFunction *table, Expr e) {
  g_autoptr(GArray) nodes = expr_collect_nodes(graph, 1, &e);
  g_autofree Expr *excess = g_new(Expr, e + 1);
  const Expr zero = expr_constant(graph, 0);
  graph_add_work(graph, (int)nodes->len);
  for (guint i = 0; i < nodes->len; i++) {
    Expr node = g_array_index(nodes, Expr, i), operands[3], parts[3 + 1] = {zero, zero, zero, zero};
    const Operation operation = expr_get_operation(graph, node);
    for (int k = expr_get_operands(graph, node, operands); k-- > 0;) parts[k] = excess[operands[k]];
    if (operation == OPERATION_IF) parts[1] = parts[2] = expr_if(graph, operands[0], parts[1], parts[2]);
    for (int axis = 0; operation == OPERATION_SEARCH && axis < table->interpolant.axis_count; axis++) {
      if (operands[0] == table->interpolant.knots[axis])
        parts[3] = EXPR_APPLY(graph, MAX, zero, table_function_build_excess(graph, table, axis, operands[1]));
    }
    excess[node] = zero;
    for (size_t k = 0; k < G_N_ELEMENTS(parts); k++) {
      if (parts[k] != zero)
        excess[node] = excess[node] == zero ? parts[k] : EXPR_APPLY(graph, MAX, excess[node], parts[k]);
    }
  }
  return excess[e];
}

// On a box, an extrapolation that depends only on the coordinates is checked at the corners before any solve.
static bool exceeds_at_corners(const Problem *problem, const Term *term) {
  if (expr_uses_fields(problem->graph, term->residual) || problem->region_groups || problem->mesh_groups ||
      term->point || term->where != EXPR_NONE || problem->axis_count > TABLE_MAX_ARGUMENTS)
    return false;
  Expr axes[TABLE_MAX_ARGUMENTS];
  for (int axis = 0; axis < problem->axis_count; axis++) axes[axis] = expr_axis(problem->graph, axis);
  g_autoptr(BatchFunction) function =
      batch_function_create(problem->graph, GROUPS({problem->axis_count, axes}), GROUPS({1, &term->residual}));
  for (int corner = 0; corner < 1 << problem->axis_count; corner++) {
    double point[TABLE_MAX_ARGUMENTS], excess;
    for (int axis = 0; axis < problem->axis_count; axis++)
      point[axis] = side_get_coordinate(problem, (BoxSide){axis, axis == term->axis ? term->side : corner >> axis & 1});
    batch_function_run(function, 1, INPUTS(point), OUTPUTS(&excess));
    if (excess > TABLE_RANGE_TOLERANCE) return true;
  }
  return false;
}

static bool add_extrapolation_term(ProblemBuilder *builder, const Symbol *symbol, Term term, Location location) {
  const Problem *problem = builder->problem;
  term.residual = term.unexpanded = build_extrapolation(builder->graph, symbol->table, term.residual);
  if (expr_is_zero(builder->graph, term.residual)) return scope_check_size(&builder->scope, location);
  if (exceeds_at_corners(problem, &term))
    return table_function_raise_range_error(&builder->scope, location, symbol->table);
  term.point = g_memdup2(term.point, problem->space_count * sizeof *term.point);
  term.origin = location_format_origin(location);
  Reduction *excess = &problem->tables[symbol->table->index].extrapolation;
  excess->terms = g_renew(Term, excess->terms, excess->term_count + 1);
  excess->terms[excess->term_count++] = term;
  return true;
}

bool builder_add_extrapolation_monitor(ProblemBuilder *builder, const Syntax *item) {
  const Problem *problem = builder->problem;
  const Symbol *symbol = scope_find(&builder->scope, item->children[0]->name);
  bool ok = true;
  for (guint i = 0; ok && i < builder->pending_terms->len; i++)
    ok = add_extrapolation_term(builder, symbol, builder_get_term(builder, i)->term,
                                builder_get_term(builder, i)->location);
  for (const Reduction *reduction = problem->reductions; reduction < problem->reductions + problem->reduction_count;
       reduction++) {
    for (int i = 0; ok && i < reduction->term_count; i++)
      ok = add_extrapolation_term(builder, symbol, reduction->terms[i], item->location);
  }
  for (const Report *report = problem->reports; report < problem->reports + problem->report_count; report++) {
    for (int i = 0; ok && i < report->rows * report->columns; i++) {
      const Term term = {.kind = TERM_EQUATION, .residual = report->components[i], .axis = -1, .where = EXPR_NONE};
      ok = add_extrapolation_term(builder, symbol, term, item->location);
    }
  }
  return ok;
}
