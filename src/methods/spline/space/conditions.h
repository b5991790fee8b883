// The terms of the least-squares problem on one window. A boundary or initial condition is imposed strongly, by basis
// recombination, if it is linear with constant coefficients. All other terms are penalised in the loss.
#pragma once

#include "methods/spline/options.h"
#include "methods/spline/space/auxiliary_fields.h"
#include "methods/spline/space/window.h"

typedef enum {
  LOSS_PART_PROBLEM,        // the equations and conditions
  LOSS_PART_STABILISATION,  // a penalty on high derivatives in cut cells, which extends a field smoothly
  LOSS_PART_SMOOTHING,      // Tikhonov regularisation of a field that only the data determine
  LOSS_PART_DATA,           // the misfit to the measurements
  LOSS_PART_COUNT
} LossPart;

typedef struct {
  Term term;         // its residual is masked to the selected part of the boundary
  int jump_order;    // positive if the residual is a periodic jump along the term's axis; see AxisPoints
  int strong_field;  // the field on which the condition is imposed strongly, or -1 if it is penalised
  int strong_index;  // among the strong conditions of that field on that side
  LossPart part;
  int part_field;  // the field that the term regularises or fits; -1 for LOSS_PART_PROBLEM
} Condition;

typedef struct {
  GArray *list;  // of Condition: equations, boundary conditions, initial or terminal conditions, and the data last
  EndConstraint (*ends)[SPLINE_MAX_AXES][2];  // [field][axis][side]
  int wrap_columns[SPLINE_MAX_AXES];          // that periodic jumps need beyond the last function
  bool penalises_time;                        // whether an initial or terminal condition is penalised
  double pin_point[SPLINE_MAX_AXES];          // at which a field with a constant null space is pinned
} Conditions;

// With `has_previous`, continuity with the previous window, which is read as FIELD_ROLE_OTHER, replaces the problem's
// initial or terminal conditions.
Conditions *conditions_create(const Problem *problem, const SplineOptions *options, const SplineWindow *window,
                              bool has_previous);
void conditions_destroy(Conditions *conditions);

// Returns the residual of `term`, masked to 0 outside the domain or the selected part of the boundary.
Expr term_get_masked_residual(const Problem *problem, const Term *term);
