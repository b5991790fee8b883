// Where networks run: selects a GPU for each rank and checks it against the CPU. This is the only file of the methods
// that chooses between the back ends.
#pragma once

#include "control/rollout_backend.h"
#include "cuda/gpu.h"
#include "methods/common/method.h"
#include "network/residual_batch.h"
#include "solvers/dense_algebra.h"

// Collective. Reads -device and its companions, and gives nullptr for the CPU.
PetscErrorCode device_open(const SolveContext *context, Precision precision, Gpu **gpu);
// These three take nullptr as well.
void device_close(Gpu *gpu);
const char *device_get_name(const Gpu *gpu);
// Raises the GPU's failure, if it has had one. Not collective.
PetscErrorCode device_check_failure(const Gpu *gpu);

ResidualBatch *device_create_residual_batch(Gpu *gpu, ResidualBatchSpec spec);
// cuBLAS and cuSOLVER, or BLAS and LAPACK for nullptr.
DenseAlgebra device_get_dense_algebra(Gpu *gpu);
// This rank's part of the memory that was free when the GPU was opened, or infinity for nullptr.
double device_get_memory_bytes(const Gpu *gpu);

// The communicator must stay where it is while the group is in use.
RankGroup device_get_rank_group(const Gpu *gpu, const MPI_Comm *comm);

// The training of a value function. The default path count is over all `rank_count` ranks.
int device_count_default_paths(Gpu *gpu, const RolloutBackendOptions *options, int rank_count);
RolloutBackend *device_create_rollout_backend(Gpu *gpu, const RolloutBackendOptions *options);

// A loss whose gradient both devices can compute.
typedef struct {
  void *data;
  int weight_count;
  const double *weights;
  // Collective. At these weights and on a small batch with this index, stores the loss and then the gradient.
  PetscErrorCode (*evaluate)(void *data, bool on_gpu, const double *weights, int batch, double *values);
  double double_tolerance;  // the relative difference allowed in double precision
} ParityCheck;

// Collective. Raises an error unless the two agree near the given weights. The caller then restores those.
PetscErrorCode device_check_parity(MPI_Comm comm, const Gpu *gpu, ParityCheck check);
