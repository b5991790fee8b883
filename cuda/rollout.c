#include "cuda/rollout.h"

#include "cuda/device_network.h"
#include "cuda/memory.h"
#include "cuda/reduction.h"
#include "cuda/rollout_source.h"

typedef struct {
  int max_run_length;
  // The default batch has up to this many paths for each multiprocessor. Up to it, a time step is bound by latency
  // and not by the number of paths.
  int default_path_tile;
  int min_slice_rows;    // of the tapes; slices are the least multiple of this that one wave of blocks covers
  int reduction_blocks;  // the most for each multiprocessor
} GpuRolloutParameters;

static constexpr GpuRolloutParameters PARAMETERS = {
    .max_run_length = 50, .default_path_tile = 4, .min_slice_rows = 64, .reduction_blocks = 4};

constexpr int BLOCK_WARPS = BLOCK_THREADS / WARP_THREADS;
constexpr int TAPE_WARPS = TAPE_THREADS / WARP_THREADS;

typedef struct {
  GpuKernel kernel;
  int max_cluster_count;  // of a launch
  RolloutArgs args;       // the members that do not change
} PathKernel;

typedef struct {
  RolloutBackend head;
  Gpu *gpu;
  DevicePool pool;
  RankReduction reduction;
  RolloutLayout *layout;
  int round_capacity;    // paths
  int total_path_count;  // of the latest step
  RolloutData data;      // the members that do not change
  PathKernel path_kernels[ROLLOUT_KERNEL_COUNT];
  GpuKernel multiply_tapes, reduce_gradient, update_weights;
  int max_slice_count, square_count;
  Working *slice_sums;
  double *block_sums, *sums, *squares;
  StepRecord *records;  // [1 + max_run_length]; the first holds the running means before a run
  // The time inputs of each distinct time grid of a run, and the host's copy of them.
  double *time_inputs, *host_time_inputs;
  int grid_count, max_grid_count;
} GpuRollout;

static int round_up_paths(const RolloutKernelLayout *kernel, int path_count) {
  return kernel->is_used ? count_chunks(path_count, kernel->tile) * kernel->tile : 0;
}

// Returns the rows that a kernel writes to the tapes.
static size_t count_tape_rows(const RolloutLayout *layout, RolloutKernelKind kind, int path_count, int residual_count) {
  const RolloutKernelLayout *kernel = &layout->kernels[kind];
  const size_t time_count = kind == ROLLOUT_RESIDUALS ? residual_count : layout->options.time_step_count + 1;
  return kind == ROLLOUT_SIMULATE
             ? 0
             : time_count * round_up_paths(kernel, path_count) * (FIRST_DIRECTION + kernel->direction_count);
}

// A time grid has a row for each time: the clock, and then the time inputs.
static size_t get_grid_stride(const RolloutLayout *layout) {
  return CLOCK_COUNT + layout->options.phi->time_input_count;
}
static size_t count_grid_values(const RolloutLayout *layout) {
  return (layout->options.time_step_count + 1) * get_grid_stride(layout);
}

// Creation

static size_t count_max_tape_rows(const RolloutLayout *layout, int path_count) {
  const int residual_count = rollout_layout_count_residuals(layout, 0);
  return count_tape_rows(layout, ROLLOUT_RESIDUALS, path_count, residual_count) +
         count_tape_rows(layout, ROLLOUT_BACKPROPAGATE, path_count, residual_count);
}

// Rounds have equal sizes.
static int choose_round_capacity(const GpuRollout *backend) {
  const RolloutLayout *layout = backend->layout;
  const RolloutNetworkLayout *network = &layout->network;
  const int path_count = MAX(1, layout->options.max_path_count);
  const double point_bytes = (double)sizeof(double) * (layout->point_slot_count + SCALAR_COUNT) +
                             (double)layout->real_bytes * network->record_stride;
  const double row_bytes = 2.0 * layout->real_bytes * network->tape_offsets[network->depth + 1];
  const double bytes = (double)path_count * (layout->options.time_step_count + 1) * point_bytes +
                       (double)count_max_tape_rows(layout, path_count) * row_bytes;
  return count_chunks(path_count,
                      (int)CLAMP(ceil(bytes / (double)gpu_get_settings(backend->gpu).batch_bytes), 1, path_count));
}

static void *allocate_zeros(const GpuRollout *backend, size_t bytes) {
  void *memory = pool_allocate(backend->pool, bytes);
  gpu_zero(backend->gpu, memory, bytes);
  return memory;
}

