// The data that a problem read from other files, as named arrays of double. A result stores them, so that it is
// self-contained.
#pragma once

#include <glib.h>

#include "io/hdf5_group.h"

typedef struct {
  GPtrArray *names, *arrays;  // of strings, and of GArray of double
  guint replicated_count;     // the first replicated_count arrays are the same on every rank
} Attachments;

Attachments *attachments_create(void);
void attachments_destroy(Attachments *attachments);

// Adds an empty array with the formatted name, and returns it.
GArray *attachments_add(Attachments *attachments, const char *format, ...) G_GNUC_PRINTF(2, 3);
// Null if no array has the formatted name.
const GArray *attachments_find(const Attachments *attachments, const char *format, ...) G_GNUC_PRINTF(2, 3);

// Collective. Broadcasts the arrays that rank 0 has added since the last call.
[[nodiscard]] PetscErrorCode attachments_broadcast(Attachments *attachments, MPI_Comm comm);

// Collective. They are stored in the group input/files.
[[nodiscard]] PetscErrorCode attachments_write(const Attachments *attachments, Hdf5Group file);
[[nodiscard]] PetscErrorCode attachments_read(Attachments *attachments, Hdf5Group file);

static inline double *array_get_doubles(const GArray *array) { return (double *)(void *)array->data; }
