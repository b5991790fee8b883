// The assembled Gauss-Newton matrix in stencil storage. Each rank holds an unsymmetrised part S over its halo, and the
// matrix is the sum over the ranks of S + S^T.
#pragma once

#include "methods/spline/loss/objective.h"

typedef struct StencilMatrix StencilMatrix;

// With `modes` from temporal_modes_compute, S is expressed in that basis, without the coupling between different modes.
StencilMatrix *stencil_create(SplineObjective *objective, const double *modes);
void stencil_destroy(StencilMatrix *stencil);

// Assembles S at the state of the space.
void stencil_assemble(StencilMatrix *stencil);

typedef PetscErrorCode (*StencilRowFunction)(void *data, PetscInt row, PetscInt count, const PetscInt *columns,
                                             const double *values);
// Passes the entries of S to `add_row`. `numbering` maps each entry of a ghosted array to its row and column, and
// negative indices are skipped. A row or column may occur more than once.
[[nodiscard]] PetscErrorCode stencil_visit_rows(const StencilMatrix *stencil, const PetscInt *numbering,
                                                StencilRowFunction add_row, void *data);

// Estimates over all ranks of the entries of S, and of the multiplications that assemble it. `modal` means with modes.
double stencil_estimate_entries(const SplineWindow *window, bool modal);
double stencil_estimate_cost(const SplineObjective *objective, bool modal);
// Returns the largest index distance along `axis` between coupled coefficients.
int stencil_get_radius(const SplineWindow *window, int axis, bool modal);
