// The optional features of the language: regions, interfaces, unknowns, data, complex fields, tables and more.
#include <complex.h>

#include "problem_text.h"

#define LINE "-domain x = 0..1\n"
#define SQUARE "-domain x = 0..1, y = 0..1\n"
#define ZERO_DIRICHLET "\n-boundary all: u = 0"

static void test_regions_truncate_and_remove_sides(void **) {
  assert_describes(
      SQUARE "-region skin: x^2 + y^2 < 1\n-equation lap(u) = 1\n-boundary skin: dn(u) = 0\n-boundary rest: u = 0",
      "  skin: normal[1]*u_x + normal[2]*u_y = 0\n  x = 0: u = 0\n  x = 1: outside the region\n");
  assert_describes(SQUARE "-region x < 0.5 or y > 0.5\n-equation lap(u) = 1" ZERO_DIRICHLET,
                   "  x = 1 where 0.5 < y: u = 0\n");
}

static void test_tangential_flow_needs_no_cut_condition(void **) {
  assert_describes(
      SQUARE
      "-time t = 0..1\n-region x^2 + y^2 < 1\n-equation u_t = y*u_x - x*u_y\n-initial u = 0\n-boundary y = 0: u = t",
      "  x = 0: free\n");
}

static void test_jump_gives_one_sided_fluxes(void **) {
  assert_describes(SQUARE "-equation div(if(abs(y - 0.5) < 0.25, 9, 2)*grad(u)) = 0" ZERO_DIRICHLET,
                   "above\n  y = 0.25: 2*u_y = 9*u_y\n  y = 0.75: 9*u_y = 2*u_y\nConditions");
  assert_describes(LINE "-equation u_xx + diff(if(x < 0.5, 3, 0), x) = 0" ZERO_DIRICHLET, "  x = 0.5: u_x + 3 = u_x\n");
  assert_describes(
      LINE "-fields u, v\n-equation diff(if(x < 0.5, 3, 1)*u_x, x)/(1 + x) = v, v_xx = 1\n-boundary all: u = 0, v = 0",
      "  x = 0.5: 3*u_x = u_x\n  x = 0.5: v_x = v_x\n");
  g_autoptr(Problem) inclusion =
      make_problem(SQUARE "-equation div(if(x < 0.5 and y < 0.25, 5, 1)*grad(u)) = 1" ZERO_DIRICHLET);
  assert_int_equal(problem_get_features(inclusion), FEATURE_INTERFACES);
  assert_description_contains(inclusion,
                              "  x = 0.5: if(y < 0.25, 5, 1)*u_x = u_x\n  y = 0.25: if(x < 0.5, 5, 1)*u_y = u_y\n");
  g_autoptr(Problem) outside = make_problem(LINE "-equation diff(if(x < 2, 3, 1)*u_x, x) = 1" ZERO_DIRICHLET);
  assert_int_equal(problem_get_features(outside), 0);
  g_autoptr(Problem) meshed =
      make_problem(SQUARE "-mesh m\n-equation div(if(inside(copper), 5, 1)*grad(u)) = 1" ZERO_DIRICHLET);
  assert_int_equal(problem_get_features(meshed), FEATURE_MESH | FEATURE_MATERIALS);
}

static void test_unknowns_are_constant_along_axes(void **) {
  g_autoptr(Problem) problem = make_problem(
      LINE "-let E = 1, mass = integral(u^2), spare = maximum(u)\n-equation diff(E*u_x, x) + u = 0" ZERO_DIRICHLET
           "\n-report share = integral(u, x = 1)/mass, slope = grad(u)\n-constraint mass = 1\n>unknown E = 0.3");
  assert_int_equal(problem_get_features(problem), FEATURE_UNKNOWNS | FEATURE_CONSTRAINTS);
  assert_description_contains(problem, "  E, guess 0.3\n");
  assert_description_contains(problem, "E*u_xx + u = 0\n");
  assert_true(problem->constraint_reduction_count == 1 && problem->reduction_count == 2);
  const Expr leaves[] = {problem->reductions[0].leaf, problem->reductions[1].leaf};
  assert_true(evaluate_at_point(problem->graph, problem->constraints[0].residual, 1, leaves, (double[]){5}) == 4);
  assert_true(evaluate_at_point(problem->graph, problem->reports[0].components[0], 2, leaves, (double[]){4, 2}) == 0.5);
  assert_true(problem->reports[0].is_number && !problem->reports[1].is_number);
  assert_true(problem->reductions[1].term_count == 1 && problem->reductions[1].terms[0].side == 1);
}

