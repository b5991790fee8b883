// B-spline evaluation by the Cox-de Boor recurrence,
//   b_{i,d} = (x - t_i) b_{i,d-1} / (t_{i+d} - t_i) + (t_{i+d+1} - x) b_{i+1,d-1} / (t_{i+d+1} - t_{i+1}),
// For derivative r, the last r steps use d and -d instead of the two linear factors.
#include "bspline/basis.h"

#include <float.h>
#include <glib.h>
#include <math.h>

constexpr double KNOT_ROUNDING = 64 * DBL_EPSILON;  // relative to the coordinates
constexpr double MIN_PIVOT = 1e-4;                  // below which boundary conditions count as linearly dependent

Basis basis_create(int degree, bool periodic, int span_count, const double *breaks) {
  Basis basis = {degree, periodic, span_count, periodic ? span_count : span_count + degree,
                 g_new(double, span_count + 2 * degree + 1)};
  double *knots = basis_get_breaks(&basis), period = breaks[span_count] - breaks[0];
  for (int i = 0; i <= span_count; i++) knots[i] = breaks[i];
  for (int i = 1; i <= degree; i++) {
    knots[-i] = periodic ? knots[span_count - i] - period : breaks[0];
    knots[span_count + i] = periodic ? knots[i] + period : breaks[span_count];
  }
  return basis;
}

Basis basis_copy(const Basis *basis) {
  return basis_create(basis->degree, basis->periodic, basis->span_count, basis_get_breaks(basis));
}

void basis_destroy(Basis *basis) { g_clear_pointer(&basis->knots, g_free); }

int basis_count_cells(const Basis *basis) {
  int cells = 0;
  for (int i = 0; i < basis->span_count; i++) cells += basis_get_breaks(basis)[i + 1] > basis_get_breaks(basis)[i];
  return cells;
}

bool basis_is_congruent(const Basis *a, const Basis *b) {
  if (a->degree != b->degree || a->periodic != b->periodic || a->span_count != b->span_count) return false;
  const double *first = basis_get_breaks(a), *second = basis_get_breaks(b);
  double tolerance = KNOT_ROUNDING * (fabs(first[0]) + fabs(second[0]) + basis_get_length(a));
  for (int i = 1; i <= a->span_count; i++)
    if (fabs((first[i] - first[0]) - (second[i] - second[0])) > tolerance) return false;
  return true;
}

int basis_find_span(const Basis *basis, double x) {
  const double *breaks = basis_get_breaks(basis);
  int low = 0, high = basis->span_count;
  while (high - low > 1) {
    int middle = low + (high - low) / 2;
    *(breaks[middle] <= x ? &low : &high) = middle;
  }
  return low;
}

void basis_evaluate(const Basis *basis, int span, double x, int order, double values[]) {
  const double *knots = basis_get_breaks(basis) + span;
  x = CLAMP(x, basis_get_endpoint(basis, 0), basis_get_endpoint(basis, 1));
  values[0] = order <= basis->degree;
  for (int d = 1; d <= basis->degree; d++) {
    bool differentiate = d > basis->degree - order;
    double saved = 0;
    for (int i = 0; i < d; i++) {
      double left = knots[i + 1 - d], right = knots[i + 1], quotient = values[i] / (right - left);
      values[i] = saved + (differentiate ? -d : right - x) * quotient;
      saved = (differentiate ? d : x - left) * quotient;
    }
    values[d] = saved;
  }
}

constexpr int ROW_WIDTH = SPLINE_MAX_DEGREE + 1;
constexpr int AUGMENTED_WIDTH = ROW_WIDTH + SPLINE_MAX_END_CONDITIONS;

// Gauss-Jordan elimination of the first `count` columns with partial pivoting. Each of `rows` must be scaled to a
// largest entry of 1. Returns false at a pivot below MIN_PIVOT.
static bool eliminate_columns(int count, double rows[][AUGMENTED_WIDTH]) {
  for (int i = 0; i < count; i++) {
    int pivot_row = i;
    for (int r = i; r < count; r++)
      if (fabs(rows[r][i]) > fabs(rows[pivot_row][i])) pivot_row = r;
    double pivot = rows[pivot_row][i];
    if (!(fabs(pivot) > MIN_PIVOT)) return false;
    for (int j = 0; j < AUGMENTED_WIDTH; j++) {
      double entry = rows[pivot_row][j] / pivot;
      rows[pivot_row][j] = rows[i][j];
      rows[i][j] = entry;
    }
    for (int r = 0; r < count; r++) {
      double factor = r == i ? 0 : rows[r][i];
      for (int j = 0; j < AUGMENTED_WIDTH; j++) rows[r][j] -= factor * rows[i][j];
    }
  }
  return true;
}

bool end_constraint_create(const Basis *basis, int side, int count, const double (*factors)[ROW_WIDTH],
                           EndConstraint *end) {
  double x = basis_get_endpoint(basis, side), rows[SPLINE_MAX_END_CONDITIONS][AUGMENTED_WIDTH] = {}, values[ROW_WIDTH];
  int function_count = count;
  for (int i = 0; i < count; i++) {
    for (int order = 0; order <= basis->degree; order++) {
      if (factors[i][order] == 0) continue;
      function_count = MAX(function_count, order + 1);
      basis_evaluate(basis, basis_find_span(basis, x), x, order, values);
      for (int j = 0; j <= order; j++) rows[i][j] += factors[i][order] * values[side ? basis->degree - j : j];
    }
    double largest = 0;
    for (int j = 0; j < function_count; j++) largest = fmax(largest, fabs(rows[i][j]));
    rows[i][ROW_WIDTH + i] = 1;
    for (int j = 0; j < AUGMENTED_WIDTH; j++) rows[i][j] /= largest;
  }
  if (!eliminate_columns(count, rows)) return false;
  *end = (EndConstraint){.fixed_count = count, .function_count = function_count};
  for (int i = 0; i < count; i++) {
    for (int j = count; j < function_count; j++) end->recombination[i][j] = rows[i][j];
    for (int j = 0; j < count; j++) end->dual[i][j] = rows[i][ROW_WIDTH + j];
  }
  return true;
}

static int get_index_from_end(const Basis *basis, int side, int offset) {
  return side ? basis->size - 1 - offset : offset;
}

void end_constraints_recombine_values(const EndConstraint ends[2], const Basis *basis, int span, double values[]) {
  for (int side = 0; side < 2; side++)
    for (int i = 0; i < ends[side].fixed_count; i++) {
      int source = get_index_from_end(basis, side, i) - span;
      if (source < 0 || source > basis->degree) continue;
      for (int j = ends[side].fixed_count; j < ends[side].function_count; j++)
        values[get_index_from_end(basis, side, j) - span] -= ends[side].recombination[i][j] * values[source];
    }
}

void end_constraints_expand_coefficients(const EndConstraint ends[2], const Basis *basis, double coefficients[]) {
  for (int side = 0; side < 2; side++)
    for (int i = 0; i < ends[side].fixed_count; i++)
      for (int j = ends[side].fixed_count; j < ends[side].function_count; j++)
        coefficients[get_index_from_end(basis, side, i)] -=
            ends[side].recombination[i][j] * coefficients[get_index_from_end(basis, side, j)];
}
