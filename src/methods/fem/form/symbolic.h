// The symbols of a weak form beyond the problem's own, and structural queries on its expressions.
#pragma once

#include "expr/auxiliary.h"
#include "methods/fem/space/element.h"
#include "problem/domain.h"
#include "problem/query.h"

// The leaves of a weak form that are neither coordinates nor fields.
typedef enum {
  SYMBOL_NORMAL = 0,                                   // the components of the normal, as in problem_get_normal
  SYMBOL_INVERSE = SYMBOL_NORMAL + FEM_MAX_DIMENSION,  // the entries of ElementJacobian.inverse
  SYMBOL_WEIGHT = SYMBOL_INVERSE + FEM_MAX_DIMENSION * FEM_MAX_DIMENSION,  // the physical quadrature weight
  SYMBOL_SHIFT,  // du_t/du in an implicit time step; uniform over the points
  SYMBOL_STEP,   // the signed length of that step; uniform over the points
  SYMBOL_COUNT,
} FormSymbol;

static inline Expr symbolic_get_leaf(const Problem *problem, int symbol) {
  return symbol < SYMBOL_INVERSE ? problem_get_normal(problem, symbol - SYMBOL_NORMAL)
                                 : expr_auxiliary_coordinate(problem->graph, AUXILIARY_ELEMENT_DATA, symbol);
}

int symbolic_count_space_derivatives(const Problem *problem, Channel channel);
// Returns the highest number of space derivatives of any channel in `e`.
int symbolic_get_space_order(const Problem *problem, Expr e);
// Whether `e` has a channel of `field` with `order_in_space` space derivatives, or with any number if that is negative.
bool symbolic_uses_field(const Problem *problem, Expr e, int field, int order_in_space);
// Whether `e` is affine in the fields and their derivatives.
bool symbolic_is_affine(const Problem *problem, Expr e);
// Returns the partial derivative of `e` with respect to a channel.
Expr symbolic_differentiate(const Problem *problem, Expr e, Channel channel);
// Evaluates `e` at a generic point of its leaves, which depends only on `seed`.
double symbolic_sample_value(const Problem *problem, Expr e, int seed);
