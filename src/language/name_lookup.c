#include "language/name_lookup.h"

#include <string.h>

#include "base/suggest.h"
#include "language/functions.h"

// Returns the axis whose name is the first `length` characters of `text`, or -1.
static int find_axis(const Scope *scope, const char *text, int length) {
  g_autofree char *name = g_strndup(text, length);
  const Symbol *symbol = scope_find(scope, name);
  int axis = -1;
  if (symbol && symbol->kind == SYMBOL_AXIS && symbol->state == SYMBOL_READY && symbol->value.rank == 0) {
    expr_is_axis(scope->graph, symbol->value.scalar, &axis);
  }
  return axis;
}

// Counts the segmentations of `suffix` into axis names by dynamic programming, saturating at 2. If there is exactly
// one, appends its axes to `axes`.
static int split_suffix(const Scope *scope, const char *suffix, GArray *axes) {
  int length = (int)strlen(suffix);
  g_autofree int *split_counts = g_new0(int, length + 1);  // of the text from each offset on
  g_autofree int *ends = g_new0(int, length + 1);
  split_counts[length] = length > 0;
  for (int start = length - 1; start >= 0; start--) {
    for (int end = start + 1; end <= length; end++) {
      if (!split_counts[end] || find_axis(scope, suffix + start, end - start) < 0) continue;
      split_counts[start] = MIN(2, split_counts[start] + split_counts[end]);
      ends[start] = end;
    }
  }
  for (int start = 0; split_counts[0] == 1 && start < length; start = ends[start]) {
    int axis = find_axis(scope, suffix + start, ends[start] - start);
    g_array_append_val(axes, axis);
  }
  return split_counts[0];
}

const Binding *name_find_binding(const Scope *scope, const char *name) {
  const Binding *binding = scope->bindings;
  for (; binding && strcmp(binding->name, name) != 0; binding = binding->outer) graph_add_work(scope->graph, 1);
  return binding;
}

bool name_split_derivative(const Scope *scope, const Syntax *name, const Binding **binding, Symbol **symbol,
                           GArray *axes) {
  g_autofree char *base = g_strdup(name->name);
  for (;;) {
    *binding = name_find_binding(scope, base), *symbol = *binding ? nullptr : scope_find(scope, base);
    if (*binding || *symbol) break;
    char *underscore = strrchr(base, '_');
    int split_count = underscore ? split_suffix(scope, underscore + 1, axes) : 0;
    if (split_count == 0) return true;
    if (split_count > 1) {
      return error_set_at(scope->error, name->location,
                          "'%s' is ambiguous: '%s' splits into axes in more than one way; use diff()", name->name,
                          underscore + 1);
    }
    *underscore = '\0';
  }
  if (*symbol && (*symbol)->kind == SYMBOL_AXIS) *symbol = nullptr;  // x_t is reported as a typo, not evaluated as 0
  return true;
}

static const char *suggest_declared_name(const Scope *scope, const char *typed_name, bool is_call) {
  g_autoptr(GPtrArray) names = g_ptr_array_new();
  for (guint i = 0; i < scope->declared->len; i++) {
    const Symbol *symbol = scope->declared->pdata[i];
    if (is_call == (symbol->signature != nullptr)) g_ptr_array_add(names, symbol->name);
  }
  if (is_call) {
    builtin_append_names(names);
  } else {
    g_ptr_array_add(names, "pi");
    g_ptr_array_add(names, "normal");
  }
  g_ptr_array_add(names, nullptr);
  return suggest_name(typed_name, (const char *const *)names->pdata);
}

// Returns a hint for an unknown `name` that has the form of a derivative, or nullptr. The caller frees it.
static char *format_derivative_hint(const Scope *scope, const char *name) {
  const char *underscore = strrchr(name, '_');
  if (!underscore || !underscore[1]) return nullptr;
  g_autofree char *base = g_strndup(name, underscore - name);
  g_autoptr(GArray) axes = g_array_new(false, false, sizeof(int));
  const Symbol *symbol = scope_find(scope, base);
  if (split_suffix(scope, underscore + 1, axes) == 0) {
    if (!symbol || symbol->kind != SYMBOL_FIELD) return nullptr;
    return g_strdup_printf("'%s' is not made of the axes of -domain and -time", underscore + 1);
  }
  const char *nearest = symbol ? nullptr : suggest_declared_name(scope, base, false);
  return nearest ? g_strdup_printf("did you mean '%s%s'?", nearest, underscore)
                 : g_strdup_printf("'%s' is not in -fields or -let", base);
}

bool name_raise_unknown(const Scope *scope, const Syntax *name) {
  bool is_call = name->kind == SYNTAX_CALL;
  const char *typed_name = name->name, *function = suggest_declared_name(scope, typed_name, true);
  if (is_call && scope_find(scope, typed_name)) {
    return error_set_at(scope->error, name->location, "'%s' is not a function; is an operator such as * missing?",
                        typed_name);
  }
  if (function && strcmp(function, typed_name) == 0) {
    return error_set_at(scope->error, name->location, "'%s' is a function; write %s(...)", typed_name, typed_name);
  }
  const char *nearest = suggest_declared_name(scope, typed_name, is_call);
  g_autofree char *hint = is_call ? nullptr : format_derivative_hint(scope, typed_name);
  if (!hint && nearest) hint = g_strdup_printf("did you mean '%s'?", nearest);
  return error_set_at(scope->error, name->location, "unknown %s '%s'%s%s", is_call ? "function" : "name", typed_name,
                      hint ? "; " : "", hint ? hint : "");
}
