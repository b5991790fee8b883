// Physics-informed networks as a method: the validation of a problem, and the description of a solve.
#include "methods/common/subcommunicator.h"
#include "methods/pinn/loss/data_resolution.h"
#include "methods/pinn/loss/point_sets.h"
#include "methods/pinn/model.h"
#include "methods/pinn/training/full_batch.h"
#include "methods/pinn/training/windows.h"
#include "solvers/normal_equations.h"

static constexpr int MAX_WEIGHTS = 1 << 27;
static constexpr int MAX_BROYDEN_WEIGHTS = 12000;
// Rejection sampling needs a shape that fills this fraction of its box.
static constexpr double MIN_SHAPE_FRACTION = 1e-3;
// B counts as zero on a side below this fraction of its root mean square.
static constexpr double FACTOR_ZERO_TOLERANCE = 1e-12;
// The default parts of the memory for a least-squares solver.
static constexpr double HOST_MEMORY_FRACTION = 0.5;
static constexpr double GPU_MEMORY_FRACTION = 0.8;

typedef struct {
  SolveContext context;
  PinnOptions options;
  FullBatchSolverKind solver;
  Formulation *formulation;  // of the first window
  PinnCheckpoint checkpoint;
} PinnMethodState;

static PetscErrorCode check_order(const SolveContext *context, const Term *term) {
  const int order = expr_get_order(context->problem->graph, term->residual);
  PetscCheck(order <= JET_MAX_ORDER, context->comm, PETSC_ERR_USER_INPUT,
             "%s: -method pinn takes derivatives up to order %d, not %d; introduce a field for a lower one",
             term->origin, JET_MAX_ORDER, order);
  return 0;
}

static PetscErrorCode check_shape(const SolveContext *context) {
  g_auto(SamplingDomain) box = sampling_domain_create(context->problem);
  PetscCheck(region_restrict_to_shape(&box, context->problem) >= MIN_SHAPE_FRACTION, context->comm,
             PETSC_ERR_USER_INPUT,
             "the shape fills less than a thousandth of its box, too little for the points of -method pinn; use a "
             "closer -domain");
  return 0;
}

static PetscErrorCode check_terms(const SolveContext *context) {
  const Problem *problem = context->problem;
  const Term *unresolved = pinn_find_unresolved_term(problem);
  PetscFunctionBeginUser;
  PetscCheck(!unresolved, context->comm, PETSC_ERR_USER_INPUT,
             "%s: this switches on a part of the domain too small for the points of -method pinn to find",
             unresolved->origin);
  for (int i = 0; i < problem->term_count; i++) PetscCall(check_order(context, &problem->terms[i]));
  PetscFunctionReturn(0);
}

static PetscErrorCode check_constraints(const SolveContext *context) {
  const Problem *problem = context->problem;
  PetscFunctionBeginUser;
  if (problem->constraint_count == 0) PetscFunctionReturn(0);
  PetscCheck(problem->space_count == problem_get_dimension(problem) &&
                 (problem->constraint_reduction_count == 0 || problem->space_count <= GEOMETRY_MAX_AXES),
             context->comm, PETSC_ERR_USER_INPUT,
             "%s: -method pinn takes a constraint on at most %d space axes, and with no -parameter",
             problem->constraints[0].origin, GEOMETRY_MAX_AXES);
  for (int i = 0; i < problem->constraint_reduction_count; i++)
    PetscCall(check_order(context, problem->reductions[i].terms));
  PetscFunctionReturn(0);
}

static bool has_block(const Formulation *formulation, ResidualRole role, TermKind kind) {
  for (guint i = 0; i < formulation->blocks->len; i++)
    if (formulation_get_block(formulation, i)->role == role && formulation_get_block(formulation, i)->kind == kind)
      return true;
  return false;
}

// A given B must vanish wherever A is trained, and must not break a periodicity that is built in.
static PetscErrorCode check_factor(const PinnMethodState *state) {
  const Formulation *formulation = state->formulation;
  const Problem *problem = formulation->problem;
  const Expr factor = state->options.factor;
  const double size = compute_expression_statistics(problem->graph, formulation->box, factor).rms;
  PetscFunctionBeginUser;
  if (!(size > 0))
    PetscCall(options_raise_error(state->context.options, "-pinn_factor", "this is zero or not finite in the domain"));
  if (!expr_is_smooth(problem->graph, factor))
    PetscCall(options_raise_error(state->context.options, "-pinn_factor",
                                  "this must be smooth: no roots, tests, abs, min or max"));
  for (int axis = 0; axis < problem->axis_count; axis++)
    if ((problem->axes[axis].periodic || axis == problem->time_axis) &&
        !expr_is_zero(problem->graph, expr_differentiate(problem->graph, factor, axis)))
      PetscCall(options_raise_error(state->context.options, "-pinn_factor", "this must not depend on %s",
                                    problem->axes[axis].name));
  for (guint i = 0; i < formulation->blocks->len; i++) {
    const ResidualBlock *block = formulation_get_block(formulation, i);
    if (block->role == ROLE_BOUNDARY_NETWORK &&
        !(compute_expression_statistics(problem->graph, block->region, factor).rms <= FACTOR_ZERO_TOLERANCE * size))
      PetscCall(options_raise_error(state->context.options, "-pinn_factor",
                                    "this must vanish on every side where a value is given"));
  }
  PetscFunctionReturn(0);
}

