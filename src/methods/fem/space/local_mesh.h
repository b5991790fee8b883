// One rank's cells with their degrees of freedom (DOFs), point location and interpolation. The data are plain arrays,
// so they outlive the DMPlex that they were read from.
#pragma once

#include "methods/fem/space/element.h"

typedef struct CellBins CellBins;

typedef struct {
  CellShape shape;
  LagrangeElement *geometry;  // of degree 1: maps the reference cell to the corners
  int field_count;
  LagrangeElement **elements;  // [field_count]
  int *offsets;                // [field_count + 1] of each field among the DOFs of a cell
  int cell_count;
  double *corners;  // [cell_count][geometry->node_count][dimension]
  int *dofs;        // [cell_count][offsets[field_count]] indices into a local vector
  int *materials;   // [cell_count] the material indices of a -mesh; otherwise 0
  int dof_count;    // the length of a local vector
  CellBins *bins;   // the spatial index, built by the first local_mesh_locate_point
} LocalMesh;

// Returns a mesh without cells. It takes ownership of `geometry` and of each of `elements`, but not of that array.
LocalMesh *local_mesh_create(LagrangeElement *geometry, int field_count, LagrangeElement *const *elements);
void local_mesh_allocate(LocalMesh *mesh, int cell_count);
void local_mesh_destroy(LocalMesh *mesh);

static inline double *local_mesh_get_corners(const LocalMesh *mesh, int cell) {
  return mesh->corners + (size_t)cell * mesh->geometry->node_count * mesh->shape.dimension;
}
static inline int *local_mesh_get_dofs(const LocalMesh *mesh, int cell, int field) {
  return mesh->dofs + (size_t)cell * mesh->offsets[mesh->field_count] + mesh->offsets[field];
}

// Whether every cell is a box whose reference axes are the coordinate axes.
bool local_mesh_is_axis_aligned(const LocalMesh *mesh);

typedef struct {
  int cell;
  double point[FEM_MAX_DIMENSION];  // in the reference cell
  double distance;                  // from the cell: 0 inside it, and infinite if no cell is near
} PointLocation;

// Finds the cell that contains `position`, or else the nearest cell whose bounding box does.
PointLocation local_mesh_locate_point(LocalMesh *mesh, const double *position);

// The layout of MPI_DOUBLE_INT, with which MPI_MINLOC finds the rank that has the nearest cell.
typedef struct {
  double distance;
  int rank;
} RankDistance;

// Fills weights[node], whose product with a field's DOFs in the cell is its derivative along axes[order] at
// `location`. `table` tabulates the field's element there, to at least that order.
void local_mesh_get_interpolation_weights(const LocalMesh *mesh, PointLocation location, int field, const double *table,
                                          int order, const int *axes, double *weights);
