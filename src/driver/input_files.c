#include "driver/input_files.h"

#include "driver/error_handler.h"
#include "io/gmsh.h"
#include "io/point_csv.h"
#include "language/create_problem.h"
#include "parallel/broadcast.h"
#include "problem/boundary_coverage.h"
#include "problem/term_quadrature.h"

static const char *register_path(InputFiles *files, const Statement *statement, const char *path) {
  char *resolved = input_resolve_path(statement, path);
  g_ptr_array_add(files->paths, resolved);
  return resolved;
}

// Broadcasts rank 0's status and new attachments. The callbacks of ProblemFiles cannot propagate an MPI error.
static bool broadcast_attachments(InputFiles *files, bool ok, Error *error) {
  const MPI_Comm comm = files->context.comm;
  PetscCallAbort(comm, broadcast_status(comm, &ok, error));
  PetscCallAbort(comm, attachments_broadcast(files->attachments, comm));
  return ok;
}

static bool report_missing_attachment(FileName file, Error *error) {
  return error_set(error, "the result has no complete copy of %s", file.path);
}

static bool attach_data(InputFiles *files, FileName file, const Problem *problem, Error *error) {
  const char *path = register_path(files, file.statement, file.path);
  if (!is_root(files->context.comm)) return broadcast_attachments(files, true, error);
  GArray *points = attachments_add(files->attachments, "points of %s", file.path);
  GArray *values = attachments_add(files->attachments, "measurements of %s", file.path);
  CsvTable *table = point_csv_read_measurements(path, problem, points, values, error);
  g_ptr_array_add(files->data_tables, table);
  return broadcast_attachments(files, table != nullptr, error);
}

static double *append_doubles(double *values, size_t count, const GArray *suffix) {
  values = g_renew(double, values, count + suffix->len);
  memcpy(values + count, suffix->data, suffix->len * sizeof *values);
  return values;
}

static bool read_data(void *user_data, FileName file, const Problem *problem, Measurements *data, Error *error) {
  InputFiles *files = user_data;
  if (!files->is_stored && !attach_data(files, file, problem, error)) return false;
  const GArray *points = attachments_find(files->attachments, "points of %s", file.path);
  const GArray *values = attachments_find(files->attachments, "measurements of %s", file.path);
  if (!points || !values || points->len / problem->axis_count != values->len / problem->field_count)
    return report_missing_attachment(file, error);
  data->points = append_doubles(data->points, (size_t)data->count * problem->axis_count, points);
  data->values = append_doubles(data->values, (size_t)data->count * problem->field_count, values);
  data->count += (int)points->len / problem->axis_count;
  return true;
}

// A table is stored as one array: the count and the coordinates of each argument, then the values. The array is empty
// if the file lacks the function.
static void pack_grid(const GridValues *grid, int count, GArray *array) {
  guint size = 1;
  if (!grid->values) return;
  for (int i = 0; i < count; size *= grid->counts[i++]) {
    g_array_append_vals(array, &(double){grid->counts[i]}, 1);
    g_array_append_vals(array, grid->coordinates[i], grid->counts[i]);
  }
  g_array_append_vals(array, grid->values, size);
}

static bool unpack_grid(const GArray *array, int count, GridValues *grid) {
  const double *next = array_get_doubles(array), *end = next + array->len;
  double size = 1;
  *grid = (GridValues){};
  if (array->len == 0) return true;
  for (int i = 0; i < count; next += grid->counts[i++]) {
    if (next == end || !(*next >= 1 && *next < (double)(end - next))) return false;
    size *= grid->counts[i] = (int)*next++;
    grid->coordinates[i] = g_memdup2(next, grid->counts[i] * sizeof *next);
  }
  grid->values = g_memdup2(next, (end - next) * sizeof *next);
  return size == (double)(end - next);
}

static bool attach_table(InputFiles *files, TableSpec spec, const char *key, Error *error) {
  g_auto(GridValues) grid = {};
  bool ok = true, is_reader = is_root(files->context.comm);
  if (!g_str_has_suffix(spec.path, ".h5"))
    ok = !is_reader || tabulate_csv(spec, &grid, error);
  else if (files->tabulate_result(files->context, spec, &grid))
    return error_set(error, "%s: %s", spec.path, error_handler_get_message());
  if (is_reader && ok)
    pack_grid(&grid, (int)g_strv_length((char **)spec.arguments), attachments_add(files->attachments, "%s", key));
  return broadcast_attachments(files, ok, error);
}

