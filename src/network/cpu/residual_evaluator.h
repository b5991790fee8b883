// Runs a ResidualProgram on the CPU, on chunks of points that stay in cache.
#pragma once

#include "network/residual_program.h"

typedef struct ResidualEvaluator ResidualEvaluator;

// `program` must outlive the evaluator.
ResidualEvaluator *residual_evaluator_create(const ResidualProgram *program);
void residual_evaluator_destroy(ResidualEvaluator *evaluator);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ResidualEvaluator, residual_evaluator_destroy)

// The maximum number of points in a chunk, and the length of the `data` of one.
int residual_evaluator_get_capacity(const ResidualEvaluator *evaluator);
size_t residual_evaluator_get_data_length(const ResidualEvaluator *evaluator);

// Computes everything that does not depend on the weights, for points `first` … `first + count − 1` of
// coordinates[axis][point].
void residual_evaluator_compute_data(ResidualEvaluator *evaluator, int first, int count, double *const *coordinates,
                                     double *data);
// Returns residuals[residual][point], which are valid until the next call.
const double *const *residual_evaluator_run(ResidualEvaluator *evaluator, int count, const double *data,
                                            bool with_derivatives);

// These follow a run with derivatives. The first adds the gradient of the sum of one residual over the points, or of
// the sum of all squares if `residual` is negative.
void residual_evaluator_add_gradient(ResidualEvaluator *evaluator, int residual, double *gradient);
// Stores the derivatives of one residual at jacobian[weight * stride + point].
void residual_evaluator_compute_jacobian(ResidualEvaluator *evaluator, int residual, size_t stride, double *jacobian);

// Stores residuals[residual][point] for any number of coordinates[axis][point].
void residual_program_evaluate(const ResidualProgram *program, int count, double *const *coordinates,
                               double *const *residuals);
