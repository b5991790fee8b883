// The linear solver of the finite elements: sparse LU factorisation, unless -pc_type or -ksp_type selects another.
#pragma once

#include <petscksp.h>

#include "methods/fem/form/weak_form.h"

// Collective. Sets the defaults of `ksp` and reads PETSc's options. `matrix` is nullptr if they are only to be checked.
[[nodiscard]] PetscErrorCode fem_linear_solver_configure(KSP ksp, const WeakForm *form, Mat matrix);
