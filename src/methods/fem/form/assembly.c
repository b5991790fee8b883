#include "methods/fem/form/assembly.h"

#include <math.h>

// A reaction counts as rounding error if a relative perturbation of the solution of this size changes it by more.
static constexpr double REACTION_PERTURBATION = 1e-9;

static MPI_Comm get_comm(const FemAssembly *assembly) { return PetscObjectComm((PetscObject)assembly->dof_map->dm); }

static void add_integrator(FemAssembly *assembly, const WeakIntegrand *integrands, GArray *cells, int face,
                           int quadrature_order) {
  g_ptr_array_add(assembly->integrators, integrator_create(assembly->form->problem, assembly->dof_map->mesh, integrands,
                                                           cells, face, quadrature_order));
}

// Adds one integrator for each material.
static void add_volume_integrators(FemAssembly *assembly, const WeakIntegrand *volume, int quadrature_order) {
  const WeakForm *form = assembly->form;
  int count = assembly->dof_map->mesh->cell_count;
  g_autofree bool *is_assigned = g_new0(bool, count);
  g_autofree WeakIntegrand *integrands = g_new(WeakIntegrand, form->field_count);
  for (int first = 0; first < count; first++) {
    if (is_assigned[first]) continue;
    guint64 groups = dof_map_get_cell_groups(form->problem, assembly->dof_map, first);
    g_autoptr(GArray) cells = g_array_new(false, false, sizeof(int));
    for (int cell = first; cell < count; cell++)
      if (dof_map_get_cell_groups(form->problem, assembly->dof_map, cell) == groups)
        is_assigned[cell] = true, g_array_append_val(cells, cell);
    for (int field = 0; field < form->field_count; field++)
      integrands[field] = weak_integrand_restrict(form->problem, volume[field], groups);
    add_integrator(assembly, integrands, cells, WHOLE_CELL, quadrature_order);
  }
}

static PetscErrorCode initialise_assembly(const WeakForm *form, const DofMap *dof_map, const WeakIntegrand *volume,
                                          int quadrature_order, FemAssembly *assembly) {
  *assembly =
      (FemAssembly){form, dof_map, .integrators = g_ptr_array_new_with_free_func((GDestroyNotify)integrator_destroy)};
  add_volume_integrators(assembly, volume, quadrature_order);
  PetscCall(PetscLogEventRegister("FemResidual", PETSC_OBJECT_CLASSID, &assembly->residual_event));
  PetscCall(PetscLogEventRegister("FemJacobian", PETSC_OBJECT_CLASSID, &assembly->jacobian_event));
  PetscCall(DMCreateLocalVector(dof_map->dm, &assembly->values));
  PetscCall(VecDuplicate(assembly->values, &assembly->rates));
  return VecDuplicate(assembly->values, &assembly->residual);
}

static bool is_zero_integrand(const WeakForm *form, const WeakIntegrand *integrands) {
  for (int field = 0; field < form->field_count; field++)
    if (!expr_is_zero(form->problem->graph, integrands[field].factors[0])) return false;
  return true;
}

PetscErrorCode fem_assembly_create(const WeakForm *form, const DofMap *dof_map, int quadrature_order,
                                   FemAssembly *assembly) {
  g_autoptr(GPtrArray) patches = nullptr;
  PetscCall(initialise_assembly(form, dof_map, form->volume, quadrature_order, assembly));
  PetscCall(boundary_patches_create(form, dof_map, &patches, &assembly->unmatched_term));
  for (guint i = 0; i < patches->len; i++) {
    const BoundaryPatch *patch = patches->pdata[i];
    for (int face = 0; face < FEM_MAX_FACES && !is_zero_integrand(form, patch->boundary_form->integrands); face++)
      if (patch->cells[face]->len)
        add_integrator(assembly, patch->boundary_form->integrands, patch->cells[face], face, quadrature_order);
  }
  return fem_constraints_create(form, dof_map, patches, &assembly->constraints);
}