static PetscErrorCode check_formulation(const PinnMethodState *state) {
  const Formulation *formulation = state->formulation;
  PetscFunctionBeginUser;
  if (state->options.is_coupled && !has_block(formulation, ROLE_BOUNDARY_NETWORK, TERM_BOUNDARY))
    PetscCall(options_raise_error(state->context.options, "-pinn_ansatz",
                                  "no whole side has a Dirichlet condition for A to learn"));
  if (state->options.factor != EXPR_NONE) PetscCall(check_factor(state));
  if (state->options.sgd.initial_steps > 0 && state->options.is_classic &&
      !has_block(formulation, ROLE_PENALTY, TERM_INITIAL) && !has_block(formulation, ROLE_INITIAL_GUESS, TERM_EQUATION))
    PetscCall(options_raise_error(state->context.options, "-train_initial_steps",
                                  "the problem has no -initial and no -guess"));
  PetscFunctionReturn(0);
}

static size_t count_trained_weights(const PinnMethodState *state) {
  const NetworkShape shape = formulation_get_network_shape(state->formulation);
  return network_shape_count_weights(&shape) * (state->context.problem->field_count / shape.output_count);
}

static PointCounts get_initial_counts(const PinnMethodState *state) {
  return state->options.is_classic
             ? state->options.refine_points
             : adaptive_training_count_points(state->formulation, (int)count_trained_weights(state));
}

static double estimate_row_count(const PinnMethodState *state) {
  const PointCounts counts = get_initial_counts(state);
  return ((double)counts.interior + counts.boundary + counts.initial) * state->context.problem->field_count;
}

static double estimate_min_least_squares_bytes(const PinnMethodState *state) {
  return normal_equations_estimate_min_bytes(state->context.comm, device_get_dense_algebra(state->options.gpu),
                                             estimate_row_count(state), (double)count_trained_weights(state));
}

static PetscErrorCode check_size(const PinnMethodState *state) {
  const size_t weights = count_trained_weights(state);
  PetscFunctionBeginUser;
  if (weights > MAX_WEIGHTS)
    PetscCall(options_raise_error(state->context.options, "-net_width", "%zu weights are more than the limit of %d",
                                  weights, MAX_WEIGHTS));
  const bool is_refined = state->options.refine_steps != 0;
  if (is_refined && state->solver.is_dense && !state->solver.is_least_squares && weights > MAX_BROYDEN_WEIGHTS)
    PetscCall(options_raise_error(state->context.options, "-net_width",
                                  "%zu weights are more than the %d that the solver %s takes; use a smaller network or "
                                  "-tao_type bqnls",
                                  weights, MAX_BROYDEN_WEIGHTS, state->solver.name));
  const bool has_unknowns = state->context.problem->unknown_count > 0;
  const double required_bytes = estimate_min_least_squares_bytes(state);
  if ((has_unknowns || (is_refined && state->solver.is_least_squares)) && required_bytes > state->options.memory_bytes)
    PetscCall(options_raise_error(
        state->context.options, "-net_width",
        "the normal equations of %zu weights need %.3g GB per rank, but the limit is %.3g GB; use %s", weights,
        1e-9 * required_bytes, 1e-9 * state->options.memory_bytes,
        has_unknowns ? "a smaller network or a larger -pinn_memory"
                     : "a smaller network, a larger -pinn_memory or -tao_type bqnls"));
  PetscFunctionReturn(0);
}

// On a GPU, -pinn_memory can only lower the limit.
static PetscErrorCode read_memory_limit(const SolveContext *context, PinnOptions *options) {
  NodeMemory node;
  PetscFunctionBeginUser;
  PetscCall(context_read_node_memory(context, "-pinn_memory", HOST_MEMORY_FRACTION, &node));
  const double rank_bytes = node.bytes / node.rank_count;
  options->memory_bytes = GPU_MEMORY_FRACTION * device_get_memory_bytes(options->gpu);
  if (!options->gpu || options_is_set(context->options, "-pinn_memory"))
    options->memory_bytes = fmin(options->memory_bytes, rank_bytes);
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, &options->memory_bytes, 1, MPI_DOUBLE, MPI_MIN, context->comm));
  PetscFunctionReturn(0);
}

