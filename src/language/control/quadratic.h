// Symbolic minimisation of b·u + ½ uᵀRu for a symmetric R, by Gaussian elimination without pivoting. Structural zeros
// are skipped, so a diagonal R is cheap at any size.
#pragma once

#include "problem/problem.h"

typedef struct {
  Graph *graph;
  int size;
  Expr zero;     // the constant 0
  Expr *matrix;  // [size][size] R
  Expr *linear;  // [size] b
} QuadraticForm;

static inline Expr *quadratic_get_row(const QuadraticForm *quadratic, int row) {
  return quadratic->matrix + (size_t)row * quadratic->size;
}

// Solves R·solution = −b, overwriting R and b. Unless the control problem `problem` is nullptr, returns false if R is
// not positive definite at its random test points.
bool quadratic_minimise(const Problem *problem, QuadraticForm *quadratic, Expr *solution);
