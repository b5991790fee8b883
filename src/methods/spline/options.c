#include "methods/spline/options.h"

#include <math.h>

static constexpr int MAX_CELLS = 100000000;
static constexpr int MAX_WINDOWS = 1000000;
static constexpr double MIN_WEIGHT = 1e-100;
static constexpr double MAX_WEIGHT = 1e100;

static const struct {
  double tolerance;
  double data_tolerance;   // with -data
  double min_data_spread;  // keeps the misfit of nearly constant data from being relative to their noise
  int points_per_rank;
  double memory_fraction;  // of a node's memory
} DEFAULTS = {
    .tolerance = 1e-6, .data_tolerance = 1e-4, .min_data_spread = 0.2, .points_per_rank = 5000, .memory_fraction = 0.8};

KnotConstraints spline_options_get_knot_constraints(const Problem *problem, const SplineOptions *options, int axis) {
  return (KnotConstraints){options->required_knots[axis],
                           options->breakpoints[axis],
                           MAX(field_get_order(problem, ANY_FIELD, axis, TERM_MASK_ALL_TIMES), 1),
                           problem->axes[axis].periodic && !options->penalise_periodicity,
                           options->interfaces[axis],
                           .focus_width = INFINITY};
}

double spline_options_get_rank_memory(const SplineOptions *options, int rank_count) {
  return options->node_memory.bytes / MIN(rank_count, options->node_memory.rank_count);
}

// Returns the degree of a fixed mesh, from the digits of the tolerance. A high degree is cheap with one or two axes and
// costly with three or four, where the degree in time is the one to lower.
static int choose_default_degree(const Problem *problem, double tolerance, int axis) {
  int digits = (int)ceil(-log10(tolerance) - 1e-9), degree = CLAMP(digits + 1, 7, 9);
  if (axis == problem->time_axis && problem->space_count > 0)
    degree = problem->space_count == 1 ? CLAMP(digits + 1, 5, 8) : CLAMP(digits - 1, 3, 7);
  return MIN(MAX(degree, field_get_order(problem, ANY_FIELD, axis, TERM_MASK_ALL) + 3), SPLINE_MAX_DEGREE);
}

static PetscErrorCode read_degrees(const SolveContext *context, SplineOptions *options) {
  const Problem *problem = context->problem;
  PetscFunctionBeginUser;
  for (int axis = 0; axis < problem->axis_count; axis++)
    options->degrees[axis] = choose_default_degree(problem, options->tolerance, axis);
  PetscCall(options_get_int_array(context->options, "-spline_degree", "Degree on all axes, or on each with time last",
                                  1, SPLINE_MAX_DEGREE, problem->axis_count, options->degrees));
  options->has_explicit_degrees = options_is_set(context->options, "-spline_degree");
  for (int axis = 0; axis < problem->axis_count; axis++) {
    int min_degree = options->derivative_orders[axis] = field_get_order(problem, ANY_FIELD, axis, TERM_MASK_ALL);
    if (problem->axes[axis].periodic && options->penalise_periodicity)
      min_degree = MAX(min_degree, 2 * field_get_order(problem, ANY_FIELD, axis, TERM_MASK_EQUATIONS) - 1);
    if (options->degrees[axis] < min_degree)
      PetscCall(options_raise_error(context->options, "-spline_degree",
                                    "degree %d is too low for the derivatives along %s, which need at least %d",
                                    options->degrees[axis], problem->axes[axis].name, min_degree));
  }
  PetscFunctionReturn(0);
}

