// Groups the penalised terms of a window into blocks by patch, and sums the contributions of the blocks and the
// constraints.
#include "methods/spline/loss/objective.h"

#include <math.h>

#include "methods/spline/loss/residual_scaling.h"

constexpr double CONSTRAINT_MASS_SHIFT = 1e-5;  // relative to the mean square of a field over its scale

static LossBlock *find_or_create_block(SplineObjective *objective, const Condition *condition) {
  GridPatch patch = space_get_condition_patch(objective->space, condition);
  for (guint i = 0; i < objective->blocks->len; i++) {
    LossBlock *block = objective_get_block(objective, i);
    if (block->kind == condition->term.kind && !memcmp(block->patch.points, patch.points, sizeof patch.points))
      return block;
  }
  LossBlock block = {condition->term.kind, patch, g_array_new(false, false, sizeof(WeightedResidual)),
                     .couplings = g_array_new(false, false, sizeof(ChannelCoupling))};
  g_array_append_val(objective->blocks, block);
  return objective_get_block(objective, objective->blocks->len - 1);
}

static bool has_constant_couplings(const Problem *problem, const LossBlock *block) {
  for (guint i = 0; i < block->couplings->len; i++)
    if (expr_depends_on_state(problem, g_array_index(block->couplings, ChannelCoupling, i).density)) return false;
  return true;
}

// The preconditioners omit the constraints, without which an eigenfunction is a null vector. A small multiple of the
// mass matrix keeps the assembled matrix definite.
static void add_mass_shift(SplineObjective *objective) {
  const SplineSpace *space = objective->space;
  double volume = 1;
  for (int axis = 0; axis < space->window->axis_count; axis++) volume *= basis_get_length(&space->window->bases[axis]);
  for (Channel value = {}; space->problem->constraint_count && value.field < space->problem->field_count; value.field++)
    loss_block_add_coupling(
        space->problem->graph, objective_get_block(objective, 0),
        (ChannelCoupling){
            value, value,
            expr_mask_to_domain(space->problem, expr_constant(space->problem->graph,
                                                              CONSTRAINT_MASS_SHIFT /
                                                                  (volume * pow(objective->scales[value.field], 2))))});
}

PetscErrorCode objective_create(SplineSpace *space, Vec x, SplineObjective **result) {
  const Problem *problem = space->problem;
  SplineObjective *objective = *result = g_new(SplineObjective, 1);
  PetscFunctionBeginUser;
  *objective = (SplineObjective){space, g_array_new(false, false, sizeof(LossBlock)),
                                 g_new(double, problem->field_count), .is_linear = true};
  g_array_set_clear_func(objective->blocks, loss_block_clear);
  for (guint i = 0; i < space->conditions->list->len; i++) {
    const Condition *condition = &g_array_index(space->conditions->list, Condition, i);
    if (condition->strong_field >= 0) continue;
    Expr value = condition->term.residual;
    WeightedResidual residual = {value,
                                 residual_linearise(problem->graph, value, problem->field_count),
                                 1,
                                 condition->term.origin,
                                 condition->part,
                                 condition->part_field};
    g_array_append_val(find_or_create_block(objective, condition)->residuals, residual);
  }
  PetscCall(space_gather(space, FIELD_ROLE_STATE, x));
  PetscCall(residual_scaling_compute_weights(space, objective->blocks, x, objective->scales));
  for (guint i = 0; i < objective->blocks->len; i++) {
    loss_block_compile(space, objective_get_block(objective, i));
    objective->is_linear &= has_constant_couplings(problem, objective_get_block(objective, i));
  }
  add_mass_shift(objective);
  PetscCall(global_unknowns_create(space, objective->blocks, objective->scales, &objective->globals));
  objective->is_linear &= !objective->globals;
  PetscFunctionReturn(0);
}

