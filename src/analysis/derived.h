// The derived values that expressions of a solution may use: identified constants, and integrals and extrema at each
// time.
#pragma once

#include "io/mesh.h"
#include "model/model.h"

typedef struct DerivedModel DerivedModel;

// Sets `*extended` to a wrapper of `model` that also evaluates the channels of the derived values. It is valid as long
// as the returned object, and does not own `model`. identified[unknown_count] is copied. The model's `error_estimate`,
// which may be NaN, sets the tolerance of the integrals and extrema.
DerivedModel *derived_model_create(MPI_Comm comm, const Problem *problem, const DomainMesh *mesh, Model model,
                                   const double *identified, double error_estimate, Model *extended);
void derived_model_destroy(DerivedModel *derived);
