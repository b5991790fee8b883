// Two passes: every name is declared before any is defined, so the order of the statements does not matter.
#include "language/builder/declarations.h"

#include <math.h>

#include "base/suggest.h"
#include "expr/auxiliary.h"
#include "language/builder/tables.h"
#include "language/complex.h"

constexpr int MAX_AXES = 4096;
constexpr int MAX_FIELDS = 1024;
constexpr int MAX_CONTROLS = 4096;
constexpr int MAX_UNKNOWNS = 256;

// An axis shorter than this fraction of its distance from zero contains too few floating-point numbers for a mesh.
constexpr double MIN_RELATIVE_LENGTH = 1e-12;

// Returns the node `x` of both `x` and `x[1..3]`.
static const Syntax *get_family_name(const Syntax *syntax) {
  return syntax->kind == SYNTAX_INDEX ? syntax->children[0] : syntax;
}

static bool declare_family(ProblemBuilder *builder, const Syntax *syntax, SymbolKind kind) {
  bool has_range = syntax->kind != SYNTAX_INDEX || (syntax->count == 2 && syntax->children[1]->kind == SYNTAX_RANGE);
  const Syntax *name = get_family_name(syntax);
  if (name->kind != SYNTAX_NAME || !has_range) {
    return error_set_at(builder->error, syntax->location, "expected a name, or a family such as z[1..10]");
  }
  return scope_declare(&builder->scope, name->name, kind, name->location) != nullptr;
}

static bool declare_axes(ProblemBuilder *builder, StatementKind kind) {
  const char *example = kind == STATEMENT_TIME ? "t = 0..1" : "x = 0..1";
  for (guint i = 0; i < builder->items[kind]->len; i++) {
    const Syntax *item = builder->items[kind]->pdata[i];
    if (!builder_check_assignment(builder, item, example)) return false;
    if (item->children[1]->kind != SYNTAX_RANGE) {
      return error_set_at(builder->error, item->children[1]->location, "expected a range, as in %s", example);
    }
    if (kind == STATEMENT_TIME && (i > 0 || item->children[0]->kind == SYNTAX_INDEX)) {
      return error_set_at(builder->error, item->location, "there can be only one time axis");
    }
    bool refers_to_states = kind == STATEMENT_DOMAIN && builder->problem->control;
    if (!refers_to_states && !declare_family(builder, item->children[0], SYMBOL_AXIS)) return false;
  }
  return true;
}

static bool declare_let(ProblemBuilder *builder, const Syntax *item) {
  if (!builder_check_assignment(builder, item, "nu = 0.01")) return false;
  const Syntax *name = item->children[0];
  if (name->kind != SYNTAX_NAME && name->kind != SYNTAX_CALL)
    return error_set_at(builder->error, name->location, "expected a name before '='");
  Symbol *symbol = name->kind == SYNTAX_CALL ? scope_declare_function(&builder->scope, name, SYMBOL_FUNCTION)
                                             : scope_declare(&builder->scope, name->name, SYMBOL_LET, name->location);
  if (symbol) symbol->definition = item->children[1];
  return symbol != nullptr;
}

