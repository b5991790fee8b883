// MacKay's evidence framework. The loss is a negative log posterior, with noise proportional to the root mean square of
// each field's data. With d effective degrees of freedom and N measurements, the noise variance is misfit/(N - d). The
// evidence is largest when the smoothing penalty is d times that variance. Hutchinson's trace estimator gives d from
// one random vector.
#include "methods/spline/solver/inference.h"

#include <math.h>

static const struct {
  double max_dof_fraction;              // of the measurements
  double min_update, max_update;        // factors on the smoothing weights in one update
  double min_smoothing, max_smoothing;  // bounds on those weights, relative to the field scales
  double update_tolerance;              // on the logarithm of the factor
  double min_residual_dofs;             // that a noise estimate needs
  // A constant is identifiable if the relative change of the measured values per relative change of the constant is
  // at least the square root of this, about 3e-5.
  double min_sensitivity;
  double max_relative_error;  // the standard error of an identifiable constant
} INFERENCE = {.max_dof_fraction = 0.9,
               .min_update = 0.1,
               .max_update = 10,
               .min_smoothing = 1e-9,
               .max_smoothing = 1e-1,
               .update_tolerance = 0.3,
               .min_residual_dofs = 0.5,
               .min_sensitivity = 1e-9,
               .max_relative_error = 2};

static PetscErrorCode prepare_linear_solver(Tao tao, KSP *ksp) {
  Vec x;
  Mat matrix;
  PetscFunctionBeginUser;
  PetscCall(TaoGetSolution(tao, &x));
  PetscCall(TaoGetHessian(tao, &matrix, nullptr, nullptr, nullptr));
  PetscCall(TaoComputeHessian(tao, x, matrix, matrix));
  PetscCall(TaoGetKSP(tao, ksp));
  PetscCall(KSPSetOperators(*ksp, matrix, matrix));
  PetscCall(KSPSetTolerances(*ksp, PETSC_DEFAULT, 0, PETSC_DEFAULT, PETSC_DEFAULT));
  PetscFunctionReturn(0);
}

static PetscErrorCode estimate_effective_dofs(SplineObjective *objective, KSP ksp, double *effective_dofs) {
  SplineSpace *space = objective->space;
  Graph *graph = space->problem->graph;
  const LossBlock *block = objective_get_block(objective, objective->blocks->len - 1);
  g_autofree Expr *probes = g_new(Expr, block->residuals->len);
  Vec *work;
  PetscFunctionBeginUser;
  for (guint e = 0; e < block->residuals->len; e++) {
    const WeightedResidual *residual = &g_array_index(block->residuals, WeightedResidual, e);
    probes[e] = expr_multiply(graph, expr_constant(graph, 1 / sqrt(2 * residual->weight)),
                              auxiliary_field_get_variable(graph, POINT_DATA_RANDOM_SIGN, residual->field));
  }
  TensorOperator *op = loss_block_create_adjoint(space, block, probes);
  tensor_operator_apply(op, nullptr);
  tensor_operator_destroy(op);
  PetscCall(VecDuplicateVecs(space->free_mask, 2, &work));
  PetscCall(space_reduce_free_output(space, work[0]));
  PetscCall(KSPSolve(ksp, work[0], work[1]));
  PetscCall(VecDot(work[0], work[1], effective_dofs));
  PetscCall(VecDestroyVecs(2, &work));
  PetscFunctionReturn(0);
}

PetscErrorCode inference_update_smoothing(SplineObjective *objective, Tao tao, bool *changed) {
  const Problem *problem = objective->space->problem;
  double *weights = objective->space->quadrature.global_scalars + global_scalars_get_smoothing_index(problem, 0),
         effective_dofs;
  KSP ksp;
  PetscFunctionBeginUser;
  *changed = false;
  if (!(objective->part_losses[LOSS_PART_SMOOTHING] > 0)) PetscFunctionReturn(0);
  PetscCall(prepare_linear_solver(tao, &ksp));
  PetscCall(estimate_effective_dofs(objective, ksp, &effective_dofs));
  double count = objective->space->options->measurement_count;
  effective_dofs = CLAMP(effective_dofs, 1, INFERENCE.max_dof_fraction * count);
  double factor = sqrt(objective->part_losses[LOSS_PART_DATA] / (count - effective_dofs) * effective_dofs /
                       objective->part_losses[LOSS_PART_SMOOTHING]),
         max_weight = 0;
  for (int field = 0; field < problem->field_count; field++)
    max_weight = fmax(max_weight, weights[field] * objective->scales[field]);
  factor = CLAMP(factor, INFERENCE.min_update, INFERENCE.max_update);
  factor = CLAMP(factor, INFERENCE.min_smoothing / max_weight, INFERENCE.max_smoothing / max_weight);
  *changed = fabs(log(factor)) > INFERENCE.update_tolerance;
  for (int field = 0; *changed && field < problem->field_count; field++) weights[field] *= factor;
  PetscFunctionReturn(0);
}

PetscErrorCode inference_identify_constants(SplineObjective *objective, Tao tao, IdentifiedConstant *identified) {
  const SplineSpace *space = objective->space;
  const Problem *problem = space->problem;
  double effective_dofs = problem->unknown_count, weight = problem->data ? space->data_weight : 1;
  KSP ksp;
  PetscFunctionBeginUser;
  if (!problem->unknown_count) PetscFunctionReturn(0);
  PetscCall(prepare_linear_solver(tao, &ksp));
  if (objective->part_losses[LOSS_PART_SMOOTHING] > 0)
    PetscCall(estimate_effective_dofs(objective, ksp, &effective_dofs));
  double residual_dofs = space->options->measurement_count - effective_dofs,
         noise_variance = problem->data && residual_dofs > INFERENCE.min_residual_dofs
                              ? objective->part_losses[LOSS_PART_DATA] / residual_dofs
                              : NAN;
  for (int i = 0; i < problem->unknown_count; i++) {
    double variance, value = space->quadrature.global_scalars[i],
                     size = fmax(fabs(value), fabs(problem->unknowns[i].guess));
    PetscCall(global_unknowns_compute_variance(objective->globals, ksp, i, &variance));
    double error = sqrt(2 * noise_variance * variance);
    bool is_undetermined = size > 0 && (size * size / (2 * variance * weight) < INFERENCE.min_sensitivity ||
                                        error > INFERENCE.max_relative_error * size);
    identified[i] = (IdentifiedConstant){value, error, isinf(variance) || is_undetermined};
  }
  PetscFunctionReturn(0);
}
