// Breakpoints of piecewise expressions along an axis, at which a mesh should have knots.
//
// Each piecewise operation has a switching function, such as a − b for a < b. Its branch is compared at adjacent
// samples, and a change is located by bisection. The samples include the kinks and stationary points of the switching
// function, so a pulse such as abs(t − 1) < 1e-6 is found however narrow it is.
#include <math.h>

#include "expr/graph.h"
#include "expr/program.h"

constexpr int SAMPLE_CELLS = 2048;
constexpr int MAX_BISECTIONS = 80;
constexpr int MAX_BREAKPOINTS = 100000;
constexpr double MERGE_TOLERANCE = 1e-12;  // relative to the length of the interval

typedef struct {
  Program *switching_function;
  bool at_integers;  // the branch changes at every integer, as for floor, and not only at zero
  GArray *breakpoints;
} BreakpointSearch;

typedef struct {
  double coordinate, value;
} SwitchingSample;

static double get_branch(const BreakpointSearch *search, SwitchingSample sample) {
  return search->at_integers && !isnan(sample.value) ? floor(sample.value) : sample.value > 0;
}

static double get_distance_to_switch(const BreakpointSearch *search, SwitchingSample sample) {
  return fabs(sample.value - (search->at_integers ? round(sample.value) : 0));
}

static void bisect_interval(BreakpointSearch *search, SwitchingSample low, SwitchingSample high, int depth) {
  if (get_branch(search, low) == get_branch(search, high) || search->breakpoints->len >= MAX_BREAKPOINTS) return;
  SwitchingSample middle = {.coordinate = (low.coordinate + high.coordinate) / 2};
  if (depth == MAX_BISECTIONS || middle.coordinate <= low.coordinate || middle.coordinate >= high.coordinate) {
    g_array_append_vals(
        search->breakpoints,
        get_distance_to_switch(search, low) < get_distance_to_switch(search, high) ? &low.coordinate : &high.coordinate,
        1);
    return;
  }
  program_run(search->switching_function, 1, (const double *[]){&middle.coordinate}, (double *[]){&middle.value});
  bisect_interval(search, low, middle, depth + 1);
  bisect_interval(search, middle, high, depth + 1);
}

// Appends to `breakpoints`, which may alias `samples`, the coordinates at which the branch changes between samples.
static void find_branch_changes(const Graph *graph, Expr coordinate, Expr switching_function, bool at_integers,
                                GArray *samples, GArray *breakpoints) {
  g_array_sort(samples, compare_doubles);
  int count = samples->len;
  g_autofree double *values = g_new(double, count);
  BreakpointSearch search = {program_compile(graph, 1, &coordinate, 1, &switching_function), at_integers, breakpoints};
  program_run(search.switching_function, count, (const double *[]){(double *)samples->data}, &values);
  for (int i = 1; i < count; i++) {
    SwitchingSample low = {g_array_index(samples, double, i - 1), values[i - 1]};
    SwitchingSample high = {g_array_index(samples, double, i), values[i]};
    bisect_interval(&search, low, high, 0);
  }
  program_destroy(search.switching_function);
}

static bool is_piecewise(const ExprNode *node) {
  switch (node->operation) {
    case OPERATION_ABS:
    case OPERATION_SIGN:
    case OPERATION_FLOOR:
    case OPERATION_LESS:
    case OPERATION_LESS_EQUAL:
    case OPERATION_EQUAL:
    case OPERATION_MIN:
    case OPERATION_MAX:
      return true;
    default:
      return false;
  }
}

static Expr build_switching_function(Graph *graph, const ExprNode *node) {
  return node->operand_count == 1 ? node->operands[0] : expr_subtract(graph, node->operands[0], node->operands[1]);
}

static bool depends_on_one_coordinate(const ExprNode *node) {
  return node->only_axis >= 0 && !(node->flags & (HAS_FIELD | HAS_DERIVATIVE));
}

void expr_count_piecewise_operations(const Graph *graph, int root_count, const Expr *roots, int axis_count,
                                     int *counts) {
  g_auto(Traversal) traversal = graph_traverse(graph, (TraversalOptions){.root_count = root_count, .roots = roots});
  for (int i = 0; i < traversal.count; i++) {
    const ExprNode *node = traversal.steps[i].node;
    if (is_piecewise(node) && depends_on_one_coordinate(node) && node->only_axis < axis_count)
      counts[node->only_axis]++;
  }
}

// Sorts `coordinates`, and removes those within MERGE_TOLERANCE of `low`, `high` or their predecessor.
static void sort_and_deduplicate(GArray *coordinates, double low, double high) {
  g_array_sort(coordinates, compare_doubles);
  double margin = MERGE_TOLERANCE * (high - low), previous = low;
  guint kept = 0;
  for (guint i = 0; i < coordinates->len; i++) {
    double coordinate = g_array_index(coordinates, double, i);
    if (coordinate > previous + margin && coordinate < high - margin)
      g_array_index(coordinates, double, kept++) = previous = coordinate;
  }
  g_array_set_size(coordinates, kept);
}

static void append_breakpoints(Graph *graph, Expr switching_function, bool at_integers, int axis, double low,
                               double high, GArray *breakpoints) {
  g_autoptr(GArray) samples = g_array_copy(breakpoints);
  for (guint i = 0; i < 2 * breakpoints->len; i++) {  // sample both sides of each known breakpoint
    double coordinate = g_array_index(breakpoints, double, i / 2);
    coordinate = nextafter(coordinate, i % 2 ? high : low);
    g_array_append_val(samples, coordinate);
  }
  for (int i = 0; i <= SAMPLE_CELLS; i++) {
    double coordinate = low + (high - low) * i / SAMPLE_CELLS;
    g_array_append_val(samples, coordinate);
  }
  Expr coordinate = expr_axis(graph, axis);
  find_branch_changes(graph, coordinate, expr_differentiate(graph, switching_function, axis), false, samples, samples);
  find_branch_changes(graph, coordinate, switching_function, at_integers, samples, breakpoints);
  graph_add_work(graph, samples->len);
}

static bool is_short_table_search(const Graph *graph, const ExprNode *node, int max_knots) {
  return node->operation == OPERATION_SEARCH &&
         lookup_table_get_length(graph_get_lookup_table(graph, graph_get_node(graph, node->operands[0])->value)) <=
             max_knots;
}

GArray *expr_find_breakpoints(Graph *graph, int root_count, const Expr *roots, int axis, double low, double high) {
  return expr_find_breakpoints_and_knots(graph, root_count, roots, axis, low, high, 0);
}

GArray *expr_find_breakpoints_and_knots(Graph *graph, int root_count, const Expr *roots, int axis, double low,
                                        double high, int max_knots) {
  GArray *breakpoints = g_array_new(false, false, sizeof(double));
  g_auto(Traversal) traversal =
      graph_traverse(graph, (TraversalOptions){.root_count = root_count, .roots = roots, .varying_axis = &axis});
  for (int i = 0; i < traversal.count; i++) {
    const ExprNode *node = traversal.steps[i].node;
    if (node->only_axis != axis || !depends_on_one_coordinate(node)) continue;
    if (is_short_table_search(graph, node, max_knots))
      append_breakpoints(graph, node->id, true, axis, low, high, breakpoints);
    if (is_piecewise(node))
      append_breakpoints(graph, build_switching_function(graph, node), node->operation == OPERATION_FLOOR, axis, low,
                         high, breakpoints);
  }
  sort_and_deduplicate(breakpoints, low, high);
  return breakpoints;
}
