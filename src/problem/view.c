#include "problem/view.h"

#include <string.h>

#include "problem/box_side.h"

constexpr int DIGITS = 6;
// Characters after which an expression is truncated.
constexpr int MESSAGE_LENGTH = 100;
constexpr int EQUATION_LENGTH = 4000;
constexpr int CONDITION_LENGTH = 400;
static const char *const NORMAL_NAMES[MESH_MAX_AXES] = {"normal[1]", "normal[2]", "normal[3]"};
static const char *const REDUCTION_NAMES[] = {"integral(...)", "maximum(...)", "minimum(...)"};

typedef struct {
  const Problem *problem;
  const char **axis_names, **field_names;
  int scalar_count;  // unknowns and reductions, whose names precede those of the fields
  GString *text;
} ProblemWriter;

static ProblemWriter create_writer(const Problem *problem, GString *text) {
  const int control_count = problem->control ? problem->control->count : 0;
  GStrv groups = problem_get_group_names(problem);
  const int group_count = problem_get_group_count(problem);
  const int scalar_count = problem->unknown_count + problem->reduction_count;
  ProblemWriter writer = {problem, g_new(const char *, problem->axis_count + MESH_MAX_AXES + group_count),
                          g_new(const char *, scalar_count + problem->field_count + control_count), scalar_count, text};
  const char **fields = writer.field_names + scalar_count;
  for (int i = 0; i < problem->axis_count; i++) writer.axis_names[i] = problem->axes[i].name;
  memcpy(writer.axis_names + problem->axis_count, NORMAL_NAMES, sizeof NORMAL_NAMES);
  for (int i = 0; i < group_count; i++) writer.axis_names[problem->axis_count + MESH_MAX_AXES + i] = groups[i];
  for (int i = 0; i < problem->field_count; i++) fields[i] = problem->fields[i].name;
  for (int i = 0; i < control_count; i++) fields[problem->field_count + i] = problem->control->names[i];
  for (int i = 0; i < problem->unknown_count; i++) fields[-1 - i] = problem->unknowns[i].name;
  for (int i = 0; i < problem->reduction_count; i++)
    fields[-1 - problem->unknown_count - i] = REDUCTION_NAMES[problem->reductions[i].kind];
  return writer;
}

static void clear_writer(ProblemWriter *writer) {
  g_free(writer->axis_names);
  g_free(writer->field_names);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ProblemWriter, clear_writer)

static void write_expression(const ProblemWriter *writer, Expr e, int max_length) {
  ExprPrintOptions options = {writer->axis_names, writer->field_names + writer->scalar_count, DIGITS, max_length};
  expr_print(writer->problem->graph, e, &options, writer->text);
}

char *problem_format_expression(const Problem *problem, Expr e) {
  g_auto(ProblemWriter) writer = create_writer(problem, g_string_new(""));
  write_expression(&writer, e, MESSAGE_LENGTH);
  return g_string_free(writer.text, false);
}

static void write_declarations(const ProblemWriter *writer) {
  const Problem *problem = writer->problem;
  g_string_append(writer->text, "Axes\n");
  for (int i = 0; i < problem->axis_count; i++) {
    const Axis *axis = &problem->axes[i];
    const char *note = axis->parameter           ? " (parameter)"
                       : axis->periodic          ? " (periodic)"
                       : i == problem->time_axis ? " (time)"
                                                 : "";
    g_string_append_printf(writer->text, "  %s = %g..%g%s\n", axis->name, axis->low, axis->high, note);
  }
  g_string_append(writer->text, "Fields\n");
  for (int i = 0; i < problem->field_count; i++) {
    const Field *field = &problem->fields[i];
    g_string_append_printf(writer->text, "  %s%s", field->name, field->free ? ", found from the data" : "");
    if (field->guess != EXPR_NONE) {
      g_string_append(writer->text, ", guess ");
      write_expression(writer, field->guess, CONDITION_LENGTH);
    }
    if (field->exact != EXPR_NONE) {
      g_string_append(writer->text, ", exact ");
      write_expression(writer, field->exact, CONDITION_LENGTH);
    }
    g_string_append_c(writer->text, '\n');
  }
}

// Writes a residual a - b as a = b, and any other as r = 0.
static void write_relation(const ProblemWriter *writer, const Term *term) {
  int max_length = term->kind == TERM_EQUATION ? EQUATION_LENGTH : CONDITION_LENGTH;
  Expr sides[3];
  if (expr_get_operation(writer->problem->graph, term->residual) == OPERATION_SUBTRACT) {
    expr_get_operands(writer->problem->graph, term->residual, sides);
    write_expression(writer, sides[0], max_length);
    g_string_append(writer->text, " = ");
    write_expression(writer, sides[1], max_length);
  } else {
    write_expression(writer, term->residual, max_length);
    g_string_append(writer->text, " = 0");
  }
  g_string_append_c(writer->text, '\n');
}

