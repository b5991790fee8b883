// Counter-based random numbers and point sets. Each value is a function of its stream and its index alone, so it does
// not depend on the rank, the device or the order of evaluation.
#pragma once

#include "base/host_device.h"

// Streams that differ in any member are independent.
typedef struct {
  uint32_t seed;
  uint32_t purpose;  // distinguishes the consumers of random numbers
  uint32_t step;
} RandomStream;

typedef enum { SAMPLING_UNIFORM, SAMPLING_LATIN, SAMPLING_HALTON, SAMPLING_HAMMERSLEY } Sampling;

// `total` points in the open unit cube. The Halton and Hammersley sets are shifted, modulo one, by a random vector, so
// that they differ between streams (Cranley-Patterson rotation).
typedef struct {
  Sampling sampling;
  RandomStream stream;
  int total;
} PointSet;

#ifndef __CUDACC__
// Return a uniform variate in the open interval (0, 1), and a standard normal variate.
double random_uniform(RandomStream stream, uint32_t index);
double random_normal(RandomStream stream, uint32_t index);

// Stores coordinate `dimension` of the points first <= i < first + count in values[count].
void point_set_coordinate(PointSet set, int dimension, int first, int count, double *values);
#endif
