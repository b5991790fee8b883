#include "options/options.h"

#include <math.h>

#include "base/suggest.h"
#include "io/text.h"

constexpr int USAGE_WIDTH = 30;  // of the first column of -help

typedef struct {
  const char *name, *syntax, *help;
} OptionDeclaration;

struct Options {
  MPI_Comm comm;
  const Input *input;
  GArray *declarations;    // of OptionDeclaration
  GPtrArray *allocations;  // freed with the options
};

typedef struct {
  double min, max;
  bool is_integer;
} OptionRange;

Options *options_create(MPI_Comm comm, const Input *input) {
  Options *options = g_new(Options, 1);
  *options = (Options){comm, input, g_array_new(FALSE, FALSE, sizeof(OptionDeclaration)),
                       g_ptr_array_new_with_free_func(g_free)};
  return options;
}

void options_destroy(Options *options) {
  if (!options) return;
  g_array_unref(options->declarations);
  g_ptr_array_unref(options->allocations);
  g_free(options);
}

static void *take_ownership(Options *options, void *memory) {
  g_ptr_array_add(options->allocations, memory);
  return memory;
}

static const OptionDeclaration *get_declaration(const Options *options, guint index) {
  return &g_array_index(options->declarations, OptionDeclaration, index);
}

bool options_is_declared(const Options *options, const char *name) {
  for (guint i = 0; i < options->declarations->len; i++) {
    if (g_str_equal(get_declaration(options, i)->name, name)) return true;
  }
  return false;
}

void options_list_declared(const Options *options, GPtrArray *names) {
  for (guint i = 0; i < options->declarations->len; i++)
    g_ptr_array_add(names, (char *)get_declaration(options, i)->name);
}

void options_describe(const Options *options, GString *text) {
  for (guint i = 0; i < options->declarations->len; i++) {
    const OptionDeclaration *option = get_declaration(options, i);
    g_autofree char *usage = g_strconcat(option->name, " ", option->syntax, nullptr);
    g_string_append_printf(text, "  %-*s%s%s\n", USAGE_WIDTH, usage, strlen(usage) < USAGE_WIDTH ? "" : "  ",
                           option->help);
  }
}

bool option_matches_any(const char *name, const char *const *patterns) {
  for (; *patterns; patterns++) {
    if (g_pattern_match_simple(*patterns, name)) return true;
  }
  return false;
}

bool options_is_set(const Options *options, const char *name) {
  return input_find_entry(options->input, name + 1) != nullptr;
}

PetscErrorCode options_raise_error(const Options *options, const char *name, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  g_autofree char *cause = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  const InputEntry *entry = input_find_entry(options->input, name + 1);
  PetscCheck(entry, options->comm, PETSC_ERR_USER_INPUT, "%s", cause);
  g_autofree char *origin = input_entry_describe(entry);
  SETERRQ(options->comm, PETSC_ERR_USER_INPUT, "%s: %s", origin, cause);
}

// Sets `*text` to the option's value, or null if it is not set. The value is required unless `syntax` is empty.
static PetscErrorCode declare_option(Options *options, const char *name, const char *syntax, const char *help,
                                     const char **text) {
  if (!options_is_declared(options, name)) {
    OptionDeclaration declaration = {take_ownership(options, g_strdup(name)), take_ownership(options, g_strdup(syntax)),
                                     take_ownership(options, g_strdup(help))};
    g_array_append_val(options->declarations, declaration);
  }
  const InputEntry *entry = input_find_entry(options->input, name + 1);
  *text = entry ? entry->statement.value : nullptr;
  if (!entry) return 0;
  // Marks the option as used in PETSc's database, which also has it and would list it under -options_left.
  PetscBool present;
  PetscCall(PetscOptionsHasName(nullptr, nullptr, name, &present));
  return *syntax && !**text
             ? options_raise_error(options, name, "a value is missing; the syntax is %s %s", name, syntax)
             : 0;
}

PetscErrorCode options_get_bool(Options *options, const char *name, const char *help, bool *value) {
  static const char *const TRUE_WORDS[] = {"", "1", "true", "yes", "on", nullptr};
  static const char *const FALSE_WORDS[] = {"0", "false", "no", "off", nullptr};
  const char *text;
  PetscCall(declare_option(options, name, "", help, &text));
  if (!text) return 0;
  g_autofree char *word = g_ascii_strdown(text, -1);
  *value = g_strv_contains(TRUE_WORDS, word);
  return *value || g_strv_contains(FALSE_WORDS, word)
             ? 0
             : options_raise_error(options, name, "expected true, false or no value");
}

