// A network's loss, gradient, optimiser steps and Jacobian on the GPU, against those on the CPU.
#include "cuda/fixture.h"
#include "cuda/memory.h"
#include "methods/pinn/loss/collocation.h"
#include "parallel/broadcast.h"

typedef struct {
  const char *statements, *options;
  size_t batch_bytes;  // 1 leaves a single block to take all tiles
} CollocationCase;

#define BURGERS                                                                                   \
  "-domain x = -1..1\n-time t = 0..1\n-equation u_t + u*u_x = u_xx/10\n-initial u = -sin(pi*x)\n" \
  "-boundary all: u = t"
#define WAVES                                                                                                \
  "-domain x = 0..1, y = 0..2\n-time t = 0..1\n-periodic x\n-fields u, v\n-equation u_tt = lap(u) - u*v_x\n" \
  "-equation v_t = (1 + y)*lap(v) + u_xy\n-initial u = y*sin(2*pi*x), u_t = y^2, v = 1\n"                    \
  "-boundary y = 0: u = 0, v = 1 + t\n-boundary y = 2 and x < 0.5: u = v, v = 0\n-boundary rest: dn(u) = 0, dn(v) = v"
#define EVERY_FUNCTION                                                                                                \
  "-domain x = 0.1..0.9\n-let w = u/9\n-boundary all: u = 1\n-equation u_xx = x^w + sqrt(x) + cbrt(x) + exp(w) + "    \
  "expm1(w) + "                                                                                                       \
  "log(x) + log1p(x) + log10(x) + sin(w)*cos(w) - tan(w) + asin(x) - acos(x) + atan(w) + atan2(w, x) + sinh(w) - "    \
  "cosh(w) + tanh(w) + sech(w) + asinh(w) + acosh(1 + x) + atanh(x) + erf(w) - erfc(x) + abs(x - 0.5)*sign(x - 0.3) " \
  "+ "                                                                                                                \
  "floor(4*x) + min(x, w) - max(x, 0.6) + if(x < 0.2 or (x >= 0.7 and not x == 0.8), w, 1/x)"

#define CLASSIC "-train_recipe classic -train_points 100000 "

static const CollocationCase CASES[] = {
    {BURGERS, "-net_width 5 -net_activation sin -train_sampler latin", 0},
    {BURGERS, "-net_width 6 -net_architecture resnet -precision single -pinn_ansatz coupled", 0},
    {WAVES, "-net_width 4,7,3 -train_recipe classic -train_sampler hammersley", 0},
    {WAVES, "-net_width 4 -net_per_field -net_activation logcosh", 30000},
    {"-domain x = 0..2, y = 0..1\n-let g = exp(x)*cos(2*y)\n-equation lap(lap(u)) + u*u_xx = 1\n"
     "-boundary all: u = g, dn(u) = dn(g)",
     "-net_width 4 -net_activation sigmoid -train_recipe classic", 0},
    {"-domain x[1..6] = 0..1\n-equation lap(u) = u^2\n-boundary all: u = x[1]", "-net_width 3 -precision single", 0},
    {EVERY_FUNCTION, "-net_width 3 -train_recipe classic", 0},
    // Jets that are too long for registers.
    {"-domain x[1..15] = 0..1\n-equation lap(u) = u^2\n-boundary all: u = x[1]",
     "-net_width 19 -net_layers 2 -net_architecture resnet", 0},
    {"-domain x[1..15] = 0..1\n-equation lap(u) = u^2\n-boundary all: u = x[1]", "-net_width 150 -net_layers 2", 1},
    // The tilings of large batches: several slices and slots, and two or four tiles to a warp with some left over.
    {BURGERS, CLASSIC "-net_width 20", 1},
    {WAVES, CLASSIC "-net_width 60 -net_layers 2 -precision single", 0},
    {BURGERS, CLASSIC "-net_width 67,65,9 -precision single", 1},
    {BURGERS, CLASSIC "-net_width 100 -net_layers 2", 1},
    {BURGERS, CLASSIC "-net_width 5,65,65 -net_architecture resnet", 0},
    // More outputs than one tile holds.
    {"-domain x = 0..1\n-fields a, b, c, d, e, f, g, h, k\n-equation a_x = b\n-equation b_x = c\n-equation c_x = d\n"
     "-equation d_x = e\n-equation e_x = f\n-equation f_x = g\n-equation g_x = h\n-equation h_x = k\n-equation k_x = "
     "a*k\n"
     "-boundary x = 0: a = 1, b = 0, c = 0, d = 0, e = 0, f = 0, g = 0, h = 0, k = 1",
     "-net_width 5 -net_layers 1 -net_per_field false", 0},
};

static const PointCounts COUNTS = {45, 21, 9};

constexpr int STEP_COUNT = 3;

typedef struct {
  TestContext setting;
  PinnOptions options[2];  // each of these is for the CPU and for the GPU
  Formulation *formulations[2];
  Ansatz *ansatzes[2];
  Collocation *collocations[2];
  Gpu *gpu;
  double tolerance;
  int weight_count;
} DevicePair;