PetscErrorCode fem_assembly_create_projection(const WeakForm *form, const DofMap *dof_map, int quadrature_order,
                                              FemAssembly *assembly) {
  Graph *graph = form->problem->graph;
  g_autofree WeakIntegrand *integrands = g_new(WeakIntegrand, form->field_count);
  for (int field = 0; field < form->field_count; field++) {
    integrands[field] = weak_integrand_create_zero(form->problem);
    integrands[field].factors[0] =
        expr_subtract(graph, expr_channel(graph, (Channel){.field = field}), form->fields[field].initial_value);
  }
  PetscCall(initialise_assembly(form, dof_map, integrands, quadrature_order, assembly));
  assembly->constraints = (FemConstraints){g_ptr_array_new(), g_new0(bool, dof_map->mesh->dof_count),
                                           g_new0(bool, dof_map->mesh->dof_count)};
  return 0;
}

PetscErrorCode fem_assembly_destroy(FemAssembly *assembly) {
  g_ptr_array_unref(assembly->integrators);
  fem_constraints_clear(&assembly->constraints);
  g_free(assembly->entries);
  PetscCall(VecDestroy(&assembly->values));
  PetscCall(VecDestroy(&assembly->rates));
  PetscCall(VecDestroy(&assembly->residual));
  return MatDestroy(&assembly->matrix);
}

// The COO entries are those of the integrators, those of the constraints, and a zero diagonal, which factorisations
// need in the sparsity pattern.
static size_t count_entries(const FemAssembly *assembly) {
  size_t count = assembly->dof_map->mesh->dof_count;
  for (guint i = 0; i < assembly->integrators->len; i++)
    count += integrator_count_entries(assembly->integrators->pdata[i]);
  for (guint i = 0; i < assembly->constraints.blocks->len; i++)
    count += ((ConstraintBlock *)assembly->constraints.blocks->pdata[i])->weights->len;
  return count;
}

// Omitted rows and columns get the index -1, which PETSc ignores.
static void list_entries(FemAssembly *assembly, const PetscInt *global, bool eliminate_dirichlet, PetscInt *rows,
                         PetscInt *columns) {
  int dof_count = assembly->dof_map->mesh->dof_count;
  g_autofree PetscInt *row_map = g_new(PetscInt, dof_count), *column_map = g_new(PetscInt, dof_count);
  size_t next = 0;
  for (int i = 0; i < dof_count; i++) {
    row_map[i] = assembly->constraints.is_replaced[i] ? -1 : global[i];
    column_map[i] = eliminate_dirichlet && assembly->constraints.is_prescribed[i] ? -1 : global[i];
  }
  for (guint i = 0; i < assembly->integrators->len; i++) {
    integrator_list_entries(assembly->integrators->pdata[i], row_map, column_map, rows + next, columns + next);
    next += integrator_count_entries(assembly->integrators->pdata[i]);
  }
  for (guint i = 0; i < assembly->constraints.blocks->len; i++) {
    const ConstraintBlock *block = assembly->constraints.blocks->pdata[i];
    for (guint k = 0; k < block->weights->len; k++, next++) {
      rows[next] = global[g_array_index(block->rows, int, k / block->row_width)];
      columns[next] = global[g_array_index(block->columns, int, k)];
      assembly->entries[next] = g_array_index(block->weights, double, k);
    }
  }
  for (int i = 0; i < dof_count; i++, next++) rows[next] = columns[next] = global[i];
}

PetscErrorCode fem_assembly_create_matrix(FemAssembly *assembly, bool eliminate_dirichlet) {
  size_t count = count_entries(assembly);
  g_autofree PetscInt *rows = g_new(PetscInt, count), *columns = g_new(PetscInt, count);
  ISLocalToGlobalMapping mapping;
  PetscSection section;
  const PetscInt *global;
  PetscInt owned_count;
  assembly->entries = g_new0(double, count);
  PetscCall(DMGetLocalToGlobalMapping(assembly->dof_map->dm, &mapping));
  PetscCall(ISLocalToGlobalMappingGetIndices(mapping, &global));
  list_entries(assembly, global, eliminate_dirichlet, rows, columns);
  PetscCall(ISLocalToGlobalMappingRestoreIndices(mapping, &global));
  PetscCall(DMGetGlobalSection(assembly->dof_map->dm, &section));
  PetscCall(PetscSectionGetConstrainedStorageSize(section, &owned_count));
  PetscCall(MatCreate(get_comm(assembly), &assembly->matrix));
  PetscCall(MatSetSizes(assembly->matrix, owned_count, owned_count, PETSC_DETERMINE, PETSC_DETERMINE));
  PetscCall(MatSetType(assembly->matrix, MATAIJ));
  return MatSetPreallocationCOO(assembly->matrix, (PetscCount)count, rows, columns);
}

