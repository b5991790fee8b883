#include "methods/fem/options.h"

#include <math.h>

#include "problem/domain.h"
#include "solvers/radau.h"

static constexpr int MAX_CELLS = 100000000;
static constexpr int MAX_STEPS = 100000000;
static constexpr int MAX_REFINEMENTS = 12;

static const struct {
  double tolerance;
  double five_stage_tolerance;  // below it, and always in 1-D, Radau IIA has five stages instead of three
  int unknowns_per_rank;
  int transient_unknowns_per_rank;  // in 1-D and 2-D, where many cheap triangular solves dominate
  double memory_fraction;           // of a node's memory
} DEFAULTS = {.tolerance = 1e-6,
              .five_stage_tolerance = 1e-7,
              .unknowns_per_rank = 15000,
              .transient_unknowns_per_rank = 50000,
              .memory_fraction = 0.5};

static PetscErrorCode check_problem(const SolveContext *context) {
  const Problem *problem = context->problem;
  if (problem->space_count < 1 || problem->space_count > FEM_MAX_DIMENSION)
    return options_raise_error(context->options, "-method",
                               "finite elements need one to three space axes, and the problem has %d; use -method %s",
                               problem->space_count, context->default_method->name);
  if (problem->term_count == 0)
    return options_raise_error(context->options, "-method", "finite elements need a -domain for the states");
  for (const Report *report = problem->reports; report < problem->reports + problem->report_count; report++)
    for (int i = 0; i < report->rows * report->columns; i++)
      if (symbolic_get_space_order(problem, report->components[i]) > 2)
        return options_raise_error(context->options, "-method",
                                   "%s needs more than the two derivatives in space that finite elements give",
                                   report->name);
  return 0;
}

// Returns 2 on a given mesh, and otherwise a degree that rises with the digits of the tolerance. A high degree p is
// efficient wherever the solution is smooth, but an element matrix grows as p^(2 dimension).
static int choose_default_degree(const FemOptions *options) {
  int digits = (int)ceil(-log10(options->tolerance) - 1e-9), dimension = options->shape.dimension;
  if (options->context.mesh || options->fixed_mesh) return 2;
  if (dimension == 3) return CLAMP(digits, 3, options->shape.simplex || options->form->field_count > 1 ? 4 : 6);
  return CLAMP(digits + 2, 4, options->shape.simplex ? 6 : 8);
}

static PetscErrorCode read_box(FemOptions *options) {
  static const char *const shapes[] = {"box", "simplex", nullptr};
  const Problem *problem = options->context.problem;
  Options *database = options->context.options;
  int simplex = 0;
  PetscCall(options_get_choice(database, "-fem_shape", "Cells of a box: boxes, or triangles and tetrahedra", shapes,
                               &simplex));
  PetscCall(options_get_int_array(database, "-fem_cells", "Cells on all space axes, or on each; fixes the mesh", 1,
                                  MAX_CELLS, problem->space_count, options->cells));
  options->shape = (CellShape){problem->space_count, simplex && problem->space_count > 1};
  options->fixed_mesh = options->cells[0] > 0;
  for (int axis = 0; options->fixed_mesh && axis < problem->space_count; axis++)
    if (problem->axes[axis].periodic && options->cells[axis] < FEM_MIN_PERIODIC_CELLS)
      return options_raise_error(database, "-fem_cells", "the periodic axis %s needs at least %d",
                                 problem->axes[axis].name, FEM_MIN_PERIODIC_CELLS);
  return 0;
}

static PetscErrorCode read_mesh(FemOptions *options) {
  Options *database = options->context.options;
  const DomainMesh *mesh = options->context.mesh;
  PetscCall(options_get_int(database, "-fem_refinements", "Uniform refinements of a -mesh; fixes the mesh", 0,
                            MAX_REFINEMENTS, &options->refinements));
  if (!mesh && options_is_set(database, "-fem_refinements"))
    return options_raise_error(database, "-fem_refinements", "this is for a -mesh; a box takes -fem_cells");
  if (!mesh) return 0;
  if (options->fixed_mesh || options_is_set(database, "-fem_shape"))
    return options_raise_error(database, options->fixed_mesh ? "-fem_cells" : "-fem_shape",
                               "a -mesh has its own cells; -fem_refinements 0 keeps them as they are");
  options->fixed_mesh = options_is_set(database, "-fem_refinements");
  options->shape = (CellShape){mesh->dimension, mesh->simplex};
  return 0;
}

static int choose_default_stage_count(const FemOptions *options) {
  if (options->scheme != SCHEME_RADAU) return 1;
  return options->tolerance < DEFAULTS.five_stage_tolerance || options->shape.dimension == 1 ? 5 : 3;
}

