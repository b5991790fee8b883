#include "cuda/collocation.h"

#include <string.h>

#include "base/rows.h"
#include "cuda/collocation_source.h"
#include "cuda/packed_network.h"
#include "network/backend.h"

typedef struct {
  GroupPoints points;
  DeviceBuffer coordinates;
} GpuGroup;

typedef struct {
  GpuKernel kernel;
  GpuGrid max_grid;
} CompiledKernel;

typedef struct {
  ResidualBatch base;
  Gpu *gpu;
  DevicePool pool;
  CollocationTiling tiling;
  CompiledKernel kernels[2];  // for the gradient and for the Jacobian, each compiled when it is first needed
  int group_count, trained_count, trained_weight_count, weight_count;
  ResidualGroup *specs;  // [group], without the arrays of their boxes
  GpuGroup *groups;
  PackedNetwork *networks;  // those of the tiling

  // What the device holds, so that a step on fresh points uploads nothing.
  GroupPoints *uploaded_points;
  double *uploaded_unknowns;
  CollocationArgs args;  // the members that all launches share
  DeviceBuffer sums, gradients, saved, workspace, residuals;

  double *gradient;  // on the device, without the unknown constants
  // A record is the sums of the kernel, and then the parts of the gradient's squared norm.
  int sum_count, record_length, queued_count;
  double *records, *host_records;  // [MAX_QUEUED_STEPS]
} GpuBatch;

static const ResidualProgram *get_program(const GpuBatch *batch, int group) { return batch->specs[group].program; }
static int count_unknowns(const ResidualProgram *program) { return program->leaf_count - program->first_unknown; }

static void destroy_batch(ResidualBatch *base) {
  GpuBatch *batch = (GpuBatch *)base;
  const DeviceBuffer buffers[] = {batch->sums, batch->gradients, batch->saved, batch->workspace, batch->residuals};
  for (size_t i = 0; i < G_N_ELEMENTS(buffers); i++) gpu_free(batch->gpu, buffers[i].data);
  for (int i = 0; i < batch->group_count; i++) gpu_free(batch->gpu, batch->groups[i].coordinates.data);
  gpu_free_pinned(batch->gpu, batch->host_records);
  pool_destroy(batch->pool);
  collocation_tiling_clear(&batch->tiling);
  g_free(batch->specs);
  g_free(batch->groups);
  g_free(batch->networks);
  g_free(batch->uploaded_points);
  g_free(batch->uploaded_unknowns);
  g_free(batch);
}

// Points

// Also renumbers the tiles and the rows.
static GroupPoints *resize_group(GpuBatch *batch, int group, int count) {
  int row_count = batch->args.end_tile = 0;
  batch->groups[group].points.count = count;
  for (int i = 0; i < batch->group_count; i++) {
    GroupPoints *points = &batch->groups[i].points;
    points->first_tile = batch->args.end_tile, points->first_row = row_count;
    batch->args.end_tile += tiling_count_tiles(&batch->tiling, i, points->count);
    row_count += points->count * get_program(batch, i)->residual_count;
  }
  return &batch->groups[group].points;
}

static void set_points(ResidualBatch *base, int group, int count, double *const *coordinates) {
  GpuBatch *batch = (GpuBatch *)base;
  const int coordinate_count = get_program(batch, group)->coordinate_count;
  g_autofree double **contiguous = rows_create(coordinate_count, count);
  const size_t row_bytes = count * sizeof **coordinates;
  for (int axis = 0; axis < coordinate_count; axis++) memcpy(contiguous[axis], coordinates[axis], row_bytes);
  double *copy = buffer_reserve(batch->gpu, &batch->groups[group].coordinates, coordinate_count * row_bytes);
  gpu_upload(batch->gpu, copy, contiguous[0], coordinate_count * row_bytes);
  resize_group(batch, group, count)->coordinates = copy;
}

// The device samples a box again faster than it could load cached data. The host samples any other domain.
static void sample_points(ResidualBatch *base, int group, PointRange range, [[maybe_unused]] bool is_reused) {
  GpuBatch *batch = (GpuBatch *)base;
  const ResidualGroup *spec = &batch->specs[group];
  if (spec->box.axis_count > 0) {
    GroupPoints *points = resize_group(batch, group, range.count);
    points->set = range.set, points->first = range.first, points->weight = range.weight, points->coordinates = nullptr;
    return;
  }
  const int coordinate_count = spec->program->coordinate_count;
  g_autofree double **coordinates = rows_create(coordinate_count, range.count);
  spec->sample(spec->domain, range.set, range.first, range.count, coordinates);
  for (int i = 0; i < range.count; i++) coordinates[coordinate_count - 1][i] = range.weight;
  set_points(base, group, range.count, coordinates);
}

// Launches

