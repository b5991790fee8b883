// The expression graph: hash consing, derivatives against finite differences, and breakpoints.
#include "random_formula.h"

#include "expr/auxiliary.h"

static void test_equal_expressions_are_one_node(void **) {
  g_autoptr(Graph) graph = graph_create();
  Expr x = expr_axis(graph, 0), y = expr_axis(graph, 1), u = expr_channel(graph, (Channel){});
  Expr zero = expr_constant(graph, 0), two = expr_constant(graph, 2);
  assert_int_equal(expr_add(graph, x, u), expr_add(graph, u, x));
  assert_int_not_equal(expr_subtract(graph, x, u), expr_subtract(graph, u, x));
  assert_int_equal(expr_multiply(graph, two, two), expr_constant(graph, 4));
  assert_int_equal(expr_add(graph, expr_multiply(graph, u, zero), x), x);
  assert_int_equal(expr_constant(graph, -0.0), zero);
  assert_int_equal(EXPR_APPLY(graph, POWER, u, two), expr_multiply(graph, u, u));
  assert_int_equal(expr_differentiate(graph, expr_differentiate(graph, u, 1), 0),
                   expr_channel(graph, (Channel){.order = 2, .axes = {0, 1}}));
  assert_int_equal(expr_get_only_axis(graph, u), EXPR_NO_AXIS);
  assert_int_equal(expr_get_only_axis(graph, expr_multiply(graph, y, u)), 1);
  assert_int_equal(expr_get_only_axis(graph, expr_multiply(graph, y, x)), EXPR_MANY_AXES);
}

// Sets `slope` to the derivative along `direction`. Returns false if the one-sided differences disagree, as at a kink.
static bool compute_central_difference(const RandomFormula *formula, const double *point, const double *direction,
                                       double *slope) {
  double slopes[2], centre = formula_evaluate(formula, point);
  for (int side = 0; side < 2; side++) {
    double perturbed[VARIABLE_COUNT], step = side ? 1e-6 : -1e-6;
    for (int i = 0; i < VARIABLE_COUNT; i++) perturbed[i] = point[i] + step * direction[i];
    slopes[side] = (formula_evaluate(formula, perturbed) - centre) / step;
  }
  *slope = (slopes[0] + slopes[1]) / 2;
  return is_close(slopes[0], slopes[1], 1e-3);
}

constexpr int TRIAL_COUNT = 2000;
constexpr int MAX_SKIPPED = TRIAL_COUNT / 200;

static void test_gradients_match_finite_differences(void **) {
  g_autoptr(GRand) random = g_rand_new_with_seed(4);
  int skipped = 0;
  for (int trial = 0; trial < TRIAL_COUNT; trial++) {
    double point[VARIABLE_COUNT], direction[VARIABLE_COUNT], slope;
    sample_point(random, point);
    sample_point(random, direction);
    g_autoptr(RandomFormula) formula = sample_formula(random, 4, point);
    g_auto(ParsedFormula) parsed = parse_formula(formula);
    Expr partials[VARIABLE_COUNT], directional = expr_constant(parsed.graph, 0);
    expr_compute_gradient(parsed.graph, parsed.e, VARIABLE_COUNT, parsed.variables, partials);
    for (int i = 0; i < VARIABLE_COUNT; i++) {
      directional = expr_add(parsed.graph, directional,
                             expr_multiply(parsed.graph, expr_constant(parsed.graph, direction[i]), partials[i]));
    }
    if (compute_central_difference(formula, point, direction, &slope)) {
      assert_value(&parsed, directional, point, slope, 1e-6);
    } else {
      skipped++;
    }
  }
  assert_in_range(skipped, 0, MAX_SKIPPED);
}

// Returns the derivative along x, with the given values substituted for u_x and v_x.
static Expr differentiate_along_x(const ParsedFormula *parsed, double u_x, double v_x) {
  Graph *graph = parsed->graph;
  Expr from[] = {expr_channel(graph, (Channel){.order = 1}), expr_channel(graph, (Channel){.field = 1, .order = 1})};
  Expr to[] = {expr_constant(graph, u_x), expr_constant(graph, v_x)};
  return expr_substitute(graph, expr_differentiate(graph, parsed->e, 0), 2, from, to);
}

