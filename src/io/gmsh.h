// Reads a Gmsh mesh through DMPlex, and flattens it into attachments.
#pragma once

#include <petscdmplex.h>

#include "io/attachments.h"
#include "problem/problem.h"

// The names of those attachments. Cells and faces are lists of vertex indices, in PETSc's order.
#define GMSH_SHAPE "mesh shape"            // the corner counts of a cell and of a face
#define GMSH_VERTICES "mesh vertices"      // [vertex][axis]
#define GMSH_CELLS "mesh cells"            // [cell][corner]
#define GMSH_GROUP_CELLS "mesh cells in "  // followed by the name of a physical group: the indices of its cells
#define GMSH_GROUP_FACES "mesh faces in "  // likewise: [face][corner]

// Not collective. Fails unless the file has first-order cells of one type, inside the problem's bounding box.
[[nodiscard]] PetscErrorCode gmsh_read(const char *path, const Problem *problem, Attachments *attachments);

constexpr int MESH_MAX_CORNERS = 8;

// The `*count` vertices of a cell or a face of a DMPlex, in closure order.
[[nodiscard]] PetscErrorCode plex_get_vertices(DM dm, PetscInt point, int *count, PetscInt vertices[MESH_MAX_CORNERS]);
