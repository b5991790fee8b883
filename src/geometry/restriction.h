// Restrictions of level-set functions to fewer axes, and their roots. They locate the singularities of an integrand as
// its axes are integrated out one by one.
#pragma once

#include "geometry/implicit.h"

// Either a level-set function, or an intersection: `value_of` evaluated at the root of `root_of` along `axis`. Where
// that root leaves low..high, it is extrapolated by the secant. In both cases some coordinates may be fixed.
typedef struct Restriction {
  const LevelSet *level_set;  // nullptr for an intersection
  const struct Restriction *value_of, *root_of;
  int axis;
  double low, high;
  int depth;  // of nested intersections; 0 for a level-set function
  bool is_fixed[AXES];
  double fixed_coordinates[AXES];
} Restriction;

Restriction restriction_fix_coordinate(Restriction restriction, int axis, double coordinate);
// The result refers to both arguments, which must outlive it.
Restriction restriction_intersect(const Restriction *value_of, const Restriction *root_of, int axis,
                                  const CellBox *cell);
LevelSetBounds restriction_compute_bounds(const Restriction *restriction, const CellBox *cell);
// Returns whether `restriction` vanishes identically in `cell` to within `rounding`, tested at two generic points.
bool restriction_is_zero(const Restriction *restriction, const CellBox *cell, const double rounding[AXES]);

// Moves position[axis] to a root in low..high. Returns false if the values at `low` and `high` have the same sign.
bool restriction_find_root(const Restriction *restriction, int axis, double low, double high, double position[AXES]);

constexpr int MAX_LINE_BREAKS = 256;

// Ascending coordinates along a line segment, including both endpoints.
typedef struct {
  int count;
  double coordinates[MAX_LINE_BREAKS];
} LineBreaks;

// Inserts into `breaks` the roots on the line through `position` along `axis`, except those within `rounding` of an
// existing break. Call it in order of depth, so that an intersection is smooth between the existing breaks.
void restriction_add_breaks(const Restriction *restriction, const double position[AXES], int axis, double rounding,
                            LineBreaks *breaks);
