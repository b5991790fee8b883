// Checks B-splines against their defining recurrence, and sum factorisation against direct summation.
#include "bspline/tensor_operator.h"
#include "problem_text.h"

// Returns derivative `order` of B-spline `i` of degree `d` on the knots `t`, by the Cox-de Boor recurrence.
static double evaluate_reference_spline(const double *t, int i, int d, int order, double x) {
  if (d == 0) return order == 0 && t[i] <= x && x < t[i + 1];
  double left = t[i + d] - t[i], right = t[i + d + 1] - t[i + 1], sum = 0;
  int lower = MAX(order - 1, 0);
  if (left > 0) sum += (order ? d : x - t[i]) / left * evaluate_reference_spline(t, i, d - 1, lower, x);
  if (right > 0) sum += (order ? -d : t[i + d + 1] - x) / right * evaluate_reference_spline(t, i + 1, d - 1, lower, x);
  return sum;
}

// Returns a basis with nonuniform, partly repeated knots on 0..span_count.
static Basis create_random_basis(GRand *random, int degree, int span_count) {
  g_autofree double *breaks = g_new(double, span_count + 1);
  for (int i = 0; i <= span_count; i++) breaks[i] = i + (i % span_count ? g_rand_double_range(random, -0.3, 0.3) : 0);
  if (span_count > 3 && degree > 1) breaks[2] = breaks[1];
  return basis_create(degree, g_rand_boolean(random), span_count, breaks);
}

static void test_values_match_recurrence([[maybe_unused]] void **state) {
  g_autoptr(GRand) random = g_rand_new_with_seed(1);
  for (int trial = 0; trial < 300; trial++) {
    int degree = 1 + trial % 10, order = g_rand_int_range(random, 0, 5);
    Basis basis = create_random_basis(random, degree, g_rand_int_range(random, 1, 9));
    double x = g_rand_double_range(random, 0, basis.span_count), values[SPLINE_MAX_DEGREE + 1], sum = 0;
    int span = basis_find_span(&basis, x);
    basis_evaluate(&basis, span, x, order, values);
    for (int k = 0; k <= degree; k++) {
      assert_true(is_close(values[k], evaluate_reference_spline(basis.knots, span + k, degree, order, x), 1e-10));
      sum += values[k];
    }
    assert_true(is_close(sum, order == 0, 1e-9));
    basis_destroy(&basis);
  }
}

static double apply_condition(const Basis *basis, int side, const double *factors, const double *coefficients) {
  double x = basis_get_endpoint(basis, side), values[SPLINE_MAX_DEGREE + 1], sum = 0;
  int span = basis_find_span(basis, x);
  for (int order = 0; order <= basis->degree; order++) {
    basis_evaluate(basis, span, x, order, values);
    for (int k = 0; k <= basis->degree; k++) sum += factors[order] * values[k] * coefficients[span + k];
  }
  return sum;
}

static void test_fixed_coefficients_impose_conditions([[maybe_unused]] void **state) {
  static const double pairs[][2][SPLINE_MAX_DEGREE + 1] = {
      {{1}, {0, 1}}, {{0, 0, 1}, {1}}, {{0, 0, 1}, {0, 0, 0, 1}}, {{3, 0.1}, {0, 0, 2}}};
  g_autoptr(GRand) random = g_rand_new_with_seed(2);
  Basis basis = basis_create(5, false, 4, (double[]){0, 0.5, 1.5, 2, 3});
  for (size_t pair = 0; pair < G_N_ELEMENTS(pairs); pair++)
    for (int side = 0; side < 2; side++) {
      EndConstraint ends[2] = {};
      double coefficients[9], data[2] = {0.7, -2};
      assert_true(end_constraint_create(&basis, side, 2, pairs[pair], &ends[side]));
      for (int i = 0; i < 9; i++) coefficients[i] = g_rand_double(random);
      for (int j = 0; j < 2; j++)
        coefficients[side ? 8 - j : j] = ends[side].dual[j][0] * data[0] + ends[side].dual[j][1] * data[1];
      end_constraints_expand_coefficients(ends, &basis, coefficients);
      for (int i = 0; i < 2; i++)
        assert_true(is_close(apply_condition(&basis, side, pairs[pair][i], coefficients), data[i], 1e-11));
    }
  EndConstraint end;
  assert_false(end_constraint_create(&basis, 0, 2, (const double[][SPLINE_MAX_DEGREE + 1]){{1, 2}, {2, 4}}, &end));
  basis_destroy(&basis);
}

typedef struct {
  int axis_count;
  Basis bases[SPLINE_MAX_AXES];
  AxisPoints points[SPLINE_MAX_AXES];
  int orders[2][SPLINE_MAX_AXES];  // of the input and of the output
  GridPatch patch;
  CoefficientBox box;
} OperatorFixture;

