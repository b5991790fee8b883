// Batches of paths on the GPU against the same on the CPU: their loss terms, their gradients and their steps of Adam.
#include "cuda/fixture.h"
#include "cuda/runtime.h"
#include "methods/hjb/batch.h"
#include "parallel/broadcast.h"

typedef struct {
  const char *statements, *options;
  ValueBase base;  // that the recipe chooses
  size_t batch_bytes;
  const char *shared_bytes, *multiprocessor_count;  // of the emulated GPU, or null for its defaults
} RolloutCase;

#define PLANE                                                                                           \
  "-time t = 0..1\n-state x, y\n-control a, b\n-dynamics x_t = a + sin(y), y_t = b\n-start [-1, 0.5]\n" \
  "-start_variance 0.4\n-running_cost (a^2 + b^2)/2 + exp(-x^2 - t)\n"
#define SMOOTH "-terminal_cost log(1 + x^2 + 2*y^2)\n"
#define STATE_DEPENDENT_NOISE "-noise [[0.3, 0.1*sin(y), 0], [0.2*t, 0.4 + 0.1*cos(x), 0.1]]"
#define CLASSIC "-train_recipe classic -hjb_time_steps 4 "

#define PENDULUM                                                                                                       \
  "-time t = 0..1\n-state angle, speed\n-control a\n-dynamics angle_t = speed, speed_t = a + sin(angle)\n-noise 0.3\n" \
  "-running_cost a^2\n-terminal_cost speed^2 - cos(angle)\n"
#define DIVERGING_PATHS                                                                        \
  "-time t = 0..1\n-state x\n-control a\n-dynamics x_t = a + if(x > 0, 1e20, 0)\n-noise 0.1\n" \
  "-running_cost a^2\n-terminal_cost x^2\n-start_variance 1\n"

static const RolloutCase CASES[] = {
    {PLANE SMOOTH STATE_DEPENDENT_NOISE,
     CLASSIC "-net_layers 3 -net_width 5 -net_architecture resnet -net_quadratic_rank 2 -hjb_weights 1,2,3,4,5 "
             "-precision double",
     .base = BASE_QUADRATIC},
    // The batch runs in rounds.
    {PLANE SMOOTH STATE_DEPENDENT_NOISE,
     CLASSIC "-net_width 6,3 -net_activation sin -hjb_power 2 -hjb_sampler random_walk", .base = BASE_QUADRATIC,
     .batch_bytes = 9000},
    {PLANE SMOOTH "-noise 0", CLASSIC "-net_layers 1 -net_width 4 -net_activation logcosh -precision double",
     .base = BASE_QUADRATIC},
    {PLANE SMOOTH "-noise [0.5, 0.7]", "-net_width 4 -hjb_time_steps 25 -precision double", .base = BASE_TERMINAL},
    {PLANE "-terminal_cost abs(x) + y^2\n-noise 0.6", "-net_layers 2 -net_width 4 -hjb_time_steps 3",
     .base = BASE_CONSTANT},
    {PLANE "-terminal_cost 200*(x^2 + y^2)\n-noise 0.1",
     "-net_layers 2 -net_width 3 -hjb_time_steps 8 -precision double", .base = BASE_DDP},
    // The formulas with this cost are too long to compile.
    {PLANE "-terminal_cost sum(i = 1..120, max(sin(i*x + y), -0.5)/i^2)\n" STATE_DEPENDENT_NOISE,
     CLASSIC "-net_width 3 -precision double", .base = BASE_QUADRATIC},
    // A thread takes several neurons, and a warp several tiles of a matrix.
    {"-time t = 0..1\n-state z[1..5]\n-control u[1..5]\n-dynamics z_t = u\n-noise 0.5\n-running_cost dot(u, u)\n"
     "-terminal_cost dot(z, z)\n-start 1",
     "-train_recipe classic -hjb_time_steps 1 -net_width 260,3 -net_activation sigmoid", .base = BASE_QUADRATIC},
    // A block takes several full tiles of paths.
    {PLANE SMOOTH "-noise 0.5", CLASSIC "-net_width 4 -hjb_paths 19", .base = BASE_QUADRATIC,
     .multiprocessor_count = "1"},
    // The matrices do not fit in shared memory, so the blocks form clusters.
    {PLANE SMOOTH "-noise 0.5",
     "-train_recipe classic -hjb_time_steps 1 -hjb_weights 1,0,1,1,1 -hjb_paths 3 -net_layers 3 -net_width 100 "
     "-net_architecture resnet -precision double",
     .base = BASE_QUADRATIC, .multiprocessor_count = "8"},
    // Most of the workspace is in global memory.
    {PLANE SMOOTH STATE_DEPENDENT_NOISE, CLASSIC "-net_width 9 -net_quadratic_rank 1", .base = BASE_QUADRATIC,
     .shared_bytes = "300"},
    {PENDULUM "-domain angle = -pi..pi, speed = -4..4\n-periodic angle\n-start [3, 0]\n-start_variance 1",
     "-net_layers 2 -net_width 4 -hjb_time_steps 4 -precision double", .base = BASE_TERMINAL},
    {PENDULUM "-start [1, -1]..[3, 1]", CLASSIC "-net_width 4 -precision double", .base = BASE_QUADRATIC},
};

