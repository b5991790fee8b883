#include "driver/error_handler.h"

#include <glib.h>
#include <limits.h>

#include "output/progress.h"
#include "parallel/broadcast.h"

// How long a rank that failed waits for the others to fail too.
constexpr double TIMEOUT_SECONDS = 1.5;
constexpr gulong POLL_MICROSECONDS = 500;

// Static buffers, because the error may be a failed allocation.
static char message[2048], traceback[2048];
// A duplicate of MPI_COMM_WORLD, so that its messages cannot match a solver's pending receives.
static MPI_Comm error_comm;

// An MPI error during error handling cannot be propagated.
#define CHECK_MPI(call)                                                 \
  do {                                                                  \
    if ((call) != MPI_SUCCESS) MPI_Abort(MPI_COMM_WORLD, PDEML_FAILED); \
  } while (0)

// PETSc calls this where an error is raised, and again with PETSC_ERROR_REPEAT at each PetscCall that propagates it.
static PetscErrorCode record_error(MPI_Comm, int line, const char *function, const char *file, PetscErrorCode code,
                                   PetscErrorType type, const char *text, void *) {
  if (type != PETSC_ERROR_REPEAT) {
    g_strlcpy(message, text ? text : "", sizeof message);
    g_strchomp(message);
    *traceback = '\0';
  }
  const size_t length = strlen(traceback);
  g_snprintf(traceback + length, sizeof traceback - length, "\n  in %s at %s:%d", function, file, line);
  return code;
}

PetscErrorCode error_handler_push(void) {
  *message = *traceback = '\0';
  return PetscPushErrorHandler(record_error, nullptr);
}

void error_handler_initialise(void) {
  CHECK_MPI(MPI_Comm_dup(MPI_COMM_WORLD, &error_comm));
  PetscCallAbort(MPI_COMM_WORLD, error_handler_push());
}

const char *error_handler_get_message(void) { return message; }

// An internal error is a defect of the program. The codes listed here have their cause in the input, the numerics or
// the environment instead, and a message that the user can act on.
static bool is_internal_error(PetscErrorCode code) {
  switch (code) {
    case PETSC_ERR_USER_INPUT:
    case PETSC_ERR_USER:
    case PETSC_ERR_SUP:
    case PETSC_ERR_ARG_UNKNOWN_TYPE:
    case PETSC_ERR_MISSING_FACTOR:
    case PETSC_ERR_FP:
    case PETSC_ERR_NOT_CONVERGED:
    case PETSC_ERR_MAT_LU_ZRPVT:
    case PETSC_ERR_MAT_CH_ZRPVT:
    case PETSC_ERR_LIB:
    case PETSC_ERR_FILE_OPEN:
    case PETSC_ERR_FILE_READ:
    case PETSC_ERR_FILE_WRITE:
    case PETSC_ERR_FILE_UNEXPECTED:
      return false;
    default:
      return true;
  }
}

const char *error_handler_describe(PetscErrorCode code) {
  static char description[sizeof message + sizeof traceback];
  const char *generic = nullptr;
  if (code == PETSC_ERR_MEM) return "out of memory; use a smaller problem, or more ranks on more nodes";
  PetscErrorMessage(code, &generic, nullptr);
  const char *cause = *message ? message : generic ? generic : "unknown error";
  if (!is_internal_error(code)) return cause;
  g_snprintf(description, sizeof description, "internal error: %s%s", cause, traceback);
  return description;
}

PdemlStatus error_get_exit_status(PetscErrorCode code) {
  return !code ? PDEML_DONE : code == PETSC_ERR_USER_INPUT ? PDEML_BAD_INPUT : PDEML_FAILED;
}

static void print_error(PetscErrorCode code) {
  progress_clear();
  fprintf(stderr, "pdeml: %s\n", error_handler_describe(code));
}

// Returns whether the request has completed.
static bool wait_with_timeout(MPI_Request *request) {
  int done = 0;
  for (double end = MPI_Wtime() + TIMEOUT_SECONDS; !done && MPI_Wtime() < end; g_usleep(POLL_MICROSECONDS)) {
    CHECK_MPI(MPI_Test(request, &done, MPI_STATUS_IGNORE));
  }
  return done;
}

// Each failed rank sends to all higher ranks, so the lowest failed rank is the only one that receives nothing.
static bool is_lowest_failed_rank(int rank) {
  MPI_Request request;
  for (int other = rank + 1; other < comm_get_size(error_comm); other++) {
    CHECK_MPI(MPI_Isend(nullptr, 0, MPI_BYTE, other, 0, error_comm, &request));
    CHECK_MPI(MPI_Request_free(&request));
  }
  CHECK_MPI(MPI_Irecv(nullptr, 0, MPI_BYTE, MPI_ANY_SOURCE, 0, error_comm, &request));
  return !wait_with_timeout(&request);
}

PdemlStatus error_handler_finalise(PetscErrorCode code, void (*clean_up)(void *data), void *data) {
  const int rank = comm_get_rank(error_comm);
  struct {
    int rank, status;
  } first_failure = {code ? rank : INT_MAX, error_get_exit_status(code)};
  MPI_Request request;
  CHECK_MPI(MPI_Iallreduce(MPI_IN_PLACE, &first_failure, 1, MPI_2INT, MPI_MINLOC, error_comm, &request));
  if (code && !wait_with_timeout(&request)) {
    clean_up(data);
    if (is_lowest_failed_rank(rank)) {
      print_error(code);
      MPI_Abort(MPI_COMM_WORLD, error_get_exit_status(code));
    }
  }
  CHECK_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
  if (first_failure.rank == rank) print_error(code);
  clean_up(data);
  if (first_failure.status == PDEML_FAILED) {
    // MPI_Finalize makes HDF5 close its files, and HDF5 crashes on a file whose write failed.
    CHECK_MPI(MPI_Barrier(error_comm));
    _Exit(PDEML_FAILED);
  }
  return (PdemlStatus)first_failure.status;
}
