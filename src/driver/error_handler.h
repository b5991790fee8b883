// The PETSc error handler, and termination on errors: a single message, whether one rank fails or all of them do.
#pragma once

#include <pdeml.h>
#include <petscsys.h>

// Records the message and the traceback of each error instead of printing them, until PetscPopErrorHandler.
[[nodiscard]] PetscErrorCode error_handler_push(void);
// The same for the whole program, and prepares error_handler_finalise. Call it between MPI_Init and PetscInitialize.
void error_handler_initialise(void);

// The message of the error that is being propagated.
const char *error_handler_get_message(void);
// The text for the user, which is never empty. That of an internal error ends with its traceback. It is valid until
// the next call.
const char *error_handler_describe(PetscErrorCode code);
PdemlStatus error_get_exit_status(PetscErrorCode code);

// Every rank calls this with its own `code`. If any has failed, the lowest one prints its message. All ranks call
// `clean_up(data)`. Bad input then returns its status, and any other failure terminates the process. If some ranks do
// not arrive within a timeout, because they are blocked waiting for one that failed, all are aborted.
PdemlStatus error_handler_finalise(PetscErrorCode code, void (*clean_up)(void *data), void *data);