// Scatters u and u_t to local arrays. The solver's time runs forwards, so u_t changes sign in a backward problem.
static PetscErrorCode get_local_state(FemAssembly *assembly, double time, Vec values, Vec rates, double shift,
                                      AssemblyState *state) {
  *state = (AssemblyState){time, shift, .step = assembly->step};
  PetscCall(DMGlobalToLocal(assembly->dof_map->dm, values, INSERT_VALUES, assembly->values));
  if (rates) PetscCall(DMGlobalToLocal(assembly->dof_map->dm, rates, INSERT_VALUES, assembly->rates));
  if (rates && assembly->form->backwards) {
    PetscCall(VecScale(assembly->rates, -1));
    state->shift = -shift;
  }
  PetscCall(VecGetArrayRead(assembly->values, &state->values));
  return VecGetArrayRead(assembly->rates, &state->rates);
}

static PetscErrorCode restore_local_state(FemAssembly *assembly, AssemblyState *state) {
  PetscCall(VecRestoreArrayRead(assembly->values, &state->values));
  return VecRestoreArrayRead(assembly->rates, &state->rates);
}

static void apply_constraints(const FemAssembly *assembly, const AssemblyState *state, double *residual) {
  const FemConstraints *constraints = &assembly->constraints;
  for (int i = 0; i < assembly->dof_map->mesh->dof_count; i++)
    residual[i] = constraints->is_replaced[i] ? 0 : residual[i];
  for (guint i = 0; i < constraints->blocks->len; i++) {
    const ConstraintBlock *block = constraints->blocks->pdata[i];
    const int *rows = (int *)block->rows->data, *columns = (int *)block->columns->data;
    g_autofree double *targets = g_new(double, block->rows->len);
    constraint_block_evaluate_targets(block, assembly->form->problem, state->time, targets);
    for (guint k = 0; k < block->rows->len; k++) residual[rows[k]] = -targets[k];
    for (guint k = 0; k < block->weights->len; k++)
      residual[rows[k / block->row_width]] += g_array_index(block->weights, double, k) * state->values[columns[k]];
  }
}

typedef enum { WITH_INTEGRALS = 1, WITH_CONSTRAINTS = 2 } ResidualParts;

static PetscErrorCode assemble_residual(FemAssembly *assembly, int parts, double time, Vec values, Vec rates,
                                        Vec residual) {
  AssemblyState state;
  double *local;
  PetscCall(get_local_state(assembly, time, values, rates, 0, &state));
  PetscCall(VecZeroEntries(assembly->residual));
  PetscCall(VecGetArray(assembly->residual, &local));
  for (guint i = 0; (parts & WITH_INTEGRALS) && i < assembly->integrators->len; i++)
    integrator_add_residual(assembly->integrators->pdata[i], &state, local);
  if (parts & WITH_CONSTRAINTS) apply_constraints(assembly, &state, local);
  PetscCall(VecRestoreArray(assembly->residual, &local));
  PetscCall(restore_local_state(assembly, &state));
  PetscCall(VecZeroEntries(residual));
  return DMLocalToGlobal(assembly->dof_map->dm, assembly->residual, ADD_VALUES, residual);
}

PetscErrorCode fem_assembly_evaluate_residual(FemAssembly *assembly, double time, Vec values, Vec rates, Vec residual) {
  PetscCall(PetscLogEventBegin(assembly->residual_event, 0, 0, 0, 0));
  PetscCall(assemble_residual(assembly, WITH_INTEGRALS | WITH_CONSTRAINTS, time, values, rates, residual));
  PetscCall(PetscLogEventEnd(assembly->residual_event, 0, 0, 0, 0));
  return 0;
}