static const double *copy_state_array(const GpuRollout *backend, const double *values) {
  const size_t bytes = backend->layout->options.phi->problem->space_count * sizeof *values;
  return values ? pool_copy(backend->pool, values, bytes) : nullptr;
}

// The padding of the packed weights stays zero, as do the increments of the last step and the sources of the first.
static void allocate_round(GpuRollout *backend) {
  const RolloutLayout *layout = backend->layout;
  const RolloutNetworkLayout *network = &layout->network;
  const DevicePool pool = backend->pool;
  const int path_count = round_up_paths(&layout->kernels[ROLLOUT_SIMULATE], backend->round_capacity);
  const size_t point_count = (size_t)path_count * (layout->options.time_step_count + 1);
  const size_t row_count = count_max_tape_rows(layout, backend->round_capacity);
  backend->data = (RolloutData){
      .step_count = layout->options.time_step_count,
      .loss = layout->options.loss,
      .residuals = layout->options.residuals,
      .start_means = copy_state_array(backend, layout->options.phi->problem->control->start),
      .start_deviations = copy_state_array(backend, layout->options.start_deviations),
      .packed_weights =
          allocate_zeros(backend, (size_t)network->matrix_offsets[2 * network->depth] * layout->real_bytes),
      .trajectories = allocate_zeros(backend, point_count * layout->point_slot_count * sizeof(double)),
      .scalars = pool_allocate_doubles(pool, point_count * SCALAR_COUNT),
      .records = pool_allocate_reals(pool, point_count * network->record_stride),
      .record_path_count = path_count,
      .diverged = pool_allocate(pool, path_count * sizeof(int)),
      .diverged_residuals =
          pool_allocate(pool, (size_t)rollout_layout_count_residuals(layout, 0) * path_count * sizeof(int)),
      .input_tape = pool_allocate_reals(pool, row_count * network->tape_offsets[network->depth]),
      .adjoint_tape =
          pool_allocate_reals(pool, row_count * (network->tape_offsets[network->depth + 1] - network->tape_offsets[1])),
      .tape_row_count = row_count};
  backend->data.loss.state_scales = copy_state_array(backend, layout->options.loss.state_scales);
}

static const void *copy_array(DevicePool pool, GArray *array) {
  return pool_copy(pool, array->data, (size_t)array->len * g_array_get_element_size(array));
}

static int count_work_items(const RolloutLayout *layout, RolloutKernelKind kind, int path_count, int residual_count) {
  const int64_t count =
      (int64_t)count_chunks(path_count, layout->kernels[kind].tile) * (kind == ROLLOUT_RESIDUALS ? residual_count : 1);
  return (int)MIN(count, INT_MAX);
}

static PathKernel create_path_kernel(const GpuRollout *backend, RolloutKernelKind kind, const char *source) {
  static const char *const NAMES[] = {"simulate_paths", "compute_residuals", "backpropagate_paths"};
  const RolloutKernelLayout *layout = &backend->layout->kernels[kind];
  if (!layout->is_used) return (PathKernel){};
  const GpuKernel kernel = gpu_get_kernel(backend->gpu, source, NAMES[kind]);
  const int item_count = count_work_items(backend->layout, kind, backend->round_capacity,
                                          rollout_layout_count_residuals(backend->layout, 0));
  const int cluster_count = layout->cluster_size > 1
                                ? item_count
                                : MIN(item_count, gpu_count_resident_blocks(backend->gpu, kernel, layout->thread_count,
                                                                            layout->shared_bytes));
  return (PathKernel){kernel,
                      cluster_count,
                      {.initial_slots = copy_array(backend->pool, layout->schedule.initial_values),
                       .level_offsets = copy_array(backend->pool, layout->schedule.level_offsets),
                       .operations = copy_array(backend->pool, layout->schedule.operations),
                       .scratch = pool_allocate(backend->pool, layout->scratch_bytes * cluster_count)}};
}

