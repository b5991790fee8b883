#include "driver/run.h"

#include <math.h>
#include <petsc.h>

#include "driver/error_handler.h"
#include "driver/output.h"
#include "driver/restart.h"
#include "driver/unused_options.h"
#include "output/progress.h"
#include "output/reports.h"

// A conservative model of the time for post-processing and output, which is reserved from -walltime. The rates are
// several times below those of one core.
static const struct {
  double base_seconds;            // for a result on the default grid
  double seconds_per_exact_node;  // of the expression of -exact, which is evaluated on that grid and for the error
  double reference_seconds;       // for the comparison with a -reference
  double seconds_per_functional;  // for an integral, an extremum or the range check of a table
  double solve_fraction, max_solve_seconds;  // of -walltime, for writing a model whose size grows with the solve
  double bytes_per_second;                   // of samples
  double probe_values_per_second;
  double max_fraction;  // of -walltime that is reserved
} OUTPUT_COST = {.base_seconds = 0.3,
                 .seconds_per_exact_node = 5e-3,
                 .reference_seconds = 3,
                 .seconds_per_functional = 0.3,
                 .solve_fraction = 0.03,
                 .max_solve_seconds = 60,
                 .bytes_per_second = 5e7,
                 .probe_values_per_second = 2e5,
                 .max_fraction = 0.5};

// The policy of the default method for control problems has a low cost of evaluation with up to this many states.
constexpr int MAX_LOW_COST_POLICY_STATES = 16;

// The first entry that defines the problem and is not called `excluded_name`, which may be null.
static const InputEntry *find_problem_entry(const Input *input, const char *excluded_name) {
  for (guint i = 0; i < input->entries->len; i++) {
    const InputEntry *entry = input_get_entry(input, i);
    if (input_entry_defines_problem(entry) && g_strcmp0(entry->statement.name, excluded_name)) return entry;
  }
  return nullptr;
}

static PetscErrorCode read_problem(DriverRun *run) {
  SolveContext *context = &run->context;
  Result *result = &run->result;
  result->metadata = (ResultMetadata){run->input, .attachments = attachments_create()};
  bool has_problem = run->run_options.input || find_problem_entry(run->input, nullptr);
  PetscErrorCode code =
      has_problem ? input_files_read_problem(&result->input_files, &result->metadata, result_tabulate, context) : 0;
  result->problem = context->problem;
  if (!result->problem) PetscCall(options_reject_misspelt(run->input, context->options));
  PetscCheck(has_problem, context->comm, PETSC_ERR_USER_INPUT,
             "no problem is given; name an input file with -opt FILE, or see -help");
  PetscCall(code);
  PetscCall(run_options_get_method(&run->run_options, context->options, context->problem, &result->method));
  return method_check_features(result->method, context, "-method");
}

static PetscErrorCode read_result_file(DriverRun *run) {
  PetscCall(result_load(run->context, run->run_options.load, run->input, &run->result));
  run->context.problem = run->result.problem, run->context.mesh = run->result.input_files.mesh;
  run->solution.model = run->result.model;
  run->solution.unknowns = run->result.metadata.summary->unknowns;
  return 0;
}

static PetscErrorCode load_result(DriverRun *run) {
  const InputEntry *conflicting = find_problem_entry(run->input, "report");
  if (!conflicting) conflicting = input_find_entry(run->input, "method");
  if (!conflicting) conflicting = input_find_entry(run->input, "tolerance");
  if (!conflicting) conflicting = input_find_entry(run->input, "restart");
  if (conflicting) {
    g_autofree char *origin = input_entry_describe(conflicting);
    SETERRQ(run->context.comm, PETSC_ERR_USER_INPUT, "%s: -load takes the problem from its file and solves nothing",
            origin);
  }
  return read_result_file(run) ? options_raise_error(run->context.options, "-load", "%s", error_handler_get_message())
                               : 0;
}

