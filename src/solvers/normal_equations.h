// The damped normal equations (JᵀJ + λ) c = Jᵀ r + λ δ of residuals r whose rows are partitioned among the ranks.
//
// With fewer rows than columns the same c is δ + Jᵀ (J Jᵀ + λ)⁻¹ (r − J δ), so the smaller Gram matrix is the one that
// is formed. J is stored if it fits, and is otherwise computed again, in blocks of rows, for each product. r, J and
// the matrix stay on the device. Vectors in the arguments are whole, in host memory.
//
// Every call that returns a status is collective, and every result is the same on all ranks, whatever their BLAS or
// GPU.
#pragma once

#include "solvers/dense_algebra.h"

typedef struct {
  DenseAlgebra algebra;
  int row_count;  // on this rank
  int column_count;
  bool is_row_major;    // the storage order of the blocks of J
  double memory_bytes;  // of the device, for this rank
  void *data;
  // These store this rank's residuals, and its rows of J from `first_row` on, in the device's memory.
  PetscErrorCode (*compute_residuals)(void *data, const double *point, double *residuals);
  PetscErrorCode (*compute_jacobian)(void *data, const double *point, int first_row, DenseMatrix rows);
} LeastSquaresProblem;

// A block of J has this many rows even if `memory_bytes` allows fewer.
constexpr int MIN_JACOBIAN_BLOCK_HEIGHT = 64;

typedef struct NormalEquations NormalEquations;

// The `memory_bytes` that leave as much memory for J and the deflation as the Gram matrix takes. Not collective.
double normal_equations_estimate_min_bytes(MPI_Comm comm, DenseAlgebra algebra, double total_row_count,
                                           double column_count);

[[nodiscard]] PetscErrorCode normal_equations_create(MPI_Comm comm, LeastSquaresProblem problem,
                                                     NormalEquations **equations);
void normal_equations_destroy(NormalEquations *equations);

// The order of the Gram matrix.
int normal_equations_get_size(const NormalEquations *equations);
// The highest deflation rank that fits in memory and is worth its cost.
int normal_equations_get_max_deflation_rank(const NormalEquations *equations);

// Evaluates r at `point`, and gives |r|².
[[nodiscard]] PetscErrorCode normal_equations_evaluate(NormalEquations *equations, const double *point, double *loss);
// Takes J at `point`, where r was last evaluated. Gives Jᵀ r and trace(JᵀJ).
[[nodiscard]] PetscErrorCode normal_equations_linearise(NormalEquations *equations, const double *point,
                                                        double *gradient, double *trace);

typedef struct {
  double trace;           // of the Gram matrix; its rounding error is about ε times this
  double deflated_trace;  // k τ², the part of the trace that no higher deflation rank removes
} GramStatistics;

// Forms the Gram matrix of J W, where W deflates `deflation_rank` singular directions for a λ near `shift`; see
// solvers/deflation.h.
[[nodiscard]] PetscErrorCode normal_equations_assemble(NormalEquations *equations, int deflation_rank, double shift,
                                                       GramStatistics *statistics);
// Factors it for λ = `shift`.
[[nodiscard]] PetscErrorCode normal_equations_factor(NormalEquations *equations, double shift, bool *is_definite);
// Gives c = `correction`, for δ = `step` and the r that was last evaluated.
[[nodiscard]] PetscErrorCode normal_equations_solve(NormalEquations *equations, const double *step, double *correction);
// After an assembly without deflation. Gives z = (JᵀJ + λ)⁻¹ e, for the unit vector e of `column`, and this rank's rows
// of J z.
[[nodiscard]] PetscErrorCode normal_equations_compute_inverse_column(NormalEquations *equations, int column, double *z,
                                                                     double *local_product);
