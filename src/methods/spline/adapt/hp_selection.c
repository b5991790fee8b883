// The squared error target is divided equally among the axes. On each axis, every admissible degree gets knots that
// equidistribute the predicted error, and the degree with the least work is selected.
#include "methods/spline/adapt/hp_selection.h"

#include <math.h>

#include "bspline/knot_placement.h"

// Tables are indexed by the number of space axes. The maxima reflect that the condition number of a tensor-product
// basis grows as 4 to the sum of the degrees.
static const struct {
  int min;             // except in time with first derivatives
  int order_margin;    // the minimum also exceeds the order of the derivatives by this
  int min_in_time[4];  // with first derivatives in time
  int min_range;       // the maximum exceeds the minimum by at least this
  int max_steady[4], max_in_space[4], max_in_time[4];
  // A value function has fronts, and in several axes needs a factorisation, whose cost rises steeply with the degrees.
  int max_control_in_space, max_control_in_time;
  int max_increase;          // over the degree of the solution that the wavenumbers come from
  int min_stable_one_cell;   // in time; with two time derivatives, a step of lower degree needs two cells
  double step_degree_base;   // a time step's degree is at most this,
  double step_degree_slope;  // plus this for each digit of the target
} DEGREES = {.min = 6,
             .order_margin = 3,
             .min_in_time = {0, 4, 3, 3},
             .min_range = 2,
             .max_steady = {0, 12, 11, 10},
             .max_in_space = {0, 10, 10, 8},
             .max_in_time = {12, 9, 7, 5},
             .max_control_in_space = 7,
             .max_control_in_time = 6,
             .max_increase = 4,
             .min_stable_one_cell = 5,
             .step_degree_base = 2,
             .step_degree_slope = 0.75};

static const struct {
  int initial_cells;
  double reuse_factor;         // the previous bases, and so their factorisation, are reused within this work and error
  double min_cell_fraction;    // of the coarser solution's cells, without ErrorTarget.min_growth
  double singular_cell_ratio;  // an end cell narrower than this times the mean width indicates a singularity
  double step_setup_work;      // of a window, in quadrature points
  double target_relaxation;    // by which the target is raised repeatedly until the work is within its limit,
  double max_relaxed_error;    // or the target exceeds this

  // Least squares sacrifices accuracy everywhere to lower the residual of a front. That pollution error is proportional
  // to the loss, and so to about the power 3/2 of the local error.
  double steady_pollution, transient_pollution;  // its ratio to the loss
  double pollution_exponent;                     // the inverse of that power
  double max_error_reduction;                    // of the source's local error, for the sake of pollution
  double min_target_fraction;                    // to which the target is tightened for the sake of pollution
} HP = {.initial_cells = 3,
        .reuse_factor = 1.5,
        .min_cell_fraction = 0.7,
        .singular_cell_ratio = 0.03,
        .step_setup_work = 2e4,
        .target_relaxation = 1.5,
        .max_relaxed_error = 1e-2,
        .steady_pollution = 3,
        .transient_pollution = 10,
        .pollution_exponent = 2.0 / 3,
        .max_error_reduction = 100,
        .min_target_fraction = 1e-4};

static constexpr double COUNT_ROUNDING = 1e-6;  // keeps floor and ceil of a count insensitive to rounding errors
static constexpr double TIME_ROUNDING = 1e-9;   // relative: times that differ by less are equal
static constexpr double MAX_WINDOW_COUNT = 1e8;

// Degrees

static int get_min_degree(const Problem *problem, const SplineOptions *options, int axis) {
  int order = options->derivative_orders[axis];
  if (options->has_explicit_degrees) return options->degrees[axis];
  if (axis == problem->time_axis && problem->space_count > 0 && order < 2)
    return DEGREES.min_in_time[problem->space_count];
  return MIN(MAX(order + DEGREES.order_margin, DEGREES.min), SPLINE_MAX_DEGREE);
}

