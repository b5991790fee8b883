// The local error indicator: the wavenumber (|d^p u| / U)^(1/p) of a window's fields, by axis and by cell, where p is
// the degree and U the scale of a field. hp selection predicts the error of other bases from it.
#pragma once

#include "methods/spline/space/space.h"

typedef struct ErrorIndicator ErrorIndicator;

ErrorIndicator *error_indicator_create(SplineSpace *space);
void error_indicator_destroy(ErrorIndicator *indicator);

// Collective. Fills norms[field] with the root mean squares of the spline with the coefficients `x`.
[[nodiscard]] PetscErrorCode error_indicator_compute_norms(ErrorIndicator *indicator, Vec x, double *norms);
// Collective. Does the same, and measures the highest derivatives of that spline.
[[nodiscard]] PetscErrorCode error_indicator_measure(ErrorIndicator *indicator, Vec x, double *norms);
// Sets the wavenumbers and growth exponents of `window` from the last measurement, with U = scales[field].
void error_indicator_set_wavenumbers(const ErrorIndicator *indicator, const double *scales, SplineWindow *window);
