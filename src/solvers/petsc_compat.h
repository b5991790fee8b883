// Compatibility with PETSc 3.18 and later. The rest of the code uses the names of the latest release.
#pragma once

#include <petscsnes.h>
#include <petsctao.h>
#include <petscts.h>

#if PETSC_VERSION_LT(3, 21, 0)
#define TaoMonitorSet TaoSetMonitor
#endif

#if PETSC_VERSION_LT(3, 23, 0)
typedef PetscOptionItems *OptionItems;
#else
typedef PetscOptionItems OptionItems;
#endif

#if PETSC_VERSION_LT(3, 24, 0)
#define KSPConvergedDefaultDestroy(context) KSPConvergedDefaultDestroy(*(context))
#endif

#if PETSC_VERSION_LT(3, 25, 0)
#define SNES_DIVERGED_FUNCTION_NANORINF SNES_DIVERGED_FNORM_NAN
#define TAO_EVALUATION_COUNT(tao) ((tao)->nfuncs)
#else
#define TAO_EVALUATION_COUNT(tao) ((tao)->callbacks->nobj)
#endif

// Recent releases interpret an end time of -1 as PETSC_DETERMINE, and would integrate past it.
static inline PetscErrorCode ts_set_end_time(TS ts, double end_time) {
  return TSSetMaxTime(ts, end_time == PETSC_DETERMINE ? nextafter(end_time, 0) : end_time);
}