// Adds an axis, field, control or unknown to the problem, and binds `symbol` to its leaf.
static void add_variable(ProblemBuilder *builder, Symbol *symbol) {
  Problem *problem = builder->problem;
  Expr leaf;
  if (symbol->kind == SYMBOL_AXIS) {
    leaf = expr_axis(builder->graph, problem->axis_count);
    problem->axes = g_renew(Axis, problem->axes, problem->axis_count + 1);
    problem->axes[problem->axis_count++] = (Axis){.name = g_strdup(symbol->name), .low = -INFINITY, .high = INFINITY};
  } else if (symbol->kind == SYMBOL_CONTROL) {
    Control *control = problem->control;
    leaf = expr_channel(builder->graph, (Channel){.field = 1 + control->count});
    control->names = g_renew(char *, control->names, control->count + 1);
    control->names[control->count++] = g_strdup(symbol->name);
  } else if (symbol->kind == SYMBOL_UNKNOWN) {
    leaf = expr_unknown(builder->graph, problem->unknown_count);
    problem->unknowns = g_renew(Unknown, problem->unknowns, problem->unknown_count + 1);
    problem->unknowns[problem->unknown_count++] = (Unknown){g_strdup(symbol->name), leaf, 0};
  } else {
    leaf = expr_channel(builder->graph, (Channel){.field = problem->field_count});
    problem->fields = g_renew(Field, problem->fields, problem->field_count + 1);
    problem->fields[problem->field_count++] =
        (Field){g_strdup(symbol->name), EXPR_NONE, EXPR_NONE, g_new0(int, problem->axis_count), false};
  }
  symbol->value = value_from_scalar(leaf);
  symbol->state = SYMBOL_READY;
}

// A complex field u becomes the real fields u_re and u_im.
static bool add_real_or_complex_variable(ProblemBuilder *builder, Symbol *symbol, bool is_complex) {
  if (!is_complex) {
    add_variable(builder, symbol);
    return true;
  }
  Symbol *parts[2];
  for (int k = 0; k < 2; k++) {
    g_autofree char *name = g_strconcat(symbol->name, k ? "_im" : "_re", nullptr);
    parts[k] = scope_declare(&builder->scope, name, SYMBOL_FIELD, symbol->location);
    if (!parts[k]) return false;
    add_variable(builder, parts[k]);
  }
  symbol->value = value_from_scalar(complex_join(&builder->scope, parts[0]->value.scalar, parts[1]->value.scalar));
  symbol->state = SYMBOL_READY;
  return true;
}

static bool read_family_size(ProblemBuilder *builder, const Syntax *range, int *size) {
  int first;
  if (!evaluate_integer(&builder->scope, range->children[0], "the start of a family", &first) ||
      !evaluate_integer(&builder->scope, range->children[1], "the size of a family", size)) {
    return false;
  }
  return (first == 1 && *size >= 1) ||
         error_set_at(builder->error, range->location, "a family runs from 1 to its size, not %d..%d", first, *size);
}

static bool check_variable_limit(const ProblemBuilder *builder, SymbolKind kind, int size, Location location) {
  const Problem *problem = builder->problem;
  const struct {
    int count, limit;
    const char *noun;
  } limits[] = {[SYMBOL_AXIS] = {problem->axis_count, MAX_AXES, "axes"},
                [SYMBOL_FIELD] = {problem->field_count, MAX_FIELDS, "fields"},
                [SYMBOL_UNKNOWN] = {problem->unknown_count, MAX_UNKNOWNS, "unknowns"},
                [SYMBOL_CONTROL] = {problem->control ? problem->control->count : 0, MAX_CONTROLS, "controls"}};
  return size <= limits[kind].limit - limits[kind].count ||
         error_set_at(builder->error, location, "a problem may have at most %d %s", limits[kind].limit,
                      limits[kind].noun);
}

// The members of a family are also declared, under their CSV column names: z[7] is z7.
static bool define_family(ProblemBuilder *builder, const Syntax *syntax) {
  Symbol *family = scope_find(&builder->scope, get_family_name(syntax)->name);
  int size = 1;
  if (syntax->kind == SYNTAX_INDEX && !read_family_size(builder, syntax->children[1], &size)) return false;
  if (!check_variable_limit(builder, family->kind, family->is_complex ? 2 * size : size, syntax->location))
    return false;
  if (syntax->kind != SYNTAX_INDEX) return add_real_or_complex_variable(builder, family, family->is_complex);
  Expr *components = scope_allocate_vector(&builder->scope, size, &family->value);
  for (int i = 0; i < size; i++) {
    g_autofree char *name = g_strdup_printf("%s%d", family->name, i + 1);
    Symbol *member = scope_declare(&builder->scope, name, family->kind, family->location);
    if (!member || !add_real_or_complex_variable(builder, member, family->is_complex)) return false;
    components[i] = member->value.scalar;
  }
  family->state = SYMBOL_READY;
  return true;
}

