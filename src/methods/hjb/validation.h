// Validation of a value function on a fixed set of paths under its own feedback, which training does not use.
//
// The expected cost-to-go of the feedback exceeds Φ by the mean of e = ∫ R dt + G − Φ(T), where R is the residual of
// the HJB equation. The root mean square of e bounds that of its mean, so it is an a posteriori estimate of the error
// in Φ.
#pragma once

#include <petscsys.h>

#include "control/rollout.h"

// Statistics over the paths that did not diverge.
typedef struct {
  double diverged_fraction;
  double cost;            // mean cost minus the control variate
  double cost_deviation;  // standard deviation of the cost
  double terminal_cost;   // mean of G
  double residual;        // mean of ∫ |R| dt + |G − Φ(T)|
  double error;           // root mean square of e over paths and time
  double relative_error;  // error / root mean square of Φ
} ValidationMetrics;

typedef struct ValidationSet ValidationSet;

// A coarse set has fewer paths and time steps. `phi` and start_deviations[state] must outlive the set.
ValidationSet *validation_set_create(MPI_Comm comm, ValueFunction *phi, const double *start_deviations, bool coarse);
void validation_set_destroy(ValidationSet *set);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ValidationSet, validation_set_destroy)

// Collective.
PetscErrorCode validation_set_evaluate(ValidationSet *set, ValidationMetrics *metrics);
// Collective. Computes statistics[expression][2]: the mean and the standard deviation, over paths and time, of
// expressions in the axes. For a constant expression the second is its magnitude, or 1 if that is zero.
PetscErrorCode validation_set_compute_statistics(ValidationSet *set, ExprGroup expressions, double *statistics);
