// Invalid input. Each case has an @ at the location that its message must report, and text that the message must
// contain.
#include "problem_text.h"

#define LINE "-domain x = 0..1\n"
#define SQUARE "-domain x = 0..1, y = 0..1\n"
#define TIME "-time t = 0..1\n"
#define POISSON SQUARE "-equation lap(u) = 1\n"
#define SOLVED POISSON "-boundary all: u = 0\n"

typedef struct {
  const char *input, *cause;
} ErrorCase;

static void assert_rejected(const char *marked, const char *cause) {
  const char *mark = strchr(marked, '@');
  int line = 1, column = 1;
  for (const char *c = marked; c < mark; c++) {
    line += *c == '\n';
    column = *c == '\n' ? 1 : column + 1;
  }
  g_autofree char *input = g_strdup_printf("%.*s%s", (int)(mark - marked), marked, mark + 1);
  g_autofree char *prefix = g_strdup_printf("in:%d:%d: ", line, column);
  Error error = {"no error"};
  g_autoptr(Problem) problem = try_problem(input, &error);
  if (problem || !g_str_has_prefix(error.message, prefix) || !strstr(error.message, cause)) {
    fail_msg("%.300s\nexpected: %s%s\nactual: %s", input, prefix, cause, error.message);
  }
}

#define ASSERT_ALL_REJECTED(cases) \
  for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) assert_rejected((cases)[i].input, (cases)[i].cause)

static void test_rejects_invalid_syntax(void **) {
  static const ErrorCase CASES[] = {
      {LINE "-equation u = 2@x", "operator such as * missing"},
      {LINE "-equation u = (x + 1@", "expected ')', but the statement ends"},
      {LINE "-equation u = x + @* 2", "not '*'"},
      {LINE "-equation u = x @= 2", "an item has one '='"},
      {LINE "-equation @u + x", "two sides"},
      {LINE "-equation u = if(x @= 0, 1, 2)", "write =="},
      {LINE "-equation @", "needs a value"},
      {LINE "-equation u = @\u2212x", "'\u2212' (U+2212): it is a Unicode minus"},
      {LINE "-equation @\u201cu = x\u201d", "(U+201C): it is a curly quote"},
      {LINE "-equation u =@\u00a0x", "U+00A0"},
      {LINE "-equation u = @$x", "'$'"},
      {LINE "-equation u = @\xff", "byte 0xFF"},
      {"-domain x = 0@...5", "two dots"},
      {"-domain x = @1", "expected a range"},
      {POISSON "-boundary @u = 0", "a colon"},
      {POISSON "-boundary x = 0, @x = 1: u = 0", "'or'"},
      {POISSON "-boundary x = 0 or @1: u = 0", "need comparisons"},
      {POISSON "-boundary x @= 0..1: u = 0", "0 < x < 1"},
  };
  ASSERT_ALL_REJECTED(CASES);
}

static void test_rejects_invalid_names(void **) {
  static const ErrorCase CASES[] = {
      {LINE "-let speed = 1\n-equation u = @sped", "unknown name 'sped'; did you mean 'speed'?"},
      {LINE "-equation u = @Sin(x)", "unknown function 'Sin'; did you mean 'sin'?"},
      {LINE "-fields psi\n-equation @phi_xx = 0", "did you mean 'psi_xx'?"},
      {LINE "-equation @u_t = 0", "'t' is not made of the axes"},
      {LINE "-equation u = @sin", "is a function"},
      {LINE "-equation u = @x(1 - x)", "is not a function"},
      {LINE "-equation u = if(1, 2, @typo)", "unknown name"},
      {LINE "-equation u = @atan2(x)", "takes 2 arguments, not 1"},
      {LINE "-equation diff(u, @u) = 0", "must be an axis"},
      {"-domain x = 0..1, xx = 0..1\n-equation @u_xx = 0", "ambiguous"},
      {LINE "-let a = b + 1, b = c\n-let c = 2*@a", "cycle: a -> b -> c -> a"},
      {LINE "-let a = 1\n-let @a = 2", "already declared (in:2:6"},
      {LINE "-fields @x", "already declared"},
      {LINE "-let @u = 1", "unless -fields"},
      {"-domain x[1..2] = 0..1\n-let a = sum(i = 1..2, b), b = x[@i]", "unknown name 'i'"},
      {POISSON "-boundary @left: u = 0", "unknown boundary 'left'"},
      {"-equation @u = 0", "needs a -domain or a -time"},
      {"-domain @x = 0..1", "no -equation"},
  };
  ASSERT_ALL_REJECTED(CASES);
}

