// The bases of a window are selected from the coarser solution over the same time, which is also its initial guess, and
// it lies within one window of that solution. Without a coarser solution, or once the two have diverged, they are
// selected from the previous window. A solved window whose error indicator is far above the target is rejected, and its
// bases are selected again from its own wavenumbers.
//
// This file limits the time step by the convergence of the optimiser; hp_selection.c chooses it for accuracy.
#include "methods/spline/adapt/adaptive_marching.h"

#include <math.h>

#include "methods/spline/adapt/hp_selection.h"

static const struct {
  // Acceptance of a window. A setback is a pass that does not lower the error indicator.
  double rejection_factor;    // on the target: a window with a larger indicator is rejected
  double progress_ratio;      // a pass that does not multiply the indicator by less is a setback
  double unresolved_error;    // above it, a finer window may seem no better, so no pass is a setback
  double rounding_error;      // below it, the first setback is attributed to rounding
  int max_setbacks;           // in a row, above rounding_error
  double setback_tightening;  // divides the target after each setback
  int max_passes;             // on one window
  double min_work_gain;       // a retry with less than this times the work is not made
  double work_limit_margin;   // ... if the work is within this factor of ErrorTarget.max_work_ratio

  // The optimiser on one window
  double tolerance_factor;   // on the target, which gives the optimiser's tolerance
  int max_step_iterations;   // in a time step, which is halved if they do not suffice
  double max_guess_error;    // a rejected time step with a larger indicator is no initial guess for its retry
  int max_nonfinite_passes;  // before marching fails
  int max_stalls;            // the same, unless windows are time steps
  int stall_period;          // of the stalls of a time step, one in this many also refines in space

  // The time step limit
  int easy_iterations;      // a window that converges in at most these is easy
  double easy_step_growth;  // of the limit after an easy window
  double step_growth;       // and after any other
  double min_step;          // relative to the current time
  double min_total_step;    // relative to the time interval

  // The use of the coarser solution
  double max_drift;             // the relative change from it at which it is abandoned
  double previous_work_margin;  // bases from the previous window are used while they need this many times more work

  // The scales that errors are relative to
  double min_amplitude;       // of a growing solution, relative to its reference norms
  double min_scale_fraction;  // of the magnitude that the equations give a field

  // The relaxed target in the initial layer after rough data
  double layer_fraction;     // the length of the layer, relative to the time interval
  double max_relaxed_error;  // the target is not relaxed beyond it
} MARCHING = {.rejection_factor = 6,
              .progress_ratio = 0.7,
              .unresolved_error = 3e-3,
              .rounding_error = 1e-10,
              .max_setbacks = 2,
              .setback_tightening = 10,
              .max_passes = 40,
              .min_work_gain = 1.1,
              .work_limit_margin = 1.5,
              .tolerance_factor = 0.02,
              .max_step_iterations = 15,
              .max_guess_error = 0.1,
              .max_nonfinite_passes = 4,
              .max_stalls = 4,
              .stall_period = 8,
              .easy_iterations = 7,
              .easy_step_growth = 4,
              .step_growth = 1.2,
              .min_step = 1e-13,
              .min_total_step = 1e-30,
              .max_drift = 0.1,
              .previous_work_margin = 1.2,
              .min_amplitude = 1e-3,
              .min_scale_fraction = 0.1,
              .layer_fraction = 1e-3,
              .max_relaxed_error = 1e-2};

typedef struct {
  MPI_Comm comm;
  const TimeMarching *marching;
  WindowSolver *solver;
  HpParameters hp;              // of the current window
  bool uses_time_steps;         // as spline_options_use_time_steps
  double start_time, end_time;  // in the order of solving; 0 and 1 for a steady problem
  double layer_start_time;      // the start, or the last breakpoint in time
  double max_step;              // for which the optimiser is expected to converge
  double *norms;                // [field] RMS over the last window
  double *peak_norms;           // [field] the maximum of those so far
  double *error_scales;         // [field] that the error indicators are relative to
  bool follows_coarser;         // whether bases and initial guesses still come from the coarser solution
  bool exceeds_coarser;         // whether the last window needed finer bases than the coarser solution predicted
  bool is_resuming;             // whether the next window is the first after a restart
} MarchingController;

// The passes on one window, each a solve with other bases.
typedef struct {
  SplineWindow *candidate;          // the bases for the next pass, or nullptr if there is to be none
  WindowSolveResult last;           // the last result that has coefficients
  double error;                     // the indicator of the last solved pass, divided by the relaxation factor
  const SplineWindow *first_guess;  // from a checkpoint, or nullptr
  int pass_count, nonfinite_count, stall_count;
  int setback_count;  // in a row
} WindowTrial;

