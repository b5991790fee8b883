// Quadrature on the set where a term applies, cell by cell: in a box, a -region, or the geometry of a -mesh.
#pragma once

#include "problem/problem.h"

typedef struct TermQuadrature TermQuadrature;

// `problem` has at most three space axes, and `term` may belong to a Reduction. Both must outlive the result.
TermQuadrature *term_quadrature_create(const Problem *problem, const Term *term);
void term_quadrature_destroy(TermQuadrature *quadrature);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TermQuadrature, term_quadrature_destroy)

// Appends to `points` (CutPoint) a rule of `count` points per axis in the cell low[space_count]..high[space_count]. A
// boundary term gets normals, and only the points where its `where` holds; the caller must apply a `where` that depends
// on time. A -point term has weight 1 in every cell that touches it.
void term_quadrature_append_points(TermQuadrature *quadrature, const double *low, const double *high, int count,
                                   GArray *points);
