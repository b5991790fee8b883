#include "io/text.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static const char BYTE_ORDER_MARK[] = "\xEF\xBB\xBF";
static const char UNICODE_MINUS_SIGN[] = "\u2212";

// Converts CRLF (Windows) and a lone CR (some spreadsheets) to LF.
static void normalise_line_endings(GString *text) {
  size_t length = 0;
  for (const char *c = text->str; *c; c++) {
    if (c[0] != '\r' || c[1] != '\n') text->str[length++] = *c == '\r' ? '\n' : *c;
  }
  g_string_truncate(text, length);
  if (length > 0 && text->str[length - 1] != '\n') g_string_append_c(text, '\n');
}

static bool check_size(const char *path, double bytes, int max_megabytes, Error *error) {
  return bytes <= 1e6 * max_megabytes ||
         error_set(error, "%s: the file is too large; this type of file may have at most %d MB", path, max_megabytes);
}

bool file_check_size(const char *path, int max_megabytes, Error *error) {
  struct stat file;
  return stat(path, &file) != 0 || check_size(path, (double)file.st_size, max_megabytes, error);
}

// Reads in blocks, because a pipe or a device has no size and may be endless.
static bool read_bytes(const char *path, int max_megabytes, GString *bytes, Error *error) {
  FILE *file = fopen(path, "r");
  bool ok = true;
  while (ok && file && !feof(file) && !ferror(file)) {
    char block[1 << 16];
    size_t count = fread(block, 1, sizeof block, file);
    g_string_append_len(bytes, block, (gssize)count);
    ok = memchr(block, 0, count)
             ? error_set(error, "%s: this is UTF-16 or not text at all; save it as UTF-8 text", path)
             : check_size(path, (double)bytes->len, max_megabytes, error);
  }
  if (!file || ferror(file)) ok = error_set(error, "%s: cannot be read: %s", path, g_strerror(errno));
  if (file) fclose(file);
  return ok;
}

char *text_read_file(const char *path, int max_megabytes, Error *error) {
  g_autoptr(GString) bytes = g_string_new("");
  if (!file_check_size(path, max_megabytes, error) || !read_bytes(path, max_megabytes, bytes, error)) return nullptr;
  g_autofree char *valid = g_utf8_make_valid(bytes->str, -1);
  GString *text = g_string_new(valid + (g_str_has_prefix(valid, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0));
  normalise_line_endings(text);
  return g_string_free(text, FALSE);
}

static const char *skip_spaces(const char *text) {
  while (g_unichar_isspace(g_utf8_get_char(text))) text = g_utf8_next_char(text);
  return text;
}

static bool parse_ascii_number(const char *text, double *value) {
  text = skip_spaces(text);
  char *end = nullptr;
  *value = g_ascii_strtod(text, &end);
  return end != text && !*skip_spaces(end) && isfinite(*value);
}

bool text_parse_number(const char *text, double *value) {
  if (g_str_is_ascii(text)) return parse_ascii_number(text, value);
  g_autoptr(GString) normalised = g_string_new(text);
  g_string_replace(normalised, UNICODE_MINUS_SIGN, "-", 0);
  g_autofree char *valid = g_utf8_make_valid(normalised->str, -1);
  return parse_ascii_number(valid, value);
}

GStrv text_split_list(const char *text) {
  GStrv items = g_strsplit(text, ",", -1);
  guint count = g_strv_length(items);
  for (guint i = 0; i < count; i++) g_strstrip(items[i]);
  if (count > 1 && !*items[count - 1]) g_clear_pointer(&items[count - 1], g_free);
  return items;
}