static bool is_forward(const MarchingController *controller) { return controller->end_time > controller->start_time; }

static double get_total_time(const MarchingController *controller) {
  return fabs(controller->end_time - controller->start_time);
}

static double get_window_end(const MarchingController *controller, const SplineWindow *window) {
  int time = controller->hp.problem->time_axis;
  return time < 0 ? controller->end_time : basis_get_endpoint(&window->bases[time], is_forward(controller));
}

// `window` starts at the current time.
static double get_window_length(const MarchingController *controller, const SplineWindow *window) {
  return fabs(get_window_end(controller, window) - controller->hp.start_time);
}

// The errors of a solution that is still small grow with it, so they are relative to its peak so far. A field that may
// be zero is not resolved far below the magnitude that the equations give it.
static void update_error_scales(MarchingController *controller) {
  const ErrorTarget *target = &controller->marching->target;
  const double *references = target->has_reliable_norms ? target->reference_norms : nullptr;
  const double *scales = controller->marching->scales;
  double amplitude = 0, *peaks = controller->peak_norms;
  int field_count = controller->hp.problem->field_count;
  for (int field = 0; field < field_count; field++) {
    peaks[field] = fmax(peaks[field], controller->norms[field]);
    amplitude = fmax(amplitude, peaks[field] / (references ? references[field] : scales[field]));
  }
  for (int field = 0; field < field_count; field++)
    controller->error_scales[field] = references
                                          ? CLAMP(amplitude, MARCHING.min_amplitude, 1) * references[field]
                                          : fmax(peaks[field], MARCHING.min_scale_fraction * amplitude * scales[field]);
}

// Returns the factor >= 1 on the error target at `time`. Rough data cause errors in an initial layer that decay quickly
// and contribute little to the L2 norm over time.
static double get_relaxation(const MarchingController *controller, double time) {
  double factor =
      sqrt(MARCHING.layer_fraction * fabs(get_total_time(controller) / (time - controller->layer_start_time)));
  return CLAMP(factor, 1, fmax(MARCHING.max_relaxed_error / controller->marching->target.error, 1));
}

// Returns the first time after the current one at which a window must end: a division of -windows, or a required knot.
static double find_next_boundary(const MarchingController *controller) {
  const SplineOptions *options = controller->hp.options;
  double now = controller->hp.start_time, start = controller->start_time, boundary = controller->end_time;
  double interval = boundary - start;
  if (options->window_count) {
    double index = round((now - start) / interval * options->window_count) + 1;
    return index < options->window_count ? start + interval * index / options->window_count : boundary;
  }
  const GArray *knots = options->required_knots[controller->hp.problem->time_axis];
  for (const double *knot = (double *)knots->data; knot < (double *)knots->data + knots->len; knot++)
    if ((*knot - now) * interval > 0 && (boundary - *knot) * interval > 0) boundary = *knot;
  return boundary;
}

static const SplineWindow *find_coarser_window(const MarchingController *controller) {
  const Spline *coarser = controller->marching->coarser;
  double now = controller->hp.start_time;
  return spline_get_window(coarser,
                           spline_find_window(coarser, is_forward(controller) ? now : nextafter(now, -INFINITY)));
}

// Returns false, and sets `cause`, if `window` does not fit in memory or if steps like it would not reach the end of
// time. The projected work counts only once SPLINE_UNCONDITIONAL_WORK has been done.
static bool is_feasible(const MarchingController *controller, const SplineWindow *window, GString *cause) {
  const HpParameters *hp = &controller->hp;
  const SplineMesh mesh = hp_get_equivalent_mesh(hp, window);
  double work = spline_mesh_estimate_window_work(&mesh), length = get_window_length(controller, window);
  bool is_too_costly = controller->marching->statistics->work + work > SPLINE_UNCONDITIONAL_WORK &&
                       work * fabs(controller->end_time - hp->start_time) / length > SPLINE_MAX_PROJECTED_WORK;
  bool is_too_short =
      length < fmax(MARCHING.min_step * fabs(hp->start_time), MARCHING.min_total_step * get_total_time(controller));
  g_string_assign(cause, "a finer mesh ");
  if (!spline_mesh_check_size(&mesh, hp->rank_count, cause)) return false;
  if (!is_too_costly && !is_too_short) return true;
  if (hp->problem->time_axis < 0)
    g_string_append(cause, "would take too long");
  else
    g_string_printf(
        cause,
        "the window %s = %.9g..%.9g is too short to get to the end; the solution may blow up or form a shock there",
        hp->problem->axes[hp->problem->time_axis].name, hp->start_time, get_window_end(controller, window));
  return false;
}

