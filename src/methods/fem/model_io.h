// The HDF5 format of a finite element model, which docs/fem.md describes.
#pragma once

#include "methods/fem/model.h"

// Both are collective. Reading distributes the cells over the first `owner_count` ranks.
[[nodiscard]] PetscErrorCode fem_model_write(void *model, Hdf5Group group);
[[nodiscard]] PetscErrorCode fem_model_read(Hdf5Group group, int owner_count, FemModel *model);
