// A box is refined by error equidistribution: its grid lines are redistributed, most densely where the last two
// solutions differ most. Every cell shrinks, so that the next comparison measures the error everywhere. A -mesh keeps
// its cells while the degree can rise, which gains more accuracy per unknown than bisection does, even at a corner.
#include "methods/fem/adapt/mesh_refinement.h"

#include <math.h>

// A growth is the number of new cells per old cell along an axis.
static const struct {
  double mean_growth;         // over an axis; also the factor by which max_step shrinks, and by which a mesh coarsens
  double min_growth;          // of a slab
  double max_growth;          // of a slab
  double growth_backoff;      // the factor by which all growths are reduced until their mean is mean_growth
  double singular_growth;     // from this growth, the new cells in an end slab are graded towards the boundary
  double error_order;         // the squared error of a slab is taken to be proportional to h to this power
  int max_degree[4];          // [dimension] of p-refinement on a -mesh
  double degree_error_ratio;  // expected of one p-refinement
  double min_error_ratio;     // expected where cells or time steps shrink unevenly
} REFINEMENT = {.mean_growth = 1.5,
                .min_growth = 1.2,
                .max_growth = 4,
                .growth_backoff = 0.98,
                .singular_growth = 2,
                .error_order = 4,
                .max_degree = {0, 8, 8, 5},
                .degree_error_ratio = 0.4,
                .min_error_ratio = 1.0 / 3};

// The tolerance and the maximum length of adaptive time steps. Lengths are fractions of the time interval.
static const struct {
  double max_first_tolerance;     // on the first level of a refinement
  double first_tolerance_factor;  // there, on -tolerance
  double first_max_step;
  double fixed_mesh_tolerance_divisor;  // of -tolerance
  double fixed_mesh_max_step;
  double tolerance_reduction;  // from each level to the next
  double min_tolerance;
} STEP_CONTROL = {.max_first_tolerance = 1e-3,
                  .first_tolerance_factor = 1e3,
                  .first_max_step = 0.5,
                  .fixed_mesh_tolerance_divisor = 10,
                  .fixed_mesh_max_step = 0.1,
                  .tolerance_reduction = 4,
                  .min_tolerance = 1e-15};

static constexpr double COUNT_ROUNDING = 1e-9;  // keeps ceil from adding a cell for a rounding error

// Returns grid lines that divide each interval of ends[interval_count + 1] into `parts` equal cells.
static GArray *divide_uniformly(const double *ends, int interval_count, int parts) {
  GArray *lines = g_array_new(false, false, sizeof(double));
  for (int i = 0; i < interval_count; i++)
    for (int k = 0; k < parts; k++)
      g_array_append_vals(lines, &(double){ends[i] + (ends[i + 1] - ends[i]) * k / parts}, 1);
  return g_array_append_val(lines, ends[interval_count]);
}

// Returns `cell_count` equal cells, except that each material interface replaces the nearest interior grid line. If
// another interface has replaced that line, it is added instead.
static GArray *divide_axis(const Problem *problem, int axis, int cell_count) {
  const Axis *range = &problem->axes[axis];
  GArray *lines = divide_uniformly((double[]){range->low, range->high}, 1, cell_count);
  double previous = NAN;
  for (int i = 0, replaced = 0; i < problem->interface_count; i++) {
    double coordinate = problem->interfaces[i].coordinate;
    if (problem->interfaces[i].axis != axis || coordinate == previous) continue;
    previous = coordinate;
    int nearest = (int)lround(cell_count * (coordinate - range->low) / (range->high - range->low));
    if (nearest > replaced && nearest < cell_count)
      g_array_index(lines, double, replaced = nearest) = coordinate;
    else
      g_array_append_val(lines, coordinate);
  }
  g_array_sort(lines, compare_doubles);
  return lines;
}

static int get_min_cells(const FemOptions *options, int axis) {
  return options->context.problem->axes[axis].periodic ? FEM_MIN_PERIODIC_CELLS : 1;
}

FemDiscretisation discretisation_create_coarsest(const FemOptions *options) {
  FemDiscretisation coarsest = {.spec = {.shape = options->shape, .mesh = options->context.mesh},
                                .degree = options->degree,
                                .step_tolerance = fmin(STEP_CONTROL.max_first_tolerance,
                                                       STEP_CONTROL.first_tolerance_factor * options->tolerance),
                                .max_step = STEP_CONTROL.first_max_step};
  for (int axis = 0; axis < discretisation_count_box_axes(&coarsest); axis++) {
    const GArray *breakpoints = options->breakpoints[axis];
    int intervals = (int)breakpoints->len - 1;
    int min_cells = MAX(get_min_cells(options, axis), options->shape.dimension < 3 ? 2 : 1);
    coarsest.spec.lines[axis] =
        divide_uniformly((double *)breakpoints->data, intervals, (min_cells - 1) / intervals + 1);
  }
  return coarsest;
}

FemDiscretisation discretisation_create_initial(const FemOptions *options) {
  if (!options->fixed_mesh) return discretisation_create_coarsest(options);
  FemDiscretisation fixed = {
      .spec = {.shape = options->shape, .mesh = options->context.mesh, .refinements = options->refinements},
      .degree = options->degree,
      .step_count = options->step_count,
      .step_tolerance = options->tolerance / STEP_CONTROL.fixed_mesh_tolerance_divisor,
      .max_step = STEP_CONTROL.fixed_mesh_max_step};
  for (int axis = 0; axis < discretisation_count_box_axes(&fixed); axis++)
    fixed.spec.lines[axis] = divide_axis(options->context.problem, axis, options->cells[axis]);
  return fixed;
}

static int coarsen_count(int count) { return (int)(count / REFINEMENT.mean_growth); }

