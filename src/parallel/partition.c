#include "parallel/partition.h"

#include "parallel/broadcast.h"

LocalRange partition_get_local_range(MPI_Comm comm, int total) {
  const int rank = comm_get_rank(comm), rank_count = comm_get_size(comm);
  const int first = (int64_t)total * rank / rank_count;
  return (LocalRange){first, (int64_t)total * (rank + 1) / rank_count - first};
}
