// Decomposes Boolean conditions into smooth level-set functions. A piecewise function contributes one for each branch,
// so every corner of the boundary is an intersection of two level sets.
#include <math.h>

#include "geometry/implicit.h"

constexpr int MAX_LEVEL_SETS = 1024;
constexpr guint MAX_BRANCHES = 16 * MAX_LEVEL_SETS;  // expressions visited
constexpr int MAX_RECURSION_DEPTH = 400;

typedef struct {
  ImplicitRegion *region;
  Graph *graph;
  GHashTable *visited;
  int depth;
} LevelSetCollector;

// Adds the level sets whose union contains the zero set of `e`. All collect functions return false at a limit, or for
// an operation that cannot be decomposed.
static bool collect_level_sets(LevelSetCollector *collector, Expr e);

static bool add_level_set(ImplicitRegion *region, Expr e) {
  for (guint i = 0; i < region->level_sets->len; i++) {
    if (implicit_get_level_set(region, i)->function == e) return true;
  }
  Graph *graph = region->graph;
  Expr outputs[1 + AXES] = {e};
  for (int axis = 0; axis < AXES; axis++) outputs[1 + axis] = expr_differentiate(graph, e, axis);
  const LevelSet level_set = {e, program_compile(graph, AXES, region->axes, 1, outputs),
                              program_compile(graph, AXES, region->axes, AXES, outputs + 1),
                              interval_program_create(graph, AXES, region->axes, 1 + AXES, outputs)};
  g_array_append_val(region->level_sets, level_set);
  return region->level_sets->len <= MAX_LEVEL_SETS;
}

static bool collect_substituted(LevelSetCollector *collector, Expr e, Expr node, Expr branch) {
  return collect_level_sets(collector, expr_substitute(collector->graph, e, 1, &node, &branch));
}

static bool collect_floor_branches(LevelSetCollector *collector, Expr e, Expr node, Expr operand) {
  const ImplicitRegion *region = collector->region;
  g_autoptr(IntervalProgram) enclosure = interval_program_create(collector->graph, AXES, region->axes, 1, &node);
  const CellBox box = cell_box_get_interior(&region->base, &region->base.box);
  Interval inputs[AXES], range;
  for (int axis = 0; axis < AXES; axis++) inputs[axis] = (Interval){box.low[axis], box.high[axis]};
  interval_program_run(enclosure, inputs, &range);
  if (!(range.high - range.low < MAX_LEVEL_SETS)) return false;
  for (int i = 0; i <= range.high - range.low; i++) {
    const Expr step = expr_constant(collector->graph, range.low + i);
    if (i > 0 && !collect_level_sets(collector, expr_subtract(collector->graph, operand, step))) return false;
    if (!collect_substituted(collector, e, node, step)) return false;
  }
  return true;
}

// Returns a function that vanishes where a = b. For atan2(y, x) = c it is linear, and so smooth at the origin too.
static Expr build_difference(Graph *graph, Expr a, Expr b) {
  if (expr_get_operation(graph, b) == OPERATION_ATAN2 && expr_is_constant(graph, a, nullptr))
    return build_difference(graph, b, a);
  if (expr_get_operation(graph, a) != OPERATION_ATAN2 || !expr_is_constant(graph, b, nullptr))
    return expr_subtract(graph, a, b);
  Expr operands[3];
  expr_get_operands(graph, a, operands);
  return expr_subtract(graph, expr_multiply(graph, EXPR_APPLY(graph, COS, b), operands[0]),
                       expr_multiply(graph, EXPR_APPLY(graph, SIN, b), operands[1]));
}

// Collects the level sets on which the Boolean `condition` changes its value.
static bool collect_condition(LevelSetCollector *collector, Expr condition) {
  Graph *graph = collector->graph;
  g_autoptr(GArray) nodes = expr_collect_nodes(graph, 1, &condition);
  for (guint i = 0; i < nodes->len; i++) {
    const Expr node = g_array_index(nodes, Expr, i);
    const Operation operation = expr_get_operation(graph, node);
    Expr operands[3];
    expr_get_operands(graph, node, operands);
    if (operation == OPERATION_ATAN2 && !collect_level_sets(collector, operands[0])) return false;  // the branch cut
    const bool compares = operation == OPERATION_LESS || operation == OPERATION_LESS_EQUAL;
    if (compares && !collect_level_sets(collector, build_difference(graph, operands[0], operands[1]))) return false;
  }
  return true;
}

