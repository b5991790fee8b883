#include "methods/pinn/ansatz/ansatz.h"

#include <string.h>

#include "expr/auxiliary.h"

Ansatz *ansatz_create(const Problem *problem, int input_count, int network_count) {
  Ansatz *ansatz = g_new(Ansatz, 1);
  *ansatz = (Ansatz){.problem = problem,
                     .precision = PRECISION_DOUBLE,
                     .input_count = input_count,
                     .inputs = g_new(Expr, input_count),
                     .fields = g_new(Expr, problem->field_count),
                     .network_count = network_count,
                     .networks = g_new0(Network *, network_count),
                     .unknowns = g_new0(double, problem->unknown_count),
                     .unknown_scales = g_new0(double, problem->unknown_count)};
  return ansatz;
}

void ansatz_destroy(Ansatz *ansatz) {
  if (!ansatz) return;
  for (int k = 0; k < ansatz->network_count; k++) network_destroy(ansatz->networks[k]);
  g_free(ansatz->networks);
  g_free(ansatz->unknowns);
  g_free(ansatz->unknown_scales);
  g_free(ansatz->inputs);
  g_free(ansatz->fields);
  g_free(ansatz);
}

Expr ansatz_get_output(const Problem *problem, int output) {
  return expr_auxiliary_field(problem->graph, AUXILIARY_NETWORK_OUTPUT, output);
}

NetworkRange ansatz_get_all_networks(const Ansatz *ansatz) { return (NetworkRange){0, ansatz->network_count}; }

int ansatz_count_unknowns(const Ansatz *ansatz, NetworkRange range) {
  return range.first == 0 && range.count > 0 ? ansatz->problem->unknown_count : 0;
}

int ansatz_count_weights(const Ansatz *ansatz, NetworkRange range) {
  int count = ansatz_count_unknowns(ansatz, range);
  for (int k = range.first; k < range.first + range.count; k++) count += network_get_weight_count(ansatz->networks[k]);
  return count;
}

void ansatz_get_weights(const Ansatz *ansatz, NetworkRange range, double *weights) {
  for (int k = range.first; k < range.first + range.count; k++) {
    const int count = network_get_weight_count(ansatz->networks[k]);
    memcpy(weights, network_get_weights(ansatz->networks[k]), count * sizeof *weights);
    weights += count;
  }
  for (int k = 0; k < ansatz_count_unknowns(ansatz, range); k++)
    weights[k] = ansatz->unknowns[k] / ansatz->unknown_scales[k];
}

void ansatz_set_weights(const Ansatz *ansatz, NetworkRange range, const double *weights) {
  for (int k = range.first; k < range.first + range.count; k++) {
    network_set_weights(ansatz->networks[k], weights);
    weights += network_get_weight_count(ansatz->networks[k]);
  }
  for (int k = 0; k < ansatz_count_unknowns(ansatz, range); k++)
    ansatz->unknowns[k] = weights[k] * ansatz->unknown_scales[k];
}

static Expr build_activation(Graph *graph, Activation activation, Expr z) {
  const Expr one = expr_constant(graph, 1), two = expr_constant(graph, 2);
  switch (activation) {
    case ACTIVATION_TANH:
      return EXPR_APPLY(graph, TANH, z);
    case ACTIVATION_SIN:
      return EXPR_APPLY(graph, SIN, z);
    case ACTIVATION_SIGMOID:
      return expr_divide(graph, expr_add(graph, one, EXPR_APPLY(graph, TANH, expr_divide(graph, z, two))), two);
    default:
      return EXPR_APPLY(graph, LOG, expr_multiply(graph, two, EXPR_APPLY(graph, COSH, z)));
  }
}

