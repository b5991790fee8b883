// Variable projection. For given coefficients, the unknown constants minimise the loss, which is a small dense
// least-squares problem. If the Gauss-Newton matrix is [H B; B^T D], that of the coefficients alone is the Schur
// complement H - B D^+ B^T. A constraint r adds w r^2 to the loss, and hence a rank-one term to all four blocks.
#include "methods/spline/loss/global_unknowns.h"

#include <math.h>

#include "expr/batch_function.h"
#include "solvers/lapack.h"

static const struct {
  double rank_tolerance;      // relative to the largest eigenvalue of D after scaling to a unit diagonal
  double max_null_component;  // squared, of an identifiable constant in the null space of D
  int max_iterations;         // of Gauss-Newton on the constants
  int max_backtracks;         // after which the step is rejected
  double min_decrease;        // predicted, relative to the loss
  double min_step;            // relative to the constants
  double unchecked_step;      // a relative step so small that rounding hides its effect on the loss
} PROJECTION = {.rank_tolerance = 1e-12,
                .max_null_component = 1e-6,
                .max_iterations = 30,
                .max_backtracks = 10,
                .min_decrease = 1e-12,
                .min_step = 1e-15,
                .unchecked_step = 1e-9};

typedef struct {
  TensorOperator *gradient;  // computes `row`
  Vec row;                   // the gradient of the residual with respect to the coefficients
  double weight;
  double *values;  // [1 + count] the residual and its derivatives with respect to the constants
} PenalisedConstraint;

struct GlobalUnknowns {
  SplineSpace *space;
  int count, integral_count, constraint_count;  // of constants, integrals and constraints
  bool frozen;
  GPtrArray *sum_operators;     // of TensorOperator, by block: they compute `sums`
  GPtrArray *column_operators;  // of TensorOperator, by block and then constant: they compute B
  TensorOperator *integrals;    // each integral, followed by its derivatives with respect to the constants
  BatchFunction *residuals;     // each constraint, followed by its derivatives in the constants and integrals
  PenalisedConstraint *constraints;
  Vec *couplings;           // [count] B
  double *sums;             // the loss, half its gradient and D/2, including the constraints
  double *inverse;          // [count][count] D^+
  double *null_components;  // [count] the squared component of each constant in the null space of D
};

static int count_sums(const GlobalUnknowns *globals) { return 1 + globals->count * (1 + globals->count); }

static Expr differentiate_by_global(Graph *graph, Expr e, int global) {
  return expr_compute_partial(graph, e, auxiliary_field_get_variable(graph, POINT_DATA_GLOBAL, global));
}

static void add_block(GlobalUnknowns *globals, const LossBlock *block) {
  Graph *graph = globals->space->problem->graph;
  int count = globals->count;
  g_autofree Expr *sums = g_new(Expr, count_sums(globals)), *derivatives = g_new(Expr, count);
  for (int i = 0; i < count_sums(globals); i++) sums[i] = expr_constant(graph, 0);
  for (guint e = 0; e < block->residuals->len; e++) {
    const WeightedResidual *residual = &g_array_index(block->residuals, WeightedResidual, e);
    Expr weight = expr_constant(graph, residual->weight), *sum = sums;
    bool involved = false;
    for (int i = 0; i < count; i++)
      derivatives[i] = differentiate_by_global(graph, residual->value, i),
      involved |= !expr_is_zero(graph, derivatives[i]);
    for (int i = -1; involved && i < count; i++)
      for (int j = i < 0 ? -1 : 0; j < count; j++, sum++) {
        Expr left = expr_multiply(graph, weight, i < 0 ? residual->value : derivatives[i]);
        *sum = expr_add(graph, *sum, expr_multiply(graph, left, j < 0 ? residual->value : derivatives[j]));
      }
  }
  if (expr_is_zero(graph, sums[0])) return;
  g_ptr_array_add(globals->sum_operators,
                  space_create_operator(globals->space, &block->patch, nullptr, count_sums(globals), sums));
  for (int i = 0; i < count; i++) {
    g_autofree Expr *changes = g_new(Expr, block->residuals->len);
    for (guint e = 0; e < block->residuals->len; e++)
      changes[e] = differentiate_by_global(graph, g_array_index(block->residuals, WeightedResidual, e).value, i);
    g_ptr_array_add(globals->column_operators, loss_block_create_adjoint(globals->space, block, changes));
  }
}

