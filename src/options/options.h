// The database of pdeml's own options. Each option is declared once, by the call that reads it, which also adds it to
// -help and to the spelling suggestions. Names start with a dash.
//
// A getter leaves `*value` unchanged if the option is not set. If the value is malformed or outside [min, max], it
// raises PETSC_ERR_USER_INPUT with the file and line.
#pragma once

#include <petscsys.h>

#include "options/input.h"

typedef struct Options Options;

// `input` must outlive the options, and be the same on every rank.
Options *options_create(MPI_Comm comm, const Input *input);
void options_destroy(Options *options);

bool options_is_set(const Options *options, const char *name);

[[nodiscard]] PetscErrorCode options_get_bool(Options *options, const char *name, const char *help, bool *value);
[[nodiscard]] PetscErrorCode options_get_string(Options *options, const char *name, const char *help,
                                                const char **value);
// A relative path in an input file is resolved against the directory of that file.
[[nodiscard]] PetscErrorCode options_get_path(Options *options, const char *name, const char *help, const char **value);
// `choices` is null-terminated, and `*value` is an index into it.
[[nodiscard]] PetscErrorCode options_get_choice(Options *options, const char *name, const char *help,
                                                const char *const *choices, int *value);
[[nodiscard]] PetscErrorCode options_get_int(Options *options, const char *name, const char *help, int min, int max,
                                             int *value);
[[nodiscard]] PetscErrorCode options_get_real(Options *options, const char *name, const char *help, double min,
                                              double max, double *value);
// Fills values[count] from exactly `count` comma-separated values, or from one that is repeated.
[[nodiscard]] PetscErrorCode options_get_int_array(Options *options, const char *name, const char *help, int min,
                                                   int max, int count, int *values);
// Any number of comma-separated values. `options` owns the array.
[[nodiscard]] PetscErrorCode options_get_real_array(Options *options, const char *name, const char *help, int *count,
                                                    const double **values);

// Raises PETSC_ERR_USER_INPUT. If the option is set, its location and text precede the message.
[[nodiscard]] PetscErrorCode options_raise_error(const Options *options, const char *name, const char *format, ...)
    PETSC_ATTRIBUTE_FORMAT(3, 4);

// Whether a getter has been called for `name`.
bool options_is_declared(const Options *options, const char *name);
// Appends the names of the declared options, which `options` owns.
void options_list_declared(const Options *options, GPtrArray *names);
// Appends a line of help for each declared option.
void options_describe(const Options *options, GString *text);

// Whether `name` matches one of the null-terminated glob `patterns`.
bool option_matches_any(const char *name, const char *const *patterns);
