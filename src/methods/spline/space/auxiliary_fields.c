#include "methods/spline/space/auxiliary_fields.h"

constexpr int LOCATION_BATCH = 1024;  // points located in one call

Expr auxiliary_field_get_variable(Graph *graph, PointDataKind kind, int index) {
  return expr_auxiliary_field(graph, AUXILIARY_POINT_DATA, index * POINT_DATA_KIND_COUNT + (int)kind);
}

bool channel_is_point_data(Channel channel) { return auxiliary_get_index(AUXILIARY_POINT_DATA, channel.field) >= 0; }

bool expr_depends_on_state(const Problem *problem, Expr e) {
  g_auto(VariableSet) variables = variable_set_collect(problem->graph, 1, &e);
  for (int i = 0; i < variables.count; i++) {
    int index = auxiliary_get_index(AUXILIARY_POINT_DATA, variables.channels[i].field);
    if (index < 0 || index % POINT_DATA_KIND_COUNT == POINT_DATA_GLOBAL) return true;
  }
  return false;
}

Expr expr_mask_to_domain(const Problem *problem, Expr e) {
  Graph *graph = problem->graph;
  if (!problem->geometry || expr_is_zero(graph, e)) return e;
  return expr_if(graph, auxiliary_field_get_variable(graph, POINT_DATA_INSIDE, 0), e, expr_constant(graph, 0));
}

static void clear_operand(void *data) {
  TensorOperand *operand = data;
  if (operand->factor != 0) g_free(operand->array);
}

GArray *auxiliary_fields_create(const Problem *problem, double *global_scalars) {
  GArray *fields = g_array_new(false, false, sizeof(TensorOperand));
  g_array_set_clear_func(fields, clear_operand);
  for (int i = 0; global_scalars && i < global_scalars_get_count(problem); i++)
    g_array_append_vals(fields,
                        &(TensorOperand){auxiliary_field_get_variable(problem->graph, POINT_DATA_GLOBAL, i),
                                         global_scalars + i, .box = nullptr},
                        1);
  return fields;
}

double *auxiliary_fields_add(GArray *fields, const GridPatch *patch, int first_axis, int end_axis, Expr variable) {
  TensorOperand operand = {variable, .factor = 1};  // a nonzero factor marks the values as owned
  size_t length = 1;
  for (int axis = end_axis - 1; axis >= first_axis; axis--) {
    operand.strides[axis] = length;
    length *= MAX(patch->end[axis] - patch->begin[axis], 0);
  }
  operand.array = g_new0(double, length + 1);
  g_array_append_val(fields, operand);
  return operand.array;
}

static void get_patch_sizes(const GridPatch *patch, int sizes[]) {
  for (int axis = 0; axis < patch->axis_count; axis++) sizes[axis] = patch->end[axis] - patch->begin[axis];
}

static double get_coordinate(const GridPatch *patch, int axis, int index) {
  return patch->points[axis]->coordinates[patch->begin[axis] + index];
}

void auxiliary_fields_add_domain_mask(GArray *fields, const Problem *problem, const GridPatch *patch) {
  if (!problem->geometry) return;
  double *values = auxiliary_fields_add(fields, patch, 0, problem->space_count,
                                        auxiliary_field_get_variable(problem->graph, POINT_DATA_INSIDE, 0));
  double batch[GEOMETRY_MAX_AXES][LOCATION_BATCH];
  int sizes[SPLINE_MAX_AXES], index[SPLINE_MAX_AXES] = {};
  bool inside[LOCATION_BATCH];
  get_patch_sizes(patch, sizes);
  for (bool more = !patch_is_empty(patch); more;) {
    int count = 0;
    for (; more && count < LOCATION_BATCH; count++, more = multi_index_increment(problem->space_count, sizes, index))
      for (int axis = 0; axis < problem->space_count; axis++)
        batch[axis][count] = get_coordinate(patch, axis, index[axis]);
    geometry_contains(problem->geometry, count, (const double *[]){batch[0], batch[1], batch[2]}, inside);
    for (int i = 0; i < count; i++) *values++ = inside[i];
  }
}

void auxiliary_fields_add_cut_cells(GArray *fields, const Problem *problem, const GridPatch *patch,
                                    const Basis bases[]) {
  if (!problem->geometry) return;
  int count = problem->space_count, sizes[SPLINE_MAX_AXES], index[SPLINE_MAX_AXES] = {};
  double *cuts = auxiliary_fields_add(fields, patch, 0, count,
                                      auxiliary_field_get_variable(problem->graph, POINT_DATA_CUT, 0)),
         *widths[GEOMETRY_MAX_AXES];
  size_t cell_count = 1;
  for (int axis = 0; axis < count; axis++) {
    widths[axis] = auxiliary_fields_add(fields, patch, axis, axis + 1,
                                        auxiliary_field_get_variable(problem->graph, POINT_DATA_CELL_WIDTH, axis));
    cell_count *= bases[axis].span_count;
  }
  g_autofree char *kinds = g_new0(char, cell_count);  // 1 + CellKind, or 0 if not yet classified
  get_patch_sizes(patch, sizes);
  for (bool more = !patch_is_empty(patch); more; more = multi_index_increment(count, sizes, index)) {
    double low[GEOMETRY_MAX_AXES], high[GEOMETRY_MAX_AXES];
    size_t cell = 0;
    for (int axis = 0; axis < count; axis++) {
      int span = basis_find_span(&bases[axis], get_coordinate(patch, axis, index[axis]));
      low[axis] = basis_get_breaks(&bases[axis])[span], high[axis] = basis_get_breaks(&bases[axis])[span + 1];
      widths[axis][index[axis]] = high[axis] - low[axis];
      cell = cell * bases[axis].span_count + span;
    }
    if (!kinds[cell]) kinds[cell] = (char)(1 + geometry_classify(problem->geometry, low, high));
    *cuts++ = kinds[cell] == 1 + CELL_CUT;
  }
}
