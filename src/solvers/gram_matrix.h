// A Gram matrix G = Σ AᵀA, summed over panels A that the ranks contribute, and the Cholesky factor of G + shift I.
// Every call is collective, and gives the same bits on every rank.
#pragma once

#include "solvers/dense_algebra.h"

typedef struct GramMatrix GramMatrix;

typedef struct {
  PetscErrorCode (*zero)(GramMatrix *matrix);
  // G += panelᵀ panel, for a panel with `size` columns and any number of rows, which may differ among the ranks.
  PetscErrorCode (*add_panel)(GramMatrix *matrix, DenseMatrix panel);
  // Follows the last panel.
  PetscErrorCode (*assemble)(GramMatrix *matrix, double *trace);
  PetscErrorCode (*factor)(GramMatrix *matrix, double shift, bool *is_definite);
  // vector = (G + shift I)⁻¹ vector. Every rank passes the whole vector, in the device's memory.
  PetscErrorCode (*solve)(GramMatrix *matrix, double *vector);
  void (*destroy)(GramMatrix *matrix);
} GramMatrixOperations;

// The first member of each implementation.
struct GramMatrix {
  const GramMatrixOperations *operations;
  MPI_Comm comm;
  int size;
  size_t local_bytes;  // all that this rank allocates for the matrix, its factor and their work space
};

// Distributed if it is large, on the host and shared by several ranks; otherwise rank 0's device factors it.
GramMatrix *gram_matrix_create(MPI_Comm comm, DenseAlgebra algebra, int size);
// An upper bound on `local_bytes`. Not collective.
double gram_matrix_estimate_bytes(MPI_Comm comm, DenseAlgebra algebra, double size);
