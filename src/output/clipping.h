// The visualisation mesh of a -region: the output grid, clipped at the region's boundary.
#pragma once

#include "output/grid.h"

// Simplices over all space axes. Rank 0 has all of them.
VisualisationMesh clipping_create_mesh(MPI_Comm comm, const OutputGrid *grid);
