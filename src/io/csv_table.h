// A tolerant CSV reader: it detects the separator and the header line, and accepts decimal commas.
#pragma once

#include <stdio.h>

#include "base/error.h"

typedef struct {
  char *path;
  int header_line;
  GPtrArray *names;  // of the columns; a column with neither a name nor a value is dropped
  GPtrArray *cells;  // [row][column] strings, without quotes or surrounding spaces
  GArray *lines;     // of int, [row] line numbers for error messages
  GStringChunk *strings;
} CsvTable;

// The header is the first line that has all the `required` names. It determines the separator: comma, semicolon, tab,
// bar or space. Lines above it, comments and empty rows are skipped. A required name matches case-insensitively, unless
// the other spelling is itself in `required` or `optional`. Both lists are null-terminated. Returns null on error.
[[nodiscard]] CsvTable *csv_table_read(const char *path, const char *const *required, const char *const *optional,
                                       Error *error);
void csv_table_destroy(CsvTable *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CsvTable, csv_table_destroy)

static inline size_t csv_table_get_row_count(const CsvTable *table) { return table->lines->len; }
static inline int csv_table_get_line(const CsvTable *table, size_t row) {
  return g_array_index(table->lines, int, row);
}
static inline const char *csv_table_get_cell(const CsvTable *table, size_t row, int column) {
  return table->cells->pdata[row * table->names->len + column];
}

// The index of the first column with exactly this name, or -1.
int csv_table_get_column_index(const CsvTable *table, const char *name);

// Sets `*column` to the index of an optional column, or -1. `name` matches case-insensitively, unless the other
// spelling is in the null-terminated list `reserved`. Fails if two columns match, or if a heading is `name` followed by
// a unit.
[[nodiscard]] bool csv_table_find_column(const CsvTable *table, const char *name, const char *const *reserved,
                                         int *column, Error *error);

// Parses values[row][count] from columns[count], and normalises those cells to a decimal point and an ASCII minus sign.
// After the first `required_count` columns, a column index of -1, an empty cell, NaN and NA all give NaN.
[[nodiscard]] bool csv_table_parse_numbers(CsvTable *table, int count, int required_count, const int *columns,
                                           double *values, Error *error);

// Writes one cell of a comma-separated file, quoted if necessary.
void csv_table_write_cell(FILE *file, const char *text);
