// Initial guesses: the functions to which the fields are fitted before they are trained on the equations.
#include <math.h>

#include "methods/pinn/ansatz/formulation_impl.h"
#include "methods/pinn/loss/constraints.h"

// The bracket of the logarithmic bisection for the amplitude, and the ratio of its ends at convergence.
constexpr double MIN_AMPLITUDE = 1e-30;
constexpr double MAX_AMPLITUDE = 1e30;
constexpr double FINAL_BRACKET_RATIO = 1.0001;

// Sets trial[field] to amplitude · shapes[field], or to the field's base if that is nonzero. Returns the mean residual
// of the first constraint for those fields.
static double evaluate_constraint(const Formulation *formulation, const Expr *shapes, double amplitude, Expr *trial) {
  Graph *graph = formulation->problem->graph;
  for (int f = 0; f < formulation->problem->field_count; f++)
    trial[f] = expr_is_zero(graph, formulation->bases[f])
                   ? expr_multiply(graph, expr_constant(graph, amplitude), shapes[f])
                   : formulation->bases[f];
  return compute_expression_statistics(
             graph, formulation->box,
             formulation_substitute_fields(formulation, constraint_get_pointwise_residual(formulation, 0), trial))
      .mean;
}

// Zero is a trivial solution of an eigenproblem, and the gradient of a normalisation constraint vanishes there. So a
// field starts from its guess, or else from its boundary factor, scaled to satisfy the first constraint.
void formulation_build_initial_guesses(Formulation *formulation) {
  const Problem *problem = formulation->problem;
  g_autofree Expr *shapes = g_new(Expr, problem->field_count), *trial = g_new(Expr, problem->field_count);
  for (int f = 0; f < problem->field_count; f++) {
    formulation->initial_guesses[f] = problem->fields[f].guess;
    shapes[f] =
        formulation->initial_guesses[f] != EXPR_NONE ? formulation->initial_guesses[f] : formulation->factors[f];
  }
  if (problem->constraint_count == 0 || problem->time_axis >= 0) return;
  double low = MIN_AMPLITUDE, high = MAX_AMPLITUDE;
  const double low_residual = evaluate_constraint(formulation, shapes, low, trial);
  if (!(low_residual * evaluate_constraint(formulation, shapes, high, trial) < 0)) return;
  while (high > FINAL_BRACKET_RATIO * low) {
    const double middle = sqrt(low * high);
    *(low_residual * evaluate_constraint(formulation, shapes, middle, trial) > 0 ? &low : &high) = middle;
  }
  for (int f = 0; f < problem->field_count; f++)
    if (expr_is_zero(problem->graph, formulation->bases[f])) formulation->initial_guesses[f] = trial[f];
}
