#include "network/cpu/residual_evaluator.h"

#include <string.h>

#include "base/rows.h"

// For a program without networks.
constexpr int DEFAULT_CAPACITY = 256;

struct ResidualEvaluator {
  const ResidualProgram *program;
  int use_count, capacity;
  int count;                    // of the points of the latest run
  JetPropagator **propagators;  // [use]
  double **results, **leaves, **adjoints;
  const double **arguments;    // the rows of the data, then the leaves
  const double **seeds;        // [leaf] rows of adjoints, or nullptr for zero
  const double **coordinates;  // of one chunk
};

ResidualEvaluator *residual_evaluator_create(const ResidualProgram *program) {
  const int use_count = (int)program->uses->len;
  JetPropagator **propagators = g_new(JetPropagator *, use_count);
  int capacity = use_count > 0 ? INT_MAX : DEFAULT_CAPACITY;
  for (int i = 0; i < use_count; i++) {
    const NetworkUse *use = residual_program_get_use(program, i);
    propagators[i] = propagator_create(use->network, use->jet, use->spans);
    capacity = MIN(capacity, propagator_get_capacity(propagators[i]));
  }
  ResidualEvaluator *evaluator = g_new(ResidualEvaluator, 1);
  *evaluator = (ResidualEvaluator){.program = program,
                                   .use_count = use_count,
                                   .capacity = capacity,
                                   .propagators = propagators,
                                   .results = rows_create(program->result_count, capacity),
                                   .leaves = rows_create(program->leaf_count, capacity),
                                   .adjoints = rows_create(program->leaf_count, capacity),
                                   .arguments = g_new(const double *, program->data_count + program->leaf_count),
                                   .seeds = g_new(const double *, program->leaf_count),
                                   .coordinates = g_new(const double *, program->coordinate_count)};
  for (int i = 0; i < program->leaf_count; i++) evaluator->arguments[program->data_count + i] = evaluator->leaves[i];
  return evaluator;
}

void residual_evaluator_destroy(ResidualEvaluator *evaluator) {
  if (!evaluator) return;
  for (int i = 0; i < evaluator->use_count; i++) propagator_destroy(evaluator->propagators[i]);
  g_free(evaluator->propagators);
  g_free(evaluator->results);
  g_free(evaluator->leaves);
  g_free(evaluator->adjoints);
  g_free(evaluator->arguments);
  g_free(evaluator->seeds);
  g_free(evaluator->coordinates);
  g_free(evaluator);
}

int residual_evaluator_get_capacity(const ResidualEvaluator *evaluator) { return evaluator->capacity; }

size_t residual_evaluator_get_data_length(const ResidualEvaluator *evaluator) {
  return (size_t)evaluator->program->data_count * evaluator->capacity;
}

static void bind_data(ResidualEvaluator *evaluator, const double *data) {
  for (int row = 0; row < evaluator->program->data_count; row++)
    evaluator->arguments[row] = data + row * evaluator->capacity;
}

void residual_evaluator_compute_data(ResidualEvaluator *evaluator, int first, int count, double *const *coordinates,
                                     double *data) {
  const ResidualProgram *program = evaluator->program;
  for (int axis = 0; axis < program->coordinate_count; axis++) evaluator->coordinates[axis] = coordinates[axis] + first;
  bind_data(evaluator, data);
  program_run(program->data, count, evaluator->coordinates, (double *const *)evaluator->arguments);
}

const double *const *residual_evaluator_run(ResidualEvaluator *evaluator, int count, const double *data,
                                            bool with_derivatives) {
  const ResidualProgram *program = evaluator->program;
  evaluator->count = count;
  bind_data(evaluator, data);
  for (int i = 0; i < evaluator->use_count; i++) {
    const NetworkUse *use = residual_program_get_use(program, i);
    propagator_run_forward(evaluator->propagators[i], count, evaluator->arguments + use->first_input,
                           evaluator->leaves + use->first_leaf);
  }
  for (int leaf = program->first_unknown; leaf < program->leaf_count; leaf++)
    for (int i = 0; i < count; i++) evaluator->leaves[leaf][i] = program->unknowns[leaf - program->first_unknown];
  program_run(with_derivatives ? program->linearisation : program->residuals, count,
              evaluator->arguments + program->first_argument, evaluator->results);
  return (const double *const *)evaluator->results;
}