static PetscErrorCode read_policy_options(DriverRun *run) {
  const Problem *problem = run->context.problem;
  if (!problem->control) return 0;
  bool has_low_cost =
      run->result.method == method_registry_get_default(problem) && problem->space_count <= MAX_LOW_COST_POLICY_STATES;
  return policy_report_read_options(run->context.options, run->result.metadata.input,
                                    &run->result.input_files.callbacks, has_low_cost, &run->policy_options);
}

static PetscErrorCode read_output_options(DriverRun *run) {
  PetscCall(output_grid_read_options(run->context.options, run->context.problem, &run->output_grid));
  PetscCall(read_policy_options(run));
  return run->run_options.probe
             ? probe_read(run->context.comm, run->context.problem, run->run_options.probe, &run->probe)
             : 0;
}

static double estimate_exact_seconds(const Problem *problem) {
  double seconds = 0;
  for (const Field *field = problem->fields; field < problem->fields + problem->field_count; field++) {
    g_autoptr(GArray) nodes = expr_collect_nodes(problem->graph, field->exact != EXPR_NONE, &field->exact);
    seconds += OUTPUT_COST.seconds_per_exact_node * nodes->len;
  }
  return seconds;
}

static double estimate_output_seconds(const DriverRun *run) {
  const Problem *problem = run->context.problem;
  const double probe_values = run->probe ? (double)probe_get_point_count(run->probe) * problem->field_count : 0;
  return OUTPUT_COST.base_seconds + estimate_exact_seconds(problem) +
         (options_is_set(run->context.options, "-reference") ? OUTPUT_COST.reference_seconds : 0) +
         OUTPUT_COST.seconds_per_functional * (problem->reduction_count + problem->table_count) +
         fmin(OUTPUT_COST.solve_fraction * run->run_options.walltime, OUTPUT_COST.max_solve_seconds) +
         output_estimate_sample_bytes(run) / OUTPUT_COST.bytes_per_second +
         probe_values / OUTPUT_COST.probe_values_per_second;
}

static double compute_deadline(const DriverRun *run) {
  const double walltime = run->run_options.walltime;
  return run->start_time + walltime - fmin(estimate_output_seconds(run), OUTPUT_COST.max_fraction * walltime);
}

static PetscErrorCode prepare_solver(DriverRun *run) {
  run->context.deadline = compute_deadline(run);
  run->context.checkpointer = run->writes_files ? &run->checkpointer : nullptr;
  run->context.policy_evaluation_points = (double)run->policy_options.path_count * run->policy_options.step_count;
  return options_translate_petsc_error(run->input, run->context.options,
                                       run->result.method->prepare(&run->context, &run->solver));
}

static PetscErrorCode prepare_reference(DriverRun *run) {
  run->context.deadline = compute_deadline(run);
  PetscErrorCode code =
      reference_prepare(&run->context, run->run_options.load ? nullptr : run->result.method, &run->reference);
  run->output_grid.comparison = run->reference.comparison;
  return options_translate_petsc_error(run->input, run->context.options, code);
}

static PetscErrorCode solve_reference(DriverRun *run) { return reference_solve(&run->reference); }

static PetscErrorCode compare_with_reference(DriverRun *run) {
  return reference_compare(&run->reference, &run->output_grid, &run->result, &run->joint_model);
}

static PetscErrorCode resume_solve(DriverRun *run) {
  run->checkpointer = (Checkpointer){run->files, &run->result.metadata, run->context.problem, run->result.method->name,
                                     .interval_seconds = run->run_options.checkpoint_interval};
  PetscCall(restart_resume(&run->context, run->result.method, &run->run_options, run->solver));
  run->seconds += run->checkpointer.previous_seconds;
  return 0;
}

