#include "parallel/replicate.h"

#include <glib.h>

PetscErrorCode vector_allgather(Vec vector, double *replicated) {
  const MPI_Comm comm = PetscObjectComm((PetscObject)vector);
  const PetscInt *ranges;
  const PetscScalar *local;
  PetscMPIInt rank, rank_count;
  PetscFunctionBegin;
  PetscCallMPI(MPI_Comm_rank(comm, &rank));
  PetscCallMPI(MPI_Comm_size(comm, &rank_count));
  PetscCall(VecGetOwnershipRanges(vector, &ranges));
  g_autofree int *counts = g_new(int, rank_count), *offsets = g_new(int, rank_count);
  for (int r = 0; r < rank_count; r++) offsets[r] = ranges[r], counts[r] = ranges[r + 1] - ranges[r];
  PetscCall(VecGetArrayRead(vector, &local));
  PetscCallMPI(MPI_Allgatherv(local, counts[rank], MPI_DOUBLE, replicated, counts, offsets, MPI_DOUBLE, comm));
  PetscCall(VecRestoreArrayRead(vector, &local));
  PetscFunctionReturn(0);
}

PetscErrorCode vector_set_from_replicated(Vec vector, const double *replicated) {
  PetscInt first, end;
  PetscScalar *local;
  PetscFunctionBegin;
  PetscCall(VecGetOwnershipRange(vector, &first, &end));
  PetscCall(VecGetArrayWrite(vector, &local));
  PetscCall(PetscArraycpy(local, replicated + first, end - first));
  PetscCall(VecRestoreArrayWrite(vector, &local));
  PetscFunctionReturn(0);
}
