// Matrix assembly by sum factorisation. An entry is the integral of a density times a_i(x) b_j(x) on every axis. With
// the pair (i, j) as one column of a table of products, assembly is an ordinary tensor operator.
#include "methods/spline/loss/assembly.h"

// For the cost model: the fraction of the contractions that remain distinct at each level towards the root.
constexpr double DISTINCT_NODE_FRACTION = 0.7;

struct StencilMatrix {
  SplineSpace *space;
  const double *modes;
  int strides[SPLINE_MAX_AXES];  // the pair (i, j) has the column i stride + j
  CoefficientBox box;
  double **arrays;  // [field][field]; nullptr where two fields are not coupled
  GPtrArray *operators;
};

int stencil_get_radius(const SplineWindow *window, int axis, bool modal) {
  return modal && axis == window->axis_count - 1 ? 0 : window->bases[axis].degree;
}

static TensorOperand create_coupling_operand(StencilMatrix *stencil, const GridPatch *patch,
                                             const ChannelCoupling *coupling) {
  const Halo *halo = &stencil->space->halo;
  double **array = &stencil->arrays[coupling->a.field * halo->window->field_count + coupling->b.field];
  if (!*array) *array = g_aligned_alloc(stencil->box.length + 1, sizeof(double), CONTRACTION_ALIGNMENT);
  TensorOperand operand = {coupling->density, *array, .box = &stencil->box};
  for (int axis = 0; axis < patch->axis_count; axis++) {
    Tabulation *tabulation = halo_get_tabulation(halo, patch, axis);
    BasisDerivative a = halo_get_derivative(halo, coupling->a, axis), b = halo_get_derivative(halo, coupling->b, axis);
    operand.tables[axis] = stencil->strides[axis] ? tabulation_get_products(tabulation, a, b, stencil->strides[axis])
                                                  : tabulation_get_mode_products(tabulation, a, b, stencil->modes);
  }
  return operand;
}

StencilMatrix *stencil_create(SplineObjective *objective, const double *modes) {
  SplineSpace *space = objective->space;
  const SplineWindow *window = space->window;
  const CoefficientBox *box = &space->halo.box;
  StencilMatrix *stencil = g_new(StencilMatrix, 1);
  *stencil =
      (StencilMatrix){space, modes, .arrays = g_new0(double *, (size_t)window->field_count * window->field_count),
                      .operators = g_ptr_array_new_with_free_func((GDestroyNotify)tensor_operator_destroy)};
  if (!box->length) return stencil;
  for (int axis = 0; axis < window->axis_count; axis++) {
    int stride = stencil->strides[axis] = MIN(2 * stencil_get_radius(window, axis, modes), box->size[axis]);
    stencil->box.low[axis] = box->low[axis] * (stride + 1);
    stencil->box.size[axis] = (box->size[axis] - 1) * (stride + 1) + 1;
  }
  coefficient_box_set_strides(&stencil->box, &space->quadrature.patch);
  for (guint i = 0; i < objective->blocks->len; i++) {
    const LossBlock *block = objective_get_block(objective, i);
    g_autoptr(GArray) outputs = g_array_new(false, false, sizeof(TensorOperand));
    for (guint c = 0; c < block->couplings->len; c++) {
      TensorOperand operand =
          create_coupling_operand(stencil, &block->patch, &g_array_index(block->couplings, ChannelCoupling, c));
      g_array_append_val(outputs, operand);
    }
    g_ptr_array_add(stencil->operators, space_create_operator(space, &block->patch, outputs, 0, nullptr));
  }
  return stencil;
}

static int count_field_pairs(const StencilMatrix *stencil) {
  return stencil->space->window->field_count * stencil->space->window->field_count;
}

void stencil_destroy(StencilMatrix *stencil) {
  if (!stencil) return;
  for (int pair = 0; pair < count_field_pairs(stencil); pair++) g_aligned_free(stencil->arrays[pair]);
  g_free(stencil->arrays);
  g_ptr_array_unref(stencil->operators);
  g_free(stencil);
}

void stencil_assemble(StencilMatrix *stencil) {
  for (int pair = 0; pair < count_field_pairs(stencil); pair++)
    if (stencil->arrays[pair]) memset(stencil->arrays[pair], 0, stencil->box.length * sizeof(double));
  for (guint i = 0; i < stencil->operators->len; i++) tensor_operator_apply(stencil->operators->pdata[i], nullptr);
}

typedef struct {
  size_t count;
  size_t *entries, *pairs;  // [count] offsets in a field's ghosted array, and in the stencil's array
} StencilNeighbours;