static void test_rejects_invalid_values_and_shapes(void **) {
  static const ErrorCase CASES[] = {
      {"-domain x = @1..1", "'x' is empty"},
      {"-time t = @1..0", "'t' is reversed"},
      {"-domain x = @-1e308..1e308", "beyond double precision"},
      {"-domain x = 0..1, y = 0..@x", "must be a constant"},
      {"-domain x = 0..@y, y = 0..1", "must be constant"},
      {"-domain x[@0..2] = 0..1", "from 1"},
      {"-time t = 0..1, @s = 0..1", "one time axis"},
      {LINE "-let a = 0\n-equation u = x@/a", "division by zero"},
      {LINE "-let a = @log(0)", "not finite"},
      {LINE "-let a = (-1)@^0.5", "not finite"},
      {LINE "-let a = @1e999", "too large"},
      {LINE "-let a = [1, 2] @+ [1, 2, 3]", "vectors of 2 and 3"},
      {SQUARE "-equation grad(u) @= [1, 2, 3]", "shapes do not match"},
      {SQUARE "-equation @div(u) = 0", "vector of 2"},
      {LINE "-let a = [1, 2][@3]", "outside 1..2"},
      {LINE "-let a = [1, 2][@1.5]", "must be an integer"},
      {LINE "-let a = x[@1]", "scalar"},
      {LINE "-let a = sum(i = @5..1, i)", "reversed"},
      {TIME "-equation u = @lap(u)", "no -domain"},
      {LINE "-equation @dn(u) = 0", "only in the conditions of -boundary"},
      {LINE TIME "-periodic @t", "axes of -domain"},
      {SOLVED "-exact u = @u_x", "not the fields"},
      {SOLVED "-let a = 2*u\n-guess u = @a", "not the fields"},
      {SOLVED "-exact @x = 1", "a field on the left"},
      {SOLVED "-exact u = 1, @u = 2", "twice"},
      {SOLVED "-guess u = @[1, 2]", "shapes do not match"},
  };
  ASSERT_ALL_REJECTED(CASES);
}

static void test_rejects_invalid_equations_and_initial_conditions(void **) {
  static const ErrorCase CASES[] = {
      {LINE "-fields u, @v\n-equation u = x", "'v' is in no equation"},
      {LINE "-fields u, v\n-equation @u = v", "fewer equations than fields"},
      {LINE "-fields u, v, w\n-equation @u = v, w = 1, w = x", "fewer equations than fields"},
      {LINE "-equation u = 1, @x = 1", "equation has no field"},
      {LINE "-let k = 0\n-equation @k*u = 1", "equation has no field"},
      {TIME "-equation @u_t = u", "missing initial condition: 'u' is of order 1 in time and has 0"},
      {TIME "-equation @u_tt = u\n-initial u = 1, u = 1", "order 2 in time and has 1"},
      {TIME "-fields u, v\n-equation u_t = v, @v_t = u\n-initial u = 1", "missing initial condition: 'v'"},
      {TIME "-fields u, v\n-equation u_t = u, @v_t = u\n-initial u = 1\n-terminal u = 2",
       "missing initial condition: 'v'"},
      {TIME "-equation u_t = u\n-initial u = 1, @u_t = 0", "too many initial conditions"},
      {TIME "-equation u_t = u\n-initial u = 1\n-terminal @u = 0", "too many initial conditions"},
      {LINE TIME "-equation u_tt = u\n-initial u = 1, @u_x = 0", "already sets 'u'"},
      {TIME "-equation u_tt = u\n-initial u = 1, @u = 2", "u at t = 0 is already set"},
      {LINE "-equation u = 1\n-initial @u = 1", "needs a -time"},
  };
  ASSERT_ALL_REJECTED(CASES);
}

