// One block of the least-squares loss: the weighted residuals that are integrated over the same patch.
#pragma once

#include "methods/spline/loss/linearisation.h"
#include "methods/spline/space/space.h"

typedef struct {
  Expr value;
  GArray *partials;  // of ResidualPartial
  double weight;
  const char *origin;  // the statement, for messages
  LossPart part;
  int field;  // Condition.part_field
} WeightedResidual;

// A term of the Gauss-Newton matrix: entry (i, j) gets the integral of density (a(phi_i) b(phi_j) + b(phi_i) a(phi_j)).
// The channels are ordered so that a.field <= b.field.
typedef struct {
  Channel a, b;
  Expr density;
} ChannelCoupling;

typedef struct {
  TermKind kind;
  GridPatch patch;
  GArray *residuals;         // of WeightedResidual
  GArray *couplings;         // of ChannelCoupling
  TensorOperator *gradient;  // its integrands are the unweighted squares of the residuals
  TensorOperator *product;   // of the Gauss-Newton matrix with FIELD_ROLE_DIRECTION
} LossBlock;

// Derives the couplings and creates both operators, once the weights are set.
void loss_block_compile(SplineSpace *space, LossBlock *block);
void loss_block_clear(void *block);
// Adds `coupling` to the assembled matrix only, without changing the operators.
void loss_block_add_coupling(Graph *graph, LossBlock *block, ChannelCoupling coupling);

// Creates the operator that adds 2 J^T W values[residual] to the output of the space.
TensorOperator *loss_block_create_adjoint(SplineSpace *space, const LossBlock *block, const Expr *values);
// Collective. Sets `means` to the means over the block of the Expr array `nodes`, at the state of the space. Unless
// `nonfinite` is nullptr, it and `location` are set as by space_find_nonfinite.
[[nodiscard]] PetscErrorCode loss_block_compute_means(SplineSpace *space, const LossBlock *block, const GArray *nodes,
                                                      double *means, int *nonfinite, GString *location);
