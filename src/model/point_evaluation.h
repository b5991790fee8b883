// Evaluates a model at scattered points, and generates such points.
#pragma once

#include "model/evaluator.h"

// Collective. Each rank passes its local points[count][axis_count], and gets values[expression_count][count].
[[nodiscard]] PetscErrorCode model_evaluate_local_points(MPI_Comm comm, const Problem *problem, Model model,
                                                         int expression_count, const Expr *expressions, size_t count,
                                                         const double *points, double *values);

// The same for the fields themselves: values[field_count][count].
[[nodiscard]] PetscErrorCode model_evaluate_local_fields(MPI_Comm comm, const Problem *problem, Model model,
                                                         size_t count, const double *points, double *values);

// Fills points[count][axis_count] with a low-discrepancy sequence in the problem's bounding box, from the index
// `first`.
void quasirandom_fill_points(const Problem *problem, int first, int count, double *points);
// Those of the first `count` points of that sequence that are in the domain, with unit weights. Rank 0 has them all.
WeightedPoints weighted_points_sample_domain(MPI_Comm comm, const Problem *problem, int count);

constexpr int TRAJECTORY_SAMPLE_STEPS = 50;
// Collective. The points inside the bounding box on closed-loop paths of TRAJECTORY_SAMPLE_STEPS steps under the
// model's policy, with unit weights. Rank 0 has them all.
[[nodiscard]] PetscErrorCode weighted_points_sample_trajectories(MPI_Comm comm, const Problem *problem, Model model,
                                                                 WeightedPoints *samples);
