// De Boor's equidistribution: cell widths are chosen so that every cell contributes equally to the squared error.
//
// Error model: a spline of degree q on cells of width h approximates a wave of wavenumber k with relative error g^(q +
// 1), where g = s/(1 - s) and s = k h / (2 pi) is the number of wavelengths per cell. A clamped basis with few cells is
// more accurate, as if it had m - 1 additional cells. The boundary factor m is chosen so that a single cell has the
// error of polynomial approximation, about (k h / 4)^(q + 1) / (q + 1)!.
#include "bspline/knot_placement.h"

#include <math.h>

#include "expr/expr.h"

static const struct {
  double max_grading;                // |dh/dx|: the relative change of width between adjacent cells
  double min_relative_width;         // of a cell, relative to the magnitude of the coordinates
  double max_relative_width;         // of the size function, relative to the length of the axis
  double underresolved_wavelengths;  // s above which the measured wavenumber is an underestimate
  double max_wavenumber_correction;  // the largest factor applied to such a wavenumber
  int width_iterations;              // of the fixed-point iteration for one cell's width
  int count_iterations;              // of the fixed-point iteration for the number of cells
  double min_cell_count;             // keeps the fractional number of cells positive
  double count_tolerance;            // subtracted from that number before it is rounded up
} PLACEMENT = {.max_grading = 0.3,
               .min_relative_width = 1e-11,
               .max_relative_width = 8,
               .underresolved_wavelengths = 0.3,
               .max_wavenumber_correction = 3,
               .width_iterations = 3,
               .count_iterations = 2,
               .min_cell_count = 1e-3,
               .count_tolerance = 1e-6};
// Below these |z|, log1p(z)/z and expm1(z)/z are replaced by 1.
constexpr double LOG_CUTOFF = 1e-6;
constexpr double EXP_CUTOFF = 1e-9;

// Returns m.
static double compute_boundary_factor(int degree) {
  return fmax(2 / G_PI * pow(tgamma(degree + 2), 1.0 / (degree + 1)), 1);
}

static double compute_wave_error(double s, int degree) { return s < 0.5 ? pow(s / (1 - s), degree + 1) : 1; }

// Returns the s at which the error model gives `error`.
static double invert_wave_error(double error, int degree) {
  double g = pow(fmin(error, 1), 1.0 / (degree + 1));
  return g / (1 + g);
}

// Returns the wavenumber of derivative `degree` + 1, which determines the error, divided by the profile's wavenumber.
static double compute_wavenumber_ratio(WavenumberProfile profile, int degree) {
  return pow((degree + 1.0) / profile.basis->degree, profile.growth_exponent);
}

double profile_estimate_max_cell_width(WavenumberProfile profile, int degree, double error) {
  double wavenumber = 0;
  for (int i = 0; i < profile.basis->span_count; i++) wavenumber = fmax(wavenumber, profile.wavenumbers[i]);
  return 2 * G_PI * compute_boundary_factor(degree) * invert_wave_error(error, degree) /
         (wavenumber * compute_wavenumber_ratio(profile, degree));
}

// Returns the effective cell width divided by the actual one, which accounts for the boundary factor.
static double compute_effective_width_ratio(const Basis *basis) {
  double cells = basis_count_cells(basis);
  return basis->periodic ? 1 : cells / (cells - 1 + compute_boundary_factor(basis->degree));
}

double profile_estimate_error(WavenumberProfile profile, const Basis *basis) {
  const double *profile_breaks = basis_get_breaks(profile.basis), *breaks = basis_get_breaks(basis);
  double sum = 0, factor = compute_effective_width_ratio(basis) * compute_wavenumber_ratio(profile, basis->degree);
  for (int i = basis_find_span(profile.basis, breaks[0]), j = 0;
       i < profile.basis->span_count && j < basis->span_count;) {
    double overlap = fmin(profile_breaks[i + 1], breaks[j + 1]) - fmax(profile_breaks[i], breaks[j]);
    double s = profile.wavenumbers[i] * (breaks[j + 1] - breaks[j]) * factor / (2 * G_PI);
    if (overlap > 0) sum += overlap * pow(compute_wave_error(s, basis->degree), 2);
    *(profile_breaks[i + 1] < breaks[j + 1] ? &i : &j) += 1;
  }
  return sqrt(sum / basis_get_length(basis));
}

