// TS always integrates forwards, so with terminal data its time (the clock) is minus the problem's time. Integration
// restarts at each breakpoint of the data in time, and so cannot step over a pulse. The step size controller is in
// solvers/radau.c; this file supplies its error norm, and the discretisation its tolerance and maximum step.
#include "methods/fem/solver/time_stepping.h"

#include <float.h>
#include <math.h>

#include "methods/fem/solver/linear_solver.h"
#include "solvers/petsc_compat.h"
#include "solvers/radau.h"

static const struct {
  double first_step;            // the initial time step, as a fraction of a segment between breakpoints
  double min_field_scale;       // in the error norm without reference norms, relative to the largest field
  double breakpoint_margin;     // by which times are kept inside a segment, relative to its ends
  double count_rounding;        // keeps ceil from adding a step for a rounding error
  double projection_tolerance;  // on the relative residual of the L2 projection of the initial data
} STEPPING = {.first_step = 0.01,
              .min_field_scale = 1e-3,
              .breakpoint_margin = 8 * DBL_EPSILON,
              .count_rounding = 1e-6,
              .projection_tolerance = 1e-15};

typedef struct {
  LevelState *state;
  const WeakForm *form;
  double direction;                   // 1, or -1 from terminal data
  double interval;                    // the length of the time axis
  double segment_start, segment_end;  // on the clock: the consecutive breakpoints that are being integrated between
  Vec fields;                         // the field index of each DOF
  double *peak_norms;                 // [field] the largest root mean square so far
  Vec previous;                       // the solution at the start of the step
  Vec rates;                          // u_t at the end of the last step
  bool is_radau;
} TimeStepper;

// Converts the clock to the problem's time, strictly inside the segment, so that piecewise data keep their branch.
static double get_problem_time(const TimeStepper *stepper, double clock) {
  double margin = STEPPING.breakpoint_margin * fmax(fabs(stepper->segment_start), fabs(stepper->segment_end));
  return stepper->direction * CLAMP(clock, stepper->segment_start + margin, stepper->segment_end - margin);
}

static PetscErrorCode set_step_length(TS ts, const TimeStepper *stepper, double clock) {
  double start;
  PetscCall(TSGetTime(ts, &start));
  stepper->state->assembly.step = stepper->direction * (clock - start);
  return 0;
}

static PetscErrorCode evaluate_residual(TS ts, double clock, Vec values, Vec rates, Vec result, void *data) {
  TimeStepper *stepper = data;
  PetscCall(set_step_length(ts, stepper, clock));
  return fem_assembly_evaluate_residual(&stepper->state->assembly, get_problem_time(stepper, clock), values, rates,
                                        result);
}

static PetscErrorCode evaluate_jacobian(TS ts, double clock, Vec values, Vec rates, double shift,
                                        [[maybe_unused]] Mat operator, [[maybe_unused]] Mat matrix, void *data) {
  TimeStepper *stepper = data;
  PetscCall(set_step_length(ts, stepper, clock));
  return fem_assembly_evaluate_jacobian(&stepper->state->assembly, get_problem_time(stepper, clock), values, rates,
                                        shift);
}

// Sums over the DOFs of one field.
typedef struct {
  double count, change_squares, solution_squares;
} FieldSums;

static double get_solution_rms(FieldSums sums) { return sqrt(sums.solution_squares / sums.count); }

