// The error of each level is estimated from its distance to the previous one. An adaptive solve supplies the steps of
// the common refinement loop. A fixed mesh is the last of a short sequence of coarsened meshes.
#include "methods/fem/adapt/refinement.h"

#include <math.h>

#include "methods/fem/adapt/controller.h"
#include "methods/fem/adapt/error_estimator.h"
#include "methods/fem/adapt/mesh_refinement.h"
#include "methods/fem/checkpoint.h"
#include "methods/fem/solver/level_solver.h"

static constexpr int COARSE_LEVEL_COUNT = 2;  // before a fixed mesh: two distances give an observed convergence rate

// One level

typedef struct {
  const FemRefinement *refinement;
  const FemLevel *resumed;  // refinement->last as a checkpoint stored it, or nullptr
} FemLevelSolve;

static PetscErrorCode write_partial_level(const void *data, MPI_Comm comm) {
  const FemRefinement *refinement = data;
  return fem_checkpoint_write(refinement, comm, refinement->last);
}

static PetscErrorCode solve_and_estimate(MPI_Comm comm, const void *data) {
  const FemLevelSolve *solve = data;
  const FemRefinement *refinement = solve->refinement;
  const FemLevel *level = refinement->last, *coarser = refinement->solved;
  FemSolveInputs inputs = {.options = refinement->options,
                           .discretisation = &level->discretisation,
                           .model = level->model,
                           .statistics = &level->results->statistics,
                           .write_checkpoint = write_partial_level,
                           .checkpoint_context = refinement};
  if (solve->resumed) inputs.resumed = solve->resumed->model, *inputs.statistics = solve->resumed->results->statistics;
  fem_controller_set_warm_start(coarser, &inputs);
  PetscCall(level_solver_solve(comm, &inputs));
  return coarser && fem_level_is_solved(level) ? fem_estimate_error(comm, refinement->options, level, coarser) : 0;
}

static PetscErrorCode log_level(const SolveContext *context, const FemLevelResults *results) {
  const FemStatistics *statistics = &results->statistics;
  context_show_progress(context, "%" PRId64 " unknowns, estimated error %.1e", statistics->unknowns, results->estimate);
  return PetscInfo(nullptr, "%d unknowns, %d steps, %d iterations, %.3g s: distance %.2e, estimate %.2e %s\n",
                   (int)statistics->unknowns, (int)statistics->steps, (int)statistics->iterations,
                   results->time.elapsed_seconds, results->distance, results->estimate, statistics->message);
}

// Solves on `discretisation`, and takes ownership of it. If refinement->next has frames, the solve continues from them.
static PetscErrorCode solve_discretisation(FemRefinement *refinement, FemDiscretisation discretisation) {
  const SolveContext *context = &refinement->options->context;
  const FemLevel *next = refinement->next;
  FemLevel *level = fem_level_create(refinement, discretisation);
  FemLevelSolve solve = {refinement, next && next->model->frames->len ? next : nullptr};
  fem_level_assign(&refinement->last, nullptr);
  refinement->last = level;
  PetscCall(context_run_on_subcommunicator(context, level->rank_count, solve_and_estimate, &solve,
                                           &level->results->time,
                                           sizeof(FemLevelResults) + level->value_count * sizeof(double)));
  fem_level_assign(&refinement->next, nullptr);
  refinement->loop.interrupted = level->results->statistics.status == FEM_TIMED_OUT;
  PetscCall(fem_model_broadcast_metadata(level->model));
  fem_refinement_record_level(refinement);
  return log_level(context, level->results);
}

// A fixed mesh

// Solves on up to `coarse_count` coarsenings of `discretisation` and then on that, which it takes ownership of. The
// first `skip_count` levels are skipped, because the checkpoint of a restart has them.
static PetscErrorCode solve_hierarchy(FemRefinement *refinement, FemDiscretisation discretisation, int coarse_count,
                                      int *skip_count) {
  FemDiscretisation coarse;
  if (coarse_count > 0 && discretisation_coarsen(refinement->options, &discretisation, &coarse))
    PetscCall(solve_hierarchy(refinement, coarse, coarse_count - 1, skip_count));
  if ((*skip_count)-- <= 0 && !fem_level_is_aborted(refinement->last))
    return solve_discretisation(refinement, discretisation);
  discretisation_clear(&discretisation);
  return 0;
}

