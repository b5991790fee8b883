// A part of a solve that runs on the first few ranks, and the memory limit that decides how many it needs.
#pragma once

#include "methods/common/method.h"
#include "parallel/broadcast.h"
#include "parallel/subcommunicator.h"

// On rank 0's clock.
typedef struct {
  double elapsed_seconds;
  double remaining_seconds;  // until the deadline
} SubcommunicatorTiming;

// Collective. The first `rank_count` ranks call `function`. All ranks then get rank 0's `result`: `result_size` bytes
// of plain data that begin with a SubcommunicatorTiming, to whose elapsed_seconds the time of the call is added.
[[nodiscard]] PetscErrorCode context_run_on_subcommunicator(const SolveContext *context, int rank_count,
                                                            SubcommunicatorFunction function, const void *data,
                                                            SubcommunicatorTiming *result, size_t result_size);

typedef struct {
  double bytes;    // the minimum over the nodes
  int rank_count;  // the maximum over the nodes
} NodeMemory;

// Collective. Reads the memory limit `option`, in gigabytes. Its default is `default_fraction` of the physical memory.
[[nodiscard]] PetscErrorCode context_read_node_memory(const SolveContext *context, const char *option,
                                                      double default_fraction, NodeMemory *node);