static void test_extra_condition_determines_unknown(void **) {
  assert_describes(LINE "-unknown k = 3\n-equation u_xx = -k^2*u" ZERO_DIRICHLET "\n-boundary x = 0: u_x = 1",
                   "k, guess 3");
  assert_describes("-time t = 0..1\n-unknown k = 3\n-equation u_t = k*u\n-initial u = 1\n-terminal u = 2",
                   "k, guess 3");
}

// One row, with a value of the field that the file is named after.
static bool read_one_row([[maybe_unused]] void *context, FileName file, const Problem *problem, Measurements *data,
                         [[maybe_unused]] Error *error) {
  *data = (Measurements){1, g_new0(double, problem->axis_count), g_new(double, problem->field_count)};
  for (int i = 0; i < problem->field_count; i++)
    data->values[i] = g_str_equal(problem->fields[i].name, file.path) ? 1 : NAN;
  return true;
}

static void test_data_replace_equations_and_conditions(void **) {
  const ProblemFiles files = {.read_data = read_one_row};
  Error error;
  g_autoptr(Problem) fit = try_problem_with_files(LINE "-data  u ", &files, &error);
  assert_int_equal(problem_get_features(fit), FEATURE_DATA | FEATURE_FREE_FIELDS);
  g_autoptr(Problem) unconstrained =
      try_problem_with_files(LINE "-time t = 0..1\n-equation u_t = u_xx\n-data u", &files, &error);
  assert_int_equal(problem_get_features(unconstrained), FEATURE_DATA);
  g_autoptr(Problem) medium =
      try_problem_with_files(LINE "-fields k, u\n-equation div(k*grad(u)) = 1\n-data u", &files, &error);
  assert_true(medium->fields[0].free && !medium->fields[1].free);
  assert_null(try_problem_with_files(LINE "-fields u, v\n-equation u_xx = 1\n-data u", &files, &error));
  assert_non_null(strstr(error.message, "'v' is in no equation and in no -data"));
}

// Evaluates the first component of `report` at (x, y).
static double evaluate_report(const Problem *problem, int report, double x, double y) {
  const Expr axes[] = {expr_axis(problem->graph, 0), expr_axis(problem->graph, 1)};
  return evaluate_at_point(problem->graph, problem->reports[report].components[0], 2, axes, (double[]){x, y});
}

static void test_complex_functions_match_c_library(void **) {
  const double complex z = 0.3 - 0.8 * I;
  const struct {
    const char *text;
    double complex value;
  } cases[] = {{"z^3/(1 - z)", z * z * z / (1 - z)},
               {"z^(z + 1)", cpow(z, z + 1)},
               {"sqrt(-z)*log(z)", csqrt(-z) * clog(z)},
               {"exp(z) + tan(z)", cexp(z) + ctan(z)},
               {"tanh(z) + sech(z)", ctanh(z) + 1 / ccosh(z)},
               {"conj(z)*abs(z)^3 + im(z)", conj(z) * pow(cabs(z), 3) - 0.8},
               {"diff(sin(z), y)", I * ccos(z)},
               {"if(re(z) > 0, z, 1)", z}};
  for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
    g_autofree char *text =
        g_strdup_printf(SQUARE "-complex u\n-equation u = 1\n-let z = x + i*y\n-report w = %s", cases[i].text);
    g_autoptr(Problem) problem = make_problem(text);
    const double complex value = evaluate_report(problem, 0, 0.3, -0.8) + I * evaluate_report(problem, 1, 0.3, -0.8);
    if (!(cabs(value - cases[i].value) < 1e-14)) fail_msg("%s", cases[i].text);
  }
  assert_describes(LINE "-complex u\n-equation i*u_xx = abs(u)^2" ZERO_DIRICHLET,
                   "  -u_im_xx = u_re^2 + u_im^2\n  u_re_xx = 0\n");
}

