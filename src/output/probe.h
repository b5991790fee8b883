// -probe: the model's values at the points of a CSV file. Only rank 0 holds the table.
#pragma once

#include "model/model.h"
#include "problem/problem.h"

typedef struct Probe Probe;

// Collective. Raises an input error unless the file is a list of points in the domain.
[[nodiscard]] PetscErrorCode probe_read(MPI_Comm comm, const Problem *problem, const char *path, Probe **probe);
// Collective. Writes the input's columns, followed by one for each field, control and component of a report.
[[nodiscard]] PetscErrorCode probe_write(const Probe *probe, Model model, const char *path);

int64_t probe_get_point_count(const Probe *probe);
void probe_destroy(Probe *probe);
