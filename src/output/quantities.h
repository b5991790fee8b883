// The quantities that a result samples: fields, controls, reports, residuals, and errors against known solutions.
#pragma once

#include "output/grid.h"

constexpr int MAX_QUANTITY_COMPONENTS = 9;

typedef struct {
  char *group;          // its path in the HDF5 file
  char *label;          // its name in ParaView
  int component_count;  // 1 for a scalar, 3 for a vector and 9 for a matrix, padded with zeros
  Expr expressions[MAX_QUANTITY_COMPONENTS];
} OutputQuantity;

// The caller frees the arrays that these three return.

// The array of OutputQuantity for the HDF5 file.
GArray *quantities_create_for_grid(const OutputGrid *output_grid);
// The array of scalar OutputQuantity for a probe: the fields, the controls, and the components of the reports.
GArray *quantities_create_columns(const Problem *problem);
// The array of Expr of all their components, in order.
GArray *quantities_list_expressions(const GArray *quantities);

// Creates the dataset GROUP/`frame` with shape[dimension_count] and, unless it is a scalar, a last dimension for the
// components.
[[nodiscard]] PetscErrorCode quantity_create_dataset(const OutputQuantity *quantity, Hdf5Group file, int frame,
                                                     int dimension_count, const hsize_t *shape, Hdf5Dataset *dataset);
