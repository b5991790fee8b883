// On each cell the spline is a tensor product of cubic Hermite polynomials, whose knot slopes solve the tridiagonal
// system of the not-a-knot spline along each axis.
#include "expr/interpolant.h"

// lower·s[i − 1] + diagonal·s[i] + upper·s[i + 1] = rhs, for the slopes s.
typedef struct {
  double lower, diagonal, upper, rhs;
} TridiagonalRow;

// The third derivative is continuous at the second knot. Widths and secants count from the end inwards.
static TridiagonalRow build_not_a_knot_row(double first_width, double second_width, double first_secant,
                                           double second_secant) {
  const double rhs =
      ((3 * first_width + 2 * second_width) * second_width * first_secant + first_width * first_width * second_secant) /
      (first_width + second_width);
  return (TridiagonalRow){first_width + second_width, second_width, first_width + second_width, rhs};
}

// Solves for slopes[count] by the Thomas algorithm.
static void solve_knot_slopes(int count, const double *knots, const double *values, double *slopes) {
  g_autofree double *widths = g_new0(double, count), *secants = g_new0(double, count);
  g_autofree TridiagonalRow *rows = g_new0(TridiagonalRow, count);
  const int last = count - 1;
  for (int i = 0; i < last; i++)
    widths[i] = knots[i + 1] - knots[i], secants[i] = (values[i + 1] - values[i]) / widths[i];
  for (int i = 1; i < last; i++) {
    rows[i] = (TridiagonalRow){widths[i], 2 * (widths[i - 1] + widths[i]), widths[i - 1],
                               3 * (widths[i] * secants[i - 1] + widths[i - 1] * secants[i])};
  }
  if (count > 3) {
    rows[0] = build_not_a_knot_row(widths[0], widths[1], secants[0], secants[1]);
    rows[last] = build_not_a_knot_row(widths[last - 1], widths[last - 2], secants[last - 1], secants[last - 2]);
  } else {  // a parabola or a line
    rows[0] = (TridiagonalRow){0, 1, count - 2, last * secants[0]};
    rows[last] = (TridiagonalRow){count - 2, 1, 0, last * secants[last - 1]};
  }
  for (int i = 1; i < count; i++) {
    const double factor = rows[i].lower / rows[i - 1].diagonal;
    rows[i].diagonal -= factor * rows[i - 1].upper, rows[i].rhs -= factor * rows[i - 1].rhs;
  }
  for (int i = last; i >= 0; i--)
    slopes[i] = (rows[i].rhs - (i < last ? rows[i].upper * slopes[i + 1] : 0)) / rows[i].diagonal;
}

// Expands from[outer][count][inner] to a new array [outer][count + 2][inner][value, slope]. The two extra knots
// continue the spline linearly.
static double *append_axis_slopes(size_t outer, int count, size_t inner, const double *knots, const double *from) {
  double *to = g_new(double, outer *(count + 2) * inner * 2);
  g_autofree double *values = g_new(double, count), *slopes = g_new(double, count);
  for (size_t line = 0; line < outer * inner; line++) {
    for (int i = 0; i < count; i++) values[i] = from[(line / inner * count + i) * inner + line % inner];
    solve_knot_slopes(count, knots + 1, values, slopes);
    for (int i = 0; i < count + 2; i++) {
      const int nearest = CLAMP(i - 1, 0, count - 1);
      double *pair = &to[((line / inner * (count + 2) + i) * inner + line % inner) * 2];
      pair[0] = values[nearest] + slopes[nearest] * (knots[i] - knots[nearest + 1]), pair[1] = slopes[nearest];
    }
  }
  return to;
}

