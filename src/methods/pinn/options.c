#include "methods/pinn/options.h"

#include "language/create_problem.h"
#include "methods/common/network_options.h"

static constexpr int MAX_POINTS = 1 << 28;
static constexpr int MAX_WINDOWS = 10000;

static PetscErrorCode read_formulation_options(const SolveContext *context, PinnOptions *options) {
  int is_classic = false, is_coupled = false;
  const char *factor = nullptr;
  Error error;
  Options *database = context->options;
  PetscFunctionBeginUser;
  PetscCall(options_get_choice(database, "-train_recipe",
                               "Chosen from the problem, or Adam and then L-BFGS as specified",
                               CHOICES("auto", "classic"), &is_classic));
  PetscCall(options_get_choice(database, "-pinn_ansatz", "One network, or A + B*N", CHOICES("plain", "coupled"),
                               &is_coupled));
  PetscCall(
      options_get_string(database, "-pinn_factor", "B of a coupled ansatz, as an expression in the axes", &factor));
  options->is_classic = is_classic, options->is_coupled = is_coupled, options->precision = PRECISION_DOUBLE,
  options->factor = EXPR_NONE;
  options->is_verified = true;
  PetscCall(options_get_bool(database, "-pinn_estimate", "Measure the error against a spline solution",
                             &options->is_verified));
  if (is_classic && problem_get_features(context->problem) & (FEATURE_UNKNOWNS | FEATURE_DATA))
    PetscCall(options_raise_error(database, "-train_recipe", "-unknown and -data need the recipe auto"));
  PetscCall(network_options_read_precision_and_seed(database, &options->precision, &options->seed));
  if (factor && !is_coupled)
    PetscCall(options_raise_error(database, "-pinn_factor", "this needs -pinn_ansatz coupled"));
  if (factor && !problem_parse_expression(context->problem, "pinn_factor", factor, &options->factor, &error))
    PetscCall(options_raise_error(database, "-pinn_factor", "%s", error.message));
  PetscFunctionReturn(0);
}

static PetscErrorCode read_shape(const SolveContext *context, PinnOptions *options) {
  Options *database = context->options;
  PetscFunctionBeginUser;
  PetscCall(options_get_bool(database, "-net_per_field", "A network for each field, not one for all",
                             &options->is_per_field));
  // Depth resolves fronts. With more axes the same weights are better spent on width.
  options->shape =
      (NetworkShape){ARCHITECTURE_MLP, ACTIVATION_TANH, .depth = context->problem->axis_count <= 2 ? 5 : 3};
  PetscCall(network_options_read_shape(database, options->is_classic ? 32 : 8, &options->shape));
  options->is_width_adaptive = !options->is_classic && !options_is_set(database, "-net_width");
  PetscFunctionReturn(0);
}

static PetscErrorCode read_points(Options *database, PinnOptions *options) {
  int sampling = options->is_classic ? SAMPLING_UNIFORM : SAMPLING_HALTON;
  PointCounts *points = &options->points;
  PetscFunctionBeginUser;
  if (options->is_classic) *points = (PointCounts){2000, 400, 400};
  PetscCall(options_get_choice(database, "-train_sampler", "How points are drawn",
                               CHOICES("uniform", "latin", "halton", "hammersley"), &sampling));
  PetscCall(options_get_int(database, "-train_points", "Points inside the domain", 1, MAX_POINTS, &points->interior));
  PetscCall(options_get_int(database, "-train_boundary_points", "Points on all sides together", 1, MAX_POINTS,
                            &points->boundary));
  PetscCall(options_get_int(database, "-train_initial_points", "Points at the first or last time", 1, MAX_POINTS,
                            &points->initial));
  options->sampling = sampling, options->boundary_weight = options->initial_weight = 1;
  PetscCall(options_get_real(database, "-train_boundary_weight", "Factor on the boundary loss", 1e-30, 1e30,
                             &options->boundary_weight));
  PetscCall(options_get_real(database, "-train_initial_weight", "Factor on the initial and terminal loss", 1e-30, 1e30,
                             &options->initial_weight));
  PetscFunctionReturn(0);
}

static bool has_guess(const Problem *problem) {
  for (int field = 0; field < problem->field_count; field++)
    if (problem->fields[field].guess != EXPR_NONE) return true;
  return false;
}

