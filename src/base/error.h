// Error reporting in the layers without PETSc, MPI or HDF5: a function returns false or nullptr and fills an Error.
#pragma once

#include <glib.h>

typedef struct {
  char message[2048];
} Error;

// Formats the message and returns false, so that a caller can write `return error_set(error, ...)`.
[[gnu::format(printf, 2, 3)]] bool error_set(Error *error, const char *format, ...);
