// Tests the TAO types for networks on the extended Rosenbrock function: r = (100 (x₂ − x₁²), 1 − x₁) for each pair of
// unknowns.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <glib.h>

#include "parallel/partition.h"
#include "parallel/replicate.h"
#include "solvers/adam.h"
#include "solvers/broyden.h"
#include "solvers/levenberg_marquardt.h"

#define ASSERT_SUCCESS(call) assert_int_equal(call, 0)

constexpr int SIZE = 4;

typedef struct {
  double residuals[SIZE], jacobian[SIZE][SIZE];
} Rosenbrock;

static Rosenbrock evaluate_rosenbrock(const double *x) {
  Rosenbrock rosenbrock = {0};
  for (int i = 0; i < SIZE; i += 2) {
    rosenbrock.residuals[i] = 100 * (x[i + 1] - x[i] * x[i]), rosenbrock.residuals[i + 1] = 1 - x[i];
    rosenbrock.jacobian[i][i] = -200 * x[i], rosenbrock.jacobian[i][i + 1] = 100, rosenbrock.jacobian[i + 1][i] = -1;
  }
  return rosenbrock;
}

static PetscErrorCode compute_residuals(void *data, const double *x, double *residuals) {
  const LocalRange *range = data;
  const Rosenbrock rosenbrock = evaluate_rosenbrock(x);
  return PetscArraycpy(residuals, rosenbrock.residuals + range->first, range->count);
}

static PetscErrorCode compute_jacobian(void *data, const double *x, int first_row, DenseMatrix rows) {
  const LocalRange *range = data;
  const Rosenbrock rosenbrock = evaluate_rosenbrock(x);
  for (int i = 0; i < rows.row_count; i++)
    memcpy(dense_slice_rows(rows, i, 1).data, rosenbrock.jacobian[range->first + first_row + i], SIZE * sizeof(double));
  return 0;
}

static PetscErrorCode compute_loss_and_gradient([[maybe_unused]] Tao tao, Vec x, PetscReal *loss, Vec gradient,
                                                [[maybe_unused]] void *context) {
  double point[SIZE];
  PetscCall(vector_allgather(x, point));
  const Rosenbrock rosenbrock = evaluate_rosenbrock(point);
  double global_gradient[SIZE] = {0};
  *loss = 0;
  for (int i = 0; i < SIZE; i++) {
    *loss += rosenbrock.residuals[i] * rosenbrock.residuals[i];
    for (int j = 0; j < SIZE; j++) global_gradient[j] += 2 * rosenbrock.residuals[i] * rosenbrock.jacobian[i][j];
  }
  return vector_set_from_replicated(gradient, global_gradient);
}

// Returns the number of iterations that a solver takes to reach the minimum at (1, …, 1).
static int count_iterations(const char *options) {
  Tao tao;
  Vec x;
  LocalRange rows = partition_get_local_range(PETSC_COMM_WORLD, SIZE);
  PetscInt iteration_count;
  double solution[SIZE];
  ASSERT_SUCCESS(PetscOptionsClear(nullptr));
  ASSERT_SUCCESS(PetscOptionsInsertString(nullptr, options));
  ASSERT_SUCCESS(VecCreateMPI(PETSC_COMM_WORLD, PETSC_DECIDE, SIZE, &x));
  ASSERT_SUCCESS(vector_set_from_replicated(x, (double[]){-1.2, 1, -2, 3}));
  ASSERT_SUCCESS(TaoCreate(PETSC_COMM_WORLD, &tao));
  ASSERT_SUCCESS(TaoSetSolution(tao, x));
  ASSERT_SUCCESS(TaoSetObjectiveAndGradient(tao, nullptr, compute_loss_and_gradient, nullptr));
  ASSERT_SUCCESS(TaoSetTolerances(tao, 1e-9, 0, 0));
  ASSERT_SUCCESS(TaoSetFromOptions(tao));
  if (levenberg_marquardt_get_state(tao))
    ASSERT_SUCCESS(
        levenberg_marquardt_set_problem(tao, (LeastSquaresProblem){HOST_ALGEBRA, rows.count, SIZE, true, INFINITY,
                                                                   &rows, compute_residuals, compute_jacobian}));
  ASSERT_SUCCESS(TaoSolve(tao));
  ASSERT_SUCCESS(TaoGetIterationNumber(tao, &iteration_count));
  ASSERT_SUCCESS(vector_allgather(x, solution));
  for (int i = 0; i < SIZE; i++) assert_true(fabs(solution[i] - 1) < 1e-8);
  ASSERT_SUCCESS(TaoDestroy(&tao));
  ASSERT_SUCCESS(VecDestroy(&x));
  return iteration_count;
}

static void test_curvature_corrections_reduce_iterations([[maybe_unused]] void **state) {
  ASSERT_SUCCESS(levenberg_marquardt_register());
  assert_true(2 * count_iterations("-tao_type lm") < count_iterations("-tao_type lm -tao_lm_corrections 0"));
}

static void test_broyden_converges([[maybe_unused]] void **state) {
  ASSERT_SUCCESS(broyden_register());
  assert_true(count_iterations("-tao_type ssbroyden") < 400);
}

static PetscErrorCode record_rate(void *rates, double rate, AdamReport *report) {
  g_array_append_val(rates, rate);
  *report = (AdamReport){.loss = 1, .gradient_norm = 1, .progress = ((GArray *)rates)->len / 4.0};
  return 0;
}

static void test_adam_learning_rate_schedules([[maybe_unused]] void **state) {
  const double expected[][4] = {
      {81, 81, 81, 81}, {81, 27, 9, 3}, {81, 61, 41, 21}, {81, 41 + 40 * M_SQRT1_2, 41, 41 - 40 * M_SQRT1_2}};
  ASSERT_SUCCESS(adam_register());
  for (ScheduleKind kind = SCHEDULE_CONSTANT; kind <= SCHEDULE_COSINE; kind++) {
    g_autoptr(GArray) rates = g_array_new(FALSE, FALSE, sizeof(double));
    Tao tao;
    ASSERT_SUCCESS(TaoCreate(PETSC_COMM_WORLD, &tao));
    ASSERT_SUCCESS(TaoSetType(tao, TAOADAM));
    ASSERT_SUCCESS(adam_set_step(tao, record_rate, rates));
    ASSERT_SUCCESS(adam_set_schedule(tao, (LearningRateSchedule){kind, 81, 1, 0, 0}));
    ASSERT_SUCCESS(TaoSolve(tao));
    ASSERT_SUCCESS(TaoDestroy(&tao));
    assert_int_equal(rates->len, 4);
    for (int i = 0; i < 4; i++) assert_true(fabs(g_array_index(rates, double, i) - expected[kind][i]) < 1e-12);
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(test_curvature_corrections_reduce_iterations),
                                     cmocka_unit_test(test_broyden_converges),
                                     cmocka_unit_test(test_adam_learning_rate_schedules)};
  PetscCall(PetscInitialize(&argc, &argv, nullptr, nullptr));
  const int failures = cmocka_run_group_tests(tests, nullptr, nullptr);
  PetscCall(PetscFinalize());
  return failures;
}
