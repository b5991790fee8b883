// The natural interval extension of an expression graph.
#include "expr/interval.h"

#include <math.h>

#include "expr/graph.h"

constexpr Interval REAL_LINE = {-INFINITY, INFINITY};
constexpr Interval EMPTY = {NAN, NAN};

typedef struct {
  Operation operation;
  int operands[3];
} IntervalInstruction;

struct IntervalProgram {
  int input_count, output_count, count;
  IntervalInstruction *instructions;
  Interval *values;
  int *outputs;
  double cut_side;  // 1 or -1: the side from which atan2 is continued across its branch cut
  bool crossed_cut;
};

// The interval hull. fmin and fmax ignore NaN, so EMPTY is the identity.
static Interval interval_unite(Interval a, Interval b) { return (Interval){fmin(a.low, b.low), fmax(a.high, b.high)}; }
static Interval interval_from_ends(double a, double b) { return (Interval){fmin(a, b), fmax(a, b)}; }
static Interval make_truth_interval(bool certainly, bool possibly) { return (Interval){certainly, possibly}; }
// Defines 0 · ∞ = 0.
static double multiply_ends(double a, double b) { return a == 0 || b == 0 ? 0 : a * b; }

Interval interval_subtract(Interval a, Interval b) { return (Interval){a.low - b.high, a.high - b.low}; }

Interval interval_multiply(Interval a, Interval b) {
  return interval_unite(interval_from_ends(multiply_ends(a.low, b.low), multiply_ends(a.low, b.high)),
                        interval_from_ends(multiply_ends(a.high, b.low), multiply_ends(a.high, b.high)));
}

Interval interval_divide(Interval a, Interval b) {
  return interval_multiply(a, interval_contains_zero(b) ? REAL_LINE : interval_from_ends(1 / b.low, 1 / b.high));
}

static Interval enclose_abs(Interval a) {
  const Interval ends = interval_from_ends(fabs(a.low), fabs(a.high));
  return (Interval){interval_contains_zero(a) ? 0 : ends.low, ends.high};
}

// For an `operation` that is monotone on its domain, domain_low..domain_high.
static Interval enclose_monotone(Operation operation, Interval a, double domain_low, double domain_high) {
  if (a.high < domain_low || a.low > domain_high) return EMPTY;
  return interval_from_ends(operation_evaluate(nullptr, operation, fmax(a.low, domain_low), 0, 0),
                            operation_evaluate(nullptr, operation, fmin(a.high, domain_high), 0, 0));
}

// Whether `a` contains phase + k · period for some integer k.
static bool contains_phase(Interval a, double phase, double period) {
  return ceil((a.low - phase) / period) <= floor((a.high - phase) / period);
}

static Interval enclose_sinusoid(Operation operation, Interval a, double maximum_phase) {
  const Interval ends = enclose_monotone(operation, a, -INFINITY, INFINITY);
  return (Interval){contains_phase(a, maximum_phase + G_PI, 2 * G_PI) ? -1 : ends.low,
                    contains_phase(a, maximum_phase, 2 * G_PI) ? 1 : ends.high};
}

static Interval enclose_power(Interval a, Interval b) {
  const bool is_integer = b.low == b.high && b.low == floor(b.low);
  if (is_integer && fmod(b.low, 2) == 0) a = enclose_abs(a);
  if (is_integer)
    return b.low < 0 && interval_contains_zero(a) ? REAL_LINE
                                                  : interval_from_ends(pow(a.low, b.low), pow(a.high, b.low));
  if (a.high < 0) return EMPTY;
  a.low = fmax(a.low, 0);
  return interval_unite(interval_from_ends(pow(a.low, b.low), pow(a.low, b.high)),
                        interval_from_ends(pow(a.high, b.low), pow(a.high, b.high)));
}

static Interval enclose_atan2(IntervalProgram *program, Interval y, Interval x) {
  if (interval_contains_zero(x) && interval_contains_zero(y)) return (Interval){-G_PI, G_PI};
  const bool crosses = x.high < 0 && y.low < 0 && y.high >= 0;
  program->crossed_cut |= crosses;
  Interval result = EMPTY;
  for (int corner = 0; corner < 4; corner++) {
    double value = atan2(corner % 2 ? y.low : y.high, corner / 2 ? x.low : x.high);
    if (crosses && value * program->cut_side < 0) value += 2 * G_PI * program->cut_side;
    result = interval_unite(result, (Interval){value, value});
  }
  return result;
}

static Interval enclose_predicate(Operation operation, Interval a, Interval b) {
  switch (operation) {
    case OPERATION_LESS:
      return make_truth_interval(a.high < b.low, a.low < b.high);
    case OPERATION_LESS_EQUAL:
      return make_truth_interval(a.high <= b.low, a.low <= b.high);
    case OPERATION_EQUAL:
      return make_truth_interval(a.high == b.low && a.low == b.high, interval_contains_zero(interval_subtract(a, b)));
    case OPERATION_AND:
      return make_truth_interval(a.low != 0 && b.low != 0, a.high != 0 && b.high != 0);
    case OPERATION_OR:
      return make_truth_interval(a.low != 0 || b.low != 0, a.high != 0 || b.high != 0);
    default:
      return make_truth_interval(a.high == 0, a.low == 0);
  }
}

