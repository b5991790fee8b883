// Cut-cell quadrature on a domain embedded in a bounding box of dimension 1 to 3. The domain is either implicit,
// defined by inequalities, or a simplicial mesh.
//
// A cell is any box low[axis]..high[axis]. The rules of cells that tile the bounding box tile the domain and its
// boundary: a boundary on the face between two cells belongs to the cell on the domain's side.
//
// A Geometry holds scratch space, and is not thread-safe.
#pragma once

#include "expr/expr.h"

constexpr int GEOMETRY_MAX_AXES = 3;
constexpr int GEOMETRY_MAX_GROUPS = 64;  // named boundary groups, one for each bit of a guint64

typedef struct Geometry Geometry;

// Returns the subset of the box in which all conditions[count] on the first `dimension` axes hold. The boundary that
// condition i defines belongs to the groups in the bit mask groups[i]. Returns nullptr if the conditions have too many
// smooth pieces.
Geometry *geometry_create_implicit(Graph *graph, int dimension, const double *low, const double *high, int count,
                                   const Expr *conditions, const guint64 *groups);

// Makes the rules of an implicit geometry conform to the interface on which `condition` changes its value. Returns
// false if there are too many smooth pieces.
[[nodiscard]] bool geometry_add_interface(Geometry *geometry, Expr condition);

typedef struct {
  int dimension, vertex_count, cell_count, face_count;
  const double *vertices;  // [vertex_count][dimension]
  const int *cells;        // [cell_count][dimension + 1] vertex indices, in either orientation
  // [face_count][dimension] vertex indices. The boundary is derived from the cells, so only faces in a group are
  // needed.
  const int *faces;
  const guint64 *groups;  // [face_count] bit masks
} Simplices;

// Copies what it needs from `simplices`.
Geometry *geometry_create_simplicial(const Simplices *simplices);
void geometry_destroy(Geometry *geometry);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Geometry, geometry_destroy)

// Sets inside[count] for coordinates[axis][count]. The domain is closed, with a tolerance of 1e-9 of the box's size.
void geometry_contains(Geometry *geometry, int count, const double *const *coordinates, bool *inside);

// A cell that the boundary only touches is not cut. CELL_CUT is conservative: the cell may still be full or empty.
typedef enum { CELL_OUTSIDE, CELL_INSIDE, CELL_CUT } CellKind;
CellKind geometry_classify(Geometry *geometry, const double *low, const double *high);

// A quadrature point.
typedef struct {
  double position[GEOMETRY_MAX_AXES];
  double weight;                     // positive
  double normal[GEOMETRY_MAX_AXES];  // on a boundary: the outward unit normal
  guint64 groups;                    // on a boundary: the bit mask of its groups
} CutPoint;

// Both rules append CutPoint to `points`, with `count` Gauss points per axis in each smooth piece. A cell is split into
// at most a few thousand pieces, so a cell with hundreds of holes loses accuracy.

// Integrates over the intersection of a cell and the domain. An uncut cell gets the tensor Gauss rule. In an implicit
// geometry the cell may be degenerate: an axis with low = high is not integrated.
void geometry_append_volume_rule(Geometry *geometry, const double *low, const double *high, int count, GArray *points);
// Integrates over the boundary within a cell. For an implicit geometry this excludes the sides of the bounding box.
void geometry_append_boundary_rule(Geometry *geometry, const double *low, const double *high, int count,
                                   GArray *points);

// A corner with an interior `angle` above π, near which solutions behave like r^(π/angle).
typedef struct {
  double position[GEOMETRY_MAX_AXES];
  double angle;
} ReentrantCorner;

// Returns an array of ReentrantCorner, which the caller frees. In 3-D it holds sample points of each re-entrant edge.
GArray *geometry_find_reentrant_corners(Geometry *geometry);
