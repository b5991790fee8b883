// TAO's default iteration limits and tolerances would stop training early, so they apply only if the user sets them.
#pragma once

#include <petsctao.h>

// Creates a solver without limits or tolerances, of type `type` unless -tao_type overrides it, and reads its options.
PetscErrorCode tao_create_unlimited(MPI_Comm comm, TaoType type, Tao *tao);
