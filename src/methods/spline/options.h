// The options of the spline method, with defaults filled in, and the properties of the problem that they depend on.
#pragma once

#include "bspline/knot_placement.h"
#include "methods/common/subcommunicator.h"
#include "problem/query.h"

// The choices of -spline_solver.
typedef enum { SOLVER_AUTO, SOLVER_BAND, SOLVER_SPARSE, SOLVER_DIAGONAL, SOLVER_MODAL } SplineSolverKind;
// The preconditioners, from the cheapest to set up to the most accurate.
typedef enum {
  PRECONDITIONER_DIAGONAL,
  PRECONDITIONER_MODAL,
  PRECONDITIONER_DIRECT,
  PRECONDITIONER_COUNT
} PreconditionerType;

typedef struct {
  double tolerance;

  // The discretisation
  int degrees[SPLINE_MAX_AXES];
  bool has_explicit_degrees;               // by -spline_degree, which turns degree selection off
  int derivative_orders[SPLINE_MAX_AXES];  // the highest in any term
  bool fixed_mesh;                         // whether -spline_cells gives the mesh
  int cells[SPLINE_MAX_AXES];              // over the whole axis
  int midpoints[SPLINE_MAX_AXES];          // midpoint quadrature points over the whole axis, or 0 for Gauss points
  int window_count;                        // of equal time windows, or 0 for automatic ones
  bool allows_marching;                    // whether the problem can be solved in several windows
  bool backwards;                          // whether they are solved from terminal data

  // Ascending arrays of double, by axis
  GArray *required_knots[SPLINE_MAX_AXES];   // both ends, the user's knots and, if the mesh adapts, the breakpoints
  GArray *breakpoints[SPLINE_MAX_AXES];      // both ends, and the discontinuities of any term
  GArray *feature_centres[SPLINE_MAX_AXES];  // each a of a square (x - a)^2 in the data, where a peak may lie
  GArray *interfaces[SPLINE_MAX_AXES];       // between materials

  // The measurements of -data
  double measurement_count;
  double data_spread;     // their standard deviation over their RMS, with a lower bound
  double *data_rms;       // [field] or 0 for a field without measurements
  bool *needs_smoothing;  // [field] whether it lacks an equation or conditions, and so needs regularisation

  // The loss
  bool penalise_conditions, penalise_periodicity;
  bool has_user_weights;  // whether the next two replace automatic residual scaling
  double boundary_weight, initial_weight;

  // Solvers and resources
  SplineSolverKind solver;
  bool estimates_error;  // on a fixed mesh
  bool monitor, monitor_windows;
  bool uses_petsc_options;     // whether TAO and KSP read the user's options
  int optimiser_vector_count;  // for the memory estimate
  int min_points_per_rank;
  NodeMemory node_memory;
} SplineOptions;

[[nodiscard]] PetscErrorCode spline_options_read(const SolveContext *context, SplineOptions *options);
void spline_options_clear(SplineOptions *options);
// In space/required_knots.c: the part of spline_options_read that fills the four arrays of each axis.
[[nodiscard]] PetscErrorCode spline_options_read_knots(const SolveContext *context, SplineOptions *options);

// Returns the knots that every basis on `axis` must have. At a breakpoint, a basis is only as smooth as the equations
// require.
KnotConstraints spline_options_get_knot_constraints(const Problem *problem, const SplineOptions *options, int axis);
// Returns the bytes that each of `rank_count` working ranks may use.
double spline_options_get_rank_memory(const SplineOptions *options, int rank_count);

// Whether each window is one adaptive time step. Otherwise time is divided into cells like any other axis.
static inline bool spline_options_use_time_steps(const SplineOptions *options) {
  return options->allows_marching && !options->window_count;
}
