// Sum factorisation. The value at a grid point is sum_ijk A[a][i] B[b][j] C[c][k] u[i][j][k], and the sums are taken
// one axis at a time: for a group of points a, then a segment of points b, then a batch of points c. Operands whose
// first tables agree share those partial sums, so the operands form a prefix tree with one level per axis.
//
// Each contraction combines rows of the previous result, and is vectorised along the axes not yet contracted. None is
// left at the last level, so the preceding result is transposed: a batch is a few rows of points along the last axis
// but one, which is called the line.
//
// Operands of one expression, such as the terms of a Laplacian, are summed on the line if their last tables agree.
#include "bspline/tensor_operator.h"

#include <math.h>
#include <string.h>

#include "bspline/point_operator.h"
#include "bspline/pointwise.h"

constexpr int GROUP_POINTS = 8;      // contracted together on an axis before the line
constexpr int SEGMENT_POINTS = 128;  // the maximum in a segment of the line
constexpr int BATCH_POINTS = 512;    // the maximum in a batch
// For the cost model: the loads and stores of a contraction, in table columns, and the slowdown of scattered points,
// which are not vectorised.
constexpr double CONTRACTION_OVERHEAD = 4;
constexpr double SCATTERED_SLOWDOWN = 8;

// One contraction in the prefix tree.
typedef struct ContractionNode {
  struct ContractionNode *parent;
  double *array;  // the operand's coefficients, at the first level only
  const BasisTable *table;
  int first_column;
  size_t length;     // of a row; 0 at the last level, where it is that of the segment
  double *buffer;    // [points][length]; transposed on the line
  bool scaled;       // at the last level: whether the operand has a factor
  bool accumulates;  // whether the previous node has the same buffer, which holds their sum
} ContractionNode;

// The loop over the points of one axis. A 1-D grid gets a second level with axis -1 and a single point.
typedef struct {
  int axis, begin, end, step;
  const AxisPoints *points;
  GPtrArray *inputs, *outputs;  // of ContractionNode
  int point, count;             // the current group, segment or batch
  int current;                  // the point within it that the deeper levels are processing
} ContractionLevel;

// An operand outside the prefix tree: it has no box, or the points are scattered.
typedef struct {
  TensorOperand operand;
  double *batch;
  bool is_output;
} DirectOperand;

struct TensorOperator {
  GridPatch patch;
  GArray *direct_operands;
  int level_count, integrand_count;
  ContractionLevel levels[SPLINE_MAX_AXES];
  PointwiseKernel *pointwise;
  bool is_empty, is_constant;  // no points; no outputs and only constant integrands
  double *constants;           // [integrand_count] the values of the constant integrands
  double **integrands;         // [integrand_count][BATCH_POINTS]; nullptr for a constant integrand
  GPtrArray *buffers;
  double *scratch;
  size_t scratch_length;
  int nonfinite_integrand;  // the first integrand that was not finite, or -1
  double nonfinite_point[SPLINE_MAX_AXES];
  // Arguments of the current application:
  double *integrals, *samples;
  size_t integrand_stride;
  const size_t *sample_strides;
};

static const AxisPoints UNIT_POINT = {.count = 1, .coordinates = (double[]){0}, .weights = (double[]){1}};
static const BasisTable UNIT_TABLE = {1, (int[]){0}, (int[]){0}, (double[]){1}};

static double *allocate_buffer(TensorOperator *op, size_t length) {
  double *buffer = g_aligned_alloc0(MAX(length, 1), sizeof(double), CONTRACTION_ALIGNMENT);
  g_ptr_array_add(op->buffers, buffer);
  return buffer;
}

