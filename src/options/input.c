// An input file is a PETSc options file. It is parsed here because PETSc's parser cannot handle equations:
//   - a line has options, each a dash, a name and an optional value, and then an optional comment;
//   - a comment starts at a # that begins a word;
//   - a value in single or double quotes is read verbatim. Without quotes, a statement's value extends to the end of
//     the line and any other option's to the next option;
//   - a backslash at the end of a line continues it on the next line.
#include "options/input.h"

#include <string.h>

#include "language/create_problem.h"

static const char CURLY_QUOTES[] = "\u201C\u201D\u201E\u2018\u2019";

// Unicode characters, common in pasted text, that resemble an ASCII character or are invisible.
static const struct {
  const char *characters, *advice;
} CONFUSABLE_CHARACTERS[] = {
    {CURLY_QUOTES, "a curly quote; type a straight one (\")"},
    {"\u2010\u2011\u2012\u2013\u2014\u2212", "a typographic dash; type a plain hyphen (-)"},
    {"\uFEFF", "a byte-order mark, which may only start a file; delete it"},
    {"\u00AD\u200B\u200E\u2060", "an invisible character; delete it"},
};

typedef struct {
  const char *file;
  const char *position;
  int line, column;
  Error *error;
} InputCursor;

static void clear_entry(void *data) {
  Statement *statement = &((InputEntry *)data)->statement;
  g_free(statement->name);
  g_free(statement->value);
  g_free(statement->segments);
}

// The name after one or two dashes, or null if `word` is not an option, such as a negative number.
static const char *parse_option_name(const char *word) {
  size_t dash_count = strspn(word, "-");
  return (dash_count == 1 || dash_count == 2) && g_ascii_isalpha(word[dash_count]) ? word + dash_count : nullptr;
}

static bool starts_with_one_of(const char *text, const char *characters) {
  return *text && g_utf8_strchr(characters, -1, g_utf8_get_char(text));
}

// Describes the first confusable character in `text`, or returns null. The caller frees it.
static char *describe_confusable_character(const char *text) {
  g_autofree char *valid = g_utf8_make_valid(text, -1);
  for (const char *c = valid; *c; c = g_utf8_next_char(c)) {
    for (size_t i = 0; i < G_N_ELEMENTS(CONFUSABLE_CHARACTERS); i++) {
      if (!starts_with_one_of(c, CONFUSABLE_CHARACTERS[i].characters)) continue;
      gunichar character = g_utf8_get_char(c);
      return g_unichar_isgraph(character) ? g_strdup_printf("%.3s is %s", c, CONFUSABLE_CHARACTERS[i].advice)
                                          : g_strdup_printf("U+%04X is %s", character, CONFUSABLE_CHARACTERS[i].advice);
    }
  }
  return nullptr;
}

// Ignores line continuations, unlike advance_cursor.
static void advance_character(InputCursor *cursor) {
  bool ends_line = *cursor->position == '\n';
  cursor->line += ends_line;
  cursor->column = ends_line ? 1 : cursor->column + 1;
  cursor->position = g_utf8_next_char(cursor->position);
}

static bool is_at_line_end(const InputCursor *cursor) { return !*cursor->position || *cursor->position == '\n'; }

static bool is_at_blank(const InputCursor *cursor) {
  return !is_at_line_end(cursor) && g_unichar_isspace(g_utf8_get_char(cursor->position));
}

static void skip_line(InputCursor *cursor) {
  while (!is_at_line_end(cursor)) advance_character(cursor);
  if (*cursor->position) advance_character(cursor);
}

static char find_first_nonblank(const char *text) { return text[strspn(text, " \t")]; }

// A comment may follow the backslash, or stand on lines of its own inside the continued value.
static void skip_continuations(InputCursor *cursor) {
  while (*cursor->position == '\\' && strchr("#\n", find_first_nonblank(cursor->position + 1))) {
    do skip_line(cursor);
    while (find_first_nonblank(cursor->position) == '#');
  }
}

static void advance_cursor(InputCursor *cursor) {
  advance_character(cursor);
  skip_continuations(cursor);
}

static void skip_blanks(InputCursor *cursor) {
  while (is_at_blank(cursor)) advance_cursor(cursor);
}

static bool report_syntax_error(const InputCursor *cursor, const char *cause) {
  return error_set(cursor->error, "%s:%d:%d: %s", cursor->file, cursor->line, cursor->column, cause);
}

