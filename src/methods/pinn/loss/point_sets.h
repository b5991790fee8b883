// Precomputed point sets for sampling a geometry, a part of its boundary, and the locations of measurements.
#pragma once

#include "methods/pinn/loss/sampling_domain.h"

// Restricts `region` to the problem's geometry, if it has one. Returns the volume fraction of the region that is
// inside. If that is 0, the region must not be sampled.
double region_restrict_to_shape(SamplingDomain *region, const Problem *problem);

// Restricts `region` to the part of the boundary on which `term` holds, with the normal as additional axes. Returns the
// measure of that part. If that is 0, the region must not be sampled.
double region_restrict_to_term(SamplingDomain *region, const Problem *problem, const Term *term);

// All measurements, or one side of a split that holds out one in eight for validation.
typedef enum { DATA_SUBSET_ALL, DATA_SUBSET_TRAINING, DATA_SUBSET_VALIDATION } DataSubset;

// Restricts `region` to the measurements of `field`, with the measured value as an additional axis. Returns their
// number. If that is 0, the region must not be sampled.
int region_restrict_to_data(SamplingDomain *region, const Problem *problem, int field, DataSubset subset);
