#include "solvers/band_cholesky.h"

#include "solvers/lapack.h"

// The relative diagonal shift of the first attempt, and its growth factor per attempt.
constexpr double INITIAL_SHIFT = 1e-15;
constexpr double SHIFT_GROWTH = 100;

double band_shift_diagonal(double diagonal, int attempt) {
  double relative_shift = INITIAL_SHIFT;
  while (attempt--) relative_shift *= SHIFT_GROWTH;
  return diagonal > 0 ? diagonal * (1 + relative_shift) : 1;
}

bool band_factor(BandMatrix band, int attempt) {
  PetscBLASInt size = band.size, width = band.width, leading_dimension = band.width + 1, info;
  for (double *diagonal = band.values; diagonal < band.values + band_get_storage_length(band);
       diagonal += leading_dimension)
    *diagonal = band_shift_diagonal(*diagonal, attempt);
  LAPACKpbtrf_("L", &size, &width, band.values, &leading_dimension, &info);
  return !info;
}

void band_solve(BandMatrix factored, double *rhs) {
  PetscBLASInt size = factored.size, width = factored.width, leading_dimension = width + 1, rhs_count = 1, info;
  if (size) LAPACKpbtrs_("L", &size, &width, &rhs_count, factored.values, &leading_dimension, rhs, &size, &info);
}