// The kernel leaves the padding of the gradients unwritten, so they start as zeros.
static void reserve_block_arrays(GpuBatch *batch, int block_count, bool with_gradient, CollocationArgs *args) {
  const CollocationTiling *tiling = &batch->tiling;
  const size_t real_bytes = block_count * tiling->real_bytes, gradient_bytes = tiling->gradient_length * real_bytes;
  args->sums = buffer_reserve(batch->gpu, &batch->sums, (size_t)block_count * batch->sum_count * sizeof(double));
  args->saved = buffer_reserve(batch->gpu, &batch->saved, tiling->slice_count * tiling->saved_length * real_bytes);
  if (!tiling->is_in_registers)
    args->workspace = buffer_reserve(batch->gpu, &batch->workspace, block_count * tiling_get_workspace_bytes(tiling));
  if (with_gradient && gradient_bytes > batch->gradients.bytes)
    gpu_zero(batch->gpu, buffer_reserve(batch->gpu, &batch->gradients, gradient_bytes), gradient_bytes);
  if (with_gradient) args->gradients = batch->gradients.data;
}

static void upload_if_changed(Gpu *gpu, const void *device, void *uploaded, const void *values, size_t bytes) {
  if (bytes == 0 || memcmp(uploaded, values, bytes) == 0) return;
  memcpy(uploaded, values, bytes);
  gpu_upload(gpu, (void *)device, values, bytes);
}

// Brings the device up to date, and returns the arguments for a launch on all points.
static CollocationArgs prepare_launch(GpuBatch *batch) {
  CollocationArgs args = batch->args;
  g_autofree GroupPoints *points = g_new(GroupPoints, batch->group_count);
  for (int i = 0; i < batch->group_count; i++)
    if (!batch->groups[i].points.coordinates) args.stream_step = batch->groups[i].points.set.stream.step;
  for (int i = 0; i < batch->group_count; i++) {
    memcpy(&points[i], &batch->groups[i].points, sizeof *points);
    points[i].set.stream.step = points[i].coordinates ? 0 : points[i].set.stream.step - args.stream_step;
  }
  upload_if_changed(batch->gpu, args.groups, batch->uploaded_points, points, batch->group_count * sizeof *points);
  upload_if_changed(batch->gpu, args.unknowns, batch->uploaded_unknowns, get_program(batch, 0)->unknowns,
                    count_unknowns(get_program(batch, 0)) * sizeof(double));
  for (guint k = 0; k < batch->tiling.networks->len; k++) packed_network_refresh(&batch->networks[k]);
  return args;
}

static CompiledKernel get_kernel(GpuBatch *batch, bool computes_jacobian) {
  if (batch->kernels[computes_jacobian].kernel) return batch->kernels[computes_jacobian];
  const ResidualBatchSpec spec = {
      .group_count = batch->group_count, .network_count = batch->trained_count, .groups = batch->specs};
  g_autofree char *source = collocation_generate_source(batch->gpu, spec, &batch->tiling, computes_jacobian);
  GpuKernel kernel = gpu_get_kernel(batch->gpu, source, "evaluate_residuals");
  return batch->kernels[computes_jacobian] =
             (CompiledKernel){kernel, tiling_get_max_grid(&batch->tiling, batch->gpu, kernel)};
}

// Returns the reduction of the blocks' results, without its outputs. Either kernel gives the residuals, and that for
// the Jacobian is the quicker to compile.
static UpdateArgs launch_evaluation(GpuBatch *batch, CollocationArgs args, bool with_gradient) {
  const CompiledKernel compiled = get_kernel(batch, !with_gradient && (args.jacobian || !batch->kernels[false].kernel));
  GpuGrid grid = compiled.max_grid;
  grid.block_count = MIN(grid.block_count, args.end_tile - args.first_tile);
  reserve_block_arrays(batch, MAX(1, grid.block_count), with_gradient, &args);
  gpu_launch(batch->gpu, compiled.kernel, grid, &args);
  return (UpdateArgs){.partial_count = grid.block_count,
                      .partial_gradients = args.gradients,
                      .gradient_stride = batch->tiling.gradient_length,
                      .partial_sums = args.sums,
                      .sum_count = batch->sum_count};
}

// Sums the gradient into batch->gradient and the rest into `record`, and takes a step unless `step` is nullptr.
static void launch_updates(GpuBatch *batch, UpdateArgs args, double *record, const StepRequest *step) {
  const Working *partial_gradients = args.partial_gradients;
  args.gradient = batch->gradient, args.sums = record, args.squared_norms = record + batch->sum_count;
  for (int k = 0; k < batch->trained_count; k++) {
    PackedNetwork *network = &batch->networks[k];
    if (partial_gradients)
      args.partial_gradients =
          gpu_offset_reals(batch->gpu, partial_gradients, tiling_get_network(&batch->tiling, k)->gradient_offset);
    packed_network_update(network, args, step);
    args.gradient += network_get_weight_count(network->network);
    args.squared_norms += packed_network_count_norms(network);
    args.partial_sums = nullptr;
  }
}

