// Level schedules against the programs that they come from, and their depth.
#include "random_formula.h"

#include "expr/lookup_table.h"
#include "expr/schedule.h"

static double apply_operation(int kind, double a, double b, double c) {
#define TABLE_ARRAY (const double *)(uintptr_t)a
#define X(identifier, name, arity, category, cost, value, ...) \
  if (kind == OPERATION_##identifier) return value;
  OPERATIONS(X)
#undef X
  return NAN;
}

static double evaluate_op(const ScheduledOp *op, const double *slots) {
  const int *operands = op->operands;
  if (op->kind >= 0) return apply_operation(op->kind, slots[operands[0]], slots[operands[1]], slots[operands[2]]);
  double sum = 0;
  for (int i = 0; i < SCHEDULED_TERM_COUNT; i++)
    sum = fma(~op->kind >> i & 1 ? -slots[operands[2 * i]] : slots[operands[2 * i]], slots[operands[2 * i + 1]], sum);
  return sum;
}

// The operations of a level must be independent, so they may run in either direction.
static void run_levels(const LevelSchedule *schedule, bool reverses, double *slots) {
  const int *offsets = (const int *)(void *)schedule->level_offsets->data;
  for (int level = 0; level < level_schedule_count_levels(schedule); level++) {
    for (int i = offsets[level]; i < offsets[level + 1]; i++) {
      const ScheduledOp *op =
          &g_array_index(schedule->operations, ScheduledOp, reverses ? offsets[level] + offsets[level + 1] - 1 - i : i);
      slots[op->result] = evaluate_op(op, slots);
    }
  }
}

// The inputs are the first slots, and the outputs follow them. Returns the level count.
static int check_schedule(Program *program, const double *inputs) {
  const int input_count = program_get_input_count(program), output_count = program_get_output_count(program);
  const int bound_count = input_count + output_count;
  g_autofree int *indices = g_new(int, bound_count);
  g_autofree double *expected = g_new(double, bound_count), **rows = g_new(double *, bound_count);
  for (int i = 0; i < bound_count; i++)
    indices[i] = i, rows[i] = expected + i, expected[i] = i < input_count ? inputs[i] : NAN;
  g_auto(LevelSchedule) schedule =
      level_schedule_create(program, indices, indices + input_count, bound_count, (TableLocator){});
  program_run(program, 1, (const double *const *)rows, rows + input_count);
  for (int reverses = 0; reverses < 2; reverses++) {
    g_autofree double *slots = g_new(double, bound_count + schedule.initial_values->len);
    for (int i = 0; i < bound_count; i++) slots[i] = i < input_count ? inputs[i] : NAN;
    memcpy(slots + bound_count, schedule.initial_values->data, schedule.initial_values->len * sizeof *slots);
    run_levels(&schedule, reverses, slots);
    for (int i = 0; i < bound_count; i++)
      if (!is_close(slots[i], expected[i], 1e-9)) fail_msg("slot %d is %.17g, not %.17g", i, slots[i], expected[i]);
  }
  return level_schedule_count_levels(&schedule);
}

// The outputs are a formula, the same again, an input, and the formula's gradient.
static void test_random_formulas_match_their_programs(void **) {
  g_autoptr(GRand) random = g_rand_new_with_seed(7);
  for (int trial = 0; trial < 500; trial++) {
    double point[VARIABLE_COUNT];
    sample_point(random, point);
    g_autoptr(RandomFormula) formula = sample_formula(random, 5, point);
    g_auto(ParsedFormula) parsed = parse_formula(formula);
    Expr outputs[3 + VARIABLE_COUNT] = {parsed.e, parsed.e, parsed.variables[0]};
    expr_compute_gradient(parsed.graph, parsed.e, VARIABLE_COUNT, parsed.variables, outputs + 3);
    g_autoptr(Program) program =
        program_compile(parsed.graph, VARIABLE_COUNT, parsed.variables, G_N_ELEMENTS(outputs), outputs);
    check_schedule(program, point);
  }
}

static void test_dot_product_has_logarithmic_depth(void **) {
  constexpr int LENGTH = 81;
  g_autoptr(Graph) graph = graph_create();
  Expr variables[2 * LENGTH];
  double values[2 * LENGTH];
  for (int i = 0; i < 2 * LENGTH; i++) variables[i] = expr_channel(graph, (Channel){.field = i}), values[i] = sin(i);
  const Expr dot = expr_dot(graph, LENGTH, variables, variables + LENGTH);
  g_autoptr(Program) program = program_compile(graph, 2 * LENGTH, variables, 1, &dot);
  assert_in_range(check_schedule(program, values), 4, 5);  // log₃ 81, and the one product that is not fused
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(test_random_formulas_match_their_programs),
                                     cmocka_unit_test(test_dot_product_has_logarithmic_depth)};
  return cmocka_run_group_tests(tests, nullptr, nullptr);
}
