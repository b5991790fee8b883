// Euler-Maruyama paths under a value function's feedback, and the adjoint of their loss, in three kernels:
//
//   simulate_paths       steps a tile of paths forward in time and records them;
//   compute_residuals    differentiates the HJB residual at recorded points, which are independent of each other;
//   backpropagate_paths  steps the costates of a tile backward in time.
//
// Only the first and the last are sequential in time. The Hessian trace and the gradients of the matrices, which are
// most of the arithmetic, are not in them. The generated source selects one kernel and defines its sizes.
#pragma once

#include "control/box_muller.h"
#include "cuda/kernels/input_gradient.h"

// Recorded points

INLINE_FUNCTION const double *get_clock(const RolloutData *data, int step) {
  return data->time_inputs +
         (size_t)(step < 0 ? 0 : min_int(step, data->step_count)) * (CLOCK_COUNT + TIME_INPUT_COUNT);
}

INLINE_FUNCTION double get_time(const RolloutData *data, int step) { return get_clock(data, step)[CLOCK_COUNT]; }

// Slot `slot` of a point is at [slot * PATH_TILE], counted from the first state.
INLINE_FUNCTION double *get_trajectory_point(const RolloutData *data, int path, int step) {
  return data->trajectories + get_point_index(data, path, step, POINT_SLOT_COUNT);
}

INLINE_FUNCTION int get_point_offset(int group) {
  return (SLOT_OFFSETS[group] - SLOT_OFFSETS[SLOTS_STATES]) * PATH_TILE;
}

INLINE_FUNCTION Real *get_global_records(const RolloutData *data, int path, int step) {
  return data->records + ((size_t)step * data->record_path_count + path) * RECORD_STRIDE;
}

// What a kernel loads for a tile at one time: the clock and the time inputs; a range of the slots of each point; and,
// unless it makes them, the records.
#ifdef SIMULATES_PATHS
enum { FIRST_LOADED_GROUP = SLOTS_INCREMENTS, END_LOADED_GROUP = SLOTS_OUTPUTS, RECORD_VECTORS = 0 };
#else
enum {
  FIRST_LOADED_GROUP = SLOTS_STATES,
  END_LOADED_GROUP = SLOTS_FEATURES,
  RECORD_VECTORS = RECORD_STRIDE / VECTOR_LENGTH
};
#endif

INLINE_FUNCTION int count_time_values(void) { return SLOT_OFFSETS[SLOTS_PARAMETERS] * TILE; }
INLINE_FUNCTION int count_point_values(void) {
  return (SLOT_OFFSETS[END_LOADED_GROUP] - SLOT_OFFSETS[FIRST_LOADED_GROUP]) * TILE;
}

INLINE_FUNCTION double load_time_value(const RolloutData *data, int step, int index) {
  const int slot = index / TILE, next_input = slot - SLOT_OFFSETS[SLOTS_NEXT_TIME_INPUTS];
  return next_input < 0 ? get_clock(data, step)[slot] : get_clock(data, step + 1)[CLOCK_COUNT + next_input];
}

// The padding of the last tile repeats the last path, with zeros for the sources and the factors.
INLINE_FUNCTION double load_point_value(const RolloutData *data, int first_path, int step, int index) {
  const int path = first_path + index % TILE, offset = get_point_offset(FIRST_LOADED_GROUP) + index / TILE * PATH_TILE;
  if (path >= data->path_count && offset >= get_point_offset(SLOTS_COSTATE_SOURCES)) return 0;
  return get_trajectory_point(data, min_int(path, data->path_count - 1), step)[offset];
}

INLINE_FUNCTION WideVector load_record_vector(const RolloutData *data, int first_path, int step, int index) {
  const int vector_count = RECORD_STRIDE / VECTOR_LENGTH,
            path = min_int(first_path + index / vector_count, data->path_count - 1);
  return ((const WideVector *)get_global_records(data, path, step))[index % vector_count];
}

// A thread's first value of each kind. It is loaded one step ahead, which hides the latency for small problems.
typedef struct {
  double time_value, point_value;
  WideVector record_vector;
} PrefetchedValues;

INLINE_FUNCTION PrefetchedValues prefetch_points(const RolloutData *data, int first_path, int step) {
  PrefetchedValues values = {0, 0, {{0}}};
  const int index = get_reversed_thread();
  if (step < 0 || step > data->step_count) return values;
  if (index < count_time_values()) values.time_value = load_time_value(data, step, index);
  if (index < count_point_values()) values.point_value = load_point_value(data, first_path, step, index);
  if (index < TILE * RECORD_VECTORS) values.record_vector = load_record_vector(data, first_path, step, index);
  return values;
}

