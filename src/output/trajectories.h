// Sample trajectories of a control problem under its policy, from random initial states: a few in full, and a histogram
// of all of them.
#pragma once

#include "output/grid.h"
#include "output/policy_report.h"

typedef struct Trajectories Trajectories;

// Collective. Also sets the summary's error against -exact, over the visited states. A problem without -domain gets the
// bounding box of those states as its axes' ranges, on which Φ is then sampled.
[[nodiscard]] PetscErrorCode trajectories_create(MPI_Comm comm, const PolicyReportOptions *report_options,
                                                 Problem *problem, const OutputGrid *output_grid, Model model,
                                                 Summary *summary, Trajectories **created);
void trajectories_destroy(Trajectories *trajectories);

// Collective. Writes the group /paths.
[[nodiscard]] PetscErrorCode trajectories_write(const Trajectories *trajectories, Hdf5Group file);
// The XDMF document of the paths as polylines, which refers to the HDF5 file `file_name`. The caller frees it.
char *trajectories_create_xdmf(const Trajectories *trajectories, const char *file_name);
