// The default recipe: rounds of a few second-order steps, each on new points from residual-based importance sampling.
// The networks are widened whenever convergence slows; see network_growth.h.
#include "methods/pinn/training/full_batch.h"
#include "methods/pinn/training/network_growth.h"

// Convergence is slow if the residual falls by less than `factor` in the last `rounds`.
typedef struct {
  int rounds;
  double factor;
} ProgressTest;

typedef struct {
  int least_squares_round_steps, quasi_newton_round_steps;  // on one set of points
  int guess_rounds;                                         // of the fit to the -guess
  // Interior points give this many residuals per weight, against overfitting, within limits on the points and on their
  // coordinates.
  int rows_per_weight, min_interior_points, max_coordinates;
  double side_fraction_per_axis;  // of the interior points, for the boundary and again for the initial time
  int min_side_points;
  // In a coupled ansatz A has this multiple of the boundary points. It is not trained while its loss is below that
  // fraction of N's.
  int boundary_network_point_factor;
  double boundary_network_loss_fraction;
  // These widen the networks, split a window that is far from solved, and end the training, sooner once growth is over.
  ProgressTest widening, splitting, stagnation, final_stagnation;
  double splitting_time_ratio;  // splitting needs this multiple of the time spent to be left
  // Residuals that end the training: in single precision, and in double with a -tolerance, a -walltime or neither.
  double single_precision_target, tolerance_target, walltime_target, default_target;
} AdaptiveTrainingParameters;

static constexpr AdaptiveTrainingParameters PARAMETERS = {.least_squares_round_steps = 3,
                                                          .quasi_newton_round_steps = 250,
                                                          .guess_rounds = 4,
                                                          .rows_per_weight = 4,
                                                          .min_interior_points = 1000,
                                                          .max_coordinates = 1 << 19,
                                                          .side_fraction_per_axis = 0.1,
                                                          .min_side_points = 16,
                                                          .boundary_network_point_factor = 2,
                                                          .boundary_network_loss_fraction = 1e-3,
                                                          .widening = {8, 2},
                                                          .splitting = {30, 2},
                                                          .stagnation = {50, 1.5},
                                                          .final_stagnation = {16, 1.1},
                                                          .splitting_time_ratio = 2,
                                                          .single_precision_target = 1e-6,
                                                          .tolerance_target = 1e-13,
                                                          .walltime_target = 1e-11,
                                                          .default_target = 1e-9};

typedef struct {
  Trainer *trainer;
  FullBatchSolver *main, *boundary;  // the latter only in a coupled ansatz
  PointCounts counts;
  int rounds, steps;  // in this window
  GArray *residuals;  // of double: the best after each round
  double start_time;  // on rank 0's clock
  int partial_steps;  // of rounds that a deadline truncated, until they add up to a whole round
  bool has_fitted_guess;
  NetworkGrowth growth;
} AdaptiveTraining;

// The points need no state, since the number of rounds and the weights determine them.
static PetscErrorCode serialize_state(void *data, StateArchive *archive) {
  AdaptiveTraining *training = data;
  NetworkGrowth *growth = &training->growth;
  PetscFunctionBeginUser;
  state_archive_serialize_int(archive, "rounds", &training->rounds);
  state_archive_serialize_int(archive, "steps", &training->steps);
  state_archive_serialize_array(archive, "residuals", training->residuals);
  state_archive_serialize_int(archive, "level_rounds", &growth->level_rounds);
  state_archive_serialize_timestamp(archive, "seconds_used", training->trainer->clock, &training->start_time);
  state_archive_serialize_timestamp(archive, "level_seconds", training->trainer->clock, &growth->level_start);
  state_archive_serialize_int(archive, "loose_steps", &training->partial_steps);
  state_archive_serialize_bool(archive, "follows_guess", &training->has_fitted_guess);
  if (state_archive_has_entry(archive, "baseline_weight_count")) {
    state_archive_serialize_int(archive, "baseline_weight_count", &growth->baseline_weight_count);
    state_archive_serialize_double(archive, "baseline_residual", &growth->baseline_residual);
  }
  PetscCall(full_batch_serialize_state(training->main, archive));
  if (training->boundary) PetscCall(full_batch_serialize_state(training->boundary, archive));
  PetscFunctionReturn(0);
}