int hp_get_max_degree(const Problem *problem, const SplineOptions *options, int axis) {
  bool is_time = axis == problem->time_axis;
  const int *limits = problem->time_axis < 0 ? DEGREES.max_steady
                      : is_time              ? DEGREES.max_in_time
                                             : DEGREES.max_in_space;
  int limit = limits[problem->space_count];
  if (options->has_explicit_degrees) return options->degrees[axis];
  if (problem->control && problem->space_count > 1)
    return MIN(limit, is_time ? DEGREES.max_control_in_time : DEGREES.max_control_in_space);
  return MAX(MIN(limit, problem->geometry ? EXPR_MAX_ORDER : SPLINE_MAX_DEGREE),
             MIN(get_min_degree(problem, options, axis) + DEGREES.min_range, SPLINE_MAX_DEGREE));
}

// The degree never falls from one level to the next.
static int get_first_candidate_degree(const HpParameters *hp, int axis) {
  return hp->coarser ? hp->coarser->bases[axis].degree : get_min_degree(hp->problem, hp->options, axis);
}

static int get_last_candidate_degree(const HpParameters *hp, const SplineWindow *source, int axis) {
  return MIN(hp_get_max_degree(hp->problem, hp->options, axis), source->bases[axis].degree + DEGREES.max_increase);
}

// Constraints on knots

// Returns the ends of the interval between `a` and `b`, and those of `times` within it, ascending.
static GArray *restrict_times(const GArray *times, double a, double b) {
  GArray *restricted = g_array_new(false, false, sizeof(double));
  double low = fmin(a, b), high = fmax(a, b), margin = TIME_ROUNDING * (high - low);
  g_array_append_val(restricted, low);
  for (const double *time = (double *)times->data; time < (double *)times->data + times->len; time++)
    if (*time > low + margin && *time < high - margin) g_array_append_vals(restricted, time, 1);
  return g_array_append_val(restricted, high);
}

// Returns the constraints for a window that ends at `end_time`. The caller releases their required_knots.
static KnotConstraints create_constraints(const HpParameters *hp, int axis, double end_time) {
  KnotConstraints constraints = spline_options_get_knot_constraints(hp->problem, hp->options, axis);
  const Axis *range = &hp->problem->axes[axis];
  constraints.required_knots = axis == hp->problem->time_axis
                                   ? restrict_times(constraints.required_knots, hp->start_time, end_time)
                                   : g_array_ref(constraints.required_knots);
  constraints.focus_points = hp->options->feature_centres[axis];
  constraints.focus_width = hp->target.feature_width * (range->high - range->low);
  return constraints;
}

// Returns the minimum for a number of cells or steps of which the coarser solution has `coarser_count`.
static double get_min_count(const HpParameters *hp, double coarser_count) {
  if (hp->target.min_growth > 0) return floor(hp->target.min_growth * coarser_count + COUNT_ROUNDING) + 1;
  return ceil(HP.min_cell_fraction * coarser_count - COUNT_ROUNDING);
}

// A higher degree adds basis functions, each of which can replace a cell.
static int get_min_cells(const HpParameters *hp, int axis, int degree) {
  if (!hp->coarser) return 1;
  const Basis *coarser = &hp->coarser->bases[axis];
  int added_functions = coarser->periodic ? MIN(degree - coarser->degree, 1) : degree - coarser->degree;
  return (int)fmax(get_min_count(hp, basis_count_cells(coarser)) - added_functions, 1);
}

// The error model

static WavenumberProfile get_profile(const SplineWindow *window, int axis) {
  return (WavenumberProfile){&window->bases[axis], window->wavenumbers[axis], window->growth_exponents[axis]};
}

static double get_axis_target(const HpParameters *hp) { return hp->target.error / sqrt(hp->problem->axis_count); }

static double estimate_local_error(const SplineWindow *window) {
  double error = 0;
  for (int axis = 0; axis < window->axis_count; axis++)
    error = hypot(error, profile_estimate_error(get_profile(window, axis), &window->bases[axis]));
  return error;
}

static double estimate_pollution_error(const Problem *problem, const SplineWindow *window) {
  return (problem->time_axis < 0 ? HP.steady_pollution : HP.transient_pollution) * window->loss;
}

double hp_estimate_error(const Problem *problem, const SplineWindow *window) {
  double local = estimate_local_error(window);
  return fmax(local, fmin(estimate_pollution_error(problem, window), local / HP.min_target_fraction));
}

