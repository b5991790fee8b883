#include "model/evaluator.h"

#include "expr/auxiliary.h"
#include "expr/program.h"
#include "parallel/broadcast.h"
#include "problem/domain.h"

// The capacity fits all arrays of a batch into WORKSPACE_DOUBLES, within these bounds.
constexpr int WORKSPACE_DOUBLES = 1 << 20;
constexpr int MIN_CAPACITY = 256;
constexpr int MAX_CAPACITY = 1 << 16;

// The default number of sample points.
constexpr double SAMPLES_PER_DOF = 2;
constexpr double MIN_POINT_BUDGET = 3e5;
constexpr double MAX_POINT_BUDGET = 2e7;

constexpr int COUNT_REDUCTION_DIVISOR =
    64;  // grid_limit_counts removes one part in this many from a count at each step
// A tile is about this many times longer along the first axis, which is the contiguous one in the output file.
constexpr int TILE_ASPECT_RATIO = 4;
constexpr double INTERFACE_MARGIN = 1e-11;  // relative to the length of the axis

struct ModelEvaluator {
  MPI_Comm comm;
  const Problem *problem;
  Model model;
  int axis_count, normal_count, channel_count, output_count, capacity;
  Channel *channels;  // [channel_count]
  Program *program;   // from the axes, the normal and the channels to the outputs
  double *workspace;  // [axis_count + normal_count + channel_count + output_count][batch size]
};

// Equal boxes that cover a grid. The last one along each axis is truncated.
typedef struct {
  Grid grid;
  int *extents;  // [axis_count] of one box
  int64_t count;
} GridTiling;

Expr field_get_expression(const Problem *problem, int field) {
  return expr_channel(problem->graph, (Channel){.field = field});
}

static int count_arrays(const ModelEvaluator *evaluator) {
  return evaluator->axis_count + evaluator->normal_count + evaluator->channel_count + evaluator->output_count;
}

static Expr substitute_group_indicators(const Problem *problem, Expr expression) {
  for (int group = 0; problem->has_materials && problem->mesh_groups[group]; group++)
    expression = expr_substitute(problem->graph, expression, 1, &(Expr){problem_get_group_indicator(problem, group)},
                                 &(Expr){expr_auxiliary_field(problem->graph, AUXILIARY_GROUP_INDICATOR, group)});
  return expression;
}

ModelEvaluator *model_evaluator_create(MPI_Comm comm, const Problem *problem, Model model, int expression_count,
                                       const Expr *originals) {
  g_autofree Expr *expressions = g_new(Expr, expression_count);
  for (int i = 0; i < expression_count; i++) expressions[i] = substitute_group_indicators(problem, originals[i]);
  g_autoptr(GArray) inputs = expr_collect_channels(problem->graph, expression_count, expressions);
  ModelEvaluator *evaluator = g_new(ModelEvaluator, 1);
  *evaluator = (ModelEvaluator){.comm = comm,
                                .problem = problem,
                                .normal_count = problem->geometry ? MESH_MAX_AXES : 0,
                                .model = model,
                                .axis_count = problem->axis_count,
                                .channel_count = (int)inputs->len,
                                .output_count = expression_count,
                                .channels = g_new(Channel, inputs->len)};
  for (int i = 0; i < evaluator->channel_count; i++) {
    expr_is_channel(problem->graph, g_array_index(inputs, Expr, i), &evaluator->channels[i]);
  }
  for (int axis = 0; axis < problem->axis_count + evaluator->normal_count; axis++) {
    Expr coordinate = axis < problem->axis_count ? expr_axis(problem->graph, axis)
                                                 : problem_get_normal(problem, axis - problem->axis_count);
    g_array_insert_val(inputs, axis, coordinate);
  }
  evaluator->program =
      program_compile(problem->graph, (int)inputs->len, (Expr *)inputs->data, expression_count, expressions);
  evaluator->capacity = CLAMP(WORKSPACE_DOUBLES / count_arrays(evaluator), MIN_CAPACITY, MAX_CAPACITY);
  evaluator->workspace = g_new0(double, (size_t)count_arrays(evaluator) * evaluator->capacity);
  return evaluator;
}

void model_evaluator_destroy(ModelEvaluator *evaluator) {
  program_destroy(evaluator->program);
  g_free(evaluator->channels);
  g_free(evaluator->workspace);
  g_free(evaluator);
}

int model_evaluator_get_capacity(const ModelEvaluator *evaluator) { return evaluator->capacity; }

static double *get_channel_values(const ModelEvaluator *evaluator, int count) {
  return evaluator->workspace + (size_t)(evaluator->axis_count + evaluator->normal_count) * count;
}