static PetscErrorCode solve_problem(DriverRun *run) {
  run->solution = (Solution){.loss = NAN, .error_estimate = NAN, .ms_per_gradient = NAN, .ms_per_step = NAN};
  PetscCall(run->result.method->solve(run->solver, &run->solution));
  progress_clear();
  run->result.model = run->solution.model;
  return restart_explain_stop(&run->context, &run->solution);
}

static PetscErrorCode summarise_solve(DriverRun *run) {
  Result *result = &run->result;
  result_metadata_set_history(&result->metadata, &run->solution.history);
  result->metadata.summary =
      summary_create(run->context.comm, result->method->name, result->problem, &run->solution, run->seconds);
  PetscCall(summary_add_errors(run->context.comm, result->problem, &run->solution, result->metadata.summary));
  result_extend_model(result, run->context.comm);
  PetscCall(
      reports_check_table_ranges(run->context.comm, result->problem, result->extended_model, result->metadata.summary));
  return reports_compute_misfit(run->context.comm, result->problem, result->extended_model, result->metadata.summary);
}

static PetscErrorCode evaluate_reports(DriverRun *run) {
  Result *result = &run->result;
  if (run->run_options.load && input_find_entry(run->input, "report"))
    PetscCall(reports_check_table_ranges(run->context.comm, result->problem, result->extended_model,
                                         result->metadata.summary));
  output_grid_finalise(&run->output_grid, &run->solution);
  return reports_evaluate(run->context.comm, &run->output_grid, result->extended_model, result->metadata.summary);
}

static PetscErrorCode evaluate_policy(DriverRun *run) {
  const SolveContext *context = &run->context;
  ResultMetadata *metadata = &run->result.metadata;
  PetscCall(policy_report_evaluate(context->comm, &run->policy_options, context->problem, run->solution.model,
                                   metadata->summary, &run->policy_diverged));
  return trajectories_create(context->comm, &run->policy_options, context->problem, &run->output_grid,
                             run->solution.model, metadata->summary, &metadata->trajectories);
}

typedef PetscErrorCode (*RunPhase)(DriverRun *run);

static struct {
  const char *name;
  RunPhase phase;
  PetscLogEvent event;
} phases[] = {{"PdemlLoad", load_result, 0},
              {"PdemlProblem", read_problem, 0},
              {"PdemlReadPoints", read_output_options, 0},
              {"PdemlPrepare", prepare_solver, 0},
              {"PdemlResume", resume_solve, 0},
              {"PdemlReference", solve_reference, 0},
              {"PdemlSolve", solve_problem, 0},
              {"PdemlErrors", summarise_solve, 0},
              {"PdemlJudge", evaluate_policy, 0},
              {"PdemlReports", evaluate_reports, 0},
              {"PdemlCompare", compare_with_reference, 0},
              {"PdemlWrite", output_write_samples, 0},
              {"PdemlProbe", output_write_probe, 0}};

// -log_view sums the events of the ranks by their index, so a rank that is idle during a solve must register them too.
static PetscErrorCode register_events(void) {
  static PetscErrorCode (*const PACKAGE_INITIALISERS[])(void) = {ISInitializePackage,
                                                                 PetscSFInitializePackage,
                                                                 VecInitializePackage,
                                                                 MatInitializePackage,
                                                                 PetscPartitionerInitializePackage,
                                                                 DMInitializePackage,
                                                                 PetscFEInitializePackage,
                                                                 PCInitializePackage,
                                                                 KSPInitializePackage,
                                                                 SNESInitializePackage,
                                                                 TSInitializePackage,
                                                                 TaoInitializePackage,
                                                                 TaoLineSearchInitializePackage};
  for (size_t i = 0; i < G_N_ELEMENTS(phases); i++)
    PetscCall(PetscLogEventRegister(phases[i].name, PETSC_OBJECT_CLASSID, &phases[i].event));
  for (size_t i = 0; i < G_N_ELEMENTS(PACKAGE_INITIALISERS); i++) PetscCall(PACKAGE_INITIALISERS[i]());
  return 0;
}