static void create_levels(TensorOperator *op, const GridPatch *patch) {
  op->level_count = MAX(patch->axis_count, 2);
  for (int l = 0; l < op->level_count; l++) {
    int axis = l < patch->axis_count ? patch->order[l] : -1;
    ContractionLevel *level = &op->levels[l];
    *level = axis < 0 ? (ContractionLevel){axis, 0, 1, .points = &UNIT_POINT}
                      : (ContractionLevel){axis, patch->begin[axis], patch->end[axis], .points = patch->points[axis]};
    level->step = CLAMP(level->end - level->begin, 1, GROUP_POINTS);
    level->inputs = g_ptr_array_new_with_free_func(g_free);
    level->outputs = g_ptr_array_new_with_free_func(g_free);
  }
  ContractionLevel *line = &op->levels[op->level_count - 2], *last = line + 1;
  int count = MAX(line->end - line->begin, 1), segment_count = (count + SEGMENT_POINTS - 1) / SEGMENT_POINTS;
  line->step = (int)pad_to_lanes((count + segment_count - 1) / segment_count);
  last->step = BATCH_POINTS / line->step;
}

static ContractionNode *find_node(const GPtrArray *nodes, const ContractionNode *key) {
  for (guint i = 0; i < nodes->len; i++) {
    ContractionNode *node = nodes->pdata[i];
    if (node->parent == key->parent && node->array == key->array && node->table == key->table) return node;
  }
  return nullptr;
}

// Returns the batch buffer of `node` in `buffers`, and creates it on first use. Equal expressions share one.
static double *get_batch(TensorOperator *op, GArray *buffers, Expr node) {
  for (guint i = 0; i < buffers->len; i++)
    if (g_array_index(buffers, ExprBuffer, i).node == node) return g_array_index(buffers, ExprBuffer, i).values;
  ExprBuffer buffer = {node, allocate_buffer(op, BATCH_POINTS)};
  g_array_append_val(buffers, buffer);
  return buffer.values;
}

static const BasisTable *create_scaled_table(TensorOperator *op, const BasisTable *table, const ContractionLevel *level,
                                             double factor) {
  BasisTable *scaled = (BasisTable *)allocate_buffer(op, sizeof(BasisTable) / sizeof(double) + 1);
  *scaled = *table;
  scaled->values = allocate_buffer(op, (size_t)level->end * table->width);
  for (size_t k = (size_t)level->begin * table->width; k < (size_t)level->end * table->width; k++)
    scaled->values[k] = factor * table->values[k];
  return scaled;
}

static GPtrArray *get_nodes(const ContractionLevel *level, bool is_output) {
  return is_output ? level->outputs : level->inputs;
}

static ContractionNode make_operand_node(const TensorOperand *operand, const ContractionLevel *level,
                                         ContractionNode *parent) {
  if (level->axis < 0) return (ContractionNode){parent, .table = &UNIT_TABLE};
  return (ContractionNode){parent, parent ? nullptr : operand->array, operand->tables[level->axis],
                           operand->box->low[level->axis], .length = operand->box->strides[level->axis]};
}

// Inserts a copy of `node` after the last node with the same buffer, or else at the end.
static ContractionNode *insert_node(GPtrArray *nodes, ContractionNode node) {
  guint index = nodes->len;
  while (index > 0 && ((ContractionNode *)nodes->pdata[index - 1])->buffer != node.buffer) index--;
  node.accumulates = index > 0;
  ContractionNode *copy = g_memdup2(&node, sizeof node);
  g_ptr_array_insert(nodes, node.accumulates ? (int)index : -1, copy);
  return copy;
}

static ContractionNode *find_or_insert_node(TensorOperator *op, const ContractionLevel *level, bool is_output,
                                            ContractionNode key) {
  ContractionNode *node = find_node(get_nodes(level, is_output), &key);
  if (node) return node;
  key.buffer = allocate_buffer(op, key.length * level->step);
  return insert_node(get_nodes(level, is_output), key);
}

