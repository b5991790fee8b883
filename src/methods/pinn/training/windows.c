#include "methods/pinn/training/windows.h"

#include "methods/pinn/inference.h"
#include "methods/pinn/loss/data_weights.h"
#include "methods/pinn/loss/parity_check.h"
#include "methods/pinn/model.h"
#include "methods/pinn/training/full_batch.h"

static constexpr int NONSMOOTH_WINDOW_COUNT = 8;
static constexpr int MAX_AUTOMATIC_WINDOWS = 64;
// With a window that is split, every later one is split whose length is above this fraction of its own.
static constexpr double MIN_SPLIT_LENGTH_RATIO = 0.75;
// Of -walltime, reserved for the reference solution.
static constexpr double REFERENCE_TIME_FRACTION = 0.1;

double windows_get_start_time(const Problem *problem) {
  return problem->time_axis < 0 ? 0 : problem->axes[problem->time_axis].low;
}

static GArray *divide_interval(double low, double high, int count) {
  GArray *ends = g_array_new(FALSE, FALSE, sizeof(double));
  for (int i = 1; i < count; i++) g_array_append_vals(ends, &(double){low + (high - low) * i / count}, 1);
  return g_array_append_val(ends, high);
}

// A network is smooth, so the default recipe starts a new one at each breakpoint of the data in time. Nonsmooth initial
// data contain short waves, which change too fast for one network over the whole interval.
GArray *windows_choose_ends(const Problem *problem, const PinnOptions *options) {
  const double low = windows_get_start_time(problem),
               high = problem->time_axis < 0 ? 0 : problem->axes[problem->time_axis].high;
  if (options->window_count > 0) return divide_interval(low, high, options->window_count);
  g_autoptr(GArray) breakpoints = problem_find_breakpoints(problem, problem->time_axis);
  if (breakpoints->len > 2 && breakpoints->len <= MAX_AUTOMATIC_WINDOWS)
    return g_array_remove_index(g_steal_pointer(&breakpoints), 0);
  return divide_interval(low, high, problem_has_nonsmooth_initial_data(problem) ? NONSMOOTH_WINDOW_COUNT : 1);
}

typedef struct {
  TrainingRun run;
  GArray *ends;
  GPtrArray *windows;              // of Ansatz: the finished ones
  GPtrArray *formulations;         // of those
  double deadline;                 // on rank 0's clock
  double residual;                 // the largest equation residual of any window
  TrainingStopReason stop_reason;  // the most severe of any window
  Solution *solution;
  int64_t first_step;               // of the present window, among the run's
  Ansatz *resumed;                  // the weights that it had before a restart, or nullptr
  StateArchive *archive;            // and the rest of its state, or nullptr
  PinnCheckpoint final_checkpoint;  // of the last window when it is done, with no archive until then
} WindowSequence;

// The default number of steps depends on -walltime, which a restart may add or drop. Once there is one, it stays.
static void serialize_state(WindowSequence *sequence, StateArchive *archive) {
  int steps = sequence->run.sgd_steps;
  bool diverged = sequence->stop_reason == TRAINING_DIVERGED;
  state_archive_serialize_int(archive, "descent_steps", &steps);
  state_archive_serialize_bool(archive, "diverged", &diverged);
  if (steps != UNLIMITED) sequence->run.sgd_steps = steps;
  if (diverged) sequence->stop_reason = TRAINING_DIVERGED;
}

// Without a -tolerance, a window is finished when it has used its part of the time. A restart returns to it only if its
// residual is too large for a solution, or if it is the last.
static bool has_used_time_budget(const WindowSequence *sequence, const Trainer *trainer) {
  return trainer->stop_reason == TRAINING_TIMED_OUT && isnan(trainer->tolerance) &&
         trainer->equation_residual <= MAX_SOLUTION_RESIDUAL && sequence->windows->len + 1 < sequence->ends->len;
}

