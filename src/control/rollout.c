#include "control/rollout.h"

#include <math.h>
#include <string.h>

#include "control/box_muller.h"
#include "control/policy_evaluation.h"

static int get_state_count(const Rollout *rollout) { return rollout->phi->problem->space_count; }
static int get_source_count(const Rollout *rollout) { return rollout->phi->problem->control->noise_count; }
static int get_output_count(const Rollout *rollout) { return rollout->phi->feature_count + 2; }

static void *register_array(Rollout *rollout, void *array) {
  g_ptr_array_add(rollout->arrays, array);
  return array;
}

static double *allocate_rows(Rollout *rollout, size_t row_count) {
  return register_array(rollout, g_new0(double, row_count * rollout->capacity + 1));
}

static void allocate_work_arrays(Rollout *rollout) {
  rollout->work.features = allocate_rows(rollout, rollout->phi->feature_count);
  rollout->work.entries = allocate_rows(rollout, rollout->formulas->entry_count);
  rollout->work.entry_adjoints = allocate_rows(rollout, rollout->formulas->entry_count);
  rollout->work.output_adjoints = allocate_rows(rollout, get_output_count(rollout));
  rollout->work.parameter_adjoints = allocate_rows(rollout, rollout->phi->parameter_count);
  rollout->work.costates = allocate_rows(rollout, get_state_count(rollout));
  rollout->work.direct_adjoints = allocate_rows(rollout, get_state_count(rollout));
  rollout->work.network_adjoints = allocate_rows(rollout, get_state_count(rollout));
  rollout->work.value_gradient = allocate_rows(rollout, get_state_count(rollout));
  rollout->work.factors = allocate_rows(rollout, FACTOR_COUNT);
  rollout->work.terms = allocate_rows(rollout, LOSS_TERM_COUNT);
}

Rollout *rollout_create(ValueFunction *phi, PathLoss loss, int capacity, int max_steps) {
  Rollout *rollout = g_new(Rollout, 1);
  const size_t time_count = max_steps + 1;
  *rollout = (Rollout){phi, loss, capacity, max_steps, .arrays = g_ptr_array_new_with_free_func(g_free)};
  rollout->formulas = rollout_formulas_create(phi, &loss, &rollout->directions);
  register_array(rollout, rollout->directions.offsets);
  register_array(rollout, rollout->directions.input_indices);
  rollout->input_gradient = input_gradient_create(phi->network, capacity, (int)time_count, rollout->directions);
  rollout->time_inputs = register_array(rollout, g_new0(double, time_count * phi->time_input_count));
  rollout->has_time_derivatives = register_array(rollout, g_new0(bool, time_count));
  rollout->diverged = register_array(rollout, g_new(bool, capacity));
  rollout->states = allocate_rows(rollout, time_count * get_state_count(rollout));
  rollout->increments = allocate_rows(rollout, time_count * get_source_count(rollout));
  rollout->outputs = allocate_rows(rollout, time_count * get_output_count(rollout));
  rollout->scalars = allocate_rows(rollout, time_count * SCALAR_COUNT);
  allocate_work_arrays(rollout);
  return rollout;
}

void rollout_destroy(Rollout *rollout) {
  if (!rollout) return;
  input_gradient_destroy(rollout->input_gradient);
  rollout_formulas_destroy(rollout->formulas);
  g_ptr_array_unref(rollout->arrays);
  g_free(rollout);
}

static double *get_time_inputs(const Rollout *rollout, int step) {
  return rollout->time_inputs + (size_t)step * rollout->phi->time_input_count;
}
static double *get_outputs(const Rollout *rollout, int step) {
  return rollout->outputs + (size_t)step * get_output_count(rollout) * rollout->path_count;
}
static double *get_increments(const Rollout *rollout, int step) {
  return rollout->increments + (size_t)step * get_source_count(rollout) * rollout->path_count;
}

void rollout_begin(Rollout *rollout, int step_count, const double *times) {
  for (int step = 0; step <= step_count; step++) {
    if (step_count == rollout->step_count && rollout_get_time(rollout, step) == times[step]) continue;
    value_ansatz_compute_time_inputs(rollout->phi->problem, &rollout->phi->ansatz, times[step], false,
                                     get_time_inputs(rollout, step));
    rollout->has_time_derivatives[step] = false;
  }
  rollout->step_count = step_count;
  input_gradient_update_weights(rollout->input_gradient);
}

static void compute_time_derivatives(Rollout *rollout, int step) {
  if (!rollout->has_time_derivatives[step])
    value_ansatz_compute_time_inputs(rollout->phi->problem, &rollout->phi->ansatz, rollout_get_time(rollout, step),
                                     true, get_time_inputs(rollout, step));
  rollout->has_time_derivatives[step] = true;
}

void rollout_invalidate_time_inputs(Rollout *rollout) { rollout->step_count = 0; }