INLINE_FUNCTION void load_points(const RolloutArgs *args, int first_path, int step, PrefetchedValues prefetched) {
  const RolloutData *data = &args->data;
  WideVector *records = (WideVector *)get_workspace(args, WORKSPACE_RECORDS);
  UNROLLED_BY(4) FOR_LAST_THREADS(i, TILE * RECORD_VECTORS) {
    records[i] = i_base == 0 ? prefetched.record_vector : load_record_vector(data, first_path, step, i);
  }
  UNROLLED_BY(4) FOR_LAST_THREADS(i, count_point_values()) {
    get_slots(args, FIRST_LOADED_GROUP)[i] =
        i_base == 0 ? prefetched.point_value : load_point_value(data, first_path, step, i);
  }
  UNROLLED_BY(4) FOR_LAST_THREADS(i, count_time_values()) {
    get_slots(args, SLOTS_CLOCK)[i] = i_base == 0 ? prefetched.time_value : load_time_value(data, step, i);
  }
}

// Sums

// Adds the parameters' adjoints and the loss terms that an adjoint formula has left in the slots.
INLINE_FUNCTION void accumulate_terms(const RolloutArgs *args) {
  const double *weights = get_slots(args, SLOTS_FACTORS) + FACTOR_PATH * TILE;
  FOR_LAST_THREADS(slot, count_slots(SLOTS_PARAMETER_ADJOINTS) + LOSS_TERM_COUNT) {
    double sum = 0;
    for (int path = 0; path < TILE; path++)
      sum += mask_path_value(weights[path], get_slots(args, SLOTS_PARAMETER_ADJOINTS)[slot * TILE + path]);
    get_sums(args)[VECTOR_OFFSETS[DEPTH + 1] + slot] += sum;
  }
}

// The blocks of a cluster have the same sums.
INLINE_FUNCTION void store_block_sums(const RolloutArgs *args) {
  __syncthreads();
  NOT_UNROLLED FOR_CLUSTER(i, SUM_COUNT) {
    const int term = i - (SUM_COUNT - PATH_SUM_COUNT);
    double sum = get_sums(args)[i];
    for (int path = 0; term >= 0 && path < TILE; path++) sum += get_slots(args, SLOTS_TOTALS)[term * TILE + path];
    args->block_sums[(size_t)get_cluster_index() * SUM_COUNT + i] = sum;
  }
}

// Forward in time

INLINE_FUNCTION void draw_normals(const RolloutData *data, int path, int step, int draw,
                                  float normals[SOURCES_PER_DRAW]) {
  const PhiloxBlock bits = noise_generate_bits(data->stream, step, draw, data->first_path + path);
  UNROLLED for (int i = 0; i < SOURCES_PER_DRAW; i += 2) {
    box_muller_transform(bits.words[i], bits.words[i + 1], normals + i, normals + i + 1);
  }
}

INLINE_FUNCTION void draw_initial_states(const RolloutArgs *args, int first_path) {
  const RolloutData *data = &args->data;
  NOT_UNROLLED FOR_THREADS(i, count_slots(SLOTS_STATES) * TILE) {
    const int state = i / TILE, path = first_path + i % TILE;
    float normals[SOURCES_PER_DRAW], normal = 0;
    draw_normals(data, path, NOISE_AT_START, state / SOURCES_PER_DRAW, normals);
    UNROLLED for (int k = 0; k < SOURCES_PER_DRAW; k++) normal = k == state % SOURCES_PER_DRAW ? normals[k] : normal;
    const double deviate = (1 + data->excess_noise) * convert_start_deviate(HAS_UNIFORM_START, normal);
    get_slots(args, SLOTS_STATES)[i] =
        compute_initial_state(data->first_path + path, data->anchor_interval, data->start_means[state],
                              data->start_deviations[state], deviate);
  }
}

// Draws ΔW for all steps at once, ahead of the sequential loop.
INLINE_FUNCTION void draw_increments(const RolloutArgs *args, int first_path) {
  const RolloutData *data = &args->data;
  const int source_count = count_slots(SLOTS_INCREMENTS), draw_count = count_tiles(source_count, SOURCES_PER_DRAW);
  NOT_UNROLLED FOR_CLUSTER(i, data->step_count * draw_count * TILE) {
    const int path = first_path + i % TILE, step = i / TILE % data->step_count, draw = i / TILE / data->step_count;
    const double deviation = (1 + data->excess_noise) * sqrt(get_clock(data, step)[CLOCK_INTERVAL]);
    double *increments = get_trajectory_point(data, path, step) + get_point_offset(SLOTS_INCREMENTS);
    float normals[SOURCES_PER_DRAW];
    draw_normals(data, path, step, draw, normals);
    UNROLLED for (int k = 0; k < SOURCES_PER_DRAW; k++) {
      const int source = draw * SOURCES_PER_DRAW + k;
      if (source < source_count) increments[source * TILE] = deviation * normals[k];
    }
  }
}