static bool report_unexpected_text(const InputCursor *cursor) {
  g_autofree char *word = g_strndup(cursor->position, strcspn(cursor->position, " \t\n"));
  g_autofree char *first = g_utf8_substring(word, 0, 1), *confusable = describe_confusable_character(first);
  g_autofree char *cause = g_strdup_printf(
      "expected an option such as -equation, but found '%.200s'; a comment starts with #, and a continued line ends "
      "with \\",
      word);
  return report_syntax_error(cursor, confusable ? confusable : cause);
}

// Copies the text from the cursor up to `end` into the statement's value, with one source segment for each line.
static void copy_value(InputCursor *cursor, const char *end, Statement *statement) {
  GString *value = g_string_new("");
  GArray *segments = g_array_new(FALSE, FALSE, sizeof(Segment));
  Segment segment = {0, cursor->line, cursor->column};
  g_array_append_val(segments, segment);
  for (; cursor->position < end; advance_cursor(cursor)) {
    if (cursor->line != segment.line) {
      segment = (Segment){(int)value->len, cursor->line, cursor->column};
      g_array_append_val(segments, segment);
    }
    g_string_append_unichar(value, g_utf8_get_char(cursor->position));
  }
  statement->value = g_string_free(value, FALSE);
  statement->segment_count = (int)segments->len;
  statement->segments = (Segment *)g_array_free(segments, FALSE);
}

static bool read_quoted_value(InputCursor *cursor, Statement *statement) {
  InputCursor opening_quote = *cursor, curly_quote = {};
  advance_cursor(cursor);
  InputCursor end = *cursor;
  for (; !is_at_line_end(&end) && *end.position != *opening_quote.position; advance_cursor(&end)) {
    if (starts_with_one_of(end.position, CURLY_QUOTES)) curly_quote = end;
  }
  if (is_at_line_end(&end)) {
    if (curly_quote.position) return report_unexpected_text(&curly_quote);
    return report_syntax_error(&opening_quote,
                               "this quote is never closed; to continue on the next line, end this one with \\");
  }
  copy_value(cursor, end.position, statement);
  advance_cursor(cursor);
  return true;
}

static void read_unquoted_value(InputCursor *cursor, Statement *statement) {
  bool extends_to_line_end = statement_is_known(statement->name);
  InputCursor next = *cursor;
  const char *end = cursor->position;
  while (!is_at_line_end(&next) && *next.position != '#' &&
         (extends_to_line_end || !parse_option_name(next.position))) {
    while (!is_at_line_end(&next) && !is_at_blank(&next)) advance_cursor(&next);
    end = next.position;
    skip_blanks(&next);
  }
  copy_value(cursor, end, statement);
}

static bool read_entry(InputCursor *cursor, InputEntry *entry) {
  const char *name = parse_option_name(cursor->position);
  if (!name) return report_unexpected_text(cursor);
  entry->line = cursor->line;
  entry->column = cursor->column;
  while (!is_at_line_end(cursor) && !is_at_blank(cursor) && !strchr("\"'\\", *cursor->position))
    advance_character(cursor);
  entry->statement.name = g_strndup(name, cursor->position - name);
  skip_continuations(cursor);
  skip_blanks(cursor);
  if (starts_with_one_of(cursor->position, CURLY_QUOTES)) return report_unexpected_text(cursor);
  if (starts_with_one_of(cursor->position, "\"'")) return read_quoted_value(cursor, &entry->statement);
  read_unquoted_value(cursor, &entry->statement);
  return true;
}

bool input_add_file(Input *input, const char *file, const char *text, Error *error) {
  g_free(input->file);
  g_free(input->text);
  input->file = g_strdup(file);
  input->text = g_strdup(text);
  InputCursor cursor = {file, text, 1, 1, error};
  for (guint count = 0; *cursor.position; skip_line(&cursor)) {
    skip_continuations(&cursor);
    for (skip_blanks(&cursor); !is_at_line_end(&cursor) && *cursor.position != '#'; skip_blanks(&cursor)) {
      InputEntry entry = {.statement.file = input->file};
      bool ok = read_entry(&cursor, &entry);
      g_array_insert_val(input->entries, count++, entry);
      if (!ok) return false;
    }
  }
  return true;
}

static char *quote_for_shell(const char *const *arguments) {
  GString *line = g_string_new("");
  for (; *arguments; arguments++) {
    bool is_shell_safe = g_regex_match_simple("^[\\w./,+-]+\\z", *arguments, G_REGEX_RAW, 0);
    g_autofree char *word = is_shell_safe ? g_strdup(*arguments) : g_shell_quote(*arguments);
    g_string_append_printf(line, "%s%s", line->len ? " " : "", word);
  }
  return g_string_free(line, FALSE);
}