// An operand with a factor gets its own scaled table on the line, so no other operand shares its partial sums.
static void add_operand(TensorOperator *op, const TensorOperand *operand, bool is_output, double *batch) {
  const ContractionLevel *line = &op->levels[op->level_count - 2], *last = line + 1;
  ContractionNode *parent = nullptr;
  for (const ContractionLevel *level = op->levels; level < line; level++)
    parent = find_or_insert_node(op, level, is_output, make_operand_node(operand, level, parent));
  ContractionNode on_line = make_operand_node(operand, line, parent), leaf = make_operand_node(operand, last, &on_line);
  op->scratch_length = MAX(op->scratch_length, on_line.length * line->step);
  leaf.buffer = batch, leaf.length = 0, leaf.scaled = operand->factor != 0;
  if (leaf.scaled) on_line.table = create_scaled_table(op, on_line.table, line, operand->factor);
  for (guint i = 0; leaf.scaled && i < get_nodes(last, is_output)->len; i++) {
    const ContractionNode *existing = get_nodes(last, is_output)->pdata[i];
    if (!existing->scaled || existing->buffer != batch || existing->table != leaf.table) continue;
    on_line.buffer = existing->parent->buffer;
    insert_node(get_nodes(line, is_output), on_line);
    return;
  }
  leaf.parent = find_or_insert_node(op, line, is_output, on_line);
  insert_node(get_nodes(last, is_output), leaf);
}

TensorOperator *tensor_operator_create(Graph *graph, const GridPatch *patch, const GArray *inputs,
                                       const GArray *outputs, int integrand_count, const Expr *integrands) {
  TensorOperator *op = g_new(TensorOperator, 1);
  *op = (TensorOperator){*patch,
                         g_array_new(false, false, sizeof(DirectOperand)),
                         .integrand_count = integrand_count,
                         .is_empty = patch_is_empty(patch),
                         .constants = g_new(double, integrand_count),
                         .integrands = g_new0(double *, integrand_count),
                         .buffers = g_ptr_array_new_with_free_func(g_aligned_free),
                         .nonfinite_integrand = -1};
  if (op->is_empty) return op;
  create_levels(op, patch);
  g_autoptr(GArray) input_buffers = g_array_new(false, false, sizeof(ExprBuffer)),
                    output_buffers = g_array_new(false, false, sizeof(ExprBuffer));
  for (guint i = 0; i < inputs->len + outputs->len; i++) {
    bool is_output = i >= inputs->len;
    const TensorOperand *operand =
        is_output ? &g_array_index(outputs, TensorOperand, i - inputs->len) : &g_array_index(inputs, TensorOperand, i);
    double *batch = get_batch(op, is_output ? output_buffers : input_buffers, operand->node);
    if (operand->box && !patch->scattered)
      add_operand(op, operand, is_output, batch);
    else
      g_array_append_vals(op->direct_operands, &(DirectOperand){*operand, batch, is_output}, 1);
  }
  for (int m = 0; m < integrand_count; m++) {
    if (expr_is_constant(graph, integrands[m], &op->constants[m]) && isfinite(op->constants[m])) continue;
    op->integrands[m] = get_batch(op, output_buffers, integrands[m]);
  }
  op->is_constant = output_buffers->len == 0;
  op->scratch = allocate_buffer(op, op->scratch_length);
  op->pointwise = pointwise_create(graph, input_buffers, output_buffers, BATCH_POINTS);
  return op;
}

void tensor_operator_destroy(TensorOperator *op) {
  if (!op) return;
  for (int l = 0; l < op->level_count; l++) {
    g_ptr_array_unref(op->levels[l].inputs);
    g_ptr_array_unref(op->levels[l].outputs);
  }
  pointwise_destroy(op->pointwise);
  g_array_unref(op->direct_operands);
  g_ptr_array_unref(op->buffers);
  g_free(op->constants);
  g_free(op->integrands);
  g_free(op);
}

static void record_nonfinite(TensorOperator *op, int integrand, int row, const double *values) {
  ContractionLevel *line = &op->levels[op->level_count - 2], *last = line + 1;
  int column = 0;
  while (column < line->count - 1 && isfinite(values[column])) column++;
  line->current = line->point + column;
  last->current = last->point + row;
  op->nonfinite_integrand = integrand;
  for (ContractionLevel *level = op->levels; level <= last; level++)
    if (level->axis >= 0) op->nonfinite_point[level->axis] = level->points->coordinates[level->current];
}

