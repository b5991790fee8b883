// Tests the network kernels against an independent reference implementation with hyper-dual numbers. These have five
// nilpotent units: one for each of four derivatives, and one for a perturbation of a weight or an input.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <glib.h>
#include <math.h>

#include "network/network.h"

enum { UNIT_COUNT = 5, PART_COUNT = 1 << UNIT_COUNT, PERTURBATION_UNIT = 1 << 4, MAX_WIDTH = 16 };

// part[m] multiplies the product of the units whose bits are set in m.
typedef struct {
  double part[PART_COUNT];
} HyperDual;

static HyperDual make_constant(double value) { return (HyperDual){{value}}; }

static HyperDual add_scaled(HyperDual a, double factor, HyperDual b) {
  for (int m = 0; m < PART_COUNT; m++) a.part[m] += factor * b.part[m];
  return a;
}

static HyperDual multiply_duals(HyperDual a, HyperDual b) {
  HyperDual product = make_constant(0);
  for (int m = 0; m < PART_COUNT; m++) {
    product.part[m] = a.part[0] * b.part[m];
    for (int s = m; s > 0; s = (s - 1) & m) product.part[m] += a.part[s] * b.part[m ^ s];
  }
  return product;
}

typedef enum { EXP, LOG, RECIPROCAL, SIN } ElementaryFunction;

static HyperDual apply_function(ElementaryFunction function, HyperDual x) {
  const double real_part = x.part[0];
  HyperDual sum = make_constant(0), power = make_constant(1);
  x.part[0] = 0;
  for (int k = 0; k <= UNIT_COUNT; k++, power = multiply_duals(power, x)) {
    const double taylor[] = {exp(real_part) / tgamma(k + 1), k == 0 ? log(fabs(real_part)) : -pow(-real_part, -k) / k,
                             -pow(-real_part, -k - 1), sin(real_part + k * M_PI_2) / tgamma(k + 1)};
    sum = add_scaled(sum, taylor[function], power);
  }
  return sum;
}

static HyperDual apply_activation(Activation kind, HyperDual z) {
  if (kind == ACTIVATION_SIN) return apply_function(SIN, z);
  const HyperDual exp_plus = apply_function(EXP, z),
                  exp_minus = apply_function(EXP, add_scaled(make_constant(0), -1, z));
  if (kind == ACTIVATION_TANH)
    return multiply_duals(add_scaled(exp_plus, -1, exp_minus),
                          apply_function(RECIPROCAL, add_scaled(exp_plus, 1, exp_minus)));
  if (kind == ACTIVATION_SIGMOID) return apply_function(RECIPROCAL, add_scaled(make_constant(1), 1, exp_minus));
  return apply_function(LOG, add_scaled(exp_plus, 1, exp_minus));
}

// Evaluates the network. The perturbation unit is added to the weight with index `perturbed_weight`, unless that is -1.
static void evaluate_reference(const Network *network, const HyperDual *inputs, int perturbed_weight,
                               HyperDual *outputs) {
  const NetworkShape *shape = network_get_shape(network);
  HyperDual layers[2][MAX_WIDTH];
  const HyperDual *in = inputs;
  for (int l = 0, offset = 0, fan_in = shape->input_count; l <= shape->depth; l++) {
    const int fan_out = l < shape->depth ? shape->widths[l] : shape->output_count;
    HyperDual *out = l < shape->depth ? layers[l % 2] : outputs;
    for (int j = 0; j < fan_out; j++) {
      out[j] = make_constant(0);
      for (int k = 0; k <= fan_in; k++) {
        const int index = offset + (k < fan_in ? j * fan_in + k : fan_out * fan_in + j);
        const HyperDual factor = k < fan_in ? in[k] : make_constant(1);
        out[j] = add_scaled(out[j], network_get_weights(network)[index], factor);
        if (index == perturbed_weight)
          out[j] = add_scaled(out[j], 1, multiply_duals((HyperDual){.part[PERTURBATION_UNIT] = 1}, factor));
      }
      if (l == shape->depth) continue;
      out[j] = apply_activation(shape->activation, out[j]);
      if (shape->architecture == ARCHITECTURE_RESNET && l > 0 && fan_in == fan_out)
        out[j] = add_scaled(out[j], 1, in[j]);
    }
    offset += (fan_in + 1) * fan_out;
    fan_in = fan_out;
    in = out;
  }
}

