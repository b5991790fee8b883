#include "methods/pinn/training/trainer.h"

#include <time.h>

#include "methods/pinn/loss/data_weights.h"

typedef struct {
  // The validation set has this many coordinates, within limits on its interior points. The boundary and the initial
  // time each get a fraction of those points.
  int validation_coordinates, min_validation_points, max_validation_points;
  int side_divisor, min_side_points;
  // The apparent error is `change_factor` times the change of the fields while the residual last fell by
  // `residual_ratio`. The residuals of consecutive snapshots differ by at least `snapshot_spacing`.
  double change_factor, residual_ratio, snapshot_spacing;
  // The reference solution is this much more accurate than the error that it measures, within limits on its tolerance.
  double reference_margin, min_reference_tolerance, max_reference_tolerance;
  double min_reference_seconds;  // otherwise it gets as long as training has taken
} TrainerParameters;

static constexpr TrainerParameters TRAINER = {.validation_coordinates = 49152,
                                              .min_validation_points = 64,
                                              .max_validation_points = 16384,
                                              .side_divisor = 4,
                                              .min_side_points = 1024,
                                              .change_factor = 2,
                                              .residual_ratio = 3,
                                              .snapshot_spacing = 1.3,
                                              .reference_margin = 20,
                                              .min_reference_tolerance = 1e-11,
                                              .max_reference_tolerance = 1e-3,
                                              .min_reference_seconds = 30};

// The fields [field][point] of the best model when it had this equation residual.
typedef struct {
  double residual;
  double **values;
} FieldSnapshot;

static void clear_snapshot(void *snapshot) { g_free(((FieldSnapshot *)snapshot)->values); }

// Crippa (2021) measures the error on a grid of 20 points along each axis.
static constexpr int GRID_POINTS = 20;
static constexpr int GRID_MAX_AXES = 3;

static bool has_grid_error(const Problem *problem) {
  for (int field = 0; field < problem->field_count; field++)
    if (problem->fields[field].exact != EXPR_NONE) return problem->axis_count <= GRID_MAX_AXES;
  return false;
}

LossHistory training_history_create(const Problem *problem) {
  static const char *const columns[] = {"window",  "iteration", "equation",  "boundary",
                                        "initial", "held_out",  "grid_error"};
  return (LossHistory){G_N_ELEMENTS(columns) - !has_grid_error(problem), columns,
                       g_array_new(FALSE, FALSE, sizeof(double))};
}

// The root mean square over the grid of the distance to -exact.
static double compute_grid_error(const Trainer *trainer) {
  const Problem *problem = trainer->formulation->problem;
  Graph *graph = problem->graph;
  const SamplingDomain box = trainer->formulation->box;
  const int count = (int)pow(GRID_POINTS, box.axis_count);
  g_autofree double **coordinates = rows_create(box.axis_count, count), **values = rows_create(1, count);
  for (int i = 0; i < count; i++)
    for (int axis = 0, remainder = i; axis < box.axis_count; axis++, remainder /= GRID_POINTS)
      coordinates[axis][i] =
          box.low[axis] + (box.high[axis] - box.low[axis]) * (remainder % GRID_POINTS) / (GRID_POINTS - 1);
  Expr squares = expr_constant(graph, 0);
  for (int field = 0; field < problem->field_count; field++) {
    if (problem->fields[field].exact == EXPR_NONE) continue;
    const Expr error =
        expr_subtract(graph, expr_channel(graph, (Channel){.field = field}), problem->fields[field].exact);
    squares = expr_add(graph, squares, expr_multiply(graph, error, error));
  }
  ansatz_evaluate(trainer->ansatz, count, coordinates, 1, &squares, values);
  return sqrt(compute_sample_statistics(count, values[0]).mean);
}

static void add_history_row(const Trainer *trainer, Loss training_loss, double residual) {
  const TrainingRun *run = trainer->run;
  const double row[] = {run->window,
                        run->iterations,
                        training_loss.equation,
                        training_loss.boundary,
                        training_loss.initial,
                        residual * residual,
                        has_grid_error(run->context->problem) ? compute_grid_error(trainer) : 0};
  g_array_append_vals(run->history.rows, row, run->history.column_count);
}

static double **sample_fields(const Trainer *trainer) {
  const Problem *problem = trainer->formulation->problem;
  const PointSet set = get_statistics_point_set(trainer->formulation->box);
  g_autofree double **coordinates = rows_create(problem->axis_count, set.total);
  g_autofree Expr *fields = g_new(Expr, problem->field_count);
  double **values = rows_create(problem->field_count, set.total);
  for (int f = 0; f < problem->field_count; f++) fields[f] = expr_channel(problem->graph, (Channel){.field = f});
  sampling_domain_sample(trainer->formulation->box, set, 0, set.total, coordinates);
  ansatz_evaluate(trainer->ansatz, set.total, coordinates, problem->field_count, fields, values);
  return values;
}