// Returns the target for the local error at which the pollution error is predicted to meet hp->target too.
static double get_local_target(const HpParameters *hp, const SplineWindow *source) {
  double target = hp->target.error, local = estimate_local_error(source);
  double unpolluted = local * pow(target / estimate_pollution_error(hp->problem, source), HP.pollution_exponent);
  return fmin(target, fmax(unpolluted, fmax(local / HP.max_error_reduction, HP.min_target_fraction * target)));
}

// Time step selection

static bool is_time_step_axis(const HpParameters *hp, int axis) {
  return axis == hp->problem->time_axis && spline_options_use_time_steps(hp->options);
}

static double get_remaining_time(const HpParameters *hp) { return fabs(hp->end_time - hp->start_time); }

// Returns the basis of the first of `step_count` equal time steps to hp->end_time.
static Basis create_step_basis(const HpParameters *hp, int degree, double step_count) {
  int axis = hp->problem->time_axis;
  double end = step_count > 1 ? hp->start_time + (hp->end_time - hp->start_time) / step_count : hp->end_time;
  bool needs_two_cells = degree < DEGREES.min_stable_one_cell && hp->options->derivative_orders[axis] > 1;
  KnotConstraints constraints = create_constraints(hp, axis, end);
  Basis basis = basis_create_uniform(constraints, degree, needs_two_cells ? 2 : 1);
  g_array_unref(constraints.required_knots);
  return basis;
}

static double get_min_step_count(const HpParameters *hp) {
  return fmax(ceil(get_remaining_time(hp) / hp->target.max_window_length - COUNT_ROUNDING), 1);
}

// Returns the number of equal time steps of `degree` to hp->end_time that is predicted to leave `error`.
static double count_steps(const HpParameters *hp, const SplineWindow *source, int degree, double error) {
  int axis = hp->problem->time_axis;
  double remaining = get_remaining_time(hp);
  double max_step = profile_estimate_max_cell_width(get_profile(source, axis), degree, error);
  double count = fmax(ceil(remaining / max_step), get_min_step_count(hp));
  if (!hp->coarser) return count;
  const Basis *coarser = &hp->coarser->bases[axis];
  return fmax(count, get_min_count(hp, (double)coarser->degree / degree * remaining / basis_get_length(coarser)));
}

// Returns the work of one time step per quadrature point in space.
static double estimate_step_work(int degree, double space_points) {
  return (degree + 1.0) * (degree + 2) + HP.step_setup_work / space_points;
}

// Returns the number of steps to hp->end_time with the previous window's time step and degree, if that is a whole
// number and nearly as good as a selection with the work `best_work`. Otherwise returns 0.
static double count_reused_steps(const HpParameters *hp, const SplineWindow *source, double space_points,
                                 double best_work) {
  if (!hp->previous) return 0;
  const Basis *previous = &hp->previous->bases[hp->problem->time_axis];
  double count = get_remaining_time(hp) / basis_get_length(previous);
  bool is_adequate = fabs(count - round(count)) < TIME_ROUNDING * count &&
                     previous->degree >= get_first_candidate_degree(hp, hp->problem->time_axis) &&
                     round(count) >= count_steps(hp, source, previous->degree, HP.reuse_factor * get_axis_target(hp)) &&
                     count * estimate_step_work(previous->degree, space_points) <= HP.reuse_factor * best_work;
  return is_adequate ? round(count) : 0;
}

// Chooses the time step size and the degree in time. Finer levels can only subdivide these steps, so the degree is
// limited by the target, which leaves higher degrees for them.
static Basis select_time_step(const HpParameters *hp, const SplineWindow *source, double space_points) {
  int axis = hp->problem->time_axis, best_degree = get_first_candidate_degree(hp, axis);
  int max_degree = MIN(get_last_candidate_degree(hp, source, axis),
                       (int)(DEGREES.step_degree_base - DEGREES.step_degree_slope * log10(hp->target.error)));
  double best_count = count_steps(hp, source, best_degree, get_axis_target(hp));
  double best_work = best_count * estimate_step_work(best_degree, space_points);
  for (int degree = best_degree + 1; degree <= max_degree; degree++) {
    double count = count_steps(hp, source, degree, get_axis_target(hp));
    double work = count * estimate_step_work(degree, space_points);
    if (work < best_work) best_degree = degree, best_count = count, best_work = work;
  }
  double reused_count = count_reused_steps(hp, source, space_points, best_work);
  if (reused_count > 0) return create_step_basis(hp, hp->previous->bases[axis].degree, reused_count);
  return create_step_basis(hp, best_degree, best_count);
}

