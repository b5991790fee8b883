// Checks the gradient and the Gauss-Newton product against finite differences, and the preconditioners against that
// product.
#include "methods/spline/pc/preconditioner.h"
#include "unit/problem_text.h"

#define ASSERT_SUCCESS(call) assert_int_equal(call, 0)

typedef struct {
  const char *statements, *options;
} ObjectiveCase;

static const ObjectiveCase CASES[] = {
    {"-domain x = 0..2\n-equation u_xxxx + u*u_xx = sin(x)\n-boundary x = 0: u = 1, u_xx = 0\n"
     "-boundary x = 2: u_x = u^3, u_xxx = 0",
     "-spline_degree 6 -spline_cells 4"},
    {"-domain x = 0..1, y = -1..1\n-fields u, v\n-equation div((1 + u^2)*grad(u)) = v*x, lap(v) = exp(u) + u_xy\n"
     "-boundary x = 0: u = y, dn(v) + 2*v = 1\n-boundary y = 1 and x < 0.5: u = v, v = 0\n"
     "-boundary rest: dn(u) = 0, (1 + x)*dn(v) + v = u",
     "-spline_degree 3,4 -spline_cells 6,3 -spline_knots_x 0.2,0.5"},
    {"-domain x = 0..1, y = 0..1\n-time t = 0..1\n-periodic x\n-equation u_tt + u*u_t = lap(u)\n"
     "-initial u = sin(2*pi*x), u_t = y\n-boundary all: u = t",
     "-spline_degree 3,2,3 -spline_cells 5,3,2 -windows 1"},
    {"-domain x = 0..1\n-time t = 0..1\n-periodic x\n-equation u_t = u_xx + u^3\n-initial u = cos(2*pi*x)",
     "-spline_degree 3,1 -spline_cells 9,4 -windows 1 -spline_midpoints 30,11 -spline_conditions penalty "
     "-spline_periodicity penalty -spline_boundary_weight 10"},
    {"-domain x = 0..1, y = 0..1, z = 0..1\n-time t = 0..1\n-periodic y\n-equation u_t + u*u_z = lap(u)\n"
     "-initial u = x\n-boundary all: dn(u) = 0\n-point x = 0.3, y = 1, z = 0.9: u = 0.3",
     "-spline_degree 2 -spline_cells 3,2,2,1"},
};

typedef struct {
  Problem *problem;
  SplineOptions options;
  SplineSpace *space;
  SplineObjective *objective;
  Vec x, direction, work[3];
} ObjectiveFixture;

static void read_options(const char *text, ObjectiveFixture *fixture) {
  Error error;
  g_auto(GStrv) words = g_strsplit(text, " ", 0);
  Input *input = input_create((const char *const *)words, &error);
  assert_non_null(input);
  SolveContext context = {PETSC_COMM_WORLD, fixture->problem, options_create(PETSC_COMM_WORLD, input), NAN,
                          INFINITY,         .quiet = true};
  ASSERT_SUCCESS(spline_options_read(&context, &fixture->options));
  options_destroy(context.options);
  input_destroy(input);
}

static void randomise_vector(const ObjectiveFixture *fixture, Vec v, double seed) {
  PetscInt first, end;
  ASSERT_SUCCESS(VecGetOwnershipRange(v, &first, &end));
  for (PetscInt i = first; i < end; i++)
    ASSERT_SUCCESS(VecSetValue(v, i, sin(seed * (i + 1) * (i + 2)), INSERT_VALUES));
  ASSERT_SUCCESS(VecAssemblyBegin(v));
  ASSERT_SUCCESS(VecAssemblyEnd(v));
  ASSERT_SUCCESS(VecPointwiseMult(v, v, fixture->space->free_mask));
}