static void test_rejects_invalid_boundaries_and_points(void **) {
  static const ErrorCase CASES[] = {
      {SQUARE "-equation @lap(u) = 1\n-boundary x = 0 or x = 1 or y = 0: u = 0", "'u' on the side y = 1"},
      {SQUARE "-equation @lap(u) = 1\n-boundary x < 1 or y < 0.9999: u = 0", "on part of the side x = 1"},
      {SQUARE "-equation @lap(u) = 1\n-point x = 0, y = 0: u = 0", "missing boundary condition"},
      {LINE "-equation @u_xx = 1\n-boundary x = 0: u = 0, u_x = 0", "\"x = 1: free\""},
      {LINE "-equation @u_xx = 1\n-point x = 0: u = 0", "needs 2 and has 1"},
      {LINE "-fields u, v\n-equation u_xx = v, @v_xx = u\n-boundary all: u = 0", "'v' on the side x = 0"},
      {SQUARE "-fields u, v, p\n-equation u_x + v_y = 0, @lap([u, v]) = grad(p)\n-boundary all: u = 0, p = 0",
       "'v' on the side"},
      {LINE "-equation @u_xxxx = 1\n-boundary all: u = 0", "needs 2 on each side"},
      {SQUARE "-equation @lap(lap(u)) = 1\n-boundary all: u = 0, u_x = 0", "on the side y = 0"},
      {LINE "-equation @u_xxx = 1\n-boundary all: u = 0", "needs 3 and has 2"},
      {LINE TIME "-equation @u_t + u*u_x = 0\n-initial u = x", "needs 1 and has 0"},
      {LINE "-fields u, v\n-equation @u_x = v, v_x = u\n-boundary x = 0: u = 1", "needs 2 and has 1"},
      {LINE TIME "-equation @u_t + 2*u_x = 0\n-initial u = x\n-boundary x = 1: u = 0", "x = 0: the flow enters"},
      {SQUARE TIME "-equation @u_t = (y - 0.5)*u_x\n-initial u = x\n-boundary x = 0: u = 0", "part of the side x = 1"},
      {POISSON "-boundary @x = 0.5: u = 0", "selects nothing"},
      {POISSON "-boundary @x = 0 and y = 0: u = 0", "selects nothing"},
      {POISSON "-boundary @x = 0 and y > 2: u = 0", "selects nothing"},
      {SOLVED "-boundary @rest: u = 0", "selects nothing"},
      {POISSON "-periodic x, y\n-boundary @all: u = 0", "every axis is periodic"},
      {POISSON "-periodic x\n-boundary @x = 1: u = 0", "x = 1 is periodic"},
      {POISSON "-boundary @u > 0: u = 0", "condition on the axes"},
      {POISSON "-boundary all: @x = 0", "condition has no field"},
      {TIME "-equation u = 1\n-boundary @all: u = 0", "needs a -domain"},
      {SOLVED "-boundary y = 1: @u = x", "write 'rest'"},
      {SOLVED "-boundary y = 1 and x < 0.5: @u = 1", "write 'rest'"},
      {SOLVED "-boundary y = 1: @free", "write 'rest'"},
      {POISSON "-boundary all: dn(u) = 1\n-boundary x = 0: @u_x = 1", "u_x at x = 0 is already set"},
      {SOLVED "-point x = 0, @y = 1.001: u = 0", "outside the domain"},
      {SOLVED "-point @x = 0: u = 0", "no value of y"},
      {SOLVED "-point x = 0, @x = 1: u = 0", "two values of x"},
      {SOLVED "-point @x < 1, y = 0: u = 0", "coordinates of a point"},
      {SOLVED "-point x = 0.5 and y = 0.5: u = 0, @u = 1", "already set"},
  };
  ASSERT_ALL_REJECTED(CASES);
}

