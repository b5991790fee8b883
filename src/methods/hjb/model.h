// A trained value function as a Model, and its HDF5 representation. It is replicated on every rank, in double
// precision.
#pragma once

#include "control/value_function.h"
#include "model/model.h"

// Takes ownership of the ansatz of `trained`, and copies its weights.
Model hjb_model_create(MPI_Comm comm, ValueFunction *trained);
PetscErrorCode hjb_model_read(MPI_Comm comm, const Problem *problem, Hdf5Group group, Model *model);
// Wraps a value function that is still being trained. The caller keeps ownership of `phi`.
Model hjb_model_borrow(MPI_Comm comm, ValueFunction *phi);
// Reads the value function of a stored model, to continue training.
PetscErrorCode hjb_value_function_read(const Problem *problem, Hdf5Group group, Precision precision,
                                       ValueFunction **phi);

// Sets the description and the number of unknowns of `solution`.
void hjb_describe_model(const ValueFunction *phi, Solution *solution);
// Appends, for example, "MLP of 32-32".
void hjb_describe_network(const NetworkShape *shape, GString *text);
