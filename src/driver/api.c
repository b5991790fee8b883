// The C API of include/pdeml.h. Each call restores the caller's PETSc options database, error handler and locale.
#include <locale.h>
#include <math.h>

#include "driver/error_handler.h"
#include "driver/run.h"
#include "driver/startup.h"
#include "model/evaluator.h"
#include "output/quantities.h"
#include "parallel/broadcast.h"
#include "problem/domain.h"

struct Pdeml {
  DriverRun run;
  MPI_Comm comm;  // a duplicate of the caller's
  PetscOptions options;
  locale_t locale;            // "C", in which numbers are read and written
  GArray *columns;            // of OutputQuantity
  ModelEvaluator *evaluator;  // null until there is a model
  bool solve_started;
  bool has_failed;  // if so, the ranks may be unsynchronised and no collective call is safe
};

typedef PetscErrorCode (*ApiOperation)(Pdeml *pdeml, const void *argument);

typedef struct {
  const char *option, *path, *extra_options;
} InputSource;

typedef struct {
  size_t count;
  const double *points;
  double *values;
} EvaluationArguments;

static char last_message[4096];
static bool started_petsc;

static PdemlStatus set_status(PdemlStatus status, const char *message) {
  g_strlcpy(last_message, message, sizeof last_message);
  return status;
}

static PetscErrorCode call_with_options(Pdeml *pdeml, ApiOperation operation, const void *argument) {
  PetscCall(PetscOptionsPush(pdeml->options));
  const PetscErrorCode code = operation(pdeml, argument);
  PetscCall(PetscOptionsPop());
  return code;
}

// Runs `operation` with pdeml's own locale, error handler and PETSc options, and converts its error to a status.
static PdemlStatus run_operation(Pdeml *pdeml, ApiOperation operation, const void *argument) {
  if (error_handler_push()) return set_status(PDEML_FAILED, "cannot install the PETSc error handler");
  const locale_t caller_locale = uselocale(pdeml->locale);
  const PetscErrorCode code = call_with_options(pdeml, operation, argument);
  uselocale(caller_locale);
  if (PetscPopErrorHandler()) return set_status(PDEML_FAILED, "cannot restore the PETSc error handler");
  run_release_files(&pdeml->run);
  pdeml->has_failed |= error_get_exit_status(code) == PDEML_FAILED;
  return set_status(error_get_exit_status(code), code ? error_handler_describe(code) : "");
}

PdemlStatus pdeml_start(void) {
  if (PetscInitializeCalled) return PDEML_DONE;
  started_petsc = !startup_initialise_petsc("pdeml", nullptr);
  return started_petsc ? PDEML_DONE : set_status(PDEML_FAILED, "PetscInitialize failed");
}

PdemlStatus pdeml_finish(void) {
  if (started_petsc && PetscFinalize()) return set_status(PDEML_FAILED, "PetscFinalize failed");
  started_petsc = false;
  return PDEML_DONE;
}

static PetscErrorCode read_input(Pdeml *pdeml, const InputSource *source) {
  g_autofree char *path = source->path ? g_shell_quote(source->path) : nullptr;
  g_autofree char *line = g_strdup_printf("-quiet %s %s %s", path ? source->option : "", path ? path : "",
                                          source->extra_options ? source->extra_options : "");
  g_auto(GStrv) arguments = nullptr;
  g_autoptr(GError) parse_error = nullptr;
  Error error;
  PetscCheck(g_shell_parse_argv(line, nullptr, &arguments, &parse_error), pdeml->comm, PETSC_ERR_USER_INPUT, "%s",
             parse_error->message);
  const bool ok = startup_read_input(pdeml->comm, (const char *const *)arguments, &pdeml->run.input, &error);
  PetscCall(root_check_status(pdeml->comm, PETSC_ERR_USER_INPUT, ok, &error));
  g_auto(GStrv) petsc_arguments = startup_create_petsc_arguments("pdeml", pdeml->run.input);
  return PetscOptionsInsertArgs(pdeml->options, (int)g_strv_length(petsc_arguments), (void *)petsc_arguments);
}

static PetscErrorCode reject_options(const Options *options, const char *const *names, const char *cause) {
  for (; *names; names++)
    if (options_is_set(options, *names)) return options_raise_error(options, *names, "%s", cause);
  return 0;
}

