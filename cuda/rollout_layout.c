#include "cuda/rollout_layout.h"

#include "cuda/memory.h"
#include "expr/codegen.h"
#include "network/backend.h"

typedef struct {
  // Paths in a tile of the sequential kernels, where 8 fill a tile product, and points in a tile of residuals.
  int max_path_tile, max_residual_tile;
  int min_threads, max_threads;
  int threads_per_neuron, instructions_per_thread;  // what a block is sized for between those bounds
  int max_cluster_size;
  // A cluster lies within one group of multiprocessors, so the clusters of one wave cannot count on more of them.
  double cluster_occupancy;
  // The model of a time step, in clock cycles. A block reads bytes of a matrix from shared memory or from the L2 cache
  // at the first two rates, and the third is the L2 cache's total for each multiprocessor of the device.
  double shared_bandwidth, block_bandwidth, device_bandwidth;
  // A pass of all threads over neurons or scheduled operations; and the barriers of one product, in a block or a
  // cluster.
  double round_cycles, product_cycles, cluster_product_cycles;
  // One thread runs a compiled formula, at about this many instructions in the time of one level of a schedule. Longer
  // formulas than the limit would spill registers and slow NVRTC down.
  int instructions_per_level, max_compiled_instructions;
} RolloutLayoutParameters;

static constexpr RolloutLayoutParameters PARAMETERS = {
    .max_path_tile = 8,
    .max_residual_tile = 32,
    .min_threads = 64,
    .max_threads = 256,
    .threads_per_neuron = 4,
    .instructions_per_thread = 4,
    .max_cluster_size = 8,
    .cluster_occupancy = 0.85,
    .shared_bandwidth = 100,
    .block_bandwidth = 50,
    .device_bandwidth = 22,
    .round_cycles = 100,
    .product_cycles = 400,
    .cluster_product_cycles = 900,
    .instructions_per_level = 24,
    .max_compiled_instructions = 256,
};

constexpr int ALIGNMENT_BYTES = 16;
constexpr int FIRST_CLUSTER_ARCHITECTURE = 90;

static int round_up(int length, int multiple) { return count_chunks(length, multiple) * multiple; }

// The network

// A stride of 8 modulo 16 lets a warp load the right operand of a tile product without bank conflicts.
static int pad_stride(int width) { return round_up(width + FRAGMENT_DEPTH, 2 * FRAGMENT_DEPTH) - FRAGMENT_DEPTH; }

// The length of one block's part of a packed matrix.
static int count_matrix_values(const RolloutNetworkLayout *network, int matrix, int cluster_size) {
  const Layer layer = network->layers[matrix / 2];
  const int row_count = matrix % 2 ? layer.fan_in : layer.fan_out,
            column_count = matrix % 2 ? layer.fan_out : layer.fan_in;
  return round_up(count_chunks(row_count, cluster_size), FRAGMENT_ROWS) * round_up(column_count, FRAGMENT_DEPTH);
}

// The packed matrices are padded for any size of cluster.
static void lay_out_layers(RolloutNetworkLayout *network) {
  const Layer *layers = network->layers;
  const int depth = network->depth;
  network->record_offsets[0] = round_up(layers[0].fan_in, FRAGMENT_DEPTH);
  network->tape_offsets[1] = round_up(layers[0].fan_in, TAPE_ALIGNMENT);
  for (int l = 0; l < depth; l++) {
    network->widest = MAX(network->widest, layers[l].fan_out);
    network->vector_offsets[l + 1] = network->vector_offsets[l] + layers[l].fan_out;
    network->record_offsets[l + 1] = network->record_offsets[l] + 3 * round_up(layers[l].fan_out, FRAGMENT_DEPTH);
    network->tape_offsets[l + 2] = network->tape_offsets[l + 1] + round_up(layers[l].fan_out, TAPE_ALIGNMENT);
    network->gradient_tile_offsets[l + 1] =
        network->gradient_tile_offsets[l] +
        count_chunks(layers[l].fan_in, GRADIENT_TILE) * count_chunks(layers[l].fan_out, GRADIENT_TILE);
  }
  network->vector_offsets[depth + 1] = network->vector_offsets[depth] + layers[depth].fan_in + 1;
  network->matrix_offsets[0] = round_up(network->vector_offsets[depth + 1], FRAGMENT_ROWS * FRAGMENT_DEPTH);
  for (int matrix = 0; matrix < 2 * depth; matrix++) {
    network->matrix_offsets[matrix + 1] =
        network->matrix_offsets[matrix] +
        PARAMETERS.max_cluster_size * count_matrix_values(network, matrix, PARAMETERS.max_cluster_size);
  }
}