static void write_side(const ProblemWriter *writer, BoxSide side) {
  const Problem *problem = writer->problem;
  g_autofree char *name = side_format_name(problem, side);
  gsize start = writer->text->len;
  for (const Term *term = problem->terms; term < problem->terms + problem->term_count; term++) {
    if (term->axis != side.axis || term->side != side.end) continue;
    g_string_append_printf(writer->text, "  %s", name);
    if (term->where != EXPR_NONE) {
      g_string_append(writer->text, " where ");
      write_expression(writer, term->where, CONDITION_LENGTH);
    }
    g_string_append(writer->text, ": ");
    write_relation(writer, term);
  }
  if (writer->text->len == start && side.axis < problem_get_dimension(problem)) {
    g_string_append_printf(writer->text, "  %s: %s\n", name,
                           problem->axes[side.axis].periodic ? "periodic"
                           : expr_is_zero(problem->graph, side_get_region_indicator(problem, side))
                               ? "outside the region"
                               : "free");
  }
}

static void write_terms(const ProblemWriter *writer, TermKind kind) {
  const Problem *problem = writer->problem;
  for (const Term *term = problem->terms; term < problem->terms + problem->term_count; term++) {
    if (term->kind != kind || term->axis >= 0) continue;
    g_string_append(writer->text, "  ");
    for (int axis = 0; term->point && axis < problem->space_count; axis++) {
      const char *separator = axis + 1 < problem->space_count ? ", " : " (point): ";
      g_string_append_printf(writer->text, "%s = %g%s", problem->axes[axis].name, term->point[axis], separator);
    }
    if (kind == TERM_BOUNDARY) {
      write_expression(writer, term->where, CONDITION_LENGTH);
      g_string_append(writer->text, ": ");
    }
    write_relation(writer, term);
  }
}

// Writes the indented line `<name><suffix> = e`.
static void write_definition(const ProblemWriter *writer, const char *name, const char *suffix, Expr e) {
  g_string_append_printf(writer->text, "  %s%s = ", name, suffix);
  write_expression(writer, e, CONDITION_LENGTH);
  g_string_append_c(writer->text, '\n');
}

static void write_control(const ProblemWriter *writer) {
  const Problem *problem = writer->problem;
  const Control *control = problem->control;
  g_autofree char *rate = g_strconcat("_", problem->axes[problem->time_axis].name, nullptr);
  g_string_append_printf(writer->text, "Dynamics, with %d sources of noise\n", control->noise_count);
  for (int i = 0; i < problem->space_count; i++)
    write_definition(writer, problem->axes[i].name, rate, control->drift[i]);
  g_string_append(writer->text, "Costs\n");
  write_definition(writer, "running", "", control->running_cost);
  write_definition(writer, "terminal", "", control->terminal_cost);
  g_string_append(writer->text, "Feedback\n");
  for (int j = 0; j < control->count; j++) write_definition(writer, control->names[j], "", control->feedback[j]);
}

static void write_unknowns(const ProblemWriter *writer) {
  const Problem *problem = writer->problem;
  if (problem->unknown_count > 0) g_string_append(writer->text, "Unknowns\n");
  for (int i = 0; i < problem->unknown_count; i++)
    g_string_append_printf(writer->text, "  %s, guess %g\n", problem->unknowns[i].name, problem->unknowns[i].guess);
  if (problem->data) g_string_append_printf(writer->text, "Data\n  %d points\n", problem->data->count);
  if (problem->constraint_count > 0) g_string_append(writer->text, "Constraints\n");
  for (int i = 0; i < problem->constraint_count; i++)
    g_string_append_printf(writer->text, "  %s\n", problem->constraints[i].origin);
}

static void write_interfaces(const ProblemWriter *writer) {
  const Problem *problem = writer->problem;
  if (problem->interface_count > 0) g_string_append(writer->text, "Interfaces, with the flux below and above\n");
  for (const Interface *interface = problem->interfaces; interface < problem->interfaces + problem->interface_count;
       interface++) {
    g_string_append_printf(writer->text, "  %s = %g: ", problem->axes[interface->axis].name, interface->coordinate);
    write_expression(writer, interface->below, CONDITION_LENGTH);
    g_string_append(writer->text, " = ");
    write_expression(writer, interface->above, CONDITION_LENGTH);
    g_string_append_c(writer->text, '\n');
  }
}

void problem_describe(const Problem *problem, GString *text) {
  g_auto(ProblemWriter) writer = create_writer(problem, text);
  write_declarations(&writer);
  if (problem->region_groups) {
    g_string_append(text, "Region\n");
    write_definition(&writer, "inside", "", problem->region);
  }
  write_unknowns(&writer);
  if (problem->control) write_control(&writer);
  if (problem->term_count == 0) return;
  g_string_append(text, "Equations\n");
  write_terms(&writer, TERM_EQUATION);
  write_interfaces(&writer);
  g_string_append(text, "Conditions\n");
  write_terms(&writer, TERM_BOUNDARY);
  for (int side = problem->mesh_groups ? 2 * problem->space_count : 0; side < 2 * problem->axis_count; side++)
    write_side(&writer, side_from_index(side));
  write_terms(&writer, TERM_POINT);
}
