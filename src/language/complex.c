// The elementary functions of a complex variable in terms of its real and imaginary parts, on their principal branches.
#include "language/complex.h"

typedef struct {
  Expr re, im;
} ComplexExpr;

#define K(value) expr_constant(graph, value)
#define F(...) EXPR_APPLY(graph, __VA_ARGS__)

static ComplexExpr complex_multiply(Graph *graph, ComplexExpr a, ComplexExpr b) {
  return (ComplexExpr){F(SUBTRACT, F(MULTIPLY, a.re, b.re), F(MULTIPLY, a.im, b.im)),
                       F(ADD, F(MULTIPLY, a.re, b.im), F(MULTIPLY, a.im, b.re))};
}

static Expr complex_square_modulus(Graph *graph, ComplexExpr a) {
  return F(ADD, F(MULTIPLY, a.re, a.re), F(MULTIPLY, a.im, a.im));
}
static Expr negate_real(Graph *graph, Expr e) { return F(SUBTRACT, K(0), e); }

static ComplexExpr complex_divide(Graph *graph, ComplexExpr a, ComplexExpr b) {
  if (expr_is_zero(graph, b.im)) return (ComplexExpr){F(DIVIDE, a.re, b.re), F(DIVIDE, a.im, b.re)};
  const ComplexExpr numerator = complex_multiply(graph, a, (ComplexExpr){b.re, negate_real(graph, b.im)});
  return complex_divide(graph, numerator, (ComplexExpr){complex_square_modulus(graph, b), K(0)});
}

static ComplexExpr complex_exp(Graph *graph, ComplexExpr a) {
  return complex_multiply(graph, (ComplexExpr){F(EXP, a.re), K(0)}, (ComplexExpr){F(COS, a.im), F(SIN, a.im)});
}

static ComplexExpr complex_log(Graph *graph, ComplexExpr a) {
  return (ComplexExpr){F(MULTIPLY, K(0.5), F(LOG, complex_square_modulus(graph, a))), F(ATAN2, a.im, a.re)};
}

static ComplexExpr complex_pow(Graph *graph, ComplexExpr a, ComplexExpr b) {
  return complex_exp(graph, complex_multiply(graph, b, complex_log(graph, a)));
}

static ComplexExpr complex_sin(Graph *graph, ComplexExpr a) {
  return (ComplexExpr){F(MULTIPLY, F(SIN, a.re), F(COSH, a.im)), F(MULTIPLY, F(COS, a.re), F(SINH, a.im))};
}

static ComplexExpr complex_cos(Graph *graph, ComplexExpr a) {
  return (ComplexExpr){F(MULTIPLY, F(COS, a.re), F(COSH, a.im)),
                       negate_real(graph, F(MULTIPLY, F(SIN, a.re), F(SINH, a.im)))};
}

// sinh(z) = swap(sin(swap(z))) and cosh(z) = cos(iz).
static ComplexExpr swap_parts(ComplexExpr a) { return (ComplexExpr){a.im, a.re}; }
static ComplexExpr complex_sinh(Graph *graph, ComplexExpr a) { return swap_parts(complex_sin(graph, swap_parts(a))); }
static ComplexExpr complex_cosh(Graph *graph, ComplexExpr a) {
  return complex_cos(graph, (ComplexExpr){negate_real(graph, a.im), a.re});
}

// Both parts are EXPR_NONE if the operation of `node` is not defined for complex `operands`.
static ComplexExpr apply_complex_operation(Graph *graph, Expr node, const ComplexExpr *operands) {
  const ComplexExpr a = operands[0], b = operands[1];
  int axis = 0;
  switch (expr_get_operation(graph, node)) {
    case OPERATION_ADD:
      return (ComplexExpr){F(ADD, a.re, b.re), F(ADD, a.im, b.im)};
    case OPERATION_SUBTRACT:
      return (ComplexExpr){F(SUBTRACT, a.re, b.re), F(SUBTRACT, a.im, b.im)};
    case OPERATION_MULTIPLY:
      return complex_multiply(graph, a, b);
    case OPERATION_DIVIDE:
      return complex_divide(graph, a, b);
    case OPERATION_POWER:
      return complex_pow(graph, a, b);
    case OPERATION_SQRT:
      return complex_pow(graph, a, (ComplexExpr){K(0.5), K(0)});
    case OPERATION_EXP:
      return complex_exp(graph, a);
    case OPERATION_LOG:
      return complex_log(graph, a);
    case OPERATION_SIN:
      return complex_sin(graph, a);
    case OPERATION_COS:
      return complex_cos(graph, a);
    case OPERATION_TAN:
      return complex_divide(graph, complex_sin(graph, a), complex_cos(graph, a));
    case OPERATION_SINH:
      return complex_sinh(graph, a);
    case OPERATION_COSH:
      return complex_cosh(graph, a);
    case OPERATION_TANH:
      return complex_divide(graph, complex_sinh(graph, a), complex_cosh(graph, a));
    case OPERATION_SECH:
      return complex_divide(graph, (ComplexExpr){K(1), K(0)}, complex_cosh(graph, a));
    case OPERATION_ABS:
      return (ComplexExpr){F(SQRT, complex_square_modulus(graph, a)), K(0)};
    case OPERATION_IF:
      return (ComplexExpr){F(IF, a.re, b.re, operands[2].re), F(IF, a.re, b.im, operands[2].im)};
    case OPERATION_DERIVATIVE:
      expr_is_deferred_derivative(graph, node, &axis);
      return (ComplexExpr){expr_defer_derivative(graph, a.re, axis), expr_defer_derivative(graph, a.im, axis)};
    default:
      return (ComplexExpr){EXPR_NONE, EXPR_NONE};
  }
}

