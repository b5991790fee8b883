// Global assembly of the semi-discrete equations F(t, u, u_t) = 0 and of their Jacobian, which combines the stiffness
// and mass matrices. Every call is collective.
#pragma once

#include "methods/fem/form/constraints.h"
#include "methods/fem/form/integrator.h"

typedef struct {
  const WeakForm *form;
  const DofMap *dof_map;
  GPtrArray *integrators;
  FemConstraints constraints;
  const Term *unmatched_term;  // a boundary condition that selects no face of this mesh, or nullptr
  Mat matrix;
  double *entries;              // of `matrix`, in COO order
  Vec values, rates, residual;  // local work vectors
  double step;                  // the value of SYMBOL_STEP
  PetscLogEvent residual_event, jacobian_event;
} FemAssembly;

// `quadrature_order` is the number of Gauss points per axis. The matrix is created separately.
[[nodiscard]] PetscErrorCode fem_assembly_create(const WeakForm *form, const DofMap *dof_map, int quadrature_order,
                                                 FemAssembly *assembly);
// Creates the equations of the L2 projection of each field's initial value, without boundary conditions.
[[nodiscard]] PetscErrorCode fem_assembly_create_projection(const WeakForm *form, const DofMap *dof_map,
                                                            int quadrature_order, FemAssembly *assembly);
[[nodiscard]] PetscErrorCode fem_assembly_destroy(FemAssembly *assembly);

// With `eliminate_dirichlet`, the columns of prescribed DOFs are omitted, which keeps a symmetric form symmetric.
// Newton's method must then start from values that fem_assembly_impose_dirichlet has set.
[[nodiscard]] PetscErrorCode fem_assembly_create_matrix(FemAssembly *assembly, bool eliminate_dirichlet);
[[nodiscard]] PetscErrorCode fem_assembly_impose_dirichlet(FemAssembly *assembly, double time, Vec values);

// `rates` is u_t, or nullptr for a steady problem. The Jacobian is dF/du + shift dF/du_t.
[[nodiscard]] PetscErrorCode fem_assembly_evaluate_residual(FemAssembly *assembly, double time, Vec values, Vec rates,
                                                            Vec residual);
[[nodiscard]] PetscErrorCode fem_assembly_evaluate_jacobian(FemAssembly *assembly, double time, Vec values, Vec rates,
                                                            double shift);

// Sets `reaction` to the largest residual of the equations that -point conditions replace, or to 0 if that is at the
// level of rounding. A reaction that persists under refinement means that a compatibility condition is violated.
[[nodiscard]] PetscErrorCode fem_assembly_measure_reaction(FemAssembly *assembly, double time, Vec values, Vec rates,
                                                           double *reaction);
