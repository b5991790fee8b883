#include "io/csv_table.h"

#include <csv.h>
#include <math.h>
#include <string.h>

#include "io/text.h"

static const char SEPARATORS[] = ",;\t| ";
constexpr int MAX_HEADER_LINE = 100;  // the header is searched for up to this line

// Collects libcsv's cells into rows.
typedef struct {
  struct csv_parser parser;
  CsvTable *table;
  const char *const *required, *const *optional;
  char separator;
  GPtrArray *row;
  bool row_ended;
} CsvReader;

static void append_cell(void *text, size_t length, void *data) {
  CsvReader *reader = data;
  // Consecutive spaces are one separator.
  if (length == 0 && reader->separator == ' ') return;
  g_ptr_array_add(reader->row, g_strstrip(g_string_chunk_insert_len(reader->table->strings, text, (gssize)length)));
}

static void end_row(int, void *data) { ((CsvReader *)data)->row_ended = true; }

static const char *find_next_line(const char *line) { return strchr(line, '\n') + 1; }

// Parses the line into a new row, or appends it to the current one. Returns false if the line ends inside a quote.
static bool parse_line(CsvReader *reader, const char *line, bool is_new_row) {
  if (is_new_row) g_ptr_array_set_size(reader->row, 0);
  reader->row_ended = false;
  csv_parse(&reader->parser, line, find_next_line(line) - line, append_cell, end_row, reader);
  return reader->row_ended;
}

static void reset_parser(CsvReader *reader, char separator) {
  csv_fini(&reader->parser, nullptr, nullptr, nullptr);
  csv_set_delim(&reader->parser, reader->separator = separator);
}

static int count_matching_cells(const GPtrArray *row, const char *text) {
  int count = 0;
  for (guint i = 0; i < row->len; i++) count += g_str_equal(row->pdata[i], text);
  return count;
}

// Renames z[7] to z7.
static void remove_index_brackets(char *name) {
  char *bracket = strchr(name, '[');
  if (!bracket || !g_regex_match_simple("^\\w+\\[\\d+\\]$", name, 0, 0)) return;
  memmove(bracket, bracket + 1, strlen(bracket));
  name[strlen(name) - 1] = '\0';
}

// Renames X to a required x, but not an optional T (a temperature) to a required t (the time).
static void normalise_case(const CsvReader *reader, char *name) {
  if (g_strv_contains(reader->required, name) || g_strv_contains(reader->optional, name)) return;
  for (const char *const *expected = reader->required; *expected; expected++) {
    if (g_ascii_strcasecmp(name, *expected) == 0 && !count_matching_cells(reader->row, *expected)) {
      memcpy(name, *expected, strlen(name) + 1);
      return;
    }
  }
}

// NumPy writes its header as a comment.
static void parse_column_names(CsvReader *reader, const char *line, char separator) {
  reset_parser(reader, separator);
  parse_line(reader, line + (*line == '#'), true);
  for (guint i = 0; i < reader->row->len; i++) remove_index_brackets(reader->row->pdata[i]);
  for (guint i = 0; i < reader->row->len; i++) normalise_case(reader, reader->row->pdata[i]);
}

typedef struct {
  const char *text;
  int line;
  char separator;
  guint match_count;  // of the required names on this line
} CsvHeader;

// The line and separator that match the most required names.
static CsvHeader find_header(CsvReader *reader, const char *text) {
  const char *const *required = reader->required;
  CsvHeader best = {text, 1, ',', 0};
  for (const char *separator = SEPARATORS; *separator && required[best.match_count]; separator++) {
    CsvHeader header = {text, 1, *separator, 0};
    for (; *header.text && header.line <= MAX_HEADER_LINE && required[best.match_count]; header.line++) {
      parse_column_names(reader, header.text, *separator);
      header.match_count = 0;
      for (int i = 0; required[i]; i++) header.match_count += count_matching_cells(reader->row, required[i]) > 0;
      if (header.match_count > best.match_count) best = header;
      header.text = find_next_line(header.text);
    }
  }
  return best;
}

static bool check_header(const CsvTable *table, CsvHeader header, const char *const *required, Error *error) {
  for (int i = 0; required[i]; i++) {
    int count = count_matching_cells(table->names, required[i]);
    if (count == 1) continue;
    if (count > 1) return error_set(error, "%s:%d: two columns are named %s", table->path, header.line, required[i]);
    g_autofree char *expected = g_strjoinv(",", (char **)required);
    g_autofree char *line = g_strndup(header.text, strcspn(header.text, "\n"));
    return error_set(error, "%s:%d: no column is named %s; the header must have the names %.300s, but it is '%.300s'",
                     table->path, header.line, required[i], expected, line);
  }
  return true;
}

