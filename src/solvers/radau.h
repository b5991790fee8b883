// Radau IIA collocation as a TS type, for F(t, u, u_t) = 0. With s stages it has order 2s − 1, and one stage is
// implicit Euler. It is L-stable and handles DAEs up to index 2, and the collocation polynomial of a step provides
// dense output. Its linear solver is the KSP of the TS's SNES, on matrices of the size of u.
#pragma once

#include <petscts.h>

#define TSRADAU "radau"

constexpr int RADAU_MAX_STAGES = 5;

typedef struct {
  int stage_count;
  bool adaptive;      // if false, the step is constant, shortened so that it divides the time interval
  double tolerance;   // for the dense output, in `norm`; also sets the tolerance of the Newton iteration
  double total_time;  // length of the whole time interval, which may span several calls of TSSolve
  double max_step;
  // Collective. Computes the norm of `change` relative to `state`, in a step of length step_fraction · total_time.
  PetscErrorCode (*norm)(void *context, Vec change, Vec state, double step_fraction, double *norm);
  void *context;
} RadauSettings;

PetscErrorCode radau_register(void);
PetscErrorCode radau_configure(TS ts, RadauSettings settings);

// Gets times[stage_count + 1] and states[stage_count + 1]: the initial value and the stages of the last accepted step.
PetscErrorCode radau_get_last_step(TS ts, double *times, const Vec **states);

// Lagrange interpolation: computes the weights[node_count] of the nodal values in the derivative of order `order` at
// `point`. Requires node_count ≤ RADAU_MAX_STAGES + 1.
void lagrange_compute_weights(int node_count, const double *nodes, double point, int order, double *weights);