// Accumulates into sums[field_count], which must be zero on entry.
static PetscErrorCode sum_squares(const TimeStepper *stepper, Vec change, Vec solution, FieldSums *sums) {
  const double *fields, *changes, *solutions;
  PetscInt size;
  PetscCall(VecGetLocalSize(solution, &size));
  PetscCall(VecGetArrayRead(stepper->fields, &fields));
  PetscCall(VecGetArrayRead(change, &changes));
  PetscCall(VecGetArrayRead(solution, &solutions));
  for (PetscInt i = 0; i < size; i++) {
    FieldSums *sum = &sums[(int)fields[i]];
    sum->count++, sum->change_squares += changes[i] * changes[i], sum->solution_squares += solutions[i] * solutions[i];
  }
  PetscCall(VecRestoreArrayRead(stepper->fields, &fields));
  PetscCall(VecRestoreArrayRead(change, &changes));
  PetscCall(VecRestoreArrayRead(solution, &solutions));
  PetscCallMPI(
      MPI_Allreduce(MPI_IN_PLACE, sums, 3 * stepper->form->field_count, MPI_DOUBLE, MPI_SUM, stepper->state->comm));
  return 0;
}

// The norm of the step size controller: the maximum over fields of the RMS of `change`, relative to the field's scale.
// A Lagrange multiplier such as a pressure responds to a perturbation as 1 / dt, so an algebraic field is weighted by
// `step_fraction`.
static PetscErrorCode compute_error_norm(void *data, Vec change, Vec solution, double step_fraction, double *norm) {
  const TimeStepper *stepper = data;
  const WeakForm *form = stepper->form;
  const double *reference_norms = stepper->state->inputs->reference_norms;
  g_autofree FieldSums *sums = g_new0(FieldSums, form->field_count);
  double largest = 0;
  PetscCall(sum_squares(stepper, change, solution, sums));
  for (int field = 0; field < form->problem->field_count; field++)
    largest = fmax(largest, fmax(stepper->peak_norms[field], get_solution_rms(sums[field])));
  *norm = 0;
  for (int field = 0; field < form->field_count; field++) {
    const WeakField *info = &form->fields[field];
    double min_scale = (reference_norms ? reference_norms[info->source] : STEPPING.min_field_scale * largest) /
                       pow(stepper->interval, info->order);
    double scale = fmax(fmax(stepper->peak_norms[field], get_solution_rms(sums[field])), min_scale);
    double relative =
        sums[field].change_squares == 0 ? 0 : sqrt(sums[field].change_squares / sums[field].count) / scale;
    *norm = isfinite(relative + scale) ? fmax(*norm, relative * (info->algebraic ? step_fraction : 1)) : INFINITY;
  }
  return 0;
}

static PetscErrorCode update_peak_norms(TimeStepper *stepper, Vec solution) {
  g_autofree FieldSums *sums = g_new0(FieldSums, stepper->form->field_count);
  PetscCall(sum_squares(stepper, solution, solution, sums));
  for (int field = 0; field < stepper->form->field_count; field++)
    if (!stepper->form->fields[field].algebraic)
      stepper->peak_norms[field] = fmax(stepper->peak_norms[field], get_solution_rms(sums[field]));
  return 0;
}

// Appends the stages of the last step to the model. Other TS types give only its ends, which are interpolated linearly.
static PetscErrorCode record_step(TS ts, TimeStepper *stepper) {
  LevelState *state = stepper->state;
  FemModel *model = state->inputs->model;
  double clocks[RADAU_MAX_STAGES + 1], derivative_weights[RADAU_MAX_STAGES + 1];
  const Vec *solutions = (Vec[]){stepper->previous, state->values};
  PetscCall(TSGetPrevTime(ts, &clocks[0]));
  PetscCall(TSGetTime(ts, &clocks[1]));
  if (stepper->is_radau) PetscCall(radau_get_last_step(ts, clocks, &solutions));
  bool shares_first_frame =
      g_array_index(model->times, double, model->times->len - 1) == stepper->direction * clocks[0];
  g_array_append_vals(model->step_starts, &(int){(int)model->times->len - shares_first_frame}, 1);
  for (int i = shares_first_frame; i <= model->stage_count; i++)
    PetscCall(level_state_record_frame(state, stepper->direction * clocks[i], solutions[i]));
  lagrange_compute_weights(model->stage_count + 1, clocks, clocks[model->stage_count], 1, derivative_weights);
  PetscCall(VecZeroEntries(stepper->rates));
  PetscCall(VecMAXPY(stepper->rates, model->stage_count + 1, derivative_weights, (Vec *)solutions));
  return VecCopy(state->values, stepper->previous);
}

