#include "bspline/point_operator.h"

#include <string.h>

constexpr int MAX_BLOCK_POINTS = 32;         // of one cell that are contracted together
constexpr size_t MAX_UNBLOCKED_TERMS = 200;  // per point; above this, the adjoint is blocked by cell

// The table row of one point on one axis, and the stride of that axis in the coefficient array.
typedef struct {
  int width;
  const int *offsets;
  const double *values;
  size_t stride;
} BasisTableRow;

// Sets rows[axis_count] in contraction order, and returns the address of the first coefficient that `point` uses.
static double *find_rows(const TensorOperand *operand, const GridPatch *patch, size_t point, BasisTableRow rows[]) {
  double *array = operand->array;
  for (int level = 0; level < patch->axis_count; level++) {
    int axis = patch->order[level];
    const BasisTable *table = operand->tables[axis];
    rows[level] = (BasisTableRow){table->width, table->offsets, table->values + point * table->width,
                                  operand->box->strides[axis]};
    array += (table->first[point] - operand->box->low[axis]) * rows[level].stride;
  }
  return array;
}

static double interpolate_point(const BasisTableRow *row, const BasisTableRow *last, const double *array) {
  double sum = 0;
  if (row == last)
    for (int k = 0; k < row->width; k++) sum += row->values[k] * array[row->offsets[k] * row->stride];
  else
    for (int k = 0; k < row->width; k++)
      sum += row->values[k] * interpolate_point(row + 1, last, array + row->offsets[k] * row->stride);
  return sum;
}

static void add_point_adjoint(const BasisTableRow *row, const BasisTableRow *last, double value,
                              double *restrict array) {
  if (row == last)
    for (int k = 0; k < row->width; k++) array[row->offsets[k] * row->stride] += value * row->values[k];
  else
    for (int k = 0; k < row->width; k++)
      add_point_adjoint(row + 1, last, value * row->values[k], array + row->offsets[k] * row->stride);
}

static double get_factor(const TensorOperand *operand) { return operand->factor != 0 ? operand->factor : 1; }

void point_operator_interpolate(const TensorOperand *operand, const GridPatch *patch, int first, int count,
                                double *values) {
  BasisTableRow rows[SPLINE_MAX_AXES];
  for (int i = 0; i < count; i++) {
    const double *array = find_rows(operand, patch, first + i, rows);
    values[i] += get_factor(operand) * interpolate_point(rows, rows + patch->axis_count - 1, array);
  }
}

static bool are_in_same_cell(const TensorOperand *operand, const GridPatch *patch, int a, int b) {
  for (int axis = 0; axis < patch->axis_count; axis++)
    if (operand->tables[axis]->first[a] != operand->tables[axis]->first[b]) return false;
  return true;
}

// Writes `value` times the Kronecker product of the rows from `row` to `end` to `products`, and returns the end of what
// it wrote.
static double *expand_kronecker(const BasisTableRow *row, const BasisTableRow *end, double value, double *products) {
  for (int k = 0; k < row->width; k++)
    if (row + 1 == end)
      *products++ = value * row->values[k];
    else
      products = expand_kronecker(row + 1, end, value * row->values[k], products);
  return products;
}

static const double *add_kronecker(const BasisTableRow *row, const BasisTableRow *end, const double *products,
                                   double *array) {
  for (int k = 0; k < row->width; k++)
    if (row + 1 == end)
      array[row->offsets[k] * row->stride] += *products++;
    else
      products = add_kronecker(row + 1, end, products, array + row->offsets[k] * row->stride);
  return products;
}

// For the points of one cell, the adjoint is a dense product of the first table with the Kronecker products of the
// others.
static void apply_blocked_adjoint(const TensorOperand *operand, const GridPatch *patch, size_t length, int first,
                                  int count, const double *values) {
  BasisTableRow rows[SPLINE_MAX_AXES];
  const BasisTableRow *end = rows + patch->axis_count;
  BasisTable table = *operand->tables[patch->order[0]];
  g_autofree int *offsets = table.offsets = g_new(int, table.width);
  g_autofree double *products = g_new0(double, MAX_BLOCK_POINTS *length), *sums = g_new(double, table.width *length);
  for (int k = 0; k < table.width; k++) offsets[k] = k;
  for (int start = first, point = first; start < first + count; start = point) {
    double *array = nullptr;
    for (; point < MIN(first + count, start + MAX_BLOCK_POINTS) && are_in_same_cell(operand, patch, start, point);
         point++) {
      array = find_rows(operand, patch, point, rows);
      expand_kronecker(rows + 1, end, get_factor(operand) * values[point - first], products + (point - start) * length);
    }
    memset(sums, 0, table.width * length * sizeof *sums);
    contract_adjoint(&table, start, point, table.first[start], length, products, sums);
    for (int k = 0; k < table.width; k++)
      add_kronecker(rows + 1, end, sums + k * length, array + rows->offsets[k] * rows->stride);
  }
}

void point_operator_apply_adjoint(const TensorOperand *operand, const GridPatch *patch, int first, int count,
                                  const double *values) {
  BasisTableRow rows[SPLINE_MAX_AXES];
  size_t length = 1;
  for (int level = 1; level < patch->axis_count; level++) length *= operand->tables[patch->order[level]]->width;
  if (length > 1 && length * operand->tables[patch->order[0]]->width > MAX_UNBLOCKED_TERMS) {
    apply_blocked_adjoint(operand, patch, pad_to_lanes(length), first, count, values);
    return;
  }
  for (int i = 0; i < count; i++) {
    double *array = find_rows(operand, patch, first + i, rows);
    add_point_adjoint(rows, rows + patch->axis_count - 1, get_factor(operand) * values[i], array);
  }
}