static Expr get_integrand(const Problem *problem, int integral) {
  return problem->reductions[integral].terms->residual;
}

static TensorOperator *create_constraint_gradient(GlobalUnknowns *globals, const GridPatch *patch, Expr residual) {
  SplineSpace *space = globals->space;
  Graph *graph = space->problem->graph;
  Expr change = expr_constant(graph, 0);
  for (int m = 0; m < globals->integral_count; m++)
    change = expr_add(graph, change,
                      expr_multiply(graph, differentiate_by_global(graph, residual, globals->count + m),
                                    get_integrand(space->problem, m)));
  g_autoptr(GArray) partials = residual_linearise(graph, change, space->problem->field_count),
                    outputs = g_array_new(false, false, sizeof(TensorOperand));
  for (const ResidualPartial *partial = (ResidualPartial *)partials->data;
       partial < (ResidualPartial *)partials->data + partials->len; partial++)
    g_array_append_vals(
        outputs, (TensorOperand[]){halo_create_output(space->output, patch, partial->channel, partial->derivative)}, 1);
  return space_create_operator(space, patch, outputs, 0, nullptr);
}

static PetscErrorCode add_constraints(GlobalUnknowns *globals) {
  SplineSpace *space = globals->space;
  const Problem *problem = space->problem;
  Graph *graph = problem->graph;
  int variable_count = globals->count + globals->integral_count;
  g_autoptr(GArray) integrands = g_array_new(false, false, sizeof(Expr)),
                    outputs = g_array_new(false, false, sizeof(Expr));
  g_autofree Expr *variables = g_new(Expr, variable_count + 1);
  GridPatch patch = quadrature_get_volume_patch(&space->quadrature, problem, space->window);
  PetscFunctionBeginUser;
  for (int m = 0; m < globals->integral_count; m++)
    for (int i = -1; i < globals->count; i++)
      g_array_append_vals(
          integrands,
          &(Expr){i < 0 ? get_integrand(problem, m) : differentiate_by_global(graph, get_integrand(problem, m), i)}, 1);
  globals->integrals = space_create_operator(space, &patch, nullptr, (int)integrands->len, (Expr *)integrands->data);
  for (int i = 0; i < variable_count; i++) variables[i] = auxiliary_field_get_variable(graph, POINT_DATA_GLOBAL, i);
  for (int j = 0; j < globals->constraint_count; j++) {
    Expr residual = problem->constraints[j].residual;
    for (int i = -1; i < variable_count; i++)
      g_array_append_vals(outputs, &(Expr){i < 0 ? residual : differentiate_by_global(graph, residual, i)}, 1);
    globals->constraints[j] = (PenalisedConstraint){create_constraint_gradient(globals, &patch, residual),
                                                    .values = g_new0(double, 1 + globals->count)};
    PetscCall(VecDuplicate(space->free_mask, &globals->constraints[j].row));
  }
  globals->residuals = batch_function_create(graph, GROUPS({variable_count, variables}),
                                             GROUPS({(int)outputs->len, (Expr *)outputs->data}));
  PetscFunctionReturn(0);
}

static PetscErrorCode evaluate_constraints(GlobalUnknowns *globals) {
  int count = globals->count, variable_count = count + globals->integral_count,
      length = globals->integral_count * (1 + count);
  double *scalars = globals->space->quadrature.global_scalars;
  g_autofree double *integrals = g_new0(double, length),
                    *outputs = g_new(double, globals->constraint_count * (1 + variable_count));
  PetscFunctionBeginUser;
  if (!globals->constraint_count) PetscFunctionReturn(0);
  tensor_operator_apply(globals->integrals, integrals);
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, integrals, length, MPI_DOUBLE, MPI_SUM, globals->space->comm));
  for (size_t m = 0; m < (size_t)globals->integral_count; m++) scalars[count + m] = integrals[m * (1 + count)];
  batch_function_run(globals->residuals, 1, INPUTS(scalars), OUTPUTS(outputs));
  for (size_t j = 0; j < (size_t)globals->constraint_count; j++) {
    const double *constraint_outputs = outputs + j * (1 + variable_count);
    for (int i = 0; i <= count; i++) {
      globals->constraints[j].values[i] = constraint_outputs[i];
      for (int m = 0; i > 0 && m < globals->integral_count; m++)
        globals->constraints[j].values[i] += constraint_outputs[1 + count + m] * integrals[m * (1 + count) + i];
    }
  }
  PetscFunctionReturn(0);
}