static void test_total_derivatives_match_finite_differences(void **) {
  g_autoptr(GRand) random = g_rand_new_with_seed(5);
  int skipped = 0;
  for (int trial = 0; trial < TRIAL_COUNT; trial++) {
    double point[VARIABLE_COUNT], direction[] = {1, 0, 0.7, -1.3}, slope;
    sample_point(random, point);
    g_autoptr(RandomFormula) formula = sample_formula(random, 4, point);
    g_auto(ParsedFormula) parsed = parse_formula(formula);
    Expr derivative = differentiate_along_x(&parsed, direction[2], direction[3]);
    if (compute_central_difference(formula, point, direction, &slope)) {
      assert_value(&parsed, derivative, point, slope, 1e-6);
    } else {
      skipped++;
    }
  }
  assert_in_range(skipped, 0, MAX_SKIPPED);
}

static void test_inactive_branch_does_not_propagate_nan(void **) {
  static const struct {
    const char *text;
    double u, slope;
  } CASES[] = {
      {"if(u > 0, sqrt(u), 3*u)", -1, 3},
      {"if(u > 0, u*log(u), 0)", 0, 0},
      {"if(u > 0, if(u < 9, sqrt(u), 3), 0) + if(u > 1, 2*sqrt(u), u)", -1, 1},
      {"sqrt(max(u, 0)) + u", -1, 1},
      {"sqrt(max(u, 0))", 0, 0},
      {"sqrt(max(0, u))", 4, 0.25},
      {"min(1/abs(u), 5)", 0, 0},
      {"sqrt(if(u > 0, u, 0))", -1, 0},
  };
  for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
    g_auto(ParsedFormula) parsed = parse_text(CASES[i].text);
    double point[] = {0, 0, CASES[i].u, 0};
    Expr partial;
    expr_compute_gradient(parsed.graph, parsed.e, 1, &parsed.variables[2], &partial);
    assert_value(&parsed, partial, point, CASES[i].slope, 0);
    assert_value(&parsed, differentiate_along_x(&parsed, 1, 0), point, CASES[i].slope, 0);
  }
}

static void test_breakpoints_are_found(void **) {
  static const struct {
    const char *text;
    guint count;
    double breakpoints[3];
  } CASES[] = {
      {"if(1 < x < 1.000001, u, 0)", 2, {1, 1.000001}},
      {"abs(x - 0.3) < 1e-7", 3, {0.3 - 1e-7, 0.3, 0.3 + 1e-7}},
      {"(x - 0.3)^2 < 1e-14", 2, {0.3 - 1e-7, 0.3 + 1e-7}},
      {"floor(x)*y", 3, {-1, 0, 1}},
      {"max(x^2, 2) + sign(x) + abs(x)", 3, {-G_SQRT2, 0, G_SQRT2}},
      {"abs(x - y) + abs(y) + abs(u - x) + abs(x - 2) + sin(x)", 0, {0}},
  };
  for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
    g_auto(ParsedFormula) parsed = parse_text(CASES[i].text);
    g_autoptr(GArray) breakpoints = expr_find_breakpoints(parsed.graph, 1, &parsed.e, 0, -2, 2);
    assert_int_equal(breakpoints->len, CASES[i].count);
    for (guint k = 0; k < breakpoints->len; k++)
      assert_true(is_close(g_array_index(breakpoints, double, k), CASES[i].breakpoints[k], 1e-15));
  }
}

static void test_auxiliary_ids_are_disjoint_and_invertible(void **) {
  static const int PROBLEM_IDS[] = {-AUXILIARY_RANGE_SIZE, -1, 0, AUXILIARY_RANGE_SIZE - 1};
  static const int INDICES[] = {0, 1, AUXILIARY_RANGE_SIZE - 1};
  for (AuxiliaryKind kind = 0; kind < AUXILIARY_KIND_COUNT; kind++) {
    for (size_t i = 0; i < G_N_ELEMENTS(PROBLEM_IDS); i++)
      assert_int_equal(auxiliary_get_index(kind, PROBLEM_IDS[i]), -1);
    for (AuxiliaryKind other = 0; other < AUXILIARY_KIND_COUNT; other++) {
      for (size_t i = 0; i < G_N_ELEMENTS(INDICES); i++)
        assert_int_equal(auxiliary_get_index(other, auxiliary_get_id(kind, INDICES[i])),
                         other == kind ? INDICES[i] : -1);
    }
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_equal_expressions_are_one_node),
      cmocka_unit_test(test_gradients_match_finite_differences),
      cmocka_unit_test(test_total_derivatives_match_finite_differences),
      cmocka_unit_test(test_inactive_branch_does_not_propagate_nan),
      cmocka_unit_test(test_breakpoints_are_found),
      cmocka_unit_test(test_auxiliary_ids_are_disjoint_and_invertible),
  };
  return cmocka_run_group_tests(tests, nullptr, nullptr);
}