static void create_update_kernels(GpuRollout *backend, const char *source) {
  const RolloutNetworkLayout *network = &backend->layout->network;
  const int multiprocessor_count = backend->layout->limits.multiprocessor_count;
  const size_t block_count = backend->path_kernels[ROLLOUT_RESIDUALS].max_cluster_count +
                             backend->path_kernels[ROLLOUT_BACKPROPAGATE].max_cluster_count;
  backend->multiply_tapes = gpu_get_kernel(backend->gpu, source, "multiply_tapes");
  backend->reduce_gradient = gpu_get_kernel(backend->gpu, source, "reduce_gradient");
  backend->update_weights = gpu_get_kernel(backend->gpu, source, "update_value_function");
  backend->max_slice_count =
      MAX(1, TAPE_BLOCKS * TAPE_WARPS * multiprocessor_count / network->gradient_tile_offsets[network->depth]);
  backend->square_count =
      MIN(count_chunks(network->weight_count, REDUCED_ENTRIES), PARAMETERS.reduction_blocks * multiprocessor_count);
  backend->slice_sums =
      pool_allocate_reals(backend->pool, (size_t)backend->max_slice_count * network->layer_weight_count);
  backend->block_sums = pool_allocate_doubles(backend->pool, block_count * network->sum_count);
  backend->sums = pool_allocate_doubles(backend->pool, (size_t)network->weight_count + PATH_SUM_COUNT);
  backend->squares = pool_allocate_doubles(backend->pool, backend->square_count);
  backend->records = pool_allocate(backend->pool, (1 + PARAMETERS.max_run_length) * sizeof(StepRecord));
}

static void create_kernels(GpuRollout *backend) {
  const RolloutLayout *layout = backend->layout;
  char *sources[ROLLOUT_KERNEL_COUNT + 1] = {[ROLLOUT_KERNEL_COUNT] = rollout_source_generate_update(layout)};
  for (int kind = 0; kind < ROLLOUT_KERNEL_COUNT; kind++)
    sources[kind] = layout->kernels[kind].is_used ? rollout_source_generate_kernel(layout, kind) : nullptr;
  gpu_compile_sources(backend->gpu, G_N_ELEMENTS(sources), (const char *const *)sources);
  for (int kind = 0; kind < ROLLOUT_KERNEL_COUNT; kind++)
    backend->path_kernels[kind] = create_path_kernel(backend, kind, sources[kind]);
  create_update_kernels(backend, sources[ROLLOUT_KERNEL_COUNT]);
  for (size_t i = 0; i < G_N_ELEMENTS(sources); i++) g_free(sources[i]);
}

// Time inputs

static bool has_time_grid(const GpuRollout *backend, int grid, const double *times) {
  const RolloutBackendOptions *options = &backend->layout->options;
  const double *inputs = backend->host_time_inputs + grid * count_grid_values(backend->layout);
  for (int step = 0; grid < backend->grid_count && step <= options->time_step_count; step++)
    if (inputs[step * get_grid_stride(backend->layout) + CLOCK_COUNT] != times[step]) return false;
  return grid < backend->grid_count;
}

static void compute_time_grid(GpuRollout *backend, int grid, const double *times) {
  const ValueFunction *phi = backend->layout->options.phi;
  const int step_count = backend->layout->options.time_step_count;
  double *row = backend->host_time_inputs + grid * count_grid_values(backend->layout);
  for (int step = 0; step <= step_count; step++, row += get_grid_stride(backend->layout)) {
    row[CLOCK_INTERVAL] = times[MIN(step + 1, step_count)] - times[step];
    row[CLOCK_RESIDUAL_WEIGHT] = times[step] - times[MAX(step - 1, 0)];
    value_ansatz_compute_time_inputs(phi->problem, &phi->ansatz, times[step], true, row + CLOCK_COUNT);
  }
  backend->grid_count = grid + 1;
}

// Stores the index of each step's grid. Time inputs can be large, but then all steps have one grid, which is uploaded
// once.
static void upload_time_grids(GpuRollout *backend, int step_count, const RolloutStep *steps, int *grids) {
  const size_t grid_bytes = count_grid_values(backend->layout) * sizeof(double);
  bool has_changed = false;
  for (int i = 0; i < step_count; i++) {
    grids[i] = i == 0 ? 0 : grids[i - 1] + !has_time_grid(backend, grids[i - 1], steps[i].times);
    if (grids[i] == backend->max_grid_count) {
      backend->max_grid_count = grids[i] == 0 ? 1 : PARAMETERS.max_run_length;
      backend->host_time_inputs = g_realloc(backend->host_time_inputs, backend->max_grid_count * grid_bytes);
      backend->time_inputs = pool_allocate(backend->pool, backend->max_grid_count * grid_bytes);
    }
    if (has_time_grid(backend, grids[i], steps[i].times)) continue;
    compute_time_grid(backend, grids[i], steps[i].times);
    has_changed = true;
  }
  if (has_changed)
    gpu_upload(backend->gpu, backend->time_inputs, backend->host_time_inputs, backend->grid_count * grid_bytes);
}

// Launches

