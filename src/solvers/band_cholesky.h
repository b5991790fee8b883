// Cholesky factorisation of symmetric positive definite band matrices, by LAPACK.
#pragma once

#include <petscsys.h>

// LAPACK's lower band storage: entry (i, j), for 0 ≤ i − j ≤ width, is values[j * (width + 1) + i − j].
typedef struct {
  int size, width;
  double *values;
} BandMatrix;

static inline size_t band_get_storage_length(BandMatrix band) { return (size_t)band.size * (band.width + 1); }

// Adds `value` to entry (i, j) and to entry (j, i); a diagonal entry gets it twice.
static inline void band_add_symmetric(BandMatrix band, int i, int j, double value) {
  band.values[(size_t)PetscMin(i, j) * (band.width + 1) + PetscAbs(i - j)] += i == j ? 2 * value : value;
}

// Reorders the periodic indices 0 … size − 1 as 0, 2, 4, …, 5, 3, 1, which makes a cyclic band matrix a band matrix.
static inline int band_fold_periodic_index(int i, int size) { return 2 * i < size ? 2 * i : 2 * (size - i) - 1; }

// A null space or rounding errors can make the factorisation fail. Each attempt, counted from 0, adds a larger relative
// shift to the diagonal. band_factor overwrites the matrix, so the caller assembles it again before the next attempt.
constexpr int BAND_MAX_FACTOR_ATTEMPTS = 9;
double band_shift_diagonal(double diagonal, int attempt);
[[nodiscard]] bool band_factor(BandMatrix band, int attempt);
// Overwrites rhs[size] with the solution.
void band_solve(BandMatrix factored, double *rhs);