static void test_rejects_unsupported_jumps(void **) {
  static const ErrorCase CASES[] = {
      {SQUARE "-equation @diff((1 + (x + y > 1))*u_x, x) = 0", "only across planes"},
      {LINE TIME "-equation @diff(if(t > 0.5, 2, 1)*u, t) = 0", "jump in time"},
      {LINE "-equation @lap(if(x > 0.5, 2, 1)*u_xx) = 1", "differentiated again"},
      {LINE TIME "-equation @u_t + diff(if(x > 0.5, 2, 1)*u, x) = 0", "second order"},
      {LINE "-periodic x\n-equation @diff(if(x > 0.5, 2, 1)*u_x, x) = u", "periodic ends"},
      {LINE "-equation @diff(if(u > 1, 2, 1)*u_x, x) = 0", "along x through a jump"},
      {LINE "-equation @u = diff(floor(2*x), x)", "(floor(2*x))"},
      {LINE "-equation @u = diff(sign(x - 0.5), x)", "(sign(x - 0.5))"},
      {LINE "-equation @u = lap(abs(x - 0.5))", "through a jump"},
      {LINE "-equation @lap(max(u, 0)) = 1", "through a jump"},
      {POISSON "-let k = if(y > 0.5, 2, 1)\n-boundary all: @dn(k*u) = 0", "along y through a jump"},
  };
  ASSERT_ALL_REJECTED(CASES);
}

#define DISC SQUARE "-region rim: x^2 + y^2 < 0.5\n"

static void test_rejects_invalid_regions(void **) {
  static const ErrorCase CASES[] = {
      {SOLVED "-region @x + y", "is a comparison"},
      {SOLVED "-region @u > 0", "space axes alone"},
      {SOLVED TIME "-region @x < t", "space axes alone"},
      {SOLVED "-region @x < 0.2, x > 0.4", "no part of the -domain"},
      {SOLVED "-region @all: x < 0.2", "expected a name"},
      {SOLVED "-region @sin(1e6*x*y) > 0", "at most 100 times"},
      {SOLVED "-region @mod(x, 1e-6) < 1e-7", "too many smooth pieces"},
      {"-domain x[1..4] = 0..1\n-region @x1 < x2", "one to three axes"},
      {DISC "-equation @lap(u) = 1\n-boundary x = 0 or y = 0: u = 0", "the boundary of the -region at"},
      {DISC "-equation @lap(u) = 1\n-boundary x = 0 or rim: u = 0", "part of the side y = 0"},
      {DISC TIME "-equation @u_t = u_x\n-initial u = 0", "the boundary of the -region at"},
      {DISC "-equation lap(u) = 1\n-boundary @x = 1: u = 0", "selects nothing"},
      {DISC "-equation lap(u) = 1\n-boundary @rum: u = 0", "write rim, all"},
      {DISC "-equation lap(u) = 1\n-boundary all: u = 0\n-boundary rim: @u = 1", "already set"},
      {DISC "-equation lap(u) = 1\n-point @x = 1, y = 1: u = 0", "outside the -region"},
      {DISC TIME "-equation u_t = lap(u)\n-boundary @rim and t < 0.5: u = 0", "cannot change with time"},
      {LINE "-equation u = @inside(copper)", "of a -mesh"},
  };
  ASSERT_ALL_REJECTED(CASES);
}

static void test_rejects_invalid_unknowns_and_integrals(void **) {
  static const ErrorCase CASES[] = {
      {SOLVED "-unknown @a", "first guess"},
      {SOLVED "-unknown a = @x", "must be constant"},
      {SOLVED "-unknown @a = 1\n-constraint integral(u) = 1", "is in no equation"},
      {SQUARE "-unknown @a = 1\n-equation lap(u) = a\n-boundary all: u = 0", "unknowns are underdetermined"},
      {LINE "-equation @u = integral(u)", "belong in -constraint"},
      {LINE "-equation @u = diff(x < integral(u), x)", "belong in -constraint"},
      {SOLVED "-constraint @u = 1", "relates integrals and unknowns"},
      {SOLVED "-constraint @maximum(u) = 1", "only integrals over the domain"},
      {SOLVED "-report @u = 1", "already have 'u'"},
      {SOLVED "-report a = u, @a = x", "twice"},
      {SOLVED "-report a = @integral(dn(u))", "only in the conditions"},
      {LINE TIME "-let rate = @diff(integral(u), t)", "inside the integral"},
  };
  ASSERT_ALL_REJECTED(CASES);
}