static void append_outputs(const Ansatz *ansatz, const Network *network, GArray *outputs) {
  Graph *graph = ansatz->problem->graph;
  const NetworkShape *shape = network_get_shape(network);
  const double *weight = network_get_weights(network);
  g_autofree Expr *layer = g_memdup2(ansatz->inputs, shape->input_count * sizeof *layer);
  for (int l = 0, fan_in = shape->input_count; l <= shape->depth; l++) {
    const int fan_out = l < shape->depth ? shape->widths[l] : shape->output_count;
    const bool has_skip = shape->architecture == ARCHITECTURE_RESNET && l > 0 && l < shape->depth && fan_in == fan_out;
    g_autofree Expr *previous = layer;
    layer = g_new(Expr, fan_out);
    for (int j = 0; j < fan_out; j++) {
      Expr z = expr_constant(graph, weight[fan_out * fan_in + j]);
      for (int i = 0; i < fan_in; i++)
        z = expr_add(graph, z, expr_multiply(graph, expr_constant(graph, weight[j * fan_in + i]), previous[i]));
      layer[j] = l < shape->depth ? build_activation(graph, shape->activation, z) : z;
      if (has_skip) layer[j] = expr_add(graph, layer[j], previous[j]);
    }
    weight += (size_t)fan_out * (fan_in + 1), fan_in = fan_out;
  }
  g_array_append_vals(outputs, layer, shape->output_count);
}

Expr *ansatz_inline_weights(const Ansatz *ansatz) {
  const Problem *problem = ansatz->problem;
  g_autoptr(GArray) outputs = g_array_new(FALSE, FALSE, sizeof(Expr));
  for (int k = 0; k < ansatz->network_count; k++) append_outputs(ansatz, ansatz->networks[k], outputs);
  g_autofree Expr *variables = g_new(Expr, outputs->len);
  Expr *formulas = g_new(Expr, problem->field_count);
  for (guint i = 0; i < outputs->len; i++) variables[i] = ansatz_get_output(problem, i);
  for (int field = 0; field < problem->field_count; field++)
    formulas[field] =
        expr_substitute(problem->graph, ansatz->fields[field], outputs->len, variables, (Expr *)outputs->data);
  return formulas;
}

void ansatz_describe(const Ansatz *ansatz, GString *text) {
  const NetworkShape *shape = network_get_shape(ansatz->networks[0]);
  if (ansatz->network_count > 1) g_string_append_printf(text, "%d ", ansatz->network_count);
  g_string_append_printf(text, "network%s %d", ansatz->network_count > 1 ? "s" : "", shape->input_count);
  for (int l = 0; l < shape->depth; l++) g_string_append_printf(text, "-%d", shape->widths[l]);
  g_string_append_printf(text, "-%d", shape->output_count);
}

// The expressions are stored as text with one line per node: `constant 0.5`, `axis 0`, `output 1`, or an operation
// followed by the zero-based line numbers of its operands, as in `* 0 2`. Lines such as `input 3` and `field 7` then
// identify the roots.

static void append_node(const Problem *problem, Expr e, const int *lines, GString *text) {
  char digits[G_ASCII_DTOSTR_BUF_SIZE];
  double value;
  int axis;
  Channel channel;
  Expr operands[3];
  if (expr_is_constant(problem->graph, e, &value))
    g_string_append_printf(text, "constant %s", g_ascii_dtostr(digits, sizeof digits, value));
  else if (expr_is_axis(problem->graph, e, &axis))
    g_string_append_printf(text, "axis %d", axis);
  else if (expr_is_channel(problem->graph, e, &channel))
    g_string_append_printf(text, "output %d", auxiliary_get_index(AUXILIARY_NETWORK_OUTPUT, channel.field));
  else
    g_string_append(text, operation_info[expr_get_operation(problem->graph, e)].name);
  const int count = expr_get_operands(problem->graph, e, operands);
  for (int k = 0; k < count; k++) g_string_append_printf(text, " %d", lines[operands[k]]);
  g_string_append_c(text, '\n');
}

static char *serialize_formulas(const Ansatz *ansatz) {
  const Problem *problem = ansatz->problem;
  g_autoptr(GArray) roots = g_array_new(FALSE, FALSE, sizeof(Expr));
  g_array_append_vals(roots, ansatz->inputs, ansatz->input_count);
  g_array_append_vals(roots, ansatz->fields, problem->field_count);
  g_autoptr(GArray) nodes = expr_collect_nodes(problem->graph, roots->len, (Expr *)roots->data);
  g_autofree int *lines = g_new(int, graph_get_node_count(problem->graph));
  GString *text = g_string_new(nullptr);
  for (guint i = 0; i < nodes->len; i++) {
    lines[g_array_index(nodes, Expr, i)] = i;
    append_node(problem, g_array_index(nodes, Expr, i), lines, text);
  }
  for (int i = 0; i < (int)roots->len; i++)
    g_string_append_printf(text, "%s %d\n", i < ansatz->input_count ? "input" : "field",
                           lines[g_array_index(roots, Expr, i)]);
  return g_string_free(text, FALSE);
}

