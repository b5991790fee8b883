// The options of the finite element method, with defaults filled in, and the weak form that they select.
#pragma once

#include "methods/common/subcommunicator.h"
#include "methods/fem/form/weak_form.h"

typedef enum { SCHEME_RADAU, SCHEME_EULER, SCHEME_SEMI_IMPLICIT } TimeScheme;

typedef struct {
  SolveContext context;
  WeakForm *form;
  int rank_count;
  double tolerance;
  CellShape shape;
  int degree;          // of the first level
  bool raises_degree;  // whether a -mesh is refined by degree (p-refinement) before it is refined by cells
  bool fixed_mesh;     // whether `cells` or `refinements` gives the mesh
  int cells[FEM_MAX_DIMENSION], refinements;
  TimeScheme scheme;
  int stage_count;       // of Radau IIA; 1 for Euler's method, and 0 for a steady problem
  int step_count;        // of equal time steps, or 0 for adaptive steps
  bool estimates_error;  // on a fixed mesh
  int min_unknowns_per_rank;
  double memory_bytes;                         // for all ranks together
  GArray *breakpoints[FEM_MAX_DIMENSION + 1];  // of double, by axis: the ends, and the discontinuities of the data
} FemOptions;

[[nodiscard]] PetscErrorCode fem_options_read(const SolveContext *context, FemOptions *options);
void fem_options_clear(FemOptions *options);
// Returns the lowest admissible degree: 2 for Taylor-Hood elements, and otherwise 1.
int fem_options_get_min_degree(const FemOptions *options);
