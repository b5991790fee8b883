// A finite element solution: each rank's cells, and the values of their DOFs at a sequence of times (frames).
#pragma once

#include "io/mesh.h"
#include "methods/fem/space/local_mesh.h"
#include "model/model.h"
#include "problem/problem.h"

// Within a time step, the solution is the collocation polynomial through stage_count + 1 consecutive frames.
typedef struct {
  MPI_Comm comm;
  const Problem *problem;
  const DomainMesh *domain_mesh;  // nullptr for a box
  LocalMesh *mesh;                // with the problem's fields; a rank may have no cells
  int stage_count;                // 0 for a steady problem, which has one frame
  GArray *times;                  // of double, by frame, in the order of integration
  GPtrArray *frames;              // of double[mesh->dof_count]
  GArray *step_starts;            // of int: the first frame of each step
  int resolution;                 // the approximate number of nodes along a space axis
  int quadrature_order;           // Gauss points per axis in the assembly; not stored in a file
} FemModel;

// Returns a model without cells or frames.
FemModel *fem_model_create(MPI_Comm comm, const Problem *problem, const DomainMesh *domain_mesh);
void fem_model_destroy(FemModel *model);

// Collective. Gives the ranks that took no part in the solve rank 0's elements and times, and an empty mesh.
[[nodiscard]] PetscErrorCode fem_model_broadcast_metadata(FemModel *model);

// Returns the stage_count + 1 times of a step.
static inline const double *fem_model_get_step_times(const FemModel *model, guint step) {
  return &g_array_index(model->times, double, g_array_index(model->step_starts, int, step));
}
// Returns the length of the longest step, as a fraction of the time interval.
double fem_model_get_max_step(const FemModel *model);