static PetscErrorCode read_time_stepping(FemOptions *options) {
  static const char *const schemes[] = {"radau", "euler", "semi-implicit", nullptr};
  Options *database = options->context.options;
  int scheme = SCHEME_RADAU;
  if (options->context.problem->time_axis < 0) return 0;
  PetscCall(options_get_choice(database, "-fem_scheme", "Time stepping; the last two are Euler's", schemes, &scheme));
  options->scheme = scheme;
  options->stage_count = choose_default_stage_count(options);
  PetscCall(options_get_int(database, "-fem_stages", "Stages s of Radau IIA, whose order is 2s - 1", 1,
                            scheme == SCHEME_RADAU ? RADAU_MAX_STAGES : 1, &options->stage_count));
  PetscCall(
      options_get_int(database, "-fem_steps", "Equal time steps, on a fixed mesh", 1, MAX_STEPS, &options->step_count));
  if (options->step_count && !options->fixed_mesh)
    return options_raise_error(database, "-fem_steps", "fix the mesh too, with %s",
                               options->context.mesh ? "-fem_refinements" : "-fem_cells");
  if (options->stage_count == 1 && !options->step_count)
    return options_raise_error(database, scheme == SCHEME_RADAU ? "-fem_stages" : "-fem_scheme",
                               "Euler's method needs -fem_steps");
  return 0;
}

static PetscErrorCode read_degree(FemOptions *options) {
  Options *database = options->context.options;
  options->degree = choose_default_degree(options);
  PetscCall(options_get_int(database, "-fem_degree", "Degree of the elements; a pressure's is one less", 1,
                            FEM_MAX_DEGREE, &options->degree));
  options->raises_degree = options->context.mesh && !options_is_set(database, "-fem_degree");
  for (int field = 0; field < options->form->field_count; field++)
    if (options->form->fields[field].is_pressure && options->degree < 2)
      return options_raise_error(database, "-fem_degree", "Taylor-Hood elements need at least 2, since %s has one less",
                                 options->context.problem->fields[field].name);
  return 0;
}

static PetscErrorCode read_resources(FemOptions *options) {
  const SolveContext *context = &options->context;
  NodeMemory node;
  PetscCall(options_get_bool(context->options, "-fem_estimate", "Estimate the error on a fixed mesh, by coarser solves",
                             &options->estimates_error));
  if (!options->estimates_error && (!options->fixed_mesh || !isnan(context->tolerance)))
    return options_raise_error(context->options, "-fem_estimate",
                               "the estimate can be disabled only on a fixed mesh with no -tolerance");
  PetscCall(options_get_int(context->options, "-fem_share", "Minimum number of unknowns per rank", 1, INT_MAX,
                            &options->min_unknowns_per_rank));
  PetscCall(context_read_node_memory(context, "-fem_memory", DEFAULTS.memory_fraction, &node));
  PetscCallMPI(MPI_Comm_size(context->comm, &options->rank_count));
  options->memory_bytes = node.bytes / node.rank_count * options->rank_count;
  return 0;
}

PetscErrorCode fem_options_read(const SolveContext *context, FemOptions *options) {
  Error error;
  *options = (FemOptions){.context = *context,
                          .tolerance = isnan(context->tolerance) ? DEFAULTS.tolerance : context->tolerance,
                          .estimates_error = true,
                          .min_unknowns_per_rank = context->problem->time_axis < 0 || context->problem->space_count == 3
                                                       ? DEFAULTS.unknowns_per_rank
                                                       : DEFAULTS.transient_unknowns_per_rank};
  PetscCall(check_problem(context));
  PetscCall(read_box(options));
  PetscCall(read_mesh(options));
  PetscCall(read_time_stepping(options));
  options->form = weak_form_create(context->problem, options->scheme == SCHEME_SEMI_IMPLICIT, &error);
  PetscCheck(options->form, context->comm, PETSC_ERR_USER_INPUT, "%s", error.message);
  PetscCall(read_degree(options));
  for (int axis = 0; axis < context->problem->axis_count; axis++)
    options->breakpoints[axis] = problem_find_breakpoints(context->problem, axis);
  return read_resources(options);
}

void fem_options_clear(FemOptions *options) {
  weak_form_destroy(options->form);
  for (int axis = 0; axis <= FEM_MAX_DIMENSION; axis++) g_clear_pointer(&options->breakpoints[axis], g_array_unref);
}

int fem_options_get_min_degree(const FemOptions *options) {
  for (int field = 0; field < options->form->field_count; field++)
    if (options->form->fields[field].is_pressure) return 2;
  return 1;
}