static RolloutNetworkLayout lay_out_network(const ValueFunction *phi) {
  RolloutNetworkLayout network = {.depth = phi->network->shape.depth,
                                  .activation = phi->network->shape.activation,
                                  .layers = phi->network->layers,
                                  .weight_count = value_function_get_weight_count(phi),
                                  .layer_weight_count = network_get_weight_count(phi->network)};
  lay_out_layers(&network);
  network.stride = pad_stride(network.widest);
  network.input_stride = pad_stride(phi->feature_count);
  network.record_stride = pad_stride(network.record_offsets[network.depth]);
  network.sum_count = network.vector_offsets[network.depth + 1] + phi->parameter_count + PATH_SUM_COUNT;
  return network;
}

// Slots

// Only residuals read the time derivatives, which are the second half of the time inputs.
static void lay_out_slots(const RolloutLayout *layout, RolloutKernelKind kind, int *offsets) {
  const ValueFunction *phi = layout->options.phi;
  const bool simulates = kind == ROLLOUT_SIMULATE, has_residuals = kind == ROLLOUT_RESIDUALS;
  const bool clips = kind == ROLLOUT_BACKPROPAGATE && layout->options.loss.clip_scale > 0;
  const int state_count = phi->problem->space_count, coefficient_count = 1 + phi->time_input_count / 2;
  const int adjoint_count = simulates ? 0 : state_count;
  const bool reads_entries =
      has_residuals || (!simulates && layout->has_penalty && layout->formulas->has_state_dependent_entries);
  const int counts[SLOT_GROUP_COUNT] = {
      [SLOTS_CLOCK] = CLOCK_COUNT,
      [SLOTS_TIME_INPUTS] = has_residuals ? phi->time_input_count : coefficient_count,
      [SLOTS_NEXT_TIME_INPUTS] = clips ? coefficient_count : 0,
      [SLOTS_PARAMETERS] = phi->parameter_count,
      [SLOTS_STATES] = state_count,
      [SLOTS_INCREMENTS] = phi->problem->control->noise_count,
      [SLOTS_OUTPUTS] = phi->feature_count + 2,
      [SLOTS_COSTATE_SOURCES] = layout->has_penalty ? state_count : 0,
      [SLOTS_FACTORS] = FACTOR_COUNT,
      [SLOTS_BSDE_TERM] = 1,
      [SLOTS_FEATURES] = phi->feature_count,
      [SLOTS_ENTRIES] = reads_entries ? layout->formulas->entry_count : 0,
      [SLOTS_NEXT_STATES] = simulates ? state_count : 0,
      [SLOTS_SCALARS] = SCALAR_COUNT,
      [SLOTS_COSTATES] = adjoint_count,
      [SLOTS_DIRECT_ADJOINTS] = adjoint_count,
      [SLOTS_NETWORK_ADJOINTS] = adjoint_count,
      [SLOTS_VALUE_GRADIENT] = clips ? state_count : 0,
      [SLOTS_OUTPUT_ADJOINTS] = simulates ? 0 : phi->feature_count + 2,
      [SLOTS_PARAMETER_ADJOINTS] = simulates ? 0 : phi->parameter_count,
      [SLOTS_TERMS] = LOSS_TERM_COUNT,
      [SLOTS_TOTALS] = PATH_SUM_COUNT,
  };
  for (int group = 0; group < SLOT_GROUP_COUNT; group++) offsets[group + 1] = offsets[group] + counts[group];
}

// Formulas

