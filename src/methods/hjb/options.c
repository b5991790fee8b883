#include "methods/hjb/options.h"

#include "methods/common/network_options.h"

constexpr int MAX_PATH_COUNT = 1 << 24;
constexpr int MAX_TIME_STEP_COUNT = 100000;
constexpr int MAX_QUADRATIC_RANK = 100;
constexpr int DEFAULT_CHECK_INTERVAL = 100;
constexpr int DEFAULT_WIDTH = 32;
constexpr int NARROW_WIDTH = 16;
constexpr int DEFAULT_DEPTH = 3;
constexpr int CLASSIC_DEPTH = 2;

static PetscErrorCode read_loss_weights(Options *options, double weights[LOSS_TERM_COUNT]) {
  int count = LOSS_TERM_COUNT;
  const double *values = (const double[LOSS_TERM_COUNT]){1, 1, 1, 1, 0};
  double sum = 0;
  PetscFunctionBeginUser;
  PetscCall(options_get_real_array(options, "-hjb_weights",
                                   "Classic: weights of the BSDE, HJB, cost, final value and final gradient terms",
                                   &count, &values));
  for (int i = 0; count == LOSS_TERM_COUNT && i < count; i++) sum += (weights[i] = values[i]) >= 0 ? values[i] : NAN;
  if (!(sum > 0))
    PetscCall(options_raise_error(options, "-hjb_weights", "expected five weights, none negative and not all zero"));
  PetscFunctionReturn(0);
}

static PetscErrorCode read_classic_options(Options *options, HjbOptions *hjb_options) {
  int random_walk = false;
  PetscFunctionBeginUser;
  hjb_options->loss.power = 1;
  PetscCall(read_loss_weights(options, hjb_options->loss.weights));
  PetscCall(
      options_get_int(options, "-hjb_power", "Classic: the power p of the penalties", 1, 2, &hjb_options->loss.power));
  PetscCall(options_get_choice(options, "-hjb_sampler", "Classic: whether paths follow the feedback or only the noise",
                               CHOICES("feedback", "random_walk"), &random_walk));
  PetscCall(options_get_int(options, "-net_quadratic_rank", "Classic: rank of a quadratic part added to the network", 0,
                            MAX_QUADRATIC_RANK, &hjb_options->quadratic_rank));
  hjb_options->loss.random_walk = random_walk;
  for (const char *const *name = CHOICES("-hjb_weights", "-hjb_power", "-hjb_sampler", "-net_quadratic_rank"); *name;
       name++) {
    if (!hjb_options->classic && options_is_set(options, *name))
      PetscCall(options_raise_error(options, *name, "this needs -train_recipe classic"));
  }
  PetscFunctionReturn(0);
}

static PetscErrorCode read_training_options(Options *options, HjbOptions *hjb_options) {
  PetscFunctionBeginUser;
  PetscCall(options_get_int(options, "-hjb_paths", "Paths in a batch, over all ranks", 1, MAX_PATH_COUNT,
                            &hjb_options->path_count));
  PetscCall(options_get_int(options, "-hjb_time_steps", "Euler-Maruyama steps of a path in training", 1,
                            MAX_TIME_STEP_COUNT, &hjb_options->time_step_count));
  PetscCall(options_get_real(options, "-hjb_start_widening", "Factor on the initial states' variances in training", 0,
                             1e6, &hjb_options->start_widening));
  PetscCall(options_get_int(options, "-train_steps", "Steps of Adam", 1, INT_MAX, &hjb_options->step_count));
  PetscCall(options_get_int(options, "-train_check_interval", "Steps between rows of the history", 1, INT_MAX,
                            &hjb_options->check_interval));
  hjb_options->schedule =
      hjb_options->classic ? (LearningRateSchedule){.kind = SCHEDULE_CONSTANT, .initial_rate = 1e-3, .final_rate = 1e-5}
                           : (LearningRateSchedule){.kind = SCHEDULE_LINEAR, .initial_rate = 1e-2, .final_rate = 1e-6};
  PetscCall(network_options_read_schedule(options, hjb_options->step_count, &hjb_options->schedule));
  PetscFunctionReturn(0);
}

PetscErrorCode hjb_options_read(const SolveContext *context, HjbOptions *hjb_options) {
  int classic = false;
  PetscFunctionBeginUser;
  PetscCall(options_get_choice(context->options, "-train_recipe",
                               "Chosen from the problem, or the loss of Li (2024) as specified",
                               CHOICES("auto", "classic"), &classic));
  *hjb_options = (HjbOptions){*context,
                              classic,
                              PRECISION_SINGLE,
                              .shape = {.depth = classic ? CLASSIC_DEPTH : DEFAULT_DEPTH},
                              .check_interval = DEFAULT_CHECK_INTERVAL,
                              .start_widening = 1};
  PetscCall(network_options_read_precision_and_seed(context->options, &hjb_options->precision, &hjb_options->seed));
  const bool is_narrow = !classic && context->problem->control->noise_count > HJB_MAX_LOW_COST_TRACE_SOURCES;
  PetscCall(
      network_options_read_shape(context->options, is_narrow ? NARROW_WIDTH : DEFAULT_WIDTH, &hjb_options->shape));
  PetscCall(read_classic_options(context->options, hjb_options));
  PetscCall(read_training_options(context->options, hjb_options));
  PetscFunctionReturn(0);
}