static void report_unexpected_argument(const Input *input, const char *word, Error *error) {
  g_autofree char *confusable = describe_confusable_character(word);
  const char *advice = input->entries->len ? "a value with spaces needs quotes" : "the input file comes after -opt";
  error_set(error, "command line: expected an option, but found '%s'; %s", word, confusable ? confusable : advice);
}

Input *input_create(const char *const *arguments, Error *error) {
  Input *input = g_new(Input, 1);
  *input =
      (Input){quote_for_shell(arguments), g_strdup(""), g_strdup(""), g_array_new(FALSE, FALSE, sizeof(InputEntry))};
  g_array_set_clear_func(input->entries, clear_entry);
  while (*arguments) {
    const char *word = *arguments++, *name = parse_option_name(word);
    if (!name) {
      report_unexpected_argument(input, word, error);
      input_destroy(input);
      return nullptr;
    }
    bool has_value = *arguments && (statement_is_known(name) || !parse_option_name(*arguments));
    InputEntry entry = {.statement = {.name = g_strdup(name), .value = g_strdup(has_value ? *arguments++ : "")}};
    g_array_append_val(input->entries, entry);
  }
  return input;
}

void input_destroy(Input *input) {
  if (!input) return;
  g_array_unref(input->entries);
  g_free(input->command_line);
  g_free(input->file);
  g_free(input->text);
  g_free(input);
}

const InputEntry *input_find_entry(const Input *input, const char *name) {
  for (guint i = input->entries->len; i-- > 0;) {
    if (g_str_equal(input_get_entry(input, i)->statement.name, name)) return input_get_entry(input, i);
  }
  return nullptr;
}

char *input_entry_describe(const InputEntry *entry) {
  const Statement *statement = &entry->statement;
  g_autofree char *location = statement->file ? g_strdup_printf("%s:%d:%d", statement->file, entry->line, entry->column)
                                              : g_strdup("command line");
  g_autofree char *option =
      g_strdup_printf("-%s%s%.200s", statement->name, *statement->value ? " " : "", statement->value);
  g_autofree char *confusable = describe_confusable_character(option);
  return confusable ? g_strdup_printf("%s: %s [%s]", location, option, confusable)
                    : g_strdup_printf("%s: %s", location, option);
}

bool input_entry_defines_problem(const InputEntry *entry) {
  return statement_is_known(entry->statement.name) || g_str_equal(entry->statement.name, "mesh");
}

char *input_resolve_path(const Statement *statement, const char *path) {
  g_autofree char *directory = g_path_get_dirname(statement->file ? statement->file : "");
  return g_path_is_absolute(path) || g_str_equal(directory, ".") ? g_strdup(path)
                                                                 : g_build_filename(directory, path, nullptr);
}

static void rebuild_command_line(Input *input) {
  g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
  for (guint i = 0; i < input->entries->len; i++) {
    const Statement *statement = &input_get_entry(input, i)->statement;
    if (statement->file) continue;
    g_autofree char *option = g_strconcat("-", statement->name, nullptr);
    g_strv_builder_add(builder, option);
    if (*statement->value) g_strv_builder_add(builder, statement->value);
  }
  g_auto(GStrv) arguments = g_strv_builder_end(builder);
  g_free(input->command_line);
  input->command_line = quote_for_shell((const char *const *)arguments);
}

void input_override_entries(Input *input, const Input *overrides, const char *name) {
  if (!input_find_entry(overrides, name)) return;
  for (guint i = input->entries->len; i-- > 0;) {
    const Statement *statement = &input_get_entry(input, i)->statement;
    if (!statement->file && g_str_equal(statement->name, name)) g_array_remove_index(input->entries, i);
  }
  for (guint i = 0; i < overrides->entries->len; i++) {
    const Statement *statement = &input_get_entry(overrides, i)->statement;
    if (!g_str_equal(statement->name, name)) continue;
    InputEntry entry = {.statement = {.name = g_strdup(name), .value = g_strdup(statement->value)}};
    g_array_append_val(input->entries, entry);
  }
  rebuild_command_line(input);
}

GArray *input_get_statements(const Input *input) {
  GArray *statements = g_array_new(FALSE, FALSE, sizeof(Statement));
  for (guint i = 0; i < input->entries->len; i++) {
    const InputEntry *entry = input_get_entry(input, i);
    if (input_entry_defines_problem(entry)) g_array_append_vals(statements, &entry->statement, 1);
  }
  return statements;
}

Problem *input_create_problem(const Input *input, Error *error) {
  g_autoptr(GArray) statements = input_get_statements(input);
  return problem_create((int)statements->len, (Statement *)(void *)statements->data, error);
}
