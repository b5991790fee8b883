// The Galerkin weak form of a Problem, reduced to a system of first order in time.
//
// Its fields are the problem's, then one for each time derivative below the highest: u_tt = f has u and u_t. Each field
// has one equation, tested with its own basis. Expressions use the fields' values and gradients, and at most one time
// derivative of either.
#pragma once

#include "methods/fem/form/symbolic.h"

// The factors that multiply the test function, and then each of its space derivatives.
typedef struct {
  Expr factors[1 + FEM_MAX_DIMENSION];
} WeakIntegrand;

typedef struct {
  int source, order;             // this field is time derivative `order` of the problem's field `source`
  int next;                      // the field that is its time derivative, or -1
  bool algebraic;                // no time derivative of it appears
  bool is_pressure;              // a Lagrange multiplier, whose element is one degree lower (Taylor-Hood)
  bool diffusive;                // some flux depends on its gradient
  Expr flux[FEM_MAX_DIMENSION];  // of its equation, in the channels of the problem
  Expr initial_value;            // the initial or terminal data, or the initial guess of an algebraic field
} WeakField;

// A -point condition: a value or a first space derivative at `position` equals `target`, a function of time.
typedef struct {
  Channel channel;
  Expr target;
  double position[FEM_MAX_DIMENSION];
  const char *origin;  // of the statement; nullptr for the condition that removes a field's constant null space
} PointCondition;

typedef struct {
  const Problem *problem;
  int field_count;
  WeakField *fields;
  WeakIntegrand *volume;     // [field_count]
  GArray *point_conditions;  // of PointCondition
  bool backwards;            // integrated from terminal data
  bool linear;
} WeakForm;

// Returns nullptr and sets `error` if the problem has no supported weak form. With `semi_implicit`, nonlinear source
// terms are evaluated at the start of an Euler step of length SYMBOL_STEP.
WeakForm *weak_form_create(const Problem *problem, bool semi_implicit, Error *error);
void weak_form_destroy(WeakForm *form);

// Sets `error` to say that `term` is unsupported because of `cause`, and returns false.
bool weak_form_reject(Error *error, const Term *term, const char *cause);
// Rewrites an expression from the problem's channels to those of the first-order system.
Expr weak_form_reduce_order(const WeakForm *form, Expr e);

WeakIntegrand weak_integrand_create_zero(const Problem *problem);
// Specialises an integrand to the cells whose physical groups are exactly the bit mask `groups`.
WeakIntegrand weak_integrand_restrict(const Problem *problem, WeakIntegrand integrand, guint64 groups);
