// Compiles the sparse Cholesky factorisation as for a PETSc without MUMPS, and checks it on a shifted 1-D Laplacian.
#include <petscconf.h>
#undef PETSC_HAVE_MUMPS

// The library's own copies of these functions are compiled for the installed PETSc.
#define sparse_cholesky_create_pc create_pc_without_mumps
#define sparse_cholesky_check_definite check_definite_without_mumps
#include "methods/spline/pc/sparse_cholesky.c"  // NOLINT(bugprone-suspicious-include)
#include "unit/problem_text.h"

#define ASSERT_SUCCESS(call) assert_int_equal(call, 0)

constexpr PetscInt ROW_COUNT = 40;

// Returns a PC that is set up with scale * tridiag(-1, diagonal, -1).
static PC factor_tridiagonal(double diagonal, double scale) {
  Mat matrix;
  PetscInt first, end;
  PC pc;
  ASSERT_SUCCESS(MatCreateAIJ(PETSC_COMM_WORLD, PETSC_DECIDE, PETSC_DECIDE, ROW_COUNT, ROW_COUNT, 3, nullptr, 2,
                              nullptr, &matrix));
  ASSERT_SUCCESS(MatGetOwnershipRange(matrix, &first, &end));
  for (PetscInt i = first; i < end; i++)
    for (PetscInt j = MAX(i - 1, 0); j <= MIN(i + 1, ROW_COUNT - 1); j++)
      ASSERT_SUCCESS(MatSetValue(matrix, i, j, scale * (i == j ? diagonal : -1), INSERT_VALUES));
  ASSERT_SUCCESS(MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY));
  ASSERT_SUCCESS(MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY));
  ASSERT_SUCCESS(MatSetOption(matrix, MAT_SPD, PETSC_TRUE));
  ASSERT_SUCCESS(sparse_cholesky_create_pc(PETSC_COMM_WORLD, true, &pc));
  ASSERT_SUCCESS(PCSetOperators(pc, matrix, matrix));
  ASSERT_SUCCESS(PCSetUp(pc));
  ASSERT_SUCCESS(MatDestroy(&matrix));
  return pc;
}

static bool is_definite(PC pc) {
  bool definite = false;
  ASSERT_SUCCESS(sparse_cholesky_check_definite(pc, &definite));
  return definite;
}

static double compute_solve_error(PC pc) {
  Mat matrix;
  Vec expected, rhs, actual;
  double error = NAN;
  ASSERT_SUCCESS(PCGetOperators(pc, &matrix, nullptr));
  ASSERT_SUCCESS(MatCreateVecs(matrix, &expected, &rhs));
  ASSERT_SUCCESS(VecDuplicate(expected, &actual));
  ASSERT_SUCCESS(VecSetRandom(expected, nullptr));
  ASSERT_SUCCESS(MatMult(matrix, expected, rhs));
  ASSERT_SUCCESS(PCApply(pc, rhs, actual));
  ASSERT_SUCCESS(VecAXPY(actual, -1, expected));
  ASSERT_SUCCESS(VecNorm(actual, NORM_INFINITY, &error));
  ASSERT_SUCCESS(VecDestroy(&expected));
  ASSERT_SUCCESS(VecDestroy(&rhs));
  ASSERT_SUCCESS(VecDestroy(&actual));
  return error;
}

static void test_definite_matrices_are_inverted_at_any_scale([[maybe_unused]] void **state) {
  static const double SCALES[] = {1, 1e-30, 1e30};
  for (size_t i = 0; i < G_N_ELEMENTS(SCALES); i++) {
    PC pc = factor_tridiagonal(2, SCALES[i]), inner;
    MatSolverType package = nullptr;
    ASSERT_SUCCESS(get_inner_pc(pc, &inner));
    ASSERT_SUCCESS(PCFactorGetMatSolverType(inner, &package));
    assert_string_equal(package, MATSOLVERPETSC);
    assert_true(is_definite(pc));
    assert_true(compute_solve_error(pc) < 1e-12);
    ASSERT_SUCCESS(PCDestroy(&pc));
  }
}

// A diagonal of 1.99 gives one negative eigenvalue, and a diagonal of 0 a zero pivot.
static void test_indefinite_matrices_are_detected([[maybe_unused]] void **state) {
  static const double DIAGONALS[] = {1.99, 0};
  for (size_t i = 0; i < G_N_ELEMENTS(DIAGONALS); i++) {
    PC pc = factor_tridiagonal(DIAGONALS[i], 1);
    assert_false(is_definite(pc));
    ASSERT_SUCCESS(PCDestroy(&pc));
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(test_definite_matrices_are_inverted_at_any_scale),
                                     cmocka_unit_test(test_indefinite_matrices_are_detected)};
  PetscCall(PetscInitialize(&argc, &argv, nullptr, nullptr));
  int failures = cmocka_run_group_tests(tests, nullptr, nullptr);
  PetscCall(PetscFinalize());
  return failures;
}