// Returns finer bases for a rejected window, or nullptr if the limit on the work allows none.
static SplineWindow *select_retry(const MarchingController *controller, const WindowTrial *trial) {
  const SplineWindow *rejected = trial->last.window;
  HpParameters hp = controller->hp;
  hp.previous = nullptr;
  hp.target.max_window_length = get_window_length(controller, rejected);
  hp.target.error = controller->marching->target.error *
                    get_relaxation(controller, get_window_end(controller, rejected)) /
                    pow(MARCHING.setback_tightening, trial->setback_count);
  SplineWindow *retry = hp_select_window(&hp, rejected);
  double work = hp_estimate_work_rate(&hp, rejected);
  if (hp.coarser && hp_estimate_work_rate(&hp, retry) < MARCHING.min_work_gain * work &&
      MARCHING.work_limit_margin * work > hp.target.max_work_ratio * hp_estimate_work_rate(&hp, hp.coarser))
    g_clear_pointer(&retry, window_destroy);
  return retry;
}

// The local error test of a solved window. A rejection leaves a new candidate in `trial`.
static PetscErrorCode test_local_error(MarchingController *controller, WindowTrial *trial) {
  SplineWindow *window = trial->last.window;
  PetscFunctionBeginUser;
  PetscCall(window_solver_evaluate_indicator(controller->solver, controller->norms));
  update_error_scales(controller);
  window_solver_get_wavenumbers(controller->solver, controller->error_scales, window);
  window->loss = trial->last.loss;
  double error = hp_estimate_error(controller->hp.problem, window), previous_error = trial->error;
  trial->error = error / get_relaxation(controller, get_window_end(controller, window));
  bool has_progress = error > MARCHING.unresolved_error || trial->error < MARCHING.progress_ratio * previous_error;
  trial->setback_count = has_progress ? 0 : trial->setback_count + 1;
  bool may_retry = trial->pass_count < MARCHING.max_passes &&
                   trial->setback_count <= (error > MARCHING.rounding_error ? MARCHING.max_setbacks : 0);
  if (may_retry && trial->error > MARCHING.rejection_factor * controller->marching->target.error)
    trial->candidate = select_retry(controller, trial);
  PetscFunctionReturn(0);
}

// Abandons the coarser solution if the window that started from it has moved far from it.
static PetscErrorCode check_drift(MarchingController *controller) {
  const double *references = controller->marching->target.reference_norms;
  PetscFunctionBeginUser;
  PetscCall(window_solver_compute_update_norms(controller->solver, controller->norms));
  for (int field = 0; field < controller->hp.problem->field_count; field++)
    if (controller->norms[field] > MARCHING.max_drift * fmax(references[field], controller->error_scales[field]))
      controller->follows_coarser = false, controller->hp.coarser = nullptr;
  PetscFunctionReturn(0);
}

static WindowSolveInputs get_solve_inputs(const MarchingController *controller, const WindowTrial *trial) {
  const HpParameters *hp = &controller->hp;
  WindowSolveInputs inputs = {.mesh = hp_get_equivalent_mesh(hp, trial->candidate),
                              .window = trial->candidate,
                              .previous = hp->previous,
                              .guess = hp->coarser,
                              .window_index = (int)controller->marching->spline->windows->len,
                              .tolerance = MARCHING.tolerance_factor * controller->marching->target.error,
                              .max_iterations = controller->uses_time_steps ? MARCHING.max_step_iterations : 0};
  bool is_resolved = trial->last.status == MARCHING_SOLVED &&
                     (trial->error < MARCHING.max_guess_error || !controller->uses_time_steps);
  if (trial->last.window && is_resolved) inputs.guess = trial->last.window;
  if (trial->nonfinite_count) inputs.guess = nullptr;
  if (trial->first_guess && !trial->pass_count)
    inputs.guess = trial->first_guess;
  else if (inputs.guess && hp->problem->time_axis < 0)
    inputs.perturbation = controller->marching->perturbation;
  return inputs;
}

