// A fixed number of iterations is unrolled into the graph. The last iterate is wrapped in HOLD (stop-gradient) and
// followed by one more Newton step, so first derivatives with respect to the states and ∇Φ are those of the implicit
// function theorem.
#include "language/control/feedback_newton.h"

#include <math.h>

#include "language/control/control.h"
#include "language/control/quadratic.h"

// Iterations for a control that is independent of the others.
constexpr int BISECTION_STEPS = 16;
constexpr int NEWTON_STEPS = 6;
// Damped Newton iterations for coupled controls, and the limit on their number.
constexpr int COUPLED_STEPS = 40;
constexpr int MAX_COUPLED = 6;
// Keeps the Newton system nonsingular where both the gradient and the Hessian vanish.
constexpr double MIN_DAMPING = 1e-30;

#define K(value) expr_constant(graph, value)
#define F(...) EXPR_APPLY(graph, __VA_ARGS__)

// The first two derivatives of the objective with respect to one control, and the bounds of that control.
typedef struct {
  Graph *graph;
  Expr control, derivative, curvature;
  double low, high;
} ScalarObjective;

static Expr substitute_control(const ScalarObjective *objective, Expr e, Expr u) {
  return expr_substitute(objective->graph, e, 1, &objective->control, &u);
}

// Maps `s` in -1..1 onto the bounds, or onto the real line if there are none.
static Expr map_to_bounds(const ScalarObjective *objective, Expr s) {
  Graph *graph = objective->graph;
  if (!isfinite(objective->low)) return F(DIVIDE, s, F(SUBTRACT, K(1), F(MULTIPLY, s, s)));
  return F(ADD, K((objective->low + objective->high) / 2), F(MULTIPLY, K((objective->high - objective->low) / 2), s));
}

static Expr take_newton_step(const ScalarObjective *objective, Expr u) {
  Graph *graph = objective->graph;
  const Expr curvature = substitute_control(objective, objective->curvature, u);
  return F(IF, F(LESS, K(0), curvature),
           F(SUBTRACT, u, F(DIVIDE, substitute_control(objective, objective->derivative, u), curvature)), u);
}

// Bisection, then safeguarded Newton steps, which bisect if they would leave the bracket.
static Expr minimise_scalar(const ScalarObjective *objective) {
  Graph *graph = objective->graph;
  Expr s = K(0);
  double half_width = 1;
  for (int i = 0; i < BISECTION_STEPS; i++) {
    half_width /= 2;
    s = F(ADD, s,
          F(IF, F(LESS, K(0), substitute_control(objective, objective->derivative, map_to_bounds(objective, s))),
            K(-half_width), K(half_width)));
  }
  Expr u = map_to_bounds(objective, s), low = map_to_bounds(objective, F(SUBTRACT, s, K(half_width))),
       high = map_to_bounds(objective, F(ADD, s, K(half_width)));
  for (int i = 0; i < NEWTON_STEPS; i++) {
    const Expr is_increasing = F(LESS, K(0), substitute_control(objective, objective->derivative, u)),
               next = take_newton_step(objective, u);
    low = F(IF, is_increasing, low, u), high = F(IF, is_increasing, u, high);
    u = F(IF, F(AND, F(LESS_EQUAL, low, next), F(LESS_EQUAL, next, high)), next,
          F(MULTIPLY, K(0.5), F(ADD, low, high)));
  }
  u = take_newton_step(objective, F(HOLD, u));
  if (!isfinite(objective->low)) return u;
  u = F(IF, F(LESS_EQUAL, substitute_control(objective, objective->derivative, K(objective->high)), K(0)),
        K(objective->high), u);
  return F(IF, F(LESS_EQUAL, K(0), substitute_control(objective, objective->derivative, K(objective->low))),
           K(objective->low), u);
}

