// Counter-based random numbers and point sets: Philox against Random123, partitioning, stratification and moments.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <Random123/philox.h>
#include <cmocka.h>
#include <math.h>

#include "network/philox.h"
#include "network/random.h"

constexpr int POINT_COUNT = 1000;

static PointSet get_point_set(Sampling sampling, int step) { return (PointSet){sampling, {3, 1, step}, POINT_COUNT}; }

static void test_philox_matches_random123([[maybe_unused]] void **state) {
  philox4x32_ctr_t counter = {{1, 2, 3, 4}};
  for (int i = 0; i < 100; i++) {
    const philox4x32_key_t key = {{counter.v[3] + i, ~counter.v[1]}};
    const PhiloxBlock actual =
        philox_generate((PhiloxBlock){{counter.v[0], counter.v[1], counter.v[2], counter.v[3]}}, key.v[0], key.v[1]);
    counter = philox4x32(counter, key);
    assert_memory_equal(actual.words, counter.v, sizeof counter.v);
  }
}

static void test_point_sets_are_independent_of_the_partition([[maybe_unused]] void **state) {
  for (Sampling sampling = SAMPLING_UNIFORM; sampling <= SAMPLING_HAMMERSLEY; sampling++) {
    double whole[POINT_COUNT], partitioned[POINT_COUNT], next[POINT_COUNT];
    point_set_coordinate(get_point_set(sampling, 0), 2, 0, POINT_COUNT, whole);
    point_set_coordinate(get_point_set(sampling, 0), 2, 0, 333, partitioned);
    point_set_coordinate(get_point_set(sampling, 0), 2, 333, POINT_COUNT - 333, partitioned + 333);
    point_set_coordinate(get_point_set(sampling, 1), 2, 0, POINT_COUNT, next);
    assert_memory_equal(whole, partitioned, sizeof whole);
    for (int i = 0; i < POINT_COUNT; i++) assert_true(whole[i] > 0 && whole[i] < 1 && whole[i] != next[i]);
  }
}

static void test_latin_hypercube_fills_each_stratum_once([[maybe_unused]] void **state) {
  for (int dimension = 0; dimension < 5; dimension++) {
    double values[POINT_COUNT];
    int stratum_counts[POINT_COUNT] = {0};
    point_set_coordinate(get_point_set(SAMPLING_LATIN, 0), dimension, 0, POINT_COUNT, values);
    for (int i = 0; i < POINT_COUNT; i++) assert_int_equal(stratum_counts[(int)(values[i] * POINT_COUNT)]++, 0);
  }
}

// The mean of 8xyz is 1, with a standard error of 0.037 for independent points.
static void test_integration_errors_meet_their_bounds([[maybe_unused]] void **state) {
  const double bounds[] = {0.05, 0.03, 0.01, 0.01};
  for (Sampling sampling = SAMPLING_UNIFORM; sampling <= SAMPLING_HAMMERSLEY; sampling++) {
    double squares = 0;
    for (int step = 0; step < 50; step++) {
      double x[3][POINT_COUNT], mean = 0;
      for (int d = 0; d < 3; d++) point_set_coordinate(get_point_set(sampling, step), d, 0, POINT_COUNT, x[d]);
      for (int i = 0; i < POINT_COUNT; i++) mean += 8 * x[0][i] * x[1][i] * x[2][i] / POINT_COUNT;
      squares += (mean - 1) * (mean - 1) / 50;
    }
    assert_true(sqrt(squares) < bounds[sampling]);
  }
}

static void test_normal_distribution_moments([[maybe_unused]] void **state) {
  const int count = 100000;
  const double expected[] = {0, 1, 0, 3};
  for (int power = 1; power <= 4; power++) {
    double mean = 0;
    for (int i = 0; i < count; i++) mean += pow(random_normal((RandomStream){5, 0, 0}, i), power) / count;
    assert_true(fabs(mean - expected[power - 1]) < 0.006 * power * power);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_philox_matches_random123),
      cmocka_unit_test(test_point_sets_are_independent_of_the_partition),
      cmocka_unit_test(test_latin_hypercube_fills_each_stratum_once),
      cmocka_unit_test(test_integration_errors_meet_their_bounds),
      cmocka_unit_test(test_normal_distribution_moments),
  };
  return cmocka_run_group_tests(tests, nullptr, nullptr);
}
