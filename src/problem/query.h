// Queries on the terms, data and geometry of a problem that several methods share.
#pragma once

#include "expr/variables.h"
#include "problem/problem.h"

static inline bool term_is_initial_or_terminal(const Term *term) {
  return term->kind == TERM_INITIAL || term->kind == TERM_TERMINAL;
}
// Returns the residual, masked to 0 on the unselected part of its side. A term that has no side is not masked: its
// quadrature points must do the selection.
Expr term_get_selected_residual(const Problem *problem, const Term *term);
bool problem_has_term(const Problem *problem, TermKind kind);
// Whether `e` uses problem_get_normal.
bool problem_uses_normal(const Problem *problem, Expr e);

constexpr int ANY_FIELD = -1;
// Bit masks of TermKind.
enum {
  TERM_MASK_EQUATIONS = 1 << TERM_EQUATION,
  TERM_MASK_BOUNDARY = 1 << TERM_BOUNDARY,
  TERM_MASK_ALL_TIMES = TERM_MASK_EQUATIONS | TERM_MASK_BOUNDARY | 1 << TERM_POINT,
  TERM_MASK_ALL = (1 << TERM_KIND_COUNT) - 1,
};
// Returns the highest order of derivative of `field` (or ANY_FIELD) along `axis`, in the terms of the mask `kinds`.
int field_get_order(const Problem *problem, int field, int axis, unsigned kinds);
// Whether `field` occurs only through spatial derivatives, so that it is determined only up to a constant.
bool field_has_constant_nullspace(const Problem *problem, int field);

// Of the -data values of one field; `norm` is the Euclidean norm.
typedef struct {
  double count, sum, norm;
} DataStatistics;
DataStatistics field_get_data_statistics(const Problem *problem, int field);

// Whether point[space_count], which lies in the box, is in the geometry; true if there is none.
bool problem_contains_point(const Problem *problem, const double *point);
// Returns the re-entrant corners of a 2-D geometry that cause a significant singularity, as an array of ReentrantCorner
// that the caller frees.
GArray *problem_find_reentrant_corners(const Problem *problem);
// Returns |x − point|² as an expression in the space coordinates.
Expr problem_build_squared_distance(const Problem *problem, const double *point);
// Appends point[axis_count] to `text`, as in "x = 0, t = 1".
void problem_append_coordinates(const Problem *problem, int axis_count, const double *point, GString *text);