static Interval enclose_function(Operation operation, Interval a) {
  switch (operation) {
    case OPERATION_SQRT:
    case OPERATION_LOG:
    case OPERATION_LOG10:
      return enclose_monotone(operation, a, 0, INFINITY);
    case OPERATION_LOG1P:
      return enclose_monotone(operation, a, -1, INFINITY);
    case OPERATION_ACOSH:
      return enclose_monotone(operation, a, 1, INFINITY);
    case OPERATION_ASIN:
    case OPERATION_ACOS:
    case OPERATION_ATANH:
      return enclose_monotone(operation, a, -1, 1);
    case OPERATION_ABS:
    case OPERATION_COSH:
    case OPERATION_SECH:
      return enclose_monotone(operation, enclose_abs(a), 0, INFINITY);
    case OPERATION_SIN:
      return enclose_sinusoid(operation, a, G_PI_2);
    case OPERATION_COS:
      return enclose_sinusoid(operation, a, 0);
    case OPERATION_TAN:
      return contains_phase(a, G_PI_2, G_PI) ? REAL_LINE : enclose_monotone(operation, a, -INFINITY, INFINITY);
    case OPERATION_CBRT:
    case OPERATION_EXP:
    case OPERATION_EXPM1:
    case OPERATION_ATAN:
    case OPERATION_SINH:
    case OPERATION_TANH:
    case OPERATION_ASINH:
    case OPERATION_ERF:
    case OPERATION_ERFC:
    case OPERATION_SIGN:
    case OPERATION_FLOOR:
      return enclose_monotone(operation, a, -INFINITY, INFINITY);
    default:
      return REAL_LINE;
  }
}

static Interval enclose_instruction(IntervalProgram *program, const IntervalInstruction *instruction) {
  const Interval *values = program->values, a = values[instruction->operands[0]], b = values[instruction->operands[1]];
  if (operation_is_kind(instruction->operation, KIND_TEST)) return enclose_predicate(instruction->operation, a, b);
  if (instruction->operation == OPERATION_IF)
    return interval_unite(a.high != 0 ? b : EMPTY, a.low == 0 ? values[instruction->operands[2]] : EMPTY);
  if (isnan(a.low) || isnan(b.low)) return EMPTY;
  switch (instruction->operation) {
    case OPERATION_ADD:
      return (Interval){a.low + b.low, a.high + b.high};
    case OPERATION_SUBTRACT:
      return interval_subtract(a, b);
    case OPERATION_MULTIPLY:
      return instruction->operands[0] == instruction->operands[1] ? interval_multiply(enclose_abs(a), enclose_abs(a))
                                                                  : interval_multiply(a, b);
    case OPERATION_DIVIDE:
      return interval_divide(a, b);
    case OPERATION_POWER:
      return enclose_power(a, b);
    case OPERATION_ATAN2:
      return enclose_atan2(program, a, b);
    case OPERATION_MIN:
      return (Interval){fmin(a.low, b.low), fmin(a.high, b.high)};
    case OPERATION_MAX:
      return (Interval){fmax(a.low, b.low), fmax(a.high, b.high)};
    default:
      return enclose_function(instruction->operation, a);
  }
}

IntervalProgram *interval_program_create(const Graph *graph, int input_count, const Expr *inputs, int output_count,
                                         const Expr *outputs) {
  TraversalOptions options = {
      .root_count = output_count, .roots = outputs, .input_count = input_count, .inputs = inputs};
  g_auto(Traversal) traversal = graph_traverse(graph, options);
  IntervalProgram *program = g_new(IntervalProgram, 1);
  *program = (IntervalProgram){input_count,
                               output_count,
                               traversal.count,
                               g_new(IntervalInstruction, traversal.count),
                               g_new(Interval, traversal.count),
                               .outputs = g_steal_pointer(&traversal.roots)};
  for (int i = input_count; i < traversal.count; i++) {
    const TraversalStep *step = &traversal.steps[i];
    const ExprNode *node = step->node;
    program->instructions[i].operation = node->operation;
    for (int k = 0; k < 3; k++) program->instructions[i].operands[k] = step->operands[k < step->operand_count ? k : 0];
    program->values[i] = node->operation == OPERATION_CONSTANT ? (Interval){node->value, node->value} : REAL_LINE;
  }
  return program;
}

void interval_program_destroy(IntervalProgram *program) {
  if (!program) return;
  g_free(program->instructions);
  g_free(program->values);
  g_free(program->outputs);
  g_free(program);
}

static void run_instructions(IntervalProgram *program, double cut_side, Interval *outputs) {
  program->cut_side = cut_side;
  program->crossed_cut = false;
  for (int i = program->input_count; i < program->count; i++) {
    if (program->instructions[i].operation < OPERATION_COUNT)
      program->values[i] = enclose_instruction(program, &program->instructions[i]);
  }
  for (int j = 0; j < program->output_count; j++)
    outputs[j] = interval_unite(outputs[j], program->values[program->outputs[j]]);
}

// Across its branch cut atan2 takes every value, but cos(5*atan2(y, x)) does not. So the continuations from the two
// sides are enclosed separately and united.
void interval_program_run(IntervalProgram *program, const Interval *inputs, Interval *outputs) {
  for (int i = 0; i < program->input_count; i++) program->values[i] = inputs[i];
  for (int j = 0; j < program->output_count; j++) outputs[j] = EMPTY;
  run_instructions(program, 1, outputs);
  if (program->crossed_cut) run_instructions(program, -1, outputs);
}
