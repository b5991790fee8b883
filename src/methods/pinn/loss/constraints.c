#include "methods/pinn/loss/constraints.h"

#include <math.h>
#include <string.h>

#include "expr/batch_function.h"
#include "problem/term_quadrature.h"

// Gauss points along each axis of a cell, and cells along each axis by dimension, for steady and time-dependent
// problems.
constexpr int GAUSS_POINTS = 6;
constexpr int CELL_COUNTS[2][GEOMETRY_MAX_AXES] = {{96, 10, 3}, {16, 4, 2}};
constexpr int TIME_COUNT = 24;

struct ConstraintRows {
  const Formulation *formulation;
  const Ansatz *ansatz;
  int time_count, weight_count;
  int point_count;
  double **coordinates;      // of the quadrature points, with their weights last
  ResidualProgram *program;  // the integrands times the weights
  ResidualBatch *batch;
  // (time, unknowns, integrals) → (residuals, their partials [constraint][unknown or integral])
  BatchFunction *function;
  double **gradients;  // [integral][weight]
};

Expr constraint_get_pointwise_residual(const Formulation *formulation, int index) {
  const Problem *problem = formulation->problem;
  Expr residual = problem->constraints[index].residual;
  for (int i = 0; i < problem->constraint_reduction_count; i++) {
    const Expr image = expr_multiply(problem->graph, expr_constant(problem->graph, formulation->volume),
                                     problem->reductions[i].terms[0].residual);
    residual = expr_substitute(problem->graph, residual, 1, &problem->reductions[i].leaf, &image);
  }
  return residual;
}

// Equal cells, which are split again at each breakpoint of the problem's expressions.
static GArray *list_edges(const Problem *problem, int axis, int cells) {
  const Axis *range = &problem->axes[axis];
  GArray *edges = problem_find_breakpoints(problem, axis);
  for (int i = 1; i < cells; i++)
    g_array_append_vals(edges, &(double){range->low + (range->high - range->low) * i / cells}, 1);
  g_array_sort(edges, compare_doubles);
  return edges;
}

static void add_cells(TermQuadrature *quadrature, const GPtrArray *edges, GArray *points) {
  double low[GEOMETRY_MAX_AXES], high[GEOMETRY_MAX_AXES];
  for (guint cell = 0;; cell++) {
    guint rest = cell;
    bool is_flat = false;
    for (guint axis = 0; axis < MIN(edges->len, GEOMETRY_MAX_AXES); axis++) {
      const GArray *along = g_ptr_array_index(edges, axis);
      const double *edge = &g_array_index(along, double, rest % (along->len - 1));
      low[axis] = edge[0], high[axis] = edge[1], rest /= along->len - 1;
      is_flat |= edge[1] - edge[0] <= 1e-12 * fabs(edge[1]);
    }
    if (rest > 0) return;
    if (!is_flat) term_quadrature_append_points(quadrature, low, high, GAUSS_POINTS, points);
  }
}

static GArray *create_quadrature(const Problem *problem, bool is_validation) {
  GArray *points = g_array_new(false, false, sizeof(CutPoint));
  if (problem->constraint_reduction_count == 0) return points;
  g_autoptr(TermQuadrature) quadrature = term_quadrature_create(problem, &problem->reductions[0].terms[0]);
  g_autoptr(GPtrArray) edges = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
  for (int axis = 0; axis < problem->space_count; axis++)
    g_ptr_array_add(edges, list_edges(problem, axis,
                                      CELL_COUNTS[problem->time_axis >= 0][problem->space_count - 1] + is_validation));
  add_cells(quadrature, edges, points);
  return points;
}

static BatchFunction *compile_residuals(const Problem *problem, const ResidualBlock *block, double weight) {
  Graph *graph = problem->graph;
  const int count = problem->constraint_count, width = problem->unknown_count + problem->constraint_reduction_count;
  const Expr time = expr_axis(graph, problem->space_count);
  g_autofree Expr *leaves = g_new(Expr, width + 1), *residuals = g_new(Expr, count),
                  *partials = g_new(Expr, count * width + 1);
  for (int k = 0; k < width; k++) leaves[k] = expr_unknown(graph, k);
  for (int i = 0; i < count; i++) {
    const Expr factor = expr_constant(graph, weight * g_array_index(block->residual_scales, double, i));
    residuals[i] = expr_multiply(graph, factor, problem->constraints[i].residual);
    expr_compute_gradient(graph, residuals[i], width, leaves, partials + (size_t)i * width);
  }
  return batch_function_create(graph, GROUPS({1, &time}, {width, leaves}),
                               GROUPS({count, residuals}, {count * width, partials}));
}

static void create_integrator(ConstraintRows *constraints, NetworkRange trained, Gpu *gpu) {
  const Problem *problem = constraints->formulation->problem;
  g_autoptr(GArray) points = create_quadrature(problem, trained.count == 0);
  g_autofree Expr *integrands = g_new(Expr, problem->constraint_reduction_count);
  for (int i = 0; i < problem->constraint_reduction_count; i++)
    integrands[i] = expr_multiply(problem->graph, expr_axis(problem->graph, problem->axis_count),
                                  problem->reductions[i].terms[0].residual);
  constraints->point_count = (int)points->len;
  constraints->coordinates = rows_create(problem->axis_count + 1, constraints->point_count);
  for (int i = 0; i < constraints->point_count; i++) {
    const CutPoint *point = &g_array_index(points, CutPoint, i);
    for (int axis = 0; axis < problem->space_count; axis++) constraints->coordinates[axis][i] = point->position[axis];
    constraints->coordinates[problem->axis_count][i] = point->weight;
  }
  constraints->program = ansatz_compile_residuals(constraints->ansatz, SAME_SITE, trained, 1,
                                                  problem->constraint_reduction_count, integrands);
  constraints->batch = device_create_residual_batch(
      gpu, ansatz_describe_batch(constraints->ansatz, trained, 1, &(ResidualGroup){.program = constraints->program}));
}