static void integrate_batch(TensorOperator *op, size_t width) {
  const ContractionLevel *line = &op->levels[op->level_count - 2], *last = line + 1;
  double weight = 1;
  for (const ContractionLevel *level = op->levels; level < line; level++)
    weight *= level->points->weights[level->current];
  for (int m = 0; m < op->integrand_count; m++) {
    double sum = 0;
    for (int row = 0; row < last->count && op->integrands[m]; row++) {
      const double *values = op->integrands[m] + row * width;
      sum += last->points->weights[last->point + row] *
             contract_dot(line->count, line->points->weights + line->point, values);
      if (!isfinite(sum) && op->nonfinite_integrand < 0) record_nonfinite(op, m, row, values);
    }
    op->integrals[m] += weight * sum;
  }
}

// Returns the offset of the current batch in an array of point values with `strides`.
static size_t get_batch_offset(const TensorOperator *op, const size_t *strides) {
  const ContractionLevel *line = &op->levels[op->level_count - 2];
  size_t start = 0;
  for (const ContractionLevel *level = op->levels; level <= line + 1 && level->axis >= 0; level++)
    start += ((level < line ? level->current : level->point) - level->begin) * strides[level->axis];
  return start;
}

static void load_batch(const TensorOperator *op, const DirectOperand *direct, size_t width) {
  const ContractionLevel *line = &op->levels[op->level_count - 2], *last = line + 1;
  const size_t *strides = direct->operand.strides, row_stride = last->axis < 0 ? 0 : strides[last->axis];
  const double *values = direct->operand.array + get_batch_offset(op, strides);
  for (int row = 0; row < last->count; row++)
    for (int i = 0; i < line->count; i++)
      direct->batch[row * width + i] = values[row * row_stride + i * strides[line->axis]];
}

static void store_batch(const TensorOperator *op, size_t width) {
  const ContractionLevel *line = &op->levels[op->level_count - 2], *last = line + 1;
  const size_t *strides = op->sample_strides;
  size_t start = get_batch_offset(op, strides), row_stride = last->axis < 0 ? 0 : strides[last->axis];
  for (int m = 0; m < op->integrand_count; m++)
    for (int row = 0; row < last->count; row++)
      for (int i = 0; i < line->count; i++)
        op->samples[m * op->integrand_stride + start + row * row_stride + i * strides[line->axis]] =
            op->integrands[m] ? op->integrands[m][row * width + i] : op->constants[m];
}

// Moves `level` to its next points. With `whole_cells`, they end at a cell boundary if they contain one.
static void advance_level(ContractionLevel *level, bool whole_cells) {
  level->point += level->count;
  level->count = MIN(level->step, level->end - level->point);
  const GPtrArray *nodes = level->outputs->len ? level->outputs : level->inputs;
  if (!whole_cells || !nodes->len || level->point + level->count == level->end) return;
  const int *first = ((ContractionNode *)nodes->pdata[0])->table->first + level->point;
  int count = level->count;
  while (count > 0 && first[count] == first[count - 1]) count--;
  if (count > 0) level->count = count;
}

static void apply_batches(TensorOperator *op) {
  ContractionLevel *line = &op->levels[op->level_count - 2], *last = line + 1;
  size_t width = pad_to_lanes(line->count);
  int row_count = MIN(last->step, last->end - last->begin);
  pointwise_broadcast_line(op->pointwise, line->axis, line->point, line->count, row_count, width);
  for (last->point = last->begin, last->count = 0; advance_level(last, true), last->count > 0;) {
    int stop = last->point + last->count;
    for (guint i = 0; i < last->inputs->len; i++) {
      const ContractionNode *node = last->inputs->pdata[i];
      contract_forward(node->table, last->point, stop, node->first_column, width, node->parent->buffer,
                       node->accumulates, node->buffer);
    }
    for (guint i = 0; i < op->direct_operands->len; i++)
      load_batch(op, &g_array_index(op->direct_operands, DirectOperand, i), width);
    pointwise_broadcast_rows(op->pointwise, last->axis, last->point, last->count, width);
    pointwise_run(op->pointwise, (int)width * last->count);
    if (op->samples)
      store_batch(op, width);
    else
      integrate_batch(op, width);
    for (guint i = 0; i < last->outputs->len; i++) {
      const ContractionNode *node = last->outputs->pdata[i];
      contract_adjoint(node->table, last->point, stop, node->first_column, width, node->buffer, node->parent->buffer);
    }
  }
}

