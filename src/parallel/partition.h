// The block partition of a range of indices among the ranks.
#pragma once

#include <glib.h>
#include <petscsys.h>

// The indices first .. first + count - 1.
typedef struct {
  int first, count;
} LocalRange;

// This rank's block of the indices 0 .. total - 1. It may be empty.
LocalRange partition_get_local_range(MPI_Comm comm, int total);
