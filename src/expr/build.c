// Node constructors, with constant folding and the algebraic simplifications that keep derivatives small.
#include <math.h>

#include "expr/graph.h"

// Integer powers up to this exponent become products.
constexpr int MAX_PRODUCT_POWER = 16;

Expr expr_constant(Graph *graph, double value) {
  return graph_intern(graph,
                      (ExprNode){.operation = OPERATION_CONSTANT, .value = value == 0 ? 0 : value});  // normalises -0
}

Expr expr_axis(Graph *graph, int axis) {
  return graph_intern(graph, (ExprNode){.operation = OPERATION_AXIS, .axis = axis});
}

Expr expr_channel(Graph *graph, Channel channel) {
  for (int i = channel.order; i < EXPR_MAX_ORDER; i++) channel.axes[i] = 0;
  return graph_intern(graph, (ExprNode){.operation = OPERATION_CHANNEL, .channel = channel});
}

Expr expr_lookup_table(Graph *graph, int count, const double *values) {
  return expr_constant(graph, graph_add_lookup_table(graph, count, values));
}

static Expr intern_operation(Graph *graph, Operation operation, const Expr *operands) {
  ExprNode node = {.operation = operation, .operand_count = operation_info[operation].arity};
  for (int i = 0; i < node.operand_count; i++) node.operands[i] = operands[i];
  return graph_intern(graph, node);
}

double operation_evaluate(const Graph *graph, Operation operation, double a, double b, double c) {
#define TABLE_ARRAY graph_get_lookup_table(graph, a)
  switch (operation) {
#define X(identifier, name, arity, kind, cost, value, ...) \
  case OPERATION_##identifier:                             \
    return (value);
    OPERATIONS(X)
#undef X
    default:
      return NAN;
  }
}

static bool equals_constant(const Graph *graph, Expr e, double expected) {
  double value;
  return expr_is_constant(graph, e, &value) && value == expected;
}

// Whether e = factor · rest with a constant `factor`. A negation is represented as such a product.
static bool is_scaled(const Graph *graph, Expr e, double *factor, Expr *rest) {
  const ExprNode *node = graph_get_node(graph, e);
  if (node->operation != OPERATION_MULTIPLY) return false;
  *rest = node->operands[1];
  return expr_is_constant(graph, node->operands[0], factor);
}

static bool is_negation(const Graph *graph, Expr e, Expr *rest) {
  double factor;
  return is_scaled(graph, e, &factor, rest) && factor == -1;
}

static Expr scale_by_constant(Graph *graph, double factor, Expr e) {
  return expr_multiply(graph, expr_constant(graph, factor), e);
}

// Each simplify_ function returns a simpler equivalent of its operation, or EXPR_NONE if it has none.
static Expr simplify_add(Graph *graph, Expr a, Expr b) {
  Expr rest;
  if (expr_is_zero(graph, a)) return b;
  if (expr_is_zero(graph, b)) return a;
  if (a == b) return scale_by_constant(graph, 2, a);
  if (is_negation(graph, b, &rest)) return expr_subtract(graph, a, rest);
  if (is_negation(graph, a, &rest)) return expr_subtract(graph, b, rest);
  return EXPR_NONE;
}

static Expr simplify_subtract(Graph *graph, Expr a, Expr b) {
  Expr rest;
  if (expr_is_zero(graph, b)) return a;
  if (expr_is_zero(graph, a)) return scale_by_constant(graph, -1, b);
  if (a == b) return expr_constant(graph, 0);
  if (is_negation(graph, b, &rest)) return expr_add(graph, a, rest);
  return EXPR_NONE;
}

static Expr simplify_multiply(Graph *graph, Expr a, Expr b) {
  double outer, inner;
  Expr rest;
  if (expr_is_constant(graph, b, nullptr)) return expr_multiply(graph, b, a);
  if (expr_is_constant(graph, a, &outer)) {
    if (outer == 0) return a;
    if (outer == 1) return b;
    return is_scaled(graph, b, &inner, &rest) && isnormal(outer * inner) ? scale_by_constant(graph, outer * inner, rest)
                                                                         : EXPR_NONE;
  }
  // Factor out a negation, so that an enclosing sum can become a subtraction.
  if (is_negation(graph, a, &rest)) return scale_by_constant(graph, -1, expr_multiply(graph, rest, b));
  if (is_negation(graph, b, &rest)) return scale_by_constant(graph, -1, expr_multiply(graph, a, rest));
  return EXPR_NONE;
}

static Expr simplify_divide(Graph *graph, Expr a, Expr b) {
  double divisor;
  if (!expr_is_constant(graph, b, &divisor)) return expr_is_zero(graph, a) ? a : EXPR_NONE;
  // Multiplying by the reciprocal is faster, but sqrt(1 - x/L) needs x/L to be exactly 1 at x = L.
  int exponent;
  bool exact = fabs(frexp(divisor, &exponent)) == 0.5;
  return isnormal(1 / divisor) && (exact || expr_uses_fields(graph, a)) ? scale_by_constant(graph, 1 / divisor, a)
                                                                        : EXPR_NONE;
}

// Exponentiation by squaring.
static Expr expand_integer_power(Graph *graph, Expr base, int exponent) {
  if (exponent < 0) return expr_divide(graph, expr_constant(graph, 1), expand_integer_power(graph, base, -exponent));
  if (exponent == 0) return expr_constant(graph, 1);
  Expr half = expand_integer_power(graph, base, exponent / 2);
  Expr square = expr_multiply(graph, half, half);
  return exponent % 2 ? expr_multiply(graph, square, base) : square;
}

