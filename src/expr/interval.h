// Interval arithmetic: enclosures of the range of expressions over a box of inputs, without directed rounding.
#pragma once

#include "expr/expr.h"

// The empty interval, of an expression that is defined nowhere in the box, has NaN ends. A predicate gives 0..0, 1..1
// or 0..1.
typedef struct {
  double low, high;
} Interval;

Interval interval_subtract(Interval a, Interval b);
Interval interval_multiply(Interval a, Interval b);
Interval interval_divide(Interval a, Interval b);
static inline bool interval_contains_zero(Interval a) { return a.low <= 0 && a.high >= 0; }

typedef struct IntervalProgram IntervalProgram;

// Like program_compile, but a leaf that is not an input is unbounded.
IntervalProgram *interval_program_create(const Graph *graph, int input_count, const Expr *inputs, int output_count,
                                         const Expr *outputs);
void interval_program_destroy(IntervalProgram *program);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(IntervalProgram, interval_program_destroy)

void interval_program_run(IntervalProgram *program, const Interval *inputs, Interval *outputs);