static PetscErrorCode prepare_run(Pdeml *pdeml, const void *source) {
  static const char *const PROGRAM_ONLY_OPTIONS[] = {"-check", "-help", "-h", "-version", nullptr};
  static const char *const OUTPUT_FILE_OPTIONS[] = {"-probe", "-restart", "-checkpoint_interval", nullptr};
  DriverRun *run = &pdeml->run;
  PetscCall(read_input(pdeml, source));
  PetscCall(run_read_options(run, pdeml->comm));
  PetscCall(reject_options(run->context.options, PROGRAM_ONLY_OPTIONS, "only the program supports this option"));
  run->writes_files = run->run_options.output;
  if (!run->writes_files)
    PetscCall(reject_options(run->context.options, OUTPUT_FILE_OPTIONS, "the library needs an -output for this"));
  PetscCall(run_prepare(run));
  pdeml->columns = quantities_create_columns(run->context.problem);
  return 0;
}

static PetscErrorCode execute_run(Pdeml *pdeml, const void *) {
  DriverRun *run = &pdeml->run;
  PetscCheck(!pdeml->solve_started, pdeml->comm, PETSC_ERR_USER_INPUT,
             "this problem has already been solved; read it again");
  pdeml->solve_started = true;
  PetscCall(run_execute(run));
  g_autoptr(GArray) expressions = quantities_list_expressions(pdeml->columns);
  pdeml->evaluator = model_evaluator_create(pdeml->comm, run->context.problem, run->result.extended_model,
                                            (int)expressions->len, (Expr *)expressions->data);
  return 0;
}

static PdemlStatus create_handle(MPI_Comm comm, InputSource source, Pdeml **created) {
  *created = nullptr;
  if (!PetscInitializeCalled) return set_status(PDEML_BAD_INPUT, "call pdeml_start first");
  Pdeml *pdeml = g_new(Pdeml, 1);
  *pdeml = (Pdeml){.run.start_time = MPI_Wtime(), .locale = newlocale(LC_ALL_MASK, "C", nullptr)};
  pdeml->has_failed = MPI_Comm_dup(comm, &pdeml->comm) != MPI_SUCCESS || PetscOptionsCreate(&pdeml->options);
  PdemlStatus status = pdeml->has_failed
                           ? set_status(PDEML_FAILED, "cannot duplicate the communicator or create the PETSc options")
                           : run_operation(pdeml, prepare_run, &source);
  if (status == PDEML_DONE && pdeml->run.run_options.load) status = run_operation(pdeml, execute_run, nullptr);
  if (status == PDEML_DONE)
    *created = pdeml;
  else
    pdeml_destroy(pdeml);
  return status;
}

PdemlStatus pdeml_read(MPI_Comm comm, const char *path, const char *options, Pdeml **pdeml) {
  return create_handle(comm, (InputSource){"-opt", path, options}, pdeml);
}

PdemlStatus pdeml_load(MPI_Comm comm, const char *path, const char *options, Pdeml **pdeml) {
  return create_handle(comm, (InputSource){"-load", path, options}, pdeml);
}

PdemlStatus pdeml_solve(Pdeml *pdeml) {
  const PdemlStatus status = run_operation(pdeml, execute_run, nullptr);
  if (status != PDEML_DONE || !run_is_unfinished(&pdeml->run)) return status;
  return set_status(PDEML_UNFINISHED, pdeml->run.result.metadata.summary->reason);
}

static PetscErrorCode release_run(Pdeml *pdeml, const void *) {
  g_clear_pointer(&pdeml->evaluator, model_evaluator_destroy);
  g_clear_pointer(&pdeml->columns, g_array_unref);
  PetscCall(run_clear(&pdeml->run));
  PetscCallMPI(MPI_Comm_free(&pdeml->comm));
  return 0;
}

void pdeml_destroy(Pdeml *pdeml) {
  if (!pdeml) return;
  g_autofree char *saved_message = g_strdup(last_message);
  if (!pdeml->has_failed) run_operation(pdeml, release_run, nullptr);
  g_strlcpy(last_message, saved_message, sizeof last_message);
  PetscOptionsDestroy(&pdeml->options);
  freelocale(pdeml->locale);
  g_free(pdeml);
}

int pdeml_axis_count(const Pdeml *pdeml) { return pdeml->run.context.problem->axis_count; }