#define CART TIME "-state x, v\n-control a\n-start 0\n"
#define CART_WITH_DYNAMICS CART "-dynamics x_t = v, v_t = a\n"
#define CART_WITH_COST CART_WITH_DYNAMICS "-running_cost a^2\n"

static void test_rejects_invalid_control_problems(void **) {
  static const ErrorCase CASES[] = {
      {TIME "-state @x\n-control a\n-dynamics x_t = a", "needs -start"},
      {CART_WITH_COST "-equation @Phi = 0", "not allowed in a control problem"},
      {TIME "-state x, @v\n-control a\n-start 0\n-dynamics x_t = a", "'v' has no dynamics"},
      {CART "-dynamics @x = v", "expected the rate of a state"},
      {CART_WITH_DYNAMICS "-dynamics @x_t = a", "already has dynamics"},
      {CART "-dynamics x_t = @Phi_x", "not on 'Phi_x'"},
      {CART_WITH_COST "-noise @0.1*a", "not on the control 'a'"},
      {CART_WITH_COST "-noise @[[1, 0]]", "a row for each of the 2 states"},
      {CART_WITH_COST "-noise [[1, 0], @[1]]", "has 1 entries, and the first has 2"},
      {CART_WITH_COST "-noise @[1, 2, 3]", "each of the 2 states"},
      {CART_WITH_COST "-noise 1, @2", "takes one value"},
      {CART_WITH_COST "-terminal_cost @a^2", "not on the control 'a'"},
      {CART_WITH_COST "-start_variance @[1, -1]", "'v' is negative"},
      {CART_WITH_COST "-bounds @a = 1..0", "reversed"},
      {CART_WITH_COST "-bounds @x = 0..1", "needs a control"},
      {CART_WITH_COST "-domain @x = -1..1", "no range for the state 'v'"},
      {CART_WITH_COST "-domain @y = -1..1", "ranges to its states"},
      {CART_WITH_COST "-boundary all: @Phi = 0", "needs a -domain"},
      {CART_WITH_COST "-domain x = -1..1, v = -1..1\n-boundary all: @a = 0", "cannot use the controls"},
      {CART_WITH_COST "-exact @a = 0", "needs a field"},
      {CART_WITH_DYNAMICS "-running_cost @x^2 - a^2", "not convex"},
      {CART_WITH_DYNAMICS "-running_cost @1 + a^4 - 2*a^2", "not convex"},
      {CART_WITH_DYNAMICS "-running_cost @x*a^2", "not convex"},
      {CART_WITH_DYNAMICS "-running_cost @sqrt(1 + a^2)", "limit the controls with -bounds"},
      {CART_WITH_COST "-periodic @x", "needs a range"},
      {TIME "-state x\n-control a\n-dynamics x_t = a\n-start @1..0", "reversed"},
      {CART_WITH_DYNAMICS "-running_cost @a^2 + abs(a)", "give it with -feedback"},
      {CART_WITH_DYNAMICS "-running_cost @x^2 + a", "not strictly convex"},
      {CART "-dynamics x_t = v, v_t = a^2\n-running_cost @a^2", "not affine"},
      {TIME "-state x\n-control a, b\n-start 0\n-dynamics x_t = a\n-running_cost @a^2 + a*b + b^2\n-bounds a = 0..1",
       "couples a bounded control"},
      {CART_WITH_COST "-feedback @a = -0.51*Phi_v", "does not minimise"},
      {CART_WITH_COST "-feedback a = @Phi_vv", "not on 'Phi_vv'"},
  };
  ASSERT_ALL_REJECTED(CASES);
}