// `node_parts` is indexed by node id, and must hold the parts of the operands of `node`.
static ComplexExpr split_node(const Scope *scope, Expr node, const ComplexExpr *node_parts) {
  Graph *graph = scope->graph;
  Expr operands[3] = {}, real[3] = {};
  ComplexExpr parts[3] = {};
  bool is_real = true, changed = false;
  if (node == scope->imaginary) return (ComplexExpr){K(0), K(1)};
  for (int k = expr_get_operands(graph, node, operands); k-- > 0;) {
    parts[k] = node_parts[operands[k]], real[k] = parts[k].re;
    is_real &= expr_is_zero(graph, parts[k].im), changed |= real[k] != operands[k];
  }
  if (is_real && !changed) return (ComplexExpr){node, K(0)};
  if (is_real && !expr_is_deferred_derivative(graph, node, nullptr))
    return (ComplexExpr){expr_apply(graph, expr_get_operation(graph, node), real), K(0)};
  return apply_complex_operation(graph, node, parts);
}

bool value_split_complex(Scope *scope, Location location, Value value, Value parts[2]) {
  parts[0] = value, parts[1] = value_from_number(scope, 0);
  if (scope->imaginary == EXPR_NONE) return true;
  g_autoptr(GArray) nodes = expr_collect_nodes(scope->graph, value.size, value.rank ? value.components : &value.scalar);
  g_autofree ComplexExpr *node_parts = g_new(ComplexExpr, graph_get_node_count(scope->graph));
  graph_add_work(scope->graph, (int)nodes->len + graph_get_node_count(scope->graph) / 1000);
  for (guint i = 0; i < nodes->len; i++) {
    const Expr node = g_array_index(nodes, Expr, i);
    node_parts[node] = split_node(scope, node, node_parts);
    if (node_parts[node].re != EXPR_NONE) continue;
    return error_set_at(scope->error, location, "'%s' needs real arguments; use re(), im() or abs()",
                        operation_info[expr_get_operation(scope->graph, node)].name);
  }
  Expr *real = value_allocate_like(scope, value, &parts[0]), *imaginary = value_allocate_like(scope, value, &parts[1]);
  for (int i = 0; i < value.size; i++)
    real[i] = node_parts[value_get_component(value, i)].re, imaginary[i] = node_parts[value_get_component(value, i)].im;
  return scope_check_size(scope, location);
}

bool value_is_zero(const Scope *scope, Value value) {
  for (int i = 0; i < value.size; i++) {
    if (!expr_is_zero(scope->graph, value_get_component(value, i))) return false;
  }
  return true;
}

Expr complex_join(const Scope *scope, Expr real, Expr imaginary) {
  if (expr_is_zero(scope->graph, imaginary)) return real;
  return expr_add(scope->graph, real, expr_multiply(scope->graph, scope->imaginary, imaginary));
}

// Sets `value` to part `part` (0 real, 1 imaginary) of `argument`, in the shape of `argument`.
static bool extract_part(Scope *scope, Location location, Value argument, int part, Value *value) {
  Value parts[2];
  if (!value_split_complex(scope, location, argument, parts)) return false;
  Expr *components = value_allocate_like(scope, argument, value);
  for (int i = 0; i < value->size; i++) components[i] = value_get_component(parts[part], i);
  return true;
}

bool call_abs(Scope *scope, const Syntax *call, const Value *arguments, Value *value) {
  return value_apply(scope, call->location, OPERATION_ABS, arguments, value) &&
         extract_part(scope, call->location, *value, 0, value);
}

bool call_re(Scope *scope, const Syntax *call, const Value *arguments, Value *value) {
  return extract_part(scope, call->location, arguments[0], 0, value);
}

bool call_im(Scope *scope, const Syntax *call, const Value *arguments, Value *value) {
  return extract_part(scope, call->location, arguments[0], 1, value);
}

bool call_conj(Scope *scope, const Syntax *call, const Value *arguments, Value *value) {
  Value parts[2];
  if (!value_split_complex(scope, call->location, arguments[0], parts)) return false;
  Expr *components = value_allocate_like(scope, arguments[0], value);
  for (int i = 0; i < value->size; i++) {
    const Expr imaginary = negate_real(scope->graph, value_get_component(parts[1], i));
    components[i] = complex_join(scope, value_get_component(parts[0], i), imaginary);
  }
  return true;
}
