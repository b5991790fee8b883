#include "parallel/broadcast.h"

#include <string.h>

int comm_get_rank(MPI_Comm comm) {
  int rank;
  PetscCallAbort(PETSC_COMM_SELF, (PetscErrorCode)MPI_Comm_rank(comm, &rank));
  return rank;
}

int comm_get_size(MPI_Comm comm) {
  int size;
  PetscCallAbort(PETSC_COMM_SELF, (PetscErrorCode)MPI_Comm_size(comm, &size));
  return size;
}

bool is_root(MPI_Comm comm) { return comm_get_rank(comm) == 0; }

PetscErrorCode root_check_status(MPI_Comm comm, PetscErrorCode code, bool ok, Error *error) {
  g_autofree char *message = is_root(comm) && !ok ? g_strdup(error->message) : nullptr;
  PetscCall(broadcast_string(comm, &message));
  PetscCheck(!message, comm, code, "%s", message);
  return 0;
}

PetscErrorCode broadcast_status(MPI_Comm comm, bool *ok, Error *error) {
  PetscCallMPI(MPI_Bcast(ok, 1, MPI_C_BOOL, 0, comm));
  if (!*ok) PetscCallMPI(MPI_Bcast(error, sizeof *error, MPI_BYTE, 0, comm));
  return 0;
}

PetscErrorCode broadcast_string(MPI_Comm comm, char **text) {
  int size = is_root(comm) && *text ? (int)strlen(*text) + 1 : 0;
  PetscCallMPI(MPI_Bcast(&size, 1, MPI_INT, 0, comm));
  if (!is_root(comm)) *text = g_malloc(size);
  if (size > 0) PetscCallMPI(MPI_Bcast(*text, size, MPI_CHAR, 0, comm));
  return 0;
}

PetscErrorCode broadcast_array(MPI_Comm comm, GArray *array) {
  guint length = array->len;
  PetscCallMPI(MPI_Bcast(&length, 1, MPI_UNSIGNED, 0, comm));
  g_array_set_size(array, length);
  PetscCallMPI(MPI_Bcast(array->data, (int)(length * g_array_get_element_size(array)), MPI_BYTE, 0, comm));
  return 0;
}

PetscErrorCode broadcast_from_first_rank(MPI_Comm comm, bool *found, void *buffer, size_t size) {
  int first_rank = INT_MAX;
  if (*found) PetscCallMPI(MPI_Comm_rank(comm, &first_rank));
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, &first_rank, 1, MPI_INT, MPI_MIN, comm));
  *found = first_rank < INT_MAX;
  if (*found) PetscCallMPI(MPI_Bcast(buffer, (int)size, MPI_BYTE, first_rank, comm));
  return 0;
}

// A PETSc error handler that copies the initial message into `error`.
static PetscErrorCode capture_message(MPI_Comm, int, const char *, const char *, PetscErrorCode code,
                                      PetscErrorType type, const char *message, void *error) {
  if (type != PETSC_ERROR_REPEAT) error_set(error, "%s", message ? message : "");
  return code;
}

PetscErrorCode root_try_call(MPI_Comm comm, PetscErrorCode (*function)(void *data), void *data, bool *ok,
                             Error *error) {
  *ok = true;
  if (is_root(comm)) {
    error_set(error, "unknown cause");
    PetscCall(PetscPushErrorHandler(capture_message, error));
    *ok = !function(data);
    PetscCall(PetscPopErrorHandler());
  }
  return broadcast_status(comm, ok, error);
}
