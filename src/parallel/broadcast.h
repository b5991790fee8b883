// Broadcasts of strings, arrays and errors. Rank 0 alone reads small files and writes to the terminal, and these calls
// give the outcome to the other ranks. They are collective over `comm`.
#pragma once

#include <petscsys.h>

#include "base/error.h"

// Local queries. They fail only on an invalid communicator, and then abort.
int comm_get_rank(MPI_Comm comm);
int comm_get_size(MPI_Comm comm);
bool is_root(MPI_Comm comm);

// Raises `code` on every rank, with the message in rank 0's `error`, unless rank 0 passes `ok` = true.
[[nodiscard]] PetscErrorCode root_check_status(MPI_Comm comm, PetscErrorCode code, bool ok, Error *error);

// Gives every rank rank 0's `ok` and, if that is false, its `error`.
[[nodiscard]] PetscErrorCode broadcast_status(MPI_Comm comm, bool *ok, Error *error);

// Gives every rank a copy of rank 0's string, which may be null. The caller frees it.
[[nodiscard]] PetscErrorCode broadcast_string(MPI_Comm comm, char **text);

// Gives every rank's array the length and the elements of rank 0's.
[[nodiscard]] PetscErrorCode broadcast_array(MPI_Comm comm, GArray *array);

// Sets `*found` on every rank if it is set on any. The lowest such rank then broadcasts the `size` bytes of `buffer`.
[[nodiscard]] PetscErrorCode broadcast_from_first_rank(MPI_Comm comm, bool *found, void *buffer, size_t size);

// Calls `function(data)` on rank 0 and catches its PETSc error. Every rank gets `*ok` and, on failure, the message.
[[nodiscard]] PetscErrorCode root_try_call(MPI_Comm comm, PetscErrorCode (*function)(void *data), void *data, bool *ok,
                                           Error *error);
