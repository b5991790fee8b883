// Reads the command line and initialises PETSc with its options.
#pragma once

#include <petscsys.h>

#include "options/input.h"

// Collective, and needs only MPI. Reads the null-terminated `arguments` and their -opt file. Only rank 0 is sure to
// have the error message.
[[nodiscard]] bool startup_read_input(MPI_Comm comm, const char *const *arguments, Input **input, Error *error);
// The options of `input`, which may be null, as an argument vector for PETSc. The caller frees it.
GStrv startup_create_petsc_arguments(const char *program, const Input *input);
[[nodiscard]] PetscErrorCode startup_initialise_petsc(const char *program, const Input *input);

// Collective, after MPI_Init. Reads the command line and the -opt file, and initialises PETSc with their options.
[[nodiscard]] PetscErrorCode startup_initialise(char **argv, Input **input);