// After a timeout, an earlier pass is a better result than the unconverged one, unless a restart is to continue that.
static void record_pass(const MarchingController *controller, WindowTrial *trial, const WindowSolveResult *result) {
  bool keeps_earlier = trial->last.window && result->status == MARCHING_TIMED_OUT &&
                       !options_is_set(controller->marching->context->options, "-restart");
  trial->pass_count++;
  trial->nonfinite_count += result->status == MARCHING_NOT_FINITE;
  trial->stall_count += result->status == MARCHING_STALLED;
  if (result->window && !keeps_earlier) {
    window_destroy(trial->last.window);
    trial->last = *result;
  } else {
    window_destroy(result->window);
  }
}

// Leaves an easier candidate than `failed` in `trial`, or ends the marching.
static void handle_failure(const MarchingController *controller, WindowTrial *trial, const SplineWindow *failed,
                           const WindowSolveResult *result) {
  int max_stalls = controller->uses_time_steps ? MARCHING.max_passes : MARCHING.max_stalls;
  bool refines_cells = !controller->uses_time_steps || result->status == MARCHING_NOT_FINITE ||
                       trial->stall_count % MARCHING.stall_period == MARCHING.stall_period / 2;
  if (result->status == MARCHING_TIMED_OUT || trial->nonfinite_count >= MARCHING.max_nonfinite_passes ||
      trial->stall_count >= max_stalls)
    time_marching_set_status(controller->marching, result->status, result->message);
  else
    trial->candidate = hp_select_fallback_window(&controller->hp, failed, refines_cells);
}

static PetscErrorCode log_pass(const MarchingController *controller, const SplineMesh *mesh,
                               const WindowSolveResult *result, double error) {
  g_autoptr(GString) text = g_string_new(nullptr);
  spline_mesh_describe(mesh, text);
  return PetscPrintf(controller->comm, "    from %g as %s: %d iterations, loss %.1e, indicator %.1e %s\n",
                     controller->hp.start_time, text->str, result->iterations, result->loss, error, result->message);
}

// Solves on trial->candidate, and leaves a new candidate there if another pass is needed.
static PetscErrorCode run_pass(MarchingController *controller, WindowTrial *trial) {
  WindowSolveInputs inputs = get_solve_inputs(controller, trial);
  WindowSolveResult result;
  bool starts_from_coarser = inputs.guess && inputs.guess == controller->hp.coarser;
  PetscFunctionBeginUser;
  PetscCall(window_solver_solve(controller->solver, &inputs, &result));
  SplineWindow *tried = g_steal_pointer(&trial->candidate);
  record_pass(controller, trial, &result);
  if (controller->uses_time_steps && starts_from_coarser && result.status != MARCHING_NOT_FINITE)
    PetscCall(check_drift(controller));
  if (result.status == MARCHING_SOLVED)
    PetscCall(test_local_error(controller, trial));
  else
    handle_failure(controller, trial, tried, &result);
  if (controller->hp.options->monitor_windows) PetscCall(log_pass(controller, &inputs.mesh, &result, trial->error));
  window_destroy(tried);
  PetscFunctionReturn(0);
}

// Sets the coarser window, the latest end and the error target of the window that starts at the current time.
static void set_window_parameters(MarchingController *controller) {
  HpParameters *hp = &controller->hp;
  hp->coarser = controller->follows_coarser ? find_coarser_window(controller) : nullptr;
  hp->end_time = hp->coarser ? get_window_end(controller, hp->coarser) : find_next_boundary(controller);
  hp->target = controller->marching->target;
  if (!hp->coarser) hp->target.max_window_length = fmin(hp->target.max_window_length, controller->max_step);
  double step = fmin(controller->max_step, fabs(hp->end_time - hp->start_time));
  double expected_end = hp->start_time + (is_forward(controller) ? step : -step);
  hp->target.error *= get_relaxation(controller, hp->coarser || !hp->previous ? hp->end_time : expected_end);
}

static SplineWindow *select_first_candidate(MarchingController *controller) {
  const HpParameters *hp = &controller->hp;
  if (!hp->coarser) return hp->previous ? hp_select_window(hp, hp->previous) : hp_select_initial_window(hp);
  SplineWindow *from_coarser = hp_select_window(hp, hp->coarser);
  if (!controller->exceeds_coarser) return from_coarser;
  SplineWindow *from_previous = hp_select_window(hp, hp->previous);
  controller->exceeds_coarser = hp_estimate_work_rate(hp, from_previous) >
                                MARCHING.previous_work_margin * hp_estimate_work_rate(hp, from_coarser);
  window_destroy(controller->exceeds_coarser ? from_coarser : from_previous);
  return controller->exceeds_coarser ? from_previous : from_coarser;
}

