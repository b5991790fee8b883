// The L2 norms that the error estimator uses: of a solved spline's fields, of their distance from another spline's, and
// of its residuals. They are integrated on Gauss points, whatever points the spline was solved on.
#pragma once

#include "methods/spline/model.h"
#include "methods/spline/options.h"

typedef struct {
  const SplineOptions *options;
  const Spline *spline;
  const Spline *other;      // to measure the distance from, or nullptr
  const double *scales;     // [field] the magnitudes that the equations give the fields
  double *global_unknowns;  // [global_scalars_get_count]
  double scan_point_count;  // above 0 for a scan, which subdivides the cells until they have this many points
  // A term that was unmet on a coarser level, or -1, and its residual there. Rounding errors grow as cells shrink, and
  // would in the limit account for any residual, so this term keeps that residual until its norm really falls.
  int suspect_term;
  double suspect_residual;

  // Outputs
  double distance;          // the largest relative L2 distance of any field from `other`
  double *reference_norms;  // [field] that errors are relative to; an input to a scan
  // [term] the time average of each residual's L2 norm in space, less its rounding error, relative to the magnitude of
  // the term's parts.
  double *residuals;
} ErrorMeasures;

// Collective over `comm`, whose ranks include all that own coefficients of either spline.
[[nodiscard]] PetscErrorCode error_measures_compute(MPI_Comm comm, ErrorMeasures *measures);