static double *get_node_coefficients(const ContractionNode *node, const ContractionLevel *level) {
  if (!node->parent) return node->array;
  return node->parent->buffer + (level[-1].current - level[-1].point) * node->parent->length;
}

// Interpolates the inputs to the current points of `level`, and zeroes the output buffers.
static void contract_inputs(TensorOperator *op, const ContractionLevel *level, bool is_line, size_t row_count) {
  for (guint i = 0; i < level->inputs->len; i++) {
    const ContractionNode *node = level->inputs->pdata[i];
    double *points = is_line ? op->scratch : node->buffer;
    contract_forward(node->table, level->point, level->point + level->count, node->first_column, node->length,
                     get_node_coefficients(node, level), node->accumulates, points);
    bool complete = i + 1 == level->inputs->len || !((ContractionNode *)level->inputs->pdata[i + 1])->accumulates;
    if (is_line && complete) contract_transpose(row_count, node->length, points, node->buffer);
  }
  for (guint i = 0; i < level->outputs->len; i++) {
    const ContractionNode *node = level->outputs->pdata[i];
    if (!node->accumulates) memset(node->buffer, 0, row_count * node->length * sizeof(double));
  }
}

// Applies the transposed tables of `level` to the output buffers.
static void contract_outputs(TensorOperator *op, const ContractionLevel *level, bool is_line, size_t row_count) {
  for (guint i = 0; i < level->outputs->len; i++) {
    const ContractionNode *node = level->outputs->pdata[i];
    double *points = is_line ? op->scratch : node->buffer;
    if (is_line && !node->accumulates) contract_transpose(node->length, row_count, node->buffer, points);
    contract_adjoint(node->table, level->point, level->point + level->count, node->first_column, node->length, points,
                     get_node_coefficients(node, level));
  }
}

static void apply_level(TensorOperator *op, ContractionLevel *level) {
  bool is_line = level == &op->levels[op->level_count - 2];
  for (level->point = level->begin, level->count = 0; advance_level(level, !is_line), level->count > 0;) {
    size_t row_count = is_line ? pad_to_lanes(level->count) : (size_t)level->count;
    contract_inputs(op, level, is_line, row_count);
    if (is_line) apply_batches(op);
    for (level->current = level->point; !is_line && level->current < level->point + level->count; level->current++) {
      pointwise_broadcast_rows(op->pointwise, level->axis, level->current, 1, BATCH_POINTS);
      apply_level(op, level + 1);
    }
    contract_outputs(op, level, is_line, row_count);
  }
}

static double get_scattered_weight(const GridPatch *patch, int point) {
  double weight = 1;
  for (int axis = 0; axis < patch->axis_count; axis++) weight *= patch->points[axis]->weights[point];
  return weight;
}

static void integrate_scattered(TensorOperator *op, int first, int count) {
  const GridPatch *patch = &op->patch;
  for (int m = 0; m < op->integrand_count; m++)
    for (int i = 0; i < count; i++) {
      double value = op->integrands[m] ? op->integrands[m][i] : op->constants[m];
      op->integrals[m] += get_scattered_weight(patch, first + i) * value;
      if (isfinite(value) || op->nonfinite_integrand >= 0) continue;
      op->nonfinite_integrand = m;
      for (int axis = 0; axis < patch->axis_count; axis++)
        op->nonfinite_point[axis] = patch->points[axis]->coordinates[first + i];
    }
}