static void set_up_fixture(ObjectiveCase test_case, ObjectiveFixture *fixture) {
  int ranks;
  ASSERT_SUCCESS(MPI_Comm_size(PETSC_COMM_WORLD, &ranks));
  fixture->problem = make_problem(test_case.statements);
  read_options(test_case.options, fixture);
  SplineMesh mesh = spline_mesh_create_fixed(fixture->problem, &fixture->options);
  SplineWindow *window = spline_mesh_create_window(&mesh, 0, ranks);
  ASSERT_SUCCESS(space_create(PETSC_COMM_WORLD, &mesh, window,
                              conditions_create(fixture->problem, &fixture->options, window, false), nullptr,
                              &fixture->space));
  window_destroy(window);
  ASSERT_SUCCESS(VecDuplicate(fixture->space->free_mask, &fixture->x));
  ASSERT_SUCCESS(VecDuplicate(fixture->x, &fixture->direction));
  for (int i = 0; i < 3; i++) ASSERT_SUCCESS(VecDuplicate(fixture->x, &fixture->work[i]));
  randomise_vector(fixture, fixture->x, 0.37);
  randomise_vector(fixture, fixture->direction, 0.91);
  ASSERT_SUCCESS(objective_create(fixture->space, fixture->x, &fixture->objective));
}

static void tear_down_fixture(ObjectiveFixture *fixture) {
  ASSERT_SUCCESS(objective_destroy(&fixture->objective));
  ASSERT_SUCCESS(space_destroy(&fixture->space));
  ASSERT_SUCCESS(VecDestroy(&fixture->x));
  ASSERT_SUCCESS(VecDestroy(&fixture->direction));
  for (int i = 0; i < 3; i++) ASSERT_SUCCESS(VecDestroy(&fixture->work[i]));
  spline_options_clear(&fixture->options);
  problem_destroy(fixture->problem);
}

static double evaluate_loss_along(ObjectiveFixture *fixture, double step, Vec gradient) {
  double loss;
  ASSERT_SUCCESS(VecWAXPY(fixture->work[0], step, fixture->direction, fixture->x));
  ASSERT_SUCCESS(objective_evaluate(fixture->objective, fixture->work[0], &loss, gradient));
  return loss;
}

static double compute_dot(Vec a, Vec b) {
  double product;
  ASSERT_SUCCESS(VecDot(a, b, &product));
  return product;
}

static void test_gradient_matches_finite_differences([[maybe_unused]] void **state) {
  for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
    ObjectiveFixture fixture;
    set_up_fixture(CASES[i], &fixture);
    double difference =
        (evaluate_loss_along(&fixture, 1e-5, fixture.work[1]) - evaluate_loss_along(&fixture, -1e-5, fixture.work[1])) /
        2e-5;
    evaluate_loss_along(&fixture, 0, fixture.work[1]);
    assert_true(is_close(compute_dot(fixture.work[1], fixture.direction) / difference, 1, 1e-7));
    tear_down_fixture(&fixture);
  }
}

// Returns sum_e w_e integral (r_e(y) - r_e(x))^2, where x is FIELD_ROLE_STATE and y is FIELD_ROLE_DIRECTION.
static double integrate_squared_change(ObjectiveFixture *fixture) {
  Graph *graph = fixture->problem->graph;
  double sum = 0;
  for (guint i = 0; i < fixture->objective->blocks->len; i++) {
    const LossBlock *block = objective_get_block(fixture->objective, i);
    for (guint e = 0; e < block->residuals->len; e++) {
      const WeightedResidual *residual = &g_array_index(block->residuals, WeightedResidual, e);
      Expr moved = residual->value;
      for (guint k = 0; k < residual->partials->len; k++) {
        const ResidualPartial *partial = &g_array_index(residual->partials, ResidualPartial, k);
        Expr variable = channel_get_role_variable(graph, partial->channel, FIELD_ROLE_DIRECTION);
        moved = expr_substitute(graph, moved, 1, &partial->variable, &variable);
      }
      Expr change = expr_subtract(graph, moved, residual->value), square = expr_multiply(graph, change, change);
      TensorOperator *op = space_create_operator(fixture->space, &block->patch, nullptr, 1, &square);
      double integral = 0;
      tensor_operator_apply(op, &integral);
      tensor_operator_destroy(op);
      sum += residual->weight * integral;
    }
  }
  ASSERT_SUCCESS(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, PETSC_COMM_WORLD));
  return sum;
}

