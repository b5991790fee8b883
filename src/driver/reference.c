#include "driver/reference.h"

#include <math.h>

#include "driver/error_handler.h"
#include "driver/method_registry.h"
#include "output/json_values.h"
#include "output/progress.h"
#include "parallel/broadcast.h"

// A computed reference is more accurate than the run's -tolerance by this factor. Without one, it has these tolerances.
constexpr double ACCURACY_FACTOR = 10;
constexpr double DEFAULT_PDE_TOLERANCE = 1e-6;
constexpr double DEFAULT_CONTROL_TOLERANCE = 1e-4;

static double choose_tolerance(const SolveContext *context) {
  if (!isnan(context->tolerance)) return context->tolerance / ACCURACY_FACTOR;
  return context->problem->control ? DEFAULT_CONTROL_TOLERANCE : DEFAULT_PDE_TOLERANCE;
}

// The reference gets half of the remaining time.
static PetscErrorCode prepare_solve(const Method *run_method, RunReference *reference) {
  SolveContext *context = &reference->context;
  const Method *method = reference->result.method = method_registry_get_reference();
  const bool is_mesh_fixed = method_registry_is_reference_mesh_fixed(context->options);
  if (run_method == method && is_mesh_fixed)
    return options_raise_error(context->options, "-reference",
                               "it would be this same fixed mesh; name an earlier result");
  context->tolerance = is_mesh_fixed ? NAN : choose_tolerance(context);
  PetscCall(options_get_real(context->options, "-reference_tolerance", "the tolerance of a computed -reference", 1e-15,
                             1, &context->tolerance));
  context->deadline = (MPI_Wtime() + context->deadline) / 2;
  context->policy_evaluation_points = 0, context->checkpointer = nullptr;
  PetscCall(method_check_features(method, context, "-reference"));
  return method->prepare(context, &reference->solver);
}

PetscErrorCode reference_prepare(const SolveContext *context, const Method *run_method, RunReference *reference) {
  Options *options = context->options;
  const char *method_name = method_registry_get_reference()->name;
  g_autofree char *help = g_strdup_printf("an earlier result, or %s, to measure against", method_name);
  Error error;
  *reference = (RunReference){.context = *context};
  PetscCall(options_get_string(options, "-reference", help, &reference->source));
  if (!reference->source) return 0;
  if (g_str_equal(reference->source, method_name)) {
    PetscCall(prepare_solve(run_method, reference));
  } else {
    PetscCall(options_get_path(options, "-reference", "", &reference->source));
    if (result_load(*context, reference->source, nullptr, &reference->result))
      return options_raise_error(options, "-reference", "%s", error_handler_get_message());
  }
  reference->comparison =
      comparison_create(context->problem, reference->solver ? context->problem : reference->result.problem, &error);
  return reference->comparison ? 0 : options_raise_error(options, "-reference", "%s", error.message);
}

PetscErrorCode reference_solve(RunReference *reference) {
  if (!reference->solver) return 0;
  Result *result = &reference->result;
  Solution solution = {};
  const double start_time = MPI_Wtime();
  PetscCall(result->method->solve(reference->solver, &solution));
  progress_clear();
  result->model = solution.model;
  result->metadata.summary = summary_create(reference->context.comm, result->method->name, reference->context.problem,
                                            &solution, MPI_Wtime() - start_time);
  g_clear_pointer(&solution.history.rows, g_array_unref);
  g_free(solution.identified);
  return 0;
}

PetscErrorCode reference_compare(RunReference *reference, const OutputGrid *output_grid, const Result *result,
                                 Model *joint_model) {
  static const char *const COPIED_KEYS[] = {"method", "model", "converged", "unknowns", "seconds", "error_estimate"};
  const Summary *summary = reference->result.metadata.summary;
  json_t *report = json_pack("{so}", "source", json_create_string(reference->source));
  for (size_t i = 0; i < G_N_ELEMENTS(COPIED_KEYS); i++)
    json_object_set(report, COPIED_KEYS[i], json_object_get(summary->json, COPIED_KEYS[i]));
  json_object_set_new(result->metadata.summary->json, "reference", report);
  if (!summary->converged && is_root(reference->context.comm))
    fprintf(stderr, "pdeml: warning: the reference is unfinished: %s\n", summary->reason);
  *joint_model = comparison_create_joint_model(reference->comparison, result->extended_model, reference->result.model);
  return comparison_compute_errors(reference->context.comm, reference->comparison, result->model, output_grid, report);
}

PetscErrorCode reference_clear(RunReference *reference) {
  const Method *method = reference->result.method;
  result_clear(&reference->result);
  comparison_destroy(reference->comparison);
  return reference->solver ? method->release(reference->solver) : 0;
}
