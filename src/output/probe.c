#include "output/probe.h"

#include <errno.h>
#include <math.h>

#include "io/point_csv.h"
#include "model/evaluator.h"
#include "output/quantities.h"
#include "parallel/broadcast.h"

struct Probe {
  MPI_Comm comm;
  const Problem *problem;
  GArray *columns;            // of OutputQuantity: the columns that are added
  const char **column_names;  // their names, null-terminated
  int64_t point_count;
  CsvTable *table;  // on rank 0
  GArray *points;   // on rank 0, of double: [point_count][axis_count]
};

static bool read_points(Probe *probe, const char *path, Error *error) {
  probe->table = point_csv_read(path, probe->problem, probe->column_names, probe->points, error);
  if (!probe->table) return false;
  probe->point_count = (int64_t)csv_table_get_row_count(probe->table);
  return point_csv_check_geometry(probe->table, probe->problem, (double *)(void *)probe->points->data, error);
}

PetscErrorCode probe_read(MPI_Comm comm, const Problem *problem, const char *path, Probe **probe) {
  GArray *columns = quantities_create_columns(problem);
  *probe = g_new(Probe, 1);
  **probe = (Probe){comm, problem, columns, g_new0(const char *, columns->len + 1),
                    .points = g_array_new(FALSE, FALSE, sizeof(double))};
  for (guint i = 0; i < columns->len; i++) (*probe)->column_names[i] = g_array_index(columns, OutputQuantity, i).label;
  Error error;
  PetscCall(root_check_status(comm, PETSC_ERR_USER_INPUT, !is_root(comm) || read_points(*probe, path, &error), &error));
  PetscCallMPI(MPI_Bcast(&(*probe)->point_count, 1, MPI_INT64_T, 0, comm));
  return 0;
}

// An input column with the name of an added column, such as reference values, gets the suffix _given.
static void write_header(const Probe *probe, FILE *file) {
  for (guint i = 0; i < probe->table->names->len; i++) {
    g_autoptr(GString) name = g_string_new(probe->table->names->pdata[i]);
    bool collides = g_strv_contains(probe->column_names, name->str);
    while (collides && csv_table_get_column_index(probe->table, name->str) >= 0) g_string_append(name, "_given");
    csv_table_write_cell(file, name->str);
    fputc(',', file);
  }
  for (int i = 0; probe->column_names[i]; i++) {
    csv_table_write_cell(file, probe->column_names[i]);
    fputc(probe->column_names[i + 1] ? ',' : '\n', file);
  }
}

static void write_rows(const Probe *probe, FILE *file, int64_t first, int count, const double *values) {
  int column_count = (int)probe->columns->len;
  for (int row = 0; row < count; row++) {
    for (guint i = 0; i < probe->table->names->len; i++) {
      csv_table_write_cell(file, csv_table_get_cell(probe->table, first + row, (int)i));
      fputc(',', file);
    }
    for (int i = 0; i < column_count; i++) {
      fprintf(file, "%.17g%c", values[(size_t)i * count + row], i + 1 < column_count ? ',' : '\n');
    }
  }
}

// `file` is null except on rank 0.
static PetscErrorCode evaluate_and_write_rows(const Probe *probe, Model model, FILE *file) {
  const Problem *problem = probe->problem;
  g_autoptr(GArray) expressions = quantities_list_expressions(probe->columns);
  g_autoptr(ModelEvaluator) evaluator =
      model_evaluator_create(probe->comm, problem, model, (int)expressions->len, (Expr *)expressions->data);
  int capacity = model_evaluator_get_capacity(evaluator);
  g_autofree double *received = g_new(double, (size_t)capacity * problem->axis_count);
  for (int64_t first = 0; first < probe->point_count; first += capacity) {
    int count = (int)MIN(capacity, probe->point_count - first);
    double *points = file ? &g_array_index(probe->points, double, first * problem->axis_count) : received;
    const double *values;
    PetscCallMPI(MPI_Bcast(points, count * problem->axis_count, MPI_DOUBLE, 0, probe->comm));
    PetscCall(model_evaluator_evaluate_batch(evaluator, count, points, &values));
    if (file) write_rows(probe, file, first, count, values);
  }
  return 0;
}

static PetscErrorCode check_write_status(const Probe *probe, bool ok, const char *path) {
  Error error;
  error_set(&error, "cannot write %s: %s", path, g_strerror(errno));
  return root_check_status(probe->comm, PETSC_ERR_FILE_WRITE, ok, &error);
}

PetscErrorCode probe_write(const Probe *probe, Model model, const char *path) {
  FILE *file = is_root(probe->comm) ? fopen(path, "w") : nullptr;
  PetscCall(check_write_status(probe, file != nullptr, path));
  if (file) write_header(probe, file);
  PetscCall(evaluate_and_write_rows(probe, model, file));
  return check_write_status(probe, file && !ferror(file) && fclose(file) == 0, path);
}

int64_t probe_get_point_count(const Probe *probe) { return probe->point_count; }

void probe_destroy(Probe *probe) {
  if (!probe) return;
  csv_table_destroy(probe->table);
  g_free(probe->column_names);
  g_array_unref(probe->columns);
  g_array_unref(probe->points);
  g_free(probe);
}
