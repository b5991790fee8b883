// Compiled programs against the reference evaluator, and the edge cases of their interface.
#include "random_formula.h"

constexpr double SENTINEL = 12345;

// The columns are misaligned, and each is followed by one entry for a sentinel.
static double *get_column(double *storage, int count, int index) { return storage + 1 + index * (count + 1); }

static void check_block(GRand *random, const RandomFormula *formula, const double *centre, int count) {
  g_auto(ParsedFormula) parsed = parse_formula(formula);
  g_autofree double *storage = g_new(double, 1 + (VARIABLE_COUNT + 1) * (count + 1));
  const double *inputs[VARIABLE_COUNT];
  for (int k = 0; k < VARIABLE_COUNT; k++) {
    inputs[k] = get_column(storage, count, k);
    for (int i = 0; i < count; i++)
      get_column(storage, count, k)[i] = centre[k] + g_rand_double_range(random, -1e-6, 1e-6);
  }
  double *output = get_column(storage, count, VARIABLE_COUNT);
  output[count] = SENTINEL;
  g_autoptr(Program) program = program_compile(parsed.graph, VARIABLE_COUNT, parsed.variables, 1, &parsed.e);
  program_run(program, count, inputs, &output);
  assert_true(output[count] == SENTINEL);
  for (int i = 0; i < count; i++) {
    double expected = formula_evaluate(formula, (double[]){inputs[0][i], inputs[1][i], inputs[2][i], inputs[3][i]});
    if (!is_close(output[i], expected, 1e-10))
      fail_msg("%s: %.17g, not %.17g, at point %d", parsed.text, output[i], expected, i);
  }
}

static void test_blocks_match_reference_evaluator(void **) {
  static const int COUNTS[] = {0, 1, 3, 17, 255, 256, 257, 700};
  g_autoptr(GRand) random = g_rand_new_with_seed(6);
  for (int trial = 0; trial < 1000; trial++) {
    double centre[VARIABLE_COUNT];
    sample_point(random, centre);
    g_autoptr(RandomFormula) formula = sample_formula(random, 5, centre);
    check_block(random, formula, centre, COUNTS[trial % G_N_ELEMENTS(COUNTS)]);
  }
}

// Small integers make every result exact, fused or not. Operands are sampled from all earlier nodes, which gives shared
// nodes, long-lived registers, and outputs that repeat or are inputs or constants.
static void test_shared_nodes_and_many_outputs_are_exact(void **) {
  constexpr int INPUT_COUNT = 3;
  constexpr int LEAF_COUNT = 6;
  constexpr int NODE_COUNT = 60;
  constexpr int OUTPUT_COUNT = 6;
  constexpr int POINT_COUNT = 300;
  g_autoptr(GRand) random = g_rand_new_with_seed(7);
  static double values[NODE_COUNT][POINT_COUNT], results[OUTPUT_COUNT][POINT_COUNT];
  for (int trial = 0; trial < 300; trial++) {
    g_autoptr(Graph) graph = graph_create();
    Expr nodes[NODE_COUNT], outputs[OUTPUT_COUNT];
    for (int n = 0; n < LEAF_COUNT; n++) {
      nodes[n] = n < INPUT_COUNT ? expr_channel(graph, (Channel){.field = n}) : expr_constant(graph, 2 * n - 7);
      for (int i = 0; i < POINT_COUNT; i++)
        values[n][i] = n < INPUT_COUNT ? g_rand_int_range(random, -3, 4) : 2 * n - 7;
    }
    for (int n = LEAF_COUNT; n < NODE_COUNT;) {
      int a = g_rand_int_range(random, 0, n), b = g_rand_int_range(random, 0, n), op = g_rand_int_range(random, 0, 3);
      nodes[n] = (op == 0 ? expr_add : op == 1 ? expr_subtract : expr_multiply)(graph, nodes[a], nodes[b]);
      double largest = 0;
      for (int i = 0; i < POINT_COUNT; i++) {
        values[n][i] = FORMULA_OPERATORS[op].binary(values[a][i], values[b][i]);
        largest = fmax(largest, fabs(values[n][i]));
      }
      n += largest < 1e6;
    }
    int chosen[OUTPUT_COUNT];
    double *columns[OUTPUT_COUNT];
    for (int j = 0; j < OUTPUT_COUNT; j++) {
      chosen[j] = g_rand_int_range(random, 0, NODE_COUNT);
      outputs[j] = nodes[chosen[j]];
      columns[j] = results[j];
    }
    g_autoptr(Program) program = program_compile(graph, INPUT_COUNT, nodes, OUTPUT_COUNT, outputs);
    program_run(program, POINT_COUNT, (const double *[]){values[0], values[1], values[2]}, columns);
    for (int i = 0; i < OUTPUT_COUNT * POINT_COUNT; i++)
      assert_true(results[i / POINT_COUNT][i % POINT_COUNT] == values[chosen[i / POINT_COUNT]][i % POINT_COUNT]);
  }
}

static void test_interior_node_can_be_an_input(void **) {
  g_autoptr(Graph) graph = graph_create();
  Expr u = expr_channel(graph, (Channel){}), product = expr_multiply(graph, expr_axis(graph, 0), expr_axis(graph, 1));
  Expr sum = expr_add(graph, product, u);
  assert_true(evaluate_at_point(graph, sum, 2, (Expr[]){product, u}, (double[]){10, 3}) == 13);
  assert_null(program_compile(graph, 1, &u, 1, &sum));
}

static void test_single_use_product_is_fused(void **) {
  g_auto(ParsedFormula) parsed = parse_text("x - u*v + 3*u - v*y");
  g_autoptr(Program) program = program_compile(parsed.graph, VARIABLE_COUNT, parsed.variables, 1, &parsed.e);
  assert_true(program_get_cost(program) == 3);
}

static void test_coefficients_are_not_fused(void **) {
  g_auto(ParsedFormula) parsed = parse_text("sqrt(0.7^2 - x^2) + sqrt(x^2 - 0.7^2) + sqrt(y/49 - 1)");
  assert_value(&parsed, parsed.e, (double[]){0.7, 49, 0, 0}, 0, 0);
}

static void test_nan_propagates(void **) {
  static const char *const TEXTS[] = {"min(u, v)", "min(v, u)", "max(u, 0)", "max(u, v)", "sign(u)", "if(v > 0, u, 0)"};
  for (size_t i = 0; i < G_N_ELEMENTS(TEXTS); i++) {
    g_auto(ParsedFormula) parsed = parse_text(TEXTS[i]);
    assert_true(
        isnan(evaluate_at_point(parsed.graph, parsed.e, VARIABLE_COUNT, parsed.variables, (double[]){0, 0, NAN, 1})));
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_blocks_match_reference_evaluator),
      cmocka_unit_test(test_shared_nodes_and_many_outputs_are_exact),
      cmocka_unit_test(test_interior_node_can_be_an_input),
      cmocka_unit_test(test_single_use_product_is_fused),
      cmocka_unit_test(test_coefficients_are_not_fused),
      cmocka_unit_test(test_nan_propagates),
  };
  return cmocka_run_group_tests(tests, nullptr, nullptr);
}