static PetscErrorCode read_sgd_options(const SolveContext *context, SgdOptions *sgd) {
  Options *database = context->options;
  int kind = DESCENT_ADAM;
  PetscFunctionBeginUser;
  *sgd = (SgdOptions){.initial_steps = context->problem->time_axis < 0 && has_guess(context->problem) ? 1000 : 0,
                      .steps = isfinite(context->deadline) ? UNLIMITED : 10000,
                      .check_interval = 100};
  PetscCall(options_get_choice(database, "-train_descent", "Classic: the optimiser on resampled batches",
                               CHOICES("adam", "sgd"), &kind));
  sgd->kind = kind;
  PetscCall(options_get_int(database, "-train_initial_steps",
                            "Classic: steps on the initial conditions and guesses alone", 0, INT_MAX,
                            &sgd->initial_steps));
  PetscCall(options_get_int(database, "-train_steps", "Classic: steps on resampled batches", 0, INT_MAX, &sgd->steps));
  PetscCall(options_get_int(database, "-train_check_interval", "Classic: steps between rows of the history", 1, INT_MAX,
                            &sgd->check_interval));
  sgd->schedule = (LearningRateSchedule){SCHEDULE_CONSTANT, .initial_rate = 1e-3, .final_rate = 1e-5};
  PetscCall(network_options_read_schedule(database, sgd->steps, &sgd->schedule));
  PetscFunctionReturn(0);
}

static PetscErrorCode read_full_batch_options(Options *database, PinnOptions *options) {
  int points[] = {options->points.interior, options->points.boundary, options->points.initial};
  PetscFunctionBeginUser;
  options->refine_steps = UNLIMITED;
  PetscCall(options_get_int(database, "-train_refine_steps", "Most steps of -tao_type on fixed points, in each window",
                            0, INT_MAX, &options->refine_steps));
  PetscCall(options_get_int_array(database, "-train_refine_points",
                                  "Classic: fixed interior, boundary and initial points", 1, MAX_POINTS, 3, points));
  options->refine_points = (PointCounts){points[0], points[1], points[2]};
  if (options->refine_steps == 0 && (!options->is_classic || options->sgd.steps == 0))
    PetscCall(options_raise_error(database, "-train_refine_steps", "nothing would be left to train the network"));
  PetscFunctionReturn(0);
}

static PetscErrorCode reject_classic_options(const Options *database) {
  const char *const *names = CHOICES("-train_descent", "-train_initial_steps", "-train_steps", "-train_check_interval",
                                     "-train_rate", "-train_schedule", "-train_refine_points", "-train_periodic_order");
  PetscFunctionBeginUser;
  for (; *names; names++)
    if (options_is_set(database, *names))
      PetscCall(options_raise_error(database, *names, "this needs -train_recipe classic"));
  PetscFunctionReturn(0);
}

bool problem_allows_time_windows(const Problem *problem) {
  if (problem->time_axis < 0 || problem->axes[problem->time_axis].periodic) return false;
  if (problem->unknown_count > 0 || problem->data) return false;
  for (int i = 0; i < problem->term_count; i++)
    if (problem->terms[i].kind == TERM_TERMINAL) return false;
  return true;
}

static PetscErrorCode read_windows(const SolveContext *context, PinnOptions *options) {
  PetscFunctionBeginUser;
  PetscCall(options_get_int(context->options, "-windows", "Time windows, solved in turn", 1, MAX_WINDOWS,
                            &options->window_count));
  if (options->window_count > 1 && !problem_allows_time_windows(context->problem))
    PetscCall(options_raise_error(
        context->options, "-windows",
        "windows of networks need a -time that is not periodic, and no -terminal, -unknown or -data"));
  if (options->window_count == 0 && (options->is_classic || !problem_allows_time_windows(context->problem)))
    options->window_count = 1;
  PetscFunctionReturn(0);
}

PetscErrorCode pinn_options_read(const SolveContext *context, PinnOptions *options) {
  PetscFunctionBeginUser;
  *options = (PinnOptions){.periodic_order = UNLIMITED};
  PetscCall(read_formulation_options(context, options));
  PetscCall(read_shape(context, options));
  PetscCall(read_points(context->options, options));
  PetscCall(options_get_int(context->options, "-train_periodic_order",
                            "Classic: the highest derivative tied across periodic sides", 0, JET_MAX_ORDER,
                            &options->periodic_order));
  PetscCall(read_sgd_options(context, &options->sgd));
  PetscCall(read_full_batch_options(context->options, options));
  PetscCall(read_windows(context, options));
  if (!options->is_classic) PetscCall(reject_classic_options(context->options));
  PetscFunctionReturn(0);
}