// The loss and its gradient

static void evaluate_batch(ResidualBatch *base, int summed_residual, double *objectives, double *gradient) {
  GpuBatch *batch = (GpuBatch *)base;
  const bool with_gradient = gradient && batch->trained_count > 0;
  CollocationArgs args = prepare_launch(batch);
  args.summed_residual = summed_residual;
  UpdateArgs reduction = launch_evaluation(batch, args, with_gradient);
  reduction.sums = batch->records;
  if (with_gradient)
    launch_updates(batch, reduction, batch->records, nullptr);
  else
    gpu_reduce_sums(batch->gpu, reduction);
  gpu_download(batch->gpu, batch->host_records, batch->records, batch->sum_count);
  if (with_gradient) gpu_download(batch->gpu, gradient, batch->gradient, batch->trained_weight_count);
  for (int i = 0; i < batch->sum_count; i++) {
    const double sum = batch->host_records ? batch->host_records[i] : NAN;
    if (i < batch->group_count)
      objectives[i] = sum;
    else if (with_gradient)
      gradient[batch->trained_weight_count + i - batch->group_count] = sum;
  }
}

static void apply_gradient(ResidualBatch *base, Descent descent, double rate, const double *gradient) {
  GpuBatch *batch = (GpuBatch *)base;
  gpu_upload(batch->gpu, batch->gradient, gradient, batch->trained_weight_count * sizeof *gradient);
  launch_updates(batch, (UpdateArgs){}, batch->records, &(StepRequest){descent, rate});
}

static void queue_step(ResidualBatch *base, Descent descent, double rate) {
  GpuBatch *batch = (GpuBatch *)base;
  double *record = batch->records + (size_t)batch->queued_count++ * batch->record_length;
  launch_updates(batch, launch_evaluation(batch, prepare_launch(batch), true), record, &(StepRequest){descent, rate});
}

static void finish_steps(ResidualBatch *base, double *results) {
  GpuBatch *batch = (GpuBatch *)base;
  gpu_download(batch->gpu, batch->host_records, batch->records, (size_t)batch->queued_count * batch->record_length);
  for (int step = 0; batch->host_records && step < batch->queued_count; step++, results += batch->group_count + 1) {
    const double *record = batch->host_records + (size_t)step * batch->record_length;
    double squared_norm = 0;
    for (int i = batch->sum_count; i < batch->record_length; i++) squared_norm += record[i];
    memcpy(results, record, batch->group_count * sizeof *record);
    results[batch->group_count] = squared_norm;
  }
  batch->queued_count = 0;
}

// Rows. Those of a group are [point][residual].

static int find_tile_of_row(const GpuBatch *batch, int row) {
  int group = batch->group_count - 1;
  while (batch->groups[group].points.first_row > row) group--;
  const GroupPoints *points = &batch->groups[group].points;
  const int point = (row - points->first_row) / get_program(batch, group)->residual_count;
  return points->first_tile + tiling_count_tiles(&batch->tiling, group, point + 1) - 1;
}

static void compute_rows(ResidualBatch *base, int first_row, int row_count, double *residuals, size_t stride,
                         double *jacobian) {
  GpuBatch *batch = (GpuBatch *)base;
  if (row_count <= 0) return;
  CollocationArgs args = prepare_launch(batch);
  bool needs_zeros = false;
  for (int i = 0; i < batch->group_count; i++)
    needs_zeros |= !residual_program_uses_all_networks(get_program(batch, i));
  if (jacobian && needs_zeros)
    gpu_zero(batch->gpu, jacobian, ((row_count - 1) * stride + batch->weight_count) * sizeof *jacobian);
  args.first_tile = find_tile_of_row(batch, first_row),
  args.end_tile = find_tile_of_row(batch, first_row + row_count - 1) + 1;
  args.first_row = first_row, args.row_count = row_count;
  args.residuals = residuals, args.jacobian = jacobian, args.jacobian_stride = stride;
  launch_evaluation(batch, args, false);
}

static void store_row(ResidualBatch *base, double residual, const double *derivatives, int row, double *residuals,
                      size_t stride, double *jacobian) {
  const GpuBatch *batch = (GpuBatch *)base;
  if (residuals) gpu_upload(batch->gpu, residuals + row, &residual, sizeof residual);
  if (jacobian) gpu_upload(batch->gpu, jacobian + row * stride, derivatives, batch->weight_count * sizeof *derivatives);
}

