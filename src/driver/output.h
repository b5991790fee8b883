// The steps of a run that write its output files.
#pragma once

#include "driver/run.h"

// The size of the samples in the HDF5 file. It is a lower bound until the output grid is finalised.
double output_estimate_sample_bytes(const DriverRun *run);

// All are collective. The first creates and locks `run->files`, the next two write temporary files, and the last
// renames them.
[[nodiscard]] PetscErrorCode output_acquire_files(DriverRun *run);
[[nodiscard]] PetscErrorCode output_write_samples(DriverRun *run);
[[nodiscard]] PetscErrorCode output_write_probe(DriverRun *run);
[[nodiscard]] PetscErrorCode output_commit(const DriverRun *run);
