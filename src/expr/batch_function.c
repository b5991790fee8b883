#include "expr/batch_function.h"

typedef struct {
  int uniform_count;
  GArray *sizes;  // int: member count of each group
  double **rows;  // the values of each member
} GroupLayout;

struct BatchFunction {
  Program *program;
  GroupLayout inputs, outputs;
};

// Also appends the members of all `groups` to `members`.
static GroupLayout create_layout(const ExprGroup *groups, GArray *members) {
  GArray *sizes = g_array_new(false, false, sizeof(int));
  for (; groups->members; groups++) {
    g_array_append_vals(sizes, &groups->count, 1);
    g_array_append_vals(members, groups->members, groups->count);
  }
  return (GroupLayout){0, sizes, g_new(double *, members->len)};
}

static void clear_layout(GroupLayout *layout) {
  g_array_unref(layout->sizes);
  g_free(layout->rows);
}

static void bind_rows(GroupLayout *layout, int count, double *const *arrays) {
  double **row = layout->rows;
  for (guint group = 0; group < layout->sizes->len; group++) {
    const int size = g_array_index(layout->sizes, int, group);
    const size_t stride = (int)group < layout->uniform_count ? 1 : count;
    for (int i = 0; i < size; i++) *row++ = arrays[group] + i * stride;
  }
}

BatchFunction *batch_function_create(const Graph *graph, const ExprGroup *inputs, const ExprGroup *outputs) {
  return batch_function_create_uniform(graph, 0, inputs, outputs);
}

BatchFunction *batch_function_create_uniform(const Graph *graph, int uniform_count, const ExprGroup *inputs,
                                             const ExprGroup *outputs) {
  g_autoptr(GArray) input_nodes = g_array_new(false, false, sizeof(Expr));
  g_autoptr(GArray) output_nodes = g_array_new(false, false, sizeof(Expr));
  g_autoptr(BatchFunction) function = g_new(BatchFunction, 1);
  function->inputs = create_layout(inputs, input_nodes);
  function->outputs = create_layout(outputs, output_nodes);
  function->inputs.uniform_count = uniform_count;
  int uniform_members = 0;
  for (int group = 0; group < uniform_count; group++) uniform_members += inputs[group].count;
  function->program = program_compile_uniform(graph, uniform_members, input_nodes->len, (const Expr *)input_nodes->data,
                                              output_nodes->len, (const Expr *)output_nodes->data);
  return function->program ? g_steal_pointer(&function) : nullptr;
}

void batch_function_destroy(BatchFunction *function) {
  if (!function) return;
  program_destroy(function->program);
  clear_layout(&function->inputs);
  clear_layout(&function->outputs);
  g_free(function);
}

void batch_function_run(BatchFunction *function, int count, const double *const *inputs, double *const *outputs) {
  bind_rows(&function->inputs, count, (double *const *)inputs);
  bind_rows(&function->outputs, count, outputs);
  program_run(function->program, count, (const double *const *)function->inputs.rows, function->outputs.rows);
}

const Program *batch_function_get_program(const BatchFunction *function) { return function->program; }

const GArray *batch_function_get_group_sizes(const BatchFunction *function, bool of_outputs) {
  return of_outputs ? function->outputs.sizes : function->inputs.sizes;
}
