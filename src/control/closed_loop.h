// The closed-loop SDE dz = f dt + σ dW of a control problem under its feedback law, as expressions in the axes, ∇Φ and
// the Brownian increments dW.
#pragma once

#include "problem/problem.h"

typedef struct {
  Graph *graph;
  int temporary_count;     // AUXILIARY_TEMPORARY variables allocated so far
  Expr *noise_increments;  // [noise_count] variables for dW
  Expr *drift;             // [space_count] f
  Expr *diffusion;         // [space_count] σ dW
  Expr running_cost;       // L
} ClosedLoop;

ClosedLoop closed_loop_create(const Problem *problem);
void closed_loop_clear(ClosedLoop *loop);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ClosedLoop, closed_loop_clear)

// Allocates `count` auxiliary variables, for additional inputs of a compiled function. The caller frees the array.
Expr *closed_loop_allocate_variables(ClosedLoop *loop, int count);