// Computes the outputs from the coordinates and channels in the workspace.
static const double *run_program(ModelEvaluator *evaluator, int count) {
  g_autofree double **arrays = g_new(double *, count_arrays(evaluator));
  for (int i = 0; i < count_arrays(evaluator); i++) arrays[i] = evaluator->workspace + (size_t)i * count;
  double **outputs = arrays + count_arrays(evaluator) - evaluator->output_count;
  program_run(evaluator->program, count, (const double *const *)arrays, outputs);
  return outputs[0];
}

static PetscErrorCode evaluate_channels(ModelEvaluator *evaluator, int count, const double *points) {
  return evaluator->model.operations->evaluate_points(evaluator->model.data, count, points, evaluator->channel_count,
                                                      evaluator->channels, get_channel_values(evaluator, count));
}

void array_transpose(int row_count, int column_count, const double *source, double *destination) {
  for (size_t row = 0; row < (size_t)row_count; row++) {
    for (size_t column = 0; column < (size_t)column_count; column++)
      destination[column * row_count + row] = source[row * column_count + column];
  }
}

// Moves the workspace's coordinates that lie on a material interface to just below it.
static void offset_from_interfaces(ModelEvaluator *evaluator, int count) {
  const Problem *problem = evaluator->problem;
  for (const Interface *plane = problem->interfaces; plane < problem->interfaces + problem->interface_count; plane++) {
    double margin = INTERFACE_MARGIN * (problem->axes[plane->axis].high - problem->axes[plane->axis].low);
    double *coordinates = evaluator->workspace + (size_t)plane->axis * count;
    for (int i = 0; i < count; i++)
      if (fabs(coordinates[i] - plane->coordinate) < margin) coordinates[i] = plane->coordinate - margin;
  }
}

static double *copy_workspace_points(const ModelEvaluator *evaluator, int count) {
  double *points = g_new(double, (size_t)evaluator->axis_count *count + 1);
  array_transpose(evaluator->axis_count, count, evaluator->workspace, points);
  return points;
}

PetscErrorCode model_evaluator_evaluate_batch(ModelEvaluator *evaluator, int count, const double *points,
                                              const double **values) {
  array_transpose(count, evaluator->axis_count, points, evaluator->workspace);
  offset_from_interfaces(evaluator, count);
  g_autofree double *offset_points =
      evaluator->problem->interface_count ? copy_workspace_points(evaluator, count) : nullptr;
  PetscCall(evaluate_channels(evaluator, count, offset_points ? offset_points : points));
  *values = run_program(evaluator, count);
  return 0;
}

PetscErrorCode model_evaluator_evaluate_points(ModelEvaluator *evaluator, size_t count, const double *points,
                                               const double *normals, double *values) {
  for (size_t first = 0; first < count; first += evaluator->capacity) {
    int size = (int)MIN((size_t)evaluator->capacity, count - first);
    const double *batch_values;
    if (normals && evaluator->normal_count)
      array_transpose(size, MESH_MAX_AXES, normals + first * MESH_MAX_AXES,
                      evaluator->workspace + (size_t)evaluator->axis_count * size);
    PetscCall(model_evaluator_evaluate_batch(evaluator, size, points + first * evaluator->axis_count, &batch_values));
    for (size_t expression = 0; expression < (size_t)evaluator->output_count; expression++)
      memcpy(values + expression * count + first, batch_values + expression * size, size * sizeof *values);
  }
  return 0;
}

static double multiply_counts(int count, const int *factors) {
  double result = 1;
  for (int i = 0; i < count; i++) result *= factors[i];
  return result;
}

double grid_get_point_budget(int64_t dof_count) {
  return CLAMP(SAMPLES_PER_DOF * (double)dof_count, MIN_POINT_BUDGET, MAX_POINT_BUDGET);
}

void grid_limit_counts(int axis_count, int *counts, int min_count, double max_points) {
  while (multiply_counts(axis_count, counts) > max_points) {
    int largest = 0;
    for (int i = 1; i < axis_count; i++) largest = counts[i] > counts[largest] ? i : largest;
    if (axis_count == 0 || counts[largest] <= min_count) return;
    counts[largest] -= 1 + (counts[largest] - min_count) / COUNT_REDUCTION_DIVISOR;
  }
}

void grid_broadcast_along_axis(int axis_count, const int *counts, int axis, const double *axis_values,
                               double *grid_values) {
  int outer_count = (int)multiply_counts(axis, counts),
      inner_count = (int)multiply_counts(axis_count - axis - 1, counts + axis + 1);
  for (int i = 0; i < outer_count; i++) {
    for (int j = 0; j < counts[axis]; j++) {
      for (int k = 0; k < inner_count; k++) *grid_values++ = axis_values[j];
    }
  }
}