enum { ON_CPU, ON_GPU, DEVICE_COUNT };

typedef struct {
  HjbOptions options;
  HjbInitialisation initialisation;
  HjbBatches *batches;
  RunningMeans means;
} DeviceTrainer;

typedef struct {
  TestContext setting;
  DeviceTrainer trainers[DEVICE_COUNT];
  int weight_count;
  double tolerance;
} TrainerPair;

static void set_emulation_variable(const char *name, const char *value) {
  if (value)
    g_setenv(name, value, TRUE);
  else
    g_unsetenv(name);
}

static Gpu *open_case_gpu(RolloutCase example, Precision precision) {
  set_emulation_variable("PDEML_EMULATED_SHARED_BYTES", example.shared_bytes);
  set_emulation_variable("PDEML_EMULATED_MULTIPROCESSORS", example.multiprocessor_count);
  return open_gpu((GpuSettings){.precision = precision, .batch_bytes = example.batch_bytes});
}

static void start_trainer(DeviceTrainer *trainer, ValueBase expected_base) {
  ASSERT_SUCCESS(hjb_initialisation_create(&trainer->options, &trainer->initialisation));
  assert_int_equal(trainer->initialisation.phi->ansatz.base, expected_base);
  network_initialise(trainer->initialisation.phi->network, (WeightInitialisation){1, 0.5, 0.5},
                     (RandomStream){1, 0, 0});
  ASSERT_SUCCESS(batches_create(&trainer->options, &trainer->initialisation, &trainer->batches));
}

// The noise is drawn in single precision, which the two devices round differently.
static void pair_create(RolloutCase example, TrainerPair *pair) {
  g_autofree char *options = g_strconcat("-hjb_paths 5 ", example.options, nullptr);
  DeviceTrainer *trainers = pair->trainers;
  *pair = (TrainerPair){.setting = test_context_create(example.statements, options)};
  ASSERT_SUCCESS(hjb_options_read(&pair->setting.context, &trainers[ON_CPU].options));
  trainers[ON_GPU].options = trainers[ON_CPU].options;
  trainers[ON_GPU].options.gpu = open_case_gpu(example, trainers[ON_CPU].options.precision);
  for (int i = 0; i < DEVICE_COUNT; i++) start_trainer(trainers + i, example.base);
  pair->tolerance = fmax(get_tolerance(trainers[ON_CPU].options.precision), 1e-5);
  pair->weight_count = value_function_get_weight_count(trainers[ON_CPU].initialisation.phi);
}

static void pair_clear(TrainerPair *pair) {
  for (int i = 0; i < DEVICE_COUNT; i++) {
    batches_destroy(pair->trainers[i].batches);
    hjb_initialisation_clear(&pair->trainers[i].initialisation);
  }
  assert_no_gpu_failure(pair->trainers[ON_GPU].options.gpu);
  gpu_release(pair->trainers[ON_GPU].options.gpu);
  test_context_clear(&pair->setting);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TrainerPair, pair_clear)