static PetscErrorCode prepare_solve(const SolveContext *context, void **result) {
  PinnMethodState *state = *result = g_new0(PinnMethodState, 1);
  PetscFunctionBeginUser;
  state->context = *context;
  if (context->problem->control)
    PetscCall(options_raise_error(context->options, "-method", "pinn does not solve control problems"));
  PetscCall(pinn_options_read(context, &state->options));
  PetscCall(full_batch_check_options(context, &state->options, &state->solver));
  PetscCall(check_terms(context));
  PetscCall(check_constraints(context));
  PetscCall(check_shape(context));
  g_autoptr(GArray) ends = windows_choose_ends(context->problem, &state->options);
  state->formulation = formulation_create(context->problem, &state->options, windows_get_start_time(context->problem),
                                          g_array_index(ends, double, 0), nullptr);
  PetscCall(check_formulation(state));
  PetscCall(device_open(context, state->options.precision, &state->options.gpu));
  PetscCall(read_memory_limit(context, &state->options));
  PetscCall(check_size(state));
  PetscFunctionReturn(0);
}

// On each rank: the weights, their gradient and Adam's moments, and the full-batch solver's arrays.
static double estimate_megabytes(const PinnMethodState *state) {
  const double weights = (double)count_trained_weights(state);
  const double rows = estimate_row_count(state) / comm_get_size(state->context.comm);
  double bytes = sizeof(double) * 6 * weights;
  if (state->options.refine_steps == 0) return bytes / 1e6;
  if (state->solver.is_least_squares)
    bytes +=
        fmin(state->options.memory_bytes, estimate_min_least_squares_bytes(state) + sizeof(double) * rows * weights);
  else
    bytes += sizeof(double) * (16 * rows + weights * (state->solver.is_dense ? 1.5 * weights : 200));
  return bytes / 1e6;
}

static PetscErrorCode describe_solve(void *data, GString *text) {
  const PinnMethodState *state = data;
  const PinnOptions *options = &state->options;
  const Problem *problem = state->context.problem;
  const PointCounts counts = get_initial_counts(state);
  g_autoptr(GArray) ends = windows_choose_ends(problem, options);
  Ansatz *ansatz = formulation_create_ansatz(state->formulation, 0);
  PetscFunctionBeginUser;
  g_string_append(text, "  ");
  ansatz_describe(ansatz, text);
  ansatz_destroy(ansatz);
  g_string_append_printf(text, "%s, in %u window%s\n", options->is_width_adaptive ? ", widened as needed" : "",
                         ends->len, ends->len > 1 ? "s" : "");
  if (options->is_classic && options->sgd.steps != 0)
    g_string_append_printf(text, "  %s on resampled batches of %d interior points\n",
                           options->sgd.kind == DESCENT_ADAM ? "adam" : "sgd", options->points.interior);
  if (options->refine_steps != 0)
    g_string_append_printf(text, "  %s on %d interior points\n", state->solver.name, counts.interior);
  for (int i = 0; i < problem->term_count; i++)
    if (state->formulation->roles[i] == ROLE_HARD_CONSTRAINT &&
        (i == 0 || state->formulation->roles[i - 1] != ROLE_HARD_CONSTRAINT ||
         !g_str_equal(problem->terms[i].origin, problem->terms[i - 1].origin)))
      g_string_append_printf(text, "  built in: %s\n", problem->terms[i].origin);
  g_string_append_printf(text, "  memory: about %.0f MB on each rank to start with\n", ceil(estimate_megabytes(state)));
  PetscFunctionReturn(0);
}

static PetscErrorCode run_solve(void *data, Solution *solution) {
  PinnMethodState *state = data;
  return windows_solve(&state->context, &state->options, &state->checkpoint, solution);
}

static PetscErrorCode resume_solve(void *data, Hdf5Group model_group, Hdf5Group state_group) {
  PinnMethodState *state = data;
  return pinn_checkpoint_read(state->context.problem, model_group, state_group, &state->checkpoint);
}

static PetscErrorCode release_state(void *data) {
  g_autofree PinnMethodState *state = data;
  if (!state) return 0;
  formulation_destroy(state->formulation);
  pinn_checkpoint_clear(&state->checkpoint);
  device_close(state->options.gpu);
  return 0;
}

static PetscErrorCode load_model(const SolveContext *context, Hdf5Group group, Model *model) {
  return pinn_model_read(context->comm, context->problem, group, model);
}

const Method pinn_method = {.name = "pinn",
                            .prepare = prepare_solve,
                            .describe = describe_solve,
                            .solve = run_solve,
                            .release = release_state,
                            .load = load_model,
                            .resume = resume_solve,
                            .features = FEATURE_REGION | FEATURE_MESH | FEATURE_INTERFACES | FEATURE_UNKNOWNS |
                                        FEATURE_DATA | FEATURE_FREE_FIELDS | FEATURE_CONSTRAINTS |
                                        FEATURE_CONSTRAINTS_IN_TIME | FEATURE_PARAMETERS};
