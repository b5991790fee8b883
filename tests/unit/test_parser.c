// The semantics of expressions: random formulas against the reference evaluator, and examples of the tensor and
// calculus notation.
#include "random_formula.h"

static void test_random_text_matches_reference_evaluator(void **) {
  g_autoptr(GRand) random = g_rand_new_with_seed(1);
  for (int trial = 0; trial < 2000; trial++) {
    double point[VARIABLE_COUNT];
    sample_point(random, point);
    g_autoptr(RandomFormula) formula = sample_formula(random, 5, point);
    g_auto(ParsedFormula) parsed = parse_formula(formula);
    assert_value(&parsed, parsed.e, point, formula_evaluate(formula, point), 1e-10);
  }
}

static void test_printed_text_round_trips(void **) {
  g_autoptr(GRand) random = g_rand_new_with_seed(2);
  ExprPrintOptions options = {VARIABLES, VARIABLES + 2, 17, 100000};
  for (int trial = 0; trial < 2000; trial++) {
    double point[VARIABLE_COUNT];
    sample_point(random, point);
    g_autoptr(RandomFormula) formula = sample_formula(random, 5, point);
    g_auto(ParsedFormula) parsed = parse_formula(formula);
    g_autoptr(GString) text = g_string_new("");
    expr_print(parsed.graph, parsed.e, &options, text);
    g_auto(ParsedFormula) reparsed = parse_text(text->str);
    assert_value(&reparsed, reparsed.e, point, formula_evaluate(formula, point), 1e-10);
  }
}

static void test_notation_examples_have_expected_values(void **) {
  static const double POINT[] = {0.5, 2, 3, -1};  // x, y, u, v
  static const struct {
    const char *text;
    double value;
  } CASES[] = {
      {"-y^2", -4},
      {"y^3^2", 512},
      {"y^-1", 0.5},
      {"u/y/y", 0.75},
      {"+.5e1 + 1. + 2E-1", 6.2},
      {"cos(pi)", -1},
      {"0 < x < 1", 1},
      {"0 < y < 1", 0},
      {"u > y > x", 1},
      {"y <= 2", 1},
      {"y == 2", 1},
      {"x > 1 and y > 1 or u > 1", 1},
      {"not x > 1 and y > 3", 0},
      {"min(u, y, x)", 0.5},
      {"sum(i = 1..4, i*x)", 5},
      {"prod(i = 2..4, i)", 24},
      {"sum(i = 1..3, sum(j = 1..i - 1, j))", 4},
      {"sum(x = 1..3, x) + x", 6.5},
      {"sum([x, y])", 2.5},
      {"prod([u, y] + 1)", 12},
      {"dot([x, y], [u, v])", -0.5},
      {"dot(2, [u, v])", 4},
      {"([x, y]*[u, v])[2]", -2},
      {"dot(abs([u, v]), if([x, y] > 1, 10, 1))", 13},
      {"sum(i = 1..2, if(i < 2, [x, y][i + 1], 7) + if(i > 1, 1/(i - 1), 0))", 10},
      {"diff(x^3*y, x)", 1.5},
      {"diff(x^3*y, x, 2)", 6},
      {"diff(x, x, 0)", 0.5},
      {"grad(x*y^2)[2]", 2},
      {"div([x*y, y^3])", 14},
      {"lap(x^2*y^2)", 8.5},
      {"lap([x^3, y^3])[2]", 12},
      {"div(y*grad(y^2))", 8},
      {"sum(i = 1..3, sum(j = i + 2..3, j))", 3},
      {"each(i = 2..4, i*x)[3]", 2},
      {"each(i = 1..2, each(j = 1..3, 10*i + j))[2, 3]", 23},
      {"grad([x*y^2, x])[1, 2]", 2},
      {"transpose([[1, 2, 3], [4, 5, 6]])[3][1]", 3},
      {"trace(dot([[1, 2], [3, 4]], [[x, 0], [1, y]]) + u*eye(2))", 16.5},
      {"dot([[1, 2], [3, 4]], [x, y])[2] + 100*dot([x, y], [[1, 2], [3, 4]])[2]", 909.5},
      {"div([[x*y, y^3], [x, y]])[1]", 14},
      {"cross([x, y], [u, v])", -6.5},
      {"cross([1, 2, 3], [x, y, u])[2]", -1.5},
      {"curl([y^2, x*y^3])", 4},
      {"dot(curl(x*y^2), [1, 10])", -38},
      {"u_xxy - diff(diff(u_x, y), x) + u_yx - u_x_y", 0},
  };
  for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
    g_auto(ParsedFormula) parsed = parse_text(CASES[i].text);
    assert_value(&parsed, parsed.e, POINT, CASES[i].value, 1e-14);
  }
}

static void test_long_sum_does_not_overflow_stack(void **) {
  g_autoptr(GString) text = g_string_new("diff(0");
  for (int i = 1; i <= 100000; i++) g_string_append_printf(text, "+%d*x^2", i);
  g_string_append(text, ", x)");
  g_auto(ParsedFormula) parsed = parse_text(text->str);
  assert_value(&parsed, parsed.e, (double[]){0.5, 0, 0, 0}, 100000.0 * 100001 / 2, 1e-14);
  g_string_truncate(text, 0);
  expr_print(parsed.graph, parsed.e, &(ExprPrintOptions){VARIABLES, VARIABLES + 2, 6, 15}, text);
  assert_string_equal(text->str, "2*x + 4*x + 6*x...");
}

// Short random token sequences are nearly all invalid, and each error must have a source location.
static void test_random_tokens_parse_or_report_location(void **) {
  static const char *const TOKENS[] = {"u",   "x",   "t",   "u_x",  "0",     "1",   "2",    "=",   "=", "..",
                                       ",",   ":",   "(",   ")",    "[",     "]",   "+",    "-",   "^", "<",
                                       "and", "not", "dn(", "sum(", "grad(", "all", "rest", "free"};
  g_autoptr(GRand) random = g_rand_new_with_seed(3);
  int accepted = 0;
  for (int trial = 0; trial < 20000; trial++) {
    g_autoptr(GString) text = g_string_new("-domain x = 0..1\n-time t = 0..1\n-equation u_t = 0\n-initial u = 0\n-");
    g_string_append(text, statement_get_names()[g_rand_int_range(random, 0, 21)]);
    for (int count = g_rand_int_range(random, 1, 8); count > 0; count--) {
      g_string_append_printf(text, " %s", TOKENS[g_rand_int_range(random, 0, G_N_ELEMENTS(TOKENS))]);
    }
    Error error = {""};
    g_autoptr(Problem) problem = try_problem(text->str, &error);
    accepted += problem != nullptr;
    if (!problem && !g_str_has_prefix(error.message, "in:")) fail_msg("%s\ngave: %s", text->str, error.message);
  }
  assert_true(accepted > 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_random_text_matches_reference_evaluator),
      cmocka_unit_test(test_printed_text_round_trips),
      cmocka_unit_test(test_notation_examples_have_expected_values),
      cmocka_unit_test(test_long_sum_does_not_overflow_stack),
      cmocka_unit_test(test_random_tokens_parse_or_report_location),
  };
  return cmocka_run_group_tests(tests, nullptr, nullptr);
}
