// Evaluates expressions on batches of points of a tensor-product grid. Subexpressions of a single coordinate are
// hoisted: they are tabulated once on their axis, and broadcast into each batch.
#pragma once

#include "expr/expr.h"

typedef struct {
  Expr node;
  double *values;  // [capacity]
} ExprBuffer;

typedef struct PointwiseKernel PointwiseKernel;

// Both arrays hold ExprBuffer, and the nodes of `input_buffers` are channels. A batch has at most `capacity` points.
PointwiseKernel *pointwise_create(Graph *graph, const GArray *input_buffers, const GArray *output_buffers,
                                  int capacity);
void pointwise_destroy(PointwiseKernel *kernel);

// Tabulates the hoisted subexpressions of `axis` at coordinates[q] for begin <= q < end.
void pointwise_tabulate(PointwiseKernel *kernel, int axis, const double *coordinates, int begin, int end);
// A batch consists of rows of `width` entries. These copy the tabulated values at `count` points of `axis` from `point`
// on into it: all of them along each of `row_count` rows, or one into the whole of each row.
void pointwise_broadcast_line(PointwiseKernel *kernel, int axis, int point, int count, int row_count, size_t width);
void pointwise_broadcast_rows(PointwiseKernel *kernel, int axis, int point, int count, size_t width);

// Computes the first `count` entries of the output buffers.
void pointwise_run(PointwiseKernel *kernel, int count);
// Returns the cost per point, in the multiplications of a contraction.
double pointwise_estimate_cost(const PointwiseKernel *kernel);