static bool add_row(const CsvReader *reader, int line, Error *error) {
  CsvTable *table = reader->table;
  const GPtrArray *row = reader->row;
  guint length = row->len, column_count = table->names->len;
  while (length > 0 && !*(char *)row->pdata[length - 1]) length--;
  if (length == 0) return true;
  if (length > column_count) {
    return error_set(error,
                     "%s:%d: this row has %u cells but the header has %u; write decimals with a point, and put text "
                     "that holds the separator in quotes",
                     table->path, line, length, column_count);
  }
  if (length < column_count && reader->separator == ' ') {
    return error_set(error, "%s:%d: this row has %u of %u cells, and spaces cannot show which are empty; use commas",
                     table->path, line, length, column_count);
  }
  for (guint i = 0; i < column_count; i++) g_ptr_array_add(table->cells, i < length ? row->pdata[i] : "");
  g_array_append_val(table->lines, line);
  return true;
}

// "# note" is a comment, but "#7" in the first column is a label.
static bool is_comment(const char *line) { return line[0] == '#' && strchr(" \t#\n", line[1]); }

static bool parse_rows(CsvReader *reader, const char *text, int line, Error *error) {
  int first_line = 0;  // of a row that continues on the next line, or 0
  for (; *text; text = find_next_line(text), line++) {
    bool is_new_row = first_line == 0;
    if (is_new_row && is_comment(text)) continue;
    if (is_new_row) first_line = line;
    if (!parse_line(reader, text, is_new_row)) continue;
    if (!add_row(reader, first_line, error)) return false;
    first_line = 0;
  }
  return !first_line || error_set(error, "%s:%d: a quote in this row is never closed", reader->table->path, first_line);
}

static void remove_empty_columns(CsvTable *table) {
  guint column_count = table->names->len, cell_count = 0;
  g_autofree bool *is_used = g_new(bool, column_count);
  for (guint i = 0; i < column_count; i++) is_used[i] = *(char *)table->names->pdata[i];
  for (guint i = 0; i < table->cells->len; i++) is_used[i % column_count] |= *(char *)table->cells->pdata[i] != '\0';
  for (guint i = 0; i < table->cells->len; i++) {
    if (is_used[i % column_count]) table->cells->pdata[cell_count++] = table->cells->pdata[i];
  }
  g_ptr_array_set_size(table->cells, (gint)cell_count);
  for (guint i = column_count; i-- > 0;) {
    if (!is_used[i]) g_ptr_array_remove_index(table->names, i);
  }
}

static bool parse_table(CsvReader *reader, const char *text, Error *error) {
  CsvTable *table = reader->table;
  if (!*text) return error_set(error, "%s: the file is empty", table->path);
  CsvHeader header = find_header(reader, text);
  table->header_line = header.line;
  parse_column_names(reader, header.text, header.separator);
  g_ptr_array_extend(table->names, reader->row, nullptr, nullptr);
  reset_parser(reader, header.separator);
  if (!check_header(table, header, reader->required, error)) return false;
  if (!parse_rows(reader, find_next_line(header.text), header.line + 1, error)) return false;
  remove_empty_columns(table);
  return csv_table_get_row_count(table) > 0 ||
         error_set(error, "%s:%d: no rows follow the header", table->path, header.line);
}

CsvTable *csv_table_read(const char *path, const char *const *required, const char *const *optional, Error *error) {
  g_autofree char *text = text_read_file(path, MAX_DATA_MEGABYTES, error);
  if (!text) return nullptr;
  CsvTable *table = g_new(CsvTable, 1);
  *table = (CsvTable){g_strdup(path),
                      0,
                      g_ptr_array_new(),
                      g_ptr_array_new(),
                      g_array_new(FALSE, FALSE, sizeof(int)),
                      g_string_chunk_new(1 << 16)};
  g_autoptr(GPtrArray) row = g_ptr_array_new();
  CsvReader reader = {.table = table, .required = required, .optional = optional, .row = row};
  csv_init(&reader.parser, CSV_REPALL_NL | CSV_APPEND_NULL);
  if (!parse_table(&reader, text, error)) g_clear_pointer(&table, csv_table_destroy);
  csv_free(&reader.parser);
  return table;
}

void csv_table_destroy(CsvTable *table) {
  if (!table) return;
  g_free(table->path);
  g_ptr_array_unref(table->names);
  g_ptr_array_unref(table->cells);
  g_array_unref(table->lines);
  g_string_chunk_free(table->strings);
  g_free(table);
}

int csv_table_get_column_index(const CsvTable *table, const char *name) {
  guint index;
  return g_ptr_array_find_with_equal_func(table->names, name, g_str_equal, &index) ? (int)index : -1;
}