static PetscErrorCode compute_row(const GlobalUnknowns *globals, const PenalisedConstraint *constraint) {
  tensor_operator_apply(constraint->gradient, nullptr);
  return space_reduce_free_output(globals->space, constraint->row);
}

// Scales each constraint by its value plus the change that perturbations of the size of the fields and constants cause.
static PetscErrorCode scale_constraints(GlobalUnknowns *globals, const double *scales) {
  PetscFunctionBeginUser;
  PetscCall(evaluate_constraints(globals));
  for (PenalisedConstraint *constraint = globals->constraints;
       constraint < globals->constraints + globals->constraint_count; constraint++) {
    double size = fabs(constraint->values[0]), norm;
    PetscCall(compute_row(globals, constraint));
    for (int field = 0; field < globals->space->problem->field_count; field++) {
      PetscCall(VecStrideNorm(constraint->row, field, NORM_1, &norm));
      size += norm * scales[field];
    }
    for (int i = 0; i < globals->count; i++)
      size += fabs(constraint->values[1 + i] * globals->space->quadrature.global_scalars[i]);
    constraint->weight = size > 0 ? 1 / (size * size) : 1;
  }
  PetscFunctionReturn(0);
}

PetscErrorCode global_unknowns_create(SplineSpace *space, const GArray *blocks, const double *scales,
                                      GlobalUnknowns **result) {
  const Problem *problem = space->problem;
  size_t count = problem->unknown_count;
  PetscFunctionBeginUser;
  *result = nullptr;
  if (!count && !problem->constraint_count) PetscFunctionReturn(0);
  GlobalUnknowns *globals = *result = g_new(GlobalUnknowns, 1);
  *globals =
      (GlobalUnknowns){space,
                       problem->unknown_count,
                       problem->constraint_reduction_count,
                       problem->constraint_count,
                       .sum_operators = g_ptr_array_new_with_free_func((GDestroyNotify)tensor_operator_destroy),
                       .column_operators = g_ptr_array_new_with_free_func((GDestroyNotify)tensor_operator_destroy),
                       .constraints = g_new0(PenalisedConstraint, problem->constraint_count),
                       .sums = g_new0(double, 1 + count * (1 + count)),
                       .inverse = g_new0(double, count *count),
                       .null_components = g_new0(double, count)};
  for (guint i = 0; count && i < blocks->len; i++) add_block(globals, &g_array_index(blocks, LossBlock, i));
  if (count) PetscCall(VecDuplicateVecs(space->free_mask, globals->count, &globals->couplings));
  if (globals->constraint_count) PetscCall(add_constraints(globals));
  PetscCall(scale_constraints(globals, scales));
  PetscFunctionReturn(0);
}

PetscErrorCode global_unknowns_destroy(GlobalUnknowns **owner) {
  g_autofree GlobalUnknowns *globals = g_steal_pointer(owner);
  PetscFunctionBeginUser;
  if (!globals) PetscFunctionReturn(0);
  for (PenalisedConstraint *constraint = globals->constraints;
       constraint < globals->constraints + globals->constraint_count; constraint++) {
    tensor_operator_destroy(constraint->gradient);
    g_free(constraint->values);
    PetscCall(VecDestroy(&constraint->row));
  }
  if (globals->count) PetscCall(VecDestroyVecs(globals->count, &globals->couplings));
  batch_function_destroy(globals->residuals);
  tensor_operator_destroy(globals->integrals);
  g_ptr_array_unref(globals->sum_operators);
  g_ptr_array_unref(globals->column_operators);
  g_free(globals->constraints);
  g_free(globals->sums);
  g_free(globals->inverse);
  g_free(globals->null_components);
  PetscFunctionReturn(0);
}

