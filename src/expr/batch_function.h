// A compiled program whose inputs and outputs are groups of expressions, each stored as one array
// values[member][point].
#pragma once

#include "expr/program.h"

// A list of groups is terminated by `members` == nullptr, so an empty group still needs a pointer.
typedef struct {
  int count;
  const Expr *members;
} ExprGroup;

typedef struct BatchFunction BatchFunction;

// Returns nullptr if program_compile does.
BatchFunction *batch_function_create(const Graph *graph, const ExprGroup *inputs, const ExprGroup *outputs);
// The same, but the first `uniform_count` input groups hold one value per member, shared by all points.
BatchFunction *batch_function_create_uniform(const Graph *graph, int uniform_count, const ExprGroup *inputs,
                                             const ExprGroup *outputs);
void batch_function_destroy(BatchFunction *function);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BatchFunction, batch_function_destroy)

// Evaluates at `count` points. inputs[g] and outputs[g] are the arrays of group g.
void batch_function_run(BatchFunction *function, int count, const double *const *inputs, double *const *outputs);

const Program *batch_function_get_program(const BatchFunction *function);
// Returns the member count of each input group or, with `of_outputs`, of each output group, as an array of int.
const GArray *batch_function_get_group_sizes(const BatchFunction *function, bool of_outputs);

#define GROUPS(...) ((const ExprGroup[]){__VA_ARGS__, {}})
#define INPUTS(...) ((const double *const[]){__VA_ARGS__})
#define OUTPUTS(...) ((double *const[]){__VA_ARGS__})
