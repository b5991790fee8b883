// Subcommunicators: the first few ranks, for a computation too small for all of them, and the ranks of one node.
#pragma once

#include <petscsys.h>

typedef PetscErrorCode (*SubcommunicatorFunction)(MPI_Comm subcomm, const void *data);

// Ranks 0 .. rank_count - 1 of `comm` call `function` with a communicator of their own. The others return at once.
[[nodiscard]] PetscErrorCode subcommunicator_run(MPI_Comm comm, int rank_count, SubcommunicatorFunction function,
                                                 const void *data);

// Collective. Broadcasts rank 0's `size` bytes of `result`. Ranks from `rank_count` up sleep while they wait.
[[nodiscard]] PetscErrorCode subcommunicator_broadcast_result(MPI_Comm comm, int rank_count, void *result, size_t size);

// Collective. The largest number of ranks of `comm` that share the memory of one node.
[[nodiscard]] PetscErrorCode subcommunicator_get_max_node_size(MPI_Comm comm, int *rank_count);
