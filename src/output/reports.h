// Post-processing of a solution for the problem's -report, -data and -table statements.
#pragma once

#include "output/grid.h"
#include "output/summary.h"

// Each call is collective, and `model` is the extended model of derived_model_create.

// Sets "reports" to the scalar reports at the final time, and "series" to those at the output times.
[[nodiscard]] PetscErrorCode reports_evaluate(MPI_Comm comm, const OutputGrid *output_grid, Model model,
                                              Summary *summary);
// Sets "misfit", if the problem has -data.
[[nodiscard]] PetscErrorCode reports_compute_misfit(MPI_Comm comm, const Problem *problem, Model model,
                                                    Summary *summary);
// Fails if a converged solution extrapolates a -table by more than its error estimate explains.
[[nodiscard]] PetscErrorCode reports_check_table_ranges(MPI_Comm comm, const Problem *problem, Model model,
                                                        const Summary *summary);