// The caller owns the new archive, and appends the state of the stage. The windows are the finished ones.
static PinnCheckpoint build_checkpoint(WindowSequence *sequence, Trainer *trainer) {
  const TrainingRun *run = &sequence->run;
  const WindowTotals totals = {run->iterations, run->iterations - sequence->first_step, sequence->residual,
                               sequence->solution->loss, sequence->solution->error_estimate};
  StateArchive *archive = state_archive_create();
  serialize_state(sequence, archive);
  trainer_serialize_state(trainer, archive);
  return (PinnCheckpoint){sequence->windows, sequence->ends, run->history, totals, archive};
}

// After an unfinished window, a restart must resume from that window and from no later one.
static PetscErrorCode write_checkpoint(void *data, Trainer *trainer, StateSerializer serialize_stage, void *stage) {
  WindowSequence *sequence = data;
  const SolveContext *context = sequence->run.context;
  PetscFunctionBeginUser;
  if (sequence->solution->interrupted || !context->checkpointer || has_used_time_budget(sequence, trainer))
    PetscFunctionReturn(0);
  PinnCheckpoint checkpoint = build_checkpoint(sequence, trainer);
  g_autoptr(StateArchive) archive = checkpoint.archive;
  g_autoptr(GPtrArray) windows = checkpoint.windows = g_ptr_array_new();
  g_ptr_array_extend(windows, sequence->windows, nullptr, nullptr);
  g_ptr_array_add(windows, trainer->ansatz);
  PetscCall(serialize_stage(stage, archive));
  PetscCall(device_check_failure(sequence->run.options->gpu));
  PetscCall(pinn_checkpoint_write(context, &checkpoint));
  sequence->solution->interrupted = trainer_is_interrupted(trainer);
  PetscFunctionReturn(0);
}

static void build_final_checkpoint(WindowSequence *sequence, Trainer *trainer) {
  if (!sequence->run.context->checkpointer || !sequence->run.is_verified || sequence->solution->interrupted) return;
  trainer->stage = STAGE_DONE;
  sequence->final_checkpoint = build_checkpoint(sequence, trainer);
}

// The reference solution may take as long as the training. If a signal interrupts it, or the deadline does when a
// tolerance depends on it, a restart repeats only that.
static PetscErrorCode write_checkpoint_if_unverified(const WindowSequence *sequence, Solution *solution) {
  const TrainingRun *run = &sequence->run;
  StopFlags flags;
  PetscFunctionBeginUser;
  if (!sequence->final_checkpoint.archive || sequence->stop_reason == TRAINING_DIVERGED ||
      !run->reference->is_attempted || reference_solution_exists(run->reference))
    PetscFunctionReturn(0);
  PetscCall(context_poll_stop_flags(run->context, &flags));
  if (!(isnan(run->context->tolerance) ? flags.signal_received : flags.deadline_exceeded)) PetscFunctionReturn(0);
  PetscCall(pinn_checkpoint_write(run->context, &sequence->final_checkpoint));
  g_strlcpy(solution->reason, "training is over, but there was no time for its check by splines",
            sizeof solution->reason);
  solution->converged = false, solution->interrupted = true;
  PetscFunctionReturn(0);
}

static Formulation *create_next_formulation(const WindowSequence *sequence) {
  const Problem *problem = sequence->run.context->problem;
  const int done = sequence->windows->len;
  const Ansatz *previous = done > 0 ? g_ptr_array_index(sequence->windows, done - 1) : nullptr;
  return formulation_create(problem, sequence->run.options,
                            previous ? previous->end_time : windows_get_start_time(problem),
                            g_array_index(sequence->ends, double, done), previous);
}

static void restore_checkpoint(WindowSequence *sequence, PinnCheckpoint *checkpoint) {
  Solution *solution = sequence->solution;
  const WindowTotals totals = checkpoint->totals;
  g_array_append_vals(g_array_set_size(sequence->ends, 0), checkpoint->ends->data, checkpoint->ends->len);
  g_array_append_vals(sequence->run.history.rows, checkpoint->history.rows->data, checkpoint->history.rows->len);
  while (checkpoint->windows->len > 1) {
    Ansatz *done = g_ptr_array_steal_index(checkpoint->windows, 0);
    g_ptr_array_add(sequence->formulations, create_next_formulation(sequence));
    g_ptr_array_add(sequence->windows, done);
    solution->unknowns += ansatz_count_weights(done, ansatz_get_all_networks(done));
  }
  sequence->resumed = g_ptr_array_steal_index(checkpoint->windows, 0);
  sequence->run.iterations = totals.iterations, sequence->first_step = totals.iterations - totals.window_steps;
  sequence->residual = totals.residual, solution->loss = totals.loss, solution->error_estimate = totals.apparent_error;
  sequence->archive = g_steal_pointer(&checkpoint->archive);
  if (sequence->archive) serialize_state(sequence, sequence->archive);
}

