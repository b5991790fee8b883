#include "cuda/runtime/loader.h"

#include <dlfcn.h>
#include <string.h>

typedef struct {
  const char *name;
  size_t offset;
} LibrarySymbol;

#define X(name) {G_STRINGIFY(name), offsetof(Libraries, name)},
#define SYMBOLS(FUNCTIONS) ((const LibrarySymbol[]){FUNCTIONS(X){nullptr, 0}})

static bool load_library(Libraries *libraries, const char *description, const char *file, const LibrarySymbol *symbols,
                         Error *error) {
  void *library = dlopen(file, RTLD_NOW);
  if (!library) return error_set(error, "%s cannot be loaded (%s)", description, dlerror());
  for (; symbols->name; symbols++) {
    void *address = dlsym(library, symbols->name);
    if (!address) return error_set(error, "%s is too old: %s has no %s", description, file, symbols->name);
    memcpy((char *)libraries + symbols->offset, &address, sizeof address);
  }
  return true;
}

bool libraries_load_driver(Libraries *libraries, Error *error) {
  return load_library(libraries, "NVIDIA's driver", "libcuda.so.1", SYMBOLS(DRIVER_FUNCTIONS), error);
}

// NVRTC loads libnvrtc-builtins by name, without the program's RUNPATH, so it is loaded first. That may fail for an
// NVRTC of another version.
bool libraries_load_toolkit(Libraries *libraries, Error *error) {
  dlopen("libnvrtc-builtins.so." PDEML_CUDA_MAJOR "." PDEML_CUDA_MINOR, RTLD_NOW);
  return load_library(libraries, "cuBLAS", "libcublas.so." G_STRINGIFY(CUBLAS_VER_MAJOR), SYMBOLS(BLAS_FUNCTIONS),
                      error) &&
         load_library(libraries, "cuSOLVER", "libcusolver.so." G_STRINGIFY(CUSOLVER_VER_MAJOR),
                      SYMBOLS(SOLVER_FUNCTIONS), error) &&
         load_library(libraries, "NVRTC", "libnvrtc.so." PDEML_CUDA_MAJOR, SYMBOLS(COMPILER_FUNCTIONS), error);
}
