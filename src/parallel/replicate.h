// Copies between a distributed Vec and an array of all its entries that is replicated on every rank.
#pragma once

#include <petscvec.h>

// Collective. Fills replicated[global size].
[[nodiscard]] PetscErrorCode vector_allgather(Vec vector, double *replicated);
// Each rank copies the entries that it owns from replicated[global size].
[[nodiscard]] PetscErrorCode vector_set_from_replicated(Vec vector, const double *replicated);
