// Strong imposition of Dirichlet and -point conditions. Each is a linear equation in the DOFs that replaces one row of
// the weak form. One rank owns that equation, and every rank that shares the row omits its contribution to it.
#pragma once

#include "expr/program.h"
#include "methods/fem/form/boundary_patches.h"

// The rows of one condition: sum over k of weights[row][k] u[columns[row][k]] = target(position[row], t).
typedef struct {
  Program *target;
  int row_width;                          // DOFs per row
  const PointCondition *point_condition;  // if the solution must still satisfy the replaced equation; else nullptr
  GArray *rows;                           // of int, [row]
  GArray *columns, *weights;              // of int and of double, [row][row_width]
  GArray *positions[FEM_MAX_DIMENSION];   // of double, [row]
} ConstraintBlock;

typedef struct {
  GPtrArray *blocks;    // of ConstraintBlock: those that this rank owns
  bool *is_replaced;    // [dof_count] whether a constraint replaces the row
  bool *is_prescribed;  // [dof_count] whether Dirichlet data gives the value of the DOF
} FemConstraints;

// Collective.
[[nodiscard]] PetscErrorCode fem_constraints_create(const WeakForm *form, const DofMap *dof_map,
                                                    const GPtrArray *patches, FemConstraints *constraints);
void fem_constraints_clear(FemConstraints *constraints);

// Fills targets[row] with the right-hand sides at `time`.
void constraint_block_evaluate_targets(const ConstraintBlock *block, const Problem *problem, double time,
                                       double *targets);
