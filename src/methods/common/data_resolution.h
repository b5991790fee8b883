// Detection of under-resolved data (data oscillation): a feature of a coefficient, source or boundary value that falls
// between the points of a solve. No residual at those points shows it, so two solves can agree on a wrong answer.
// The data are the subexpressions of the problem's terms that do not depend on a field.
#pragma once

#include "model/model.h"
#include "problem/problem.h"

// Whether the magnitude of a quantity on a dense scan is so far above that on the points of the solve that these
// missed a feature. `noise` is the rounding error of the former.
bool data_resolution_is_missed(double scanned, double sampled, double noise);

// Collective. Sets `unresolved` to a new array of Expr: the data in the residuals whose range on the points of `scan`
// is much wider than on those of `quadrature`. Each rank passes its own points.
[[nodiscard]] PetscErrorCode data_resolution_compare_ranges(MPI_Comm comm, const Problem *problem,
                                                            const WeightedPoints *quadrature,
                                                            const WeightedPoints *scan, GArray **unresolved);

// Draws the same relative pattern of `point_count` points in any box.
typedef struct {
  int point_count;
  // Fills coordinates[axis][point_count] with points between low[axis] and high[axis].
  void (*draw)(const Problem *problem, const double *low, const double *high, double *const *coordinates);
} BoxSampler;

// Returns a term with a discontinuity that encloses too small a part of the term's domain for `sampler` to hit, or
// nullptr. A comparison on a single axis in an equation is exempt, because a method can stratify its points by those.
const Term *data_resolution_find_narrow_feature(const Problem *problem, BoxSampler sampler);
