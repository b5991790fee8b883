// PETSc's declarations of BLAS and LAPACK, and the routines that it omits.
#pragma once

#include <petscsys.h>

#include <petscblaslapack.h>

#define LAPACKpbtrf_ PETSCBLAS(pbtrf, PBTRF)
#define LAPACKpbtrs_ PETSCBLAS(pbtrs, PBTRS)
#define LAPACKsygvd_ PETSCBLAS(sygvd, SYGVD)
BLAS_EXTERN void LAPACKpbtrf_(const char *, const PetscBLASInt *, const PetscBLASInt *, double *, const PetscBLASInt *,
                              PetscBLASInt *);
BLAS_EXTERN void LAPACKpbtrs_(const char *, const PetscBLASInt *, const PetscBLASInt *, const PetscBLASInt *,
                              const double *, const PetscBLASInt *, double *, const PetscBLASInt *, PetscBLASInt *);
BLAS_EXTERN void LAPACKsygvd_(const PetscBLASInt *, const char *, const char *, const PetscBLASInt *, double *,
                              const PetscBLASInt *, double *, const PetscBLASInt *, double *, double *,
                              const PetscBLASInt *, PetscBLASInt *, const PetscBLASInt *, PetscBLASInt *);
