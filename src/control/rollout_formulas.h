// The pointwise mathematics of a rollout, derived and differentiated symbolically.
//
// Every formula takes the same groups of inputs, of which it reads some: the clock, the time inputs of the next step
// and of this one, the parameters, and then for each path the states, the network's outputs, ΔW, the costates λ of the
// next step, the factors, and the adjoints of the features and of the directions' entries.
#pragma once

#include "control/path_loss.h"
#include "control/value_function.h"

// Of a pair, the second is for the final time.
typedef struct {
  BatchFunction *step[2];  // to the scalars and the next states
  BatchFunction *entries;  // to the nonzero entries of the trace directions
  // The rest are null until they are added.
  BatchFunction *residual[2];  // to the residual and its derivatives by the outputs
  // To the adjoints of the states, outputs and parameters, the loss terms, and ∇Φ if costates are clipped.
  BatchFunction *adjoint[2];
  BatchFunction *penalty_adjoint;  // the same for the HJB term, if `adjoint` leaves that out
  BatchFunction *chain;            // to the adjoints of the states through the features and the directions
  bool has_state_dependent_entries;
  int entry_count;
  struct RolloutSymbols *symbols;
} RolloutFormulas;

// The caller frees the arrays of `directions`.
RolloutFormulas *rollout_formulas_create(ValueFunction *phi, const PathLoss *loss, TraceDirections *directions);
void rollout_formulas_add_residuals(RolloutFormulas *formulas);
// The HJB term needs no costates, so with `separates_penalty` all its points can be differentiated in parallel.
void rollout_formulas_add_adjoints(RolloutFormulas *formulas, bool separates_penalty);
void rollout_formulas_destroy(RolloutFormulas *formulas);
