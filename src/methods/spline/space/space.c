#include "methods/spline/space/space.h"

bool space_is_free(const SplineSpace *space, int field, const int multi_index[]) {
  for (int axis = 0; axis < space->window->axis_count; axis++) {
    const EndConstraint *ends = space->halo.ends[field][axis];
    if (multi_index[axis] < ends[0].fixed_count ||
        multi_index[axis] >= space->window->bases[axis].size - ends[1].fixed_count)
      return false;
  }
  return true;
}

static PetscErrorCode create_free_mask(SplineSpace *space, int rank) {
  const SplineWindow *window = space->window;
  int64_t first = window_get_first_owned(window, rank), count = window_count_owned(window, rank);
  double *mask;
  PetscFunctionBeginUser;
  PetscCall(VecCreate(space->comm, &space->free_mask));
  PetscCall(VecSetSizes(space->free_mask, (PetscInt)count, (PetscInt)window_count_coefficients(window)));
  PetscCall(VecSetBlockSize(space->free_mask, window->field_count));
  PetscCall(VecSetType(space->free_mask, VECSTANDARD));
  PetscCall(VecGetArrayWrite(space->free_mask, &mask));
  for (int64_t i = 0; i < count; i += window->field_count) {
    int multi_index[SPLINE_MAX_AXES];
    window_unravel_index(window, first + i, multi_index);
    for (int field = 0; field < window->field_count; field++)
      mask[i + field] = space_is_free(space, field, multi_index);
  }
  PetscCall(VecRestoreArrayWrite(space->free_mask, &mask));
  PetscFunctionReturn(0);
}

PetscErrorCode space_create(MPI_Comm comm, const SplineMesh *mesh, const SplineWindow *window, Conditions *conditions,
                            double *global_scalars, SplineSpace **result) {
  int rank;
  SplineSpace *space = *result = g_new(SplineSpace, 1);
  PetscFunctionBeginUser;
  *space = (SplineSpace){comm, mesh->problem, mesh->options, .conditions = conditions};
  PetscCallMPI(MPI_Comm_rank(comm, &rank));
  SplineQuadrature *quadrature = &space->quadrature;
  for (int axis = 0; axis < window->axis_count; axis++)
    quadrature->points[axis] = spline_mesh_create_points(mesh, window, axis);
  quadrature->global_scalars = global_scalars;
  quadrature_partition(quadrature, comm, mesh->problem, window);
  auxiliary_fields_add_cut_cells(quadrature->patch.auxiliary_fields, mesh->problem, &quadrature->patch, window->bases);
  PetscCall(halo_create(comm, window, &quadrature->patch, quadrature->bounds, conditions->wrap_columns, &space->halo));
  space->window = space->halo.window;
  space->halo.ends = g_memdup2(conditions->ends, window->field_count * sizeof *conditions->ends);
  space->inputs[FIELD_ROLE_STATE] = (GhostedArray){&space->halo, halo_allocate_array(&space->halo)};
  space->inputs[FIELD_ROLE_DIRECTION] = (GhostedArray){&space->halo, halo_allocate_array(&space->halo)};
  space->output = (GhostedArray){&space->halo, halo_allocate_array(&space->halo)};
  PetscCall(create_free_mask(space, rank));
  PetscFunctionReturn(0);
}

PetscErrorCode space_destroy(SplineSpace **owner) {
  SplineSpace *space = g_steal_pointer(owner);
  PetscFunctionBeginUser;
  if (!space) PetscFunctionReturn(0);
  for (int role = 0; role < FIELD_ROLE_COUNT; role++) g_aligned_free(space->inputs[role].array);
  g_aligned_free(space->output.array);
  PetscCall(space_free_pencils(space));
  g_free((void *)space->halo.ends);
  PetscCall(halo_destroy(&space->halo));
  PetscCall(halo_destroy(&space->other_halo));
  PetscCall(VecDestroy(&space->free_mask));
  quadrature_destroy(&space->quadrature);
  conditions_destroy(space->conditions);
  g_free(space);
  PetscFunctionReturn(0);
}

static void replace_basis(SplineWindow *window, const SplineWindow *source, int axis) {
  basis_destroy(&window->bases[axis]);
  window->bases[axis] = basis_copy(&source->bases[axis]);
}