static void test_rejects_invalid_tensors_functions_and_complex_fields(void **) {
  static const ErrorCase CASES[] = {
      {LINE "-let a = @transpose(x)", "needs a matrix, not a scalar"},
      {LINE "-let a = @trace([[1, 2]])", "not a matrix of 1 by 2"},
      {LINE "-let a = [[1, 2], @3]", "all scalars"},
      {LINE "-let a = eye(2) @+ [1, 2, 3, 4]", "a matrix of 2 by 2 and a vector of 4"},
      {LINE "-let a = @dot(eye(2), [1, 2, 3])", "do not match"},
      {LINE "-let a = eye(2)[1, @3]", "outside 1..2"},
      {LINE "-let a = @eye(100000)", "at most"},
      {LINE "-let a = @curl(u)", "two or three"},
      {LINE "-equation @u = normal[1]", "only in the conditions"},
      {SQUARE "-coordinates cylindrical\n-let a = @div([u, u])", "three components"},
      {"-domain r = -1..1\n-coordinates @cylindrical", "not negative"},
      {LINE "-let f(a, @a) = a", "different name"},
      {LINE "-let f(a) = @f(a), b = f(1)", "cycle"},
      {LINE "-let f(a) = a, b = @f(1, 2)", "takes 1 argument"},
      {LINE "-let f(a) = a, b = @f", "is a function"},
      {LINE "-complex @x", "names of -fields"},
      {LINE "-complex u\n-equation @u = max(u, 0)", "'max' needs real arguments"},
      {LINE "-complex u\n-region @i*x < 1", "needs real"},
      {LINE "-parameter a = 0..1\n-equation @u_a = 1", "along the parameter"},
      {LINE "-equation @x = 0: u = 1", "locations are for -boundary"},
      {LINE "-table @k = k.csv", "as in k(T)"},
      {LINE "-let a = random(1, @0)", "positive"},
  };
  ASSERT_ALL_REJECTED(CASES);
}

static void assert_message_has(const char *input, const char *expected) {
  Error error = {"no error"};
  assert_null(try_problem(input, &error));
  if (!strstr(error.message, expected)) fail_msg("expected: %s\nactual: %s", expected, error.message);
}

// The input is `start`, then `item` repeated with each %d counting from 1, then `middle`, then as many of `closing`.
typedef struct {
  int max_count;
  const char *cause, *start, *item, *middle, *closing;
} LimitCase;

static char *build_repeated_input(const LimitCase *limit, int count) {
  GString *text = g_string_new(limit->start);
  for (int i = 1; i <= count; i++) g_string_append_printf(text, limit->item, i, i + 1);
  g_string_append_printf(text, limit->middle, count + 1);
  for (int i = 1; i <= count; i++) g_string_append(text, limit->closing);
  return g_string_free(text, false);
}

// At the limit the input may still be rejected, but for a different cause.
static void assert_limit(const LimitCase *limit) {
  g_autofree char *at_limit = build_repeated_input(limit, limit->max_count),
                  *over_limit = build_repeated_input(limit, limit->max_count + 1);
  Error error = {"no error"};
  g_autoptr(Problem) problem = try_problem(at_limit, &error);
  if (!problem && strstr(error.message, limit->cause)) fail_msg("rejected at the limit: %s", error.message);
  assert_message_has(over_limit, limit->cause);
}

