#include "output/result.h"

#include "output/grid_writer.h"
#include "parallel/broadcast.h"

// Incremented whenever an earlier pdeml would misread a new file.
static const int FORMAT_VERSION = 1;

void result_metadata_clear(ResultMetadata *metadata) {
  input_destroy(metadata->input);
  attachments_destroy(metadata->attachments);
  trajectories_destroy(metadata->trajectories);
  summary_destroy(metadata->summary);
  g_strfreev(metadata->history_columns);
  if (metadata->history_rows) g_array_unref(metadata->history_rows);
}

void result_metadata_set_history(ResultMetadata *metadata, const LossHistory *history) {
  metadata->history_rows = history->rows ? g_array_ref(history->rows) : g_array_new(FALSE, FALSE, sizeof(double));
  metadata->history_columns = g_new0(char *, history->column_count + 1);
  for (int i = 0; i < history->column_count; i++) metadata->history_columns[i] = g_strdup(history->columns[i]);
}

static PetscErrorCode write_input(Hdf5Group file, const Input *input) {
  PetscCall(hdf5_write_string(file, "input/command_line", input->command_line));
  PetscCall(hdf5_write_string(file, "input/file", input->file));
  return hdf5_write_string(file, "input/text", input->text);
}

static PetscErrorCode read_input(Hdf5Group file, Input **input) {
  g_autofree char *command_line = nullptr, *name = nullptr, *text = nullptr;
  PetscCall(hdf5_read_string(file, "input/command_line", &command_line));
  PetscCall(hdf5_read_string(file, "input/file", &name));
  PetscCall(hdf5_read_string(file, "input/text", &text));
  g_auto(GStrv) arguments = nullptr;
  PetscCheck(g_shell_parse_argv(command_line, nullptr, &arguments, nullptr), file.comm, PETSC_ERR_FILE_UNEXPECTED,
             "its command line is damaged");
  Error error;
  *input = input_create((const char *const *)arguments, &error);
  PetscCheck(*input && input_add_file(*input, name, text, &error), file.comm, PETSC_ERR_FILE_UNEXPECTED, "%s",
             error.message);
  return 0;
}

// One dataset for each column.
static PetscErrorCode write_history(Hdf5Group file, const ResultMetadata *metadata) {
  g_autofree char *names = g_strjoinv(",", metadata->history_columns);
  PetscCall(hdf5_write_string(file, "history/columns", names));
  guint column_count = g_strv_length(metadata->history_columns);
  int64_t local_count = is_root(file.comm) && column_count ? metadata->history_rows->len / column_count : 0,
          row_count = local_count;
  PetscCallMPI(MPI_Bcast(&row_count, 1, MPI_INT64_T, 0, file.comm));
  g_autofree double *values = g_new(double, local_count + 1);
  for (guint column = 0; column < column_count; column++) {
    for (int64_t i = 0; i < local_count; i++)
      values[i] = g_array_index(metadata->history_rows, double, i *column_count + column);
    g_autofree char *name = g_strconcat("history/", metadata->history_columns[column], nullptr);
    PetscCall(hdf5_write_range(file, name, row_count, 0, local_count, values));
  }
  return 0;
}

static PetscErrorCode read_history(Hdf5Group file, ResultMetadata *metadata) {
  g_autofree char *names = nullptr;
  PetscCall(hdf5_read_string(file, "history/columns", &names));
  metadata->history_columns = g_strsplit(names, ",", -1);
  metadata->history_rows = g_array_new(FALSE, TRUE, sizeof(double));
  guint column_count = g_strv_length(metadata->history_columns);
  for (guint column = 0; column < column_count; column++) {
    g_autofree char *name = g_strconcat("history/", metadata->history_columns[column], nullptr);
    int64_t row_count = 0;
    PetscCall(hdf5_get_length(file, name, &row_count));
    int64_t local_count = is_root(file.comm) ? row_count : 0;
    g_autofree double *values = g_new(double, local_count);
    PetscCall(hdf5_read_range(file, name, 0, local_count, values));
    g_array_set_size(metadata->history_rows, local_count * column_count);
    for (int64_t i = 0; i < local_count; i++)
      g_array_index(metadata->history_rows, double, i *column_count + column) = values[i];
  }
  return 0;
}

static PetscErrorCode write_model(Hdf5Group file, Model model) {
  Hdf5Group group;
  PetscCall(hdf5_create_group(file, "model", &group));
  PetscCall(model.operations->write(model.data, group));
  return hdf5_close_group(&group);
}

PetscErrorCode result_file_create(MPI_Comm comm, const char *path, const ResultMetadata *metadata, Model model,
                                  Hdf5Group *file) {
  // The timings differ between ranks, but all must create the dataset with the same length.
  g_autofree char *summary = is_root(comm) ? summary_to_json(metadata->summary) : nullptr;
  PetscCall(broadcast_string(comm, &summary));
  PetscCall(hdf5_create_file(comm, path, file));
  PetscCall(hdf5_write_int_attribute(*file, "pdeml_format", 1, &FORMAT_VERSION));
  PetscCall(hdf5_write_string(*file, "version", PDEML_VERSION));
  PetscCall(hdf5_write_string(*file, "summary", summary));
  PetscCall(write_input(*file, metadata->input));
  PetscCall(attachments_write(metadata->attachments, *file));
  PetscCall(write_history(*file, metadata));
  return write_model(*file, model);
}

PetscErrorCode result_file_write(MPI_Comm comm, const char *path, const ResultMetadata *metadata,
                                 const OutputGrid *output_grid, Model model) {
  Hdf5Group file;
  PetscCall(result_file_create(comm, path, metadata, model, &file));
  PetscCall(grid_writer_write(file, output_grid, model));
  if (metadata->trajectories) PetscCall(trajectories_write(metadata->trajectories, file));
  return hdf5_close_file(&file);
}

static PetscErrorCode check_format(Hdf5Group file) {
  PetscCheck(hdf5_has_member(file, "pdeml_format"), file.comm, PETSC_ERR_FILE_UNEXPECTED,
             "this HDF5 file is not a result of pdeml");
  int format;
  PetscCall(hdf5_read_int_attribute(file, "pdeml_format", 1, &format));
  PetscCheck(format <= FORMAT_VERSION, file.comm, PETSC_ERR_FILE_UNEXPECTED,
             "it has format %d, from a newer pdeml; this one reads up to format %d", format, FORMAT_VERSION);
  return 0;
}

PetscErrorCode result_file_open(MPI_Comm comm, const char *path, Hdf5Group *file, ResultMetadata *metadata) {
  PetscCall(hdf5_open_file(comm, path, file));
  PetscCall(check_format(*file));
  g_autofree char *summary = nullptr;
  PetscCall(hdf5_read_string(*file, "summary", &summary));
  metadata->summary = summary_parse(summary);
  PetscCheck(metadata->summary, comm, PETSC_ERR_FILE_UNEXPECTED, "its summary is damaged");
  PetscCall(read_input(*file, &metadata->input));
  PetscCall(attachments_read(metadata->attachments = attachments_create(), *file));
  return read_history(*file, metadata);
}