static int divide_rounding_up(int point_count, int extent) { return (point_count + extent - 1) / extent; }

// Bisects the longest side until a tile has at most `max_points`. Compact tiles touch the fewest degrees of freedom.
static GridTiling partition_into_tiles(int axis_count, Grid grid, double max_points, int *extents) {
  GridTiling tiling = {grid, memcpy(extents, grid.counts, axis_count * sizeof(int)), 1};
  while (multiply_counts(axis_count, tiling.extents) > max_points) {
    int longest = 0, length = tiling.extents[0] / TILE_ASPECT_RATIO;
    for (int axis = 1; axis < axis_count; axis++) {
      if (tiling.extents[axis] == 1 || tiling.extents[axis] < length) continue;
      longest = axis;
      length = tiling.extents[axis];
    }
    tiling.extents[longest] = divide_rounding_up(tiling.extents[longest], 2);
  }
  for (int axis = 0; axis < axis_count; axis++)
    tiling.count *= divide_rounding_up(grid.counts[axis], tiling.extents[axis]);
  return tiling;
}

// A `tile_index` beyond the last tile gives counts of zero.
static void locate_tile(const GridTiling *tiling, int axis_count, int64_t tile_index, int *offsets, int *counts) {
  bool exists = tile_index < tiling->count;
  for (int axis = 0; axis < axis_count; axis++) {
    int point_count = tiling->grid.counts[axis], extent = tiling->extents[axis];
    offsets[axis] = (int)(tile_index % divide_rounding_up(point_count, extent)) * extent;
    counts[axis] = exists ? MIN(extent, point_count - offsets[axis]) : 0;
    tile_index /= divide_rounding_up(point_count, extent);
  }
}

static bool supports_grids(const ModelEvaluator *evaluator) {
  return evaluator->model.operations->evaluate_grid && evaluator->problem->interface_count == 0;
}

static PetscErrorCode evaluate_tile(ModelEvaluator *evaluator, Grid grid, GridTile *tile) {
  int axis_count = evaluator->axis_count, size = tile->size = (int)multiply_counts(axis_count, tile->counts);
  g_autofree const double **coordinates = g_new(const double *, axis_count);
  for (int axis = 0; axis < axis_count; axis++) {
    coordinates[axis] = grid.coordinates[axis] + tile->offsets[axis];
    grid_broadcast_along_axis(axis_count, tile->counts, axis, coordinates[axis],
                              evaluator->workspace + (size_t)axis * size);
  }
  const ModelOperations *operations = evaluator->model.operations;
  offset_from_interfaces(evaluator, size);
  g_autofree double *points =
      supports_grids(evaluator) && !evaluator->problem->geometry ? nullptr : copy_workspace_points(evaluator, size);
  tile->inside = domain_contains_points(evaluator->problem, size, points);
  if (supports_grids(evaluator)) {
    PetscCall(operations->evaluate_grid(evaluator->model.data, (Grid){tile->counts, coordinates},
                                        evaluator->channel_count, evaluator->channels,
                                        get_channel_values(evaluator, size)));
  } else {
    PetscCall(evaluate_channels(evaluator, size, points));
  }
  tile->values = run_program(evaluator, size);
  return 0;
}

PetscErrorCode model_evaluator_visit_tiles(ModelEvaluator *evaluator, Grid grid, GridTileVisitor visit, void *data) {
  // Without evaluate_grid, all ranks evaluate each tile collectively, and rank 0 visits it.
  const bool is_replicated = !supports_grids(evaluator);
  const int rank = is_replicated ? 0 : comm_get_rank(evaluator->comm);
  const int rank_count = is_replicated ? 1 : comm_get_size(evaluator->comm), axis_count = evaluator->axis_count;
  double points_per_rank = multiply_counts(axis_count, grid.counts) / rank_count;
  g_autofree int *extents = g_new(int, axis_count), *offsets = g_new(int, axis_count), *counts = g_new(int, axis_count);
  GridTiling tiling =
      partition_into_tiles(axis_count, grid, CLAMP(points_per_rank, MIN_CAPACITY, evaluator->capacity), extents);
  for (int64_t first_tile = 0; first_tile < tiling.count; first_tile += rank_count) {
    GridTile tile = {.offsets = offsets, .counts = counts};
    locate_tile(&tiling, axis_count, first_tile + rank, offsets, counts);
    PetscCall(evaluate_tile(evaluator, grid, &tile));
    if (is_replicated && !is_root(evaluator->comm)) {
      locate_tile(&tiling, axis_count, tiling.count, offsets, counts);
      tile.size = 0;
    }
    PetscCall(visit(data, &tile));
    g_free((bool *)tile.inside);
  }
  return 0;
}