static void run_formula(const Rollout *rollout, BatchFunction *formula, int step, double *const *outputs) {
  const double clock[CLOCK_COUNT] = {step < rollout->step_count ? rollout_get_interval(rollout, step) : 0,
                                     step > 0 ? rollout_get_interval(rollout, step - 1) : 0};
  batch_function_run(
      formula, rollout->path_count,
      INPUTS(clock, get_time_inputs(rollout, MIN(step + 1, rollout->step_count)), get_time_inputs(rollout, step),
             value_function_get_parameters(rollout->phi), rollout_get_states(rollout, step), get_outputs(rollout, step),
             get_increments(rollout, step), rollout->work.costates, rollout->work.factors, rollout->work.features,
             rollout->work.entry_adjoints),
      outputs);
}

// Forward in time

static bool are_all_bounded(size_t count, const double *values) {
  size_t bounded_count = 0;
  for (size_t i = 0; i < count; i++) bounded_count += is_bounded(values[i]);
  return bounded_count == count;
}

// Replaces each unbounded value by the previous one, or by zero if `previous` is null, and marks its path as diverged.
static void replace_unbounded(Rollout *rollout, int row_count, const double *previous, double *values) {
  const size_t size = (size_t)row_count * rollout->path_count;
  if (are_all_bounded(size, values)) return;
  for (size_t i = 0; i < size; i++) {
    if (is_bounded(values[i])) continue;
    values[i] = previous ? previous[i] : 0;
    rollout->diverged[i % rollout->path_count] = true;
  }
}

static void draw_initial_states(Rollout *rollout, PathBlock block) {
  const double *mean = rollout->phi->problem->control->start;
  double *states = rollout->states;
  policy_sample_initial_deviates(rollout->phi->problem, block.stream, block.first_path, block.path_count,
                                 1 + block.excess_noise, states);
  for (int i = 0; i < get_state_count(rollout); i++) {
    for (int k = 0; k < block.path_count; k++, states++)
      *states = compute_initial_state(block.first_path + k, block.anchor_interval, mean[i], block.start_deviations[i],
                                      *states);
  }
  memset(rollout->diverged, 0, block.path_count * sizeof *rollout->diverged);
}

void rollout_simulate(Rollout *rollout, PathBlock block) {
  const ValueFunction *phi = rollout->phi;
  rollout->path_count = block.path_count;
  draw_initial_states(rollout, block);
  for (int step = 0; step <= rollout->step_count; step++) {
    const bool is_final = step == rollout->step_count;
    double *states = rollout_get_states(rollout, step), *next = rollout_get_states(rollout, step + 1),
           *scalars = rollout_get_scalars(rollout, step, 0);
    batch_function_run(phi->feature_function, block.path_count,
                       INPUTS(get_time_inputs(rollout, step), value_function_get_parameters(phi), states),
                       OUTPUTS(rollout->work.features));
    input_gradient_run_forward(rollout->input_gradient, step, block.path_count, rollout->work.features,
                               get_outputs(rollout, step));
    if (!is_final)
      gaussian_noise_fill(block.stream, step, get_source_count(rollout), block.first_path, block.path_count,
                          (1 + block.excess_noise) * sqrt(rollout_get_interval(rollout, step)),
                          get_increments(rollout, step));
    run_formula(rollout, rollout->formulas->step[is_final], step, OUTPUTS(scalars, next));
    replace_unbounded(rollout, SCALAR_COUNT, nullptr, scalars);
    if (!is_final) replace_unbounded(rollout, get_state_count(rollout), states, next);
  }
}

// Residuals

static double *get_trace_row(const Rollout *rollout, double *outputs) {
  return outputs + (size_t)(get_output_count(rollout) - 1) * rollout->path_count;
}

static void compute_trace(Rollout *rollout, int step) {
  compute_time_derivatives(rollout, step);
  run_formula(rollout, rollout->formulas->entries, step, OUTPUTS(rollout->work.entries));
  input_gradient_compute_trace(rollout->input_gradient, step, rollout->work.entries,
                               get_trace_row(rollout, get_outputs(rollout, step)));
}

void rollout_compute_residuals(Rollout *rollout, int step, double *residuals) {
  const bool is_final = step == rollout->step_count;
  if (!rollout->formulas->residual[0]) rollout_formulas_add_residuals(rollout->formulas);
  if (!is_final) compute_trace(rollout, step);
  run_formula(rollout, rollout->formulas->residual[is_final], step, OUTPUTS(residuals, rollout->work.output_adjoints));
  replace_unbounded(rollout, 1, nullptr, residuals);
}

void rollout_backpropagate_residuals(Rollout *rollout, int step, const double *factors, double *gradient) {
  double *adjoints = rollout->work.output_adjoints;
  for (int row = 0; row < get_output_count(rollout); row++) {
    for (int k = 0; k < rollout->path_count; k++) adjoints[row * rollout->path_count + k] *= factors[k];
  }
  input_gradient_run_backward(
      rollout->input_gradient, step,
      (InputGradientAdjoints){.outputs = adjoints,
                              .trace = step < rollout->step_count ? get_trace_row(rollout, adjoints) : nullptr,
                              .weights = gradient});
}

