// Adaptive loss weights for the measurements, relative to the equations.
#pragma once

#include "methods/pinn/ansatz/formulation.h"

// Returns the scaled root mean square misfit of a block of measurements.
double data_compute_block_misfit(const Ansatz *ansatz, const ResidualBlock *block);
// Computes that as misfits[field], from the validation measurements if there are any. It is 0 for an unmeasured field.
void data_compute_misfits(const Formulation *formulation, const Ansatz *ansatz, double *misfits);
// Returns the contribution of misfits[field] to the loss, at the current data weights.
double data_compute_loss(const Formulation *formulation, const double *misfits);

// Returns the first field whose misfit exceeds half the standard deviation of its measurements, or null.
const Field *data_find_unexplained_field(const Formulation *formulation, const Ansatz *ansatz);

// Moves the data_weight of each block of measurements towards its target for `residual`, the scaled rms residual of the
// equations and conditions. Returns whether every weight is at its minimum, so that the misfit is only noise.
bool data_update_weights(const Formulation *formulation, double residual, const double *misfits);
