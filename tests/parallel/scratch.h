// A temporary directory whose path all ranks have. Both calls are collective.
#pragma once

#include <glib/gstdio.h>

#include "parallel/broadcast.h"

static inline char *scratch_create(void) {
  char *directory = is_root(MPI_COMM_WORLD) ? g_dir_make_tmp("pdeml-XXXXXX", nullptr) : nullptr;
  PetscCallAbort(MPI_COMM_WORLD, broadcast_string(MPI_COMM_WORLD, &directory));
  return directory;
}

static inline void scratch_remove(const char *directory) {
  PetscCallAbort(MPI_COMM_WORLD, (PetscErrorCode)MPI_Barrier(MPI_COMM_WORLD));
  if (!is_root(MPI_COMM_WORLD)) return;
  g_autoptr(GDir) entries = g_dir_open(directory, 0, nullptr);
  for (const char *name; (name = g_dir_read_name(entries));) {
    g_autofree char *path = g_build_filename(directory, name, nullptr);
    g_remove(path);
  }
  g_rmdir(directory);
}