// Returns ∂residual/∂leaf at the points, or nullptr if it is zero.
static const double *get_partial(const ResidualEvaluator *evaluator, int residual, int leaf) {
  const int index = evaluator->program->partial_indices[residual * evaluator->program->leaf_count + leaf];
  return index < 0 ? nullptr : evaluator->results[index];
}

// Returns Σ 2 residual ∂residual/∂leaf at the points, or nullptr if it is zero.
static const double *differentiate_squares(ResidualEvaluator *evaluator, int leaf) {
  double *restrict adjoint = evaluator->adjoints[leaf];
  bool has_terms = false;
  for (int residual = 0; residual < evaluator->program->residual_count; residual++) {
    const double *partial = get_partial(evaluator, residual, leaf), *value = evaluator->results[residual];
    if (!partial) continue;
    for (int i = 0; i < evaluator->count; i++) adjoint[i] = (has_terms ? adjoint[i] : 0) + 2 * value[i] * partial[i];
    has_terms = true;
  }
  return has_terms ? adjoint : nullptr;
}

static void seed_adjoints(ResidualEvaluator *evaluator, int residual) {
  for (int leaf = 0; leaf < evaluator->program->leaf_count; leaf++)
    evaluator->seeds[leaf] =
        residual < 0 ? differentiate_squares(evaluator, leaf) : get_partial(evaluator, residual, leaf);
}

void residual_evaluator_add_gradient(ResidualEvaluator *evaluator, int residual, double *gradient) {
  const ResidualProgram *program = evaluator->program;
  seed_adjoints(evaluator, residual);
  for (int i = 0; i < evaluator->use_count; i++) {
    const NetworkUse *use = residual_program_get_use(program, i);
    if (use->weight_offset >= 0)
      propagator_run_backward(evaluator->propagators[i], evaluator->seeds + use->first_leaf,
                              gradient + use->weight_offset, nullptr);
  }
  for (int k = 0; k < program->trained_unknown_count; k++) {
    const double *seed = evaluator->seeds[program->first_unknown + k];
    for (int i = 0; seed && i < evaluator->count; i++) gradient[program->trained_weight_count + k] += seed[i];
  }
}

void residual_evaluator_compute_jacobian(ResidualEvaluator *evaluator, int residual, size_t stride, double *jacobian) {
  const ResidualProgram *program = evaluator->program;
  const int cleared_count = residual_program_uses_all_networks(program) ? 0 : program->trained_weight_count;
  for (int weight = 0; weight < cleared_count; weight++)
    memset(jacobian + weight * stride, 0, evaluator->count * sizeof *jacobian);
  seed_adjoints(evaluator, residual);
  for (int i = 0; i < evaluator->use_count; i++) {
    const NetworkUse *use = residual_program_get_use(program, i);
    if (use->weight_offset >= 0)
      propagator_compute_jacobian(evaluator->propagators[i], evaluator->seeds + use->first_leaf,
                                  !residual_program_is_first_use(program, i), stride,
                                  jacobian + use->weight_offset * stride);
  }
  for (int k = 0; k < program->trained_unknown_count; k++) {
    const double *seed = evaluator->seeds[program->first_unknown + k];
    for (int i = 0; i < evaluator->count; i++)
      jacobian[(program->trained_weight_count + k) * stride + i] = seed ? seed[i] : 0;
  }
}

void residual_program_evaluate(const ResidualProgram *program, int count, double *const *coordinates,
                               double *const *residuals) {
  g_autoptr(ResidualEvaluator) evaluator = residual_evaluator_create(program);
  g_autofree double *data = g_new(double, residual_evaluator_get_data_length(evaluator));
  for (int first = 0; first < count; first += evaluator->capacity) {
    const int length = MIN(evaluator->capacity, count - first);
    residual_evaluator_compute_data(evaluator, first, length, coordinates, data);
    const double *const *results = residual_evaluator_run(evaluator, length, data, false);
    for (int r = 0; r < program->residual_count; r++)
      memcpy(residuals[r] + first, results[r], length * sizeof **results);
  }
}
