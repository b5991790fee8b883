#include "methods/spline/space/mesh.h"

#include <math.h>

static const struct {
  int window_functions;   // the target number of basis functions in time in a default window
  int min_reduced_cells;  // on an axis, for reduced quadrature
  // The time weight grows by e to this power across a window of one cell, and of several.
  double single_cell_damping, multi_cell_damping;
  double min_window_work;  // the fixed cost of a window, in quadrature points
  double cut_cell_work;    // the cost with an embedded boundary, relative to a box
} MESH_HEURISTICS = {.window_functions = 10,
                     .min_reduced_cells = 4,
                     .single_cell_damping = 2,
                     .multi_cell_damping = 4,
                     .min_window_work = 3000,
                     .cut_cell_work = 8};

// Memory, in doubles per unknown or per point or function of an axis.
static const struct {
  int local_arrays;      // per unknown: the ghosted arrays
  int star_forest;       // per unknown: one for the halo, and one for the pencils of each axis
  int finished_windows;  // per unknown
  int product_tables;    // per point, each of about (degree + 2)^2 entries
  int window_overhead;   // per axis of a stored window
} MEMORY_MODEL = {
    .local_arrays = 4, .star_forest = 4, .finished_windows = 4, .product_tables = 8, .window_overhead = 64};

static int count_intervals(const SplineOptions *options, int axis) {
  return (int)options->required_knots[axis]->len - 1;
}

static bool is_second_order_in_time(const Problem *problem) {
  return field_get_order(problem, ANY_FIELD, problem->time_axis, TERM_MASK_ALL_TIMES) > 1;
}

// Returns the smallest number of equal windows with at most about MESH_HEURISTICS.window_functions functions in time.
static int choose_window_count(int cells, int degree) {
  int per_window = MAX(MESH_HEURISTICS.window_functions - degree, 1);
  while (cells % per_window) per_window--;
  return cells / per_window;
}

SplineMesh spline_mesh_create_fixed(const Problem *problem, const SplineOptions *options) {
  SplineMesh mesh = {problem, options, .window_count = options->window_count};
  for (int axis = 0; axis < problem->axis_count; axis++)
    mesh.cells[axis] = options->cells[axis], mesh.degrees[axis] = options->degrees[axis];
  int time = problem->time_axis;
  if (!mesh.window_count) mesh.window_count = choose_window_count(mesh.cells[time], options->degrees[time]);
  return mesh;
}

SplineMesh spline_mesh_coarsen(const SplineMesh *mesh, const SplineOptions *options) {
  SplineMesh coarse = *mesh;
  coarse.options = options;
  for (int axis = 0; axis < mesh->problem->axis_count; axis++) {
    int groups = axis == mesh->problem->time_axis ? mesh->window_count : count_intervals(options, axis);
    if (mesh->cells[axis] < 2 * groups && !options->interfaces[axis]->len) groups = 1;
    coarse.cells[axis] = mesh->cells[axis] == groups ? 2 * groups : mesh->cells[axis] / groups * 2 / 3 * groups;
    if (axis == mesh->problem->time_axis) coarse.window_count = MIN(mesh->window_count, coarse.cells[axis]);
  }
  return coarse;
}

// Returns break `index` of `axis`. Cells are uniform between required knots.
static double get_break(const SplineMesh *mesh, int axis, int64_t index) {
  const double *knots = (const double *)mesh->options->required_knots[axis]->data;
  int64_t position = index * count_intervals(mesh->options, axis), cells = mesh->cells[axis];
  int64_t interval = position / cells, remainder = position % cells;
  if (remainder == 0) return knots[interval];
  return knots[interval] + (knots[interval + 1] - knots[interval]) * ((double)remainder / (double)cells);
}

static Basis create_basis(const SplineMesh *mesh, int axis, int first, int last) {
  KnotConstraints constraints = spline_options_get_knot_constraints(mesh->problem, mesh->options, axis);
  g_autoptr(GArray) breaks = g_array_new(false, false, sizeof(double));
  for (int i = first; i <= last; i++) g_array_append_vals(breaks, &(double){get_break(mesh, axis, i)}, 1);
  if (mesh->options->fixed_mesh) constraints.discontinuities = nullptr;
  return basis_create_constrained(constraints, mesh->degrees[axis], breaks);
}

static int count_windows(const SplineMesh *mesh, int axis) {
  return axis == mesh->problem->time_axis ? mesh->window_count : 1;
}

SplineWindow *spline_mesh_create_window(const SplineMesh *mesh, int index, int owner_count) {
  SplineWindow *window = window_create(mesh->problem, owner_count);
  for (int axis = 0; axis < window->axis_count; axis++) {
    int64_t count = count_windows(mesh, axis), part = index % count, cells = mesh->cells[axis];
    window->bases[axis] = create_basis(mesh, axis, (int)(part * cells / count), (int)((part + 1) * cells / count));
  }
  return window;
}

static double count_window_cells(const SplineMesh *mesh, int axis) {
  return ceil((double)mesh->cells[axis] / count_windows(mesh, axis));
}

// Returns degree + 1 Gauss points per cell, or degree/2 + 2 for reduced quadrature. A maximally smooth spline has only
// one function per cell, so these suffice for the leading terms of its residual.
static int count_cell_points(const SplineMesh *mesh, int axis) {
  int degree = mesh->degrees[axis];
  bool smooth = !mesh->options->fixed_mesh && !mesh->problem->geometry && mesh->options->breakpoints[axis]->len == 2;
  return smooth && count_window_cells(mesh, axis) >= MESH_HEURISTICS.min_reduced_cells ? MIN(degree / 2 + 2, degree + 1)
                                                                                       : degree + 1;
}