ConstraintRows *constraint_rows_create(const Formulation *formulation, const ResidualBlock *block, double weight,
                                       const Ansatz *ansatz, NetworkRange trained, Gpu *gpu) {
  const Problem *problem = formulation->problem;
  ConstraintRows *constraints = g_new(ConstraintRows, 1);
  *constraints = (ConstraintRows){.formulation = formulation,
                                  .ansatz = ansatz,
                                  .time_count = problem->time_axis < 0 ? 1 : TIME_COUNT - (trained.count == 0),
                                  .weight_count = ansatz_count_weights(ansatz, trained)};
  constraints->function = compile_residuals(problem, block, weight / sqrt(constraints->time_count));
  constraints->gradients = rows_create(problem->constraint_reduction_count, constraints->weight_count);
  if (problem->constraint_reduction_count > 0) create_integrator(constraints, trained, gpu);
  return constraints;
}

void constraint_rows_destroy(ConstraintRows *constraints) {
  if (!constraints) return;
  residual_batch_destroy(constraints->batch);
  residual_program_destroy(constraints->program);
  batch_function_destroy(constraints->function);
  g_free(constraints->coordinates);
  g_free(constraints->gradients);
  g_free(constraints);
}

int constraint_rows_get_count(const ConstraintRows *constraints) {
  return constraints->time_count * constraints->formulation->problem->constraint_count;
}

// Chebyshev points, at which interpolation is stable.
static double get_time(const ConstraintRows *constraints, int index) {
  const SamplingDomain box = constraints->formulation->box;
  const int axis = constraints->formulation->problem->time_axis;
  if (axis < 0) return 0;
  return box.low[axis] +
         (box.high[axis] - box.low[axis]) * (1 - cos(M_PI * (index + 0.5) / constraints->time_count)) / 2;
}

static void compute_integrals(ConstraintRows *constraints, double time, bool with_gradients, double *integrals) {
  const Problem *problem = constraints->formulation->problem;
  ResidualBatch *batch = constraints->batch;
  if (!batch) return;
  for (int i = 0; problem->time_axis >= 0 && i < constraints->point_count; i++)
    constraints->coordinates[problem->time_axis][i] = time;
  batch->operations->set_points(batch, 0, constraints->point_count, constraints->coordinates);
  for (int k = 0; k < problem->constraint_reduction_count; k++)
    batch->operations->evaluate(batch, k, &integrals[k], with_gradients ? constraints->gradients[k] : nullptr);
}

// The chain rule for one residual, from its partials by the unknowns and the integrals.
static void fill_row(const ConstraintRows *constraints, const double *partials, double *row) {
  const Problem *problem = constraints->formulation->problem;
  const int unknowns = problem->unknown_count, first_unknown = constraints->weight_count - unknowns;
  for (int w = 0; w < constraints->weight_count; w++) {
    double sum =
        w < first_unknown ? 0 : partials[w - first_unknown] * constraints->ansatz->unknown_scales[w - first_unknown];
    for (int k = 0; k < problem->constraint_reduction_count; k++)
      sum += partials[unknowns + k] * constraints->gradients[k][w];
    row[w] = sum;
  }
}

void constraint_rows_linearise(ConstraintRows *constraints, double *residuals, double *const *jacobian) {
  const Problem *problem = constraints->formulation->problem;
  const size_t count = problem->constraint_count, width = problem->unknown_count + problem->constraint_reduction_count;
  g_autofree double *arguments = g_new(double, width + 1), *values = g_new(double, count),
                    *partials = g_new(double, count *width + 1);
  for (int k = 0; k < problem->unknown_count; k++) arguments[k] = constraints->ansatz->unknowns[k];
  for (int index = 0; index < constraints->time_count; index++) {
    const double time = get_time(constraints, index);
    compute_integrals(constraints, time, jacobian != nullptr, arguments + problem->unknown_count);
    batch_function_run(constraints->function, 1, INPUTS(&time, arguments), OUTPUTS(values, partials));
    memcpy(residuals + index * count, values, count * sizeof *values);
    for (size_t i = 0; jacobian && i < count; i++)
      fill_row(constraints, partials + i * width, jacobian[index * count + i]);
  }
}

double constraint_rows_compute_loss(ConstraintRows *constraints, double *gradient) {
  const int row_count = constraint_rows_get_count(constraints);
  g_autofree double *residuals = g_new0(double, row_count);
  g_autofree double **jacobian = gradient ? rows_create(row_count, constraints->weight_count) : nullptr;
  double sum = 0;
  constraint_rows_linearise(constraints, residuals, jacobian);
  for (int row = 0; row < row_count; row++) {
    sum += residuals[row] * residuals[row];
    for (int w = 0; gradient && w < constraints->weight_count; w++)
      gradient[w] += 2 * residuals[row] * jacobian[row][w];
  }
  return sum;
}
