#include "methods/common/network_options.h"

constexpr int MAX_LAYER_WIDTH = 8192;

PetscErrorCode network_options_read_precision_and_seed(Options *options, Precision *precision, int *seed) {
  int choice = *precision;
  PetscFunctionBeginUser;
  PetscCall(options_get_choice(options, "-precision", "Floating-point precision of the networks",
                               CHOICES("single", "double"), &choice));
  PetscCall(options_get_int(options, "-seed", "Random seed of the initial weights and the samples", 0, INT_MAX, seed));
  *precision = choice;
  PetscFunctionReturn(0);
}

PetscErrorCode network_options_read_shape(Options *options, int default_width, NetworkShape *shape) {
  int architecture = shape->architecture, activation = shape->activation;
  PetscFunctionBeginUser;
  PetscCall(options_get_choice(options, "-net_architecture", "resnet adds skip connections to layers of equal width",
                               CHOICES("mlp", "resnet"), &architecture));
  PetscCall(options_get_choice(options, "-net_activation", "Activation function of the hidden layers",
                               CHOICES("tanh", "sin", "sigmoid", "logcosh"), &activation));
  shape->architecture = architecture, shape->activation = activation;
  PetscCall(options_get_int(options, "-net_layers", "Hidden layers", 1, NETWORK_MAX_DEPTH, &shape->depth));
  for (int layer = 0; layer < shape->depth; layer++) shape->widths[layer] = default_width;
  PetscCall(options_get_int_array(options, "-net_width", "Neurons in every hidden layer, or in each; fixes the size", 1,
                                  MAX_LAYER_WIDTH, shape->depth, shape->widths));
  PetscFunctionReturn(0);
}

static PetscErrorCode read_step_decay(Options *options, int step_count, LearningRateSchedule *schedule) {
  int interval = 0;
  PetscFunctionBeginUser;
  schedule->factor = 0.1;
  PetscCall(options_get_int(options, "-train_decay_interval", "Steps between decays under -train_schedule steps", 1,
                            INT_MAX, &interval));
  PetscCall(options_get_real(options, "-train_decay_factor", "Factor on the learning rate at each decay", 1e-30, 1,
                             &schedule->factor));
  if (schedule->kind == SCHEDULE_STEPS && (interval == 0 || step_count <= 0))
    PetscCall(options_raise_error(options, "-train_schedule", "this needs -train_decay_interval and -train_steps"));
  for (const char *const *name = CHOICES("-train_decay_interval", "-train_decay_factor"); *name; name++) {
    if (schedule->kind != SCHEDULE_STEPS && options_is_set(options, *name))
      PetscCall(options_raise_error(options, *name, "this needs -train_schedule steps"));
  }
  schedule->interval = (double)interval / MAX(step_count, 1);
  PetscFunctionReturn(0);
}

PetscErrorCode network_options_read_schedule(Options *options, int step_count, LearningRateSchedule *schedule) {
  int kind = schedule->kind;
  const double decay_ratio = schedule->final_rate / schedule->initial_rate;
  PetscFunctionBeginUser;
  PetscCall(options_get_real(options, "-train_rate", "Initial learning rate", 1e-30, 1e30, &schedule->initial_rate));
  PetscCall(options_get_choice(options, "-train_schedule", "Learning rate schedule",
                               CHOICES("constant", "exponential", "linear", "cosine", "steps"), &kind));
  schedule->kind = kind, schedule->final_rate = kind == SCHEDULE_STEPS ? 0 : schedule->initial_rate * decay_ratio;
  PetscCall(options_get_real(options, "-train_final_rate", "Final learning rate", 1e-30, 1e30, &schedule->final_rate));
  if (kind == SCHEDULE_CONSTANT && options_is_set(options, "-train_final_rate"))
    PetscCall(options_raise_error(options, "-train_final_rate", "this needs a -train_schedule other than constant"));
  PetscCall(read_step_decay(options, step_count, schedule));
  PetscFunctionReturn(0);
}
