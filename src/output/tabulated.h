// Tabulates a function on a tensor-product grid for -table and -guess, from a CSV file or from a model.
#pragma once

#include "language/statements.h"
#include "model/model.h"

// The function name(arguments) in the file `path`, as in ProblemFiles.read_table.
typedef struct {
  const char *path, *name;
  const char *const *arguments;  // null-terminated
  bool required;                 // otherwise a missing function leaves the grid empty
} TableSpec;

// Each row of the file is one point of the grid, in any order.
[[nodiscard]] bool tabulate_csv(TableSpec spec, GridValues *grid, Error *error);

// Collective. Evaluates at the final time unless time is an argument. Points outside a mesh get the value of the
// nearest point inside.
[[nodiscard]] PetscErrorCode tabulate_model(MPI_Comm comm, const Problem *problem, Model model, TableSpec spec,
                                            GridValues *grid);

static inline void grid_values_clear(GridValues *grid) {
  for (int i = 0; i < TABLE_MAX_ARGUMENTS; i++) g_free(grid->coordinates[i]);
  g_free(grid->values);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GridValues, grid_values_clear)