// Assigns the range of `item` to every axis of `symbol`.
static bool set_axis_ranges(ProblemBuilder *builder, const Syntax *item, const Symbol *symbol) {
  const Syntax *range = item->children[1];
  double low, high;
  if (!evaluate_constant(&builder->scope, range->children[0], "the start of an axis", &low) ||
      !evaluate_constant(&builder->scope, range->children[1], "the end of an axis", &high)) {
    return false;
  }
  double length = high - low;
  if (!isnormal(length) || length <= MIN_RELATIVE_LENGTH * fmax(fabs(low), fabs(high))) {
    const char *defect = low == high ? "empty" : low > high ? "reversed" : "beyond double precision";
    return error_set_at(builder->error, range->location, "the axis '%s' is %s: it runs from %.15g to %.15g",
                        symbol->name, defect, low, high);
  }
  for (int i = 0, index = 0; i < symbol->value.size; i++) {
    expr_is_axis(builder->graph, value_get_component(symbol->value, i), &index);
    Axis *axis = &builder->problem->axes[index];
    if (isfinite(axis->low)) return error_set_at(builder->error, item->location, "'%s' has two ranges", axis->name);
    axis->low = low;
    axis->high = high;
  }
  return true;
}

static bool define_axes(ProblemBuilder *builder, const Syntax *item) {
  return define_family(builder, item->children[0]) &&
         set_axis_ranges(builder, item, scope_find(&builder->scope, get_family_name(item->children[0])->name));
}

// An item of -domain in a control problem names a state, a family of them, or one member as z7.
static bool set_state_ranges(ProblemBuilder *builder, const Syntax *item) {
  const Syntax *left = item->children[0], *name = get_family_name(left);
  const Symbol *symbol = name->kind == SYNTAX_NAME ? scope_find(&builder->scope, name->name) : nullptr;
  if (!symbol || symbol->kind != SYMBOL_AXIS || symbol->state != SYMBOL_READY) {
    return error_set_at(builder->error, left->location, "the -domain of a control problem gives ranges to its states");
  }
  int size = symbol->value.size;
  bool has_range = left->kind == SYNTAX_INDEX && left->count == 2 && left->children[1]->kind == SYNTAX_RANGE;
  if (has_range && !read_family_size(builder, left->children[1], &size)) return false;
  if (size != symbol->value.size || (left->kind == SYNTAX_INDEX && !has_range)) {
    return error_set_at(builder->error, left->location, "name the whole family, as in %s, or one member, as in %s1",
                        name->name, name->name);
  }
  return set_axis_ranges(builder, item, symbol);
}

static bool define_all_axes(ProblemBuilder *builder) {
  Problem *problem = builder->problem;
  if (!builder_for_each_item(builder, STATEMENT_STATE, define_family) ||
      !builder_for_each_item(builder, STATEMENT_DOMAIN, problem->control ? set_state_ranges : define_axes)) {
    return false;
  }
  const int first_parameter = problem->axis_count;
  if (!builder_for_each_item(builder, STATEMENT_PARAMETER, define_axes)) return false;
  for (int axis = first_parameter; axis < problem->axis_count; axis++) problem->axes[axis].parameter = true;
  problem->space_count = problem->axis_count;
  if (!builder_for_each_item(builder, STATEMENT_TIME, define_axes)) return false;
  problem->time_axis = problem->axis_count > problem->space_count ? problem->space_count : -1;
  builder->scope.axes_ready = true;
  return problem->axis_count > 0 ||
         error_set_at(builder->error, builder->start, "the problem needs a -domain or a -time");
}