// Stores the point and advances the states. A value that is out of bounds keeps the old state, or a zero scalar.
// Returns whether this thread found one; all its values belong to path threadIdx.x % TILE.
INLINE_FUNCTION bool finish_step(const RolloutArgs *args, int first_path, int step) {
  const RolloutData *data = &args->data;
  const bool stores = get_cluster_rank() == 0;
  double *point = get_trajectory_point(data, first_path, step), *states = get_slots(args, SLOTS_STATES);
  bool diverged = false;
  FOR_THREADS(i, count_slots(SLOTS_STATES) * TILE) {
    const double next = step < data->step_count ? get_slots(args, SLOTS_NEXT_STATES)[i] : 0;
    if (stores) point[i] = states[i];
    if (is_bounded(next)) states[i] = next;
    diverged |= !is_bounded(next);
  }
  FOR_THREADS(i, SCALAR_COUNT * TILE) {
    const double scalar = get_slots(args, SLOTS_SCALARS)[i];
    if (stores)
      data->scalars[get_point_index(data, first_path, step, SCALAR_COUNT) + i] = is_bounded(scalar) ? scalar : 0;
    diverged |= !is_bounded(scalar);
  }
  FOR_CLUSTER(i, count_slots(SLOTS_OUTPUTS) * TILE)
  point[get_point_offset(SLOTS_OUTPUTS) + i] = get_slots(args, SLOTS_OUTPUTS)[i];
  return diverged;
}

// Combines the threads' flags, within a warp by shuffles and then warp by warp, and gives each path its weight. Leaves
// both in the slots of the factors.
INLINE_FUNCTION void weigh_paths(const RolloutArgs *args, int first_path, int diverged) {
  double *flags = get_slots(args, SLOTS_FACTORS), *weights = flags + FACTOR_PATH * TILE;
  const int path = first_path + get_block_thread();
  UNROLLED for (int distance = TILE; distance < WARP_SIZE; distance *= 2) diverged |=
      warp_shuffle(diverged, get_lane() ^ distance);
  for (int warp = WARP_COUNT - 1; warp >= 0; warp--) {
    __syncthreads();
    if (get_warp() == warp && get_lane() < TILE)
      flags[get_lane()] = diverged || (warp + 1 < WARP_COUNT && flags[get_lane()] > 0);
  }
  if (get_block_thread() < TILE) {
    args->data.diverged[path] = flags[get_block_thread()] > 0;
    weights[get_block_thread()] =
        path_compute_weight(&args->data.loss, get_simulated_path(&args->data, path, flags[get_block_thread()] > 0));
  }
  __syncthreads();
}

// Stores the factors and the BSDE terms of all steps, which the adjoint then only loads.
INLINE_FUNCTION void store_factors(const RolloutArgs *args, int first_path) {
  const RolloutData *data = &args->data;
  const double *flags = get_slots(args, SLOTS_FACTORS), *weights = flags + FACTOR_PATH * TILE;
  NOT_UNROLLED FOR_THREADS(i, data->residuals.is_only_loss ? 0 : (data->step_count + 1) * TILE) {
    const int path = first_path + i % TILE, step = i / TILE;
    double *point = get_trajectory_point(data, path, step), *factors = point + get_point_offset(SLOTS_FACTORS);
    factors[FACTOR_PATH * TILE] = weights[i % TILE];
    if (data->loss.weights[LOSS_BSDE] > 0)
      point[get_point_offset(SLOTS_BSDE_TERM)] =
          path_set_bsde_factors(&data->loss, get_simulated_path(data, path, flags[i % TILE] > 0), step, factors);
  }
}