// Appends the kernel's rows and sums to those that `reduction` has counted.
static void launch_path_kernel(const GpuRollout *backend, RolloutKernelKind kind, RolloutReductionArgs *reduction) {
  const RolloutKernelLayout *layout = &backend->layout->kernels[kind];
  const PathKernel *kernel = &backend->path_kernels[kind];
  const RolloutData *data = &reduction->data;
  if (!layout->is_used) return;
  const int cluster_count =
      MIN(kernel->max_cluster_count, count_work_items(backend->layout, kind, data->path_count, data->residual_count));
  RolloutArgs args = kernel->args;
  args.data = *data, args.first_tape_row = reduction->row_count;
  args.block_sums = backend->block_sums + (size_t)reduction->block_count * backend->layout->network.sum_count;
  gpu_launch(backend->gpu, kernel->kernel,
             (GpuGrid){cluster_count * layout->cluster_size, 1, layout->thread_count, layout->shared_bytes}, &args);
  reduction->row_count += count_tape_rows(backend->layout, kind, data->path_count, data->residual_count);
  if (kind != ROLLOUT_SIMULATE) reduction->block_count += cluster_count;
}

static RolloutReductionArgs make_reduction_args(const GpuRollout *backend, RolloutData data, bool accumulates) {
  return (RolloutReductionArgs){.data = data,
                                .slice_sums = backend->slice_sums,
                                .block_sums = backend->block_sums,
                                .accumulates = accumulates,
                                .sums = backend->sums,
                                .squares = backend->squares};
}

static void launch_reduction(const GpuRollout *backend, const RolloutReductionArgs *args) {
  const GpuGrid grid = {backend->square_count + 1, 1, REDUCTION_THREADS, REDUCTION_THREADS * sizeof(double)};
  gpu_launch(backend->gpu, backend->reduce_gradient, grid, args);
}

static void launch_round(const GpuRollout *backend, RolloutData data, bool accumulates) {
  const RolloutNetworkLayout *network = &backend->layout->network;
  RolloutReductionArgs args = make_reduction_args(backend, data, accumulates);
  for (int kind = 0; kind < ROLLOUT_KERNEL_COUNT; kind++) launch_path_kernel(backend, kind, &args);
  args.slice_length =
      PARAMETERS.min_slice_rows * (int)(args.row_count / PARAMETERS.min_slice_rows / backend->max_slice_count + 1);
  args.slice_count = (int)((args.row_count + args.slice_length - 1) / args.slice_length);
  const int warp_count = args.slice_count * network->gradient_tile_offsets[network->depth];
  gpu_launch(backend->gpu, backend->multiply_tapes, (GpuGrid){count_chunks(warp_count, TAPE_WARPS), 1, TAPE_THREADS, 0},
             &args);
  launch_reduction(backend, &args);
}

// After the sum over the ranks, a reduction without paths computes the squares of the gradient again.
static void launch_batch(GpuRollout *backend, RolloutData data, PathBlock paths) {
  data.stream = paths.stream, data.excess_noise = paths.excess_noise, data.anchor_interval = paths.anchor_interval;
  data.first_residual_step = residual_get_first_step(data.residuals, paths.stream.round);
  data.residual_count = rollout_layout_count_residuals(backend->layout, data.first_residual_step);
  for (int offset = 0; offset == 0 || offset < paths.path_count; offset += backend->round_capacity) {
    data.first_path = paths.first_path + offset,
    data.path_count = MIN(backend->round_capacity, paths.path_count - offset);
    launch_round(backend, data, offset > 0);
  }
  if (!backend->reduction.ranks.sum) return;
  rank_reduction_sum(&backend->reduction, backend->sums,
                     (size_t)backend->layout->network.weight_count + PATH_SUM_COUNT);
  const RolloutReductionArgs args = make_reduction_args(backend, backend->data, true);
  launch_reduction(backend, &args);
}

// Counts a step of Adam if `step` updates the weights. Either pointer may be null.
static AdamArrays prepare_adam(Gpu *gpu, Network *network, const RolloutStep *step) {
  if (!network) return (AdamArrays){};
  const DeviceWeights *copy = device_network_update(gpu, network);
  const DescentStep descent =
      step && step->updates_weights ? device_network_begin_step(network, DESCENT_ADAM, step->rate) : (DescentStep){};
  return (AdamArrays){copy->weights, copy->mean, copy->squares, descent};
}