static Ansatz *create_initial_ansatz(WindowSequence *sequence, const Formulation *formulation) {
  if (!sequence->resumed) return formulation_create_ansatz(formulation, sequence->windows->len);
  for (int k = 0; k < formulation->problem->unknown_count; k++)
    sequence->resumed->unknown_scales[k] = formulation->unknown_scales[k];
  return g_steal_pointer(&sequence->resumed);
}

static PetscErrorCode train_window(Trainer *trainer) {
  const PinnOptions *options = trainer->run->options;
  PetscFunctionBeginUser;
  if (trainer->stage == STAGE_DONE) PetscFunctionReturn(0);
  if (!options->is_classic) {
    PetscCall(train_adaptively(trainer));
    PetscFunctionReturn(0);
  }
  PetscCall(train_stochastically(trainer));
  if (trainer_is_running(trainer) && options->refine_steps == 0 && isinf(trainer->residual))
    PetscCall(trainer_validate(trainer, (Loss){}));
  if (trainer_is_running(trainer) && options->refine_steps != 0) PetscCall(train_on_fixed_points(trainer));
  PetscFunctionReturn(0);
}

static void discard_window_history(const TrainingRun *run) {
  GArray *rows = run->history.rows;
  const guint columns = run->history.column_count;
  while (rows->len > 0 && g_array_index(rows, double, rows->len - columns) == run->window)
    g_array_set_size(rows, rows->len - columns);
}

// Halves the present window and every later one that is about as long.
static void shorten_windows(WindowSequence *sequence, double start) {
  GArray *ends = sequence->ends;
  const double length = g_array_index(ends, double, sequence->windows->len) - start;
  for (guint i = sequence->windows->len; i < ends->len && ends->len < MAX_AUTOMATIC_WINDOWS; i++) {
    const double end = g_array_index(ends, double, i), middle = (start + end) / 2;
    if (end - start > MIN_SPLIT_LENGTH_RATIO * length) g_array_insert_vals(ends, i++, &middle, 1);
    start = end;
  }
}

// The remaining windows get equal parts of the remaining time, and the errors of all windows add up.
static PetscErrorCode solve_next_window(WindowSequence *sequence, Solution *solution) {
  const SolveContext *context = sequence->run.context;
  const PinnOptions *options = sequence->run.options;
  const int done = sequence->run.window = sequence->windows->len, remaining_count = sequence->ends->len - done;
  g_autoptr(Formulation) formulation = create_next_formulation(sequence);
  Trainer trainer = {.run = &sequence->run,
                     .formulation = formulation,
                     .ansatz = create_initial_ansatz(sequence, formulation),
                     .archive = sequence->archive,
                     .earlier_steps = sequence->archive ? 0 : sequence->run.iterations - sequence->first_step,
                     .tolerance = context->tolerance / sequence->ends->len,
                     .may_split_window = options->window_count == 0 && sequence->ends->len < MAX_AUTOMATIC_WINDOWS &&
                                         sequence->residual <= MAX_SOLUTION_RESIDUAL};
  PetscFunctionBeginUser;
  sequence->archive = nullptr;
  PetscCall(pinn_check_device_parity(context->comm, formulation, trainer.ansatz));
  PetscCall(trainer_initialize(&trainer));
  trainer.deadline = trainer.clock + (sequence->deadline - trainer.clock) / remaining_count;
  PetscCall(train_window(&trainer));
  if (remaining_count == 1 && trainer.stop_reason != TRAINING_NEEDS_SHORTER_WINDOW)
    build_final_checkpoint(sequence, &trainer);
  sequence->first_step = sequence->run.iterations;
  trainer_restore_best_weights(&trainer);
  if (solution->identified) PetscCall(pinn_assess_identifiability(&trainer, solution->identified));
  trainer_clear(&trainer);
  PetscCall(device_check_failure(options->gpu));
  if (trainer.stop_reason == TRAINING_NEEDS_SHORTER_WINDOW) {
    ansatz_destroy(trainer.ansatz);
    discard_window_history(&sequence->run);
    shorten_windows(sequence, formulation->box.low[context->problem->time_axis]);
    PetscFunctionReturn(0);
  }
  g_ptr_array_add(sequence->windows, trainer.ansatz);
  sequence->residual = fmax(sequence->residual, trainer.equation_residual);
  g_ptr_array_add(sequence->formulations, g_steal_pointer(&formulation));
  sequence->stop_reason = MAX(sequence->stop_reason, trainer.stop_reason);
  solution->unknowns += ansatz_count_weights(trainer.ansatz, ansatz_get_all_networks(trainer.ansatz));
  solution->loss += trainer.loss;
  solution->error_estimate += trainer.apparent_error;
  PetscFunctionReturn(0);
}

