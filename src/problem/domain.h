// The domain of a problem: its box, the subset that a -region or a -mesh defines, and the materials of a mesh.
#pragma once

#include "problem/problem.h"

// If `*coordinate` is in the range of `axis` up to a rounding tolerance, clamps it to the range and returns true.
bool axis_clamp_coordinate(const Axis *axis, double *coordinate);
// Reduces `coordinate` modulo the period if `axis` is periodic.
double axis_wrap_coordinate(const Axis *axis, double coordinate);
// Returns the index of the axis `name`, in which z[7] is an alias of z7, or -1.
int problem_find_axis(const Problem *problem, const char *name);

// Returns whether each of points[count][axis_count] is in the geometry (always, if there is none), as an array that the
// caller frees.
bool *domain_contains_points(const Problem *problem, size_t count, const double *points);
// Returns "the mesh" or "the -region", for messages.
const char *domain_get_name(const Problem *problem);

// Returns the bit mask of the mesh groups whose indicators `e` uses.
guint64 domain_get_used_groups(const Problem *problem, Expr e);
// Returns `e` for a cell that belongs to exactly the mesh groups in the bit mask `groups`.
Expr domain_substitute_groups(const Problem *problem, Expr e, guint64 groups);