// A propagator whose directions are the network inputs, with random points and random adjoints.
typedef struct {
  Network *network;
  Jet *jet;
  JetPropagator *propagator;
  int count, input_rows, output_rows;
  double **inputs, **outputs, **adjoints;
  double tolerance;
} NetworkFixture;

static double **create_random_rows(int rows, int count) {
  double **result = g_new0(double *, rows + 1);
  for (int row = 0; row < rows; row++) {
    result[row] = g_new(double, count);
    for (int i = 0; i < count; i++) result[row][i] = 2 * random_uniform((RandomStream){1, rows, row}, i) - 1;
  }
  return result;
}

static void destroy_rows(double **rows) { g_strfreev((char **)rows); }

// Every operator must have at most one first derivative.
static NetworkFixture fixture_create(NetworkShape shape, Precision precision, int operator_count,
                                     const DifferentialOperator *operators) {
  NetworkFixture fixture = {.network = network_create(&shape, precision), .jet = jet_create(operator_count, operators)};
  fixture.tolerance = precision == PRECISION_SINGLE ? 1e-4 : 1e-12;
  network_initialise(fixture.network, (WeightInitialisation){1.5, 1, 0.5}, (RandomStream){7, 0, 0});
  const int channels = fixture.jet->channel_count;
  InputSpan *spans = g_new0(InputSpan, channels);
  double *seeds = g_new(double, channels);
  spans[0].count = fixture.input_rows = shape.input_count;
  for (int c = 1; c < channels; c++)
    for (int i = 0; i < fixture.jet->channels[c].count; i++) {
      const PartialDerivative *derivative = &fixture.jet->channels[c].derivatives[i];
      if (derivative->order != 1) continue;
      spans[c] = (InputSpan){derivative->directions[0], 1};
      seeds[fixture.input_rows++ - shape.input_count] = derivative->coefficient;
    }
  fixture.propagator = propagator_create(fixture.network, fixture.jet, spans);
  fixture.count = MIN(13, propagator_get_capacity(fixture.propagator) - 1);
  fixture.output_rows = shape.output_count * channels;
  fixture.inputs = create_random_rows(fixture.input_rows, fixture.count);
  fixture.outputs = create_random_rows(fixture.output_rows, fixture.count);
  fixture.adjoints = create_random_rows(fixture.output_rows, fixture.count);
  for (int row = shape.input_count; row < fixture.input_rows; row++)
    for (int i = 0; i < fixture.count; i++) fixture.inputs[row][i] = seeds[row - shape.input_count];
  propagator_run_forward(fixture.propagator, fixture.count, (const double *const *)fixture.inputs, fixture.outputs);
  g_free(spans);
  g_free(seeds);
  return fixture;
}

static void fixture_destroy(NetworkFixture fixture) {
  destroy_rows(fixture.inputs);
  destroy_rows(fixture.outputs);
  destroy_rows(fixture.adjoints);
  propagator_destroy(fixture.propagator);
  jet_destroy(fixture.jet);
  network_destroy(fixture.network);
}

typedef struct {
  int weight, input;  // at most one is not -1
} JetPerturbation;

