// The continuous Galerkin finite element method as a Method.
#include "methods/fem/adapt/mesh_refinement.h"
#include "methods/fem/adapt/refinement.h"
#include "methods/fem/checkpoint.h"
#include "methods/fem/model_evaluation.h"
#include "methods/fem/model_io.h"
#include "methods/fem/solver/level_solver.h"
#include "parallel/broadcast.h"

static constexpr double SECONDS_PER_POLICY_POINT = 2e-6;  // reserved for evaluating a control policy after the solve

typedef struct {
  FemOptions options;
  FemRefinement *refinement;  // from the start of the solve, or from a checkpoint
} FemMethod;

static PetscErrorCode check_mesh_size(const FemOptions *options) {
  const SolveContext *context = &options->context;
  double cells = 1;
  for (int axis = 0; axis < options->shape.dimension; axis++) cells *= MAX(options->cells[axis], 1);
  bool is_indexable = cells < INT_MAX / FEM_MAX_CORNERS;
  g_auto(FemDiscretisation) initial = is_indexable ? discretisation_create_initial(options) : (FemDiscretisation){};
  double bytes = is_indexable ? discretisation_estimate_memory(options, &initial, initial.step_count) : INFINITY;
  const char *option = !options->fixed_mesh ? "-method" : context->mesh ? "-fem_refinements" : "-fem_cells";
  if (isinf(bytes))
    return options_raise_error(context->options, option, "the mesh is larger than this PETSc can index");
  if (bytes <= options->memory_bytes) return 0;
  return options_raise_error(context->options, option,
                             "the mesh needs about %.3g GB of memory, and -fem_memory allows %.3g", 1e-9 * bytes,
                             1e-9 * options->memory_bytes);
}

static PetscErrorCode check_equations(void *options) {
  g_auto(FemDiscretisation) coarsest = discretisation_create_coarsest(options);
  return level_solver_check_equations(options, &coarsest.spec);
}

static PetscErrorCode prepare_method(const SolveContext *context, void **data) {
  FemMethod *method = *data = g_new0(FemMethod, 1);
  Error error;
  bool ok;
  PetscCall(fem_options_read(context, &method->options));
  PetscCall(check_mesh_size(&method->options));
  PetscCall(root_try_call(context->comm, check_equations, &method->options, &ok, &error));
  PetscCheck(ok, context->comm, PETSC_ERR_USER_INPUT, "%s", error.message);
  return level_solver_check_options(&method->options);
}

static PetscErrorCode describe_method(void *data, GString *text) {
  const FemOptions *options = &((FemMethod *)data)->options;
  const GArray *conditions = options->form->point_conditions;
  g_auto(FemDiscretisation) initial = discretisation_create_initial(options);
  g_string_append(text, "mesh: ");
  discretisation_describe(options, &initial, text);
  if (!options->fixed_mesh) g_string_append_printf(text, ", refined until the error is below %g", options->tolerance);
  g_string_append_printf(text, "\nunknowns: about %.0f, on %d of %d ranks\n",
                         discretisation_estimate_unknowns(options, &initial),
                         discretisation_count_ranks(options, &initial), options->rank_count);
  for (guint i = 0; i < conditions->len; i++) {
    const PointCondition *condition = &g_array_index(conditions, PointCondition, i);
    if (condition->origin) continue;
    g_string_append_printf(text, "%s is fixed only up to a constant, so it takes its guess, or 0, at the centre\n",
                           options->context.problem->fields[condition->channel.field].name);
  }
  g_string_append_printf(text, "memory: about %.3g MB for this mesh\n",
                         1e-6 * discretisation_estimate_memory(options, &initial, initial.step_count));
  return 0;
}

static PetscErrorCode solve_problem(void *data, Solution *solution) {
  FemMethod *method = data;
  method->options.context.deadline -= SECONDS_PER_POLICY_POINT * method->options.context.policy_evaluation_points;
  if (!method->refinement) method->refinement = fem_refinement_create(&method->options);
  PetscCall(fem_refinement_solve(method->refinement, solution));
  g_clear_pointer(&method->refinement, fem_refinement_destroy);
  return 0;
}

static PetscErrorCode release_method(void *data) {
  g_autofree FemMethod *method = data;
  if (!method) return 0;
  g_clear_pointer(&method->refinement, fem_refinement_destroy);
  fem_options_clear(&method->options);
  return 0;
}

static PetscErrorCode load_model(const SolveContext *context, Hdf5Group group, Model *model) {
  FemModel *fem_model = fem_model_create(context->comm, context->problem, context->mesh);
  int rank_count;
  *model = fem_model_wrap(fem_model);
  PetscCallMPI(MPI_Comm_size(context->comm, &rank_count));
  return fem_model_read(group, rank_count, fem_model);
}

static PetscErrorCode resume_solve(void *data, Hdf5Group model_group, Hdf5Group state_group) {
  FemMethod *method = data;
  method->refinement = fem_refinement_create(&method->options);
  return fem_checkpoint_read(method->refinement, model_group, state_group);
}

const Method fem_method = {.name = "fem",
                           .prepare = prepare_method,
                           .describe = describe_method,
                           .solve = solve_problem,
                           .release = release_method,
                           .load = load_model,
                           .resume = resume_solve,
                           .features = FEATURE_MESH | FEATURE_MATERIALS | FEATURE_INTERFACES | FEATURE_PARAMETERS |
                                       FEATURE_PERIODIC_STATES | FEATURE_UNIFORM_START};