// Takes the steps in runs of at most `run_length`, up to the first invalid batch. Returns how many it took.
static int run_steps(DeviceTrainer *trainer, StepRange range, int run_length, BatchResult *results) {
  int count = 0;
  while (count < range.step_count && (count == 0 || is_batch_valid(results + count - 1))) {
    const int length = MIN(MIN(run_length, batches_get_max_run_length(trainer->batches)), range.step_count - count);
    RolloutRun run;
    ASSERT_SUCCESS(batches_run_steps(
        trainer->batches, (StepRange){range.first_index + count, length, range.rates ? range.rates + count : nullptr},
        &trainer->means, results + count, &run));
    count += run.step_count;
  }
  return count;
}

static void assert_relatively_close(double actual, double expected, double tolerance) {
  if (!(fabs(actual - expected) <= tolerance * fabs(expected))) fail_msg("%.9g instead of %.9g", actual, expected);
}

static void assert_results_match(const BatchResult *actual, const BatchResult *expected, double tolerance) {
  assert_relatively_close(actual->diverged_fraction, expected->diverged_fraction, 0);
  for (int term = 0; term < LOSS_TERM_COUNT; term++)
    assert_relatively_close(actual->terms[term], expected->terms[term], tolerance);
  assert_relatively_close(actual->gradient_norm, expected->gradient_norm, tolerance);
}

static BatchResult compare_gradients(TrainerPair *pair, uint32_t index) {
  g_autofree double *expected = g_new(double, pair->weight_count), *actual = g_new(double, pair->weight_count);
  BatchResult results[DEVICE_COUNT];
  for (int i = 0; i < DEVICE_COUNT; i++) {
    run_steps(pair->trainers + i, (StepRange){index, 1, nullptr}, 1, results + i);
    batches_get_gradient(pair->trainers[i].batches, i == ON_CPU ? expected : actual);
  }
  assert_results_match(results + ON_GPU, results + ON_CPU, pair->tolerance);
  assert_near(pair->weight_count, actual, expected, pair->tolerance);
  return results[ON_CPU];
}

// The host's Φ must follow steps that it has not seen.
static void compare_values(const TrainerPair *pair) {
  const double states[] = {0.1, 0.2, 0.3, 0.4, 0.5};
  double values[DEVICE_COUNT][1 + G_N_ELEMENTS(states)];
  for (int i = 0; i < DEVICE_COUNT; i++)
    value_function_evaluate(pair->trainers[i].initialisation.phi, 0.5, 1, states, values[i], nullptr);
  assert_near(1 + pair->setting.context.problem->space_count, values[ON_GPU], values[ON_CPU], 10 * pair->tolerance);
}

static constexpr double RATES[] = {1e-2, 5e-3, 2e-3, 1e-2, 1e-2, 1e-2};

// Returns how many steps both devices took.
static int compare_steps(TrainerPair *pair, StepRange range) {
  BatchResult results[DEVICE_COUNT][G_N_ELEMENTS(RATES)];
  const int count = run_steps(pair->trainers + ON_CPU, range, range.step_count, results[ON_CPU]);
  assert_int_equal(run_steps(pair->trainers + ON_GPU, range, range.step_count, results[ON_GPU]), count);
  for (int i = 0; i < count; i++) assert_results_match(results[ON_GPU] + i, results[ON_CPU] + i, pair->tolerance);
  compare_values(pair);
  return count;
}

static void test_every_case_matches_cpu(void **) {
  for (size_t i = 0; i < G_N_ELEMENTS(CASES); i += comm_get_size(PETSC_COMM_WORLD) > 1 ? 4 : 1) {
    g_auto(TrainerPair) pair;
    print_message("%s\n", CASES[i].options);
    pair_create(CASES[i], &pair);
    compare_values(&pair);
    assert_int_equal(compare_steps(&pair, (StepRange){0, 2, RATES}), 2);
    assert_true(compare_gradients(&pair, 2).diverged_fraction == 0);
  }
}

