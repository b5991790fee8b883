#include "driver/unused_options.h"

#include "base/suggest.h"
#include "driver/error_handler.h"
#include "driver/method_registry.h"
#include "parallel/broadcast.h"

// PETSc reads these only when it sets up or runs a solver.
static const char *const READ_WHILE_SOLVING[] = {
    "-*_view",        "-*_view_*",      "-*_converged_reason", "-mat_mumps_*", "-mat_superlu*",
    "-mat_cholmod_*", "-mat_umfpack_*", "-mat_no_inode",       "-matstash_*",  "-sub_*",
    "-mg_*",          "-redundant_*",   "-fieldsplit_*",       "-telescope_*", "-pc_hypre_*",
    "-pc_factor_*",   "-sf_*",          "-build_twosided",     "-vec_type",    "-mat_type",
    nullptr};

static const char *const READ_AT_EXIT[] = {"-log_view*",    "-options_left", "-options_view",
                                           "-memory_view",  "-malloc_dump",  "-malloc_view",
                                           "-objects_dump", "-citations",    nullptr};

// The candidates for spelling suggestions among PETSc's options, of which PETSc has no list.
static const char *const COMMON_PETSC_OPTIONS[] = {"-tao_type",
                                                   "-tao_max_it",
                                                   "-tao_max_funcs",
                                                   "-tao_gatol",
                                                   "-tao_grtol",
                                                   "-tao_gttol",
                                                   "-tao_monitor",
                                                   "-tao_view",
                                                   "-tao_ls_type",
                                                   "-tao_converged_reason",
                                                   "-ksp_type",
                                                   "-ksp_rtol",
                                                   "-ksp_atol",
                                                   "-ksp_max_it",
                                                   "-ksp_monitor",
                                                   "-ksp_view",
                                                   "-pc_type",
                                                   "-log_view",
                                                   "-options_left",
                                                   "-ksp_converged_reason",
                                                   "-pc_factor_mat_solver_type",
                                                   nullptr};

static char *add_dash(const char *name) { return g_strconcat("-", name, nullptr); }

// The options, with their dashes, that no rank has read. Reading one of pdeml's own marks it in PETSc's table too.
static PetscErrorCode list_unused_options(MPI_Comm comm, const Input *input, GPtrArray *unused) {
  PetscInt count;
  char **names, **values;
  g_autofree int *is_unused = g_new0(int, input->entries->len + 1);
  PetscCall(PetscOptionsLeftGet(nullptr, &count, &names, &values));
  for (guint i = 0; i < input->entries->len; i++) {
    for (PetscInt j = 0; j < count; j++)
      is_unused[i] |= !g_ascii_strcasecmp(names[j], input_get_entry(input, i)->statement.name);
  }
  PetscCall(PetscOptionsLeftRestore(nullptr, &count, &names, &values));
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, is_unused, (int)input->entries->len, MPI_INT, MPI_LAND, comm));
  for (guint i = 0; i < input->entries->len; i++) {
    char *name = add_dash(input_get_entry(input, i)->statement.name);
    if (is_unused[i] && !option_matches_any(name, READ_AT_EXIT)) g_ptr_array_add(unused, g_steal_pointer(&name));
    g_free(name);
  }
  return 0;
}

// The known option of which `name` is a likely misspelling, or null. The caller frees it.
static char *suggest_option(const Options *options, const char *name) {
  g_autoptr(GPtrArray) known = g_ptr_array_new();
  options_list_declared(options, known);
  for (const char *const *common = COMMON_PETSC_OPTIONS; *common; common++) g_ptr_array_add(known, (char *)*common);
  for (guint i = 0; i < known->len; i++) known->pdata[i] = (char *)known->pdata[i] + 1;
  for (const char *const *statement = statement_get_names(); *statement; statement++) {
    g_ptr_array_add(known, (char *)*statement);
  }
  g_ptr_array_add(known, nullptr);
  const char *const *names = (const char *const *)known->pdata;
  const char *suggestion = g_strv_contains(names, name + 1) ? nullptr : suggest_name(name + 1, names);
  return suggestion ? add_dash(suggestion) : nullptr;
}