static PetscErrorCode read_windows(const SolveContext *context, SplineOptions *options) {
  const Problem *problem = context->problem;
  PetscFunctionBeginUser;
  PetscCall(options_get_int(context->options, "-windows", "Time windows, solved in turn", 1, MAX_WINDOWS,
                            &options->window_count));
  options->backwards = problem_has_term(problem, TERM_TERMINAL);
  const char *single_window_cause =
      problem->time_axis < 0                                          ? "has no -time"
      : problem->data || problem->unknown_count                       ? "has -data or an -unknown, which join all times"
      : options->backwards && problem_has_term(problem, TERM_INITIAL) ? "has conditions at both ends of time"
                                                                      : nullptr;
  if (single_window_cause && options->window_count > 1)
    PetscCall(options_raise_error(context->options, "-windows", "the problem %s, so it is solved in one window",
                                  single_window_cause));
  if (single_window_cause) options->window_count = 1;
  options->allows_marching = !single_window_cause;
  if (problem->time_axis >= 0 && options->fixed_mesh && options->window_count > options->cells[problem->time_axis])
    PetscCall(options_raise_error(context->options, "-windows",
                                  "each window needs a cell, and -spline_cells gives %d for all of time",
                                  options->cells[problem->time_axis]));
  PetscFunctionReturn(0);
}

static PetscErrorCode read_mesh(const SolveContext *context, SplineOptions *options) {
  int count = context->problem->axis_count;
  PetscFunctionBeginUser;
  PetscCall(options_get_int_array(context->options, "-spline_cells", "Cells on all axes, or on each; fixes the mesh", 1,
                                  MAX_CELLS, count, options->cells));
  options->fixed_mesh = options->cells[0] > 0;
  PetscCall(options_get_int_array(context->options, "-spline_midpoints",
                                  "Midpoints along each axis, instead of Gauss points", 1, MAX_CELLS, count,
                                  options->midpoints));
  if (options->midpoints[0] && !options->fixed_mesh)
    PetscCall(options_raise_error(context->options, "-spline_midpoints",
                                  "a fixed grid of points needs -spline_cells as well"));
  PetscCall(options_get_bool(context->options, "-spline_monitor", "Print a line for each refinement level",
                             &options->monitor));
  PetscCall(options_get_bool(context->options, "-spline_monitor_windows", "Print a line for each window tried",
                             &options->monitor_windows));
  PetscCall(read_windows(context, options));
  PetscCall(spline_options_read_knots(context, options));
  PetscCall(options_get_bool(context->options, "-spline_estimate",
                             "Estimate the error on a fixed mesh, by a coarser solve", &options->estimates_error));
  if (!options->estimates_error && (!options->fixed_mesh || !isnan(context->tolerance)))
    PetscCall(options_raise_error(
        context->options, "-spline_estimate",
        "a tolerance needs the estimate; it can be disabled only with -spline_cells and no -tolerance"));
  PetscFunctionReturn(0);
}

static PetscErrorCode read_loss(const SolveContext *context, SplineOptions *options) {
  static const char *const treatments[] = {"exact", "penalty", nullptr};
  int conditions = 0, periodicity = 0;
  PetscFunctionBeginUser;
  PetscCall(options_get_choice(context->options, "-spline_conditions", "How linear conditions are imposed", treatments,
                               &conditions));
  PetscCall(options_get_choice(context->options, "-spline_periodicity", "How periodicity is imposed", treatments,
                               &periodicity));
  options->penalise_conditions = conditions, options->penalise_periodicity = periodicity;
  PetscCall(options_get_real(context->options, "-spline_boundary_weight",
                             "Weight of boundary penalties; disables automatic scaling", MIN_WEIGHT, MAX_WEIGHT,
                             &options->boundary_weight));
  PetscCall(options_get_real(context->options, "-spline_initial_weight",
                             "Weight of initial penalties; disables automatic scaling", MIN_WEIGHT, MAX_WEIGHT,
                             &options->initial_weight));
  options->has_user_weights = options_is_set(context->options, "-spline_boundary_weight") ||
                              options_is_set(context->options, "-spline_initial_weight");
  PetscFunctionReturn(0);
}

static PetscErrorCode read_resources(const SolveContext *context, SplineOptions *options) {
  static const char *const solvers[] = {"auto", "band", "sparse", "diagonal", "modal", nullptr};
  int solver = options_is_set(context->options, "-pc_type") ? SOLVER_SPARSE : SOLVER_AUTO;
  PetscFunctionBeginUser;
  PetscCall(options_get_choice(context->options, "-spline_solver", "Preconditioner of the Gauss-Newton steps", solvers,
                               &solver));
  options->solver = solver;
  PetscCall(options_get_int(context->options, "-spline_share", "Minimum number of quadrature points per rank", 1,
                            INT_MAX, &options->min_points_per_rank));
  PetscCall(context_read_node_memory(context, "-spline_memory", DEFAULTS.memory_fraction, &options->node_memory));
  PetscFunctionReturn(0);
}

