#include "methods/pinn/loss/collocation.h"

#include "methods/pinn/loss/constraints.h"
#include "methods/pinn/loss/importance_sampling.h"
#include "parallel/broadcast.h"
#include "solvers/lapack.h"

// An error in a condition passes straight into the solution, whereas the equation smooths the high frequencies of which
// its own residual consists. So scaled conditions have a larger weight.
constexpr double CONDITION_WEIGHT = 10;
constexpr int LOSS_LENGTH = sizeof(Loss) / sizeof(double);

// The points of one residual block. A point's weight is a last coordinate, by which the residuals are multiplied.
typedef struct {
  const ResidualBlock *block;
  int block_index;
  ResidualProgram *program;
  PointSet set;
  LocalRange range;
} PointGroup;

struct Collocation {
  MPI_Comm comm;
  Gpu *gpu;
  NetworkRange trained;
  int weight_count, group_count;
  PointGroup *groups;
  ResidualBatch *batch;
  ConstraintRows *constraints;  // on rank 0 alone, whose rows end with theirs
  double *objectives;           // [MAX_QUEUED_STEPS][group_count + 1]
  double *sums;                 // a Loss, then the gradient
  int queued_count;
  StepReport report;  // of a step that was not queued
};

// Creation

static bool contributes_to_loss(const Formulation *formulation, const ResidualBlock *block, LossKind kind) {
  switch (kind) {
    case LOSS_KIND_VALIDATION:
      return block->role == ROLE_PENALTY || block->role == ROLE_BOUNDARY_NETWORK || block->role == ROLE_CONSTRAINTS;
    case LOSS_KIND_MAIN:
      return block->role == ROLE_PENALTY || block->role == ROLE_DATA || block->role == ROLE_CONSTRAINTS;
    case LOSS_KIND_BOUNDARY:
      return block->role == ROLE_BOUNDARY_NETWORK;
    default:
      if (block->role == ROLE_DATA)
        return formulation->initial_guesses[block->field] == EXPR_NONE && problem_has_equations(formulation->problem);
      return block->role == ROLE_INITIAL_GUESS || (formulation->options->is_classic && block->kind == TERM_INITIAL);
  }
}

static double get_term_weight(const PinnOptions *options, TermKind term, LossKind kind) {
  if (term == TERM_EQUATION) return 1;
  const double option =
      term == TERM_INITIAL || term == TERM_TERMINAL ? options->initial_weight : options->boundary_weight;
  return (options->is_classic ? 1 : CONDITION_WEIGHT) * (kind == LOSS_KIND_VALIDATION ? 1 : option);
}

static void add_block(Collocation *collocation, const Formulation *formulation, const Ansatz *ansatz, LossKind kind,
                      int block_index) {
  Graph *graph = formulation->problem->graph;
  const ResidualBlock *block = formulation_get_block(formulation, block_index);
  const bool is_scaled = kind == LOSS_KIND_VALIDATION || !formulation->options->is_classic;
  const double block_weight =
      block->role == ROLE_DATA ? 1
                               : sqrt(block->loss_fraction * get_term_weight(formulation->options, block->kind, kind));
  if (block->role == ROLE_CONSTRAINTS) {
    if (is_root(collocation->comm))
      collocation->constraints =
          constraint_rows_create(formulation, block, block_weight, ansatz, collocation->trained, collocation->gpu);
    return;
  }
  g_autofree Expr *residuals = g_new(Expr, block->residuals->len);
  for (guint r = 0; r < block->residuals->len; r++) {
    const double factor = block_weight * (is_scaled ? g_array_index(block->residual_scales, double, r) : 1);
    const Expr weight = expr_multiply(graph, expr_constant(graph, factor),
                                      expr_axis(graph, sampling_domain_count_coordinates(block->region)));
    residuals[r] = expr_multiply(graph, weight, g_array_index(block->residuals, Expr, r));
  }
  collocation->groups[collocation->group_count++] = (PointGroup){
      .block = block,
      .block_index = block_index,
      .program = ansatz_compile_residuals(ansatz, block->second_site, collocation->trained,
                                          block->region.point_list.extra_count + 1, block->residuals->len, residuals)};
}

