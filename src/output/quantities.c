#include "output/quantities.h"

#include "model/evaluator.h"
#include "output/comparison.h"

// Only the first controls are sampled on the grid, to limit the size of the file. A probe has all of them.
constexpr int MAX_GRID_CONTROLS = 8;

static void clear_quantity(void *data) {
  g_free(((OutputQuantity *)data)->group);
  g_free(((OutputQuantity *)data)->label);
}

static void add_quantity(GArray *quantities, const char *group, const char *name, const char *prefix, Expr expression) {
  OutputQuantity quantity = {
      g_strdup_printf("/%s/%s", group, name), g_strconcat(prefix, name, nullptr), 1, {expression}};
  g_array_append_val(quantities, quantity);
}

static GArray *create_quantity_array(void) {
  GArray *quantities = g_array_new(FALSE, FALSE, sizeof(OutputQuantity));
  g_array_set_clear_func(quantities, clear_quantity);
  return quantities;
}

// flux[2] is named flux2, and stress[1, 2] is named stress12, or stress1_2 in a matrix with more than 9 rows or
// columns.
static void add_components(GArray *quantities, const Report *report) {
  for (int i = 0; i < report->rows * report->columns; i++) {
    g_autoptr(GString) name = g_string_new(report->name);
    if (report->rank > 0) g_string_append_printf(name, "%d", i / report->columns + 1);
    if (report->rank > 1)
      g_string_append_printf(name, "%s%d", MAX(report->rows, report->columns) > 9 ? "_" : "", i % report->columns + 1);
    add_quantity(quantities, "reports", name->str, "", report->components[i]);
  }
}

static void add_report(GArray *quantities, const Problem *problem, const Report *report) {
  if (report->rank == 0 || report->rows > 3 || report->columns > 3) {
    add_components(quantities, report);
    return;
  }
  add_quantity(quantities, "reports", report->name, "", EXPR_NONE);
  OutputQuantity *quantity = &g_array_index(quantities, OutputQuantity, quantities->len - 1);
  int columns = report->rank == 1 ? 1 : 3;
  quantity->component_count = 3 * columns;
  for (int i = 0; i < quantity->component_count; i++) {
    int row = i / columns, column = i % columns;
    quantity->expressions[i] = row < report->rows && column < report->columns
                                   ? report->components[row * report->columns + column]
                                   : expr_constant(problem->graph, 0);
  }
}

GArray *quantities_create_columns(const Problem *problem) {
  GArray *columns = create_quantity_array();
  for (int i = 0; i < problem->field_count; i++)
    add_quantity(columns, "fields", problem->fields[i].name, "", field_get_expression(problem, i));
  for (int j = 0; problem->control && j < problem->control->count; j++)
    add_quantity(columns, "controls", problem->control->names[j], "", problem->control->feedback[j]);
  for (int i = 0; i < problem->report_count; i++)
    if (!problem->reports[i].is_number) add_components(columns, &problem->reports[i]);
  return columns;
}

// The labels of residuals and errors contain a space, so they cannot collide with the name of a field.
GArray *quantities_create_for_grid(const OutputGrid *output_grid) {
  const Problem *problem = output_grid->problem;
  GArray *quantities = create_quantity_array();
  for (int i = 0; i < problem->field_count; i++) {
    const Field *field = &problem->fields[i];
    add_quantity(quantities, "fields", field->name, "", field_get_expression(problem, i));
    if (output_grid->comparison && comparison_has_field(output_grid->comparison, i))
      add_quantity(quantities, "differences", field->name, "difference ", comparison_get_difference(problem, i));
    if (field->exact == EXPR_NONE) continue;
    Expr error = expr_subtract(problem->graph, field_get_expression(problem, i), field->exact);
    add_quantity(quantities, "errors", field->name, "error ", error);
  }
  for (int j = 0; problem->control && j < MIN(problem->control->count, MAX_GRID_CONTROLS); j++) {
    add_quantity(quantities, "controls", problem->control->names[j], "", problem->control->feedback[j]);
  }
  for (int i = 0; i < problem->report_count; i++)
    if (!problem->reports[i].is_number) add_report(quantities, problem, &problem->reports[i]);
  for (int i = 0; i < problem->term_count && problem->terms[i].kind == TERM_EQUATION; i++) {
    g_autofree char *number = g_strdup_printf("%d", i + 1);
    add_quantity(quantities, "residuals", number, "residual ", problem->terms[i].residual);
  }
  return quantities;
}

GArray *quantities_list_expressions(const GArray *quantities) {
  GArray *expressions = g_array_new(FALSE, FALSE, sizeof(Expr));
  for (guint i = 0; i < quantities->len; i++) {
    const OutputQuantity *quantity = &g_array_index(quantities, OutputQuantity, i);
    g_array_append_vals(expressions, quantity->expressions, quantity->component_count);
  }
  return expressions;
}

PetscErrorCode quantity_create_dataset(const OutputQuantity *quantity, Hdf5Group file, int frame, int dimension_count,
                                       const hsize_t *shape, Hdf5Dataset *dataset) {
  g_autofree char *name = g_strdup_printf("%s/%d", quantity->group, frame);
  hsize_t full_shape[MAX_PLOT_AXES + 1];
  memcpy(full_shape, shape, dimension_count * sizeof *shape);
  full_shape[dimension_count] = quantity->component_count;
  return hdf5_create_dataset(file, name, dimension_count + (quantity->component_count > 1), full_shape, dataset);
}
