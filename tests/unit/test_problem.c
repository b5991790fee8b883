// The Problem that valid statements produce.
#include "problem_text.h"

#define LINE "-domain x = 0..1\n"
#define SQUARE "-domain x = 0..1, y = 0..1\n"
#define TIME "-time t = 0..1\n"
#define POISSON SQUARE "-equation lap(u) = 1\n"

static void test_description_is_complete(void **) {
  assert_describes(
      "-equation u_t + p_x = nu*lap(u), u_x = p\n-boundary x = 0: u = 1\n-boundary rest: dn(u) + 2*u = 0\n"
      "-initial u = x, p = x + t\n-point x = 0.5, y = 1: p = 0\n-exact u = diff(x^2*t, t)\n-periodic y\n"
      "-let nu = 1/scale\n-let scale = 4\n-fields u, p\n-time t = 1..2\n-domain x = 0..1, y = -pi..pi",
      "Axes\n  x = 0..1\n  y = -3.14159..3.14159 (periodic)\n  t = 1..2 (time)\n"
      "Fields\n  u, exact x^2\n  p, guess x + 1\n"
      "Equations\n  u_t + p_x = 0.25*(u_xx + u_yy)\n  u_x = p\n"
      "Conditions\n  x = 0: u = 1\n  x = 1: u_x + 2*u = 0\n  y = -3.14159: periodic\n  y = 3.14159: periodic\n"
      "  t = 1: u = x\n  x = 0.5, y = 1 (point): p = 0\n");
}

static void test_selectors_resolve_to_sides(void **) {
  assert_describes(POISSON "-boundary x = 0 and y < 0.5: u = 1\n-boundary rest: dn(u) = 2",
                   "  x = 0 where y < 0.5: u = 1\n  x = 0 where not y < 0.5: -u_x = 2\n  x = 1: u_x = 2\n"
                   "  y = 0: -u_y = 2\n  y = 1: u_y = 2\n");
  assert_describes(POISSON "-boundary x > 0: u = 1\n-boundary rest: u = 2",
                   "  x = 0: u = 2\n  x = 1: u = 1\n  y = 0: u = 1\n  y = 1: u = 1\n");
  assert_describes(POISSON "-boundary y = 1 and abs(x - 0.3) < 1e-8: u = 1\n-boundary rest: u = 0",
                   "y = 1 where abs(x - 0.3) < 1e-08: u = 1");
  assert_describes(POISSON "-periodic x\n-boundary y < 0.5: u = 1\n-boundary y >= 0.5: u = 2",
                   "  x = 1: periodic\n  y = 0: u = 1\n  y = 1: u = 2\n");
  assert_describes(
      "-domain x = 0..3e-10\n-equation u_xx = 0\n-boundary x = 1e-10 + 2.000000000001e-10: u = 1\n-boundary x = 0: u = "
      "2",
      "  x = 0: u = 2\n  x = 3e-10: u = 1\n");
  assert_describes(LINE
                   "-equation u_xx = 0\n-let flux = dn(x*u)\n-boundary all: flux = 1\n-boundary x = 1: flux = 1, u = "
                   "0\n-boundary x = 1: 2*u = 0",
                   "  x = 1: u + x*u_x = 1\n  x = 1: u = 0\n");
}

static void test_duplicate_condition_is_removed(void **) {
  g_autoptr(Problem) problem = make_problem(POISSON "-boundary all: u = x*y\n-boundary x = 1: 2*u = 2*y");
  assert_int_equal(problem->term_count, 5);
  assert_string_equal(problem->terms[1].origin, "in:3:16: -boundary \"all: u = x*y\"");
}

static void test_unexpanded_residual_keeps_flux(void **) {
  g_autoptr(Problem) problem = make_problem(LINE "-equation div(u*grad(u)) = 0\n-boundary all: u = 1");
  Graph *graph = problem->graph;
  Expr u = expr_channel(graph, (Channel){}), flux = expr_multiply(graph, u, expr_differentiate(graph, u, 0));
  int axis = -1;
  Expr operands[3];
  assert_true(expr_is_deferred_derivative(graph, problem->terms[0].unexpanded, &axis));
  assert_int_equal(axis, 0);
  assert_int_equal(expr_get_operands(graph, problem->terms[0].unexpanded, operands), 1);
  assert_int_equal(operands[0], flux);
  assert_int_equal(problem->terms[0].residual, expr_differentiate(graph, flux, 0));
  assert_int_equal(problem->fields[0].orders[0], 2);
}

static void test_command_line_overrides_file(void **) {
  assert_describes(">let b = 5, c = 7\n>domain x = 0..3\n>boundary x = 0: u = c\n>boundary rest: u = a\n" SQUARE
                   "-let a = 1, b = 2\n-equation lap(u) = a + b\n-boundary all: u = 0",
                   "  x = 0..3\n  y = 0..1\nFields\n  u\nEquations\n  u_xx + u_yy = 6\nConditions\n  x = 0: u = 7\n  x "
                   "= 3: u = 1\n");
}

