// Counter-based Gaussian noise. A value depends only on its stream, time step, source and path, and so not on how the
// paths are distributed over ranks or blocks.
#pragma once

#include "base/host_device.h"

// Streams that differ in any member are independent.
typedef struct {
  uint32_t seed;
  uint32_t purpose;
  uint32_t round;  // the index of a training batch
} NoiseStream;

enum { NOISE_FOR_POLICY_EVALUATION = 1000, NOISE_FOR_TRAINING, NOISE_FOR_VALIDATION, NOISE_FOR_REFERENCE };
// The time step index of the initial states' deviates.
enum { NOISE_AT_START = -1 };
// One block of Philox bits gives this many normal numbers.
enum { SOURCES_PER_DRAW = 4 };

#ifndef __CUDACC__
// Fills values[source][path] with normal numbers of mean 0, for the `path_count` paths from `first_path` on.
void gaussian_noise_fill(NoiseStream stream, int step, int source_count, int first_path, int path_count,
                         double deviation, double *values);
#endif
