#include "network/cpu/residual_batch.h"

#include <string.h>

#include "base/rows.h"
#include "network/cpu/residual_evaluator.h"

typedef struct {
  ResidualGroup spec;
  ResidualEvaluator *evaluator;
  int capacity;
  PointRange range;
  double *cached_data;  // of all chunks, or nullptr if they are sampled as needed
} CpuGroup;

typedef struct {
  ResidualBatch base;
  int group_count, network_count, weight_count;
  CpuGroup *groups;
  Network **networks;
  double **coordinates, *data;  // of one chunk
} CpuBatch;

static void destroy_batch(ResidualBatch *base) {
  CpuBatch *batch = (CpuBatch *)base;
  for (CpuGroup *group = batch->groups; group < batch->groups + batch->group_count; group++) {
    residual_evaluator_destroy(group->evaluator);
    g_free(group->cached_data);
  }
  g_free(batch->groups);
  g_free(batch->networks);
  g_free(batch->coordinates);
  g_free(batch->data);
  g_free(batch);
}

// A chunk is named by its first point, a multiple of the group's capacity.
static int count_chunk_points(const CpuGroup *group, int first) {
  return MIN(group->capacity, group->range.count - first);
}

static double *get_cached_data(const CpuGroup *group, int first) {
  return group->cached_data + first / group->capacity * residual_evaluator_get_data_length(group->evaluator);
}

static void allocate_cache(CpuGroup *group) {
  const size_t chunk_count = group->range.count / group->capacity + 1;
  group->cached_data = g_new(double, chunk_count *residual_evaluator_get_data_length(group->evaluator));
}

static void sample_chunk(CpuBatch *batch, const CpuGroup *group, int first, double *data) {
  const int count = count_chunk_points(group, first);
  double *weights = batch->coordinates[group->spec.program->coordinate_count - 1];
  group->spec.sample(group->spec.domain, group->range.set, group->range.first + first, count, batch->coordinates);
  for (int i = 0; i < count; i++) weights[i] = group->range.weight;
  residual_evaluator_compute_data(group->evaluator, 0, count, batch->coordinates, data);
}

static const double *const *evaluate_chunk(CpuBatch *batch, const CpuGroup *group, int first, bool with_derivatives) {
  if (!group->cached_data) sample_chunk(batch, group, first, batch->data);
  const double *data = group->cached_data ? get_cached_data(group, first) : batch->data;
  return residual_evaluator_run(group->evaluator, count_chunk_points(group, first), data, with_derivatives);
}

static void sample_points(ResidualBatch *base, int index, PointRange range, bool is_reused) {
  CpuBatch *batch = (CpuBatch *)base;
  CpuGroup *group = &batch->groups[index];
  group->range = range;
  g_clear_pointer(&group->cached_data, g_free);
  if (!is_reused) return;
  allocate_cache(group);
  for (int first = 0; first < range.count; first += group->capacity)
    sample_chunk(batch, group, first, get_cached_data(group, first));
}

static void set_points(ResidualBatch *base, int index, int count, double *const *coordinates) {
  CpuGroup *group = &((CpuBatch *)base)->groups[index];
  group->range = (PointRange){.count = count};
  g_free(group->cached_data);
  allocate_cache(group);
  for (int first = 0; first < count; first += group->capacity)
    residual_evaluator_compute_data(group->evaluator, first, count_chunk_points(group, first), coordinates,
                                    get_cached_data(group, first));
}

static double evaluate_group(CpuBatch *batch, const CpuGroup *group, int summed_residual, double *gradient) {
  double sum = 0;
  for (int first = 0; first < group->range.count; first += group->capacity) {
    const int count = count_chunk_points(group, first);
    const double *const *residuals = evaluate_chunk(batch, group, first, gradient != nullptr);
    for (int r = 0; summed_residual == SUM_OF_SQUARES && r < group->spec.program->residual_count; r++)
      for (int i = 0; i < count; i++) sum += residuals[r][i] * residuals[r][i];
    for (int i = 0; summed_residual != SUM_OF_SQUARES && i < count; i++) sum += residuals[summed_residual][i];
    if (gradient) residual_evaluator_add_gradient(group->evaluator, summed_residual, gradient);
  }
  return sum;
}

static void evaluate_batch(ResidualBatch *base, int summed_residual, double *objectives, double *gradient) {
  CpuBatch *batch = (CpuBatch *)base;
  if (gradient) memset(gradient, 0, batch->weight_count * sizeof *gradient);
  for (int i = 0; i < batch->group_count; i++)
    objectives[i] = evaluate_group(batch, &batch->groups[i], summed_residual, gradient);
}