// Returns null if the kernel does not evaluate that formula.
static const BatchFunction *find_formula(const RolloutLayout *layout, RolloutKernelKind kind, int formula) {
  const RolloutFormulas *all = layout->formulas;
  const BatchFunction *functions[ROLLOUT_KERNEL_COUNT][FORMULA_COUNT] = {
      [ROLLOUT_SIMULATE] = {[FORMULA_FEATURES] = layout->options.phi->feature_function,
                            [FORMULA_STEP] = all->step[0],
                            all->step[1]},
      [ROLLOUT_RESIDUALS] = {[FORMULA_ENTRIES] = all->entries,
                             [FORMULA_CHAIN] = layout->has_penalty ? all->chain : nullptr,
                             [FORMULA_PENALTY_ADJOINT] = all->penalty_adjoint,
                             [FORMULA_RESIDUAL] = all->residual[0],
                             layout->options.residuals.includes_final_time ? all->residual[1] : nullptr},
      [ROLLOUT_BACKPROPAGATE] = {[FORMULA_CHAIN] = all->chain, [FORMULA_ADJOINT] = all->adjoint[0], all->adjoint[1]}};
  return functions[kind][formula];
}

// The groups are those of control/rollout_formulas.h. The features take three of the inputs, from the time inputs on.
static BoundFormula bind_formula(const BatchFunction *function, int formula, const int *slot_offsets) {
  static const SlotGroup INPUT_GROUPS[] = {SLOTS_CLOCK,   SLOTS_NEXT_TIME_INPUTS, SLOTS_TIME_INPUTS, SLOTS_PARAMETERS,
                                           SLOTS_STATES,  SLOTS_OUTPUTS,          SLOTS_INCREMENTS,  SLOTS_COSTATES,
                                           SLOTS_FACTORS, SLOTS_FEATURES,         SLOTS_ENTRIES};
  static const SlotGroup OUTPUT_GROUPS[FORMULA_COUNT][MAX_FORMULA_OUTPUT_GROUPS] = {
      [FORMULA_FEATURES] = {SLOTS_FEATURES},
      [FORMULA_ENTRIES] = {SLOTS_ENTRIES},
      [FORMULA_CHAIN] = {SLOTS_NETWORK_ADJOINTS},
      [FORMULA_STEP] = {SLOTS_SCALARS, SLOTS_NEXT_STATES},
      [FORMULA_ADJOINT] = {SLOTS_DIRECT_ADJOINTS, SLOTS_OUTPUT_ADJOINTS, SLOTS_PARAMETER_ADJOINTS, SLOTS_TERMS,
                           SLOTS_VALUE_GRADIENT},
      [FORMULA_RESIDUAL] = {SLOTS_TERMS, SLOTS_OUTPUT_ADJOINTS}};
  const int first_input = formula == FORMULA_FEATURES ? 2 : 0;
  const int family = formula == FORMULA_PENALTY_ADJOINT ? FORMULA_ADJOINT
                     : formula < FORMULA_STEP           ? formula
                                                        : formula - (formula - FORMULA_STEP) % 2;
  BoundFormula bound = {function, {}, {}};
  for (int i = first_input; i < (int)G_N_ELEMENTS(INPUT_GROUPS); i++)
    bound.input_slots[i - first_input] = slot_offsets[INPUT_GROUPS[i]];
  for (int i = 0; i < MAX_FORMULA_OUTPUT_GROUPS; i++) bound.output_slots[i] = slot_offsets[OUTPUT_GROUPS[family][i]];
  return bound;
}

// Returns the slot of each input or output of the formula.
static GArray *list_slots(const BoundFormula *formula, bool of_outputs) {
  const GArray *sizes = batch_function_get_group_sizes(formula->function, of_outputs);
  GArray *slots = g_array_new(FALSE, FALSE, sizeof(int));
  for (guint group = 0; group < sizes->len; group++) {
    const int first = (of_outputs ? formula->output_slots : formula->input_slots)[group];
    for (int slot = first; slot < first + g_array_index(sizes, int, group); slot++) g_array_append_val(slots, slot);
  }
  return slots;
}

static bool prefers_compilation(const RolloutKernelLayout *kernel, const Program *program,
                                const LevelSchedule *schedule) {
  const int round_count =
      level_schedule_count_levels(schedule) + (int)schedule->operations->len * kernel->tile / kernel->thread_count;
  return program_get_length(program) <= PARAMETERS.max_compiled_instructions &&
         program_get_length(program) + program_get_output_count(program) <=
             PARAMETERS.instructions_per_level * round_count;
}

