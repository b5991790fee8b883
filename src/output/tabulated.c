#include "output/tabulated.h"

#include <math.h>

#include "io/csv_table.h"
#include "model/point_evaluation.h"
#include "output/quantities.h"

constexpr int MIN_AXIS_POINTS = 5;
constexpr int OVERSAMPLING = 4;  // relative to the model's resolution
// By the number of axes: the points along each at which cubic interpolation usually matches a smooth model's accuracy.
static const int SMOOTH_POINTS[TABLE_MAX_ARGUMENTS + 1] = {1, 2049, 257, 49, 17};

static int count_arguments(TableSpec spec) { return (int)g_strv_length((char **)spec.arguments); }

static double count_grid_points(const GridValues *grid, int count) {
  double size = 1;
  for (int i = 0; i < count; i++) size *= grid->counts[i];
  return size;
}

// Fills columns[count + 1] with the indices of the arguments' columns and then the values'. A required table's values
// may have any heading if theirs is the only remaining column.
static bool find_columns(const CsvTable *table, TableSpec spec, int *columns, Error *error) {
  int count = count_arguments(spec), index_sum = 0;
  g_autofree const char **reserved = g_memdup2(spec.arguments, (count + 1) * sizeof *reserved);
  reserved = g_renew(const char *, reserved, count + 2);
  reserved[count] = spec.name, reserved[count + 1] = nullptr;
  for (int i = 0; i <= count; i++) {
    if (!csv_table_find_column(table, reserved[i], reserved, &columns[i], error)) return false;
    if (i < count) index_sum += columns[i];
  }
  if (columns[count] >= 0 || !spec.required) return true;
  columns[count] = count * (count + 1) / 2 - index_sum;
  return (int)table->names->len == count + 1 ||
         error_set(error, "%s:%d: no column is named %s", table->path, table->header_line, spec.name);
}

static void collect_unique_coordinates(const double *numbers, size_t row_count, int column_count, int argument,
                                       GridValues *grid) {
  double *sorted = grid->coordinates[argument] = g_new(double, row_count);
  for (size_t row = 0; row < row_count; row++) sorted[row] = numbers[row * column_count + argument];
  qsort(sorted, row_count, sizeof *sorted, compare_doubles);
  grid->counts[argument] = 1;
  for (size_t row = 1; row < row_count; row++)
    if (sorted[row] != sorted[row - 1]) sorted[grid->counts[argument]++] = sorted[row];
}

static bool fill_grid_values(const CsvTable *table, const double *numbers, int count, GridValues *grid, Error *error) {
  size_t row_count = csv_table_get_row_count(table);
  double size = count_grid_points(grid, count);
  if (size > TABLE_MAX_VALUES && size <= (double)row_count)
    return error_set(error, "%s: a table may have %d values at most", table->path, TABLE_MAX_VALUES);
  g_autofree int *lines = g_new0(int, (size_t)fmin(size, (double)row_count));
  size_t filled_count = 0;
  grid->values = g_new(double, (size_t)fmin(size, (double)row_count));
  for (size_t row = 0; size <= (double)row_count && row < row_count; row++, numbers += count + 1) {
    size_t index = 0;
    for (int i = 0; i < count; i++) {
      const double *match = bsearch(&numbers[i], grid->coordinates[i], grid->counts[i], sizeof *match, compare_doubles);
      index = index * grid->counts[i] + (match - grid->coordinates[i]);
    }
    if (lines[index] && grid->values[index] != numbers[count])
      return error_set(error, "%s:%d: line %d has another value at the same point", table->path,
                       csv_table_get_line(table, row), lines[index]);
    filled_count += !lines[index];
    grid->values[index] = numbers[count], lines[index] = csv_table_get_line(table, row);
  }
  return (double)filled_count == size ||
         error_set(error, "%s: the rows do not fill a grid: their coordinates define one of %.0f points", table->path,
                   size);
}

static bool read_grid(CsvTable *table, int count, const int *columns, GridValues *grid, Error *error) {
  size_t row_count = csv_table_get_row_count(table);
  int present_columns[TABLE_MAX_ARGUMENTS + 1], column_count = 0;
  for (int i = 0; i <= count; i++)
    if (columns[i] >= 0) present_columns[column_count++] = columns[i];
  g_autofree double *parsed = g_new(double, row_count *column_count), *numbers = g_new0(double, row_count *(count + 1));
  if (!csv_table_parse_numbers(table, column_count, column_count, present_columns, parsed, error)) return false;
  for (size_t i = 0, next = 0; i < row_count * (count + 1); i++)
    if (columns[i % (count + 1)] >= 0) numbers[i] = parsed[next++];
  for (int i = 0; i < count; i++) collect_unique_coordinates(numbers, row_count, count + 1, i, grid);
  return fill_grid_values(table, numbers, count, grid, error);
}

bool tabulate_csv(TableSpec spec, GridValues *grid, Error *error) {
  const char *const first[] = {spec.arguments[0], nullptr}, *const name[] = {spec.name, nullptr};
  int count = count_arguments(spec), columns[TABLE_MAX_ARGUMENTS + 1];
  g_autoptr(CsvTable) table = csv_table_read(spec.path, spec.required ? spec.arguments : first, name, error);
  if (!table || !find_columns(table, spec, columns, error)) return false;
  return columns[count] < 0 || read_grid(table, count, columns, grid, error);
}

