// Evaluation of a finite element solution and its derivatives at any point and time, as a Model.
#pragma once

#include "methods/fem/model.h"

// Returns the generic interface to `model`, whose destructor destroys it.
Model fem_model_wrap(FemModel *model);