static void test_limits_are_exact(void **) {
  static const LimitCase LIMITS[] = {
      {200, "at most 200 characters", LINE "-let ", "a", " = 1", ""},
      {8, "up to order 8", LINE "-equation u_", "x", " = 0", ""},
      {4096, "at most 4096 axes", "-let a = 1", "\n-domain x%d = 0..1", "", ""},
      {4096, "at most 4096 controls", TIME "-state x\n-start 0\n-dynamics x_t = 0", "\n-control a%d", "", ""},
      {1024, "at most 1024 fields", LINE "-let a = 1", "\n-fields u%d", "", ""},
      {256, "at most 256 unknowns", LINE "-let a = 1", "\n-unknown k%d = 1", "", ""},
      {1000, "at most 1000 integrals", SOLVED "-report a = 0", " + integral(u + %d)", "", ""},
      {9999, "at most 10000 reports", SOLVED "-report ", "a%d = u, ", "b = u", ""},
      {10000, "at most 10000;", LINE "-equation u = 0", " + abs(x - %d)", "", ""},
      {64, "at most 64 regions", SOLVED "-let a = 1", "\n-region r%d: x < %d", "", ""},
      {199, "nested more than 200 deep", LINE "-let a = ", "(", "1", ")"},
      {1999, "nested more than 2000 deep", LINE "-let ", "a%d = a%d, ", "a%d = 1", ""},
      {2, "at most 4000000 entries", LINE "-let a = eye(1998", " + 1", ")", ""},
      {2, "at most 1000000 values", LINE "-let a = sum(i = 1..999998", " + 1", ", 0)", ""},
  };
  for (size_t i = 0; i < G_N_ELEMENTS(LIMITS); i++) assert_limit(&LIMITS[i]);
}

static void test_rejects_oversized_input(void **) {
  static const ErrorCase CASES[] = {
      {"-domain @x[1..4097] = 0..1", "at most 4096 axes"},
      {LINE "-fields @u[1..1025]", "at most 1024 fields"},
      {LINE "-let a = sum(i = @1..1e8, i)", "at most 1000000 values"},
      {LINE "-equation diff(u, x, @9) = 0", "from 0 to 8"},
      {LINE "-table @k(a, b, c, d, e) = k.csv", "one to 4 arguments"},
      {"-domain x[1..2500] = 0..1\n-fields u[1..10]\n-equation u = 0\n-boundary all: @u = 0", "at most 50000"},
  };
  ASSERT_ALL_REJECTED(CASES);
  g_autofree char *parentheses = g_strnfill(100000, '('), *nested = g_strconcat(LINE "-let a = ", parentheses, nullptr);
  assert_message_has(nested, "nested more than 200 deep");
  assert_message_has(LINE "-let a = sum(i = 1..1e6, sum(j = 1..1e6, sum(k = 1..1e6, 0)))", "grow too large");
  assert_message_has("-domain x[1..50] = 0..1\n-equation lap(lap(lap(lap(exp(u))))) = 0", "grow too large");
}

static void test_messages_report_source_locations(void **) {
  Segment segments[] = {{0, 7, 12}, {8, 8, 5}};
  Statement statements[] = {{"domain", "x = 0..1", "a.petsc", 1, segments},
                            {"equation", "u = 1 + x + oops", "a.petsc", 2, segments}};
  Error error;
  assert_null(problem_create(2, statements, &error));
  assert_string_equal(error.message, "a.petsc:8:9: unknown name 'oops'");
  assert_message_has(LINE "-let speed = 1\n-equation u = speed\n>let  sped = 2",
                     "command line: -let \" sped = 2\", column 2: nothing uses 'sped'; did you mean 'speed'?");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_rejects_invalid_syntax),
      cmocka_unit_test(test_rejects_invalid_names),
      cmocka_unit_test(test_rejects_invalid_values_and_shapes),
      cmocka_unit_test(test_rejects_invalid_equations_and_initial_conditions),
      cmocka_unit_test(test_rejects_invalid_boundaries_and_points),
      cmocka_unit_test(test_rejects_unsupported_jumps),
      cmocka_unit_test(test_rejects_invalid_regions),
      cmocka_unit_test(test_rejects_invalid_unknowns_and_integrals),
      cmocka_unit_test(test_rejects_invalid_control_problems),
      cmocka_unit_test(test_rejects_invalid_tensors_functions_and_complex_fields),
      cmocka_unit_test(test_limits_are_exact),
      cmocka_unit_test(test_rejects_oversized_input),
      cmocka_unit_test(test_messages_report_source_locations),
  };
  return cmocka_run_group_tests(tests, nullptr, nullptr);
}
