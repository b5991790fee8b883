// The normal equations with cuBLAS and cuSOLVER.
#include "methods/common/device.h"
#include "parallel/normal_equations_checks.h"

static int open_gpu(void **gpu) {
  Error error;
  *gpu = gpu_open((GpuSettings){.precision = PRECISION_DOUBLE}, &error);
  if (!*gpu) print_error("%s\n", error.message);
  return *gpu ? 0 : -1;
}

static int close_gpu(void **gpu) {
  gpu_release(*gpu);
  return 0;
}

static void test_smaller_gram_matrix_is_formed(void **gpu) {
  check_gram_forms(device_get_dense_algebra(*gpu), true, 101, 650);
}

static void test_deflation_resolves_small_shifts(void **gpu) {
  check_deflation(device_get_dense_algebra(*gpu), true, 101, 650);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(test_smaller_gram_matrix_is_formed),
                                     cmocka_unit_test(test_deflation_resolves_small_shifts)};
  PetscCall(PetscInitialize(&argc, &argv, nullptr, nullptr));
  const int failures = cmocka_run_group_tests(tests, open_gpu, close_gpu);
  PetscCall(PetscFinalize());
  return failures;
}
