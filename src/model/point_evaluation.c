#include "model/point_evaluation.h"

#include <math.h>

#include "model/policy_simulation.h"
#include "parallel/broadcast.h"
#include "problem/domain.h"

constexpr int TRAJECTORY_SAMPLE_PATHS = 400;

// A model requires the same points on all ranks, so each rank in turn broadcasts its own.
PetscErrorCode model_evaluate_local_points(MPI_Comm comm, const Problem *problem, Model model, int expression_count,
                                           const Expr *expressions, size_t count, const double *points,
                                           double *values) {
  g_autoptr(ModelEvaluator) evaluator = model_evaluator_create(comm, problem, model, expression_count, expressions);
  int rank, rank_count, capacity = model_evaluator_get_capacity(evaluator);
  g_autofree double *received = g_new(double, (size_t)capacity * problem->axis_count);
  PetscCallMPI(MPI_Comm_rank(comm, &rank));
  PetscCallMPI(MPI_Comm_size(comm, &rank_count));
  for (int sender = 0; sender < rank_count; sender++) {
    int64_t sender_count = (int64_t)count;
    PetscCallMPI(MPI_Bcast(&sender_count, 1, MPI_INT64_T, sender, comm));
    for (int64_t first = 0; first < sender_count; first += capacity) {
      int size = (int)MIN(capacity, sender_count - first);
      double *batch = rank == sender ? (double *)points + first * problem->axis_count : received;
      const double *batch_values;
      PetscCallMPI(MPI_Bcast(batch, size * problem->axis_count, MPI_DOUBLE, sender, comm));
      PetscCall(model_evaluator_evaluate_batch(evaluator, size, batch, &batch_values));
      for (size_t e = 0; rank == sender && e < (size_t)expression_count; e++)
        memcpy(values + e * count + first, batch_values + e * size, size * sizeof *values);
    }
  }
  return 0;
}

PetscErrorCode model_evaluate_local_fields(MPI_Comm comm, const Problem *problem, Model model, size_t count,
                                           const double *points, double *values) {
  g_autofree Expr *fields = g_new(Expr, problem->field_count);
  for (int field = 0; field < problem->field_count; field++) fields[field] = field_get_expression(problem, field);
  return model_evaluate_local_points(comm, problem, model, problem->field_count, fields, count, points, values);
}

static int find_next_prime(int number) {
  for (;;) {
    number++;
    int divisor = 2;
    while (divisor * divisor <= number && number % divisor) divisor++;
    if (divisor * divisor > number) return number;
  }
}

// Richtmyer's sequence: coordinate j of point i is the fractional part of i sqrt(p_j), with p_j the j-th prime.
void quasirandom_fill_points(const Problem *problem, int first, int count, double *points) {
  for (int j = 0, prime = 2; j < problem->axis_count; j++, prime = find_next_prime(prime)) {
    const Axis *axis = &problem->axes[j];
    for (int i = 0; i < count; i++) {
      double fraction = fmod((first + i + 1) * sqrt(prime), 1);
      points[(size_t)i * problem->axis_count + j] = axis->low + (axis->high - axis->low) * fraction;
    }
  }
}

WeightedPoints weighted_points_sample_domain(MPI_Comm comm, const Problem *problem, int count) {
  size_t local_count = is_root(comm) ? count : 0;
  size_t axis_count = problem->axis_count;
  WeightedPoints samples = {0, g_new(double, local_count *axis_count), g_new(double, local_count)};
  quasirandom_fill_points(problem, 0, (int)local_count, samples.points);
  g_autofree bool *inside = domain_contains_points(problem, local_count, samples.points);
  for (size_t i = 0; i < local_count; i++) {
    if (!inside[i]) continue;
    memmove(samples.points + samples.count * axis_count, samples.points + i * axis_count, axis_count * sizeof(double));
    samples.weights[samples.count++] = 1;
  }
  return samples;
}

PetscErrorCode weighted_points_sample_trajectories(MPI_Comm comm, const Problem *problem, Model model,
                                                   WeightedPoints *samples) {
  size_t max_count = (size_t)(TRAJECTORY_SAMPLE_STEPS + 1) * TRAJECTORY_SAMPLE_PATHS, axis_count = problem->axis_count;
  g_autofree double *trace = g_new0(double, max_count *axis_count);
  g_autofree PathCost *costs = g_new(PathCost, TRAJECTORY_SAMPLE_PATHS);
  SimulationOptions options = {.stream.purpose = NOISE_FOR_REFERENCE,
                               .path_count = TRAJECTORY_SAMPLE_PATHS,
                               .step_count = TRAJECTORY_SAMPLE_STEPS,
                               .noise_scale = 1,
                               .random_start = true};
  *samples = (WeightedPoints){0, g_new(double, max_count *axis_count), g_new(double, max_count)};
  PetscCall(model_simulate_paths(problem, model, options, costs, trace));
  for (size_t i = 0; i < max_count && is_root(comm); i++) {
    bool inside = true;
    for (size_t axis = 0; axis < axis_count; axis++) {
      double coordinate = axis_wrap_coordinate(
          &problem->axes[axis], trace[(i / TRAJECTORY_SAMPLE_PATHS * axis_count + axis) * TRAJECTORY_SAMPLE_PATHS +
                                      i % TRAJECTORY_SAMPLE_PATHS]);
      samples->points[samples->count * axis_count + axis] = coordinate;
      inside &= coordinate >= problem->axes[axis].low && coordinate <= problem->axes[axis].high;
    }
    if (inside) samples->weights[samples->count++] = 1;
  }
  return 0;
}
