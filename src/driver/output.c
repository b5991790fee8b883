#include "driver/output.h"

#include "output/mesh_writer.h"
#include "output/quantities.h"
#include "output/xdmf.h"
#include "parallel/broadcast.h"

double output_estimate_sample_bytes(const DriverRun *run) {
  g_autoptr(GArray) quantities = quantities_create_for_grid(&run->output_grid);
  g_autoptr(GArray) expressions = quantities_list_expressions(quantities);
  return output_grid_count_points(&run->output_grid) * expressions->len * sizeof(double);
}

static bool check_inputs_not_overwritten(const DriverRun *run, Error *error) {
  const RunOptions *run_options = &run->run_options;
  const GPtrArray *paths = run->result.input_files.paths;
  const char *reference_path = run->reference.solver ? nullptr : run->reference.source;
  for (guint i = 0; i < paths->len; i++)
    if (!output_files_check_no_overwrite(run->files, paths->pdata[i], "a file of the problem", error)) return false;
  return output_files_check_no_overwrite(run->files, run_options->input, "the input", error) &&
         output_files_check_no_overwrite(run->files, run_options->load, "the file to load", error) &&
         output_files_check_no_overwrite(run->files, reference_path, "the reference", error) &&
         output_files_check_no_overwrite(run->files, run_options->probe, "the list of points", error);
}

// Without a shared file system, each node would write its part of the result to a separate file.
static PetscErrorCode check_shared_file_system(MPI_Comm comm, const OutputFiles *files) {
  bool is_visible = g_file_test(files->temporary_paths[OUTPUT_FILE_H5], G_FILE_TEST_EXISTS);
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, &is_visible, 1, MPI_C_BOOL, MPI_LAND, comm));
  PetscCheck(
      is_visible, comm, PETSC_ERR_USER_INPUT,
      "the directory of %s is not accessible from every rank; choose an -output on a file system that the nodes share",
      files->prefix);
  return 0;
}

PetscErrorCode output_acquire_files(DriverRun *run) {
  const RunOptions *run_options = &run->run_options;
  g_autofree char *prefix = run_options_get_output_prefix(run_options);
  bool is_probe_only = run_options->load && run_options->probe && !run->output_grid.has_options &&
                       !run->policy_options.has_options && !run->reference.source;
  OutputFiles *files = run->files =
      output_files_create(prefix, !is_probe_only, run->context.problem->control, run_options->probe);
  Error error;
  bool ok = !is_root(run->context.comm) ||
            (check_inputs_not_overwritten(run, &error) &&
             output_files_acquire(files, is_probe_only ? 0 : output_estimate_sample_bytes(run), &error));
  PetscCall(root_check_status(run->context.comm, PETSC_ERR_USER_INPUT, ok, &error));
  return is_probe_only ? 0 : check_shared_file_system(run->context.comm, files);
}

PetscErrorCode output_write_samples(DriverRun *run) {
  const OutputFiles *files = run->files;
  PetscCall(mesh_writer_create_mesh(run->context.comm, &run->output_grid, run->result.model, run->context.mesh));
  Model model = run->reference.source ? run->joint_model : run->result.extended_model;
  PetscCall(result_file_write(run->context.comm, files->temporary_paths[OUTPUT_FILE_H5], &run->result.metadata,
                              &run->output_grid, model));
  Error error;
  bool ok = true;
  if (is_root(run->context.comm)) {
    g_autofree char *file_name = output_files_get_xdmf_link_name(files);
    g_autofree char *xdmf = xdmf_create_document(&run->output_grid, file_name),
                    *json = summary_to_json(run->result.metadata.summary);
    ok = output_files_write_text(files, OUTPUT_FILE_XDMF, xdmf, &error) &&
         output_files_write_text(files, OUTPUT_FILE_JSON, json, &error);
    g_autofree char *paths = run->result.metadata.trajectories
                                 ? trajectories_create_xdmf(run->result.metadata.trajectories, file_name)
                                 : nullptr;
    ok = ok && (!paths || output_files_write_text(files, OUTPUT_FILE_PATHS, paths, &error));
  }
  return root_check_status(run->context.comm, PETSC_ERR_FILE_WRITE, ok, &error);
}

PetscErrorCode output_write_probe(DriverRun *run) {
  return probe_write(run->probe, run->result.extended_model, run->files->temporary_paths[OUTPUT_FILE_CSV]);
}

PetscErrorCode output_commit(const DriverRun *run) {
  // A rank whose write failed never reaches this barrier, so an incomplete result is not committed.
  PetscCallMPI(MPI_Barrier(run->context.comm));
  Error error;
  return root_check_status(run->context.comm, PETSC_ERR_FILE_WRITE,
                           !is_root(run->context.comm) || output_files_commit(run->files, &error), &error);
}
