#include "language/builder/boundary.h"

#include "language/builder/boundary_selector.h"
#include "language/builder/pending_term.h"
#include "language/builder/region.h"

static bool has_selector_keyword(const ParsedStatement *statement, const char *keyword) {
  return statement->kind == STATEMENT_BOUNDARY && syntax_is_name(statement->parsed.selector->children[0], keyword);
}

// Sets every group indicator to 0, since the sides of the box belong to no group.
static Expr remove_group_indicators(const Problem *problem, Expr condition) {
  const Expr zero = expr_constant(problem->graph, 0);
  for (int group = 0; problem->region_groups && problem->region_groups[group]; group++)
    condition =
        expr_substitute(problem->graph, condition, 1, &(Expr){problem_get_group_indicator(problem, group)}, &zero);
  return condition;
}

static bool select_side(ProblemBuilder *builder, Location location, Expr condition, int side_index, Expr *part) {
  const Problem *problem = builder->problem;
  const BoxSide side = side_from_index(side_index);
  const bool periodic = problem->axes[side.axis].periodic;
  // A selector such as y > 0.5 holds on the ends of a periodic x, but is not meant to select them.
  *part = expr_constant(builder->graph, 0);
  if (periodic && !expr_uses_axis(builder->graph, condition, side.axis)) return true;
  *part = condition_simplify_by_sampling(problem, side_restrict_condition(problem, side, condition));
  if (periodic && !expr_is_zero(builder->graph, *part)) {
    g_autofree char *name = side_format_name(problem, side);
    return error_set_at(builder->error, location, "the side %s is periodic, so it takes no condition", name);
  }
  const Expr active = EXPR_APPLY(builder->graph, AND, *part, builder->active_parts[side_index]);
  if (active != *part)
    *part = active == builder->active_parts[side_index] || condition_holds_anywhere(problem, active)
                ? active
                : expr_constant(builder->graph, 0);
  return scope_check_size(&builder->scope, location);
}

static bool select_by_condition(ProblemBuilder *builder, const Syntax *selector, Expr *parts) {
  const Problem *problem = builder->problem;
  Expr condition;
  if (!selector_evaluate(builder, selector, &condition)) return false;
  if (expr_get_only_axis(builder->graph, condition) == EXPR_NO_AXIS) {
    return error_set_at(builder->error, selector->location,
                        "a boundary is all, rest, or a condition on the axes such as x = 0");
  }
  const Expr on_sides = remove_group_indicators(problem, condition);
  for (int side = 0; side < builder->side_count; side++) {
    if (!select_side(builder, selector->location, on_sides, side, &parts[side])) return false;
  }
  return cut_boundary_select(builder, selector->location, condition, &parts[builder->side_count]);
}

// Returns the part of `patch` that `all` selects. It excludes the symmetry axis r = 0 of cylindrical coordinates, which
// only an explicit selector reaches.
static Expr get_physical_part(const ProblemBuilder *builder, int patch) {
  const Problem *problem = builder->problem;
  Graph *graph = builder->graph;
  if (problem->cylindrical && problem->mesh_groups)
    return selector_add_tolerance(problem, EXPR_APPLY(graph, LESS, expr_constant(graph, 0), expr_axis(graph, 0)));
  return problem->cylindrical && patch == 0 && problem->axes[0].low == 0 ? expr_constant(graph, 0)
                                                                         : builder->active_parts[patch];
}

// Returns the part of `patch` that `rest` selects.
static Expr get_remaining_part(const ProblemBuilder *builder, int patch) {
  Graph *graph = builder->graph;
  const Expr part =
      EXPR_APPLY(graph, AND, get_physical_part(builder, patch), EXPR_APPLY(graph, NOT, builder->selected_parts[patch]));
  if (part == builder->active_parts[patch]) return part;
  if (patch < builder->side_count) return condition_simplify_by_sampling(builder->problem, part);
  return builder->problem->mesh_groups || cut_boundary_intersects(builder, part) ? part : expr_constant(graph, 0);
}

bool builder_select_patches(ProblemBuilder *builder, const Syntax *selector, Expr *parts) {
  if (problem_get_dimension(builder->problem) == 0)
    return error_set_at(builder->error, selector->location, "-boundary needs a -domain");
  bool all = syntax_is_name(selector, "all"), rest = syntax_is_name(selector, "rest"), selects_any = false;
  if (!all && !rest && !select_by_condition(builder, selector, parts)) return false;
  for (int patch = 0; patch <= builder->side_count; patch++) {
    if (all || rest) parts[patch] = all ? get_physical_part(builder, patch) : get_remaining_part(builder, patch);
    selects_any |= !expr_is_zero(builder->graph, parts[patch]);
  }
  graph_add_work(builder->graph, builder->side_count);
  if (selects_any) return scope_check_size(&builder->scope, selector->location);
  return error_set_at(
      builder->error, selector->location, "this boundary selects nothing: %s",
      all ? "every axis is periodic"
      : rest
          ? "every side is periodic or selected by another statement"
          : "it holds on no side of the domain; a condition inside is a -point, and one at the first time is -initial");
}