PetscErrorCode objective_destroy(SplineObjective **owner) {
  g_autofree SplineObjective *objective = g_steal_pointer(owner);
  if (!objective) return 0;
  g_array_unref(objective->blocks);
  g_free(objective->scales);
  return global_unknowns_destroy(&objective->globals);
}

PetscErrorCode objective_evaluate(SplineObjective *objective, Vec x, double *loss, Vec gradient) {
  SplineSpace *space = objective->space;
  double sums[TERM_KIND_COUNT + LOSS_PART_COUNT] = {};
  PetscFunctionBeginUser;
  PetscCall(space_gather(space, FIELD_ROLE_STATE, x));
  if (objective->globals) PetscCall(global_unknowns_minimise(objective->globals));
  for (guint i = 0; i < objective->blocks->len; i++) {
    const LossBlock *block = objective_get_block(objective, i);
    g_autofree double *squares = g_new0(double, block->residuals->len);
    tensor_operator_apply(block->gradient, squares);
    for (guint e = 0; e < block->residuals->len; e++) {
      const WeightedResidual *residual = &g_array_index(block->residuals, WeightedResidual, e);
      sums[block->kind] += residual->weight * squares[e];
      sums[TERM_KIND_COUNT + residual->part] += residual->weight * squares[e];
    }
  }
  PetscCall(space_reduce_free_output(space, gradient));
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, sums, G_N_ELEMENTS(sums), MPI_DOUBLE, MPI_SUM, space->comm));
  PetscCall(PetscArraycpy(objective->kind_losses, sums, TERM_KIND_COUNT));
  PetscCall(PetscArraycpy(objective->part_losses, sums + TERM_KIND_COUNT, LOSS_PART_COUNT));
  *loss = 0;
  for (int kind = 0; kind < TERM_KIND_COUNT; kind++) *loss += sums[kind];
  objective->constraint_loss = 0;
  if (objective->globals)
    PetscCall(global_unknowns_add_loss(objective->globals, &objective->constraint_loss, gradient));
  *loss += objective->constraint_loss;
  PetscFunctionReturn(0);
}

PetscErrorCode objective_apply_hessian(SplineObjective *objective, Vec direction, Vec product) {
  PetscFunctionBeginUser;
  PetscCall(space_gather(objective->space, FIELD_ROLE_DIRECTION, direction));
  for (guint i = 0; i < objective->blocks->len; i++)
    tensor_operator_apply(objective_get_block(objective, i)->product, nullptr);
  PetscCall(space_reduce_free_output(objective->space, product));
  if (objective->globals) PetscCall(global_unknowns_add_product(objective->globals, direction, product));
  PetscFunctionReturn(0);
}

static PetscErrorCode check_residual(SplineSpace *space, const LossBlock *block, const WeightedResidual *residual,
                                     GString *message) {
  g_autoptr(GArray) nodes = g_array_new(false, false, sizeof(Expr));
  g_autoptr(GString) location = g_string_new(nullptr);
  g_autofree double *means = g_new(double, residual->partials->len + 1);
  int nonfinite = -1;
  PetscFunctionBeginUser;
  residual_append_squares(space->problem->graph, residual->value, residual->partials, nodes);
  PetscCall(loss_block_compute_means(space, block, nodes, means, &nonfinite, location));
  if (nonfinite >= 0)
    g_string_printf(message, "%s %s at %s", residual->origin,
                    nonfinite ? "has no finite derivative in the fields" : "is not finite", location->str);
  PetscFunctionReturn(0);
}

PetscErrorCode objective_describe_nonfinite(SplineObjective *objective, GString *message) {
  PetscFunctionBeginUser;
  for (guint i = 0; i < objective->blocks->len; i++) {
    const LossBlock *block = objective_get_block(objective, i);
    for (guint e = 0; e < block->residuals->len && !message->len; e++)
      PetscCall(
          check_residual(objective->space, block, &g_array_index(block->residuals, WeightedResidual, e), message));
  }
  if (!message->len) g_string_assign(message, "the loss is too large for double precision");
  PetscFunctionReturn(0);
}