// Without a step this only packs the weights.
static void launch_update(const GpuRollout *backend, const RolloutStep *step, StepRecord *record) {
  const RolloutBackendOptions *options = &backend->layout->options;
  const RolloutUpdateArgs args = {.network = prepare_adam(backend->gpu, options->phi->network, step),
                                  .quadratic = prepare_adam(backend->gpu, options->phi->quadratic, step),
                                  .packed_weights = backend->data.packed_weights,
                                  .record = record,
                                  .sums = backend->sums,
                                  .squares = backend->squares,
                                  .square_count = backend->square_count,
                                  .total_path_count = step ? step->total_path_count : 0,
                                  .loss = options->loss,
                                  .residual_weight = options->residuals.weight,
                                  .updates_weights = step && step->updates_weights,
                                  .clips_gradient = options->clips_gradient};
  const int block_count =
      MIN(count_chunks(backend->layout->network.weight_count, BLOCK_THREADS), backend->square_count);
  gpu_launch(backend->gpu, backend->update_weights,
             (GpuGrid){block_count, 1, BLOCK_THREADS, BLOCK_WARPS * sizeof(double)}, &args);
}

// The operations

// After a failure of the GPU the records are NaN, and so the first is invalid.
static RolloutRun read_records(GpuRollout *backend, int step_count, RunningMeans *means, BatchResult *results) {
  const RankGroup ranks = backend->reduction.ranks;
  StepRecord records[PARAMETERS.max_run_length];
  RolloutRun run = {};
  gpu_download(backend->gpu, (double *)records, (const double *)(backend->records + 1),
               step_count * sizeof *records / sizeof(double));
  for (int i = 0; i < step_count && (i == 0 || records[i - 1].invalid_count == 0); i++)
    results[i] = records[i].result, *means = records[i].means, run.step_count++;
  run.end_time = ranks.read_clock(ranks.data);
  if (ranks.sum && !gpu_get_failure(backend->gpu)) ranks.sum(ranks.data, &run.end_time, 1);
  return run;
}

static RolloutRun run_steps(RolloutBackend *head, int step_count, const RolloutStep *steps, RunningMeans *means,
                            BatchResult *results) {
  GpuRollout *backend = (GpuRollout *)head;
  ValueFunction *phi = backend->layout->options.phi;
  RolloutData data = backend->data;
  int grids[PARAMETERS.max_run_length];
  upload_time_grids(backend, step_count, steps, grids);
  gpu_upload(backend->gpu, backend->records, &(StepRecord){.means = *means}, sizeof(StepRecord));
  data.parameters = prepare_adam(backend->gpu, phi->quadratic, nullptr).weights;
  launch_update(backend, nullptr, nullptr);
  for (int i = 0; i < step_count; i++) {
    data.previous_step = backend->records + i;
    data.time_inputs = backend->time_inputs + grids[i] * count_grid_values(backend->layout);
    launch_batch(backend, data, steps[i].paths);
    launch_update(backend, steps + i, backend->records + i + 1);
    backend->total_path_count = steps[i].total_path_count;
  }
  value_function_invalidate_cache(phi);
  return read_records(backend, step_count, means, results);
}

static void get_gradient(RolloutBackend *head, double *gradient) {
  const GpuRollout *backend = (GpuRollout *)head;
  gpu_download(backend->gpu, gradient, backend->sums, backend->layout->network.weight_count);
  for (int i = 0; i < backend->layout->network.weight_count; i++) gradient[i] /= backend->total_path_count;
}

static void destroy_backend(RolloutBackend *head) {
  g_autofree GpuRollout *backend = (GpuRollout *)head;
  rank_reduction_clear(&backend->reduction);
  pool_destroy(backend->pool);
  rollout_layout_destroy(backend->layout);
  g_free(backend->host_time_inputs);
}

int gpu_rollout_count_default_paths(Gpu *gpu, const RolloutBackendOptions *options, int rank_count) {
  const GpuLimits limits = gpu_get_limits(gpu);
  RolloutBackendOptions trial = *options;
  trial.max_path_count = PARAMETERS.default_path_tile * limits.multiprocessor_count;
  g_autoptr(RolloutLayout) layout = rollout_layout_create(gpu, &trial);
  return rank_count * limits.multiprocessor_count *
         MIN(PARAMETERS.default_path_tile, layout->kernels[ROLLOUT_SIMULATE].tile);
}

RolloutBackend *gpu_rollout_create(Gpu *gpu, const RolloutBackendOptions *options) {
  GpuRollout *backend = g_new(GpuRollout, 1);
  *backend = (GpuRollout){.head = {false, PARAMETERS.max_run_length, run_steps, get_gradient, destroy_backend},
                          .gpu = gpu,
                          .pool = pool_create(gpu),
                          .reduction = {.gpu = gpu, .ranks = options->ranks},
                          .layout = rollout_layout_create(gpu, options)};
  backend->round_capacity = choose_round_capacity(backend);
  allocate_round(backend);
  create_kernels(backend);
  return &backend->head;
}
