// Mesh generation: a DMPlex from the grid lines of a box, or from a -mesh.
#pragma once

#include <petscdmplex.h>

#include "io/mesh.h"
#include "methods/fem/space/element.h"
#include "problem/problem.h"

// A tensor-product mesh of a box, or a -mesh after some uniform refinements.
typedef struct {
  CellShape shape;
  GArray *lines[FEM_MAX_DIMENSION];  // of double: the grid lines of a box, ascending, with both ends
  const DomainMesh *mesh;            // nullptr for a box
  int refinements;
} MeshSpec;

// Collective. Creates the unrefined mesh of `spec`, with all cells on rank 0.
[[nodiscard]] PetscErrorCode plex_create(MPI_Comm comm, const Problem *problem, const MeshSpec *spec, DM *dm);

// The DMLabel names for a -mesh: the material index of each cell, and the faces in each physical group.
#define PLEX_MATERIAL_LABEL "pdeml material"
#define PLEX_GROUP_LABEL "pdeml group %d"