// B vanishes where A is trained, so N need not be evaluated there. The caller frees the result.
static Expr *remove_main_networks(const Ansatz *ansatz) {
  const Problem *problem = ansatz->problem;
  Expr *fields = g_new(Expr, problem->field_count);
  for (int f = 0; f < problem->field_count; f++)
    fields[f] = expr_substitute(problem->graph, ansatz->fields[f], 1, &(Expr){ansatz_get_output(problem, f)},
                                &(Expr){expr_constant(problem->graph, 0)});
  return fields;
}

static int count_block_points(const ResidualBlock *block, PointCounts counts) {
  if (sampling_domain_count_points(block->region) > 0) return sampling_domain_count_points(block->region);
  const int term_count = block->kind == TERM_EQUATION                                ? counts.interior
                         : block->kind == TERM_BOUNDARY || block->kind == TERM_POINT ? counts.boundary
                                                                                     : counts.initial;
  return MAX(1, (int)round(block->point_fraction * term_count));
}

static void sample_domain(const void *domain, PointSet set, int first, int count, double *const *coordinates) {
  sampling_domain_sample(*(const SamplingDomain *)domain, set, first, count, coordinates);
}

static void create_batch(Collocation *collocation, const Ansatz *ansatz, PointCounts expected_counts) {
  g_autofree ResidualGroup *groups = g_new(ResidualGroup, collocation->group_count);
  for (int i = 0; i < collocation->group_count; i++) {
    const SamplingDomain *domain = &collocation->groups[i].block->region;
    groups[i] = (ResidualGroup){
        collocation->groups[i].program, sample_domain, domain, sampling_domain_describe_box(*domain),
        count_block_points(collocation->groups[i].block, expected_counts) / comm_get_size(collocation->comm)};
  }
  collocation->batch = device_create_residual_batch(
      collocation->gpu, ansatz_describe_batch(ansatz, collocation->trained, collocation->group_count, groups));
  for (int i = 0; i < collocation->group_count; i++) g_free((void *)groups[i].box.axes);
  collocation->objectives = g_new0(double, MAX_QUEUED_STEPS *(collocation->group_count + 1));
  collocation->sums = g_new(double, LOSS_LENGTH + collocation->weight_count);
}

Collocation *collocation_create_on_device(MPI_Comm comm, const Formulation *formulation, const Ansatz *ansatz,
                                          LossKind kind, Gpu *gpu) {
  if (kind == LOSS_KIND_BOUNDARY && !formulation->options->is_coupled) return nullptr;
  const int network_count = ansatz->network_count / (1 + formulation->options->is_coupled);
  const NetworkRange trained = {kind == LOSS_KIND_BOUNDARY ? network_count : 0,
                                kind == LOSS_KIND_VALIDATION ? 0 : network_count};
  g_autoptr(Collocation) collocation = g_new(Collocation, 1);
  *collocation = (Collocation){.comm = comm,
                               .gpu = gpu,
                               .trained = trained,
                               .weight_count = ansatz_count_weights(ansatz, trained),
                               .groups = g_new(PointGroup, formulation->blocks->len)};
  g_autofree Expr *boundary_fields = remove_main_networks(ansatz);
  Ansatz boundary_ansatz = *ansatz;
  boundary_ansatz.fields = boundary_fields;
  for (guint i = 0; i < formulation->blocks->len; i++)
    if (contributes_to_loss(formulation, formulation_get_block(formulation, i), kind))
      add_block(collocation, formulation, kind == LOSS_KIND_BOUNDARY ? &boundary_ansatz : ansatz, kind, i);
  if (collocation->group_count == 0 && kind != LOSS_KIND_VALIDATION) return nullptr;
  create_batch(collocation, ansatz, formulation->options->points);
  return g_steal_pointer(&collocation);
}

Collocation *collocation_create(MPI_Comm comm, const Formulation *formulation, const Ansatz *ansatz, LossKind kind) {
  return collocation_create_on_device(comm, formulation, ansatz, kind, formulation->options->gpu);
}

void collocation_destroy(Collocation *collocation) {
  if (!collocation) return;
  residual_batch_destroy(collocation->batch);
  for (int i = 0; i < collocation->group_count; i++) residual_program_destroy(collocation->groups[i].program);
  constraint_rows_destroy(collocation->constraints);
  g_free(collocation->groups);
  g_free(collocation->objectives);
  g_free(collocation->sums);
  g_free(collocation);
}