double spline_mesh_count_axis_points(const SplineMesh *mesh, int axis) {
  if (mesh->options->midpoints[axis]) return ceil((double)mesh->options->midpoints[axis] / count_windows(mesh, axis));
  return count_window_cells(mesh, axis) * count_cell_points(mesh, axis);
}

// The least-squares error is largest at the end of a window. For an equation of second order in time, unresolved waves
// would therefore grow from window to window. Weights that increase exponentially with time damp them.
static void apply_time_weight(const SplineMesh *mesh, const Basis *basis, AxisPoints *points) {
  double rate = (mesh->options->backwards ? -1 : 1) *
                (basis->span_count == 1 ? MESH_HEURISTICS.single_cell_damping : MESH_HEURISTICS.multi_cell_damping) /
                basis_get_length(basis);
  double middle = (basis_get_endpoint(basis, 0) + basis_get_endpoint(basis, 1)) / 2;
  for (int q = 0; q < points->count; q++) points->weights[q] *= exp(rate * (points->coordinates[q] - middle));
}

AxisPoints spline_mesh_create_points(const SplineMesh *mesh, const SplineWindow *window, int axis) {
  const Basis *basis = &window->bases[axis];
  const double ends[] = {basis_get_endpoint(basis, 0), basis_get_endpoint(basis, 1)};
  AxisPoints points =
      mesh->options->midpoints[axis]
          ? axis_points_create_gauss(1, ends, (int)spline_mesh_count_axis_points(mesh, axis), 1)
          : axis_points_create_gauss(basis->span_count, basis_get_breaks(basis), 1, count_cell_points(mesh, axis));
  if (count_windows(mesh, axis) > 1 && is_second_order_in_time(mesh->problem)) apply_time_weight(mesh, basis, &points);
  return points;
}

double spline_mesh_count_axis_functions(const SplineMesh *mesh, int axis) {
  bool wraps = mesh->problem->axes[axis].periodic && !mesh->options->penalise_periodicity;
  return count_window_cells(mesh, axis) + (wraps ? 0 : mesh->degrees[axis]);
}

static double multiply_over_axes(const SplineMesh *mesh, double (*count)(const SplineMesh *, int)) {
  double product = 1;
  for (int axis = 0; axis < mesh->problem->axis_count; axis++) product *= count(mesh, axis);
  return product;
}

double spline_mesh_count_unknowns(const SplineMesh *mesh) {
  return mesh->problem->field_count * multiply_over_axes(mesh, spline_mesh_count_axis_functions);
}

double spline_mesh_count_points(const SplineMesh *mesh) {
  return multiply_over_axes(mesh, spline_mesh_count_axis_points);
}

int spline_choose_rank_count(const SplineOptions *options, double point_count, int max_ranks) {
  return (int)CLAMP(point_count / options->min_points_per_rank, 1, max_ranks);
}

double spline_mesh_estimate_window_work(const SplineMesh *mesh) {
  return fmax(spline_mesh_count_points(mesh), MESH_HEURISTICS.min_window_work) *
         (mesh->problem->geometry ? MESH_HEURISTICS.cut_cell_work : 1);
}

// The degree of the last axis accounts for the band factors of the fast diagonalisation.
double spline_mesh_estimate_bytes(const SplineMesh *mesh, int ranks) {
  const Problem *problem = mesh->problem;
  double arrays = mesh->options->optimiser_vector_count + MEMORY_MODEL.local_arrays +
                  MEMORY_MODEL.star_forest * (problem->axis_count + 1) + mesh->degrees[problem->axis_count - 1] +
                  MEMORY_MODEL.finished_windows;
  double tables = 0;
  for (int axis = 0; axis < problem->axis_count; axis++)
    tables +=
        spline_mesh_count_axis_points(mesh, axis) * MEMORY_MODEL.product_tables * pow(mesh->degrees[axis] + 2, 2) +
        (mesh->options->fixed_mesh ? mesh->window_count : 1) *
            (spline_mesh_count_axis_functions(mesh, axis) + MEMORY_MODEL.window_overhead);
  return sizeof(double) * (arrays * spline_mesh_count_unknowns(mesh) / ranks + tables);
}

bool spline_mesh_check_size(const SplineMesh *mesh, int ranks, GString *reason) {
  double needed = spline_mesh_estimate_bytes(mesh, ranks),
         available = spline_options_get_rank_memory(mesh->options, ranks);
  if (needed > available)
    g_string_append_printf(reason, "needs %.3g GB of memory on each rank, and %.3g GB are available", 1e-9 * needed,
                           1e-9 * available);
  else if (spline_mesh_count_unknowns(mesh) > PETSC_MAX_INT)
    g_string_append_printf(reason, "has %.3g unknowns in a window, more than this PETSc can index",
                           spline_mesh_count_unknowns(mesh));
  else
    return true;
  return false;
}

static void append_sizes(GString *text, int count, const int sizes[]) {
  for (int axis = 0; axis < count; axis++) g_string_append_printf(text, axis ? " x %d" : "%d", sizes[axis]);
}

void spline_mesh_describe(const SplineMesh *mesh, GString *text) {
  append_sizes(text, mesh->problem->axis_count, mesh->cells);
  g_string_append(text, " cells of degree ");
  append_sizes(text, mesh->problem->axis_count, mesh->degrees);
  if (mesh->window_count > 1) g_string_append_printf(text, " in %d windows", mesh->window_count);
}