// Computes one channel of every output at one point, or its derivative with respect to the perturbed weight or input.
static void compute_reference_channel(const NetworkFixture *fixture, int point, int channel,
                                      JetPerturbation perturbation, double *values) {
  const NetworkShape *shape = network_get_shape(fixture->network);
  const DifferentialOperator channel_operator = fixture->jet->channels[channel];
  HyperDual *inputs = g_new(HyperDual, shape->input_count), outputs[MAX_WIDTH];
  for (int o = 0; o < shape->output_count; o++) values[o] = 0;
  for (const PartialDerivative *d = channel_operator.derivatives;
       d < channel_operator.derivatives + channel_operator.count; d++) {
    for (int k = 0; k < shape->input_count; k++) inputs[k] = make_constant(fixture->inputs[k][point]);
    for (int i = 0; i < d->order; i++) inputs[d->directions[i]].part[1 << i] = 1;
    if (perturbation.input >= 0) inputs[perturbation.input].part[PERTURBATION_UNIT] = 1;
    evaluate_reference(fixture->network, inputs, perturbation.weight, outputs);
    const int part =
        ((1 << d->order) - 1) | (perturbation.weight >= 0 || perturbation.input >= 0 ? PERTURBATION_UNIT : 0);
    for (int o = 0; o < shape->output_count; o++) values[o] += d->coefficient * outputs[o].part[part];
  }
  g_free(inputs);
}

static double compute_reference_sensitivity(const NetworkFixture *fixture, int point, JetPerturbation perturbation) {
  double sum = 0, values[MAX_WIDTH];
  for (int c = 0; c < fixture->jet->channel_count; c++) {
    compute_reference_channel(fixture, point, c, perturbation, values);
    for (int o = 0; o < network_get_shape(fixture->network)->output_count; o++)
      sum += fixture->adjoints[o * fixture->jet->channel_count + c][point] * values[o];
  }
  return sum;
}

static void assert_close(double actual, double expected, double tolerance) {
  if (!(fabs(actual - expected) <= tolerance * (1 + fabs(expected))))
    fail_msg("got %.17g, expected %.17g", actual, expected);
}

static void check_channel(const NetworkFixture *fixture, int point, int channel) {
  double values[MAX_WIDTH];
  compute_reference_channel(fixture, point, channel, (JetPerturbation){-1, -1}, values);
  for (int o = 0; o < network_get_shape(fixture->network)->output_count; o++)
    assert_close(fixture->outputs[o * fixture->jet->channel_count + channel][point], values[o], fixture->tolerance);
}

// Compares each weight's Jacobian entry with the reference at one point, and the gradient with the sum over all points.
static void check_adjoints(const NetworkFixture *fixture) {
  const int weights = network_get_weight_count(fixture->network), count = fixture->count;
  const double *const *adjoints = (const double *const *)fixture->adjoints;
  double *gradient = g_new0(double, weights), *jacobian = g_new(double, weights *count);
  double **input_adjoints = create_random_rows(fixture->input_rows, count);
  for (int i = 0; i < weights * count; i++) jacobian[i] = NAN;
  propagator_run_backward(fixture->propagator, adjoints, gradient, input_adjoints);
  propagator_compute_jacobian(fixture->propagator, adjoints, false, count, jacobian);
  propagator_compute_jacobian(fixture->propagator, adjoints, true, count, jacobian);
  for (int w = 0; w < weights; w++) {
    double sum = 0;
    for (int i = 0; i < count; i++) sum += jacobian[w * count + i] / 2;
    assert_close(gradient[w], sum, fixture->tolerance);
    assert_close(jacobian[w * count + w % count] / 2,
                 compute_reference_sensitivity(fixture, w % count, (JetPerturbation){w, -1}), fixture->tolerance);
  }
  for (int k = 0; k < network_get_shape(fixture->network)->input_count; k++)
    assert_close(input_adjoints[k][k], compute_reference_sensitivity(fixture, k, (JetPerturbation){-1, k}),
                 fixture->tolerance);
  destroy_rows(input_adjoints);
  g_free(gradient);
  g_free(jacobian);
}