NetworkRange collocation_get_networks(const Collocation *collocation) { return collocation->trained; }

// Points

static PointSet get_point_set(const PointGroup *group, PointCounts counts, Sampling sampling, RandomStream stream) {
  stream.purpose += group->block_index * PURPOSE_COUNT;
  return (PointSet){sampling, stream, count_block_points(group->block, counts)};
}

static void sample_group(Collocation *collocation, int index, PointSet set, bool is_reused) {
  PointGroup *group = &collocation->groups[index];
  group->set = set, group->range = partition_get_local_range(collocation->comm, set.total);
  const PointRange range = {set, group->range.first, group->range.count, group->block->data_weight / sqrt(set.total)};
  collocation->batch->operations->sample_points(collocation->batch, index, range, is_reused);
}

void collocation_sample(Collocation *collocation, PointCounts counts, Sampling sampling, RandomStream stream) {
  for (int i = 0; i < collocation->group_count; i++)
    sample_group(collocation, i, get_point_set(&collocation->groups[i], counts, sampling, stream), false);
}

void collocation_sample_fixed(Collocation *collocation, PointCounts counts, Sampling sampling, RandomStream stream) {
  for (int i = 0; i < collocation->group_count; i++)
    sample_group(collocation, i, get_point_set(&collocation->groups[i], counts, sampling, stream), true);
}

static PetscErrorCode sample_group_adaptively(Collocation *collocation, int index, PointSet set) {
  PointGroup *group = &collocation->groups[index];
  ResidualBatch *batch = collocation->batch;
  const PointSet pool = importance_sampling_get_pool(set);
  const LocalRange range = partition_get_local_range(collocation->comm, set.total);
  g_autofree double *point_losses = g_new0(double, pool.total);
  g_autofree double **coordinates = rows_create(group->program->coordinate_count, range.count);
  PetscFunctionBeginUser;
  sample_group(collocation, index, pool, false);
  batch->operations->compute_point_losses(batch, index, point_losses + group->range.first);
  PetscCall(device_check_failure(collocation->gpu));
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, point_losses, pool.total, MPI_DOUBLE, MPI_SUM, collocation->comm));
  importance_sampling_select(group->block->region, pool, point_losses, set.total, range, coordinates);
  group->set = set, group->range = range;
  batch->operations->set_points(batch, index, range.count, coordinates);
  PetscFunctionReturn(0);
}

PetscErrorCode collocation_sample_adaptively(Collocation *collocation, PointCounts counts, Sampling sampling,
                                             RandomStream stream) {
  PetscFunctionBeginUser;
  for (int i = 0; i < collocation->group_count; i++) {
    const PointSet set = get_point_set(&collocation->groups[i], counts, sampling, stream);
    if (sampling_domain_count_points(collocation->groups[i].block->region) > 0)
      sample_group(collocation, i, set, true);
    else
      PetscCall(sample_group_adaptively(collocation, i, set));
  }
  PetscFunctionReturn(0);
}

// The loss

static Loss sum_objectives(const Collocation *collocation, const double *objectives) {
  Loss loss = {};
  for (int i = 0; i < collocation->group_count; i++) {
    const TermKind term = collocation->groups[i].block->kind;
    *(term == TERM_EQUATION                           ? &loss.equation
      : term == TERM_INITIAL || term == TERM_TERMINAL ? &loss.initial
                                                      : &loss.boundary) += objectives[i];
  }
  return loss;
}

// A rank whose device has failed raises its error before the reduction, so the others never take its numbers for
// results.
PetscErrorCode collocation_evaluate(Collocation *collocation, Loss *loss, const double **gradient) {
  double *local_gradient = gradient ? collocation->sums + LOSS_LENGTH : nullptr;
  PetscFunctionBeginUser;
  collocation->batch->operations->evaluate(collocation->batch, SUM_OF_SQUARES, collocation->objectives, local_gradient);
  *loss = sum_objectives(collocation, collocation->objectives);
  if (collocation->constraints)
    loss->boundary += constraint_rows_compute_loss(collocation->constraints, local_gradient);
  PetscCall(device_check_failure(collocation->gpu));
  loss->clock = is_root(collocation->comm) ? MPI_Wtime() : 0;
  memcpy(collocation->sums, loss, sizeof *loss);
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, collocation->sums, LOSS_LENGTH + (gradient ? collocation->weight_count : 0),
                             MPI_DOUBLE, MPI_SUM, collocation->comm));
  memcpy(loss, collocation->sums, sizeof *loss);
  if (gradient) *gradient = local_gradient;
  PetscFunctionReturn(0);
}