static void apply_scattered(TensorOperator *op) {
  const GridPatch *patch = &op->patch;
  const DirectOperand *operands = (DirectOperand *)op->direct_operands->data,
                      *end = operands + op->direct_operands->len;
  for (int first = 0, count; (count = MIN(BATCH_POINTS, patch->end[0] - first)) > 0; first += count) {
    for (const DirectOperand *direct = operands; direct < end; direct++)
      for (int i = 0; i < count; i++)
        direct->batch[i] = direct->operand.box ? 0 : direct->operand.array[(first + i) * direct->operand.strides[0]];
    for (const DirectOperand *direct = operands; direct < end; direct++)
      if (direct->operand.box && !direct->is_output)
        point_operator_interpolate(&direct->operand, patch, first, count, direct->batch);
    for (int axis = 0; axis < patch->axis_count; axis++)
      pointwise_broadcast_line(op->pointwise, axis, first, count, 1, BATCH_POINTS);
    pointwise_run(op->pointwise, count);
    integrate_scattered(op, first, count);
    for (const DirectOperand *direct = operands; direct < end; direct++)
      if (direct->is_output) point_operator_apply_adjoint(&direct->operand, patch, first, count, direct->batch);
  }
}

static void apply_patch(TensorOperator *op) {
  for (const ContractionLevel *level = op->levels; level < op->levels + op->level_count; level++)
    pointwise_tabulate(op->pointwise, level->axis, level->points->coordinates, level->begin, level->end);
  if (op->patch.scattered)
    apply_scattered(op);
  else
    apply_level(op, op->levels);
}

void tensor_operator_apply(TensorOperator *op, double *integrals) {
  if (op->is_empty) return;
  op->integrals = integrals, op->samples = nullptr, op->nonfinite_integrand = -1;
  if (op->patch.scattered) {
    apply_patch(op);
    return;
  }
  double volume = 1;
  for (const ContractionLevel *level = op->levels; level < op->levels + op->level_count; level++) {
    double length = 0;
    for (int q = level->begin; q < level->end; q++) length += level->points->weights[q];
    volume *= length;
  }
  for (int m = 0; m < op->integrand_count; m++)
    if (!op->integrands[m]) integrals[m] += volume * op->constants[m];
  if (!op->is_constant) apply_patch(op);
}

void tensor_operator_sample(TensorOperator *op, size_t integrand_stride, const size_t strides[], double *values) {
  if (op->is_empty) return;
  op->samples = values, op->integrand_stride = integrand_stride, op->sample_strides = strides;
  apply_patch(op);
}

int tensor_operator_get_nonfinite(const TensorOperator *op, double point[]) {
  memcpy(point, op->nonfinite_point, sizeof op->nonfinite_point);
  return op->nonfinite_integrand;
}

static double estimate_nodes_cost(const GPtrArray *nodes) {
  double cost = 0;
  for (guint i = 0; i < nodes->len; i++) {
    const ContractionNode *node = nodes->pdata[i];
    cost += (node->table->width + CONTRACTION_OVERHEAD) * (double)MAX(node->length, 1);
  }
  return cost;
}

double tensor_operator_estimate_cost(const TensorOperator *op) {
  if (op->is_empty) return 0;
  double cost = 0, point_count = 1;
  for (guint i = 0; op->patch.scattered && i < op->direct_operands->len; i++) {
    const TensorOperand *operand = &g_array_index(op->direct_operands, DirectOperand, i).operand;
    double terms = SCATTERED_SLOWDOWN * op->patch.end[0];
    for (int axis = 0; operand->box && axis < op->patch.axis_count; axis++) terms *= operand->tables[axis]->width;
    cost += terms;
  }
  if (op->patch.scattered) return cost;
  for (const ContractionLevel *level = op->levels; level < op->levels + op->level_count; level++) {
    point_count *= level->end - level->begin;
    cost += point_count * (estimate_nodes_cost(level->inputs) + estimate_nodes_cost(level->outputs));
  }
  return cost + point_count * pointwise_estimate_cost(op->pointwise);
}
