#include "methods/pinn/loss/residual_compiler.h"

#include "expr/auxiliary.h"
#include "methods/pinn/loss/operators.h"
#include "network/cpu/residual_evaluator.h"

// The state of rewriting the residuals in terms of the networks' output jets.
typedef struct {
  ResidualProgram *program;
  const Problem *problem;
  const double *unknown_scales;
  Expr *residuals;
  GArray *data, *leaves;  // of Expr
} ResidualCompiler;

static Expr get_leaf_expression(const Problem *problem, int leaf) {
  return expr_auxiliary_field(problem->graph, AUXILIARY_NETWORK_JET, leaf);
}

static Expr apply_operator(Graph *graph, DifferentialOperator sum, Expr e, AxisPlane side) {
  const int only_axis = expr_uses_fields(graph, e) ? EXPR_MANY_AXES : expr_get_only_axis(graph, e);
  Expr total = expr_constant(graph, 0);
  for (const PartialDerivative *d = sum.derivatives; d < sum.derivatives + sum.count; d++) {
    // With a thousand inputs, nearly all of a million derivatives are plainly zero.
    if (d->order > 0 && only_axis != EXPR_MANY_AXES && only_axis != d->directions[0]) continue;
    const Expr derivative = expr_differentiate_by_channel(graph, e, channel_from_derivative(0, *d));
    total = expr_add(graph, total, expr_multiply(graph, expr_constant(graph, d->coefficient), derivative));
  }
  return side.axis < 0 ? total : expr_restrict_to_side(graph, total, side);
}

// Appends the input jets to the data, leaving out the zeros before and after each channel's span.
static void add_inputs(ResidualCompiler *compiler, EvaluationSite site, const Jet *jet, InputSpan *spans) {
  Graph *graph = compiler->problem->graph;
  g_autofree Expr *row = g_new(Expr, site.ansatz->input_count);
  for (int c = 0; c < jet->channel_count; c++) {
    int first = 0, end = site.ansatz->input_count;
    for (int i = 0; i < end; i++) row[i] = apply_operator(graph, jet->channels[c], site.ansatz->inputs[i], site.side);
    while (end > 0 && expr_is_zero(graph, row[end - 1])) end--;
    while (first < end && expr_is_zero(graph, row[first])) first++;
    spans[c] = (InputSpan){first, end - first};
    g_array_append_vals(compiler->data, row + first, end - first);
  }
}

static NetworkUse *find_use(ResidualCompiler *compiler, EvaluationSite site, const Network *network,
                            const GArray *usages, guint first_use) {
  GArray *uses = compiler->program->uses;
  for (guint i = first_use; i < uses->len; i++)
    if (g_array_index(uses, NetworkUse, i).network == network) return &g_array_index(uses, NetworkUse, i);
  NetworkUse use = {network, operator_usages_create_jet(usages), .weight_offset = -1,
                    .first_input = compiler->data->len, .first_leaf = compiler->leaves->len};
  use.spans = g_new(InputSpan, use.jet->channel_count);
  add_inputs(compiler, site, use.jet, use.spans);
  use.leaf_count = network_get_shape(network)->output_count * use.jet->channel_count;
  for (int i = 0; i < use.leaf_count; i++)
    g_array_append_vals(compiler->leaves, &(Expr){get_leaf_expression(compiler->problem, use.first_leaf + i)}, 1);
  g_array_append_val(uses, use);
  return &g_array_index(uses, NetworkUse, uses->len - 1);
}

// The jet's channel that stands for a derivative of an output within `sum` applied to a field, or -1 for none. The
// sum's own derivatives all have the same factor there, so the first stands for the whole sum and the others drop out.
static int find_channel_in_sum(const Jet *jet, DifferentialOperator sum, PartialDerivative derivative) {
  for (int i = 0; i < sum.count; i++) {
    derivative.coefficient = sum.derivatives[i].coefficient;
    if (operator_is_equal((DifferentialOperator){1, &derivative}, (DifferentialOperator){1, &sum.derivatives[i]}))
      return i == 0 ? jet_find_channel(jet, sum) : -1;
  }
  derivative.coefficient = 1;
  return jet_find_channel(jet, (DifferentialOperator){1, &derivative});
}

