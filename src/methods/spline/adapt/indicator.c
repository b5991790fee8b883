// For each axis, one tensor operator evaluates the two highest derivatives at the midpoint of every cell, and averages
// their squares over the other axes. The lower derivative matters where symmetry makes the highest vanish.
#include "methods/spline/adapt/indicator.h"

#include <math.h>

#include "methods/spline/loss/linearisation.h"

static constexpr int ORDER_COUNT = 2;  // the degree, and one less

static const struct {
  double min_wavenumber, max_wavenumber;  // times the cell width
  double norm_exponent;  // of the norm over cells in which the wavenumbers of the two orders are compared
  double min_growth_exponent, max_growth_exponent;  // as in WavenumberProfile
} INDICATOR = {.min_wavenumber = 1e-9,
               .max_wavenumber = 1e3,
               .norm_exponent = 4,
               .min_growth_exponent = 0.2,
               .max_growth_exponent = 1};

typedef struct {
  AxisPoints midpoints;
  BasisTable tables[SPLINE_MAX_AXES];  // of the outputs: the identity on this axis, and the mean on the others
  CoefficientBox box;
  double *mean_squares;  // [field][ORDER_COUNT][box]
  TensorOperator *derivative_operator;
  GArray *auxiliary_fields;
} AxisIndicator;

struct ErrorIndicator {
  SplineSpace *space;
  AxisIndicator axes[SPLINE_MAX_AXES];
  TensorOperator *norm_operator;
};

static BasisTable create_output_table(const AxisPoints *points, bool is_resolved_axis) {
  BasisTable table = {1, g_new0(int, points->count), g_new0(int, 1), g_new(double, points->count)};
  double total = 0;
  for (int q = 0; q < points->count; q++) total += points->weights[q];
  for (int q = 0; q < points->count; q++) {
    table.first[q] = is_resolved_axis ? q : 0;
    table.values[q] = is_resolved_axis ? 1 : points->weights[q] / total;
  }
  return table;
}

static size_t count_mean_squares(const ErrorIndicator *indicator, const AxisIndicator *axis_indicator) {
  return axis_indicator->box.length * ORDER_COUNT * indicator->space->window->field_count;
}

// Adds the derivative `index` of [field][ORDER_COUNT]. It is scaled by the cell width, to keep its square in range.
static void add_operands(SplineSpace *space, AxisIndicator *axis_indicator, const GridPatch *patch, int axis, int index,
                         GArray *inputs, GArray *outputs) {
  Graph *graph = space->problem->graph;
  int field = index / ORDER_COUNT, order = MAX(space->window->bases[axis].degree - index % ORDER_COUNT, 1);
  Expr leaf = expr_auxiliary_field(graph, AUXILIARY_TEMPORARY, index);
  TensorOperand input = halo_create_input(space->inputs[FIELD_ROLE_STATE], patch, (Channel){.field = field}, leaf);
  TensorOperand output = {expr_mask_to_domain(space->problem, expr_multiply(graph, leaf, leaf)),
                          axis_indicator->mean_squares + index * axis_indicator->box.length,
                          .box = &axis_indicator->box};
  input.tables[axis] = tabulation_get_scaled_values(halo_get_tabulation(&space->halo, patch, axis),
                                                    (BasisDerivative){space->halo.ends[field][axis], order});
  for (int other = 0; other < patch->axis_count; other++) output.tables[other] = &axis_indicator->tables[other];
  g_array_append_val(inputs, input);
  g_array_append_val(outputs, output);
}

static void create_axis_indicator(ErrorIndicator *indicator, int axis) {
  SplineSpace *space = indicator->space;
  AxisIndicator *axis_indicator = &indicator->axes[axis];
  const Basis *basis = &space->window->bases[axis];
  GridPatch patch = space->quadrature.patch;
  axis_indicator->midpoints = axis_points_create_gauss(basis->span_count, basis_get_breaks(basis), 1, 1);
  patch.points[axis] = &axis_indicator->midpoints;
  patch.begin[axis] = axis_points_find_lower_bound(&axis_indicator->midpoints, space->quadrature.bounds[axis][0]);
  patch.end[axis] = axis_points_find_lower_bound(&axis_indicator->midpoints, space->quadrature.bounds[axis][1]);
  for (int other = 0; other < patch.axis_count; other++) {
    axis_indicator->tables[other] = create_output_table(patch.points[other], other == axis);
    axis_indicator->box.size[other] = other == axis ? axis_indicator->midpoints.count : 1;
  }
  coefficient_box_set_strides(&axis_indicator->box, &patch);
  axis_indicator->mean_squares = g_aligned_alloc0(count_mean_squares(indicator, axis_indicator), sizeof(double), 64);
  g_autoptr(GArray) inputs = g_array_new(false, false, sizeof(TensorOperand)),
                    outputs = g_array_new(false, false, sizeof(TensorOperand));
  for (int index = 0; index < ORDER_COUNT * space->window->field_count; index++)
    add_operands(space, axis_indicator, &patch, axis, index, inputs, outputs);
  patch.auxiliary_fields = axis_indicator->auxiliary_fields = auxiliary_fields_create(space->problem, nullptr);
  auxiliary_fields_add_domain_mask(patch.auxiliary_fields, space->problem, &patch);
  axis_indicator->derivative_operator =
      halo_create_operator(space->problem->graph, &patch, space->inputs, inputs, outputs, 0, nullptr);
}