// Parses an integer in [0, bound). Returns -1 if `word` is not one.
static int parse_index(const char *word, int bound) {
  gint64 value;
  return bound > 0 && g_ascii_string_to_signed(word, 10, 0, bound - 1, &value, nullptr) ? (int)value : -1;
}

static Expr parse_operation(Graph *graph, char **words, const GArray *nodes) {
  for (Operation operation = 0; operation < OPERATION_COUNT; operation++) {
    const OperationInfo *info = &operation_info[operation];
    if (!g_str_equal(words[0], info->name) || (int)g_strv_length(words) != 1 + info->arity) continue;
    Expr operands[3] = {};
    for (int k = 0; k < info->arity; k++) {
      const int line = parse_index(words[1 + k], nodes->len);
      if (line < 0) return EXPR_NONE;
      operands[k] = g_array_index(nodes, Expr, line);
    }
    return expr_apply(graph, operation, operands);
  }
  return EXPR_NONE;
}

static Expr parse_node(const Problem *problem, int output_count, char **words, const GArray *nodes) {
  if (g_str_equal(words[0], "constant")) return expr_constant(problem->graph, g_ascii_strtod(words[1], nullptr));
  const int axis = parse_index(words[1], problem->axis_count), output = parse_index(words[1], output_count);
  if (g_str_equal(words[0], "axis")) return axis < 0 ? EXPR_NONE : expr_axis(problem->graph, axis);
  if (g_str_equal(words[0], "output")) return output < 0 ? EXPR_NONE : ansatz_get_output(problem, output);
  return parse_operation(problem->graph, words, nodes);
}

// Returns whether the text is well formed.
static bool parse_formulas(const char *text, int output_count, Ansatz *ansatz) {
  const Problem *problem = ansatz->problem;
  g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
  g_autoptr(GArray) nodes = g_array_new(FALSE, FALSE, sizeof(Expr));
  int inputs = 0, fields = 0;
  for (char **line = lines; *line && **line; line++) {
    g_auto(GStrv) words = g_strsplit(*line, " ", -1);
    if (g_strv_length(words) < 2) return false;
    const int root = parse_index(words[1], nodes->len);
    if (g_str_equal(words[0], "input") && root >= 0 && inputs < ansatz->input_count) {
      ansatz->inputs[inputs] = g_array_index(nodes, Expr, root);
      if (expr_uses_fields(problem->graph, ansatz->inputs[inputs++])) return false;
    } else if (g_str_equal(words[0], "field") && root >= 0 && fields < problem->field_count) {
      ansatz->fields[fields++] = g_array_index(nodes, Expr, root);
    } else {
      const Expr node = parse_node(problem, output_count, words, nodes);
      if (node == EXPR_NONE) return false;
      g_array_append_val(nodes, node);
    }
  }
  return inputs == ansatz->input_count && fields == problem->field_count;
}

// Indices into the attribute `layout`. All networks of an ansatz have the same shape.
enum {
  LAYOUT_NETWORKS,
  LAYOUT_INPUTS,
  LAYOUT_OUTPUTS,
  LAYOUT_DEPTH,
  LAYOUT_ARCHITECTURE,
  LAYOUT_ACTIVATION,
  LAYOUT_BITS,
  LAYOUT_LENGTH
};