static void append_schedule(LevelSchedule *all, const LevelSchedule *schedule) {
  for (int level = 1; level <= level_schedule_count_levels(schedule); level++) {
    const int end = (int)all->operations->len + g_array_index(schedule->level_offsets, int, level);
    g_array_append_val(all->level_offsets, end);
  }
  g_array_append_vals(all->operations, schedule->operations->data, schedule->operations->len);
  g_array_append_vals(all->initial_values, schedule->initial_values->data, schedule->initial_values->len);
}

static void schedule_formula(RolloutKernelLayout *kernel, const BoundFormula *formula, TableLocator tables) {
  const Program *program = batch_function_get_program(formula->function);
  g_autoptr(GArray) inputs = list_slots(formula, false), outputs = list_slots(formula, true);
  g_auto(LevelSchedule) schedule =
      level_schedule_create(program, (const int *)(void *)inputs->data, (const int *)(void *)outputs->data,
                            (int)kernel->schedule.initial_values->len, tables);
  if (!prefers_compilation(kernel, program, &schedule)) append_schedule(&kernel->schedule, &schedule);
}

// The zeros that pad the level offsets make an empty level after the last one.
static void schedule_formulas(RolloutKernelLayout *kernel, TableLocator tables) {
  LevelSchedule *all = &kernel->schedule;
  *all = (LevelSchedule){
      g_array_new(FALSE, FALSE, sizeof(ScheduledOp)), g_array_set_size(g_array_new(FALSE, TRUE, sizeof(int)), 1),
      g_array_set_size(g_array_new(FALSE, TRUE, sizeof(double)), kernel->slot_offsets[SLOT_GROUP_COUNT])};
  for (int formula = 0; formula < FORMULA_COUNT; formula++) {
    if (kernel->formulas[formula].function) schedule_formula(kernel, &kernel->formulas[formula], tables);
    kernel->formula_levels[formula + 1] = level_schedule_count_levels(all);
  }
  g_array_set_size(all->level_offsets, round_up((int)all->level_offsets->len + 1, ALIGNMENT_BYTES / sizeof(int)));
}

// Shared memory

static void measure_workspace(const RolloutLayout *layout, RolloutKernelKind kind, RolloutKernelLayout *kernel) {
  const RolloutNetworkLayout *network = &layout->network;
  const bool simulates = kind == ROLLOUT_SIMULATE;
  const int64_t column_bytes = (int64_t)kernel->tile * layout->real_bytes;
  const int channel_count = simulates ? 1 : FIRST_DIRECTION + kernel->direction_count;
  int64_t *bytes = kernel->workspace_bytes;
  bytes[WORKSPACE_INPUTS] = column_bytes * channel_count * network->input_stride;
  bytes[WORKSPACE_ACTIVATIONS] =
      column_bytes * (channel_count + (!simulates && kernel->cluster_size > 1)) * network->stride;
  bytes[WORKSPACE_PREACTIVATIONS] = simulates ? 0 : column_bytes * network->depth * channel_count * network->stride;
  bytes[WORKSPACE_RECORDS] = column_bytes * network->record_stride;
  bytes[WORKSPACE_SUMS] = simulates ? 0 : network->sum_count * (int64_t)sizeof(double);
  bytes[WORKSPACE_SLOTS] = (int64_t)kernel->schedule.initial_values->len * kernel->tile * (int64_t)sizeof(double);
  bytes[WORKSPACE_LEVEL_OFFSETS] = kernel->schedule.level_offsets->len * (int64_t)sizeof(int);
  bytes[WORKSPACE_VECTORS] = (int64_t)network->vector_offsets[network->depth + 1] * layout->real_bytes;
  bytes[WORKSPACE_OPERATIONS] = kernel->schedule.operations->len * (int64_t)sizeof(ScheduledOp);
  for (int matrix = 0; matrix < 2 * network->depth; matrix++)
    bytes[WORKSPACE_MATRICES + matrix] =
        (int64_t)count_matrix_values(network, matrix, kernel->cluster_size) * layout->real_bytes;
  for (int array = 0; array < WORKSPACE_MATRICES; array++)
    bytes[array] = (bytes[array] + ALIGNMENT_BYTES - 1) & -ALIGNMENT_BYTES;
}

