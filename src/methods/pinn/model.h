// A trained PINN as a Model: one ansatz per time window, in chronological order.
#pragma once

#include "methods/pinn/ansatz/ansatz.h"
#include "model/model.h"
#include "parallel/partition.h"

// Takes ownership of `windows`, an array of Ansatz that owns its elements.
Model pinn_model_create(MPI_Comm comm, GPtrArray *windows);
// Appends the stored windows to such an array.
PetscErrorCode pinn_windows_read(const Problem *problem, Hdf5Group group, GPtrArray *windows);
PetscErrorCode pinn_model_read(MPI_Comm comm, const Problem *problem, Hdf5Group group, Model *model);
