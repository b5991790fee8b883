// The least-squares spline method as a Method.
#include "methods/spline/adapt/controller.h"
#include "methods/spline/adapt/refinement.h"
#include "methods/spline/checkpoint.h"
#include "methods/spline/solver/optimiser.h"
#include "methods/spline/space/conditions.h"
#include "methods/spline/space/problem_transform.h"

typedef struct {
  SolveContext context;  // its problem is the transformed one that splines solve
  Problem *original_problem;
  SplineOptions options;
  SplineMesh initial_mesh;
  int initial_rank_count;
  SplineRefinement *refinement;  // until the solve ends
} SplineMethod;

static PetscErrorCode check_initial_mesh(const SplineMethod *method) {
  const Problem *problem = method->context.problem;
  const SplineMesh *mesh = &method->initial_mesh;
  g_autoptr(GString) cause = g_string_new(nullptr);
  PetscFunctionBeginUser;
  if (!spline_mesh_check_size(mesh, method->initial_rank_count, cause))
    PetscCall(options_raise_error(method->context.options, method->options.fixed_mesh ? "-spline_cells" : "-windows",
                                  "the mesh %s", cause->str));
  for (int axis = 0; axis < problem->axis_count; axis++) {
    double points = spline_mesh_count_axis_points(mesh, axis), functions = spline_mesh_count_axis_functions(mesh, axis);
    if (method->options.midpoints[axis] && points < functions)
      PetscCall(options_raise_error(method->context.options, "-spline_midpoints",
                                    "%.0f points along %s cannot determine %.0f functions%s", points,
                                    problem->axes[axis].name, functions,
                                    axis == problem->time_axis && mesh->window_count > 1 ? " in each window" : ""));
  }
  PetscFunctionReturn(0);
}

static PetscErrorCode prepare_method(const SolveContext *context, void **data) {
  SplineMethod *method = *data = g_new0(SplineMethod, 1);
  SplineOptions *options = &method->options;
  PetscFunctionBeginUser;
  method->context = *context;
  PetscCheck(context->problem->term_count > 0 || !context->problem->control, context->comm, PETSC_ERR_USER_INPUT,
             "splines solve a control problem only on a -domain, and with at most %d states",
             CONTROL_MAX_EQUATION_STATES);
  method->original_problem = context->problem;
  method->context.problem = problem_transform_for_splines(context->problem);
  PetscCall(spline_options_read(&method->context, options));
  PetscCall(optimiser_check_options(context, options, &options->optimiser_vector_count));
  method->initial_mesh = spline_controller_get_initial_mesh(method->context.problem, options);
  ErrorTarget target = options->fixed_mesh ? (ErrorTarget){} : spline_controller_get_initial_target(options);
  method->refinement = spline_refinement_create(&method->context, options, method->initial_mesh, target);
  method->initial_rank_count = method->refinement->rank_count;
  PetscCall(check_initial_mesh(method));
  PetscFunctionReturn(0);
}

static void describe_conditions(const SplineMesh *mesh, const SplineOptions *options, GString *text) {
  const Problem *problem = mesh->problem;
  SplineWindow *window = spline_mesh_create_window(mesh, options->backwards ? mesh->window_count - 1 : 0, 1);
  Conditions *conditions = conditions_create(problem, options, window, false);
  int exact_count = 0, penalty_count = 0;
  for (guint i = 0; i < conditions->list->len; i++) {
    const Condition *condition = &g_array_index(conditions->list, Condition, i);
    if (condition->term.kind == TERM_EQUATION || condition->part != LOSS_PART_PROBLEM) continue;
    exact_count += condition->strong_field >= 0, penalty_count += condition->strong_field < 0;
  }
  g_string_append_printf(text, "conditions: %d met exactly, %d by penalty\n", exact_count, penalty_count);
  for (int field = 0; field < problem->field_count; field++)
    if (field_has_constant_nullspace(problem, field))
      g_string_append_printf(text, "%s is fixed only up to a constant, so it is set to %s at the centre\n",
                             problem->fields[field].name,
                             problem->fields[field].guess == EXPR_NONE ? "0" : "its guess");
  conditions_destroy(conditions);
  window_destroy(window);
}

static PetscErrorCode describe_method(void *data, GString *text) {
  const SplineMethod *method = data;
  const SplineMesh *mesh = &method->initial_mesh;
  int rank_count = method->initial_rank_count;
  g_string_append(text, "method: spline\nmesh: ");
  spline_mesh_describe(mesh, text);
  if (!method->options.fixed_mesh)
    g_string_append_printf(text, ", refined until the error is below %g", method->options.tolerance);
  g_string_append_printf(text, "\nunknowns: %.0f in a window, on %d of %d ranks\n", spline_mesh_count_unknowns(mesh),
                         rank_count, comm_get_size(method->context.comm));
  describe_conditions(mesh, &method->options, text);
  g_string_append_printf(text, "memory: %.3g MB a rank for this mesh, and a factorisation only if it fits in %.3g GB\n",
                         1e-6 * spline_mesh_estimate_bytes(mesh, rank_count),
                         1e-9 * spline_options_get_rank_memory(&method->options, rank_count));
  return 0;
}

static PetscErrorCode solve_problem(void *data, Solution *solution) {
  SplineMethod *method = data;
  PetscFunctionBeginUser;
  PetscCall(spline_refinement_solve(method->refinement, method->original_problem, solution));
  g_clear_pointer(&method->refinement, spline_refinement_destroy);
  PetscFunctionReturn(0);
}

static PetscErrorCode resume_solve(void *data, Hdf5Group model_group, Hdf5Group state_group) {
  return spline_checkpoint_read(((SplineMethod *)data)->refinement, model_group, state_group);
}

static PetscErrorCode release_method(void *data) {
  g_autofree SplineMethod *method = data;
  if (!method) return 0;
  g_clear_pointer(&method->refinement, spline_refinement_destroy);
  spline_options_clear(&method->options);
  if (method->original_problem) problem_transform_destroy(method->context.problem);
  return 0;
}

static PetscErrorCode load_model(const SolveContext *context, Hdf5Group group, Model *model) {
  Spline *spline = spline_create(context->comm, context->problem);
  *model = spline_create_model(spline);
  return spline_read(group, spline);
}

const Method spline_method = {.name = "spline",
                              .prepare = prepare_method,
                              .describe = describe_method,
                              .solve = solve_problem,
                              .release = release_method,
                              .load = load_model,
                              .resume = resume_solve,
                              .features = FEATURE_REGION | FEATURE_MESH | FEATURE_INTERFACES | FEATURE_UNKNOWNS |
                                          FEATURE_DATA | FEATURE_FREE_FIELDS | FEATURE_CONSTRAINTS |
                                          FEATURE_PARAMETERS | FEATURE_PERIODIC_STATES | FEATURE_UNIFORM_START};