static int get_round_length(const FullBatchSolver *solver) {
  return full_batch_is_least_squares(solver) ? PARAMETERS.least_squares_round_steps
                                             : PARAMETERS.quasi_newton_round_steps;
}

// The cost of a point grows with the number of axes, and so does the fraction of a box that is near its sides.
PointCounts adaptive_training_count_points(const Formulation *formulation, int weight_count) {
  const PointCounts requested = formulation->options->points;
  const int equation_count = formulation_get_block(formulation, 0)->residuals->len;
  const int axis_count = formulation->box.axis_count;
  const int by_weights =
      MAX(PARAMETERS.min_interior_points, PARAMETERS.rows_per_weight * weight_count / equation_count);
  const int interior =
      requested.interior ? requested.interior : MIN(by_weights, PARAMETERS.max_coordinates / axis_count);
  const int on_sides =
      MAX(PARAMETERS.min_side_points, interior * fmin(1, PARAMETERS.side_fraction_per_axis * axis_count));
  return (PointCounts){interior, requested.boundary ? requested.boundary : on_sides,
                       requested.initial ? requested.initial : on_sides};
}

static PetscErrorCode run_round(const AdaptiveTraining *training, FullBatchSolver *solver, PointCounts counts,
                                FullBatchResult *result) {
  const PinnOptions *options = training->trainer->run->options;
  const int steps = MIN(get_round_length(solver), full_batch_get_step_limit(solver) - training->steps);
  PetscFunctionBeginUser;
  PetscCall(collocation_sample_adaptively(full_batch_get_collocation(solver), counts, options->sampling,
                                          (RandomStream){options->seed, PURPOSE_FIXED, training->rounds}));
  PetscCall(full_batch_run(solver, steps, result));
  PetscFunctionReturn(0);
}

// N cannot correct A's errors on the boundary, so A's loss must stay far below N's. But each change of A moves N's
// target, so A is trained no more than that requires.
static PetscErrorCode train_boundary_network(const AdaptiveTraining *training, Loss *loss) {
  Collocation *collocation = full_batch_get_collocation(training->boundary);
  const PinnOptions *options = training->trainer->run->options;
  const PointCounts counts = {.boundary = options->points.boundary
                                              ? options->points.boundary
                                              : PARAMETERS.boundary_network_point_factor * training->counts.boundary};
  const double max_loss = PARAMETERS.boundary_network_loss_fraction * pow(training->trainer->residual, 2);
  FullBatchResult result;
  PetscFunctionBeginUser;
  collocation_sample(collocation, counts, options->sampling,
                     (RandomStream){options->seed, PURPOSE_BATCH, training->rounds});
  PetscCall(collocation_evaluate(collocation, loss, nullptr));
  if (loss->boundary == 0 || (training->rounds > 0 && loss->boundary < max_loss)) PetscFunctionReturn(0);
  PetscCall(run_round(training, training->boundary, counts, &result));
  *loss = result.loss;
  PetscFunctionReturn(0);
}

// The guess may select one of several solutions, so a restart completes an interrupted fit whatever its deadline.
static PetscErrorCode fit_guess(AdaptiveTraining *training, bool is_restart) {
  Trainer *trainer = training->trainer;
  const double deadline = trainer->deadline;
  FullBatchSolver *solver;
  FullBatchResult result = {};
  PetscFunctionBeginUser;
  PetscCall(full_batch_create(trainer, LOSS_KIND_INITIAL, &solver));
  if (is_restart) trainer->deadline = INFINITY;
  for (int round = 0; solver && round < PARAMETERS.guess_rounds; round++)
    PetscCall(run_round(training, solver, training->counts, &result));
  trainer->deadline = deadline;
  training->has_fitted_guess = !result.timed_out;
  if (solver) {
    trainer_reset_best_model(trainer);
    g_array_set_size(training->residuals, 0);
  }
  PetscCall(full_batch_destroy(&solver));
  PetscFunctionReturn(0);
}

