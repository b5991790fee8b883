// The integrals use the quadrature of the model's mesh if it has one. Otherwise they use a tensor product of composite
// Gauss-Legendre rules for up to MAX_GRID_AXES axes, and quasi-Monte Carlo for more.
#include "analysis/error_norms.h"

#include <math.h>
#include <petscdt.h>

#include "model/point_evaluation.h"
#include "problem/domain.h"

constexpr int MAX_GRID_AXES = 4;
constexpr int PANEL_POINTS = 7;  // of the Gauss rule on each panel
constexpr int MIN_PANELS = 3;    // along each axis
constexpr int QUASIRANDOM_POINTS = 1 << 14;
constexpr int MIN_MESH_POINTS = 1 << 16;

typedef struct {
  int axis_count, expression_count;
  double *weights[MAX_GRID_AXES];  // along each axis; they sum to 1
  double *sums;                    // [expression_count + 1] the weighted sums of squares, then the sum of the weights
} NormAccumulator;

static void accumulate_squares(NormAccumulator *accumulator, int size, const double *weights, const double *values) {
  for (int e = 0; e < accumulator->expression_count; e++, values += size) {
    double sum = 0;
    for (int i = 0; i < size; i++) sum += weights[i] > 0 ? weights[i] * values[i] * values[i] : 0;
    accumulator->sums[e] += sum;
  }
  for (int i = 0; i < size; i++) accumulator->sums[accumulator->expression_count] += weights[i];
}

static PetscErrorCode accumulate_tile(void *data, const GridTile *tile) {
  NormAccumulator *accumulator = data;
  g_autofree double *weights = g_new(double, tile->size), *factors = g_new(double, tile->size);
  for (int axis = 0; axis < accumulator->axis_count; axis++) {
    const double *axis_weights = accumulator->weights[axis] + tile->offsets[axis];
    grid_broadcast_along_axis(accumulator->axis_count, tile->counts, axis, axis_weights, factors);
    for (int i = 0; i < tile->size; i++) weights[i] = (axis ? weights[i] : tile->inside[i]) * factors[i];
  }
  accumulate_squares(accumulator, tile->size, weights, tile->values);
  return 0;
}

static PetscErrorCode fill_composite_gauss_rule(const Axis *axis, int panel_count, double *coordinates,
                                                double *weights) {
  double nodes[PANEL_POINTS], node_weights[PANEL_POINTS];
  PetscCall(PetscDTGaussQuadrature(PANEL_POINTS, 0, 1, nodes, node_weights));
  for (int panel = 0; panel < panel_count; panel++) {
    for (int i = 0; i < PANEL_POINTS; i++) {
      *coordinates++ = axis->low + (axis->high - axis->low) * (panel + nodes[i]) / panel_count;
      *weights++ = node_weights[i] / panel_count;
    }
  }
  return 0;
}

static PetscErrorCode integrate_on_grid(MPI_Comm comm, const Problem *problem, const Solution *solution,
                                        ModelEvaluator *evaluator, NormAccumulator *accumulator) {
  // Twice the model's resolution also samples the error between its nodes.
  int panel_counts[MAX_GRID_AXES], counts[MAX_GRID_AXES];
  for (int axis = 0; axis < problem->axis_count; axis++) {
    panel_counts[axis] =
        MIN_PANELS + 2 * solution->model.operations->get_resolution(solution->model.data, axis) / PANEL_POINTS;
  }
  double budget = grid_get_point_budget(solution->unknowns) / pow(PANEL_POINTS, problem->axis_count);
  grid_limit_counts(problem->axis_count, panel_counts, MIN_PANELS, budget);

  g_autoptr(GPtrArray) coordinates = g_ptr_array_new_with_free_func(g_free);
  for (int axis = 0; axis < problem->axis_count; axis++) {
    counts[axis] = panel_counts[axis] * PANEL_POINTS;
    double *rule = g_new(double, 2 * counts[axis]);
    g_ptr_array_add(coordinates, rule);
    accumulator->weights[axis] = rule + counts[axis];
    PetscCall(fill_composite_gauss_rule(&problem->axes[axis], panel_counts[axis], rule, accumulator->weights[axis]));
  }
  PetscCall(model_evaluator_visit_tiles(evaluator, (Grid){counts, (const double *const *)coordinates->pdata},
                                        accumulate_tile, accumulator));
  PetscCallMPI(
      MPI_Allreduce(MPI_IN_PLACE, accumulator->sums, accumulator->expression_count + 1, MPI_DOUBLE, MPI_SUM, comm));
  return 0;
}

