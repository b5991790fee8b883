#include "language/builder/statement_overrides.h"

#include <string.h>

static bool defines_constants(StatementKind kind) {
  return kind == STATEMENT_LET || kind == STATEMENT_UNKNOWN || kind == STATEMENT_PARAMETER;
}

static bool defines_names(StatementKind kind) {
  return kind == STATEMENT_DOMAIN || kind == STATEMENT_TIME || kind == STATEMENT_LET || kind == STATEMENT_UNKNOWN;
}

// Returns the name that an item such as `x = ...` or `x[1..3] = ...` defines, or nullptr.
static const char *get_defined_name(const Syntax *item) {
  if (item->kind != SYNTAX_ASSIGNMENT) return nullptr;
  const Syntax *left = item->children[0];
  return (left->kind == SYNTAX_INDEX ? left->children[0] : left)->name;
}

// An overriding definition keeps the index of the old one, since the order of the axes matters.
static void add_item(GPtrArray *items, Syntax *item, bool overrides) {
  const char *name = overrides ? get_defined_name(item) : nullptr;
  for (guint i = 0; name && i < items->len; i++) {
    if (g_strcmp0(get_defined_name(items->pdata[i]), name) != 0) continue;
    items->pdata[i] = item;
    return;
  }
  g_ptr_array_add(items, item);
}

// The command line may redefine a -let, -unknown or -parameter of the file as another of these three kinds.
static void remove_other_definitions(ProblemBuilder *builder, StatementKind new_kind, const Syntax *item) {
  const char *name = get_defined_name(item);
  for (StatementKind kind = 0; name && kind < STATEMENT_KIND_COUNT; kind++) {
    GPtrArray *items = builder->items[kind];
    for (guint i = items->len; kind != new_kind && defines_constants(kind) && i-- > 0;) {
      const Syntax *other = items->pdata[i];
      if (other->location.statement->file && g_strcmp0(get_defined_name(other), name) == 0)
        g_ptr_array_remove_index(items, i);
    }
  }
}

static bool is_file_name(const char *value) {
  const char *dot = strrchr(value, '.');
  return g_str_has_suffix(value, ".h5") || (dot && g_ascii_isalpha(dot[1]) && !strchr(value, '='));
}

static Grammar select_grammar(StatementKind kind, const char *value) {
  switch (kind) {
    case STATEMENT_BOUNDARY:
    case STATEMENT_POINT:
      return GRAMMAR_SELECTOR;
    case STATEMENT_REGION:
      return GRAMMAR_NAMED;
    case STATEMENT_DATA:
      return GRAMMAR_FILES;
    case STATEMENT_TABLE:
      return GRAMMAR_TABLES;
    case STATEMENT_GUESS:
      return is_file_name(value) ? GRAMMAR_FILES : GRAMMAR_INDEXED;
    case STATEMENT_EQUATION:
    case STATEMENT_INITIAL:
    case STATEMENT_TERMINAL:
    case STATEMENT_EXACT:
    case STATEMENT_CONSTRAINT:
    case STATEMENT_DYNAMICS:
    case STATEMENT_FEEDBACK:
      return GRAMMAR_INDEXED;
    default:
      return GRAMMAR_ITEMS;
  }
}

static bool add_statement(ProblemBuilder *builder, const Statement *statement) {
  ParsedStatement entry = {.kind = statement_get_kind(statement)};
  if (!parse_statement(statement, select_grammar(entry.kind, statement->value), builder->syntax, &entry.parsed,
                       builder->error))
    return false;
  g_array_append_val(builder->statements, entry);
  for (int i = 0; i < entry.parsed.items->count; i++) {
    Syntax *item = entry.parsed.items->children[i];
    add_item(builder->items[entry.kind], item, !statement->file && defines_names(entry.kind));
    if (!statement->file && defines_constants(entry.kind)) remove_other_definitions(builder, entry.kind, item);
  }
  return true;
}

// A -mesh overrides every -region, and is not itself parsed.
static bool is_superseded_by_mesh(const ProblemBuilder *builder, const Statement *statement) {
  return builder->problem->mesh_groups &&
         (g_str_equal(statement->name, "mesh") || g_str_equal(statement->name, "region"));
}

static void detect_mesh(Problem *problem, int count, const Statement *statements) {
  for (int i = 0; i < count && !problem->mesh_groups; i++) {
    if (g_str_equal(statements[i].name, "mesh")) problem->mesh_groups = g_new0(char *, 1);
  }
}

bool builder_parse_statements(ProblemBuilder *builder, int count, const Statement *statements) {
  detect_mesh(builder->problem, count, statements);
  bool overridden[STATEMENT_KIND_COUNT] = {};
  for (const Statement *statement = statements; statement < statements + count; statement++) {
    if (is_superseded_by_mesh(builder, statement)) continue;
    StatementKind kind = statement_get_kind(statement);
    if (kind == STATEMENT_KIND_COUNT) {
      return error_set_at(builder->error, (Location){statement, 0}, "-%s is not a statement", statement->name);
    }
    overridden[kind] |= !statement->file && !defines_names(kind);
  }
  for (int i = 0; i < count; i++) {
    if (is_superseded_by_mesh(builder, &statements[i])) continue;
    if (statements[i].file && !overridden[statement_get_kind(&statements[i])] &&
        !add_statement(builder, &statements[i]))
      return false;
  }
  for (int i = 0; i < count; i++) {
    if (is_superseded_by_mesh(builder, &statements[i])) continue;
    if (!statements[i].file && !add_statement(builder, &statements[i])) return false;
  }
  return true;
}