void space_shift(SplineSpace *space, const SplineWindow *window) {
  int time = space->problem->time_axis;
  quadrature_shift(&space->quadrature, time,
                   basis_get_endpoint(&window->bases[time], 0) - basis_get_endpoint(&space->window->bases[time], 0));
  replace_basis(space->halo.window, window, time);
}

bool space_can_reuse_other(const SplineSpace *space, const SplineWindow *other) {
  return space->other_halo.window && window_is_congruent(space->other_halo.window, other);
}

PetscErrorCode space_gather_other(SplineSpace *space, const SplineWindow *other) {
  GhostedArray *input = &space->inputs[FIELD_ROLE_OTHER];
  PetscFunctionBeginUser;
  if (space_can_reuse_other(space, other)) {
    replace_basis(space->other_halo.window, other, other->axis_count - 1);
  } else {
    PetscCall(halo_destroy(&space->other_halo));
    PetscCall(halo_create(space->comm, other, &space->quadrature.patch, space->quadrature.bounds, nullptr,
                          &space->other_halo));
    g_aligned_free(input->array);
    *input = (GhostedArray){&space->other_halo, halo_allocate_array(&space->other_halo)};
  }
  PetscCall(window_gather(space->other_halo.sf, other->coefficients, input->array));
  PetscFunctionReturn(0);
}

GridPatch space_get_condition_patch(SplineSpace *space, const Condition *condition) {
  if (condition->part == LOSS_PART_DATA)
    return quadrature_get_data_patch(&space->quadrature, space->problem, space->window);
  return quadrature_get_term_patch(&space->quadrature, space->problem, space->window, &condition->term,
                                   condition->jump_order);
}

TensorOperator *space_create_operator(SplineSpace *space, const GridPatch *patch, const GArray *outputs,
                                      int integrand_count, const Expr *integrands) {
  return halo_create_operator(space->problem->graph, patch, space->inputs, nullptr, outputs, integrand_count,
                              integrands);
}

PetscErrorCode space_gather(SplineSpace *space, FieldRole role, Vec x) {
  const double *owned;
  PetscFunctionBeginUser;
  PetscCall(VecGetArrayRead(x, &owned));
  PetscCall(window_gather(space->halo.sf, owned, space->inputs[role].array));
  PetscCall(VecRestoreArrayRead(x, &owned));
  PetscFunctionReturn(0);
}

PetscErrorCode space_reduce_output(SplineSpace *space, Vec sum) {
  double *owned;
  PetscFunctionBeginUser;
  PetscCall(VecZeroEntries(sum));
  PetscCall(VecGetArray(sum, &owned));
  PetscCall(window_reduce(space->halo.sf, space->output.array, owned, MPI_SUM));
  PetscCall(VecRestoreArray(sum, &owned));
  PetscCall(PetscArrayzero(space->output.array, halo_get_length(&space->halo)));
  PetscFunctionReturn(0);
}

PetscErrorCode space_reduce_free_output(SplineSpace *space, Vec sum) {
  PetscFunctionBeginUser;
  PetscCall(space_reduce_output(space, sum));
  PetscCall(VecPointwiseMult(sum, sum, space->free_mask));
  PetscFunctionReturn(0);
}

static PetscErrorCode create_pencils(SplineSpace *space, int axis) {
  const SplineWindow *window = space->window;
  Pencils *pencils = &space->pencils[axis];
  int rank, size = window->bases[axis].size;
  PetscFunctionBeginUser;
  PetscCallMPI(MPI_Comm_rank(space->comm, &rank));
  int64_t line_count = window_count_nodes(window) / size, stride = 1;
  for (int later = axis + 1; later < window->axis_count; later++) stride *= window->bases[later].size;
  pencils->first = line_count * rank / window->owner_count;
  pencils->count = line_count * (rank + 1) / window->owner_count - pencils->first;
  size_t count = window->field_count * pencils->count * size, max_count = count;
  g_autofree PetscInt *indices = g_new(PetscInt, count);
  PetscInt *index = indices;
  for (int field = 0; field < window->field_count; field++)
    for (int64_t line = pencils->first; line < pencils->first + pencils->count; line++)
      for (int64_t i = 0, start = line / stride * stride * size + line % stride; i < size; i++)
        *index++ = (PetscInt)((start + i * stride) * window->field_count + field);
  PetscCall(window_create_sf(space->comm, window, count, indices, &pencils->sf));
  for (int other_axis = 0; other_axis < window->axis_count; other_axis++)
    max_count =
        MAX(max_count, (size_t)window->field_count * space->pencils[other_axis].count * window->bases[other_axis].size);
  space->pencil_buffer = g_renew(double, space->pencil_buffer, max_count + 1);
  PetscFunctionReturn(0);
}

