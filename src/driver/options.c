#include "driver/options.h"

#include <math.h>

#include "base/suggest.h"

constexpr double DEFAULT_CHECKPOINT_INTERVAL_SECONDS = 600;

static PetscErrorCode read_positive(Options *options, const char *name, const char *help, double max, double *value) {
  PetscCall(options_get_real(options, name, help, -INFINITY, max, value));
  return *value <= 0 ? options_raise_error(options, name, "the value must be positive") : 0;
}

PetscErrorCode run_options_read(Options *options, RunOptions *run_options) {
  *run_options =
      (RunOptions){.tolerance = NAN, .walltime = INFINITY, .checkpoint_interval = DEFAULT_CHECKPOINT_INTERVAL_SECONDS};
  g_autofree const char **methods = method_registry_list_names();
  g_autofree char *method_help = g_strjoinv(" or ", (char **)methods);
  PetscCall(options_get_path(options, "-opt", "the input file, which the command line overrides", &run_options->input));
  PetscCall(options_get_string(options, "-method", method_help, &run_options->method));
  PetscCall(read_positive(options, "-tolerance", "the target relative L2 error", 1, &run_options->tolerance));
  PetscCall(read_positive(options, "-walltime", "the time limit in seconds", INFINITY, &run_options->walltime));
  PetscCall(options_get_bool(options, "-restart", "continue from the checkpoint of -output, if there is one",
                             &run_options->restart));
  PetscCall(options_get_real(options, "-checkpoint_interval", "seconds between checkpoints", 0, INFINITY,
                             &run_options->checkpoint_interval));
  PetscCall(options_get_bool(options, "-check", "describe the problem, and solve nothing", &run_options->check));
  PetscCall(options_get_path(options, "-probe", "a CSV file of points at which to evaluate", &run_options->probe));
  PetscCall(options_get_path(options, "-load", "an earlier result, to probe or to sample again", &run_options->load));
  PetscCall(options_get_path(options, "-mesh", "a Gmsh mesh as the domain", &(const char *){nullptr}));
  PetscCall(options_get_bool(options, "-quiet", "print nothing but errors and warnings", &run_options->quiet));
  PetscCall(options_get_bool(options, "-version", "print the version", &run_options->version));
  PetscCall(options_get_bool(options, "-help", "print this text; with -method, list that method's options",
                             &run_options->help));
  run_options->help |= options_is_set(options, "-h");
  return options_get_path(options, "-output", "the path prefix of the output files (outputs/NAME)",
                          &run_options->output);
}

char *run_options_get_output_prefix(const RunOptions *run_options) {
  const char *directory = run_options->output ? run_options->output : "outputs/";
  g_autofree char *last_component = g_path_get_basename(directory);
  bool is_directory =
      g_str_has_suffix(directory, "/") || g_str_equal(last_component, ".") || g_str_equal(last_component, "..");
  if (!is_directory) return g_strdup(run_options->output);
  g_autofree char *name = g_path_get_basename(run_options->load    ? run_options->load
                                              : run_options->input ? run_options->input
                                                                   : "result");
  char *extension = strrchr(name, '.');
  if (extension && extension > name) *extension = '\0';
  return g_build_filename(directory, name, nullptr);
}

PetscErrorCode run_options_get_method(const RunOptions *run_options, const Options *options, const Problem *problem,
                                      const Method **method) {
  const char *name = run_options->method ? run_options->method : method_registry_get_default(problem)->name;
  *method = method_registry_find(name);
  if (*method) return 0;
  g_autofree const char **names = method_registry_list_names();
  g_autofree char *name_list = g_strjoinv(", ", (char **)names);
  const char *suggestion = suggest_name(name, names);
  if (suggestion) return options_raise_error(options, "-method", "unknown method; did you mean %s?", suggestion);
  return options_raise_error(options, "-method", "unknown method; the methods are: %s", name_list);
}