// The largest relative change of a field. One that is nearly zero is measured against its scale.
static double compute_relative_change(const Trainer *trainer, double *const *from, double *const *to) {
  const int count = get_statistics_point_set(trainer->formulation->box).total;
  double largest = 0;
  for (int field = 0; field < trainer->formulation->problem->field_count; field++) {
    double squares = 0;
    for (int i = 0; i < count; i++) squares += (to[field][i] - from[field][i]) * (to[field][i] - from[field][i]);
    const double size = fmax(compute_sample_statistics(count, to[field]).rms,
                             MIN_RELATIVE_FIELD_NORM * trainer->formulation->field_scales[field]);
    largest = fmax(largest, sqrt(squares / count) / size);
  }
  return largest;
}

// The apparent error needs no stability constant, which is far from 1 for a residual of short waves or an unstable
// problem.
static void update_apparent_error(Trainer *trainer) {
  GArray *snapshots = trainer->snapshots;
  trainer->apparent_error = trainer->residual;
  if (!problem_has_equations(trainer->formulation->problem)) return;
  FieldSnapshot now = {trainer->equation_residual, sample_fields(trainer)};
  while (snapshots->len > 1 &&
         g_array_index(snapshots, FieldSnapshot, 1).residual >= TRAINER.residual_ratio * now.residual)
    g_array_remove_index(snapshots, 0);
  const FieldSnapshot *earlier = (FieldSnapshot *)snapshots->data;
  const bool has_fallen = snapshots->len > 0 && earlier[0].residual >= TRAINER.residual_ratio * now.residual;
  trainer->apparent_error = has_fallen ? 0 : now.residual;
  for (guint i = 0; i < snapshots->len; i++)
    trainer->apparent_error =
        fmax(trainer->apparent_error,
             TRAINER.change_factor * compute_relative_change(trainer, earlier[i].values, now.values));
  if (snapshots->len == 0 || earlier[snapshots->len - 1].residual >= TRAINER.snapshot_spacing * now.residual)
    g_array_append_val(snapshots, now);
  else
    clear_snapshot(&now);
}

static void store_best_weights(Trainer *trainer) {
  const NetworkRange all = ansatz_get_all_networks(trainer->ansatz);
  trainer->weights = g_renew(double, trainer->weights, ansatz_count_weights(trainer->ansatz, all));
  ansatz_get_weights(trainer->ansatz, all, trainer->weights);
}

// CPU time does not depend on the load of the machine. Nearly all of it is the compilation of a GPU's kernels.
Collocation *trainer_create_collocation(Trainer *trainer, LossKind kind) {
  const clock_t start = clock();
  Collocation *collocation =
      collocation_create(trainer->run->context->comm, trainer->formulation, trainer->ansatz, kind);
  trainer->setup_seconds += (double)(clock() - start) / CLOCKS_PER_SEC;
  return collocation;
}

static void create_validation_set(Trainer *trainer) {
  const int interior = CLAMP(TRAINER.validation_coordinates / trainer->formulation->box.axis_count,
                             TRAINER.min_validation_points, TRAINER.max_validation_points);
  const int on_sides = MAX(interior / TRAINER.side_divisor, TRAINER.min_side_points);
  trainer->validation = trainer_create_collocation(trainer, LOSS_KIND_VALIDATION);
  collocation_sample_fixed(trainer->validation, (PointCounts){interior, on_sides, on_sides},
                           get_statistics_point_set(trainer->formulation->box).sampling,
                           (RandomStream){trainer->run->options->seed, PURPOSE_VALIDATION, 0});
}

void trainer_reset_best_model(Trainer *trainer) {
  store_best_weights(trainer);
  g_array_set_size(trainer->snapshots, 0);
  trainer->residual = trainer->equation_residual = INFINITY;
  trainer->apparent_error = trainer->loss = NAN;
}

