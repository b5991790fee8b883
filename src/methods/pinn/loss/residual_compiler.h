// Compiles expressions in the fields of an ansatz to programs in the output jets of its networks.
#pragma once

#include "methods/pinn/ansatz/ansatz.h"
#include "methods/pinn/loss/sampling_domain.h"
#include "network/residual_batch.h"

// Where the copies of the fields (AUXILIARY_FIELD_COPY) are evaluated: in `ansatz`, at the point projected onto `side`
// if its axis is not negative. This couples periodic sides to each other, and a time window to the one before it.
typedef struct {
  const Ansatz *ansatz;  // nullptr for the program's own
  AxisPlane side;
} EvaluationSite;

static const EvaluationSite SAME_SITE = {nullptr, {-1, 0}};

// The program differentiates with respect to the networks `trained`. The residuals may use `extra_axis_count` axes
// beyond the problem's, which are plain numbers given with each point. The ansatz must outlive the program.
ResidualProgram *ansatz_compile_residuals(const Ansatz *ansatz, EvaluationSite second_site, NetworkRange trained,
                                          int extra_axis_count, int residual_count, const Expr *residuals);
ResidualBatchSpec ansatz_describe_batch(const Ansatz *ansatz, NetworkRange trained, int group_count,
                                        const ResidualGroup *groups);

// Stores values[expression][point] at any number of coordinates[axis][point], on the CPU.
void ansatz_evaluate(const Ansatz *ansatz, int count, double *const *coordinates, int expression_count,
                     const Expr *expressions, double *const *values);