Interpolant interpolant_create(Graph *graph, int axis_count, const int *counts, double *const *coordinates,
                               const double *values) {
  Interpolant interpolant = {.axis_count = axis_count};
  size_t outer = 1, inner = 1;
  for (int axis = 0; axis < axis_count; axis++) inner *= counts[axis];
  g_autofree double *hermite_data = g_memdup2(values, inner * sizeof *values);
  for (int axis = 0; axis < axis_count; axis++) {
    const int count = counts[axis];
    interpolant.counts[axis] = 1, interpolant.knots[axis] = EXPR_NONE;
    if (count == 1) continue;
    g_autofree double *knots = g_new(double, count + 2), *previous = hermite_data;
    for (int i = 0; i < count; i++) knots[i + 1] = coordinates[axis][i];
    knots[0] = 2 * knots[1] - knots[count], knots[count + 1] = 2 * knots[count] - knots[1];
    inner /= count;
    hermite_data = append_axis_slopes(outer, count, inner, knots, previous);
    outer *= count + 2, inner *= 2;
    interpolant.counts[axis] = count + 2, interpolant.knots[axis] = expr_lookup_table(graph, count + 2, knots);
  }
  interpolant.hermite_data = expr_lookup_table(graph, (int)(outer * inner), hermite_data);
  return interpolant;
}

// The cell that contains the arguments, and their local coordinates in 0..1, along the `count` non-constant axes.
typedef struct {
  Graph *graph;
  Expr hermite_data, first;  // `first` is the offset of the cell in `hermite_data`
  int count;
  int strides[INTERPOLANT_MAX_AXES];
  Expr widths[INTERPOLANT_MAX_AXES], fractions[INTERPOLANT_MAX_AXES];
} InterpolationCell;

#define K(value) expr_constant(graph, value)
#define F(...) EXPR_APPLY(graph, __VA_ARGS__)

// Interpolates along `axis` and, recursively, all later axes.
static Expr interpolate_hermite(const InterpolationCell *cell, int axis, int offset) {
  Graph *graph = cell->graph;
  if (axis == cell->count || axis == INTERPOLANT_MAX_AXES)
    return F(ENTRY, cell->hermite_data, F(ADD, cell->first, K(offset)));
  const int slope = 1 << (cell->count - 1 - axis), next = offset + cell->strides[axis];
  const Expr t = cell->fractions[axis], start = interpolate_hermite(cell, axis + 1, offset),
             difference = F(SUBTRACT, interpolate_hermite(cell, axis + 1, next), start);
  const Expr a = F(MULTIPLY, cell->widths[axis], interpolate_hermite(cell, axis + 1, offset + slope));
  const Expr b = F(MULTIPLY, cell->widths[axis], interpolate_hermite(cell, axis + 1, next + slope));
  const Expr cubic = F(SUBTRACT, F(ADD, a, b), F(MULTIPLY, K(2), difference)),
             quadratic = F(SUBTRACT, F(SUBTRACT, difference, a), cubic);
  return F(ADD, start, F(MULTIPLY, t, F(ADD, a, F(MULTIPLY, t, F(ADD, quadratic, F(MULTIPLY, t, cubic))))));
}

Expr interpolant_apply(Graph *graph, const Interpolant *interpolant, const Expr *arguments) {
  InterpolationCell cell = {.graph = graph, .hermite_data = interpolant->hermite_data, .first = K(0)};
  int stride = 1;
  for (int axis = 0; axis < interpolant->axis_count; axis++)
    stride *= interpolant->counts[axis] > 1 ? 2 * interpolant->counts[axis] : 1;
  for (int axis = 0; axis < interpolant->axis_count; axis++) {
    if (interpolant->counts[axis] == 1) continue;
    const Expr knots = interpolant->knots[axis], interval = F(SEARCH, knots, arguments[axis]),
               low = F(ENTRY, knots, interval);
    cell.strides[cell.count] = stride /= interpolant->counts[axis];
    cell.widths[cell.count] = F(SUBTRACT, F(ENTRY, knots, F(ADD, interval, K(1))), low);
    cell.fractions[cell.count] = F(DIVIDE, F(SUBTRACT, arguments[axis], low), cell.widths[cell.count]);
    cell.first = F(ADD, cell.first, F(MULTIPLY, K(stride), interval));
    cell.count++;
  }
  return interpolate_hermite(&cell, 0, 0);
}