// Backward in time

static double *get_factor_row(const Rollout *rollout, int row) {
  return rollout->work.factors + row * rollout->path_count;
}

static void compute_path_weights(const Rollout *rollout) {
  for (int k = 0; k < rollout->path_count; k++)
    get_factor_row(rollout, FACTOR_PATH)[k] = path_compute_weight(&rollout->loss, rollout_get_path(rollout, k));
}

static double sum_bsde_terms(const Rollout *rollout, int step) {
  double sum = 0;
  for (int k = 0; k < rollout->path_count; k++)
    sum += path_set_bsde_factors(&rollout->loss, rollout_get_path(rollout, k), step, rollout->work.factors + k);
  return sum;
}

// Adds the sum of each row over the paths that have not diverged. Partial sums let the additions be vectorised.
static void add_row_sums(const Rollout *rollout, int row_count, const double *values, double *sums) {
  constexpr int PART_COUNT = 8;
  const int count = rollout->path_count;
  const double *weights = get_factor_row(rollout, FACTOR_PATH);
  for (int row = 0; row < row_count; row++, values += rollout->path_count) {
    double partial[PART_COUNT] = {};
    for (int k = 0; k < count; k += PART_COUNT) {
      for (int i = 0; i < MIN(PART_COUNT, count - k); i++) partial[i] += mask_path_value(weights[k + i], values[k + i]);
    }
    for (int i = 0; i < PART_COUNT; i++) sums[row] += partial[i];
  }
}

static void clip_costates(const Rollout *rollout, double *costates) {
  const int count = rollout->path_count;
  const PathLoss loss = rollout->loss;
  const double *path_weights = get_factor_row(rollout, FACTOR_PATH);
  double *squares = memset(rollout->work.terms, 0, count * sizeof *squares), *deviations = rollout->work.value_gradient;
  for (int i = 0; i < get_state_count(rollout); i++) {
    for (int k = 0, index = i * count; k < count; k++, index++) {
      deviations[index] = costate_compute_deviation(&loss, path_weights[k], costates[index], deviations[index]);
      squares[k] += pow(deviations[index] * loss.state_scales[i], 2);
    }
  }
  for (int k = 0; k < count; k++) {
    if (!costate_needs_clipping(&loss, squares[k])) continue;
    for (int i = 0; i < get_state_count(rollout); i++)
      costates[i * count + k] -= deviations[i * count + k] * costate_get_clipped_fraction(&loss, squares[k]);
  }
}

// From the costates of the next step to those of `step`.
static void backpropagate_step(Rollout *rollout, int step, double terms[LOSS_TERM_COUNT], double *gradient) {
  const RolloutFormulas *formulas = rollout->formulas;
  const bool has_trace = rollout->loss.weights[LOSS_HJB] > 0 && step > 0;
  double *outputs = rollout->work.output_adjoints, *costates = rollout->work.costates;
  if (rollout->loss.weights[LOSS_BSDE] > 0) terms[LOSS_BSDE] += sum_bsde_terms(rollout, step);
  if (has_trace) compute_trace(rollout, step);
  run_formula(rollout, formulas->adjoint[step == rollout->step_count], step,
              OUTPUTS(rollout->work.direct_adjoints, outputs, rollout->work.parameter_adjoints, rollout->work.terms,
                      rollout->work.value_gradient));
  add_row_sums(rollout, LOSS_TERM_COUNT, rollout->work.terms, terms);
  add_row_sums(rollout, rollout->phi->parameter_count, rollout->work.parameter_adjoints,
               gradient + network_get_weight_count(rollout->phi->network));
  input_gradient_run_backward(
      rollout->input_gradient, step,
      (InputGradientAdjoints){outputs, has_trace ? get_trace_row(rollout, outputs) : nullptr, gradient,
                              rollout->work.features,
                              formulas->has_state_dependent_entries ? rollout->work.entry_adjoints : nullptr});
  run_formula(rollout, formulas->chain, step, OUTPUTS(rollout->work.network_adjoints));
  for (int i = 0; i < get_state_count(rollout) * rollout->path_count; i++)
    costates[i] = rollout->work.direct_adjoints[i] + rollout->work.network_adjoints[i];
  if (rollout->loss.clip_scale > 0) clip_costates(rollout, costates);
}

void rollout_differentiate(Rollout *rollout, double terms[LOSS_TERM_COUNT], double *gradient) {
  if (!rollout->formulas->chain) rollout_formulas_add_adjoints(rollout->formulas, false);
  compute_path_weights(rollout);
  for (int step = rollout->step_count; step >= 0; step--) backpropagate_step(rollout, step, terms, gradient);
}