static void check_fixed_mesh(FemRefinement *refinement) {
  RefinementLoop *loop = &refinement->loop;
  const FemLevel *last = refinement->last;
  bool needs_estimate = !isnan(loop->context->tolerance) || fem_refinement_count_levels(refinement) > 1;
  if (!fem_level_is_solved(last)) {
    refinement_loop_fail(loop, "%s%s", last->results->statistics.message,
                         refinement->best == last ? "" : "; the result is that of a coarser mesh");
  } else if (last->results->statistics.unmatched_term >= 0) {
    refinement_loop_fail(loop, "the mesh is too coarse");
    fem_describe_warning(last, loop->reason);
  } else if (isnan(last->results->estimate) && needs_estimate) {
    refinement_loop_fail(loop, "the mesh was solved, but its error is unknown, since no coarser one could be");
  } else if (refinement_loop_reject_estimate(loop, last->results->estimate)) {
    fem_describe_warning(last, loop->reason);
  }
}

static PetscErrorCode solve_fixed_mesh(FemRefinement *refinement) {
  const FemOptions *options = refinement->options;
  int skip_count = fem_refinement_count_levels(refinement);
  PetscCall(solve_hierarchy(refinement, discretisation_create_initial(options),
                            options->estimates_error ? COARSE_LEVEL_COUNT : 0, &skip_count));
  PetscCheck(refinement->last, options->context.comm, PETSC_ERR_FILE_UNEXPECTED, "the checkpoint is damaged");
  if (!fem_level_is_aborted(refinement->last)) fem_level_assign(&refinement->best, refinement->last);
  check_fixed_mesh(refinement);
  return 0;
}

// The steps of the refinement loop

static PetscErrorCode solve_level(void *state) {
  FemRefinement *refinement = state;
  return solve_discretisation(refinement, refinement->next ? discretisation_copy(&refinement->next->discretisation)
                                                           : discretisation_create_initial(refinement->options));
}

static bool is_converged(const void *state) {
  const FemRefinement *refinement = state;
  return refinement->last && refinement->last->results->estimate <= refinement->options->tolerance;
}

static void select_next_level(void *state) { fem_controller_select_next_level(state); }

// A level that timed out has written its own checkpoint, with its partial solution.
static PetscErrorCode write_checkpoint(void *state) {
  const FemRefinement *refinement = state;
  if (refinement->last->results->statistics.status == FEM_TIMED_OUT) return 0;
  return fem_checkpoint_write(refinement, refinement->options->context.comm, refinement->next);
}

// If no level is resolved, one that diverged shows best where the solution fails.
static double select_result(void *state, GString *reason) {
  FemRefinement *refinement = state;
  if (refinement->last->results->statistics.status == FEM_DIVERGED &&
      !(refinement->best->results->estimate < UNRESOLVED_ERROR))
    fem_level_assign(&refinement->best, refinement->last);
  fem_describe_warning(refinement->best, reason);
  return refinement->best->results->estimate;
}

static const RefinementOperations OPERATIONS = {solve_level, is_converged, select_next_level, write_checkpoint,
                                                select_result};

// The whole solve

static PetscErrorCode check_finite(const FemLevel *level) {
  const FemModel *model = level->model;
  const double *frame = model->frames->pdata[model->frames->len - 1];
  int finite = true;
  for (int i = 0; i < model->mesh->dof_count; i++) finite &= isfinite(frame[i]);
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, &finite, 1, MPI_INT, MPI_LAND, model->comm));
  PetscCheck(finite, model->comm, PETSC_ERR_FP, "%s", level->results->statistics.message);
  return 0;
}

PetscErrorCode fem_refinement_solve(FemRefinement *refinement, Solution *solution) {
  const FemOptions *options = refinement->options;
  PetscCall(options->fixed_mesh ? solve_fixed_mesh(refinement)
                                : refinement_loop_run(&refinement->loop, &OPERATIONS, refinement, options->tolerance));
  PetscCall(check_finite(refinement->best));
  if (options->stage_count && !fem_level_is_solved(refinement->best))
    g_string_append(refinement->loop.reason, "; the result holds the last state from there on");
  *solution = fem_refinement_get_solution(refinement, refinement->best);
  g_array_ref(refinement->history);
  refinement->best->model = nullptr;
  return 0;
}
