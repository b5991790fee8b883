#include "language/control/periodic_states.h"

#include "language/control/randomized_checks.h"

// Reduces the state `axis` modulo its period in expressions[count]. An expression that is already periodic is left
// unchanged, so that it stays smooth.
static void extend_periodically(const Problem *problem, int axis, int count, Expr *expressions) {
  Graph *graph = problem->graph;
  const Expr state = expr_axis(graph, axis),
             period = expr_constant(graph, problem->axes[axis].high - problem->axes[axis].low);
  const Expr offset = expr_subtract(graph, state, expr_constant(graph, problem->axes[axis].low));
  const Expr winding_number = EXPR_APPLY(graph, FLOOR, expr_divide(graph, offset, period));
  const Expr wrapped = expr_subtract(graph, state, expr_multiply(graph, period, winding_number));
  for (Expr *e = expressions; e < expressions + count && !graph_exceeds_limits(graph); e++) {
    graph_add_work(graph, 1 + problem->axis_count / 16);
    if (!randomized_is_periodic(problem, *e, axis)) *e = expr_substitute(graph, *e, 1, &state, &wrapped);
  }
}

bool builder_wrap_periodic_states(ProblemBuilder *builder) {
  const Problem *problem = builder->problem;
  Control *control = problem->control;
  for (int axis = 0; axis < problem->space_count; axis++) {
    if (!problem->axes[axis].periodic) continue;
    extend_periodically(problem, axis, problem->space_count, control->drift);
    extend_periodically(problem, axis,
                        control->diagonal ? problem->space_count : problem->space_count * control->noise_count,
                        control->noise);
    extend_periodically(problem, axis, control->count, control->feedback);
    extend_periodically(problem, axis, 1, &control->running_cost);
    extend_periodically(problem, axis, 1, &control->terminal_cost);
    extend_periodically(problem, axis, 1, &control->hamiltonian);
  }
  return scope_check_size(&builder->scope, builder->start);
}