static void compute_point_losses(ResidualBatch *base, int index, double *losses) {
  CpuBatch *batch = (CpuBatch *)base;
  const CpuGroup *group = &batch->groups[index];
  for (int i = 0; i < group->range.count; i++) losses[i] = 0;
  for (int first = 0; first < group->range.count; first += group->capacity) {
    const double *const *residuals = evaluate_chunk(batch, group, first, false);
    for (int r = 0; r < group->spec.program->residual_count; r++)
      for (int i = 0; i < count_chunk_points(group, first); i++) losses[first + i] += residuals[r][i] * residuals[r][i];
  }
}

// The output of compute_rows.
typedef struct {
  int row_count;
  double *residuals, *jacobian;
  size_t stride;
} RowArrays;

// Stores the part of one residual's `count` rows that lies within the arrays. `row` is that of its first point.
static void store_residual_rows(const CpuBatch *batch, const CpuGroup *group, int residual, const double *values,
                                int row, int count, RowArrays arrays) {
  const int first = MAX(row, 0), length = MIN(row + count, arrays.row_count) - first;
  if (length <= 0) return;
  if (arrays.residuals) memcpy(arrays.residuals + first, values + first - row, length * sizeof *values);
  if (!arrays.jacobian) return;
  if (length == count) {
    residual_evaluator_compute_jacobian(group->evaluator, residual, arrays.stride, arrays.jacobian + row);
    return;
  }
  g_autofree double *whole = g_new(double, (size_t)batch->weight_count *count);
  residual_evaluator_compute_jacobian(group->evaluator, residual, count, whole);
  for (size_t weight = 0; weight < (size_t)batch->weight_count; weight++)
    memcpy(arrays.jacobian + weight * arrays.stride + first, whole + weight * count + first - row,
           length * sizeof *whole);
}

// The rows of a group are [chunk][residual][point].
static void compute_rows(ResidualBatch *base, int first_row, int row_count, double *residuals, size_t stride,
                         double *jacobian) {
  CpuBatch *batch = (CpuBatch *)base;
  const RowArrays arrays = {row_count, residuals, jacobian, stride};
  int row = -first_row;
  for (const CpuGroup *group = batch->groups; group < batch->groups + batch->group_count; group++) {
    const int residual_count = group->spec.program->residual_count;
    for (int first = 0; first < group->range.count && row < row_count; first += group->capacity) {
      const int count = count_chunk_points(group, first);
      const double *const *values =
          row + count * residual_count > 0 ? evaluate_chunk(batch, group, first, jacobian != nullptr) : nullptr;
      for (int r = 0; values && r < residual_count; r++)
        store_residual_rows(batch, group, r, values[r], row + r * count, count, arrays);
      row += count * residual_count;
    }
  }
}

static void store_row(ResidualBatch *base, double residual, const double *derivatives, int row, double *residuals,
                      size_t stride, double *jacobian) {
  if (residuals) residuals[row] = residual;
  for (int weight = 0; jacobian && weight < ((CpuBatch *)base)->weight_count; weight++)
    jacobian[weight * stride + row] = derivatives[weight];
}

static void apply_gradient(ResidualBatch *base, Descent descent, double rate, const double *gradient) {
  const CpuBatch *batch = (CpuBatch *)base;
  for (int k = 0; k < batch->network_count; gradient += network_get_weight_count(batch->networks[k++]))
    network_apply_gradient(batch->networks[k], descent, rate, gradient);
}

ResidualBatch *cpu_residual_batch_create(ResidualBatchSpec spec) {
  static const ResidualBatchOperations CPU_OPERATIONS = {.destroy = destroy_batch,
                                                         .sample_points = sample_points,
                                                         .set_points = set_points,
                                                         .evaluate = evaluate_batch,
                                                         .compute_point_losses = compute_point_losses,
                                                         .compute_rows = compute_rows,
                                                         .store_row = store_row,
                                                         .apply_gradient = apply_gradient};
  CpuGroup *groups = g_new(CpuGroup, spec.group_count);
  int coordinate_count = 0, capacity = 0;
  size_t data_length = 0;
  for (int i = 0; i < spec.group_count; i++) {
    ResidualEvaluator *evaluator = residual_evaluator_create(spec.groups[i].program);
    groups[i] = (CpuGroup){
        .spec = spec.groups[i], .evaluator = evaluator, .capacity = residual_evaluator_get_capacity(evaluator)};
    coordinate_count = MAX(coordinate_count, spec.groups[i].program->coordinate_count);
    capacity = MAX(capacity, groups[i].capacity);
    data_length = MAX(data_length, residual_evaluator_get_data_length(evaluator));
  }
  CpuBatch *batch = g_new(CpuBatch, 1);
  *batch = (CpuBatch){.base = {&CPU_OPERATIONS},
                      .group_count = spec.group_count,
                      .network_count = spec.network_count,
                      .weight_count = spec.weight_count,
                      .groups = groups,
                      .networks = g_memdup2(spec.networks, spec.network_count * sizeof *spec.networks),
                      .coordinates = rows_create(coordinate_count, capacity),
                      .data = g_new(double, data_length)};
  return &batch->base;
}