static PetscErrorCode integrate_quasirandom(const Problem *problem, ModelEvaluator *evaluator,
                                            NormAccumulator *accumulator) {
  int capacity = model_evaluator_get_capacity(evaluator);
  g_autofree double *points = g_new(double, (size_t)capacity * problem->axis_count);
  g_autofree double *weights = g_new(double, capacity);
  for (int first = 0; first < QUASIRANDOM_POINTS; first += capacity) {
    int count = MIN(capacity, QUASIRANDOM_POINTS - first);
    const double *values;
    quasirandom_fill_points(problem, first, count, points);
    g_autofree bool *inside = domain_contains_points(problem, count, points);
    for (int i = 0; i < count; i++) weights[i] = inside[i];
    PetscCall(model_evaluator_evaluate_batch(evaluator, count, points, &values));
    accumulate_squares(accumulator, count, weights, values);
  }
  return 0;
}

static PetscErrorCode integrate_on_mesh(MPI_Comm comm, const Problem *problem, Model model, const Expr *expressions,
                                        NormAccumulator *accumulator) {
  g_auto(WeightedPoints) rule = model.operations->create_quadrature(model.data, MIN_MESH_POINTS);
  g_autofree double *values = g_new(double, rule.count * accumulator->expression_count + 1);
  PetscCall(model_evaluate_local_points(comm, problem, model, accumulator->expression_count, expressions, rule.count,
                                        rule.points, values));
  accumulate_squares(accumulator, (int)rule.count, rule.weights, values);
  PetscCallMPI(
      MPI_Allreduce(MPI_IN_PLACE, accumulator->sums, accumulator->expression_count + 1, MPI_DOUBLE, MPI_SUM, comm));
  return 0;
}

PetscErrorCode error_norms_compute(MPI_Comm comm, const Problem *problem, const Solution *solution, double *errors) {
  g_autofree Expr *expressions = g_new(Expr, 2 * problem->field_count);
  int count = 0;
  for (int field = 0; field < problem->field_count; field++) {
    Expr exact = problem->fields[field].exact;
    if (exact == EXPR_NONE) continue;
    expressions[count++] = expr_subtract(problem->graph, field_get_expression(problem, field), exact);
    expressions[count++] = exact;
  }
  if (count == 0) return 0;

  g_autoptr(ModelEvaluator) evaluator = model_evaluator_create(comm, problem, solution->model, count, expressions);
  g_autofree double *sums = g_new0(double, count + 1);
  NormAccumulator accumulator = {.axis_count = problem->axis_count, .expression_count = count, .sums = sums};
  PetscCall(solution->model.operations->create_quadrature
                ? integrate_on_mesh(comm, problem, solution->model, expressions, &accumulator)
            : problem->axis_count <= MAX_GRID_AXES ? integrate_on_grid(comm, problem, solution, evaluator, &accumulator)
                                                   : integrate_quasirandom(problem, evaluator, &accumulator));
  const double *pair = sums;
  for (int field = 0; field < problem->field_count; field++) {
    if (problem->fields[field].exact == EXPR_NONE) continue;
    errors[field] = sqrt(pair[0] / (pair[1] == 0 ? sums[count] : pair[1]));
    pair += 2;
  }
  return 0;
}
