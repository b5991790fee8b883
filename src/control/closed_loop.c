#include "control/closed_loop.h"

#include "expr/auxiliary.h"

Expr *closed_loop_allocate_variables(ClosedLoop *loop, int count) {
  Expr *variables = g_new(Expr, count + 1);
  for (int i = 0; i < count; i++)
    variables[i] = expr_auxiliary_field(loop->graph, AUXILIARY_TEMPORARY, loop->temporary_count++);
  return variables;
}

// Substitutes only the controls that occur in `e`, so that the total cost is not quadratic in the number of controls.
static Expr substitute_feedback(const Problem *problem, Expr e) {
  g_autoptr(GArray) variables = expr_collect_channels(problem->graph, 1, &e);
  g_autofree Expr *feedback = g_new(Expr, variables->len);
  for (guint i = 0; i < variables->len; i++) {
    Channel channel = {};
    expr_is_channel(problem->graph, g_array_index(variables, Expr, i), &channel);
    feedback[i] = problem->control->feedback[channel.field - 1];
  }
  return expr_substitute(problem->graph, e, variables->len, (const Expr *)variables->data, feedback);
}

ClosedLoop closed_loop_create(const Problem *problem) {
  const Control *control = problem->control;
  const int state_count = problem->space_count, noise_count = control->noise_count;
  ClosedLoop loop = {problem->graph, .drift = g_new(Expr, state_count), .diffusion = g_new(Expr, state_count),
                     .running_cost = substitute_feedback(problem, control->running_cost)};
  loop.noise_increments = closed_loop_allocate_variables(&loop, noise_count);
  for (int i = 0; i < state_count; i++) {
    loop.drift[i] = substitute_feedback(problem, control->drift[i]);
    loop.diffusion[i] =
        control->diagonal && noise_count > 0
            ? expr_multiply(loop.graph, control->noise[i], loop.noise_increments[i])
            : expr_dot(loop.graph, noise_count, control->noise + (size_t)i * noise_count, loop.noise_increments);
  }
  return loop;
}

void closed_loop_clear(ClosedLoop *loop) {
  g_free(loop->noise_increments);
  g_free(loop->drift);
  g_free(loop->diffusion);
}
