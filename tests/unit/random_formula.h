// Test helpers: seeded random formulas in x, y, u and v, as text and as trees with an independent reference evaluator.
#pragma once

#include "problem_text.h"

constexpr int VARIABLE_COUNT = 4;
constexpr int SIGNED_PRECEDENCE = 4;
constexpr int ATOM_PRECEDENCE = 6;
static const char *const VARIABLES[VARIABLE_COUNT] = {"x", "y", "u", "v"};

static inline double reference_sech(double a) { return 2 / (exp(a) + exp(-a)); }
static inline double reference_sign(double a) { return (a > 0) - (a < 0); }
static inline double reference_negate(double a) { return -a; }
static inline double reference_add(double a, double b) { return a + b; }
static inline double reference_subtract(double a, double b) { return a - b; }
static inline double reference_multiply(double a, double b) { return a * b; }
static inline double reference_divide(double a, double b) { return a / b; }
static inline double reference_mod(double a, double b) { return fmod(a, b) + (fmod(a, b) * b < 0 ? b : 0); }
static inline double reference_atan2(double a, double b) {
  return a == 0 ? NAN : atan2(a, b);
}  // avoids the branch cut
static inline double reference_less(double a, double b) { return a < b; }
static inline double reference_greater_equal(double a, double b) { return a >= b; }
static inline double reference_not_equal(double a, double b) { return a != b; }

typedef struct {
  const char *name;
  int precedence;
  double (*unary)(double), (*binary)(double, double);
} FormulaOperator;

// The arithmetic operators come first, and are sampled more often. The operator without a function is `if`.
constexpr int ARITHMETIC_OPERATOR_COUNT = 6;
#define UNARY(name, function) {name, ATOM_PRECEDENCE, function, nullptr}
#define BINARY(name, precedence, function) {name, precedence, nullptr, function}
static const FormulaOperator FORMULA_OPERATORS[] = {BINARY("+", 2, reference_add),
                                                    BINARY("-", 2, reference_subtract),
                                                    BINARY("*", 3, reference_multiply),
                                                    BINARY("/", 3, reference_divide),
                                                    {"-", SIGNED_PRECEDENCE, reference_negate, nullptr},
                                                    BINARY("^", 5, pow),
                                                    BINARY("**", 5, pow),
                                                    BINARY("<", 1, reference_less),
                                                    BINARY(">=", 1, reference_greater_equal),
                                                    BINARY("!=", 1, reference_not_equal),
                                                    BINARY("atan2", ATOM_PRECEDENCE, reference_atan2),
                                                    BINARY("min", ATOM_PRECEDENCE, fmin),
                                                    BINARY("max", ATOM_PRECEDENCE, fmax),
                                                    BINARY("mod", ATOM_PRECEDENCE, reference_mod),
                                                    BINARY("pow", ATOM_PRECEDENCE, pow),
                                                    UNARY("sqrt", sqrt),
                                                    UNARY("cbrt", cbrt),
                                                    UNARY("exp", exp),
                                                    UNARY("expm1", expm1),
                                                    UNARY("log", log),
                                                    UNARY("log1p", log1p),
                                                    UNARY("log10", log10),
                                                    UNARY("sin", sin),
                                                    UNARY("cos", cos),
                                                    UNARY("tan", tan),
                                                    UNARY("asin", asin),
                                                    UNARY("acos", acos),
                                                    UNARY("atan", atan),
                                                    UNARY("sinh", sinh),
                                                    UNARY("cosh", cosh),
                                                    UNARY("tanh", tanh),
                                                    UNARY("sech", reference_sech),
                                                    UNARY("asinh", asinh),
                                                    UNARY("acosh", acosh),
                                                    UNARY("atanh", atanh),
                                                    UNARY("erf", erf),
                                                    UNARY("erfc", erfc),
                                                    UNARY("abs", fabs),
                                                    UNARY("sign", reference_sign),
                                                    UNARY("floor", floor),
                                                    UNARY("ceil", ceil),
                                                    UNARY("if", nullptr),
                                                    UNARY("if", nullptr)};

typedef struct RandomFormula {
  const FormulaOperator *op;  // nullptr for a leaf
  int variable;               // or -1 for a number
  double number;
  struct RandomFormula *operands[3];
} RandomFormula;

static inline int get_arity(const FormulaOperator *op) { return op->unary ? 1 : op->binary ? 2 : 3; }

static inline void formula_free(RandomFormula *formula) {
  for (int i = 0; formula->op && i < get_arity(formula->op); i++) formula_free(formula->operands[i]);
  g_free(formula);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RandomFormula, formula_free)

static inline double formula_evaluate(const RandomFormula *formula, const double *point) {
  const FormulaOperator *op = formula->op;
  if (!op) return formula->variable < 0 ? formula->number : point[formula->variable];
  double first = formula_evaluate(formula->operands[0], point);
  if (op->unary) return op->unary(first);
  if (op->binary) return op->binary(first, formula_evaluate(formula->operands[1], point));
  return formula_evaluate(formula->operands[first != 0 ? 1 : 2], point);
}

static inline void sample_point(GRand *random, double *point) {
  for (int i = 0; i < VARIABLE_COUNT; i++) point[i] = g_rand_double_range(random, -2, 2);
}

