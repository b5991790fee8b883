// The representation of a Gpu. Private to cuda/runtime.
#pragma once

#include "cuda/runtime.h"
#include "cuda/runtime/loader.h"

struct Gpu {
  GpuSettings settings;
  Libraries call;
  GpuIdentity identity;
  GpuLimits limits;
  size_t initial_free_bytes;
  int rank_count;  // that share the device
  bool failed;
  Error failure;

  CUdevice device;
  CUcontext context;
  CUstream stream;
  GHashTable *modules;  // by their source
  GHashTable *tables;   // the device's copy of each lookup table, by the host's

  cublasHandle_t blas;
  cusolverDnHandle_t solver;
  void *blas_space;
  double *solver_space;  // begins with the status of a call
  int solver_length;
};

// Whether the call was made and succeeded.
#define DRIVER(gpu, function, ...) \
  (!(gpu)->failed && driver_succeeded(gpu, #function, (gpu)->call.function(__VA_ARGS__)))
bool driver_succeeded(Gpu *gpu, const char *function, CUresult result);

// blas.c
void blas_create(Gpu *gpu);
void blas_destroy(Gpu *gpu);

// modules.c
void modules_create(Gpu *gpu);
void modules_destroy(Gpu *gpu);