INLINE_FUNCTION void simulate_tile(const RolloutArgs *args, int first_path) {
  const RolloutData *data = &args->data;
  bool diverged = false;
  draw_initial_states(args, first_path);
  draw_increments(args, first_path);
  sync_cluster();
  PrefetchedValues prefetched = prefetch_points(data, first_path, 0);
  NOT_UNROLLED for (int step = 0; step <= data->step_count; step++) {
    load_points(args, first_path, step, prefetched);
    prefetched = prefetch_points(data, first_path, step + 1);
    __syncthreads();
    run_formula(args, FORMULA_FEATURES);
    run_forward_pass(args, get_global_records(data, first_path, step));
    run_formula_pair(args, FORMULA_STEP, step == data->step_count);
    diverged |= finish_step(args, first_path, step);
  }
  if (get_cluster_rank() > 0) return;
  weigh_paths(args, first_path, diverged);
  store_factors(args, first_path);
}

// Residuals

// The classic loss's HJB term. Its derivative by the states becomes a source term of the costates.
INLINE_FUNCTION void differentiate_penalty(const RolloutArgs *args, int first_path, int step, size_t tape_row) {
  run_formula(args, FORMULA_PENALTY_ADJOINT);
  accumulate_terms(args);
  run_backward_pass(args, tape_row, true);
  run_formula(args, FORMULA_CHAIN);
  FOR_THREADS(i, count_slots(SLOTS_STATES) * TILE) {
    const int path = first_path + i % TILE;
    if (path < args->data.path_count)
      get_trajectory_point(&args->data, path, step)[get_point_offset(SLOTS_COSTATE_SOURCES) + i / TILE * PATH_TILE] =
          get_slots(args, SLOTS_DIRECT_ADJOINTS)[i] + get_slots(args, SLOTS_NETWORK_ADJOINTS)[i];
  }
}

// Adds the residual of this thread's path to its totals, and returns the derivative of the loss by it.
INLINE_FUNCTION double accumulate_residual(const RolloutArgs *args, int path, int residual_index, int step) {
  const RolloutData *data = &args->data;
  const double residual = get_slots(args, SLOTS_TERMS)[threadIdx.x];
  const bool diverged = data->diverged[path] || !is_bounded(residual);
  double sums[PATH_SUM_COUNT] = {0};
  ResidualLoss loss = data->residuals;
  loss.huber_threshold = get_huber_threshold(data->previous_step->means);
  data->diverged_residuals[(size_t)residual_index * data->record_path_count + path] = diverged;
  const double length = residual_get_quadrature_weight(loss, get_time(data, step - 1), get_time(data, step + 1));
  const double factor = step == data->step_count
                            ? residual_accumulate_loss(loss, diverged, residual, 1, LOSS_FINAL_VALUE, sums)
                            : residual_accumulate_loss(loss, diverged, residual, length, LOSS_HJB, sums);
  UNROLLED for (int i = 0; i < PATH_SUM_COUNT; i++) get_slots(args, SLOTS_TOTALS)[i * TILE + threadIdx.x] += sums[i];
  return factor;
}

// A residual that is differentiated with its point held fixed.
INLINE_FUNCTION void differentiate_residual(const RolloutArgs *args, int first_path, int residual_index, int step,
                                            size_t tape_row) {
  const int path = first_path + (int)threadIdx.x;
  double *factors = get_slots(args, SLOTS_FACTORS);
  run_formula_pair(args, FORMULA_RESIDUAL, step == args->data.step_count);
  if (threadIdx.x < TILE)
    factors[threadIdx.x] = path < args->data.path_count ? accumulate_residual(args, path, residual_index, step) : 0;
  __syncthreads();
  FOR_THREADS(i, count_slots(SLOTS_OUTPUT_ADJOINTS) * TILE)
  get_slots(args, SLOTS_OUTPUT_ADJOINTS)[i] *= factors[i % TILE];
  __syncthreads();
  run_backward_pass(args, tape_row, false);
}

INLINE_FUNCTION void process_residual_tile(const RolloutArgs *args, int first_path, int residual_index,
                                           size_t tape_row) {
  const RolloutData *data = &args->data;
  const int step = HAS_PENALTY
                       ? 1 + residual_index
                       : min_int(data->first_residual_step + residual_index * data->residuals.stride, data->step_count);
  const PrefetchedValues prefetched = prefetch_points(data, first_path, step);
  __syncthreads();
  load_points(args, first_path, step, prefetched);
  __syncthreads();
  if (DIRECTION_COUNT > 0) {
    run_formula(args, FORMULA_ENTRIES);
    run_trace_pass(args, tape_row);
  }
  if (HAS_PENALTY)
    differentiate_penalty(args, first_path, step, tape_row);
  else
    differentiate_residual(args, first_path, residual_index, step, tape_row);
}

// Backward in time