// Sets axes[argument] to the model's axis of that name, or -1. If no name matches, the axes are matched by position.
static PetscErrorCode match_axes(MPI_Comm comm, const Problem *problem, TableSpec spec, int *axes) {
  int count = count_arguments(spec), match_count = 0, space_axis_count = 0;
  for (int i = 0; i < count; i++) match_count += (axes[i] = problem_find_axis(problem, spec.arguments[i])) >= 0;
  bool by_position = spec.required && match_count == 0 && count >= problem->space_count && count <= problem->axis_count;
  for (int i = 0; i < count; i++) {
    if (by_position) axes[i] = i;
    space_axis_count += axes[i] >= 0 && axes[i] != problem->time_axis;
    PetscCheck(axes[i] >= 0 || !spec.required, comm, PETSC_ERR_USER_INPUT, "it has no axis %s", spec.arguments[i]);
    PetscCheck(axes[i] < 0 || isfinite(problem->axes[axes[i]].high), comm, PETSC_ERR_USER_INPUT,
               "it has no -domain on which to tabulate it");
  }
  PetscCheck(space_axis_count == problem->space_count, comm, PETSC_ERR_USER_INPUT,
             "it has %d space axes, and only %d of them are used here", problem->space_count, space_axis_count);
  return 0;
}

static void choose_grid(const Problem *problem, Model model, int count, const int *axes, GridValues *grid) {
  int used_axis_count = 0;
  for (int i = 0; i < MIN(count, TABLE_MAX_ARGUMENTS); i++) used_axis_count += axes[i] >= 0;
  for (int i = 0; i < count; i++)
    grid->counts[i] = axes[i] < 0 ? 1
                                  : MAX(OVERSAMPLING * model.operations->get_resolution(model.data, axes[i]),
                                        SMOOTH_POINTS[used_axis_count]);
  grid_limit_counts(count, grid->counts, MIN_AXIS_POINTS, TABLE_MAX_VALUES);
  for (int i = 0; i < count; i++)
    grid->coordinates[i] = axes[i] < 0
                               ? g_new0(double, 1)
                               : grid_create_uniform_coordinates(&problem->axes[axes[i]], grid->counts[i], false);
}

// Replaces non-finite values by the nearest finite one, in a breadth-first search. Fails if none is finite.
static bool fill_missing_values(GridValues *grid, int count) {
  int size = (int)count_grid_points(grid, count), end = 0;
  g_autofree int *queue = g_new(int, size);
  for (int index = 0; index < size; index++)
    if (isfinite(grid->values[index])) queue[end++] = index;
  for (int next = 0; next < end && end < size; next++) {
    for (int i = count - 1, stride = 1; i >= 0; stride *= grid->counts[i--]) {
      for (int step = -1; step <= 1; step += 2) {
        int axis_index = queue[next] / stride % grid->counts[i] + step, neighbour = queue[next] + step * stride;
        if (axis_index < 0 || axis_index >= grid->counts[i] || isfinite(grid->values[neighbour])) continue;
        grid->values[queue[end++] = neighbour] = grid->values[queue[next]];
      }
    }
  }
  return end == size;
}

static PetscErrorCode sample_grid(MPI_Comm comm, const Problem *problem, Model model, Expr expression, int count,
                                  const int *axes, GridValues *grid) {
  size_t size = (size_t)count_grid_points(grid, count), axis_count = problem->axis_count;
  g_autofree double *points = g_new(double, size *axis_count);
  for (size_t index = 0; index < size; index++) {
    points[(index + 1) * axis_count - 1] = problem->axes[axis_count - 1].high;
    for (int i = count - 1, quotient = (int)index; i >= 0; quotient /= grid->counts[i--])
      if (axes[i] >= 0) points[index * axis_count + axes[i]] = grid->coordinates[i][quotient % grid->counts[i]];
  }
  grid->values = g_new(double, size);
  g_autoptr(ModelEvaluator) evaluator = model_evaluator_create(comm, problem, model, 1, &expression);
  return model_evaluator_evaluate_points(evaluator, size, points, nullptr, grid->values);
}

PetscErrorCode tabulate_model(MPI_Comm comm, const Problem *problem, Model model, TableSpec spec, GridValues *grid) {
  g_autoptr(GArray) columns = quantities_create_columns(problem);
  Expr expression = EXPR_NONE;
  int count = count_arguments(spec), axes[TABLE_MAX_ARGUMENTS] = {};
  for (guint i = 0; i < columns->len; i++) {
    const OutputQuantity *column = &g_array_index(columns, OutputQuantity, i);
    if (g_str_equal(column->label, spec.name)) expression = column->expressions[0];
  }
  PetscCheck(expression != EXPR_NONE || !spec.required, comm, PETSC_ERR_USER_INPUT, "it has no field %s", spec.name);
  if (expression == EXPR_NONE) return 0;
  PetscCall(match_axes(comm, problem, spec, axes));
  choose_grid(problem, model, count, axes, grid);
  PetscCall(sample_grid(comm, problem, model, expression, count, axes, grid));
  PetscCheck(fill_missing_values(grid, count), comm, PETSC_ERR_USER_INPUT, "its %s is nowhere finite", spec.name);
  return 0;
}
