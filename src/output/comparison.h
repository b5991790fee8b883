// The errors of a model against a reference solution, which is another model with the same axes.
#pragma once

#include <jansson.h>

#include "output/grid.h"

typedef struct Comparison Comparison;

// Fields are matched by name, and those that the reference lacks are skipped. Null if the problems are incompatible.
[[nodiscard]] Comparison *comparison_create(const Problem *problem, const Problem *reference, Error *error);
void comparison_destroy(Comparison *comparison);
bool comparison_has_field(const Comparison *comparison, int field);

// A model with the fields of `model` followed by those of `reference`, which has only evaluate_points and write. It is
// valid as long as `comparison`, and owns neither model.
Model comparison_create_joint_model(Comparison *comparison, Model model, Model reference);
// The expression for `field` minus the reference's, in the joint model.
Expr comparison_get_difference(const Problem *problem, int field);

// Collective, after comparison_create_joint_model. `model` is the method's own, and provides the quadrature points.
// Adds "errors" to `report`, and for a time-dependent problem "times" and "by_time".
[[nodiscard]] PetscErrorCode comparison_compute_errors(MPI_Comm comm, Comparison *comparison, Model model,
                                                       const OutputGrid *output_grid, json_t *report);
// Appends the table of errors in such a report.
void comparison_describe(json_t *report, GString *text);
