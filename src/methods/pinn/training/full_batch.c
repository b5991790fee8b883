#include "methods/pinn/training/full_batch.h"

#include "methods/pinn/training/least_squares.h"
#include "parallel/replicate.h"
#include "solvers/broyden.h"
#include "solvers/levenberg_marquardt.h"
#include "solvers/tao_defaults.h"

static constexpr int LBFGS_HISTORY = 50;
// With more axes, the first layer alone is too large for a square matrix.
static constexpr int MAX_DENSE_AXES = 40;
// Every rank holds a whole archive, which limits the size of Broyden's matrix in it.
static constexpr int MAX_STORED_MATRIX_WEIGHTS = 2000;
// The new neurons of a widened network allow longer steps at a given damping, so that is multiplied by this.
static constexpr double WIDENING_DAMPING_FACTOR = 30;

// Without a requested number of steps, the classic recipe trains in intervals of this many validations, while each
// interval lowers the validation residual below that fraction.
static constexpr int CHECKS_PER_INTERVAL = 50;
static constexpr double MAX_INTERVAL_RESIDUAL_RATIO = 0.8;
static constexpr int LEAST_SQUARES_CHECK_INTERVAL = 5;  // steps
// Of the remaining time, for A of a coupled ansatz.
static constexpr double BOUNDARY_STAGE_TIME_FRACTION = 0.25;

typedef struct {
  int steps, earlier_steps;  // in all, and before a restart
  int check_interval;        // 0 in the default recipe, which has no intervals
  double residual;           // at the start
} TrainingInterval;

struct FullBatchSolver {
  Trainer *trainer;
  LossKind loss_kind;
  Collocation *collocation;
  Tao tao;
  Vec solution;
  CollocationResiduals residuals;  // zeros until a least-squares solver first runs
  double *weights;
  int max_steps;      // of the present call of full_batch_run
  int counted_steps;  // those of its steps that run->iterations includes
  double step_start_time;
  bool timed_out, must_take_step;
  TrainingInterval interval;
  Loss latest_loss;
};

static bool has_type(Tao tao, const char *const *types) {
  TaoType type = nullptr;
  return TaoGetType(tao, &type) == 0 && g_strv_contains(types, type);
}

#define HAS_TYPE(tao, ...) has_type(tao, (const char *const[]){__VA_ARGS__, nullptr})

static PetscErrorCode create_tao(const SolveContext *context, const PinnOptions *options, Tao *tao) {
  const bool is_dense = !options->is_classic && context->problem->axis_count <= MAX_DENSE_AXES;
  Mat history;
  PetscFunctionBeginUser;
  PetscCall(levenberg_marquardt_register());
  PetscCall(broyden_register());
  PetscCall(tao_create_unlimited(context->comm, is_dense ? TAOLEVENBERGMARQUARDT : TAOBQNLS, tao));
  if (!HAS_TYPE(*tao, TAOBQNLS)) PetscFunctionReturn(0);
  PetscCall(TaoGetLMVMMatrix(*tao, &history));
  PetscCall(MatLMVMSetHistorySize(history, LBFGS_HISTORY));
  PetscCall(MatLMVMSymBroydenSetScaleType(history, MAT_LMVM_SYMBROYDEN_SCALE_SCALAR));
  PetscCall(MatSetFromOptions(history));
  PetscFunctionReturn(0);
}

PetscErrorCode full_batch_check_options(const SolveContext *context, const PinnOptions *options,
                                        FullBatchSolverKind *kind) {
  Tao tao;
  TaoType type;
  PetscFunctionBeginUser;
  PetscCall(create_tao(context, options, &tao));
  PetscCall(TaoGetType(tao, &type));
  g_strlcpy(kind->name, type, sizeof kind->name);
  kind->is_least_squares = HAS_TYPE(tao, TAOLEVENBERGMARQUARDT);
  kind->is_dense = HAS_TYPE(tao, TAOLEVENBERGMARQUARDT, TAOSELFSCALEDBROYDEN);
  const bool usable = kind->is_dense || HAS_TYPE(tao, TAOBQNLS, TAOLMVM, TAOBLMVM, TAOCG, TAOBNCG);
  PetscCall(TaoDestroy(&tao));
  if (!usable)
    PetscCall(
        options_raise_error(context->options, "-tao_type",
                            "networks are refined by lm, ssbroyden, bqnls, lmvm, blmvm, cg or bncg; for Adam, use "
                            "-train_recipe classic"));
  PetscFunctionReturn(0);
}

