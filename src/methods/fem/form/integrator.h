// Element residuals and exact element Jacobians (element stiffness and mass matrices) of one integral of the weak form,
// over a set of this rank's cells or over the same reference face of each.
#pragma once

#include <petscsys.h>

#include "methods/fem/form/weak_form.h"
#include "methods/fem/space/local_mesh.h"

typedef struct FormIntegrator FormIntegrator;

typedef struct {
  double time, shift, step;      // `shift` and `step` are the values of SYMBOL_SHIFT and SYMBOL_STEP
  const double *values, *rates;  // the local vectors u and u_t; a steady problem does not read `rates`
} AssemblyState;

// `cells` is an array of int, `face` may be WHOLE_CELL, and `quadrature_order` is the number of Gauss points per axis.
FormIntegrator *integrator_create(const Problem *problem, const LocalMesh *mesh, const WeakIntegrand *integrands,
                                  GArray *cells, int face, int quadrature_order);
void integrator_destroy(FormIntegrator *integrator);

// Adds the integral to residual[dof_count].
void integrator_add_residual(FormIntegrator *integrator, const AssemblyState *state, double *residual);

// The Jacobian d/du + shift d/du_t is in coordinate (COO) format, in which repeated entries are summed.
size_t integrator_count_entries(const FormIntegrator *integrator);
// Fills the COO indices. row_map[dof_count] and column_map[dof_count] give the global indices of the local DOFs.
void integrator_list_entries(const FormIntegrator *integrator, const PetscInt *row_map, const PetscInt *column_map,
                             PetscInt *rows, PetscInt *columns);
void integrator_evaluate_jacobian(FormIntegrator *integrator, const AssemblyState *state, double *entries);