// Whether the value and the slope of `formula` near `point` are moderate, so that rounding has little effect.
static inline bool formula_is_well_conditioned(const RandomFormula *formula, const double *point) {
  double value = formula_evaluate(formula, point);
  for (int step = -1; step <= 1; step += 2) {
    double perturbed[VARIABLE_COUNT];
    for (int i = 0; i < VARIABLE_COUNT; i++) perturbed[i] = point[i] + step * 1e-4 * sqrt(i + 2);
    if (!is_close(formula_evaluate(formula, perturbed), value, 1e-2)) return false;
  }
  return value == 0 || (fabs(value) > 1e-3 && fabs(value) < 100);
}

// Whether the chain rule gives 0 times infinity at `point`, as for the constant sqrt(x - x).
static inline bool formula_is_singular(const RandomFormula *formula, const double *point) {
  double first = formula_evaluate(formula->operands[0], point);
  double (*unary)(double) = formula->op->unary;
  bool leaf_power = formula->op->binary == pow && !formula->operands[1]->op;
  if (formula->op->binary == pow && !leaf_power) return first <= 0;
  if (leaf_power || unary == sqrt || unary == cbrt) return first == 0;
  return (unary == asin || unary == acos || unary == acosh) && fabs(first) > 1 - 1e-6 && fabs(first) < 1 + 1e-6;
}

// Every subformula is well conditioned at `point`.
static inline RandomFormula *sample_formula(GRand *random, int depth, const double *point) {
  static const double NUMBERS[] = {0, 1, 2, 3, 0.5, 1.7, 0.3, 5};  // the first few trigger the simplification rules
  for (;;) {
    RandomFormula *formula = g_new0(RandomFormula, 1);
    formula->variable = g_rand_int_range(random, -2, VARIABLE_COUNT);
    formula->number = NUMBERS[g_rand_int_range(random, 0, G_N_ELEMENTS(NUMBERS))];
    if (depth == 0 || g_rand_int_range(random, 0, 8) == 0) return formula;
    int operator_count = g_rand_boolean(random) ? ARITHMETIC_OPERATOR_COUNT : G_N_ELEMENTS(FORMULA_OPERATORS);
    formula->op = &FORMULA_OPERATORS[g_rand_int_range(random, 0, operator_count)];
    for (int i = 0; i < get_arity(formula->op); i++) formula->operands[i] = sample_formula(random, depth - 1, point);
    if (formula_is_well_conditioned(formula, point) && !formula_is_singular(formula, point)) return formula;
    formula_free(formula);
  }
}

// Appends `formula` with minimal parentheses.
static inline void formula_write(const RandomFormula *formula, int min_precedence, GString *text) {
  const FormulaOperator *op = formula->op;
  if (!op) {
    if (formula->variable < 0) g_string_append_printf(text, "%g", formula->number);
    if (formula->variable >= 0) g_string_append(text, VARIABLES[formula->variable]);
    return;
  }
  if (op->precedence < min_precedence) g_string_append_c(text, '(');
  if (op->precedence == ATOM_PRECEDENCE) {
    for (int i = 0; i < get_arity(op); i++) {
      g_string_append_printf(text, "%s%s", i ? "," : op->name, i ? " " : "(");
      formula_write(formula->operands[i], 0, text);
    }
    g_string_append_c(text, ')');
  } else if (op->unary) {
    g_string_append(text, op->name);
    formula_write(formula->operands[0], SIGNED_PRECEDENCE, text);
  } else {
    bool power = op->binary == pow;
    formula_write(formula->operands[0], op->precedence + (power || op->precedence == 1), text);
    g_string_append(text, op->name);
    formula_write(formula->operands[1], power ? SIGNED_PRECEDENCE : op->precedence + 1, text);
  }
  if (op->precedence < min_precedence) g_string_append_c(text, ')');
}

// A formula parsed into the graph of a problem.
typedef struct {
  Problem *problem;
  Graph *graph;
  Expr e;
  Expr variables[VARIABLE_COUNT];
  char *text;
} ParsedFormula;

static inline ParsedFormula parse_text(const char *text) {
  g_autofree char *input = g_strdup_printf(
      "-domain x = -2..2, y = -2..2\n-periodic x, y\n-fields u, v, w\n-equation %s = -w, u = 0, v = 0", text);
  ParsedFormula parsed = {.problem = make_problem(input), .text = g_strdup(text)};
  Graph *graph = parsed.graph = parsed.problem->graph;
  Expr w = expr_channel(graph, (Channel){.field = 2}), zero = expr_constant(graph, 0);
  parsed.e = expr_substitute(graph, parsed.problem->terms[0].residual, 1, &w, &zero);
  for (int i = 0; i < 2; i++) {
    parsed.variables[i] = expr_axis(graph, i);
    parsed.variables[2 + i] = expr_channel(graph, (Channel){.field = i});
  }
  return parsed;
}

static inline ParsedFormula parse_formula(const RandomFormula *formula) {
  g_autoptr(GString) text = g_string_new("");
  formula_write(formula, 0, text);
  return parse_text(text->str);
}

static inline void clear_parsed_formula(ParsedFormula *parsed) {
  problem_destroy(parsed->problem);
  g_free(parsed->text);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ParsedFormula, clear_parsed_formula)

static inline void assert_value(const ParsedFormula *parsed, Expr e, const double *point, double expected,
                                double tolerance) {
  double value = evaluate_at_point(parsed->graph, e, VARIABLE_COUNT, parsed->variables, point);
  if (!is_close(value, expected, tolerance)) fail_msg("%s: %.17g, not %.17g", parsed->text, value, expected);
}