static Expr simplify_power(Graph *graph, Expr a, Expr b) {
  double exponent;
  if (!expr_is_constant(graph, b, &exponent)) return EXPR_NONE;
  if (exponent == 0.5) return EXPR_APPLY(graph, SQRT, a);
  if (exponent == floor(exponent) && fabs(exponent) <= MAX_PRODUCT_POWER)
    return expand_integer_power(graph, a, (int)exponent);
  return EXPR_NONE;
}

// At a tie the derivative is that of the first operand, so a constant goes first: sqrt(max(u, 0)) then has derivative 0
// at u = 0.
static Expr simplify_min_max(Graph *graph, Operation operation, Expr a, Expr b) {
  if (a == b) return a;
  return expr_is_constant(graph, b, nullptr) ? intern_operation(graph, operation, (Expr[3]){b, a}) : EXPR_NONE;
}

// Returns the predicate e != 0. With conditions in this form, every discontinuity is a predicate, a sign or a floor.
static Expr convert_to_predicate(Graph *graph, Expr e) {
  if (operation_is_kind(expr_get_operation(graph, e), KIND_TEST)) return e;
  return EXPR_APPLY(graph, NOT, EXPR_APPLY(graph, EQUAL, e, expr_constant(graph, 0)));
}

static Expr simplify_not(Graph *graph, Expr a) {
  const ExprNode *predicate = graph_get_node(graph, convert_to_predicate(graph, a));
  return predicate->operation == OPERATION_NOT ? predicate->operands[0] : EXPR_NONE;
}

static bool is_logical_negation(const Graph *graph, Expr a, Expr b) {
  const ExprNode *node = graph_get_node(graph, a);
  return node->operation == OPERATION_NOT && node->operands[0] == b;
}

// `absorbing` is the absorbing element of `operation`: 0 for `and`, 1 for `or`.
static Expr simplify_logic(Graph *graph, Operation operation, Expr a, Expr b, int absorbing) {
  a = convert_to_predicate(graph, a);
  b = convert_to_predicate(graph, b);
  if (equals_constant(graph, a, absorbing) || equals_constant(graph, b, absorbing) ||
      is_logical_negation(graph, a, b) || is_logical_negation(graph, b, a)) {
    return expr_constant(graph, absorbing);
  }
  if (a == b || equals_constant(graph, b, !absorbing)) return a;
  if (equals_constant(graph, a, !absorbing)) return b;
  return intern_operation(graph, operation, (Expr[3]){a, b});
}

static Expr simplify_if(Graph *graph, Expr condition, Expr a, Expr b) {
  const ExprNode *predicate = graph_get_node(graph, convert_to_predicate(graph, condition));
  if (predicate->operation == OPERATION_CONSTANT) return predicate->value != 0 ? a : b;
  if (a == b) return a;
  if (equals_constant(graph, a, 1) && equals_constant(graph, b, 0)) return predicate->id;
  if (predicate->operation == OPERATION_NOT) return expr_if(graph, predicate->operands[0], b, a);
  return intern_operation(graph, OPERATION_IF, (Expr[3]){predicate->id, a, b});
}

static Expr simplify_operation(Graph *graph, Operation operation, const Expr *operands) {
  switch (operation) {
    case OPERATION_ADD:
      return simplify_add(graph, operands[0], operands[1]);
    case OPERATION_SUBTRACT:
      return simplify_subtract(graph, operands[0], operands[1]);
    case OPERATION_MULTIPLY:
      return simplify_multiply(graph, operands[0], operands[1]);
    case OPERATION_DIVIDE:
      return simplify_divide(graph, operands[0], operands[1]);
    case OPERATION_POWER:
      return simplify_power(graph, operands[0], operands[1]);
    case OPERATION_MIN:
    case OPERATION_MAX:
      return simplify_min_max(graph, operation, operands[0], operands[1]);
    case OPERATION_NOT:
      return simplify_not(graph, operands[0]);
    case OPERATION_AND:
    case OPERATION_OR:
      return simplify_logic(graph, operation, operands[0], operands[1], operation == OPERATION_OR);
    case OPERATION_IF:
      return simplify_if(graph, operands[0], operands[1], operands[2]);
    default:
      return EXPR_NONE;
  }
}

Expr expr_apply(Graph *graph, Operation operation, const Expr *operands) {
  graph_add_work(graph, 1);
  double values[3] = {};
  bool all_constant = true;
  for (int i = 0; i < operation_info[operation].arity; i++)
    all_constant &= expr_is_constant(graph, operands[i], &values[i]);
  if (all_constant) return expr_constant(graph, operation_evaluate(graph, operation, values[0], values[1], values[2]));
  Expr simplified = simplify_operation(graph, operation, operands);
  return simplified != EXPR_NONE ? simplified : intern_operation(graph, operation, operands);
}

Expr expr_add(Graph *graph, Expr a, Expr b) { return EXPR_APPLY(graph, ADD, a, b); }
Expr expr_subtract(Graph *graph, Expr a, Expr b) { return EXPR_APPLY(graph, SUBTRACT, a, b); }
Expr expr_multiply(Graph *graph, Expr a, Expr b) { return EXPR_APPLY(graph, MULTIPLY, a, b); }
Expr expr_divide(Graph *graph, Expr a, Expr b) { return EXPR_APPLY(graph, DIVIDE, a, b); }
Expr expr_if(Graph *graph, Expr condition, Expr a, Expr b) { return EXPR_APPLY(graph, IF, condition, a, b); }

Expr expr_dot(Graph *graph, int count, const Expr *a, const Expr *b) {
  Expr sum = expr_constant(graph, 0);
  for (int i = 0; i < count; i++) sum = expr_add(graph, sum, expr_multiply(graph, a[i], b[i]));
  return sum;
}