// A warp clips the costates of one path.
INLINE_FUNCTION void clip_costates(const RolloutArgs *args) {
  const PathLoss *loss = &args->data.loss;
  FOR_LAST_WARPS(path, TILE) {
    const double weight = get_slots(args, SLOTS_FACTORS)[FACTOR_PATH * TILE + path];
    double *costates = get_slots(args, SLOTS_COSTATES) + path,
           *deviations = get_slots(args, SLOTS_VALUE_GRADIENT) + path;
    double squares = 0;
    for (int state = get_lane(); state < count_slots(SLOTS_STATES); state += WARP_SIZE) {
      const double deviation =
          costate_compute_deviation(loss, weight, costates[state * TILE], deviations[state * TILE]);
      deviations[state * TILE] = deviation;
      squares += (deviation * loss->state_scales[state]) * (deviation * loss->state_scales[state]);
    }
    squares = warp_sum(squares);
    for (int state = get_lane(); costate_needs_clipping(loss, squares) && state < count_slots(SLOTS_STATES);
         state += WARP_SIZE)
      costates[state * TILE] -= deviations[state * TILE] * costate_get_clipped_fraction(loss, squares);
  }
}

// From the costates of the next step to those of this one.
INLINE_FUNCTION void backpropagate_step(const RolloutArgs *args, int step, size_t tape_row) {
  FOR_LAST_THREADS(path, TILE)
  get_slots(args, SLOTS_TOTALS)[LOSS_BSDE * TILE + path] += get_slots(args, SLOTS_BSDE_TERM)[path];
  run_formula_pair(args, FORMULA_ADJOINT, step == args->data.step_count);
  accumulate_terms(args);
  run_backward_pass(args, tape_row, true);
  run_formula(args, FORMULA_CHAIN);
  FOR_THREADS(i, count_slots(SLOTS_STATES) * TILE) {
    get_slots(args, SLOTS_COSTATES)[i] = get_slots(args, SLOTS_DIRECT_ADJOINTS)[i] +
                                         get_slots(args, SLOTS_NETWORK_ADJOINTS)[i] +
                                         (HAS_PENALTY ? get_slots(args, SLOTS_COSTATE_SOURCES)[i] : 0);
  }
  __syncthreads();
  if (count_slots(SLOTS_VALUE_GRADIENT) == 0) return;
  clip_costates(args);
  __syncthreads();
}

INLINE_FUNCTION void backpropagate_tile(const RolloutArgs *args, int first_path, size_t first_tape_row) {
  PrefetchedValues prefetched = prefetch_points(&args->data, first_path, args->data.step_count);
  NOT_UNROLLED for (int step = args->data.step_count; step >= 0; step--) {
    load_points(args, first_path, step, prefetched);
    prefetched = prefetch_points(&args->data, first_path, step - 1);
    __syncthreads();
    backpropagate_step(args, step, first_tape_row + (size_t)step * CHANNEL_COUNT * TILE);
  }
}

// Each kernel is a loop over tiles, so its grid may be smaller than their number.

#if defined(SIMULATES_PATHS)
CLUSTER_GPU_KERNEL(simulate_paths, RolloutArgs, THREAD_COUNT, MIN_RESIDENT_BLOCKS, CLUSTER_SIZE) {
  initialize_workspace(&args);
  for (int tile = get_cluster_index(); tile * TILE < args.data.path_count; tile += get_cluster_count())
    simulate_tile(&args, tile * TILE);
}
#elif defined(COMPUTES_RESIDUALS)
BOUNDED_GPU_KERNEL(compute_residuals, RolloutArgs, THREAD_COUNT, MIN_RESIDENT_BLOCKS) {
  const int tile_count = count_tiles(args.data.path_count, TILE);
  initialize_workspace(&args);
  for (int item = (int)blockIdx.x; item < tile_count * args.data.residual_count; item += (int)gridDim.x) {
    process_residual_tile(&args, item % tile_count * TILE, item / tile_count,
                          args.first_tape_row + (size_t)item * CHANNEL_COUNT * TILE);
  }
  store_block_sums(&args);
}
#elif defined(BACKPROPAGATES_PATHS)
CLUSTER_GPU_KERNEL(backpropagate_paths, RolloutArgs, THREAD_COUNT, MIN_RESIDENT_BLOCKS, CLUSTER_SIZE) {
  const int time_count = args.data.step_count + 1;
  initialize_workspace(&args);
  for (int tile = get_cluster_index(); tile * TILE < args.data.path_count; tile += get_cluster_count()) {
    backpropagate_tile(&args, tile * TILE, args.first_tape_row + (size_t)tile * time_count * CHANNEL_COUNT * TILE);
  }
  store_block_sums(&args);
}
#endif