// Coarsens the cells if every axis allows it, and otherwise lowers the degree.
bool discretisation_coarsen(const FemOptions *options, const FemDiscretisation *fine, FemDiscretisation *coarse) {
  int axis_count = discretisation_count_box_axes(fine);
  bool by_cells = !fine->spec.mesh || fine->spec.refinements > 0;
  for (int axis = 0; axis < axis_count; axis++)
    by_cells &= coarsen_count(discretisation_count_axis_cells(fine, axis)) >= get_min_cells(options, axis);
  if (fine->step_count == 1 || (!by_cells && fine->degree == fem_options_get_min_degree(options))) return false;
  *coarse = *fine;
  coarse->degree -= !by_cells;
  coarse->spec.refinements -= by_cells && fine->spec.mesh;
  for (int axis = 0; axis < axis_count; axis++) {
    int cells = discretisation_count_axis_cells(fine, axis);
    coarse->spec.lines[axis] = divide_axis(options->context.problem, axis, by_cells ? coarsen_count(cells) : cells);
  }
  coarse->step_count = coarsen_count(fine->step_count);
  coarse->step_tolerance *= STEP_CONTROL.tolerance_reduction, coarse->max_step *= REFINEMENT.mean_growth;
  return true;
}

// Fills growths[count] so as to equidistribute errors[count]. The assumed order is nearer to that of a singularity than
// to that of a smooth solution, so that the mesh is graded towards a singularity within a few levels.
static void choose_growths(int count, const double *errors, double *growths) {
  double max_error = 0, factor = REFINEMENT.max_growth, total = INFINITY;
  for (int i = 0; errors && i < count; i++) max_error = fmax(max_error, errors[i]);
  while (total > REFINEMENT.mean_growth * count) {
    total = 0, factor *= REFINEMENT.growth_backoff;
    for (int i = 0; i < count; i++) {
      double weight = isnormal(max_error) ? pow(errors[i] / max_error, 1 / REFINEMENT.error_order) : 1;
      total += growths[i] = fmax(factor * weight, REFINEMENT.min_growth);
    }
  }
}

// Appends grid lines in [old[0], old[count]) such that old cell i holds at least growths[i] new cells. An end cell
// with a large growth may hold a singularity or a boundary layer, so its new cells are graded quadratically.
static void equidistribute_lines(const double *old, int count, const double *growths, GArray *lines) {
  double total = 0, cumulative = 0;
  for (int i = 0; i < count; i++) total += growths[i];
  int new_count = (int)ceil(total - COUNT_ROUNDING);
  for (int k = 0, i = 0; k < new_count; k++) {
    double target = total * k / new_count;
    while (i + 1 < count && cumulative + growths[i] <= target) cumulative += growths[i++];
    double fraction = (target - cumulative) / growths[i];
    if (growths[i] >= REFINEMENT.singular_growth && i == 0) fraction *= fraction;
    if (growths[i] >= REFINEMENT.singular_growth && i == count - 1) fraction *= 2 - fraction;
    g_array_append_vals(lines, &(double){old[i] + (old[i + 1] - old[i]) * fraction}, 1);
  }
}

// Refines each interval between `breakpoints` separately, so that they remain grid lines.
static GArray *refine_axis(const GArray *old_lines, const GArray *breakpoints, const double *errors) {
  const double *old = (const double *)old_lines->data;
  g_autofree double *growths = g_new(double, old_lines->len);
  choose_growths((int)old_lines->len - 1, errors, growths);
  GArray *lines = g_array_new(false, false, sizeof(double));
  for (guint i = 1, first = 0, end = 0; i < breakpoints->len; i++, first = end) {
    while (old[end] < g_array_index(breakpoints, double, i)) end++;
    equidistribute_lines(old + first, (int)(end - first), growths + first, lines);
  }
  return g_array_append_vals(lines, old + old_lines->len - 1, 1);
}

FemDiscretisation discretisation_refine(const FemOptions *options, const FemDiscretisation *coarse,
                                        const double *slab_errors) {
  FemDiscretisation fine = *coarse;
  int raised_degree = coarse->degree + (coarse->degree + 1) / 2;
  if (options->raises_degree && raised_degree <= REFINEMENT.max_degree[options->shape.dimension])
    fine.degree = raised_degree;
  else if (coarse->spec.mesh)
    fine.spec.refinements++;
  for (int axis = 0; axis < discretisation_count_box_axes(coarse); axis++) {
    fine.spec.lines[axis] = refine_axis(coarse->spec.lines[axis], options->breakpoints[axis], slab_errors);
    if (slab_errors) slab_errors += discretisation_count_axis_cells(coarse, axis);
  }
  fine.step_tolerance = fmax(coarse->step_tolerance / STEP_CONTROL.tolerance_reduction, STEP_CONTROL.min_tolerance);
  fine.max_step /= REFINEMENT.mean_growth;
  return fine;
}

// The L2 error is O(h^(p + 1)) for the lowest degree p of any field, and that of equal steps O(dt^stage_count).
double discretisation_predict_error_ratio(const FemOptions *options, const FemDiscretisation *fine,
                                          const FemDiscretisation *coarse) {
  double growth = fine->spec.mesh ? 2 : options->fixed_mesh ? REFINEMENT.mean_growth : REFINEMENT.min_growth;
  double ratio = fine->degree > coarse->degree ? REFINEMENT.degree_error_ratio
                                               : pow(growth, fem_options_get_min_degree(options) - fine->degree - 2);
  if (fine->step_count) return fmax(ratio, pow(REFINEMENT.mean_growth, -options->stage_count));
  bool is_uniform = options->fixed_mesh && options->context.problem->time_axis < 0;
  return is_uniform ? ratio : fmax(ratio, REFINEMENT.min_error_ratio);
}