// Returns the spline with the coefficients `input` at `point`, and adds `scale` times the basis values to `output`.
// Either array may be nullptr. `operand_index` selects the derivative orders.
static double apply_reference_point(const OperatorFixture *fixture, const int point[], int operand_index,
                                    const double *input, double scale, double *output) {
  int index[SPLINE_MAX_AXES] = {};
  double sum = 0;
  do {
    double value = 1;
    size_t entry = 0;
    for (int axis = 0; axis < fixture->axis_count && value != 0; axis++) {
      const Basis *basis = &fixture->bases[axis];
      value *= evaluate_reference_spline(basis->knots, index[axis], basis->degree, fixture->orders[operand_index][axis],
                                         fixture->points[axis].coordinates[point[axis]]);
      entry += index[axis] * fixture->box.strides[axis];
    }
    if (input) sum += value * input[entry];
    if (output) output[entry] += value * scale;
  } while (multi_index_increment(fixture->axis_count, fixture->box.size, index));
  return sum;
}

// Returns the integral of c^2 + x, where c is the input spline and x the first coordinate, and adds its integrals
// against the output basis to `output`.
static double apply_reference_operator(const OperatorFixture *fixture, const double *input, double *output) {
  int sizes[SPLINE_MAX_AXES], offset[SPLINE_MAX_AXES] = {}, point[SPLINE_MAX_AXES];
  double integral = 0;
  for (int axis = 0; axis < fixture->axis_count; axis++)
    sizes[axis] = fixture->patch.end[axis] - fixture->patch.begin[axis];
  do {
    double weight = 1;
    for (int axis = 0; axis < fixture->axis_count; axis++) {
      point[axis] = fixture->patch.begin[axis] + offset[axis];
      weight *= fixture->points[axis].weights[point[axis]];
    }
    double value = weight * (pow(apply_reference_point(fixture, point, 0, input, 0, nullptr), 2) +
                             fixture->points[0].coordinates[point[0]]);
    apply_reference_point(fixture, point, 1, nullptr, value, output);
    integral += value;
  } while (multi_index_increment(fixture->axis_count, sizes, offset));
  return integral;
}

static void create_random_fixture(GRand *random, int axis_count, OperatorFixture *fixture) {
  static const int MAX_SPANS[] = {60, 9, 3, 2};
  *fixture = (OperatorFixture){.axis_count = axis_count};
  for (int axis = 0; axis < axis_count; axis++) {
    int degree = g_rand_int_range(random, 1, 8 - axis_count),
        spans = g_rand_int_range(random, 1, MAX_SPANS[axis_count - 1] + 1);
    fixture->bases[axis] = create_random_basis(random, degree, spans);
    fixture->points[axis] = axis_points_create_gauss(spans, basis_get_breaks(&fixture->bases[axis]), 1,
                                                     g_rand_int_range(random, 1, 12 - 2 * axis_count));
    fixture->box.size[axis] = spans + degree;
    for (int operand_index = 0; operand_index < 2; operand_index++)
      fixture->orders[operand_index][axis] = g_rand_int_range(random, 0, 2);
  }
  fixture->patch = patch_create(axis_count, fixture->points);
  fixture->patch.begin[0] = g_rand_int_range(random, 0, fixture->points[0].count);
  coefficient_box_set_strides(&fixture->box, &fixture->patch);
}

static void test_operator_matches_direct_sums([[maybe_unused]] void **state) {
  g_autoptr(GRand) random = g_rand_new_with_seed(3);
  for (int trial = 0; trial < 60; trial++) {
    OperatorFixture fixture;
    create_random_fixture(random, 1 + trial % SPLINE_MAX_AXES, &fixture);
    g_autoptr(Graph) graph = graph_create();
    size_t length = fixture.box.length;
    g_autofree double *coefficients = g_new(double, length), *actual = g_new0(double, length),
                      *expected = g_new0(double, length);
    for (size_t i = 0; i < length; i++) coefficients[i] = g_rand_double_range(random, -1, 1);
    Expr channel = expr_channel(graph, (Channel){});
    Expr value = expr_add(graph, expr_multiply(graph, channel, channel), expr_axis(graph, 0));
    TensorOperand input = {channel, coefficients, .box = &fixture.box}, output = {value, actual, .box = &fixture.box};
    for (int axis = 0; axis < fixture.axis_count; axis++) {
      Tabulation *tabulation = axis_points_get_tabulation(&fixture.points[axis], &fixture.bases[axis]);
      input.tables[axis] = tabulation_get_values(tabulation, (BasisDerivative){nullptr, fixture.orders[0][axis]});
      output.tables[axis] =
          tabulation_get_weighted_values(tabulation, (BasisDerivative){nullptr, fixture.orders[1][axis]});
    }
    TensorOperator *op = tensor_operator_create(graph, &fixture.patch, &(GArray){(char *)&input, 1},
                                                &(GArray){(char *)&output, 1}, 1, &value);
    double integral = 0;
    tensor_operator_apply(op, &integral);
    assert_true(is_close(integral, apply_reference_operator(&fixture, coefficients, expected), 1e-11));
    for (size_t i = 0; i < length; i++) assert_true(is_close(actual[i], expected[i], 1e-10 * (1 + integral)));
    tensor_operator_destroy(op);
    for (int axis = 0; axis < fixture.axis_count; axis++)
      axis_points_destroy(&fixture.points[axis]), basis_destroy(&fixture.bases[axis]);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(test_values_match_recurrence),
                                     cmocka_unit_test(test_fixed_coefficients_impose_conditions),
                                     cmocka_unit_test(test_operator_matches_direct_sums)};
  return cmocka_run_group_tests(tests, nullptr, nullptr);
}
