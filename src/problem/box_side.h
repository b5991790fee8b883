// The sides of the bounding box of a problem, and predicates on the coordinates restricted to a side.
#pragma once

#include "problem/problem.h"

typedef struct {
  int axis;
  int end;  // 0 for low, 1 for high
} BoxSide;

// The index of a side is 2 * axis + end.
static inline BoxSide side_from_index(int index) { return (BoxSide){index / 2, index % 2}; }

void box_get_limits(const Problem *problem, double low[MESH_MAX_AXES], double high[MESH_MAX_AXES]);
// Creates the geometry of the subset of the box where all conditions[count] hold, with groups[count] as bit masks of
// their cut boundaries. Returns nullptr if geometry_create_implicit does.
Geometry *box_create_geometry(const Problem *problem, int count, const Expr *conditions, const guint64 *groups);
// Returns the volume fraction of the box, or of `side` unless that is nullptr, that lies in `geometry`.
double box_compute_volume_fraction(const Problem *problem, Geometry *geometry, const BoxSide *side);

// A smaller fraction of a boundary is rounding error, as where a circle is tangent to a side.
constexpr double MIN_BOUNDARY_FRACTION = 1e-6;

double side_get_coordinate(const Problem *problem, BoxSide side);
// Returns text such as "x = 1", which the caller frees.
char *side_format_name(const Problem *problem, BoxSide side);
// Substitutes the coordinate of `side` into `e`, displaced inwards by `offset` times the length of the axis.
Expr side_substitute_coordinate(const Problem *problem, BoxSide side, double offset, Expr e);
// Restricts the predicate `condition` to `side`, treating operands that differ by rounding as equal.
Expr side_restrict_condition(const Problem *problem, BoxSide side, Expr condition);
// Returns the indicator function of the part of `side` that bounds the -region.
Expr side_get_region_indicator(const Problem *problem, BoxSide side);

// Returns the constant 0 or 1 if the predicate `condition` holds at none or all of a seeded sample of points in the
// box, and otherwise `condition`.
Expr condition_simplify_by_sampling(const Problem *problem, Expr condition);
// Whether `condition` holds at any of those points.
bool condition_holds_anywhere(const Problem *problem, Expr condition);

// Returns Term.where, or the constant 1 for a whole side.
Expr term_get_indicator(const Problem *problem, const Term *term);