// Optimiser steps

// A step can be queued only if the host has nothing to add to its gradient.
int collocation_get_max_started_steps(const Collocation *collocation) {
  const bool is_local = comm_get_size(collocation->comm) == 1 && !collocation->constraints;
  return collocation->batch->operations->queue_step && is_local ? MAX_QUEUED_STEPS : 1;
}

PetscErrorCode collocation_start_step(Collocation *collocation, Descent descent, double rate) {
  ResidualBatch *batch = collocation->batch;
  const double start_time = MPI_Wtime(), *gradient;
  const PetscBLASInt count = collocation->weight_count, one = 1;
  PetscFunctionBeginUser;
  if (collocation_get_max_started_steps(collocation) > 1) {
    batch->operations->queue_step(batch, descent, rate);
    collocation->queued_count++;
    PetscFunctionReturn(0);
  }
  PetscCall(collocation_evaluate(collocation, &collocation->report.loss, &gradient));
  collocation->report.gradient_seconds = MPI_Wtime() - start_time;
  batch->operations->apply_gradient(batch, descent, rate, gradient);
  collocation->report.squared_gradient_norm = BLASdot_(&count, gradient, &one, gradient, &one);
  PetscFunctionReturn(0);
}

PetscErrorCode collocation_finish_steps(Collocation *collocation, StepReport *reports) {
  PetscFunctionBeginUser;
  reports[0] = collocation->report;
  if (collocation->queued_count > 0)
    collocation->batch->operations->finish_steps(collocation->batch, collocation->objectives);
  const double clock = MPI_Wtime();
  for (int step = 0; step < collocation->queued_count; step++) {
    const double *objectives = collocation->objectives + step * (collocation->group_count + 1);
    reports[step] = (StepReport){sum_objectives(collocation, objectives), objectives[collocation->group_count], NAN};
    reports[step].loss.clock = clock;
  }
  collocation->queued_count = 0;
  PetscCall(device_check_failure(collocation->gpu));
  PetscFunctionReturn(0);
}

// Rows

// For nullptr, the range is empty and starts after all groups.
LocalRange collocation_get_block_rows(const Collocation *collocation, const ResidualBlock *block) {
  LocalRange rows = {};
  for (const PointGroup *group = collocation->groups; group < collocation->groups + collocation->group_count; group++) {
    const int count = group->range.count * group->program->residual_count;
    if (group->block == block) return (LocalRange){rows.first, count};
    rows.first += count;
  }
  return rows;
}

int collocation_count_rows(const Collocation *collocation) {
  return collocation_get_block_rows(collocation, nullptr).first +
         (collocation->constraints ? constraint_rows_get_count(collocation->constraints) : 0);
}

void collocation_compute_rows(Collocation *collocation, int first_row, int row_count, double *residuals, size_t stride,
                              double *jacobian) {
  ResidualBatch *batch = collocation->batch;
  const int first_constraint = collocation_get_block_rows(collocation, nullptr).first - first_row;
  batch->operations->compute_rows(batch, first_row, MIN(row_count, first_constraint), residuals, stride, jacobian);
  if (!collocation->constraints || row_count <= first_constraint) return;
  const int constraint_count = constraint_rows_get_count(collocation->constraints);
  g_autofree double *values = g_new(double, constraint_count);
  g_autofree double **derivatives = rows_create(constraint_count, collocation->weight_count);
  constraint_rows_linearise(collocation->constraints, values, jacobian ? derivatives : nullptr);
  for (int row = MAX(0, first_constraint); row < row_count; row++)
    batch->operations->store_row(batch, values[row - first_constraint], derivatives[row - first_constraint], row,
                                 residuals, stride, jacobian);
}