PetscErrorCode fem_assembly_evaluate_jacobian(FemAssembly *assembly, double time, Vec values, Vec rates, double shift) {
  AssemblyState state;
  double *entries = assembly->entries;
  PetscCall(PetscLogEventBegin(assembly->jacobian_event, 0, 0, 0, 0));
  PetscCall(get_local_state(assembly, time, values, rates, shift, &state));
  for (guint i = 0; i < assembly->integrators->len; i++) {
    integrator_evaluate_jacobian(assembly->integrators->pdata[i], &state, entries);
    entries += integrator_count_entries(assembly->integrators->pdata[i]);
  }
  PetscCall(restore_local_state(assembly, &state));
  PetscCall(MatSetValuesCOO(assembly->matrix, assembly->entries, INSERT_VALUES));
  PetscCall(PetscLogEventEnd(assembly->jacobian_event, 0, 0, 0, 0));
  return 0;
}

PetscErrorCode fem_assembly_impose_dirichlet(FemAssembly *assembly, double time, Vec values) {
  DM dm = assembly->dof_map->dm;
  Vec violation;
  double *local;
  const double *violations;
  PetscCall(DMGetGlobalVector(dm, &violation));
  PetscCall(assemble_residual(assembly, WITH_CONSTRAINTS, time, values, nullptr, violation));
  PetscCall(DMGlobalToLocal(dm, violation, INSERT_VALUES, assembly->residual));
  PetscCall(DMRestoreGlobalVector(dm, &violation));
  PetscCall(VecGetArray(assembly->values, &local));
  PetscCall(VecGetArrayRead(assembly->residual, &violations));
  for (int i = 0; i < assembly->dof_map->mesh->dof_count; i++)
    local[i] -= assembly->constraints.is_prescribed[i] ? violations[i] : 0;
  PetscCall(VecRestoreArrayRead(assembly->residual, &violations));
  PetscCall(VecRestoreArray(assembly->values, &local));
  return DMLocalToGlobal(dm, assembly->values, INSERT_VALUES, values);
}

static PetscErrorCode measure_replaced_residual(FemAssembly *assembly, Vec residual, double *largest) {
  const double *local;
  PetscCall(DMGlobalToLocal(assembly->dof_map->dm, residual, INSERT_VALUES, assembly->residual));
  PetscCall(VecGetArrayRead(assembly->residual, &local));
  *largest = 0;
  for (guint i = 0; i < assembly->constraints.blocks->len; i++) {
    const ConstraintBlock *block = assembly->constraints.blocks->pdata[i];
    if (block->point_condition) *largest = fmax(*largest, fabs(local[g_array_index(block->rows, int, 0)]));
  }
  PetscCall(VecRestoreArrayRead(assembly->residual, &local));
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, largest, 1, MPI_DOUBLE, MPI_MAX, get_comm(assembly)));
  return 0;
}

PetscErrorCode fem_assembly_measure_reaction(FemAssembly *assembly, double time, Vec values, Vec rates,
                                             double *reaction) {
  Vec *work;
  double solution_norm, noise = 0;
  *reaction = 0;
  if (assembly->form->point_conditions->len == 0) return 0;
  PetscCall(VecDuplicateVecs(values, 3, &work));
  PetscCall(assemble_residual(assembly, WITH_INTEGRALS, time, values, rates, work[0]));
  PetscCall(measure_replaced_residual(assembly, work[0], reaction));
  PetscCall(VecNorm(values, NORM_INFINITY, &solution_norm));
  PetscCall(VecSetRandom(work[1], nullptr));
  PetscCall(VecAYPX(work[1], REACTION_PERTURBATION * solution_norm, values));
  PetscCall(assemble_residual(assembly, WITH_INTEGRALS, time, work[1], rates, work[2]));
  PetscCall(VecAXPY(work[2], -1, work[0]));
  PetscCall(measure_replaced_residual(assembly, work[2], &noise));
  if (*reaction <= noise) *reaction = 0;
  return VecDestroyVecs(3, &work);
}
