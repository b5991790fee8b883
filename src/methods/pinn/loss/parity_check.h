// The check of a GPU against the CPU that precedes the training of each window.
#pragma once

#include "methods/pinn/ansatz/formulation.h"

// Collective. Compares each loss that will be trained, and its gradient. It does nothing on the CPU.
PetscErrorCode pinn_check_device_parity(MPI_Comm comm, const Formulation *formulation, const Ansatz *ansatz);