static void check_every_network(int operator_count, const DifferentialOperator *operators) {
  for (int kind = 0; kind < 2 * ARCHITECTURE_COUNT * ACTIVATION_COUNT; kind++) {
    const NetworkShape shape = {kind / 2 % ARCHITECTURE_COUNT, kind / 2 / ARCHITECTURE_COUNT, 3, 2, 3, {5, 5, 3}};
    const NetworkFixture fixture = fixture_create(shape, kind % 2, operator_count, operators);
    for (int point = 0; point < fixture.count; point++)
      for (int c = 0; c < fixture.jet->channel_count; c++) check_channel(&fixture, point, c);
    check_adjoints(&fixture);
    fixture_destroy(fixture);
  }
}

static void test_value_channel([[maybe_unused]] void **state) { check_every_network(0, nullptr); }

static void test_heat_operators([[maybe_unused]] void **state) {
  PartialDerivative heat[] = {{2, 1, {2}}, {-0.3, 2, {0, 0}}, {-0.7, 2, {1, 1}}, {0.4, 2, {0, 1}}};
  for (int count = 2; count <= 4; count++) check_every_network(1, &(DifferentialOperator){count, heat});
}

static void test_fourth_order_operators([[maybe_unused]] void **state) {
  PartialDerivative biharmonic[] = {{1, 4, {0, 0, 0, 0}}, {2, 4, {0, 0, 1, 1}}}, mixed = {1, 3, {0, 1, 2}};
  check_every_network(2, (DifferentialOperator[]){{2, biharmonic}, {1, &mixed}});
}

static void test_partial_tiles([[maybe_unused]] void **state) {
  PartialDerivative curvature = {1, 2, {1, 1}};
  for (int width = 1; width <= MAX_WIDTH; width++) {
    const NetworkShape shape = {ARCHITECTURE_MLP, ACTIVATION_TANH, 2, 1, 2, {width, MAX_WIDTH + 1 - width}};
    const NetworkFixture fixture = fixture_create(shape, width % 2, 1, &(DifferentialOperator){1, &curvature});
    check_adjoints(&fixture);
    fixture_destroy(fixture);
  }
}

static void test_laplacian_of_1024_inputs([[maybe_unused]] void **state) {
  enum { INPUTS = 1024 };
  PartialDerivative laplacian[INPUTS];
  for (int k = 0; k < INPUTS; k++) laplacian[k] = (PartialDerivative){1, 2, {k, k}};
  const NetworkShape shape = {ARCHITECTURE_RESNET, ACTIVATION_TANH, INPUTS, 1, 2, {4, 4}};
  for (Precision precision = PRECISION_SINGLE; precision <= PRECISION_DOUBLE; precision++) {
    const NetworkFixture fixture = fixture_create(shape, precision, 1, &(DifferentialOperator){INPUTS, laplacian});
    assert_int_equal(fixture.jet->channel_count, INPUTS + 2);
    check_channel(&fixture, 1, 1);
    double *gradient = g_new0(double, network_get_weight_count(fixture.network));
    double *jacobian = g_new(double, network_get_weight_count(fixture.network) * fixture.count), sum = 0;
    propagator_run_backward(fixture.propagator, (const double *const *)fixture.adjoints, gradient, nullptr);
    propagator_compute_jacobian(fixture.propagator, (const double *const *)fixture.adjoints, false, fixture.count,
                                jacobian);
    const int weight = 3 * INPUTS - 1;
    for (int i = 0; i < fixture.count; i++) sum += jacobian[weight * fixture.count + i];
    assert_close(gradient[weight], sum, fixture.tolerance);
    assert_close(jacobian[weight * fixture.count],
                 compute_reference_sensitivity(&fixture, 0, (JetPerturbation){weight, -1}), fixture.tolerance);
    g_free(gradient);
    g_free(jacobian);
    fixture_destroy(fixture);
  }
}