static PetscErrorCode raise_unknown_option(const Options *options, const char *name) {
  if (strchr(name, '='))
    return options_raise_error(options, name, "put a space, not =, between an option and its value");
  g_autofree char *suggestion = suggest_option(options, name);
  if (suggestion) return options_raise_error(options, name, "unknown option; did you mean %s?", suggestion);
  return options_raise_error(options, name,
                             "unknown option, or one that nothing in this run uses; -help lists pdeml's own");
}

// An input file may have options for one method, and still be solved by another that the command line selects.
static bool is_for_another_method(const Input *input, const char *name) {
  const InputEntry *method = input_find_entry(input, "method");
  if (!method || method->statement.file || !input_find_entry(input, name + 1)->statement.file) return false;
  return method_registry_is_foreign_option(method->statement.value, name);
}

PetscErrorCode options_reject_unused(MPI_Comm comm, const Input *input, const Options *options) {
  g_autoptr(GPtrArray) unused = g_ptr_array_new_with_free_func(g_free);
  PetscCall(list_unused_options(comm, input, unused));
  for (guint i = 0; i < unused->len; i++) {
    if (!option_matches_any(unused->pdata[i], READ_WHILE_SOLVING) && !is_for_another_method(input, unused->pdata[i]))
      return raise_unknown_option(options, unused->pdata[i]);
  }
  return 0;
}

PetscErrorCode options_reject_misspelt(const Input *input, const Options *options) {
  for (guint i = 0; i < input->entries->len; i++) {
    g_autofree char *name = add_dash(input_get_entry(input, i)->statement.name),
                    *suggestion = suggest_option(options, name);
    bool is_misspelt = suggestion && !g_strv_contains(COMMON_PETSC_OPTIONS, suggestion);
    if (is_misspelt || strchr(name, '=')) return raise_unknown_option(options, name);
  }
  return 0;
}

PetscErrorCode options_warn_unused(MPI_Comm comm, const Input *input) {
  g_autoptr(GPtrArray) unused = g_ptr_array_new_with_free_func(g_free);
  PetscCall(list_unused_options(comm, input, unused));
  for (guint i = 0; i < unused->len && is_root(comm); i++) {
    if (is_for_another_method(input, unused->pdata[i])) continue;
    g_autofree char *origin = input_entry_describe(input_find_entry(input, (char *)unused->pdata[i] + 1));
    fprintf(stderr, "pdeml: warning: %s: this option had no effect\n", origin);
  }
  return 0;
}

// PETSc's error messages quote the option's value, and some also its name.
static bool is_quoted_in(const char *message, const char *word) {
  g_autofree char *escaped = g_regex_escape_string(word, -1);
  g_autofree char *pattern = g_strdup_printf("(^|[\\s\"'])%s([\\s\"'.,:;]|$)", escaped);
  return *word && g_regex_match_simple(pattern, message, G_REGEX_RAW | G_REGEX_CASELESS, 0);
}

PetscErrorCode options_translate_petsc_error(const Input *input, const Options *options, PetscErrorCode code) {
  bool is_value_error = code == PETSC_ERR_ARG_UNKNOWN_TYPE || code == PETSC_ERR_ARG_OUTOFRANGE ||
                        code == PETSC_ERR_ARG_WRONG || code == PETSC_ERR_ARG_INCOMP || code == PETSC_ERR_USER ||
                        code == PETSC_ERR_SUP || code == PETSC_ERR_MISSING_FACTOR || code == PETSC_ERR_FILE_OPEN;
  if (!is_value_error) return code;
  g_autofree char *message = g_strdup(error_handler_get_message());
  for (guint i = input->entries->len; i-- > 0;) {
    const Statement *statement = &input_get_entry(input, i)->statement;
    g_autofree char *name = add_dash(statement->name);
    if (statement_is_known(statement->name) || options_is_declared(options, name)) continue;
    if (is_quoted_in(message, name) || is_quoted_in(message, statement->value)) {
      return options_raise_error(options, name, "PETSc rejects it: %s", message);
    }
  }
  SETERRQ(PETSC_COMM_SELF, PETSC_ERR_USER_INPUT, "PETSc rejects its options: %s", message);
}