static void pair_create(CollocationCase example, LossKind kind, DevicePair *pair) {
  g_autofree char *arguments = g_strconcat("-net_layers 3 ", example.options, nullptr);
  *pair = (DevicePair){.setting = test_context_create(example.statements, arguments)};
  ASSERT_SUCCESS(pinn_options_read(&pair->setting.context, pair->options));
  const Precision precision = pair->options[0].precision;
  pair->options[1] = pair->options[0];
  pair->options[1].gpu = pair->gpu =
      open_gpu((GpuSettings){.precision = precision, .batch_bytes = example.batch_bytes});
  pair->tolerance = get_tolerance(precision);
  for (int i = 0; i < 2; i++) {
    pair->formulations[i] = formulation_create(pair->setting.context.problem, &pair->options[i], 0, 1, nullptr);
    Ansatz *ansatz = pair->ansatzes[i] = formulation_create_ansatz(pair->formulations[i], 0);
    for (int k = 0; k < ansatz->network_count; k++)
      network_initialise(ansatz->networks[k], (WeightInitialisation){1, 1, 0.5}, (RandomStream){1, k, 0});
    pair->collocations[i] = collocation_create(PETSC_COMM_WORLD, pair->formulations[i], ansatz, kind);
  }
  assert_no_gpu_failure(pair->gpu);
  pair->weight_count = ansatz_count_weights(pair->ansatzes[0], collocation_get_networks(pair->collocations[0]));
}

