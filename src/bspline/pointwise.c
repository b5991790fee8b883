#include "bspline/pointwise.h"

#include <string.h>

#include "bspline/basis.h"
#include "bspline/contraction.h"
#include "expr/program.h"

constexpr double INSTRUCTION_COST = 3;  // of one unit of a program's cost, in the multiplications of a contraction

// The maximal subexpressions that depend only on one coordinate.
typedef struct {
  Expr coordinate;
  GArray *nodes;  // of Expr
  Program *program;
  int begin, count;
  double *table;    // [node][count]
  double *batches;  // [node][capacity]
} AxisSubexpressions;

struct PointwiseKernel {
  size_t capacity;
  AxisSubexpressions axes[SPLINE_MAX_AXES];
  Program *program;
  GPtrArray *inputs, *outputs;
};

static void find_hoisted(Graph *graph, const GArray *roots, AxisSubexpressions axes[]) {
  g_autoptr(GHashTable) visited = g_hash_table_new(nullptr, nullptr);
  g_autoptr(GArray) pending = g_array_copy((GArray *)roots);
  for (guint i = 0; i < pending->len; i++) {
    Expr node = g_array_index(pending, Expr, i), operands[3];
    if (!g_hash_table_add(visited, GINT_TO_POINTER(node))) continue;  // NOLINT(performance-no-int-to-ptr)
    int axis = expr_uses_fields(graph, node) ? EXPR_NO_AXIS : expr_get_only_axis(graph, node);
    if (axis < 0) {
      g_array_append_vals(pending, operands, expr_get_operands(graph, node, operands));
      continue;
    }
    g_array_append_val(axes[axis].nodes, node);
    axes[axis].coordinate = expr_axis(graph, axis);
  }
}

// Appends the value pointers of `buffers` to `values`, and returns a new array of their nodes.
static GArray *split_buffers(const GArray *buffers, GPtrArray *values) {
  GArray *nodes = g_array_new(false, false, sizeof(Expr));
  for (guint i = 0; i < buffers->len; i++) {
    g_array_append_val(nodes, g_array_index(buffers, ExprBuffer, i).node);
    g_ptr_array_add(values, g_array_index(buffers, ExprBuffer, i).values);
  }
  return nodes;
}

PointwiseKernel *pointwise_create(Graph *graph, const GArray *input_buffers, const GArray *output_buffers,
                                  int capacity) {
  PointwiseKernel *kernel = g_new(PointwiseKernel, 1);
  *kernel = (PointwiseKernel){.capacity = capacity, .inputs = g_ptr_array_new(), .outputs = g_ptr_array_new()};
  g_autoptr(GArray) inputs = split_buffers(input_buffers, kernel->inputs),
                    outputs = split_buffers(output_buffers, kernel->outputs);
  for (int axis = 0; axis < SPLINE_MAX_AXES; axis++) kernel->axes[axis].nodes = g_array_new(false, false, sizeof(Expr));
  find_hoisted(graph, outputs, kernel->axes);
  for (AxisSubexpressions *hoisted = kernel->axes; hoisted < kernel->axes + SPLINE_MAX_AXES; hoisted++) {
    size_t count = hoisted->nodes->len;
    if (!count) continue;
    hoisted->program = program_compile(graph, 1, &hoisted->coordinate, (int)count, (Expr *)hoisted->nodes->data);
    hoisted->batches = g_aligned_alloc0(count * capacity, sizeof(double), CONTRACTION_ALIGNMENT);
    g_array_append_vals(inputs, hoisted->nodes->data, count);
    for (size_t i = 0; i < count; i++) g_ptr_array_add(kernel->inputs, hoisted->batches + i * capacity);
  }
  kernel->program =
      program_compile(graph, (int)inputs->len, (Expr *)inputs->data, (int)outputs->len, (Expr *)outputs->data);
  return kernel;
}

void pointwise_destroy(PointwiseKernel *kernel) {
  if (!kernel) return;
  for (AxisSubexpressions *hoisted = kernel->axes; hoisted < kernel->axes + SPLINE_MAX_AXES; hoisted++) {
    if (hoisted->program) program_destroy(hoisted->program);
    g_array_unref(hoisted->nodes);
    g_free(hoisted->table);
    g_aligned_free(hoisted->batches);
  }
  program_destroy(kernel->program);
  g_ptr_array_unref(kernel->inputs);
  g_ptr_array_unref(kernel->outputs);
  g_free(kernel);
}

static AxisSubexpressions *get_hoisted(PointwiseKernel *kernel, int axis) {
  return axis >= 0 && kernel->axes[axis].program ? &kernel->axes[axis] : nullptr;
}

void pointwise_tabulate(PointwiseKernel *kernel, int axis, const double *coordinates, int begin, int end) {
  AxisSubexpressions *hoisted = get_hoisted(kernel, axis);
  if (!hoisted) return;
  size_t count = end - begin;
  hoisted->begin = begin, hoisted->count = end - begin;
  hoisted->table = g_renew(double, hoisted->table, count * hoisted->nodes->len);
  g_autofree double **rows = g_new(double *, hoisted->nodes->len);
  for (size_t i = 0; i < hoisted->nodes->len; i++) rows[i] = hoisted->table + i * count;
  program_run(hoisted->program, end - begin, (const double *[]){coordinates + begin}, rows);
}

static const double *get_tabulated(const AxisSubexpressions *hoisted, size_t node, int point) {
  return hoisted->table + node * hoisted->count + (point - hoisted->begin);
}

void pointwise_broadcast_line(PointwiseKernel *kernel, int axis, int point, int count, int row_count, size_t width) {
  const AxisSubexpressions *hoisted = get_hoisted(kernel, axis);
  for (size_t i = 0; hoisted && i < hoisted->nodes->len; i++)
    for (int row = 0; row < row_count; row++)
      memcpy(hoisted->batches + i * kernel->capacity + row * width, get_tabulated(hoisted, i, point),
             count * sizeof(double));
}

void pointwise_broadcast_rows(PointwiseKernel *kernel, int axis, int point, int count, size_t width) {
  const AxisSubexpressions *hoisted = get_hoisted(kernel, axis);
  for (size_t i = 0; hoisted && i < hoisted->nodes->len; i++)
    for (int row = 0; row < count; row++) {
      double value = get_tabulated(hoisted, i, point)[row], *batch = hoisted->batches + i * kernel->capacity;
      for (size_t k = 0; k < width; k++) batch[row * width + k] = value;
    }
}

void pointwise_run(PointwiseKernel *kernel, int count) {
  program_run(kernel->program, count, (const double *const *)kernel->inputs->pdata,
              (double *const *)kernel->outputs->pdata);
}

double pointwise_estimate_cost(const PointwiseKernel *kernel) {
  return INSTRUCTION_COST * program_get_cost(kernel->program);
}