void global_unknowns_set_frozen(GlobalUnknowns *globals, bool frozen) { globals->frozen = frozen; }

static PetscErrorCode compute_sums(GlobalUnknowns *globals) {
  PetscFunctionBeginUser;
  PetscCall(PetscArrayzero(globals->sums, count_sums(globals)));
  for (guint i = 0; i < globals->sum_operators->len; i++)
    tensor_operator_apply(globals->sum_operators->pdata[i], globals->sums);
  PetscCallMPI(
      MPI_Allreduce(MPI_IN_PLACE, globals->sums, count_sums(globals), MPI_DOUBLE, MPI_SUM, globals->space->comm));
  PetscCall(evaluate_constraints(globals));
  for (const PenalisedConstraint *constraint = globals->constraints;
       constraint < globals->constraints + globals->constraint_count; constraint++) {
    double *sum = globals->sums;
    for (int i = 0; i <= globals->count; i++)
      for (int j = i > 0; j <= globals->count; j++)
        *sum++ += constraint->weight * constraint->values[i] * constraint->values[j];
  }
  PetscFunctionReturn(0);
}

// Computes D^+ from the eigendecomposition of the diagonally scaled D.
static void compute_pseudoinverse(GlobalUnknowns *globals) {
  PetscBLASInt count = globals->count, work_size = 3 * count, info;
  const double *half_hessian = globals->sums + 1 + count;
  g_autofree double *vectors = g_new(double, (size_t)count *count), *scales = g_new(double, count),
                    *values = g_new(double, count), *work = g_new(double, work_size);
  for (size_t i = 0; i < (size_t)count; i++)
    scales[i] = half_hessian[i * (count + 1)] > 0 ? 1 / sqrt(half_hessian[i * (count + 1)]) : 0;
  for (int k = 0; k < count * count; k++) vectors[k] = half_hessian[k] * scales[k / count] * scales[k % count];
  LAPACKsyev_("V", "L", &count, vectors, &count, values, work, &work_size, &info);
  memset(globals->inverse, 0, sizeof(double) * count * count);
  memset(globals->null_components, 0, sizeof(double) * count);
  for (size_t mode = 0; !info && mode < (size_t)count; mode++) {
    const double *vector = vectors + mode * count;
    bool is_null = !(values[mode] > PROJECTION.rank_tolerance * values[count - 1]);
    for (int i = 0; is_null && i < count; i++) globals->null_components[i] += vector[i] * vector[i];
    for (int k = 0; !is_null && k < count * count; k++)
      globals->inverse[k] +=
          vector[k / count] * scales[k / count] * vector[k % count] * scales[k % count] / (2 * values[mode]);
  }
}

// Sets `image` to `factor` D^+ `rhs`, and returns its dot product with `rhs`.
static double apply_inverse(const GlobalUnknowns *globals, const double *rhs, double factor, double *image) {
  double product = 0;
  for (size_t i = 0; i < (size_t)globals->count; i++) {
    image[i] = factor * contract_dot(globals->count, globals->inverse + i * globals->count, rhs);
    product += image[i] * rhs[i];
  }
  return product;
}

// Gauss-Newton with backtracking. At a state that is not finite, the constants do not change.
PetscErrorCode global_unknowns_minimise(GlobalUnknowns *globals) {
  double *constants = globals->space->quadrature.global_scalars;
  g_autofree double *step = g_new0(double, globals->count), *previous = g_new(double, globals->count);
  PetscFunctionBeginUser;
  PetscCall(compute_sums(globals));
  for (int iteration = 0;
       globals->count && !globals->frozen && iteration < PROJECTION.max_iterations && isfinite(globals->sums[0]);
       iteration++) {
    compute_pseudoinverse(globals);
    double loss = globals->sums[0], decrease = -apply_inverse(globals, globals->sums + 1, -2, step), relative_step = 0;
    for (int i = 0; i < globals->count; i++)
      previous[i] = constants[i], relative_step = fmax(relative_step, fabs(step[i] / constants[i]));
    if (!(decrease > PROJECTION.min_decrease * loss && relative_step > PROJECTION.min_step)) break;
    for (int backtracks = 0; backtracks <= PROJECTION.max_backtracks; backtracks++) {
      for (int i = 0; i < globals->count; i++)
        constants[i] = previous[i] + (backtracks < PROJECTION.max_backtracks ? ldexp(step[i], -backtracks) : 0);
      PetscCall(compute_sums(globals));
      if (globals->sums[0] <= loss || (relative_step < PROJECTION.unchecked_step && isfinite(globals->sums[0]))) break;
    }
    if (!(globals->sums[0] < loss)) break;
  }
  PetscFunctionReturn(0);
}