ErrorIndicator *error_indicator_create(SplineSpace *space) {
  Graph *graph = space->problem->graph;
  ErrorIndicator *indicator = g_new0(ErrorIndicator, 1);
  g_autoptr(GArray) squares = g_array_new(false, false, sizeof(Expr));
  indicator->space = space;
  for (int axis = 0; axis < space->window->axis_count; axis++) create_axis_indicator(indicator, axis);
  for (int field = 0; field < space->window->field_count; field++)
    expr_append_square(graph, expr_mask_to_domain(space->problem, expr_channel(graph, (Channel){.field = field})),
                       squares);
  expr_append_square(graph, expr_mask_to_domain(space->problem, expr_constant(graph, 1)), squares);
  indicator->norm_operator =
      space_create_operator(space, &space->quadrature.patch, nullptr, (int)squares->len, (Expr *)squares->data);
  return indicator;
}

void error_indicator_destroy(ErrorIndicator *indicator) {
  if (!indicator) return;
  for (AxisIndicator *axis_indicator = indicator->axes; axis_indicator < indicator->axes + SPLINE_MAX_AXES;
       axis_indicator++) {
    tensor_operator_destroy(axis_indicator->derivative_operator);
    axis_points_destroy(&axis_indicator->midpoints);
    g_aligned_free(axis_indicator->mean_squares);
    g_clear_pointer(&axis_indicator->auxiliary_fields, g_array_unref);
    for (BasisTable *table = axis_indicator->tables; table < axis_indicator->tables + SPLINE_MAX_AXES; table++)
      g_free(table->first), g_free(table->offsets), g_free(table->values);
  }
  tensor_operator_destroy(indicator->norm_operator);
  g_free(indicator);
}

PetscErrorCode error_indicator_compute_norms(ErrorIndicator *indicator, Vec x, double *norms) {
  SplineSpace *space = indicator->space;
  int field_count = space->window->field_count;
  g_autofree double *integrals = g_new0(double, field_count + 1);
  PetscFunctionBeginUser;
  PetscCall(space_gather(space, FIELD_ROLE_STATE, x));
  tensor_operator_apply(indicator->norm_operator, integrals);
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, integrals, field_count + 1, MPI_DOUBLE, MPI_SUM, space->comm));
  for (int field = 0; field < field_count; field++) norms[field] = sqrt(integrals[field] / integrals[field_count]);
  PetscFunctionReturn(0);
}

PetscErrorCode error_indicator_measure(ErrorIndicator *indicator, Vec x, double *norms) {
  SplineSpace *space = indicator->space;
  PetscFunctionBeginUser;
  PetscCall(error_indicator_compute_norms(indicator, x, norms));
  for (AxisIndicator *axis_indicator = indicator->axes; axis_indicator < indicator->axes + space->window->axis_count;
       axis_indicator++) {
    PetscCall(PetscArrayzero(axis_indicator->mean_squares, count_mean_squares(indicator, axis_indicator)));
    tensor_operator_apply(axis_indicator->derivative_operator, nullptr);
    PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, axis_indicator->mean_squares,
                               (int)count_mean_squares(indicator, axis_indicator), MPI_DOUBLE, MPI_SUM, space->comm));
  }
  PetscFunctionReturn(0);
}

// Returns the wavenumber times the cell width, from the derivative of order degree - `order_drop`.
static double get_scaled_wavenumber(const ErrorIndicator *indicator, int axis, int cell, int order_drop,
                                    const double *scales) {
  const AxisIndicator *axis_indicator = &indicator->axes[axis];
  const SplineWindow *window = indicator->space->window;
  double largest = 0;
  for (int field = 0; field < window->field_count; field++) {
    double square = axis_indicator->mean_squares[(field * ORDER_COUNT + order_drop) * axis_indicator->box.length +
                                                 cell * axis_indicator->box.strides[axis]];
    if (scales[field] > 0) largest = fmax(largest, sqrt(square) / scales[field]);
  }
  return CLAMP(pow(largest, 1.0 / MAX(window->bases[axis].degree - order_drop, 1)), INDICATOR.min_wavenumber,
               INDICATOR.max_wavenumber);
}

void error_indicator_set_wavenumbers(const ErrorIndicator *indicator, const double *scales, SplineWindow *window) {
  for (int axis = 0; axis < window->axis_count; axis++) {
    const Basis *basis = &window->bases[axis];
    double *wavenumbers = window->wavenumbers[axis] = g_new0(double, basis->span_count), power_sums[ORDER_COUNT] = {0};
    for (int span = 0, cell = 0; span < basis->span_count; span++) {
      double width = basis_get_breaks(basis)[span + 1] - basis_get_breaks(basis)[span];
      for (int order_drop = 0; order_drop < ORDER_COUNT && width > 0; order_drop++) {
        double wavenumber = get_scaled_wavenumber(indicator, axis, cell, order_drop, scales);
        wavenumbers[span] = fmax(wavenumbers[span], wavenumber / width);
        power_sums[order_drop] += pow(wavenumber, INDICATOR.norm_exponent);
      }
      cell += width > 0;
    }
    double growth_exponent = log(power_sums[0] / power_sums[1]) /
                             (INDICATOR.norm_exponent * log(basis->degree / fmax(basis->degree - 1, 0.5)));
    window->growth_exponents[axis] =
        CLAMP(growth_exponent, INDICATOR.min_growth_exponent, INDICATOR.max_growth_exponent);
  }
}
