#include "methods/common/subcommunicator.h"

#include <unistd.h>

PetscErrorCode context_run_on_subcommunicator(const SolveContext *context, int rank_count,
                                              SubcommunicatorFunction function, const void *data,
                                              SubcommunicatorTiming *result, size_t result_size) {
  const double start_time = MPI_Wtime();
  PetscCall(subcommunicator_run(context->comm, rank_count, function, data));
  result->elapsed_seconds += MPI_Wtime() - start_time;
  result->remaining_seconds = context_get_remaining_seconds(context);
  return subcommunicator_broadcast_result(context->comm, rank_count, result, result_size);
}

PetscErrorCode context_read_node_memory(const SolveContext *context, const char *option, double default_fraction,
                                        NodeMemory *node) {
  double gigabytes = 1e-9 * default_fraction * (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
  PetscCall(
      options_get_real(context->options, option, "Gigabytes that the solve may use on a node", 1e-6, 1e9, &gigabytes));
  node->bytes = 1e9 * gigabytes;
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, &node->bytes, 1, MPI_DOUBLE, MPI_MIN, context->comm));
  return subcommunicator_get_max_node_size(context->comm, &node->rank_count);
}
