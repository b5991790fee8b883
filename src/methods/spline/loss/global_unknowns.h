// The dense, low-rank parts of the objective: unknown constants, which are eliminated by variable projection, and
// integral constraints, which are penalised. Functions that return a PetscErrorCode are collective.
#pragma once

#include <petscksp.h>

#include "methods/spline/loss/loss_block.h"

typedef struct GlobalUnknowns GlobalUnknowns;

// Sets `globals` to nullptr if the problem has neither. The LossBlock array `blocks` must have its weights, and
// scales[field] are the field scales.
[[nodiscard]] PetscErrorCode global_unknowns_create(SplineSpace *space, const GArray *blocks, const double *scales,
                                                    GlobalUnknowns **globals);
[[nodiscard]] PetscErrorCode global_unknowns_destroy(GlobalUnknowns **globals);
// While `frozen`, the unknown constants keep their values.
void global_unknowns_set_frozen(GlobalUnknowns *globals, bool frozen);

// Minimises the loss over the unknown constants at the state of the space, and evaluates the constraints.
[[nodiscard]] PetscErrorCode global_unknowns_minimise(GlobalUnknowns *globals);
// Adds the constraint penalty to `loss` and `gradient`. Call it after global_unknowns_minimise.
[[nodiscard]] PetscErrorCode global_unknowns_add_loss(GlobalUnknowns *globals, double *loss, Vec gradient);
// Computes the low-rank part of the Gauss-Newton matrix at the state of the space.
[[nodiscard]] PetscErrorCode global_unknowns_linearise(GlobalUnknowns *globals);
// Adds the product of that part with `direction` to `product`.
[[nodiscard]] PetscErrorCode global_unknowns_add_product(const GlobalUnknowns *globals, Vec direction, Vec product);

// Sets `variance` to the diagonal entry of the inverse Gauss-Newton matrix for constant `unknown`, or to infinity if
// that constant is not identifiable. `ksp` must solve with the Schur complement on the coefficients.
[[nodiscard]] PetscErrorCode global_unknowns_compute_variance(GlobalUnknowns *globals, KSP ksp, int unknown,
                                                              double *variance);