static bool collect_branches(LevelSetCollector *collector, Expr e, Expr node) {
  Graph *graph = collector->graph;
  Expr operands[3];
  const int count = expr_get_operands(graph, node, operands);
  const Expr zero = expr_constant(graph, 0), one = expr_constant(graph, 1);
  switch (expr_get_operation(graph, node)) {
    case OPERATION_ENTRY:
    case OPERATION_SEARCH:
      return false;
    case OPERATION_FLOOR:
      return collect_floor_branches(collector, e, node, operands[0]);
    case OPERATION_SIGN:
      return collect_level_sets(collector, operands[0]) && collect_substituted(collector, e, node, one) &&
             collect_substituted(collector, e, node, expr_constant(graph, -1));
    case OPERATION_ABS:
      return collect_substituted(collector, e, node, operands[0]) &&
             collect_substituted(collector, e, node, expr_subtract(graph, zero, operands[0]));
    case OPERATION_MIN:
    case OPERATION_MAX:
    case OPERATION_IF:
      return collect_substituted(collector, e, node, operands[count - 2]) &&
             collect_substituted(collector, e, node, operands[count - 1]);
    default:
      return collect_substituted(collector, e, node, zero) && collect_substituted(collector, e, node, one);
  }
}

// Returns the outermost nonsmooth node of `e`, or EXPR_NONE.
static Expr find_nonsmooth_node(const Graph *graph, Expr e) {
  g_autoptr(GArray) nodes = expr_collect_nodes(graph, 1, &e);
  for (int i = (int)nodes->len - 1; i >= 0; i--) {
    const Operation operation = expr_get_operation(graph, g_array_index(nodes, Expr, i));
    if (operation >= OPERATION_COUNT) continue;
    const OperationKind kind = operation_info[operation].kind;
    if (kind != KIND_SMOOTH) return g_array_index(nodes, Expr, i);
  }
  return EXPR_NONE;
}

static bool collect_level_sets(LevelSetCollector *collector, Expr e) {
  Graph *graph = collector->graph;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  if (expr_is_constant(graph, e, nullptr) || !g_hash_table_add(collector->visited, GINT_TO_POINTER(e))) return true;
  if (g_hash_table_size(collector->visited) > MAX_BRANCHES || collector->depth == MAX_RECURSION_DEPTH ||
      graph_exceeds_limits(graph))
    return false;
  const Expr node = find_nonsmooth_node(graph, e);
  Expr factors[3];
  bool complete;
  collector->depth++;
  if (expr_get_operation(graph, e) == OPERATION_MULTIPLY) {
    expr_get_operands(graph, e, factors);
    complete = collect_level_sets(collector, factors[0]) && collect_level_sets(collector, factors[1]);
  } else {
    complete = node == EXPR_NONE ? add_level_set(collector->region, e) : collect_branches(collector, e, node);
  }
  collector->depth--;
  return complete;
}

bool implicit_add_level_sets(ImplicitRegion *region, Expr condition) {
  g_autoptr(GHashTable) visited = g_hash_table_new(nullptr, nullptr);
  return collect_condition(&(LevelSetCollector){region, region->graph, visited, 0}, condition);
}

void level_set_clear(gpointer level_set) {
  program_destroy(((LevelSet *)level_set)->value);
  program_destroy(((LevelSet *)level_set)->gradient);
  interval_program_destroy(((LevelSet *)level_set)->bounds);
}

double level_set_evaluate(const LevelSet *level_set, const double position[AXES]) {
  double value;
  program_run(level_set->value, 1, (const double *[]){position, position + 1, position + 2}, (double *[]){&value});
  return value;
}

void level_set_evaluate_gradient(const LevelSet *level_set, const double position[AXES], double gradient[AXES]) {
  program_run(level_set->gradient, 1, (const double *[]){position, position + 1, position + 2},
              (double *[]){gradient, gradient + 1, gradient + 2});
}

// The natural interval extension overestimates by O(h) on a cell of size h, and the mean value form by O(h^2).
LevelSetBounds level_set_compute_bounds(const LevelSet *level_set, const CellBox *cell) {
  Interval inputs[AXES], outputs[1 + AXES];
  double centre[AXES], max_change = 0;
  for (int axis = 0; axis < AXES; axis++) inputs[axis] = (Interval){cell->low[axis], cell->high[axis]};
  interval_program_run(level_set->bounds, inputs, outputs);
  LevelSetBounds bounds = {outputs[0], {outputs[1], outputs[2], outputs[3]}};
  if (!interval_contains_zero(bounds.value)) return bounds;
  for (int axis = 0; axis < AXES; axis++) {
    const double radius = (cell->high[axis] - cell->low[axis]) / 2;
    if (radius > 0) max_change += radius * fmax(fabs(bounds.gradient[axis].low), fabs(bounds.gradient[axis].high));
  }
  cell_box_get_centre(cell, centre);
  const double centre_value = level_set_evaluate(level_set, centre);
  if (fabs(centre_value) > max_change) bounds.value = (Interval){centre_value - max_change, centre_value + max_change};
  return bounds;
}
