// Identifiability of the unknown constants in an inverse problem, and their standard errors.
#pragma once

#include "methods/pinn/training/trainer.h"

// Collective. Computes identified[unknown_count] at the trainer's current weights.
PetscErrorCode pinn_assess_identifiability(const Trainer *trainer, IdentifiedConstant *identified);
