// A right preconditioner W that removes the dominant singular directions of a Jacobian J.
//
// Rounding perturbs JᵀJ by about ε trace(JᵀJ), so its Cholesky factor resolves no damping λ below that, and no
// singular value of J below √ε times the largest. But the singular values of a network's Jacobian fall fast. Let S be
// a sketch of J with k rows, each the alternating sum of every k-th row of J, and let τ be a small threshold. With
//
//   L Lᵀ = S Sᵀ + τ² I,   P = L⁻¹ S,   Q = (L + τ I)⁻¹ S,   W = I − Pᵀ Q,
//
// W Wᵀ = (I + SᵀS / τ²)⁻¹, as in the square-root filter of Andrews (1968). The norm of J W is about the larger of τ and
// the k-th singular value of J, and the rounding error of its Gram matrix is smaller by the square of that reduction.
// W leaves the small singular directions alone, so W (WᵀJᵀJ W + λ)⁻¹ Wᵀ approximates (JᵀJ + λ)⁻¹ to about λ / τ².
// For m rows and n columns this costs 4 m n k operations, where JᵀJ costs m n², and a QR factorisation of J 2 m n².
// The sketch needs most rows to be in no spatial order, as those of random and quasi-random points are.
#pragma once

#include "solvers/dense_algebra.h"

// Starts as zeros, but for `algebra`.
typedef struct {
  DenseAlgebra algebra;
  bool is_active;    // otherwise W is the identity
  int rank;          // k
  double threshold;  // τ, the same on every rank
  DenseMatrix p, q;  // [rank][column]; `p` holds the sketch until deflation_factor
  DenseBuffer p_buffer, q_buffer, factor_buffer, work;
} Deflation;

void deflation_clear(Deflation *deflation);

// Starts an empty sketch of a Jacobian whose blocks have this storage order.
void deflation_begin_sketch(Deflation *deflation, int rank, int column_count, bool is_row_major);
// Adds the rows of J whose global indices start at `first_row`.
void deflation_add_rows(const Deflation *deflation, int first_row, DenseMatrix rows);
// Collective. Computes W for a damping λ = `shift`, and activates it unless the sketch is not finite.
[[nodiscard]] PetscErrorCode deflation_factor(Deflation *deflation, MPI_Comm comm, double shift);

// rows = rows W.
void deflation_transform_rows(Deflation *deflation, DenseMatrix rows);
// vector = W vector, or Wᵀ vector if `transposed`.
void deflation_apply(Deflation *deflation, bool transposed, DenseMatrix vector);