static bool declare_state(ProblemBuilder *builder, const Syntax *item) {
  return declare_family(builder, item, SYMBOL_AXIS);
}

static bool declare_control(ProblemBuilder *builder, const Syntax *item) {
  return declare_family(builder, item, SYMBOL_CONTROL);
}

static bool declare_field(ProblemBuilder *builder, const Syntax *item) {
  return declare_family(builder, item, SYMBOL_FIELD);
}

static bool declare_unknown(ProblemBuilder *builder, const Syntax *item) {
  return builder_check_assignment(builder, item, "nu = 0.02, which gives a first guess") &&
         declare_family(builder, item->children[0], SYMBOL_UNKNOWN);
}

static bool define_unknown(ProblemBuilder *builder, const Syntax *item) {
  Problem *problem = builder->problem;
  const int first = problem->unknown_count;
  if (!define_family(builder, item->children[0])) return false;
  g_autofree double *guesses = g_new(double, problem->unknown_count - first);
  if (!builder_evaluate_constants(builder, item->children[1], problem->unknown_count - first, guesses)) return false;
  for (int i = first; i < problem->unknown_count; i++) problem->unknowns[i].guess = guesses[i - first];
  return true;
}

static bool declare_default_field(ProblemBuilder *builder) {
  if (builder->items[STATEMENT_FIELDS]->len > 0) return true;
  const char *name = builder->problem->control ? "Phi" : "u";
  const char *role = builder->problem->control ? "the value function" : "the field unless -fields names others";
  const Symbol *existing = scope_find(&builder->scope, name);
  if (existing) return error_set_at(builder->error, existing->location, "'%s' is %s", name, role);
  return scope_declare(&builder->scope, name, SYMBOL_FIELD, builder->start) != nullptr;
}

static bool define_fields(ProblemBuilder *builder) {
  if (builder->items[STATEMENT_FIELDS]->len > 0) return builder_for_each_item(builder, STATEMENT_FIELDS, define_family);
  Symbol *field = scope_find(&builder->scope, builder->problem->control ? "Phi" : "u");
  return add_real_or_complex_variable(builder, field, field->is_complex);
}

static bool mark_complex(ProblemBuilder *builder, const Syntax *item) {
  Symbol *symbol = item->kind == SYNTAX_NAME ? scope_find(&builder->scope, item->name) : nullptr;
  if (!symbol || symbol->kind != SYMBOL_FIELD)
    return error_set_at(builder->error, item->location, "-complex takes names of -fields");
  symbol->is_complex = true;
  builder->scope.imaginary = expr_auxiliary_coordinate(builder->graph, AUXILIARY_IMAGINARY_UNIT, 0);
  return true;
}

static bool read_coordinate_system(ProblemBuilder *builder, const Syntax *item) {
  Problem *problem = builder->problem;
  problem->cylindrical = syntax_is_name(item, "cylindrical");
  if (!problem->cylindrical)
    return syntax_is_name(item, "cartesian") ||
           error_set_at(builder->error, item->location, "-coordinates are cartesian or cylindrical");
  const int dimension = problem_get_dimension(problem);
  return (dimension >= 1 && dimension <= 2 && problem->axes[0].low >= 0) ||
         error_set_at(
             builder->error, item->location,
             "cylindrical coordinates need a -domain of a radius that is not negative, and then perhaps a height");
}

static bool define_let(ProblemBuilder *builder, const Syntax *item) {
  Value value;
  return item->children[0]->kind == SYNTAX_CALL ||
         evaluate_symbol(&builder->scope, scope_find(&builder->scope, item->children[0]->name), item->location, &value);
}

