// The matrix-free operator y += B_out^T f(B_in x) on a tensor-product grid. B_in interpolates derivatives of splines to
// the points, f evaluates expressions there, and B_out^T integrates the results against derivatives of the basis. It
// also integrates or samples scalar expressions, the integrands. Losses, gradients, Gauss-Newton products, assembly,
// projections and output all use it. It stores nothing per point.
#pragma once

#include "bspline/tensor_grid.h"

typedef struct TensorOperator TensorOperator;

// `inputs` and `outputs` are arrays of TensorOperand. The inputs must define every channel that the outputs and
// integrands[integrand_count] use. The operands' arrays and tables, and the patch's points, must outlive the operator.
TensorOperator *tensor_operator_create(Graph *graph, const GridPatch *patch, const GArray *inputs,
                                       const GArray *outputs, int integrand_count, const Expr *integrands);
void tensor_operator_destroy(TensorOperator *op);

// Adds to the arrays of the outputs, and adds the integral of each integrand to integrals[integrand_count].
void tensor_operator_apply(TensorOperator *op, double *integrals);
// Stores integrand m at point q of the patch in values[m integrand_stride + sum_a (q_a - begin_a) strides[a]].
void tensor_operator_sample(TensorOperator *op, size_t integrand_stride, const size_t strides[], double *values);

// Returns an integrand that was not finite in the last application, or -1, and sets point[SPLINE_MAX_AXES] to where.
int tensor_operator_get_nonfinite(const TensorOperator *op, double point[]);
// Returns the estimated number of multiplications in one application.
double tensor_operator_estimate_cost(const TensorOperator *op);
