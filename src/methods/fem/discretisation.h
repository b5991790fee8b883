// One discretisation in space and time (mesh, polynomial degree and time step control), and a model of its cost.
#pragma once

#include "methods/fem/options.h"
#include "methods/fem/space/plex.h"

typedef struct {
  MeshSpec spec;  // holds a reference to its grid lines
  int degree;
  int step_count;         // of equal time steps, or 0 for adaptive steps, which the next two control
  double step_tolerance;  // on the relative local error of a step
  double max_step;        // as a fraction of the time interval
} FemDiscretisation;

// Returns a copy that shares the grid lines.
FemDiscretisation discretisation_copy(const FemDiscretisation *discretisation);
void discretisation_clear(FemDiscretisation *discretisation);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(FemDiscretisation, discretisation_clear)

// Returns the number of axes that have grid lines: all space axes of a box, and none of a -mesh.
int discretisation_count_box_axes(const FemDiscretisation *discretisation);
int discretisation_count_axis_cells(const FemDiscretisation *discretisation, int axis);
// A slab is the layer of cells between two adjacent grid lines. Slabs are numbered axis after axis.
int discretisation_count_slabs(const FemDiscretisation *discretisation);

double discretisation_estimate_unknowns(const FemOptions *options, const FemDiscretisation *discretisation);
// Returns the bytes that all ranks need with `step_count` stored steps, or infinity if PetscInt would overflow.
double discretisation_estimate_memory(const FemOptions *options, const FemDiscretisation *discretisation,
                                      double step_count);
// Returns the number of ranks that have enough work.
int discretisation_count_ranks(const FemOptions *options, const FemDiscretisation *discretisation);
void discretisation_describe(const FemOptions *options, const FemDiscretisation *discretisation, GString *text);
