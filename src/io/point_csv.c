#include "io/point_csv.h"

#include <math.h>

#include "problem/domain.h"

static bool check_bounds(const CsvTable *table, const Problem *problem, const int *columns, double *coordinate,
                         Error *error) {
  for (size_t row = 0; row < csv_table_get_row_count(table); row++) {
    for (int i = 0; i < problem->axis_count; i++) {
      const Axis *axis = &problem->axes[i];
      if (axis_clamp_coordinate(axis, coordinate++)) continue;
      return error_set(error, "%s:%d: %s = %s is outside the domain, where %s = %.12g..%.12g", table->path,
                       csv_table_get_line(table, row), axis->name, csv_table_get_cell(table, row, columns[i]),
                       axis->name, axis->low, axis->high);
    }
  }
  return true;
}

static double *extend_array(GArray *array, size_t count) {
  guint first = array->len;
  return &g_array_index(g_array_set_size(array, first + count), double, first);
}

// The columns are parsed together, because any of them may show whether a comma is a decimal separator.
static bool parse_columns(CsvTable *table, const Problem *problem, int count, const int *columns, GArray *points,
                          GArray *values, Error *error) {
  size_t row_count = csv_table_get_row_count(table), axis_count = problem->axis_count;
  g_autofree double *numbers = g_new(double, row_count *count);
  if (!csv_table_parse_numbers(table, count, problem->axis_count, columns, numbers, error)) return false;
  double *new_points = extend_array(points, row_count * axis_count);
  for (size_t row = 0; row < row_count; row++) {
    memcpy(new_points + row * axis_count, numbers + row * count, axis_count * sizeof(double));
    if (values) g_array_append_vals(values, numbers + row * count + axis_count, count - axis_count);
  }
  return check_bounds(table, problem, columns, new_points, error);
}

static bool find_field_columns(const CsvTable *table, const Problem *problem, const char *const *fields, int *columns,
                               Error *error) {
  g_autofree const char **reserved = g_new0(const char *, problem->axis_count + problem->field_count + 1);
  bool has_field = false;
  for (int i = 0; i < problem->axis_count + problem->field_count; i++)
    reserved[i] = i < problem->axis_count ? problem->axes[i].name : fields[i - problem->axis_count];
  for (int field = 0; field < problem->field_count; field++) {
    if (!csv_table_find_column(table, fields[field], reserved, &columns[field], error)) return false;
    has_field |= columns[field] >= 0;
  }
  g_autofree char *field_list = g_strjoinv(", ", (char **)fields);
  return has_field || error_set(error, "%s:%d: no column is named after a field (%.300s)", table->path,
                                table->header_line, field_list);
}

static CsvTable *read_file(const char *path, const Problem *problem, const char *const *value_names, GArray *points,
                           GArray *values, Error *error) {
  int axis_count = problem->axis_count, count = axis_count + (values ? problem->field_count : 0);
  g_autofree const char **axes = g_new0(const char *, axis_count + 1);
  g_autofree int *columns = g_new(int, (guint)count);
  for (int i = 0; i < axis_count; i++) axes[i] = problem->axes[i].name;
  g_autoptr(CsvTable) table = csv_table_read(path, axes, value_names, error);
  if (!table || (values && !find_field_columns(table, problem, value_names, columns + axis_count, error)))
    return nullptr;
  for (int i = 0; i < axis_count; i++) columns[i] = csv_table_get_column_index(table, axes[i]);
  return parse_columns(table, problem, count, columns, points, values, error) ? g_steal_pointer(&table) : nullptr;
}

CsvTable *point_csv_read(const char *path, const Problem *problem, const char *const *value_names, GArray *points,
                         Error *error) {
  return read_file(path, problem, value_names, points, nullptr, error);
}

CsvTable *point_csv_read_measurements(const char *path, const Problem *problem, GArray *points, GArray *values,
                                      Error *error) {
  g_autofree const char **fields = g_new0(const char *, problem->field_count + 1);
  guint first = values->len;
  for (int field = 0; field < problem->field_count; field++) fields[field] = problem->fields[field].name;
  g_autoptr(CsvTable) table = read_file(path, problem, fields, points, values, error);
  for (guint i = first; table && i < values->len; i++)
    if (!isnan(g_array_index(values, double, i))) return g_steal_pointer(&table);
  if (table) error_set(error, "%s: every measurement is missing", path);
  return nullptr;
}

bool point_csv_check_geometry(const CsvTable *table, const Problem *problem, const double *points, Error *error) {
  size_t count = csv_table_get_row_count(table), outside_count = 0, first = 0;
  g_autofree bool *inside = domain_contains_points(problem, count, points);
  for (size_t row = count; row-- > 0;)
    if (!inside[row]) outside_count++, first = row;
  return outside_count == 0 ||
         error_set(error, "%s:%d: the point is outside %s (%zu of the file's %zu are)", table->path,
                   csv_table_get_line(table, first), domain_get_name(problem), outside_count, count);
}
