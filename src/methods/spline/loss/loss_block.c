// With residuals r_e of channels c (derivatives of fields) and the Jacobian J_ec = dr_e/dc, a block contributes
//   loss          sum_e w_e integral r_e^2
//   gradient_i    sum_c integral c(phi_i) sum_e 2 w_e J_ec r_e
//   product_i     sum_c integral c(phi_i) sum_e 2 w_e J_ec sum_d J_ed d(direction).
// The integrands are built symbolically, so each is one tensor operator. The linear part of a residual with constant
// coefficients, such as u_t - lap(u), is fused into a single operand.
#include "methods/spline/loss/loss_block.h"

// The operands of an operator under construction.
typedef struct {
  SplineSpace *space;
  const LossBlock *block;
  GArray *fused_inputs, *outputs;  // of TensorOperand
} BlockOperatorBuilder;

// Returns whether `partial` is a constant, which it stores in `derivative`, and no other residual of `block` uses its
// channel.
static bool is_fusable(Graph *graph, const LossBlock *block, const ResidualPartial *partial, double *derivative) {
  int use_count = 0;
  for (guint e = 0; e < block->residuals->len; e++) {
    const GArray *partials = g_array_index(block->residuals, WeightedResidual, e).partials;
    for (guint i = 0; i < partials->len; i++)
      use_count += g_array_index(partials, ResidualPartial, i).variable == partial->variable;
  }
  return use_count == 1 && !partial->is_nonsmooth && expr_is_constant(graph, partial->derivative, derivative);
}

// Returns residual `index` for FIELD_ROLE_STATE, and its directional derivative for FIELD_ROLE_DIRECTION.
static Expr build_residual(BlockOperatorBuilder *builder, guint index, FieldRole role) {
  const Problem *problem = builder->space->problem;
  Graph *graph = problem->graph;
  const WeightedResidual *residual = &g_array_index(builder->block->residuals, WeightedResidual, index);
  Expr zero = expr_constant(graph, 0), fused = zero, remainder = role == FIELD_ROLE_STATE ? residual->value : zero;
  for (guint i = 0; i < residual->partials->len; i++) {
    const ResidualPartial *partial = &g_array_index(residual->partials, ResidualPartial, i);
    double derivative;
    if (is_fusable(graph, builder->block, partial, &derivative)) {
      fused = expr_auxiliary_field(graph, AUXILIARY_TEMPORARY, (int)index);
      TensorOperand operand =
          halo_create_input(builder->space->inputs[role], &builder->block->patch, partial->channel, fused);
      operand.factor = derivative;
      g_array_append_val(builder->fused_inputs, operand);
      if (role == FIELD_ROLE_STATE) remainder = expr_substitute_constant(graph, remainder, partial->variable, 0);
    } else if (role != FIELD_ROLE_STATE) {
      remainder =
          expr_add(graph, remainder,
                   expr_multiply(graph, partial->derivative, channel_get_role_variable(graph, partial->channel, role)));
    }
  }
  return expr_add(graph, fused, remainder);
}

static void add_output(Graph *graph, TensorOperand operand, GArray *outputs) {
  for (guint i = 0; i < outputs->len && operand.factor == 0; i++) {
    TensorOperand *existing = &g_array_index(outputs, TensorOperand, i);
    if (existing->factor != 0 || existing->array != operand.array ||
        memcmp(existing->tables, operand.tables, sizeof operand.tables) != 0)
      continue;
    existing->node = expr_add(graph, existing->node, operand.node);
    return;
  }
  g_array_append_val(outputs, operand);
}

static void add_adjoint_outputs(BlockOperatorBuilder *builder, const WeightedResidual *residual, Expr value) {
  Graph *graph = builder->space->problem->graph;
  Expr weighted = expr_multiply(graph, expr_constant(graph, 2 * residual->weight), value);
  for (guint i = 0; i < residual->partials->len; i++) {
    const ResidualPartial *partial = &g_array_index(residual->partials, ResidualPartial, i);
    double derivative = 0;
    Expr node = is_fusable(graph, builder->block, partial, &derivative)
                    ? value
                    : expr_multiply(graph, partial->derivative, weighted);
    TensorOperand operand = halo_create_output(builder->space->output, &builder->block->patch, partial->channel, node);
    operand.factor = 2 * residual->weight * derivative;
    add_output(graph, operand, builder->outputs);
  }
}

