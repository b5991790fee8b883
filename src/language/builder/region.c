#include "language/builder/region.h"

#include "language/builder/boundary_selector.h"
#include "problem/boundary_coverage.h"

// The boundary crossings are counted on LINE_COUNT random axis-parallel lines of SAMPLE_COUNT points each.
constexpr int LINE_COUNT = 6;
constexpr int SAMPLE_COUNT = 2048;
constexpr int MAX_CROSSINGS_2D = 100;
constexpr int MAX_CROSSINGS_3D = 40;

static const char *const TOO_COMPLEX_MESSAGE =
    "this has too many smooth pieces, or reads a table; a -mesh can take any shape";

// Rejects early a boundary that oscillates too much for a quadrature rule on the whole box, which would fail slowly.
static bool check_crossings(const ProblemBuilder *builder, Location location) {
  const Problem *problem = builder->problem;
  const int max_crossings = problem->space_count < 3 ? MAX_CROSSINGS_2D : MAX_CROSSINGS_3D;
  g_autoptr(GRand) random = g_rand_new_with_seed(1);
  g_autofree double (*coordinates)[SAMPLE_COUNT] = g_malloc0_n(MESH_MAX_AXES, sizeof *coordinates);
  bool inside[SAMPLE_COUNT];
  for (int line = 0; line < LINE_COUNT; line++) {
    for (int axis = 0; axis < problem->space_count; axis++) {
      const Axis *range = &problem->axes[axis];
      const double line_fraction = g_rand_double(random);
      for (int i = 0; i < SAMPLE_COUNT; i++) {
        const double fraction =
            axis == line % problem->space_count ? (i + g_rand_double(random)) / SAMPLE_COUNT : line_fraction;
        coordinates[axis][i] = range->low + fraction * (range->high - range->low);
      }
    }
    geometry_contains(problem->geometry, SAMPLE_COUNT,
                      (const double *[]){coordinates[0], coordinates[1], coordinates[2]}, inside);
    int crossings = 0;
    for (int i = 1; i < SAMPLE_COUNT; i++) crossings += inside[i] != inside[i - 1];
    if (crossings > max_crossings)
      return error_set_at(builder->error, location, "a line may cross the boundary of a region at most %d times",
                          max_crossings);
  }
  return true;
}

bool cut_boundary_intersects(const ProblemBuilder *builder, Expr condition) {
  return builder->cut_rule &&
         boundary_compute_fraction(builder->problem, builder->cut_rule, condition, nullptr) > MIN_BOUNDARY_FRACTION;
}

static bool has_inequality(const Graph *graph, Expr condition) {
  g_autoptr(GArray) nodes = expr_collect_nodes(graph, 1, &condition);
  for (guint i = 0; i < nodes->len; i++) {
    const Operation operation = expr_get_operation(graph, g_array_index(nodes, Expr, i));
    if (operation == OPERATION_LESS || operation == OPERATION_LESS_EQUAL) return true;
  }
  return false;
}

bool cut_boundary_select(ProblemBuilder *builder, Location location, Expr condition, Expr *part) {
  const Problem *problem = builder->problem;
  const bool depends_on_time = problem->time_axis >= 0 && expr_uses_axis(builder->graph, condition, problem->time_axis);
  if (builder->cut_rule && !depends_on_time && has_inequality(builder->graph, condition)) {
    if (!geometry_add_interface(problem->geometry, condition))
      return error_set_at(builder->error, location, "%s", TOO_COMPLEX_MESSAGE);
    g_array_unref(builder->cut_rule);
    builder->cut_rule = boundary_create_rule(problem);
  }
  *part = problem->mesh_groups || builder->cut_rule ? selector_add_tolerance(problem, condition) : condition;
  if (!problem->mesh_groups && !cut_boundary_intersects(builder, *part)) *part = expr_constant(builder->graph, 0);
  return !depends_on_time || expr_is_zero(builder->graph, *part) ||
         error_set_at(builder->error, location,
                      "a part of a -mesh, or of what a -region cuts, cannot change with time");
}

