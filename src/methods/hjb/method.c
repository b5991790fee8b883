// The hjb method for stochastic optimal control: a neural network for the value function, which solves the
// Hamilton-Jacobi-Bellman equation, trained on the paths of its own feedback.
#include "methods/hjb/model.h"
#include "methods/hjb/training.h"

typedef struct {
  HjbOptions options;
  HjbInitialisation initialisation;
  StateArchive *archive;  // of the checkpoint to restart from, or null
} HjbSolve;

static PetscErrorCode prepare_solve(const SolveContext *context, void **data) {
  HjbSolve *solve = *data = g_new0(HjbSolve, 1);
  PetscFunctionBeginUser;
  if (!context->problem->control)
    PetscCall(options_raise_error(context->options, "-method",
                                  "this solves control problems, which have -state, -control and -dynamics"));
  PetscCall(hjb_options_read(context, &solve->options));
  PetscCall(hjb_check_solver_options(context));
  PetscCall(device_open(context, solve->options.precision, &solve->options.gpu));
  PetscFunctionReturn(0);
}

// Most of the memory is the tape of a block of paths: three values per neuron and five per state, at every time step.
static PetscErrorCode describe_solve(void *data, GString *text) {
  const HjbOptions *options = &((const HjbSolve *)data)->options;
  double value_count = 5.0 * options->context.problem->space_count;
  for (int l = 0; l < options->shape.depth; l++) value_count += 3 * options->shape.widths[l];
  g_string_append_printf(text, "Method\n  hjb, %s recipe, ", options->classic ? "classic" : "automatic");
  hjb_describe_network(&options->shape, text);
  g_string_append_printf(text, "\n  memory: at most about %.0f MB a rank for paths\n",
                         ceil(value_count * (MAX(options->time_step_count, 200) + 1) * 128 * sizeof(double) / 1e6));
  return 0;
}

static PetscErrorCode resume_solve(void *data, Hdf5Group model, Hdf5Group state) {
  HjbSolve *solve = data;
  PetscFunctionBeginUser;
  PetscCall(state_archive_read(state, &solve->archive));
  PetscCall(hjb_initialisation_read(&solve->options, model, solve->archive, &solve->initialisation));
  PetscFunctionReturn(0);
}

static PetscErrorCode run_solve(void *data, Solution *solution) {
  HjbSolve *solve = data;
  const HjbOptions *options = &solve->options;
  PetscFunctionBeginUser;
  if (!solve->archive) PetscCall(hjb_initialisation_create(options, &solve->initialisation));
  solution->device = device_get_name(options->gpu);
  hjb_describe_model(solve->initialisation.phi, solution);
  PetscCall(hjb_train(options, &solve->initialisation, solve->archive, solution));
  PetscCall(device_check_failure(options->gpu));
  solution->model = hjb_model_create(options->context.comm, solve->initialisation.phi);
  PetscFunctionReturn(0);
}

static PetscErrorCode release_solve(void *data) {
  g_autofree HjbSolve *solve = data;
  if (!solve) return 0;
  hjb_initialisation_clear(&solve->initialisation);
  state_archive_destroy(solve->archive);
  device_close(solve->options.gpu);
  return 0;
}

static PetscErrorCode load_model(const SolveContext *context, Hdf5Group group, Model *model) {
  return hjb_model_read(context->comm, context->problem, group, model);
}

const Method hjb_method = {.name = "hjb",
                           .prepare = prepare_solve,
                           .describe = describe_solve,
                           .solve = run_solve,
                           .release = release_solve,
                           .load = load_model,
                           .resume = resume_solve,
                           .features = FEATURE_PERIODIC_STATES | FEATURE_UNIFORM_START};