// Follows the creation of the level's solvers, whose time is no part of its rounds.
static PetscErrorCode start_level(AdaptiveTraining *training) {
  Trainer *trainer = training->trainer;
  double times[] = {MPI_Wtime(), trainer->setup_seconds};
  PetscFunctionBeginUser;
  PetscCallMPI(MPI_Bcast(times, 2, MPI_DOUBLE, 0, trainer->run->context->comm));
  training->growth.level_start = trainer->clock = times[0];
  training->growth.setup_seconds = times[1], trainer->setup_seconds = 0;
  training->growth.level_rounds = 0;
  training->counts = adaptive_training_count_points(trainer->formulation, trainer_count_trained_weights(trainer));
  PetscFunctionReturn(0);
}

// Measurement noise keeps a misfit from falling, so progress is measured on the equations if there are any.
static double get_monitored_residual(const Trainer *trainer) {
  return problem_has_equations(trainer->formulation->problem) ? trainer->equation_residual : trainer->residual;
}

static bool is_slow(const AdaptiveTraining *training, ProgressTest test) {
  const int last = (int)training->residuals->len - 1;
  const double *residuals = (double *)training->residuals->data;
  return last >= test.rounds && !(residuals[last] * test.factor < residuals[last - test.rounds]);
}

static bool is_growth_useful(const AdaptiveTraining *training) {
  return network_growth_is_useful(&training->growth, training->trainer, get_monitored_residual(training->trainer));
}

static bool needs_widening(const AdaptiveTraining *training) {
  return training->growth.level_rounds > PARAMETERS.widening.rounds && is_slow(training, PARAMETERS.widening) &&
         is_growth_useful(training);
}

static bool has_stagnated(const AdaptiveTraining *training) {
  const bool is_growth_over = training->trainer->run->options->is_width_adaptive && !is_growth_useful(training);
  return is_slow(training, PARAMETERS.stagnation) ||
         (is_growth_over && training->growth.level_rounds > PARAMETERS.final_stagnation.rounds &&
          is_slow(training, PARAMETERS.final_stagnation));
}

// Splitting discards the model, so it needs a residual that is still large and most of the time still to come.
static bool needs_shorter_window(const AdaptiveTraining *training) {
  const Trainer *trainer = training->trainer;
  const double max_residual = MAX_SOLUTION_RESIDUAL / (trainer->apparent_error > MAX_APPARENT_ERROR ? 10 : 1);
  const double required_seconds = PARAMETERS.splitting_time_ratio * (trainer->clock - training->start_time);
  return trainer->may_split_window && trainer->residual > max_residual && is_slow(training, PARAMETERS.splitting) &&
         !(training->growth.has_deadline && trainer_would_exceed_deadline(trainer, required_seconds));
}

static PetscErrorCode widen_networks(AdaptiveTraining *training, NetworkShape shape) {
  PetscFunctionBeginUser;
  network_growth_end_level(&training->growth, training->trainer, get_monitored_residual(training->trainer));
  trainer_widen_networks(training->trainer, shape);
  PetscCall(full_batch_recreate(&training->main));
  PetscCall(full_batch_recreate(&training->boundary));
  PetscCall(start_level(training));
  PetscFunctionReturn(0);
}

// A network that stagnates only because there was no time to widen it can continue after a restart, which must then
// find it slow but not stagnant.
static void stop_at_stagnation(AdaptiveTraining *training) {
  NetworkShape shape;
  const bool lacks_time =
      needs_widening(training) && !network_growth_choose_shape(&training->growth, training->trainer, &shape);
  training->trainer->stop_reason = lacks_time ? TRAINING_TIMED_OUT : TRAINING_STAGNATED;
  if (lacks_time) g_array_remove_range(training->residuals, 0, training->residuals->len - PARAMETERS.widening.rounds);
}

