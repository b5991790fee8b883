// The symbolic linearisation of a residual, and the Fourier symbols that turn its coefficients into a scale.
#pragma once

#include "methods/spline/space/window.h"

typedef struct {
  Channel channel;
  Expr variable;      // the channel as an expression
  Expr derivative;    // of the residual with respect to `variable`
  bool is_nonsmooth;  // whether `variable` is an operand of a comparison or another nonsmooth operation
} ResidualPartial;

// Returns an array of ResidualPartial: the nonzero derivatives with respect to channels of fields below `field_count`.
GArray *residual_linearise(Graph *graph, Expr residual, int field_count);

// Appends e^2 to the Expr array `squares`.
void expr_append_square(Graph *graph, Expr e, GArray *squares);
// Appends the square of `residual`, and then that of each of its `partials`.
void residual_append_squares(Graph *graph, Expr residual, const GArray *partials, GArray *squares);

// Returns the magnitude of the Fourier symbol of `channel` at frequencies[axis]. Along `interface_axis`, which is -1 if
// there is none, order 2 denotes a one-sided first derivative.
double channel_compute_symbol(Channel channel, const double frequencies[], int interface_axis);
// Sets frequencies[axis] to the `highest` that the window resolves on average, or else to the lowest, 1/length.
void window_get_frequencies(const SplineWindow *window, bool highest, double frequencies[]);
