// Uniform subdivision of mesh cells, so that a linear visualisation mesh resolves a solution of high degree.
#pragma once

#include "model/model.h"
#include "problem/problem.h"

// The permutations of three axes, with alternating parity. The first two are also those of two axes. Each defines one
// simplex of Kuhn's triangulation of a cube.
constexpr int AXIS_PERMUTATIONS[][MESH_MAX_AXES] = {{0, 1, 2}, {1, 0, 2}, {1, 2, 0}, {2, 1, 0}, {2, 0, 1}, {0, 2, 1}};

// Collective. Each rank passes its local cells as corners[cell_count][corner][space_count], in PETSc's order. The
// meshes of all ranks together get about `vertex_count` vertices, and at least those of the cells.
[[nodiscard]] PetscErrorCode subdivide_cells(MPI_Comm comm, const Problem *problem, bool simplex, int cell_count,
                                             const double *corners, double vertex_count, VisualisationMesh *mesh);

// point[dimension] = Σ weights[i] corners[i][dimension] over the `corner_count` corners, for weights that sum to 1.
void interpolate_corners(int dimension, int corner_count, const double *corners, const double *weights, double *point);