static double get_target_residual(const Trainer *trainer) {
  if (trainer->run->options->precision == PRECISION_SINGLE) return PARAMETERS.single_precision_target;
  if (!isnan(trainer->tolerance)) return PARAMETERS.tolerance_target;
  return isfinite(trainer->run->context->deadline) ? PARAMETERS.walltime_target : PARAMETERS.default_target;
}

static PetscErrorCode finish_round(AdaptiveTraining *training) {
  Trainer *trainer = training->trainer;
  NetworkShape shape;
  PetscFunctionBeginUser;
  training->growth.level_rounds++, training->partial_steps = 0;
  g_array_append_vals(training->residuals, &(double){get_monitored_residual(trainer)}, 1);
  if (!isfinite(trainer->residual) || trainer->residual < get_target_residual(trainer))
    trainer->stop_reason = TRAINING_STAGNATED;
  else if (needs_shorter_window(training))
    trainer->stop_reason = TRAINING_NEEDS_SHORTER_WINDOW;
  else if (has_stagnated(training))
    stop_at_stagnation(training);
  else if (needs_widening(training) && network_growth_choose_shape(&training->growth, trainer, &shape))
    PetscCall(widen_networks(training, shape));
  PetscFunctionReturn(0);
}

static PetscErrorCode train_one_round(AdaptiveTraining *training) {
  Trainer *trainer = training->trainer;
  const int step_limit = full_batch_get_step_limit(training->main);
  Loss boundary_loss = {};
  FullBatchResult result;
  PetscFunctionBeginUser;
  if (training->boundary) PetscCall(train_boundary_network(training, &boundary_loss));
  PetscCall(run_round(training, training->main, training->counts, &result));
  result.loss.boundary += boundary_loss.boundary;
  training->rounds++, training->steps += result.steps, training->partial_steps += result.steps;
  PetscCall(trainer_validate(trainer, result.loss));
  if (trainer_is_running(trainer) && training->steps >= step_limit) trainer->stop_reason = TRAINING_COMPLETE;
  if (trainer_is_running(trainer) && (!result.timed_out || training->partial_steps >= get_round_length(training->main)))
    PetscCall(finish_round(training));
  if (trainer_is_running(trainer) && (result.timed_out || trainer_would_exceed_deadline(trainer, 0)))
    trainer->stop_reason = step_limit < INT_MAX ? TRAINING_TRUNCATED : TRAINING_TIMED_OUT;
  PetscCall(trainer_poll_and_checkpoint(trainer, serialize_state, training));
  PetscFunctionReturn(0);
}

PetscErrorCode train_adaptively(Trainer *trainer) {
  const bool is_restart = trainer->archive;
  g_autoptr(GArray) residuals = g_array_new(FALSE, FALSE, sizeof(double));
  AdaptiveTraining training = {.trainer = trainer,
                               .residuals = residuals,
                               .start_time = trainer->clock,
                               .has_fitted_guess = trainer->earlier_steps > 0};
  PetscFunctionBeginUser;
  trainer->stage = STAGE_MAIN;
  PetscCall(full_batch_create(trainer, LOSS_KIND_MAIN, &training.main));
  PetscCall(full_batch_create(trainer, LOSS_KIND_BOUNDARY, &training.boundary));
  PetscCall(start_level(&training));
  const int step_limit = full_batch_get_step_limit(training.main);
  training.growth.is_least_squares = full_batch_is_least_squares(training.main);
  training.growth.has_deadline = !is_restart || (step_limit == INT_MAX && isnan(trainer->tolerance));
  training.rounds = training.steps = trainer_consume_earlier_steps(trainer, step_limit - 1);
  PetscCall(trainer_resume_stage(trainer, serialize_state, &training));
  if (!training.has_fitted_guess) PetscCall(fit_guess(&training, is_restart));
  while (trainer_is_running(trainer)) PetscCall(train_one_round(&training));
  PetscCall(full_batch_destroy(&training.main));
  PetscCall(full_batch_destroy(&training.boundary));
  PetscFunctionReturn(0);
}
