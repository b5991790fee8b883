#include "methods/pinn/training/network_growth.h"

#include "solvers/normal_equations.h"

typedef struct {
  int width_divisor, min_width_increment;  // one increment adds width / divisor neurons to a layer, and at least these
  // The time left must allow the first number of rounds after one increment, and the second after several. A round's
  // time grows with that power of the number of weights.
  int min_remaining_rounds, min_remaining_rounds_after_skip;
  double cost_exponent;
  // Further increments, up to this ratio of widths, are added while so many rounds would take less time than the
  // compilation of the level's kernels, or while they are affordable if only the deadline ends the training.
  double max_width_ratio;
  int amortised_rounds;
  // Growth ends once the weights have multiplied by the first ratio, and the residual has fallen by less than the gain.
  // The second ratio applies far from a solution, where the residual may stay level over several widths.
  double max_futile_weight_ratio, max_futile_weight_ratio_unsolved, min_residual_gain;
  int max_quasi_newton_weights;  // other solvers than Levenberg-Marquardt converge too slowly to use more
} NetworkGrowthParameters;

static constexpr NetworkGrowthParameters GROWTH = {.width_divisor = 5,
                                                   .min_width_increment = 2,
                                                   .min_remaining_rounds = 18,
                                                   .min_remaining_rounds_after_skip = 27,
                                                   .cost_exponent = 2.5,
                                                   .max_width_ratio = 3,
                                                   .amortised_rounds = 9,
                                                   .max_futile_weight_ratio = 2,
                                                   .max_futile_weight_ratio_unsolved = 8,
                                                   .min_residual_gain = 1.5,
                                                   .max_quasi_newton_weights = 3000};

int trainer_count_trained_weights(const Trainer *trainer) {
  return ansatz_count_weights(trainer->ansatz, ansatz_get_all_networks(trainer->ansatz)) /
         (1 + trainer->run->options->is_coupled);
}

static NetworkShape get_present_shape(const Trainer *trainer) {
  return *network_get_shape(trainer->ansatz->networks[0]);
}

static NetworkShape add_increment(NetworkShape shape) {
  for (int l = 0; l < shape.depth; l++)
    shape.widths[l] += MAX(GROWTH.min_width_increment, shape.widths[l] / GROWTH.width_divisor);
  return shape;
}

static double get_weight_ratio(const Trainer *trainer, NetworkShape shape) {
  return (double)network_shape_count_weights(&shape) / network_get_weight_count(trainer->ansatz->networks[0]);
}

static bool fits_solver(const NetworkGrowth *growth, const Trainer *trainer, NetworkShape shape) {
  const PinnOptions *options = trainer->run->options;
  const double weight_count = get_weight_ratio(trainer, shape) * trainer_count_trained_weights(trainer);
  if (!growth->is_least_squares) return weight_count <= GROWTH.max_quasi_newton_weights;
  // A coupled ansatz has two solvers.
  return (1 + options->is_coupled) * normal_equations_estimate_min_bytes(trainer->run->context->comm,
                                                                         device_get_dense_algebra(options->gpu),
                                                                         INFINITY, weight_count) <=
         options->memory_bytes;
}

static bool improves_on_baseline(const NetworkGrowth *growth, double residual) {
  return growth->baseline_weight_count == 0 || residual * GROWTH.min_residual_gain <= growth->baseline_residual;
}

bool network_growth_is_useful(const NetworkGrowth *growth, const Trainer *trainer, double residual) {
  const double max_ratio =
      residual <= MAX_SOLUTION_RESIDUAL ? GROWTH.max_futile_weight_ratio : GROWTH.max_futile_weight_ratio_unsolved;
  const bool has_saturated = !improves_on_baseline(growth, residual) &&
                             trainer_count_trained_weights(trainer) >= max_ratio * growth->baseline_weight_count;
  return trainer->run->options->is_width_adaptive && !has_saturated &&
         fits_solver(growth, trainer, add_increment(get_present_shape(trainer)));
}

static double get_round_seconds(const NetworkGrowth *growth, const Trainer *trainer) {
  return (trainer->clock - growth->level_start) / growth->level_rounds;
}

static bool fits_time_budget(const NetworkGrowth *growth, const Trainer *trainer, NetworkShape shape, int rounds) {
  const double round_seconds =
      pow(get_weight_ratio(trainer, shape), GROWTH.cost_exponent) * get_round_seconds(growth, trainer);
  return !growth->has_deadline ||
         !trainer_would_exceed_deadline(trainer, growth->setup_seconds + rounds * round_seconds);
}

// Rounds this short are bound by latency, so their time grows at most in proportion to the weights.
static bool is_dominated_by_setup(const NetworkGrowth *growth, const Trainer *trainer, NetworkShape shape) {
  return GROWTH.amortised_rounds * get_weight_ratio(trainer, shape) * get_round_seconds(growth, trainer) <
         growth->setup_seconds;
}

// Time at a narrow level does little for the final accuracy. With a tolerance a narrow level may suffice, and noisy
// measurements limit the accuracy of any.
static bool is_limited_by_deadline(const NetworkGrowth *growth, const Trainer *trainer) {
  return growth->is_least_squares && growth->has_deadline && isfinite(trainer->deadline) && isnan(trainer->tolerance) &&
         !trainer->formulation->problem->data;
}

bool network_growth_choose_shape(const NetworkGrowth *growth, const Trainer *trainer, NetworkShape *shape) {
  const NetworkShape present = get_present_shape(trainer);
  const int last = present.depth - 1;
  *shape = add_increment(present);
  if (!fits_time_budget(growth, trainer, *shape, GROWTH.min_remaining_rounds)) return false;
  while (is_limited_by_deadline(growth, trainer) || is_dominated_by_setup(growth, trainer, *shape)) {
    const NetworkShape wider = add_increment(*shape);
    if (wider.widths[last] > GROWTH.max_width_ratio * present.widths[last] || !fits_solver(growth, trainer, wider) ||
        !fits_time_budget(growth, trainer, wider, GROWTH.min_remaining_rounds_after_skip))
      break;
    *shape = wider;
  }
  return true;
}

void network_growth_end_level(NetworkGrowth *growth, const Trainer *trainer, double residual) {
  if (!improves_on_baseline(growth, residual)) return;
  growth->baseline_weight_count = trainer_count_trained_weights(trainer), growth->baseline_residual = residual;
}