static bool read_table(void *user_data, FileName file, const char *name, const char *const *arguments, bool required,
                       GridValues *grid, Error *error) {
  InputFiles *files = user_data;
  g_autofree char *argument_list = g_strjoinv(", ", (char **)arguments);
  g_autofree char *key = g_strdup_printf("%s %s(%s) of %s", file.statement->name, name, argument_list, file.path);
  if (!files->is_stored && !attachments_find(files->attachments, "%s", key) &&
      !attach_table(files, (TableSpec){register_path(files, file.statement, file.path), name, arguments, required}, key,
                    error))
    return false;
  const GArray *packed = attachments_find(files->attachments, "%s", key);
  return (packed && unpack_grid(packed, (int)g_strv_length((char **)arguments), grid)) ||
         report_missing_attachment(file, error);
}

static PetscErrorCode read_gmsh(void *data) {
  InputFiles *files = data;
  return gmsh_read(files->paths->pdata[files->paths->len - 1], files->context.problem, files->attachments);
}

static bool load_mesh(InputFiles *files, const Statement *option, Error *error) {
  if (!files->is_stored) {
    register_path(files, option, option->value);
    bool ok;
    PetscCallAbort(files->context.comm, root_try_call(files->context.comm, read_gmsh, files, &ok, error));
    if (!broadcast_attachments(files, ok, error)) return false;
  }
  files->mesh = domain_mesh_create(files->attachments, files->context.problem, error);
  if (!files->mesh) return false;
  Problem *problem = files->context.problem;
  problem->geometry = domain_mesh_create_geometry(files->mesh, -1);
  // The geometry has no materials, so a method that supports them checks the boundary conditions itself.
  return problem->has_materials || problem_check_mesh(problem, error);
}

static bool check_data_points(const InputFiles *files, Error *error) {
  const Problem *problem = files->context.problem;
  for (size_t i = 0, first = 0; i < files->data_tables->len;
       first += csv_table_get_row_count(files->data_tables->pdata[i++])) {
    const double *points = problem->data->points + first * problem->axis_count;
    if (!point_csv_check_geometry(files->data_tables->pdata[i], problem, points, error)) return false;
  }
  return true;
}

static PetscErrorCode create_problem(InputFiles *files, const ResultMetadata *metadata, SolveContext *context) {
  g_autoptr(GArray) statements = input_get_statements(metadata->input);
  const InputEntry *mesh = input_find_entry(metadata->input, "mesh");
  Error error;
  files->callbacks = (ProblemFiles){files, read_data, read_table};
  files->context = *context;
  files->attachments = metadata->attachments;
  files->paths = g_ptr_array_new_with_free_func(g_free);
  files->data_tables = g_ptr_array_new_with_free_func((GDestroyNotify)csv_table_destroy);
  context->problem = files->context.problem = problem_create_with_files(
      (int)statements->len, (Statement *)(void *)statements->data, &files->callbacks, files->is_stored, &error);
  PetscCheck(context->problem, context->comm, PETSC_ERR_USER_INPUT, "%s", error.message);
  g_autofree char *origin = mesh ? input_entry_describe(mesh) : nullptr;
  PetscCheck(!mesh || load_mesh(files, &mesh->statement, &error), context->comm, PETSC_ERR_USER_INPUT, "%s: %s", origin,
             error.message);
  context->mesh = files->mesh;
  PetscCall(root_check_status(context->comm, PETSC_ERR_USER_INPUT, check_data_points(files, &error), &error));
  g_ptr_array_set_size(files->data_tables, 0);
  files->is_stored = true;
  return 0;
}

PetscErrorCode input_files_read_problem(InputFiles *files, const ResultMetadata *metadata,
                                        ResultTabulator tabulate_result, SolveContext *context) {
  *files = (InputFiles){.tabulate_result = tabulate_result};
  return create_problem(files, metadata, context);
}

PetscErrorCode input_files_restore_problem(InputFiles *files, const ResultMetadata *metadata, SolveContext *context) {
  *files = (InputFiles){.is_stored = true};
  return create_problem(files, metadata, context);
}

void input_files_clear(InputFiles *files) {
  g_clear_pointer(&files->paths, g_ptr_array_unref);
  g_clear_pointer(&files->data_tables, g_ptr_array_unref);
  domain_mesh_destroy(files->mesh);
}
