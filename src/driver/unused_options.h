// Diagnoses options that nothing has read, which are usually misspelt.
#pragma once

#include "options/options.h"

// Collective, once the method is prepared. Raises an input error for the first option that neither pdeml nor PETSc has
// read, unless PETSc reads it only during the solve.
[[nodiscard]] PetscErrorCode options_reject_unused(MPI_Comm comm, const Input *input, const Options *options);

// Raises an input error for an option whose name is close to that of a statement or a declared option. Call it when the
// problem is invalid, because a misspelt statement is then the likely cause.
[[nodiscard]] PetscErrorCode options_reject_misspelt(const Input *input, const Options *options);

// Collective, after the solve. Warns of the options that were left to PETSc and that it never read.
[[nodiscard]] PetscErrorCode options_warn_unused(MPI_Comm comm, const Input *input);

// Converts a PETSc error about the value of an option into an input error at that option. Returns any other `code`.
[[nodiscard]] PetscErrorCode options_translate_petsc_error(const Input *input, const Options *options,
                                                           PetscErrorCode code);
