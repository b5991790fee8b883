// The sequence of finite element discretisations: the first, and h- or p-refinement and coarsening from any other.
#pragma once

#include "methods/fem/discretisation.h"

// Returns the fixed mesh, or else the first level of an adaptive refinement.
FemDiscretisation discretisation_create_initial(const FemOptions *options);
// Returns the box with the fewest cells that its breakpoints allow, or the -mesh unrefined.
FemDiscretisation discretisation_create_coarsest(const FemOptions *options);
// Sets `coarse` to a level for estimating the error of a fixed mesh. Returns false if `fine` cannot be coarsened.
bool discretisation_coarsen(const FemOptions *options, const FemDiscretisation *fine, FemDiscretisation *coarse);
// slab_errors[discretisation_count_slabs] are the squared error indicators, or nullptr for uniform refinement.
FemDiscretisation discretisation_refine(const FemOptions *options, const FemDiscretisation *coarse,
                                        const double *slab_errors);
// Returns the a priori ratio of the errors of a smooth solution on two consecutive levels.
double discretisation_predict_error_ratio(const FemOptions *options, const FemDiscretisation *fine,
                                          const FemDiscretisation *coarse);
