#include "methods/fem/form/qfunction.h"

#include "expr/program.h"

// Bit flags for the leaves that a node depends on.
enum { DEPENDS_ON_GEOMETRY = 1, DEPENDS_ON_TIME = 2, DEPENDS_ON_FIELDS = 4 };

// The maximal subexpressions that depend only on the geometry, or only on time, and their cached values.
typedef struct {
  GArray *nodes;
  Program *program;
  size_t length;
  double *values;  // [node][length]
} CachedSubexpressions;

struct QFunction {
  int variable_count, output_count, capacity;
  CachedSubexpressions geometric, temporal;
  Program *program;    // its inputs are the variables, the geometric nodes and the temporal nodes
  double **arguments;  // workspace for the argument pointers of any of the three programs
};

static int get_leaf_dependence(const Problem *problem, Expr node) {
  int axis;
  if (!expr_is_axis(problem->graph, node, &axis))
    return expr_is_channel(problem->graph, node, nullptr) ? DEPENDS_ON_FIELDS : 0;
  return axis == problem->time_axis || node == symbolic_get_leaf(problem, SYMBOL_SHIFT) ||
                 node == symbolic_get_leaf(problem, SYMBOL_STEP)
             ? DEPENDS_ON_TIME
             : DEPENDS_ON_GEOMETRY;
}

static void hoist_node(QFunction *qfunction, guint8 *dependences, Expr node) {
  if (dependences[node] != DEPENDS_ON_GEOMETRY && dependences[node] != DEPENDS_ON_TIME) return;
  GArray *nodes = dependences[node] == DEPENDS_ON_GEOMETRY ? qfunction->geometric.nodes : qfunction->temporal.nodes;
  for (guint i = 0; i < nodes->len; i++)
    if (g_array_index(nodes, Expr, i) == node) return;
  g_array_append_val(nodes, node);
}

static void find_hoisted(QFunction *qfunction, const Problem *problem, const GArray *outputs) {
  g_autoptr(GArray) nodes = expr_collect_nodes(problem->graph, (int)outputs->len, (Expr *)outputs->data);
  g_autofree guint8 *dependences = g_new0(guint8, graph_get_node_count(problem->graph));
  for (guint i = 0; i < nodes->len; i++) {
    Expr node = g_array_index(nodes, Expr, i), operands[3];
    int count = expr_get_operands(problem->graph, node, operands);
    dependences[node] = get_leaf_dependence(problem, node);
    for (int k = 0; k < count; k++) dependences[node] |= dependences[operands[k]];
    for (int k = 0; k < count; k++)
      if (dependences[operands[k]] != dependences[node]) hoist_node(qfunction, dependences, operands[k]);
  }
  for (guint i = 0; i < outputs->len; i++) hoist_node(qfunction, dependences, g_array_index(outputs, Expr, i));
}

static void compile_hoisted(CachedSubexpressions *hoisted, const Graph *graph, int count, const Expr *leaves,
                            size_t length) {
  hoisted->program = program_compile(graph, count, leaves, (int)hoisted->nodes->len, (Expr *)hoisted->nodes->data);
  hoisted->length = length;
  hoisted->values = g_new(double, length * hoisted->nodes->len);
}

QFunction *qfunction_create(const Problem *problem, const GArray *variables, const GArray *outputs, size_t point_count,
                            int capacity) {
  Graph *graph = problem->graph;
  QFunction *qfunction = g_new(QFunction, 1);
  *qfunction = (QFunction){(int)variables->len, (int)outputs->len, capacity,
                           .geometric.nodes = g_array_new(false, false, sizeof(Expr)),
                           .temporal.nodes = g_array_new(false, false, sizeof(Expr))};
  find_hoisted(qfunction, problem, outputs);
  // Unused symbols stand in for the axes that the problem lacks.
  Expr geometry[QFUNCTION_GEOMETRY_COUNT];
  for (int i = 0; i < QFUNCTION_GEOMETRY_COUNT; i++)
    geometry[i] = i < problem->space_count
                      ? expr_axis(graph, i)
                      : symbolic_get_leaf(problem, i < FEM_MAX_DIMENSION ? SYMBOL_COUNT + i : i - FEM_MAX_DIMENSION);
  Expr time = problem->time_axis < 0 ? symbolic_get_leaf(problem, SYMBOL_COUNT) : expr_axis(graph, problem->time_axis);
  compile_hoisted(&qfunction->geometric, graph, QFUNCTION_GEOMETRY_COUNT, geometry, point_count);
  compile_hoisted(&qfunction->temporal, graph, 3,
                  (Expr[]){time, symbolic_get_leaf(problem, SYMBOL_SHIFT), symbolic_get_leaf(problem, SYMBOL_STEP)},
                  capacity);
  g_autoptr(GArray) inputs = g_array_copy((GArray *)variables);
  g_array_append_vals(inputs, qfunction->geometric.nodes->data, qfunction->geometric.nodes->len);
  g_array_append_vals(inputs, qfunction->temporal.nodes->data, qfunction->temporal.nodes->len);
  qfunction->program =
      program_compile(graph, (int)inputs->len, (Expr *)inputs->data, (int)outputs->len, (Expr *)outputs->data);
  qfunction->arguments = g_new(double *, QFUNCTION_GEOMETRY_COUNT + inputs->len + outputs->len);
  return qfunction;
}

static void clear_hoisted(CachedSubexpressions *hoisted) {
  g_array_unref(hoisted->nodes);
  program_destroy(hoisted->program);
  g_free(hoisted->values);
}

void qfunction_destroy(QFunction *qfunction) {
  clear_hoisted(&qfunction->geometric);
  clear_hoisted(&qfunction->temporal);
  program_destroy(qfunction->program);
  g_free(qfunction->arguments);
  g_free(qfunction);
}

// Stores pointers to `count` rows of `table` in `arguments`, and returns the next free entry.
static double **list_rows(double **arguments, const double *table, size_t count, size_t stride) {
  for (size_t row = 0; row < count; row++) *arguments++ = (double *)table + row * stride;
  return arguments;
}

static double **list_hoisted(double **arguments, const CachedSubexpressions *hoisted, size_t first) {
  return list_rows(arguments, hoisted->values + first, hoisted->nodes->len, hoisted->length);
}

void qfunction_set_geometry(QFunction *qfunction, size_t first, int count, const double *geometry) {
  double **outputs = list_rows(qfunction->arguments, geometry, QFUNCTION_GEOMETRY_COUNT, qfunction->capacity);
  list_hoisted(outputs, &qfunction->geometric, first);
  program_run(qfunction->geometric.program, count, (const double *const *)qfunction->arguments, outputs);
}

void qfunction_set_time(QFunction *qfunction, double time, double shift, double step) {
  list_hoisted(qfunction->arguments, &qfunction->temporal, 0);
  program_run(qfunction->temporal.program, 1, (const double *[]){&time, &shift, &step}, qfunction->arguments);
  for (guint row = 0; row < qfunction->temporal.nodes->len; row++)
    for (int i = 1; i < qfunction->capacity; i++) qfunction->arguments[row][i] = qfunction->arguments[row][0];
}

void qfunction_evaluate(QFunction *qfunction, size_t first, int count, const double *variables, double *outputs) {
  double **next = list_rows(qfunction->arguments, variables, qfunction->variable_count, qfunction->capacity);
  next = list_hoisted(list_hoisted(next, &qfunction->geometric, first), &qfunction->temporal, 0);
  list_rows(next, outputs, qfunction->output_count, qfunction->capacity);
  program_run(qfunction->program, count, (const double *const *)qfunction->arguments, next);
}
