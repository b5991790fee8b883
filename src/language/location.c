#include "language/location.h"

constexpr int MAX_QUOTED_LENGTH = 120;  // characters

static void append_line_and_column(GString *text, Location location) {
  const Statement *statement = location.statement;
  Segment segment = {.line = 1, .column = 1};
  for (int i = 0; i < statement->segment_count && statement->segments[i].offset <= location.offset; i++) {
    segment = statement->segments[i];
  }
  long column = segment.column + g_utf8_strlen(statement->value + segment.offset, location.offset - segment.offset);
  g_string_append_printf(text, "%s:%d:%ld", statement->file, segment.line, column);
}

static void append_quoted(GString *text, const Statement *statement) {
  g_autofree char *value = g_utf8_make_valid(statement->value, -1);
  bool truncated = g_utf8_strlen(value, -1) > MAX_QUOTED_LENGTH;
  if (truncated) *g_utf8_offset_to_pointer(value, MAX_QUOTED_LENGTH) = '\0';
  g_string_append_printf(text, ": -%s \"%s%s\"", statement->name, value, truncated ? "..." : "");
}

char *location_format_origin(Location location) {
  GString *text = g_string_new(location.statement->file ? "" : "command line");
  if (location.statement->file) append_line_and_column(text, location);
  append_quoted(text, location.statement);
  return g_string_free(text, false);
}

bool error_set_at(Error *error, Location location, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  g_autofree char *cause = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  if (!location.statement->file) {
    g_autofree char *origin = location_format_origin(location);
    long column = 1 + g_utf8_strlen(location.statement->value, location.offset);
    return error_set(error, "%s, column %ld: %s", origin, column, cause);
  }
  g_autoptr(GString) position = g_string_new("");
  append_line_and_column(position, location);
  return error_set(error, "%s: %s", position->str, cause);
}