static double evaluate_activation(Activation kind, Precision precision, double x) {
  NetworkFixture fixture = fixture_create((NetworkShape){ARCHITECTURE_MLP, kind, 1, 1, 1, {1}}, precision, 0, nullptr);
  network_set_weights(fixture.network, (double[]){1, 0, 1, 0});
  double y;
  propagator_run_forward(fixture.propagator, 1, (const double *[]){&x}, (double *[]){&y});
  fixture_destroy(fixture);
  return y;
}

static void test_activation_accuracy([[maybe_unused]] void **state) {
  for (Precision precision = PRECISION_SINGLE; precision <= PRECISION_DOUBLE; precision++) {
    const double tolerance = precision == PRECISION_SINGLE ? 3e-7 : 5e-16;
    for (int i = -200; i <= 200; i++) {
      const double x = (float)sinh(i / 25.0);
      assert_close(evaluate_activation(ACTIVATION_TANH, precision, x), tanh(x), tolerance);
      assert_close(evaluate_activation(ACTIVATION_SIN, precision, x), sin(x), tolerance);
      assert_close(evaluate_activation(ACTIVATION_SIGMOID, precision, x), 1 / (1 + exp(-x)), tolerance);
      assert_close(evaluate_activation(ACTIVATION_LOG_COSH, precision, x), fabs(x) + log1p(exp(-2 * fabs(x))),
                   tolerance);
    }
    for (int kind = 0; kind < ACTIVATION_COUNT; kind++) assert_true(isnan(evaluate_activation(kind, precision, NAN)));
  }
}

static void test_widening_preserves_outputs([[maybe_unused]] void **state) {
  const NetworkFixture narrow =
      fixture_create((NetworkShape){0, ACTIVATION_TANH, 2, 1, 2, {3, 4}}, PRECISION_DOUBLE, 0, nullptr);
  const NetworkFixture wide =
      fixture_create((NetworkShape){0, ACTIVATION_TANH, 2, 1, 2, {7, 5}}, PRECISION_DOUBLE, 0, nullptr);
  network_embed(wide.network, narrow.network);
  propagator_run_forward(wide.propagator, narrow.count, (const double *const *)narrow.inputs, wide.outputs);
  for (int i = 0; i < narrow.count; i++) assert_close(wide.outputs[0][i], narrow.outputs[0][i], 1e-15);
  fixture_destroy(narrow);
  fixture_destroy(wide);
}

// The first step moves a weight by the rate. After gradients 1 and 3, m̂ = 0.39 / 0.19 and v̂ = 0.009999 / 0.001999.
static void test_adam_and_sgd_updates([[maybe_unused]] void **state) {
  Network *network = network_create(&(NetworkShape){0, 0, 1, 1, 1, {1}}, PRECISION_DOUBLE);
  network_apply_gradient(network, DESCENT_ADAM, 0.1, (double[]){1, -50, 0, 0});
  assert_close(network_get_weights(network)[1], 0.1, 1e-9);
  network_apply_gradient(network, DESCENT_ADAM, 0.1, (double[]){3, 0, 0, 0});
  assert_close(network_get_weights(network)[0], -0.1 - 0.1 * (0.39 / 0.19) / sqrt(0.009999 / 0.001999), 1e-8);
  network_apply_gradient(network, DESCENT_SGD, 0.1, (double[]){0, 0, 2, 0});
  assert_close(network_get_weights(network)[2], -0.2, 1e-15);
  network_destroy(network);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_value_channel),
      cmocka_unit_test(test_heat_operators),
      cmocka_unit_test(test_fourth_order_operators),
      cmocka_unit_test(test_partial_tiles),
      cmocka_unit_test(test_laplacian_of_1024_inputs),
      cmocka_unit_test(test_activation_accuracy),
      cmocka_unit_test(test_widening_preserves_outputs),
      cmocka_unit_test(test_adam_and_sgd_updates),
  };
  return cmocka_run_group_tests(tests, nullptr, nullptr);
}