PetscErrorCode trainer_initialize(Trainer *trainer) {
  Loss first;
  PetscFunctionBeginUser;
  create_validation_set(trainer);
  trainer->misfits = g_new0(double, trainer->formulation->problem->field_count);
  trainer->snapshots = g_array_new(FALSE, FALSE, sizeof(FieldSnapshot));
  g_array_set_clear_func(trainer->snapshots, clear_snapshot);
  trainer_reset_best_model(trainer);
  PetscCall(collocation_evaluate(trainer->validation, &first, nullptr));
  trainer->clock = first.clock;
  if (!trainer->archive) PetscFunctionReturn(0);
  trainer_serialize_state(trainer, trainer->archive);
  PetscCall(state_archive_check(trainer->archive, trainer->run->context->comm));
  PetscFunctionReturn(0);
}

void trainer_clear(Trainer *trainer) {
  g_clear_pointer(&trainer->archive, state_archive_destroy);
  g_clear_pointer(&trainer->misfits, g_free);
  g_clear_pointer(&trainer->validation, collocation_destroy);
  g_clear_pointer(&trainer->weights, g_free);
  g_clear_pointer(&trainer->snapshots, g_array_unref);
}

PetscErrorCode training_run_solve_reference(const TrainingRun *run, const Ansatz *ansatz, double equation_residual,
                                            double error) {
  const double min_tolerance = fmin(TRAINER.min_reference_tolerance, run->context->tolerance / 2);
  const double tolerance = fmin(fmax(error / TRAINER.reference_margin, min_tolerance), TRAINER.max_reference_tolerance);
  const bool is_good_guess =
      equation_residual <= MAX_SOLUTION_RESIDUAL && !problem_allows_time_windows(run->context->problem);
  return reference_solution_solve(run->reference, is_good_guess ? ansatz : nullptr, tolerance,
                                  fmax(TRAINER.min_reference_seconds, MPI_Wtime() - run->start_time));
}

// The apparent error only decides when to compute the reference solution. A distance below the reference's own error
// cannot be verified. If the reference had no time, a restart decides.
static PetscErrorCode test_tolerance(Trainer *trainer) {
  const ReferenceSolution *reference = trainer->run->reference;
  const double tolerance = trainer->run->context->tolerance;
  double distance = 0;
  StopFlags flags;
  PetscFunctionBeginUser;
  if (!(trainer->apparent_error <= trainer->tolerance && trainer->equation_residual <= MAX_SOLUTION_RESIDUAL))
    PetscFunctionReturn(0);
  PetscCall(training_run_solve_reference(trainer->run, trainer->ansatz, trainer->equation_residual, tolerance));
  PetscCall(context_poll_stop_flags(trainer->run->context, &flags));
  if (flags.deadline_exceeded && !reference_solution_exists(reference) && trainer->run->is_verified)
    PetscFunctionReturn(0);
  if (reference_solution_exists(reference))
    PetscCall(reference_solution_compute_distance(reference, 1, &trainer->formulation,
                                                  (const Ansatz *const *)&trainer->ansatz, &distance));
  if (!(distance > fmax(tolerance - reference->error_estimate, reference->error_estimate)))
    trainer->stop_reason = TRAINING_COMPLETE;
  PetscFunctionReturn(0);
}

// The best model's residual is recomputed with the data weights of the next steps.
static void update_data_weights(Trainer *trainer) {
  if (data_update_weights(trainer->formulation, trainer->equation_residual, trainer->misfits) &&
      isnan(trainer->tolerance))
    trainer->stop_reason = TRAINING_COMPLETE;
  trainer->residual =
      sqrt(pow(trainer->equation_residual, 2) + data_compute_loss(trainer->formulation, trainer->misfits));
}

// Values that each rank computes for itself are broadcast, since different CPUs round differently.
PetscErrorCode trainer_validate(Trainer *trainer, Loss training_loss) {
  const int fields = trainer->formulation->problem->field_count;
  g_autofree double *misfits = g_new(double, fields);
  Loss validation_loss;
  PetscFunctionBeginUser;
  PetscCall(collocation_evaluate(trainer->validation, &validation_loss, nullptr));
  data_compute_misfits(trainer->formulation, trainer->ansatz, misfits);
  PetscCallMPI(MPI_Bcast(misfits, fields, MPI_DOUBLE, 0, trainer->run->context->comm));
  const double residual = sqrt(loss_get_total(validation_loss) + data_compute_loss(trainer->formulation, misfits));
  trainer->clock = validation_loss.clock;
  if (residual < trainer->residual) {
    trainer->residual = residual, trainer->equation_residual = sqrt(loss_get_total(validation_loss));
    PetscCall(PetscArraycpy(trainer->misfits, misfits, fields));
    trainer->loss = loss_get_total(training_loss);
    store_best_weights(trainer);
    update_apparent_error(trainer);
    PetscCallMPI(MPI_Bcast(&trainer->apparent_error, 1, MPI_DOUBLE, 0, trainer->run->context->comm));
    PetscCall(test_tolerance(trainer));
  }
  if (isfinite(residual + loss_get_total(training_loss))) add_history_row(trainer, training_loss, residual);
  if (trainer->formulation->problem->data) update_data_weights(trainer);
  context_show_progress(trainer->run->context,
                        "window %d, step %" PRId64 ", %d weights: loss %.2e, validation residual %.2e",
                        trainer->run->window + 1, trainer->run->iterations,
                        ansatz_count_weights(trainer->ansatz, ansatz_get_all_networks(trainer->ansatz)),
                        loss_get_total(training_loss), trainer->residual);
  PetscFunctionReturn(0);
}