static void allocate_workspace(const RolloutLayout *layout, RolloutKernelLayout *kernel) {
  const size_t max_bytes = layout->limits.max_shared_bytes;
  for (int array = 0; array < WORKSPACE_MATRICES + 2 * layout->network.depth; array++) {
    const size_t bytes = kernel->workspace_bytes[array];
    const bool fits = kernel->shared_bytes + bytes <= max_bytes;
    kernel->workspace_offsets[array] = fits ? (int64_t)kernel->shared_bytes : ~(int64_t)kernel->scratch_bytes;
    if (fits)
      kernel->shared_bytes += bytes;
    else if (array <= WORKSPACE_SLOTS)
      kernel->scratch_bytes += bytes;
  }
}

// Kernels

static int choose_thread_count(const RolloutLayout *layout, const RolloutKernelLayout *kernel) {
  int count =
      PARAMETERS.threads_per_neuron * kernel->tile * MAX(layout->network.widest, layout->options.phi->feature_count);
  for (int formula = 0; formula < FORMULA_COUNT; formula++) {
    const BatchFunction *function = kernel->formulas[formula].function;
    if (function)
      count = MAX(count, program_get_length(batch_function_get_program(function)) / PARAMETERS.instructions_per_thread);
  }
  return CLAMP(round_up(count, WARP_THREADS), PARAMETERS.min_threads, PARAMETERS.max_threads);
}

static void clear_kernel(RolloutKernelLayout *kernel) {
  if (kernel->is_used) level_schedule_clear(&kernel->schedule);
  *kernel = (RolloutKernelLayout){};
}

// Returns whether all that the kernel writes is in shared memory.
static bool lay_out_kernel(RolloutLayout *layout, RolloutKernelKind kind, int tile, int cluster_size) {
  RolloutKernelLayout *kernel = &layout->kernels[kind];
  clear_kernel(kernel);
  *kernel = (RolloutKernelLayout){true, tile, cluster_size, .min_resident_blocks = 1,
                                  .direction_count = kind == ROLLOUT_RESIDUALS ? layout->directions.count : 0};
  lay_out_slots(layout, kind, kernel->slot_offsets);
  for (int formula = 0; formula < FORMULA_COUNT; formula++)
    kernel->formulas[formula] = bind_formula(find_formula(layout, kind, formula), formula, kernel->slot_offsets);
  kernel->thread_count = choose_thread_count(layout, kernel);
  schedule_formulas(kernel, layout->tables);
  measure_workspace(layout, kind, kernel);
  allocate_workspace(layout, kernel);
  return kernel->scratch_bytes == 0;
}

static bool lay_out_path_kernels(RolloutLayout *layout, int tile, int cluster_size) {
  const bool fits = lay_out_kernel(layout, ROLLOUT_SIMULATE, tile, cluster_size);
  return (layout->options.residuals.is_only_loss ||
          lay_out_kernel(layout, ROLLOUT_BACKPROPAGATE, tile, cluster_size)) &&
         fits;
}

static double estimate_step_cycles(const RolloutLayout *layout, const RolloutKernelLayout *kernel) {
  const int multiprocessor_count = layout->limits.multiprocessor_count, matrix_count = 2 * layout->network.depth;
  const int cluster_count = count_chunks(layout->options.max_path_count, kernel->tile);
  const int wave_size = (int)(multiprocessor_count * (kernel->cluster_size > 1 ? PARAMETERS.cluster_occupancy : 1)) /
                        kernel->cluster_size;
  if (wave_size == 0) return INFINITY;
  const double bandwidth =
      fmin(PARAMETERS.block_bandwidth, PARAMETERS.device_bandwidth * multiprocessor_count /
                                           (CLAMP(cluster_count, 1, wave_size) * kernel->cluster_size));
  const double item_count =
      2.0 * layout->network.vector_offsets[layout->network.depth] + kernel->schedule.operations->len / 2.0;
  double cycles =
      PARAMETERS.round_cycles * item_count * kernel->tile / kernel->thread_count +
      matrix_count * (kernel->cluster_size > 1 ? PARAMETERS.cluster_product_cycles : PARAMETERS.product_cycles);
  for (int array = WORKSPACE_MATRICES; array < WORKSPACE_MATRICES + matrix_count; array++)
    cycles += (double)kernel->workspace_bytes[array] /
              (kernel->workspace_offsets[array] >= 0 ? PARAMETERS.shared_bandwidth : bandwidth);
  return cycles * count_chunks(cluster_count, wave_size);
}