// A usage's sum, in terms of the data and the leaves.
static Expr express_usage(ResidualCompiler *compiler, EvaluationSite site, const GArray *usages,
                          const OperatorUsage *usage, guint first_use) {
  const Problem *problem = compiler->problem;
  Graph *graph = problem->graph;
  const Expr e =
      apply_operator(graph, usage->sum, site.ansatz->fields[auxiliary_get_source_field(usage->field)], site.side);
  const int outputs = network_get_shape(site.ansatz->networks[0])->output_count;
  g_auto(VariableSet) leaves = variable_set_collect(graph, 1, &e);
  for (int i = 0; i < leaves.count; i++) {
    const Channel channel = leaves.channels[i];
    const int output = auxiliary_get_index(AUXILIARY_NETWORK_OUTPUT, channel.field);
    const NetworkUse *use = find_use(compiler, site, site.ansatz->networks[output / outputs], usages, first_use);
    const int c = find_channel_in_sum(use->jet, usage->sum, derivative_from_channel(channel));
    leaves.images[i] =
        c < 0 ? expr_constant(graph, 0)
              : get_leaf_expression(problem, use->first_leaf + output % outputs * use->jet->channel_count + c);
  }
  return variable_set_substitute(graph, leaves, e);
}

static void rewrite_residual(ResidualCompiler *compiler, EvaluationSite site, const GArray *usages, int residual,
                             guint first_use) {
  Graph *graph = compiler->problem->graph;
  g_autoptr(GArray) from = g_array_new(false, false, sizeof(Expr)), to = g_array_new(false, false, sizeof(Expr));
  for (guint i = 0; i < usages->len; i++) {
    const OperatorUsage *usage = &g_array_index(usages, OperatorUsage, i);
    for (int k = 0; usage->root == residual && k < usage->sum.count; k++) {
      const Expr leaf = expr_channel(graph, channel_from_derivative(usage->field, usage->sum.derivatives[k]));
      const Expr image = k == 0 ? express_usage(compiler, site, usages, usage, first_use) : expr_constant(graph, 0);
      g_array_append_val(from, leaf);
      g_array_append_val(to, image);
    }
  }
  compiler->residuals[residual] =
      expr_substitute(graph, compiler->residuals[residual], from->len, (Expr *)from->data, (Expr *)to->data);
}

// The fields that share networks share a jet.
static void rewrite_site(ResidualCompiler *compiler, EvaluationSite site, int first_field) {
  const int fields_per_network = network_get_shape(site.ansatz->networks[0])->output_count,
            residual_count = compiler->program->residual_count;
  for (int field = 0; field < compiler->problem->field_count; field += fields_per_network) {
    g_autoptr(GArray) usages = operator_usages_find(compiler->problem->graph, residual_count, compiler->residuals,
                                                    first_field + field, fields_per_network);
    const guint first_use = compiler->program->uses->len;
    for (int residual = 0; residual < residual_count; residual++)
      rewrite_residual(compiler, site, usages, residual, first_use);
  }
}

static void mark_trained(ResidualProgram *program, const Ansatz *ansatz, NetworkRange trained) {
  for (int k = trained.first; k < trained.first + trained.count; k++) {
    for (guint i = 0; i < program->uses->len; i++) {
      NetworkUse *use = &g_array_index(program->uses, NetworkUse, i);
      if (use->network == ansatz->networks[k]) use->weight_offset = program->trained_weight_count;
    }
    program->trained_weight_count += network_get_weight_count(ansatz->networks[k]);
  }
  program->trained_unknown_count = ansatz_count_unknowns(ansatz, trained);
}

// The residuals, then their partial derivatives by the outputs of trained networks, as far as those are not zero.
static GArray *list_results(ResidualCompiler *compiler) {
  ResidualProgram *program = compiler->program;
  Graph *graph = compiler->problem->graph;
  GArray *results = g_array_new(false, false, sizeof(Expr));
  g_array_append_vals(results, compiler->residuals, program->residual_count);
  g_autofree Expr *partials = g_new(Expr, program->leaf_count);
  int *indices = program->partial_indices = g_new(int, program->residual_count * program->leaf_count);
  for (int residual = 0; residual < program->residual_count; residual++) {
    expr_compute_gradient(graph, compiler->residuals[residual], program->leaf_count, (Expr *)compiler->leaves->data,
                          partials);
    for (guint i = 0; i < program->uses->len; i++) {
      const NetworkUse *use = &g_array_index(program->uses, NetworkUse, i);
      for (int leaf = use->first_leaf; leaf < use->first_leaf + use->leaf_count; leaf++, indices++) {
        *indices = use->weight_offset < 0 || expr_is_zero(graph, partials[leaf]) ? -1 : (int)results->len;
        if (*indices >= 0) g_array_append_val(results, partials[leaf]);
      }
    }
    for (int k = 0; program->first_unknown + k < program->leaf_count; k++, indices++) {
      const Expr partial = partials[program->first_unknown + k];
      *indices = k >= program->trained_unknown_count || expr_is_zero(graph, partial) ? -1 : (int)results->len;
      if (*indices >= 0)
        g_array_append_vals(
            results, &(Expr){expr_multiply(graph, expr_constant(graph, compiler->unknown_scales[k]), partial)}, 1);
    }
  }
  return results;
}