static void test_cylindrical_operators_obey_the_identities(void **) {
  g_autoptr(Problem) problem =
      make_problem("-domain r = 0..1, z = 0..1\n-coordinates cylindrical\n-equation lap(u) = 1" ZERO_DIRICHLET
                   "\n-let v = [r*sin(z), r^3*z^2, exp(r*z)], miss = lap(v) - grad(div(v)) + curl(curl(v))"
                   "\n-report a = dot(miss, miss), b = lap(r^2*z^2), c = div(v), d = curl(v)[3], e = grad(v)[2, 2]");
  const double r = 0.7, z = 0.4;
  const double expected[] = {0, 4 * z * z + 2 * r * r, 2 * sin(z) + r * exp(r * z), 4 * r * r * z * z, sin(z)};
  for (int i = 0; i < 5; i++) assert_true(is_close(evaluate_report(problem, i, r, z), expected[i], 1e-14));
  assert_description_contains(problem, "  r = 0: free\n");
}

static void test_functions_and_indices_bind_their_names(void **) {
  assert_describes(
      LINE
      "-let rate(u, k) = k*u_x, twice(a) = rate(rate(a, 2), 3)\n-equation twice(u^1) = rate(x^2, 1)" ZERO_DIRICHLET,
      "6*u_xx = 2*x");
  assert_describes(
      "-time t = 0..1\n-let n = 3\n-fields c[1..n]\n-equation c1_t = 0\n-equation i = 2..n: c_t[i] = i*c[i - "
      "1]\n-initial c = 1",
      "  c2_t = 2*c1\n  c3_t = 3*c2\n");
  assert_describes(SQUARE "-equation lap(u) = 1\n-boundary all: u = dot(normal, [2, 3])",
                   "  x = 1: u = 2\n  y = 0: u = -3\n");
  assert_describes(LINE "-let a = 1\n-equation lap(u) = a" ZERO_DIRICHLET "\n>parameter a = 1..2",
                   "  u_xx = a\nConditions\n  x = 0: u = 0\n  x = 1: u = 0\n");
}

static void test_random_field_is_periodic_with_unit_variance(void **) {
  g_autoptr(Problem) problem = make_problem(
      SQUARE "-periodic x\n-equation u = 0\n-let f = random(7, 0.02)\n-report f, slope = f_y, g = random(8, 0.02)");
  assert_true(is_close(evaluate_report(problem, 0, 0, 0.3), evaluate_report(problem, 0, 1, 0.3), 1e-12));
  double squares = 0, slopes = 0, products = 0;
  for (int i = 0; i < 400; i++) {
    const double x = fmod(0.618 * i, 1), y = i / 400.0, f = evaluate_report(problem, 0, x, y);
    squares += f * f / 400, slopes += pow(0.02 * evaluate_report(problem, 1, x, y), 2) / 400,
        products += f * evaluate_report(problem, 2, x, y) / 400;
  }
  assert_true(fabs(squares - 1) < 0.25 && fabs(slopes - 1) < 0.4 && fabs(products) < 0.2);
}

// The polynomial of the highest degree, up to 3, that `count` knots determine.
static double evaluate_polynomial(int count, double x) {
  return 1 + (count > 1) * x - (count > 2) * 3 * x * x + (count > 3) * 2 * x * x * x;
}

// Tabulates it on non-uniform knots in 0..1. The digits of the path are the knot counts.
static bool read_polynomial([[maybe_unused]] void *context, FileName file, [[maybe_unused]] const char *name,
                            const char *const *arguments, [[maybe_unused]] bool required, GridValues *grid,
                            [[maybe_unused]] Error *error) {
  const int counts[] = {file.path[0] - '0', arguments[1] ? file.path[1] - '0' : 1};
  for (int axis = 0; axis < 2; axis++) {
    grid->coordinates[axis] = g_new(double, grid->counts[axis] = counts[axis]);
    for (int i = 0; i < counts[axis]; i++) grid->coordinates[axis][i] = pow(i / fmax(counts[axis] - 1, 1), 2);
  }
  grid->values = g_new(double, counts[0] * counts[1]);
  for (int i = 0; i < counts[0] * counts[1]; i++)
    grid->values[i] = evaluate_polynomial(counts[0], grid->coordinates[0][i / counts[1]]) *
                      evaluate_polynomial(counts[1], grid->coordinates[1][i % counts[1]]);
  return true;
}

