// The table of operations, from which constant folding, evaluation, differentiation and the built-in functions are
// generated.
#pragma once

typedef enum {
  KIND_SMOOTH,
  KIND_KINK,    // continuous, with a discontinuous derivative
  KIND_STEP,    // piecewise constant
  KIND_TEST,    // a predicate: 1 or 0
  KIND_CHOICE,  // selects one of its last two operands; the partial derivative is the predicate that selects it
  KIND_TABLE,   // reads TABLE_ARRAY, the lookup table whose index is operand a; used by interpolants
} OperationKind;

// X(identifier, name, operand count, kind, cost in multiplications, value, derivative by each operand...)
//
// The value is an expression in the operands a, b and c that is valid in C and, except for KIND_TABLE, in CUDA.
// min, max and sign propagate NaN. HOLD is the stop-gradient operation: the identity, with derivative zero.
// A name that starts with $ cannot be called from the input language.
// A derivative is a graph of a, b, c and the result r, in which K creates a constant and F applies an operation.
// Omitted derivatives are zero.
// clang-format off
#define OPERATIONS(X) \
  X(ADD,        "+",     2, SMOOTH, 1,  a + b,       K(1), K(1)) \
  X(SUBTRACT,   "-",     2, SMOOTH, 1,  a - b,       K(1), K(-1)) \
  X(MULTIPLY,   "*",     2, SMOOTH, 1,  (a) * (b),   b, a) \
  X(DIVIDE,     "/",     2, SMOOTH, 4,  a / b,       INVERSE(b), NEGATIVE(F(DIVIDE, r, b))) \
  X(POWER,      "^",     2, SMOOTH, 80, pow(a, b),   F(MULTIPLY, b, F(POWER, a, F(SUBTRACT, b, K(1)))), \
                                                     F(MULTIPLY, r, F(LOG, a))) \
  X(SQRT,       "sqrt",  1, SMOOTH, 6,  sqrt(a),     F(DIVIDE, K(0.5), r)) \
  X(CBRT,       "cbrt",  1, SMOOTH, 60, cbrt(a),     F(DIVIDE, K(1.0 / 3), SQUARE(r))) \
  X(EXP,        "exp",   1, SMOOTH, 30, exp(a),      r) \
  X(EXPM1,      "expm1", 1, SMOOTH, 40, expm1(a),    F(EXP, a)) \
  X(LOG,        "log",   1, SMOOTH, 30, log(a),      INVERSE(a)) \
  X(LOG1P,      "log1p", 1, SMOOTH, 40, log1p(a),    INVERSE(F(ADD, K(1), a))) \
  X(LOG10,      "log10", 1, SMOOTH, 40, log10(a),    F(DIVIDE, K(1 / G_LN10), a)) \
  X(SIN,        "sin",   1, SMOOTH, 50, sin(a),      F(COS, a)) \
  X(COS,        "cos",   1, SMOOTH, 50, cos(a),      NEGATIVE(F(SIN, a))) \
  X(TAN,        "tan",   1, SMOOTH, 60, tan(a),      F(ADD, K(1), SQUARE(r))) \
  X(ASIN,       "asin",  1, SMOOTH, 50, asin(a),     INVERSE(F(SQRT, F(SUBTRACT, K(1), SQUARE(a))))) \
  X(ACOS,       "acos",  1, SMOOTH, 50, acos(a),     F(DIVIDE, K(-1), F(SQRT, F(SUBTRACT, K(1), SQUARE(a))))) \
  X(ATAN,       "atan",  1, SMOOTH, 50, atan(a),     INVERSE(F(ADD, K(1), SQUARE(a)))) \
  X(ATAN2,      "atan2", 2, SMOOTH, 90, atan2(a, b), F(DIVIDE, b, F(ADD, SQUARE(a), SQUARE(b))), \
                                                     NEGATIVE(F(DIVIDE, a, F(ADD, SQUARE(a), SQUARE(b))))) \
  X(SINH,       "sinh",  1, SMOOTH, 60, sinh(a),     F(COSH, a)) \
  X(COSH,       "cosh",  1, SMOOTH, 50, cosh(a),     F(SINH, a)) \
  X(TANH,       "tanh",  1, SMOOTH, 60, tanh(a),     F(SUBTRACT, K(1), SQUARE(r))) \
  X(SECH,       "sech",  1, SMOOTH, 55, 1 / cosh(a), NEGATIVE(F(MULTIPLY, r, F(TANH, a)))) \
  X(ASINH,      "asinh", 1, SMOOTH, 70, asinh(a),    INVERSE(F(SQRT, F(ADD, SQUARE(a), K(1))))) \
  X(ACOSH,      "acosh", 1, SMOOTH, 70, acosh(a),    INVERSE(F(SQRT, F(SUBTRACT, SQUARE(a), K(1))))) \
  X(ATANH,      "atanh", 1, SMOOTH, 70, atanh(a),    INVERSE(F(SUBTRACT, K(1), SQUARE(a)))) \
  X(ERF,        "erf",   1, SMOOTH, 60, erf(a),      F(MULTIPLY, K(2 / sqrt(G_PI)), F(EXP, NEGATIVE(SQUARE(a))))) \
  X(ERFC,       "erfc",  1, SMOOTH, 60, erfc(a),     F(MULTIPLY, K(-2 / sqrt(G_PI)), F(EXP, NEGATIVE(SQUARE(a))))) \
  X(ABS,        "abs",   1, KINK,   1,  fabs(a),     F(SIGN, a)) \
  X(SIGN,       "sign",  1, STEP,   2,  a > 0 ? 1.0 : a < 0 ? -1.0 : a, K(0)) \
  X(FLOOR,      "floor", 1, STEP,   2,  floor(a),    K(0)) \
  X(MIN,        "min",   2, CHOICE, 2,  ((b < a) | (isnan(b) != 0)) ? b : a, F(NOT, F(LESS, b, a)), F(LESS, b, a)) \
  X(MAX,        "max",   2, CHOICE, 2,  ((a < b) | (isnan(b) != 0)) ? b : a, F(NOT, F(LESS, a, b)), F(LESS, a, b)) \
  X(IF,         "if",    3, CHOICE, 2,  a != 0 ? b : c, K(0), a, F(NOT, a)) \
  X(LESS,       "<",     2, TEST,   1,  a < b ? 1.0 : 0.0,  K(0)) \
  X(LESS_EQUAL, "<=",    2, TEST,   1,  a <= b ? 1.0 : 0.0, K(0)) \
  X(EQUAL,      "==",    2, TEST,   1,  a == b ? 1.0 : 0.0, K(0)) \
  X(AND,        "and",   2, TEST,   1,  ((a != 0) & (b != 0)) ? 1.0 : 0.0, K(0)) \
  X(OR,         "or",    2, TEST,   1,  ((a != 0) | (b != 0)) ? 1.0 : 0.0, K(0)) \
  X(NOT,        "not",   1, TEST,   1,  a == 0 ? 1.0 : 0.0, K(0)) \
  X(HOLD,       "$hold",   1, SMOOTH, 1, a,          K(0)) \
  X(ENTRY,      "$entry",  2, TABLE, 4,  lookup_table_get_entry(TABLE_ARRAY, b),  K(0)) \
  X(SEARCH,     "$search", 2, TABLE, 20, lookup_table_find_interval(TABLE_ARRAY, b), K(0))

typedef enum {
#define X(identifier, ...) OPERATION_##identifier,
  OPERATIONS(X)
#undef X
  OPERATION_COUNT,
  // Node types that have no row in the table.
  OPERATION_CONSTANT = OPERATION_COUNT,
  OPERATION_AXIS,
  OPERATION_CHANNEL,
  OPERATION_DERIVATIVE,
} Operation;
// clang-format on

typedef struct {
  const char *name;
  int arity;
  OperationKind kind;
} OperationInfo;

extern const OperationInfo operation_info[OPERATION_COUNT];