PetscErrorCode space_get_pencils(SplineSpace *space, int axis, const Pencils **pencils) {
  *pencils = &space->pencils[axis];
  return (*pencils)->sf ? 0 : create_pencils(space, axis);
}

PetscErrorCode space_free_pencils(SplineSpace *space) {
  PetscFunctionBeginUser;
  for (int axis = 0; axis < SPLINE_MAX_AXES; axis++) PetscCall(PetscSFDestroy(&space->pencils[axis].sf));
  g_clear_pointer(&space->pencil_buffer, g_free);
  PetscFunctionReturn(0);
}

PetscErrorCode space_apply_along_axis(SplineSpace *space, int axis, PencilFunction apply, void *data, Vec x) {
  const Pencils *pencils;
  double *owned;
  PetscFunctionBeginUser;
  PetscCall(space_get_pencils(space, axis, &pencils));
  PetscCall(VecGetArray(x, &owned));
  PetscCall(window_gather(pencils->sf, owned, space->pencil_buffer));
  for (int field = 0; field < space->window->field_count && pencils->count; field++)
    PetscCall(apply(data, axis, field, pencils,
                    space->pencil_buffer + field * pencils->count * space->window->bases[axis].size));
  PetscCall(window_reduce(pencils->sf, space->pencil_buffer, owned, MPI_REPLACE));
  PetscCall(VecRestoreArray(x, &owned));
  PetscFunctionReturn(0);
}

static PetscErrorCode expand_lines(void *data, int axis, int field, const Pencils *pencils, double *lines) {
  const SplineSpace *space = data;
  const Basis *basis = &space->window->bases[axis];
  for (int64_t line = 0; line < pencils->count; line++)
    end_constraints_expand_coefficients(space->halo.ends[field][axis], basis, lines + line * basis->size);
  return 0;
}

PetscErrorCode space_export_window(SplineSpace *space, Vec x, SplineWindow **window) {
  Vec expanded;
  PetscInt count;
  PetscFunctionBeginUser;
  *window = window_copy_bases(space->window);
  PetscCall(VecGetLocalSize(x, &count));
  (*window)->coefficients = g_new(double, count + 1);
  PetscCall(VecDuplicate(x, &expanded));
  PetscCall(VecPlaceArray(expanded, (*window)->coefficients));
  PetscCall(VecCopy(x, expanded));
  for (int axis = 0; axis < space->window->axis_count; axis++) {
    bool is_recombined = false;
    for (int field = 0; field < space->window->field_count; field++)
      is_recombined |= end_constraints_need_recombination(space->halo.ends[field][axis]);
    if (is_recombined) PetscCall(space_apply_along_axis(space, axis, expand_lines, space, expanded));
  }
  PetscCall(VecResetArray(expanded));
  PetscCall(VecDestroy(&expanded));
  PetscFunctionReturn(0);
}

PetscErrorCode space_find_nonfinite(const SplineSpace *space, const TensorOperator *op, int *integrand,
                                    GString *location) {
  struct {
    double point[SPLINE_MAX_AXES];
    int integrand;
  } nonfinite = {};
  PetscFunctionBeginUser;
  nonfinite.integrand = tensor_operator_get_nonfinite(op, nonfinite.point);
  bool found = nonfinite.integrand >= 0;
  PetscCall(broadcast_from_first_rank(space->comm, &found, &nonfinite, sizeof nonfinite));
  if (found) problem_append_coordinates(space->problem, space->problem->axis_count, nonfinite.point, location);
  *integrand = nonfinite.integrand;
  PetscFunctionReturn(0);
}
