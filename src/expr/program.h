// Expressions compiled to bytecode for vectorised evaluation: each instruction is one loop over a block of points.
#pragma once

#include "expr/expr.h"

typedef struct Program Program;

// `inputs` may be any nodes, not only leaves; the program does not evaluate their operands. `outputs` may repeat, and
// may be constants or inputs. The program keeps no reference to `graph`. Returns nullptr if an output depends on a
// coordinate, channel or deferred derivative other than through an input.
Program *program_compile(const Graph *graph, int input_count, const Expr *inputs, int output_count,
                         const Expr *outputs);
// The same, but each of the first `uniform_count` inputs is one value, shared by all points.
Program *program_compile_uniform(const Graph *graph, int uniform_count, int input_count, const Expr *inputs,
                                 int output_count, const Expr *outputs);
void program_destroy(Program *program);

// inputs[i] and outputs[j] each hold `count` values, at any alignment, and must not overlap.
void program_run(Program *program, int count, const double *const *inputs, double *const *outputs);

// Returns the estimated cost per point, in multiplications.
double program_get_cost(const Program *program);