// `side` is 0, 1, or negative for either.
static bool has_condition_on_side(const Problem *problem, int axis, int side) {
  for (const Term *term = problem->terms; term < problem->terms + problem->term_count; term++)
    if (term->axis == axis && (side < 0 || term->side == side)) return true;
  return false;
}

// Whether some axis has fewer conditions than the order of the equations along it requires.
static bool lacks_conditions(const Problem *problem) {
  if (problem->space_count == 1 && problem_has_term(problem, TERM_POINT) && problem->time_axis < 0) return false;
  for (int axis = 0; axis < problem->axis_count; axis++) {
    int order = problem->axes[axis].periodic ? 0 : field_get_order(problem, ANY_FIELD, axis, TERM_MASK_EQUATIONS);
    if (axis != problem->time_axis && problem->geometry) order *= !problem_has_term(problem, TERM_BOUNDARY);
    bool needs_one_end = order == 1 || axis == problem->time_axis;
    if (order && !(needs_one_end ? has_condition_on_side(problem, axis, -1)
                                 : has_condition_on_side(problem, axis, 0) && has_condition_on_side(problem, axis, 1)))
      return true;
  }
  return false;
}

static void compute_data_statistics(const Problem *problem, SplineOptions *options) {
  options->data_rms = g_new0(double, problem->field_count);
  options->needs_smoothing = g_new0(bool, problem->field_count);
  bool is_underdetermined =
      problem->data && (lacks_conditions(problem) || expr_is_zero(problem->graph, problem->terms->residual));
  for (int field = 0; problem->data && field < problem->field_count; field++) {
    DataStatistics data = field_get_data_statistics(problem, field);
    options->measurement_count += data.count;
    options->data_spread =
        fmax(fmax(options->data_spread, DEFAULTS.min_data_spread), sqrt(1 - pow(data.sum / data.norm, 2) / data.count));
    options->data_rms[field] = data.norm > 0 ? data.norm / sqrt(data.count) : data.count > 0;
    options->needs_smoothing[field] = is_underdetermined || problem->fields[field].free;
  }
}

PetscErrorCode spline_options_read(const SolveContext *context, SplineOptions *options) {
  PetscFunctionBeginUser;
  *options = (SplineOptions){.tolerance = isnan(context->tolerance)
                                              ? context->problem->data ? DEFAULTS.data_tolerance : DEFAULTS.tolerance
                                              : context->tolerance,
                             .boundary_weight = 1,
                             .initial_weight = 1,
                             .estimates_error = true,
                             .uses_petsc_options = true,
                             .min_points_per_rank = DEFAULTS.points_per_rank};
  if (context->problem->space_count >= SPLINE_MAX_AXES)
    PetscCall(options_raise_error(context->options, "-method",
                                  "splines take at most %d space axes, and the problem has %d", SPLINE_MAX_AXES - 1,
                                  context->problem->space_count));
  compute_data_statistics(context->problem, options);
  PetscCall(read_loss(context, options));
  PetscCall(read_degrees(context, options));
  PetscCall(read_mesh(context, options));
  PetscCall(read_resources(context, options));
  PetscFunctionReturn(0);
}

void spline_options_clear(SplineOptions *options) {
  for (int axis = 0; axis < SPLINE_MAX_AXES; axis++) {
    g_clear_pointer(&options->required_knots[axis], g_array_unref);
    g_clear_pointer(&options->breakpoints[axis], g_array_unref);
    g_clear_pointer(&options->feature_centres[axis], g_array_unref);
    g_clear_pointer(&options->interfaces[axis], g_array_unref);
  }
  g_free(options->data_rms);
  g_free(options->needs_smoothing);
}