static PetscErrorCode stop_integration(TS ts, TimeStepper *stepper, FemStatus status, const char *cause) {
  FemStatistics *statistics = stepper->state->inputs->statistics;
  const Problem *problem = stepper->form->problem;
  double clock;
  PetscCall(TSGetTime(ts, &clock));
  statistics->status = status;
  g_snprintf(statistics->message, sizeof statistics->message, "at %s = %g, %s", problem->axes[problem->time_axis].name,
             stepper->direction * clock, cause);
  return TSSetConvergedReason(ts, TS_CONVERGED_USER);
}

static PetscErrorCode finish_step(TS ts) {
  TimeStepper *stepper;
  TSConvergedReason reason;
  double clock;
  PetscCall(TSGetApplicationContext(ts, &stepper));
  PetscCall(TSGetConvergedReason(ts, &reason));
  if (reason < 0) return 0;
  const FemSolveInputs *inputs = stepper->state->inputs;
  PetscCall(TSGetTime(ts, &clock));
  PetscCall(record_step(ts, stepper));
  PetscCall(update_peak_norms(stepper, stepper->state->values));
  double stored_bytes = (double)inputs->statistics->unknowns * inputs->model->times->len * sizeof(double);
  context_show_progress(&inputs->options->context, "%" PRId64 " unknowns, step %" PRId64 ", time %g",
                        inputs->statistics->unknowns, ++inputs->statistics->steps, stepper->direction * clock);
  if (clock >= stepper->segment_end) return 0;
  bool timed_out;
  PetscCall(context_check_deadline(&inputs->options->context, stepper->state->comm, 0, &timed_out));
  PetscCall(level_state_write_checkpoint(stepper->state, timed_out));
  if (timed_out) return stop_integration(ts, stepper, FEM_TIMED_OUT, "-walltime ran out");
  return stored_bytes > inputs->options->memory_bytes
             ? stop_integration(ts, stepper, FEM_OUT_OF_MEMORY,
                                "the stored time steps filled the memory that -fem_memory allows")
             : 0;
}

PetscErrorCode time_stepping_create_ts(MPI_Comm comm, const FemOptions *options, Mat matrix, TS *ts) {
  SNES snes;
  KSP ksp;
  PetscBool is_radau, is_implicit;
  PetscCall(radau_register());
  PetscCall(TSCreate(comm, ts));
  PetscCall(TSSetType(*ts, TSRADAU));
  PetscCall(TSSetEquationType(*ts, TS_EQ_IMPLICIT));
  PetscCall(TSSetProblemType(*ts, options->form->linear ? TS_LINEAR : TS_NONLINEAR));
  PetscCall(TSSetExactFinalTime(*ts, TS_EXACTFINALTIME_MATCHSTEP));
  PetscCall(TSSetErrorIfStepFails(*ts, PETSC_FALSE));
  PetscCall(TSGetSNES(*ts, &snes));
  PetscCall(SNESGetKSP(snes, &ksp));
  PetscCall(fem_linear_solver_configure(ksp, options->form, matrix));
  PetscCall(TSSetFromOptions(*ts));
  PetscCall(PetscObjectTypeCompare((PetscObject)*ts, TSRADAU, &is_radau));
  PetscCall(PetscObjectTypeCompareAny((PetscObject)*ts, &is_implicit, TSBEULER, TSTHETA, TSBDF, ""));
  if (!is_radau && (!is_implicit || options->scheme != SCHEME_EULER))
    return options_raise_error(options->context.options, "-ts_type",
                               "beuler, theta and bdf can replace -fem_scheme euler");
  for (const char *const *name = (const char *const[]){"-ts_dt", "-ts_max_time", "-ts_max_steps", nullptr}; *name;
       name++)
    if (options_is_set(options->context.options, *name))
      return options_raise_error(options->context.options, *name, "-time and -fem_steps set the steps");
  return 0;
}

