// Band matrices, such as mass and stiffness matrices, on the free coefficients of one field along one axis.
#pragma once

#include "methods/spline/space/space.h"
#include "solvers/band_cholesky.h"

typedef struct {
  int size;          // of the basis
  int begin, count;  // the range of free coefficients
  int degree;
  bool periodic;  // if set, the rows are permuted by band_fold_periodic_index
} AxisDofs;

// Excludes the coefficients that strong conditions fix on each side with excludes_fixed[side].
AxisDofs axis_dofs_make(const SplineSpace *space, int field, int axis, const bool excludes_fixed[2]);
// Returns the row of `coefficient`, or -1 if it is fixed.
int axis_dofs_get_row(AxisDofs dofs, int coefficient);
// Returns the shape of the band matrix, without storage.
BandMatrix axis_dofs_get_band_shape(AxisDofs dofs);
// Returns a dense zero matrix in band storage, for axis_dofs_solve_eigenproblem.
BandMatrix axis_dofs_allocate_dense(AxisDofs dofs);

// Adds factor (G + G^T) to `band`, for a matrix G from tabulation_assemble_gram.
void axis_dofs_add_gram(AxisDofs dofs, const double *gram, double factor, BandMatrix band);
void axis_dofs_add_mass(const SplineSpace *space, int field, int axis, AxisDofs dofs, BandMatrix band);
// Solves in place on values[dofs.size], and zeroes the fixed entries.
void axis_dofs_solve(AxisDofs dofs, BandMatrix factored, double *values);

// Solves the generalised eigenproblem K u = lambda M u for the dense `pencil` {K, M}, which it frees. Allocates the
// M-orthonormal eigenvectors as modes[mode][coefficient], with zeros at the fixed coefficients.
[[nodiscard]] PetscErrorCode axis_dofs_solve_eigenproblem(const SplineSpace *space, int axis, AxisDofs dofs,
                                                          BandMatrix pencil[2], double **modes);
