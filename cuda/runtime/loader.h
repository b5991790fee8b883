// The functions that are used of the driver, cuBLAS, cuSOLVER and NVRTC, found at run time.
#pragma once

#include <cublas_v2.h>
#include <cuda.h>
#include <cusolverDn.h>
#include <nvrtc.h>

#include "base/error.h"

// clang-format off
#define DRIVER_FUNCTIONS(X) \
  X(cuInit) X(cuDriverGetVersion) X(cuGetErrorString) X(cuDeviceGetCount) X(cuDeviceGet) X(cuDeviceGetName) X(cuDeviceGetUuid) \
  X(cuDeviceGetAttribute) X(cuDevicePrimaryCtxRetain) X(cuDevicePrimaryCtxRelease) X(cuCtxSetCurrent) \
  X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamSynchronize) X(cuMemGetInfo) X(cuMemAlloc) X(cuMemFree) \
  X(cuMemAllocHost) X(cuMemFreeHost) X(cuMemcpyHtoDAsync) X(cuMemcpyDtoHAsync) X(cuMemsetD8Async) \
  X(cuModuleLoadData) X(cuModuleUnload) X(cuModuleGetFunction) X(cuLaunchKernel) \
  X(cuFuncSetAttribute) X(cuOccupancyMaxActiveBlocksPerMultiprocessor)
#define BLAS_FUNCTIONS(X) \
  X(cublasCreate) X(cublasDestroy) X(cublasGetStatusString) X(cublasSetStream) X(cublasSetWorkspace) \
  X(cublasDgemm) X(cublasDgemv) X(cublasDsyrk) X(cublasDdot) \
  X(cublasDgeam) X(cublasDtrsv) X(cublasDtrsm)
#define SOLVER_FUNCTIONS(X) \
  X(cusolverDnCreate) X(cusolverDnDestroy) X(cusolverDnSetStream) X(cusolverDnDpotrf_bufferSize) \
  X(cusolverDnDpotrf)
#define COMPILER_FUNCTIONS(X) \
  X(nvrtcCreateProgram) X(nvrtcDestroyProgram) X(nvrtcCompileProgram) X(nvrtcGetErrorString) \
  X(nvrtcGetProgramLogSize) X(nvrtcGetProgramLog) X(nvrtcGetCUBINSize) X(nvrtcGetCUBIN) \
  X(nvrtcGetPTXSize) X(nvrtcGetPTX) X(nvrtcGetNumSupportedArchs) X(nvrtcGetSupportedArchs)

// The headers turn some names into those of later versions, for members just as for symbols.
typedef struct {
#define X(name) __typeof__(name) *(name);
  DRIVER_FUNCTIONS(X) BLAS_FUNCTIONS(X) SOLVER_FUNCTIONS(X) COMPILER_FUNCTIONS(X)
#undef X
} Libraries;
// clang-format on

// The driver comes first, since the others are slow to load and of no use without a GPU. None is ever unloaded.
bool libraries_load_driver(Libraries *libraries, Error *error);
bool libraries_load_toolkit(Libraries *libraries, Error *error);