PetscErrorCode ansatz_write(const Ansatz *ansatz, Hdf5Group group) {
  const NetworkShape *shape = network_get_shape(ansatz->networks[0]);
  const int layout[LAYOUT_LENGTH] = {ansatz->network_count,
                                     shape->input_count,
                                     shape->output_count,
                                     shape->depth,
                                     shape->architecture,
                                     shape->activation,
                                     ansatz->precision == PRECISION_SINGLE ? 32 : 64};
  const int count = ansatz_count_weights(ansatz, ansatz_get_all_networks(ansatz));
  g_autofree double *weights = g_new(double, count);
  g_autofree char *formulas = serialize_formulas(ansatz);
  PetscFunctionBeginUser;
  ansatz_get_weights(ansatz, ansatz_get_all_networks(ansatz), weights);
  PetscCall(hdf5_write_int_attribute(group, "layout", LAYOUT_LENGTH, layout));
  PetscCall(hdf5_write_int_attribute(group, "widths", shape->depth, shape->widths));
  PetscCall(hdf5_write_string(group, "formulas", formulas));
  PetscCall(hdf5_write_doubles(group, "end", 1, &ansatz->end_time));
  PetscCall(hdf5_write_doubles(group, "weights", count - ansatz->problem->unknown_count, weights));
  PetscFunctionReturn(0);
}

#define CHECK_STORED(condition, name) \
  PetscCheck(condition, group.comm, PETSC_ERR_USER_INPUT, "the stored network is damaged: `%s` is invalid", name)

static PetscErrorCode read_shape(const Problem *problem, Hdf5Group group, int *layout, NetworkShape *shape) {
  int64_t stored_count;
  PetscFunctionBeginUser;
  PetscCall(hdf5_read_int_attribute(group, "layout", LAYOUT_LENGTH, layout));
  const int64_t outputs = (int64_t)layout[LAYOUT_NETWORKS] * layout[LAYOUT_OUTPUTS];
  CHECK_STORED(layout[LAYOUT_OUTPUTS] == 1 || layout[LAYOUT_OUTPUTS] == problem->field_count, "layout");
  CHECK_STORED(outputs == problem->field_count || outputs == 2 * problem->field_count, "layout");
  CHECK_STORED(layout[LAYOUT_INPUTS] > 0 && layout[LAYOUT_DEPTH] > 0 && layout[LAYOUT_DEPTH] <= NETWORK_MAX_DEPTH,
               "layout");
  CHECK_STORED((unsigned)layout[LAYOUT_ARCHITECTURE] < ARCHITECTURE_COUNT &&
                   (unsigned)layout[LAYOUT_ACTIVATION] < ACTIVATION_COUNT,
               "layout");
  *shape = (NetworkShape){layout[LAYOUT_ARCHITECTURE], layout[LAYOUT_ACTIVATION], layout[LAYOUT_INPUTS],
                          layout[LAYOUT_OUTPUTS],      layout[LAYOUT_DEPTH],      {0}};
  PetscCall(hdf5_read_int_attribute(group, "widths", shape->depth, shape->widths));
  for (int l = 0; l < shape->depth; l++) CHECK_STORED(shape->widths[l] > 0, "widths");
  PetscCall(hdf5_get_length(group, "weights", &stored_count));
  CHECK_STORED((size_t)stored_count == layout[LAYOUT_NETWORKS] * network_shape_count_weights(shape), "weights");
  PetscFunctionReturn(0);
}

PetscErrorCode ansatz_read(const Problem *problem, Hdf5Group group, Ansatz **result) {
  int layout[LAYOUT_LENGTH];
  NetworkShape shape = {};
  g_autofree char *formulas = nullptr;
  PetscFunctionBeginUser;
  PetscCall(read_shape(problem, group, layout, &shape));
  Ansatz *ansatz = *result = ansatz_create(problem, shape.input_count, layout[LAYOUT_NETWORKS]);
  ansatz->precision = layout[LAYOUT_BITS] == 32 ? PRECISION_SINGLE : PRECISION_DOUBLE;
  for (int k = 0; k < ansatz->network_count; k++) ansatz->networks[k] = network_create(&shape, ansatz->precision);
  PetscCall(hdf5_read_string(group, "formulas", &formulas));
  CHECK_STORED(parse_formulas(formulas, layout[LAYOUT_NETWORKS] * layout[LAYOUT_OUTPUTS], ansatz), "formulas");
  PetscCall(hdf5_read_range(group, "end", 0, 1, &ansatz->end_time));
  const int count = ansatz_count_weights(ansatz, ansatz_get_all_networks(ansatz));
  g_autofree double *weights = g_new0(double, count);
  PetscCall(hdf5_read_range(group, "weights", 0, count - problem->unknown_count, weights));
  ansatz_set_weights(ansatz, ansatz_get_all_networks(ansatz), weights);
  PetscFunctionReturn(0);
}
