#include "bspline/tabulation.h"

#include <math.h>

#include "base/gauss_legendre.h"

// Congruent bases share a tabulation if their endpoints differ by at most this fraction of their length.
constexpr double MAX_BASIS_OFFSET = 1e-6;

typedef enum {
  TABULATED_VALUES,
  TABULATED_WEIGHTED,
  TABULATED_PRODUCTS,
  TABULATED_MODE_PRODUCTS,
  TABULATED_SCALED,
  TABULATED_DUAL
} BasisTableKind;

typedef struct {
  BasisTableKind kind;
  BasisDerivative a, b;
  BasisTable table;
} CachedBasisTable;

struct Tabulation {
  Basis basis;
  AxisPoints points;  // a shallow copy
  int *first;         // [point_count] the first function that is nonzero at each point
  GPtrArray *entries;
};

static void destroy_cached_table(void *data) {
  CachedBasisTable *entry = data;
  g_free(entry->table.first);
  g_free(entry->table.offsets);
  g_free(entry->table.values);
  g_free(entry);
}

static void destroy_tabulation(void *data) {
  Tabulation *tabulation = data;
  basis_destroy(&tabulation->basis);
  g_ptr_array_unref(tabulation->entries);
  g_free(tabulation->first);
  g_free(tabulation);
}

static AxisPoints allocate_points(size_t capacity) {
  return (AxisPoints){0, g_new(double, capacity), g_new(double, capacity),
                      .tabulations = g_ptr_array_new_with_free_func(destroy_tabulation)};
}

AxisPoints axis_points_create_gauss(int interval_count, const double *breaks, int subdivisions, int gauss_count) {
  g_autofree double *nodes = g_new(double, gauss_count), *weights = g_new(double, gauss_count);
  gauss_legendre_compute_rule(gauss_count, nodes, weights);
  size_t capacity = (size_t)interval_count * subdivisions * gauss_count;
  AxisPoints points = allocate_points(capacity);
  for (int i = 0; i < interval_count; i++) {
    double width = (breaks[i + 1] - breaks[i]) / subdivisions;
    for (int subinterval = 0; subinterval < subdivisions && width > 0; subinterval++)
      for (int q = 0; q < gauss_count; q++) {
        points.coordinates[points.count] = breaks[i] + (subinterval + nodes[q]) * width;
        points.weights[points.count++] = weights[q] * width;
      }
  }
  return points;
}

AxisPoints axis_points_create(int count, const double *coordinates) {
  AxisPoints points = allocate_points(count);
  for (; points.count < count; points.count++)
    points.coordinates[points.count] = coordinates[points.count], points.weights[points.count] = 1;
  return points;
}

void axis_points_destroy(AxisPoints *points) {
  g_clear_pointer(&points->coordinates, g_free);
  g_clear_pointer(&points->weights, g_free);
  g_clear_pointer(&points->tabulations, g_ptr_array_unref);
}

void axis_points_shift(AxisPoints *points, double distance) {
  for (int q = 0; q < points->count; q++) points->coordinates[q] += distance;
  for (guint i = 0; i < points->tabulations->len; i++) {
    Basis *basis = &((Tabulation *)points->tabulations->pdata[i])->basis;
    for (int k = 0; k <= basis->span_count + 2 * basis->degree; k++) basis->knots[k] += distance;
  }
}