// Evaluates the selectors that are `rest`, or those that are not.
static bool evaluate_selectors(ProblemBuilder *builder, bool rest) {
  for (guint i = 0; i < builder->statements->len; i++) {
    const ParsedStatement *statement = builder_get_statement(builder, i);
    if (statement->kind != STATEMENT_BOUNDARY || has_selector_keyword(statement, "rest") != rest) continue;
    const Syntax *selector = statement->parsed.selector;
    if (selector->count > 1) {
      return error_set_at(builder->error, selector->children[1]->location,
                          "join the parts of a boundary with 'or' or 'and', not a comma");
    }
    Expr *parts = builder->selections->pdata[i] = g_new(Expr, builder->side_count + 1);
    if (!builder_select_patches(builder, selector->children[0], parts)) return false;
    for (int patch = 0; !rest && patch <= builder->side_count; patch++)
      builder->selected_parts[patch] = EXPR_APPLY(builder->graph, OR, builder->selected_parts[patch], parts[patch]);
  }
  return true;
}

static Expr get_active_part(const ProblemBuilder *builder, int patch) {
  const Problem *problem = builder->problem;
  if (patch == builder->side_count)
    return expr_constant(builder->graph, problem->mesh_groups || (builder->cut_rule && builder->cut_rule->len > 0));
  const BoxSide side = side_from_index(patch);
  return problem->axes[side.axis].periodic || problem->axes[side.axis].parameter
             ? expr_constant(builder->graph, 0)
             : side_get_region_indicator(problem, side);
}

bool builder_select_boundaries(ProblemBuilder *builder) {
  builder->side_count = builder->problem->mesh_groups ? 0 : 2 * builder->problem->space_count;
  g_ptr_array_set_size(builder->selections, (int)builder->statements->len);
  builder->active_parts = g_new(Expr, builder->side_count + 1);
  builder->selected_parts = g_new(Expr, builder->side_count + 1);
  builder->free_parts = g_new(Expr, builder->side_count + 1);
  for (int patch = 0; patch <= builder->side_count; patch++) {
    builder->active_parts[patch] = get_active_part(builder, patch);
    builder->selected_parts[patch] = expr_constant(builder->graph, 0);
    builder->free_parts[patch] = EXPR_APPLY(builder->graph, NOT, get_physical_part(builder, patch));
  }
  builder->problem->free_boundary = builder->free_parts[builder->side_count];
  return evaluate_selectors(builder, false) && evaluate_selectors(builder, true);
}

// `free` only disables the count of conditions. It does not cancel "all: u = 0", so that combination is an error.
static bool mark_free(ProblemBuilder *builder, int statement_index, const Syntax *item) {
  const ParsedStatement *statement = builder_get_statement(builder, statement_index);
  for (guint i = 0; i < builder->statements->len && !has_selector_keyword(statement, "all"); i++) {
    const ParsedStatement *other = builder_get_statement(builder, i);
    if (!has_selector_keyword(other, "all") || syntax_is_name(other->parsed.items->children[0], "free")) continue;
    g_autofree char *origin = location_format_origin(other->parsed.selector->location);
    return error_set_at(builder->error, item->location,
                        "this side is not free (%s); conditions accumulate, so write 'rest' for the other sides",
                        origin);
  }
  const Expr *parts = builder->selections->pdata[statement_index];
  for (int patch = 0; patch <= builder->side_count; patch++)
    builder->free_parts[patch] = EXPR_APPLY(builder->graph, OR, builder->free_parts[patch], parts[patch]);
  builder->problem->free_boundary = builder->free_parts[builder->side_count];
  return true;
}

Term builder_make_boundary_term(const ProblemBuilder *builder, int patch, Expr part, Expr e) {
  const Problem *problem = builder->problem;
  if (patch == builder->side_count) {
    Expr normal[MESH_MAX_AXES];
    for (int axis = 0; axis < problem->space_count; axis++) normal[axis] = problem_get_normal(problem, axis);
    return (Term){.kind = TERM_BOUNDARY,
                  .unexpanded = expr_substitute_normal(builder->graph, e, 0, problem->space_count, normal),
                  .axis = -1,
                  .where = part};
  }
  const BoxSide side = side_from_index(patch);
  return (Term){.kind = TERM_BOUNDARY,
                .unexpanded = expr_substitute_side_normal(builder->graph, e, side.axis, side.end ? 1 : -1),
                .axis = side.axis,
                .side = side.end,
                .where = expr_is_constant(builder->graph, part, nullptr) ? EXPR_NONE : part};
}

bool builder_add_boundary_terms(ProblemBuilder *builder, int statement_index) {
  const Syntax *items = builder_get_statement(builder, statement_index)->parsed.items;
  const Expr *parts = builder->selections->pdata[statement_index];
  for (int i = 0; i < items->count; i++) {
    const Syntax *item = items->children[i];
    if (syntax_is_name(item, "free")) {
      if (!mark_free(builder, statement_index, item)) return false;
      continue;
    }
    Value difference;
    if (!builder_evaluate_residual(builder, item, &difference)) return false;
    for (int patch = 0; patch <= builder->side_count; patch++) {
      for (int k = 0; k < difference.size && !expr_is_zero(builder->graph, parts[patch]); k++) {
        if (!builder_add_term(
                builder, builder_make_boundary_term(builder, patch, parts[patch], value_get_component(difference, k)),
                item->location))
          return false;
      }
    }
  }
  return true;
}
