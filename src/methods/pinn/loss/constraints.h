// The residuals of the -constraint statements: functions of the unknown constants and of integrals over the domain,
// which a fixed Gauss rule computes. A time-dependent problem has a set of them at each of several Chebyshev times.
#pragma once

#include "methods/pinn/ansatz/formulation.h"

// Returns constraint `index` with each integral replaced by its integrand times the volume.
Expr constraint_get_pointwise_residual(const Formulation *formulation, int index);

typedef struct ConstraintRows ConstraintRows;

// Each residual is multiplied by its scale in `block`, and by `weight`. With no networks to train, the quadrature rule
// and the times are different ones, for validation. The integrals are computed on `gpu`, unless that is nullptr.
ConstraintRows *constraint_rows_create(const Formulation *formulation, const ResidualBlock *block, double weight,
                                       const Ansatz *ansatz, NetworkRange trained, Gpu *gpu);
void constraint_rows_destroy(ConstraintRows *constraints);

int constraint_rows_get_count(const ConstraintRows *constraints);
// Stores residuals[row], and jacobian[row][weight] unless that is nullptr.
void constraint_rows_linearise(ConstraintRows *constraints, double *residuals, double *const *jacobian);
// Returns the sum of the squared residuals, and adds its gradient unless `gradient` is nullptr.
double constraint_rows_compute_loss(ConstraintRows *constraints, double *gradient);