// A clearly unfinished classic run is often only a measurement of the time per step, and is not verified.
static PetscErrorCode measure_error(const WindowSequence *sequence, Solution *solution) {
  ReferenceSolution *reference = sequence->run.reference;
  const bool is_unfinished =
      !(sequence->residual <= MAX_SOLUTION_RESIDUAL && solution->error_estimate <= MAX_APPARENT_ERROR);
  const int count = sequence->windows->len;
  double distance;
  PetscFunctionBeginUser;
  if (isfinite(sequence->residual) && sequence->stop_reason != TRAINING_SIGNALLED &&
      !(sequence->run.options->is_classic && is_unfinished))
    PetscCall(training_run_solve_reference(&sequence->run, g_ptr_array_index(sequence->windows, count - 1),
                                           sequence->residual, solution->error_estimate));
  if (reference_solution_exists(reference)) {
    PetscCall(reference_solution_compute_distance(reference, count,
                                                  (const Formulation *const *)sequence->formulations->pdata,
                                                  (const Ansatz *const *)sequence->windows->pdata, &distance));
    solution->error_estimate = distance + reference->error_estimate;
    if (reference->error_estimate > distance)
      g_snprintf(solution->caveat, sizeof solution->caveat,
                 "the error may be far smaller: the splines that checked it are themselves good only to %.1e",
                 reference->error_estimate);
  } else if (!problem_has_equations(sequence->run.context->problem)) {
    g_strlcpy(solution->caveat, "the estimate is the relative misfit of validation data, and no bound on the error",
              sizeof solution->caveat);
  } else {
    g_snprintf(solution->caveat, sizeof solution->caveat,
               "the validation residual is %.1e; neither it nor the estimate is a bound on the error, since %s",
               sequence->residual,
               reference->is_attempted ? reference->failure_reason : "training ended too early for a check by splines");
  }
  PetscFunctionReturn(0);
}