static PetscErrorCode run_logged_phase(DriverRun *run, RunPhase phase) {
  size_t i = 0;
  while (phases[i].phase != phase) i++;
  PetscCall(PetscLogEventBegin(phases[i].event, 0, 0, 0, 0));
  PetscCall(phase(run));
  PetscCall(PetscLogEventEnd(phases[i].event, 0, 0, 0, 0));
  return 0;
}

// Also adds the phase's duration to the summary's "seconds".
static PetscErrorCode run_timed_phase(DriverRun *run, RunPhase phase) {
  double start_time = MPI_Wtime();
  PetscCall(run_logged_phase(run, phase));
  run->seconds += MPI_Wtime() - start_time;
  return 0;
}

PetscErrorCode run_read_options(DriverRun *run, MPI_Comm comm) {
  run->context = (SolveContext){.comm = comm, .options = options_create(comm, run->input), .deadline = INFINITY};
  PetscCall(run_options_read(run->context.options, &run->run_options));
  run->context.tolerance = run->run_options.tolerance;
  run->context.quiet = run->run_options.quiet;
  return 0;
}

PetscErrorCode run_prepare(DriverRun *run) {
  const bool is_load = run->run_options.load;
  PetscCall(register_events());
  PetscCall(is_load ? run_logged_phase(run, load_result) : run_timed_phase(run, read_problem));
  method_registry_complete_context(&run->context);
  PetscCall(run_logged_phase(run, read_output_options));
  if (!is_load) PetscCall(run_timed_phase(run, prepare_solver));
  PetscCall(prepare_reference(run));
  return options_reject_unused(run->context.comm, run->input, run->context.options);
}

PetscErrorCode run_execute(DriverRun *run) {
  const bool is_solve = !run->run_options.load;
  if (run->writes_files) PetscCall(output_acquire_files(run));
  if (is_solve) PetscCall(run_logged_phase(run, resume_solve));
  PetscCall(run_logged_phase(run, solve_reference));
  if (is_solve) {
    PetscCall(run_timed_phase(run, solve_problem));
    PetscCall(run_logged_phase(run, summarise_solve));
  }
  const bool needs_postprocessing =
      is_solve || run->policy_options.has_options || (run->writes_files && run->files->paths[OUTPUT_FILE_H5]);
  if (needs_postprocessing && run->context.problem->control) PetscCall(run_logged_phase(run, evaluate_policy));
  if (needs_postprocessing || input_find_entry(run->input, "report"))
    PetscCall(run_logged_phase(run, evaluate_reports));
  if (run->reference.source) PetscCall(run_logged_phase(run, compare_with_reference));
  if (!run->writes_files) return 0;
  if (run->files->paths[OUTPUT_FILE_H5]) PetscCall(run_logged_phase(run, output_write_samples));
  if (run->probe) PetscCall(run_logged_phase(run, output_write_probe));
  PetscCall(output_commit(run));
  run->has_checkpoint = restart_remove_checkpoint(&run->context, &run->solution);
  return 0;
}

bool run_is_unfinished(const DriverRun *run) {
  const Summary *summary = run->result.metadata.summary;
  return run->policy_diverged || (!run->run_options.load && summary && !summary->converged);
}

void run_release_files(void *run) { g_clear_pointer(&((DriverRun *)run)->files, output_files_destroy); }

PetscErrorCode run_clear(DriverRun *run) {
  result_destroy_model(&run->result);
  g_free(run->solution.identified);
  g_clear_pointer(&run->solution.history.rows, g_array_unref);
  if (run->solver) PetscCall(run->result.method->release(run->solver));
  PetscCall(reference_clear(&run->reference));
  probe_destroy(run->probe);
  policy_report_clear_options(&run->policy_options);
  output_grid_clear(&run->output_grid);
  options_destroy(run->context.options);
  if (run->input != run->result.metadata.input) input_destroy(run->input);
  result_clear(&run->result);
  return 0;
}
