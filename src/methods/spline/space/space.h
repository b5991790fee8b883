// The discrete spline space of one window: its unknowns as PETSc vectors, the ghosted arrays that tensor operators read
// and write, and a pencil decomposition for operations along one axis. Coefficients refer to the recombined basis.
#pragma once

#include <petscvec.h>

#include "methods/spline/space/conditions.h"
#include "methods/spline/space/mesh.h"
#include "methods/spline/space/quadrature.h"

// The complete lines of coefficients along one axis that this rank processes, stored as [field][line][function].
typedef struct {
  int64_t first, count;  // lines are numbered like nodes with that axis removed
  PetscSF sf;            // from the owned coefficients to the lines
} Pencils;

typedef struct {
  MPI_Comm comm;
  const Problem *problem;
  const SplineOptions *options;
  double data_weight;  // of the mean square misfit, relative to a scaled residual
  Conditions *conditions;
  SplineQuadrature quadrature;
  Halo halo;
  const SplineWindow *window;  // halo.window
  Halo other_halo;             // of the previous window, if there is one
  GhostedArray inputs[FIELD_ROLE_COUNT];
  GhostedArray output;
  Pencils pencils[SPLINE_MAX_AXES];
  double *pencil_buffer;
  Vec free_mask;  // 1 for a free coefficient, 0 for one that a strong condition fixes
} SplineSpace;

// Functions that return a PetscErrorCode are collective.

// Takes ownership of `conditions`, and borrows `global_scalars`.
[[nodiscard]] PetscErrorCode space_create(MPI_Comm comm, const SplineMesh *mesh, const SplineWindow *window,
                                          Conditions *conditions, double *global_scalars, SplineSpace **space);
[[nodiscard]] PetscErrorCode space_destroy(SplineSpace **space);
// Translates the space in time onto the congruent `window`.
void space_shift(SplineSpace *space, const SplineWindow *window);
// Returns whether `other` is congruent to the last window passed to space_gather_other.
bool space_can_reuse_other(const SplineSpace *space, const SplineWindow *other);
// Makes FIELD_ROLE_OTHER read `other`. Unless space_can_reuse_other, this invalidates the operators that read that
// role.
[[nodiscard]] PetscErrorCode space_gather_other(SplineSpace *space, const SplineWindow *other);

// Returns whether the coefficient of `field` at multi_index[axis] is not fixed by a strong condition.
bool space_is_free(const SplineSpace *space, int field, const int multi_index[]);
GridPatch space_get_condition_patch(SplineSpace *space, const Condition *condition);
// halo_create_operator on the inputs of the space.
TensorOperator *space_create_operator(SplineSpace *space, const GridPatch *patch, const GArray *outputs,
                                      int integrand_count, const Expr *integrands);
// Global-to-local: fills the ghosted input of `role` from `x`.
[[nodiscard]] PetscErrorCode space_gather(SplineSpace *space, FieldRole role, Vec x);
// Local-to-global: sets `sum` to the sum over the ranks of the ghosted output, and zeroes that.
[[nodiscard]] PetscErrorCode space_reduce_output(SplineSpace *space, Vec sum);
// Like space_reduce_output, but with zeros in the fixed coefficients.
[[nodiscard]] PetscErrorCode space_reduce_free_output(SplineSpace *space, Vec sum);

// Creates the pencils of `axis` on first use.
[[nodiscard]] PetscErrorCode space_get_pencils(SplineSpace *space, int axis, const Pencils **pencils);
// Frees the pencils of all axes until their next use.
[[nodiscard]] PetscErrorCode space_free_pencils(SplineSpace *space);
// Transforms lines[pencils->count][function] of one field in place.
typedef PetscErrorCode (*PencilFunction)(void *data, int axis, int field, const Pencils *pencils, double *lines);
// Applies `apply` to all lines of `x` along `axis`.
[[nodiscard]] PetscErrorCode space_apply_along_axis(SplineSpace *space, int axis, PencilFunction apply, void *data,
                                                    Vec x);

// Creates a window with the B-spline coefficients of `x`.
[[nodiscard]] PetscErrorCode space_export_window(SplineSpace *space, Vec x, SplineWindow **window);

// Sets `integrand` to one that was not finite on some rank in the last application of `op`, or to -1. If there is one,
// appends its coordinates to `location`.
[[nodiscard]] PetscErrorCode space_find_nonfinite(const SplineSpace *space, const TensorOperator *op, int *integrand,
                                                  GString *location);
