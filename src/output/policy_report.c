#include "output/policy_report.h"

#include "control/cole_hopf.h"
#include "language/create_problem.h"
#include "model/policy_simulation.h"
#include "output/json_values.h"
#include "parallel/partition.h"

constexpr int MAX_PATHS = 1 << 24;
constexpr int MAX_STEPS = 1000000;
constexpr int MAX_OUTPUT_PATHS = 512;
constexpr int DEFAULT_PATHS = 4096;
constexpr int DEFAULT_CHEAP_PATHS = 16384;
constexpr int DEFAULT_STEPS = 200;
constexpr int DEFAULT_OUTPUT_PATHS = 16;
// The paths that are simulated together, with a replicated policy and with a collective one.
constexpr int LOCAL_BATCH_SIZE = 256;
constexpr int COLLECTIVE_BATCH_SIZE = 4096;

static PetscErrorCode create_noise_variant(Options *options, const Input *input, const ProblemFiles *files,
                                           const char *noise, Problem **variant) {
  g_autoptr(GArray) statements = g_array_new(FALSE, FALSE, sizeof(Statement));
  for (guint i = 0; i < input->entries->len; i++) {
    const Statement *statement = &input_get_entry(input, i)->statement;
    if (statement_is_known(statement->name) && !g_str_equal(statement->name, "noise"))
      g_array_append_vals(statements, statement, 1);
  }
  g_array_append_vals(statements, (&(Statement){.name = "noise", .value = (char *)noise}), 1);
  Error error;
  *variant =
      problem_create_with_files((int)statements->len, (const Statement *)(void *)statements->data, files, true, &error);
  return *variant ? 0 : options_raise_error(options, "-hjb_judge_noise", "%s", error.message);
}

PetscErrorCode policy_report_read_options(Options *options, const Input *input, const ProblemFiles *files,
                                          bool is_cheap, PolicyReportOptions *report_options) {
  const char *noise = nullptr;
  *report_options = (PolicyReportOptions){.path_count = is_cheap ? DEFAULT_CHEAP_PATHS : DEFAULT_PATHS,
                                          .step_count = DEFAULT_STEPS,
                                          .output_path_count = DEFAULT_OUTPUT_PATHS};
  PetscCall(options_get_int(options, "-hjb_judge_paths", "independent paths on which a policy is evaluated", 4,
                            MAX_PATHS, &report_options->path_count));
  PetscCall(options_get_int(options, "-hjb_judge_steps", "Euler-Maruyama steps of those paths", 1, MAX_STEPS,
                            &report_options->step_count));
  PetscCall(options_get_string(options, "-hjb_judge_noise", "the noise on those paths, as in -noise", &noise));
  PetscCall(options_get_int(options, "-output_paths", "sample paths of a control problem to store", 1, MAX_OUTPUT_PATHS,
                            &report_options->output_path_count));
  report_options->has_options = noise || options_is_set(options, "-hjb_judge_paths") ||
                                options_is_set(options, "-hjb_judge_steps") || options_is_set(options, "-output_paths");
  return noise ? create_noise_variant(options, input, files, noise, &report_options->noise_variant) : 0;
}

void policy_report_clear_options(PolicyReportOptions *report_options) {
  problem_destroy(report_options->noise_variant);
}

// If every rank has the policy, the paths are partitioned among the ranks. Otherwise each step is collective.
static PetscErrorCode simulate_all_paths(MPI_Comm comm, const PolicyReportOptions *report_options,
                                         const Problem *problem, Model model, PathCost *costs) {
  const bool is_replicated = model.operations->get_policy != nullptr;
  const LocalRange range = is_replicated ? partition_get_local_range(comm, report_options->path_count)
                                         : (LocalRange){0, report_options->path_count};
  const int batch_size = is_replicated ? LOCAL_BATCH_SIZE : COLLECTIVE_BATCH_SIZE;
  for (int first = range.first; first < range.first + range.count; first += batch_size) {
    const SimulationOptions simulation = {.stream.purpose = NOISE_FOR_POLICY_EVALUATION,
                                          .first_path = first,
                                          .path_count = MIN(batch_size, range.first + range.count - first),
                                          .step_count = report_options->step_count,
                                          .noise_scale = 1};
    PetscCall(model_simulate_paths(problem, model, simulation, costs + first, nullptr));
  }
  if (is_replicated)
    PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, costs, 2 * report_options->path_count, MPI_DOUBLE, MPI_SUM, comm));
  return 0;
}

static PetscErrorCode evaluate_initial_value(const Problem *problem, Model model, double *value) {
  g_autofree double *point = g_new(double, problem->axis_count);
  memcpy(point, problem->control->start, problem->space_count * sizeof *point);
  point[problem->time_axis] = problem->axes[problem->time_axis].low;
  return model.operations->evaluate_points(model.data, 1, point, 1, &(Channel){}, value);
}

PetscErrorCode policy_report_evaluate(MPI_Comm comm, const PolicyReportOptions *report_options, const Problem *problem,
                                      Model model, Summary *summary, bool *diverged) {
  const Problem *simulated = report_options->noise_variant ? report_options->noise_variant : problem;
  g_autofree PathCost *costs = g_new0(PathCost, report_options->path_count);
  double value;
  PetscCall(simulate_all_paths(comm, report_options, simulated, model, costs));
  PetscCall(evaluate_initial_value(problem, model, &value));
  const MeanEstimate cost = policy_estimate_mean_cost(report_options->path_count, costs);
  const MeanEstimate exact =
      cole_hopf_estimate_value(cole_hopf_find_temperature(simulated), report_options->path_count, costs);
  json_set_number(summary->json, "objective", cost.mean);
  json_set_number(summary->json, "objective_stderr", cost.standard_error);
  json_set_number(summary->json, "value_at_start", value);
  json_set_number(summary->json, "cole_hopf", exact.mean);
  json_set_number(summary->json, "cole_hopf_stderr", exact.standard_error);
  *diverged = !isfinite(cost.mean);
  if (cost.diverged_count > 0)
    summary_mark_unfinished(summary, "%d of %d paths under the policy diverged; try more -hjb_judge_steps",
                            cost.diverged_count, report_options->path_count);
  return 0;
}