// Appends to the data the largest parts of the results that vary with the point but not with the weights.
static void hoist_invariant_subexpressions(const Graph *graph, const GArray *results, GArray *data) {
  g_autoptr(GArray) nodes = expr_collect_nodes(graph, results->len, (Expr *)results->data);
  g_autofree bool *is_needed = g_new0(bool, graph_get_node_count(graph));
  for (guint i = 0; i < results->len; i++) is_needed[g_array_index(results, Expr, i)] = true;
  for (guint i = 0; i < nodes->len; i++) {
    Expr operands[3];
    const Expr node = g_array_index(nodes, Expr, i);
    const int count = expr_uses_fields(graph, node) ? expr_get_operands(graph, node, operands) : 0;
    for (int k = 0; k < count; k++) is_needed[operands[k]] = true;
  }
  for (guint i = 0; i < nodes->len; i++) {
    const Expr node = g_array_index(nodes, Expr, i);
    if (is_needed[node] && !expr_uses_fields(graph, node) && !expr_is_constant(graph, node, nullptr))
      g_array_append_val(data, node);
  }
}

static void compile_programs(ResidualCompiler *compiler) {
  ResidualProgram *program = compiler->program;
  Graph *graph = compiler->problem->graph;
  g_autoptr(GArray) results = list_results(compiler);
  const int first_argument = compiler->data->len;
  hoist_invariant_subexpressions(graph, results, compiler->data);
  program->data_count = compiler->data->len;
  program->data =
      program_compile_on_axes(graph, program->coordinate_count, program->data_count, (Expr *)compiler->data->data);
  g_array_append_vals(compiler->data, compiler->leaves->data, program->leaf_count);
  const Expr *arguments = &g_array_index(compiler->data, Expr, first_argument);
  const int count = compiler->data->len - first_argument;
  program->first_argument = first_argument;
  program->residuals = program_compile(graph, count, arguments, program->residual_count, (Expr *)results->data);
  program->linearisation = program_compile(graph, count, arguments, results->len, (Expr *)results->data);
  program->result_count = (int)results->len;
}

ResidualProgram *ansatz_compile_residuals(const Ansatz *ansatz, EvaluationSite second_site, NetworkRange trained,
                                          int extra_axis_count, int residual_count, const Expr *residuals) {
  const Problem *problem = ansatz->problem;
  ResidualProgram *program = g_new(ResidualProgram, 1);
  *program = (ResidualProgram){.coordinate_count = problem->axis_count + extra_axis_count,
                               .residual_count = residual_count,
                               .unknowns = ansatz->unknowns,
                               .uses = g_array_new(false, false, sizeof(NetworkUse))};
  g_autofree Expr *rewritten = g_memdup2(residuals, residual_count * sizeof *residuals);
  g_autoptr(GArray) data = g_array_new(false, false, sizeof(Expr)), leaves = g_array_new(false, false, sizeof(Expr));
  ResidualCompiler compiler = {program, problem, ansatz->unknown_scales, rewritten, data, leaves};
  rewrite_site(&compiler, (EvaluationSite){ansatz, SAME_SITE.side}, 0);
  rewrite_site(&compiler, (EvaluationSite){second_site.ansatz ? second_site.ansatz : ansatz, second_site.side},
               auxiliary_get_id(AUXILIARY_FIELD_COPY, 0));
  mark_trained(program, ansatz, trained);
  program->first_unknown = leaves->len;
  for (int k = 0; k < problem->unknown_count; k++) g_array_append_val(leaves, problem->unknowns[k].leaf);
  program->leaf_count = leaves->len;
  compile_programs(&compiler);
  return program;
}

ResidualBatchSpec ansatz_describe_batch(const Ansatz *ansatz, NetworkRange trained, int group_count,
                                        const ResidualGroup *groups) {
  return (ResidualBatchSpec){group_count, trained.count, groups, ansatz->networks + trained.first,
                             ansatz_count_weights(ansatz, trained)};
}

void ansatz_evaluate(const Ansatz *ansatz, int count, double *const *coordinates, int expression_count,
                     const Expr *expressions, double *const *values) {
  if (count == 0) return;
  g_autoptr(ResidualProgram) program =
      ansatz_compile_residuals(ansatz, SAME_SITE, (NetworkRange){}, 0, expression_count, expressions);
  residual_program_evaluate(program, count, coordinates, values);
}
