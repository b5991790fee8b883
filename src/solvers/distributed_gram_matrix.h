// The Gram matrix in ScaLAPACK's two-dimensional block-cyclic distribution, in host memory.
#pragma once

#include "solvers/gram_matrix.h"

// Collective.
GramMatrix *distributed_gram_matrix_create(MPI_Comm comm, int size);
// An upper bound on `local_bytes`.
double distributed_gram_matrix_estimate_bytes(MPI_Comm comm, int size);