static double estimate_path_cycles(const RolloutLayout *layout) {
  const RolloutKernelLayout *backward = &layout->kernels[ROLLOUT_BACKPROPAGATE];
  return estimate_step_cycles(layout, &layout->kernels[ROLLOUT_SIMULATE]) +
         (backward->is_used ? estimate_step_cycles(layout, backward) : 0);
}

// Returns the least power of two, up to `max_tile`, that divides the items into at most `block_count` tiles.
static int choose_tile(int64_t item_count, int block_count, int max_tile) {
  int tile = 1;
  while (tile < max_tile && item_count > (int64_t)tile * block_count) tile *= 2;
  return tile;
}

// The time steps are sequential, so small tiles on many multiprocessors are the fastest if the matrices fit in shared
// memory. If they do not, larger tiles share each read of them, and the blocks of a cluster each read a part.
static void choose_path_kernels(RolloutLayout *layout) {
  const int max_cluster_size =
      layout->limits.architecture >= FIRST_CLUSTER_ARCHITECTURE ? PARAMETERS.max_cluster_size : 1;
  int best_tile = 1, best_cluster_size = 1;
  double min_cycles = INFINITY;
  for (int cluster_size = 1; cluster_size <= max_cluster_size; cluster_size *= 2) {
    for (int tile = 1; tile <= PARAMETERS.max_path_tile && lay_out_path_kernels(layout, tile, cluster_size);
         tile *= 2) {
      const double cycles = estimate_path_cycles(layout);
      if (cycles < min_cycles) min_cycles = cycles, best_tile = tile, best_cluster_size = cluster_size;
    }
  }
  lay_out_path_kernels(layout, best_tile, best_cluster_size);
}

static void choose_residual_kernel(RolloutLayout *layout) {
  const int path_count = layout->options.max_path_count;
  const int max_tile = MIN(PARAMETERS.max_residual_tile, choose_tile(path_count, 1, INT_MAX));
  int tile = choose_tile((int64_t)path_count * rollout_layout_count_residuals(layout, 0),
                         layout->limits.multiprocessor_count, max_tile);
  while (!lay_out_kernel(layout, ROLLOUT_RESIDUALS, tile, 1) && tile > 1) tile /= 2;
}

int rollout_layout_count_residuals(const RolloutLayout *layout, int first_step) {
  const ResidualLoss residuals = layout->options.residuals;
  const int step_count = layout->options.time_step_count;
  if (layout->has_penalty) return step_count;
  return residuals.weight > 0 ? count_chunks(step_count - first_step, residuals.stride) + residuals.includes_final_time
                              : 0;
}

RolloutLayout *rollout_layout_create(Gpu *gpu, const RolloutBackendOptions *options) {
  RolloutLayout *layout = g_new(RolloutLayout, 1);
  *layout = (RolloutLayout){.options = *options,
                            .limits = gpu_get_limits(gpu),
                            .tables = gpu_get_table_locator(gpu),
                            .real_bytes = (int)gpu_get_real_bytes(gpu),
                            .has_penalty = options->loss.weights[LOSS_HJB] > 0,
                            .network = lay_out_network(options->phi)};
  layout->formulas = rollout_formulas_create(options->phi, &options->loss, &layout->directions);
  if (!options->residuals.is_only_loss) rollout_formulas_add_adjoints(layout->formulas, true);
  if (options->residuals.weight > 0) rollout_formulas_add_residuals(layout->formulas);
  choose_path_kernels(layout);
  if (rollout_layout_count_residuals(layout, 0) > 0) choose_residual_kernel(layout);
  const int *slot_offsets = layout->kernels[ROLLOUT_SIMULATE].slot_offsets;
  layout->point_slot_count = slot_offsets[SLOTS_FEATURES] - slot_offsets[SLOTS_STATES];
  return layout;
}

void rollout_layout_destroy(RolloutLayout *layout) {
  if (!layout) return;
  for (int kind = 0; kind < ROLLOUT_KERNEL_COUNT; kind++) clear_kernel(&layout->kernels[kind]);
  rollout_formulas_destroy(layout->formulas);
  g_free(layout->directions.offsets);
  g_free(layout->directions.input_indices);
  g_free(layout);
}