int axis_points_find_lower_bound(const AxisPoints *points, double x) {
  int low = 0, high = points->count;
  while (low < high) {
    int middle = low + (high - low) / 2;
    if (points->coordinates[middle] < x)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

Tabulation *axis_points_get_tabulation(AxisPoints *points, const Basis *basis) {
  for (guint i = 0; i < points->tabulations->len; i++) {
    Tabulation *tabulation = points->tabulations->pdata[i];
    double offset = fabs(basis_get_endpoint(&tabulation->basis, 0) - basis_get_endpoint(basis, 0));
    if (offset <= MAX_BASIS_OFFSET * basis_get_length(basis) && basis_is_congruent(&tabulation->basis, basis))
      return tabulation;
  }
  Tabulation *tabulation = g_new(Tabulation, 1);
  *tabulation = (Tabulation){basis_copy(basis), *points, g_new(int, points->count),
                             g_ptr_array_new_with_free_func(destroy_cached_table)};
  for (int q = 0; q < points->count; q++)
    tabulation->first[q] = points->jump_order ? basis->size - points->jump_order
                                              : basis_find_span(basis, points->coordinates[q]) - points->at_interface;
  g_ptr_array_add(points->tabulations, tabulation);
  return tabulation;
}

static bool is_same_derivative(BasisDerivative a, BasisDerivative b) { return a.ends == b.ends && a.order == b.order; }

// Sets `table` to the cached table and returns true, or to a new table of zeros and returns false.
static bool find_table(Tabulation *tabulation, BasisTableKind kind, BasisDerivative a, BasisDerivative b, int stride,
                       BasisTable **table) {
  for (guint i = 0; i < tabulation->entries->len; i++) {
    CachedBasisTable *entry = tabulation->entries->pdata[i];
    *table = &entry->table;
    if (entry->kind == kind && is_same_derivative(entry->a, a) && is_same_derivative(entry->b, b)) return true;
  }
  int count = tabulation->points.count, function_count = tabulation->basis.degree + 1;
  int width = kind == TABULATED_PRODUCTS ? function_count * function_count : function_count;
  CachedBasisTable *entry = g_new(CachedBasisTable, 1);
  *entry = (CachedBasisTable){
      kind, a, b, {width, g_new(int, count), g_new(int, width), g_new0(double, (size_t)count *width)}};
  g_ptr_array_add(tabulation->entries, entry);
  *table = &entry->table;
  for (int q = 0; q < count; q++) entry->table.first[q] = tabulation->first[q] * (stride + 1);
  for (int k = 0; k < width; k++) entry->table.offsets[k] = k / function_count * stride + k % function_count;
  return false;
}

static void fill_jump_row(const Tabulation *tabulation, int order, double *row) {
  const Basis *basis = &tabulation->basis;
  double low[SPLINE_MAX_DEGREE + 1], high[SPLINE_MAX_DEGREE + 1];
  basis_evaluate(basis, 0, basis_get_endpoint(basis, 0), order, low);
  basis_evaluate(basis, basis->span_count - 1, basis_get_endpoint(basis, 1), order, high);
  for (int k = 0; k < tabulation->points.jump_order; k++) {
    row[k] = high[basis->degree + 1 - tabulation->points.jump_order + k];
    row[tabulation->points.jump_order + k] = -low[k];
  }
}

// Three functions contribute to a one-sided first derivative at a C^0 knot: the first only from the left, and the last
// only from the right.
static void fill_interface_row(const Tabulation *tabulation, int order, double *row) {
  const Basis *basis = &tabulation->basis;
  double values[SPLINE_MAX_DEGREE + 1];
  int right_span = tabulation->first[0] + 1, degree = basis->degree;
  basis_evaluate(basis, order == 1 ? right_span - degree : right_span, tabulation->points.coordinates[0], MIN(order, 1),
                 values);
  for (int k = 0; k < 2; k++) row[k + (order != 1)] = values[order == 1 ? degree - 1 + k : k];
}

// Constraints without recombination share the tables of the B-splines.
static BasisDerivative canonicalise_derivative(BasisDerivative derivative) {
  return (BasisDerivative){
      derivative.ends && end_constraints_need_recombination(derivative.ends) ? derivative.ends : nullptr,
      derivative.order};
}

const BasisTable *tabulation_get_values(Tabulation *tabulation, BasisDerivative derivative) {
  BasisTable *table;
  derivative = canonicalise_derivative(derivative);
  if (find_table(tabulation, TABULATED_VALUES, derivative, derivative, 0, &table)) return table;
  for (int q = 0; q < tabulation->points.count; q++) {
    double *row = table->values + (size_t)q * table->width;
    if (tabulation->points.jump_order)
      fill_jump_row(tabulation, derivative.order, row);
    else if (tabulation->points.at_interface)
      fill_interface_row(tabulation, derivative.order, row);
    else
      basis_evaluate(&tabulation->basis, tabulation->first[q], tabulation->points.coordinates[q], derivative.order,
                     row);
    if (derivative.ends)
      end_constraints_recombine_values(derivative.ends, &tabulation->basis, tabulation->first[q], row);
  }
  return table;
}

const BasisTable *tabulation_get_weighted_values(Tabulation *tabulation, BasisDerivative derivative) {
  BasisTable *table;
  derivative = canonicalise_derivative(derivative);
  if (find_table(tabulation, TABULATED_WEIGHTED, derivative, derivative, 0, &table)) return table;
  const double *values = tabulation_get_values(tabulation, derivative)->values;
  for (size_t q = 0, k = 0; q < (size_t)tabulation->points.count; q++)
    for (int i = 0; i < table->width; i++, k++) table->values[k] = tabulation->points.weights[q] * values[k];
  return table;
}

const BasisTable *tabulation_get_products(Tabulation *tabulation, BasisDerivative a, BasisDerivative b, int stride) {
  BasisTable *table;
  if (find_table(tabulation, TABULATED_PRODUCTS, canonicalise_derivative(a), canonicalise_derivative(b), stride,
                 &table))
    return table;
  const BasisTable *left = tabulation_get_weighted_values(tabulation, a), *right = tabulation_get_values(tabulation, b);
  double *product = table->values;
  for (size_t q = 0; q < (size_t)tabulation->points.count; q++)
    for (int i = 0; i < left->width; i++)
      for (int j = 0; j < left->width; j++)
        *product++ = left->values[q * left->width + i] * right->values[q * left->width + j];
  return table;
}

const BasisTable *tabulation_get_mode_products(Tabulation *tabulation, BasisDerivative a, BasisDerivative b,
                                               const double *modes) {
  BasisTable *table;
  if (find_table(tabulation, TABULATED_MODE_PRODUCTS, canonicalise_derivative(a), canonicalise_derivative(b), 0,
                 &table))
    return table;
  const double *left = tabulation_get_weighted_values(tabulation, a)->values,
               *right = tabulation_get_values(tabulation, b)->values;
  size_t size = table->width;
  for (size_t q = 0; q < (size_t)tabulation->points.count; q++)
    for (size_t k = 0; k < size; k++)
      table->values[q * size + k] = contract_dot(table->width, modes + k * size, left + q * size) *
                                    contract_dot(table->width, modes + k * size, right + q * size);
  return table;
}

const BasisTable *tabulation_get_scaled_values(Tabulation *tabulation, BasisDerivative derivative) {
  BasisTable *table;
  derivative = canonicalise_derivative(derivative);
  if (find_table(tabulation, TABULATED_SCALED, derivative, derivative, 0, &table)) return table;
  const double *values = tabulation_get_values(tabulation, derivative)->values,
               *breaks = basis_get_breaks(&tabulation->basis);
  for (size_t q = 0, k = 0; q < (size_t)tabulation->points.count; q++) {
    double scale = pow(breaks[tabulation->first[q] + 1] - breaks[tabulation->first[q]], derivative.order);
    for (int i = 0; i < table->width; i++, k++) table->values[k] = scale * values[k];
  }
  return table;
}

const BasisTable *tabulation_get_dual_values(Tabulation *tabulation, const EndConstraint *end, int side,
                                             int condition) {
  BasisTable *table;
  BasisDerivative key = {end, condition};
  if (find_table(tabulation, TABULATED_DUAL, key, key, 0, &table)) return table;
  for (int j = 0; j < end->fixed_count; j++) table->values[side ? table->width - 1 - j : j] = end->dual[j][condition];
  return table;
}

double *tabulation_assemble_gram(Tabulation *tabulation, BasisDerivative a, BasisDerivative b) {
  const BasisTable *left = tabulation_get_weighted_values(tabulation, a), *right = tabulation_get_values(tabulation, b);
  int degree = tabulation->basis.degree;
  size_t width = 2 * degree + 1;
  double *gram = g_new0(double, tabulation->basis.size *width);
  for (size_t q = 0; q < (size_t)tabulation->points.count; q++)
    for (int i = 0; i <= degree; i++) {
      double *row = gram + (tabulation->first[q] + i) % tabulation->basis.size * width + degree - i;
      for (int j = 0; j <= degree; j++)
        row[j] += left->values[q * left->width + i] * right->values[q * left->width + j];
    }
  return gram;
}