// Knot and degree selection on the other axes

static Basis create_initial_basis(const HpParameters *hp, int axis) {
  int degree = get_min_degree(hp->problem, hp->options, axis);
  if (is_time_step_axis(hp, axis)) return create_step_basis(hp, degree, get_min_step_count(hp));
  KnotConstraints constraints = create_constraints(hp, axis, hp->end_time);
  int cells = HP.initial_cells + (hp->problem->axes[axis].periodic ? degree : 0);
  int intervals = (int)constraints.required_knots->len - 1;
  Basis basis = basis_create_uniform(constraints, degree, (cells + intervals - 1) / intervals);
  g_array_unref(constraints.required_knots);
  return basis;
}

// Returns the axis's factor in the work of sum factorisation or, for a system in several space axes, in that of the
// Cholesky factorisation.
static double estimate_basis_work(const HpParameters *hp, const Basis *basis) {
  if (hp->problem->space_count > 1 && hp->problem->field_count > 1) return pow(basis->size, 2) * (basis->degree + 4);
  return (double)basis_count_cells(basis) * (basis->degree + 1) * (basis->degree + 8);
}

static bool can_reuse_basis(const HpParameters *hp, WavenumberProfile profile, int axis, const Basis *best) {
  if (!hp->previous || axis == hp->problem->time_axis) return false;
  const Basis *previous = &hp->previous->bases[axis];
  return previous->degree >= get_first_candidate_degree(hp, axis) &&
         basis_count_cells(previous) >= get_min_cells(hp, axis, previous->degree) &&
         estimate_basis_work(hp, previous) <= HP.reuse_factor * estimate_basis_work(hp, best) &&
         profile_estimate_error(profile, previous) <= HP.reuse_factor * get_axis_target(hp);
}

static bool contains_time(const Basis *basis, double time) {
  return basis_get_endpoint(basis, 0) <= time && time <= basis_get_endpoint(basis, 1);
}

static bool has_singular_end(const Basis *basis) {
  const double *first = basis_get_breaks(basis), *last = first + basis->span_count - 1;
  return !basis->periodic && fmin(first[1] - first[0], last[1] - last[0]) <
                                 HP.singular_cell_ratio * basis_get_length(basis) / basis_count_cells(basis);
}

// Near a singularity, high derivatives grow faster than the wavenumbers predict, so the degree stays low.
static Basis find_cheapest_basis(const HpParameters *hp, const SplineWindow *source, int axis) {
  KnotConstraints constraints = create_constraints(hp, axis, hp->end_time);
  int first = get_first_candidate_degree(hp, axis), last = get_last_candidate_degree(hp, source, axis);
  Basis best = {};
  if (has_singular_end(&source->bases[axis])) last = MIN(last, get_min_degree(hp->problem, hp->options, axis) + 1);
  for (int degree = first; degree <= MAX(last, first); degree++) {
    Basis basis = basis_create_equidistributed(get_profile(source, axis), constraints, degree, get_axis_target(hp),
                                               get_min_cells(hp, axis, degree));
    bool is_cheaper = !best.knots || estimate_basis_work(hp, &basis) < estimate_basis_work(hp, &best);
    basis_destroy(is_cheaper ? &best : &basis);
    if (is_cheaper) best = basis;
  }
  g_array_unref(constraints.required_knots);
  return best;
}

static Basis select_basis(const HpParameters *hp, const SplineWindow *source, int axis) {
  if (axis == hp->problem->time_axis && !contains_time(&source->bases[axis], (hp->start_time + hp->end_time) / 2))
    return create_initial_basis(hp, axis);
  Basis best = find_cheapest_basis(hp, source, axis);
  if (!can_reuse_basis(hp, get_profile(source, axis), axis, &best)) return best;
  basis_destroy(&best);
  return basis_copy(&hp->previous->bases[axis]);
}