// Lists the coefficients coupled to `multi_index`. Each axis expands the list in place, from its end.
static void list_neighbours(const StencilMatrix *stencil, const int multi_index[], StencilNeighbours *list) {
  const CoefficientBox *box = &stencil->space->halo.box;
  const GridPatch *patch = &stencil->space->quadrature.patch;
  list->count = 1, list->entries[0] = list->pairs[0] = 0;
  for (int level = 0; level < patch->axis_count; level++) {
    int axis = patch->order[level], radius = stencil_get_radius(stencil->space->window, axis, stencil->modes),
        i = multi_index[axis];
    size_t low = MAX(i - radius, 0), width = MIN(i + radius + 1, box->size[axis]) - low;
    for (size_t k = list->count; k-- > 0;) {
      size_t entry = list->entries[k], pair = list->pairs[k];
      for (size_t j = 0; j < width; j++) {
        list->entries[k * width + j] = entry + (low + j) * box->strides[axis];
        list->pairs[k * width + j] = pair + ((size_t)i * stencil->strides[axis] + low + j) * stencil->box.strides[axis];
      }
    }
    list->count *= width;
  }
}

PetscErrorCode stencil_visit_rows(const StencilMatrix *stencil, const PetscInt *numbering, StencilRowFunction add_row,
                                  void *data) {
  const SplineWindow *window = stencil->space->window;
  const CoefficientBox *box = &stencil->space->halo.box;
  size_t max_neighbours = 1, field_count = window->field_count;
  int multi_index[SPLINE_MAX_AXES] = {};
  PetscFunctionBeginUser;
  for (int axis = 0; axis < window->axis_count; axis++) max_neighbours *= 2 * window->bases[axis].degree + 1;
  g_autofree size_t *entries = g_new(size_t, max_neighbours), *pairs = g_new(size_t, max_neighbours);
  g_autofree PetscInt *columns = g_new(PetscInt, max_neighbours * field_count);
  g_autofree double *values = g_new(double, max_neighbours *field_count);
  StencilNeighbours list = {0, entries, pairs};
  for (bool more = box->length > 0; more; more = multi_index_increment(window->axis_count, box->size, multi_index)) {
    size_t entry = 0;
    for (int axis = 0; axis < window->axis_count; axis++) entry += multi_index[axis] * box->strides[axis];
    list_neighbours(stencil, multi_index, &list);
    for (size_t a = 0; a < field_count; a++) {
      PetscInt row = numbering[a * box->length + entry], count = 0;
      for (size_t b = a; b < field_count && row >= 0; b++) {
        const double *array = stencil->arrays[a * field_count + b];
        for (size_t k = 0; array && k < list.count; k++) {
          columns[count] = numbering[b * box->length + entries[k]], values[count] = array[pairs[k]];
          count += columns[count] >= 0;
        }
      }
      if (count) PetscCall(add_row(data, row, count, columns, values));
    }
  }
  PetscFunctionReturn(0);
}

// On a periodic axis, the stencil stores the functions that wrap around twice.
static double count_axis_pairs(const SplineWindow *window, int axis, bool modal) {
  const Basis *basis = &window->bases[axis];
  int size = basis->span_count + basis->degree;
  return (double)size * MIN(2 * stencil_get_radius(window, axis, modal) + 1, size);
}

double stencil_estimate_entries(const SplineWindow *window, bool modal) {
  double entries = (double)window->field_count * window->field_count;
  for (int axis = 0; axis < window->axis_count; axis++) entries *= count_axis_pairs(window, axis, modal);
  return entries;
}

// Towards the root of the prefix tree, couplings merge until only the pairs of fields remain.
double stencil_estimate_cost(const SplineObjective *objective, bool modal) {
  const SplineWindow *window = objective->space->window;
  const GridPatch *patch = &objective->space->quadrature.patch;
  double cost = 0, length = 1, nodes = objective_get_block(objective, 0)->couplings->len;
  for (int axis = 0; axis < window->axis_count; axis++) length *= patch->points[axis]->count;
  for (int level = window->axis_count - 1; level >= 0; level--) {
    int axis = patch->order[level];
    cost += nodes * length * (window->bases[axis].degree + 2) * (stencil_get_radius(window, axis, modal) + 2);
    length *= count_axis_pairs(window, axis, modal) / patch->points[axis]->count;
    nodes = MAX(DISTINCT_NODE_FRACTION * nodes, window->field_count);
  }
  return cost;
}