static PetscErrorCode set_network_weights(FullBatchSolver *solver, Vec weights) {
  PetscFunctionBeginUser;
  PetscCall(vector_allgather(weights, solver->weights));
  ansatz_set_weights(solver->trainer->ansatz, collocation_get_networks(solver->collocation), solver->weights);
  PetscFunctionReturn(0);
}

// The reported times are Adam's if there are any.
static bool is_timed(const FullBatchSolver *solver) {
  const PinnOptions *options = solver->trainer->run->options;
  return !options->is_classic || options->sgd.steps == 0;
}

static void record_time(const FullBatchSolver *solver, GArray *times, double start_time) {
  if (is_timed(solver)) timings_record(times, start_time);
}

static PetscErrorCode compute_gradient(Tao, Vec weights, PetscReal *loss, Vec gradient, void *data) {
  FullBatchSolver *solver = data;
  const double *replicated, start_time = MPI_Wtime();
  PetscFunctionBeginUser;
  PetscCall(set_network_weights(solver, weights));
  PetscCall(collocation_evaluate(solver->collocation, &solver->latest_loss, &replicated));
  PetscCall(vector_set_from_replicated(gradient, replicated));
  *loss = loss_get_total(solver->latest_loss);
  record_time(solver, solver->trainer->run->timings.gradient_seconds, start_time);
  PetscFunctionReturn(0);
}

static PetscErrorCode serialize_inverse_hessian(const FullBatchSolver *solver, StateArchive *archive) {
  const size_t count = ansatz_count_weights(solver->trainer->ansatz, collocation_get_networks(solver->collocation));
  bool is_stored = broyden_has_inverse_hessian(solver->tao) && count <= MAX_STORED_MATRIX_WEIGHTS;
  PetscFunctionBeginUser;
  state_archive_serialize_bool(archive, "has_inverse_hessian", &is_stored);
  if (!is_stored) PetscFunctionReturn(0);
  g_autofree double *inverse = g_new0(double, count *count);
  if (!state_archive_is_loading(archive)) PetscCall(broyden_get_inverse_hessian(solver->tao, inverse));
  state_archive_serialize_doubles(archive, "inverse_hessian", count * count, inverse);
  if (state_archive_is_loading(archive)) PetscCall(broyden_set_inverse_hessian(solver->tao, inverse));
  PetscFunctionReturn(0);
}

PetscErrorCode full_batch_serialize_state(FullBatchSolver *solver, StateArchive *archive) {
  LevenbergMarquardtState *state = levenberg_marquardt_get_state(solver->tao);
  if (state) state_archive_serialize_double(archive, "damping", &state->damping);
  if (state && state_archive_has_entry(archive, "deflation_rank"))
    state_archive_serialize_int(archive, "deflation_rank", &state->deflation_rank);
  solver->must_take_step |= state_archive_is_loading(archive);
  return serialize_inverse_hessian(solver, archive);
}

static int count_interval_steps(const FullBatchSolver *solver) {
  return solver->interval.earlier_steps + solver->counted_steps;
}

static PetscErrorCode serialize_interval(void *state, StateArchive *archive) {
  FullBatchSolver *solver = state;
  int taken = count_interval_steps(solver);
  state_archive_serialize_int(archive, "taken", &taken);
  if (state_archive_is_loading(archive)) solver->interval.earlier_steps = taken;
  state_archive_serialize_double(archive, "leg_residual", &solver->interval.residual);
  return full_batch_serialize_state(solver, archive);
}

// Follows each step of an interval.
static PetscErrorCode monitor_interval(FullBatchSolver *solver) {
  const int taken = count_interval_steps(solver);
  const bool is_check_due = taken % solver->interval.check_interval == 0;
  PetscFunctionBeginUser;
  if (!is_check_due && taken % STEPS_PER_POLL != 0) PetscFunctionReturn(0);
  PetscCall(set_network_weights(solver, solver->solution));
  if (is_check_due) {
    PetscCall(collocation_evaluate(solver->collocation, &solver->latest_loss, nullptr));
    PetscCall(trainer_validate(solver->trainer, solver->latest_loss));
  }
  if (taken < solver->interval.steps)
    PetscCall(trainer_poll_and_checkpoint(solver->trainer, serialize_interval, solver));
  PetscFunctionReturn(0);
}