static void test_declared_names_shadow_predefined_ones(void **) {
  assert_describes(
      LINE "-fields y\n-let lambda = 2, E = 3, pi = 5, y_xx = 7, max = 11\n-equation y = lambda*E*pi*y_xx*max(max, 1)",
      "y = 2310\n");
  assert_describes(
      "-time t = 0..1\n-fields z[1..n]\n-let n = 2, v = [z[2], -z1]\n-equation z_t = v\n-initial z = [1, 2]",
      "  z1_t = z2\n  z2_t + z1 = 0\nConditions\n  t = 0: z1 = 1\n  t = 0: z2 = 2\n");
}

static void test_thousand_axes_stay_within_limits(void **) {
  g_autoptr(Problem) problem = make_problem(
      "-domain x[1..1024] = 0..1\n-let g = sum(i = 1..1024, sin(pi*x[i]/2))\n-equation lap(u) = lap(g)\n"
      "-boundary x[1] = 0: u = g\n-boundary rest: dn(u) = dn(g)\n-point x = 0.5: u = g");
  assert_int_equal(problem->term_count, 2 + 2048);
  assert_string_equal(problem->axes[1023].name, "x1024");
}

static void test_well_posed_problems_are_accepted(void **) {
  static const char *const INPUTS[] = {
      // Stokes flow: the pressure needs no condition.
      SQUARE "-fields u, v, p\n-equation lap([u, v]) = grad(p), div([u, v]) = 0\n-boundary all: [u, v] = 0",
      // Both conditions on the stream function.
      SQUARE "-fields psi, w\n-equation lap(psi) = w, lap(w) = 1\n-boundary all: psi = 0, dn(psi) = 0",
      SQUARE "-equation lap(lap(u)) = 1\n-boundary all: u = 0, lap(u) = 0",
      LINE "-equation u_xx = u\n-boundary x = 0: u = 1, u_x = 0\n-boundary x = 1: free",
      LINE "-equation u_xx = u\n-point x = 0.5: u = 1, u_x = 0",
      LINE "-equation u_x = u\n-boundary x = 1: u = 1",
      LINE TIME "-equation u_t = u_x\n-initial u = x\n-boundary x = 1: u = 1",
      LINE TIME "-equation u_t = u_x\n-terminal u = x\n-boundary x = 0: u = 1",
      // There is no inflow boundary.
      LINE TIME "-equation u_t - sin(pi*x)*u_x = 0\n-initial u = x",
      SQUARE TIME "-equation u_t + u_y = u_xx\n-initial u = 0\n-boundary x = 0 or x = 1 or y = 0: u = 1",
      LINE TIME "-equation u_t + u_xxx = 0\n-initial u = 0\n-boundary all: u = 0\n-boundary x = 1: u_x = 0",
      LINE TIME
      "-fields u, c\n-equation u_t = u_xx - diff(u*c_x, x), c_t = -u*c\n-initial u = 1, c = x\n-boundary all: u = 1",
      LINE TIME "-fields u, v\n-equation u_t = v, v_t = u_xx\n-initial u = 0, u_t = x\n-boundary all: v = 0",
      LINE TIME "-equation u_xx = 0\n-initial u = x\n-boundary all: u_t + dn(u) = 0",
      TIME "-equation u_tt = -u\n-initial u = 0\n-terminal u = 1",
      TIME "-fields q, p\n-equation q_t = p, p_t = -q\n-initial q = 0\n-terminal q = 1",
      // Jumps that are not differentiated, and kinks that are differentiated once.
      SQUARE TIME "-equation u_t = div(if(t > 0.5, 2, 1)*grad(u)) + sign(x - y)\n-initial u = 0\n-boundary all: u = 0",
      SQUARE "-equation div((1 + abs(x - 0.5) + max(u, 0))*grad(u)) = 1\n-boundary all: u = 0\n-exact u = lap(abs(x))",
      SQUARE "-equation diff(if(y > 0.5, 2, 1)*u_x, x) + u_yy = 1\n-boundary all: u = 0",
      POISSON "-boundary sum(i = 1..2, [x, y][i]) < 3: u = 0",
  };
  for (size_t i = 0; i < G_N_ELEMENTS(INPUTS); i++) problem_destroy(make_problem(INPUTS[i]));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_description_is_complete),
      cmocka_unit_test(test_selectors_resolve_to_sides),
      cmocka_unit_test(test_duplicate_condition_is_removed),
      cmocka_unit_test(test_unexpanded_residual_keeps_flux),
      cmocka_unit_test(test_command_line_overrides_file),
      cmocka_unit_test(test_declared_names_shadow_predefined_ones),
      cmocka_unit_test(test_thousand_axes_stay_within_limits),
      cmocka_unit_test(test_well_posed_problems_are_accepted),
  };
  return cmocka_run_group_tests(tests, nullptr, nullptr);
}
