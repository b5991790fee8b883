#include "language/control/quadratic.h"

#include "language/control/randomized_checks.h"

// a − factor · b
static Expr subtract_multiple(Graph *graph, Expr a, Expr factor, Expr b) {
  return expr_subtract(graph, a, expr_multiply(graph, factor, b));
}

// Makes R upper triangular. It is positive definite if every pivot is positive.
static bool eliminate_forward(const Problem *problem, QuadraticForm *quadratic) {
  Graph *graph = quadratic->graph;
  for (int j = 0; j < quadratic->size && !graph_exceeds_limits(graph); j++) {
    const Expr *pivot_row = quadratic_get_row(quadratic, j);
    if (problem && !randomized_is_positive(problem, pivot_row[j])) return false;
    for (int i = j + 1; i < quadratic->size && !graph_exceeds_limits(graph); i++) {
      if (pivot_row[i] == quadratic->zero) continue;
      const Expr factor = expr_divide(graph, pivot_row[i], pivot_row[j]);
      Expr *row = quadratic_get_row(quadratic, i);
      for (int k = i; k < quadratic->size; k++) {
        if (pivot_row[k] != quadratic->zero) row[k] = subtract_multiple(graph, row[k], factor, pivot_row[k]);
      }
      quadratic->linear[i] = subtract_multiple(graph, quadratic->linear[i], factor, quadratic->linear[j]);
    }
  }
  return true;
}

static void substitute_back(const QuadraticForm *quadratic, Expr *solution) {
  Graph *graph = quadratic->graph;
  for (int j = quadratic->size - 1; j >= 0; j--) {
    const Expr *row = quadratic_get_row(quadratic, j);
    Expr sum = expr_subtract(graph, quadratic->zero, quadratic->linear[j]);
    for (int k = j + 1; k < quadratic->size; k++) {
      if (row[k] != quadratic->zero) sum = subtract_multiple(graph, sum, row[k], solution[k]);
    }
    solution[j] = expr_divide(graph, sum, row[j]);
  }
}

bool quadratic_minimise(const Problem *problem, QuadraticForm *quadratic, Expr *solution) {
  if (!eliminate_forward(problem, quadratic)) return false;
  substitute_back(quadratic, solution);
  return true;
}