// After a restart, an interrupted window continues from its coefficients, but a time step is selected again.
static WindowTrial begin_trial(MarchingController *controller) {
  set_window_parameters(controller);
  WindowTrial trial = {.candidate = select_first_candidate(controller), .error = INFINITY};
  if (controller->is_resuming && !controller->uses_time_steps)
    trial.first_guess = time_marching_get_interrupted_window(controller->marching);
  controller->is_resuming = false;
  if (!trial.first_guess) return trial;
  window_destroy(trial.candidate);
  trial.candidate = window_copy_bases(trial.first_guess);
  return trial;
}

// The limit on the time step grows quickly while the optimiser converges easily, and is lifted at a breakpoint.
static void update_max_step(MarchingController *controller, const WindowTrial *trial) {
  double end = get_window_end(controller, trial->last.window);
  double length = get_window_length(controller, trial->last.window);
  if (trial->last.iterations <= MARCHING.easy_iterations && !trial->stall_count)
    controller->max_step = MARCHING.easy_step_growth * length;
  else
    controller->max_step =
        MARCHING.step_growth * (trial->stall_count || isinf(controller->max_step) ? length : controller->max_step);
  if (controller->uses_time_steps && end == find_next_boundary(controller))
    controller->layer_start_time = end, controller->max_step = INFINITY;
}

static PetscErrorCode accept_window(MarchingController *controller, const WindowTrial *trial) {
  MarchingStatistics *statistics = controller->marching->statistics;
  SplineWindow *window = trial->last.window;
  double time_fraction = get_window_length(controller, window) / get_total_time(controller);
  update_max_step(controller, trial);
  controller->exceeds_coarser |= trial->pass_count > 1;
  if (statistics->status == MARCHING_SOLVED)
    statistics->indicator = hypot(statistics->indicator, trial->error * sqrt(time_fraction));
  controller->hp.start_time = get_window_end(controller, window), controller->hp.previous = window;
  return time_marching_append_window(controller->comm, controller->marching, window, trial->last.loss);
}

// The very first pass of a solve is made whatever its cost, so that there is a result.
static PetscErrorCode solve_window(MarchingController *controller) {
  WindowTrial trial = begin_trial(controller);
  g_autoptr(GString) cause = g_string_new(nullptr);
  bool is_first_window = !controller->hp.previous && !controller->follows_coarser;
  PetscFunctionBeginUser;
  while (trial.candidate && (is_feasible(controller, trial.candidate, cause) || (is_first_window && !trial.pass_count)))
    PetscCall(run_pass(controller, &trial));
  if (trial.candidate) time_marching_set_status(controller->marching, MARCHING_TOO_LARGE, cause->str);
  window_destroy(trial.candidate);
  if (trial.last.window) PetscCall(accept_window(controller, &trial));
  PetscFunctionReturn(0);
}

PetscErrorCode adaptive_marching_run(MPI_Comm comm, const TimeMarching *marching, WindowSolver *solver) {
  const Problem *problem = marching->mesh->problem;
  const SplineOptions *options = marching->mesh->options;
  const SplineWindow *previous = time_marching_get_last_window(marching);
  g_autofree double *field_values = g_new0(double, 3 * problem->field_count);
  Axis time = problem->time_axis < 0 ? (Axis){.high = 1} : problem->axes[problem->time_axis];
  double start = options->backwards ? time.high : time.low;
  MarchingController controller = {
      .comm = comm,
      .marching = marching,
      .solver = solver,
      .hp = {.problem = problem, .options = options, .rank_count = comm_get_size(comm), .previous = previous},
      .uses_time_steps = spline_options_use_time_steps(options),
      .start_time = start,
      .end_time = options->backwards ? time.low : time.high,
      .layer_start_time = start,
      .max_step = INFINITY,
      .norms = field_values,
      .peak_norms = field_values + problem->field_count,
      .error_scales = field_values + 2 * problem->field_count,
      .follows_coarser = marching->coarser != nullptr,
      .exceeds_coarser = previous != nullptr,
      .is_resuming = marching->resumed != nullptr};
  PetscFunctionBeginUser;
  controller.hp.start_time = previous ? get_window_end(&controller, previous) : start;
  while (controller.hp.start_time != controller.end_time && marching->statistics->status == MARCHING_SOLVED)
    PetscCall(solve_window(&controller));
  PetscFunctionReturn(0);
}
