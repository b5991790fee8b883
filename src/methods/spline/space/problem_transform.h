// Transformations of a Problem for the spline method. The result has its own terms and constraints, and borrows
// everything else from the original, which must outlive it.
#pragma once

#include "methods/spline/space/window.h"
#include "problem/problem.h"

// Returns the problem in the form that the least-squares solver needs:
// - Unknown constants, integrals and normals become auxiliary fields, and each material interface becomes a term.
// - An equation is weighted by a power of the distance to each side or re-entrant corner at which it is singular.
// - The artificial boundary condition of a control problem becomes a zero third normal derivative of the value
//   function, which causes no boundary layer.
// - The first term is always an equation, if necessary 0 = 0.
Problem *problem_transform_for_splines(const Problem *problem);
// Weights the residuals of a 2-D problem on a box near each corner, and each change of boundary condition, at which the
// knots of `window` cluster. Returns nullptr if there is no such point.
Problem *problem_weight_corners(const Problem *problem, const SplineWindow *window);
// Multiplies the highest derivatives of each equation of order 2 or more by `factor`, for continuation in the
// diffusion.
Problem *problem_scale_diffusion(const Problem *problem, double factor);
void problem_transform_destroy(Problem *transformed);
