// The normal equations with BLAS and LAPACK, and on several ranks with ScaLAPACK.
#include "parallel/normal_equations_checks.h"

static void test_smaller_gram_matrix_is_formed([[maybe_unused]] void **state) {
  check_gram_forms(HOST_ALGEBRA, false, 101, 650);
  check_gram_forms(HOST_ALGEBRA, true, 101, 650);
}

static void test_distributed_gram_matrix([[maybe_unused]] void **state) {
  check_gram_forms(HOST_ALGEBRA, false, 1061, 1190);
}

static void test_deflation_resolves_small_shifts([[maybe_unused]] void **state) {
  check_deflation(HOST_ALGEBRA, false, 101, 650);
  check_deflation(HOST_ALGEBRA, true, 101, 650);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(test_smaller_gram_matrix_is_formed),
                                     cmocka_unit_test(test_distributed_gram_matrix),
                                     cmocka_unit_test(test_deflation_resolves_small_shifts)};
  PetscCall(PetscInitialize(&argc, &argv, nullptr, nullptr));
  const int failures = cmocka_run_group_tests(tests, nullptr, nullptr);
  PetscCall(PetscFinalize());
  return failures;
}
