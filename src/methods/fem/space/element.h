// The shape functions of Lagrange finite elements, Gauss quadrature and the geometric map on PETSc's reference cells:
// the cube [-1, 1]^d, and the simplex at its lowest corner.
#pragma once

#include <glib.h>

constexpr int FEM_MAX_DIMENSION = 3;
constexpr int FEM_MAX_DEGREE = 10;
constexpr int FEM_MAX_CORNERS = 8;
constexpr int FEM_MIN_PERIODIC_CELLS = 3;  // with fewer, two faces would have the same vertices
constexpr int FEM_MAX_FACES = 2 * FEM_MAX_DIMENSION;
constexpr int FEM_MAX_DERIVATIVES = 1 + FEM_MAX_DIMENSION + FEM_MAX_DIMENSION * FEM_MAX_DIMENSION;

typedef struct {
  int dimension;
  bool simplex;  // false in 1-D
} CellShape;

// Returns the number of derivatives up to `order` <= 2. They are indexed as the value, the gradient, and then the
// Hessian row by row.
static inline int cell_shape_count_derivatives(CellShape shape, int order) {
  return 1 + (order > 0) * shape.dimension + (order > 1) * shape.dimension * shape.dimension;
}

// The half-space normal . point <= offset. |normal| is the face's area divided by that of its coordinate projection.
typedef struct {
  double normal[FEM_MAX_DIMENSION], offset;
} FacePlane;

int cell_shape_count_faces(CellShape shape);
int cell_shape_count_nodes(CellShape shape, int degree);
FacePlane cell_shape_get_face_plane(CellShape shape, int face);
// Returns normal . point - offset of a face's plane, which is negative inside the cell.
double cell_shape_get_face_distance(CellShape shape, int face, const double *point);
void cell_shape_get_centroid(CellShape shape, double *point);

typedef struct {
  int point_count;
  double *points, *weights;  // [point_count][dimension], [point_count]
} CellQuadrature;

constexpr int WHOLE_CELL = -1;  // as a face index, selects the interior of the cell

// Returns the Gauss rule with `points_per_axis` on a face of the reference cell, or on the WHOLE_CELL.
CellQuadrature cell_quadrature_create(CellShape shape, int face, int points_per_axis);
void cell_quadrature_clear(CellQuadrature *quadrature);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(CellQuadrature, cell_quadrature_clear)

typedef struct {
  CellShape shape;
  int degree, node_count;
  double *nodes;                               // [node_count][dimension]
  double nodes_1d[FEM_MAX_DEGREE + 1];         // the node coordinates along an edge
  int (*node_indices)[FEM_MAX_DIMENSION + 1];  // [node_count][axis or barycentric coordinate] into nodes_1d
} LagrangeElement;

// Returns nullptr unless `nodes`, in any order, form a tensor grid in a cube or are equally spaced in a simplex.
LagrangeElement *element_create(CellShape shape, int degree, const double *nodes);
void element_destroy(LagrangeElement *element);
// Fills table[derivative][node] with the basis functions and their derivatives up to `order` at a reference point.
void element_tabulate(const LagrangeElement *element, int order, const double *point, double *table);

// The geometric map x(r) from the reference cell to a mesh cell, and its Jacobian, at one point r.
typedef struct {
  double position[FEM_MAX_DIMENSION];
  double inverse[FEM_MAX_DIMENSION][FEM_MAX_DIMENSION];  // dr/dx, as [reference axis][axis]
  double determinant;
} ElementJacobian;

// `geometry` is the element of degree 1, whose nodes map to corners[node][dimension]. `table` tabulates it to order 1.
ElementJacobian element_jacobian_from_table(const LagrangeElement *geometry, const double *table,
                                            const double *corners);
ElementJacobian element_jacobian_evaluate(const LagrangeElement *geometry, const double *point, const double *corners);
// Sets `normal` to the outward unit normal of a face. Returns |inverse' N|, where N is the reference normal.
double element_jacobian_get_normal(const ElementJacobian *jacobian, CellShape shape, int face,
                                   double normal[FEM_MAX_DIMENSION]);
