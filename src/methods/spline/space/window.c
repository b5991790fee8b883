#define _DEFAULT_SOURCE  // for madvise
#include "methods/spline/space/window.h"

#include <sys/mman.h>

SplineWindow *window_create(const Problem *problem, int owner_count) {
  return g_memdup2(&(SplineWindow){problem->axis_count, problem->field_count, .owner_count = owner_count},
                   sizeof(SplineWindow));
}

SplineWindow *window_copy_bases(const SplineWindow *window) {
  SplineWindow *copy = g_memdup2(window, sizeof *window);
  for (int axis = 0; axis < window->axis_count; axis++) copy->bases[axis] = basis_copy(&window->bases[axis]);
  copy->coefficients = nullptr, copy->mapping = nullptr;
  memset(copy->wavenumbers, 0, sizeof copy->wavenumbers);
  return copy;
}

void window_destroy(void *data) {
  SplineWindow *window = data;
  if (!window) return;
  for (int axis = 0; axis < window->axis_count; axis++)
    basis_destroy(&window->bases[axis]), g_free(window->wavenumbers[axis]);
  if (window->mapping)
    g_bytes_unref(window->mapping);
  else
    g_free(window->coefficients);
  g_free(window);
}

bool window_is_congruent(const SplineWindow *a, const SplineWindow *b) {
  for (int axis = 0; axis < a->axis_count; axis++)
    if (!basis_is_congruent(&a->bases[axis], &b->bases[axis])) return false;
  return a->owner_count == b->owner_count;
}

void window_release_pages(const SplineWindow *window) {
  if (window->mapping)
    madvise((void *)g_bytes_get_data(window->mapping, nullptr), g_bytes_get_size(window->mapping), MADV_DONTNEED);
}

int64_t window_count_nodes(const SplineWindow *window) {
  int64_t node_count = 1;
  for (int axis = 0; axis < window->axis_count; axis++) node_count *= window->bases[axis].size;
  return node_count;
}

int64_t window_count_coefficients(const SplineWindow *window) {
  return window_count_nodes(window) * window->field_count;
}

int64_t window_get_first_owned(const SplineWindow *window, int rank) {
  return window_count_nodes(window) * MIN(rank, window->owner_count) / window->owner_count * window->field_count;
}

int64_t window_count_owned(const SplineWindow *window, int rank) {
  return window_get_first_owned(window, rank + 1) - window_get_first_owned(window, rank);
}

int window_unravel_index(const SplineWindow *window, int64_t index, int multi_index[]) {
  int64_t node_index = index / window->field_count;
  for (int axis = window->axis_count - 1; axis >= 0; node_index /= window->bases[axis--].size)
    multi_index[axis] = (int)(node_index % window->bases[axis].size);
  return (int)(index % window->field_count);
}

PetscErrorCode window_create_sf(MPI_Comm comm, const SplineWindow *window, size_t count, const PetscInt *indices,
                                PetscSF *sf) {
  int rank, owner = 0;
  PetscInt *leaves, leaf_count = 0;
  PetscSFNode *roots;
  PetscFunctionBeginUser;
  PetscCallMPI(MPI_Comm_rank(comm, &rank));
  PetscCall(PetscMalloc1(count, &leaves));
  PetscCall(PetscMalloc1(count, &roots));
  int64_t node_count = window_count_nodes(window), first = 0, end = 0;
  for (size_t i = 0; i < count; i++) {
    if (indices[i] < 0) continue;
    if (indices[i] < first || indices[i] >= end) {
      owner = (int)(((int64_t)(indices[i] / window->field_count + 1) * window->owner_count - 1) / node_count);
      first = window_get_first_owned(window, owner), end = window_get_first_owned(window, owner + 1);
    }
    leaves[leaf_count] = (PetscInt)i;
    roots[leaf_count++] = (PetscSFNode){owner, (PetscInt)(indices[i] - first)};
  }
  PetscCall(PetscSFCreate(comm, sf));
  PetscCall(PetscSFSetGraph(*sf, (PetscInt)window_count_owned(window, rank), leaf_count, leaves, PETSC_OWN_POINTER,
                            roots, PETSC_OWN_POINTER));
  PetscFunctionReturn(0);
}

