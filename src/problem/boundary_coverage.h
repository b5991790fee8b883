// Which parts of a mesh boundary or a cut boundary a predicate selects, measured by quadrature.
#pragma once

#include "expr/batch_function.h"
#include "problem/problem.h"

// Compiles a `condition` on the coordinates, the normal and the group indicators.
BatchFunction *boundary_compile_condition(const Problem *problem, Expr condition);
// Returns the value of the compiled `condition` at points[count] and `time`, as an array that the caller frees.
double *boundary_evaluate_condition(const Problem *problem, BatchFunction *condition, size_t count,
                                    const CutPoint *points, double time);

// Returns a quadrature rule on the whole boundary that has no side, as an array of CutPoint that the caller frees.
GArray *boundary_create_rule(const Problem *problem);
// Returns the fraction of the weight of the rule `points` where `condition` holds, maximised over time. `example`,
// unless nullptr, receives such a point.
double boundary_compute_fraction(const Problem *problem, const GArray *points, Expr condition, CutPoint *example);
// Fails if the number of boundary conditions, `count`, is below `required` on a part of `points` that is not free.
[[nodiscard]] bool boundary_check_condition_count(const Problem *problem, const GArray *points, Expr count,
                                                  Expr required, Error *error);

// For a -mesh whose geometry is set: fails if a face lacks conditions, or if a -boundary selects no face.
[[nodiscard]] bool problem_check_mesh(const Problem *problem, Error *error);
