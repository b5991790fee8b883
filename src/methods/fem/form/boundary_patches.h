// The partition of a mesh's boundary into patches, on each of which one set of boundary conditions holds.
#pragma once

#include "methods/fem/form/boundary_form.h"
#include "methods/fem/space/dof_map.h"

typedef struct {
  BoundaryForm *boundary_form;
  GArray *cells[FEM_MAX_FACES];  // of int: for each reference face, the cells that have that face on the patch
} BoundaryPatch;

// Collective. Sets `patches` to an array that owns this rank's patches, and `unmatched_term` to a boundary condition
// that selects no face on any rank, or nullptr.
[[nodiscard]] PetscErrorCode boundary_patches_create(const WeakForm *form, const DofMap *dof_map, GPtrArray **patches,
                                                     const Term **unmatched_term);

// Collective. Unless all ranks are `ok`, raises PETSC_ERR_USER_INPUT with the `error` of the lowest rank that is not.
[[nodiscard]] PetscErrorCode fem_check_collectively(MPI_Comm comm, bool ok, Error *error);