PdemlAxis pdeml_axis(const Pdeml *pdeml, int axis) {
  if (axis < 0 || axis >= pdeml_axis_count(pdeml)) return (PdemlAxis){nullptr, NAN, NAN};
  const Axis *range = &pdeml->run.context.problem->axes[axis];
  return (PdemlAxis){range->name, range->low, range->high};
}

int pdeml_value_count(const Pdeml *pdeml) { return (int)pdeml->columns->len; }

const char *pdeml_value_name(const Pdeml *pdeml, int value) {
  return (guint)value < pdeml->columns->len ? g_array_index(pdeml->columns, OutputQuantity, value).label : nullptr;
}

// Clamps the points that are within rounding of the domain, and raises an input error for any other outside it.
static PetscErrorCode validate_points(const Pdeml *pdeml, size_t first, int count, double *points) {
  const Problem *problem = pdeml->run.context.problem;
  for (int i = 0; i < count * problem->axis_count; i++) {
    const Axis *axis = &problem->axes[i % problem->axis_count];
    PetscCheck(isfinite(points[i]) && axis_clamp_coordinate(axis, &points[i]), pdeml->comm, PETSC_ERR_USER_INPUT,
               "point %zu: %s = %.17g is outside the domain, where %s = %.12g..%.12g", first + i / problem->axis_count,
               axis->name, points[i], axis->name, axis->low, axis->high);
  }
  g_autofree bool *inside = domain_contains_points(problem, count, points);
  for (int i = 0; i < count; i++)
    PetscCheck(inside[i], pdeml->comm, PETSC_ERR_USER_INPUT, "point %zu is outside %s", first + i,
               domain_get_name(problem));
  return 0;
}

// A model partitions the points among the ranks, so differing points would give every rank wrong values.
static PetscErrorCode check_same_points(const Pdeml *pdeml, const EvaluationArguments *evaluation) {
  if (comm_get_size(pdeml->comm) == 1) return 0;
  g_autoptr(GBytes) bytes =
      g_bytes_new_static(evaluation->points, evaluation->count * pdeml_axis_count(pdeml) * sizeof(double));
  const int64_t hash = g_bytes_hash(bytes);
  int64_t range[] = {hash, -hash};
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, range, 2, MPI_INT64_T, MPI_MAX, pdeml->comm));
  PetscCheck(
      range[0] == -range[1], pdeml->comm, PETSC_ERR_USER_INPUT,
      "the ranks have different points; to evaluate independently, each rank must load the model on MPI_COMM_SELF");
  return 0;
}

static PetscErrorCode evaluate_points(Pdeml *pdeml, const void *argument) {
  const EvaluationArguments *evaluation = argument;
  const size_t axis_count = pdeml_axis_count(pdeml), value_count = pdeml->columns->len;
  PetscCheck(pdeml->evaluator, pdeml->comm, PETSC_ERR_USER_INPUT, "there is no model: the problem has not been solved");
  PetscCall(check_same_points(pdeml, evaluation));
  for (size_t first = 0, count; first < evaluation->count; first += count) {
    count = MIN((size_t)model_evaluator_get_capacity(pdeml->evaluator), evaluation->count - first);
    g_autofree double *points = g_memdup2(evaluation->points + first * axis_count, count * axis_count * sizeof(double));
    const double *batch_values;
    PetscCall(validate_points(pdeml, first, (int)count, points));
    PetscCall(model_evaluator_evaluate_batch(pdeml->evaluator, (int)count, points, &batch_values));
    array_transpose((int)value_count, (int)count, batch_values, evaluation->values + first * value_count);
  }
  return 0;
}

PdemlStatus pdeml_evaluate(Pdeml *pdeml, size_t count, const double *points, double *values) {
  return run_operation(pdeml, evaluate_points, &(EvaluationArguments){count, points, values});
}

double pdeml_figure(const Pdeml *pdeml, const char *key) {
  g_auto(GStrv) names = g_strsplit(key, ".", -1);
  const Summary *summary = pdeml->run.result.metadata.summary;
  const json_t *value = summary ? summary->json : nullptr;
  for (char **name = names; *name; name++) value = json_object_get(value, *name);
  return json_is_number(value) ? json_number_value(value) : json_is_boolean(value) ? json_is_true(value) : NAN;
}

const char *pdeml_message(void) { return last_message; }
