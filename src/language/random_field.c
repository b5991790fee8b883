// The field is a sum of plane waves with uniform phases and normally distributed wave vectors. Its mean is 0, and its
// covariance at distance d approximates the squared exponential kernel exp(−d²/(2 length²)).
#include "language/random_field.h"

#include <math.h>

constexpr int WAVE_COUNT = 96;

// Samples N(0, 1/length²) by the Box-Muller transform. On a periodic `axis`, rounds to a multiple of the fundamental.
static double sample_wavenumber(GRand *random, const Axis *axis, double length) {
  const double radius = sqrt(-2 * log(1 - g_rand_double(random)));
  const double wavenumber = radius * cos(2 * G_PI * g_rand_double(random)) / length,
               fundamental = 2 * G_PI / (axis->high - axis->low);
  return axis->periodic ? fundamental * round(wavenumber / fundamental) : wavenumber;
}

bool call_random(Scope *scope, const Syntax *call, const Value *arguments, Value *value) {
  Graph *graph = scope->graph;
  const Problem *problem = scope->problem;
  int seed;
  double length;
  if (!value_convert_to_integer(scope, call->children[0]->location, arguments[0], "the seed of random()", &seed) ||
      !value_convert_to_constant(scope, call->children[1]->location, arguments[1], "the length of random()", &length))
    return false;
  if (!(length > 0))
    return error_set_at(scope->error, call->children[1]->location, "the length of random() must be positive");
  if (!scope->axes_ready || problem_get_dimension(problem) == 0)
    return error_set_at(scope->error, call->location, "random() is a function of the axes of -domain");
  g_autoptr(GRand) random = g_rand_new_with_seed_array(&(guint32){(guint32)seed}, 1);
  Expr sum = expr_constant(graph, 0);
  for (int wave = 0; wave < WAVE_COUNT; wave++) {
    Expr phase = expr_constant(graph, 2 * G_PI * g_rand_double(random));
    for (int axis = 0; axis < problem_get_dimension(problem); axis++) {
      const Expr wavenumber = expr_constant(graph, sample_wavenumber(random, &problem->axes[axis], length));
      phase = expr_add(graph, phase, expr_multiply(graph, wavenumber, expr_axis(graph, axis)));
    }
    sum = expr_add(graph, sum, EXPR_APPLY(graph, COS, phase));
  }
  *value = value_from_scalar(expr_multiply(graph, expr_constant(graph, sqrt(2.0 / WAVE_COUNT)), sum));
  return scope_check_size(scope, call->location);
}
