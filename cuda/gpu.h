// One GPU, with a stream on which all its work runs in order. The driver and the toolkit's libraries are loaded when it
// is opened, so a program that opens no GPU needs none of them.
//
// Errors are sticky: the first is recorded and all later calls do nothing, so a caller need only check before it uses
// a result.
#pragma once

#include "base/dense_matrix.h"
#include "base/error.h"
#include "network/network.h"

typedef struct Gpu Gpu;

typedef struct {
  Precision precision;
  bool tf32;
  bool is_addressable_by_mpi;  // whether MPI is given pointers to device memory
  int local_rank;              // among the ranks on this host, which take its visible GPUs in turn
  size_t batch_bytes;          // the maximum workspace of one batch, or 0 to choose it from the free memory
} GpuSettings;

// Returns nullptr, with the reason, if no GPU can be used. The GPU closes when its last user releases it.
Gpu *gpu_open(GpuSettings settings, Error *error);
Gpu *gpu_retain(Gpu *gpu);
void gpu_release(Gpu *gpu);

typedef struct {
  char name[256];
  char uuid[16];
} GpuIdentity;

const GpuIdentity *gpu_get_identity(const Gpu *gpu);
// With `batch_bytes` filled in.
GpuSettings gpu_get_settings(const Gpu *gpu);
// Returns the message of the first error, or nullptr.
const char *gpu_get_failure(const Gpu *gpu);

// Declares how many ranks use this device; 1 at first. Each gets an equal part of the memory that was free at opening.
void gpu_set_rank_count(Gpu *gpu, int rank_count);
size_t gpu_get_memory_bytes(const Gpu *gpu);

// cuBLAS and cuSOLVER in double precision. Their `device` is a Gpu.
const DenseOperations *gpu_get_dense_operations(void);
