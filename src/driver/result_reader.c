#include "driver/result_reader.h"

#include "driver/method_registry.h"

void result_extend_model(Result *result, MPI_Comm comm) {
  const Summary *summary = result->metadata.summary;
  result->derived = derived_model_create(comm, result->problem, result->input_files.mesh, result->model,
                                         summary->identified, summary->error_estimate, &result->extended_model);
}

PetscErrorCode result_load(SolveContext context, const char *path, const Input *overrides, Result *result) {
  g_auto(Hdf5Group) file = {};
  Hdf5Group group;
  PetscCall(result_file_open(context.comm, path, &file, &result->metadata));
  if (overrides) input_override_entries(result->metadata.input, overrides, "report");
  PetscCall(input_files_restore_problem(&result->input_files, &result->metadata, &context));
  result->problem = context.problem;
  Summary *summary = result->metadata.summary;
  summary_parse_identified(summary, result->problem);
  result->method = method_registry_find(summary->method);
  PetscCheck(result->method, context.comm, PETSC_ERR_SUP, "this pdeml does not have its method, '%s'", summary->method);
  method_registry_complete_context(&context);
  PetscCall(method_check_features(result->method, &context, "-report"));
  PetscCall(hdf5_open_group(file, "model", &group));
  PetscCall(result->method->load(&context, group, &result->model));
  result_extend_model(result, context.comm);
  PetscCall(hdf5_close_group(&group));
  return hdf5_close_file(&file);
}

PetscErrorCode result_tabulate(SolveContext context, TableSpec spec, GridValues *grid) {
  Result result = {};
  PetscCall(result_load(context, spec.path, nullptr, &result));
  PetscCall(tabulate_model(context.comm, result.problem, result.extended_model, spec, grid));
  result_clear(&result);
  return 0;
}

void result_destroy_model(Result *result) {
  if (result->model.operations) result->model.operations->destroy(result->model.data);
  result->model = (Model){};
}

void result_clear(Result *result) {
  result_destroy_model(result);
  derived_model_destroy(result->derived);
  problem_destroy(result->problem);
  input_files_clear(&result->input_files);
  result_metadata_clear(&result->metadata);
}
