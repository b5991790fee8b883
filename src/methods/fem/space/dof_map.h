// The finite element space on a distributed mesh: the numbering of its degrees of freedom (DOFs), and its boundary.
#pragma once

#include "methods/fem/space/local_mesh.h"
#include "methods/fem/space/plex.h"

typedef struct {
  int cell, face;  // the face is numbered as in cell_shape_get_face_plane
  PetscInt point;  // in the DMPlex
  guint64 groups;  // bit mask of the physical groups of a -mesh that contain the facet
} BoundaryFacet;

typedef struct {
  DM dm;
  const DomainMesh *domain_mesh;  // nullptr for a box
  LocalMesh *mesh;
  GArray *facets;     // of BoundaryFacet: this rank's part of the boundary
  double *positions;  // [mesh->dof_count][dimension] of the node of each local DOF
  int *fields;        // [mesh->dof_count] the field of each local DOF
} DofMap;

// Returns the bit mask of a cell's physical groups, or 0 if no expression of the problem depends on them.
static inline guint64 dof_map_get_cell_groups(const Problem *problem, const DofMap *dof_map, int cell) {
  return problem->has_materials ? material_groups(dof_map->domain_mesh, dof_map->mesh->materials[cell]) : 0;
}

// Collective. Distributes and refines the mesh of `spec`, and numbers the DOFs of fields with degrees[field_count].
[[nodiscard]] PetscErrorCode dof_map_create(MPI_Comm comm, const Problem *problem, const MeshSpec *spec,
                                            int field_count, const int *degrees, DofMap *dof_map);
[[nodiscard]] PetscErrorCode dof_map_destroy(DofMap *dof_map);