static bool mark_periodic(ProblemBuilder *builder, const Syntax *item) {
  Value value;
  if (!evaluate_syntax(&builder->scope, item, &value)) return false;
  for (int i = 0; i < value.size; i++) {
    int axis;
    if (!expr_is_axis(builder->graph, value_get_component(value, i), &axis) ||
        axis >= problem_get_dimension(builder->problem)) {
      return error_set_at(builder->error, item->location, "-periodic takes axes of -domain");
    }
    if (axis == 0 && builder->problem->cylindrical)
      return error_set_at(builder->error, item->location, "a radius cannot be periodic");
    builder->problem->axes[axis].periodic = true;
  }
  return true;
}

static bool declare_all(ProblemBuilder *builder) {
  return declare_axes(builder, STATEMENT_DOMAIN) && declare_axes(builder, STATEMENT_PARAMETER) &&
         declare_axes(builder, STATEMENT_TIME) && builder_for_each_item(builder, STATEMENT_FIELDS, declare_field) &&
         builder_for_each_item(builder, STATEMENT_STATE, declare_state) &&
         builder_for_each_item(builder, STATEMENT_CONTROL, declare_control) &&
         builder_for_each_item(builder, STATEMENT_UNKNOWN, declare_unknown) &&
         builder_for_each_item(builder, STATEMENT_LET, declare_let) &&
         builder_for_each_item(builder, STATEMENT_TABLE, builder_read_table) && declare_default_field(builder) &&
         builder_for_each_item(builder, STATEMENT_COMPLEX, mark_complex);
}

// Everything that a -let may refer to is defined before the -let statements are evaluated.
bool builder_declare_names(ProblemBuilder *builder) {
  return declare_all(builder) && define_all_axes(builder) &&
         builder_for_each_item(builder, STATEMENT_COORDINATES, read_coordinate_system) && define_fields(builder) &&
         builder_for_each_item(builder, STATEMENT_CONTROL, define_family) &&
         builder_for_each_item(builder, STATEMENT_UNKNOWN, define_unknown) &&
         builder_for_each_item(builder, STATEMENT_PERIODIC, mark_periodic) &&
         builder_for_each_item(builder, STATEMENT_LET, define_let);
}

bool builder_check_overrides_used(const ProblemBuilder *builder) {
  g_autoptr(GPtrArray) used = g_ptr_array_new();
  const Symbol *unused = nullptr;
  for (guint i = 0; i < builder->scope.declared->len; i++) {
    const Symbol *symbol = builder->scope.declared->pdata[i];
    if (symbol->kind != SYMBOL_LET && symbol->kind != SYMBOL_FUNCTION) continue;
    if (symbol->used) g_ptr_array_add(used, symbol->name);
    if (!symbol->used && !symbol->location.statement->file && !unused) unused = symbol;
  }
  if (!unused || builder->allows_unused) return true;
  g_ptr_array_add(used, nullptr);
  const char *nearest = suggest_name(unused->name, (const char *const *)used->pdata);
  if (!nearest) return error_set_at(builder->error, unused->location, "nothing uses '%s'", unused->name);
  return error_set_at(builder->error, unused->location, "nothing uses '%s'; did you mean '%s'?", unused->name, nearest);
}

bool builder_check_mesh_compatibility(const ProblemBuilder *builder) {
  const Problem *problem = builder->problem;
  const Syntax *periodic = builder_get_first_item(builder, STATEMENT_PERIODIC);
  const Syntax *parameter = builder_get_first_item(builder, STATEMENT_PARAMETER);
  if (parameter && (problem->mesh_groups || builder_get_first_item(builder, STATEMENT_REGION)))
    return error_set_at(builder->error, parameter->location, "a -parameter cannot be used with a -region or a -mesh");
  if (!problem->mesh_groups) return true;
  if (periodic) return error_set_at(builder->error, periodic->location, "a -mesh has no periodic axes");
  if (problem->control) return error_set(builder->error, "a control problem is solved on its -domain, not on a -mesh");
  return (problem->space_count >= 1 && problem->space_count <= MESH_MAX_AXES) ||
         error_set(builder->error, "a -mesh needs a -domain of one to three axes, to name its coordinates");
}
