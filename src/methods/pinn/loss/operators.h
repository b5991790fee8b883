// Finds the linear differential operators through which expressions depend on the highest derivatives of some fields,
// so that a jet can carry each operator in one channel. For example, u_t + u u_x − ν u_xx needs only u, u_x and u_t − ν
// u_xx.
#pragma once

#include "expr/variables.h"
#include "network/jet.h"

// Expression `root` depends on these derivatives of `field` only through `sum`, whose first coefficient is 1.
typedef struct {
  int root, field;
  DifferentialOperator sum;
} OperatorUsage;

// Returns an array of OperatorUsage. For each root, it covers exactly once every channel that the root uses of the
// fields `first_field` to `first_field + field_count − 1`. A sum of several derivatives contains none that the chain
// rule needs for another derivative.
GArray *operator_usages_find(Graph *graph, int root_count, const Expr *roots, int first_field, int field_count);
// Creates the jet that has a channel for each sum.
Jet *operator_usages_create_jet(const GArray *usages);

PartialDerivative derivative_from_channel(Channel channel);
Channel channel_from_derivative(int field, PartialDerivative derivative);