// Creates the gradient operator for FIELD_ROLE_STATE, and the product operator for FIELD_ROLE_DIRECTION.
static TensorOperator *create_operator(SplineSpace *space, const LossBlock *block, FieldRole role) {
  g_autoptr(GArray) fused_inputs = g_array_new(false, false, sizeof(TensorOperand)),
                    outputs = g_array_new(false, false, sizeof(TensorOperand));
  g_autoptr(GArray) squares = g_array_new(false, false, sizeof(Expr));
  BlockOperatorBuilder builder = {space, block, fused_inputs, outputs};
  for (guint e = 0; e < block->residuals->len; e++) {
    Expr value = build_residual(&builder, e, role);
    add_adjoint_outputs(&builder, &g_array_index(block->residuals, WeightedResidual, e), value);
    if (role == FIELD_ROLE_STATE) expr_append_square(space->problem->graph, value, squares);
  }
  return halo_create_operator(space->problem->graph, &block->patch, space->inputs, fused_inputs, outputs,
                              (int)squares->len, (Expr *)squares->data);
}

TensorOperator *loss_block_create_adjoint(SplineSpace *space, const LossBlock *block, const Expr *values) {
  g_autoptr(GArray) outputs = g_array_new(false, false, sizeof(TensorOperand));
  BlockOperatorBuilder builder = {space, block, nullptr, outputs};
  for (guint e = 0; e < block->residuals->len; e++)
    add_adjoint_outputs(&builder, &g_array_index(block->residuals, WeightedResidual, e), values[e]);
  return space_create_operator(space, &block->patch, outputs, 0, nullptr);
}

static bool is_same_channel(Channel a, Channel b) {
  return a.field == b.field && a.order == b.order && !memcmp(a.axes, b.axes, a.order * sizeof *a.axes);
}

void loss_block_add_coupling(Graph *graph, LossBlock *block, ChannelCoupling coupling) {
  for (guint i = 0; i < block->couplings->len; i++) {
    ChannelCoupling *existing = &g_array_index(block->couplings, ChannelCoupling, i);
    if (!is_same_channel(existing->a, coupling.a) || !is_same_channel(existing->b, coupling.b)) continue;
    existing->density = expr_add(graph, existing->density, coupling.density);
    return;
  }
  g_array_append_val(block->couplings, coupling);
}

static void add_couplings(Graph *graph, LossBlock *block, const WeightedResidual *residual) {
  const ResidualPartial *partials = (const ResidualPartial *)residual->partials->data;
  for (guint i = 0; i < residual->partials->len; i++)
    for (guint j = i; j < residual->partials->len; j++) {
      bool swap = partials[i].channel.field > partials[j].channel.field;
      Expr weighted =
          expr_multiply(graph, expr_constant(graph, (i == j ? 1 : 2) * residual->weight), partials[i].derivative);
      loss_block_add_coupling(graph, block,
                              (ChannelCoupling){partials[swap ? j : i].channel, partials[swap ? i : j].channel,
                                                expr_multiply(graph, weighted, partials[j].derivative)});
    }
}

void loss_block_compile(SplineSpace *space, LossBlock *block) {
  for (guint e = 0; e < block->residuals->len; e++)
    add_couplings(space->problem->graph, block, &g_array_index(block->residuals, WeightedResidual, e));
  block->gradient = create_operator(space, block, FIELD_ROLE_STATE);
  block->product = create_operator(space, block, FIELD_ROLE_DIRECTION);
}

void loss_block_clear(void *data) {
  LossBlock *block = data;
  for (guint e = 0; e < block->residuals->len; e++)
    g_array_unref(g_array_index(block->residuals, WeightedResidual, e).partials);
  g_array_unref(block->residuals);
  g_array_unref(block->couplings);
  tensor_operator_destroy(block->gradient);
  tensor_operator_destroy(block->product);
}

PetscErrorCode loss_block_compute_means(SplineSpace *space, const LossBlock *block, const GArray *nodes, double *means,
                                        int *nonfinite, GString *location) {
  int count = (int)nodes->len;
  g_autoptr(GArray) integrands = g_array_copy((GArray *)nodes);
  g_autofree double *integrals = g_new0(double, count + 1);
  PetscFunctionBeginUser;
  g_array_append_vals(integrands, &(Expr){expr_constant(space->problem->graph, 1)}, 1);
  TensorOperator *op = space_create_operator(space, &block->patch, nullptr, count + 1, (Expr *)integrands->data);
  tensor_operator_apply(op, integrals);
  if (nonfinite) PetscCall(space_find_nonfinite(space, op, nonfinite, location));
  tensor_operator_destroy(op);
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, integrals, count + 1, MPI_DOUBLE, MPI_SUM, space->comm));
  for (int i = 0; i < count; i++) means[i] = integrals[count] > 0 ? integrals[i] / integrals[count] : 0;
  PetscFunctionReturn(0);
}
