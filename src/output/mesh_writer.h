// Writes the samples of a result on an unstructured visualisation mesh instead of a grid.
#pragma once

#include "io/mesh.h"
#include "output/grid.h"

// Collective. Unless an option requires a grid, sets `grid->mesh` from the model's mesh or the problem's
// geometry, if there is one. `domain_mesh` is null without -mesh.
[[nodiscard]] PetscErrorCode mesh_writer_create_mesh(MPI_Comm comm, OutputGrid *grid, Model model,
                                                     const DomainMesh *domain_mesh);

// Collective. Writes /mesh/points, /mesh/cells, and GROUP/K with the values at the vertices for each quantity and frame
// K.
[[nodiscard]] PetscErrorCode mesh_writer_write(Hdf5Group file, const OutputGrid *grid, Model model);