static void test_large_gradients_are_clipped(void **) {
  const RunningMeans small_means = {.residual = 0.1, .gradient_norm = 1e-6};
  g_auto(TrainerPair) pair;
  pair_create((RolloutCase){PLANE SMOOTH "-noise [0.5, 0.7]",
                            "-net_layers 1 -net_width 4 -hjb_time_steps 3 -precision double", .base = BASE_TERMINAL},
              &pair);
  for (int i = 0; i < DEVICE_COUNT; i++) pair.trainers[i].means = small_means;
  compare_steps(&pair, (StepRange){0, 3, RATES});
  const RunningMeans *expected = &pair.trainers[ON_CPU].means, *actual = &pair.trainers[ON_GPU].means;
  assert_true(expected->gradient_norm > small_means.gradient_norm &&
              expected->gradient_norm < 2 * small_means.gradient_norm);
  assert_near(1, &actual->gradient_norm, &expected->gradient_norm, pair.tolerance);
  assert_near(1, &actual->residual, &expected->residual, pair.tolerance);
}

static void test_run_length_changes_no_bit(void **) {
  constexpr int STEP_COUNT = 4;
  g_auto(TrainerPair) pair;
  pair_create((RolloutCase){PLANE SMOOTH "-noise [0.5, 0.7]", "-net_layers 1 -net_width 4 -hjb_time_steps 3",
                            .base = BASE_TERMINAL},
              &pair);
  DeviceTrainer *trainer = &pair.trainers[ON_GPU];
  const size_t bytes = pair.weight_count * sizeof(double);
  g_autofree double *initial = g_malloc(bytes), *expected = g_malloc(bytes), *actual = g_malloc(bytes);
  BatchResult results[STEP_COUNT];
  value_function_get_weights(trainer->initialisation.phi, initial);
  for (int run_length = 1; run_length <= STEP_COUNT; run_length *= STEP_COUNT) {
    value_function_set_weights(trainer->initialisation.phi, initial);
    value_function_reset_optimiser(trainer->initialisation.phi);
    trainer->means = (RunningMeans){};
    run_steps(trainer, (StepRange){0, STEP_COUNT, RATES}, run_length, results);
    value_function_get_weights(trainer->initialisation.phi, run_length == 1 ? expected : actual);
  }
  assert_memory_not_equal(expected, initial, bytes);
  assert_memory_equal(actual, expected, bytes);
}

static void test_diverged_paths_contribute_nothing(void **) {
  g_auto(TrainerPair) pair;
  pair_create((RolloutCase){DIVERGING_PATHS "-start -0.7", CLASSIC "-net_width 3 -hjb_paths 9 -precision double",
                            .base = BASE_QUADRATIC},
              &pair);
  const double fraction = compare_gradients(&pair, 1).diverged_fraction;
  assert_true(fraction > 0 && fraction < 1);
}

// The weights of both devices stay those from before the invalid batch.
static void test_run_stops_at_invalid_batch(void **) {
  g_auto(TrainerPair) pair;
  pair_create((RolloutCase){DIVERGING_PATHS "-start -0.4", CLASSIC "-net_width 3 -hjb_paths 9 -precision double",
                            .base = BASE_QUADRATIC},
              &pair);
  assert_in_range(compare_steps(&pair, (StepRange){0, G_N_ELEMENTS(RATES), RATES}), 2, G_N_ELEMENTS(RATES) - 1);
}

static void test_default_batch_fills_device(void **) {
  const RolloutCase example = {PLANE SMOOTH "-noise 0.5", CLASSIC "-net_width 4", .base = BASE_QUADRATIC,
                               .multiprocessor_count = "100"};
  g_auto(TrainerPair) pair;
  pair_create(example, &pair);
  DeviceTrainer *trainer = &pair.trainers[ON_GPU];
  g_autoptr(HjbBatches) batches = nullptr;
  trainer->options.path_count = 0;
  ASSERT_SUCCESS(batches_create(&trainer->options, &trainer->initialisation, &batches));
  assert_true(batches_get_path_count(batches) >=
              comm_get_size(PETSC_COMM_WORLD) * gpu_get_limits(trainer->options.gpu).multiprocessor_count);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_every_case_matches_cpu),     cmocka_unit_test(test_large_gradients_are_clipped),
      cmocka_unit_test(test_run_length_changes_no_bit),  cmocka_unit_test(test_diverged_paths_contribute_nothing),
      cmocka_unit_test(test_run_stops_at_invalid_batch), cmocka_unit_test(test_default_batch_fills_device)};
  PetscCall(PetscInitialize(&argc, &argv, nullptr, nullptr));
  const int failures = cmocka_run_group_tests(tests, nullptr, nullptr);
  PetscCall(PetscFinalize());
  return failures;
}
