// Time marching: one solve of the whole problem, as a sequence of space-time windows that each start from the end of
// the previous one. A steady problem has one window. This is the state that fixed_marching.c and adaptive_marching.c
// share with the window solver.
#pragma once

#include "methods/spline/model.h"
#include "methods/spline/space/mesh.h"

// In order of severity. Marching on a fixed mesh continues up to MARCHING_STALLED.
typedef enum {
  MARCHING_SOLVED,
  MARCHING_STALLED,     // the optimiser did not converge
  MARCHING_TIMED_OUT,   // by the deadline or a signal
  MARCHING_NOT_FINITE,  // the initial guess or its loss is not finite
  MARCHING_TOO_LARGE    // the next window would need too much memory or work
} MarchingStatus;

// Plain data, the same on every rank.
typedef struct {
  MarchingStatus status;
  char message[400];                            // the cause, unless the status is MARCHING_SOLVED
  int solver_iterations[PRECONDITIONER_COUNT];  // Krylov iterations by preconditioner, for choosing among them
  int finished_windows;                         // the spline may hold one more, which was interrupted
  int64_t iterations, gradients;
  double loss;
  double work;        // of all windows tried, in the units of spline_mesh_estimate_window_work
  double max_points;  // quadrature points of the largest window
  double misfit;      // the RMS misfit of -data, relative to SplineOptions.data_spread
  double violation;   // of the constraints, relative
  double indicator;   // of adaptive marching: the RMS over time of the windows' error indicators
  double gradient_seconds, optimiser_seconds;
} MarchingStatistics;

constexpr int SPLINE_HISTORY_COLUMN_COUNT = 1 + TERM_KIND_COUNT;  // the window, then the loss by kind of term

// What hp selection is to achieve on one refinement level. "Coarser" refers to the previous level.
typedef struct {
  double error;                   // the relative local error allowed in each window; 0 on a non-adaptive mesh
  double min_growth;              // if not 0, each axis gets more than this many times the coarser cells
  double max_window_length;       // in the problem's time
  double max_work_ratio;          // to the work of the coarser solution over the same time
  double feature_width;           // the maximum cell width at a feature centre, as a fraction of the axis
  double data_weight;             // of the -data misfit in the loss, or 0 for the default
  const double *reference_norms;  // [field] that the errors of the coarser solution are relative to
  bool has_reliable_norms;        // whether those norms are known to be above the error
} ErrorTarget;

// Writes a checkpoint of the windows so far.
typedef struct {
  PetscErrorCode (*write)(MPI_Comm comm, const void *data);  // nullptr for no checkpoints
  const void *data;
} CheckpointCallback;

typedef struct {
  const SolveContext *context;
  const SplineMesh *mesh;  // adaptive marching uses only its problem and options
  ErrorTarget target;
  const Spline *coarser;  // a solution to take initial guesses and wavenumbers from, or nullptr
  Spline *resumed;        // the windows of this solve from a checkpoint, which `statistics` describes; or nullptr
  CheckpointCallback checkpoint;
  double perturbation;  // the relative scaling and shift of a steady initial guess

  // Outputs
  Spline *spline;                  // receives the windows
  double *scales;                  // [field] the magnitudes that the equations give the fields
  double *global_unknowns;         // [global_scalars_get_count] on entry, their initial guess
  IdentifiedConstant *identified;  // [unknown_count]
  GArray *history;                 // receives a row for each iteration
  MarchingStatistics *statistics;  // on entry, zero except for solver_iterations, unless there is `resumed`
} TimeMarching;

// Moves the finished windows of `resumed` to `spline`. Until time_marching_end, the windows are in the order of
// solving.
void time_marching_begin(const TimeMarching *marching);
// Puts the windows in ascending order of time.
void time_marching_end(const TimeMarching *marching);

// Collective. Takes ownership of a solved window, or of the last one tried, and writes a checkpoint if one is due.
[[nodiscard]] PetscErrorCode time_marching_append_window(MPI_Comm comm, const TimeMarching *marching,
                                                         SplineWindow *window, double loss);
// Records that marching has failed.
void time_marching_set_status(const TimeMarching *marching, MarchingStatus status, const char *message);

// Returns the window that was appended last, or nullptr.
const SplineWindow *time_marching_get_last_window(const TimeMarching *marching);
// Returns the window of `resumed` that was interrupted, or nullptr.
const SplineWindow *time_marching_get_interrupted_window(const TimeMarching *marching);