// Sets the solution to the L2 projection of the initial data, by conjugate gradients on the mass matrix.
static PetscErrorCode project_initial_data(TimeStepper *stepper, double time) {
  LevelState *state = stepper->state;
  FemAssembly projection;
  KSP ksp;
  PC pc;
  PetscCall(fem_assembly_create_projection(stepper->form, &state->dof_map, state->inputs->model->quadrature_order,
                                           &projection));
  PetscCall(fem_assembly_create_matrix(&projection, false));
  PetscCall(VecZeroEntries(state->values));
  PetscCall(fem_assembly_evaluate_residual(&projection, time, state->values, nullptr, stepper->rates));
  PetscCall(fem_assembly_evaluate_jacobian(&projection, time, state->values, nullptr, 0));
  PetscCall(KSPCreate(state->comm, &ksp));
  PetscCall(KSPSetType(ksp, KSPCG));
  PetscCall(KSPGetPC(ksp, &pc));
  PetscCall(PCSetType(pc, PCJACOBI));
  PetscCall(KSPSetTolerances(ksp, STEPPING.projection_tolerance, 0, PETSC_DEFAULT, PETSC_DEFAULT));
  PetscCall(KSPSetOperators(ksp, projection.matrix, projection.matrix));
  PetscCall(KSPSolve(ksp, stepper->rates, state->values));
  PetscCall(VecScale(state->values, -1));
  PetscCall(KSPDestroy(&ksp));
  return fem_assembly_destroy(&projection);
}

static PetscErrorCode create_vectors(TimeStepper *stepper) {
  LevelState *state = stepper->state;
  double *local;
  PetscCall(VecDuplicate(state->values, &stepper->fields));
  PetscCall(VecDuplicate(state->values, &stepper->previous));
  PetscCall(VecDuplicate(state->values, &stepper->rates));
  PetscCall(VecGetArray(state->assembly.values, &local));
  for (int i = 0; i < state->dof_map.mesh->dof_count; i++) local[i] = state->dof_map.fields[i];
  PetscCall(VecRestoreArray(state->assembly.values, &local));
  return DMLocalToGlobal(state->dof_map.dm, state->assembly.values, INSERT_VALUES, stepper->fields);
}

static PetscErrorCode configure_ts(TimeStepper *stepper, TS *ts) {
  LevelState *state = stepper->state;
  const FemSolveInputs *inputs = state->inputs;
  PetscBool is_radau;
  PetscCall(fem_assembly_create_matrix(&state->assembly, false));
  PetscCall(time_stepping_create_ts(state->comm, inputs->options, state->assembly.matrix, ts));
  PetscCall(PetscObjectTypeCompare((PetscObject)*ts, TSRADAU, &is_radau));
  stepper->is_radau = is_radau;
  if (is_radau)
    PetscCall(radau_configure(
        *ts, (RadauSettings){inputs->options->stage_count, inputs->discretisation->step_count == 0,
                             inputs->discretisation->step_tolerance, stepper->interval,
                             inputs->discretisation->max_step * stepper->interval, compute_error_norm, stepper}));
  PetscCall(TSSetIFunction(*ts, nullptr, evaluate_residual, stepper));
  PetscCall(TSSetIJacobian(*ts, state->assembly.matrix, state->assembly.matrix, evaluate_jacobian, stepper));
  PetscCall(TSSetApplicationContext(*ts, stepper));
  return TSSetPostStep(*ts, finish_step);
}