// Returns 3/2 times the cells with the same grading, which a wavenumber inversely proportional to the width preserves.
static Basis refine_basis(const HpParameters *hp, const Basis *basis, int axis) {
  const double *breaks = basis_get_breaks(basis);
  g_autofree double *wavenumbers = g_new(double, basis->span_count);
  for (int i = 0; i < basis->span_count; i++) wavenumbers[i] = 1 / (breaks[i + 1] - breaks[i]);
  KnotConstraints constraints = create_constraints(hp, axis, hp->end_time);
  Basis refined = basis_create_equidistributed((WavenumberProfile){basis, wavenumbers, 0}, constraints, basis->degree,
                                               1, basis_count_cells(basis) * 3 / 2 + 1);
  g_array_unref(constraints.required_knots);
  return refined;
}

// Windows

SplineWindow *hp_select_initial_window(const HpParameters *hp) {
  SplineWindow *window = window_create(hp->problem, hp->rank_count);
  for (int axis = 0; axis < window->axis_count; axis++) window->bases[axis] = create_initial_basis(hp, axis);
  return window;
}

// Time is the last axis, so the points in space are known when its step is selected.
static SplineWindow *select_without_work_limit(HpParameters hp, const SplineWindow *source) {
  SplineWindow *window = window_create(hp.problem, hp.rank_count);
  double points = window->field_count;
  hp.target.error = get_local_target(&hp, source);
  for (int axis = 0; axis < window->axis_count; axis++) {
    Basis *basis = &window->bases[axis];
    *basis = is_time_step_axis(&hp, axis) ? select_time_step(&hp, source, points) : select_basis(&hp, source, axis);
    points *= basis_count_cells(basis) * (basis->degree + 1);
  }
  return window;
}

SplineWindow *hp_select_window(const HpParameters *hp, const SplineWindow *source) {
  double max_work = hp->coarser ? hp->target.max_work_ratio * hp_estimate_work_rate(hp, hp->coarser) : INFINITY;
  for (HpParameters relaxed = *hp;; relaxed.target.error *= HP.target_relaxation) {
    SplineWindow *window = select_without_work_limit(relaxed, source);
    if (hp_estimate_work_rate(hp, window) <= max_work || relaxed.target.error > HP.max_relaxed_error) return window;
    window_destroy(window);
  }
}

SplineWindow *hp_select_fallback_window(const HpParameters *hp, const SplineWindow *failed, bool refines_cells) {
  SplineWindow *window = window_create(hp->problem, hp->rank_count);
  for (int axis = 0; axis < window->axis_count; axis++) {
    const Basis *old = &failed->bases[axis];
    if (is_time_step_axis(hp, axis))
      window->bases[axis] =
          create_step_basis(hp, old->degree, round(2 * get_remaining_time(hp) / basis_get_length(old)));
    else
      window->bases[axis] = refines_cells ? refine_basis(hp, old, axis) : basis_copy(old);
  }
  return window;
}

double hp_estimate_work_rate(const HpParameters *hp, const SplineWindow *window) {
  SplineMesh mesh = hp_get_equivalent_mesh(hp, window);
  int time = hp->problem->time_axis;
  return spline_mesh_count_points(&mesh) / (time < 0 ? 1 : basis_get_length(&window->bases[time]));
}

SplineMesh hp_get_equivalent_mesh(const HpParameters *hp, const SplineWindow *window) {
  SplineMesh mesh = {hp->problem, hp->options, .window_count = MAX(hp->options->window_count, 1)};
  int time = hp->problem->time_axis;
  if (spline_options_use_time_steps(hp->options)) {
    double interval = hp->problem->axes[time].high - hp->problem->axes[time].low;
    mesh.window_count = (int)CLAMP(round(interval / basis_get_length(&window->bases[time])), 2, MAX_WINDOW_COUNT);
  }
  for (int axis = 0; axis < window->axis_count; axis++) {
    mesh.cells[axis] = basis_count_cells(&window->bases[axis]) * (axis == time ? mesh.window_count : 1);
    mesh.degrees[axis] = window->bases[axis].degree;
  }
  return mesh;
}
