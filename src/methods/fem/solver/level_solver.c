#include "methods/fem/solver/level_solver.h"

#include <math.h>

#include "methods/fem/solver/newton.h"
#include "methods/fem/solver/time_stepping.h"

static PetscErrorCode create_equations(const WeakForm *form, const MeshSpec *spec, int degree, int quadrature_order,
                                       LevelState *state) {
  g_autofree int *degrees = g_new(int, form->field_count);
  for (int field = 0; field < form->field_count; field++) degrees[field] = degree - form->fields[field].is_pressure;
  PetscCall(dof_map_create(state->comm, form->problem, spec, form->field_count, degrees, &state->dof_map));
  PetscCall(fem_assembly_create(form, &state->dof_map, quadrature_order, &state->assembly));
  return DMCreateGlobalVector(state->dof_map.dm, &state->values);
}

static PetscErrorCode destroy_equations(LevelState *state) {
  g_free(state->model_dofs);
  PetscCall(VecDestroy(&state->values));
  PetscCall(fem_assembly_destroy(&state->assembly));
  return dof_map_destroy(&state->dof_map);
}

// Returns the Gauss points per axis that integrate the mass matrix exactly, or for a nonlinear problem a quadratic
// term.
static int choose_quadrature_order(const WeakForm *form, int degree) {
  return form->linear ? degree + 1 : (3 * degree + 2) / 2;
}

PetscErrorCode level_solver_solve(MPI_Comm comm, const FemSolveInputs *inputs) {
  const WeakForm *form = inputs->options->form;
  const FemDiscretisation *discretisation = inputs->discretisation;
  FemModel *model = inputs->model;
  LevelState state = {.comm = comm, .inputs = inputs};
  PetscInt size;
  model->quadrature_order = choose_quadrature_order(form, discretisation->degree);
  PetscCall(create_equations(form, &discretisation->spec, discretisation->degree, model->quadrature_order, &state));
  PetscCall(VecGetSize(state.values, &size));
  const Term *unmatched = state.assembly.unmatched_term;
  *inputs->statistics = (FemStatistics){.unknowns = size,
                                        .iterations = inputs->statistics->iterations,
                                        .steps = inputs->statistics->steps,
                                        .residual = NAN,
                                        .unmatched_term = unmatched ? (int)(unmatched - form->problem->terms) : -1};
  model->resolution = (int)ceil(pow((double)size / form->field_count, 1.0 / form->problem->space_count));
  level_state_create_model_mesh(&state);
  PetscCall(form->problem->time_axis < 0 ? fem_newton_solve(&state) : time_stepping_solve(&state));
  return destroy_equations(&state);
}

PetscErrorCode level_solver_check_options(const FemOptions *options) {
  MPI_Comm comm = options->context.comm;
  SNES snes = nullptr;
  TS ts = nullptr;
  PetscCall(options->context.problem->time_axis < 0 ? fem_newton_create_snes(comm, options, false, nullptr, &snes)
                                                    : time_stepping_create_ts(comm, options, nullptr, &ts));
  PetscCall(SNESDestroy(&snes));
  return TSDestroy(&ts);
}

// Degree 2 is the lowest that Taylor-Hood elements allow. A box may have faces for a condition only once it is refined.
PetscErrorCode level_solver_check_equations(const FemOptions *options, const MeshSpec *spec) {
  LevelState state = {.comm = PETSC_COMM_SELF};
  PetscCall(create_equations(options->form, spec, 2, 1, &state));
  const Term *unmatched = spec->mesh ? state.assembly.unmatched_term : nullptr;
  PetscCall(destroy_equations(&state));
  PetscCheck(!unmatched, PETSC_COMM_SELF, PETSC_ERR_USER_INPUT, "%s: this selects no face on the boundary of the mesh",
             unmatched->origin);
  return 0;
}