void trainer_restore_best_weights(Trainer *trainer) {
  ansatz_set_weights(trainer->ansatz, ansatz_get_all_networks(trainer->ansatz), trainer->weights);
}

void trainer_widen_networks(Trainer *trainer, NetworkShape shape) {
  trainer_restore_best_weights(trainer);
  collocation_destroy(trainer->validation);
  formulation_widen_networks(trainer->formulation, trainer->ansatz, shape);
  create_validation_set(trainer);
  store_best_weights(trainer);
}

// Checkpoints

static void serialize_snapshots(const Trainer *trainer, StateArchive *archive) {
  const int fields = trainer->formulation->problem->field_count,
            points = get_statistics_point_set(trainer->formulation->box).total;
  int count = (int)trainer->snapshots->len;
  state_archive_serialize_int(archive, "milestones", &count);
  for (int i = 0; i < count; i++) {
    if (state_archive_is_loading(archive))
      g_array_append_vals(trainer->snapshots, &(FieldSnapshot){NAN, rows_create(fields, points)}, 1);
    FieldSnapshot *snapshot = &g_array_index(trainer->snapshots, FieldSnapshot, i);
    state_archive_serialize_double(archive, "milestone_residual", &snapshot->residual);
    for (int f = 0; f < fields; f++)
      state_archive_serialize_doubles(archive, "milestone_field", points, snapshot->values[f]);
  }
}

void trainer_serialize_state(Trainer *trainer, StateArchive *archive) {
  const Formulation *formulation = trainer->formulation;
  int stage = trainer->stage;
  state_archive_serialize_int(archive, "stage", &stage);
  trainer->stage = stage;
  state_archive_serialize_doubles(archive, "best_weights",
                                  ansatz_count_weights(trainer->ansatz, ansatz_get_all_networks(trainer->ansatz)),
                                  trainer->weights);
  state_archive_serialize_double(archive, "residual", &trainer->residual);
  state_archive_serialize_double(archive, "defect", &trainer->equation_residual);
  state_archive_serialize_doubles(archive, "misfits", formulation->problem->field_count, trainer->misfits);
  state_archive_serialize_double(archive, "loss", &trainer->loss);
  state_archive_serialize_double(archive, "estimate", &trainer->apparent_error);
  serialize_snapshots(trainer, archive);
  for (guint i = 0; i < formulation->blocks->len; i++)
    if (formulation_get_block(formulation, i)->role == ROLE_DATA)
      state_archive_serialize_double(archive, "gain", &formulation_get_block(formulation, i)->data_weight);
}

bool trainer_enter_stage(Trainer *trainer, TrainingStage stage) {
  if (!trainer_is_running(trainer) || stage < trainer->stage) return false;
  trainer->stage = stage;
  return true;
}

PetscErrorCode trainer_resume_stage(Trainer *trainer, StateSerializer serialize_stage, void *stage) {
  g_autoptr(StateArchive) archive = g_steal_pointer(&trainer->archive);
  PetscFunctionBeginUser;
  if (!archive) PetscFunctionReturn(0);
  PetscCall(serialize_stage(stage, archive));
  PetscCall(state_archive_check(archive, trainer->run->context->comm));
  PetscFunctionReturn(0);
}

PetscErrorCode trainer_poll_and_checkpoint(Trainer *trainer, StateSerializer serialize_stage, void *stage) {
  const TrainingRun *run = trainer->run;
  StopFlags flags = {};
  PetscFunctionBeginUser;
  if (trainer_is_running(trainer)) PetscCall(context_poll_stop_flags(run->context, &flags));
  if (flags.signal_received) trainer->stop_reason = TRAINING_SIGNALLED;
  if (flags.checkpoint_due || trainer_is_interrupted(trainer))
    PetscCall(run->write_checkpoint(run->data, trainer, serialize_stage, stage));
  PetscFunctionReturn(0);
}