static PetscErrorCode test_convergence(Tao tao, void *data) {
  FullBatchSolver *solver = data;
  Trainer *trainer = solver->trainer;
  const double previous_clock = trainer->clock;
  PetscInt step;
  PetscFunctionBeginUser;
  PetscCall(TaoDefaultConvergenceTest(tao, nullptr));
  PetscCall(TaoGetIterationNumber(tao, &step));
  const bool is_new = step > solver->counted_steps;
  if (is_new) record_time(solver, trainer->run->timings.step_seconds, solver->step_start_time);
  trainer->run->iterations += step - solver->counted_steps;
  solver->counted_steps = step;
  if (is_new) solver->must_take_step = false;
  if (is_new && solver->interval.check_interval > 0) PetscCall(monitor_interval(solver));
  solver->step_start_time = trainer->clock = MPI_Wtime();
  PetscCallMPI(MPI_Bcast(&trainer->clock, 1, MPI_DOUBLE, 0, trainer->run->context->comm));
  solver->timed_out = step < solver->max_steps && !solver->must_take_step &&
                      trainer_would_exceed_deadline(trainer, 2 * (trainer->clock - previous_clock));
  if (step >= solver->max_steps || solver->timed_out || !trainer_is_running(trainer))
    PetscCall(TaoSetConvergedReason(tao, TAO_CONVERGED_USER));
  PetscFunctionReturn(0);
}

PetscErrorCode full_batch_create(Trainer *trainer, LossKind loss_kind, FullBatchSolver **result) {
  const MPI_Comm comm = trainer->run->context->comm;
  Collocation *collocation = trainer_create_collocation(trainer, loss_kind);
  PetscFunctionBeginUser;
  *result = nullptr;
  if (!collocation) PetscFunctionReturn(0);
  const int count = ansatz_count_weights(trainer->ansatz, collocation_get_networks(collocation));
  FullBatchSolver *solver = *result = g_new(FullBatchSolver, 1);
  *solver = (FullBatchSolver){
      .trainer = trainer, .loss_kind = loss_kind, .collocation = collocation, .weights = g_new(double, count)};
  PetscCall(VecCreateMPI(comm, PETSC_DECIDE, count, &solver->solution));
  PetscCall(create_tao(trainer->run->context, trainer->run->options, &solver->tao));
  PetscCall(TaoSetSolution(solver->tao, solver->solution));
  PetscCall(TaoSetObjectiveAndGradient(solver->tao, nullptr, compute_gradient, solver));
  PetscCall(TaoSetConvergenceTest(solver->tao, test_convergence, solver));
  PetscFunctionReturn(0);
}

PetscErrorCode full_batch_destroy(FullBatchSolver **pointer) {
  g_autofree FullBatchSolver *solver = g_steal_pointer(pointer);
  PetscFunctionBeginUser;
  if (!solver) PetscFunctionReturn(0);
  PetscCall(TaoDestroy(&solver->tao));
  PetscCall(VecDestroy(&solver->solution));
  collocation_destroy(solver->collocation);
  g_free(solver->weights);
  PetscFunctionReturn(0);
}

PetscErrorCode full_batch_recreate(FullBatchSolver **solver) {
  FullBatchSolver *old = *solver;
  PetscFunctionBeginUser;
  if (!old) PetscFunctionReturn(0);
  PetscCall(full_batch_create(old->trainer, old->loss_kind, solver));
  LevenbergMarquardtState *state = levenberg_marquardt_get_state((*solver)->tao);
  if (state)
    *state = *levenberg_marquardt_get_state(old->tao),
    state->damping = fmin(1, WIDENING_DAMPING_FACTOR * state->damping);
  PetscCall(full_batch_destroy(&old));
  PetscFunctionReturn(0);
}

Collocation *full_batch_get_collocation(const FullBatchSolver *solver) { return solver->collocation; }
bool full_batch_is_least_squares(const FullBatchSolver *solver) { return HAS_TYPE(solver->tao, TAOLEVENBERGMARQUARDT); }

int full_batch_get_step_limit(const FullBatchSolver *solver) {
  const int requested = solver->trainer->run->options->refine_steps;
  PetscInt limit = INT_MAX;
  PetscCallAbort(solver->trainer->run->context->comm, TaoGetMaximumIterations(solver->tao, &limit));
  return requested == UNLIMITED ? limit : MIN(requested, limit);
}

static PetscErrorCode attach_least_squares_problem(FullBatchSolver *solver) {
  const TrainingRun *run = solver->trainer->run;
  PetscFunctionBeginUser;
  if (solver->residuals.collocation) PetscFunctionReturn(0);
  solver->residuals =
      (CollocationResiduals){.ansatz = solver->trainer->ansatz,
                             .collocation = solver->collocation,
                             .jacobian_seconds = is_timed(solver) ? run->timings.gradient_seconds : nullptr};
  PetscCall(levenberg_marquardt_set_problem(solver->tao,
                                            collocation_residuals_get_problem(&solver->residuals, run->options)));
  PetscFunctionReturn(0);
}