// Integrates to the end of the current segment, from its start or from the later clock `start` of a restart.
static PetscErrorCode integrate_segment(TS ts, TimeStepper *stepper, double start) {
  LevelState *state = stepper->state;
  const FemDiscretisation *discretisation = state->inputs->discretisation;
  double length = stepper->segment_end - stepper->segment_start;
  double count = discretisation->step_count
                     ? fmax(ceil(discretisation->step_count * length / stepper->interval - STEPPING.count_rounding), 1)
                     : 1 / fmin(STEPPING.first_step, discretisation->max_step);
  TSConvergedReason reason;
  PetscInt iterations;
  PetscCall(TSSetTime(ts, fmax(stepper->segment_start, start)));
  PetscCall(ts_set_end_time(ts, stepper->segment_end));
  PetscCall(TSSetTimeStep(ts, length / count));
  PetscCall(TSSetStepNumber(ts, 0));
  PetscCall(TSRestartStep(ts));
  PetscCall(TSSolve(ts, state->values));
  PetscCall(TSGetConvergedReason(ts, &reason));
  PetscCall(TSGetSNESIterations(ts, &iterations));
  state->inputs->statistics->iterations += iterations;
  if (reason >= 0) return 0;
  return stop_integration(
      ts, stepper, FEM_DIVERGED,
      discretisation->step_count
          ? "Newton's method failed; the steps may be too long, or a formula not finite"
          : "the time step fell below its minimum; the solution may blow up, or a formula not be finite");
}

// Sets the solution from a checkpoint or from the initial data, and `clock` to its time.
static PetscErrorCode set_initial_state(TimeStepper *stepper, double *clock) {
  LevelState *state = stepper->state;
  const Axis *axis = &stepper->form->problem->axes[stepper->form->problem->time_axis];
  const GArray *times = state->inputs->model->times;
  double first = stepper->form->backwards ? axis->high : axis->low;
  PetscCall(state->inputs->resumed ? level_state_restore(state) : project_initial_data(stepper, first));
  PetscCall(state->inputs->resumed ? update_peak_norms(stepper, state->values)
                                   : level_state_record_frame(state, first, state->values));
  *clock = stepper->direction * g_array_index(times, double, times->len - 1);
  return VecCopy(state->values, stepper->previous);
}

static PetscErrorCode integrate_segments(TS ts, TimeStepper *stepper) {
  LevelState *state = stepper->state;
  FemStatistics *statistics = state->inputs->statistics;
  const GArray *breakpoints = state->inputs->options->breakpoints[stepper->form->problem->time_axis];
  double start = 0;
  PetscCall(set_initial_state(stepper, &start));
  for (guint i = 0; i + 1 < breakpoints->len && statistics->status == FEM_SOLVED; i++) {
    guint first = stepper->form->backwards ? breakpoints->len - 1 - i : i;
    stepper->segment_start = stepper->direction * g_array_index(breakpoints, double, first);
    stepper->segment_end =
        stepper->direction * g_array_index(breakpoints, double, (int)first + (int)stepper->direction);
    if (stepper->segment_end > start) PetscCall(integrate_segment(ts, stepper, start));
  }
  return fem_assembly_measure_reaction(&state->assembly, get_problem_time(stepper, stepper->segment_end), state->values,
                                       stepper->rates, &statistics->reaction);
}

PetscErrorCode time_stepping_solve(LevelState *state) {
  const WeakForm *form = state->inputs->options->form;
  const Axis *time = &form->problem->axes[form->problem->time_axis];
  g_autofree double *peak_norms = g_new0(double, form->field_count);
  TimeStepper stepper = {.state = state,
                         .form = form,
                         .direction = form->backwards ? -1 : 1,
                         .interval = time->high - time->low,
                         .peak_norms = peak_norms};
  TS ts;
  state->inputs->model->stage_count = state->inputs->options->stage_count;
  PetscCall(create_vectors(&stepper));
  PetscCall(configure_ts(&stepper, &ts));
  PetscCall(integrate_segments(ts, &stepper));
  PetscCall(VecDestroy(&stepper.fields));
  PetscCall(VecDestroy(&stepper.previous));
  PetscCall(VecDestroy(&stepper.rates));
  return TSDestroy(&ts);
}