PetscErrorCode window_gather(PetscSF sf, const double *owned, double *leaves) {
  PetscFunctionBeginUser;
  PetscCall(PetscSFBcastBegin(sf, MPI_DOUBLE, owned, leaves, MPI_REPLACE));
  PetscCall(PetscSFBcastEnd(sf, MPI_DOUBLE, owned, leaves, MPI_REPLACE));
  PetscFunctionReturn(0);
}

PetscErrorCode window_reduce(PetscSF sf, const double *leaves, double *owned, MPI_Op operation) {
  PetscFunctionBeginUser;
  PetscCall(PetscSFReduceBegin(sf, MPI_DOUBLE, leaves, owned, operation));
  PetscCall(PetscSFReduceEnd(sf, MPI_DOUBLE, leaves, owned, operation));
  PetscFunctionReturn(0);
}

PetscErrorCode halo_create(MPI_Comm comm, const SplineWindow *window, const GridPatch *patch, const double bounds[][2],
                           const int wrap_columns[], Halo *halo) {
  PetscFunctionBeginUser;
  *halo = (Halo){.window = window_copy_bases(window)};
  for (int axis = 0; axis < window->axis_count && !patch_is_empty(patch); axis++) {
    const Basis *basis = &window->bases[axis];
    int last = basis_find_span(basis, bounds[axis][1]);
    halo->box.low[axis] = basis_find_span(basis, bounds[axis][0]);
    halo->box.size[axis] = last + basis->degree + 1 - halo->box.low[axis];
    if (wrap_columns && last == basis->span_count - 1) halo->box.size[axis] += wrap_columns[axis];
  }
  coefficient_box_set_strides(&halo->box, patch);
  g_autofree PetscInt *indices = halo_create_indices(halo);
  PetscCall(window_create_sf(comm, window, halo_get_length(halo), indices, &halo->sf));
  PetscFunctionReturn(0);
}

PetscErrorCode halo_destroy(Halo *halo) {
  PetscFunctionBeginUser;
  g_clear_pointer(&halo->window, window_destroy);
  PetscCall(PetscSFDestroy(&halo->sf));
  PetscFunctionReturn(0);
}

double *halo_allocate_array(const Halo *halo) {
  return g_aligned_alloc0(halo_get_length(halo) + 1, sizeof(double), CONTRACTION_ALIGNMENT);
}

PetscInt *halo_create_indices(const Halo *halo) {
  const SplineWindow *window = halo->window;
  const CoefficientBox *box = &halo->box;
  PetscInt *indices = g_new(PetscInt, halo_get_length(halo));
  for (size_t i = 0; i < halo_get_length(halo); i++) indices[i] = -1;
  int multi_index[SPLINE_MAX_AXES] = {};
  for (bool more = box->length > 0; more; more = multi_index_increment(window->axis_count, box->size, multi_index)) {
    PetscInt node_index = 0;
    size_t entry = 0;
    for (int axis = 0; axis < window->axis_count; axis++) {
      node_index =
          node_index * window->bases[axis].size + (box->low[axis] + multi_index[axis]) % window->bases[axis].size;
      entry += multi_index[axis] * box->strides[axis];
    }
    for (int field = 0; field < window->field_count; field++)
      indices[field * box->length + entry] = node_index * window->field_count + field;
  }
  return indices;
}

static int get_role_field_id(FieldRole role, int field) {
  if (role == FIELD_ROLE_STATE) return field;
  return auxiliary_get_id(role == FIELD_ROLE_DIRECTION ? AUXILIARY_FIELD_DIRECTION : AUXILIARY_FIELD_COPY, field);
}

Expr channel_get_role_variable(Graph *graph, Channel channel, FieldRole role) {
  channel.field = get_role_field_id(role, channel.field);
  return expr_channel(graph, channel);
}