static void set_convergence_status(const WindowSequence *sequence, bool requires_reference, Solution *solution) {
  const double tolerance = sequence->run.context->tolerance, estimate = solution->error_estimate;
  const bool has_reference = reference_solution_exists(sequence->run.reference);
  const Field *unexplained = data_find_unexplained_field(g_ptr_array_index(sequence->formulations, 0),
                                                         g_ptr_array_index(sequence->windows, 0));
  char *reason = solution->reason;
  const size_t size = sizeof solution->reason;
  if (sequence->stop_reason == TRAINING_DIVERGED)
    g_strlcpy(reason, "training diverged even at a lower rate; the best model before that is kept", size);
  else if (sequence->stop_reason == TRAINING_SIGNALLED)
    g_strlcpy(reason, "a signal stopped the training", size);
  else if (!isfinite(sequence->residual))
    g_strlcpy(reason, "the residual is not finite; a -guess may lead to where the equations are defined", size);
  else if (sequence->stop_reason == TRAINING_TRUNCATED)
    g_strlcpy(reason, "time ran out before the steps that were asked for", size);
  else if (unexplained)
    g_snprintf(reason, size,
               "the result explains little of the data on %s; the model may be wrong, or the first guesses too far off",
               unexplained->name);
  else if (!(sequence->residual <= MAX_SOLUTION_RESIDUAL))
    g_snprintf(reason, size, "training ended far from a solution, with a relative residual of %.1e",
               sequence->residual);
  else if (isnan(tolerance) && has_reference && !(estimate <= MAX_ACCEPTED_ERROR))
    g_snprintf(reason, size, "the residual is small, but a check by splines puts the error at up to %.1e", estimate);
  else if (isnan(tolerance) && problem_has_equations(sequence->run.context->problem) &&
           !(estimate <= MAX_APPARENT_ERROR))
    g_snprintf(reason, size, "training ended while the fields were still changing by %.1e", estimate);
  else if (!isnan(tolerance) && !(estimate <= tolerance))
    g_snprintf(reason, size, "training ended with an estimated error of %.1e, above the tolerance", estimate);
  else if (!isnan(tolerance) && requires_reference && !has_reference)
    g_snprintf(reason, size, "the tolerance seems to be met, but the error has no bound, since %s",
               sequence->run.reference->failure_reason);
  else
    solution->converged = true;
}

PetscErrorCode windows_solve(const SolveContext *context, const PinnOptions *options, PinnCheckpoint *checkpoint,
                             Solution *solution) {
  g_auto(TrainingTimings) timings = timings_create();
  g_autoptr(GArray) ends = windows_choose_ends(context->problem, options);
  g_autoptr(GPtrArray) formulations = g_ptr_array_new_with_free_func((GDestroyNotify)formulation_destroy);
  const bool is_verified = options->is_verified && problem_has_equations(context->problem);
  g_auto(ReferenceSolution) reference = reference_solution_create(context, is_verified);
  const double start = MPI_Wtime(), reference_fraction = reference.is_attempted ? 0 : REFERENCE_TIME_FRACTION;
  WindowSequence sequence = {
      .run = {context, options, training_history_create(context->problem), .sgd_steps = options->sgd.steps,
              .timings = timings, .reference = &reference, .is_verified = !reference.is_attempted, .start_time = start,
              .write_checkpoint = write_checkpoint, .data = &sequence},
      .formulations = formulations,
      .solution = solution,
      .ends = ends,
      .windows = g_ptr_array_new_with_free_func((GDestroyNotify)ansatz_destroy),
      .deadline = start + (1 - reference_fraction) * (context->deadline - start)};
  PetscFunctionBeginUser;
  *solution = (Solution){.model = pinn_model_create(context->comm, sequence.windows),
                         .history = sequence.run.history,
                         .identified = g_new0(IdentifiedConstant, context->problem->unknown_count)};
  PetscCallMPI(MPI_Bcast(&sequence.deadline, 1, MPI_DOUBLE, 0, context->comm));
  if (checkpoint->windows) restore_checkpoint(&sequence, checkpoint);
  while (sequence.windows->len < ends->len) PetscCall(solve_next_window(&sequence, solution));
  PetscCall(measure_error(&sequence, solution));
  set_convergence_status(&sequence, is_verified && context->problem->space_count <= REFERENCE_MAX_SPACE_AXES, solution);
  solution->interrupted &= !solution->converged;
  PetscCall(write_checkpoint_if_unverified(&sequence, solution));
  state_archive_destroy(sequence.final_checkpoint.archive);
  solution->iterations = sequence.run.iterations;
  solution->device = device_get_name(options->gpu);
  g_autoptr(GString) text = g_string_new(nullptr);
  ansatz_describe(g_ptr_array_index(sequence.windows, ends->len - 1), text);
  if (ends->len > 1) g_string_append_printf(text, " in the last of %u windows", ends->len);
  g_strlcpy(solution->description, text->str, sizeof solution->description);
  PetscCall(timings_compute_medians(&timings, context->comm, solution));
  PetscFunctionReturn(0);
}
