// A -mesh as plain arrays, replicated on every rank. In a group mask, bit g stands for the problem's mesh_groups[g].
#pragma once

#include "io/attachments.h"
#include "problem/problem.h"

typedef struct {
  int dimension, corner_count, face_corner_count;
  bool simplex;  // false in 1-D
  int vertex_count, cell_count;
  const double *vertices;  // [vertex_count][dimension]
  int *cells;              // [cell_count][corner_count] in PETSc's order
  // [cell_count]. A material is a set of cells that are in the same physical groups, used by the problem or not.
  int *materials;
  GArray *material_groups;  // of guint64, [material] group masks
  GArray *faces;            // of int, [face][face_corner_count]; only faces in a group that the problem uses
  GArray *face_groups;      // of guint64, [face] group masks
} DomainMesh;

// From the attachments of gmsh_read, which must outlive the mesh. Null if the groups do not match the problem's.
[[nodiscard]] DomainMesh *domain_mesh_create(const Attachments *attachments, const Problem *problem, Error *error);
void domain_mesh_destroy(DomainMesh *mesh);

// The group mask of a material, or 0 if `mesh` is null.
static inline guint64 material_groups(const DomainMesh *mesh, int material) {
  return mesh ? g_array_index(mesh->material_groups, guint64, material) : 0;
}

// The geometry of the cells of `material`, or of all cells if it is negative. Null if there are none.
Geometry *domain_mesh_create_geometry(const DomainMesh *mesh, int material);
