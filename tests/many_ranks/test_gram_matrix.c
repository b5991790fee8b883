// The distributed Gram matrix on 17 ranks: its memory on the first 16, and a solve with one rank outside the grid.
#include <malloc.h>

#include "parallel/broadcast.h"
#include "parallel/normal_equations_checks.h"
#include "solvers/gram_matrix.h"

static double get_allocated_bytes(void) {
  const struct mallinfo2 heap = mallinfo2();
  return (double)(heap.uordblks + heap.hblkhd);
}

// The bound covers the matrix, its factor and their work space together.
static void test_rank_holds_less_than_a_quarter([[maybe_unused]] void **state) {
  constexpr int SIZE = 5000;
  constexpr double MATRIX_BYTES = sizeof(double) * SIZE * SIZE;
  const bool is_member = comm_get_rank(PETSC_COMM_WORLD) < 16;
  MPI_Comm comm;
  assert_int_equal(MPI_Comm_split(PETSC_COMM_WORLD, is_member ? 0 : MPI_UNDEFINED, 0, &comm), 0);
  if (!is_member) return;
  assert_int_equal(comm_get_size(comm), 16);
  const double before = get_allocated_bytes();
  GramMatrix *matrix = gram_matrix_create(comm, HOST_ALGEBRA, SIZE);
  const double allocated = get_allocated_bytes() - before, reported = (double)matrix->local_bytes;
  matrix->operations->destroy(matrix);
  assert_true(reported > MATRIX_BYTES / 16 && reported < MATRIX_BYTES / 4);
  assert_true(reported <= gram_matrix_estimate_bytes(comm, HOST_ALGEBRA, SIZE));
  assert_true(allocated < MATRIX_BYTES / 4);
  assert_int_equal(MPI_Comm_free(&comm), 0);
}

static void test_solves_with_a_rank_outside_the_grid([[maybe_unused]] void **state) {
  const LinearResult result = solve_linear_case(HOST_ALGEBRA, false, (LinearCase){1500, 1100, 1e-4, 1e-5, 0, INFINITY});
  assert_error_below(result, 1e-9);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(test_rank_holds_less_than_a_quarter),
                                     cmocka_unit_test(test_solves_with_a_rank_outside_the_grid)};
  PetscCall(PetscInitialize(&argc, &argv, nullptr, nullptr));
  const int failures = cmocka_run_group_tests(tests, nullptr, nullptr);
  PetscCall(PetscFinalize());
  return failures;
}