static bool read_boundary_name(ProblemBuilder *builder, const Syntax *selector, guint64 *groups) {
  const Syntax *name = selector->children[0];
  if (selector->count > 1 || name->kind != SYNTAX_NAME || syntax_is_name(name, "all") || syntax_is_name(name, "rest")) {
    return error_set_at(builder->error, selector->location,
                        "expected a name for the boundary before the colon, as in \"hole: x^2 + y^2 > 1\"");
  }
  const int group = group_list_intern(&builder->problem->region_groups, name->name);
  if (group >= GEOMETRY_MAX_GROUPS)
    return error_set_at(builder->error, selector->location, "a problem may name at most %d regions",
                        GEOMETRY_MAX_GROUPS);
  *groups = (guint64)1 << group;
  return true;
}

// Conjoins `condition` with every component of `item`.
static bool read_condition(ProblemBuilder *builder, const Syntax *item, Expr *condition) {
  const Problem *problem = builder->problem;
  Value value;
  if (!evaluate_syntax(&builder->scope, item, &value)) return false;
  if (!value.is_condition)
    return error_set_at(builder->error, item->location, "a region is a comparison, as in x^2 + y^2 < 1");
  for (int i = 0; i < value.size; i++)
    *condition = EXPR_APPLY(builder->graph, AND, *condition, value_get_component(value, i));
  if (!expand_real_expression(&builder->scope, item->location, *condition, nullptr, condition)) return false;
  const bool depends_on_time =
      problem->time_axis >= 0 && expr_uses_axis(builder->graph, *condition, problem->time_axis);
  return !(depends_on_time || expr_uses_fields(builder->graph, *condition)) ||
         error_set_at(builder->error, item->location, "a region may depend on the space axes alone");
}

static bool read_region(ProblemBuilder *builder, StatementSyntax parsed, GArray *conditions, GArray *groups) {
  Expr condition = expr_constant(builder->graph, 1);
  guint64 group = 0;
  if (parsed.selector && !read_boundary_name(builder, parsed.selector, &group)) return false;
  for (int i = 0; i < parsed.items->count; i++) {
    if (!read_condition(builder, parsed.items->children[i], &condition)) return false;
  }
  builder->problem->region = EXPR_APPLY(builder->graph, AND, builder->problem->region, condition);
  g_array_append_val(conditions, condition);
  g_array_append_val(groups, group);
  return true;
}

bool builder_read_regions(ProblemBuilder *builder) {
  Problem *problem = builder->problem;
  const Syntax *first = builder_get_first_item(builder, STATEMENT_REGION);
  if (!first) return true;
  if (problem->space_count < 1 || problem->space_count > GEOMETRY_MAX_AXES)
    return error_set_at(builder->error, first->location, "a -region needs a -domain of one to three axes");
  problem->region_groups = g_new0(char *, 1);
  g_autoptr(GArray) conditions = g_array_new(false, false, sizeof(Expr));
  g_autoptr(GArray) groups = g_array_new(false, false, sizeof(guint64));
  for (guint i = 0; i < builder->statements->len; i++) {
    const ParsedStatement *statement = builder_get_statement(builder, i);
    if (statement->kind == STATEMENT_REGION && !read_region(builder, statement->parsed, conditions, groups))
      return false;
  }
  problem->geometry = box_create_geometry(problem, (int)conditions->len, (Expr *)(void *)conditions->data,
                                          (guint64 *)(void *)groups->data);
  if (!problem->geometry) return error_set_at(builder->error, first->location, "%s", TOO_COMPLEX_MESSAGE);
  if (!check_crossings(builder, first->location)) return false;
  if (!(box_compute_volume_fraction(problem, problem->geometry, nullptr) > 0))
    return error_set_at(builder->error, first->location, "no part of the -domain is in every -region");
  builder->cut_rule = boundary_create_rule(problem);
  return true;
}
