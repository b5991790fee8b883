#include "methods/fem/model_quadrature.h"

#include <math.h>

// The dimensions of the sequence that select a time step and a time within it. Those before them are space.
enum { STEP_DIMENSION = FEM_MAX_DIMENSION, STAGE_DIMENSION };

// Returns a coordinate in [0, 1) of the Kronecker (Richtmyer) low-discrepancy sequence.
static double get_kronecker_point(size_t index, int dimension) {
  static const double primes[] = {2, 3, 5, 7, 11};
  return fmod((double)(index + 1) * sqrt(primes[dimension]), 1);
}

// Sets `time`, and returns its quadrature weight.
static double sample_time(const FemModel *model, size_t index, FemQuadratureKind kind, double *time) {
  const Axis *axis = &model->problem->axes[model->problem->time_axis];
  *time = axis->low + get_kronecker_point(index, STEP_DIMENSION) * (axis->high - axis->low);
  if (kind == FEM_QUADRATURE_QUASI_RANDOM || model->step_starts->len == 0) return 1;
  const double *times =
      fem_model_get_step_times(model, (guint)(get_kronecker_point(index, STEP_DIMENSION) * model->step_starts->len));
  double length = times[model->stage_count] - times[0];
  *time = kind == FEM_QUADRATURE_GAUSS
              ? times[0] + get_kronecker_point(index, STAGE_DIMENSION) * length
              : times[1 + (int)(get_kronecker_point(index, STAGE_DIMENSION) * model->stage_count)];
  return fabs(length);
}

// A simplex is sampled through the same collapsed coordinates as in its Gauss rule.
static void sample_reference_cell(CellShape shape, size_t index, double *point) {
  double width = 2;
  for (int axis = 0; axis < shape.dimension; axis++) {
    point[axis] = width * get_kronecker_point(index, axis) - 1;
    if (shape.simplex) width *= 1 - get_kronecker_point(index, axis);
  }
}

// Quasi-random points take their weight from the one-point rule. Norms use two more points than the highest degree.
static int choose_points_per_axis(const FemModel *model, FemQuadratureKind kind) {
  if (kind == FEM_QUADRATURE_QUASI_RANDOM) return 1;
  if (kind == FEM_QUADRATURE_ASSEMBLY) return model->quadrature_order;
  int degree = 0;
  for (int field = 0; field < model->mesh->field_count; field++)
    degree = MAX(degree, model->mesh->elements[field]->degree);
  return degree + 2;
}

static PetscErrorCode count_global_points(const FemModel *model, int points_per_cell, double *count) {
  *count = (double)model->mesh->cell_count * points_per_cell;
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, count, 1, MPI_DOUBLE, MPI_SUM, model->comm));
  return 0;
}

WeightedPoints fem_model_create_quadrature(const FemModel *model, double min_count, FemQuadratureKind kind) {
  bool is_quasi_random = kind == FEM_QUADRATURE_QUASI_RANDOM;
  const Problem *problem = model->problem;
  const LocalMesh *mesh = model->mesh;
  g_auto(CellQuadrature) quadrature =
      cell_quadrature_create(mesh->shape, WHOLE_CELL, choose_points_per_axis(model, kind));
  double total;
  PetscCallAbort(model->comm, count_global_points(model, quadrature.point_count, &total));
  size_t points_per_cell =
      quadrature.point_count * (is_quasi_random || problem->time_axis >= 0 ? (size_t)ceil(min_count / total) : 1);
  WeightedPoints points = {.count = points_per_cell * mesh->cell_count};
  points.points = g_new(double, points.count * problem->axis_count);
  points.weights = g_new(double, points.count);
  for (size_t i = 0; i < points.count; i++) {
    double *reference = quadrature.points + i % quadrature.point_count * mesh->shape.dimension;
    double *point = points.points + i * problem->axis_count;
    if (is_quasi_random) sample_reference_cell(mesh->shape, i, reference);
    ElementJacobian jacobian =
        element_jacobian_evaluate(mesh->geometry, reference, local_mesh_get_corners(mesh, (int)(i / points_per_cell)));
    memcpy(point, jacobian.position, problem->space_count * sizeof *point);
    points.weights[i] = quadrature.weights[i % quadrature.point_count] * fabs(jacobian.determinant);
    if (problem->time_axis >= 0) points.weights[i] *= sample_time(model, i, kind, &point[problem->time_axis]);
  }
  return points;
}