PetscErrorCode global_unknowns_add_loss(GlobalUnknowns *globals, double *loss, Vec gradient) {
  PetscFunctionBeginUser;
  for (const PenalisedConstraint *constraint = globals->constraints;
       constraint < globals->constraints + globals->constraint_count; constraint++) {
    PetscCall(compute_row(globals, constraint));
    PetscCall(VecAXPY(gradient, 2 * constraint->weight * constraint->values[0], constraint->row));
    *loss += constraint->weight * constraint->values[0] * constraint->values[0];
  }
  PetscFunctionReturn(0);
}

PetscErrorCode global_unknowns_linearise(GlobalUnknowns *globals) {
  PetscFunctionBeginUser;
  if (!globals->count || globals->frozen) PetscFunctionReturn(0);
  compute_pseudoinverse(globals);
  for (int i = 0; i < globals->count; i++) {
    for (guint k = i; k < globals->column_operators->len; k += globals->count)
      tensor_operator_apply(globals->column_operators->pdata[k], nullptr);
    PetscCall(space_reduce_free_output(globals->space, globals->couplings[i]));
    for (const PenalisedConstraint *constraint = globals->constraints;
         constraint < globals->constraints + globals->constraint_count; constraint++)
      PetscCall(VecAXPY(globals->couplings[i], 2 * constraint->weight * constraint->values[1 + i], constraint->row));
  }
  PetscFunctionReturn(0);
}

PetscErrorCode global_unknowns_add_product(const GlobalUnknowns *globals, Vec direction, Vec product) {
  g_autofree double *dots = g_new(double, globals->count + 1), *changes = g_new(double, globals->count);
  PetscFunctionBeginUser;
  for (const PenalisedConstraint *constraint = globals->constraints;
       constraint < globals->constraints + globals->constraint_count; constraint++) {
    PetscCall(VecDot(constraint->row, direction, dots));
    PetscCall(VecAXPY(product, 2 * constraint->weight * dots[0], constraint->row));
  }
  if (!globals->count || globals->frozen) PetscFunctionReturn(0);
  PetscCall(VecMDot(direction, globals->count, globals->couplings, dots));
  apply_inverse(globals, dots, -1, changes);
  PetscCall(VecMAXPY(product, globals->count, changes, globals->couplings));
  PetscFunctionReturn(0);
}

PetscErrorCode global_unknowns_compute_variance(GlobalUnknowns *globals, KSP ksp, int unknown, double *variance) {
  const double *column = globals->inverse + (size_t)unknown * globals->count;
  KSPConvergedReason reason;
  Vec *work;
  PetscFunctionBeginUser;
  PetscCall(VecDuplicateVecs(globals->space->free_mask, 2, &work));
  PetscCall(VecZeroEntries(work[0]));
  PetscCall(VecMAXPY(work[0], globals->count, column, globals->couplings));
  PetscCall(KSPSolve(ksp, work[0], work[1]));
  PetscCall(KSPGetConvergedReason(ksp, &reason));
  PetscCall(VecDot(work[0], work[1], variance));
  *variance += column[unknown];
  if (globals->null_components[unknown] > PROJECTION.max_null_component || reason == KSP_DIVERGED_INDEFINITE_MAT ||
      reason == KSP_DIVERGED_DTOL || !(*variance > 0))
    *variance = INFINITY;
  PetscCall(VecDestroyVecs(2, &work));
  PetscFunctionReturn(0);
}