PetscErrorCode full_batch_run(FullBatchSolver *solver, int max_steps, FullBatchResult *result) {
  Trainer *trainer = solver->trainer;
  PetscFunctionBeginUser;
  if (full_batch_is_least_squares(solver)) PetscCall(attach_least_squares_problem(solver));
  solver->max_steps = max_steps;
  solver->counted_steps = 0, solver->timed_out = false;
  ansatz_get_weights(trainer->ansatz, collocation_get_networks(solver->collocation), solver->weights);
  PetscCall(vector_set_from_replicated(solver->solution, solver->weights));
  // PETSc's own solvers raise an error if they start from a loss that is not finite.
  PetscCall(collocation_evaluate(solver->collocation, &solver->latest_loss, nullptr));
  trainer->clock = solver->latest_loss.clock;
  if (isfinite(loss_get_total(solver->latest_loss))) {
    PetscCall(TaoSolve(solver->tao));
    PetscCall(set_network_weights(solver, solver->solution));
    PetscCall(collocation_evaluate(solver->collocation, &solver->latest_loss, nullptr));
  }
  *result = (FullBatchResult){solver->counted_steps, solver->timed_out, solver->latest_loss};
  PetscFunctionReturn(0);
}

static PetscErrorCode refine_until_stagnation(FullBatchSolver *solver, FullBatchResult *result) {
  Trainer *trainer = solver->trainer;
  TrainingInterval *interval = &solver->interval;
  const int limit = full_batch_get_step_limit(solver);
  const int check_interval =
      full_batch_is_least_squares(solver) ? LEAST_SQUARES_CHECK_INTERVAL : trainer->run->options->sgd.check_interval;
  PetscFunctionBeginUser;
  *interval =
      (TrainingInterval){.steps = limit < INT_MAX ? limit : MIN((int64_t)CHECKS_PER_INTERVAL * check_interval, INT_MAX),
                         .earlier_steps = limit < INT_MAX ? trainer_consume_earlier_steps(trainer, limit - 1) : 0,
                         .check_interval = check_interval,
                         .residual = trainer->residual};
  PetscCall(trainer_resume_stage(trainer, serialize_interval, solver));
  for (;; interval->earlier_steps = 0, interval->residual = trainer->residual) {
    PetscCall(full_batch_run(solver, interval->steps - interval->earlier_steps, result));
    if (limit < INT_MAX || count_interval_steps(solver) < interval->steps || !trainer_is_running(trainer)) break;
    if (!(trainer->residual < MAX_INTERVAL_RESIDUAL_RATIO * interval->residual)) break;
  }
  // The end of A's part of the time is no interruption, unless its steps were requested.
  if (!result->timed_out || !trainer_is_running(trainer) || (limit == INT_MAX && trainer->stage == STAGE_BOUNDARY))
    PetscFunctionReturn(0);
  trainer->stop_reason = limit < INT_MAX ? TRAINING_TRUNCATED : TRAINING_TIMED_OUT;
  PetscCall(trainer_poll_and_checkpoint(trainer, serialize_interval, solver));
  PetscFunctionReturn(0);
}

static PetscErrorCode run_stage(Trainer *trainer, TrainingStage stage) {
  const PinnOptions *options = trainer->run->options;
  const double deadline = trainer->deadline;
  FullBatchSolver *solver;
  FullBatchResult result;
  PetscFunctionBeginUser;
  if (!trainer_enter_stage(trainer, stage)) PetscFunctionReturn(0);
  PetscCall(full_batch_create(trainer, stage == STAGE_MAIN ? LOSS_KIND_MAIN : LOSS_KIND_BOUNDARY, &solver));
  if (!solver) PetscFunctionReturn(0);
  if (stage == STAGE_BOUNDARY)
    trainer->deadline = trainer->clock + BOUNDARY_STAGE_TIME_FRACTION * (deadline - trainer->clock);
  collocation_sample_fixed(solver->collocation, options->refine_points, options->sampling,
                           (RandomStream){options->seed, PURPOSE_FIXED, 0});
  PetscCall(refine_until_stagnation(solver, &result));
  const TrainingStopReason stop_reason = trainer->stop_reason;
  PetscCall(trainer_validate(trainer, result.loss));
  if (stop_reason != TRAINING_RUNNING) trainer->stop_reason = stop_reason;
  trainer->deadline = deadline;
  PetscCall(full_batch_destroy(&solver));
  PetscFunctionReturn(0);
}

PetscErrorCode train_on_fixed_points(Trainer *trainer) {
  PetscFunctionBeginUser;
  if (!trainer->archive) trainer_restore_best_weights(trainer);
  PetscCall(run_stage(trainer, STAGE_BOUNDARY));
  PetscCall(run_stage(trainer, STAGE_MAIN));
  PetscFunctionReturn(0);
}