static bool has_unit_suffix(const char *heading, const char *name) {
  if (!g_str_has_prefix(heading, name)) return false;
  const char *suffix = heading + strlen(name) + strspn(heading + strlen(name), " ");
  return *suffix == '(' || *suffix == '[';
}

bool csv_table_find_column(const CsvTable *table, const char *name, const char *const *reserved, int *column,
                           Error *error) {
  bool is_exact = csv_table_get_column_index(table, name) >= 0;
  *column = -1;
  for (guint i = 0; i < table->names->len; i++) {
    const char *heading = table->names->pdata[i];
    if (!is_exact && has_unit_suffix(heading, name))
      return error_set(error, "%s:%d: name the column '%.100s' just %s, with its values in the problem's units",
                       table->path, table->header_line, heading, name);
    if (is_exact ? !g_str_equal(heading, name)
                 : g_ascii_strcasecmp(heading, name) || g_strv_contains(reserved, heading))
      continue;
    if (*column >= 0) return error_set(error, "%s:%d: two columns are named %s", table->path, table->header_line, name);
    *column = (int)i;
  }
  return true;
}

typedef struct {
  size_t row;
  int column;  // or -1 for none
} CsvCellIndex;

static bool report_cell_error(const CsvTable *table, CsvCellIndex index, const char *cause, Error *error) {
  return error_set(error, "%s:%d: '%.100s' in column %s %s", table->path, csv_table_get_line(table, index.row),
                   csv_table_get_cell(table, index.row, index.column), (char *)table->names->pdata[index.column],
                   cause);
}

// Commas are decimal separators if no number has a point, and at least one comma cannot be a thousands separator.
static bool check_decimal_marks(const CsvTable *table, int count, const int *columns, Error *error) {
  g_autoptr(GRegex) thousands = g_regex_new("^\\D*[1-9]\\d{0,2},\\d{3}$", 0, 0, nullptr);
  CsvCellIndex first_comma = {0, -1};
  bool has_point = false, is_decimal = false;
  for (size_t row = 0; row < csv_table_get_row_count(table); row++) {
    for (int i = 0; i < count; i++) {
      const char *cell = columns[i] < 0 ? "" : csv_table_get_cell(table, row, columns[i]);
      has_point |= strchr(cell, '.') != nullptr;
      if (!strchr(cell, ',')) continue;
      if (first_comma.column < 0) first_comma = (CsvCellIndex){row, columns[i]};
      is_decimal = is_decimal || !g_regex_match(thousands, cell, 0, nullptr);
    }
  }
  if (first_comma.column < 0 || (is_decimal && !has_point)) return true;
  return report_cell_error(
      table, first_comma,
      "has a comma that could mark decimals or thousands; write every number with a decimal point and "
      "no other mark",
      error);
}

static bool parse_number(CsvTable *table, CsvCellIndex index, double *value, Error *error) {
  char **cell = (char **)&table->cells->pdata[index.row * table->names->len + index.column];
  if (!**cell) {
    return error_set(error, "%s:%d: column %s is empty", table->path, csv_table_get_line(table, index.row),
                     (char *)table->names->pdata[index.column]);
  }
  if (g_str_is_ascii(*cell) && text_parse_number(*cell, value)) return true;
  g_autofree char *with_decimal_point = g_strdelimit(g_strdup(*cell), ",", '.');
  if (!text_parse_number(with_decimal_point, value)) return report_cell_error(table, index, "is not a number", error);
  g_autofree char *ascii = g_str_to_ascii(with_decimal_point, "C");
  *cell = g_string_chunk_insert(table->strings, g_strstrip(ascii));
  return true;
}

static bool is_missing(const char *cell) {
  static const char *const MISSING_VALUE_MARKERS[] = {"", "NaN", "nan", "NAN", "NA", "N/A", "n/a", "#N/A", nullptr};
  return !g_ascii_isdigit(*cell) && g_strv_contains(MISSING_VALUE_MARKERS, cell);
}

bool csv_table_parse_numbers(CsvTable *table, int count, int required_count, const int *columns, double *values,
                             Error *error) {
  if (!check_decimal_marks(table, count, columns, error)) return false;
  for (size_t row = 0; row < csv_table_get_row_count(table); row++) {
    for (int i = 0; i < count; i++, values++) {
      *values = NAN;
      if (i >= required_count && (columns[i] < 0 || is_missing(csv_table_get_cell(table, row, columns[i])))) continue;
      if (!parse_number(table, (CsvCellIndex){row, columns[i]}, values, error)) return false;
    }
  }
  return true;
}

void csv_table_write_cell(FILE *file, const char *text) {
  if (strpbrk(text, ",\"\n")) {
    csv_fwrite(file, text, strlen(text));
  } else {
    fputs(text, file);
  }
}