static void compute_point_losses(ResidualBatch *base, int group, double *losses) {
  GpuBatch *batch = (GpuBatch *)base;
  const GroupPoints *points = &batch->groups[group].points;
  const int residual_count = get_program(batch, group)->residual_count, row_count = points->count * residual_count;
  g_autofree double *residuals = g_new(double, row_count);
  double *on_device = buffer_reserve(batch->gpu, &batch->residuals, row_count * sizeof *residuals);
  compute_rows(base, points->first_row, row_count, on_device, 0, nullptr);
  gpu_download(batch->gpu, residuals, on_device, row_count);
  for (int i = 0; i < points->count; i++) losses[i] = 0;
  for (int row = 0; row < row_count; row++) losses[row / residual_count] += residuals[row] * residuals[row];
}

// Creation

static void upload_groups(GpuBatch *batch, ResidualBatchSpec spec) {
  batch->specs = g_memdup2(spec.groups, spec.group_count * sizeof *spec.groups);
  batch->groups = g_new0(GpuGroup, spec.group_count);
  for (int i = 0; i < spec.group_count; i++) {
    const SampledBox box = spec.groups[i].box;
    batch->groups[i].points.box = (SampledBox){box.axis_count, box.side_count, box.side_dimension,
                                               pool_copy(batch->pool, box.axes, box.axis_count * sizeof *box.axes),
                                               pool_copy(batch->pool, box.sides, box.side_count * sizeof *box.sides)};
  }
  const int unknown_count = count_unknowns(spec.groups[0].program);
  batch->uploaded_points = g_new0(GroupPoints, spec.group_count);
  batch->uploaded_unknowns = g_new0(double, unknown_count);
  batch->args.groups = pool_copy(batch->pool, batch->uploaded_points, spec.group_count * sizeof(GroupPoints));
  batch->args.unknowns = pool_copy(batch->pool, batch->uploaded_unknowns, unknown_count * sizeof(double));
}

static void upload_networks(GpuBatch *batch) {
  const int network_count = (int)batch->tiling.networks->len;
  Working *weights = pool_allocate_reals(batch->pool, batch->tiling.packed_length);
  g_autofree JacobianColumns *columns = g_new0(JacobianColumns, network_count);
  gpu_zero(batch->gpu, weights, batch->tiling.packed_length * batch->tiling.real_bytes);
  batch->networks = g_new(PackedNetwork, network_count);
  batch->record_length = batch->sum_count;
  for (int k = 0; k < network_count; k++) {
    const TiledNetwork *tiled = tiling_get_network(&batch->tiling, k);
    batch->networks[k] =
        packed_network_create(batch->pool, tiled->network, gpu_offset_reals(batch->gpu, weights, tiled->packed_offset));
    if (k >= batch->trained_count) continue;
    columns[k].first = batch->trained_weight_count;
    memcpy(columns[k].layers, tiled->network->layers, sizeof columns[k].layers);
    batch->trained_weight_count += network_get_weight_count(tiled->network);
    batch->record_length += packed_network_count_norms(&batch->networks[k]);
  }
  batch->args.weights = weights;
  batch->args.columns = pool_copy(batch->pool, columns, network_count * sizeof *columns);
  batch->args.first_unknown_column = batch->trained_weight_count;
}

ResidualBatch *gpu_residual_batch_create(Gpu *gpu, ResidualBatchSpec spec) {
  static const ResidualBatchOperations GPU_OPERATIONS = {.destroy = destroy_batch,
                                                         .sample_points = sample_points,
                                                         .set_points = set_points,
                                                         .evaluate = evaluate_batch,
                                                         .compute_point_losses = compute_point_losses,
                                                         .compute_rows = compute_rows,
                                                         .store_row = store_row,
                                                         .apply_gradient = apply_gradient,
                                                         .queue_step = queue_step,
                                                         .finish_steps = finish_steps};
  GpuBatch *batch = g_new(GpuBatch, 1);
  *batch = (GpuBatch){.base = {&GPU_OPERATIONS},
                      .gpu = gpu,
                      .pool = pool_create(gpu),
                      .tiling = collocation_tiling_create(gpu, spec),
                      .group_count = spec.group_count,
                      .trained_count = spec.network_count,
                      .weight_count = spec.weight_count,
                      .args = {.summed_residual = SUM_OF_SQUARES},
                      .sum_count = spec.group_count + spec.groups[0].program->trained_unknown_count};
  upload_groups(batch, spec);
  upload_networks(batch);
  const size_t record_length = (size_t)MAX_QUEUED_STEPS * batch->record_length;
  batch->gradient = pool_allocate_doubles(batch->pool, batch->trained_weight_count);
  batch->records = pool_allocate_doubles(batch->pool, record_length);
  batch->host_records = gpu_allocate_pinned(gpu, record_length * sizeof(double));
  return &batch->base;
}