Tabulation *halo_get_tabulation(const Halo *halo, const GridPatch *patch, int axis) {
  return axis_points_get_tabulation(patch->points[axis], &halo->window->bases[axis]);
}

BasisDerivative halo_get_derivative(const Halo *halo, Channel channel, int axis) {
  return (BasisDerivative){halo->ends ? halo->ends[channel.field][axis] : nullptr, channel_get_order(channel, axis)};
}

static TensorOperand create_operand(GhostedArray ghosted, const GridPatch *patch, Channel channel, Expr node,
                                    const BasisTable *(*get_table)(Tabulation *, BasisDerivative)) {
  const Halo *halo = ghosted.halo;
  TensorOperand operand = {node, ghosted.array + channel.field * halo->box.length, .box = &halo->box};
  for (int axis = 0; axis < patch->axis_count; axis++)
    operand.tables[axis] = get_table(halo_get_tabulation(halo, patch, axis), halo_get_derivative(halo, channel, axis));
  return operand;
}

TensorOperand halo_create_input(GhostedArray source, const GridPatch *patch, Channel channel, Expr node) {
  return create_operand(source, patch, channel, node, tabulation_get_values);
}

TensorOperand halo_create_output(GhostedArray target, const GridPatch *patch, Channel channel, Expr node) {
  return create_operand(target, patch, channel, node, tabulation_get_weighted_values);
}

TensorOperator *halo_create_operator(Graph *graph, const GridPatch *patch, const GhostedArray sources[FIELD_ROLE_COUNT],
                                     const GArray *extra_inputs, const GArray *outputs, int integrand_count,
                                     const Expr *integrands) {
  g_autoptr(GArray) roots = g_array_new(false, false, sizeof(Expr)),
                    inputs = g_array_new(false, false, sizeof(TensorOperand));
  g_array_append_vals(roots, integrands, integrand_count);
  for (guint i = 0; outputs && i < outputs->len; i++)
    g_array_append_val(roots, g_array_index(outputs, TensorOperand, i).node);
  g_auto(VariableSet) variables = variable_set_collect(graph, (int)roots->len, (Expr *)roots->data);
  for (int i = 0; i < variables.count; i++) {
    Channel channel = variables.channels[i];
    Expr variable = variables.nodes[i];
    for (guint k = 0; patch->auxiliary_fields && k < patch->auxiliary_fields->len; k++)
      if (g_array_index(patch->auxiliary_fields, TensorOperand, k).node == variable)
        g_array_append_val(inputs, g_array_index(patch->auxiliary_fields, TensorOperand, k));
    channel.field = auxiliary_get_source_field(channel.field);
    for (FieldRole role = FIELD_ROLE_STATE; role < FIELD_ROLE_COUNT; role++)
      if (variables.channels[i].field == get_role_field_id(role, channel.field))
        g_array_append_vals(inputs, (TensorOperand[]){halo_create_input(sources[role], patch, channel, variable)}, 1);
  }
  if (extra_inputs) g_array_append_vals(inputs, extra_inputs->data, extra_inputs->len);
  g_autoptr(GArray) no_outputs = g_array_new(false, false, sizeof(TensorOperand));
  return tensor_operator_create(graph, patch, inputs, outputs ? outputs : no_outputs, integrand_count, integrands);
}

PetscErrorCode window_view_create(MPI_Comm comm, const SplineWindow *window, const GridPatch *patch,
                                  const double bounds[][2], WindowView *view) {
  PetscFunctionBeginUser;
  PetscCall(halo_create(comm, window, patch, bounds, nullptr, &view->halo));
  view->input = (GhostedArray){&view->halo, halo_allocate_array(&view->halo)};
  PetscCall(window_gather(view->halo.sf, window->coefficients, view->input.array));
  window_release_pages(window);
  PetscFunctionReturn(0);
}

PetscErrorCode window_view_destroy(WindowView *view) {
  g_clear_pointer(&view->input.array, g_aligned_free);
  return halo_destroy(&view->halo);
}
