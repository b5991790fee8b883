// A Q-function: the pointwise part of an integrand, evaluated repeatedly at the same quadrature points. Subexpressions
// of the geometry alone are computed once and cached, and those of time alone are computed once for all points.
#pragma once

#include "methods/fem/form/symbolic.h"

typedef struct QFunction QFunction;

// The geometric inputs, which are constant in time: the position, then the symbols up to SYMBOL_WEIGHT.
constexpr int QFUNCTION_GEOMETRY_COUNT = FEM_MAX_DIMENSION + SYMBOL_WEIGHT + 1;

// `variables` and `outputs` are arrays of Expr; the former lists the channels that the latter may use. The
// `point_count` points are evaluated in blocks of at most `capacity`.
QFunction *qfunction_create(const Problem *problem, const GArray *variables, const GArray *outputs, size_t point_count,
                            int capacity);
void qfunction_destroy(QFunction *qfunction);

// Caches the geometric subexpressions of `count` points from `first`, given
// geometry[QFUNCTION_GEOMETRY_COUNT][capacity].
void qfunction_set_geometry(QFunction *qfunction, size_t first, int count, const double *geometry);
void qfunction_set_time(QFunction *qfunction, double time, double shift, double step);
// Maps variables[variable][capacity] to outputs[output][capacity], for `count` points from `first`.
void qfunction_evaluate(QFunction *qfunction, size_t first, int count, const double *variables, double *outputs);
