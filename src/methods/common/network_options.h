// The options common to all methods with a neural network. A value whose option is not set keeps the caller's default.
#pragma once

#include "network/network.h"
#include "options/options.h"
#include "solvers/adam.h"

// A null-terminated list of strings, for options_get_choice.
#define CHOICES(...) ((const char *const[]){__VA_ARGS__, nullptr})

// -precision and -seed.
[[nodiscard]] PetscErrorCode network_options_read_precision_and_seed(Options *options, Precision *precision, int *seed);
// The -net_ options. `default_width` applies to every hidden layer.
[[nodiscard]] PetscErrorCode network_options_read_shape(Options *options, int default_width, NetworkShape *shape);
// The learning rate schedule over `step_count` steps. A step_count <= 0 means that it is not known in advance.
[[nodiscard]] PetscErrorCode network_options_read_schedule(Options *options, int step_count,
                                                           LearningRateSchedule *schedule);
