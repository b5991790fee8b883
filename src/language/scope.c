#include "language/scope.h"

static void free_symbol(gpointer symbol) {
  g_free(((Symbol *)symbol)->name);
  g_free(((Symbol *)symbol)->table);
  g_free(symbol);
}

void scope_initialize(Scope *scope, Problem *problem, Error *error) {
  *scope = (Scope){.problem = problem,
                   .graph = problem->graph,
                   .error = error,
                   .imaginary = EXPR_NONE,
                   .symbols = g_hash_table_new(g_str_hash, g_str_equal),
                   .declared = g_ptr_array_new_with_free_func(free_symbol),
                   .vectors = g_ptr_array_new_with_free_func(g_free),
                   .reduction_calls = g_array_new(false, false, sizeof(ReductionCall)),
                   .evaluating = g_ptr_array_new()};
}

void scope_clear(Scope *scope) {
  g_hash_table_unref(scope->symbols);
  g_ptr_array_unref(scope->declared);
  g_ptr_array_unref(scope->vectors);
  g_ptr_array_unref(scope->evaluating);
  g_array_unref(scope->reduction_calls);
}

Symbol *scope_find(const Scope *scope, const char *name) { return g_hash_table_lookup(scope->symbols, name); }

Symbol *scope_declare(Scope *scope, const char *name, SymbolKind kind, Location location) {
  const Symbol *existing = scope_find(scope, name);
  if (existing) {
    g_autofree char *origin = location_format_origin(existing->location);
    error_set_at(scope->error, location, "'%s' is already declared (%s)", name, origin);
    return nullptr;
  }
  Symbol *symbol = g_new(Symbol, 1);
  *symbol = (Symbol){.name = g_strdup(name), .kind = kind, .location = location};
  g_ptr_array_add(scope->declared, symbol);
  g_hash_table_insert(scope->symbols, symbol->name, symbol);
  return symbol;
}

Symbol *scope_declare_function(Scope *scope, const Syntax *signature, SymbolKind kind) {
  g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
  for (int i = 0; i < signature->count; i++) {
    const Syntax *parameter = signature->children[i];
    if (parameter->kind == SYNTAX_NAME && g_hash_table_add(names, parameter->name)) continue;
    error_set_at(scope->error, parameter->location, "expected a different name for each argument, as in f(a, b)");
    return nullptr;
  }
  Symbol *symbol = scope_declare(scope, signature->name, kind, signature->location);
  if (symbol) symbol->signature = signature;
  return symbol;
}

bool scope_get_mesh_group(Scope *scope, const Syntax *name, Expr *leaf) {
  const int group = group_list_intern(&scope->problem->mesh_groups, name->name);
  *leaf = problem_get_group_indicator(scope->problem, group);
  return group < GEOMETRY_MAX_GROUPS ||
         error_set_at(scope->error, name->location, "a problem may name at most %d groups", GEOMETRY_MAX_GROUPS);
}

int group_list_intern(GStrv *groups, const char *name) {
  int group = 0;
  while ((*groups)[group] && !g_str_equal((*groups)[group], name)) group++;
  if ((*groups)[group]) return group;
  *groups = g_renew(char *, *groups, group + 2);
  (*groups)[group] = g_strdup(name), (*groups)[group + 1] = nullptr;
  return group;
}

int scope_find_reduction(const Scope *scope, Expr e) {
  if (scope->reduction_calls->len == 0) return -1;
  g_autoptr(GArray) leaves = expr_collect_channels(scope->graph, 1, &e);
  graph_add_work(scope->graph, (int)leaves->len);
  for (guint i = 0; i < leaves->len; i++) {
    Channel channel = {};
    expr_is_channel(scope->graph, g_array_index(leaves, Expr, i), &channel);
    if (channel_get_unknown_index(channel) >= scope->problem->unknown_count)
      return channel_get_unknown_index(channel) - scope->problem->unknown_count;
  }
  return -1;
}

Expr *scope_allocate_vector(Scope *scope, int size, Value *value) {
  Expr *components = g_new(Expr, size);
  g_ptr_array_add(scope->vectors, components);
  graph_add_work(scope->graph, size + 10);  // 10 accounts for the overhead of the allocation
  *value = (Value){.rank = 1, .size = size, .components = components};
  return components;
}

bool scope_check_size(const Scope *scope, Location location) {
  return !graph_exceeds_limits(scope->graph) ||
         error_set_at(scope->error, location,
                      "the expressions grow too large: the limits are %d operations and %d steps to expand them",
                      GRAPH_MAX_SIZE, GRAPH_MAX_WORK);
}