// A symmetric matrix is determined by its quadratic form, and that of 2 J^T W J is twice the weighted squared
// directional derivative of the residuals.
static void test_hessian_matches_finite_differences([[maybe_unused]] void **state) {
  for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
    ObjectiveFixture fixture;
    set_up_fixture(CASES[i], &fixture);
    ASSERT_SUCCESS(objective_apply_hessian(fixture.objective, fixture.direction, fixture.work[1]));
    ASSERT_SUCCESS(objective_apply_hessian(fixture.objective, fixture.x, fixture.work[2]));
    double form = compute_dot(fixture.work[1], fixture.direction);
    assert_true(
        is_close(compute_dot(fixture.work[1], fixture.x) / compute_dot(fixture.work[2], fixture.direction), 1, 1e-10));
    for (FieldRole role = FIELD_ROLE_STATE; role <= FIELD_ROLE_DIRECTION; role++) {
      ASSERT_SUCCESS(VecWAXPY(fixture.work[0], role ? 1e-5 : -1e-5, fixture.direction, fixture.x));
      ASSERT_SUCCESS(space_gather(fixture.space, role, fixture.work[0]));
    }
    assert_true(is_close(2 * integrate_squared_change(&fixture) / 4e-10 / form, 1, 1e-7));
    tear_down_fixture(&fixture);
  }
}

// Returns the energy norm of P^-1 H d - d relative to that of the direction d.
static double compute_inversion_error(ObjectiveFixture *fixture, const SplinePreconditioner *preconditioner) {
  void *data;
  ASSERT_SUCCESS(preconditioner->create(fixture->objective, nullptr, &data));
  ASSERT_SUCCESS(preconditioner->set_up(data));
  ASSERT_SUCCESS(objective_apply_hessian(fixture->objective, fixture->direction, fixture->work[0]));
  ASSERT_SUCCESS(preconditioner->apply(data, fixture->work[0], fixture->work[1]));
  ASSERT_SUCCESS(preconditioner->destroy(data));
  ASSERT_SUCCESS(VecAXPY(fixture->work[1], -1, fixture->direction));
  ASSERT_SUCCESS(objective_apply_hessian(fixture->objective, fixture->work[1], fixture->work[2]));
  return sqrt(compute_dot(fixture->work[1], fixture->work[2]) / compute_dot(fixture->direction, fixture->work[0]));
}

static void test_factorisations_invert_hessian([[maybe_unused]] void **state) {
  for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
    ObjectiveFixture fixture;
    set_up_fixture(CASES[i], &fixture);
    assert_true(compute_inversion_error(&fixture, &band_preconditioner) < 1e-8);
    assert_true(compute_inversion_error(&fixture, &sparse_preconditioner) < 1e-8);
    tear_down_fixture(&fixture);
  }
}

// With constant coefficients, all Gram matrices of a periodic axis are circulant, and so share their eigenvectors.
static void test_diagonalisation_is_exact_on_periodic_axes([[maybe_unused]] void **state) {
  ObjectiveFixture fixture;
  set_up_fixture(
      (ObjectiveCase){
          "-domain x = 0..1, y = 0..3\n-time t = 0..0.1\n-periodic x, y\n-equation u_t = lap(u) - u\n-initial u = 1",
          "-spline_degree 3,4,2 -spline_cells 9,7,3 -windows 1"},
      &fixture);
  assert_true(compute_inversion_error(&fixture, &diagonal_preconditioner) < 1e-8);
  tear_down_fixture(&fixture);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(test_gradient_matches_finite_differences),
                                     cmocka_unit_test(test_hessian_matches_finite_differences),
                                     cmocka_unit_test(test_factorisations_invert_hessian),
                                     cmocka_unit_test(test_diagonalisation_is_exact_on_periodic_axes)};
  PetscCall(PetscInitialize(&argc, &argv, nullptr, nullptr));
  int failures = cmocka_run_group_tests(tests, nullptr, nullptr);
  PetscCall(PetscFinalize());
  return failures;
}
