// The natural (Neumann, Robin) and essential (Dirichlet) boundary conditions of a weak form on one boundary patch.
#pragma once

#include "methods/fem/form/weak_form.h"

// At each node of the patch, `field` = `value` replaces the equation of the field `row`.
typedef struct {
  int field, row;
  Expr value;
  int term;  // its index in the problem; where two conditions share a node, the lower index applies
} EssentialCondition;

typedef struct {
  WeakIntegrand *integrands;     // [field_count] of the boundary integral
  GArray *essential_conditions;  // of EssentialCondition
  bool *unconstrained;           // [field_count] whether no condition on the patch affects the field's equation
} BoundaryForm;

// `terms` is an array of int: the conditions that hold on the patch. normal[dimension] has constants or symbols.
// Returns nullptr and sets `error` if a condition is unsupported.
BoundaryForm *boundary_form_create(const WeakForm *form, const GArray *terms, const Expr *normal, Error *error);
// Specialises the form to cells in the physical `groups`. On the axis of revolution, the boundary integral vanishes.
void boundary_form_restrict(BoundaryForm *boundary_form, const WeakForm *form, guint64 groups, bool on_axis);
void boundary_form_destroy(BoundaryForm *boundary_form);
