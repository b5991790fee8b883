// A spline solution of the same problem, against which the error of the networks is measured. A small residual does not
// bound that error, for instance at a re-entrant corner or near a resonance.
#pragma once

#include "methods/pinn/ansatz/formulation.h"

constexpr int REFERENCE_MAX_SPACE_AXES = 3;
// A spline solution with a larger error is discarded. So is a network's, unless -tolerance allows it.
constexpr double MAX_ACCEPTED_ERROR = 1e-2;

typedef struct {
  const SolveContext *context;
  bool is_attempted;         // also true if no solve will ever be attempted
  Model model;               // with no operations if there is no solution
  double error_estimate;     // of that model
  char failure_reason[128];  // if there is none; it follows "since" in a message
  // The inputs of the solve, which its model may still use.
  Problem *problem;
  Input *input;
  Options *options;
  void *method_state;
} ReferenceSolution;

// It will never be solved unless `is_requested` and the splines handle the problem.
ReferenceSolution reference_solution_create(const SolveContext *context, bool is_requested);
void reference_solution_clear(ReferenceSolution *reference);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ReferenceSolution, reference_solution_clear)

static inline bool reference_solution_exists(const ReferenceSolution *reference) {
  return reference->model.operations != nullptr;
}

// Collective; only the first call does anything. `initial_guess` is a model of the whole problem, or nullptr.
[[nodiscard]] PetscErrorCode reference_solution_solve(ReferenceSolution *reference, const Ansatz *initial_guess,
                                                      double tolerance, double max_seconds);

// Collective. The largest relative L2 distance of a field from the reference, over `window_count` windows.
[[nodiscard]] PetscErrorCode reference_solution_compute_distance(const ReferenceSolution *reference, int window_count,
                                                                 const Formulation *const *formulations,
                                                                 const Ansatz *const *ansatzes, double *distance);
