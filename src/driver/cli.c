// The command-line program: one run, its terminal output and its exit status.
#include <signal.h>

#include "driver/error_handler.h"
#include "driver/help.h"
#include "driver/run.h"
#include "driver/startup.h"
#include "driver/unused_options.h"
#include "parallel/broadcast.h"
#include "problem/view.h"

static void print_on_root(const DriverRun *run, const char *text) {
  if (is_root(run->context.comm)) fputs(text, stdout);
  fflush(stdout);
}

static PetscErrorCode print_help_or_version(DriverRun *run) {
  g_autoptr(GString) text = g_string_new(run->run_options.help ? "" : "pdeml " PDEML_VERSION "\n");
  if (run->run_options.help) PetscCall(help_describe(&run->context, &run->run_options, text));
  print_on_root(run, text->str);
  return 0;
}

static PetscErrorCode print_check_report(DriverRun *run) {
  g_autoptr(GString) text = g_string_new("");
  problem_describe(run->context.problem, text);
  if (run->run_options.load) {
    summary_describe(run->result.metadata.summary, text);
  } else {
    PetscCall(run->result.method->describe(run->solver, text));
  }
  print_on_root(run, text->str);
  return 0;
}

static void print_summary(const DriverRun *run) {
  const Summary *summary = run->result.metadata.summary;
  g_autoptr(GString) text = g_string_new("");
  if (!run->run_options.quiet) {
    summary_describe(summary, text);
    if (run->reference.source) comparison_describe(json_object_get(summary->json, "reference"), text);
    const char *separator = "result     ";
    for (int i = 0; i < OUTPUT_FILE_COUNT; i++) {
      if (!run->files->paths[i]) continue;
      g_string_append_printf(text, "%s%s", separator, run->files->paths[i]);
      separator = ", ";
    }
    g_string_append_c(text, '\n');
  }
  print_on_root(run, text->str);
  if (summary->converged || !is_root(run->context.comm)) return;
  fprintf(stderr, "pdeml: %s: %s%s\n",
          run->run_options.load ? "warning: the stored solve was unfinished" : "unfinished", summary->reason,
          run->has_checkpoint ? "; -restart continues from the checkpoint" : "");
}

static PetscErrorCode execute_command_line(DriverRun *run, char **argv) {
  PetscCall(startup_initialise(argv, &run->input));
  PetscCall(run_read_options(run, PETSC_COMM_WORLD));
  if (run->run_options.help || run->run_options.version) return print_help_or_version(run);
  PetscCall(run_prepare(run));
  if (run->run_options.check) return print_check_report(run);
  if (!run->run_options.load) stop_signal_install_handlers();
  PetscCall(run_execute(run));
  print_summary(run);
  return options_warn_unused(run->context.comm, run->input);
}

int pdeml_main(int argc, char **argv) {
  const int64_t start_microseconds = g_get_monotonic_time();
  // A write beyond RLIMIT_FSIZE then fails with EFBIG instead of killing the process.
  signal(SIGXFSZ, SIG_IGN);
  if (MPI_Init(&argc, &argv) != MPI_SUCCESS) return PDEML_FAILED;
  DriverRun run = {.start_time = MPI_Wtime() - 1e-6 * (double)(g_get_monotonic_time() - start_microseconds),
                   .writes_files = true};
  error_handler_initialise();
  PdemlStatus status = error_handler_finalise(execute_command_line(&run, argv), run_release_files, &run);
  const bool unfinished = run_is_unfinished(&run);
  if (status == PDEML_DONE) {
    const PetscErrorCode code = run_clear(&run);
    status = error_handler_finalise(code ? code : PetscFinalize(), run_release_files, &run);
  }
  if (MPI_Finalize() != MPI_SUCCESS) return PDEML_FAILED;
  return (int)(status == PDEML_DONE && unfinished ? PDEML_UNFINISHED : status);
}
