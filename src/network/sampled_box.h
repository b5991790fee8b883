// Point sampling in a box or on its sides, described by plain data so that a GPU can draw the same points as the CPU.
#pragma once

#include "network/random.h"

// The coordinate is low + length · (dimension `dimension` of the point set), or `low` if the dimension is negative.
typedef struct {
  double low, length;
  int dimension;
} SampledAxis;

// The hyperplane on which `axis` has the value `coordinate`.
typedef struct {
  int axis;
  double coordinate;
} AxisPlane;

// If there are sides, each point is projected onto one of them: the one that dimension `side_dimension` of the point
// set selects, or each in turn if that is negative.
typedef struct {
  int axis_count, side_count, side_dimension;
  const SampledAxis *axes;
  const AxisPlane *sides;
} SampledBox;
