// The quadrature of one window: its tensor-product grid, the Cartesian partition of that grid over the ranks, and the
// patches on which the terms are integrated.
#pragma once

#include "methods/spline/space/window.h"
#include "problem/problem.h"

typedef struct {
  AxisPoints points[SPLINE_MAX_AXES];
  GridPatch patch;                            // this rank's part of the grid
  double bounds[SPLINE_MAX_AXES][2];          // the half-open box that it covers
  GPtrArray *single_points[SPLINE_MAX_AXES];  // of AxisPoints: the one-point rules of sides, interfaces and points
  GPtrArray *scattered_sets;                  // of ScatteredPoints
  double *global_scalars;                     // [global_scalars_get_count] borrowed
} SplineQuadrature;

// Partitions the grid over `comm`. The caller sets `points` and `global_scalars` first. A rank may get an empty patch.
void quadrature_partition(SplineQuadrature *quadrature, MPI_Comm comm, const Problem *problem,
                          const SplineWindow *window);
void quadrature_destroy(SplineQuadrature *quadrature);
// Translates all points by `distance` along `axis`.
void quadrature_shift(SplineQuadrature *quadrature, int axis, double distance);

// Returns the patch on which `term` holds. Along an axis that is reduced to one point, only one rank gets that point. A
// positive `jump_order` selects the periodic jump along the term's axis instead of its side.
GridPatch quadrature_get_term_patch(SplineQuadrature *quadrature, const Problem *problem, const SplineWindow *window,
                                    const Term *term, int jump_order);
// Returns a rule for integrals over the domain that is also accurate in cut cells.
GridPatch quadrature_get_volume_patch(SplineQuadrature *quadrature, const Problem *problem, const SplineWindow *window);
GridPatch quadrature_get_data_patch(SplineQuadrature *quadrature, const Problem *problem, const SplineWindow *window);

// A term with side = FIRST_INTERFACE_SIDE + i holds on material interface i; see AxisPoints.at_interface.
constexpr int FIRST_INTERFACE_SIDE = 2;
// Returns the axis normal to the interface of `term`, or -1 if it is not an interface term.
static inline int term_get_interface_axis(const Term *term) {
  return term->side >= FIRST_INTERFACE_SIDE ? term->axis : -1;
}