Basis basis_create_constrained(KnotConstraints constraints, int degree, const GArray *breaks) {
  g_autoptr(GArray) knots = g_array_new(false, false, sizeof(double));
  for (guint i = 0; i < breaks->len; i++) {
    double x = g_array_index(breaks, double, i);
    // On a periodic axis with interior discontinuities, the endpoint is treated as one too.
    bool is_interior =
        i + 1 < breaks->len &&
        (i > 0 || (constraints.periodic && constraints.discontinuities && constraints.discontinuities->len > 2));
    bool is_discontinuity = is_interior && constraints.discontinuities &&
                            g_array_binary_search(constraints.discontinuities, &x, compare_doubles, nullptr);
    bool is_interface = is_interior && g_array_binary_search(constraints.interfaces, &x, compare_doubles, nullptr);
    for (int multiplicity = is_interface       ? degree
                            : is_discontinuity ? degree + 1 - constraints.smoothness
                                               : 1;
         multiplicity > 0; multiplicity--)
      g_array_append_val(knots, x);
  }
  return basis_create(degree, constraints.periodic, (int)knots->len - 1, (double *)knots->data);
}

Basis basis_create_uniform(KnotConstraints constraints, int degree, int cells_per_interval) {
  const double *required = (const double *)constraints.required_knots->data;
  g_autoptr(GArray) breaks = g_array_new(false, false, sizeof(double));
  for (guint i = 0; i + 1 < constraints.required_knots->len; i++)
    for (int k = 0; k < cells_per_interval; k++)
      g_array_append_vals(breaks, &(double){required[i] + (required[i + 1] - required[i]) * k / cells_per_interval}, 1);
  g_array_append_val(breaks, required[constraints.required_knots->len - 1]);
  return basis_create_constrained(constraints, degree, breaks);
}

// A node of the mesh size function h(x), which is piecewise linear.
typedef struct {
  double x, width;
  double cells;       // the integral of 1/h from the first node
  double wavenumber;  // on the interval to the next node
} SizeFunctionNode;

static double estimate_wavenumber(WavenumberProfile profile, int span, int degree) {
  const double *breaks = basis_get_breaks(profile.basis);
  double k = profile.wavenumbers[span];
  double s = k * (breaks[span + 1] - breaks[span]) * compute_effective_width_ratio(profile.basis) / (2 * G_PI);
  return k * CLAMP(s / PLACEMENT.underresolved_wavelengths, 1, PLACEMENT.max_wavenumber_correction) *
         compute_wavenumber_ratio(profile, degree);
}

static GArray *create_size_function(WavenumberProfile profile, KnotConstraints constraints, int degree) {
  g_autoptr(GArray) coordinates = g_array_copy(constraints.required_knots);
  double low = g_array_index(coordinates, double, 0), high = g_array_index(coordinates, double, coordinates->len - 1);
  g_array_append_vals(coordinates, basis_get_breaks(profile.basis), profile.basis->span_count + 1);
  if (constraints.focus_points)
    g_array_append_vals(coordinates, constraints.focus_points->data, constraints.focus_points->len);
  g_array_sort(coordinates, compare_doubles);
  GArray *nodes = g_array_new(false, false, sizeof(SizeFunctionNode));
  for (guint i = 0; i < coordinates->len; i++) {
    double x = g_array_index(coordinates, double, i);
    if (x < low || x > high || (i > 0 && x == g_array_index(coordinates, double, i - 1))) continue;
    g_array_append_vals(
        nodes,
        &(SizeFunctionNode){x, .wavenumber = estimate_wavenumber(profile, basis_find_span(profile.basis, x), degree)},
        1);
  }
  return nodes;
}

// Returns the width at which one cell contributes `cell_error` to the relative error on an axis of `length`.
static double compute_cell_width(double wavenumber, int degree, double cell_error, double length) {
  double width = fmin(1 / wavenumber, length);
  for (int iteration = 0; iteration < PLACEMENT.width_iterations; iteration++)
    width = fmin(2 * G_PI * invert_wave_error(cell_error * sqrt(length / width), degree) / wavenumber,
                 PLACEMENT.max_relative_width * length);
  return width;
}