static void pair_clear(DevicePair *pair) {
  for (int i = 0; i < 2; i++) {
    collocation_destroy(pair->collocations[i]);
    ansatz_destroy(pair->ansatzes[i]);
    formulation_destroy(pair->formulations[i]);
  }
  assert_no_gpu_failure(pair->gpu);
  gpu_release(pair->gpu);
  test_context_clear(&pair->setting);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(DevicePair, pair_clear)

static void sample_points(const DevicePair *pair, PointCounts counts, int step) {
  for (int i = 0; i < 2; i++)
    collocation_sample(pair->collocations[i], counts, pair->options[0].sampling,
                       (RandomStream){4, PURPOSE_BATCH, step});
}

static void compare_gradients(const DevicePair *pair) {
  const double *gradients[2];
  Loss losses[2];
  for (int i = 0; i < 2; i++) ASSERT_SUCCESS(collocation_evaluate(pair->collocations[i], &losses[i], &gradients[i]));
  const double actual[] = {losses[1].equation, losses[1].boundary, losses[1].initial};
  assert_near(3, actual, ((double[]){losses[0].equation, losses[0].boundary, losses[0].initial}), pair->tolerance);
  assert_near(pair->weight_count, gradients[1], gradients[0], pair->tolerance);
}

// Where the back end allows it, all steps are started before any is finished.
static void take_steps(const DevicePair *pair, int device, double *squared_norms, double *losses) {
  Collocation *collocation = pair->collocations[device];
  StepReport reports[STEP_COUNT];
  for (int step = 0; step < STEP_COUNT; step++) {
    collocation_sample(collocation, COUNTS, pair->options[0].sampling, (RandomStream){4, PURPOSE_BATCH, step + 1});
    ASSERT_SUCCESS(
        collocation_start_step(collocation, step == 1 ? DESCENT_SGD : DESCENT_ADAM, step == 1 ? 1e-6 : 1e-2));
    if (collocation_get_max_started_steps(collocation) == 1)
      ASSERT_SUCCESS(collocation_finish_steps(collocation, reports + step));
  }
  if (collocation_get_max_started_steps(collocation) > 1)
    ASSERT_SUCCESS(collocation_finish_steps(collocation, reports));
  for (int step = 0; step < STEP_COUNT; step++)
    squared_norms[step] = reports[step].squared_gradient_norm, losses[step] = loss_get_total(reports[step].loss);
}

static void compare_steps(const DevicePair *pair) {
  const NetworkRange trained = collocation_get_networks(pair->collocations[0]);
  g_autofree double **weights = rows_create(2, pair->weight_count);
  double squared_norms[2][STEP_COUNT], losses[2][STEP_COUNT];
  for (int i = 0; i < 2; i++) {
    take_steps(pair, i, squared_norms[i], losses[i]);
    ansatz_get_weights(pair->ansatzes[i], trained, weights[i]);
  }
  assert_near(STEP_COUNT, losses[1], losses[0], 10 * pair->tolerance);
  assert_near(STEP_COUNT, squared_norms[1], squared_norms[0], 10 * pair->tolerance);
  assert_near(pair->weight_count, weights[1], weights[0], 10 * pair->tolerance);
  ansatz_set_weights(pair->ansatzes[1], trained, weights[0]);
}

// The devices order their rows differently, so this compares Jᵀr and the squared norm of each column. The rows are
// computed in ranges that split tiles and chunks.
static void summarise_jacobian(const DevicePair *pair, bool on_gpu, double *loss, double *gradient, double *squares) {
  enum { RANGE_LENGTH = 37 };
  Collocation *collocation = pair->collocations[on_gpu];
  const int row_count = collocation_count_rows(collocation),
            stride = on_gpu ? pair->weight_count + 1 : RANGE_LENGTH + 1;
  const size_t length = RANGE_LENGTH + (size_t)(RANGE_LENGTH + 1) * (pair->weight_count + 1);
  g_autofree double *values = g_new(double, length);
  double *target = on_gpu ? gpu_allocate(pair->gpu, length * sizeof *values) : values;
  for (int first = 0; first < row_count; first += RANGE_LENGTH) {
    const int count = MIN(RANGE_LENGTH, row_count - first);
    for (size_t i = 0; i < length; i++) values[i] = NAN;
    if (on_gpu) gpu_upload(pair->gpu, target, values, length * sizeof *values);
    collocation_compute_rows(collocation, first, count, target, stride, target + RANGE_LENGTH);
    if (on_gpu) gpu_download(pair->gpu, values, target, length);
    assert_true(count == RANGE_LENGTH || isnan(values[count]));
    for (int row = 0; row < count; row++) {
      *loss += values[row] * values[row];
      for (int w = 0; w < pair->weight_count; w++) {
        const double entry = values[RANGE_LENGTH + (on_gpu ? row * stride + w : w * stride + row)];
        gradient[w] += entry * values[row], squares[w] += entry * entry;
      }
    }
  }
  if (on_gpu) gpu_free(pair->gpu, target);
}

static void compare_jacobians(const DevicePair *pair) {
  g_autofree double **gradients = rows_create(2, pair->weight_count), **squares = rows_create(2, pair->weight_count);
  double losses[2] = {};
  for (int i = 0; i < 2; i++) summarise_jacobian(pair, i, &losses[i], gradients[i], squares[i]);
  assert_no_gpu_failure(pair->gpu);
  assert_near(1, losses + 1, losses, pair->tolerance);
  assert_near(pair->weight_count, gradients[1], gradients[0], pair->tolerance);
  assert_near(pair->weight_count, squares[1], squares[0], pair->tolerance);
}

static void compare_all(const DevicePair *pair) {
  const PointCounts small_counts = {7, 2, 1};
  sample_points(pair, COUNTS, 0);
  compare_gradients(pair);
  if (pair->weight_count < 1000 || pair->options[0].precision == PRECISION_DOUBLE) compare_steps(pair);
  for (int i = 0; i < 2; i++)
    ASSERT_SUCCESS(collocation_sample_adaptively(pair->collocations[i],
                                                 pair->weight_count < 1000 ? COUNTS : small_counts,
                                                 pair->options[0].sampling, (RandomStream){4, PURPOSE_FIXED, 0}));
  compare_gradients(pair);
  compare_jacobians(pair);
}

static void every_case_matches_the_cpu([[maybe_unused]] void **state) {
  const int ranks = comm_get_size(PETSC_COMM_WORLD);
  for (size_t i = 0; i < G_N_ELEMENTS(CASES); i += ranks > 1 ? 3 : 1) {
    g_auto(DevicePair) pair;
    print_message("%s\n", CASES[i].options);
    pair_create(CASES[i], LOSS_KIND_MAIN, &pair);
    compare_all(&pair);
  }
}

static void the_boundary_network_matches_too([[maybe_unused]] void **state) {
  g_auto(DevicePair) pair;
  pair_create(CASES[1], LOSS_KIND_BOUNDARY, &pair);
  compare_all(&pair);
}

// A batch that needs more blocks than the one before it.
static void a_batch_may_grow([[maybe_unused]] void **state) {
  g_auto(DevicePair) pair;
  pair_create(CASES[0], LOSS_KIND_MAIN, &pair);
  for (int step = 0; step < 4; step++) {
    sample_points(&pair, step < 2 ? COUNTS : (PointCounts){600, 300, 3}, step);
    compare_gradients(&pair);
  }
}

// Two steps on the GPU and one on the CPU must be three on the CPU, so the moments move as well.
static void adam_continues_across_devices([[maybe_unused]] void **state) {
  g_auto(DevicePair) pair;
  pair_create(CASES[0], LOSS_KIND_MAIN, &pair);
  g_autofree double **weights = rows_create(3, pair.weight_count);
  for (int w = 0; w < pair.weight_count; w++) weights[2][w] = sin(w);
  for (int round = 0; round < 2; round++) {
    compare_steps(&pair);
    for (int i = 0; i < 2; i++) network_apply_gradient(pair.ansatzes[i]->networks[0], DESCENT_ADAM, 0.1, weights[2]);
  }
  for (int i = 0; i < 2; i++) network_reset_optimiser(pair.ansatzes[i]->networks[0]);
  compare_steps(&pair);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_case_matches_the_cpu), cmocka_unit_test(the_boundary_network_matches_too),
      cmocka_unit_test(a_batch_may_grow), cmocka_unit_test(adam_continues_across_devices)};
  PetscCall(PetscInitialize(&argc, &argv, nullptr, nullptr));
  const int failures = cmocka_run_group_tests(tests, nullptr, nullptr);
  PetscCall(PetscFinalize());
  return failures;
}
