// The training loop on a mock back end: the learning rates of bursts, their boundaries, and rollbacks.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <glib.h>

#include "methods/common/training_loop.h"

#define ASSERT_SUCCESS(call) assert_int_equal(call, 0)

constexpr int STEP_COUNT = 20;
constexpr int INTERVAL = 8;

typedef struct {
  TrainingLoop loop;
  int first_diverging_step, diverging_step_count;
  double rates[STEP_COUNT];  // the latest with which each step was taken
  GString *events;           // the first step and length of each burst, and an R for each rollback
} MockTraining;

static double limit_burst_length([[maybe_unused]] const void *data) { return 5.9; }

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is that of TrainingLoopOperations.run_burst.
static PetscErrorCode run_burst(void *data, const double *rates, int *step_count) {
  MockTraining *mock = data;
  memcpy(mock->rates + mock->loop.steps_taken, rates, *step_count * sizeof *rates);
  g_string_append_printf(mock->events, "%d+%d ", mock->loop.steps_taken, *step_count);
  return 0;
}

static AdamReport record_step(void *data, [[maybe_unused]] int index) {
  const MockTraining *mock = data;
  const int offset = mock->loop.steps_taken - mock->first_diverging_step;
  return (AdamReport){.loss = offset >= 0 && offset < mock->diverging_step_count ? NAN : 1, .gradient_norm = 1};
}

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is that of TrainingLoopOperations.check_limits.
static PetscErrorCode check_limits(void *data, [[maybe_unused]] TaoConvergedReason *reason) {
  assert_false(training_loop_is_within_burst(&((MockTraining *)data)->loop));
  return 0;
}

static PetscErrorCode roll_back(void *data, bool may_retry, bool *resumes) {
  g_string_append(((MockTraining *)data)->events, "R ");
  *resumes = may_retry;
  return 0;
}

static const TrainingLoopOperations MOCK_OPERATIONS = {.limit_burst_length = limit_burst_length,
                                                       .run_burst = run_burst,
                                                       .record_step = record_step,
                                                       .check_limits = check_limits,
                                                       .roll_back = roll_back};

static void check_training(int first_diverging_step, int diverging_step_count, const char *expected_events) {
  g_autoptr(GString) events = g_string_new("");
  MockTraining mock = {
      .first_diverging_step = first_diverging_step, .diverging_step_count = diverging_step_count, .events = events};
  mock.loop = (TrainingLoop){.operations = &MOCK_OPERATIONS,
                             .data = &mock,
                             .schedule = {SCHEDULE_LINEAR, .initial_rate = STEP_COUNT, .final_rate = 0},
                             .max_burst_length = MAX_BURST_STEPS,
                             .synchronisation_interval = INTERVAL,
                             .step_count = STEP_COUNT};
  ASSERT_SUCCESS(training_loop_run(&mock.loop, PETSC_COMM_WORLD));
  assert_string_equal(events->str, expected_events);
  for (int step = 0; step < mock.loop.steps_taken; step++)
    assert_true(fabs(mock.rates[step] - (STEP_COUNT - step)) < 1e-12);
}

static void test_bursts_end_at_intervals_and_at_the_last_step([[maybe_unused]] void **state) {
  check_training(0, 0, "0+5 5+3 8+5 13+3 16+4 ");
}

static void test_a_rollback_discards_the_rest_of_its_burst([[maybe_unused]] void **state) {
  check_training(9, 1, "0+5 5+3 8+5 R 10+5 15+1 16+4 ");
}

static void test_rollbacks_are_limited([[maybe_unused]] void **state) {
  check_training(0, STEP_COUNT, "0+5 R 1+5 R 2+5 R 3+5 R 4+4 R 5+3 R ");
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(test_bursts_end_at_intervals_and_at_the_last_step),
                                     cmocka_unit_test(test_a_rollback_discards_the_rest_of_its_burst),
                                     cmocka_unit_test(test_rollbacks_are_limited)};
  PetscCall(PetscInitialize(&argc, &argv, nullptr, nullptr));
  const int failures = cmocka_run_group_tests(tests, nullptr, nullptr);
  PetscCall(PetscFinalize());
  return failures;
}
