// Writes the samples of a result to its HDF5 file.
#pragma once

#include "output/grid.h"

// Collective. Writes /grid/AXIS for every axis, and GROUP/K with the shape [z][y][x] for each quantity and frame K; or
// the samples on the visualisation mesh if there is one. Frames are separate datasets because ParaView's default reader
// cannot read a hyperslab.
[[nodiscard]] PetscErrorCode grid_writer_write(Hdf5Group file, const OutputGrid *grid, Model model);