static const ProblemFiles POLYNOMIALS = {.read_table = read_polynomial};

static void test_tables_reproduce_cubics_and_extrapolate_linearly(void **) {
  for (int count = 1; count <= 6; count++) {
    Error error;
    g_autofree char *text = g_strdup_printf(
        SQUARE "-table f(a, b) = %d5.csv\n-equation u = 0\n-guess %d5.h5\n-report g = f(x, y), h = diff(f(x, y), y, 2)",
        count, count);
    g_autoptr(Problem) problem = try_problem_with_files(text, &POLYNOMIALS, &error);
    const Expr axes[] = {expr_axis(problem->graph, 0), expr_axis(problem->graph, 1)};
    for (int i = 0; i <= 10; i++) {
      const double x = i / 10.0, y = 1 - x, x_factor = evaluate_polynomial(count, x);
      assert_true(is_close(evaluate_report(problem, 0, x, y), x_factor * evaluate_polynomial(5, y), 1e-13));
      assert_true(is_close(evaluate_report(problem, 1, x, y), x_factor * (12 * y - 6), 1e-10));
      assert_true(evaluate_at_point(problem->graph, problem->fields[0].guess, 2, axes, (double[]){x, y}) ==
                  evaluate_report(problem, 0, x, y));
    }
    assert_true(is_close(evaluate_report(problem, 0, 0, 4), 4, 1e-12));
  }
}

static void test_table_has_range_and_breakpoints(void **) {
  Error error;
  g_autoptr(Problem) problem = try_problem_with_files(
      "-time t = 0..2\n-table f(a) = 5.csv\n-equation u_t = if(t < 1, f(t) + f(u), 0)\n-initial u = f(1)", &POLYNOMIALS,
      &error);
  g_autoptr(GArray) breakpoints = problem_find_breakpoints(problem, 0);
  assert_int_equal(breakpoints->len, 6);
  assert_memory_equal(breakpoints->data, ((double[]){0, 1.0 / 16, 0.25, 9.0 / 16, 1, 2}), 6 * sizeof(double));
  const Expr leaves[] = {expr_axis(problem->graph, 0), expr_channel(problem->graph, (Channel){})};
  const Expr extrapolation = problem->tables[0].extrapolation.terms[0].residual;
  assert_true(evaluate_at_point(problem->graph, extrapolation, 2, leaves, (double[]){0.5, 1.25}) == 0.25);
  assert_true(evaluate_at_point(problem->graph, extrapolation, 2, leaves, (double[]){0.5, 0.5}) == 0);
  assert_true(evaluate_at_point(problem->graph, extrapolation, 2, leaves, (double[]){1.5, 9}) == 0);
  assert_null(try_problem_with_files(LINE "-table f(a) = 5.csv\n-equation u = f(2*x)", &POLYNOMIALS, &error));
  assert_string_equal(error.message, "in:3:11: this reads the table 'f' beyond its range, a = 0..1");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_regions_truncate_and_remove_sides),
      cmocka_unit_test(test_tangential_flow_needs_no_cut_condition),
      cmocka_unit_test(test_jump_gives_one_sided_fluxes),
      cmocka_unit_test(test_unknowns_are_constant_along_axes),
      cmocka_unit_test(test_extra_condition_determines_unknown),
      cmocka_unit_test(test_data_replace_equations_and_conditions),
      cmocka_unit_test(test_complex_functions_match_c_library),
      cmocka_unit_test(test_cylindrical_operators_obey_the_identities),
      cmocka_unit_test(test_functions_and_indices_bind_their_names),
      cmocka_unit_test(test_random_field_is_periodic_with_unit_variance),
      cmocka_unit_test(test_tables_reproduce_cubics_and_extrapolate_linearly),
      cmocka_unit_test(test_table_has_range_and_breakpoints),
  };
  return cmocka_run_group_tests(tests, nullptr, nullptr);
}
