// The least-squares objective of one window, with its gradient and its matrix-free Gauss-Newton Hessian.
#pragma once

#include "methods/spline/loss/global_unknowns.h"
#include "methods/spline/loss/loss_block.h"

typedef struct {
  SplineSpace *space;
  GArray *blocks;  // of LossBlock; the first holds the equations
  double *scales;  // [field] that equilibrate the fields in the equations
  // The loss of the last evaluation, split in two ways, and the constraint penalty, which neither includes.
  double kind_losses[TERM_KIND_COUNT], part_losses[LOSS_PART_COUNT], constraint_loss;
  GlobalUnknowns *globals;  // nullptr without unknown constants and constraints
  bool is_linear;           // whether the Gauss-Newton matrix is independent of the state
} SplineObjective;

static inline LossBlock *objective_get_block(const SplineObjective *objective, guint index) {
  return &g_array_index(objective->blocks, LossBlock, index);
}

// The remaining functions are collective.

// The residuals are scaled at the state `x`.
[[nodiscard]] PetscErrorCode objective_create(SplineSpace *space, Vec x, SplineObjective **objective);
[[nodiscard]] PetscErrorCode objective_destroy(SplineObjective **objective);

// Makes `x` the state of the space. `gradient` is zero in the fixed coefficients.
[[nodiscard]] PetscErrorCode objective_evaluate(SplineObjective *objective, Vec x, double *loss, Vec gradient);
// Applies the Gauss-Newton matrix at the state of the space. `direction` must be zero in the fixed coefficients.
[[nodiscard]] PetscErrorCode objective_apply_hessian(SplineObjective *objective, Vec direction, Vec product);

// Sets the empty `message` to the residual or derivative that is not finite at the state of the space, and where.
[[nodiscard]] PetscErrorCode objective_describe_nonfinite(SplineObjective *objective, GString *message);