// Solves (H + damping·I) step = −g at `u`, and adds the step to `u`.
static void take_coupled_step(const Problem *problem, const Expr *partials, const Expr *hessian, bool damped, Expr *u) {
  Graph *graph = problem->graph;
  const Control *control = problem->control;
  const int size = control->count;
  Expr matrix[MAX_COUPLED * MAX_COUPLED], linear[MAX_COUPLED], step[MAX_COUPLED];
  for (int i = 0; i < size; i++) linear[i] = expr_substitute(graph, partials[i], size, control->controls, u);
  for (int i = 0; i < size * size; i++) matrix[i] = expr_substitute(graph, hessian[i], size, control->controls, u);
  // The damping |g|/(1 + |u|) bounds the step by 1 + |u|, and vanishes at the minimum.
  const Expr length = F(ADD, K(1), F(SQRT, expr_dot(graph, size, u, u)));
  const Expr damping =
      F(ADD, K(MIN_DAMPING), damped ? F(DIVIDE, F(SQRT, expr_dot(graph, size, linear, linear)), length) : K(0));
  for (int i = 0; i < size; i++) matrix[i * size + i] = F(ADD, matrix[i * size + i], damping);
  quadratic_minimise(nullptr, &(QuadraticForm){graph, size, K(0), matrix, linear}, step);
  for (int i = 0; i < size; i++) u[i] = F(ADD, u[i], step[i]);
}

static const char *minimise_coupled(const Problem *problem, const Expr *partials) {
  Graph *graph = problem->graph;
  const Control *control = problem->control;
  const int size = control->count;
  if (size > MAX_COUPLED) return "the running cost is not quadratic and couples more than six controls";
  Expr hessian[MAX_COUPLED * MAX_COUPLED], *u = control->feedback;
  for (int j = 0; j < size; j++) {
    if (isfinite(control->low[j])) return "the running cost couples controls, and some are bounded";
    expr_compute_gradient(graph, partials[j], size, control->controls, &hessian[j * size]);
    u[j] = K(0);
  }
  for (int i = 0; i < COUPLED_STEPS; i++) take_coupled_step(problem, partials, hessian, true, u);
  for (int j = 0; j < size; j++) u[j] = F(HOLD, u[j]);
  take_coupled_step(problem, partials, hessian, false, u);
  return nullptr;
}

// Whether `e` uses any control other than the one with index `excluded`.
static bool uses_other_controls(const Problem *problem, Expr e, int excluded) {
  g_autoptr(GArray) leaves = expr_collect_channels(problem->graph, 1, &e);
  for (guint i = 0; i < leaves->len; i++) {
    const int control = control_get_index(problem, g_array_index(leaves, Expr, i));
    if (control >= 0 && control != excluded) return true;
  }
  return false;
}

const char *feedback_derive_by_newton(const Problem *problem, Expr objective) {
  Graph *graph = problem->graph;
  const Control *control = problem->control;
  g_autofree Expr *partials = g_new(Expr, control->count);
  expr_compute_gradient(graph, expr_dot(graph, problem->space_count, control->drift, control->gradient), control->count,
                        control->controls, partials);
  for (int j = 0; j < control->count; j++) {
    if (uses_other_controls(problem, partials[j], -1)) return "the dynamics are not affine in the controls";
  }
  expr_compute_gradient(graph, objective, control->count, control->controls, partials);
  for (int j = 0; j < control->count; j++) {
    if (uses_other_controls(problem, partials[j], j)) return minimise_coupled(problem, partials);
  }
  for (int j = 0; j < control->count && !graph_exceeds_limits(graph); j++) {
    ScalarObjective scalar = {graph, control->controls[j], partials[j], .low = control->low[j],
                              .high = control->high[j]};
    expr_compute_gradient(graph, partials[j], 1, &scalar.control, &scalar.curvature);
    if (expr_is_zero(graph, scalar.curvature)) return "the running cost is not strictly convex in every control";
    control->feedback[j] = minimise_scalar(&scalar);
  }
  return nullptr;
}
