// The state of the solve on one refinement level, which Newton's method and time stepping share, and its transfer to
// and from the frames of a model.
#pragma once

#include "methods/fem/discretisation.h"
#include "methods/fem/form/assembly.h"
#include "methods/fem/model.h"

// Checkpoints store these values.
typedef enum { FEM_SOLVED, FEM_DIVERGED, FEM_TIMED_OUT, FEM_OUT_OF_MEMORY } FemStatus;

typedef struct {
  FemStatus status;
  char message[400];  // the cause, unless the status is FEM_SOLVED
  int64_t unknowns, iterations, steps;
  double residual;     // its 2-norm at the end of a steady solve
  double reaction;     // from fem_assembly_measure_reaction, at the end
  int unmatched_term;  // the index of a boundary condition that selects no face, or -1
} FemStatistics;

typedef struct {
  const FemOptions *options;
  const FemDiscretisation *discretisation;
  const FemModel *initial_guess;  // a coarser solution for a steady Newton iteration to start from, or nullptr
  bool lags_jacobian;             // whether that guess is close enough for one Jacobian to serve several iterations
  const double *reference_norms;  // [field] lower bounds on the scales of the time step error norm, or nullptr
  FemModel *model;                // receives the solution
  FemStatistics *statistics;      // zero on entry, or those of `resumed`
  const FemModel *resumed;        // the partial solution on this level from a checkpoint, or nullptr
  PetscErrorCode (*write_checkpoint)(const void *context, MPI_Comm comm);  // stores `model` in its current state
  const void *checkpoint_context;
} FemSolveInputs;

typedef struct {
  MPI_Comm comm;
  const FemSolveInputs *inputs;
  DofMap dof_map;
  FemAssembly assembly;
  Vec values;       // the global solution vector
  int *model_dofs;  // [model->mesh->dof_count] the index of each of the model's DOFs in a local vector
} LevelState;

// Gives the model the state's mesh, without the fields that stand for time derivatives.
void level_state_create_model_mesh(LevelState *state);

// The following are collective.

// Appends the global vector `values` to the model as its frame at `time`.
[[nodiscard]] PetscErrorCode level_state_record_frame(LevelState *state, double time, Vec values);
// Writes a checkpoint if one is due or the solve has `timed_out`. The last frame must be that of state->values.
[[nodiscard]] PetscErrorCode level_state_write_checkpoint(LevelState *state, bool timed_out);
// Moves the frames and steps of inputs->resumed into the model, and sets state->values to the last of them.
[[nodiscard]] PetscErrorCode level_state_restore(LevelState *state);