static double count_cells_between(const SizeFunctionNode *a, const SizeFunctionNode *b) {
  double growth = b->width / a->width - 1;
  return (b->x - a->x) / a->width * (fabs(growth) > LOG_CUTOFF ? log1p(growth) / growth : 1);
}

// Sets the graded size function at nodes[count], and returns the fractional number of cells.
static double set_widths(int count, SizeFunctionNode *nodes, KnotConstraints constraints, int degree,
                         double cell_error) {
  SizeFunctionNode *last = nodes + count - 1;
  double length = last->x - nodes->x,
         min_width = PLACEMENT.min_relative_width * fmax(length, fmax(fabs(nodes->x), fabs(last->x))),
         previous_width = INFINITY;
  for (SizeFunctionNode *node = nodes; node <= last; node++) {
    double width =
        node < last ? fmax(compute_cell_width(node->wavenumber, degree, cell_error, length), min_width) : INFINITY;
    node->width = fmin(previous_width, width), previous_width = width;
    if (constraints.focus_points && g_array_binary_search(constraints.focus_points, &node->x, compare_doubles, nullptr))
      node->width = fmin(node->width, constraints.focus_width);
  }
  for (int pass = 0; pass <= constraints.periodic; pass++) {
    if (constraints.periodic) nodes->width = last->width = fmin(nodes->width, last->width);
    for (SizeFunctionNode *node = nodes; node < last; node++)
      node[1].width = fmin(node[1].width, node->width + PLACEMENT.max_grading * (node[1].x - node->x));
    for (SizeFunctionNode *node = last; node > nodes; node--)
      node[-1].width = fmin(node[-1].width, node->width + PLACEMENT.max_grading * (node->x - node[-1].x));
  }
  for (SizeFunctionNode *node = nodes; node < last; node++)
    node[1].cells = node->cells + count_cells_between(node, node + 1);
  return last->cells;
}

// Appends the left breaks of `count` cells that equidistribute 1/h between the nodes `node` and `end`.
static void append_cells(const SizeFunctionNode *node, const SizeFunctionNode *end, int count, GArray *breaks) {
  double first = node->cells, total = end->cells - first;
  g_array_append_val(breaks, node->x);
  for (int k = 1; k < count; k++) {
    double target = first + total * k / count;
    while (node + 1 < end && node[1].cells < target) node++;
    double remainder = target - node->cells, slope = (node[1].width - node->width) / (node[1].x - node->x);
    double x =
        node->x + node->width * (fabs(slope * remainder) > EXP_CUTOFF ? expm1(slope * remainder) / slope : remainder);
    g_array_append_val(breaks, x);
  }
}

Basis basis_create_equidistributed(WavenumberProfile profile, KnotConstraints constraints, int degree, double error,
                                   int min_cells) {
  g_autoptr(GArray) size_function = create_size_function(profile, constraints, degree),
                    breaks = g_array_new(false, false, sizeof(double));
  SizeFunctionNode *nodes = (SizeFunctionNode *)size_function->data, *start = nodes;
  double cells = basis_count_cells(profile.basis),
         boundary_cells = constraints.periodic ? 0 : compute_boundary_factor(degree) - 1;
  for (int iteration = 0; iteration < PLACEMENT.count_iterations; iteration++)
    cells = set_widths((int)size_function->len, nodes, constraints, degree, error / sqrt(fmax(cells, 1)));
  double scale = fmax(fmax(cells - boundary_cells, min_cells), PLACEMENT.min_cell_count) / cells;
  for (guint i = 1; i < constraints.required_knots->len; i++) {
    SizeFunctionNode *end = start;
    while (end->x < g_array_index(constraints.required_knots, double, i)) end++;
    append_cells(start, end, (int)fmax(ceil(scale * (end->cells - start->cells) - PLACEMENT.count_tolerance), 1),
                 breaks);
    start = end;
  }
  g_array_append_val(breaks, start->x);
  return basis_create_constrained(constraints, degree, breaks);
}
