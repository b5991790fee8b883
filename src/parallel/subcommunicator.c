#include "parallel/subcommunicator.h"

#include <glib.h>

// The sleep of an idle rank between polls grows by a quarter each time, within these bounds.
constexpr gulong MIN_SLEEP_MICROSECONDS = 20;
constexpr gulong MAX_SLEEP_MICROSECONDS = 2000;

PetscErrorCode subcommunicator_run(MPI_Comm comm, int rank_count, SubcommunicatorFunction function, const void *data) {
  int rank;
  PetscCallMPI(MPI_Comm_rank(comm, &rank));
  if (rank >= rank_count) return 0;
  MPI_Group group, subgroup;
  MPI_Comm subcomm, petsc_subcomm;
  PetscCallMPI(MPI_Comm_group(comm, &group));
  PetscCallMPI(MPI_Group_range_incl(group, 1, (int[][3]){{0, rank_count - 1, 1}}, &subgroup));
  PetscCallMPI(MPI_Comm_create_group(comm, subgroup, 0, &subcomm));
  PetscCall(PetscCommDuplicate(subcomm, &petsc_subcomm, nullptr));
  PetscCall(function(petsc_subcomm, data));
  PetscCall(PetscCommDestroy(&petsc_subcomm));
  PetscCallMPI(MPI_Comm_free(&subcomm));
  PetscCallMPI(MPI_Group_free(&subgroup));
  PetscCallMPI(MPI_Group_free(&group));
  return 0;
}

// A blocking broadcast would busy-wait, and take cores from the active ranks on an oversubscribed node.
PetscErrorCode subcommunicator_broadcast_result(MPI_Comm comm, int rank_count, void *result, size_t size) {
  MPI_Request request;
  int rank, done = 0;
  PetscCallMPI(MPI_Comm_rank(comm, &rank));
  PetscCallMPI(MPI_Ibcast(result, (int)size, MPI_BYTE, 0, comm, &request));
  for (gulong delay = MIN_SLEEP_MICROSECONDS; !done; delay = MIN(delay + delay / 4, MAX_SLEEP_MICROSECONDS)) {
    PetscCallMPI(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
    if (rank >= rank_count && !done) g_usleep(delay);
  }
  return 0;
}

PetscErrorCode subcommunicator_get_max_node_size(MPI_Comm comm, int *rank_count) {
  MPI_Comm node_comm;
  PetscCallMPI(MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node_comm));
  PetscCallMPI(MPI_Comm_size(node_comm, rank_count));
  PetscCallMPI(MPI_Comm_free(&node_comm));
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, rank_count, 1, MPI_INT, MPI_MAX, comm));
  return 0;
}
