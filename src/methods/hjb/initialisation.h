// The initial value function for training. The automatic recipe evaluates each applicable base of value_ansatz.h on
// validation paths under its own feedback, with a zero network, and selects the base with the lowest cost and residual.
#pragma once

#include "methods/common/state_archive.h"
#include "methods/hjb/options.h"

typedef struct {
  ValueFunction *phi;
  double *start_deviations;  // [state] standard deviations of the initial states in training
  double *state_spreads;     // [state] standard deviations about the DDP trajectory, if there is one
} HjbInitialisation;

// Collective.
PetscErrorCode hjb_initialisation_create(const HjbOptions *options, HjbInitialisation *initialisation);
// Collective. Restores the initialisation on a restart, from the checkpoint's model and state archive.
PetscErrorCode hjb_initialisation_read(const HjbOptions *options, Hdf5Group model, StateArchive *archive,
                                       HjbInitialisation *initialisation);
// Saves or restores every member except `phi`.
void hjb_initialisation_serialize(const HjbInitialisation *initialisation, StateArchive *archive);
void hjb_initialisation_clear(HjbInitialisation *initialisation);
