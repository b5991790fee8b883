#include "driver/startup.h"

#include "io/text.h"
#include "parallel/broadcast.h"

// Null unless the BLAS is OpenBLAS, whose threads would only take cores from the other ranks.
extern void openblas_set_num_threads(int count) __attribute__((weak));

// PETSc would respond to these options itself.
static const char *const HIDDEN_FROM_PETSC[] = {"help", "h", "version", nullptr};

static bool check_single_file(const Input *input, Error *error) {
  const InputEntry *last = input_find_entry(input, "opt");
  for (guint i = 0; i < input->entries->len; i++) {
    const InputEntry *entry = input_get_entry(input, i);
    if (entry == last || !g_str_equal(entry->statement.name, "opt")) continue;
    g_autofree char *origin = input_entry_describe(entry);
    return error_set(error, "%s: a run has only one input file", origin);
  }
  return true;
}

bool startup_read_input(MPI_Comm comm, const char *const *arguments, Input **input, Error *error) {
  *input = input_create(arguments, error);
  if (!*input) return false;
  const InputEntry *option = input_find_entry(*input, "opt");
  if (!option || !*option->statement.value) return true;
  const char *path = option->statement.value;
  g_autofree char *text = is_root(comm) ? text_read_file(path, MAX_INPUT_MEGABYTES, error) : nullptr;
  PetscCallAbort(comm, broadcast_string(comm, &text));
  return text && input_add_file(*input, path, text, error) && check_single_file(*input, error);
}

GStrv startup_create_petsc_arguments(const char *program, const Input *input) {
  g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
  g_strv_builder_add(builder, program);
  // pdeml itself warns of options that had no effect.
  g_strv_builder_add(builder, "-options_left"), g_strv_builder_add(builder, "0");
  for (guint i = 0; input && i < input->entries->len; i++) {
    const Statement *statement = &input_get_entry(input, i)->statement;
    if (statement_is_known(statement->name) || g_strv_contains(HIDDEN_FROM_PETSC, statement->name)) continue;
    g_autofree char *name = g_strconcat("-", statement->name, nullptr);
    g_strv_builder_add(builder, name);
    if (*statement->value) g_strv_builder_add(builder, statement->value);
  }
  return g_strv_builder_end(builder);
}

// The options are passed as a command line, so that they override PETSC_OPTIONS and .petscrc as usual.
PetscErrorCode startup_initialise_petsc(const char *program, const Input *input) {
  static char **arguments;  // PETSc refers to them until it is finalised
  arguments = startup_create_petsc_arguments(program, input);
  int count = (int)g_strv_length(arguments);
  PetscCall(PetscInitialize(&count, &arguments, nullptr, nullptr));
  // PETSc's signal handler prints a long diagnostic on every rank, even for SIGINT and SIGPIPE.
  return PetscPopSignalHandler();
}

PetscErrorCode startup_initialise(char **argv, Input **input) {
  if (openblas_set_num_threads) openblas_set_num_threads(1);
  // An error cannot be raised until PETSc is initialised.
  Error error;
  bool ok = startup_read_input(MPI_COMM_WORLD, (const char *const *)argv + 1, input, &error);
  if (startup_initialise_petsc(argv[0], ok ? *input : nullptr)) return PETSC_ERR_USER_INPUT;
  return root_check_status(PETSC_COMM_WORLD, PETSC_ERR_USER_INPUT, ok, &error);
}