PetscErrorCode options_get_string(Options *options, const char *name, const char *help, const char **value) {
  const char *text;
  PetscCall(declare_option(options, name, "TEXT", help, &text));
  if (text) *value = text;
  return 0;
}

PetscErrorCode options_get_path(Options *options, const char *name, const char *help, const char **value) {
  const char *text;
  PetscCall(declare_option(options, name, "PATH", help, &text));
  if (text)
    *value = take_ownership(options, input_resolve_path(&input_find_entry(options->input, name + 1)->statement, text));
  return 0;
}

PetscErrorCode options_get_choice(Options *options, const char *name, const char *help, const char *const *choices,
                                  int *value) {
  g_autofree char *syntax = g_strjoinv("|", (char **)choices);
  const char *text;
  PetscCall(declare_option(options, name, syntax, help, &text));
  if (!text) return 0;
  for (int i = 0; choices[i]; i++) {
    if (!g_str_equal(choices[i], text)) continue;
    *value = i;
    return 0;
  }
  const char *suggestion = suggest_name(text, choices);
  if (suggestion) return options_raise_error(options, name, "expected %s; did you mean %s?", syntax, suggestion);
  return options_raise_error(options, name, "expected %s", syntax);
}

static PetscErrorCode parse_number(const Options *options, const char *name, const char *text, OptionRange range,
                                   double *value) {
  if (!text_parse_number(text, value)) return options_raise_error(options, name, "'%s' is not a number", text);
  if (range.is_integer && *value != floor(*value))
    return options_raise_error(options, name, "%s is not an integer", text);
  if (*value < range.min) return options_raise_error(options, name, "the minimum is %.10g", range.min);
  if (*value > range.max) return options_raise_error(options, name, "the maximum is %.10g", range.max);
  return 0;
}

static PetscErrorCode parse_list(Options *options, const char *name, const char *text, OptionRange range, int *count,
                                 const double **values) {
  g_auto(GStrv) items = text_split_list(text);
  *count = (int)g_strv_length(items);
  double *numbers = take_ownership(options, g_new(double, *count));
  for (int i = 0; i < *count; i++) PetscCall(parse_number(options, name, items[i], range, &numbers[i]));
  *values = numbers;
  return 0;
}

PetscErrorCode options_get_int(Options *options, const char *name, const char *help, int min, int max, int *value) {
  const char *text;
  PetscCall(declare_option(options, name, "N", help, &text));
  if (!text) return 0;
  double number;
  PetscCall(parse_number(options, name, text, (OptionRange){min, max, true}, &number));
  *value = (int)number;
  return 0;
}

PetscErrorCode options_get_real(Options *options, const char *name, const char *help, double min, double max,
                                double *value) {
  const char *text;
  PetscCall(declare_option(options, name, "X", help, &text));
  return text ? parse_number(options, name, text, (OptionRange){min, max, false}, value) : 0;
}

PetscErrorCode options_get_int_array(Options *options, const char *name, const char *help, int min, int max, int count,
                                     int *values) {
  const char *text;
  PetscCall(declare_option(options, name, "N[,N...]", help, &text));
  if (!text) return 0;
  int actual_count;
  const double *numbers = nullptr;
  PetscCall(parse_list(options, name, text, (OptionRange){min, max, true}, &actual_count, &numbers));
  if (actual_count != 1 && count == 1)
    return options_raise_error(options, name, "expected one value, but found %d", actual_count);
  if (actual_count != 1 && actual_count != count) {
    return options_raise_error(options, name, "expected one value or %d, but found %d", count, actual_count);
  }
  for (int i = 0; i < count; i++) values[i] = (int)numbers[actual_count == 1 ? 0 : i];
  return 0;
}

PetscErrorCode options_get_real_array(Options *options, const char *name, const char *help, int *count,
                                      const double **values) {
  const char *text;
  PetscCall(declare_option(options, name, "X[,X...]", help, &text));
  return text ? parse_list(options, name, text, (OptionRange){-INFINITY, INFINITY, false}, count, values) : 0;
}
